#include "session/aside.h"

#include "base/data.h"
#include "base/path.h"
#include "base/utf8.h"
#include "session/usage.h"

enum {
    MAX_FIRST_MESSAGE_BYTES = 2000,
    MAX_TITLE_BYTES = 70,
    MAX_MESSAGES_BYTES = 8000,
    MAX_CALL_BYTES = 8000,
    MAX_OPINION_BYTES = 200
};

static void on_text(void *aside, struct str text) {
    buf_add(&((struct aside *)aside)->answer, text);
}

static void on_attempt(void *ctx, const cJSON *record) {
    struct aside *aside = ctx;
    if (aside->workspace)
        workspace_log(aside->workspace, "attempt", json_copy(record), NULL);
}

static void on_retry(void *aside, const char *why) {
    buf_clear(&((struct aside *)aside)->answer);
}

const struct response *aside_ask(struct aside *aside, struct task *task, struct str question) {
    static const struct completion_events events = {
        .on_text = on_text, .on_attempt = on_attempt, .on_retry = on_retry};
    AUTO(conversation_release) struct conversation conversation;
    AUTO_BUF(text);
    utf8_add_repaired(&text, question);
    conversation_of(&conversation,
                    str_trim(str_of(data_get(path_format("prompts/%s.md", aside->purpose).text))),
                    buf_str(&text));
    struct request request = {aside->model, &conversation, .effort = aside->effort};
    buf_clear(&aside->answer);
    aside->completion = completion_start(&request, &events, aside);
    return task ? task_wait(task, completion_cancel, aside->completion) : fiber_wait();
}

/* In the background */

bool aside_is_under_way(const struct session *session, const char *purpose) {
    vec_each (aside, &session->asides)
        if (streq((*aside)->purpose, purpose))
            return true;
    return false;
}

void asides_abandon(struct session *session, const char *purpose) {
    for (size_t i = session->asides.len; i-- > 0;) {
        struct aside *aside = session->asides.items[i];
        if (streq(aside->purpose, purpose)) {
            vec_remove(&session->asides, i);
            aside->workspace = NULL;
            completion_cancel(aside->completion);
        }
    }
}

/* Waits, and puts the answer in place of the question, or nothing if it failed. False if there is no small
 * model, or if it was abandoned, after which the session may be gone. */
static bool ask_small_model(struct session *session, const char *purpose, struct buf *text) {
    AUTO_FREE char *name = model_small(&session->workspace.settings, session->model->name);
    struct model *model = model_new(&session->workspace.settings, name, NULL);
    struct aside aside = {model, purpose, "off", .workspace = &session->workspace};
    if (!model)
        return false;
    vec_push(&session->asides, &aside);
    const struct response *response = aside_ask(&aside, NULL, buf_str(text));
    buf_move(text, &aside.answer);
    if (response->error.kind)
        buf_clear(text);
    if (aside.workspace) {
        vec_remove_item(&session->asides, &aside);
        session_account(session, model, purpose, &response->billed);
    }
    model_free(model);
    return aside.workspace;
}

static void make_title(void *ctx) {
    struct session *session = ctx;
    struct str first = session->snapshot.conversation.messages.items[0].parts.items[0].text;
    AUTO_BUF(text);
    AUTO_BUF(title);
    buf_addf(&text, "<message>\n%.*s\n</message>", STR_ARGS(utf8_head(first, MAX_FIRST_MESSAGE_BYTES)));
    if (!ask_small_model(session, "title", &text))
        return;
    utf8_add_excerpt(&title, str_strip(str_first_line(str_trim(buf_str(&text))), "\"'*#` ", "\"'*`. "),
                     MAX_TITLE_BYTES);
    if (title.len && !json_get(session->frontmatter, "title")) {
        transcript_set(&session->transcript, "title", title.data);
        json_set(session->frontmatter, "title", json_string(title.data));
        json_set(session->workspace.store.meta, "title", json_string(title.data));
    }
    session_save_store(session, NULL);
    session_tell(session, session_state(session, NULL));
}

void title_start(struct session *session) {
    if (!aside_is_under_way(session, "title") && !json_get(session->frontmatter, "title") &&
        session->snapshot.conversation.messages.len &&
        !streq(json_get_string(session->workspace.settings.values, "small_model"), ""))
        fiber_start(make_title, session);
}

/* The model sees no result and none of the agent's words, which whoever wrote a file or a page could have
 * steered. Nothing but the user reads its line. */
static void give_opinion(void *ctx) {
    const struct call *call = ctx;
    struct session *session = session_of(call->workspace);
    AUTO_FREE char *id = xstrdup(call->id), *args = json_print(call->args);
    AUTO_BUF(messages);
    AUTO_BUF(text);
    AUTO_BUF(line);
    vec_each (block, &session_top(session)->snapshot.document.blocks)
        if (block_is(block, ROLE_USER, BLOCK_PROSE))
            buf_addf(&messages, "%.*s\n\n", STR_ARGS(block->body));
    buf_addf(&text, "<user>\n%.*s</user>\n<call tool=\"%s\">\n%.*s%s\n</call>",
             STR_ARGS(utf8_tail(buf_str(&messages), MAX_MESSAGES_BYTES)), call->name,
             STR_ARGS(utf8_head(str_of(args), MAX_CALL_BYTES)),
             strlen(args) > MAX_CALL_BYTES ? "[the rest is cut]" : "");
    if (ask_small_model(session, "opinion", &text))
        utf8_add_excerpt(&line, buf_str(&text), MAX_OPINION_BYTES);
    if (line.len)
        host_tell(session_top(session)->workspace.host, "opinion",
                  json_object("call", json_string(id), "text", json_take_text(&line)));
}

void opinion_start(const struct call *call) {
    if (json_get_bool(call->workspace->settings.values, "approval_opinion") &&
        session_of(call->workspace)->model)
        fiber_start(give_opinion, (void *)call);
}
