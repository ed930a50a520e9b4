/* Anything that changes a session: a turn, a compaction, a rewind. One runs at a time, on a fiber
 * (io/fiber.h):
 *
 *     task_begin()  →  a function such as turn_run(), which starts with task_open()  →  task_end()
 *
 * Whatever takes a task may wait. Once the task is stopped, what it waits on ends early.
 *
 * A title may be written at the top of the text during any wait. So the text is parsed anew after one, and
 * what is kept across it is the index of a block or a distance from the end, never an offset or a line. */
#pragma once

#include "call/approval.h"
#include "call/dispatch.h"
#include "io/fiber.h"
#include "session/session.h"

enum status {
    STATUS_COMPLETED,
    STATUS_FAILED,
    STATUS_SETUP,
    STATUS_NEEDS_APPROVAL,
    STATUS_CANCELLED
};

const char *status_name(enum status status);
enum status status_of_error(const struct error *err);

struct task {
    struct session *session; /* it may be gone after task_end() */

    /* The outcome: */
    struct error error; /* while no call runs, a function may fail straight into this */
    size_t line;        /* where in the document the error is; 0 if it is not there */
    struct buf reply;   /* the model's last words, or what the task has to report */
    struct usage usage;
    cJSON *details; /* an object: more members for the report */

    enum status halted;
    bool is_past_stopping; /* its work is done, and only saving is left */
    bool sent;             /* the text has gone to a model as it stands */
    callback_fn *cancel;   /* the one slot for what it waits on */
    void *handle;
    struct approval approval;
    struct turn_lock lock;
};

/* Declares a task and begins it. No other may be running in the session. */
#define AUTO_TASK(name, session)                                                                             \
    AUTO(task_release) struct task name;                                                                     \
    task_begin(&name, session)

void task_begin(struct task *task, struct session *session);
/* Reads the settings, asks about trust, chooses the model, locks the file and opens the log. Returns whether
 * the task may go on. */
bool task_open(struct task *task, bool needs_model);
/* Saves the store and the text, and leaves the session idle. */
void task_end(struct task *task);
void task_release(struct task *task);
/* Safe to repeat, and when nothing runs. */
void task_cancel(struct session *session);

/* fiber_wait(), which `cancel(handle)` must bring to an end sooner. Calls need none: the workspace stops
 * them. */
void *task_wait(struct task *task, callback_fn *cancel, void *handle);
/* Has the host save the text so far, and fails the task if it cannot. */
void task_save(struct task *task);
/* approval_await(). Being stopped is no answer, and gives CONSENT_WITHDRAWN. */
enum consent task_ask(struct task *task, cJSON *request);

/* These record a reason to end, unless there already is one, and stop its calls and subagents. `why` may be
 * NULL. The last two return false. */
void task_halt(struct task *task, enum status status, const struct error *why);
bool task_fail(struct task *task, const struct error *err);
bool task_failf(struct task *task, enum error_kind kind, const char *format, ...) PRINTF(3);
/* Halts the task if a call's outcome requires it. */
void task_heed(struct task *task, const struct call_outcome *outcome);

enum status task_status(const struct task *task);
/* The error's message; NULL if it has not failed. */
const char *task_complaint(const struct task *task);

static inline bool task_must_end(const struct task *task) {
    return task_status(task) != STATUS_COMPLETED;
}
