/* The backend's copy of a session's text. Every change to it is mirrored to the host. */
#pragma once

#include "document/document.h"
#include "host/host.h"

struct transcript {
    struct buf text;   /* LF line endings, and no final newline */
    struct host *host; /* NULL for a dry run */
    bool is_parsed;    /* for its owner to set; every change clears it */
};

/* Takes the text as the host has it, which is not mirrored back. Refuses one that is too large or not UTF-8.
 */
bool transcript_load(struct transcript *transcript, struct str text, struct error *err);
void transcript_append(struct transcript *transcript, struct str text);
/* Puts `text` in place of `len` bytes at `offset`. */
void transcript_splice(struct transcript *transcript, size_t offset, size_t len, struct str text);
/* Puts `text` in place of the last `len` bytes, changing only what differs. */
void transcript_rewrite_end(struct transcript *transcript, size_t len, struct str text);
/* Adds the frontmatter if there is none. */
void transcript_set(struct transcript *transcript, const char *key, const char *value);
