/* The `lsp` tool. Models know names better than columns, so it finds the position itself. */
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "files/target.h"
#include "guard/scrub.h"
#include "lsp/client.h"

enum {
    REQUEST_MS = 15000,
    DIAGNOSTICS_MS = 2000,
    MAX_TRIES = 20, /* occurrences of the name: the first ones may be in comments */
    MAX_LISTED = 200,
    MAX_LINE_BYTES = 200
};

struct hit {
    const char *path;
    size_t row;
};

static bool op_is(const struct call *call, const char *op) {
    return streq(json_get_string(call->args, "op"), op);
}

static const char *name_of(const struct call *call) {
    return json_get_text(call->args, "name");
}

static void end_list(struct call *call, size_t total, size_t withheld, const char *if_empty) {
    if (total > MAX_LISTED)
        buf_addf(&call->result, "[%zu more]\n", total - MAX_LISTED);
    if (withheld)
        buf_addf(&call->result, "[%zu in files that you may not read]\n", withheld);
    if (!call->result.len)
        buf_adds(&call->result, if_empty);
    buf_set_len(&call->result, str_trim_end(buf_str(&call->result)).len);
}

/* False if it failed the call. */
static bool check_answer(struct call *call, const cJSON *answer) {
    if (!answer)
        return call_fail(call, call->workspace->stopping ? "Stopped."
                                                         : "The language server did not answer in time.");
    if (json_get_bool(answer, "unsupported"))
        return call_fail(call, "The language server of %s cannot do that. Use search.", target_name(call));
    return !json_get(answer, "error") ||
           call_fail(call, "The language server failed: %.500s", json_get_string(answer, "error"));
}

static struct str line_of(struct str text, int64_t number) {
    struct str line = {0};
    while (number > 0 && str_next(&text, '\n', &line))
        number--;
    return number ? str_of("") : line;
}

static int by_place(const void *a, const void *b) {
    const struct hit *left = a, *right = b;
    int order = strcmp(left->path, right->path);
    return order ? order : (left->row > right->row) - (left->row < right->row);
}

/* Each with its line. `result` is one location or an array of them. */
static void list_locations(struct call *call, const cJSON *result) {
    const struct guard *guard = &call->workspace->guard;
    AUTO(live_file_release) struct live_file file = {0};
    AUTO_STRINGS(paths);
    VEC(struct hit) hits = {0};
    size_t count = 0, withheld = 0;
    for (const cJSON *each = cJSON_IsObject(result) ? result : json_first(result); each;
         each = each == result ? NULL : each->next) {
        char *path = lsp_path(each);
        strings_take(&paths, path);
        if (path && (streq(path, call->action.target) || policy_may_read(guard, path)))
            vec_push(&hits, (struct hit){path, lsp_row(each)});
        else
            withheld++;
    }
    vec_sort(&hits, by_place);
    vec_each (hit, &hits) {
        bool same_file = hit > hits.items && streq(hit[-1].path, hit->path);
        if ((same_file && hit[-1].row == hit->row) || count++ >= MAX_LISTED)
            continue;
        if (!same_file) {
            live_file_release(&file);
            live_load(&file, call->workspace->host, hit->path);
        }
        struct str text = buf_str(&file.bytes);
        str_skip(&text, UTF8_BOM);
        buf_addf(&call->result, "%s:%zu: ", path_relative(hit->path, guard->cwd), hit->row + 1);
        scrub_add_excerpt(&call->result, guard, str_trim(line_of(text, (int64_t)hit->row + 1)),
                          MAX_LINE_BYTES);
        buf_addc(&call->result, '\n');
    }
    vec_release(&hits);
    end_list(call, count, withheld, "The language server found none. Try search.");
}

/* A server takes a name in a string or an #include for a file's, and answers about that. */
static const char *find_in_code(struct str text, struct str part, struct str name) {
    for (const char *at; (at = lsp_find_name(part, name)); part = str_between(at + name.len, str_end(part))) {
        struct str before = str_last_line(str_between(text.data, at));
        if (str_count(before, '"') % 2 == 0 && !str_starts(before, "#include"))
            return at;
    }
    return NULL;
}

/* Asks about each occurrence of the name in turn, until one gets an answer. */
static void look_up_name(struct call *call, struct lsp_client *lsp, struct str text) {
    struct str name = str_of(name_of(call)), bare = lsp_bare_name(name.data);
    int64_t line = json_get_int(call->args, "line");
    struct str untried = line ? line_of(text, line) : text;
    const cJSON *answer = NULL;
    for (int tries = 0; tries < MAX_TRIES && !json_first(json_get(answer, "result")); tries++) {
        const char *found = line ? lsp_find_name(untried, name) : find_in_code(text, untried, name);
        if (!found)
            break;
        untried = str_between(found + name.len, str_end(untried));
        struct spot at = lsp_spot(text, bare.len ? found + (bare.data - name.data) : found);
        answer = op_is(call, "references") ? lsp_references(lsp, text, &at)
                                           : lsp_request(lsp, "textDocument/definition", text, NULL, &at);
        if (!check_answer(call, answer))
            return;
    }
    const char *first = find_in_code(text, text, name);
    if (answer)
        list_locations(call, json_get(answer, "result"));
    else if (first)
        call_fail(call, "`%.200s` is not on that line. It is first on line %zu.", name.data,
                  lsp_spot(text, first).row + 1);
    else
        call_fail(call, "`%.200s` is not in %s. Give a file that uses it; `symbols` with the name finds one.",
                  name.data, target_name(call));
}

static size_t add_outline(struct buf *out, const cJSON *symbols, int depth, size_t count) {
    json_each (symbol, symbols) {
        if (count++ < MAX_LISTED) {
            buf_addf(out, "%*s%zu: %s ", 2 * depth, "", lsp_row(symbol) + 1, lsp_kind(symbol));
            utf8_add_excerpt(out, str_of(json_get_string(symbol, "name")), MAX_LINE_BYTES);
            buf_addc(out, '\n');
        }
        if (!lsp_is_function(symbol))
            count = add_outline(out, json_get(symbol, "children"), depth + 1, count);
    }
    return count;
}

static void list_symbols(struct call *call, struct lsp_client *lsp, struct str text) {
    const char *name = name_of(call);
    const cJSON *answer =
        *name ? lsp_request(lsp, "workspace/symbol", text, json_object("query", json_string(name)), NULL)
              : lsp_request(lsp, "textDocument/documentSymbol", text, NULL, NULL);
    if (!check_answer(call, answer))
        return;
    if (*name)
        list_locations(call, json_get(answer, "result"));
    else
        end_list(call, add_outline(&call->result, json_get(answer, "result"), 0, 0), 0, "No symbols.");
}

static void list_diagnostics(struct call *call, const cJSON *answer) {
    if (!check_answer(call, answer))
        return;
    size_t count = 0;
    for (int severity = SEVERITY_ERROR; severity <= SEVERITY_WARNING; severity++)
        json_each (diagnostic, json_get(answer, "diagnostics"))
            if (lsp_severity(diagnostic) == severity && count++ < MAX_LISTED)
                lsp_add_diagnostic(&call->result, call, diagnostic);
    end_list(call, count, 0,
             json_get_bool(answer, "late") ? "The language server has reported nothing so far."
                                           : "No errors or warnings.");
}

static bool describe(struct call *call, struct error *err) {
    if (!*name_of(call) && (op_is(call, "definition") || op_is(call, "references")))
        return error_set(err, ERROR_FAILED, "`name` is required for %s", json_get_string(call->args, "op"));
    return call_describe_path(call, EFFECT_READ, err);
}

static void start(struct call *call) {
    AUTO(content_release) struct content content = {0};
    AUTO(lsp_release) struct lsp_client lsp = {0};
    if (file_is_folder(call->action.target)) {
        call_fail(call, "`path` must be a source file, as that chooses the language server.");
        return;
    }
    if (!target_load(call, &content, true))
        return;
    bool has_editor = lsp_find(&lsp, call);
    lsp.deadline_ms = clock_ms() + REQUEST_MS;
    if (!has_editor)
        call_fail(call, "lsp works only in the editor, and this session runs without one. Use search.");
    else if (!lsp.served)
        call_fail(call, "No running language server handles %s. Use search.", target_name(call));
    else if (op_is(call, "diagnostics"))
        list_diagnostics(call, lsp_diagnostics(&lsp, buf_str(&content.text), false, DIAGNOSTICS_MS));
    else if (op_is(call, "symbols"))
        list_symbols(call, &lsp, buf_str(&content.text));
    else
        look_up_name(call, &lsp, buf_str(&content.text));
}

const struct tool tool_lsp = {.name = "lsp", .describe = describe, .start = start};
