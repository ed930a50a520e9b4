/* Going to another branch of the conversation, with its files; and looking at the branches. */
#pragma once

#include "edits/move.h"

/* A branch: the one whose end, or any passage of it, has this `id`. Or else the alternative `step` places on
 * from the prompt at `line`, or from the nearest prompt that has any. With neither, it is the text's own. */
struct branch_target {
    const char *id;
    size_t line; /* past the end of the text for the draft */
    int step;
};

/* These two are the whole of a task. */

/* Asks only if files conflict. The task's reply lists the files, and its details have a `message` and the
 * `prompt_line` of the first prompt that is new. Going to the text's own branch makes the files follow the
 * text. */
void branch_switch(struct task *task, struct branch_target target);
/* Compares a branch with the one that has the id `other`, or with NULL the text's own. The task's details
 * are the protocol's. */
void branch_diff(struct task *task, struct branch_target target, const char *other);

/* These two need a configured session. */

/* The protocol's rows, one for each stretch of the tree in which there is no choice. It waits. The caller
 * frees them.
 */
cJSON *branch_list(struct session *session);
/* Adds the text of the stretch that ends at `id`. */
bool branch_show(struct session *session, const char *id, struct buf *text, struct error *err);

/* Where a send branches: at the user's message with this `number`, from 1, or else the one that holds the
 * block. */
struct branch_point {
    bool given; /* otherwise at the first prompt that was edited, if the send has nothing else to say */
    size_t number, block;
    const char *prompt; /* if set, it is a new message, in place of that one */
};

/* Sets `cut` to the first block that goes at a point that is `given`. */
bool branch_find_cut(const struct snapshot *now, struct branch_point point, size_t *cut, struct error *err);
/* A step before a send: keeps what follows the point as a branch, and takes it out of the text and the files.
 */
void branch_off(struct task *task, struct branch_point point);
