/* Infers what a call changed from the files before and after it, where there is no journal: outside the
 * sandbox, on macOS, inside another supervisor, and for the tools of MCP servers and the editor. It cannot
 * tell who made a change, unless that was the editor or ourselves. */
#pragma once

#include "changes/checkpoint.h"

enum {
    SCAN_BUDGET_MB = 100 /* for `targets` */
};

/* Start it as {targets} or {.by_editor}. */
struct scan {
    struct strings targets;   /* what the command says that it removes or overwrites */
    bool by_editor;           /* the call runs in the editor, so what that saves may be the call's doing */
    struct strings too_large; /* the targets that could not be saved */

    struct checkpoint checkpoint;
    struct tree *tree;
    bool running; /* the call may be at work, and no worker has the scan */
    /* The snapshot does not hold what the user saves meanwhile, so that is kept in case the call overwrites
     * it. */
    VEC(struct save) saves;
    struct strings disowned, warnings;
    struct error error;
    bool changed;
};

/* Waits. Unless `whole`, only the targets are looked at. */
void scan_before(struct scan *scan, const struct author *author, bool whole);
/* Ends that wait sooner. The call must then not run. */
void scan_abort(struct scan *scan);
/* Waits, commits the changes, and returns whether there were any. It adds a warning about what cannot be put
 * back, and releases the scan. */
bool scan_after(struct scan *scan, struct strings *warnings);

/* We are writing this resolved path ourselves, for a rewind or a tool. */
void scan_disown(const char *path);
/* The editor is about to save it, or is `done`. */
void scan_note_save(const char *path, bool done);
