/* Which names git ignores, worked out without running it: a process for each command would take too long, and
 * git obeys settings that a command can plant. */
#pragma once

#include "base/buf.h"

enum ignoring {
    IGNORE_NOTHING,
    IGNORE_UNTRACKED, /* an ignored folder with tracked files in it */
    IGNORE_ALL
};

/* The rules of the folders that a walk is in. Paths are relative to the work tree. */
struct ignore {
    const char *root;
    VEC(struct ignore_rule) rules;
    struct strings tracked;
    bool index_read;
};

/* Starts with the user's and the repository's own excludes. Borrows `root`. */
void ignore_init(struct ignore *ignore, const char *root);
/* Adds the `.gitignore` of an open folder, whose entries' paths all start with `prefix_len` same bytes.
 * Returns what ignore_leave() goes back to. */
size_t ignore_enter(struct ignore *ignore, int folder, size_t prefix_len);
void ignore_leave(struct ignore *ignore, size_t mark);
/* `parent` is how the folder above it was judged. */
enum ignoring ignore_judge(struct ignore *ignore, const char *path, bool is_folder, enum ignoring parent);
/* For one file, outside any walk: enters each folder above it. */
bool ignore_covers(struct ignore *ignore, const char *path);
void ignore_release(struct ignore *ignore);
