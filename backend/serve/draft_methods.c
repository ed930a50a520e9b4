/* The methods that turn what the editor has into document text, and back. */
#include "base/path.h"
#include "document/writer.h"
#include "edits/edits.h"
#include "guard/scrub.h"
#include "serve/methods.h"
#include "store/asset.h"

static void add_selection(struct buf *out, const char *cwd, const cJSON *selection) {
    const char *name = json_get_text(selection, "path");
    AUTO_FREE char *path = path_resolve(cwd, name);
    AUTO_JSON cJSON *attributes =
        json_object("path", json_string(*name ? path_relative(path, cwd) : "[No Name]"), "lines",
                    json_copy(json_get(selection, "lines")));
    AUTO_BUF(note);
    AUTO_BUF(text);
    AUTO_PROJECT *project = project_open(cwd, NULL);
    buf_adds(&text, json_get_text(selection, "text"));
    scrub(&(struct guard){.secret_values = project ? &project->secret_values : &(struct strings){0}}, &text);
    writer_file(out, attributes, buf_str(&text));
    json_each (line, json_get(selection, "diagnostics"))
        buf_addf(&note, "%s\n%s", note.len ? "" : "The editor's diagnostics for these lines:",
                 str_of(cJSON_GetStringValue(line)).data);
    if (note.len)
        writer_region(out, "note", NULL, buf_str(&note));
    buf_splice(out, 0, 2, (struct str){0});
    buf_adds(out, "\n\n");
}

static cJSON *quote(struct exchange *exchange) {
    AUTO_FREE char *cwd = path_resolve(NULL, exchange_string(exchange, "cwd"));
    AUTO_BUF(text);
    if (json_get(exchange->params, "selection"))
        add_selection(&text, cwd, json_get(exchange->params, "selection"));
    syntax_escape(&text, str_of(exchange_string(exchange, "text")), false);
    return json_str(buf_str(&text));
}

static cJSON *unquote(struct exchange *exchange) {
    cJSON *texts = cJSON_CreateArray();
    json_each (text, json_get(exchange->params, "texts")) {
        AUTO_BUF(storage);
        json_push(texts, json_str(syntax_unescape(str_of(cJSON_GetStringValue(text)), &storage)));
    }
    return texts;
}

static cJSON *keep_image(struct exchange *exchange) {
    AUTO_BUF(bytes);
    AUTO_BUF(marker);
    base64_decode(&bytes, str_of(exchange_string(exchange, "bytes")));
    struct token ref = asset_put_image(buf_str(&bytes), &exchange->error);
    AUTO_JSON cJSON *attributes =
        json_object("path", json_string("pasted image"), "ref", json_string(ref.text));
    writer_marker(&marker, "image", false, attributes);
    return json_take_text(&marker);
}

static cJSON *fit(struct exchange *exchange) {
    AUTO_BUF(text);
    eval_fit(&text, str_of(exchange_string(exchange, "answer")), str_of(exchange_string(exchange, "before")),
             str_of(exchange_string(exchange, "selection")));
    return json_str(buf_str(&text));
}

const struct method draft_methods[] = {
    {"draft/quote", .answer = quote},
    {"draft/unquote", .answer = unquote},
    {"draft/image", .answer = keep_image},
    {"eval/fit", .answer = fit},
    {0},
};
