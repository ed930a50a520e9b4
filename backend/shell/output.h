/* A command's output, in bounded memory: what is too long for a result goes to a file. */
#pragma once

#include "base/buf.h"
#include "guard/policy.h"

#include <stdint.h>

enum {
    OUTPUT_BYTES = 32 << 10
};

/* Set `folder`, and perhaps `guard`, `room` and `verbatim`, and leave the rest zero. */
struct output {
    const char *folder;        /* for the file; NULL: there is none */
    const struct guard *guard; /* whose secrets are scrubbed */
    size_t room;               /* for the excerpt, in bytes; 0: OUTPUT_BYTES */
    bool verbatim;             /* it is no command's, so no line is routine */
    struct buf kept;           /* the latest bytes */
    size_t start; /* in those: before it, they are dealt with, but a secret may have begun there */
    bool is_long; /* `kept` is not all */
    struct buf head, failures; /* from what it lacks, clean */
    uint64_t bytes, newlines, saved_bytes;
    char *path;
    int fd;
};

void output_add(struct output *output, struct str bytes);
/* Adds all of it as text with no final newline, or else what matters of it with a pointer to the rest. It is
 * then empty, but must still be released. */
void output_take(struct output *output, struct buf *text);
/* The same while more may come. It leaves the last word, which may be the start of a secret. */
void output_take_so_far(struct output *output, struct buf *text);
void output_release(struct output *output);

/* Adds `bytes` as a terminal would leave them: no escape sequences, control characters or overwritten lines,
 * and only valid UTF-8. */
void output_clean(struct buf *text, struct str bytes);
