#include "base/str.h"

#include "base/mem.h"

#include <ctype.h>
#include <strings.h>

enum {
    BLOCK_BYTES = 128 /* a loop of fixed length becomes vector instructions */
};

bool str_is_one_of(struct str s, const char *words) {
    str_each (word, str_of(words), ' ')
        if (str_equal(s, word))
            return true;
    return false;
}

bool str_is_nocase(struct str s, const char *text) {
    return s.len == strlen(text) && (!s.len || strncasecmp(s.data, text, s.len) == 0);
}

bool str_ends(struct str s, const char *suffix) {
    size_t len = strlen(suffix);
    return s.len >= len && str_is(str_from(s, s.len - len), suffix);
}

const char *str_find(struct str s, struct str needle) {
    return s.len && needle.len ? memmem(s.data, s.len, needle.data, needle.len) : NULL;
}

struct str str_from_last(struct str s, char byte) {
    for (size_t at = s.len; at-- > 0;)
        if (s.data[at] == byte)
            return str_from(s, at);
    return str_from(s, s.len);
}

size_t str_count(struct str s, char byte) {
    size_t count = 0, at = 0;
    for (; at + BLOCK_BYTES <= s.len; at += BLOCK_BYTES) {
        unsigned char in_block = 0;
        for (size_t i = 0; i < BLOCK_BYTES; i++)
            in_block += s.data[at + i] == byte;
        count += in_block;
    }
    for (; at < s.len; at++)
        count += s.data[at] == byte;
    return count;
}

size_t str_count_lines(struct str s) {
    return str_count(s, '\n') + (s.len && !str_ends(s, "\n"));
}

size_t str_common_start(struct str a, struct str b) {
    size_t len = 0;
    while (len + BLOCK_BYTES <= LESSER(a.len, b.len) && !memcmp(a.data + len, b.data + len, BLOCK_BYTES))
        len += BLOCK_BYTES;
    while (len < LESSER(a.len, b.len) && a.data[len] == b.data[len])
        len++;
    return len;
}

size_t str_common_end(struct str a, struct str b) {
    size_t len = 0;
    while (len + BLOCK_BYTES <= LESSER(a.len, b.len) &&
           !memcmp(str_end(a) - len - BLOCK_BYTES, str_end(b) - len - BLOCK_BYTES, BLOCK_BYTES))
        len += BLOCK_BYTES;
    while (len < LESSER(a.len, b.len) && a.data[a.len - len - 1] == b.data[b.len - len - 1])
        len++;
    return len;
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

struct str str_without_end(struct str s, const char *suffix) {
    return str_upto(s, s.len - (str_ends(s, suffix) ? strlen(suffix) : 0));
}

struct str str_strip(struct str s, const char *leading, const char *trailing) {
    while (s.len && *s.data && strchr(leading, *s.data))
        s = str_from(s, 1);
    while (s.len && s.data[s.len - 1] && strchr(trailing, s.data[s.len - 1]))
        s.len--;
    return s;
}

struct str str_trim_start(struct str s) {
    while (s.len && is_space(*s.data))
        s = str_from(s, 1);
    return s;
}

struct str str_trim_end(struct str s) {
    while (s.len && is_space(s.data[s.len - 1]))
        s.len--;
    return s;
}

struct str str_trim(struct str s) {
    return str_trim_end(str_trim_start(s));
}

struct str str_indent(struct str s) {
    return str_upto(s, s.len - str_trim_start(s).len);
}

bool str_next(struct str *rest, char separator, struct str *piece) {
    if (!rest->len)
        return false;
    const char *at = memchr(rest->data, separator, rest->len);
    *piece = at ? str_between(rest->data, at) : *rest;
    *rest = str_from(*rest, piece->len + 1);
    return true;
}

struct str str_first_line(struct str s) {
    struct str line = s;
    str_next(&s, '\n', &line);
    return line;
}

struct str str_last_line(struct str s) {
    struct str last = str_from_last(s, '\n');
    return last.len ? str_from(last, 1) : s;
}

char *str_dup(struct str s) {
    char *copy = xmalloc(s.len + 1);
    if (s.len)
        memcpy(copy, s.data, s.len);
    copy[s.len] = '\0';
    return copy;
}

char *str_dup_lower(struct str s) {
    char *copy = str_dup(s);
    for (size_t i = 0; i < s.len; i++)
        copy[i] = (char)tolower((unsigned char)copy[i]);
    return copy;
}

size_t str_big_endian(struct str bytes, size_t at, size_t len) {
    size_t value = 0;
    for (size_t i = at; i < at + len; i++)
        value = value << 8 | (i < bytes.len ? (unsigned char)bytes.data[i] : 0);
    return value;
}

size_t str_longest_run(struct str text, char byte) {
    size_t longest = 0;
    for (const char *at; text.len && (at = memchr(text.data, byte, text.len));) {
        text = str_between(at, str_end(text));
        size_t run = 0;
        for (; text.len && *text.data == byte; text = str_from(text, 1))
            run++;
        longest = GREATER(longest, run);
    }
    return longest;
}
