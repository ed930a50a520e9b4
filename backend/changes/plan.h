/* A set of changes, merged three-way with the files as they are now. Nothing is touched until plan_write(),
 * and a file in which anything stands in the way is left wholly alone:
 *
 *     plan_turns(), or plan_add()… and plan_finish()  →  plan_keep()  →  plan_write()
 */
#pragma once

#include "base/map.h"
#include "changes/checkpoint.h"

struct plan_file {
    char *path;
    struct version now, goal;
    char *obstacle; /* why it is left alone, or NULL */
    /* The obstacle is later changes. `goal` is then what forcing would make of it. */
    bool conflict;
    bool inferred;            /* some change to it may not be the agent's */
    bool bulk;                /* see checkpoint.h */
    bool only_named;          /* it is bulk or its latest version is bare, so its bytes are not read */
    bool product;             /* git ignores it, or without git it is not text; set by plan_turns() */
    bool absent;              /* it was gone already, though a change to be reversed had left it there */
    bool only_removed;        /* that is all that happened to it */
    bool live;                /* it is a session that has been saved since, which is not ours to merge */
    char *gap;                /* why some change to it was not recorded, or NULL */
    bool linked;              /* it has other names, which plan_write() does not change with it */
    bool unsaved;             /* `now` is a buffer's text, which plan_write() leaves to the caller */
    struct version under;     /* then, the file itself, */
    bool stale;               /* and whether that would have to change too */
    struct strings own_hunks; /* the ids of the changes' own hunks, if the plan is `lenient` */
};

struct unsaved_text {
    char *path;
    struct version version; /* its mode is 0 if the text could not be had */
};

/* All zeros is an empty one. */
struct plan {
    VEC(struct unsaved_text) unsaved;
    const char *root; /* the project as it is now, wherever the changes were made */
    const char *only; /* if set, other paths are passed over */
    bool with_bulk;
    bool lenient; /* for showing: a conflict is no obstacle */
    bool force;   /* a conflict gives way, unless it is in git's own files */
    /* What the user chose, by path: "restore" forces a file, and "leave" leaves it. May be NULL. A restore
     * frees it. */
    cJSON *choices;

    VEC(struct plan_file) files; /* by path, once it is finished */
};

/* Takes out the changes of the checkpoints `back`, and makes those of `forward` again. Fails if any part of
 * one is missing. */
bool plan_turns(struct plan *plan, const struct strings *back, const struct strings *forward,
                struct error *err);
/* Makes the change from `base` to `theirs` at a resolved path, which must not be in the plan yet. */
void plan_add(struct plan *plan, const char *path, const struct version *base, const struct version *theirs);
void plan_finish(struct plan *plan);

/* Gives it an obstacle, unless it has one. */
void plan_block(struct plan_file *file, const char *why);
/* Leaves it as it is, with nothing to say about that. */
void plan_drop(struct plan_file *file);
/* Whether the file is to change. */
bool plan_changes(const struct plan_file *file);
/* Whether there is anything to say about it; of folders and git's bookkeeping there is not. */
bool plan_mentions(const struct plan_file *file);

/* Adds what is about to change. Commit the checkpoint before writing, so that nothing can be lost. */
void plan_keep(const struct plan *plan, struct checkpoint *checkpoint);
/* A file that cannot be written gets an obstacle. */
void plan_write(struct plan *plan);
/* Leaves `root`, `only` and the choices, so that it can be worked out again. */
void plan_release(struct plan *plan);
