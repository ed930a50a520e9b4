/* The methods that are about what turns changed in files. */
#include "base/path.h"
#include "base/utf8.h"
#include "changes/checkpoint.h"
#include "changes/hunks.h"
#include "changes/restore.h"
#include "changes/scan.h"
#include "document/writer.h"
#include "serve/methods.h"

enum {
    MAX_HUNKS = 5000,
    MAX_OLD_BYTES = 32 << 10
};

static cJSON *note_save(struct exchange *exchange) {
    AUTO_FREE char *path = path_resolve(NULL, exchange_string(exchange, "path"));
    scan_note_save(path, json_get_bool(exchange->params, "done"));
    return NULL;
}

/* It needs no task, so it can go on beside a turn. */
struct review {
    const cJSON *params;
    cJSON *result;
    char *cwd, *store;
    struct restore restore;
};

static void review_release(struct review *review) {
    restore_release(&review->restore);
    free(review->cwd);
    free(review->store);
}

/* Works out the files without the changes of `turns`. */
static bool review_plan(struct review *review, struct exchange *exchange, const cJSON *turns) {
    const struct workspace *workspace = &exchange->buffer->session->workspace;
    *review = (struct review){exchange->params,
                              NULL,
                              xstrdup(workspace->cwd),
                              xstrdup(workspace->store.folder),
                              {.host = workspace->host,
                               .guard = &workspace->guard,
                               .plan = {.lenient = true, .only = json_get_string(exchange->params, "file")}}};
    json_each (turn, turns)
        strings_add(&review->restore.back, cJSON_GetStringValue(turn));
    restore_plan(&review->restore);
    exchange->error = review->restore.error;
    return !exchange->error.kind;
}

/* The lines that a hunk replaced, for showing. */
static cJSON *old_lines(const struct hunk *hunk) {
    cJSON *lines = cJSON_CreateArray();
    struct str rest = utf8_head(hunk->lines.old.text, MAX_OLD_BYTES);
    for (struct str line; str_next(&rest, '\n', &line);)
        json_push(lines, json_str(str_without_end(line, "\r")));
    if (hunk->lines.old.text.len > MAX_OLD_BYTES)
        json_push(lines, json_string("…"));
    return lines;
}

static void list_hunks(void *ctx) {
    struct review *review = ctx;
    cJSON *list = cJSON_CreateArray();
    cJSON *files = cJSON_CreateArray();
    size_t count = 0;
    bool only_files = json_get_bool(review->params, "only_files");
    VEC(const struct plan_file *) sources_first = {0};
    for (int products = 0; products < 2; products++)
        vec_each (file, &review->restore.plan.files)
            if (file->product == products)
                vec_push(&sources_first, file);
    vec_each (each, &sources_first) {
        const struct plan_file *file = *each;
        hunks found = {0};
        hunks_of(file, &found);
        if (found.len)
            json_push(files, json_string(file->path));
        for (size_t i = 0; !only_files && i < found.len && count++ < MAX_HUNKS; i++) {
            const struct hunk *hunk = &found.items[i];
            AUTO_BUF(text);
            hunk_summarize(&text, hunk);
            json_push(list,
                      json_object("file", json_string(file->path), "id", json_string(hunk->id.text), "line",
                                  json_number((double)hunk->lines.new.row + 1), "lines",
                                  json_number((double)hunk->lines.new.rows), "text", json_str(buf_str(&text)),
                                  "old", old_lines(hunk), "note", json_string(hunk->whole)));
        }
        vec_release(&found);
    }
    vec_release(&sources_first);
    review->result = json_object("hunks", list, "files", files, "turns", json_strings(&review->restore.back),
                                 "cut", json_flag(count > MAX_HUNKS));
}

static cJSON *list(struct exchange *exchange, struct session *session) {
    AUTO(review_release) struct review review = {0};
    AUTO(document_release) struct document document;
    const cJSON *given =
        cJSON_IsArray(json_get(exchange->params, "turns")) ? json_get(exchange->params, "turns") : NULL;
    AUTO_JSON cJSON *chosen = given ? json_copy(given) : cJSON_CreateArray();
    AUTO_STRINGS(turns);
    document_parse(&document, str_of(exchange_string(exchange, "text")));
    document_turns(&document, 0, document.blocks.len, &turns);
    const char *since = exchange_string(exchange, "since");
    bool all = json_get_bool(exchange->params, "all"), before_since = !strings_has(&turns, since);
    for (size_t i = turns.len; i-- > 0 && (all || !json_first(chosen) || !before_since);) {
        if (checkpoint_exists(turns.items[i]) && !checkpoint_is_rewound(turns.items[i]))
            json_push(chosen, json_string(turns.items[i]));
        before_since |= streq(turns.items[i], since);
    }
    if (review_plan(&review, exchange, chosen))
        fiber_work(list_hunks, &review);
    return review.result;
}

/* Where the hunk is and what it holds, as document text. */
static cJSON *quote(const struct review *review, const struct plan_file *file, const struct hunk *hunk) {
    AUTO_BUF(text);
    AUTO_BUF(lines);
    buf_addc(&text, '`');
    utf8_add_excerpt(&text, str_of(review->cwd ? path_relative(file->path, review->cwd) : file->path),
                     SIZE_MAX);
    if (hunk->whole) {
        buf_addf(&text, "` (%s).", hunk->whole);
        return json_str(buf_str(&text));
    }
    buf_addf(&text, "`, line %zu:\n", hunk->lines.new.row + 1);
    hunk_quote(&lines, hunk);
    writer_fence(&text, "hunk.diff", buf_str(&lines));
    return json_str(buf_str(&text));
}

/* The file of the hunk that the parameters name, or NULL. It sets the result. */
static struct plan_file *find_hunk(struct review *review, struct exchange *exchange, struct hunk *hunk) {
    if (!review_plan(review, exchange, json_get(exchange->params, "turns")))
        return NULL;
    struct plan_file *file = review->restore.plan.files.items;
    if (!review->restore.plan.files.len || !hunk_find(file, json_get_string(exchange->params, "id"),
                                                      exchange_count(exchange, "line") - 1, hunk)) {
        error_set(&exchange->error, ERROR_FAILED, "that hunk has changed: run :AgentReview again");
        return NULL;
    }
    review->result =
        json_object("quote", quote(review, file, hunk), "line", json_number((double)hunk->lines.new.row + 1));
    return file;
}

static cJSON *show(struct exchange *exchange, struct session *session) {
    AUTO(review_release) struct review review = {0};
    struct plan_file *file = find_hunk(&review, exchange, &(struct hunk){0});
    if (file)
        utf8_normalize(&file->goal.bytes, NULL);
    if (file && version_is_text(&file->goal))
        json_set(review.result, "before", json_str(buf_str(&file->goal.bytes)));
    return review.result;
}

static cJSON *reject(struct exchange *exchange, struct session *session) {
    AUTO(review_release) struct review review = {0};
    struct error *err = &exchange->error;
    struct hunk hunk = {0};
    struct plan_file *file = find_hunk(&review, exchange, &hunk);
    if (file && hunk.mixed)
        error_set(err, ERROR_FAILED, "that hunk holds later edits too: take it apart in the diff view");
    else if (file && hunk.whole && file->unsaved)
        error_set(err, ERROR_FAILED, "its buffer has unsaved changes");
    else if (file && !review.store)
        error_set(err, ERROR_FAILED, "this session's settings could not be loaded");
    if (!file || err->kind)
        return review.result;
    hunk_reject(file, &hunk);
    restore_apply(&review.restore, review.store, str_of(""));
    *err = review.restore.error;
    if (file->obstacle)
        error_set(err, ERROR_FAILED, "%s: %s", file->path, file->obstacle);
    if (!err->kind)
        rejection_add(&review.restore.back, review.restore.id.text);
    if (!review.restore.error.kind)
        ledger_set_rewind(review.store, json_object("id", json_string(review.restore.id.text)), NULL);
    return review.result;
}

static void find_author(void *ctx) {
    struct review *review = ctx;
    AUTO_FREE char *path = path_resolve(NULL, json_get_text(review->params, "file"));
    review->result = blame_line(path, str_of(json_get_string(review->params, "text")),
                                (size_t)json_get_int(review->params, "line") - 1);
}

static cJSON *blame(struct exchange *exchange) {
    struct review review = {.params = exchange->params};
    fiber_work(find_author, &review);
    return review.result;
}

const struct method review_methods[] = {
    {"file/saving", .answer = note_save}, {"review/hunks", .answer_for = list},
    {"review/show", .answer_for = show},  {"review/reject", .answer_for = reject},
    {"review/blame", .answer = blame},    {0},
};
