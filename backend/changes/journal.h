/* Records what one command changes, from its own system calls. Each is held while the journal saves the first
 * version of what it would change. Once the writer has let go of a file, the journal saves the last version
 * too, and adds the change to the checkpoint; whatever happens to the file from then on is someone else's
 * doing.
 *
 * For installs and builds see regenerated.h, and for kills recovery.h.
 * The functions may block, and may be called from any thread. */
#pragma once

#include "base/operation.h"
#include "changes/checkpoint.h"

enum {
    JOURNAL_BUDGET_MB = 1024, /* of first versions, for a command; bulk has as much again */
    JOURNAL_TICK_MS = 25
};

struct journal_options {
    struct author author;
    const char *git;   /* the project's git folder; may be NULL */
    bool without_dots; /* the project is the home folder, whose names with a dot commands do not see */
    bool eager;        /* the checkpoint is to exist from the first change on, even if that is still open */
    bool (*is_past)(struct released_call *call);
    bool (*is_git)(pid_t thread);
};

/* Copies the options, and touches no file. */
struct journal *journal_new(const struct journal_options *options);
/* Whether it must hear of the call. It does not wait for the other functions. */
bool journal_wants(struct journal *journal, const struct operation *operation);

enum journal_verdict {
    JOURNAL_SAVED,
    JOURNAL_HARMS_GIT, /* it must fail */
    JOURNAL_CANNOT,    /* it must fail, or wait for journal_accept_loss() */
};

struct loss {
    const char *path; /* the file, or the regenerated folder that it is in; lasts as long as the journal */
    struct error cause;
};

/* Before the operation is let go. If it cannot be saved, `loss` says why. */
enum journal_verdict journal_before(struct journal *journal, const struct operation *operation,
                                    struct loss *loss);
/* The same if that takes no longer than handing it to another thread. Returns whether it was saved. */
bool journal_before_quickly(struct journal *journal, const struct operation *operation);
/* From now on, what cannot be saved within `folder` is only noted. */
void journal_accept_loss(struct journal *journal, const char *folder);
/* Closes the changes that are over, or all of them if the command's work now belongs to another `turn`. Adds
 * the turns whose checkpoints have grown. Call it every JOURNAL_TICK_MS for as long as it returns true. */
bool journal_tick(struct journal *journal, const char *turn, struct strings *grown);
/* Once the command is dead: closes its changes, adds those turns, and takes the journal. Fails if a change
 * was not written. Reading all that an install made would hold up the command's result, so that is left for
 * journal_finish(), which must follow. */
bool journal_end(struct journal *journal, struct strings *grown, struct error *err);
void journal_finish(void *unused);
/* On a fiber: waits for journal_finish(), if that is due. Call it before anything may change files. */
void journal_settle(void);
/* Ends a journal that was killed at `died_ns`, given what it had listed; see recovery.h. */
bool journal_resume(const struct author *author, const change_records *listed, int64_t died_ns);

/* Brings the checkpoints of killed commands, and of this process's running ones, up to date. */
void journal_sync(void);
/* We have just written `path` ourselves, so a running command's open change to it starts from there. */
void journal_disown(const char *path);
