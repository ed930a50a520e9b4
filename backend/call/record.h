/* Puts what a call changes into the checkpoint of its turn. For commands, see shell/recorder.h. */
#pragma once

#include "call/tool.h"
#include "changes/plan.h"

/* Whose changes those of the call `id` are: its own turn's, or in a subagent that shares its parent's files,
 * the parent call's. False, with `author` untouched, outside a turn. */
bool record_author(const struct workspace *workspace, const char *id, struct author *author);
/* Marks the call as one that changed files. */
void record_mark(struct call *call);

/* These two come just before the change, which must not be made if they fail. */

/* It waits. */
bool record_plan(struct call *call, const struct plan *plan, struct error *err);
/* For a tool that writes `after` to its target. `before` is NULL if it creates the file. */
bool record_write(struct call *call, const struct str *before, struct str after, struct error *err);
