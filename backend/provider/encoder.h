/* What the wire formats share in writing a request. The body is written straight into a buffer, since it
 * holds the whole history and is written anew for every round of tool calls. */
#pragma once

#include "provider/completion.h"

struct encoder {
    const struct request *request;
    const struct conversation *conversation;
    const char *effort; /* the request's, unless the server has refused it */
    const cJSON *quirks;
    struct buf *out;
    bool prefill;
    bool thinking; /* set by encoder_open() */

    const cJSON *image_limits; /* no object if the model takes none */
    size_t old_images;         /* how many more are left out, to make room */
    struct buf image;          /* the one that was loaded last */

    /* Some providers bind a signature to everything before it, so we keep a digest of what we have written.
     */
    uint64_t digest, reply_digest;
    size_t digested_len;
    const char *link; /* what the next block of this message must be bound to; NULL: `reply_digest` */
};

/* Starts the body afresh and leaves it open, after `options` (which it takes), the thinking settings and the
 * `body` quirk. With `may_think` false, thinking is off if the model allows that. */
void encoder_open(struct encoder *e, cJSON *options, bool may_think);
/* The limit to send for the response's length, or NULL. */
cJSON *encoder_max_output(const struct encoder *e);
/* The same as a number, or 0. */
int64_t request_max_output(const struct request *request);
/* The bytes of its text and tools. */
size_t request_size(const struct request *request);

/* Adds JSON punctuation, with these in it:
 *     %s  a `struct str`, quoted               %i  the id of a `struct part *` that is a call, quoted
 *     %r  one as it is                         %n  its name, quoted
 *     %m  the media type of `image`            %b  that image in base64
 * Ids and names stay as they are if they are legal at this provider, and otherwise are always mapped the same
 * way. */
void encoder_write(struct encoder *e, const char *format, ...);
/* The same, after a comma unless it is the first thing in its array. */
void encoder_item(struct encoder *e, const char *format, ...);
/* If there are tools, adds them as one item between `before` and `after`. `format` takes the name, the
 * description and (as %r) the schema of each. */
void encoder_tools(struct encoder *e, const char *before, const char *format, const char *after);
/* A third party's JSON Schema can be anything, and providers take only some of it. This writes `schema` with
 * a plain object at its root. With `typed`, every node has a type or is a bare reference. */
void tool_schema_write(struct buf *out, const cJSON *schema, bool typed);

/* When there are too many images, the oldest are left out. Half of them go at once, so that the start of the
 * request then stays the same, and cached, for a long while. */
void encoder_plan_images(struct encoder *e);
/* NULL if the part's image is to be sent, or else the words to send for it. Ask for each in order. */
const char *encoder_load_image(struct encoder *e, const struct part *part);
/* Adds, as an open block, the part's image or the words for that; or if it has no image, its text. */
void encoder_block(struct encoder *e, const struct part *part);

/* Closes an open block, with a cache mark if asked. Marks move, so they are no part of the digest. */
void encoder_close_block(struct encoder *e, bool cache_mark);
/* Whether the cache is to be marked at the end of this message, or of its results: there ends this request,
 * or there ended the last one. */
bool encoder_is_cache_point(const struct encoder *e, const struct message *message);

/* Call it before writing anything of an assistant's message. */
void encoder_begin_reply(struct encoder *e);
/* What was kept with a part, if this model made it and it is still valid here; else NULL. Ask once for each
 * part, in order, and only for parts that will be written. */
const cJSON *encoder_opaque(struct encoder *e, const struct part *part);

/* A call's result, which is never blank. */
struct str encoder_result(const struct part *call);

bool message_has(const struct message *message, enum part_kind kind);

static inline struct str quirk_str(const struct encoder *e, const char *name) {
    return str_of(json_get_string(e->quirks, name));
}
