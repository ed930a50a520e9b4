/* Runs the calls of one response and writes their regions, in order. Concurrent neighbours run at once. A
 * call that changes things is in the saved file before it runs, so that after a crash it is never run twice.
 */
#pragma once

#include "session/task.h"

/* Lives in its owner. */
struct round {
    struct task *task;
    VEC(struct round_call) calls;
    size_t head;      /* the first call that has not ended */
    size_t group_end; /* the calls from the head up to here run together */
    void *sleeper;    /* its fiber, while that waits for a call to end */
    bool has_news;    /* a call has ended since the last save */
    struct buf shown; /* the end of the transcript, from the head's region on */
    /* The same for rounds that make the same calls, if all of them failed; otherwise empty. */
    struct token failure;
};

/* Copies the response's calls. */
void round_take(struct round *round, struct task *task, const struct response *response);
/* Waits. Every call gets a result, even if the task is halted. */
void round_run(struct round *round);
