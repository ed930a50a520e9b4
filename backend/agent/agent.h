/* What the user has a model do. A function that ends in `_run` is the whole of a task. */
#pragma once

#include "edits/branch.h"

/* A send: the model answers, its calls run, and so on until it has no more. It starts a new branch if `point`
 * says so. In a dry session the task's details have the `url` of the request, and its reply is the body. */
void turn_run(struct task *task, struct branch_point point);

/* One turn of a child session, which never has more rights than its parent. */
extern const struct tool tool_subagent;

enum {
    MAX_ATTEMPTS = 16
};

struct attempts_request {
    struct branch_point point;
    size_t count;        /* 0: one for each model */
    const cJSON *models; /* names, taken in turn; with none, the session's */
    /* Switch to the first that is verified, and fail if none is. Otherwise the text and the files stay. */
    bool adopt;
};

/* Answers one prompt several times at once. Each attempt is a child session in its own copy of the project,
 * is checked, and becomes a branch. The details have a `message`, and `attempts`: an array of {model, status,
 * verification, branch?, its rank?, session?, error?, adopted?}. */
void attempts_run(struct task *task, struct attempts_request request);

/* Puts a summary in place of the history in a `range` of lines, {first, last}. That and `instructions` may be
 * NULL. Nothing changes until the whole summary is there, and the old text is archived first. Pinned messages
 * and loaded skills stay as they are. */
void compact_run(struct task *task, const cJSON *range, const char *instructions);
/* The same as a step of a running turn, whose request is kept as it is. Without a summary the task fails. */
void compact_open_turn(struct task *task);
/* Whether the last parse has enough history for that. */
bool compact_is_possible(const struct session *session);
