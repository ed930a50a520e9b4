#include "lsp/client.h"

#include "base/path.h"
#include "base/utf8.h"
#include "guard/scrub.h"
#include "io/http_url.h"

enum {
    MAX_LENT_BYTES = 4 << 20,
    MAX_MESSAGE_BYTES = 400,
    BUSY_EDITOR_MS = 500 /* on top of a wait that the editor times itself */
};

bool lsp_find(struct lsp_client *lsp, struct call *call) {
    const cJSON *answer = host_await(call->workspace->host, "lsp/servers",
                                     json_object("path", json_string(call->action.target)));
    *lsp = (struct lsp_client){call, json_get_bool(answer, "served"),
                               .diagnostics = json_copy(json_get(answer, "diagnostics"))};
    return answer;
}

void lsp_release(struct lsp_client *lsp) {
    cJSON_Delete(lsp->diagnostics);
}

static const cJSON *ask(struct lsp_client *lsp, const char *topic, cJSON *params, struct str text,
                        uint64_t wait_ms) {
    bool lent = !lsp->diagnostics;
    if (lent && text.len > MAX_LENT_BYTES) {
        cJSON_Delete(params);
        return NULL;
    }
    str_skip(&text, UTF8_BOM);
    json_set_all(params, "path", json_string(lsp->call->action.target), "text", lent ? json_str(text) : NULL);
    return call_ask(lsp->call, topic, params, wait_ms);
}

const cJSON *lsp_request(struct lsp_client *lsp, const char *method, struct str text, cJSON *params,
                         const struct spot *at) {
    cJSON *request =
        json_object("method", json_string(method), "params", params ? params : cJSON_CreateObject());
    if (at)
        json_set_all(request, "row", json_number((double)at->row), "prefix", json_str(at->prefix));
    uint64_t now = clock_ms();
    return ask(lsp, "lsp/request", request, text, GREATER(lsp->deadline_ms, now + 1) - now);
}

const cJSON *lsp_references(struct lsp_client *lsp, struct str text, const struct spot *at) {
    cJSON *params = json_object("context", json_object("includeDeclaration", json_bool(false)));
    return lsp_request(lsp, "textDocument/references", text, params, at);
}

const cJSON *lsp_diagnostics(struct lsp_client *lsp, struct str text, bool just_saved, uint64_t wait_ms) {
    cJSON *params = json_object("wait_ms", json_number((double)wait_ms), "saved", json_flag(just_saved));
    return ask(lsp, "lsp/diagnostics", params, text, wait_ms + BUSY_EDITOR_MS);
}

static const cJSON *location_of(const cJSON *item) {
    return json_get(item, "location") ? json_get(item, "location") : item;
}

size_t lsp_row(const cJSON *item) {
    static const char *const best_first[] = {"selectionRange", "targetSelectionRange", "range"};
    const cJSON *range = NULL;
    for (size_t i = 0; !range && i < COUNT(best_first); i++)
        range = json_get(location_of(item), best_first[i]);
    return (size_t)GREATER(json_get_int(json_get(range, "start"), "line"), 0);
}

char *lsp_path(const cJSON *item) {
    const char *link = json_get_string(item, "targetUri");
    struct str uri = str_of(link ? link : json_get_string(location_of(item), "uri"));
    if (!str_skip(&uri, "file://") || !str_starts(uri, "/"))
        return NULL;
    AUTO_BUF(name);
    url_add_unescaped(&name, uri);
    return path_resolve(NULL, name.data);
}

const char *lsp_kind(const cJSON *symbol) {
    static const char *const kinds[] = {
        "symbol",   "file",   "module",      "namespace", "package",   "class",    "method",
        "property", "field",  "constructor", "enum",      "interface", "function", "variable",
        "constant", "string", "number",      "boolean",   "array",     "object",   "key",
        "null",     "member", "struct",      "event",     "operator",  "type"};
    uint64_t kind = (uint64_t)json_get_int(symbol, "kind");
    return kinds[kind < COUNT(kinds) ? kind : 0];
}

bool lsp_is_function(const cJSON *symbol) {
    return is_one_of(lsp_kind(symbol), "function method constructor");
}

struct str lsp_bare_name(const char *name) {
    struct str whole = str_of(name);
    const char *end = whole.len ? whole.data + 1 + strcspn(whole.data + 1, "(<") : whole.data, *start = end;
    while (start > whole.data && is_word_byte(start[-1]))
        start--;
    return str_between(start, end);
}

const char *lsp_find_name(struct str text, struct str name) {
    for (const char *at = text.data; name.len && (at = str_find(str_between(at, str_end(text)), name)); at++)
        if ((at == text.data || !is_word_byte(at[-1])) &&
            (at + name.len == str_end(text) || !is_word_byte(at[name.len])))
            return at;
    return NULL;
}

struct spot lsp_spot(struct str text, const char *at) {
    str_skip(&text, UTF8_BOM);
    struct str before = str_between(text.data, GREATER(at, text.data));
    return (struct spot){str_count(before, '\n'), str_last_line(before)};
}

int64_t lsp_severity(const cJSON *diagnostic) {
    return GREATER(json_get_int(diagnostic, "severity"), SEVERITY_ERROR);
}

static bool may_quote_hidden_file(const struct guard *guard, const cJSON *diagnostic) {
    json_each (related, json_get(diagnostic, "relatedInformation")) {
        AUTO_FREE char *path = lsp_path(related);
        if (path && !policy_may_read(guard, path))
            return true;
    }
    return false;
}

void lsp_add_diagnostic(struct buf *out, const struct call *call, const cJSON *diagnostic) {
    buf_addf(out, "%s:%zu: %s: ", call_subject(call), lsp_row(diagnostic) + 1,
             lsp_severity(diagnostic) == SEVERITY_ERROR ? "error" : "warning");
    if (may_quote_hidden_file(&call->workspace->guard, diagnostic))
        buf_adds(out, "[it concerns a file that you may not read]");
    else
        scrub_add_excerpt(out, &call->workspace->guard, str_of(json_get_string(diagnostic, "message")),
                          MAX_MESSAGE_BYTES);
    buf_addc(out, '\n');
}
