/* A long-lived process that runs shell commands for us: `nvim-agent executor`, in a sandbox or not.
 * A command's processes all end with it, and everything ends with us, even if we are killed. */
#pragma once

#include "io/timer.h"
#include "sandbox/supervisor.h"

/* The words that go around ours, to confine it, and its environment. */
struct launch {
    struct strings before, after, env;
    bool own_loopback; /* those words give it one */
};

void launch_release(struct launch *launch);

struct executor_options {
    const struct launch *launch;
    const char *shell;
    void (*on_ready)(void *ctx);
    /* It could not start, or it died; `why` is what it last printed. It must still be closed. */
    void (*on_lost)(void *ctx, const char *why);
    void *ctx;
};

struct executor {
    bool ready;
    size_t runs;
    int control; /* -1 once it is ending */
    /* Itself, if it has a loopback of its own. NULL stands for the host's. */
    struct executor *loopback;

    struct executor_options options;
    struct process *process; /* NULL once it has ended */
    struct timer *deadline;  /* to start, or to end */
    bool closed;
};

/* No callback runs before this returns, or after executor_close(). */
struct executor *executor_start(const struct executor_options *options);
/* Ends it and its runs, which still report their end. The handle is invalid from then on. */
void executor_close(struct executor *executor);
/* The same, but on_lost follows, and it must still be closed. Safe to repeat. */
void executor_dismiss(struct executor *executor);
/* A descriptor from a ready executor, or -1. */
int executor_fetch(const struct executor *executor, enum handover what);
/* A new TCP socket on a loopback, or -1. */
int loopback_socket(const struct executor *loopback, bool ipv6);

/* A run is one command, from its start until the last of its processes is dead. */
struct run_options {
    const char *command, *cwd;
    const struct strings *env;                      /* on top of the executor's */
    int64_t max_megabytes, max_cpu_seconds;         /* for all its processes together; 0: any */
    void (*on_output)(void *ctx, struct str bytes); /* standard output and error, merged */
    void (*on_listening)(void *ctx, const struct listening *listening); /* may be NULL */
    void (*on_end)(void *ctx, int code);
    void *ctx;
    int gate; /* see supervisor.h; it stays the caller's */
};

/* The executor need not be ready yet. on_end runs exactly once, never before this returns; the handle is
 * invalid from then on. NULL, with no callback, if we are out of descriptors. */
struct run *run_start(struct executor *executor, const struct run_options *options, struct error *err);
/* It reaches the command's process group. Only once the command has started. */
void run_pause(struct run *run, bool paused);
/* TERM now, KILL shortly after. Safe to repeat until on_end runs. */
void run_stop(struct run *run);
