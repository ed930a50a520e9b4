#include "report/timeline.h"

#include "base/data.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/version.h"

#define AGENT_NAME "nvim-agent"

enum {
    TRACE_ID_DIGITS = 32,
    SPAN_ID_DIGITS = 16,
    KIND_INTERNAL = 1,
    KIND_CLIENT = 3,
    STATUS_CODE_ERROR = 2
};

static void add_attribute(cJSON *owner, const char *key, const char *kind, cJSON *value) {
    if (value)
        json_push(json_get(owner, "attributes"),
                  json_object("key", json_string(key), "value", json_object(kind, value)));
}

static void add_string(cJSON *owner, const char *key, const char *text) {
    add_attribute(owner, key, "stringValue", str_of(text).len ? json_string(text) : NULL);
}

/* 64-bit integers are written as strings. */
static void add_integer(cJSON *span, const char *key, const cJSON *object, const char *member) {
    if (json_get(object, member))
        add_attribute(span, key, "intValue", json_stringf("%lld", (long long)json_get_int(object, member)));
}

static cJSON *nanoseconds(double ms) {
    return json_stringf("%.0f000000", GREATER(ms, 1));
}

static void set_operation(cJSON *span, const char *operation, const char *object) {
    json_set(span, "name", json_stringf("%s%s%s", operation, *object ? " " : "", object));
    add_string(span, "gen_ai.operation.name", operation);
}

static const char *conventional_provider(const char *name) {
    return streq(name, "google") ? "gcp.gemini" : streq(name, "mistral") ? "mistral_ai" : name;
}

/* Returns the model's id. llama.cpp names a model by its file, whose folder is left out. */
static const char *add_model(cJSON *span, const cJSON *step) {
    const char *name = json_get_text(step, "model");
    AUTO_FREE char *provider = str_dup((struct str){name, strcspn(name, "/")});
    const char *id = str_from(str_of(name), strlen(provider) + 1).data;
    id = *id == '/' || str_ends(str_of(id), ".gguf") ? path_name(id) : id;
    add_string(span, "gen_ai.provider.name", conventional_provider(provider));
    add_string(span, "gen_ai.request.model", id);
    return id;
}

static void describe_request(cJSON *span, const cJSON *step) {
    const cJSON *usage = json_get(step, "usage");
    set_operation(span, "chat", add_model(span, step));
    json_set(span, "kind", json_number(KIND_CLIENT));
    add_integer(span, "gen_ai.usage.input_tokens", usage, "input");
    add_integer(span, "gen_ai.usage.cache_read.input_tokens", usage, "cached");
    add_integer(span, "gen_ai.usage.output_tokens", usage, "output");
    add_integer(span, "http.response.status_code", json_get_int(step, "status") ? step : NULL, "status");
    add_integer(span, "nvim_agent.attempt", step, "attempt");
    add_string(span, "nvim_agent.purpose", json_get_string(step, "purpose"));
    add_attribute(span, "nvim_agent.cost_usd", "doubleValue", json_copy(json_get(usage, "cost")));
}

/* The name in a call that never ran is whatever the model wrote, unless it is that of a tool of ours. */
static const char *tool_name(const cJSON *step) {
    AUTO_FREE char *file = xformat("tools/%s.json", json_get_text(step, "tool"));
    bool known = json_get(step, "ms") || json_get(step, "decision");
    for (const struct data_file *data = data_files; data->name && !known; data++)
        known = streq(data->name, file);
    return known ? json_get_text(step, "tool") : "unknown";
}

static void describe_call(cJSON *span, const cJSON *step) {
    set_operation(span, "execute_tool", tool_name(step));
    add_string(span, "gen_ai.tool.name", tool_name(step));
    add_string(span, "nvim_agent.decision", json_get_string(step, "decision"));
    add_integer(span, "nvim_agent.waited_ms", step, "waited_ms");
}

static void set_ids(cJSON *span, const cJSON *step, const char *session_id) {
    const char *turn = json_get_string(step, "turn");
    AUTO_FREE char *own =
        xformat("%s %.0f %.0f", session_id, json_get_number(step, "seq"), json_get_number(step, "time"));
    struct token trace = hash_hex(str_of(turn ? turn : own), TRACE_ID_DIGITS + SPAN_ID_DIGITS);
    struct str root = str_from(str_of(trace.text), TRACE_ID_DIGITS);
    bool is_root = !turn || step_is(step, "turn");
    json_set(span, "traceId", json_str(str_upto(str_of(trace.text), TRACE_ID_DIGITS)));
    json_set(span, "spanId",
             is_root ? json_str(root) : json_string(hash_hex(str_of(own), SPAN_ID_DIGITS).text));
    json_set(span, "parentSpanId", is_root ? NULL : json_str(root));
}

static double end_ms(const cJSON *step) {
    return json_get_number(step, "time") + json_get_number(step, "waited_ms") + json_get_number(step, "ms");
}

/* A turn that was killed has no duration of its own. */
static double last_sign_of_life_ms(const cJSON *turn) {
    double end = end_ms(turn);
    for (const cJSON *step = turn->next; step && !step_is(step, "turn"); step = step->next)
        if (streq(json_get_string(step, "turn"), json_get_string(turn, "turn")))
            end = GREATER(end, end_ms(step));
    return end;
}

cJSON *span_of_step(const cJSON *step, const char *session_id) {
    if (!is_one_of(json_get_text(step, "type"), "turn request call"))
        return NULL;
    cJSON *span = json_object("kind", json_number(KIND_INTERNAL), "attributes", cJSON_CreateArray());
    const char *outcome = json_get_text(step, "outcome");
    if (step_is(step, "turn")) {
        set_operation(span, "invoke_agent", AGENT_NAME);
        add_string(span, "gen_ai.agent.name", AGENT_NAME);
        add_model(span, step);
    } else if (step_is(step, "request")) {
        describe_request(span, step);
    } else {
        describe_call(span, step);
    }
    set_ids(span, step, session_id);
    json_set(span, "startTimeUnixNano", nanoseconds(json_get_number(step, "time")));
    json_set(span, "endTimeUnixNano",
             nanoseconds(step_is(step, "turn") ? last_sign_of_life_ms(step) : end_ms(step)));
    add_string(span, "gen_ai.conversation.id", session_id);
    if (!streq(outcome, "ok") && !streq(outcome, "completed")) {
        add_string(span, "error.type", outcome);
        json_set(span, "status", json_object("code", json_number(STATUS_CODE_ERROR)));
    }
    return span;
}

static cJSON *list_of_one(cJSON *item) {
    cJSON *list = cJSON_CreateArray();
    json_push(list, item);
    return list;
}

cJSON *spans_request(cJSON *spans) {
    cJSON *resource = json_object("attributes", cJSON_CreateArray());
    cJSON *scope = json_object("name", json_string(AGENT_NAME), "version", json_string(AGENT_VERSION));
    add_string(resource, "service.name", AGENT_NAME);
    add_string(resource, "service.version", AGENT_VERSION);
    cJSON *scoped = list_of_one(json_object("scope", scope, "spans", spans));
    return json_object("resourceSpans", list_of_one(json_object("resource", resource, "scopeSpans", scoped)));
}
