#include "config/paths.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

static char *path_under(const char *variable, const char *fallback, const char *folder, const char *name) {
    return path_resolve(NULL, path_format("%s/%s%s", env_folder_or(variable, fallback), folder, name).text);
}

char *paths_config(const char *name) {
    return path_under("XDG_CONFIG_HOME", "~/.config", "nvim-agent/", name);
}

char *paths_state(const char *name) {
    return path_under("XDG_STATE_HOME", "~/.local/state", "nvim-agent/", name);
}

char *paths_cache(const char *name) {
    return path_under("XDG_CACHE_HOME", "~/.cache", "nvim-agent/", name);
}

char *paths_data(const char *name) {
    return path_under("XDG_DATA_HOME", "~/.local/share", "nvim-agent/", name);
}

char *paths_claude(const char *name) {
    return path_under("CLAUDE_CONFIG_DIR", "~/.claude", "", name);
}

char *paths_codex(const char *name) {
    return path_under("CODEX_HOME", "~/.codex", "", name);
}

char *paths_git(const char *name) {
    return path_under("XDG_CONFIG_HOME", "~/.config", "git/", name);
}

/* A mere folder named .git does not count: anyone can leave one in /tmp. */
bool paths_is_work_tree(const char *folder) {
    struct path git = path_format("%s/.git", folder);
    return file_exists(path_format("%s%s", git.text, file_is_folder(git.text) ? "/HEAD" : "").text);
}

char *paths_project_root(const char *cwd) {
    AUTO_FREE char *home = path_resolve(NULL, "~"), *start = path_resolve(NULL, cwd),
                   *folder = xstrdup(start);
    for (; !path_within(home, folder); string_replace(&folder, path_parent(folder)))
        if (paths_is_work_tree(folder))
            return xstrdup(folder);
    return xstrdup(start);
}
