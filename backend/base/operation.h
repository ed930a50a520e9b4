/* A system call that is about to change a file: what the sandbox reports, and the journal records. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The first three follow a link at the end of `path`. */
enum operation_kind {
    OPERATION_WRITE, /* to the file at `path`, which may be made first */
    OPERATION_APPEND,
    OPERATION_CHMOD,
    OPERATION_CREATE, /* fails if `path` is taken */
    OPERATION_REMOVE,
    OPERATION_RENAME, /* `path` to `target` */
    OPERATION_EXCHANGE,
    OPERATION_NONE,
};

struct operation {
    enum operation_kind kind;
    char *path, *target; /* resolved */
    pid_t thread;
    int number;   /* of the system call */
    bool missing; /* set only if nothing was at `path` */
};

/* A call that was let go, which does not mean that it has happened yet. */
struct released_call {
    pid_t thread;
    int number;
    long ticks; /* 0 at first; for intercept_is_past() */
};
