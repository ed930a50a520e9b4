/* Answers one prompt several times at once. Each attempt is a child session in its own copy of the project,
 * is checked, and becomes a branch. */
#pragma once

#include "edits/branch.h"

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

/* The whole of a task. Its details have a `message`, and `attempts`: an array of {model, status,
 * verification, branch?, its rank?, session?, error?, adopted?}. */
void attempts_run(struct task *task, struct attempts_request request);
