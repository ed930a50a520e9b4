/* A borrowed run of bytes. It need not end in a NUL, and all zeros is an empty one. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct str {
    const char *data;
    size_t len;
};

/* The arguments for "%.*s". */
#define STR_ARGS(s) (int)(s).len, (s).data ? (s).data : ""

/* NULL gives an empty one. */
static inline struct str str_of(const char *text) {
    return text ? (struct str){text, strlen(text)} : (struct str){"", 0};
}

static inline struct str str_between(const char *start, const char *end) {
    return (struct str){start, (size_t)(end - start)};
}

static inline const char *str_end(struct str s) {
    return s.len ? s.data + s.len : s.data;
}

/* All but the first `count` bytes. */
static inline struct str str_from(struct str s, size_t count) {
    return count < s.len ? (struct str){s.data + count, s.len - count} : (struct str){str_end(s), 0};
}

/* At most the first `count` bytes. */
static inline struct str str_upto(struct str s, size_t count) {
    return (struct str){s.data, count < s.len ? count : s.len};
}

/* Equality of C strings; NULL equals nothing. */
static inline bool streq(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

static inline bool str_equal(struct str a, struct str b) {
    return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool str_is(struct str s, const char *text) {
    return str_equal(s, str_of(text));
}

static inline bool str_starts(struct str s, const char *prefix) {
    return str_is(str_upto(s, strlen(prefix)), prefix);
}

static inline bool text_starts(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Removes `prefix` from `s`, if it is there. */
static inline bool str_skip(struct str *s, const char *prefix) {
    if (!str_starts(*s, prefix))
        return false;
    *s = str_from(*s, strlen(prefix));
    return true;
}

/* Whether it may be part of a name in source code. */
static inline bool is_word_byte(char c) {
    return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

/* Whether it is one of `words`, which have a space between them: is_one_of(name, "git hg svn"). */
bool str_is_one_of(struct str s, const char *words);
#define is_one_of(text, words) str_is_one_of(str_of(text), words)
bool str_is_nocase(struct str s, const char *text);
bool str_ends(struct str s, const char *suffix);
/* The first occurrence, or NULL. */
const char *str_find(struct str s, struct str needle);
/* From the last `byte` on; empty if there is none. */
struct str str_from_last(struct str s, char byte);
size_t str_count(struct str s, char byte);
/* A last line counts even without its newline. */
size_t str_count_lines(struct str s);
/* How many bytes the two start with, or end with, alike. */
size_t str_common_start(struct str a, struct str b);
size_t str_common_end(struct str a, struct str b);
size_t str_longest_run(struct str text, char byte);
/* The number in the `len` bytes at `at`; those past the end count as zero. */
size_t str_big_endian(struct str bytes, size_t at, size_t len);

/* Less one `suffix`, if it is there. */
struct str str_without_end(struct str s, const char *suffix);
/* Less any of the bytes `leading` at its start, and `trailing` at its end. */
struct str str_strip(struct str s, const char *leading, const char *trailing);
struct str str_trim_start(struct str s);
struct str str_trim_end(struct str s);
struct str str_trim(struct str s);
/* The white space that it starts with. */
struct str str_indent(struct str s);

/* Moves what precedes the next `separator` from `rest` to `piece`. False once `rest` is empty. */
bool str_next(struct str *rest, char separator, struct str *piece);
/* Declares `piece` as each of those in turn. */
#define str_each(piece, text, separator)                                                                     \
    for (struct str piece, piece##_rest = (text); str_next(&piece##_rest, separator, &piece);)
/* What precedes the first newline, and what follows the last. */
struct str str_first_line(struct str s);
struct str str_last_line(struct str s);

/* A C string that the caller frees. */
char *str_dup(struct str s);
/* The same, with ASCII letters in lower case. */
char *str_dup_lower(struct str s);
