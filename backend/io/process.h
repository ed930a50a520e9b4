/* A child process in a session of its own, so that it has no terminal and can be stopped as a group. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <stdint.h>

struct process_result {
    int code;           /* the exit code, 128 + the signal, or -1 if it could not start */
    struct error error; /* why it could not start; ERROR_NOT_FOUND if there is no such program */
    bool stopped;       /* by process_stop(), the time limit or the output limit */
    bool timed_out;
    struct buf out, err; /* `err` holds only the last few kilobytes */
};

typedef void process_output_fn(void *ctx, struct str bytes);
/* `result` is borrowed for the call, but its buffers may be moved out. */
typedef void process_done_fn(void *ctx, struct process_result *result);

/* Everything but `ctx` is copied or used up by process_start(). */
struct process_options {
    char *const *argv;
    char *const *env; /* NULL: ours, with search_path() */
    const char *cwd;  /* NULL: ours */
    struct str input;
    bool keep_input_open; /* for process_write() */
    const int *fds;       /* `fd_count` more descriptors, which the child gets as 3, 4, … */
    size_t fd_count;
    uint64_t timeout_ms;          /* 0: none */
    size_t max_output_bytes;      /* it is stopped once `out` is larger; 0: 256 MB */
    process_output_fn *on_output; /* NULL: standard output is collected in `out` */
    process_done_fn *on_done;
    void *ctx;
};

/* on_done runs exactly once, never before this returns, and reports a failed start too. By then the
 * rest of the process group has been killed. The handle is invalid from then on. */
struct process *process_start(const struct process_options *options);
/* Waits (io/fiber.h) in place of on_done; the result lasts until the next wait. Until then `*slot` holds the
 * process, and afterwards NULL. */
struct process_result *process_await(struct process **slot, struct process_options options);
/* The on_done with which it does that. */
process_done_fn process_pass;
void process_write(struct process *p, struct str bytes);
void process_close_input(struct process *p);
/* It no longer keeps the loop alive, so on_done may never run. For a child that ends by itself. */
void process_disown(struct process *p);
/* TERM to the group now, KILL shortly after. Safe to repeat until on_done runs, and on NULL. */
void process_stop(struct process *p);
