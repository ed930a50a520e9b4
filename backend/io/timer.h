/* One-shot timers. Like everything else, they run on libuv's default loop. */
#pragma once

#include <stdint.h>

typedef void callback_fn(void *ctx);

/* Calls `fn` once, from the loop, never before this returns. The handle is invalid from then on. */
struct timer *timer_start(uint64_t delay_ms, callback_fn *fn, void *ctx);
/* The same for a timer that is kept: it stops the one in `*slot`, which then holds this one, and is NULL by
 * the time that `fn` runs. The slot must not move. */
void timer_set(struct timer **slot, uint64_t delay_ms, callback_fn *fn, void *ctx);
/* Makes it due now. Accepts NULL. */
void timer_hurry(struct timer *timer);
/* `fn` will not run. Accepts a NULL handle, and sets it to NULL. */
void timer_stop(struct timer **timer);

/* Calls `fn` as soon as the loop is back in control: the way to finish without re-entering the caller. */
static inline void defer(callback_fn *fn, void *ctx) {
    timer_start(0, fn, ctx);
}

/* A monotonic clock. */
uint64_t clock_ms(void);
/* Since 1970, by the clock that files are stamped with. */
int64_t clock_wall_ns(void);
