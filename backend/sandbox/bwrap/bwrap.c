#include "sandbox/bwrap/bwrap.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/scrub.h"
#include "io/process.h"
#include "io/search_path.h"
#include "sandbox/bwrap/lockdown.h"
#include "sandbox/sockets.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_RULES_BYTES = 1 << 20
};

/* It goes on after a failure, which it leaves in `err`. */
struct builder {
    const struct enclosure *enclosure;
    const char *own; /* a folder for this start alone */
    struct strings *argv;
    struct error *err;
};

static struct path new_own_path(const struct builder *b) {
    return path_format("%s/%zu", b->own, b->argv->len);
}

/* Adds the path of a folder of ours, and makes that. */
static void add_folder(const struct builder *b, const char *path) {
    strings_add(b->argv, path);
    if (file_make_folders(path, PRIVATE_FOLDER, b->err) && chmod(path, PRIVATE_FOLDER) < 0)
        error_errno(b->err, "cannot use %s", path);
}

/* Shows a read-only file with this text. */
static void add_text(const struct builder *b, struct str text, const char *at) {
    struct path path = new_own_path(b);
    AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    if (fd < 0 || !file_write_fd(fd, text))
        error_errno(b->err, "cannot write %s", path.text);
    strings_add(b->argv, "--ro-bind", path.text, at);
}

/* Git is told to ignore a stand-in if it is untracked, and otherwise to read it as what the index holds. */

/* Points into `path`, at the slash after the top of the innermost work tree. */
static const char *within_work_tree(const char *path) {
    for (const char *at = path + strlen(path); at-- > path;)
        if (*at == '/' && file_exists(path_format("%.*s/.git", (int)(at - path), path).text))
            return at;
    return path;
}

/* Blanks cannot be escaped alike in both kinds of file, so they are matched by class. */
static void add_pattern(struct buf *rules, const char *path) {
    for (const char *at = within_work_tree(path); *at; at++) {
        if (strchr(" \t\r\n", *at))
            buf_adds(rules, "[[:space:]]");
        else
            buf_addf(rules, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    }
}

/* Ours takes the place of the user's own file, so it begins with that. */
static void add_rules(const struct builder *b, const char *name, const char *setting,
                      const char *after_pattern) {
    AUTO_FREE char *users = git_user_rules(setting, name);
    AUTO_BUF(rules);
    file_read(users, MAX_RULES_BYTES, &rules, NULL);
    buf_addc(&rules, '\n');
    vec_each (mount, b->enclosure->mounts) {
        if (mount->kind == MOUNT_STAND_IN) {
            add_pattern(&rules, mount->path);
            buf_adds(&rules, after_pattern);
        }
    }
    add_text(b, buf_str(&rules), path_format("/dev/git/%s", name).text);
}

static void tell_git(const struct builder *b) {
    static const char *const settings[][2] = {{"core.excludesfile", "/dev/git/ignore"},
                                              {"core.attributesfile", "/dev/git/attributes"},
                                              {"filter.stand-in.clean", "git cat-file blob :%f"},
                                              {"filter.stand-in.smudge", "cat"},
                                              {"filter.stand-in.required", "true"}};
    add_rules(b, "ignore", "core.excludesfile", "\n");
    add_rules(b, "attributes", "core.attributesfile", " filter=stand-in -text\n");
    for (size_t i = 0; i < COUNT(settings); i++)
        strings_add(b->argv, "--setenv", path_format("GIT_CONFIG_KEY_%zu", i).text, settings[i][0],
                    "--setenv", path_format("GIT_CONFIG_VALUE_%zu", i).text, settings[i][1]);
    strings_add(b->argv, "--setenv", "GIT_CONFIG_COUNT", path_format("%zu", COUNT(settings)).text);
}

/* Mounts as options, and the folders behind them. */

/* The folder of ours behind a mount. A layer has its own, since it means nothing without the host's part. */
static struct path backing_of(const struct builder *b, const struct mount *mount) {
    return path_format("%s/%s-%s-%s",
                       mount->kind == MOUNT_SCRATCH ? b->enclosure->scratch : b->enclosure->caches,
                       mount->kind == MOUNT_LAYERED ? "layer" : "own", path_name(mount->path),
                       hash_hex(str_of(mount->path), 8).text);
}

/* An earlier command may have left a link, or a file, where a mount point in a folder of ours has to go. */
static void clear_mount_point(const struct builder *b, const struct mount *mount) {
    AUTO_FREE char *parent = path_parent(mount->path);
    const struct mount *around = mounts_find(b->enclosure->mounts, parent);
    if (around->kind == MOUNT_SCRATCH || around->kind == MOUNT_CACHE) /* a folder is not removed */
        unlink(path_format("%s/%s", backing_of(b, around).text, path_name(mount->path)).text);
}

/* Puts a layer over `path`. Its changes are kept in `backing`, or with NULL only for this start. A private
 * copy has what its project has downloaded there, and adds nothing to that. */
static void add_layer(const struct builder *b, const char *path, const char *backing, const char *at) {
    bool is_kept = backing && !b->enclosure->guard->original;
    strings_add(b->argv, "--overlay-src", path);
    if (backing && !is_kept) {
        strings_add(b->argv, "--overlay-src");
        add_folder(b, backing);
    }
    strings_add(b->argv, "--overlay");
    int number = b->enclosure->layer;
    add_folder(b, !is_kept ? new_own_path(b).text
                  : number ? path_format("%s-%d", backing, number).text
                           : backing);
    add_folder(b, new_own_path(b).text);
    strings_add(b->argv, at);
}

/* Maven prefers its own proxies, which the sandbox cannot reach, to ours. */
static void drop_proxies(struct buf *text) {
    const char *start = strstr(buf_cstr(text), "<proxies>"),
               *end = start ? strstr(start, "</proxies>") : NULL;
    if (!end)
        return;
    buf_splice(text, (size_t)(start - text->data), (size_t)(end - start) + strlen("</proxies>"),
               (struct str){0});
    drop_proxies(text);
}

static void add_cleaned(const struct builder *b, const char *settings, const char *at) {
    AUTO_BUF(text);
    if (!file_read(settings, MAX_RULES_BYTES, &text, NULL))
        buf_clear(&text);
    scrub_settings(&text);
    if (!b->enclosure->network)
        drop_proxies(&text);
    add_text(b, buf_str(&text), at);
}

static void add_mount(const struct builder *b, const struct mount *mount, const char *at) {
    clear_mount_point(b, mount);
    switch (mount->kind) {
    case MOUNT_HIDDEN:
        strings_add(b->argv, "--tmpfs", at);
        break;
    case MOUNT_READABLE:
    case MOUNT_PROTECTED:
        strings_add(b->argv, "--ro-bind", mount->path, at);
        break;
    case MOUNT_PINNED:
    case MOUNT_WRITABLE:
        strings_add(b->argv, "--bind", mount->path, at);
        break;
    case MOUNT_SCRATCH:
    case MOUNT_CACHE:
        strings_add(b->argv, "--bind");
        add_folder(b, backing_of(b, mount).text);
        strings_add(b->argv, at);
        break;
    case MOUNT_LAYERED:
        add_layer(b, mount->path, backing_of(b, mount).text, at);
        break;
    case MOUNT_SECRET:
        strings_add(b->argv, "--ro-bind", "/dev/null", at);
        break;
    case MOUNT_STAND_IN:
        stand_ins_add(b->enclosure->stand_ins, new_own_path(b).text, mount->path, b->err);
        strings_add(b->argv, "--ro-bind", new_own_path(b).text, at);
        break;
    case MOUNT_CLEANED:
        add_cleaned(b, mount->path, at);
        break;
    }
}

/* Adds the mounts within `folder`, as they are to be seen at `at`. A hidden folder becomes read-only last,
 * when the mount points in it are made. */
static void add_mounts(const struct builder *b, const char *folder, const char *at) {
    AUTO_STRINGS(last);
    vec_each (mount, b->enclosure->mounts) {
        if (!path_within(mount->path, folder))
            continue;
        AUTO_FREE char *point =
            streq(folder, at) ? xstrdup(mount->path) : original_move_path(xstrdup(mount->path), folder, at);
        add_mount(b, mount, point);
        if (mount->kind == MOUNT_HIDDEN)
            strings_add(&last, "--remount-ro", point);
    }
    strings_add_list(b->argv, &last);
}

/* A private copy is mounted a second time, in its original's place, with what it borrows from that. Its root
 * has no mount of its own if it is visible and read-only anyway. */
static void add_copy(const struct builder *b, const struct guard *guard) {
    const struct original *original = guard->original;
    strings_add(b->argv, "--ro-bind", guard->root, original->root);
    add_mounts(b, guard->root, original->root);
    vec_each (name, &original->work_trees) {
        AUTO_FREE char *objects = original_objects(original, *name);
        AUTO_FREE char *point =
            path_resolve_in(guard->root, path_format("%s/.git/" ORIGINAL_OBJECTS, *name).text);
        if (objects && path_within(point, guard->root) && file_is_folder(point)) {
            strings_add(b->argv, "--ro-bind", objects);
            strings_take(b->argv, original_move_path(xstrdup(point), guard->root, original->root));
        }
    }
    vec_each (name, &original->borrowed) {
        AUTO_FREE char *path = path_join(original->root, *name);
        AUTO_FREE char *point = path_join(guard->root, *name);
        if (!path_is_resolved(path) || !path_is_resolved(point) || !file_exists(path))
            continue;
        if (!b->enclosure->lacks.layers && guard->mode != MODE_READ_ONLY && file_is_folder(path))
            add_layer(b, path, NULL, path);
        else
            strings_add(b->argv, "--ro-bind", path, path);
    }
}

bool bwrap_can_layer(const char *folder) {
    AUTO_STRINGS(argv);
    struct process *process;
    strings_add(&argv, "bwrap", "--unshare-user", "--ro-bind", "/", "/", "--overlay-src", folder,
                "--tmp-overlay", folder, "true");
    return process_await(&process, (struct process_options){.argv = argv.items})->code == 0;
}

void bwrap_add_namespaces(struct strings *argv, bool network) {
    strings_add(argv, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
                "--unshare-cgroup-try", "--die-with-parent", "--cap-drop", "ALL");
    if (!network)
        strings_add(argv, "--unshare-net");
}

static bool wrap(const struct enclosure *enclosure, struct launch *launch, struct error *err) {
    struct strings *argv = &launch->before;
    AUTO_FREE char *program = search_path_find("bwrap");
    AUTO_FREE char *own = xformat("%s/start-%s", enclosure->scratch, random_id(8).text);
    struct builder builder = {enclosure, own, argv, err};
    if (!program)
        return error_set(err, ERROR_FAILED, "bwrap is not installed");
    if (!file_make_folders(own, PRIVATE_FOLDER, err))
        return false;
    strings_add(argv, program);
    launch->own_loopback = !enclosure->network;
    bwrap_add_namespaces(argv, enclosure->network);
    strings_add(argv, "--new-session", "--as-pid-1", "--chdir", "/", "--ro-bind", "/", "/", "--dev", "/dev");
    if (!enclosure->lacks.own_proc)
        strings_add(argv, "--proc", "/proc");
    bool sockets = cJSON_IsTrue(json_at(enclosure->guard->settings->values, "sandbox", "unix_sockets"));
    strings_add(&launch->after, sockets ? "--confine-but-sockets" : "--confine", "/dev", "/proc");
    bool has_stand_ins = false;
    vec_each (mount, enclosure->mounts) {
        has_stand_ins |= mount->kind == MOUNT_STAND_IN;
        if (mount->kind >= MOUNT_SCRATCH && mount->kind <= MOUNT_WRITABLE)
            strings_add(&launch->after, mount->path);
    }
    add_mounts(&builder, "/", "/");
    if (enclosure->guard->original)
        add_copy(&builder, enclosure->guard);
    if (has_stand_ins)
        tell_git(&builder);
    strings_add(argv, "--");
    return !err->kind;
}

static bool enter(char **words, struct error *err) {
    bool unix_sockets = streq(words[0], "--confine-but-sockets") || lockdown_files(words + 1);
    if (!unix_sockets)
        sockets_hold();
    return lockdown_calls(unix_sockets, err);
}

static bool cover(const struct executor *executor, const struct mounts *covers) {
    AUTO_CLOSE int namespace = executor_fetch(executor, HANDOVER_MOUNTS);
    return lockdown_cover(namespace, covers);
}

static bool explain(const char *said, struct lacks *lacks, struct error *err) {
    if (!lacks->layers && strstr(said, "overlay"))
        return lacks->layers = true;
    if (!lacks->own_proc && strstr(said, "mount proc"))
        return lacks->own_proc = true;
    return error_set(err, ERROR_FAILED, "%s%s", strstr(said, "bwrap") ? "" : "bwrap: ", said);
}

const struct confinement confinement_bwrap = {"bubblewrap", wrap, enter, cover, .explain = explain};
