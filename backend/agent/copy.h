/* A private copy of a project as the user sees it, for an isolated subagent, an attempt or a second check.
 *
 * The sandbox shows it at the project's own path, so the absolute paths of a virtual environment or a build
 * folder lead into the copy. Large ignored folders are not copied but borrowed: see struct original. Its git
 * folders have the project's refs, index and settings, and borrow its objects. A `git worktree` would need
 * the project's own .git to be writable, and would stay registered there after a crash. */
#pragma once

#include "call/tool.h"
#include "changes/restore.h"

/* Lives in its owner; all zeros if there is none. */
struct copy {
    struct restore restore; /* its owner may add turns to go `back` and `forward` in the copy */
    char *path, *cwd;
    struct project *project; /* its settings are the workspace's, less what lets that write elsewhere */
    struct error error;
    bool kept;

    struct workspace *from;
    struct original original;
    struct strings closed, secrets; /* the paths that are left out, and those that may not be borrowed */
    bool can_layer;
    int lock; /* held while it is in use, so that a copy that a crash left behind can be told */
};

/* Waits. On failure, `error` says why. */
bool copy_create(struct copy *copy, struct workspace *from);
/* Gives the copy this version of the file that is at `path` in the project. Builds see it as changed. */
bool copy_put(struct copy *copy, const char *path, const struct version *version);
/* Removes the copy, unless it is kept. */
void copy_release(struct copy *copy);

/* Bringing work back. Ignored files and git's own stay in the copy. */

/* Merges what `turns` changed into the project, as a checkpoint of `call`, and adds what happened to its
 * result. If any file conflicts, nothing is brought and the copy is `kept`. It waits. */
void copy_merge(struct copy *copy, const struct strings *turns, struct call *call);
/* Records what `turn` changed as the changes of `author`, which are not yet in the project's files. Sets
 * `committed` if the turn also moved a branch or a tag. It blocks. */
bool copy_record(const struct copy *copy, const char *turn, const struct author *author, bool *committed,
                 struct error *err);
