/* Works out and carries out a plan for the files as the user sees them, unsaved buffers included, without
 * holding up the loop. The functions that return a bool wait (io/fiber.h), and cannot be cancelled. */
#pragma once

#include "changes/plan.h"
#include "guard/policy.h"
#include "host/live_file.h"

/* Lives in its owner. Start it as {host, .guard}, and add the turns. */
struct restore {
    struct host *host;
    struct strings back, forward; /* as for plan_turns() */
    struct plan plan;
    bool undoing;       /* the last rewind; so it is not entered in the ledger itself */
    struct error error; /* if set, nothing was changed */
    struct token id;    /* of the checkpoint that undoes it */
    struct token blob;  /* of `note` there */

    const struct guard *guard; /* says where the project is when the plan is made */

    char *root;
    const char *store;
    struct str note;
    struct token killed; /* the id of the last one, if that never ended */
};

/* May be repeated, for the files as they then are. */
bool restore_plan(struct restore *restore);
/* Takes over what the user chose, file by file, in `answer` to a preview. Plan again afterwards. */
void restore_choose(struct restore *restore, const cJSON *answer);
/* Keeps all that it overwrites, and `note` too, in a checkpoint of the session whose folder is `store`. That
 * is NULL if the caller has kept the plan in a checkpoint of its own. Before it writes, it enters the
 * checkpoint in the ledger as begun, and the caller ends that with ledger_set_rewind(). If the last one was
 * killed, this one goes on in its checkpoint, so that they are undone together. */
bool restore_apply(struct restore *restore, const char *store, struct str note);
void restore_release(struct restore *restore);
