/* The check that a turn which changed files must pass. It is chosen before the model runs, and the harness
 * runs it, so the turn does not end on the model's word. If the turn changed the check too, that runs once
 * more as it was, in a copy of the project. */
#pragma once

#include "session/task.h"

/* Lives in its turn; all zeros if no check was asked for. */
struct verification {
    struct task *task;
    char *command;        /* NULL if none is known yet */
    struct strings turns; /* whose changes count */
    int64_t repairs_left;
    bool asked_model; /* to name a check */
    cJSON *report;    /* in the task's details: {status, command?, edited, reason?} */
};

/* The command, "auto" or "none" that the session asks for; NULL if it does not say. */
const char *verify_wanted(const struct session *session);
void verify_begin(struct verification *verification, struct task *task);
/* A step for a model that has finished. Returns whether the model has more to do. The task fails if the check
 * does for good, or passes only because it was changed. */
bool verify_sends_back(struct verification *verification);
void verify_release(struct verification *verification);
