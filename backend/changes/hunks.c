#include "changes/hunks.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "changes/formatting.h"
#include "changes/repository.h"

enum {
    ID_DIGITS = 16,
    MAX_SUMMARY_BYTES = 100,
    MAX_QUOTED_LINES = 30,
    MAX_QUOTED_LINE_BYTES = 300
};

/* NULL if it is a matter of lines. */
static const char *describe_whole(const struct plan_file *file) {
    const struct version *old = &file->goal, *new = &file->now;
    if (!old->mode || !new->mode)
        return new->mode ? "created" : "deleted";
    if (!S_ISREG(old->mode) || !S_ISREG(new->mode) || !version_is_text(old) || !version_is_text(new))
        return "replaced";
    return str_equal(buf_str(&old->bytes), buf_str(&new->bytes)) ? "permissions changed" : NULL;
}

static struct token id_of(struct str old, struct str new) {
    AUTO_FREE char *both = xformat("%s %s", hash_hex(old, ID_DIGITS).text, hash_hex(new, ID_DIGITS).text);
    return hash_hex(str_of(both), ID_DIGITS);
}

void hunks_add_ids(struct strings *ids, const struct version *old, const struct version *new) {
    AUTO(diff_release) struct diff diff = {0};
    if (version_is_text(old) && version_is_text(new))
        diff_compute(&diff, buf_str(&old->bytes), buf_str(&new->bytes));
    vec_each (hunk, &diff.hunks)
        strings_add(ids, id_of(hunk->old.text, hunk->new.text).text);
}

static void add_hunk(const struct plan_file *file, struct hunk hunk, hunks *found) {
    hunk.id = hunk.whole
                  ? id_of(str_of(version_name(&file->goal).text), str_of(version_name(&file->now).text))
                  : id_of(hunk.lines.old.text, hunk.lines.new.text);
    hunk.mixed = file->conflict && (hunk.whole || !strings_has(&file->own_hunks, hunk.id.text));
    vec_push(found, hunk);
}

void hunks_of(const struct plan_file *file, hunks *found) {
    if (!plan_changes(file) || !plan_mentions(file) || repository_part(file->path))
        return;
    const char *whole = describe_whole(file);
    AUTO(diff_release) struct diff diff = {0};
    if (version_is_text(&file->goal) && version_is_text(&file->now))
        diff_compute(&diff, buf_str(&file->goal.bytes), buf_str(&file->now.bytes));
    if (!diff.hunks.len)
        vec_push(&diff.hunks, (struct diff_hunk){0});
    for (size_t i = 0; i < (whole ? 1 : diff.hunks.len); i++)
        add_hunk(file, (struct hunk){.lines = diff.hunks.items[i], .whole = whole}, found);
}

static size_t distance(const struct hunk *hunk, size_t row) {
    return GREATER(hunk->lines.new.row, row) - LESSER(hunk->lines.new.row, row);
}

bool hunk_find(const struct plan_file *file, const char *id, size_t row, struct hunk *hunk) {
    hunks all = {0};
    bool found = false;
    hunks_of(file, &all);
    vec_each (candidate, &all) {
        if (streq(candidate->id.text, id) && (!found || distance(candidate, row) < distance(hunk, row))) {
            *hunk = *candidate;
            found = true;
        }
    }
    vec_release(&all);
    return found;
}

void hunk_reject(struct plan_file *file, const struct hunk *hunk) {
    if (hunk->whole)
        return;
    struct str now = buf_str(&file->now.bytes), rejected = hunk->lines.new.text;
    AUTO_BUF(text);
    buf_add(&text, str_between(now.data, rejected.data));
    buf_add(&text, hunk->lines.old.text);
    buf_add(&text, str_between(str_end(rejected), str_end(now)));
    buf_move(&file->goal.bytes, &text);
    file->goal.mode = file->now.mode;
    file->goal.modified_ns = 0;
}

static struct path read_rejections(const char *turn, struct buf *lines) {
    AUTO_FREE char *folder = checkpoint_path("turns", turn);
    struct path path = path_format("%s/rejected", folder);
    file_read(path.text, MAX_VERSION_BYTES, lines, NULL);
    return path;
}

void rejection_add(const struct strings *turns, const char *id) {
    vec_each (turn, turns) {
        AUTO_BUF(lines);
        struct path path = read_rejections(*turn, &lines);
        buf_addf(&lines, "%s\n", id);
        file_write_resolved(path.text, buf_str(&lines), PRIVATE_FILE, NULL);
    }
}

void rejections_find(const struct strings *turns, struct strings *ids) {
    vec_each (turn, turns) {
        AUTO_BUF(lines);
        read_rejections(*turn, &lines);
        str_each (line, buf_str(&lines), '\n') {
            AUTO_FREE char *id = str_dup(line);
            if (checkpoint_exists(id))
                strings_add_once(ids, id);
        }
    }
}

void hunk_summarize(struct buf *out, const struct hunk *hunk) {
    const struct diff_side *old = &hunk->lines.old, *new = &hunk->lines.new;
    if (old->rows || new->rows)
        buf_addf(out, "+%zu -%zu  ", new->rows, old->rows);
    if (hunk->whole)
        buf_addf(out, "(%s)", hunk->whole);
    else
        utf8_add_excerpt(out, str_trim(str_first_line(str_trim((new->rows ? new : old)->text))),
                         MAX_SUMMARY_BYTES);
    if (hunk->mixed)
        buf_adds(out, "  (with later edits)");
}

static void quote_side(struct buf *out, char sign, const struct diff_side *side) {
    struct str rest = side->text, line;
    for (size_t i = 0; i < MAX_QUOTED_LINES && str_next(&rest, '\n', &line); i++) {
        line.len -= str_ends(line, "\r");
        buf_addf(out, "%s%c", out->len ? "\n" : "", sign);
        utf8_add_repaired(out, utf8_head(line, MAX_QUOTED_LINE_BYTES));
    }
    if (rest.len)
        buf_addf(out, "\n\\ and %zu more lines", side->rows - MAX_QUOTED_LINES);
}

void hunk_quote(struct buf *out, const struct hunk *hunk) {
    quote_side(out, '-', &hunk->lines.old);
    quote_side(out, '+', &hunk->lines.new);
}

/* Turns a row of `new` into the same line's in `old`. False if that does not have it. */
static bool follow(struct str old, struct str new, size_t *row) {
    AUTO(diff_release) struct diff diff;
    size_t in_new = *row;
    diff_compute(&diff, old, new);
    vec_each (hunk, &diff.hunks) {
        if (in_new < hunk->new.row)
            break;
        if (in_new < hunk->new.row + hunk->new.rows)
            return false;
        *row = *row + hunk->old.rows - hunk->new.rows;
    }
    return true;
}

static bool load_text(const char *turn, const struct kept *kept, struct version *version) {
    if (!checkpoint_load(turn, kept, version, NULL))
        return false;
    utf8_normalize(&version->bytes, NULL);
    if (version->bytes.len && !str_ends(buf_str(&version->bytes), "\n"))
        buf_addc(&version->bytes, '\n');
    return true;
}

static bool wrote(const struct change_record *record, struct str text, size_t row) {
    AUTO_VERSION(before);
    AUTO_VERSION(after);
    if (!record->call || !S_ISREG(record->after.mode) || checkpoint_is_rewound(record->turn) ||
        !load_text(record->turn, &record->after, &after) ||
        !load_text(record->turn, &record->before, &before))
        return false;
    struct diff_side lines = {.row = row, .rows = 1};
    if (!follow(buf_str(&after.bytes), text, &lines.row))
        lines = formatting_origin(buf_str(&after.bytes), text, row);
    for (size_t i = 0; i < lines.rows; i++)
        if (!follow(buf_str(&before.bytes), buf_str(&after.bytes), &(size_t){lines.row + i}))
            return true;
    return false;
}

static cJSON *describe(const struct change_record *record) {
    AUTO_JSON cJSON *meta = checkpoint_session(record->turn);
    return json_object("turn", json_string(record->turn), "call", json_string(record->call), "session",
                       json_copy(json_get(meta, "path")));
}

cJSON *blame_line(const char *path, struct str text, size_t row) {
    AUTO_STRINGS(turns);
    AUTO(change_records_release) change_records records = {0};
    checkpoint_list(&turns);
    vec_each (turn, &turns)
        checkpoint_read(*turn, NULL, path, &records, NULL);
    change_records_sort(&records);
    for (size_t i = records.len; i-- > 0;)
        if (wrote(&records.items[i], text, row))
            return describe(&records.items[i]);
    return NULL;
}
