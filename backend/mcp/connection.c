#include "mcp/connection.h"

#include "base/version.h"
#include "guard/scrub.h"
#include "io/fiber.h"
#include "mcp/listing.h"
#include "mcp/protocol.h"

enum {
    SILENCE_MS = 750,
    READY_TIMEOUT_MS = 60000, /* a package manager may have to download the server first */
    MAX_PAGES = 200,
    MAX_ERROR_BYTES = 800,
};

bool mcp_error_read(const cJSON *error, struct error *err) {
    int64_t code = json_get_int(error, "code");
    AUTO_BUF(words);
    scrub_add_excerpt(&words, NULL, str_of(json_get_string(error, "message")), MAX_ERROR_BYTES);
    if (!words.len)
        buf_addf(&words, "error %lld", (long long)code);
    return error_set(err, code == MCP_NEEDS_LOGIN ? ERROR_SETUP : ERROR_FAILED, "%s", words.data);
}

void mcp_connection_close(struct mcp_connection *c, const char *why) {
    if (!c)
        return;
    error_set(&c->failure, ERROR_FAILED, "%s", why);
    c->transport->close(c->transport);
    c->server->connection = NULL;
    c->server = NULL;
    timer_hurry(c->wait);
}

void mcp_connection_lose(struct mcp_connection *c, struct error why) {
    struct mcp_server *server = c->server;
    bool may_have_choked = c->probe.awaited && !c->legacy_version && !server->legacy;
    mcp_connection_close(c, why.message);
    if (may_have_choked) { /* on the probe, as some legacy servers do */
        server->legacy = true;
        mcp_connection_open(server);
    } else {
        mcp_server_note_loss(server, &why);
    }
}

void mcp_connection_relist(struct mcp_connection *c) {
    c->stale = true;
    c->ready = false;
    timer_hurry(c->wait);
}

void mcp_connection_expire(struct mcp_connection *c) {
    if (!c->ready) { /* or we would greet it for ever */
        mcp_connection_lose(c, (struct error){ERROR_FAILED, "it forgot its session"});
        return;
    }
    string_replace(&c->legacy_version, NULL);
    mcp_connection_relist(c);
}

/* Our own requests */

static cJSON *client_info(void) {
    return json_object("name", json_string("agent.nvim"), "version", json_string(AGENT_VERSION));
}

static cJSON *capabilities(void) {
    return json_object("elicitation", json_object("form", cJSON_CreateObject(), "url", cJSON_CreateObject()));
}

static cJSON *modern_meta(void) {
    return json_object(MCP_META("protocolVersion"), json_string(MCP_MODERN_VERSION), MCP_META("clientInfo"),
                       client_info(), MCP_META("clientCapabilities"), capabilities());
}

static void forget(struct mcp_answer *answer) {
    cJSON_Delete(answer->result);
    cJSON_Delete(answer->error);
}

static void on_answer(void *ctx, const cJSON *result, const cJSON *error) {
    struct mcp_answer *answer = ctx;
    if (!answer)
        return;
    forget(answer);
    *answer = (struct mcp_answer){answer->connection, .result = json_copy(result), .error = json_copy(error)};
    timer_hurry(answer->connection->wait);
}

static void ask(struct mcp_connection *c, struct mcp_answer *answer, const char *method, cJSON *params) {
    if (answer) {
        forget(answer);
        *answer = (struct mcp_answer){c, .awaited = true};
    }
    json_set(params, "_meta", c->modern || answer == &c->probe ? modern_meta() : NULL);
    rpc_request(&c->rpc, method, params, on_answer, answer);
}

/* Waits for the answer, but no longer than `patience_ms`. False if the connection is closed, or out of time.
 */
static bool await(struct mcp_connection *c, const struct mcp_answer *answer, uint64_t patience_ms) {
    uint64_t until_ms = LESSER(c->deadline_ms, clock_ms() + patience_ms);
    for (uint64_t now_ms; c->server && answer->awaited && (now_ms = clock_ms()) < until_ms;)
        fiber_sleep(&c->wait, until_ms - now_ms);
    if (c->server && answer->awaited && until_ms == c->deadline_ms)
        return error_set(&c->failure, ERROR_FAILED, "it was not ready within %d seconds",
                         READY_TIMEOUT_MS / 1000);
    return c->server;
}

static const cJSON *introduction(const struct mcp_connection *c) {
    return c->modern ? c->probe.result : c->greeting.result;
}

static const cJSON *capability(const struct mcp_connection *c, const char *name) {
    return json_at(introduction(c), "capabilities", name);
}

/* Which era. The remembered one is tried first, and then the other. Silence after the probe may mean a legacy
 * server or a slow start, so both may be under way at once; a successful `initialize` then counts. */

static void listen_for_changes(struct mcp_connection *c) {
    AUTO_JSON cJSON *wanted =
        json_object("toolsListChanged", json_flag(json_get_bool(capability(c, "tools"), "listChanged")),
                    "promptsListChanged", json_flag(json_get_bool(capability(c, "prompts"), "listChanged")));
    if (json_first(wanted))
        ask(c, NULL, "subscriptions/listen", json_object("notifications", json_copy(wanted)));
}

static bool await_probe(struct mcp_connection *c, uint64_t patience_ms) {
    if (!await(c, &c->probe, patience_ms))
        return false;
    if (json_get_int(c->probe.error, "code") == MCP_UNSUPPORTED_VERSION &&
        json_has_string(json_at(c->probe.error, "data", "supported"), MCP_MODERN_VERSION)) {
        ask(c, &c->probe, "server/discover", cJSON_CreateObject());
        if (!await(c, &c->probe, patience_ms))
            return false;
    }
    c->modern = json_has_string(json_get(c->probe.result, "supportedVersions"), MCP_MODERN_VERSION);
    if (c->modern)
        listen_for_changes(c);
    return json_get_int(c->probe.error, "code") != MCP_NEEDS_LOGIN ||
           mcp_error_read(c->probe.error, &c->failure);
}

static bool agree_on_legacy(struct mcp_connection *c) {
    const char *version = json_get_text(c->greeting.result, "protocolVersion");
    AUTO_STRINGS(known);
    strings_add(&known, MCP_LEGACY_VERSIONS);
    if (!strings_has(&known, version))
        return error_set(&c->failure, ERROR_FAILED, "it speaks the unknown protocol version \"%.20s\"",
                         version);
    c->legacy_version = xstrdup(version);
    rpc_notify(&c->rpc, "notifications/initialized", NULL);
    return true;
}

static bool greet(struct mcp_connection *c) {
    bool probes_first = !c->server->legacy;
    if (probes_first) {
        ask(c, &c->probe, "server/discover", cJSON_CreateObject());
        if (!await_probe(c, json_get(c->server->entry, "command") ? SILENCE_MS : READY_TIMEOUT_MS) ||
            c->modern)
            return c->modern;
    }
    ask(c, &c->greeting, "initialize",
        json_object("protocolVersion", json_string(MCP_NEWEST_LEGACY_VERSION), "capabilities", capabilities(),
                    "clientInfo", client_info()));
    if (!await(c, &c->greeting, READY_TIMEOUT_MS))
        return false;
    if (c->greeting.result)
        return agree_on_legacy(c);
    mcp_error_read(c->greeting.error, &c->failure);
    if (c->failure.kind == ERROR_SETUP)
        return false;
    if (!probes_first)
        ask(c, &c->probe, "server/discover", cJSON_CreateObject());
    return await_probe(c, READY_TIMEOUT_MS) && c->modern;
}

/* The listing */

/* Tools are asked for even if they were not declared, as some servers forget to. The rest can be done
 * without, and resources are only for completion, so their first page will do. */
static bool read_list(struct mcp_connection *c, cJSON *listing, const char *kind) {
    AUTO_FREE char *method = xformat("%s/list", kind);
    bool of_tools = streq(kind, "tools");
    const char *cursor = NULL;
    json_set(listing, kind, cJSON_CreateArray());
    if (!of_tools && !capability(c, kind))
        return true;
    for (int pages = 0; pages < MAX_PAGES; pages++) {
        ask(c, &c->page, method, json_object("cursor", json_string(cursor)));
        if (!await(c, &c->page, READY_TIMEOUT_MS))
            return false;
        if (c->page.error && of_tools &&
            (capability(c, kind) || json_get_int(c->page.error, "code") == MCP_NEEDS_LOGIN))
            return mcp_error_read(c->page.error, &c->failure);
        json_each (item, json_get(c->page.result, kind))
            json_push(json_get(listing, kind), json_copy(item));
        cursor = json_get_text(c->page.result, "nextCursor");
        if (!*cursor || streq(kind, "resources"))
            return true;
    }
    return error_set(&c->failure, ERROR_FAILED, "its lists are longer than the limit of %d pages", MAX_PAGES);
}

static bool read_listing(struct mcp_connection *c) {
    AUTO_JSON cJSON *listing =
        json_object("instructions", json_string(json_get_string(introduction(c), "instructions")), "legacy",
                    json_bool(!c->modern));
    c->stale = false;
    if (!read_list(c, listing, "tools") || !read_list(c, listing, "prompts") ||
        !read_list(c, listing, "resources"))
        return false;
    mcp_listing_sort(listing, c->modern && json_get(c->server->entry, "url"));
    c->ready = !c->stale;
    mcp_server_note_listing(c->server, listing);
    return true;
}

static void live(void *ctx) {
    struct mcp_connection *c = ctx;
    while (c->server) {
        c->deadline_ms = clock_ms() + READY_TIMEOUT_MS;
        if (!((c->modern || c->legacy_version || greet(c)) && read_listing(c)) && c->server)
            mcp_connection_lose(c, c->failure);
        while (c->server && c->ready)
            fiber_sleep(&c->wait, UINT64_MAX);
    }
    rpc_release(&c->rpc, c->failure.message);
    forget(&c->probe);
    forget(&c->greeting);
    forget(&c->page);
    vec_release(&c->callers);
    free(c->legacy_version);
    free(c);
}

/* Requests */

static void on_caller_answered(void *ctx, const cJSON *result, const cJSON *error) {
    struct mcp_caller *caller = ctx;
    vec_remove_item(&caller->connection->callers, caller);
    caller->on_response(caller, result, error);
    caller->connection = NULL;
}

void mcp_connection_request(struct mcp_connection *c, struct mcp_caller *caller, const char *method,
                            cJSON *params) {
    cJSON *meta = c->modern ? modern_meta() : cJSON_CreateObject();
    caller->connection = c;
    caller->progress_token = c->rpc.last_id + 1;
    json_set(meta, "progressToken", json_number((double)caller->progress_token));
    json_set(params, "_meta", meta);
    vec_push(&c->callers, caller);
    rpc_request(&c->rpc, method, params, on_caller_answered, caller);
}

void mcp_connection_cancel(struct mcp_caller *caller) {
    if (!caller->connection)
        return;
    vec_remove_item(&caller->connection->callers, caller);
    rpc_cancel(&caller->connection->rpc, caller);
    caller->connection = NULL;
}

/* What the server sends unasked */

/* A legacy request for input does not say which call it belongs to, so the latest one gets it. */
static void on_call(struct rpc *rpc, const char *method, const cJSON *params, const cJSON *id) {
    struct mcp_connection *c = CONTAINER_OF(rpc, struct mcp_connection, rpc);
    struct mcp_caller *latest = c->callers.len ? c->callers.items[c->callers.len - 1] : NULL;
    if (!c->server)
        return;
    if (is_one_of(method, "notifications/tools/list_changed notifications/prompts/list_changed"))
        mcp_connection_relist(c);
    if (!id)
        vec_each (caller, &c->callers)
            (*caller)->on_call(*caller, method, params, NULL);
    else if (streq(method, "ping"))
        rpc_reply(rpc, id, cJSON_CreateObject());
    else if (!streq(method, "elicitation/create"))
        rpc_reply_error(rpc, id, RPC_METHOD_NOT_FOUND, "this client has no such method");
    else if (latest)
        latest->on_call(latest, method, params, id);
    else
        rpc_reply(rpc, id, json_object("action", json_string("decline")));
}

static void send_message(struct rpc *rpc, const cJSON *message) {
    struct mcp_connection *c = CONTAINER_OF(rpc, struct mcp_connection, rpc);
    if (c->server)
        c->transport->send(c->transport, message);
}

void mcp_connection_open(struct mcp_server *server) {
    struct mcp_connection *c =
        NEW(struct mcp_connection, .rpc = {.send = send_message, .on_call = on_call}, .server = server);
    c->transport = (json_get(server->entry, "url") ? mcp_http_open : mcp_stdio_open)(c);
    server->connection = c;
    fiber_start(live, c);
}
