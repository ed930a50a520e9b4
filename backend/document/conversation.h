/* What a document says to a model, in no provider's terms. It is always well formed:
 * - every string is valid UTF-8, and no text part is blank;
 * - it starts with a user message, and no two user messages are neighbours;
 * - a user message holds only text and images;
 * - an assistant message is one response: thinking and text, then its calls. It has at least one text or
 *   call, and only one with calls can be followed by another assistant message;
 * - every call has a distinct id, an object for arguments, and a result. */
#pragma once

#include "base/hash.h"
#include "base/json.h"

struct document;

enum part_kind {
    PART_TEXT,
    PART_IMAGE,
    PART_THINKING,
    PART_CALL
};

struct part {
    enum part_kind kind;
    struct str text;   /* the text, the thinking, or the call's result */
    const char *image; /* its name in the asset store, also for a call's result; or NULL */
    const char *ref;   /* of thinking or a call: the asset that the provider has us keep with it; or NULL */
    /* That asset, after conversation_load(). NULL if it is lost, or if the thinking was edited. The text of
     * thinking that has it is exactly as it was streamed. */
    cJSON *opaque;

    /* Of a call. The id and name are as in the file, so they may be illegal at this provider. */
    const char *id, *name;
    struct str args; /* JSON text */
    bool failed;
    const cJSON *attributes; /* all that its markers hold; also of an attached file */
};

struct message {
    bool assistant;
    VEC(struct part) parts;
};

struct conversation {
    struct buf system;
    VEC(struct message) messages;
    bool has_assets;
    struct strings owned; /* whatever the parts point to that is not in the document */
};

/* Borrows from `document`, which must outlive it, and adds to its problems. It reads no asset. */
void conversation_build(struct conversation *conversation, struct document *document);
/* Makes a copy that borrows from `built`, and has each part's `opaque`. It may run on a worker. */
void conversation_load(struct conversation *conversation, const struct conversation *built);
/* A system prompt and one user message, both borrowed. */
void conversation_of(struct conversation *conversation, struct str system, struct str question);
/* Adds a part, borrowing its strings and taking the rest; it starts a new message if the rules above need
 * one. */
void conversation_add(struct conversation *conversation, bool assistant, struct part part);
/* Whether it ends in the assistant's prose, which the model is then to continue. */
bool conversation_is_prefill(const struct conversation *conversation);
/* The `sum` of a turn marker. */
struct token conversation_digest(struct str text);
void conversation_release(struct conversation *conversation);
