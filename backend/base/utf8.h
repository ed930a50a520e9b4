/* "Text" is valid UTF-8 with no NUL: the only thing that documents, JSON and providers can carry. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define UTF8_BOM "\xEF\xBB\xBF"
#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* How many leading bytes are text. */
size_t utf8_text_len(struct str s);
/* Adds `s` with U+FFFD in place of each byte that is not text. */
void utf8_add_repaired(struct buf *out, struct str s);
void utf8_repair(struct buf *b);
/* The longest start, or end, of at most `max` bytes that splits no character. */
struct str utf8_head(struct str s, size_t max);
struct str utf8_tail(struct str s, size_t max);
/* Adds the start of `s` as one line that is safe to show on a terminal, with "…" where it was cut. */
void utf8_add_excerpt(struct buf *out, struct str s, size_t max);
/* Adds `s` with each character that a terminal would obey, or that reorders text, spelled out as <U+001B>. */
void utf8_add_visible(struct buf *out, struct str s);
/* Brings a file that a person saved to our form: no byte order mark, and LF line endings. Fails, naming the
 * line, if it is not text. */
bool utf8_normalize(struct buf *b, struct error *err);

/* Other character sets */

/* Adds `text`, converted; the names are iconv's. False if a name is unknown or a character does not fit. */
bool charset_convert(struct buf *out, const char *to, struct str text, const char *from);
/* The UTF-16 that a byte order mark announces; otherwise NULL. */
const char *charset_of_mark(struct str bytes);
