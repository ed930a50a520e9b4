/* The host of `run`, `rewind` and `branch`: the session is a file, progress goes to standard error, and the
 * terminal is asked. */
#pragma once

#include "host/session_file.h"
#include "session/task.h"

struct terminal_question {
    struct question *question;
    cJSON *request;
};

struct terminal {
    struct host host;
    struct session_file file;
    struct session *session;
    bool streaming; /* prose goes to standard output as it comes */
    bool mid_line;
    bool had_job;                          /* a background command, which can act until the very end */
    cJSON *subjects;                       /* of the running calls, by id */
    VEC(struct terminal_question) waiting; /* the first is on the screen */
    uv_tty_t *keyboard;                    /* open while a question is */
};

/* Loads the session at `name`, whose task a signal then stops. The other two are as for session_new(). */
bool terminal_open(struct terminal *terminal, const char *name, const struct tool *subagent, bool dry,
                   struct error *err);
/* Ends a line of streamed prose. */
void terminal_end_line(struct terminal *terminal);
/* Waits. It fills an empty `err` if the session's file could not be completed. */
void terminal_close(struct terminal *terminal, struct error *err);

/* For a subcommand that does one task on a session that exists. The first prints why it fails. The second
 * ends the task, prints its `message` and closes the terminal. Both return an exit code. */
int terminal_open_existing(struct terminal *terminal, const char *name);
int terminal_conclude(struct terminal *terminal, struct task *task);
