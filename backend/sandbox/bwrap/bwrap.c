#include "sandbox/bwrap/bwrap.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/scrub.h"
#include "io/search_path.h"
#include "sandbox/bwrap/lockdown.h"
#include "sandbox/sockets.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_RULES_BYTES = 1 << 20
};

/* Git is told to ignore a stand-in if it is untracked, and otherwise to read it as what the index holds. */

/* Points into `path`, at the slash after the top of the innermost work tree. */
static const char *within_work_tree(const char *path) {
    for (const char *at = path + strlen(path); at-- > path;) {
        AUTO_FREE char *dot_git = *at == '/' ? xformat("%.*s/.git", (int)(at - path), path) : NULL;
        if (dot_git && file_exists(dot_git))
            return at;
    }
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

static const struct rules_file {
    const char *name, *setting, *after_pattern;
} rules_files[] = {
    {"ignore", "core.excludesfile", "\n"},
    {"attributes", "core.attributesfile", " filter=stand-in -text\n"},
};

/* Ours takes the place of the user's own file, so it begins with that. */
static bool write_rules(const struct rules_file *file, const struct mounts *mounts, const char *path,
                        struct error *err) {
    AUTO_FREE char *users = git_user_rules(file->setting, file->name);
    AUTO_BUF(rules);
    file_read(users, MAX_RULES_BYTES, &rules, NULL);
    buf_addc(&rules, '\n');
    vec_each (mount, mounts) {
        if (mount->kind == MOUNT_STAND_IN) {
            add_pattern(&rules, mount->path);
            buf_adds(&rules, file->after_pattern);
        }
    }
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    return (fd >= 0 && file_write_fd(fd, buf_str(&rules))) || error_errno(err, "cannot write %s", path);
}

static void set_git(struct strings *argv, int *count, const char *key, const char *value) {
    AUTO_FREE char *key_name = xformat("GIT_CONFIG_KEY_%d", *count);
    AUTO_FREE char *value_name = xformat("GIT_CONFIG_VALUE_%d", (*count)++);
    strings_add(argv, "--setenv", key_name, key, "--setenv", value_name, value);
}

/* If there are stand-ins, writes git's rules for them in `folder`, and puts those in force. */
static bool tell_git(const struct mounts *mounts, const char *folder, struct strings *argv,
                     struct error *err) {
    bool any = false;
    vec_each (mount, mounts)
        any |= mount->kind == MOUNT_STAND_IN;
    if (!any)
        return true;
    int count = 0;
    for (const struct rules_file *file = rules_files; file < rules_files + COUNT(rules_files); file++) {
        AUTO_FREE char *path = path_join(folder, file->name);
        AUTO_FREE char *inside = path_join("/dev/git", file->name);
        if (!write_rules(file, mounts, path, err))
            return false;
        strings_add(argv, "--ro-bind", path, inside);
        set_git(argv, &count, file->setting, inside);
    }
    set_git(argv, &count, "filter.stand-in.clean", "git cat-file blob :%f");
    set_git(argv, &count, "filter.stand-in.smudge", "cat");
    set_git(argv, &count, "filter.stand-in.required", "true");
    strings_add(argv, "--setenv", "GIT_CONFIG_COUNT");
    strings_take(argv, xformat("%d", count));
    return true;
}

/* Mounts as options, and the folders behind them. */

struct builder {
    const struct enclosure *enclosure;
    const char *own; /* a folder for this start alone */
    struct strings *argv;
    struct error *err;
};

/* The folder of ours behind a mount. A layer has its own, since it means nothing without the host's part. */
static char *backing_of(const struct builder *b, const struct mount *mount) {
    return xformat("%s/%s-%s-%s", mount->kind == MOUNT_SCRATCH ? b->enclosure->scratch : b->enclosure->caches,
                   mount->kind == MOUNT_LAYERED ? "layer" : "own", path_name(mount->path),
                   hash_hex(str_of(mount->path), 8).text);
}

/* An earlier command may have left a link, or a file, where a mount point in a folder of ours has to go. */
static void clear_mount_point(const struct builder *b, const struct mount *mount) {
    AUTO_FREE char *parent = path_parent(mount->path);
    const struct mount *around = mounts_find(b->enclosure->mounts, parent);
    if (around->kind != MOUNT_SCRATCH && around->kind != MOUNT_CACHE)
        return;
    AUTO_FREE char *backing = backing_of(b, around);
    AUTO_FREE char *point = path_join(backing, path_name(mount->path));
    struct stat info;
    if (lstat(point, &info) == 0 && !S_ISDIR(info.st_mode))
        unlink(point);
}

/* Ends the options of an overlay at `path` whose changes last only for this start. */
static bool add_passing_layer(const struct builder *b, const char *path) {
    AUTO_FREE char *layer = xformat("%s/layer-%zu", b->own, b->argv->len);
    AUTO_FREE char *work = xformat("%s-work", layer);
    strings_add(b->argv, "--overlay", layer, work, path);
    return file_make_folders(layer, PRIVATE_FOLDER, b->err) &&
           file_make_folders(work, PRIVATE_FOLDER, b->err);
}

static bool add_layered(const struct builder *b, const char *path, const char *backing, const char *work) {
    if (b->enclosure->guard->original) { /* a copy has what its project has downloaded */
        strings_add(b->argv, "--overlay-src", path, "--overlay-src", backing);
        return file_make_folders(backing, PRIVATE_FOLDER, b->err) && add_passing_layer(b, path);
    }
    int number = b->enclosure->layer;
    AUTO_FREE char *layer = number ? xformat("%s-%d", backing, number) : xstrdup(backing);
    strings_add(b->argv, "--overlay-src", path, "--overlay", layer, work, path);
    return file_make_folders(layer, PRIVATE_FOLDER, b->err) &&
           file_make_folders(work, PRIVATE_FOLDER, b->err);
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

static bool write_cleaned(const struct builder *b, const char *path, const char *settings) {
    AUTO_BUF(text);
    if (!file_read(settings, MAX_RULES_BYTES, &text, NULL))
        buf_clear(&text);
    scrub_settings(&text);
    if (!b->enclosure->network)
        drop_proxies(&text);
    return file_write(path, buf_str(&text), PRIVATE_FILE, b->err);
}

static bool add_mount(const struct builder *b, const struct mount *mount) {
    const char *path = mount->path;
    AUTO_FREE char *backing = backing_of(b, mount);
    AUTO_FREE char *own = xformat("%s/%zu", b->own, b->argv->len);
    clear_mount_point(b, mount);
    switch (mount->kind) {
    case MOUNT_HIDDEN:
        strings_add(b->argv, "--tmpfs", path);
        return true;
    case MOUNT_READABLE:
    case MOUNT_PROTECTED:
        strings_add(b->argv, "--ro-bind", path, path);
        return true;
    case MOUNT_PINNED:
    case MOUNT_WRITABLE:
        strings_add(b->argv, "--bind", path, path);
        return true;
    case MOUNT_SCRATCH:
    case MOUNT_CACHE:
        strings_add(b->argv, "--bind", backing, path);
        return file_make_folders(backing, PRIVATE_FOLDER, b->err) &&
               (chmod(backing, PRIVATE_FOLDER) == 0 || error_errno(b->err, "cannot use %s", backing));
    case MOUNT_LAYERED:
        return add_layered(b, path, backing, own);
    case MOUNT_SECRET:
        strings_add(b->argv, "--ro-bind", "/dev/null", path);
        return true;
    case MOUNT_STAND_IN:
        strings_add(b->argv, "--ro-bind", own, path);
        return stand_ins_add(b->enclosure->stand_ins, own, path, b->err);
    case MOUNT_CLEANED:
        strings_add(b->argv, "--ro-bind", own, path);
        return write_cleaned(b, own, path);
    }
    return false;
}

/* A private copy is mounted a second time, in its original's place. */

/* Adds to `again` the options from `first` on, with their last, the mount point, moved there. */
static void repeat_at_lender(const struct builder *b, size_t first, struct strings *again) {
    const struct guard *guard = b->enclosure->guard;
    const char *path = b->argv->items[b->argv->len - 1];
    if (!guard->original || !path_within(path, guard->root))
        return;
    for (size_t i = first; i < b->argv->len - 1; i++)
        strings_add(again, b->argv->items[i]);
    strings_take(again, original_move_path(xstrdup(path), guard->root, guard->original->root));
}

static bool add_borrowed(const struct builder *b, const struct guard *guard) {
    const struct original *original = guard->original;
    vec_each (name, &original->work_trees) {
        AUTO_FREE char *objects = original_objects(original, *name);
        AUTO_FREE char *inside = xformat("%s/.git/" ORIGINAL_OBJECTS, *name);
        AUTO_FREE char *point = path_resolve_in(guard->root, inside);
        if (objects && path_within(point, guard->root) && file_is_folder(point)) {
            strings_add(b->argv, "--ro-bind", objects);
            strings_take(b->argv, original_move_path(xstrdup(point), guard->root, original->root));
        }
    }
    vec_each (name, &original->borrowed) {
        AUTO_FREE char *path = path_join(original->root, *name);
        AUTO_FREE char *real = path_resolve(NULL, path);
        AUTO_FREE char *point = path_join(guard->root, *name);
        AUTO_FREE char *real_point = path_resolve(NULL, point);
        if (!streq(real, path) || !streq(real_point, point) || !file_exists(path))
            continue; /* it has gone, or a link has taken its place */
        bool layered = !b->enclosure->lacks.layers && guard->mode != MODE_READ_ONLY && file_is_folder(path);
        strings_add(b->argv, layered ? "--overlay-src" : "--ro-bind", path, layered ? NULL : path);
        if (layered && !add_passing_layer(b, path))
            return false;
    }
    return true;
}

void bwrap_try_layer(const char *folder, process_done_fn *on_done, void *ctx) {
    AUTO(strings_release) struct strings argv = {0};
    strings_add(&argv, "bwrap", "--unshare-user", "--ro-bind", "/", "/", "--overlay-src", folder,
                "--tmp-overlay", folder, "true");
    process_start(&(struct process_options){.argv = argv.items, .on_done = on_done, .ctx = ctx});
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
    const struct guard *guard = enclosure->guard;
    AUTO(strings_release) struct strings again = {0};
    if (guard->original) /* its root has no mount if it is visible and read-only anyway */
        strings_add(&again, "--ro-bind", guard->root, guard->original->root);
    vec_each (mount, enclosure->mounts) {
        size_t first = argv->len;
        if (!add_mount(&builder, mount))
            return false;
        repeat_at_lender(&builder, first, &again);
        if (mount->kind >= MOUNT_SCRATCH && mount->kind <= MOUNT_WRITABLE)
            strings_add(&launch->after, mount->path);
    }
    vec_each (mount, enclosure->mounts) {
        if (mount->kind == MOUNT_HIDDEN) { /* only now that the mount points in it are made */
            strings_add(argv, "--remount-ro", mount->path);
            repeat_at_lender(&builder, argv->len - 2, &again);
        }
    }
    strings_add_list(argv, &again);
    if (guard->original && !add_borrowed(&builder, guard))
        return false;
    if (!tell_git(enclosure->mounts, own, argv, err))
        return false;
    strings_add(argv, "--");
    return true;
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
