/* Folders that tools regenerate, such as node_modules. An install or a build changes thousands of files
 * there, so the journal takes two short cuts. What a command does within a *fresh* folder, one that it has
 * just made, is not held, since there is nothing to lose; the journal looks at the result once the work
 * pauses. And past the first few, changes are *bulk*: see checkpoint.h. */
#pragma once

#include "base/map.h"
#include "base/mem.h"

#include <pthread.h>
#include <sys/types.h>

/* Whether tools make this folder, by its name or by a file in it. */
bool folder_is_regenerated(const char *folder);

struct tool_folder {
    char *path;
    bool regenerated, untracked;
    uint64_t files, bytes; /* changed within it; the caller counts the files */
};

/* What one command has met. Start it as {root, PTHREAD_MUTEX_INITIALIZER}; it borrows the root. */
struct regenerated {
    const char *root;
    pthread_mutex_t mutex; /* for `fresh`, so that regenerated_is_fresh() is safe beside the others */
    struct map fresh;
    _Atomic uint64_t busy_ms; /* the time of the last call in any of them */
    _Atomic size_t calls;
    VEC(struct tool_folder *) judged;
    struct map by_path;
};

/* The outermost one that holds `path`, or NULL. If `path` is in a folder that the command made, it may be the
 * mark that makes that folder a tool's. */
struct tool_folder *regenerated_find(struct regenerated *all, const char *path, bool in_new_folder);
/* Counts a version of that size towards `folder`, which may be NULL. What git tracks is never bulk. */
bool regenerated_is_bulk(const struct regenerated *all, struct tool_folder *folder, off_t size);
/* Borrows `path`. With NULL, no folder is fresh any more. */
void regenerated_set_fresh(struct regenerated *all, const char *path);
/* Whether `path` is within a fresh folder; that then counts as a call there. */
bool regenerated_is_fresh(struct regenerated *all, const char *path);
void regenerated_note_call(struct regenerated *all);
void regenerated_release(struct regenerated *all);
