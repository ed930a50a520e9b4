#include "base/buf.h"
#include "io/fiber.h"

#include <setjmp.h>
#include <stdint.h>

#include <cmocka.h>
#include <uv.h>

static struct buf trail;

static void inner(void *outer) {
    buf_adds(&trail, "b");
    fiber_yield();
    fiber_pass(outer, "d");
    buf_adds(&trail, "e");
}

static void work(void *text) {
    buf_adds(text, "f");
}

static void outer(void *ctx) {
    AUTO_BUF(worked);
    buf_adds(&trail, ctx);
    fiber_start(inner, fiber_self());
    buf_adds(&trail, fiber_wait());
    fiber_work(work, &worked);
    buf_add(&trail, buf_str(&worked));
}

static void a_fiber_runs_inside_whoever_wakes_it(void **state) {
    for (int again = 0; again < 3; again++) {
        fiber_start(outer, "a");
        buf_adds(&trail, "c");
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        assert_string_equal(trail.data, "abcdef");
        buf_release(&trail);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_fiber_runs_inside_whoever_wakes_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
