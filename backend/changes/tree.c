#include "changes/tree.h"

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "changes/regenerated.h"
#include "changes/repository.h"
#include "changes/writers.h"
#include "config/paths.h"
#include "io/timer.h"
#include "io/work.h"
#include "project/walk.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <uv.h>

enum {
    MAX_NAMES = 300000,
    MAX_IGNORED_NAMES = 20000,
    MAX_NAMES_IN_IGNORED = 2000, /* in one such folder */
    NAMES_PER_THREAD = 2000,
    MAX_FILE_BYTES = 16 << 20,
    MAX_TREE_BYTES = 1 << 30,
    MAX_IGNORED_BYTES = 100 << 20,
    PACK_SLACK_BYTES = 128 << 20,
    BLOCK_BYTES = 4096
};

struct entry {
    char *path;
    struct sighting sighting; /* as of the last look; only a copy in the pack unless it is `known` */
    /* Of a folder with an `extra` path in it: how many other names it had at the snapshot of that time. */
    size_t others;
    int64_t counted_ns;
    struct place {
        bool listed, known;   /* it is among `present`, and was so at the last look */
        bool extra;           /* it is copied whatever its size */
        struct entry *parent; /* NULL at the top */
        struct stamp now;
        enum ignoring ignoring;
        struct entry *ignored; /* itself, or the outermost folder around it, that is ignored or regenerated */
        /* Of a folder: */
        bool judged, shut; /* we do not look into it */
        bool stale;        /* its names, or those of a folder within it, must be read again */
        size_t names;      /* within it, if it is the `ignored` one */
    } place;
};

struct tree {
    char *root, *git, *state;
    bool whole, has_git;
    atomic_bool aborted;
    struct pack pack;
    VEC(struct entry *) all, present; /* the second has each folder ahead of what is in it */
    struct map by_path;
    bool must_forget; /* where things are is no longer to be trusted */
    size_t ignored_names;
    uint64_t bytes, ignored_bytes; /* of the copies */
    int64_t started_ns, snapshot_ns;
    int64_t touched_ns; /* the time that a file got at the end of the snapshot */
};

struct tree *tree_new(const char *root, bool whole) {
    return NEW(struct tree, .root = xstrdup(root), .git = path_join(root, ".git"), .state = paths_state(""),
               .whole = whole, .has_git = paths_is_work_tree(root));
}

bool tree_is(const struct tree *tree, const char *root, bool whole) {
    return streq(tree->root, root) && tree->whole == whole && tree->has_git == paths_is_work_tree(root);
}

static void forget_places(struct tree *tree) {
    vec_each (entry, &tree->present)
        (*entry)->place = (struct place){0};
    vec_release(&tree->present);
    tree->ignored_names = tree->must_forget = false;
}

static void forget_all(struct tree *tree) {
    forget_places(tree);
    vec_each (entry, &tree->all) {
        free((*entry)->path);
        free(*entry);
    }
    vec_release(&tree->all);
    map_release(&tree->by_path);
}

void tree_free(struct tree *tree) {
    forget_all(tree);
    pack_close(&tree->pack);
    free(tree->root);
    free(tree->git);
    free(tree->state);
    free(tree);
}

void tree_abort(struct tree *tree, bool aborted) {
    tree->aborted = aborted;
}

static struct entry *entry_at(struct tree *tree, const char *path) {
    struct entry *entry = map_get(&tree->by_path, path);
    if (!entry) {
        entry = NEW(struct entry, .path = xstrdup(path));
        vec_push(&tree->all, entry);
        map_put(&tree->by_path, entry->path, entry);
    }
    return entry;
}

/* Finding what is there. Nearly all the time goes to asking after files that have not changed, so threads
 * share that, and a folder is read again only when its times move. */

static void look(struct entry *entry) {
    struct stat info;
    bool there = lstat(entry->path, &info) == 0 &&
                 (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode) || S_ISLNK(info.st_mode));
    entry->place.now = there ? stamp_of(&info) : (struct stamp){0};
}

static void look_again(void *ctx, size_t index) {
    const struct tree *tree = ctx;
    if (!tree->aborted)
        look(tree->present.items[index]);
}

static bool is_unchanged(const struct entry *entry) {
    return stamp_equal(&entry->sighting.stamp, &entry->place.now) && !entry->sighting.stamp.racy;
}

static void mark_stale(struct tree *tree) {
    vec_each (each, &tree->present) {
        struct place *place = &(*each)->place;
        if (place->parent && !S_ISDIR(place->parent->place.now.mode)) /* we looked through a link */
            place->now = (struct stamp){0};
        if (S_ISDIR(place->now.mode) && !place->shut && !is_unchanged(*each))
            for (struct entry *above = *each; above && !above->place.stale; above = above->place.parent)
                above->place.stale = true;
    }
}

/* NULL for sessions and our own files, which change all the time, and git's objects, to which it only adds.
 */
static struct entry *add_present(struct tree *tree, const char *path, struct entry *parent) {
    struct entry *entry = map_get(&tree->by_path, path);
    if (entry && entry->place.listed)
        return entry;
    if (path_is_session(path) || text_starts(path_name(path), ".nvim-agent-") || streq(path, tree->state) ||
        (path_within(path, tree->git) && repository_is_object(path)))
        return NULL;
    entry = entry_at(tree, path);
    entry->place = (struct place){.listed = true, .parent = parent, .stale = true};
    look(entry);
    vec_push(&tree->present, entry);
    return entry;
}

static void judge(struct tree *tree, struct entry *entry, const struct walk_entry *found) {
    struct place *place = &entry->place;
    bool is_own_git = tree->has_git && path_within(entry->path, tree->git);
    place->judged = true;
    place->shut = !is_own_git && streq(found->name, ".git");
    place->ignored = place->parent ? place->parent->place.ignored : NULL;
    if (place->ignored) {
        struct entry *top = place->ignored;
        top->place.shut = ++top->place.names > MAX_NAMES_IN_IGNORED ||
                          tree->ignored_names + top->place.names > MAX_IGNORED_NAMES;
        if (top->place.shut) /* it has grown, which must show as a change */
            top->sighting.stamp.modified_ns = 0;
    } else if (!is_own_git) {
        place->ignoring = tree->has_git                                            ? walk_judge(found)
                          : found->is_folder && folder_is_regenerated(entry->path) ? IGNORE_ALL
                                                                                   : IGNORE_NOTHING;
        place->ignored = place->ignoring == IGNORE_ALL ? entry : NULL;
    }
}

static bool is_cut_short(const struct tree *tree) {
    return tree->aborted || tree->present.len > MAX_NAMES;
}

struct visit {
    struct tree *tree;
    struct entry *folder;
};

static bool visit(void *ctx, const struct walk_entry *found) {
    const struct visit *in = ctx;
    struct entry *entry = add_present(in->tree, found->path, in->folder);
    if (!entry)
        return true;
    struct place *place = &entry->place;
    if (!place->judged)
        judge(in->tree, entry, found);
    size_t names = place->names;
    struct walk_entry inner = *found;
    inner.ctx = &(struct visit){in->tree, entry};
    if (S_ISDIR(place->now.mode) && place->stale && !place->shut)
        walk_into(&inner, place->ignoring);
    in->tree->ignored_names += place->shut ? 0 : place->names - names;
    return !is_cut_short(in->tree) && !(in->folder->place.ignored && in->folder->place.ignored->place.shut);
}

static void add_extra(struct tree *tree, const char *path, struct entry *parent) {
    struct entry *entry = tree->aborted ? NULL : add_present(tree, path, parent);
    if (!entry)
        return;
    tree->must_forget |= (entry->place.now.mode && !entry->place.judged) || entry->place.shut;
    entry->place.extra = true;
    entry->place.shut = false;
    file_each (child, S_ISDIR(entry->place.now.mode) ? path : NULL)
        add_extra(tree, child.path, entry);
}

static bool find_present(struct tree *tree, const struct strings *extra, struct error *err) {
    tree->started_ns = clock_wall_ns();
    parallel_each(tree->present.len, tree->present.len / NAMES_PER_THREAD, look_again, tree);
    mark_stale(tree);
    struct entry *root = tree->whole ? add_present(tree, tree->root, NULL) : NULL;
    if (root && root->place.stale) {
        AUTO(ignore_release) struct ignore ignore;
        ignore_init(&ignore, tree->root);
        walk_project(&ignore, visit, &(struct visit){tree, root});
    }
    vec_each (path, extra)
        add_extra(tree, *path, NULL);
    if (!is_cut_short(tree))
        return true;
    tree->must_forget = true;
    return tree->aborted ? error_set(err, ERROR_CANCELLED, "stopped")
                         : error_set(err, ERROR_FAILED, "the project has over %d files", MAX_NAMES);
}

/* A folder that is shut has no copy, but the times within it tell whether it has changed. */

static bool is_extra(const struct tree *tree, const char *path) {
    const struct entry *entry = map_get(&tree->by_path, path);
    return entry && entry->place.extra;
}

static size_t count_others(const struct tree *tree, const char *folder) {
    size_t count = 0;
    file_each (child, folder)
        count += !is_extra(tree, child.path);
    return count;
}

static void prepare_search(struct tree *tree, const struct strings *extra) {
    struct stat info = {0};
    futimens(tree->pack.fd, NULL);
    fstat(tree->pack.fd, &info);
    tree->touched_ns = stamp_of(&info).changed_ns;
    vec_each (path, extra) {
        AUTO_FREE char *above = path_parent(*path);
        struct entry *folder = entry_at(tree, above);
        if (folder->counted_ns != tree->snapshot_ns)
            folder->others = count_others(tree, above);
        folder->counted_ns = tree->snapshot_ns;
    }
}

struct search {
    const struct tree *tree;
    struct strings paths;
    atomic_size_t names;
    atomic_bool found; /* a change, or more names than we look at */
};

static bool is_recent(const struct tree *tree, const char *path, const struct stat *info) {
    const struct entry *entry = map_get(&tree->by_path, path);
    if (entry && entry->counted_ns == tree->snapshot_ns)
        return entry->others != count_others(tree, path);
    int64_t changed_ns = stamp_of(info).changed_ns; /* some file systems keep whole seconds */
    return changed_ns % SECOND_NS ? changed_ns >= tree->touched_ns
                                  : !file_time_is_before(changed_ns, tree->touched_ns);
}

/* Returns whether to look into it. */
static bool search_at(struct search *search, int folder, const char *name, const char *path) {
    const struct tree *tree = search->tree;
    struct stat info;
    if (is_extra(tree, path) || path_is_session(path) || streq(path, tree->state) ||
        fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (++search->names > MAX_NAMES || is_recent(tree, path, &info))
        search->found = true;
    return S_ISDIR(info.st_mode);
}

static bool search_entry(void *ctx, const struct walk_entry *entry) {
    struct search *search = ctx;
    if (search_at(search, entry->folder, entry->name, entry->path))
        walk_into(entry, IGNORE_ALL);
    return !search->found;
}

static void search_one(void *ctx, size_t index) {
    struct search *search = ctx;
    AUTO(ignore_release) struct ignore ignore = {.root = search->paths.items[index]};
    if (!search->found && search_at(search, AT_FDCWD, ignore.root, ignore.root))
        walk_project(&ignore, search_entry, search);
}

static bool changed_within(const struct tree *tree, const char *folder) {
    struct search search = {.tree = tree};
    file_each (child, folder)
        strings_add(&search.paths, child.path);
    parallel_each(search.paths.len, search.paths.len, search_one, &search);
    strings_release(&search.paths);
    return search.found;
}

/* Copying and comparing. */

/* Brings a file's copy up to date. Returns whether it is the same as before. */
static bool copy(struct tree *tree, struct entry *entry) {
    const struct place *place = &entry->place;
    struct sighting old = entry->sighting, *new = &entry->sighting;
    bool same_stamp = stamp_equal(&old.stamp, &place->now);
    uint64_t *bytes = place->ignored ? &tree->ignored_bytes : &tree->bytes;
    bool fits = place->now.size <= MAX_FILE_BYTES &&
                *bytes + place->now.size <= (place->ignored ? MAX_IGNORED_BYTES : MAX_TREE_BYTES);
    *bytes += fits || place->extra ? place->now.size : 0;
    if (old.offset && is_unchanged(entry))
        return true;
    AUTO_VERSION(now);
    AUTO_VERSION(was);
    *new = (struct sighting){place->now, 0};
    if (!(fits || place->extra) || !version_read_whole(&now, entry->path, NULL) || now.source ||
        now.mode != place->now.mode)
        return same_stamp;
    new->stamp.size = now.bytes.len;
    new->stamp.racy = !file_time_is_before(place->now.changed_ns, tree->started_ns);
    bool same = old.offset ? pack_read(&tree->pack, &old, &was) && version_equal(&was, &now) : same_stamp;
    new->offset = same &&same_stamp &&old.offset
                      ? old.offset
                      : pack_add(&tree->pack, entry->path, &new->stamp, buf_str(&now.bytes));
    return same;
}

/* The same for a folder, or for nothing. Of one that we look into, only the mode counts. */
static bool note(const struct tree *tree, struct entry *entry) {
    struct stamp old = entry->sighting.stamp, now = entry->place.now;
    entry->sighting = (struct sighting){now, 0};
    entry->sighting.stamp.racy = !file_time_is_before(now.changed_ns, tree->started_ns);
    return old.mode == now.mode && (!entry->place.shut || streq(path_name(entry->path), ".git") ||
                                    old.modified_ns == now.modified_ns);
}

static bool is_whole(const struct sighting *sighting) {
    return sighting->offset || !sighting->stamp.mode || S_ISDIR(sighting->stamp.mode);
}

/* A server's log or database is ignored, and changes whatever the command does. */
static const char *find_gap(const struct entry *entry, const struct sighting *before) {
    if (entry->place.shut)
        return "the scan does not look into it";
    if (!is_whole(before) || !is_whole(&entry->sighting))
        return "it is too large or could not be copied";
    return entry->place.ignored && S_ISREG(entry->place.now.mode) && writers_remain(entry->path)
               ? "another program is writing it"
               : NULL;
}

/* Takes in what find_present() saw. `found` is NULL for a snapshot. */
static void take_in(struct tree *tree, differences *found) {
    size_t kept = 0;
    tree->bytes = tree->ignored_bytes = 0;
    vec_each (each, &tree->present) {
        struct entry *entry = *each;
        struct place *place = &entry->place;
        bool hidden =
            !place->extra && place->ignored && place->ignored != entry && place->ignored->place.shut;
        struct sighting before = place->known ? entry->sighting : (struct sighting){0};
        bool is_file = place->now.mode && !S_ISDIR(place->now.mode) && !place->shut;
        bool same = hidden || tree->aborted || (is_file ? copy(tree, entry) : note(tree, entry));
        if (found && same && place->shut && place->ignored == entry)
            same = !changed_within(tree, entry->path);
        bool changed = !hidden && (place->known ? !same : place->now.mode);
        if (found && changed)
            vec_push(found,
                     (struct difference){entry->path, before, entry->sighting, find_gap(entry, &before)});
        tree->must_forget |=
            tree->aborted || (changed && place->known && !place->now.mode && place->ignored) ||
            (changed && (found || place->known) && streq(path_name(entry->path), ".gitignore"));
        place->stale = false;
        place->extra &= !found;
        place->listed = place->known = !hidden && place->now.mode;
        if (place->listed)
            tree->present.items[kept++] = entry;
    }
    tree->present.len = kept;
}

static void on_found_in_pack(void *tree, const char *path, const struct sighting *sighting) {
    entry_at(tree, path)->sighting = *sighting;
}

static void start_over(struct tree *tree) {
    forget_all(tree);
    pack_reset(&tree->pack);
}

bool tree_snapshot(struct tree *tree, const struct strings *extra, struct error *err) {
    if (!tree->pack.path && !pack_open(&tree->pack, tree->root, on_found_in_pack, tree))
        start_over(tree);
    if (tree->must_forget)
        forget_places(tree);
    if (!find_present(tree, extra, err))
        return false;
    take_in(tree, NULL);
    tree->snapshot_ns = tree->started_ns;
    prepare_search(tree, extra);
    if (tree->aborted)
        return error_set(err, ERROR_CANCELLED, "stopped");
    if (tree->pack.size <=
        2 * (tree->bytes + tree->ignored_bytes + tree->present.len * BLOCK_BYTES) + PACK_SLACK_BYTES)
        return true;
    start_over(tree);
    return tree_snapshot(tree, extra, err);
}

static bool was_born_before(const char *path, int64_t moment_ns) {
    uv_fs_t request;
    if (uv_fs_lstat(NULL, &request, path, NULL) < 0)
        return false;
    const uv_stat_t *info = &request.statbuf;
    uv_timespec_t born = info->st_birthtim.tv_sec ? info->st_birthtim : info->st_mtim;
    return file_time_is_before(NANOSECONDS(born), moment_ns);
}

static int by_value(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* A file that is older than the command was moved into place. Unless we can put it back where it came from,
 * taking it away again would destroy it. */
static void spare_strangers(const struct tree *tree, differences *found) {
    VEC(uint64_t) sources = {0};
    vec_push(&sources, 0); /* bsearch() may not be given NULL */
    vec_each (difference, found)
        vec_push(&sources, difference->gap ? 0 : difference->before.stamp.inode);
    vec_sort(&sources, by_value);
    vec_each (difference, found)
        if (!difference->gap && difference->after.offset &&
            !bsearch(&difference->after.stamp.inode, sources.items, sources.len, sizeof *sources.items,
                     by_value) &&
            was_born_before(difference->path, tree->snapshot_ns))
            difference->gap = "it was moved here from a place that no snapshot holds";
    vec_release(&sources);
}

bool tree_compare(struct tree *tree, const struct strings *extra, differences *found, struct error *err) {
    if (!find_present(tree, extra, err))
        return false;
    take_in(tree, found);
    spare_strangers(tree, found);
    return true;
}

bool tree_is_new(const struct tree *tree) {
    return !tree->present.len;
}

bool tree_load(const struct tree *tree, const struct sighting *sighting, struct version *version) {
    return pack_read(&tree->pack, sighting, version);
}

bool tree_reserve(struct tree *tree, const char *path, uint64_t *budget) {
    const struct entry *entry = map_get(&tree->by_path, path);
    struct stat info;
    if (lstat(path, &info) < 0)
        return true;
    struct stamp stamp = stamp_of(&info);
    bool held =
        entry && entry->place.known &&
        (S_ISDIR(info.st_mode) || (entry->sighting.offset && stamp_equal(&entry->sighting.stamp, &stamp)));
    uint64_t cost = held ? 0 : (S_ISDIR(info.st_mode) ? 0 : (uint64_t)info.st_size) + BLOCK_BYTES;
    uint64_t left = *budget - cost;
    if (cost > *budget || tree->aborted)
        return false;
    file_each (child, S_ISDIR(info.st_mode) ? path : NULL)
        if (!tree_reserve(tree, child.path, &left))
            return false;
    *budget = left;
    return true;
}
