/* A session's executors: one for each kind of access, so that nothing wider is ever asked for through
 * something narrower. They are started on need and kept while their mounts are right. See doc/sandbox.md. */
#pragma once

#include "sandbox/confinement.h"

enum {
    ACCESS_BARE = ACCESS_HOST + 1 /* no sandbox, but a sandbox's environment */
};

struct sandbox {
    struct hazards hazards;
    struct stand_ins stand_ins;
    bool proven;        /* one has started */
    bool own_downloads; /* see struct mount_needs */
    bool all_java;      /* see environment_add_proxy() */

    const struct guard *guard;
    callback_fn *on_change;
    void *ctx;
    VEC(struct slot *) slots;
    struct error failures[ACCESS_BARE + 1]; /* of the last start, until it has been reported */
    struct error unavailable;               /* why the first sandbox did not start; it is not tried again */
    struct lacks lacks;
    char *scratch; /* a private folder that lasts as long as the session */
    int scratch_lock;
    struct mounts mounts;
    struct buf fingerprint, terms; /* of the mounts, and of the mode and settings behind them */
};

/* `guard` and `found` must outlive it, and are read afresh for each command: survey the project before asking
 * for an executor. on_change runs when it is worth asking sandbox_executor() again. */
struct sandbox *sandbox_new(const struct guard *guard, const struct findings *found, callback_fn *on_change,
                            void *ctx);
/* Ends every command; they still report their end. */
void sandbox_free(struct sandbox *sandbox);

/* What a command needs of its executor. */
struct sandbox_needs {
    int access;
    struct strings granted;   /* the secrets that it may read, with ACCESS_SANDBOX */
    struct strings asked;     /* see struct mount_needs */
    struct strings job_ports; /* their numbers: it may reach them, even where the loopback is the host's */
};

/* The executor for a command that starts now. NULL, with `err` untouched, means: wait for on_change. A
 * sandbox whose mounts no longer cover what they should is replaced. Its commands run on, unless it
 * cannot be made as tight as the new one; then it is ending. */
struct executor *sandbox_executor(struct sandbox *sandbox, const struct sandbox_needs *needs,
                                  struct error *err);
/* Call it when a command has ended. */
void sandbox_close_retired(struct sandbox *sandbox);

/* Starts a real sandbox and ends it. It waits (io/fiber.h). */
bool sandbox_probe(struct project *project, struct error *err);

/* Words for when it gets in the way (obstacles.c). */

/* What the user can do about this cause of a sandbox not starting. */
const char *sandbox_remedy(const char *cause);
/* Given a command's output, a note for the model that names the `access` to ask for; or NULL if the sandbox
 * seems to have played no part. Some obstacles are lifted for the commands that follow. The caller frees it.
 */
char *sandbox_obstacle(struct sandbox *sandbox, struct str output, enum access access, bool failed);
