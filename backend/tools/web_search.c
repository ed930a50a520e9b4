#include "base/utf8.h"
#include "io/http_url.h"
#include "web/download.h"

enum {
    MAX_RESULTS = 8,
    MAX_TITLE_BYTES = 200,
    MAX_SNIPPET_BYTES = 600,
    MAX_QUERY_BYTES = 2000
};

struct engine {
    const char *name, *url, *path;
    const char *key_env, *key_header, *key_prefix;
    const char *parameters; /* of a GET; NULL for Exa's POST */
    const char *group;      /* the member that holds `results`, if it is not at the top */
    const char *snippet;
    const char *if_forbidden;
};

static const struct engine engines[] = {
    {.name = "searxng",
     .path = "/search",
     .key_header = "Authorization",
     .key_prefix = "Bearer ",
     .parameters = "format=json",
     .snippet = "content",
     .if_forbidden = "SearXNG must have `json` among its `search.formats`."},
    {.name = "exa",
     .url = "https://api.exa.ai",
     .path = "/search",
     .key_env = "EXA_API_KEY",
     .key_header = "x-api-key",
     .snippet = "highlights"},
    {.name = "brave",
     .url = "https://api.search.brave.com",
     .path = "/res/v1/web/search",
     .key_env = "BRAVE_API_KEY",
     .key_header = "X-Subscription-Token",
     .parameters = "text_decorations=false",
     .group = "web",
     .snippet = "description"},
};

static const char *setting(const struct call *call, const char *key, const char *otherwise) {
    const char *value = json_get_string(json_get(call->workspace->guard.settings->values, "web_search"), key);
    return value ? value : otherwise;
}

/* A URL alone means SearXNG. */
static const struct engine *engine_of(const struct call *call) {
    for (size_t i = 0; i < COUNT(engines); i++)
        if (streq(setting(call, "engine", NULL), engines[i].name))
            return &engines[i];
    return engines;
}

static void add_result(struct buf *out, const cJSON *result, const cJSON *snippet) {
    AUTO_BUF(text);
    buf_add(&text, str_of(cJSON_GetStringValue(snippet)));
    json_each (highlight, snippet)
        buf_addf(&text, "%s%s", text.len ? " … " : "", str_of(cJSON_GetStringValue(highlight)).data);
    for (char *at = text.data; at && (at = strchr(at, '\n'));)
        *at = ' ';
    buf_adds(out, out->len ? "\n\n" : "");
    utf8_add_excerpt(out, str_of(json_get_string(result, "title")), MAX_TITLE_BYTES);
    buf_addf(out, "\n%s%s", json_get_string(result, "url"), text.len ? "\n" : "");
    utf8_add_excerpt(out, buf_str(&text), MAX_SNIPPET_BYTES);
}

static void finish_with_results(struct call *call, const struct engine *engine, const cJSON *answer) {
    int count = 0;
    json_each (result, json_get(engine->group ? json_get(answer, engine->group) : answer, "results"))
        if (json_get_string(result, "url") && count++ < MAX_RESULTS)
            add_result(&call->result, result, json_get(result, engine->snippet));
    if (!count)
        buf_adds(&call->result, "No results.");
}

static void finish_with_response(struct call *call, const struct engine *engine,
                                 const struct http_response *response) {
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    if (response->error.kind) {
        call_fail(call, "%s", response->error.message);
    } else if (!http_is_success(response)) {
        download_add_status(&call->result, engine->name, response);
        call_fail(call, "%s", str_of(response->status == 403 ? engine->if_forbidden : NULL).data);
    } else if (!cJSON_IsObject(answer)) {
        call_fail(call, "The answer of %s is not JSON. The user should check `web_search.url`.",
                  engine->name);
    } else {
        finish_with_results(call, engine, answer);
    }
}

/* `base` may already end in the engine's path. */
static void add_request(struct buf *url, struct buf *body, const struct engine *engine, struct str base,
                        const char *query) {
    buf_add(url, str_without_end(base, "/"));
    if (!str_ends(buf_str(url), engine->path))
        buf_adds(url, engine->path);
    if (engine->parameters) {
        buf_addf(url, "?%s", engine->parameters);
        form_add(url, "q", query);
        return;
    }
    AUTO_JSON cJSON *json = json_object("query", json_string(query), "numResults", json_number(MAX_RESULTS),
                                        "contents", json_object("highlights", json_bool(true)));
    json_write(body, json);
}

static void search_start(struct call *call) {
    const struct engine *engine = engine_of(call);
    const char *base = setting(call, "url", engine->url);
    const char *key_env = setting(call, "api_key_env", engine->key_env);
    struct str key = str_trim(str_of(key_env ? getenv(key_env) : NULL));
    if (!base || (key_env && !key.len)) {
        call_fail(call, "To search with %s, the user must set %s.", engine->name,
                  base ? key_env : "`web_search.url`");
        return;
    }
    AUTO_BUF(url);
    AUTO_BUF(body);
    AUTO(strings_release) struct strings headers = {0};
    add_request(&url, &body, engine, str_of(base), call->action.target);
    strings_add(&headers, "Accept: application/json", body.len ? "Content-Type: application/json" : NULL);
    if (key.len)
        strings_take(&headers, xformat("%s: %s%.*s", engine->key_header, str_of(engine->key_prefix).data,
                                       STR_ARGS(key)));
    struct http_options options = {url.data, .headers = &headers, .body = body.len ? &body : NULL};
    finish_with_response(call, engine, download_await(call, options));
}

static bool search_describe(struct call *call, struct error *err) {
    struct str query = str_trim(str_of(json_get_string(call->args, "query")));
    call->action.effect = EFFECT_SEARCH;
    call->action.target = str_dup(query);
    return (query.len && query.len <= MAX_QUERY_BYTES) ||
           error_set(err, ERROR_FAILED, "`query` must have 1 to %d bytes", MAX_QUERY_BYTES);
}

const struct tool tool_web_search = {
    .name = "web_search",
    .concurrent = true,
    .describe = search_describe,
    .start = search_start,
};
