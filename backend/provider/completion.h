/* One response from a model: credentials, the request, retries and the stream, in no provider's terms. */
#pragma once

#include "document/conversation.h"
#include "provider/model.h"

/* All is borrowed until the response. */
struct request {
    const struct model *model;
    const struct conversation *conversation;
    const cJSON *tools;    /* an array of {name, description, parameters}; may be NULL or empty */
    const char *effort;    /* off, low, medium, high or max; NULL for the model's own default */
    const char *cache_key; /* the same for every request of a session; may be NULL */
};

/* Whether the model can continue a conversation that ends in the assistant's prose. If it cannot, the caller
 * ends the conversation with a user message instead. */
bool request_can_prefill(const struct request *request);
/* The same request always gives the same bytes. Returns the digest to which the response's first thinking
 * will be bound. It reads assets, and may run on a worker. */
struct token request_encode(const struct request *request, struct buf *url, struct buf *body);

struct usage {
    int64_t input; /* includes `cached` and `cache_written` */
    int64_t cached, cache_written;
    int64_t output; /* includes thinking */
    double cost;    /* dollars; NAN if a price is unknown */
};

void usage_add(struct usage *total, const struct usage *more);

struct requested_call {
    char *id, *name; /* never NULL; the id may be "" or a repeat */
    cJSON *args;     /* an object; NULL if `raw_args` could not be read as one */
    struct buf raw_args;
    cJSON *opaque; /* to keep with the call; may be NULL */
    int64_t index; /* the stream's own number for it */
    bool closed;   /* the stream has ended it */
};

enum stop {
    STOP_END,
    STOP_LENGTH,
    STOP_REFUSED
};

struct response {
    struct error error; /* ERROR_NONE if the response is whole */
    enum stop stop;
    struct usage usage, billed;       /* of the last attempt; of all */
    struct buf explanation;           /* of a refusal, in the provider's words; may be empty */
    VEC(struct requested_call) calls; /* only those that were streamed whole, and none after an error */
    bool call_cut;                    /* the output limit fell inside one more */
    bool call_printed;                /* there is none, but the text tries to be one */
};

/* Text arrives as valid UTF-8, in whole characters. Arguments are borrowed for the call. Any callback may be
 * NULL, and may call completion_cancel(). */
struct completion_events {
    void (*on_text)(void *ctx, struct str text);
    void (*on_thinking)(void *ctx, struct str text);
    /* Ends a block of thinking, which may have had no text. Always comes before the next on_text. `opaque`,
     * which may be NULL, returns as the `opaque` of that part in later requests. */
    void (*on_thinking_end)(void *ctx, const cJSON *opaque);
    /* An attempt ended, well or not: {attempt, status, ms, first_byte_ms, model, cancelled?, request_id?,
     * error?, capture?}, no credential. */
    void (*on_attempt)(void *ctx, const cJSON *record);
    /* All that was streamed so far is void, and another attempt follows. `why` includes the wait. */
    void (*on_retry)(void *ctx, const char *why);
    /* A call's arguments have grown. They are the start of a JSON text, and may end inside a character. */
    void (*on_call)(void *ctx, const char *name, struct str args);
};

/* The calling fiber must then wait (io/fiber.h), and is passed the response, which lasts until its next wait.
 * The handle is invalid from then on. `events` must outlive it. */
struct completion *completion_start(const struct request *request, const struct completion_events *events,
                                    void *ctx);
/* Brings the response, with ERROR_CANCELLED, at any stage. Safe to repeat until then. */
void completion_cancel(void *completion);
/* Opens the connection ahead of need, where that saves time. It sends no content and no credential. */
void completion_warm_up(const struct model *model);
