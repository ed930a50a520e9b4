/* Records what one command changes: by the journal where its system calls can be held, and otherwise by the
 * scan. The command waits at a gate, a socket, until we are ready; see supervisor.h. */
#pragma once

#include "call/workspace.h"
#include "io/timer.h"

struct recorder_options {
    struct workspace *workspace;
    const char *command;
    const char *call; /* its id; may be NULL */
    enum access access;
    bool sandboxed, background;
    callback_fn *on_refused; /* the command must be stopped, as it would lose what cannot be saved */
    void *ctx;
};

struct recording {
    bool changed;        /* the turn's checkpoint has grown */
    bool needs_approval; /* it was refused because there was nobody to ask */
    bool denied;         /* one of its calls was refused, and `remarks` says why */
    struct buf remarks;  /* lines for the model */
};

typedef void recorder_done_fn(void *ctx, const struct recording *recording);

/* Sets `gate` to the command's end of the socket, for the caller to pass on and close. */
struct recorder *recorder_start(const struct recorder_options *options, int *gate);
bool recorder_has_journal(const struct recorder *recorder);
/* Moves to `written` the paths that the command has been about to change, and the inode
 * numbers of those that have other names. It is complete by the time of on_done, and valid in it. */
void recorder_take_written(struct recorder *recorder, struct strings *written);
/* Adds FETCH_HEAD as the command's first fetch left it, before anything else could write it. */
void recorder_add_fetched(struct recorder *recorder, struct buf *text);
/* Whether the command is held while the user is asked. */
bool recorder_is_asking(const struct recorder *recorder);
/* What a background job changes from now on belongs to the workspace's current turn. */
void recorder_follow(struct recorder *recorder);
/* Before recorder_end(). The output tells whether the command pushed, which no rewind can take back. */
void recorder_note_output(struct recorder *recorder, struct str output, bool succeeded);
/* The command is being stopped, so nothing may keep it waiting. */
void recorder_stop(struct recorder *recorder);
/* The same, and the workspace is going: no callback runs from now on. */
void recorder_detach(struct recorder *recorder);
/* Once the command is dead. on_done, which may be NULL, runs once, never before this returns; the handle is
 * invalid from then on. Safe to repeat until then. */
void recorder_end(struct recorder *recorder, recorder_done_fn *on_done);
