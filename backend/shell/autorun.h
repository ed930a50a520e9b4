/* Autorun files are those that programs outside the sandbox run or obey: `.husky`, `.vscode`, `.nvim.lua`.
 * This keeps commands from changing the ones that no mount can protect, because git tracks them or they are
 * new. Those may take content from someone else's commits. Whatever else a command does to them is put back.
 */
#pragma once

#include "base/map.h"
#include "changes/version.h"
#include "project/history.h"

/* What a command made of a file, and what it was put back to. */
struct put_back {
    char *path;
    struct version kept, refused;
    bool failed; /* it could not be put back */
};

typedef VEC(struct put_back) put_backs;

/* Set `history.root`; the rest starts as zeros. */
struct autorun {
    struct history history;
    VEC(struct autorun_file *) files; /* as they were at the last check */
    struct map by_path;
    struct strings protected;
    VEC(struct autorun_file *)
    former; /* the latest versions that commands replaced, which a stash may hold */

    /* From the last check, for the caller to empty: */
    put_backs put_back;
    struct strings doubtful; /* changed while a command ran, by someone else for all we know */
};

/* What sandboxed commands have done since the last check, and the project as it is now. */
struct activity {
    bool any;
    bool unjournaled;       /* so `written` is incomplete */
    bool foreground;        /* one that the model waits for has ended, or is paused */
    bool only_fetched;      /* see history_advance() */
    struct strings written; /* see recorder_take_written() */
    struct buf fetched;     /* see recorder_add_fetched() */
    /* Of the commands of killed processes, each as JSON: their `turn`, their `calls` and the history's
     * `tips`. */
    struct strings notes;
    struct strings places, uncovered, protected; /* see `struct places` and `struct findings` */
};

/* It blocks, for a worker. */
void autorun_check(struct autorun *autorun, const struct activity *activity);
/* Writes a version that was put back after all. */
bool autorun_accept(struct autorun *autorun, const struct put_back *change, struct error *err);
void autorun_release(struct autorun *autorun);
void activity_release(struct activity *activity);
void put_backs_release(put_backs *changes);
