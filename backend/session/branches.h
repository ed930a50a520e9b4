/* Every way that a conversation has gone, as a tree. The session's text is one path through it.
 *
 * A node is a passage: a prompt and its reply, or a summary. Its id comes from its last turn and the id of
 * its parent, so a text says by itself where it is in the tree.
 *
 * The store's file of branches only ever grows. Each entry ends in a NUL, and starts with a line of JSON:
 *
 *     a node's record, which the passage follows as session text; for each id the last counts
 *     {"at": id}, the end of a path
 *     {"hide": id}
 */
#pragma once

#include "base/map.h"
#include "session/session.h"

#define BRANCHES_FILE "branches.log"

/* How an attachment starts that was cleared, which is no edit of its prompt. */
#define CLEARED_OUTPUT "[Output cleared."
#define CLEARED_IMAGE "[Image cleared.]"

typedef VEC(struct node *) nodes;

/* A place in that file. */
struct extent {
    off_t at;
    size_t len;
};

struct node {
    /* {id, parent, turns, prompt, reply, model, check?, hidden?}; the `bytes` of the text, and how many of
     * them are the prompt as it was `asked`, if they are; digests of the `whole` and the `answer`, and of the
     * `question` and what was `attached` as they were asked. */
    cJSON *record;
    struct extent text, asked;
    struct token id;
    struct node *parent; /* NULL for the root, which is no passage */
    nodes children;      /* oldest first */
    size_t depth;        /* how many passages lead to it, itself included */
    size_t visited;      /* when a path last ended here */
};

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

/* All of these need a configured session. Nodes last until it is closed, or gets another store. */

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
/* NULL if there is none. The id "" is the root's. */
struct node *branches_find(struct session *session, const char *id);
bool node_is_shown(const struct node *node);
/* The end below it at which the user was last. */
const struct node *node_latest_end(struct node *top);
const struct node *node_common_ancestor(const struct node *a, const struct node *b);
/* Adds the ids of the turns from below `ancestor` down to `node`. */
void node_turns(const struct node *node, const struct node *ancestor, struct strings *turns);
/* The same for their text. */
bool branches_read(struct session *session, const struct node *node, const struct node *ancestor,
                   struct buf *out, struct error *err);

/* Brings the tree up to date with the text. Once that was `sent`, its edited prompts count as asked. */
bool branches_record(struct session *session, bool sent, struct error *err);
/* The same before the blocks from `cut` on are dropped. The passage that is cut keeps the prompt that it
 * answered. */
bool branches_leave(struct session *session, size_t cut, struct error *err);
/* Records a text whose last turn the tree has never seen, as after a kill or if it is older than the tree.
 * The log tells which prompts were edited since. */
void branches_catch_up(struct session *session);
/* For a passage that is about to grow, and so to get another id. */
void branches_hide(struct session *session, const struct node *node);
/* Adds a branch that was made elsewhere, and whose changes are not in the files. `text` is a whole session
 * that begins as this one does. Returns the branch's end, or NULL. It needs no task. */
struct node *branches_keep(struct session *session, struct str text, struct error *err);
void branches_close(struct session *session);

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
