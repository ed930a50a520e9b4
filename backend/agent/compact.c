#include "agent/agent.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "document/writer.h"
#include "session/aside.h"
#include "session/usage.h"

enum {
    KEPT_RESULT_BYTES = 3000,
    KEPT_SKILL_BYTES = 100 << 10, /* of all together, and less in a small context */
    MIN_STAGE_BYTES = 1000,
    LEAST_GAIN_PERCENT = 10,
    STAGE_PERCENT_OF_CONTEXT =
        50, /* the rest is for the summary so far, the next one, and a wrong estimate */
};

/* Indexes of blocks. */
struct scope {
    size_t from, to;            /* what the summary replaces */
    size_t request, request_to; /* within that, the user's message that is written again after the summary */
};

static bool has_kind(const struct document *document, size_t from, size_t to, enum block_kind kind) {
    while (from < to && document->blocks.items[from].kind != kind)
        from++;
    return from < to;
}

/* Where the prefill that ends the document starts, with the turn markers that lead it. */
static size_t prefill_start(const struct document *document) {
    size_t start = document->blocks.len;
    if (document_last(document)->kind != BLOCK_PROSE)
        return start;
    for (start--; document->blocks.items[start - 1].kind == BLOCK_TURN;)
        start--;
    return start;
}

/* A last request that has no answer yet stays; one that the model is in the middle of is repeated. */
static struct scope make_plan(const struct document *document, bool open_turn) {
    const struct block *blocks = document->blocks.items;
    size_t count = document->blocks.len, request = count, answer;
    struct scope plan = {.to = count};
    while (plan.from < count && blocks[plan.from].role == ROLE_SYSTEM)
        plan.from++;
    for (size_t i = plan.from; i < count; i++)
        if (block_is(&blocks[i], ROLE_USER, BLOCK_HEADING))
            request = i;
    for (answer = request; answer < count && blocks[answer].role == ROLE_USER;)
        answer++;
    if (answer == count || (open_turn && !has_kind(document, answer, count, BLOCK_TOOL))) {
        plan.to = request;
    } else if (open_turn) {
        while (has_kind(document, request, answer, BLOCK_SUMMARY))
            request++;
        plan = (struct scope){plan.from, prefill_start(document), request, answer};
    }
    return plan;
}

static bool leads_a_message(const struct block *block) {
    return block->kind == BLOCK_HEADING || block->kind == BLOCK_TURN || block->kind == BLOCK_PIN;
}

/* A heading goes with the text below it, whichever of them a motion happened to take. */
static struct scope narrow_plan(const struct document *document, struct scope plan, struct stretch wanted) {
    const struct block *blocks = document->blocks.items;
    size_t from = GREATER(plan.from, wanted.from), to = LESSER(plan.to, wanted.to);
    while (from < to && blocks[from].pinned)
        from++;
    while (to > from && (leads_a_message(&blocks[to - 1]) || blocks[to - 1].pinned))
        to--;
    while (from > plan.from && from < to && blocks[from].kind != BLOCK_HEADING &&
           leads_a_message(&blocks[from - 1]))
        from--;
    return (struct scope){.from = from, .to = to};
}

/* What stays word for word. Thinking cannot, as its signature covers what came before it. */
static bool survives(const struct block *block) {
    return block->role == ROLE_SYSTEM ||
           (block->pinned && block->kind != BLOCK_TURN && block->kind != BLOCK_THINKING);
}

static bool is_worthwhile(const struct document *document, struct scope plan) {
    for (size_t i = plan.from; i < plan.to; i++) {
        const struct block *block = &document->blocks.items[i];
        if (!survives(block) && (block->kind == BLOCK_PROSE || block->kind == BLOCK_TOOL))
            return true;
    }
    return false;
}

static bool is_repeated(const struct scope *plan, size_t index) {
    return plan->request <= index && index < plan->request_to;
}

/* The path of the skill that `block` loaded, or kept from an earlier compaction; or NULL. */
static const char *skill_in(const struct block *block) {
    const cJSON *about = block->attributes;
    if (block->kind == BLOCK_TOOL)
        about = json_get(about, "seen") && streq(json_get_string(about, "name"), "read")
                    ? json_get(about, "args")
                    : NULL;
    const char *path = json_get_string(about, "path");
    return path && block->body.len && str_is_nocase(str_of(path_name(path)), "SKILL.md") ? path : NULL;
}

/* The latest copy of each, as far as there is room. A summary of instructions would lose their detail. */
static void add_skills(struct buf *out, const struct session *session, const struct scope *plan) {
    AUTO_STRINGS(paths);
    for (size_t i = plan->to; i-- > plan->from;) {
        const struct block *block = &session->snapshot.document.blocks.items[i];
        const char *path = survives(block) || is_repeated(plan, i) ? NULL : skill_in(block);
        if (!path || strings_has(&paths, path) ||
            out->len + block->body.len > workspace_room(&session->workspace, KEPT_SKILL_BYTES))
            continue;
        AUTO_JSON cJSON *attributes = json_object("path", json_string(path));
        AUTO_BUF(storage);
        strings_add(&paths, path);
        writer_file(out, attributes, syntax_unescape(block->body, &storage));
    }
}

/* The text of the blocks [from, to). */
static struct str source_of(const struct document *document, size_t from, size_t to) {
    return str_between(document->blocks.items[from].source.data,
                       str_end(document->blocks.items[to - 1].source));
}

static struct str repeated_request(const struct document *document, const struct scope *plan) {
    return plan->request < plan->request_to ? source_of(document, plan->request, plan->request_to)
                                            : str_of("");
}

/* Where the rest nearly fills the context by itself, every round would lose its results for nothing. */
bool compact_is_possible(const struct session *session) {
    const struct document *document = &session->snapshot.document;
    struct scope plan = make_plan(document, true);
    if (!is_worthwhile(document, plan))
        return false;
    size_t history = source_of(document, plan.from, plan.to).len - repeated_request(document, &plan).len;
    AUTO_BUF(skills);
    add_skills(&skills, session, &plan);
    size_t kept = skills.len;
    for (size_t i = plan.from; i < plan.to; i++)
        if (survives(&document->blocks.items[i]) && !is_repeated(&plan, i))
            kept += document->blocks.items[i].source.len;
    return history > kept &&
           (history - kept) * 100 >=
               (session->snapshot.text.len + toolset_bytes(&session->workspace.tools)) * LEAST_GAIN_PERCENT;
}

/* No line of it can pass for the label of a message from the user. */
static void add_entry(struct buf *out, const char *label, const char *name, struct str text, size_t limit) {
    AUTO_BUF(storage);
    text = syntax_unescape(text, &storage);
    buf_addf(out, "[%s%s]\n%s", label, name, str_starts(text, "[") ? " " : "");
    buf_add_replacing(out, text.len > limit ? utf8_head(text, limit / 2) : text, "\n[", str_of("\n ["));
    if (text.len > limit) {
        buf_adds(out, "\n … ");
        buf_add_replacing(out, utf8_tail(text, limit / 2), "\n[", str_of("\n ["));
    }
    buf_adds(out, "\n\n");
}

/* Only what the user wrote is labelled as theirs. */
static void add_history(struct buf *out, const struct block *block) {
    bool failed = json_get_bool(block->attributes, "failed");
    if (block->kind == BLOCK_PROSE && block->role != ROLE_SYSTEM) {
        add_entry(out, role_name(block->role), "", block->body, SIZE_MAX);
    } else if (block->kind == BLOCK_SUMMARY) {
        add_entry(out, "earlier summary", "", block->body, SIZE_MAX);
    } else if (block->kind == BLOCK_FILE) {
        add_entry(out, "attached ", json_get_text(block->attributes, "path"), block->body, SIZE_MAX);
    } else if (block->kind == BLOCK_NOTE || (block->kind == BLOCK_VERIFY && failed)) {
        add_entry(out, failed ? "failed check" : "note from the editor", "", block->body, KEPT_RESULT_BYTES);
    } else if (block->kind == BLOCK_TOOL) {
        AUTO_BUF(args);
        json_write(&args, json_get(block->attributes, "args"));
        add_entry(out, "call ", json_get_text(block->attributes, "name"), buf_str(&args), KEPT_RESULT_BYTES);
        add_entry(out, failed ? "failed" : "result", "", block->body, KEPT_RESULT_BYTES);
    }
}

/* Where the turns begin that go on after the summary, and so keep their markers; `to` if none does. */
static size_t open_turns(const struct document *document, const struct scope *plan) {
    const struct block *blocks = document->blocks.items;
    if (plan->request_to || plan->to == document->blocks.len || leads_a_message(&blocks[plan->to]))
        return plan->request_to ? plan->request_to : plan->to;
    for (size_t i = plan->to; i-- > plan->from && blocks[i].kind != BLOCK_HEADING;)
        if (blocks[i].kind == BLOCK_TURN)
            return i;
    return plan->to;
}

/* Takes up the message that the plan ends in the middle of. `role` is that of the text so far. */
static void reopen(struct buf *out, const struct document *document, const struct scope *plan,
                   enum role role) {
    const struct block *blocks = document->blocks.items;
    if (plan->request_to)
        writer_heading(out, ROLE_ASSISTANT);
    else if (plan->to < document->blocks.len && blocks[plan->to].kind != BLOCK_HEADING &&
             blocks[plan->to].role != role)
        writer_heading(out, blocks[plan->to].role);
    for (size_t i = open_turns(document, plan); i < plan->to; i++) {
        if (blocks[i].kind == BLOCK_TURN) {
            AUTO_JSON cJSON *attributes = json_object("id", json_copy(json_get(blocks[i].attributes, "id")));
            buf_addc(out, '\n');
            writer_marker(out, "turn", false, attributes);
        }
    }
}

static void add_replacement(struct buf *out, const struct session *session, const struct scope *plan,
                            struct str summary) {
    const struct document *document = &session->snapshot.document;
    const struct block *blocks = document->blocks.items;
    AUTO_STRINGS(turns);
    AUTO_BUF(skills);
    document_turns(document, plan->from, open_turns(document, plan), &turns);
    AUTO_JSON cJSON *attributes = json_object("turns", json_strings(&turns));
    for (size_t i = plan->from; i < plan->to; i++)
        if (survives(&blocks[i]) && !is_repeated(plan, i))
            buf_addf(out, "\n\n%.*s", STR_ARGS(blocks[i].source));
    bool within_a_message = !out->len && !has_kind(document, plan->from, plan->to, BLOCK_HEADING);
    if (!within_a_message)
        writer_heading(out, ROLE_USER);
    add_skills(&skills, session, plan);
    buf_add(out, buf_str(&skills));
    writer_region(out, "summary", attributes, summary);
    if (repeated_request(document, plan).len)
        buf_addf(out, "\n\n%.*s", STR_ARGS(repeated_request(document, plan)));
    reopen(out, document, plan, within_a_message ? blocks[plan->from].role : ROLE_USER);
}

struct archive {
    const char *store;
    struct str text;
    char *path;
    struct error *err;
};

static void write_archive(void *ctx) {
    struct archive *archive = ctx;
    archive->path = xformat("%s/archive/%s.md", archive->store, hash_hex(archive->text, 12).text);
    file_write(archive->path, archive->text, PRIVATE_FILE, archive->err);
}

static bool apply(struct session *session, struct scope plan, struct str summary, struct error *err) {
    struct archive archive = {session->workspace.store.folder, buf_str(&session_parse(session)->text),
                              .err = err};
    fiber_work(write_archive, &archive);
    AUTO_FREE char *path = archive.path;
    if (err->kind ||
        !workspace_log(&session->workspace, "compaction", json_object("archive", json_string(path)), err))
        return false;
    const struct snapshot *now =
        session_parse(session); /* a title may have moved the text, but not its blocks */
    AUTO_BUF(replacement);
    add_replacement(&replacement, session, &plan, summary);
    session_replace(session, source_of(&now->document, plan.from, plan.to),
                    str_trim_start(buf_str(&replacement)));
    session->has_started = false; /* the summary may lose what its hooks added */
    visited_release(&session->workspace.visited);
    context_calibrate(session, 0);
    session_parse(session);
    host_notice(session->workspace.host, "info", "The history is now a summary; the old text is archived");
    return true;
}

/* Each stage has the summary so far and the next piece of `history`. */
static bool summarise(struct task *task, struct str history, const char *instructions, struct buf *summary,
                      struct error *err) {
    struct session *session = task->session;
    size_t fitting = (size_t)session->model->context * BYTES_PER_TOKEN * STAGE_PERCENT_OF_CONTEXT / 100;
    size_t limit = fitting ? GREATER(fitting, MIN_STAGE_BYTES) : SIZE_MAX;
    while (history.len && !err->kind) {
        struct str piece = utf8_head(history, limit);
        struct aside aside = {session->model, "summary", "low", .workspace = &session->workspace};
        AUTO_BUF(text);
        if (summary->len)
            buf_addf(&text, "<summary of=\"what came before\">\n%s\n</summary>\n\n", summary->data);
        buf_addf(&text, "<transcript>\n%.*s\n</transcript>\n\nWrite the summary now.",
                 STR_ARGS(str_trim(piece)));
        if (instructions)
            buf_addf(&text, " %s", instructions);
        const struct response *response = aside_ask(&aside, task, buf_str(&text));
        session_account(session, session->model, "summary", &response->billed);
        if (task_must_end(task)) {
            error_set(err, ERROR_CANCELLED, "stopped");
        } else if (response->error.kind == ERROR_OVERFLOW && piece.len > MIN_STAGE_BYTES) {
            limit = piece.len / 2;
        } else if (response->error.kind) {
            *err = response->error;
        } else if (response->stop != STOP_END || !str_trim(buf_str(&aside.answer)).len) {
            error_set(err, ERROR_FAILED,
                      "the model's summary was empty or cut off. Try again, or make room with :AgentClear");
        } else {
            buf_move(summary, &aside.answer);
            history = str_from(history, piece.len);
        }
        buf_release(&aside.answer);
    }
    return !err->kind;
}

static void compact(struct task *task, struct scope plan, const char *instructions) {
    struct error err = {0};
    AUTO_BUF(history);
    AUTO_BUF(summary);
    for (size_t i = plan.from; i < plan.to; i++)
        add_history(&history, &task->session->snapshot.document.blocks.items[i]);
    session_tell_activity(task->session, "compacting");
    if (!summarise(task, buf_str(&history), instructions, &summary, &err) ||
        !apply(task->session, plan, buf_str(&summary), &err))
        task_failf(task, err.kind, "cannot summarise the history, which is unchanged: %s", err.message);
}

void compact_open_turn(struct task *task) {
    compact(task, make_plan(&session_parse(task->session)->document, true), NULL);
}

void compact_run(struct task *task, const cJSON *range, const char *instructions) {
    struct stretch wanted = range ? session_stretch(task->session, range) : (struct stretch){0, SIZE_MAX};
    if (!task_open(task, true))
        return;
    const struct document *document = &session_parse(task->session)->document;
    struct scope plan = narrow_plan(document, make_plan(document, false), wanted);
    if (is_worthwhile(document, plan))
        compact(task, plan, instructions);
    else
        task_failf(task, ERROR_SETUP, "there is no history to summarise%s", range ? " in those lines" : "");
}
