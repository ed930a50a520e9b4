/* `:AgentEval!`: the small model rewrites a selection, outside any session. */
#pragma once

#include "session/task.h"

/* The whole of a task, which uses nothing of its session. `params` are those of `eval/replace`. The details
 * have the `text` to put in, and the `remark` if the model made one instead. */
void eval_run(struct task *task, const cJSON *params);

/* Adds `answer` without the thinking or fence that it was wrapped in, and indented and ended like
 * `selection`. `before` is the text that precedes both. Adds nothing if the answer is blank. */
void eval_fit(struct buf *out, struct str answer, struct str before, struct str selection);
/* Whether `answer` speaks to the user instead of replacing `selection`. The model is told to tag which it is;
 * for one that does not, prose that is unlike the selection is a remark. That errs towards showing, after
 * which the user can still put the answer in. */
bool eval_is_remark(struct str answer, struct str selection);
