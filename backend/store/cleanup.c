#include "store/cleanup.h"

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "config/paths.h"
#include "io/work.h"
#include "store/store.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    MINUTE_S = 60,
    HOUR_S = 60 * MINUTE_S,
    WEEK_S = 7 * 24 * HOUR_S,
    MONTH_S = 30 * 24 * HOUR_S,
    MAX_TEXT_BYTES = 1 << 30
};

static const struct shelf {
    char *(*base)(const char *name);
    const char *name;
    time_t keep_s;
    off_t max_bytes; /* 0: any */
} shelves[] = {
    {paths_state, "checkpoints/turns", MONTH_S, (off_t)2 << 30},
    {paths_state, "checkpoints/bulk", MONTH_S, (off_t)2 << 30},
    {paths_state, "checkpoints/packs", MONTH_S, (off_t)2 << 30},
    {paths_state, "captures", WEEK_S, (off_t)500 << 20},
    {paths_cache, "sandbox/projects", MONTH_S, 0},
    {paths_cache, "authorities", MONTH_S, 0},
    {paths_cache, "mcp", MONTH_S, 0},
    /* Only a process that was killed leaves these. */
    {paths_state, "locks", WEEK_S, 0},
    {paths_state, "detached", MONTH_S, 0},
    /* These are locked while in use. The minute is for one that was made just now. */
    {paths_cache, "sandbox/sessions", MINUTE_S, 0},
    {paths_data, "worktrees", MINUTE_S, 0},
};

struct item {
    char *path;
    time_t used;
    off_t bytes;
    bool needed;
};

typedef VEC(struct item) items;

static void measure(struct item *item, const char *path, bool deep) {
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    item->used = GREATER(item->used, info.st_mtime);
    item->bytes += info.st_size;
    file_each (child, deep && S_ISDIR(info.st_mode) ? path : NULL)
        measure(item, child.path, true);
}

static int newest_first(const void *a, const void *b) {
    time_t left = ((const struct item *)a)->used, right = ((const struct item *)b)->used;
    return (left < right) - (left > right);
}

/* Takes `folder`. */
static void items_add(items *all, char *folder, bool deep) {
    file_each (entry, folder) {
        struct item item = {.path = xstrdup(entry.path)};
        measure(&item, item.path, deep);
        vec_push(all, item);
    }
    vec_sort(all, newest_first);
    free(folder);
}

static void items_release(items *all) {
    vec_each (item, all)
        free(item->path);
    vec_release(all);
}

/* Renamed first, so that nobody finds half of it. */
static void discard(const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *aside = xformat("%s/.%s", folder, random_id(8).text);
    AUTO_CLOSE int unused = file_lock(path, 0);
    bool is_socket = unused < 0 && (errno == ENXIO || errno == EOPNOTSUPP);
    if ((unused >= 0 || is_socket) && !file_exists(path_format("%s" CLEANUP_KEEP_SUFFIX, path).text) &&
        !str_ends(str_of(path), CLEANUP_KEEP_SUFFIX) && rename(path, aside) == 0)
        file_remove_tree(aside);
}

static void clear_shelf(const struct shelf *shelf) {
    AUTO(items_release) items all = {0};
    off_t total = 0;
    items_add(&all, shelf->base(shelf->name), shelf->max_bytes);
    vec_each (item, &all) {
        total += item->bytes;
        if (time(NULL) - item->used > shelf->keep_s ||
            (shelf->max_bytes && total > shelf->max_bytes && item > all.items))
            discard(item->path);
    }
}

/* Marks the items whose names occur in the text at or below `path`. Fails if some of it cannot be read. */
static bool mark_named(const struct map *by_name, const char *path) {
    AUTO_BUF(text);
    bool read = file_is_folder(path) || file_read(path, MAX_TEXT_BYTES, &text, NULL);
    for (size_t start = 0, end = 0; end < text.len; end++) {
        if (isalnum((unsigned char)text.data[end]))
            continue;
        text.data[end] = '\0';
        struct item *item = map_get(by_name, text.data + start);
        if (item)
            item->needed = true;
        start = end + 1;
    }
    file_each (child, path)
        read = (streq(child.name, "output") || mark_named(by_name, child.path)) && read;
    return read;
}

/* Whatever a session's file or its store names is needed. A file that is missing from the user's own folders
 * may only have moved, so its store stays, and so does all that is old enough for it to name. Returns the
 * time up to which that is. */
static time_t mark_needed(const struct map *by_name, const items *stores) {
    AUTO_FREE char *ours = paths_state("sessions");
    time_t unknown_until = !file_exists(ours) || mark_named(by_name, ours) ? 0 : time(NULL);
    vec_each (store, stores) {
        AUTO_JSON cJSON *meta = json_load(path_format("%s/" STORE_META, store->path).text, NULL);
        const char *file = json_get_text(meta, "path");
        bool in_ours = path_within(file, ours);
        store->needed |= !in_ours || file_exists(file) || time(NULL) - store->used < 3 * MONTH_S;
        if (store->needed && !(mark_named(by_name, store->path) && (in_ours || mark_named(by_name, file))))
            unknown_until = GREATER(unknown_until, store->used);
    }
    return unknown_until;
}

static void clear_sessions(void) {
    AUTO(items_release) items stores = {0};
    AUTO(items_release) items shared = {0};
    AUTO_STRINGS(names);
    AUTO(map_release) struct map by_name = {0};
    items_add(&stores, paths_state("store"), true);
    items_add(&shared, paths_state("assets"), false);
    items_add(&shared, paths_state("turns"), false);
    vec_each (store, &stores)
        if (time(NULL) - store->used >= 3 * MONTH_S)
            map_put(&by_name, path_name(store->path), store);
    vec_each (item, &shared) {
        const char *name = path_name(item->path);
        char *id = str_dup((struct str){name, strcspn(name, ".")});
        strings_take(&names, id);
        item->needed = time(NULL) - item->used < 3 * MONTH_S;
        if (!item->needed)
            map_put(&by_name, id, item);
    }
    if (!by_name.len)
        return;
    time_t unknown_until = mark_needed(&by_name, &stores);
    vec_each (store, &stores)
        if (!store->needed)
            discard(store->path);
    vec_each (item, &shared)
        if (!item->needed && item->used > unknown_until)
            discard(item->path);
}

/* What a kill has left of a file that was being written. */
static void clear_temporaries(const char *folder, int depth) {
    file_each (entry, depth ? folder : NULL) {
        struct stat info = {0};
        if (lstat(entry.path, &info) == 0 && S_ISDIR(info.st_mode))
            clear_temporaries(entry.path, depth - 1);
        else if (fnmatch(".nvim-agent-????????.tmp", entry.name, 0) == 0 &&
                 time(NULL) - info.st_mtime > HOUR_S)
            unlink(entry.path);
    }
}

static void clean(void *is_thorough) {
    for (size_t i = 0; i < COUNT(shelves); i++)
        clear_shelf(&shelves[i]);
    /* One that is not empty holds what a killed sandbox has yet to answer for. */
    AUTO(items_release) items baselines = {0};
    items_add(&baselines, paths_cache("sandbox/baselines"), false);
    vec_each (item, &baselines)
        if (time(NULL) - item->used > MONTH_S)
            rmdir(item->path);
    if (!*(bool *)is_thorough)
        return;
    clear_sessions();
    AUTO_FREE char *state = paths_state(""), *cache = paths_cache(""), *config = paths_config("");
    clear_temporaries(state, 5);
    clear_temporaries(cache, 2); /* below that are the caches of commands */
    clear_temporaries(config, 1);
}

static bool is_due(const char *name, time_t interval_s) {
    AUTO_FREE char *path = paths_state(name);
    struct stat info;
    return (stat(path, &info) < 0 || time(NULL) - info.st_mtime >= interval_s) &&
           file_write(path, str_of(""), PRIVATE_FILE, NULL);
}

void cleanup_if_due(void) {
    if (is_due("cleaned/files", HOUR_S))
        work_start(clean, free, NEW(bool, is_due("cleaned/sessions", MONTH_S)));
}
