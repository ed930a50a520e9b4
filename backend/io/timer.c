#include "io/timer.h"

#include "base/mem.h"
#include "io/stream.h"

#include <time.h>

struct timer {
    uv_timer_t handle;
    callback_fn *fn;
    void *ctx;
    struct timer **slot;
};

static void on_due(uv_timer_t *handle) {
    struct timer *timer = CONTAINER_OF(handle, struct timer, handle);
    handle_discard(timer);
    if (timer->slot)
        *timer->slot = NULL;
    timer->fn(timer->ctx);
}

struct timer *timer_start(uint64_t delay_ms, callback_fn *fn, void *ctx) {
    struct timer *timer = NEW(struct timer, .fn = fn, .ctx = ctx);
    uv_timer_init(uv_default_loop(), &timer->handle);
    if (delay_ms)
        uv_update_time(uv_default_loop());
    uv_timer_start(&timer->handle, on_due, delay_ms, 0);
    return timer;
}

void timer_set(struct timer **slot, uint64_t delay_ms, callback_fn *fn, void *ctx) {
    timer_stop(slot);
    *slot = timer_start(delay_ms, fn, ctx);
    (*slot)->slot = slot;
}

void timer_hurry(struct timer *timer) {
    if (timer)
        uv_timer_start(&timer->handle, on_due, 0, 0);
}

void timer_stop(struct timer **timer) {
    if (*timer)
        handle_discard(*timer);
    *timer = NULL;
}

uint64_t clock_ms(void) {
    return uv_hrtime() / 1000000;
}

int64_t clock_wall_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
