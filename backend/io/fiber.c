#ifdef __APPLE__ /* which has these calls only on request */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#endif

#include "io/fiber.h"

#include "base/mem.h"
#include "io/work.h"

#include <assert.h>
#include <sys/mman.h>
#include <ucontext.h>

/* As much as a main thread has. Only the pages that are used take memory. */
enum {
    STACK_BYTES = 8 << 20,
    GUARD_BYTES = 1 << 20,
    DECLARED_BYTES = 256 << 10
};

struct fiber {
    ucontext_t context;
    struct fiber *waker; /* NULL while it waits */
    callback_fn *run;
    void *value, *sanitizer;
    const void *stack;
    size_t stack_bytes;
};

static struct fiber loop = {.waker = &loop}, *current = &loop;
static VEC(struct fiber *) unused;

#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED 1
#elif defined(__has_feature)
#define IS_SANITIZED __has_feature(address_sanitizer)
#endif

#if IS_SANITIZED
#include <sanitizer/common_interface_defs.h>

/* AddressSanitizer must be told of each stack. The first that is ever left is the loop's. */
static void announce(struct fiber *next) {
    __sanitizer_start_switch_fiber(&current->sanitizer, next->stack, next->stack_bytes);
}

static void arrive(void) {
    __sanitizer_finish_switch_fiber(current->sanitizer, loop.stack ? NULL : &loop.stack,
                                    loop.stack ? NULL : &loop.stack_bytes);
}
#else
#define announce(next) (void)0
#define arrive() (void)0
#endif

/* This is swapcontext(), at which the sanitizer would print a warning. */
static void switch_to(struct fiber *next) {
    volatile bool is_back = false;
    getcontext(&current->context);
    if (!is_back) {
        is_back = true;
        announce(next);
        current = next;
        setcontext(&next->context);
    }
    arrive();
}

static void run_forever(void) {
    for (arrive();; fiber_wait()) {
        current->run(current->value);
        vec_push(&unused, current);
    }
}

static struct fiber *fiber_new(void) {
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct fiber *fiber = NEW(struct fiber, .stack = stack, .stack_bytes = STACK_BYTES);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) < 0 || getcontext(&fiber->context) < 0)
        abort();
    /* On Apple's processors makecontext() clears all that it is given, so it is told only of the top. */
    fiber->context.uc_stack =
        (stack_t){.ss_sp = stack + STACK_BYTES - DECLARED_BYTES, .ss_size = DECLARED_BYTES};
    makecontext(&fiber->context, run_forever, 0);
    return fiber;
}

void fiber_start(callback_fn *run, void *ctx) {
    struct fiber *fiber = unused.len ? unused.items[--unused.len] : fiber_new();
    fiber->run = run;
    fiber_pass(fiber, ctx);
}

void *fiber_self(void) {
    assert(current != &loop);
    return current;
}

void *fiber_wait(void) {
    struct fiber *self = fiber_self(), *waker = self->waker;
    self->waker = NULL;
    switch_to(waker);
    return self->value;
}

void fiber_pass(void *fiber, const void *value) {
    struct fiber *next = fiber;
    assert(!next->waker);
    next->waker = current;
    next->value = (void *)value;
    switch_to(next);
}

void fiber_wake(void *fiber) {
    fiber_pass(fiber, NULL);
}

void fiber_park(void **slot) {
    *slot = fiber_self();
    fiber_wait();
}

void fiber_unpark(void **slot) {
    if (*slot)
        defer(fiber_wake, *slot);
    *slot = NULL;
}

void fiber_yield(void) {
    defer(fiber_wake, fiber_self());
    fiber_wait();
}

void fiber_sleep(struct timer **slot, uint64_t delay_ms) {
    timer_set(slot, delay_ms, fiber_wake, fiber_self());
    fiber_wait();
}

struct errand {
    callback_fn *work;
    void *ctx, *fiber;
};

static void run_errand(void *errand) {
    ((struct errand *)errand)->work(((struct errand *)errand)->ctx);
}

static void on_errand_done(void *errand) {
    fiber_wake(((struct errand *)errand)->fiber);
}

void fiber_work(callback_fn *work, void *ctx) {
    work_start(run_errand, on_errand_done, &(struct errand){work, ctx, fiber_self()});
    fiber_wait();
}
