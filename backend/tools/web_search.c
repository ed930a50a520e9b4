/* An engine is a row of data/web-search.json, under the user's settings. `get` has the parameters of a GET;
 * without it the request is Exa's POST. `group` is the member that holds `results`, if they are not at the
 * top. */
#include "base/data.h"
#include "base/utf8.h"
#include "io/http_url.h"
#include "web/download.h"

enum {
    MAX_RESULTS = 8,
    MAX_TITLE_BYTES = 200,
    MAX_SNIPPET_BYTES = 600,
    MAX_QUERY_BYTES = 2000
};

static void add_result(struct buf *out, const cJSON *result, const cJSON *snippet) {
    AUTO_BUF(text);
    buf_add(&text, str_of(cJSON_GetStringValue(snippet)));
    json_each (highlight, snippet)
        buf_addf(&text, "%s%s", text.len ? " … " : "", str_of(cJSON_GetStringValue(highlight)).data);
    buf_adds(out, out->len ? "\n\n" : "");
    utf8_add_excerpt(out, str_of(json_get_string(result, "title")), MAX_TITLE_BYTES);
    buf_addf(out, "\n%s%s", json_get_string(result, "url"), text.len ? "\n" : "");
    utf8_add_excerpt(out, buf_str(&text), MAX_SNIPPET_BYTES);
}

static void add_results(struct call *call, const cJSON *engine, const struct http_response *response) {
    const char *name = json_get_string(engine, "engine"), *group = json_get_string(engine, "group");
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    int count = 0;
    if (response->error.kind) {
        call_fail(call, "%s", response->error.message);
    } else if (!http_is_success(response)) {
        download_add_status(&call->result, name, response);
        call_fail(call, "%s", response->status == 403 ? json_get_text(engine, "if_forbidden") : "");
    } else if (!cJSON_IsObject(answer)) {
        call_fail(call, "The answer of %s is not JSON. The user should check `web_search.url`.", name);
    } else {
        json_each (result, json_get(group ? json_get(answer, group) : answer, "results"))
            if (json_get_string(result, "url") && count++ < MAX_RESULTS)
                add_result(&call->result, result, json_get(result, json_get_string(engine, "snippet")));
        buf_adds(&call->result, count ? "" : "No results.");
    }
}

/* The user's `url` may already end in the engine's path. */
static void add_request(struct buf *url, struct buf *body, const cJSON *engine, const char *query) {
    const char *path = json_get_string(engine, "path");
    buf_add(url, str_without_end(str_without_end(str_of(json_get_string(engine, "url")), "/"), path));
    buf_adds(url, path);
    if (json_get(engine, "get")) {
        buf_addf(url, "?%s", json_get_string(engine, "get"));
        form_add(url, "q", query);
        return;
    }
    AUTO_JSON cJSON *json = json_object("query", json_string(query), "numResults", json_number(MAX_RESULTS),
                                        "contents", json_object("highlights", json_bool(true)));
    json_write(body, json);
}

static void search_start(struct call *call) {
    const cJSON *settings = json_get(call->workspace->guard.settings->values, "web_search");
    const char *name = json_get_string(settings, "engine");
    name = name ? name : "searxng"; /* which a URL alone means */
    AUTO_JSON cJSON *engine = json_copy(json_get(data_json("web-search.json"), name));
    json_set(engine, "engine", json_string(name));
    for (const char *const *key = (const char *[]){"url", "api_key_env", NULL}; *key; key++)
        if (json_get_string(settings, *key))
            json_set(engine, *key, json_copy(json_get(settings, *key)));
    const char *variable = json_get_string(engine, "api_key_env");
    struct str key = str_trim(str_of(variable ? getenv(variable) : NULL));
    if (!json_get(engine, "url") || (variable && !key.len)) {
        call_fail(call, "To search with %s, the user must set %s.", name,
                  json_get(engine, "url") ? variable : "`web_search.url`");
        return;
    }
    AUTO_BUF(url);
    AUTO_BUF(body);
    AUTO_STRINGS(headers);
    add_request(&url, &body, engine, call->action.target);
    strings_add(&headers, "Accept: application/json", body.len ? "Content-Type: application/json" : NULL);
    if (key.len)
        strings_addf(&headers, "%s %.*s", json_get_string(engine, "key_header"), STR_ARGS(key));
    struct http_options options = {url.data, .headers = &headers, .body = body.len ? &body : NULL};
    add_results(call, engine, download_await(call, options));
}

static bool search_describe(struct call *call, struct error *err) {
    struct str query = str_trim(str_of(json_get_string(call->args, "query")));
    call->action.effect = EFFECT_SEARCH;
    call->action.target = str_dup(query);
    return (query.len && query.len <= MAX_QUERY_BYTES) ||
           error_set(err, ERROR_FAILED, "`query` must have 1 to %d bytes", MAX_QUERY_BYTES);
}

const struct tool tool_web_search = {
    .name = "web_search", .concurrent = true, .describe = search_describe, .start = search_start};
