/* Streamable HTTP: each message is a POST, answered by JSON or by a stream of events. The legacy era adds a
 * session, a stream for what the server sends unasked, and the resuming of a stream that has ended early. */
#include "io/http.h"

#include "base/file.h"
#include "guard/scrub.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "io/oauth.h"
#include "io/sse.h"
#include "mcp/connection.h"
#include "mcp/entry.h"
#include "mcp/protocol.h"

enum {
    DEFAULT_RETRY_MS = 1000,
    MAX_IDLE_RESUMES = 3,
    MAX_EXCHANGES = 200, /* beyond that, what a server asks of us goes unanswered */
    NOTIFY_TIMEOUT_MS = 30000,
    GOODBYE_TIMEOUT_MS = 500,
    MAX_COMPLAINT_BYTES = 300,
};

struct endpoint {
    struct mcp_transport transport;
    struct mcp_connection *connection;
    char *url, *session, *token;
    VEC(struct exchange *) exchanges;
    struct exchange *greeting; /* `notifications/initialized`, which nothing may overtake */
    bool called;               /* a tool was called */
};

/* One message and all that comes back for it; or, with no message, the stream of the server's own. */
struct exchange {
    struct endpoint *endpoint; /* NULL once it has ended */
    cJSON *message;
    char *session, *token; /* with which it was last sent */
    struct http *http;
    struct timer *pause;
    bool resuming, refreshed, redirected;
    int idle_resumes;
    struct sse sse;
    struct buf last_event;
};

static void exchange_start(struct endpoint *endpoint, const cJSON *message);

static bool is_method(const struct exchange *x, const char *method) {
    return streq(json_get_string(x->message, "method"), method);
}

/* NULL unless it carries a request. */
static const cJSON *request_id(const struct exchange *x) {
    return json_get(x->message, "method") ? json_get(x->message, "id") : NULL;
}

static bool is_modern(const cJSON *message) {
    return json_at(message, "params", "_meta", MCP_META("protocolVersion"));
}

/* Its fiber then stops waiting, and frees it. */
static void end(struct exchange *x) {
    vec_remove_item(&x->endpoint->exchanges, x);
    x->endpoint = NULL;
    timer_hurry(x->pause);
    http_cancel(x->http);
}

/* Ends it, and answers its request, if it has one, with `error`. Takes that. */
static void conclude(struct exchange *x, cJSON *error) {
    struct endpoint *endpoint = x->endpoint;
    AUTO_JSON cJSON *answer = json_object("id", json_copy(request_id(x)), "error", error);
    end(x);
    if (x == endpoint->greeting) {
        endpoint->greeting = NULL;
        vec_each (held, &endpoint->exchanges)
            timer_hurry((*held)->pause);
        exchange_start(endpoint, NULL);
    }
    if (request_id(x))
        rpc_receive(&endpoint->connection->rpc, answer);
}

static void fail(struct exchange *x, int code, const char *why) {
    conclude(x, json_object("code", json_number(code), "message", json_string(why)));
}

/* Receiving */

static void receive(struct exchange *x, struct str text) {
    struct endpoint *endpoint = x->endpoint;
    AUTO_JSON cJSON *message = endpoint ? json_parse(text, NULL) : NULL;
    if (!message)
        return;
    bool answers = request_id(x) && (json_get(message, "result") || json_get(message, "error")) &&
                   json_get_int(message, "id") == json_get_int(x->message, "id");
    if (answers) {
        http_abandon(x->http); /* rather than hang up, so that the connection can be used again */
        end(x);
    }
    rpc_receive(&endpoint->connection->rpc, message);
}

static void on_event(void *ctx, struct str type, struct str data) {
    if (!type.len || str_is(type, "message"))
        receive(ctx, data);
}

/* Whether the stream can go on after a pause. Asking for the rest of it runs nothing again. */
static bool can_resume(struct exchange *x) {
    bool advanced = x->sse.last_id.len && !str_equal(buf_str(&x->sse.last_id), buf_str(&x->last_event));
    x->idle_resumes = advanced ? 0 : x->idle_resumes + 1;
    if (advanced)
        buf_move(&x->last_event, &x->sse.last_id);
    return (!x->message || (request_id(x) && x->last_event.len && !is_modern(x->message))) &&
           x->idle_resumes <= MAX_IDLE_RESUMES;
}

static void take_body(struct exchange *x, const struct http_response *response) {
    struct str type = str_upto(str_of(http_header(response, "content-type")), strlen("text/event-stream"));
    bool is_stream = str_is_nocase(type, "text/event-stream");
    AUTO_BUF(body);
    if (response->status && is_method(x, "initialize") && !x->resuming)
        string_replace(&x->endpoint->session, xstrdup(http_header(response, "mcp-session-id")));
    while (x->http) { /* until it ends, or an answer has us abandon it */
        if (!is_stream)
            buf_add(&body, buf_str(&response->body));
        bool fits = is_stream ? sse_feed(&x->sse, buf_str(&response->body)) : body.len <= SSE_MAX_EVENT_BYTES;
        if (!fits && x->endpoint)
            fail(x, MCP_REJECTED, "its answer is larger than the limit of 32 MB");
        if (x->http)
            response = http_await_more();
    }
    if (!is_stream)
        receive(x, buf_str(&body));
    else if (!response->error.kind)
        sse_finish(&x->sse);
    if (x->endpoint && is_stream && can_resume(x)) {
        x->resuming = true;
        fiber_sleep(&x->pause, x->sse.retry_ms ? x->sse.retry_ms : DEFAULT_RETRY_MS);
    } else if (x->endpoint) {
        fail(x, MCP_UNREACHABLE,
             response->error.kind ? response->error.message : "its response held no answer");
    }
    sse_release(&x->sse);
}

/* Within the origin only, as from /mcp to /mcp/, so that the headers go to nobody else. */
static bool follow_redirect(struct exchange *x, const char *location) {
    AUTO_FREE char *origin = url_origin(x->endpoint->url);
    AUTO_FREE char *url = xformat("%s%s", *location == '/' ? origin : "", location);
    AUTO_FREE char *new_origin = url_origin(url);
    if (x->redirected || !streq(origin, new_origin))
        return false;
    x->redirected = true;
    string_replace(&x->endpoint->url, xstrdup(url));
    return true;
}

static bool has_own_credential(const cJSON *entry) {
    return cJSON_GetObjectItem(json_get(entry, "headers"), "authorization"); /* in any letter case */
}

/* Returns whether a login is what the server wants. */
static bool take_challenge(struct exchange *x, const struct http_response *response) {
    const cJSON *entry = x->endpoint->connection->server->entry;
    const char *challenge = http_header(response, "www-authenticate");
    AUTO_FREE char *error = mcp_challenge_get(challenge, "error");
    AUTO_FREE char *scope = mcp_challenge_get(challenge, "scope");
    bool needs_scope = response->status == 403 && streq(error, "insufficient_scope");
    if ((response->status != 401 && !needs_scope) || has_own_credential(entry))
        return false;
    if (x->token && !x->refreshed && !needs_scope) {
        x->refreshed = true;
        return true;
    }
    AUTO_FREE char *path = mcp_entry_scope_path(entry);
    if (scope && x->message)
        file_write(path, str_of(scope), PRIVATE_FILE, NULL);
    fail(x, MCP_NEEDS_LOGIN, needs_scope ? "needs a login with more rights" : "needs a login");
    return true;
}

/* The specification says 404, but many servers say 400. With that, only their words prove it. */
static void take_refusal(struct exchange *x, const struct http_response *response) {
    struct endpoint *endpoint = x->endpoint;
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    const char *words = json_get_string(json_get(answer, "error"), "message");
    bool is_reply = words && cJSON_IsNumber(json_get(answer, "id"));
    bool in_session = x->session && request_id(x);
    bool expired =
        in_session && (response->status == 404 ||
                       (response->status == 400 && strcasestr(buf_cstr(&response->body), "session")));
    bool suspect = in_session && response->status == 400 && !is_reply;
    if ((expired || suspect) && streq(x->session, endpoint->session)) {
        string_replace(&endpoint->session, NULL);
        mcp_connection_expire(endpoint->connection);
    }
    if (!x->endpoint)
        return;
    AUTO_BUF(why);
    buf_addf(&why, "it answered HTTP %d%s", response->status, words ? ": " : "");
    scrub_add_excerpt(&why, NULL, str_of(words), MAX_COMPLAINT_BYTES);
    if (x->resuming || response->status >= 500)
        fail(x, MCP_UNREACHABLE, why.data);
    else if (expired)
        fail(x, MCP_SESSION_EXPIRED, why.data);
    else if (is_reply || (words && is_modern(x->message)))
        conclude(x, json_copy(json_get(answer, "error")));
    else
        fail(x, MCP_REJECTED, why.data);
}

/* Sending */

static void add_common_headers(const struct endpoint *endpoint, struct strings *headers) {
    AUTO_FREE char *bearer = endpoint->token ? xformat("Bearer %s", endpoint->token) : NULL;
    json_each (header, json_get(endpoint->connection->server->entry, "headers"))
        http_set_header(headers, header->string, header->valuestring);
    if (bearer)
        http_set_header(headers, "Authorization", bearer);
    if (endpoint->session)
        http_set_header(headers, "Mcp-Session-Id", endpoint->session);
    if (endpoint->connection->legacy_version)
        http_set_header(headers, "MCP-Protocol-Version", endpoint->connection->legacy_version);
}

static const struct http_response *transmit(struct exchange *x) {
    struct endpoint *endpoint = x->endpoint;
    AUTO_STRINGS(headers);
    AUTO_BUF(body);
    string_replace(&endpoint->token, xstrdup(x->token));
    string_replace(&x->session, xstrdup(endpoint->session));
    add_common_headers(endpoint, &headers);
    http_set_header(&headers, "Accept", "application/json, text/event-stream");
    if (x->message && !x->resuming) {
        json_write(&body, x->message);
        http_set_header(&headers, "Content-Type", "application/json");
    } else if (x->last_event.len) {
        http_set_header(&headers, "Last-Event-ID", x->last_event.data);
    }
    if (is_modern(x->message))
        mcp_headers_mirror(&headers, x->message, json_get(endpoint->connection->server->listing, "tools"));
    return http_await(&x->http, (struct http_options){
                                    endpoint->url, .headers = &headers, .body = body.len ? &body : NULL,
                                    .timeout_ms = x->message && !request_id(x) ? NOTIFY_TIMEOUT_MS : 0,
                                    .at_most_once = body.len && is_method(x, "tools/call"), .streams = true});
}

/* With a dead login the message goes without a token: the server may not need one for it. */
static void take_token(struct exchange *x) {
    const cJSON *entry = x->endpoint->connection->server->entry;
    AUTO_FREE char *path = mcp_entry_token_path(entry);
    struct error err = {0};
    if (has_own_credential(entry))
        return;
    string_replace(&x->token, oauth_token(path, x->refreshed && !x->resuming ? x->token : NULL, &err));
    if (x->token || err.kind == ERROR_SETUP)
        return;
    fiber_yield(); /* an answer must not come before its request has returned */
    if (x->endpoint)
        fail(x, MCP_UNREACHABLE, err.message);
}

static void take_response(struct exchange *x, const struct http_response *response) {
    const char *location = http_header(response, "location");
    bool moved = location && (response->status == 307 || response->status == 308);
    if (!x->endpoint)
        return;
    if (!response->status || http_is_success(response))
        take_body(x, response);
    else if (!(moved && follow_redirect(x, location)) && !take_challenge(x, response))
        take_refusal(x, response);
}

/* Whatever leaves an exchange open has it sent again: a redirect, a new token, a stream to resume. */
static void run_exchange(void *ctx) {
    struct exchange *x = ctx;
    if (x->endpoint->greeting && x->endpoint->greeting != x)
        fiber_sleep(&x->pause, UINT64_MAX);
    while (x->endpoint) {
        take_token(x);
        if (x->endpoint)
            take_response(x, transmit(x));
    }
    cJSON_Delete(x->message);
    buf_release(&x->last_event);
    free(x->session);
    free(x->token);
    free(x);
}

static void exchange_start(struct endpoint *endpoint, const cJSON *message) {
    struct exchange *x = NEW(struct exchange, .endpoint = endpoint, .message = json_copy(message));
    x->sse = (struct sse){.on_event = on_event, .ctx = x};
    vec_push(&endpoint->exchanges, x);
    if (is_method(x, "notifications/initialized") && !endpoint->greeting)
        endpoint->greeting = x;
    fiber_start(run_exchange, x);
}

static void send_message(struct mcp_transport *transport, const cJSON *message) {
    struct endpoint *endpoint = CONTAINER_OF(transport, struct endpoint, transport);
    const char *method = json_get_string(message, "method");
    bool cancels = streq(method, "notifications/cancelled");
    if (!method && endpoint->exchanges.len >= MAX_EXCHANGES)
        return;
    endpoint->called |= streq(method, "tools/call");
    for (size_t i = cancels ? endpoint->exchanges.len : 0; i-- > 0;)
        if (cJSON_Compare(request_id(endpoint->exchanges.items[i]), json_at(message, "params", "requestId"),
                          true))
            end(endpoint->exchanges.items[i]);
    if (!cancels || endpoint->connection->legacy_version) /* in the modern era, to hang up says it all */
        exchange_start(endpoint, message);
}

static void on_goodbye(void *ctx, struct http_response *response) {
}

/* A session in which nothing was done is not worth a wait at exit; the server lets it expire. */
static void end_session(const struct endpoint *endpoint) {
    AUTO_STRINGS(headers);
    add_common_headers(endpoint, &headers);
    struct http *goodbye = http_start(&(struct http_options){.url = endpoint->url,
                                                             .method = "DELETE",
                                                             .headers = &headers,
                                                             .timeout_ms = GOODBYE_TIMEOUT_MS,
                                                             .on_done = on_goodbye});
    if (!endpoint->called)
        http_abandon(goodbye);
}

static void close_endpoint(struct mcp_transport *transport) {
    struct endpoint *endpoint = CONTAINER_OF(transport, struct endpoint, transport);
    for (size_t i = endpoint->exchanges.len; i-- > 0;)
        end(endpoint->exchanges.items[i]);
    if (endpoint->session)
        end_session(endpoint);
    vec_release(&endpoint->exchanges);
    free(endpoint->url);
    free(endpoint->session);
    free(endpoint->token);
    free(endpoint);
}

struct mcp_transport *mcp_http_open(struct mcp_connection *connection) {
    return &NEW(struct endpoint, .transport = {send_message, close_endpoint}, .connection = connection,
                .url = xstrdup(json_get_string(connection->server->entry, "url")))
                ->transport;
}
