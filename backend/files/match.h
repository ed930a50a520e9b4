/* Finds the text that a model quotes from a file, which it often does without the file's own white space. */
#pragma once

#include "base/buf.h"

/* From the strictest to the most tolerant. */
enum tolerance {
    MATCH_EXACT,
    MATCH_ENDINGS, /* CRLF equals LF */
    MATCH_BLANKS,  /* whole lines, whatever blanks they start and end with */
    TOLERANCE_COUNT
};

/* Start it as {.text = …}, which it borrows. */
struct haystack {
    struct str text;
    struct buf views[TOLERANCE_COUNT]; /* the text without what each tolerance ignores; made when needed */
};

struct match {
    struct str text; /* in the haystack; it has as many lines as the quote, but may lack the last newline */
    size_t row;      /* from 0 */
};

struct matches {
    struct match *items;
    size_t len, cap;
    enum tolerance tolerance;
};

/* Finds up to `max` places, in order, at the strictest tolerance that has any. Unless `apart`, they may
 * overlap. */
void match_find(struct matches *found, struct haystack *haystack, struct str quote, size_t max, bool apart);
void matches_release(struct matches *found);
void haystack_release(struct haystack *haystack);

/* The lines of `text` that are most like `quote`; empty if none come near. */
struct match match_nearest(struct str text, struct str quote);
