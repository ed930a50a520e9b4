/* A session's shell: its sandbox and the commands that run there. */
#pragma once

#include "call/workspace.h"

/* Starts the sandbox ahead of need. */
void shell_warm_up(struct workspace *workspace);
/* What background jobs change from now on belongs to the current turn. */
void shell_follow_turn(struct workspace *workspace);
/* Stops the model's commands and jobs, and tells it that the user has chosen read-only mode. */
void shell_stop_writers(struct workspace *workspace);
/* Ends the sandbox and its background jobs, and forgets the workspace; no call may be running. The handles
 * close on the loop. Safe if there is no shell. */
void shell_close(struct workspace *workspace);

struct shell_result {
    int code;     /* the exit code, 128 + the signal, or -1 if it did not start or was ended from outside */
    bool stopped; /* by shell_stop() or the time limit */
    bool timed_out;
    bool undone;       /* some of its work was taken back, or is not real */
    struct buf output; /* bounded, clean text with no final newline */
    /* Lines for the model: how it ended, unless well; what the sandbox had to do with it. */
    struct buf remarks;
    bool changed;        /* it added to the turn's checkpoint */
    bool needs_approval; /* it was stopped for lack of anyone to ask */
};

/* `result` is borrowed for the call. */
typedef void shell_done_fn(void *ctx, const struct shell_result *result);

struct shell_request {
    const char *command;
    const char *call; /* the id of the call whose changes it makes; may be NULL */
    enum access access;
    const char *secret; /* may be NULL; a hidden file to read besides those that rules grant, or NO_SECRET */
    /* The user has been shown shell_check()'s caution. Otherwise the command fails if there is no sandbox. */
    bool may_run_bare;
    bool judged;         /* it has passed the `ask` rules, so it may read the files that it names */
    const char *job;     /* its name, which must outlive it, if other work goes on beside it; else NULL */
    bool is_hook;        /* its output is an answer, of which no line is routine */
    uint64_t timeout_ms; /* 0: none */
    void (*on_start)(void *ctx); /* may be NULL */
    /* May be NULL. It gets the latest output, a few times a second. */
    void (*on_progress)(void *ctx, struct str text);
    shell_done_fn *on_done; /* may be NULL */
    void *ctx;
};

/* Runs a command, and records what it changes; asking the guard first is the caller's job. Copies the
 * strings. No callback runs before this returns, and on_done runs exactly once, unless shell_close() comes
 * first. The handle is invalid from then on.
 */
struct shell_command *shell_run(struct workspace *workspace, const struct shell_request *request);
/* Safe to repeat until on_done runs. */
void shell_stop(struct shell_command *command);
/* Adds lines on what has become of jobs since they were last reported: a port, or an end by force. */
void shell_take_news(struct workspace *workspace, struct buf *text);

/* Judges the waiting connections of all sessions again, as the rules or a mode have changed. */
void shell_reconsider_connections(void);
/* Whether a command runs now, in any session. */
bool shell_any_is_running(void);
/* Whether the sandbox is known to work, so that there is no need for shell_check(). */
bool shell_is_proven(const struct workspace *workspace);
/* Finds out, as shell_run() would but running nothing. If the sandbox does not work, the result's `code` is
 * -1 and, unless it was stopped, its `remarks` are a caution for the user. */
struct shell_command *shell_check(struct workspace *workspace, shell_done_fn *on_done, void *ctx);
