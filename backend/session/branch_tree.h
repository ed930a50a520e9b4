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

struct branches {
    char *path;
    off_t read; /* how much of that file */
    struct node root;
    nodes all; /* but the root */
    struct map by_id;
    size_t visits;
};

/* All of these need a configured session. Nodes last until it is closed, or gets another store. */

/* With what any process has added since the last time. */
struct branches *branches_of(struct session *session);
void branches_close(struct session *session);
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
/* Adds those bytes of the file `fd`, or nothing. */
bool extent_read(int fd, struct extent piece, struct buf *out);
/* For a passage that is about to grow, and so to get another id. */
void branches_hide(struct session *session, const struct node *node);

/* What is to be added to the file, which is locked meanwhile. */
struct additions {
    struct branches *tree;
    int fd;
    off_t size;
    struct buf entries;
};

bool additions_begin(struct additions *more, struct session *session, struct error *err);
/* Takes `record`. */
void additions_add(struct additions *more, cJSON *record, struct str text);
bool additions_write(struct additions *more, struct error *err);
void additions_release(struct additions *more);
