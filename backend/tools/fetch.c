#include "base/file.h"
#include "base/utf8.h"
#include "guard/scrub.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "io/process.h"
#include "sandbox/kernel.h"
#include "store/asset.h"
#include "web/download.h"
#include "web/html_markdown.h"

enum {
    RESULT_PAGE_BYTES = 30000,
    KEPT_DOCUMENTS = 8,
    MAX_URL_BYTES = 8192,
    SNIFFED_BYTES = 8000,
    CONVERSION_SECONDS = 10
};

struct fetch {
    struct download download;
    char *url; /* as asked for, without its fragment */
    long page; /* 0 if none was asked for */
};

/* Pages. */

static struct str next_page(struct str *rest) {
    struct str page = utf8_head(*rest, RESULT_PAGE_BYTES);
    size_t unfinished = str_last_line(page).len;
    if (page.len < rest->len && unfinished < page.len / 2)
        page.len -= unfinished;
    *rest = str_from(*rest, page.len);
    return page;
}

static void show_page(struct fetch *fetch, struct str text) {
    struct call *call = fetch->download.call;
    long wanted = GREATER(fetch->page, 1), count = 0;
    while (text.len) {
        struct str page = next_page(&text);
        if (++count == wanted)
            buf_add(&call->result, page);
    }
    if (wanted > GREATER(count, 1)) {
        call_fail(call, "There is no page %ld: the last is %ld.", wanted, GREATER(count, 1));
        return;
    }
    if (!count)
        buf_adds(&call->result, "[No text. Scripts are not run.]");
    call->cut = wanted < count;
    if (call->cut)
        buf_addf(&call->result, "\n[Page %ld of %ld. Continue with %s#page=%ld]", wanted, count, fetch->url,
                 wanted + 1);
}

static void keep(struct workspace *workspace, const char *url, struct str text) {
    if (!workspace->fetched)
        workspace->fetched = cJSON_CreateObject();
    json_set(workspace->fetched, url, NULL);
    if (text.len > RESULT_PAGE_BYTES)
        json_set(workspace->fetched, url, json_str(text));
    if (cJSON_GetArraySize(workspace->fetched) > KEPT_DOCUMENTS)
        cJSON_DeleteItemFromArray(workspace->fetched, 0);
}

static void show_text(struct fetch *fetch, struct buf *text) {
    struct call *call = fetch->download.call;
    utf8_repair(text);
    scrub(&call->workspace->guard, text); /* before a page's end can split one */
    struct str shown = buf_str(text);
    str_skip(&shown, UTF8_BOM);
    keep(call->workspace, fetch->url, shown);
    show_page(fetch, shown);
}

/* HTML. */

static void convert_html(struct fetch *fetch, struct str html) {
    struct call *call = fetch->download.call;
    AUTO_CLOSE int binary = -1;
    AUTO_FREE char *program = kernel_own_binary(&binary);
    struct process *converter = process_start(&(struct process_options){
        .argv = (char *[]){program, "html-to-markdown", fetch->download.url, NULL},
        .input = html,
        .fds = (int[]){binary, binary}, /* `program` needs it as descriptor 4 */
        .fd_count = 2,
        .timeout_ms = CONVERSION_SECONDS * 1000,
        .on_done = process_pass,
        .ctx = fiber_self(),
    });
    struct process_result *result = call_wait(call);
    if (!result) {
        process_stop(converter);
        result = fiber_wait();
    }
    if (result->timed_out)
        call_fail(call, "The page took over %d s to convert.", CONVERSION_SECONDS);
    else if (result->stopped)
        call_fail(call, "Stopped.");
    else if (result->code)
        call_fail(call, "Cannot convert the page: %s%s", result->error.message, buf_cstr(&result->err));
    else
        show_text(fetch, &result->out);
}

/* Types of content. */

/* By its byte order mark, or else as the server says. What cannot be decoded so is left as it is. */
static void decode(struct buf *body, struct str content_type) {
    const char *parameter = strcasestr(content_type.data, "charset=");
    const char *name = parameter ? parameter + strcspn(parameter, "=") + 1 : "";
    name += *name == '"';
    AUTO_FREE char *declared = str_dup((struct str){name, strcspn(name, "\"; /")});
    const char *charset = charset_of_mark(buf_str(body)) ? charset_of_mark(buf_str(body)) : declared;
    AUTO_BUF(text);
    if (str_is_nocase(str_of(charset), "iso-8859-1")) /* as browsers do */
        charset = "windows-1252";
    if (str_starts(buf_str(body), UTF8_BOM) || str_is_nocase(str_of(charset), "utf-8"))
        utf8_repair(body);
    else if (*charset && charset_convert(&text, "UTF-8", buf_str(body), charset))
        buf_move(body, &text);
}

static bool is_html(struct str type, struct str body) {
    struct str start = str_trim_start(body);
    if (type.len)
        return str_is_nocase(type, "text/html") || str_is_nocase(type, "application/xhtml+xml");
    return str_is_nocase(str_upto(start, 14), "<!doctype html") || str_is_nocase(str_upto(start, 5), "<html");
}

/* Servers give text all kinds of types, so one that is not text/… is judged by its bytes. */
static bool is_text(struct str type, struct str body) {
    struct str start = utf8_head(body, SNIFFED_BYTES);
    if (str_starts(body, "%PDF-") || str_count(start, '\0'))
        return false;
    return str_is_nocase(str_upto(type, 5), "text/") || utf8_text_len(start) == start.len;
}

static void show_content(struct fetch *fetch, struct buf *body, struct str content_type) {
    struct call *call = fetch->download.call;
    struct str type = str_trim(str_upto(content_type, strcspn(content_type.data, ";")));
    if (asset_image_type(buf_str(body))) {
        call_add_image(call, fetch->url, buf_str(body));
        return;
    }
    decode(body, content_type);
    if (is_html(type, buf_str(body)))
        convert_html(fetch, buf_str(body));
    else if (is_text(type, buf_str(body)))
        show_text(fetch, body);
    else
        call_fail(call, "%s is %.*s (%zu bytes). Only HTML, text, images and PDF can be fetched.", fetch->url,
                  STR_ARGS(type.len ? type : str_of("binary")), body->len);
}

static void download(struct fetch *fetch) {
    AUTO_BUF(content);
    strings_add(&fetch->download.headers, "Accept: text/markdown, text/html;q=0.9, */*;q=0.8");
    if (github_read(&fetch->download, fetch->url, &content)) {
        if (content.data)
            show_content(fetch, &content, str_of("text/plain"));
        return;
    }
    struct http_response *response = download_get(&fetch->download, fetch->url);
    if (response && http_is_success(response)) {
        show_content(fetch, &response->body, str_of(http_header(response, "content-type")));
    } else if (response) {
        download_add_status(&content, fetch->download.url, response);
        call_fail(fetch->download.call, "%s", content.data);
    }
}

/* The tool. */

static bool fetch_describe(struct call *call, struct error *err) {
    const char *given = json_get_string(call->args, "url");
    if (strlen(given) > MAX_URL_BYTES)
        return error_set(err, ERROR_FAILED, "`url` is over %d bytes", MAX_URL_BYTES);
    AUTO_FREE char *url = url_resolve(NULL, given);
    if (!url)
        return error_set(err, ERROR_FAILED,
                         "`url` must start with http:// or https:// and an ASCII host, with no user name");
    download_describe(call, url);
    return true;
}

static void fetch_start(struct call *call) {
    struct str fragment = str_of(call->action.url), url = {0};
    str_next(&fragment, '#', &url);
    struct fetch fetch = {{.call = call},
                          str_dup(url),
                          .page = str_skip(&fragment, "page=") ? strtol(fragment.data, NULL, 10) : 0};
    const char *kept = fetch.page ? json_get_string(call->workspace->fetched, fetch.url) : NULL;
    if (kept)
        show_page(&fetch, str_of(kept));
    else
        download(&fetch);
    download_release(&fetch.download);
    free(fetch.url);
}

const struct tool tool_fetch = {
    .name = "fetch", .concurrent = true, .describe = fetch_describe, .start = fetch_start};
