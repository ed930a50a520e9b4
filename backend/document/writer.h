/* Document text. Each piece starts with the newlines that set it off and ends without one, so that pieces can
 * be appended at the end of a line. All content is escaped. `attributes` are borrowed, and may be NULL. */
#pragma once

#include "document/syntax.h"

/* One marker line, with no newline on either side. */
void writer_marker(struct buf *out, const char *kind, bool end, const cJSON *attributes);
void writer_heading(struct buf *out, enum role role);
/* A heading and its prose. */
void writer_message(struct buf *out, enum role role, struct str text);
/* A region of prose. */
void writer_region(struct buf *out, const char *kind, const cJSON *attributes, struct str text);
/* A `file` region. */
void writer_file(struct buf *out, const cJSON *attributes, struct str content);

/* A tool region in two steps; `attributes` must hold the same `args` as `args` in the second. */
void writer_call_start(struct buf *out, const cJSON *attributes);
void writer_call_end(struct buf *out, const cJSON *args, struct str result, struct str diff,
                     const cJSON *attributes);
/* A code fence, from the start of its first line. `path`, which may be NULL, gives its language. */
void writer_fence(struct buf *out, const char *path, struct str content);

/* Prose that arrives in pieces. All zeros, with a `lead`, is a fresh one. */
struct prose {
    const char *lead; /* written before the first text, if there ever is any */
    bool started;     /* set it to continue a line that is already there */
    struct buf held;  /* white space that may turn out to end it, or a line that may need escaping */
};

void prose_feed(struct prose *prose, struct str text, struct buf *out);
/* Writes what is still held, and frees it. */
void prose_end(struct prose *prose, struct buf *out);
