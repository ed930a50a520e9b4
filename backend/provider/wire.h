/* A wire format: how a request is written and how its stream is read. It does no I/O. */
#pragma once

#include "provider/decoder.h"
#include "provider/encoder.h"

struct wire {
    const char *api;
    /* Writes the body as far as its last message, leaving that array open. */
    void (*encode)(struct encoder *e);
    /* For encoder_write(): the open blocks of a text (%s), and of an image and a PDF (%m and %b). */
    const char *text, *image, *pdf;

    /* Takes one event. Those that only report an error never get here. */
    void (*decode)(struct decoder *decoder, const cJSON *event);
    /* May be NULL. Passes on what was held back, once the stream is known to be whole. */
    void (*flush)(struct decoder *decoder);
};

extern const struct wire wire_anthropic, wire_openai_chat, wire_openai_responses, wire_gemini;
/* That format has a file for each direction. */
void openai_chat_encode(struct encoder *e);
