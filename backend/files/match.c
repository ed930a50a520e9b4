#include "files/match.h"

#include <stdint.h>

enum {
    TRIGRAM_BITS = 16,
};

#define MIN_LIKENESS 0.3

/* A view keeps every newline, so rows lead back to the text. */
static void add_view(struct buf *view, struct str text, enum tolerance tolerance) {
    if (tolerance == MATCH_ENDINGS) {
        buf_add_replacing(view, text, "\r\n", str_of("\n"));
        return;
    }
    buf_addc(view, '\n');
    for (struct str line; str_next(&text, '\n', &line); buf_addc(view, '\n'))
        buf_add(view, str_trim(line));
}

/* Walks a text forwards, so that any number of matches is placed in one pass. */
struct cursor {
    const char *at, *line_start;
    size_t row;
};

static void move_to(struct cursor *cursor, const char *to) {
    struct str passed = str_between(cursor->at, to), last = str_last_line(passed);
    cursor->row += str_count(passed, '\n');
    cursor->line_start = last.len < passed.len ? last.data : cursor->line_start;
    cursor->at = to;
}

static const char *start_of_row(struct cursor *cursor, struct str text, size_t row) {
    struct str rest = str_between(cursor->at, str_end(text)), line;
    for (; cursor->row < row && str_next(&rest, '\n', &line); cursor->row++)
        cursor->at = rest.data;
    return cursor->at;
}

/* The start of `rest` that a view showed as `quote`. */
static struct str extent(struct str rest, struct str quote, enum tolerance tolerance) {
    const char *start = rest.data;
    struct str line, last = str_last_line(quote);
    for (size_t rows = str_count(quote, '\n'); rows; rows--)
        str_next(&rest, '\n', &line);
    if (tolerance != MATCH_BLANKS || !last.len || !str_next(&rest, '\n', &line))
        return str_between(start, str_end(str_upto(rest, last.len)));
    return str_between(start, str_end(line) - str_ends(line, "\r"));
}

static void find(struct matches *found, struct haystack *haystack, struct str quote, size_t max, bool apart) {
    enum tolerance tolerance = found->tolerance;
    struct str text = haystack->text, view = text, needle = quote;
    AUTO_BUF(quote_view);
    if (tolerance != MATCH_EXACT) {
        if (!haystack->views[tolerance].data)
            add_view(&haystack->views[tolerance], text, tolerance);
        add_view(&quote_view, quote, tolerance);
        view = buf_str(&haystack->views[tolerance]);
        needle = buf_str(&quote_view);
    }
    struct cursor in_view = {view.data, view.data, 0}, in_text = {text.data, text.data, 0};
    for (const char *at; found->len < max && (at = str_find(view, needle));) {
        move_to(&in_view, at);
        size_t column = tolerance == MATCH_BLANKS ? 0 : (size_t)(at - in_view.line_start);
        const char *start =
            tolerance == MATCH_EXACT ? at : start_of_row(&in_text, text, in_view.row) + column;
        struct str real = extent(str_between(start, str_end(text)), quote, tolerance);
        vec_push(found, (struct match){real, in_view.row});
        /* Whole lines share the newline between them. */
        view = str_between(at + (apart ? needle.len - (tolerance == MATCH_BLANKS) : 1), str_end(view));
    }
}

void match_find(struct matches *found, struct haystack *haystack, struct str quote, size_t max, bool apart) {
    enum tolerance widest = str_trim(quote).len ? MATCH_BLANKS : MATCH_ENDINGS;
    for (enum tolerance tolerance = MATCH_EXACT; !found->len && tolerance <= widest; tolerance++) {
        found->tolerance = tolerance;
        find(found, haystack, quote, max, apart);
    }
}

void matches_release(struct matches *found) {
    vec_release(found);
}

void haystack_release(struct haystack *haystack) {
    for (size_t i = 0; i < TOLERANCE_COUNT; i++)
        buf_release(&haystack->views[i]);
}

static size_t trigram_at(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    return ((uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2]) * 2654435761U >>
           (32 - TRIGRAM_BITS);
}

/* The runs of three bytes in some lines, compared with those of the quote. */
struct window {
    int32_t lacking[1 << TRIGRAM_BITS]; /* how many more of each the quote has */
    ptrdiff_t size, shared;
};

/* `step` is 1 for a line that enters, and -1 for one that leaves. */
static void window_count(struct window *window, struct str line, int step) {
    line = str_trim(line);
    for (size_t i = 0; i + 3 <= line.len; i++) {
        int32_t *lacking = &window->lacking[trigram_at(line.data + i)];
        window->shared += step * (*lacking >= (step > 0));
        window->size += step;
        *lacking -= step;
    }
}

struct match match_nearest(struct str text, struct str quote) {
    AUTO_FREE struct window *window = xzalloc(sizeof *window);
    struct str line, rest = text, start = text;
    size_t rows = 0;
    for (quote = str_trim(quote); str_next(&quote, '\n', &line); rows++)
        window_count(window, line, -1);
    ptrdiff_t quote_size = -window->size;
    window->size = window->shared = 0;

    struct match best = {0};
    double best_likeness = MIN_LIKENESS;
    for (size_t taken = 1; quote_size && str_next(&rest, '\n', &line); taken++) {
        window_count(window, line, 1);
        if (taken > rows && str_next(&start, '\n', &line))
            window_count(window, line, -1);
        double likeness = 2.0 * (double)window->shared / (double)(quote_size + window->size);
        if (likeness > best_likeness) {
            best_likeness = likeness;
            best = (struct match){str_between(start.data, rest.data), taken > rows ? taken - rows : 0};
        }
    }
    return best;
}
