/* The subcommands. Each gets its own name as argv[0], and returns the exit code. It runs on a fiber, so it
 * may wait. */
#pragma once

#include "base/version.h"
#include "io/console.h"

enum exit_code {
    EXIT_COMPLETED,
    EXIT_FAILED,
    EXIT_SETUP,
    EXIT_NEEDS_APPROVAL,
    EXIT_TIMED_OUT
};

/* Prints the message, and returns EXIT_SETUP or EXIT_FAILED by its kind. */
int command_fail(const struct error *err);
/* Prints how the named subcommand is used, and returns EXIT_SETUP. */
int command_usage(const char *name);
/* Waits, once in a command, until the loop has nothing else to do. */
void command_await_idle(void);

int command_serve(int argc, char **argv);
int command_run(int argc, char **argv);
int command_rewind(int argc, char **argv);
int command_branch(int argc, char **argv);
int command_models(int argc, char **argv);
int command_login(int argc, char **argv);
int command_logout(int argc, char **argv);
int command_guard(int argc, char **argv);
int command_audit(int argc, char **argv);
int command_sessions(int argc, char **argv);
int command_report(int argc, char **argv);
int command_mcp(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_jail(int argc, char **argv);
/* Not for users: what runs inside the sandbox. */
int command_executor(int argc, char **argv);
/* Nor this: the process in which `fetch` converts a page. */
int command_html(int argc, char **argv);
