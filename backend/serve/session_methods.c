/* The methods that are about one session, and need no task. */
#include "agent/agent.h"
#include "agent/mention.h"
#include "agent/prepare.h"
#include "base/file.h"
#include "base/path.h"
#include "config/frontmatter.h"
#include "serve/methods.h"
#include "session/aside.h"
#include "session/usage.h"
#include "shell/shell.h"

/* Whether the session is still open, and no task has begun in it. */
static bool is_idle(const struct exchange *exchange) {
    return exchange->buffer->session && !exchange->buffer->session->task;
}

/* Gets ready what a send will need, while the user types. */
static cJSON *open_session(struct exchange *exchange, struct session *session) {
    struct error err = {0};
    if (session->task)
        return NULL;
    asides_abandon(session, "title"); /* it would be written into the mere head of the text */
    bool loaded = exchange_load(exchange, session, "head", &err);
    AUTO_PROJECT *prepared = loaded ? project_prepare(session->user_cwd) : NULL;
    if (!is_idle(exchange))
        return NULL;
    if (prepared && session_configure(session, &err)) {
        detach_visit(exchange->buffer);
        session_discover_model(session);
        if (!is_idle(exchange))
            return NULL;
        session_choose_model(session, &err);
    }
    session_tell(session, session_state(session, err.kind ? &err : NULL));
    if (!err.kind) {
        completion_warm_up(session->model);
        mcp_leases_start(&session->workspace.mcp_leases, session->workspace.host);
    }
    return NULL;
}

/* A sandbox costs more than all the rest of opening, and a session that is only read needs none. */
static cJSON *warm_up(struct exchange *exchange, struct session *session) {
    if (session->model && !session->task)
        shell_warm_up(&session->workspace);
    return NULL;
}

/* The first task enters a session in the store. Before that, only a file that is named for its id can be
 * entered: any other gets a new id each time it is opened. */
static cJSON *note_saved(struct exchange *exchange, struct session *session) {
    const struct workspace *workspace = &session->workspace;
    AUTO(store_release) struct store store = {0};
    if (workspace->store.id && !session->task && !file_exists(workspace->store.audit_path) &&
        text_starts(path_name(session->path), workspace->store.id)) {
        store_init(&store, workspace->store.id);
        json_set_all(store.meta, "path", json_string(session->path), "root",
                     json_string(workspace->guard.root), "title",
                     json_string(exchange_string(exchange, "title")));
        store_save(&store, NULL);
    }
    return NULL;
}

static cJSON *close_session(struct exchange *exchange, struct session *session) {
    exchange->closes = true;
    return NULL;
}

static cJSON *choose_mode(struct exchange *exchange, struct session *session) {
    enum approval_mode mode;
    if (!approval_mode_parse(exchange_string(exchange, "mode"), &mode, &exchange->error))
        return NULL;
    session_choose_mode(session, mode);
    detach_forward(exchange->buffer, "session/mode", exchange->params);
    if (session->workspace.guard.mode != mode)
        host_warn(&exchange->buffer->host, "The session's frontmatter narrows the approval mode");
    session_tell_mode(session);
    return NULL;
}

static cJSON *stop(struct exchange *exchange) {
    struct buffer *buffer = editor_find(exchange->editor, json_get_int(exchange->params, "session"));
    if (buffer && !detach_forward(buffer, "turn/stop", NULL))
        task_cancel(buffer->session);
    return NULL;
}

static void check_signatures(void *snapshot) {
    snapshot_check_signatures(snapshot);
}

/* Its problems, with those that only the assets and the files can show. */
static cJSON *find_problems(struct exchange *exchange, struct snapshot *snapshot) {
    struct document *document = &snapshot->document;
    size_t own = document->problems.len;
    if (snapshot->conversation.has_assets)
        fiber_work(check_signatures, snapshot);
    if (exchange->buffer->session && exchange->buffer->session->workspace.cwd)
        mentions_find(exchange->buffer->session, document, NULL, document);
    cJSON *problems = snapshot_problems(snapshot);
    while (document->problems.len > own)
        free(document->problems.items[--document->problems.len].message);
    return problems;
}

/* An idle session takes the document, and lends its last parse, of which most may still hold. A task that
 * runs, or begins meanwhile, has its own. */
static cJSON *check(struct exchange *exchange, struct session *session) {
    AUTO(snapshot_release) struct snapshot own = {0};
    struct transcript aside = {0};
    struct error setup = {0};
    if (session->task ? !transcript_load(&aside, str_of(exchange_string(exchange, "text")), &exchange->error)
                      : !exchange_load(exchange, session, "text", &exchange->error)) {
        buf_release(&aside.text);
        return NULL;
    }
    if (!session->task) {
        own = session->snapshot;
        session->snapshot = (struct snapshot){0};
    }
    snapshot_take(&own, buf_str(session->task ? &aside.text : &session->transcript.text));
    buf_release(&aside.text);
    if (!session->task && session_refresh(session, &setup))
        session_discover_model(session);
    cJSON *result = json_object("problems", find_problems(exchange, &own), "state", cJSON_CreateObject());
    if (!exchange->buffer->session)
        return result;
    const struct document *document = session->task ? &own.document : &session->snapshot.document;
    if (!session->task) {
        detach_visit(exchange->buffer);
        snapshot_release(&session->snapshot);
        session->snapshot = own;
        session->transcript.is_parsed = false;
        own = (struct snapshot){0};
    }
    if (!session->task && session->workspace.project) {
        branches_catch_up(session);
        json_set(result, "branches", branches_state(session));
        if (!setup.kind)
            session_choose_model(session, &setup);
    }
    json_set(result, "state", session_state(session, setup.kind ? &setup : NULL));
    if (json_get_bool(exchange->params, "entries"))
        json_set(result, "context",
                 context_entries(session, document, prepare_system_bytes(session, document)));
    return result;
}

/* For what only looks at a session. While a task runs, that has the newer text. */
static bool get_ready(struct exchange *exchange, struct session *session) {
    if (session->task)
        return session->workspace.project ||
               error_set(&exchange->error, ERROR_FAILED, "this session is busy");
    return exchange_load(exchange, session, "text", &exchange->error) &&
           session_refresh(session, &exchange->error);
}

static cJSON *list_tools(struct exchange *exchange, struct session *session) {
    AUTO_JSON cJSON *frontmatter =
        frontmatter_parse(frontmatter_split(str_of(exchange_string(exchange, "text"))).yaml);
    AUTO(toolset_release) struct toolset set = {0};
    json_set(session->choices, "editor_tools", json_copy(json_get(exchange->params, "tools")));
    if (!session->workspace.project && !get_ready(exchange, session))
        return NULL;
    session_list_tools(session, frontmatter, &set);
    cJSON *names = cJSON_CreateArray();
    json_each (definition, set.definitions)
        json_push(names, json_copy(json_get(definition, "name")));
    return names;
}

/* A send writes into its text, and one may be running, so this gets a dry session of its own. */
static cJSON *show_request(struct exchange *exchange, struct session *session) {
    AUTO_TASK(task, session_new(&exchange->buffer->host, &tool_subagent, true));
    AUTO_BUF(indented);
    json_update(task.session->choices, session->choices);
    if (exchange_load(exchange, task.session, "text", &task.error))
        turn_run(&task, (struct branch_point){0});
    task_end(&task);
    session_close(task.session);
    exchange->error = task.error;
    AUTO_JSON cJSON *body = json_parse(buf_str(&task.reply), NULL);
    json_write_pretty(&indented, body);
    return json_object("url", json_copy(json_get(task.details, "url")), "body", json_take_text(&indented));
}

static cJSON *set_key(struct exchange *exchange, struct session *session) {
    struct transcript transcript = {.host = &exchange->buffer->host};
    if (transcript_load(&transcript, str_of(exchange_string(exchange, "text")), &exchange->error))
        transcript_set(&transcript, exchange_string(exchange, "key"), exchange_string(exchange, "value"));
    buf_release(&transcript.text);
    return json_object("status", json_string(status_name(STATUS_COMPLETED)));
}

static cJSON *list_branches(struct exchange *exchange, struct session *session) {
    return get_ready(exchange, session) ? branch_list(session) : NULL;
}

static cJSON *show_branch(struct exchange *exchange, struct session *session) {
    AUTO_BUF(text);
    if (session->workspace.project)
        branch_show(session, exchange_string(exchange, "id"), &text, &exchange->error);
    else
        error_set(&exchange->error, ERROR_FAILED, "list the branches first");
    return json_object("text", json_str(str_trim(buf_str(&text))));
}

const struct method session_methods[] = {
    {"session/open", .answer_for = open_session},
    {"session/typing", .answer_for = warm_up},
    {"session/saved", .answer_for = note_saved},
    {"session/close", .answer_for = close_session},
    {"session/detach", .answer_for = detach_request},
    {"session/mode", .answer_for = choose_mode},
    {"session/check", .answer_for = check},
    {"session/request", .answer_for = show_request},
    {"session/tools", .answer_for = list_tools},
    {"session/set", .answer_for = set_key},
    {"branch/list", .answer_for = list_branches},
    {"branch/show", .answer_for = show_branch},
    {"turn/stop", .answer = stop},
    {0},
};
