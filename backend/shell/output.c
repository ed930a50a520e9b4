#include "shell/output.h"

#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "call/tool.h"
#include "guard/scrub.h"
#include "guard/secrets.h"

#include <fcntl.h>
#include <inttypes.h>

enum {
    HEAD_LINES = 200,
    TAIL_LINES = 800,
    WINDOW_BYTES = 128 << 10, /* of raw output at each end, as cleaning can shrink it a lot */
    WHOLE_BYTES = 1 << 20,    /* up to here all of it is looked through */
    ROUTINE_FROM_BYTES = 2 << 10,
    LEAST_ROUTINE = 20,
    LEAST_REPEATS = 8,
    KEPT_AT_END = 3,
    LINES_AFTER_FAILURE = 4,
    MAX_LINE_BYTES = 1000,
    MAX_SAVED_BYTES = 64 << 20,
    ESC = 0x1b,
    DEL = 0x7f
};

/* The length of the escape sequence that `s` starts with. None goes past the end of its line. */
static size_t escape_len(struct str s) {
    char kind = s.len > 1 ? s.data[1] : '\0';
    size_t len = 2;
    if (kind && strchr("]P_^X", kind)) { /* a string, up to BEL or the next escape */
        while (len < s.len && s.data[len] != '\a' && s.data[len] != ESC && s.data[len] != '\n')
            len++;
        return len + (len < s.len && s.data[len] == '\a');
    }
    char last_parameter = kind == '[' ? '?' : '/';
    for (len = kind == '[' ? 2 : 1; len < s.len && s.data[len] >= ' ' && s.data[len] <= last_parameter;)
        len++;
    return len + (len < s.len && s.data[len] > last_parameter && s.data[len] < DEL);
}

void output_clean(struct buf *text, struct str bytes) {
    AUTO_BUF(shown);
    size_t line_start = 0;
    bool returned = false;
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char c = (unsigned char)bytes.data[i];
        if (c == ESC) {
            i += escape_len(str_from(bytes, i)) - 1;
        } else if (c == '\r') {
            returned = true;
        } else if (c == '\b' && shown.len > line_start) {
            buf_set_len(&shown, GREATER(line_start, utf8_head(buf_str(&shown), shown.len - 1).len));
        } else if (c == '\n' || c == '\t' || c == '\0' || (c >= ' ' && c != DEL)) {
            if (returned && c != '\n')
                buf_set_len(&shown, line_start);
            returned = false;
            buf_addc(&shown, (char)c);
            line_start = c == '\n' ? shown.len : line_start;
        }
    }
    utf8_add_repaired(text, buf_str(&shown));
}

/* Which lines matter. The marks of each kind, three bytes or more, are in data/output.json. */

/* A mark is plain text, which `^` and `$` tie to the line's ends. */
static bool has_mark(struct str line, const cJSON *marks) {
    line = str_trim(line);
    json_each (item, marks) {
        struct str mark = str_of(item->valuestring);
        bool first = str_skip(&mark, "^"), last = str_ends(mark, "$");
        mark.len -= last;
        if (mark.len > line.len || (first && last && mark.len != line.len))
            continue;
        if (first || last
                ? str_equal(str_upto(str_from(line, first ? 0 : line.len - mark.len), mark.len), mark)
                : str_find(line, mark) != NULL)
            return true;
    }
    return false;
}

static bool is_routine(struct str line, const cJSON *marks) {
    /* Python's unittest names a test on a line of its own if it has a description. */
    bool heading = str_starts(line, "test") && str_ends(line, ")") && str_count(line, ' ') == 1;
    return heading || (has_mark(line, marks) && !str_find(line, str_of("FAIL")));
}

/* Adds `text` without its repeated lines and, if they are much of it, those that only tell of a passing test
 * or a step of a build. Its end stays. Returns how many lines of the second kind are left out. */
static size_t add_without_routine(struct buf *out, struct str text) {
    const cJSON *marks = json_get(data_json("output.json"), "routine");
    size_t lines = str_count_lines(text), routine = 0, dropped = 0;
    str_each (line, text, '\n')
        routine += is_routine(line, marks);
    bool drops = routine >= LEAST_ROUTINE && routine >= lines / 4;
    for (struct str line; str_next(&text, '\n', &line);) {
        size_t repeats = 0;
        struct str after = text;
        for (struct str rest = text, next; str_next(&rest, '\n', &next) && str_equal(next, line);
             after = rest)
            repeats++;
        lines -= 1 + repeats;
        text = after;
        if (drops && lines >= KEPT_AT_END && is_routine(line, marks)) {
            dropped += 1 + repeats;
            continue;
        }
        for (size_t i = 0; i <= (repeats < LEAST_REPEATS ? repeats : 0); i++)
            buf_addf(out, "%.*s\n", STR_ARGS(line));
        if (repeats >= LEAST_REPEATS)
            buf_addf(out, "[… the same line %zu more times …]\n", repeats);
    }
    buf_set_len(out, out->len - (out->len > 0));
    return dropped;
}

/* A quick look at raw output, which spares most of it the work of add_failures(). It goes through the text
 * once, and stops only where the next three bytes are like those of a mark. */
static bool may_hold_failure(struct str text) {
    const cJSON *marks = json_get(data_json("output.json"), "failing");
    bool fits[3][256] = {0};
    json_each (mark, marks)
        for (size_t i = 0; i < COUNT(fits); i++)
            fits[i][(unsigned char)mark->valuestring[i + (*mark->valuestring == '^')]] = true;
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (size_t i = 0; i + 2 < text.len; i++) {
        if (!fits[0][bytes[i]] || !fits[1][bytes[i + 1]] || !fits[2][bytes[i + 2]])
            continue;
        json_each (mark, marks)
            if (str_starts(str_from(text, i), mark->valuestring + (*mark->valuestring == '^')))
                return true;
    }
    return false;
}

/* Adds the lines that tell of a failure, each with the few that follow it, until `out` has `room` bytes. */
static void add_failures(struct buf *out, struct str text, size_t room) {
    const cJSON *marks = json_get(data_json("output.json"), "failing");
    size_t owed = 0;
    for (struct str line; str_next(&text, '\n', &line) && out->len < room;) {
        if (has_mark(line, marks))
            owed = LINES_AFTER_FAILURE + 1;
        if (!owed)
            continue;
        buf_addf(out, "%.*s%s\n", STR_ARGS(utf8_head(line, MAX_LINE_BYTES)),
                 line.len > MAX_LINE_BYTES ? "…" : "");
        if (!--owed || !text.len || out->len >= room)
            buf_adds(out, "[…]\n");
    }
}

/* Keeping it. Each `part` is one that begins at `start`. */

static struct str tail_of(const struct output *o) {
    return str_from(buf_str(&o->kept), o->start);
}

static size_t room_of(const struct output *o) {
    return o->room ? o->room : OUTPUT_BYTES;
}

static void add_shown(struct buf *text, const struct output *o, struct str part) {
    AUTO_BUF(whole);
    output_clean(&whole, str_upto(buf_str(&o->kept), o->start));
    size_t start = whole.len;
    output_clean(&whole, part);
    scrub_add_part(text, o->guard, buf_str(&whole), str_from(buf_str(&whole), start));
}

static void save(struct output *o, struct str part) {
    if (!o->path && o->folder && file_make_folders(o->folder, PRIVATE_FOLDER, NULL)) {
        o->path = xformat("%s/output-%s.txt", o->folder, random_id(6).text);
        o->fd = open(o->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    }
    part = str_upto(part, MAX_SAVED_BYTES - o->saved_bytes);
    if (!o->path || o->fd < 0 || !part.len)
        return;
    AUTO_BUF(text);
    scrub_add_part(&text, o->guard, buf_str(&o->kept), part);
    if (file_write_fd(o->fd, buf_str(&text)))
        o->saved_bytes += part.len;
    else
        file_close(&o->fd);
}

static void pass(struct output *o, struct str part) {
    size_t end = o->start + part.len;
    o->start = LESSER(end, (size_t)SCRUB_REACH_BYTES);
    buf_splice(&o->kept, 0, end - o->start, (struct str){0});
}

void output_add(struct output *o, struct str bytes) {
    o->bytes += bytes.len;
    o->newlines += str_count(bytes, '\n');
    buf_add(&o->kept, bytes);
    struct str tail = tail_of(o), part = str_upto(tail, tail.len - WINDOW_BYTES);
    if (tail.len <= (o->is_long ? WHOLE_BYTES / 2 : WHOLE_BYTES))
        return;
    size_t unfinished = str_last_line(part).len;
    part.len -= unfinished < WINDOW_BYTES ? unfinished : 0;
    if (!o->is_long)
        add_shown(&o->head, o, str_upto(tail, WINDOW_BYTES));
    o->is_long = true;
    AUTO_BUF(shown);
    if (!o->verbatim && o->bytes < MAX_SAVED_BYTES && o->failures.len < room_of(o) / 5 &&
        may_hold_failure(part))
        add_shown(&shown, o, part);
    add_failures(&o->failures, buf_str(&shown), room_of(o) / 5);
    save(o, part);
    pass(o, part);
}

/* Both cut between lines, unless one line alone is too long. */

static struct str first_lines(struct str text) {
    size_t end = text.len, lines = 0;
    for (size_t i = 0; i < text.len && lines < HEAD_LINES; i++) {
        if (text.data[i] == '\n') {
            end = i;
            lines++;
        }
    }
    return str_upto(text, end);
}

static struct str last_lines(struct str text) {
    size_t start = 0, lines = 0;
    for (size_t i = text.len; i-- > 0 && lines < TAIL_LINES;) {
        if (text.data[i] == '\n') {
            start = i + 1;
            lines++;
        }
    }
    return str_from(text, start);
}

static void add_pointer(const struct output *o, struct buf *text) {
    if (o->saved_bytes == o->bytes)
        buf_addf(text, "; all of it is in %s", o->path);
    else if (o->saved_bytes)
        buf_addf(text, "; the first %" PRIu64 " are in %s", o->saved_bytes, o->path);
    buf_adds(text, " …]");
}

/* Its start, its end, and the failures between them. `shown` is all of it, unless it is long. */
static void add_excerpt(struct output *o, struct buf *text, struct str shown, uint64_t lines) {
    struct str start = first_lines(utf8_head(o->is_long ? buf_str(&o->head) : shown, room_of(o) / 4));
    struct str end = last_lines(utf8_tail(shown, room_of(o) / 2));
    if (!o->verbatim)
        add_failures(&o->failures, str_from(str_between(shown.data, end.data), o->is_long ? 0 : start.len),
                     room_of(o) / 5);
    buf_add(text, start);
    buf_addf(text, "\n" CUT_MARK "%" PRIu64 " lines, %" PRIu64 " bytes", lines, o->bytes);
    add_pointer(o, text);
    buf_addf(text, "\n%s", buf_cstr(&o->failures));
    buf_add(text, o->failures.len ? end : last_lines(utf8_tail(shown, room_of(o) / 4 * 3)));
}

static void take_all_but(struct output *o, size_t left_bytes, struct buf *text) {
    struct str part = str_upto(tail_of(o), tail_of(o).len - left_bytes);
    AUTO(buf_release) struct buf cleaned = {0}, shortened = {0};
    o->bytes -= left_bytes;
    add_shown(&cleaned, o, part);
    struct str shown = str_strip(buf_str(&cleaned), "", "\n");
    size_t dropped =
        !o->verbatim && shown.len > ROUTINE_FROM_BYTES ? add_without_routine(&shortened, shown) : 0;
    shown = shortened.len ? buf_str(&shortened) : shown;
    bool cut = o->is_long || shown.len > room_of(o) || str_count(shown, '\n') >= HEAD_LINES + TAIL_LINES;
    if (cut || dropped)
        save(o, part);
    if (cut) {
        add_excerpt(o, text, shown, o->newlines + !str_ends(part, "\n"));
    } else if (dropped) {
        buf_addf(text, "[… without %zu lines of passing tests or progress", dropped);
        add_pointer(o, text);
        buf_addf(text, "\n%.*s", STR_ARGS(shown));
    } else {
        buf_add(text, shown);
    }
    pass(o, part);
    struct output next = {o->folder, o->guard, o->room, o->verbatim, .start = o->start, .bytes = left_bytes};
    buf_add(&next.kept, buf_str(&o->kept));
    output_release(o);
    *o = next;
}

void output_take(struct output *o, struct buf *text) {
    take_all_but(o, 0, text);
}

/* The longest end of `line`, over `len`, that one of `values` starts with; or else `len`. */
static size_t begun_len(struct str line, const struct strings *values, size_t len) {
    vec_each (value, values)
        for (size_t n = LESSER(strlen(*value), line.len); n > len; n--)
            len = memcmp(str_end(line) - n, *value, n) == 0 ? n : len;
    return len;
}

void output_take_so_far(struct output *o, struct buf *text) {
    struct str line = str_last_line(utf8_tail(tail_of(o), SCRUB_REACH_BYTES));
    size_t len = 0;
    while (len < line.len && !strchr(" \t\r", line.data[line.len - len - 1]))
        len++;
    take_all_but(o, begun_len(line, o->guard->secret_values, begun_len(line, secrets_remembered(), len)),
                 text);
}

void output_release(struct output *o) {
    if (o->path)
        file_close(&o->fd);
    free(o->path);
    buf_release(&o->head);
    buf_release(&o->kept);
    buf_release(&o->failures);
}
