#include "tools/builtin.h"

static bool editor_tool_describe(struct call *call, struct error *err) {
    const cJSON *definition = toolset_find(&call->workspace->tools, call->name)->definition;
    json_each (required, json_at(definition, "parameters", "required"))
        if (required->valuestring && (!json_get(call->args, required->valuestring) ||
                                      cJSON_IsNull(json_get(call->args, required->valuestring))))
            return error_set(err, ERROR_FAILED, "`%s` is required", required->valuestring);
    call_describe_external(call, json_get_bool(definition, "read_only"));
    return true;
}

static void editor_tool_start(struct call *call) {
    const cJSON *answer = call_ask(
        call, "tool/call", json_object("name", json_string(call->name), "args", json_copy(call->args)), 0);
    if (!answer && call->workspace->stopping)
        call_fail(call, "Stopped before it finished.");
    else if (!answer)
        call_fail(call, "%s works only in the editor that registered it.", call->name);
    else if (json_get(answer, "error"))
        call_fail(call, "%s failed: %s", call->name, json_get_string(answer, "error"));
    else
        buf_adds(&call->result, json_get_text(answer, "text"));
}

static const struct tool tool_of_editor = {
    .in_editor = true, .describe = editor_tool_describe, .start = editor_tool_start};

/* Lua's tables have no order, which would cost the provider's cache, and an empty one arrives as an array. */
static cJSON *canonical(const cJSON *node) {
    if (cJSON_IsArray(node) && (json_first(node) || !streq(node->string, "properties"))) {
        cJSON *array = cJSON_CreateArray();
        json_each (item, node)
            json_push(array, canonical(item));
        return array;
    }
    if (!cJSON_IsObject(node) && !cJSON_IsArray(node))
        return json_copy(node);
    AUTO_STRINGS(keys);
    json_each (member, node)
        strings_add(&keys, member->string);
    strings_sort(&keys);
    cJSON *object = cJSON_CreateObject();
    vec_each (key, &keys)
        json_set(object, *key, canonical(json_get(node, *key)));
    return object;
}

void editor_tools_add(struct toolset *set, const cJSON *registered, struct strings *warnings) {
    AUTO_JSON cJSON *tools = cJSON_IsObject(registered) ? canonical(registered) : NULL;
    json_each (tool, tools) {
        if (toolset_find(set, tool->string)) {
            strings_addf(warnings, "register_tool: the name `%s` is taken", tool->string);
            continue;
        }
        cJSON *definition =
            json_object("name", json_string(tool->string), "parameters",
                        json_object("type", json_string("object"), "properties", cJSON_CreateObject()));
        json_update(definition, tool);
        toolset_add_foreign(set, &tool_of_editor, definition);
    }
}
