/* The methods that are about what turns changed in files. */
#include "base/path.h"
#include "base/utf8.h"
#include "changes/checkpoint.h"
#include "changes/hunks.h"
#include "changes/restore.h"
#include "changes/scan.h"
#include "document/writer.h"
#include "edits/edits.h"
#include "io/work.h"
#include "serve/methods.h"

enum {
    MAX_HUNKS = 5000,
    MAX_OLD_BYTES = 32 << 10
};

static void rewind_session(struct exchange *exchange) {
    struct rewind_target target = {.line = (size_t)GREATER(json_get_int(exchange->params, "line"), 0),
                                   .undo = json_get_bool(exchange->params, "undo")};
    rewind_start(exchange->buffer->session, target, exchange_report, exchange);
}

static void note_save(struct exchange *exchange) {
    AUTO_FREE char *path = path_resolve(NULL, exchange_string(exchange, "path"));
    scan_note_save(path, json_get_bool(exchange->params, "done"));
    exchange_reply(exchange, NULL);
}

/* It needs no task, so it can go on beside a turn. */
struct review {
    struct exchange *exchange;
    cJSON *params, *result;
    char *cwd, *store;
    struct restore restore;
};

static struct review *review_new(struct exchange *exchange) {
    const struct session *session = exchange->buffer->session;
    struct review *review =
        NEW(struct review, .exchange = exchange, .params = json_copy(exchange->params),
            .cwd = xstrdup(session->workspace.cwd), .store = xstrdup(session->workspace.store.folder));
    review->restore =
        (struct restore){.host = &exchange->buffer->host,
                         .guard = &session->workspace.guard,
                         .plan = {.lenient = true, .only = json_get_string(review->params, "file")}};
    json_each (turn, json_get(review->params, "turns"))
        strings_add(&review->restore.back, cJSON_GetStringValue(turn));
    return review;
}

static void review_end(void *ctx) {
    struct review *review = ctx;
    if (review->restore.error.kind)
        exchange_fail(review->exchange, &review->restore.error);
    else
        exchange_reply(review->exchange, json_copy(review->result));
    restore_release(&review->restore);
    cJSON_Delete(review->params);
    cJSON_Delete(review->result);
    free(review->cwd);
    free(review->store);
    free(review);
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

static void on_planned_for_list(void *review) {
    work_start(list_hunks, review_end, review);
}

static void list(struct exchange *exchange) {
    struct review *review = review_new(exchange);
    struct strings *chosen = &review->restore.back;
    AUTO(strings_release) struct strings turns = {0};
    AUTO(document_release) struct document document;
    document_parse(&document, str_of(exchange_string(exchange, "text")));
    document_turns(&document, 0, document.blocks.len, &turns);
    const char *since = json_get_text(review->params, "since");
    bool all = json_get_bool(review->params, "all"), before_since = !strings_has(&turns, since);
    for (size_t i = turns.len; i-- > 0 && (all || !chosen->len || !before_since);) {
        if (checkpoint_exists(turns.items[i]) && !checkpoint_is_rewound(turns.items[i]))
            strings_add(chosen, turns.items[i]);
        before_since |= streq(turns.items[i], since);
    }
    restore_plan(&review->restore, on_planned_for_list, review);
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

/* Sets the error if it is not there. */
static bool find_hunk(struct review *review, struct hunk *hunk) {
    const struct plan *plan = &review->restore.plan;
    if (review->restore.error.kind)
        return false;
    if (!plan->files.len || !hunk_find(plan->files.items, json_get_string(review->params, "id"),
                                       (size_t)json_get_int(review->params, "line") - 1, hunk))
        return error_set(&review->restore.error, ERROR_FAILED,
                         "that hunk has changed: run :AgentReview again");
    review->result = json_object("quote", quote(review, plan->files.items, hunk), "line",
                                 json_number((double)hunk->lines.new.row + 1));
    return true;
}

static void on_planned_for_show(void *ctx) {
    struct review *review = ctx;
    struct hunk hunk = {0};
    if (find_hunk(review, &hunk)) {
        struct version *before = &review->restore.plan.files.items->goal;
        utf8_normalize(&before->bytes, NULL);
        json_set(review->result, "before",
                 version_is_text(before) ? json_str(buf_str(&before->bytes)) : NULL);
    }
    review_end(review);
}

static void on_rejected(void *ctx) {
    struct review *review = ctx;
    struct restore *restore = &review->restore;
    const struct plan_file *file = restore->plan.files.items;
    if (file->obstacle)
        error_set(&restore->error, ERROR_FAILED, "%s: %s", file->path, file->obstacle);
    else if (!restore->error.kind)
        ledger_add_rewind(review->store, json_object("id", json_string(restore->id.text)), NULL);
    review_end(review);
}

static void on_planned_for_reject(void *ctx) {
    struct review *review = ctx;
    struct error *err = &review->restore.error;
    struct plan_file *file = review->restore.plan.files.items;
    struct hunk hunk = {0};
    if (find_hunk(review, &hunk) && hunk.mixed)
        error_set(err, ERROR_FAILED, "that hunk holds later edits too: take it apart in the diff view");
    else if (!err->kind && hunk.whole && file->unsaved)
        error_set(err, ERROR_FAILED, "its buffer has unsaved changes");
    else if (!err->kind && !review->store)
        error_set(err, ERROR_FAILED, "this session's settings could not be loaded");
    if (err->kind) {
        review_end(review);
        return;
    }
    hunk_reject(file, &hunk);
    restore_apply(&review->restore, review->store, str_of(""), on_rejected, review);
}

static void show(struct exchange *exchange) {
    struct review *review = review_new(exchange);
    restore_plan(&review->restore, on_planned_for_show, review);
}

static void reject(struct exchange *exchange) {
    struct review *review = review_new(exchange);
    restore_plan(&review->restore, on_planned_for_reject, review);
}

static void find_author(void *ctx) {
    struct review *review = ctx;
    AUTO_FREE char *path = path_resolve(NULL, json_get_text(review->params, "file"));
    review->result = blame_line(path, str_of(json_get_string(review->params, "text")),
                                (size_t)json_get_int(review->params, "line") - 1);
}

static void blame(struct exchange *exchange) {
    work_start(find_author, review_end,
               NEW(struct review, .exchange = exchange, .params = json_copy(exchange->params)));
}

const struct method review_methods[] = {
    {"session/rewind", rewind_session, ABOUT_DOCUMENT},
    {"file/saving", note_save, ABOUT_NOTHING},
    {"review/hunks", list, ABOUT_SESSION},
    {"review/show", show, ABOUT_SESSION},
    {"review/reject", reject, ABOUT_SESSION},
    {"review/blame", blame, ABOUT_NOTHING},
    {0},
};
