/* What the user does to a conversation or a selection. A function that ends in `_run` is the whole of a task.
 * A `line` is one of the text as it is at the call. */
#pragma once

#include "session/task.h"

/* Moves the output of all but the last `keep` calls to the audit log, and leaves a pointer that `read`
 * follows. Given `ranges` of lines, an array of {first, last}, it clears just the calls and attachments in
 * there, pinned or not. */
void clear_run(struct task *task, const cJSON *ranges, size_t keep);
/* Runs the call at `line` again, with its arguments as they now stand, and puts the new result in its region.
 */
void rerun_run(struct task *task, size_t line);
/* Copies the session, up to the end of the message that holds `line` (0: all), to a new file whose `path` is
 * in the task's details. `title` may be empty. */
void fork_run(struct task *task, size_t line, const char *title);

struct rewind_target {
    bool unasked; /* go ahead without a preview */
    bool force;   /* also put back files with later changes */
    /* One of these says where to go: */
    size_t line;    /* before the user's message that holds this line, or that it answers */
    const char *to; /* before the user's message with this number, from 1, or the turn with this id */
    bool undo;      /* to before the last rewind */
};

/* Takes the files and the conversation back together, after a preview. The task's reply lists the files,
 * and its `message` sums them up. */
void rewind_run(struct task *task, struct rewind_target target);

/* `:AgentEval!`: the small model rewrites a selection. It uses nothing of its session. `params` are those of
 * `eval/replace`. The details have the `text` to put in, and the `remark` if the model made one instead. */
void eval_run(struct task *task, const cJSON *params);

/* Adds `answer` without the thinking or fence that it was wrapped in, and indented and ended like
 * `selection`. `before` is the text that precedes both. Adds nothing if the answer is blank. */
void eval_fit(struct buf *out, struct str answer, struct str before, struct str selection);
/* Whether `answer` speaks to the user instead of replacing `selection`. The model is told to tag which it is;
 * for one that does not, prose that is unlike the selection is a remark. That errs towards showing, after
 * which the user can still put the answer in. */
bool eval_is_remark(struct str answer, struct str selection);
