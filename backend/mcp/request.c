#include "mcp/request.h"

#include "base/utf8.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "mcp/connection.h"
#include "mcp/protocol.h"

enum {
    DEFAULT_TIMEOUT_S = 120,
    MAX_INPUT_ROUNDS = 20,
    MAX_OPEN_INPUTS = 20,
    MAX_PROGRESS_BYTES = 300,
};

/* A request for input, as the host's question and back */

/* An array of {value, label} for any of the ways to write an enumeration; or NULL. */
static cJSON *choices_of(const cJSON *schema) {
    cJSON *choices = cJSON_CreateArray();
    const cJSON *label = json_first(json_get(schema, "enumNames"));
    json_each (value, json_get(schema, "enum")) {
        json_push(choices,
                  json_object("value", json_copy(value), "label", json_string(cJSON_GetStringValue(label))));
        label = label ? label->next : NULL;
    }
    json_each (option, json_get(schema, json_get(schema, "oneOf") ? "oneOf" : "anyOf"))
        if (json_get_string(option, "const"))
            json_push(choices, json_object("value", json_copy(json_get(option, "const")), "label",
                                           json_string(json_get_string(option, "title"))));
    if (json_first(choices))
        return choices;
    cJSON_Delete(choices);
    return NULL;
}

static cJSON *number_of(const cJSON *schema, const char *key, const char *for_text, const char *for_list) {
    const char *const keys[] = {key, for_text, for_list};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (cJSON_IsNumber(json_get(schema, keys[i])))
            return json_copy(json_get(schema, keys[i]));
    return NULL;
}

static cJSON *field_of(const cJSON *property, const cJSON *required) {
    const char *title = json_get_string(property, "title"), *type = json_get_string(property, "type");
    const cJSON *preset = json_get(property, "default");
    return json_object("name", json_string(property->string), "label",
                       json_string(title ? title : property->string), "description",
                       json_string(json_get_string(property, "description")), "type",
                       json_string(type ? type : "string"), "required",
                       json_flag(json_has_string(required, property->string)), "default",
                       cJSON_IsNull(preset) ? NULL : json_copy(preset), "choices",
                       choices_of(streq(type, "array") ? json_get(property, "items") : property), "min",
                       number_of(property, "minimum", "minLength", "minItems"), "max",
                       number_of(property, "maximum", "maxLength", "maxItems"));
}

/* The host's question `input` for the parameters of `elicitation/create`; NULL if it cannot be put. */
static cJSON *question_of(const char *server, const cJSON *params) {
    const cJSON *schema = json_get(params, "requestedSchema"), *properties = json_get(schema, "properties");
    const char *url = streq(json_get_string(params, "mode"), "url") ? json_get_string(params, "url") : NULL;
    AUTO_FREE char *origin = url ? url_origin(url) : NULL;
    if (!json_get_string(params, "message") || (url && !origin))
        return NULL;
    cJSON *fields = cJSON_CreateArray();
    json_each (property, !url && cJSON_IsObject(properties) ? properties : NULL)
        json_push(fields, field_of(property, json_get(schema, "required")));
    return json_object("server", json_string(server), "message", json_copy(json_get(params, "message")),
                       "url", json_string(url), "fields", fields);
}

/* With nobody to ask, `answer` is NULL: a form that its defaults complete is then accepted, and anything
 * else, a bare confirmation too, is declined. */
static cJSON *result_of(const cJSON *question, const cJSON *answer) {
    AUTO_JSON cJSON *content = cJSON_CreateObject();
    bool complete = true;
    json_each (field, json_get(question, "fields")) {
        const char *name = json_get_string(field, "name");
        const cJSON *given = json_at(answer, "values", name);
        json_set(content, name, json_copy(given ? given : json_get(field, "default")));
        complete &= json_get(content, name) || !json_get_bool(field, "required");
    }
    bool accepted = complete && (answer ? json_get_bool(answer, "accepted") : json_first(content) != NULL);
    return json_object("action", json_string(accepted ? "accept" : "decline"), "content",
                       accepted && !json_get(question, "url") ? json_copy(content) : NULL);
}

struct input {
    struct mcp_request *request;
    cJSON *question;
    struct question *asked;
    char *key; /* modern: its name in `inputResponses` */
    cJSON *id; /* legacy: that of the server's request */
};

struct mcp_request {
    struct mcp_request_options options;
    struct mcp_subscription subscription;
    struct mcp_caller caller;
    struct timer *wait; /* whatever it may be waiting for hurries this */
    uint64_t heard_ms;
    bool repeated;
    VEC(struct input *) inputs;
    int input_rounds;
    struct mcp_reply reply;
    void *waiter;
};

static void fail(struct mcp_request *r, enum error_kind kind, const char *words) {
    AUTO_BUF(text);
    mcp_lease_describe(r->options.lease, words, &text);
    error_set(&r->reply.error, kind, "%s", text.data);
}

/* What the server sends on the way */

static void remove_input(struct mcp_request *r, struct input *input) {
    vec_remove_item(&r->inputs, input);
    host_withdraw(&input->asked);
    cJSON_Delete(input->question);
    cJSON_Delete(input->id);
    free(input->key);
    free(input);
    r->heard_ms = clock_ms();
    timer_hurry(r->wait);
}

static void tell_of_stand_in(const struct input *input, const cJSON *result) {
    AUTO_BUF(words);
    AUTO_BUF(text);
    buf_addf(&words, "asked for input, which %s: ",
             json_get(result, "content") ? "got its defaults" : "was declined as there is nobody to ask");
    utf8_add_excerpt(&words, str_of(json_get_string(input->question, "message")), MAX_PROGRESS_BYTES);
    mcp_lease_describe(input->request->options.lease, words.data, &text);
    host_notice(input->request->options.host, "warn", text.data);
}

static void deliver(struct mcp_request *r, const char *key, const cJSON *id, cJSON *result) {
    if (id)
        rpc_reply(&r->caller.connection->rpc, id, result);
    else
        json_set(json_get(r->options.params, "inputResponses"), key, result);
}

static void on_answer(void *ctx, const cJSON *answer) {
    struct input *input = ctx;
    struct mcp_request *r = input->request;
    cJSON *result = result_of(input->question, answer);
    if (!answer)
        tell_of_stand_in(input, result);
    deliver(r, input->key, input->id, result);
    remove_input(r, input);
}

static void ask(struct mcp_request *r, const cJSON *params, const char *key, const cJSON *id) {
    cJSON *question =
        r->inputs.len < MAX_OPEN_INPUTS ? question_of(r->subscription.server->name, params) : NULL;
    if (!question) {
        deliver(r, key, id, result_of(NULL, NULL));
        return;
    }
    struct input *input =
        NEW(struct input, .request = r, .question = question, .key = xstrdup(key), .id = json_copy(id));
    vec_push(&r->inputs, input);
    host_ask(r->options.host, &input->asked, "input", json_copy(question), on_answer, input);
}

static void show_progress(struct mcp_request *r, const cJSON *params) {
    AUTO_BUF(line);
    buf_addf(&line, "%g", json_get_number(params, "progress"));
    if (json_get_number(params, "total") > 0)
        buf_addf(&line, "/%g", json_get_number(params, "total"));
    buf_adds(&line, json_get_string(params, "message") ? " " : "");
    utf8_add_excerpt(&line, str_of(json_get_string(params, "message")), MAX_PROGRESS_BYTES);
    buf_addc(&line, '\n');
    r->heard_ms = clock_ms();
    if (r->options.on_progress)
        r->options.on_progress(r->options.ctx, buf_str(&line));
}

static void on_call(struct mcp_caller *caller, const char *method, const cJSON *params, const cJSON *id) {
    struct mcp_request *r = CONTAINER_OF(caller, struct mcp_request, caller);
    if (id)
        ask(r, params, NULL, id);
    else if (streq(method, "notifications/progress") &&
             json_get_int(params, "progressToken") == caller->progress_token)
        show_progress(r, params);
    else if (streq(method, "notifications/cancelled"))
        for (size_t i = r->inputs.len; i-- > 0;)
            if (cJSON_Compare(r->inputs.items[i]->id, json_get(params, "requestId"), true))
                remove_input(r, r->inputs.items[i]);
}

/* The answer. One that leaves neither a result nor an error has the request sent again. */

/* A modern server ends the request to ask, and gets it anew with the answers. */
static void gather_input(struct mcp_request *r, const cJSON *result) {
    const cJSON *wanted = json_get(result, "inputRequests");
    json_set_all(r->options.params, "requestState", json_copy(json_get(result, "requestState")),
                 "inputResponses", cJSON_IsObject(wanted) ? cJSON_CreateObject() : NULL);
    if (++r->input_rounds > MAX_INPUT_ROUNDS)
        fail(r, ERROR_FAILED, "keeps asking for input");
    json_each (each, cJSON_IsObject(wanted) ? wanted : NULL)
        if (!streq(json_get_string(each, "method"), "elicitation/create"))
            fail(r, ERROR_FAILED, "asks for sampling or roots, which this client does not offer");
        else if (!r->reply.error.kind)
            ask(r, json_get(each, "params"), each->string, NULL);
}

/* For a failure that counts against the server. If the connection is gone, that has been counted. */
static void fail_with_server(struct mcp_request *r, const struct error *err) {
    struct mcp_server *server = r->subscription.server;
    if (r->caller.connection == server->connection)
        mcp_server_note(server, err);
    AUTO_FREE char *words = xformat("failed: %s. The request may have taken effect.", err->message);
    fail(r, err->kind, err->kind == ERROR_SETUP ? server->problem.message : words);
}

static void take_error(struct mcp_request *r, const cJSON *error) {
    struct mcp_server *server = r->subscription.server;
    int64_t code = json_get_int(error, "code");
    struct error err;
    mcp_error_read(error, &err);
    if ((code == MCP_SESSION_EXPIRED || code == MCP_HEADER_MISMATCH) && !r->repeated) {
        if (code == MCP_HEADER_MISMATCH)
            mcp_connection_relist(r->caller.connection);
        r->repeated = true;
    } else if (code == MCP_UNREACHABLE || code == MCP_NEEDS_LOGIN ||
               r->caller.connection != server->connection) {
        fail_with_server(r, &err);
    } else {
        AUTO_FREE char *words = xformat("refused the request: %s", err.message);
        mcp_server_note(server, NULL);
        fail(r, ERROR_FAILED, words);
    }
}

static void on_response(void *caller, const cJSON *result, const cJSON *error) {
    struct mcp_request *r = CONTAINER_OF(caller, struct mcp_request, caller);
    while (r->inputs.len)
        remove_input(r, r->inputs.items[0]);
    timer_hurry(r->wait);
    if (error) {
        take_error(r, error);
    } else if (streq(json_get_string(result, "resultType"), "input_required")) {
        gather_input(r, result);
    } else {
        r->reply.result = json_copy(result);
        mcp_server_note(r->subscription.server, NULL);
    }
}

static bool is_over(const struct mcp_request *r) {
    return r->reply.result || r->reply.error.kind;
}

/* The time limit is on silence, and does not run while the user is being asked. */
static void await_answers(struct mcp_request *r) {
    const cJSON *entry = r->options.lease->entry;
    double timeout_s = json_get(entry, "timeout") ? json_get_number(entry, "timeout") : DEFAULT_TIMEOUT_S;
    uint64_t limit_ms = (uint64_t)(1000 * (timeout_s > 0 ? LESSER(timeout_s, 1e9) : 1e9));
    for (r->heard_ms = clock_ms(); !is_over(r) && (r->caller.connection || r->inputs.len);) {
        uint64_t silent_ms = r->inputs.len ? 0 : clock_ms() - r->heard_ms;
        struct error err;
        if (silent_ms <= limit_ms) {
            fiber_sleep(&r->wait, limit_ms - silent_ms + 1);
            continue;
        }
        error_set(&err, ERROR_FAILED, "it said nothing for %g seconds, its `timeout`", timeout_s);
        fail_with_server(r, &err);
    }
}

static void attempt(struct mcp_request *r) {
    struct mcp_server *server = r->subscription.server;
    mcp_server_start(server);
    if (mcp_server_is_starting(server) && r->options.on_progress)
        r->options.on_progress(r->options.ctx, str_of("waiting for the server\n"));
    while (!is_over(r) && mcp_server_is_starting(server))
        fiber_sleep(&r->wait, UINT64_MAX);
    if (is_over(r))
        return;
    if (!mcp_server_is_ready(server)) {
        fail(r, ERROR_FAILED, server->problem.message);
    } else if (r->options.method) {
        mcp_connection_request(server->connection, &r->caller, r->options.method,
                               json_copy(r->options.params));
        await_answers(r);
    } else {
        r->reply.result = json_copy(server->listing);
    }
}

/* Tells the server that nothing more is to come of it. */
static void hang_up(struct mcp_request *r) {
    while (r->inputs.len) {
        struct input *input = r->inputs.items[0];
        if (input->id)
            deliver(r, NULL, input->id, json_object("action", json_string("cancel")));
        remove_input(r, input);
    }
    mcp_connection_cancel(&r->caller);
    timer_hurry(r->wait);
}

static void run(void *ctx) {
    struct mcp_request *r = ctx;
    while (!is_over(r))
        attempt(r);
    hang_up(r);
    fiber_yield();
    mcp_unsubscribe(&r->subscription);
    fiber_pass(r->waiter, &r->reply);
    vec_release(&r->inputs);
    cJSON_Delete(r->options.params);
    cJSON_Delete(r->reply.result);
    free(r);
}

static void on_change(void *subscription) {
    timer_hurry(CONTAINER_OF(subscription, struct mcp_request, subscription)->wait);
}

struct mcp_request *mcp_request_start(const struct mcp_request_options *options) {
    const struct mcp_server *server = options->lease->subscription.server;
    struct mcp_request *r = NEW(struct mcp_request, .options = *options, .waiter = fiber_self(),
                                .caller = {.on_response = on_response, .on_call = on_call});
    mcp_subscribe(&r->subscription, server->entry, server->root, on_change);
    fiber_start(run, r);
    return r;
}

void mcp_request_cancel(void *request) {
    struct mcp_request *r = request;
    if (is_over(r))
        return;
    fail(r, ERROR_CANCELLED,
         r->caller.connection ? "was told to stop. The request may have taken effect."
                              : "was not waited for.");
    hang_up(r);
}
