/* Git's index; see gitformat-index(5). */
#pragma once

#include "base/buf.h"
#include "base/map.h"

/* Places in an entry's `head`. */
enum {
    GIT_MODIFIED_AT = 8,
    GIT_SIZE_AT = 36
};

struct index_entry {
    char *path;
    struct str head, id; /* all that precedes the path; the blob's hash within that */
    size_t mode, stage;  /* a stage other than 0 is a side of a conflict */
    bool is_skipped;     /* git does not look at its file */
    bool is_intended;    /* by `git add -N` */
};

struct index_file {
    VEC(struct index_entry) entries; /* sorted by path */
    size_t hash_bytes;
    struct str extensions;
    struct buf bytes;
    struct strings folders; /* the keys of `trees` */
    struct map trees;
};

/* Fills one that is all zeros. False if the index is damaged or split; a missing one is empty. */
bool git_index_load(struct index_file *index, const char *root);
/* Whether git has noted that the entries in `folder`, which is empty or ends in a slash, make the tree `id`.
 */
bool git_index_has_tree(const struct index_file *index, const char *folder, struct str id);
void git_index_release(struct index_file *index);
/* How many entries there are, without reading them. */
size_t git_index_count(const char *root);

/* Adds the paths that the work tree at `root` tracks, sorted. It adds none if the index cannot be read. */
void git_index_read(const char *root, struct strings *paths);
/* Whether such a list has this file, or anything in this folder. */
bool git_index_has(const struct strings *paths, const char *path, bool is_folder);

/* Gives the empty `out` an index with the changes that both sides made to `base`, path by path. Times and
 * caches are no changes. False if both changed one path, or if an index is split or sparse. */
bool git_index_merge(struct buf *out, struct str base, struct str ours, struct str theirs);
/* Whether two stage the same. */
bool git_index_equal(struct str a, struct str b);
