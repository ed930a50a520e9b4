/* The steps that run commands for the user's message: its hooks, and those that a template holds. */
#include "agent/prepare.h"
#include "document/writer.h"

#define HOOK_LABEL "hook:"

static void attach_text(struct session *session, const char *label, struct str text) {
    AUTO_JSON cJSON *attributes = json_object("path", json_string(label));
    AUTO_BUF(region);
    writer_file(&region, attributes, text);
    prepare_attach(session, buf_str(&region));
}

/* Hooks */

struct hook_verdict prepare_hooks(struct task *task, const char *event, cJSON *input) {
    struct session *session = task->session;
    if (!session->dry && !session->brief && json_get(session->workspace.settings.values, "hooks"))
        return hooks_run(&session->workspace, event, input);
    cJSON_Delete(input);
    return (struct hook_verdict){0};
}

void prepare_session_start(struct task *task) {
    struct session *session = task->session;
    if (session->has_started || !json_get(session->workspace.settings.values, "hooks"))
        return;
    const struct document *document = &session_parse(session)->document;
    const char *source = document_unsent(document) ? "resume" : "startup";
    bool summarised = false; /* since the hooks last added anything */
    vec_each (block, &document->blocks)
        summarised =
            block->kind == BLOCK_SUMMARY ||
            (summarised && !streq(json_get_string(block->attributes, "path"), HOOK_LABEL "SessionStart"));
    AUTO_HOOK_VERDICT verdict = prepare_hooks(
        task, "SessionStart", json_object("source", json_string(summarised ? "compact" : source)));
    if (verdict.blocked.len)
        host_notice(session->workspace.host, "warn", verdict.blocked.data);
    if (verdict.context.len)
        attach_text(session, HOOK_LABEL "SessionStart", buf_str(&verdict.context));
    session->has_started = !task_must_end(task);
}

void prepare_prompt_submit(struct task *task) {
    const struct document *document = &session_parse(task->session)->document;
    bool attached = false; /* by a send that got no answer */
    AUTO_BUF(prompt);
    for (size_t i = document_unsent(document); i < document->blocks.len; i++) {
        const struct block *block = &document->blocks.items[i];
        AUTO_BUF(storage);
        attached |= streq(json_get_string(block->attributes, "path"), HOOK_LABEL "UserPromptSubmit");
        if (!block_is(block, ROLE_USER, BLOCK_PROSE))
            continue;
        buf_adds(&prompt, prompt.len ? "\n\n" : "");
        buf_add(&prompt, syntax_unescape(block->body, &storage));
    }
    if (!prompt.len)
        return;
    AUTO_HOOK_VERDICT verdict =
        prepare_hooks(task, "UserPromptSubmit", json_object("prompt", json_take_text(&prompt)));
    if (verdict.blocked.len)
        task_failf(task, ERROR_FAILED, "A hook blocked this message: %s", verdict.blocked.data);
    else if (verdict.context.len && !attached)
        attach_text(task->session, HOOK_LABEL "UserPromptSubmit", buf_str(&verdict.context));
}

/* A template's commands */

void prepare_commands(struct task *task) {
    struct session *session = task->session;
    vec_each (command, &session->due_commands) {
        if (session->dry || task_must_end(task))
            return;
        AUTO_JSON cJSON *args = json_object("command", json_string(*command));
        AUTO_FREE char *id = xformat("template-%s", random_id(6).text), *label = xformat("$ %s", *command);
        AUTO_OUTCOME(outcome);
        dispatch_run(&session->workspace, id, "bash", args, &outcome);
        task_heed(task, &outcome);
        if (!task_must_end(task))
            attach_text(session, label, buf_str(&outcome.result));
    }
}
