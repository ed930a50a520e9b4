/* One attempt's response as it streams in: what the wire formats share in reading one. */
#pragma once

#include "provider/completion.h"
#include "provider/failure.h"

/* Where a server leaves a model's thinking in the text, as <think>…</think>. */
struct think_tags {
    enum {
        TAGS_AT_START,
        TAGS_INSIDE,
        TAGS_UNOPENED, /* this looks like the answer, but some templates write the opening tag themselves */
        TAGS_PAST,
    } stage;
    struct buf text; /* all that has come, until TAGS_PAST */
    size_t passed;   /* how much of it has been passed on */
};

/* Fill in the first four members and leave the rest zero. */
struct decoder {
    const struct request *request;
    struct completion_events events; /* all zeros silences it */
    void *ctx;
    struct token link; /* what the next bound block follows; at first, what request_encode() returned */

    struct response response; /* the format sets its `usage` */
    bool whole;               /* the provider has said why it stopped */
    bool over;                /* nothing of use can follow */
    struct failure failure;
    struct buf text;
    char high_surrogate[7]; /* the escape with which the last event's text ended */
    bool thinking, has_content, has_events;

    /* What a format remembers from one event to the next. */
    struct buf signature; /* of the open block of thinking */
    const char *field;    /* in which that block came */
    cJSON *held;          /* what it cannot pass on yet */
    struct buf held_text; /* the text of the last of that, which comes in pieces */
    struct think_tags tags;
    int64_t thinking_tokens;
    bool streamed; /* the current item has had a delta */
    bool wants_break, had_prose;
};

/* Takes the data of one event. */
void decoder_feed(struct decoder *d, struct str data);
/* At the end of the stream: completes `response`, or else sets `failure`. */
void decoder_conclude(struct decoder *d);
/* The first failure stands. */
void decoder_fail(struct decoder *d, struct failure failure);
/* Leaves all zeros. */
void decoder_release(struct decoder *d);

/* For the formats. */

void decoder_text(struct decoder *d, struct str text);
void decoder_thinking(struct decoder *d, struct str text);
/* Ends the open block of thinking. With `opaque`, which it takes, there need be none: it makes an empty one.
 */
void decoder_end_thinking(struct decoder *d, cJSON *opaque);
/* Marks `data` as this model's, and returns it. */
cJSON *decoder_own(const struct decoder *d, cJSON *data);
/* The same for a block that is valid only after this very request, and the bound blocks before it. */
cJSON *decoder_bind(struct decoder *d, cJSON *data);
/* Notes why the provider stopped, in any format's words. */
void decoder_stop(struct decoder *d, const char *reason);
/* Notes what an object adds to that. */
void decoder_explain_stop(struct decoder *d, const cJSON *details);

/* Passes on text that may hold think tags. */
void think_tags_feed(struct decoder *d, struct str content);
/* Passes on what was held back as the possible start of a tag, and looks for tags no more. */
void think_tags_flush(struct decoder *d);

/* The pointer is good until the next call is added. `id` and `name` may be NULL. */
struct requested_call *calls_add(struct decoder *d, int64_t index, const char *id, const char *name);
/* The latest one with that index, or NULL. */
struct requested_call *calls_find(struct decoder *d, int64_t index);
/* Adds a piece of JSON text, or a whole object. */
void calls_add_args(struct requested_call *call, const cJSON *args);
/* Reads the arguments of the calls that were streamed whole, drops the others, and mends what a model got
 * slightly wrong, since each mended call saves a round. */
void calls_settle(struct decoder *d);
/* Leaves none. */
void calls_release(struct response *response);

static inline struct str text_at(const cJSON *object, const char *key) {
    return str_of(json_get_string(object, key));
}
