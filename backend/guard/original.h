/* The project that a private copy was made from, and borrows from. Commands see the copy at that project's
 * path. */
#pragma once

#include "base/mem.h"

/* Where in a git folder of a copy commands find the project's objects. */
#define ORIGINAL_OBJECTS "original-objects"

/* All zeros is none. */
struct original {
    char *root;
    struct strings work_trees; /* git's, relative to the root, which is "." */
    /* What the copy lacks, relative to the root. Commands see the project's own, under a layer that takes
     * their changes; or read-only, for a file or on a system without layers. */
    struct strings borrowed;
};

/* If `path`, which may be NULL, is within `from`, frees it and gives the same place within `to`. */
char *original_move_path(char *path, const char *from, const char *to);
/* The folder of git's objects for a work tree, which the caller frees; NULL if there is none, or a link. */
char *original_objects(const struct original *original, const char *work_tree);
bool original_is_borrowed(const struct original *original, const char *relative);
void original_release(struct original *original);
