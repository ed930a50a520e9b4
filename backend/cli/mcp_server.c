/* `nvim-agent mcp`: our tools for other agents, over stdio. A request is of the modern era if its `_meta`
 * names a version, so the server keeps no state about the handshake. */
#include "base/data.h"
#include "base/path.h"
#include "base/version.h"
#include "call/approval.h"
#include "call/dispatch.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "io/stdio_peer.h"
#include "mcp/protocol.h"
#include "shell/shell.h"
#include "store/asset.h"
#include "tools/builtin.h"

enum {
    ID_LEN = 12,
    CLOSING_MS = 1000,
    MAX_TOLD_BYTES = 4 << 20 /* past that, a folder's instructions are told again */
};

/* Its calls run one at a time, in the order given, with the settings, guard, sandbox and log of a model's. */
struct server {
    struct stdio_peer peer;
    struct host host;
    struct workspace workspace;
    struct token id;
    cJSON *choices;
    /* Of calls, {id, name, args}; and {seen}, the attributes of a read, which count only for the calls sent
     * after its answer. */
    cJSON *queue;
    cJSON *running; /* it has no `id` once it is cancelled */
    void *idle;     /* the fiber that runs the calls, while it waits for one */
    struct timer *closing;
    bool closed;

    /* What stands for the conversation, which only the client has: */
    struct conversation history;
    cJSON *seen; /* an array, which owns the history's attributes */
};

static const char *const legacy_versions[] = {MCP_LEGACY_VERSIONS};

static cJSON *server_info(void) {
    return json_object("name", json_string("nvim-agent"), "version", json_string(AGENT_VERSION));
}

static cJSON *modern_versions(void) {
    return cJSON_CreateStringArray((const char *const[]){MCP_MODERN_VERSION}, 1);
}

/* Takes `result`. What the modern era adds to each one is allowed in the legacy era too. */
static void reply(struct server *server, const cJSON *id, cJSON *result) {
    json_set_all(result, "resultType", json_string("complete"), "_meta",
                 json_object(MCP_META("serverInfo"), server_info()));
    rpc_reply(&server->peer.rpc, id, result);
}

/* The settings may change it at any time. */
static cJSON *uncached(cJSON *result) {
    json_set_all(result, "ttlMs", json_number(0), "cacheScope", json_string("private"));
    return result;
}

static cJSON *introduction(const char *key, cJSON *value) {
    return json_object(key, value, "capabilities", json_object("tools", cJSON_CreateObject()), "instructions",
                       json_str(str_trim(str_of(data_get("prompts/mcp_server.md")))));
}

static cJSON *initialized(const cJSON *params) {
    const char *version = MCP_NEWEST_LEGACY_VERSION;
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        if (streq(legacy_versions[i], json_get_string(params, "protocolVersion")))
            version = legacy_versions[i];
    cJSON *result = introduction("protocolVersion", json_string(version));
    json_set(result, "serverInfo", server_info());
    return result;
}

static cJSON *listing(const struct toolset *set) {
    cJSON *tools = cJSON_CreateArray();
    vec_each (offer, &set->offers) {
        bool only_reads = offer->tool->concurrent && !offer->tool->lasting;
        json_push(tools, json_object("name", json_string(offer->tool->name), "description",
                                     json_copy(json_get(offer->definition, "description")), "inputSchema",
                                     json_copy(json_get(offer->definition, "parameters")), "annotations",
                                     json_object("readOnlyHint", json_bool(only_reads))));
    }
    return json_object("tools", tools);
}

static cJSON *image_block(const char *asset) {
    AUTO_BUF(bytes);
    AUTO_BUF(encoded);
    if (!asset || !asset_get(asset, &bytes) || streq(asset_image_type(buf_str(&bytes)), PDF_TYPE))
        return NULL;
    base64_add(&encoded, buf_str(&bytes));
    return json_object("type", json_string("image"), "mimeType",
                       json_string(asset_image_type(buf_str(&bytes))), "data", json_str(buf_str(&encoded)));
}

static void answer(struct server *server, struct str text, const char *image, bool failed) {
    cJSON *content = cJSON_CreateArray();
    json_push(content, json_object("type", json_string("text"), "text", json_str(text)));
    json_push(content, image_block(image));
    reply(server, json_get(server->running, "id"),
          json_object("content", content, "isError", json_bool(failed)));
}

static bool configure(struct server *server, struct error *err) {
    struct workspace *workspace = &server->workspace;
    AUTO_FREE char *cwd = path_resolve(NULL, ".");
    AUTO_JSON cJSON *offered = json_string("read, write, edit, search, glob, bash, bash_output");
    struct project *project = project_open(cwd, err);
    if (!project)
        return false;
    if (!workspace_is_at(workspace, project, server->id.text))
        shell_close(workspace);
    workspace_enter(workspace, project, server->id.text, cwd, server->choices);
    toolset_reset(&workspace->tools);
    builtin_tools_add(&workspace->tools, &workspace->settings);
    toolset_narrow(&workspace->tools, json_get(workspace->settings.values, "tools"));
    toolset_narrow(&workspace->tools, offered);
    return true;
}

/* Takes `attributes`. */
static void remember(struct server *server, cJSON *attributes) {
    json_push(server->seen, attributes);
    conversation_add(&server->history, true, (struct part){PART_CALL, .attributes = attributes});
}

static void note_what_it_learns(struct server *server, const struct call_outcome *outcome) {
    struct buf *told = &server->history.system;
    if (!json_get(outcome->attributes, "seen"))
        return;
    if (!streq(json_get_string(server->running, "name"), tool_read.name)) {
        remember(server, json_copy(outcome->attributes));
        return;
    }
    json_push(server->queue, json_object("seen", json_copy(outcome->attributes)));
    if (told->len > MAX_TOLD_BYTES)
        buf_clear(told);
    buf_add(told, buf_str(&outcome->result));
}

static void run_call(struct server *server, const char *name, const cJSON *args) {
    struct workspace *workspace = &server->workspace;
    struct error err = {0};
    AUTO_OUTCOME(outcome);
    if (!configure(server, &err) || !workspace_open_store(workspace, NULL, "MCP client", &err)) {
        answer(server, str_of(err.message), NULL, true);
        return;
    }
    while (approval_untrusted(workspace))
        approval_settle_trust(workspace, CONSENT_UNAVAILABLE);
    workspace_warn_once(workspace, &workspace->settings.warnings);
    workspace_set_history(workspace, &server->history);
    workspace->stopping = false;
    dispatch_run(workspace, random_id(ID_LEN).text, name, args, &outcome);
    if (!json_get(server->running, "id"))
        return;
    note_what_it_learns(server, &outcome);
    answer(server, buf_str(&outcome.result), json_get_string(outcome.attributes, "image"), outcome.failed);
}

/* Returns when the client is gone, and no call is left. */
static void run_calls(struct server *server) {
    while (!server->closed || json_first(server->queue)) {
        AUTO_JSON cJSON *next = server->running = cJSON_DetachItemFromArray(server->queue, 0);
        if (json_get(next, "seen")) {
            remember(server, json_copy(json_get(next, "seen")));
        } else if (next) {
            run_call(server, json_get_string(next, "name"), json_get(next, "args"));
        } else {
            server->idle = fiber_self();
            fiber_wait();
        }
        server->running = NULL;
    }
}

static void wake(struct server *server) {
    void *idle = server->idle;
    server->idle = NULL;
    if (idle)
        fiber_wake(idle);
}

static void cancel_call(struct server *server, const cJSON *id) {
    if (cJSON_Compare(json_get(server->running, "id"), id, true)) {
        json_set(server->running, "id", NULL);
        dispatch_stop(&server->workspace);
    }
    for (cJSON *each = json_first(server->queue), *next; each; each = next) {
        next = each->next;
        if (cJSON_Compare(json_get(each, "id"), id, true))
            cJSON_Delete(cJSON_DetachItemViaPointer(server->queue, each));
    }
}

static void call_tool(struct server *server, const cJSON *id, const cJSON *params) {
    const char *name = json_get_string(params, "name");
    const cJSON *args = json_get(params, "arguments");
    if (!toolset_find(&server->workspace.tools, name))
        rpc_reply_error(&server->peer.rpc, id, RPC_INVALID_PARAMS, "there is no such tool");
    else if (args && !cJSON_IsNull(args) && !cJSON_IsObject(args))
        rpc_reply_error(&server->peer.rpc, id, RPC_INVALID_PARAMS, "`arguments` must be an object");
    else
        json_push(server->queue, json_object("id", json_copy(id), "name", json_string(name), "args",
                                             cJSON_IsObject(args) ? json_copy(args) : cJSON_CreateObject()));
    wake(server);
}

static void refuse_version(struct rpc *rpc, const cJSON *id, const cJSON *version) {
    cJSON *error = json_object("code", json_number(MCP_UNSUPPORTED_VERSION), "message",
                               json_string("that version of the protocol is not supported"), "data",
                               json_object("supported", modern_versions(), "requested", json_copy(version)));
    AUTO_JSON cJSON *message =
        json_object("jsonrpc", json_string("2.0"), "id", json_copy(id), "error", error);
    rpc->send(rpc, message);
}

static void on_call(struct rpc *rpc, const char *method, const cJSON *params, const cJSON *id) {
    struct server *server = CONTAINER_OF(rpc, struct server, peer.rpc);
    const cJSON *version = json_at(params, "_meta", MCP_META("protocolVersion"));
    if (streq(method, "notifications/cancelled"))
        cancel_call(server, json_get(params, "requestId"));
    if (!id)
        return;
    if (version && !streq(cJSON_GetStringValue(version), MCP_MODERN_VERSION))
        refuse_version(rpc, id, version);
    else if (streq(method, "server/discover"))
        reply(server, id, uncached(introduction("supportedVersions", modern_versions())));
    else if (streq(method, "initialize"))
        rpc_reply(rpc, id, initialized(params));
    else if (streq(method, "ping"))
        rpc_reply(rpc, id, cJSON_CreateObject());
    else if (streq(method, "tools/list"))
        reply(server, id, uncached(listing(&server->workspace.tools)));
    else if (streq(method, "tools/call"))
        call_tool(server, id, params);
    else
        rpc_reply_error(rpc, id, RPC_METHOD_NOT_FOUND, "there is no such method");
}

static void stop_all(void *ctx) {
    struct server *server = ctx;
    while (json_first(server->queue))
        cJSON_DeleteItemFromArray(server->queue, 0);
    dispatch_stop(&server->workspace);
}

/* The calls that are left get a moment to end. */
static void on_client_gone(void *peer) {
    struct server *server = CONTAINER_OF(peer, struct server, peer);
    server->closed = true;
    timer_set(&server->closing, CLOSING_MS, stop_all, server);
    wake(server);
}

static void tell(struct host *host, const char *event, cJSON *params) {
    if (streq(event, "notice"))
        console_warn(json_get_string(params, "text"));
    cJSON_Delete(params);
}

static void ask(struct host *host, struct question *question, const char *topic, cJSON *params) {
    cJSON_Delete(params);
    host_answer(question, NULL);
}

int command_mcp(int argc, char **argv) {
    static const struct host_ops ops = {.tell = tell, .ask = ask}; /* no document, and no question waits */
    static struct server server = {.peer = {.rpc.on_call = on_call, .on_end = on_client_gone},
                                   .host = {.ops = &ops},
                                   .workspace.host = &server.host};
    struct error err = {0};
    const char *mode = NULL;
    if (options_parse(argc, argv, NULL, {"approval", .value = &mode}) ||
        (mode && !is_one_of(mode, "read-only auto")))
        return command_usage("mcp");
    server.queue = cJSON_CreateArray();
    server.id = random_id(ID_LEN);
    server.choices = json_object("approval", json_string(mode));
    server.seen = cJSON_CreateArray();
    if (!configure(&server, &err))
        return command_fail(&err);
    stdio_peer_start(&server.peer);
    run_calls(&server);
    timer_stop(&server.closing);
    shell_close(&server.workspace);
    workspace_release(&server.workspace);
    return EXIT_COMPLETED;
}
