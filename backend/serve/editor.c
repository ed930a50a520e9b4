/* The editor as a peer: its buffers are hosts, and its requests are exchanges. */
#include "agent/agent.h"
#include "base/path.h"
#include "serve/methods.h"

static struct buffer *buffer_of(struct host *host) {
    return CONTAINER_OF(host, struct buffer, host);
}

static cJSON *addressed(const struct buffer *buffer, cJSON *params) {
    json_set(params, "session", json_number((double)buffer->number));
    return params;
}

/* Comes before every other message about the buffer, so that they keep their order. */
static void send_text(struct buffer *buffer) {
    if (buffer->unsent.len && buffer->session && buffer->rpc)
        rpc_notify(buffer->rpc, "append",
                   addressed(buffer, json_object("text", json_str(buf_str(&buffer->unsent)))));
    buf_release(&buffer->unsent);
}

static void on_frame(void *ctx) {
    struct buffer *buffer = ctx;
    buffer->frame = buffer->unsent.len ? timer_start(HOST_FRAME_MS, on_frame, buffer) : NULL;
    send_text(buffer);
}

static void tell(struct host *host, const char *event, cJSON *params) {
    struct buffer *buffer = buffer_of(host);
    send_text(buffer);
    if (detach_observe(buffer, event, params) && buffer->session && buffer->rpc)
        rpc_notify(buffer->rpc, event, addressed(buffer, params));
    else
        cJSON_Delete(params);
}

/* Each message wakes the editor, so text goes once a frame. After a quiet frame it goes at once. */
static void append(struct host *host, struct str text) {
    struct buffer *buffer = buffer_of(host);
    buf_add(&buffer->unsent, text);
    if (!buffer->frame)
        on_frame(buffer);
}

static void replace(struct host *host, const struct host_edit *edit) {
    tell(host, "replace",
         json_object("row", json_number((double)edit->row), "rows_after",
                     json_number((double)edit->rows_after), "old", json_str(edit->old), "new",
                     json_str(edit->new)));
}

/* An open question, kept so that it can be asked elsewhere. */
struct asked {
    struct buffer *buffer;
    struct question *question;
    char *topic;
    cJSON *params;
};

static void forget(struct asked *asked) {
    vec_remove_item(&asked->buffer->asked, asked);
    cJSON_Delete(asked->params);
    free(asked->topic);
    free(asked);
}

static void answer(struct asked *asked, cJSON *result) {
    host_answer(asked->question, result);
    forget(asked);
}

static void on_response(void *asked, const cJSON *result, const cJSON *error) {
    answer(asked, cJSON_IsNull(result) ? NULL : json_copy(result));
}

static void put(struct asked *asked) {
    struct buffer *buffer = asked->buffer;
    bool is_for_user = streq(asked->topic, "approve") || streq(asked->topic, "input");
    if (buffer->host.file && streq(asked->topic, "save"))
        answer(asked, session_file_save(buffer->host.file));
    else if (!buffer->session || (buffer->host.file && !is_for_user))
        answer(asked, NULL);
    else if (buffer->rpc)
        rpc_request(buffer->rpc, asked->topic, json_copy(asked->params), on_response, asked);
}

static void ask(struct host *host, struct question *question, const char *topic, cJSON *params) {
    struct buffer *buffer = buffer_of(host);
    struct asked *asked = NEW(struct asked, buffer, question, xstrdup(topic), addressed(buffer, params));
    vec_push(&buffer->asked, asked);
    send_text(buffer);
    put(asked);
}

static void withdraw(struct host *host, struct question *question) {
    struct buffer *buffer = buffer_of(host);
    vec_each (asked, &buffer->asked) {
        if ((*asked)->question != question)
            continue;
        if (buffer->rpc)
            rpc_cancel(buffer->rpc, *asked);
        forget(*asked);
        return;
    }
}

void buffer_redirect(struct buffer *buffer, struct rpc *rpc) {
    struct rpc *old = buffer->rpc;
    buffer->rpc = rpc;
    buf_release(&buffer->unsent);
    for (size_t left = buffer->asked.len; left > 0; left--) {
        struct asked *asked = buffer->asked.items[buffer->asked.len - left];
        if (old)
            rpc_cancel(old, asked);
        put(asked);
    }
}

struct buffer *editor_find(const struct editor *editor, int64_t number) {
    vec_each (buffer, &editor->buffers)
        if ((*buffer)->number == number)
            return *buffer;
    return NULL;
}

static struct buffer *editor_buffer(struct editor *editor, int64_t number) {
    static const struct host_ops ops = {append, replace, tell, ask, withdraw, NULL};
    struct buffer *buffer = editor_find(editor, number);
    if (!buffer) {
        buffer = NEW(struct buffer, .host.ops = &ops, .editor = editor, .number = number, .holders = 1,
                     .rpc = &editor->peer.rpc);
        buffer->session = session_new(&buffer->host, &tool_subagent, false);
        vec_push(&editor->buffers, buffer);
    }
    return buffer;
}

static void buffer_let_go(struct buffer *buffer) {
    if (--buffer->holders)
        return;
    timer_stop(&buffer->frame);
    buf_release(&buffer->unsent);
    vec_release(&buffer->asked);
    free(buffer);
}

void buffer_close(struct buffer *buffer) {
    struct editor *editor = buffer->editor;
    struct session *session = buffer->session;
    vec_remove_item(&editor->buffers, buffer);
    detach_unlink(buffer);
    if (detach_take_over(buffer))
        return;
    buffer->session = NULL;
    session_close(session);
    buffer_redirect(buffer, NULL);
    buffer_let_go(buffer);
}

const char *exchange_string(const struct exchange *exchange, const char *key) {
    return json_get_text(exchange->params, key);
}

size_t exchange_count(const struct exchange *exchange, const char *key) {
    return (size_t)GREATER(json_get_int(exchange->params, key), 0);
}

bool exchange_load(struct exchange *exchange, struct session *session, const char *text_key,
                   struct error *err) {
    AUTO_JSON cJSON *text = cJSON_DetachItemFromObjectCaseSensitive(exchange->params, text_key);
    json_set(session->choices, "editor_tools", json_copy(json_get(exchange->params, "tools")));
    cJSON_Delete(session->editor);
    session->editor = json_copy(json_get(exchange->params, "editor"));
    return session_load(session, exchange_string(exchange, "path"), exchange_string(exchange, "cwd"),
                        str_of(cJSON_GetStringValue(text)), err);
}

static const struct method *find_method(const char *name) {
    static const struct method *const tables[] = {session_methods, catalog_methods, draft_methods,
                                                  review_methods,  task_methods,    saved_methods};
    for (size_t i = 0; i < COUNT(tables); i++)
        for (const struct method *method = tables[i]; method->name; method++)
            if (streq(method->name, name))
                return method;
    return NULL;
}

static cJSON *run_task(const struct method *method, struct exchange *exchange, struct session *session) {
    if (session->task) {
        error_set(&exchange->error, ERROR_FAILED, "this session is busy; stop its turn first");
        return NULL;
    }
    AUTO_TASK(task, session);
    if (exchange_load(exchange, session, "text", &task.error))
        method->run(exchange, &task);
    task_end(&task);
    enum status status = task_status(&task) == STATUS_NEEDS_APPROVAL ? STATUS_FAILED : task_status(&task);
    cJSON *result =
        json_object("status", json_string(status_name(status)), "error", json_string(task_complaint(&task)),
                    "line", task.line ? json_number((double)task.line) : NULL);
    json_update(result, task.details);
    return result;
}

static cJSON *run_in_project(const struct method *method, struct exchange *exchange) {
    AUTO_FREE char *cwd = path_resolve(NULL, exchange_string(exchange, "cwd"));
    AUTO_PROJECT *project = project_open(cwd, &exchange->error);
    if (!project)
        return NULL;
    struct guard guard = project_guard(project, cwd);
    return method->answer_in(&guard);
}

static cJSON *run_method(const struct method *method, struct exchange *exchange) {
    if (method->answer)
        return method->answer(exchange);
    if (method->answer_in)
        return run_in_project(method, exchange);
    struct buffer *buffer = editor_buffer(exchange->editor, json_get_int(exchange->params, "session"));
    exchange->buffer = buffer;
    buffer->holders++;
    cJSON *result = method->run ? run_task(method, exchange, buffer->session)
                                : method->answer_for(exchange, buffer->session);
    send_text(buffer);
    if (exchange->closes && buffer->session)
        buffer_close(buffer);
    buffer_let_go(buffer);
    return result;
}

/* Borrowed until the fiber first waits. */
struct incoming {
    struct rpc *rpc;
    const struct method *method;
    const cJSON *params, *id;
};

static void serve_call(void *ctx) {
    struct incoming call = *(struct incoming *)ctx;
    AUTO_JSON cJSON *id = json_copy(call.id), *params = cJSON_CreateObject();
    struct exchange exchange = {CONTAINER_OF(call.rpc, struct editor, peer.rpc), .params = params};
    if (cJSON_IsObject(call.params)) { /* moved, as a copy of a long text would take much of a send */
        params->child = call.params->child;
        ((cJSON *)call.params)->child = NULL;
    }
    cJSON *result = run_method(call.method, &exchange);
    if (id && !exchange.error.kind)
        rpc_reply(call.rpc, id, result);
    else
        cJSON_Delete(result);
    if (id && exchange.error.kind)
        rpc_reply_error(call.rpc, id, RPC_FAILED, exchange.error.message);
}

static void on_call(struct rpc *rpc, const char *name, const cJSON *params, const cJSON *id) {
    const struct method *method = find_method(name);
    if (method && (method->answer || method->answer_in || cJSON_IsNumber(json_get(params, "session"))))
        fiber_start(serve_call, &(struct incoming){rpc, method, params, id});
    else if (id && method)
        rpc_reply_error(rpc, id, RPC_INVALID_PARAMS, "`session` must be a number");
    else if (id)
        rpc_reply_error(rpc, id, RPC_METHOD_NOT_FOUND, "there is no such method");
}

static void on_editor_gone(void *peer) {
    struct editor *editor = CONTAINER_OF(peer, struct editor, peer);
    while (editor->buffers.len)
        buffer_close(editor->buffers.items[0]);
    vec_release(&editor->buffers);
}

void methods_serve(void) {
    static struct editor editor = {.peer = {.rpc.on_call = on_call, .on_end = on_editor_gone}};
    editor.peer.rpc.takes_bare_text = true;
    stdio_peer_start(&editor.peer);
}
