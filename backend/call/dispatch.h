/* Takes one call from its arguments to its result, by way of the guard, the user and the audit log. */
#pragma once

#include "call/tool.h"

/* Its buffers and attributes may be moved out. */
struct call_outcome {
    struct buf result, diff;
    cJSON *attributes; /* for the end marker: `failed`, `ms`, and what the tool set */
    bool failed;
    bool needs_approval; /* and there was nobody to ask */
    struct error fatal;  /* the turn cannot go on: the audit log is not writable, or a hook says so */
};

void call_outcome_release(struct call_outcome *outcome);

#define AUTO_OUTCOME(name) AUTO(call_outcome_release) struct call_outcome name = {0}

/* These two wait, and fill `outcome`, also for an unknown tool, bad arguments or a refusal. They copy their
 * arguments. `args` is an object, or else a string with what the model sent in place of one. */

void dispatch_run(struct workspace *workspace, const char *id, const char *name, const cJSON *args,
                  struct call_outcome *outcome);
/* For a call that the program makes itself, whether or not the model is offered that tool. Its id starts with
 * `purpose`. It takes `args`. */
void dispatch_run_own(struct workspace *workspace, const struct tool *tool, const char *purpose, cJSON *args,
                      struct call_outcome *outcome);

/* Brings every call to its end, and sets `workspace->stopping`, under which no new one runs. Safe to repeat.
 */
void dispatch_stop(struct workspace *workspace);
/* Decides again about the calls that wait for approval, after the mode has changed. */
void dispatch_reconsider(struct workspace *workspace);

/* Whether the call may start before those ahead of it have ended: it is concurrent, and will not ask. */
bool dispatch_may_run_ahead(struct workspace *workspace, const char *name, const cJSON *args);
