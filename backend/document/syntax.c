#include "document/syntax.h"

#include <strings.h>

#define RETURN_SIGN "␍"
#define ESCAPE_SIGN "␛"

static const char *const role_names[] = {
    [ROLE_NONE] = "", [ROLE_SYSTEM] = "system", [ROLE_USER] = "user", [ROLE_ASSISTANT] = "assistant"};

const char *role_name(enum role role) {
    return role_names[role];
}

enum role syntax_heading(struct str line) {
    if (!str_skip(&line, "# @"))
        return ROLE_NONE;
    for (enum role role = ROLE_SYSTEM; role <= ROLE_ASSISTANT; role++)
        if (str_is_nocase(str_trim_end(line), role_names[role]))
            return role;
    return ROLE_NONE;
}

bool syntax_marker(struct str line, struct marker *marker) {
    bool end = str_skip(&line, "<!-- /agent:");
    if (!end && !str_skip(&line, "<!-- agent:"))
        return false;
    line = str_trim_end(line);
    if (str_ends(line, "-->"))
        line.len -= 3;
    size_t len = 0;
    while (len < line.len && line.data[len] != ' ' && line.data[len] != '\t' && line.data[len] != '{')
        len++;
    *marker = (struct marker){end, str_upto(line, len), str_trim(str_from(line, len))};
    return true;
}

struct str syntax_fence(struct str line) {
    line = str_trim_start(line);
    size_t len = 0;
    while (len < line.len && line.data[len] == (*line.data == '~' ? '~' : '`'))
        len++;
    bool is_span = len && *line.data == '`' && str_count(line, '`') > len;
    return str_upto(line, len < 3 || is_span ? 0 : len);
}

bool syntax_closes_fence(struct str line, struct str marks) {
    struct str own = syntax_fence(line);
    return marks.len && str_equal(str_upto(own, marks.len), marks) && own.len == str_trim(line).len;
}

struct str syntax_unfence(struct str text) {
    struct str opening, rest = syntax_trim_prose(text);
    if (!str_next(&rest, '\n', &opening) || !syntax_closes_fence(str_last_line(rest), syntax_fence(opening)))
        return (struct str){0};
    return str_upto(rest, rest.len - LESSER(rest.len, str_last_line(rest).len + 1));
}

/* A cursor over a line that remembers whether a match failed only for lack of more text. */
struct matcher {
    struct str rest;
    bool ran_out;
};

static bool match(struct matcher *m, const char *word) {
    size_t len = strlen(word);
    if (m->rest.len && strncasecmp(m->rest.data, word, LESSER(len, m->rest.len)) != 0)
        return false;
    if (m->rest.len < len) {
        m->ran_out = true;
        return false;
    }
    m->rest = str_from(m->rest, len);
    return true;
}

/* A backslash before a look-alike makes another look-alike, which is what makes escaping reversible. */
static bool looks_alike(struct matcher *m) {
    m->rest = str_strip(m->rest, " \t\\", "");
    if (match(m, "<!--")) {
        m->rest = str_strip(m->rest, " \t/", "");
        return match(m, "agent:");
    }
    bool heading = match(m, "#");
    if (heading)
        m->rest = str_strip(m->rest, " \t\\#", "");
    if (!match(m, "@system") && !match(m, "@user") && !match(m, "@assistant"))
        return false;
    if (heading && m->rest.len && strchr(" \t:", *m->rest.data))
        return true;
    m->rest = str_strip(m->rest, " \t#", "");
    return m->rest.len == 0;
}

static bool needs_escape(struct str line) {
    return looks_alike(&(struct matcher){.rest = line});
}

bool syntax_is_misspelt_heading(struct str line) {
    return str_starts(str_trim_start(line), "#") && needs_escape(line);
}

bool syntax_may_need_escape(struct str line) {
    struct matcher m = {.rest = line};
    return looks_alike(&m) || m.ran_out;
}

static bool starts_with_sign(struct str text) {
    return str_starts(text, RETURN_SIGN) || str_starts(text, ESCAPE_SIGN);
}

static void add_with_signs(struct buf *out, struct str line) {
    size_t copied = 0;
    for (size_t i = 0; i < line.len; i++) {
        bool is_return = line.data[i] == '\r';
        if (is_return || (line.data[i] == *ESCAPE_SIGN && starts_with_sign(str_from(line, i)))) {
            buf_add(out, str_between(line.data + copied, line.data + i));
            buf_adds(out, is_return ? RETURN_SIGN : ESCAPE_SIGN);
            copied = i + is_return;
        }
    }
    buf_add(out, str_from(line, copied));
}

void syntax_escape(struct buf *out, struct str text, bool mid_line) {
    const char *end = str_end(text);
    for (struct str line; str_next(&text, '\n', &line); mid_line = false) {
        if (!mid_line && needs_escape(line))
            buf_addc(out, '\\');
        add_with_signs(out, line);
        if (str_end(line) < end)
            buf_addc(out, '\n');
    }
}

/* The offset of the next `byte` at or after `from`, or the length. */
static size_t find_byte(struct str text, size_t from, char byte) {
    const char *at = from < text.len ? memchr(text.data + from, byte, text.len - from) : NULL;
    return at ? (size_t)(at - text.data) : text.len;
}

static size_t find_backslash_escape(struct str text, size_t at) {
    for (; (at = find_byte(text, at, '\\')) < text.len; at++)
        if ((at == 0 || text.data[at - 1] == '\n') &&
            needs_escape(str_from(str_upto(text, find_byte(text, at, '\n')), at)))
            break;
    return at;
}

static size_t find_sign(struct str text, size_t at) {
    while ((at = find_byte(text, at, *ESCAPE_SIGN)) < text.len && !starts_with_sign(str_from(text, at)))
        at++;
    return at;
}

/* Unescapes the sign that `rest` starts with, and returns how many bytes that took. */
static size_t add_sign(struct buf *out, struct str rest) {
    const size_t len = strlen(ESCAPE_SIGN);
    if (str_starts(rest, RETURN_SIGN)) {
        buf_addc(out, '\r');
        return len;
    }
    size_t skipped = starts_with_sign(str_from(rest, len)) ? len : 0;
    buf_add(out, str_upto(str_from(rest, skipped), len));
    return skipped + len;
}

struct str syntax_unescape(struct str text, struct buf *storage) {
    size_t copied = 0, backslash = find_backslash_escape(text, 0), sign = find_sign(text, 0);
    if (backslash == text.len && sign == text.len)
        return text;
    for (size_t at; (at = LESSER(backslash, sign)) < text.len;) {
        buf_add(storage, str_from(str_upto(text, at), copied));
        if (at == backslash) {
            copied = at + 1;
            backslash = find_backslash_escape(text, copied);
        } else {
            copied = at + add_sign(storage, str_from(text, at));
            sign = find_sign(text, copied);
        }
    }
    buf_add(storage, str_from(text, copied));
    return buf_str(storage);
}

struct str syntax_trim_prose(struct str text) {
    text = str_trim_end(text);
    size_t blank = text.len - str_trim_start(text).len;
    return str_from(text, blank - str_last_line(str_upto(text, blank)).len);
}

/* Keeps the blanks that end the last line: a prefill may end in a space. */
static struct str trim_blank_lines(struct str text) {
    size_t len = str_trim_end(text).len;
    return str_upto(text, len ? find_byte(text, len, '\n') : 0);
}

struct str syntax_trim_draft(struct str text) {
    text = trim_blank_lines(text);
    while (syntax_heading(str_last_line(text)) == ROLE_USER)
        text = trim_blank_lines(str_upto(text, text.len - str_last_line(text).len));
    return text;
}
