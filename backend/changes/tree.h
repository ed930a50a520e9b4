/* The files that the scan looks at, and their copies. It covers the project if that is to be `whole`, less
 * the large folders that git ignores or tools regenerate; and besides, all that lies within the `extra`
 * paths. */
#pragma once

#include "changes/pack.h"

struct difference {
    const char *path; /* the tree's */
    struct sighting before, after;
    const char *gap; /* why it cannot be put back; NULL if it can */
};

typedef VEC(struct difference) differences;

/* Touches no file. */
struct tree *tree_new(const char *root, bool whole);
bool tree_is(const struct tree *tree, const char *root, bool whole);
/* Whether it has had no snapshot. */
bool tree_is_new(const struct tree *tree);
void tree_free(struct tree *tree);
/* While set, every walk gives up at once. It is the only function that is safe beside another. */
void tree_abort(struct tree *tree, bool aborted);

/* Copies whatever has changed since it last looked. Fails if the walk was cut short. */
bool tree_snapshot(struct tree *tree, const struct strings *extra, struct error *err);
/* Adds what has changed since a snapshot with the same `extra`, which must have succeeded. */
bool tree_compare(struct tree *tree, const struct strings *extra, differences *found, struct error *err);
/* One side of a difference, until the next snapshot. */
bool tree_load(const struct tree *tree, const struct sighting *sighting, struct version *version);

/* Takes from `*budget` the room needed for what the last snapshot lacks within `path`, if it fits. */
bool tree_reserve(struct tree *tree, const char *path, uint64_t *budget);
