#include "document/writer.h"
#include "edits/edits.h"
#include "session/branches.h"

enum {
    WORTH_CLEARING_BYTES = 200
};

typedef VEC(struct stretch) stretches;

/* The attributes of `call` that belong on its opening marker, or else the others. */
static cJSON *marker_attributes(const struct block *call, bool opening) {
    cJSON *chosen = cJSON_CreateObject();
    json_each (member, call->attributes)
        if (opening == is_one_of(member->string, "id round name args ref"))
            json_set(chosen, member->string, json_copy(member));
    return chosen;
}

static void add_call(struct buf *out, const struct block *call, struct str result, struct str diff,
                     const cJSON *ending) {
    AUTO_JSON cJSON *opening = marker_attributes(call, true);
    AUTO_BUF(region);
    writer_call_start(&region, opening);
    writer_call_end(&region, json_get(opening, "args"), result, diff, ending);
    buf_add(out, str_trim_start(buf_str(&region)));
}

static void add_cleared(struct buf *out, struct task *task, const struct block *call) {
    AUTO_BUF(storage);
    AUTO_JSON cJSON *ending = marker_attributes(call, false);
    cJSON *record = json_object("call", json_copy(json_get(call->attributes, "id")), "text",
                                json_str(syntax_unescape(call->body, &storage)));
    int64_t seq = workspace_log(&task->session->workspace, "cleared", record, &task->error);
    AUTO_FREE char *pointer = xformat(CLEARED_OUTPUT " To see it, read the path log:%lld]", (long long)seq);
    json_set_all(ending, "seen", NULL, "image", NULL);
    if (call->kind == BLOCK_TOOL) {
        add_call(out, call, str_of(pointer), (struct str){0}, ending);
    } else {
        AUTO_BUF(region);
        json_set(ending, "lines", NULL);
        writer_file(&region, ending, str_of(call->kind == BLOCK_FILE ? pointer : CLEARED_IMAGE));
        buf_add(out, str_trim_start(buf_str(&region)));
    }
}

static bool is_worth_clearing(const struct block *block) {
    return (block->kind != BLOCK_TOOL || json_get(block->attributes, "name")) &&
           (block->body.len >= WORTH_CLEARING_BYTES || block->kind == BLOCK_IMAGE ||
            json_get(block->attributes, "image"));
}

static bool is_chosen(const stretches *only, const struct document *document, const struct block *block) {
    size_t index = (size_t)(block - document->blocks.items);
    vec_each (stretch, only)
        if (stretch->from <= index && index < stretch->to)
            return block->kind == BLOCK_TOOL || block->kind == BLOCK_FILE || block->kind == BLOCK_IMAGE;
    return !only->len && block->kind == BLOCK_TOOL;
}

static void clear(struct task *task, const stretches *only, size_t keep) {
    const struct document *document = &session_parse(task->session)->document;
    size_t calls_left = 0, cleared = 0, bytes = 0;
    struct str old = {0}; /* from the first call that is cleared to the last */
    AUTO_BUF(text);
    vec_each (block, &document->blocks)
        calls_left += is_chosen(only, document, block);
    vec_each (block, &document->blocks) {
        if (!is_chosen(only, document, block) || calls_left-- <= keep || !is_worth_clearing(block) ||
            (block->pinned && !only->len))
            continue;
        old.data = old.data ? old.data : block->source.data;
        buf_add(&text, str_between(str_end(old), block->source.data));
        add_cleared(&text, task, block);
        old = str_between(old.data, str_end(block->source));
        cleared++;
        bytes += block->body.len;
    }
    if (task_must_end(task))
        return;
    if (cleared)
        session_replace(task->session, old, buf_str(&text));
    json_set(
        task->details, "message",
        json_stringf("Cleared %zu tool result%s (%zu KB)", cleared, cleared == 1 ? "" : "s", bytes >> 10));
}

void clear_run(struct task *task, const cJSON *ranges, size_t keep) {
    stretches only = {0};
    json_each (range, ranges)
        vec_push(&only, session_stretch(task->session, range));
    if (task_open(task, false))
        clear(task, &only, keep);
    vec_release(&only);
}

void rerun_run(struct task *task, size_t line) {
    struct session *session = task->session;
    size_t index = session_block_at(session, line);
    if (!task_open(task, false))
        return;
    const struct document *document = &session_parse(session)->document;
    const struct block *call = index < document->blocks.len ? &document->blocks.items[index] : NULL;
    if (!call || call->kind != BLOCK_TOOL || !json_get_string(call->attributes, "name") ||
        !cJSON_IsObject(json_get(call->attributes, "args"))) {
        task_failf(task, ERROR_SETUP, "line %zu is in no tool call whose name and arguments can be read",
                   line);
        return;
    }
    AUTO_STRINGS(turns);
    AUTO_OUTCOME(outcome);
    AUTO_BUF(region);
    document_turns(document, 0, index, &turns);
    session->workspace.turn_id = turns.len ? *vec_last(&turns) : NULL; /* its changes count as that turn's */
    session_tell_activity(session, "tools");
    dispatch_run(&session->workspace, json_get_text(call->attributes, "id"),
                 json_get_string(call->attributes, "name"), json_get(call->attributes, "args"), &outcome);
    session->workspace.turn_id = NULL;
    task_heed(task, &outcome);
    if (!json_get(outcome.attributes, "ms")) { /* it did not run, so the old result is still the true one */
        task_failf(task, ERROR_SETUP, "%s", buf_cstr(&outcome.result));
        return;
    }
    call = &session_parse(session)->document.blocks.items[index];
    add_call(&region, call, buf_str(&outcome.result), buf_str(&outcome.diff), outcome.attributes);
    session_replace(session, call->source, buf_str(&region));
}
