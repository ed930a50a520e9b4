#include "provider/discover.h"

#include "base/map.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "provider/catalog.h"
#include "provider/credential.h"
#include "provider/failure.h"

#include <math.h>

enum {
    LOCAL_TIMEOUT_MS = 400,
    SLOW_TIMEOUT_MS = 2000,
    REMOTE_TIMEOUT_MS = 20000
};

/* One address, with its last answer. */
struct page {
    char *url;
    cJSON *row, *answer; /* `row` is set while it is being asked */
    struct error error;
    bool slow;
    VEC(void *) waiting; /* fibers */
};

static struct map pages;

bool discover_is_quick(const cJSON *row) {
    return json_get_bool(row, "local") && !credential_takes_time(row);
}

/* `path` names a member of the row. The status is outside the API's own folder. */
static struct page *page_of(const cJSON *row, const char *path) {
    struct str root = str_of(json_get_string(row, "base_url"));
    if (streq(path, "status_path"))
        root = str_without_end(root, "/v1");
    AUTO_BUF(url);
    buf_addf(&url, "%.*s%s", STR_ARGS(root), json_get_text(row, path));
    catalog_add_query(&url, row);
    struct page *page = map_get(&pages, url.data);
    if (!page) {
        page = NEW(struct page, .url = buf_detach(&url));
        map_put(&pages, page->url, page);
    }
    return page;
}

/* Asking */

static void fetch(struct page *page, const char *key) {
    AUTO_STRINGS(headers);
    bool local = json_get_bool(page->row, "local");
    uint64_t local_ms = page->slow ? SLOW_TIMEOUT_MS : LOCAL_TIMEOUT_MS;
    credential_add_headers(page->row, key, &headers);
    const struct http_response *response =
        http_await(NULL, (struct http_options){page->url, .headers = &headers,
                                               .timeout_ms = local ? local_ms : REMOTE_TIMEOUT_MS,
                                               .no_proxy = local && url_is_loopback(page->url)});
    bool answered = !response->error.kind && http_is_success(response);
    cJSON_Delete(page->answer);
    page->answer = answered ? json_parse(buf_str(&response->body), NULL) : NULL;
    if (answered) {
        error_set(&page->error, ERROR_FAILED, "%s did not answer with a list of models; check its base_url",
                  json_get_text(page->row, "provider"));
    } else {
        struct failure failure = failure_of_response(response);
        failure_explain(&failure, page->row, key);
        page->error = failure.error;
    }
}

static void renew(void *ctx) {
    struct page *page = ctx;
    uint64_t asked_ms = clock_ms();
    AUTO_FREE char *key = credential_await(&(struct credential *){NULL}, page->row, NULL, &page->error);
    if (key)
        fetch(page, key);
    page->slow = discover_is_quick(page->row) && clock_ms() - asked_ms >= LOCAL_TIMEOUT_MS;
    cJSON_Delete(page->row);
    page->row = NULL;
    vec_each (fiber, &page->waiting)
        defer(fiber_wake, *fiber);
    vec_release(&page->waiting);
}

/* Has it asked, unless it is being asked already. */
static struct page *ask(const cJSON *row, const char *path) {
    struct page *page = page_of(row, path);
    if (!page->row) {
        page->row = json_copy(row);
        fiber_start(renew, page);
    }
    return page;
}

void discover(cJSON *rows, bool lists) {
    VEC(struct page *) asked = {0};
    json_each (row, rows) {
        if (lists)
            vec_push(&asked, ask(row, "models_path"));
        if (json_get(row, "status_path"))
            vec_push(&asked, ask(row, "status_path"));
    }
    cJSON_Delete(rows);
    fiber_yield();
    vec_each (page, &asked)
        if ((*page)->row && !(*page)->slow) {
            vec_push(&(*page)->waiting, fiber_self());
            fiber_wait();
        }
    vec_release(&asked);
}

/* Reading */

static cJSON *first_number(const cJSON *entry, const char *const *keys) {
    while (*keys && json_get_number(entry, *keys) <= 0)
        keys++;
    return *keys ? json_number(json_get_number(entry, *keys)) : NULL;
}

/* OpenRouter gives dollars a token, as text; a negative one means that it varies. */
static cJSON *per_million(const cJSON *pricing, const char *key) {
    const char *text = json_get_string(pricing, key);
    double price = text ? strtod(text, NULL) : -1;
    return price >= 0 ? json_number(round(price * 1e12) / 1e6) : NULL;
}

static cJSON *facts_of(const cJSON *entry) {
    static const char *const contexts[] = {"max_input_tokens",
                                           "inputTokenLimit",
                                           "context_window",
                                           "context_length",
                                           "max_context_length",
                                           "max_model_len",
                                           NULL};
    static const char *const outputs[] = {"max_tokens", "outputTokenLimit", "max_completion_tokens", NULL};
    const cJSON *pricing = json_get(entry, "pricing");
    cJSON *facts =
        json_object("context", first_number(entry, contexts), "max_output", first_number(entry, outputs));
    if (json_get_string(pricing, "prompt"))
        json_set(facts, "price",
                 json_object("input", per_million(pricing, "prompt"), "output",
                             per_million(pricing, "completion"), "cache_read",
                             per_million(pricing, "input_cache_read"), "cache_write",
                             per_million(pricing, "input_cache_write")));
    return facts;
}

/* NULL for a model that cannot chat, or that the provider hides. */
static const char *id_of(const cJSON *entry) {
    const char *id = json_get_string(entry, json_get(entry, "slug") ? "slug" : "id");
    const char *visibility = json_get_string(entry, "visibility");
    const cJSON *methods = json_get(entry, "supportedGenerationMethods");
    struct str name = str_of(id ? id : json_get_string(entry, "name"));
    if (!id)
        str_skip(&name, "models/");
    bool hidden = (visibility && !streq(visibility, "list")) || strstr(name.data, "embed") ||
                  (methods && !json_has_string(methods, "generateContent"));
    return hidden || !name.len ? NULL : name.data;
}

/* llama.cpp has one context size for all, and Ollama and LM Studio one for each model that is loaded. */
int64_t discover_context(const cJSON *row, const char *id) {
    const cJSON *status = json_get(row, "status_path") ? page_of(row, "status_path")->answer : NULL;
    AUTO_FREE char *tagged = xformat("%s:latest", id);
    json_each (loaded, json_get(status, "models"))
        if (streq(json_get_string(loaded, "name"), id) || streq(json_get_string(loaded, "name"), tagged))
            return json_get_int(loaded, "context_length");
    json_each (loaded, json_get(status, "data"))
        if (streq(json_get_string(loaded, "id"), id))
            return json_get_int(loaded, "loaded_context_length");
    return json_get_int(json_get(status, "default_generation_settings"), "n_ctx");
}

cJSON *discover_models(const cJSON *row, struct error *err) {
    const struct page *page = page_of(row, "models_path");
    const cJSON *answer = page->answer;
    if (!answer) {
        error_set(err, page->error.kind, "%s", page->error.message);
        return NULL;
    }
    cJSON *models = cJSON_CreateObject();
    json_each (entry, json_get(answer, json_get(answer, "data") ? "data" : "models")) {
        const char *id = id_of(entry);
        if (!id)
            continue;
        json_set(models, id, facts_of(entry));
        if (discover_context(row, id) > 0)
            json_set(json_get(models, id), "context", json_number((double)discover_context(row, id)));
    }
    return models;
}
