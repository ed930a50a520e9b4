/* A session's text as a flat list of blocks. Parsing never fails: damage is repaired and listed as problems.
 */
#pragma once

#include "document/syntax.h"

enum {
    MAX_SESSION_BYTES = 128 << 20,
    MAX_SESSION_PARTS = 500000 /* headings and markers; each takes far more memory than its line */
};

enum block_kind {
    BLOCK_HEADING,
    BLOCK_PROSE,
    BLOCK_TURN,
    BLOCK_IMAGE,
    BLOCK_READ_ONLY,
    BLOCK_CURSOR,
    BLOCK_PIN,
    BLOCK_LIMITS,
    BLOCK_TOOL,
    BLOCK_VERIFY,
    BLOCK_FILE,
    BLOCK_THINKING,
    BLOCK_SUMMARY,
    BLOCK_NOTE,
    BLOCK_ERROR,
    BLOCK_UNKNOWN,
};

struct block {
    enum block_kind kind;
    enum role role;
    size_t line;       /* from 1 */
    struct str source; /* all of it, without a final newline */
    /* Still escaped: the prose, the file's content or the call's result. Its data is NULL if a call has none.
     */
    struct str body;
    cJSON *attributes; /* of both markers, with a call's `args` made whole; may be NULL */
    char *args;        /* a call's, as JSON text; NULL unless they are an object */
    bool pinned;       /* its message has a pin */
};

/* The blocks [from, to), by index. */
struct stretch {
    size_t from, to;
};

struct problem {
    size_t line;
    bool fatal; /* no request can be made */
    char *message;
};

struct document {
    cJSON *frontmatter; /* an object */
    VEC(struct block) blocks;
    VEC(struct problem) problems;
    size_t parse_problems; /* how many of them, from the first, parsing found */
};

/* Borrows `text`, which is valid UTF-8 with LF line endings. */
void document_parse(struct document *document, struct str text);
/* Gives the same result sooner, for a `document` that is all zeros or was parsed before. The first
 * `unchanged` bytes of `text` are the same as then, and at the same address. */
void document_reparse(struct document *document, struct str text, size_t unchanged);
void document_release(struct document *document);

void document_add_problem(struct document *document, size_t line, bool fatal, char *owned_message);
/* The first fatal problem, or NULL. */
const struct problem *document_refusal(const struct document *document);

static inline bool block_is(const struct block *block, enum role role, enum block_kind kind) {
    return block->role == role && block->kind == kind;
}

/* The document must have a block. */
static inline const struct block *document_last(const struct document *document) {
    return &document->blocks.items[document->blocks.len - 1];
}

/* The block that holds `line` or is the last before it; NULL above the first heading. */
const struct block *document_block_at(const struct document *document, size_t line);
/* The blocks that have a line from `first` to `last`. */
struct stretch document_stretch(const struct document *document, size_t first, size_t last);
/* The index of the first block after the last answer or summary: where the text not yet sent begins. */
size_t document_unsent(const struct document *document);
/* Adds the ids of the turns in the blocks [from, to), and those that summaries there stand for. */
void document_turns(const struct document *document, size_t from, size_t to, struct strings *ids);
