/* The one way in which we start git: such that a repository's settings can make it run nothing else. It
 * blocks, so call it on a worker. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct git_call {
    const char *root; /* the work tree */
    const char *const *args;
    struct str input;    /* git must read all of it before it writes */
    uint64_t timeout_ms; /* 0: none */
};

/* Adds its output, also if that is cut short. Returns whether it succeeded. */
bool git_run(struct git_call call, struct buf *out);
