/* Where a session's text lies in its tree of branches, which of its prompts were edited, and recording it
 * there. */
#pragma once

#include "session/branch_tree.h"

/* How an attachment starts that was cleared, which is no edit of its prompt. */
#define CLEARED_OUTPUT "[Output cleared."
#define CLEARED_IMAGE "[Image cleared.]"

struct passage {
    size_t first, answer, end; /* blocks: the prompt is [first, answer), the reply [answer, end) */
    struct str text;           /* with the newlines before it */
    struct token id;
    struct node *node, *parent; /* each NULL if it is not in the tree */
};

/* A text's way through the tree. It borrows from the snapshot. */
struct branch_path {
    const struct document *document;
    VEC(struct passage) passages;
    /* What follows them and is not yet sent. It may have no blocks, and its parent is the path's last node.
     */
    struct passage draft;
};

/* All of these need a configured session. */

/* Of the text as it is now. */
void branch_path_find(struct branch_path *path, struct session *session);
void branch_path_release(struct branch_path *path);
/* The passage at `index`, or past the last of them the draft. */
const struct passage *branch_path_at(const struct branch_path *path, size_t index);
/* Whether there is no draft, and the last reply is as the model wrote it. */
bool branch_path_ends_as_answered(const struct branch_path *path);
/* If so, the first passage whose prompt was changed since it was answered: a send branches there. Else NULL.
 */
const struct passage *branch_path_edited_prompt(const struct branch_path *path);
/* Whether the draft is a prompt that was answered there before, as it is after a rewind. */
bool branch_path_repeats_prompt(const struct branch_path *path);
/* Counts a passage and its alternatives, and gives its place among them. One that is not in the tree is last.
 */
size_t passage_rank(const struct passage *passage, size_t *count);

/* How far the last parse leads in the tree. It parses nothing, so a running request keeps its conversation.
 */
const struct node *branches_last_known(struct session *session);

/* Brings the tree up to date with the text. Once that was `sent`, its edited prompts count as asked. */
bool branches_record(struct session *session, bool sent, struct error *err);
/* The same before the blocks from `cut` on are dropped. The passage that is cut keeps the prompt that it
 * answered. */
bool branches_leave(struct session *session, size_t cut, struct error *err);
/* Records a text whose last turn the tree has never seen, as after a kill or if it is older than the tree.
 * The log tells which prompts were edited since. */
void branches_catch_up(struct session *session);
/* Adds a branch that was made elsewhere, and whose changes are not in the files. `text` is a whole session
 * that begins as this one does. Returns the branch's end, or NULL. It needs no task. */
struct node *branches_keep(struct session *session, struct str text, struct error *err);

/* The protocol's `branches`, which the caller frees. */
cJSON *branches_state(struct session *session);

/* Where the files disagree with a text: the turns whose changes are in the files though they should not be,
 * and the reverse. */
struct strays {
    struct strings back, forward;
    size_t lost; /* whose checkpoints are gone */
};

/* For a text that will have the turns `wanted`; NULL for the text as it is. Turns about which the user has
 * decided stay as they are. So do all that `wanted` and the text agree on, unless `thorough`. */
void strays_find(struct strays *strays, struct session *session, const struct strings *wanted, bool thorough);
void strays_release(struct strays *strays);
