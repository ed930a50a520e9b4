#include "config/gitconfig.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/paths.h"

#include <ctype.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_INCLUDED = 64
};

/* Moves the leading name of `line` to `out`, in lower case. */
static void take_name(struct str *line, struct buf *out) {
    for (; line->len && (isalnum((unsigned char)*line->data) || *line->data == '-');
         *line = str_from(*line, 1))
        buf_addc(out, (char)tolower((unsigned char)*line->data));
}

static char *unquote(struct str text) {
    AUTO_BUF(value);
    bool quoted = false;
    for (size_t i = 0; i < text.len && (quoted || !strchr("#;", text.data[i])); i++) {
        if (text.data[i] == '"')
            quoted = !quoted;
        else
            buf_addc(&value, text.data[text.data[i] == '\\' && i + 1 < text.len ? ++i : i]);
    }
    return str_dup(str_trim(buf_str(&value)));
}

static void add_setting(struct git_config *config, const char *key, struct str value) {
    strings_add(&config->keys, key);
    strings_take(&config->values, unquote(value));
}

static void include(struct git_config *config, const char *from, const char *name) {
    AUTO_FREE char *folder = path_parent(from);
    AUTO_FREE char *path = path_resolve(folder, name);
    if (strings_has(&config->included, path) || config->included.len >= MAX_INCLUDED)
        return;
    strings_add(&config->included, path);
    git_config_read(config, path);
}

void git_config_read(struct git_config *config, const char *path) {
    AUTO_BUF(text);
    AUTO_BUF(section);
    struct error err = {0};
    if (!file_read(path, MAX_FILE_BYTES, &text, &err) && err.kind != ERROR_NOT_FOUND)
        add_setting(config, "?", str_of(""));
    struct str rest = buf_str(&text), line;
    str_skip(&rest, UTF8_BOM);
    while (str_next(&rest, '\n', &line)) {
        line = str_trim(line);
        if (!line.len || *line.data == '#' || *line.data == ';')
            continue;
        /* Git reads on after a header or a final backslash, so either could hide a setting from us. */
        bool header = str_skip(&line, "[");
        if (header ? str_count(line, ']') != 1 || !str_ends(line, "]") : str_ends(line, "\\"))
            add_setting(config, "?", line);
        if (header) {
            buf_clear(&section);
            take_name(&line, &section);
            continue;
        }
        AUTO_BUF(key);
        buf_addf(&key, "%s.", buf_cstr(&section));
        take_name(&line, &key);
        add_setting(config, key.data, str_from(str_trim(line), 1));
        if (is_one_of(key.data, "include.path includeif.path"))
            include(config, path, git_config_get(config, key.data));
    }
}

const char *git_config_get(const struct git_config *config, const char *key) {
    for (size_t i = config->keys.len; i-- > 0;)
        if (streq(config->keys.items[i], key))
            return config->values.items[i];
    return NULL;
}

void git_config_release(struct git_config *config) {
    strings_release_all(&config->keys, &config->values, &config->included);
}

void git_config_read_all(struct git_config *config, const char *git_folder) {
    AUTO_FREE char *users = paths_git("config");
    git_config_read(config, users);
    git_config_read(config, path_format("%s/.gitconfig", path_home()).text);
    if (git_folder)
        git_config_read(config, path_format("%s/config", git_folder).text);
}

char *git_user_rules(const char *setting, const char *name) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read_all(&config, NULL);
    const char *named = git_config_get(&config, setting);
    return named ? path_resolve("/", named) : paths_git(name);
}

char *git_follow(const char *folder, const char *name) {
    AUTO_BUF(text);
    if (!file_read(path_format("%s/%s", folder, name).text, MAX_FILE_BYTES, &text, NULL))
        return NULL;
    struct str target = buf_str(&text);
    str_skip(&target, "gitdir: ");
    return path_resolve(folder, path_format("%.*s", STR_ARGS(str_trim_end(target))).text);
}

struct path git_own_file(const char *root, const char *name) {
    AUTO_FREE char *elsewhere = git_follow(root, ".git");
    return elsewhere ? path_format("%s/%s", elsewhere, name) : path_format("%s/.git/%s", root, name);
}

static bool is_submodule_of(const char *git_folder, const char *root) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read(&config, path_format("%s/config", git_folder).text);
    const char *spelled = git_config_get(&config, "core.worktree");
    AUTO_FREE char *work_tree = spelled ? path_resolve(git_folder, spelled) : NULL;
    return streq(work_tree, root);
}

char *git_common_folder(const char *root) {
    AUTO_FREE char *dot_git = path_join(root, ".git");
    if (file_is_real_folder(dot_git))
        return xstrdup(dot_git);
    AUTO_FREE char *own = git_follow(root, ".git");
    if (!own) {
        own = path_resolve(NULL, dot_git);
        return file_is_folder(own) && path_within(own, root) ? xstrdup(own) : NULL;
    }
    if (is_submodule_of(own, root))
        return xstrdup(own);
    AUTO_FREE char *back = git_follow(own, "gitdir"), *common = git_follow(own, "commondir");
    AUTO_FREE char *worktrees = path_parent(own), *grandparent = path_parent(worktrees);
    bool linked =
        streq(back, dot_git) && streq(common, grandparent) && streq(path_name(worktrees), "worktrees");
    return linked ? xstrdup(common) : NULL;
}
