#include "tools/builtin.h"

#include "base/data.h"
#include "base/utf8.h"
#include "mcp/content.h"
#include "mcp/listing.h"
#include "mcp/request.h"
#include "shell/output.h"

enum {
    MAX_NAMES_BYTES = 2000
};

/* What the plan of a call to a lazy server has found. */
struct mcp_call {
    struct token name; /* of the tool as the rules know it */
    cJSON *params;
};

/* Definitions */

static struct token name_of(const struct mcp_lease *lease, const cJSON *tool) {
    return mcp_name_tool(&lease->stem, json_get_string(tool, "name"));
}

static bool is_read_only(const cJSON *tool) {
    return json_get_bool(json_get(tool, "annotations"), "readOnlyHint");
}

/* A tuple as draft 7 writes it, `items: [a, b]`, is invalid in the later JSON Schema that providers check. */
static void loosen_tuples(cJSON *schema) {
    json_each (child, schema)
        loosen_tuples(child);
    cJSON *items = json_get(schema, "items");
    if (!cJSON_IsArray(items) || !json_get(schema, "type"))
        return;
    json_set(schema, "items",
             json_first(items) ? json_object("anyOf", json_copy(items)) : cJSON_CreateObject());
    json_set(schema, "additionalItems", NULL);
}

static cJSON *definition_of(const struct mcp_lease *lease, const cJSON *tool) {
    const char *description = json_get_string(tool, "description");
    const cJSON *schema = json_get(tool, "inputSchema");
    cJSON *parameters =
        cJSON_IsObject(schema) ? json_copy(schema) : json_object("type", json_string("object"));
    json_set(parameters, "$schema", NULL);
    loosen_tuples(parameters);
    return json_object("name", json_string(name_of(lease, tool).text), "description",
                       json_string(description && *description ? description : json_get_string(tool, "name")),
                       "parameters", parameters);
}

/* No other stem starts the name, and the call was made from a toolset that has this one. */
static const struct mcp_lease *lease_of(const struct call *call) {
    const struct mcp_leases *leases = &call->workspace->mcp_leases;
    size_t i = 0;
    while (i + 1 < leases->len && !toolset_is_behind(call->name, leases->items[i]->stem.text))
        i++;
    return leases->items[i];
}

/* By our name for it, or else by the server's. */
static const cJSON *find_tool(const struct mcp_lease *lease, const char *name) {
    const cJSON *found = NULL;
    json_each (tool, mcp_lease_tools(lease)) {
        if (mcp_lease_offers(lease, tool) && streq(name_of(lease, tool).text, name))
            return tool;
        if (mcp_lease_offers(lease, tool) && streq(json_get_string(tool, "name"), name))
            found = tool;
    }
    return found;
}

/* Results */

static void keep_within_bounds(struct call *call) {
    if (call->result.len <= MAX_RESULT_BYTES && str_count(buf_str(&call->result), '\n') <= MAX_RESULT_LINES)
        return;
    const struct guard *guard = &call->workspace->guard;
    AUTO(output_release) struct output output = {.verbatim = true, .folder = guard->readable, .guard = guard};
    output_add(&output, buf_str(&call->result));
    buf_clear(&call->result);
    output_take(&output, &call->result);
}

/* Most servers repeat it as text, perhaps without the member `result` that wraps a plain value. */
static void add_structured(struct buf *out, const cJSON *result) {
    const cJSON *structured = json_get(result, "structuredContent"), *only = json_first(structured);
    const cJSON *wrapped = only && !only->next && streq(only->string, "result") ? only : structured;
    json_each (block, json_get(result, "content")) {
        AUTO_JSON cJSON *parsed = json_parse(str_of(json_get_string(block, "text")), NULL);
        if (cJSON_Compare(parsed, structured, true) || cJSON_Compare(parsed, wrapped, true) ||
            (only && !only->next && streq(only->valuestring, json_get_string(block, "text"))))
            return;
    }
    if (!structured || cJSON_IsNull(structured))
        return;
    buf_adds(out, out->len ? "\n" : "");
    json_write(out, structured);
}

static void add_instructions_once(struct call *call) {
    AUTO_BUF(text);
    mcp_lease_add_instructions(lease_of(call), &text);
    if (text.len && !call_was_told(call, buf_str(&text)))
        buf_add(&call->result, buf_str(&text));
}

static void add_result(struct call *call, const cJSON *result) {
    struct token image = {0};
    json_each (block, json_get(result, "content"))
        mcp_content_add(&call->result, block, &image);
    json_each (resource, json_get(result, "contents")) {
        AUTO_JSON cJSON *block = json_object("resource", json_copy(resource));
        mcp_content_add(&call->result, block, &image);
    }
    add_structured(&call->result, result);
    if (*image.text)
        json_set(call->attributes, "image", json_string(image.text));
    keep_within_bounds(call);
    if (call->tool != &tool_mcp_resource && !lease_of(call)->lazy)
        add_instructions_once(call);
    if (json_get_bool(result, "isError"))
        call_fail(call, "%s", call->result.len ? "" : "The tool failed, and did not say why.");
}

/* Calls */

static void on_progress(void *call, struct str line) {
    call_progress(call, line);
}

/* Takes `params`. The result lasts until the next wait; NULL means that the call has failed. */
static const cJSON *request(struct call *call, const struct mcp_lease *lease, const char *method,
                            cJSON *params) {
    struct mcp_request *sent = mcp_request_start(&(struct mcp_request_options){
        lease, call->workspace->host, method, params, method ? on_progress : NULL, call});
    const struct mcp_reply *reply = call_wait(call);
    if (!reply) {
        mcp_request_cancel(sent);
        reply = fiber_wait();
    }
    if (!reply->result)
        call_fail(call, "%s", reply->error.message);
    return reply->result;
}

static void call_server(struct call *call, const struct mcp_lease *lease, const char *method, cJSON *params) {
    const cJSON *result = request(call, lease, method, params);
    if (result)
        add_result(call, result);
}

static void set_alias(struct call *call, const cJSON *tool) {
    char *alias =
        xformat("mcp__%s__%s", lease_of(call)->subscription.server->name, json_get_text(tool, "name"));
    for (char *at = alias; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    string_replace(&call->action.alias, alias);
}

static bool describe(struct call *call, struct error *err) {
    const cJSON *tool = find_tool(lease_of(call), call->name);
    call_describe_external(call, !tool || is_read_only(tool));
    set_alias(call, tool);
    return tool || error_set(err, ERROR_FAILED, "the server no longer has that tool");
}

static cJSON *params_of(const cJSON *tool, cJSON *arguments) {
    return json_object("name", json_copy(json_get(tool, "name")), "arguments", arguments);
}

static void start(struct call *call) {
    call_server(call, lease_of(call), "tools/call",
                params_of(find_tool(lease_of(call), call->name), json_copy(call->args)));
}

static void release(struct call *call) {
    struct mcp_call *state = call->state;
    if (state)
        cJSON_Delete(state->params);
    free(state);
}

/* A lazy server. Only its list can tell what a call would do, so the guard first hears of a harmless one, and
 * decides once the plan has named the tool. */

static bool describe_lazy(struct call *call, struct error *err) {
    call_describe_external(call, true);
    return true;
}

static void add_tool_names(struct call *call, const struct mcp_lease *lease) {
    buf_adds(&call->result, "Tools:");
    json_each (tool, mcp_lease_tools(lease))
        if (mcp_lease_offers(lease, tool))
            buf_addf(&call->result, " %s", name_of(lease, tool).text);
    buf_addc(&call->result, '\n');
}

static void list_definitions(struct call *call, const struct mcp_lease *lease, const cJSON *listing) {
    add_tool_names(call, lease);
    if (json_get_string(listing, "instructions"))
        buf_addf(&call->result, "\n%s\n", json_get_string(listing, "instructions"));
    json_each (tool, mcp_lease_tools(lease)) {
        AUTO_JSON cJSON *definition = mcp_lease_offers(lease, tool) ? definition_of(lease, tool) : NULL;
        if (definition) {
            buf_addc(&call->result, '\n');
            json_write(&call->result, definition);
        }
    }
    keep_within_bounds(call);
}

/* Small models send an object as a string. NULL if it is neither. */
static cJSON *inner_arguments(const cJSON *given) {
    cJSON *arguments = !given || cJSON_IsNull(given) ? cJSON_CreateObject()
                       : cJSON_IsString(given)       ? json_parse(str_of(given->valuestring), NULL)
                                                     : json_copy(given);
    if (cJSON_IsObject(arguments))
        return arguments;
    cJSON_Delete(arguments);
    return NULL;
}

static const cJSON *stray_argument(const cJSON *args) {
    json_each (member, args)
        if (!is_one_of(member->string, "tool arguments"))
            return member;
    return NULL;
}

static void choose_tool(struct call *call, const struct mcp_lease *lease, const char *name,
                        const cJSON *given) {
    const cJSON *tool = find_tool(lease, name);
    cJSON *arguments = tool ? inner_arguments(given) : NULL;
    if (!tool) {
        add_tool_names(call, lease);
        call_fail(call, "There is no tool `%.80s`.", name);
    } else if (!arguments) {
        call_fail(call, "`arguments` must be an object.");
    } else {
        struct mcp_call *state = call->state =
            NEW(struct mcp_call, name_of(lease, tool), params_of(tool, arguments));
        call->action.tool = state->name.text;
        set_alias(call, tool);
        call->action.read_only = is_read_only(tool);
    }
}

static void plan_lazy(struct call *call) {
    const struct mcp_lease *lease = lease_of(call);
    const char *name = json_get_string(call->args, "tool");
    const cJSON *listing = request(call, lease, NULL, NULL);
    if (!listing)
        return;
    if (!streq(call->name, lease->stem.text))
        choose_tool(call, lease, call->name, call->args);
    else if (stray_argument(call->args))
        call_fail(call, "Put `%.80s` inside `arguments`.", stray_argument(call->args)->string);
    else if (name && *name)
        choose_tool(call, lease, name, json_get(call->args, "arguments"));
    else
        list_definitions(call, lease, listing);
}

static void start_lazy(struct call *call) {
    const struct mcp_call *state = call->state;
    if (state)
        call_server(call, lease_of(call), "tools/call", json_copy(state->params));
}

static const struct tool acting = {.describe = describe, .start = start};
static const struct tool reading = {.concurrent = true, .describe = describe, .start = start};
static const struct tool lazy = {
    .describe = describe_lazy, .plan = plan_lazy, .start = start_lazy, .release = release};

/* A resource */

/* A rule about all of a server's tools is about its resources too. */
static bool describe_resource(struct call *call, struct error *err) {
    call_describe_external(call, true);
    call->action.alias = xformat("mcp__%s__resource", json_get_text(call->args, "server"));
    return call->workspace->mcp_leases.host ||
           error_set(err, ERROR_FAILED, "only a real send reads a resource");
}

static void start_resource(struct call *call) {
    call_server(call,
                mcp_leases_find(&call->workspace->mcp_leases, str_of(json_get_string(call->args, "server"))),
                "resources/read", json_object("uri", json_copy(json_get(call->args, "uri"))));
}

const struct tool tool_mcp_resource = {
    .name = "mcp_resource", .describe = describe_resource, .start = start_resource};

/* The set */

void mcp_tools_add_instructions(struct buf *out, const struct workspace *workspace) {
    vec_each (lease, &workspace->mcp_leases) {
        bool offered = false;
        json_each (definition, (*lease)->lazy ? NULL : workspace->tools.definitions)
            offered |= toolset_is_behind(json_get_text(definition, "name"), (*lease)->stem.text);
        if (offered)
            mcp_lease_add_instructions(*lease, out);
    }
}

/* With the names of its tools, or the model could not know when to look. */
static cJSON *gateway_definition(const struct mcp_lease *lease) {
    const cJSON *pattern = data_json("tools/mcp.json");
    AUTO_BUF(description);
    AUTO_BUF(names);
    buf_add_replacing(&description, str_of(json_get_string(pattern, "description")), "{server}",
                      str_of(lease->subscription.server->name));
    json_each (tool, mcp_lease_first_tools(lease))
        if (mcp_lease_offers(lease, tool))
            buf_addf(&names, "%s %s", names.len ? "," : "Its tools:", json_get_text(tool, "name"));
    buf_adds(&description, names.len ? " " : "");
    utf8_add_excerpt(&description, buf_str(&names), MAX_NAMES_BYTES);
    return json_object("name", json_string(lease->stem.text), "description", json_string(description.data),
                       "parameters", json_copy(json_get(pattern, "parameters")));
}

void mcp_tools_add(struct toolset *set, const struct mcp_leases *leases) {
    vec_each (each, leases) {
        const struct mcp_lease *lease = *each;
        if (lease->lazy) {
            toolset_add_foreign(set, &lazy, gateway_definition(lease));
            set->offers.items[set->offers.len - 1].gateway = true;
            continue;
        }
        json_each (tool, mcp_lease_tools(lease))
            if (mcp_lease_offers(lease, tool) && !toolset_find(set, name_of(lease, tool).text))
                toolset_add_foreign(set, is_read_only(tool) ? &reading : &acting, definition_of(lease, tool));
    }
}
