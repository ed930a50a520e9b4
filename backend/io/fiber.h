/* Code that waits, written from top to bottom. A fiber is a function with a stack of its own on the loop's
 * thread. Only one runs at a time, and it gives way only where it waits, so nothing needs a lock:
 *
 *     defer(fiber_wake, fiber_self());
 *     fiber_wait();
 *
 * Where a header says that a function "waits", it must be called on a fiber, and anything may happen before
 * it returns. */
#pragma once

#include "io/timer.h"

/* Calls `run` on a new fiber, and returns when that first waits, or has ended. */
void fiber_start(callback_fn *run, void *ctx);
/* The one that is running, as a `ctx` for a callback. */
void *fiber_self(void);

/* Waits for one of the next two, and returns the value that was passed. The fiber then runs inside that call,
 * so what a callback has borrowed stays valid until the fiber waits again. */
void *fiber_wait(void);
void fiber_pass(void *fiber, const void *value);
/* A callback_fn that passes NULL. */
void fiber_wake(void *fiber);

/* For a fiber that waits for news of others, and looks again at each. The first puts it in `*slot` and waits.
 * The second wakes it from the loop, if it is there. */
void fiber_park(void **slot);
void fiber_unpark(void **slot);

/* Waits until the loop is back in control, and so leaves any callback that it was running in. */
void fiber_yield(void);
/* Waits that long, or until timer_hurry() is called on what `*slot` holds meanwhile. */
void fiber_sleep(struct timer **slot, uint64_t delay_ms);
/* Waits while `work` runs on another thread, as for work_start(). */
void fiber_work(callback_fn *work, void *ctx);
