/* The one walk over a project's files that knows what git ignores. It follows no links. It blocks, so call it
 * on a worker. */
#pragma once

#include "project/ignore.h"

struct walk_entry;
/* Returns false to end the walk. */
typedef bool walk_fn(void *ctx, const struct walk_entry *entry);

/* Borrowed for one visit. */
struct walk_entry {
    const char *path, *relative, *name; /* absolute; from the root; its last part */
    int folder;                         /* the one that it is in, open for the `…at` calls */
    bool is_folder;
    enum ignoring around; /* how that folder was judged */

    struct ignore *ignore;
    walk_fn *visit;
    void *ctx;
};

/* Visits each name at the top of the project, in no order, `.git` too. False if a visit ended the walk. */
bool walk_project(struct ignore *ignore, walk_fn *visit, void *ctx);
/* The same for the names in a folder that is being visited. A folder that cannot be listed is empty. */
bool walk_into(const struct walk_entry *entry, enum ignoring ignoring);
enum ignoring walk_judge(const struct walk_entry *entry);

/* Adds the files and links in `folder` that git tracks or does not ignore, relative to `folder` and sorted.
 * `folder` lies within `root`, and is listed even if it is ignored itself. */
void walk_list(struct strings *paths, const char *root, const char *folder);
/* The same for those of the whole project that are not among `tracked`, which it empties. A folder with no
 * tracked file is one name, with a slash at its end. */
void walk_list_untracked(struct strings *paths, const char *root, struct strings *tracked);
