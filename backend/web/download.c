#include "web/download.h"

#include "guard/scrub.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "web/html_markdown.h"

enum {
    TIMEOUT_MS = 30000, /* for each request */
    MAX_REDIRECTS = 5,
    MAX_COMPLAINT_BYTES = 300
};

struct http_response *download_await(struct call *call, struct http_options options) {
    options.timeout_ms = TIMEOUT_MS;
    options.on_done = http_pass;
    options.ctx = fiber_self();
    struct http *request = http_start(&options);
    struct http_response *response = call_wait(call);
    if (!response)
        http_cancel(request);
    return response ? response : fiber_wait();
}

/* A yes to one port of this machine is no yes to the others. */
static char *private_scope(const char *url) {
    AUTO_FREE char *origin = url_origin(url);
    return xformat("private %s", origin);
}

void download_describe(struct call *call, const char *url) {
    struct action *action = &call->action;
    action_release(action);
    action->effect = EFFECT_FETCH;
    action->target = url_host(url);
    action->url = xstrdup(url);
    action->scope = url_is_private(url) ? private_scope(url) : xformat("host %s", action->target);
}

static bool is_service(const struct download *download) {
    AUTO_FREE char *origin = url_origin(download->url);
    return streq(origin, download->service);
}

static struct http_response *send_request(struct download *download, bool public_only) {
    AUTO_STRINGS(headers);
    strings_add_list(&headers, &download->headers);
    if (is_service(download))
        strings_add_list(&headers, &download->credentials);
    return download_await(download->call,
                          (struct http_options){download->url, .headers = &headers,
                                                .max_bytes = MAX_PAGE_BYTES, .public_only = public_only});
}

/* The guard has seen an address that is written out, but not one that a name leads to. NULL if it refuses
 * that. */
static struct http_response *send_as_judged(struct download *download) {
    struct call *call = download->call;
    struct http_response *response =
        send_request(download, !is_service(download) && !url_is_private(download->url));
    if (!response->refused_address)
        return response;
    download_describe(call, download->url);
    string_replace(&call->action.scope, private_scope(download->url));
    call->action.caution = xformat("%s leads to a private address", call->action.target);
    return call_rejudge(call) ? send_request(download, false) : NULL;
}

/* Whether the download may go on there. */
static bool follow(struct download *download, const char *location) {
    AUTO_FREE char *next = url_resolve(download->url, location);
    if (!next) {
        call_fail(download->call, "%s redirects to %.200s, which is not an http or https URL.", download->url,
                  location);
        return false;
    }
    string_replace(&download->url, xstrdup(next));
    if (is_service(download))
        return true;
    download_describe(download->call, next);
    return call_rejudge(download->call);
}

struct http_response *download_get(struct download *download, const char *url) {
    struct call *call = download->call;
    struct http_response *response;
    string_replace(&download->url, xstrdup(url));
    for (int redirects = 0; (response = send_as_judged(download)); redirects++) {
        const char *location = response->status / 100 == 3 ? http_header(response, "location") : NULL;
        if (call->workspace->stopping)
            call_fail(call, "Stopped.");
        else if (response->error.kind)
            call_fail(call, "%s", response->error.message);
        else if (location && redirects == MAX_REDIRECTS)
            call_fail(call, "Gave up after %d redirects, at %s", MAX_REDIRECTS, download->url);
        else if (!location && response->truncated)
            call_fail(call, "%s is over the limit of %d MB.", download->url, MAX_PAGE_BYTES >> 20);
        else if (!location)
            return response;
        else if (follow(download, location))
            continue;
        break;
    }
    return NULL;
}

void download_release(struct download *download) {
    strings_release(&download->headers);
    strings_release(&download->credentials);
    free(download->url);
    free(download->service);
}

void download_add_status(struct buf *out, const char *url, const struct http_response *response) {
    struct str body = str_trim(buf_str(&response->body));
    AUTO_JSON cJSON *json = json_parse(body, NULL);
    buf_addf(out, "HTTP %d from %s", response->status, url);
    if (json_get_string(json, "message"))
        body = str_of(json_get_string(json, "message"));
    if (body.len && !str_starts(body, "<")) {
        buf_adds(out, ": ");
        scrub_add_excerpt(out, NULL, body, MAX_COMPLAINT_BYTES);
    }
}
