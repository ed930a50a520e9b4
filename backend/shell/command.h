/* The inside of the shell, for its own files. Each command has a fiber (io/fiber.h), on which shell.c takes
 * it from its start to its end. Each of the other files attends to one side of it. */
#pragma once

#include "call/approval.h"
#include "sandbox/network/proxy.h"
#include "sandbox/sandbox.h"
#include "shell/autorun.h"
#include "shell/jobs.h"
#include "shell/output.h"

/* Once it is closed, it lasts until its commands' fibers have ended. They look after each wait. */
struct shell {
    struct workspace *workspace; /* NULL once it is closed */
    char *log;                   /* from then on, the path of its audit log, if it had one */
    struct project *project;
    size_t holders;
    struct sandbox *sandbox;
    VEC(struct shell_command *) commands;
    struct jobs jobs;
    VEC(struct forward *) forwards;
    struct relays relays;
    struct autorun autorun;
    bool inspecting;   /* for one command at a time */
    bool recovered;    /* from killed processes */
    bool warned;       /* that there is no sandbox */
    const char *terms; /* how the sandbox differs from what the tool says, as last told; or NULL */
    struct buf news;   /* of jobs, for the next result */
};

struct shell_command {
    struct shell *shell;
    struct shell_request request;
    char *text, *call, *secret; /* copies of the request's; `text` is NULL for a check */
    struct timer *alarm;        /* while it is in command_sleep() */
    struct sandbox_needs needs;
    bool sandboxed;            /* from its start until its last inspection */
    struct run *run;           /* while it runs */
    struct recorder *recorder; /* from its start until its changes are written */
    struct timer *deadline;

    struct output output;
    struct buf unshown; /* for on_progress */
    struct timer *progress;
    struct strings notes; /* see command_note() */
    bool denied;          /* see struct recording */
    struct shell_result result;

    struct {
        bool suspect;   /* it can write to the project, and has not had its last inspection */
        bool journaled; /* we know what it writes */
        bool fetches_first, only_fetches; /* see guard/command_line.h */
        struct strings written;           /* see recorder_take_written() */
        struct buf fetched;               /* see recorder_add_fetched() */
        uint64_t due_ms;                  /* once it has written an autorun file; else 0 */
        bool paused;                      /* for that */
        struct approval approval;
    } inspection;

    struct {
        struct port_listener *listener;
        struct proxy proxy;
        struct approval approval;
        struct destination asked;
        struct strings offered;
        cJSON *declined; /* why, by rule: a command that tries again does not ask again */
        bool reads_secret;
    } connections;

    struct {
        struct executor *loopback; /* NULL: it has the host's */
        struct listening listening;
        struct strings announced; /* URLs */
    } ports;

    struct {
        struct port_listener *listener;
        struct token password;        /* the port may be one of the host's */
        struct sign_request *request; /* git signs one thing at a time */
        struct approval approval;
        bool approved;
    } signing;
};

/* shell.c */

/* It is made on first need. */
struct shell *shell_of(struct workspace *workspace);
/* Waits until anything may have changed for the command, or for `ms` unless that is 0. Returns whether the
 * shell is still open. */
bool command_sleep(struct shell_command *c, uint64_t ms);
/* Ends that wait for all commands of the shell `ctx`, from the loop. */
void shell_wake(void *ctx);
/* Tells the model what we refused the command, or failed to do for it: once, with the next of its output. */
void command_note(struct shell_command *c, const char *format, ...) PRINTF(2);
void command_take_notes(struct shell_command *c, struct buf *text);
/* Adds the command to the `request` for an approval, and returns that. */
cJSON *command_question(const struct shell_command *c, cJSON *request);
/* The user has answered. The time that they took is not the command's, so its limit starts again. */
void command_resume(struct shell_command *c);

/* inspection.c: what is done about the project around each sandboxed command. Before it, we learn what to
 * hide and protect. During and after it, we deal with what no mount could prevent: new hazards, copies of
 * stand-ins, and changes to autorun files. The first three wait. */

/* These two return whether the shell is still open. */
bool inspect_before(struct shell_command *c);
bool inspect_after(struct shell_command *c);
void inspect_while_running(struct shell_command *c);
/* Call it just before a sandboxed command runs. */
void inspection_prepare(struct shell_command *c);
/* Takes over what its recorder has seen. */
void inspection_consult_recorder(struct shell_command *c);
/* Deals with the hazards that running commands have made: see hazards_disarm(). */
void inspection_disarm(struct shell *shell, bool everywhere);

/* connections.c: a sandboxed command's proxy, and the guard, the user and the log behind that. */

/* Adds the variables that lead to the proxy to `env`. */
bool connections_open(struct shell_command *c, struct strings *env, struct error *err);
/* Ends the proxy, if there is one. A question stays open. */
void connections_shut(struct shell_command *c);
/* The same, and it withdraws the question. Safe to repeat. */
void connections_close(struct shell_command *c);

/* ports.c: joins a session's loopbacks where the user would expect one. A port that a job listens on appears
 * on the host's and in the other sandboxes, and the user's services that a rule names appear in each sandbox.
 */

/* Call it when a command is about to run. */
void ports_update(struct shell *shell);
/* The same when it no longer does. */
void ports_leave(struct shell_command *c);
/* The same when a job's ports have changed. It tells the user and the model of new ones. */
void ports_announce(struct shell_command *job, const struct listening *listening);
/* Takes a port on the command's loopback, for it to reach us by. NULL if none is free. */
struct port_listener *ports_listen(struct shell_command *c, struct port *port, accept_fn *on_accept,
                                   void *ctx);

/* signing.c: signs a sandboxed command's commits and tags with the user's key, once the guard agrees. Git,
 * and so every hook, stays in the sandbox: it is given a signing program (data/sign-inside.sh) that sends us
 * the text, and only the user's own signing program runs on the host (data/sign.sh). */

/* Adds the variables that lead to us to `env`, unless the command is unlikely to sign. */
void signing_open(struct shell_command *c, struct strings *env);
/* Safe to repeat, and if it was never opened. */
void signing_close(struct shell_command *c);
