#include "base/buf.h"

#include <stdio.h>

char *buf_reserve(struct buf *b, size_t extra) {
    if (!b->data || b->len + extra >= b->cap) {
        b->cap = GREATER(b->cap * 2, b->len + extra + 32);
        b->data = xrealloc(b->data, b->cap);
        b->data[b->len] = '\0';
    }
    return b->data + b->len;
}

void buf_set_len(struct buf *b, size_t len) {
    b->len = len;
    if (b->data)
        b->data[len] = '\0';
}

void buf_add(struct buf *b, struct str s) {
    char *to = buf_reserve(b, s.len);
    if (s.len)
        memcpy(to, s.data, s.len);
    buf_set_len(b, b->len + s.len);
}

void buf_adds(struct buf *b, const char *text) {
    buf_add(b, str_of(text));
}

void buf_addc(struct buf *b, char c) {
    buf_add(b, (struct str){&c, 1});
}

void buf_addf(struct buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_addv(b, format, args);
    va_end(args);
}

void buf_addv(struct buf *b, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    char *to = buf_reserve(b, 0);
    int len = vsnprintf(to, b->cap - b->len, format, args);
    if (len > 0 && (size_t)len >= b->cap - b->len)
        vsnprintf(buf_reserve(b, (size_t)len), (size_t)len + 1, format, again);
    buf_set_len(b, b->len + (size_t)GREATER(len, 0));
    va_end(again);
}

void buf_add_line(struct buf *b, const char *format, ...) {
    buf_adds(b, b->len ? "\n" : "");
    va_list args;
    va_start(args, format);
    buf_addv(b, format, args);
    va_end(args);
}

void buf_add_replacing(struct buf *b, struct str s, const char *old, struct str new) {
    for (const char *at; (at = str_find(s, str_of(old)));) {
        buf_add(b, str_between(s.data, at));
        buf_add(b, new);
        s = str_between(at + strlen(old), str_end(s));
    }
    buf_add(b, s);
}

void buf_replace(struct buf *b, const char *old, const char *new) {
    struct buf replaced = {0};
    buf_add_replacing(&replaced, buf_str(b), old, str_of(new));
    buf_move(b, &replaced);
}

void buf_add_quoted(struct buf *b, const char *text) {
    buf_addc(b, '\'');
    buf_add_replacing(b, str_of(text), "'", str_of("'\\''"));
    buf_addc(b, '\'');
}

void buf_splice(struct buf *b, size_t offset, size_t len, struct str s) {
    buf_reserve(b, s.len);
    memmove(b->data + offset + s.len, b->data + offset + len, b->len - offset - len);
    if (s.len)
        memcpy(b->data + offset, s.data, s.len);
    buf_set_len(b, b->len - len + s.len);
}

char *buf_detach(struct buf *b) {
    buf_reserve(b, 0);
    char *data = b->data;
    *b = (struct buf){0};
    return data;
}

void buf_move(struct buf *to, struct buf *from) {
    free(to->data);
    *to = *from;
    *from = (struct buf){0};
}

void buf_release(struct buf *b) {
    free(b->data);
    *b = (struct buf){0};
}
