#include "sandbox/bwrap/jail.h"

#include "base/data.h"
#include "base/env.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "config/paths.h"
#include "guard/places.h"
#include "io/search_path.h"
#include "sandbox/bwrap/bwrap.h"
#include "sandbox/bwrap/lockdown.h"
#include "sandbox/environment.h"
#include "sandbox/kernel.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum {
    CONFIG_DEPTH = 5,
    PACKAGE_DEPTH = 3 /* NAME/start/PLUGIN */
};

/* What of the host a jail shows. */

static const cJSON *listed(const char *name) {
    return json_get(data_json("jail.json"), name);
}

/* Dotfile managers fill folders with links, and a plugin under development is often one. */
static void open_links(struct places *places, const char *folder, int depth) {
    file_each (entry, depth > 0 ? folder : NULL) {
        struct stat info;
        if (streq(entry.name, ".git") || places_is_secret_name(entry.name) || lstat(entry.path, &info) < 0)
            continue;
        if (S_ISLNK(info.st_mode))
            places_open(places, entry.path);
        open_links(places, entry.path, depth - 1);
    }
}

static void open_neovim(struct places *places) {
    AUTO_FREE char *config = path_join(getenv("XDG_CONFIG_HOME"), getenv("NVIM_APPNAME"));
    AUTO_FREE char *data = path_join(getenv("XDG_DATA_HOME"), getenv("NVIM_APPNAME"));
    places_open(places, config);
    open_links(places, config, CONFIG_DEPTH);
    json_each (name, listed("neovim_data")) /* the rest is histories, notes and other plugins' tokens */
        places_open(places, path_format("%s/%s", data, name->valuestring).text);
    open_links(places, path_format("%s/site/pack", data).text, PACKAGE_DEPTH);
}

/* The plugin is around the binary in a checkout, and beside it under a prefix. */
static void open_ourselves(struct places *places, const struct settings *settings) {
    static const char *const plugins[] = {"../..", "../../..",
                                          "../../share/nvim/site/pack/agent/start/agent.nvim"};
    char binary[PATH_MAX] = "";
    uv_exepath(binary, &(size_t){sizeof binary});
    places_open(places, binary);
    for (size_t i = 0; i < COUNT(plugins); i++) {
        AUTO_FREE char *plugin = path_resolve(binary, plugins[i]);
        if (file_exists(path_format("%s/plugin/agent.lua", plugin).text))
            places_open(places, plugin);
    }
    static const char *const libraries[] = {"skills", "templates", "agents"};
    for (size_t i = 0; i < COUNT(libraries); i++) {
        AUTO_FREE char *folder = settings_folder(settings, libraries[i]);
        places_open(places, folder);
        open_links(places, folder, CONFIG_DEPTH);
    }
}

static void open_all(struct places *places, const struct guard *guard, const char *program,
                     const struct strings *extra) {
    json_each (path, listed("system"))
        places_open(places, path->valuestring);
    json_each (path, listed("readable"))
        places_open(places, path->valuestring);
    vec_each (path, extra)
        places_open(places, *path);
    AUTO_FREE char *folder = path_parent(program);
    places_open(places, program);
    if (streq(path_name(folder), "bin"))
        places_open_programs(places, folder);
    open_neovim(places);
    open_ourselves(places, guard->settings);
}

static void want(struct mounts *wanted, const struct places *places, const char *root) {
    mounts_add_all(wanted, MOUNT_HIDDEN, &places->hidden);
    mounts_add_all(wanted, MOUNT_READABLE, &places_exceptions(places)->readable);
    mounts_add_all(wanted, MOUNT_WRITABLE, &places->writable);
    AUTO_FREE char *git = git_common_folder(root);
    if (git && !path_within(git, root))
        mounts_add(wanted, MOUNT_WRITABLE, git);
    mounts_add_git_includes(wanted, places);
    /* The project's own secrets are the user's to edit; the guard inside keeps them from the model. */
    vec_each (path, &places->secret)
        if (!path_within(*path, root) && file_exists(*path))
            mounts_add(wanted, MOUNT_SECRET, *path);
}

static void add_mount(struct strings *argv, const struct mount *mount) {
    const char *path = mount->path;
    AUTO_FREE char *target = path_resolve(NULL, path);
    if (mount->kind == MOUNT_HIDDEN)
        strings_add(argv, "--tmpfs", path);
    else if (mount->kind == MOUNT_SECRET)
        strings_add(argv, "--ro-bind", "/dev/null", path);
    else if (streq(target, path))
        strings_add(argv, mount->kind == MOUNT_WRITABLE ? "--bind" : "--ro-bind", path, path);
    else if (mount->kind == MOUNT_READABLE) /* a second mount would get round the covers on its secrets */
        strings_add(argv, "--symlink", target, path);
}

static bool check_shown(const struct mounts *mounts, const struct strings *paths, struct error *err) {
    vec_each (path, paths) {
        AUTO_FREE char *target = path_resolve(NULL, *path);
        enum mount_kind kind = mounts_find(mounts, target)->kind;
        if (!file_exists(target))
            return error_set(err, ERROR_SETUP, "--read-only %s: there is no such file or folder", *path);
        if (kind != MOUNT_READABLE && kind != MOUNT_WRITABLE)
            return error_set(err, ERROR_SETUP,
                             "--read-only %s: a jail shows no credential store, no whole home or temporary "
                             "folder, and nothing through a link in the project",
                             *path);
    }
    return true;
}

/* Adds bubblewrap's options for the system, the toolchains, Neovim's configuration and plugins, this program,
 * `program` (resolved), the paths in `extra`, and the project, which alone is writable. */
static bool add_view(struct strings *argv, const struct guard *guard, const char *program,
                     const struct strings *extra, struct error *err) {
    AUTO(places_release) struct places places = {0};
    AUTO(mounts_release) struct mounts wanted = {0}, mounts = {0};
    strings_add(&places.hidden, "/");
    places_gather(&places, guard->root, &(struct strings){0}, guard->places->top_secrets, guard->settings);
    if (places_covers_closed(&places, guard->root) || places_find(&places.secret, guard->root))
        return error_set(err, ERROR_SETUP, "a jail in %s would show too much: start it in a project",
                         guard->root);
    open_all(&places, guard, program, extra);
    want(&wanted, &places, guard->root);
    mounts_add(&mounts, MOUNT_HIDDEN, "/");
    if (!mounts_settle(&mounts, &wanted, false, err) || !check_shown(&mounts, extra, err))
        return false;
    for (size_t i = 1; i < mounts.len; i++) /* bubblewrap's root is empty already */
        add_mount(argv, &mounts.items[i]);
    return true;
}

/* What it has of its own. */

/* The links on the way to these folders do not exist inside, so each is named by where it really is. */
static void settle_variables(const char *name) {
    static const char *const folders[][2] = {{"XDG_CONFIG_HOME", "~/.config"},
                                             {"XDG_DATA_HOME", "~/.local/share"},
                                             {"XDG_STATE_HOME", "~/.local/state"},
                                             {"XDG_CACHE_HOME", "~/.cache"},
                                             {"HOME", "~"}};
    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *path = path_resolve(NULL, env_folder_or(folders[i][0], folders[i][1]));
        setenv(folders[i][0], path, true);
    }
    setenv("NVIM_APPNAME", "nvim", !str_of(getenv("NVIM_APPNAME")).len);
    setenv("NVIM_AGENT_JAIL", name, true);
}

static void build_environment(struct strings *env, const struct guard *guard, const struct strings *named) {
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = str_dup((struct str){*entry, strcspn(*entry, "=")});
        if (strings_has(named, name) || environment_passes(guard, ACCESS_NETWORK, name) ||
            json_has_match(listed("environment"), name, 0))
            strings_add(env, *entry);
    }
    strings_addf(env, "npm_config_cache=%s/npm", getenv("XDG_CACHE_HOME")); /* for MCP servers */
}

/* Where `variable`/`name` is mounted: at the place that it leads to, which a link then names. */
static char *mount_point(struct strings *argv, const struct guard *guard, const char *variable,
                         const char *name) {
    AUTO_FREE char *spelled = path_join(getenv(variable), name);
    char *target = path_resolve(NULL, spelled);
    if (!streq(target, spelled) && !path_within(spelled, guard->root))
        strings_add(argv, "--symlink", target, spelled);
    return target;
}

/* Entry by entry, since the folder may also hold a file of keys. */
static bool add_config(struct strings *argv, const struct guard *guard, const char *agents_file,
                       struct error *err) {
    AUTO_FREE char *config = mount_point(argv, guard, "XDG_CONFIG_HOME", "nvim-agent");
    strings_add(argv, "--tmpfs", config);
    file_each (entry, config)
        if (streq(entry.name, "settings.json") || (!agents_file && str_ends(str_of(entry.name), ".md")) ||
            (*entry.name != '.' && file_is_folder(entry.path)))
            strings_add(argv, "--ro-bind-try", entry.path, entry.path);
    if (agents_file) {
        AUTO_FREE char *source = path_resolve(NULL, agents_file);
        AUTO_FREE char *path = path_join(config, "AGENTS.md");
        if (!file_exists(source) || file_is_folder(source))
            return error_set(err, ERROR_SETUP, "--agents-file %s: there is no such file", agents_file);
        if (path_within(agents_file, guard->root) && !path_within(source, guard->root))
            return error_set(err, ERROR_SETUP, "--agents-file %s: it is a link out of the project",
                             agents_file);
        strings_add(argv, "--ro-bind", source, path);
    }
    strings_add(argv, "--remount-ro", config);
    return true;
}

/* Others may be able to write beside the project: another user, or a jail started one folder up. */
static bool make_private(const char *path, struct error *err) {
    struct stat info;
    if (path_is_resolved(path) && !file_make_folders(path, PRIVATE_FOLDER, err))
        return error_set(err, ERROR_SETUP, "the jail keeps its sessions beside the project, but %s",
                         err->message);
    if (!path_is_resolved(path) || stat(path, &info) < 0 || info.st_uid != getuid() ||
        (info.st_mode & S_IWOTH))
        return error_set(err, ERROR_SETUP, "%s must be a private folder of yours, and no link", path);
    return true;
}

static bool keep(struct strings *argv, const char *store, const char *name, const char *at,
                 struct error *err) {
    AUTO_FREE char *folder = path_join(store, name);
    strings_add(argv, "--bind", folder, at);
    return make_private(folder, err);
}

/* What outlasts the jail. Inside it appears at the usual places, which the guard there hides as ever. */
static bool add_store(struct strings *argv, const struct guard *guard, const char *name, struct error *err) {
    AUTO_FREE char *parent = path_parent(guard->root);
    AUTO_FREE char *stores = path_join(parent, JAIL_STORES);
    AUTO_FREE char *ignore = path_join(stores, ".gitignore");
    AUTO_FREE char *store = xformat("%s/%s/%s", stores, path_name(guard->root), name);
    if (!make_private(stores, err) ||
        (!file_exists(ignore) && !file_write_resolved(ignore, str_of("*\n"), PRIVATE_FILE, err)))
        return false;
    const char *editor = getenv("NVIM_APPNAME");
    const char *const kept[][3] = {{"state", "XDG_STATE_HOME", "nvim-agent"},
                                   {"cache", "XDG_CACHE_HOME", "nvim-agent"},
                                   {"editor-state", "XDG_STATE_HOME", editor},
                                   {"editor-cache", "XDG_CACHE_HOME", editor}};
    for (size_t i = 0; i < COUNT(kept); i++) {
        AUTO_FREE char *at = mount_point(argv, guard, kept[i][1], kept[i][2]);
        if (!keep(argv, store, kept[i][0], at, err))
            return false;
    }
    AUTO_FREE char *state = paths_state("");
    AUTO_FREE char *sessions = settings_folder(guard->settings, "sessions");
    return path_within(sessions, state) || path_within(sessions, guard->root) ||
           keep(argv, store, "sessions", sessions, err);
}

/* There is no --new-session, which would cut the editor off from resizes, suspension and /dev/tty. The filter
 * in lockdown_jail() closes the hole that it is meant for. */
static void add_namespaces(struct strings *argv, const struct jail_options *options) {
    bwrap_add_namespaces(argv, options->network);
    strings_add(argv, "--dev", "/dev", "--proc", "/proc", "--dir", "/tmp", "--dir", "/var/tmp", "--dir",
                path_home());
    if (getuid() == 0) /* or root could not start the sandbox inside */
        strings_add(argv, "--cap-add", "CAP_SETFCAP");
}

static char *find_program(const char *name, struct error *err) {
    AUTO_FREE char *path = strchr(name, '/') ? xstrdup(name) : search_path_find(name);
    if (path && access(path, X_OK) == 0)
        return path_resolve(NULL, path);
    error_set(err, ERROR_SETUP, "the jail cannot find the program `%s`", name);
    return NULL;
}

static bool prepare(struct strings *argv, const struct jail_options *options, const struct guard *guard,
                    struct error *err) {
    AUTO_FREE char *bwrap = find_program("bwrap", err);
    AUTO_FREE char *program = bwrap ? find_program(options->command[0], err) : NULL;
    if (!program)
        return false;
    strings_add(argv, bwrap);
    add_namespaces(argv, options);
    if (!add_view(argv, guard, program, &options->read_only, err) ||
        !add_config(argv, guard, options->agents_file, err) || !add_store(argv, guard, options->name, err))
        return false;
    strings_add(argv, "--chdir", guard->root, "--",
                strchr(options->command[0], '/') ? program : options->command[0]);
    strings_add_all(argv, (const char *const *)options->command + 1);
    return true;
}

void jail_enter(const struct jail_options *options, const struct settings *settings, struct error *err) {
    if (getenv("NVIM_AGENT_JAIL")) { /* an inner jail's sessions would be lost */
        error_set(err, ERROR_SETUP, "this is a jail already");
        return;
    }
    settle_variables(options->name);
    AUTO_FREE char *root = path_resolve(NULL, ".");
    AUTO_PROJECT *project = project_open_fixed(root, settings->values);
    struct guard guard = project_guard(project, root);
    AUTO(strings_release) struct strings argv = {0}, env = {0};
    if (!lockdown_jail(err) || !prepare(&argv, options, &guard, err))
        return;
    /* For bubblewrap itself: --setenv would show keys in `ps`, and --clearenv leaves the rest in /proc. */
    build_environment(&env, &guard, &options->variables);
    kernel_close_from(STDERR_FILENO + 1);
    execve(argv.items[0], argv.items, env.items);
    error_errno(err, "cannot run %s", argv.items[0]);
}
