#include "files/replace.h"

#include "base/diff.h"
#include "base/utf8.h"
#include "files/match.h"
#include "guard/scrub.h"

enum {
    MAX_PLACES = 1 << 20,
    USUAL_TAB_WIDTH = 4,
    MAX_LISTED_PLACES = 10,
    MAX_SHOWN_LINES = 20,
    MAX_SHOWN_LINE_BYTES = 400,
};

struct indent_pair {
    struct str quoted, real;
};

/* Turns the indentation that a model wrote into the one that the file uses. All zeros changes nothing. */
struct indent_map {
    VEC(struct indent_pair) pairs;
};

static const struct indent_pair *find_pair(const struct indent_map *map, struct str quoted) {
    vec_each (pair, &map->pairs)
        if (str_equal(pair->quoted, quoted))
            return pair;
    return NULL;
}

/* Learns from the same lines as quoted and as they are, borrowing both. False if the quote nests them in
 * another way, which no map can mend. */
static bool indent_learn(struct indent_map *map, struct str quoted, struct str real) {
    for (struct str from, to; str_next(&quoted, '\n', &from) && str_next(&real, '\n', &to);) {
        if (!str_trim(from).len)
            continue;
        const struct indent_pair *known = find_pair(map, str_indent(from));
        if (!known)
            vec_push(&map->pairs, (struct indent_pair){str_indent(from), str_indent(to)});
        else if (!str_equal(known->real, str_indent(to)))
            return false;
    }
    return true;
}

/* `quoted` blanks of the model's stand for `real` ones of the file's, which are `blank`. */
struct scale {
    ptrdiff_t quoted, real;
    char blank;
};

static struct scale scale_of(const struct indent_map *map, struct str indent) {
    const struct indent_pair *least = map->pairs.items, *most = least;
    vec_each (pair, &map->pairs) {
        least = pair->quoted.len < least->quoted.len ? pair : least;
        most = pair->quoted.len > most->quoted.len ? pair : most;
    }
    char written = indent.len ? *indent.data : most->quoted.len ? *most->quoted.data : ' ';
    char blank = most->real.len ? *most->real.data : written;
    if (most->real.len > least->real.len)
        return (struct scale){most->quoted.len - least->quoted.len, most->real.len - least->real.len, blank};
    if (blank == written)
        return (struct scale){1, 1, blank};
    if (most->quoted.len)
        return (struct scale){most->quoted.len, most->real.len, blank};
    return blank == '\t' ? (struct scale){USUAL_TAB_WIDTH, 1, blank}
                         : (struct scale){1, USUAL_TAB_WIDTH, blank};
}

/* For a depth that the quote did not have. */
static void add_scaled(struct buf *out, const struct indent_map *map, struct str indent) {
    struct scale scale = scale_of(map, indent);
    const struct indent_pair *base = map->pairs.items;
    ptrdiff_t deeper = (ptrdiff_t)indent.len - (ptrdiff_t)base->quoted.len;
    ptrdiff_t width = (ptrdiff_t)base->real.len * scale.quoted + deeper * scale.real;
    for (; width >= scale.quoted; width -= scale.quoted)
        buf_addc(out, scale.blank);
    for (; width >= scale.real; width -= scale.real) /* alignment: less than a tab */
        buf_addc(out, ' ');
}

static void indent_add_line(struct buf *out, const struct indent_map *map, struct str line) {
    if (!map->pairs.len || !str_trim(line).len) {
        buf_add(out, line);
        return;
    }
    const struct indent_pair *known = find_pair(map, str_indent(line));
    if (known)
        buf_add(out, known->real);
    else
        add_scaled(out, map, str_indent(line));
    buf_add(out, str_trim_start(line));
}

struct splice {
    struct match place;
    size_t edit;
    size_t offset, len; /* of its new text, in `texts` */
};

struct plan {
    struct haystack haystack;
    VEC(struct splice) splices;
    struct buf texts;
    struct indent_map indents; /* of the edit at hand */
    size_t max_bytes;
    const struct guard *guard;
    struct buf *problem;
};

static void plan_release(struct plan *plan) {
    haystack_release(&plan->haystack);
    vec_release(&plan->splices);
    buf_release(&plan->texts);
    vec_release(&plan->indents.pairs);
}

/* Writes an edit's new text for one place. Every line gets an ending, and the last is taken off again. */
struct rewrite {
    struct buf *out;
    struct str real; /* the lines of the place that are still to come */
    const char *ending;
    const struct indent_map *indents;
};

/* Takes the next line of the place, and with it its kind of ending. */
static struct str take_real_line(struct rewrite *r) {
    struct str line = {0};
    if (str_next(&r->real, '\n', &line) && str_end(line) != r->real.data) {
        r->ending = str_ends(line, "\r") ? "\r\n" : "\n";
        line.len -= strlen(r->ending) - 1;
    }
    return line;
}

static void keep_lines(struct rewrite *r, size_t count) {
    for (; count; count--) {
        buf_add(r->out, take_real_line(r));
        buf_adds(r->out, r->ending);
    }
}

static void change_lines(struct rewrite *r, const struct diff_hunk *hunk) {
    struct str rest = hunk->new.text, line;
    for (size_t i = 0; i < GREATER(hunk->old.rows, hunk->new.rows); i++) {
        if (i < hunk->old.rows)
            take_real_line(r);
        if (str_next(&rest, '\n', &line)) {
            indent_add_line(r->out, r->indents, line);
            buf_adds(r->out, r->ending);
        }
    }
}

/* `diff` is from the edit's old text to its new one, as add_lines() gives them. */
static void rewrite_place(struct rewrite *r, const struct diff *diff) {
    size_t row = 0, start = r->out->len;
    vec_each (hunk, &diff->hunks) {
        keep_lines(r, hunk->old.row - row);
        change_lines(r, hunk);
        row = hunk->old.row + hunk->old.rows;
    }
    keep_lines(r, str_count(diff->old, '\n') - row);
    buf_set_len(r->out, r->out->len - 1 - str_ends(str_from(buf_str(r->out), start), "\r\n"));
}

static void add_lines(struct buf *out, struct str text) {
    buf_add_replacing(out, text, "\r\n", str_of("\n"));
    buf_addc(out, '\n');
}

/* Tells the line ending at places that come in order, in one pass. */
struct endings {
    struct str text;
    const char *line_end, *kind;
};

/* A last line that has none takes that of the line before. */
static const char *ending_at(struct endings *e, const char *at) {
    if (!e->kind || e->line_end < at) {
        const char *newline = memchr(at, '\n', (size_t)(str_end(e->text) - at));
        e->line_end = newline ? newline : str_end(e->text) - 1;
        struct str lines = str_between(e->text.data, e->line_end + 1);
        e->kind = str_ends(str_upto(lines, lines.len - str_last_line(lines).len), "\r\n") ? "\r\n" : "\n";
    }
    return e->kind;
}

static bool splice_places(struct plan *plan, size_t edit, const struct matches *places, struct str old,
                          struct str new) {
    /* An edit that spells out carriage returns, and is right about them, is meant as it stands. */
    bool verbatim = places->tolerance == MATCH_EXACT && (str_count(old, '\r') || str_count(new, '\r'));
    AUTO_BUF(old_lines);
    AUTO_BUF(new_lines);
    add_lines(&old_lines, old);
    add_lines(&new_lines, new);
    AUTO(diff_release) struct diff diff;
    diff_compute(&diff, buf_str(&old_lines), buf_str(&new_lines));
    struct endings endings = {.text = plan->haystack.text};

    vec_each (place, places) {
        struct splice splice = {*place, edit, plan->texts.len, 0};
        struct str *real = &splice.place.text;
        if (verbatim) {
            buf_add(&plan->texts, new);
        } else {
            if (*real->data == '\n' && real->data > endings.text.data && real->data[-1] == '\r')
                *real = str_between(real->data - 1, str_end(*real));
            rewrite_place(
                &(struct rewrite){&plan->texts, *real, ending_at(&endings, real->data), &plan->indents},
                &diff);
        }
        splice.len = plan->texts.len - splice.offset;
        vec_push(&plan->splices, splice);
        if (plan->texts.len > plan->max_bytes || plan->splices.len > MAX_PLACES) {
            buf_addf(plan->problem, "the edits change more than %d places or %zu MB. Use a command.",
                     MAX_PLACES, plan->max_bytes >> 20);
            return false;
        }
    }
    return true;
}

/* Starts a little above the first line that differs from the quote. */
static void show_lines(const struct plan *plan, struct match place, struct str quote) {
    struct buf *out = plan->problem;
    struct str rest = place.text, line, quoted;
    for (size_t same = 1; str_next(&rest, '\n', &line) && str_next(&quote, '\n', &quoted) &&
                          str_equal(str_trim_end(line), str_trim_end(quoted));
         same++)
        if (same > MAX_SHOWN_LINES / 2 && str_next(&place.text, '\n', &line))
            place.row++;
    buf_addf(out, " The nearest text, from line %zu:", place.row + 1);
    for (size_t i = 0; i < MAX_SHOWN_LINES && str_next(&place.text, '\n', &line); i++) {
        buf_addc(out, '\n');
        scrub_add_part(out, plan->guard, plan->haystack.text, utf8_head(line, MAX_SHOWN_LINE_BYTES));
        buf_adds(out, line.len > MAX_SHOWN_LINE_BYTES ? "…" : "");
    }
}

/* What the model cannot tell from the lines that it is shown. */
static void name_invisible(struct buf *out, struct str text) {
    if (str_find(text, str_of("\u00A0")))
        buf_adds(out, " The file has no-break spaces (U+00A0) there.");
    if (str_find(text, str_of("\u200B")))
        buf_adds(out, " The file has zero-width spaces (U+200B) there.");
    if (str_count(text, '\r') && !str_count(text, '\n'))
        buf_adds(out, " The lines there end in a bare \\r.");
}

static bool refuse_missing(struct plan *plan, size_t edit, struct str old) {
    buf_addf(plan->problem, "edits[%zu].old was not found.", edit);
    if (str_find(old, str_of(UTF8_REPLACEMENT)))
        buf_adds(plan->problem,
                 " " UTF8_REPLACEMENT " stands for a byte that is not UTF-8: quote around it.");
    struct match nearest = match_nearest(plan->haystack.text, old);
    name_invisible(plan->problem, nearest.text);
    if (nearest.text.len)
        show_lines(plan, nearest, old);
    else
        buf_adds(plan->problem, " Nothing in the file is like it.");
    return false;
}

static bool refuse_several(struct plan *plan, size_t edit, const struct matches *places) {
    bool loose = places->tolerance == MATCH_BLANKS;
    buf_addf(plan->problem, "edits[%zu].old %s at lines", edit,
             loose ? "is there only with other white space," : "occurs");
    for (size_t i = 0; i < LESSER(places->len, MAX_LISTED_PLACES); i++)
        buf_addf(plan->problem, "%s %zu", i ? "," : "", places->items[i].row + 1);
    buf_addf(plan->problem, "%s. Quote more of the lines around it, %s.",
             places->len > MAX_LISTED_PLACES ? " and more" : "", loose ? "exactly" : "or set all");
    return false;
}

static bool plan_edit(struct plan *plan, size_t edit, const cJSON *args) {
    struct str old = str_of(json_get_string(args, "old")), new = str_of(json_get_string(args, "new"));
    if (str_skip(&old, UTF8_BOM))
        str_skip(&new, UTF8_BOM);
    if (!old.len) {
        buf_addf(plan->problem, "edits[%zu].old is empty. Quote the text beside the place, or use write.",
                 edit);
        return false;
    }
    bool all = json_get_bool(args, "all");
    AUTO(matches_release) struct matches places = {0};
    match_find(&places, &plan->haystack, old, (all ? MAX_PLACES : MAX_LISTED_PLACES) + 1, all);
    if (!places.len)
        return refuse_missing(plan, edit, old);
    if (places.len > 1 && (!all || places.tolerance == MATCH_BLANKS))
        return refuse_several(plan, edit, &places);
    vec_release(&plan->indents.pairs);
    if (places.tolerance != MATCH_BLANKS)
        return splice_places(plan, edit, &places, old, new);

    struct str real = places.items->text;
    if (!indent_learn(&plan->indents, old, real))
        return refuse_missing(plan, edit, old);
    if (str_ends(old, "\n") && !str_ends(real, "\n")) { /* the file has no final newline, and gets none */
        old.len--;
        new.len -= str_ends(new, "\r\n") ? 2 : str_ends(new, "\n");
    }
    return splice_places(plan, edit, &places, old, new);
}

static int compare_splices(const void *a, const void *b) {
    const char *first = ((const struct splice *)a)->place.text.data;
    const char *second = ((const struct splice *)b)->place.text.data;
    return (first > second) - (first < second);
}

static bool apply(struct buf *out, struct str text, struct plan *plan) {
    vec_sort(&plan->splices, compare_splices);
    const char *done = text.data;
    vec_each (splice, &plan->splices) {
        if (splice->place.text.data < done) {
            buf_addf(plan->problem, "edits[%zu] and edits[%zu] overlap at line %zu. Make them one.",
                     splice[-1].edit, splice->edit, splice->place.row + 1);
            return false;
        }
        buf_add(out, str_between(done, splice->place.text.data));
        buf_add(out, str_upto(str_from(buf_str(&plan->texts), splice->offset), splice->len));
        done = str_end(splice->place.text);
    }
    buf_add(out, str_between(done, str_end(text)));
    if (!str_equal(buf_str(out), text))
        return true;
    buf_adds(plan->problem, "the edits change nothing.");
    return false;
}

bool replace_apply(struct buf *out, struct str text, const cJSON *edits, size_t max_bytes,
                   const struct guard *guard, struct buf *problem) {
    AUTO(plan_release)
    struct plan plan = {.haystack.text = text, .max_bytes = max_bytes, .guard = guard, .problem = problem};
    str_skip(&plan.haystack.text, UTF8_BOM);
    size_t index = 0;
    json_each (edit, edits)
        if (!plan_edit(&plan, index++, edit))
            return false;
    return apply(out, text, &plan);
}
