#include "sandbox/mounts.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "config/paths.h"
#include "guard/rules.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <uv.h>

enum {
    MAX_MOUNTS = 1500 /* the time that bwrap takes grows with their square */
};

void mounts_add(struct mounts *mounts, enum mount_kind kind, const char *path) {
    vec_push(mounts, (struct mount){kind, xstrdup(path)});
}

static void add_resolved(struct mounts *mounts, enum mount_kind kind, const char *path) {
    vec_push(mounts, (struct mount){kind, path_resolve(NULL, path)});
}

void mounts_add_all(struct mounts *mounts, enum mount_kind kind, const struct strings *paths) {
    vec_each (path, paths)
        mounts_add(mounts, kind, *path);
}

void mounts_list_places(struct strings *paths, const char *list) {
    json_each (entry, json_get(data_json("sandbox.json"), list)) {
        AUTO_FREE char *path = places_expand(entry->valuestring);
        if (path)
            strings_take(paths, path_resolve(NULL, path));
    }
}

/* First, all that might be needed. */

void mounts_add_git_includes(struct mounts *wanted, const struct places *places) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read_all(&config, NULL);
    vec_each (file, &config.included)
        if (!file_is_folder(*file) && !places_find(&places->secret, *file))
            mounts_add(wanted, MOUNT_READABLE, *file);
}

static void want_system(struct mounts *wanted, const struct places *places) {
    mounts_add_all(wanted, MOUNT_HIDDEN, &places->hidden);
    add_resolved(wanted, MOUNT_HIDDEN, "/run");
    add_resolved(wanted, MOUNT_SCRATCH, "/tmp");
    add_resolved(wanted, MOUNT_SCRATCH, "/var/tmp");
    add_resolved(wanted, MOUNT_READABLE, "/etc/resolv.conf");
    mounts_add_all(wanted, MOUNT_READABLE, &places_exceptions(places)->readable);
    mounts_add_git_includes(wanted, places);
}

/* A build cache that cannot be written is worse than an empty one. */
static void want_caches(struct mounts *wanted, const struct places *places, const struct mount_needs *needs) {
    AUTO(strings_release) struct strings caches = {0}, warm = {0}, downloads = {0};
    mounts_list_places(&caches, "caches");
    mounts_add_all(wanted, MOUNT_CACHE, &caches);
    if (needs->can_layer)
        mounts_list_places(&warm, "warm_caches");
    vec_each (path, &warm) {
        if (file_is_folder(*path) && !places_find(&places->secret, *path) &&
            !places_covers_closed(places, *path)) {
            mounts_add(wanted, MOUNT_READABLE, *path);
            mounts_add(wanted, MOUNT_CACHE, *path);
        }
    }
    if (needs->own_downloads)
        mounts_list_places(&downloads, "downloads");
    vec_each (mount, wanted)
        if (mount->kind == MOUNT_READABLE && strings_has(&downloads, mount->path))
            mount->kind = MOUNT_HIDDEN;
    mounts_add_all(wanted, MOUNT_HIDDEN, &downloads);
    mounts_add_all(wanted, MOUNT_CACHE, &downloads);
}

/* Under both names, as they are often links into a folder of dotfiles. What the user has closed stays so. */
static void want_tool_settings(struct mounts *wanted, const struct places *places) {
    const cJSON *data = data_json("guard-places.json");
    json_each (entry, json_get(data, "tool_settings")) {
        AUTO_FREE char *path = places_expand(entry->valuestring);
        struct stat info;
        if (!path || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
            continue;
        AUTO_FREE char *target = path_resolve(NULL, path);
        if (places_find(&places->writable, path) ||
            (places_find(&places->secret, target) &&
             !json_has_string(json_get(data, "secret"), entry->valuestring)))
            continue;
        mounts_add(wanted, MOUNT_CLEANED, path);
        if (!places_find(&places->writable, target))
            mounts_add(wanted, MOUNT_CLEANED, target);
    }
}

static void want_pinned(struct mounts *wanted, const struct strings *writable, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    if (places_find(writable, parent) && !strings_has(writable, parent)) {
        mounts_add(wanted, MOUNT_PINNED, parent);
        want_pinned(wanted, writable, parent);
    }
}

static bool is_our_folder(const char *path) {
    AUTO_FREE char *config = paths_config("");
    AUTO_FREE char *state = paths_state("");
    AUTO_FREE char *cache = paths_cache("");
    return streq(path, config) || streq(path, state) || streq(path, cache) ||
           streq(path_name(path), JAIL_STORES);
}

/* In the project each file of a folder gets its stand-in: were the folder empty, git would record deletions.
 */
static void want_secret(struct mounts *wanted, const struct strings *trees, const char *path) {
    struct stat info;
    if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode))
        return;
    AUTO_STRINGS(names);
    bool in_project = places_find(trees, path) != NULL;
    if (in_project && S_ISDIR(info.st_mode) && !is_our_folder(path) && wanted->len < MAX_MOUNTS / 4)
        file_list(path, &names);
    mounts_add(wanted,
               names.len                             ? MOUNT_PROTECTED
               : in_project && S_ISREG(info.st_mode) ? MOUNT_STAND_IN
                                                     : MOUNT_SECRET,
               path);
    vec_each (name, &names) {
        AUTO_FREE char *child = path_join(path, *name);
        want_secret(wanted, trees, child);
    }
}

/* What is withheld at `path`, but for the parts that this command may read. */
static void want_unasked(struct mounts *wanted, const struct mount_needs *needs, const char *path) {
    bool limited = rules_find_limit(needs->guard, path), holds_asked = false;
    if (!limited && places_find(needs->asked, path))
        return;
    vec_each (asked, needs->asked)
        holds_asked |= !limited && path_within(*asked, path);
    if (!holds_asked) {
        want_secret(wanted, &needs->found->trees, path);
        return;
    }
    file_each (entry, path)
        want_unasked(wanted, needs, entry.path);
}

static void want_withheld(struct mounts *wanted, const struct strings *writable,
                          const struct mount_needs *needs) {
    const char *root = needs->guard->root;
    AUTO_JSON cJSON *rules = rules_withheld_reads(needs->guard);
    json_each (rule, rules) {
        AUTO_FREE char *path = path_resolve(root, rule->valuestring + strlen("read:"));
        if (!file_exists(path))
            continue;
        want_unasked(wanted, needs, path);
        want_pinned(wanted, writable, path);
    }
    vec_each (path, &needs->found->denied)
        if (!places_is_packaged(root, *path) && rules_find_path(root, rules, *path, false))
            want_unasked(wanted, needs, *path);
}

static void want_project(struct mounts *wanted, const struct places *places,
                         const struct mount_needs *needs) {
    AUTO_STRINGS(writable);
    strings_add_list(&writable, &places->writable);
    strings_add_list(&writable, &needs->found->trees);
    mounts_add_all(wanted, needs->guard->mode == MODE_READ_ONLY ? MOUNT_READABLE : MOUNT_WRITABLE, &writable);
    if (needs->found->own_git)
        mounts_add(wanted, MOUNT_PINNED, needs->found->own_git);
    vec_each (path, needs->hazards) {
        mounts_add(wanted, MOUNT_PROTECTED, *path);
        want_pinned(wanted, &writable, *path);
    }
    vec_each (path, &places->secret) {
        size_t before = wanted->len;
        want_secret(wanted, &needs->found->trees, *path);
        if (wanted->len > before)
            want_pinned(wanted, &writable, *path);
    }
    vec_each (path, &needs->found->protected) {
        mounts_add(wanted, MOUNT_PROTECTED, *path);
        /* The others are found again wherever their folders move, and a pin would fail the rename. */
        if (places_find(&places_exceptions(places)->autorun, *path))
            want_pinned(wanted, &writable, *path);
    }
    vec_each (path, &needs->found->denied) {
        if (!path_is_resolved(*path) || places_is_packaged(needs->guard->root, *path))
            continue;
        if (rules_find_path(needs->guard->root, places->denied_globs, *path, false))
            want_secret(wanted, &needs->found->trees, *path);
        else if (rules_find_path(needs->guard->root, places->denied_globs, *path, true))
            mounts_add(wanted, MOUNT_PROTECTED, *path);
    }
    want_withheld(wanted, &writable, needs);
    vec_each (path, &needs->found->secrets) {
        AUTO_FREE char *target = path_resolve(NULL, *path);
        struct stat info;
        if (streq(target, *path) || (stat(target, &info) == 0 && S_ISREG(info.st_mode)))
            want_secret(wanted, &needs->found->trees, target);
    }
}

/* Then those that change what would be seen without them. */

const struct mount *mounts_find(const struct mounts *mounts, const char *path) {
    static const struct mount host = {MOUNT_READABLE, "/"};
    for (size_t i = mounts->len; i-- > 0;)
        if (path_within(path, mounts->items[i].path))
            return &mounts->items[i];
    return &host;
}

/* Sets the final kind of `mount`, given what is `around` it. Returns whether it is needed. */
static bool settle(struct mount *mount, enum mount_kind around, bool can_layer) {
    bool writable = around == MOUNT_WRITABLE || around == MOUNT_PINNED;
    bool visible =
        writable || around == MOUNT_READABLE || around == MOUNT_LAYERED || around == MOUNT_PROTECTED;
    switch (mount->kind) {
    case MOUNT_HIDDEN:
        return around != MOUNT_HIDDEN && !streq(mount->path, "/") && file_is_folder(mount->path);
    case MOUNT_READABLE:
        return !visible && file_exists(mount->path);
    case MOUNT_SCRATCH:
        return file_is_folder(mount->path);
    case MOUNT_CACHE:
    case MOUNT_LAYERED:
        mount->kind = visible ? MOUNT_LAYERED : MOUNT_CACHE;
        return !visible || (around == MOUNT_READABLE && can_layer && file_is_folder(mount->path));
    case MOUNT_PINNED:
        return writable;
    case MOUNT_WRITABLE:
        return file_exists(mount->path);
    case MOUNT_PROTECTED:
        return writable && file_exists(mount->path);
    case MOUNT_SECRET:
        mount->kind = file_is_folder(mount->path) ? MOUNT_HIDDEN : MOUNT_SECRET;
        return visible;
    case MOUNT_STAND_IN:
        return visible;
    case MOUNT_CLEANED:
        return !visible || path_is_resolved(mount->path);
    }
    return false;
}

/* Commands can write to the folders of our own, and bwrap would follow a link planted on the way to a mount
 * point there. So the way is made in an empty folder that they cannot change. */
static void shield_way(struct mounts *mounts, const struct mount *around, const char *path) {
    const char *slash = strchr(path_relative(path, around->path), '/');
    if (slash && (around->kind == MOUNT_SCRATCH || around->kind == MOUNT_CACHE))
        vec_push(mounts, (struct mount){MOUNT_HIDDEN, str_dup(str_between(path, slash))});
}

static int compare_mounts(const void *left, const void *right) {
    const struct mount *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : (int)a->kind - (int)b->kind;
}

bool mounts_settle(struct mounts *mounts, struct mounts *wanted, bool can_layer, struct error *err) {
    vec_sort(wanted, compare_mounts);
    vec_each (mount, wanted) {
        const struct mount *around = mounts_find(mounts, mount->path);
        if (!settle(mount, around->kind, can_layer))
            continue;
        if (mounts->len && streq(vec_last(mounts)->path, mount->path)) {
            vec_last(mounts)->kind = mount->kind;
        } else {
            shield_way(mounts, around, mount->path);
            mounts_add(mounts, mount->kind, mount->path);
        }
        if (mounts->len > MAX_MOUNTS)
            return error_set(err, ERROR_FAILED, "the project has over %d files to hide", MAX_MOUNTS);
    }
    return true;
}

bool mounts_plan(struct mounts *mounts, const struct mount_needs *needs, struct error *err) {
    const struct places *places = needs->guard->places;
    AUTO(mounts_release) struct mounts wanted = {0};
    want_system(&wanted, places);
    if (needs->guard->readable)
        mounts_add(&wanted, MOUNT_READABLE, needs->guard->readable);
    if (needs->guard->original) /* the mount point that the copy covers */
        mounts_add(&wanted, MOUNT_READABLE, needs->guard->original->root);
    want_caches(&wanted, places, needs);
    want_tool_settings(&wanted, places);
    want_project(&wanted, places, needs);
    return mounts_settle(mounts, &wanted, needs->can_layer, err);
}

void mounts_add_granting(struct mounts *out, const struct mounts *mounts, const struct strings *granted) {
    vec_each (mount, mounts)
        mounts_add(out,
                   mount->kind >= MOUNT_SECRET && strings_has(granted, mount->path) ? MOUNT_PROTECTED
                                                                                    : mount->kind,
                   mount->path);
    vec_each (path, granted)
        if (mounts_find(out, *path)->kind == MOUNT_HIDDEN && file_exists(*path) && !file_is_folder(*path))
            mounts_add(out, MOUNT_READABLE, *path);
}

/* A new file may reuse an inode number, so its time of birth counts too, or else that of its last change. */
void mount_fingerprint(const struct mount *mount, const char *root, struct buf *out) {
    if (mount->kind == MOUNT_STAND_IN && places_is_packaged(root, mount->path))
        return;
    uv_fs_t request = {0};
#ifdef __linux__
    if (mount->kind != MOUNT_CACHE)
#else /* Seatbelt goes by names, but for whether settings hold credentials */
    if (mount->kind == MOUNT_CLEANED)
#endif
        uv_fs_stat(NULL, &request, mount->path, NULL);
    const uv_stat_t *info = &request.statbuf;
    bool by_change = mount->kind == MOUNT_CLEANED || (!info->st_birthtim.tv_sec && S_ISREG(info->st_mode));
    uv_timespec_t time = by_change ? info->st_ctim : info->st_birthtim;
    buf_addf(out, "%d %" PRIu64 " %" PRId64 " %s%c", mount->kind, info->st_ino, NANOSECONDS(time),
             mount->path, '\0');
}

void mounts_release(struct mounts *mounts) {
    vec_each (mount, mounts)
        free(mount->path);
    vec_release(mounts);
}
