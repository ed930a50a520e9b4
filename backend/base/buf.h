/* Owned, growable bytes. All zeros is an empty one; `data` is NULL until something is added, and
 * NUL-terminated from then on. What is added must not point into the buffer itself. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

#include <stdarg.h>

struct buf {
    char *data;
    size_t len, cap;
};

/* Declares an empty buffer that is released when it leaves scope. */
#define AUTO_BUF(name) AUTO(buf_release) struct buf name = {0}

/* Makes room for `extra` more bytes and returns where they go; buf_set_len() then claims them. */
char *buf_reserve(struct buf *b, size_t extra);
void buf_set_len(struct buf *b, size_t len);

void buf_add(struct buf *b, struct str s);
void buf_adds(struct buf *b, const char *text);
void buf_addc(struct buf *b, char c);
void buf_addf(struct buf *b, const char *format, ...) PRINTF(2);
void buf_addv(struct buf *b, const char *format, va_list args);
/* As buf_addf(), after a newline unless the buffer is empty. */
void buf_add_line(struct buf *b, const char *format, ...) PRINTF(2);
/* Adds `s` with every `old` turned into `new`. */
void buf_add_replacing(struct buf *b, struct str s, const char *old, struct str new);
/* Turns every `old` in the buffer into `new`. */
void buf_replace(struct buf *b, const char *old, const char *new);
/* Adds `text` as one word of a shell command, in single quotes. */
void buf_add_quoted(struct buf *b, const char *text);
/* Puts `s` in place of the `len` bytes at `offset`. */
void buf_splice(struct buf *b, size_t offset, size_t len, struct str s);

static inline const char *buf_cstr(const struct buf *b) {
    return b->data ? b->data : "";
}

static inline struct str buf_str(const struct buf *b) {
    return (struct str){buf_cstr(b), b->len};
}

static inline void buf_clear(struct buf *b) {
    buf_set_len(b, 0);
}

/* Hands the bytes to the caller, never as NULL, and leaves the buffer empty. */
char *buf_detach(struct buf *b);
/* Releases `to`, moves `from` into it and leaves `from` empty. */
void buf_move(struct buf *to, struct buf *from);
void buf_release(struct buf *b);
