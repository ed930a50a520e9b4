#include "provider/capture.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/paths.h"
#include "guard/scrub.h"
#include "io/http_url.h"
#include "provider/credential.h"

#include <time.h>

/* Any other header may be a credential, or name the account. */
static void add_headers(struct buf *out, const struct strings *headers, bool name_others) {
    vec_each (line, headers) {
        struct str value = str_of(*line), name = {0};
        str_next(&value, ':', &name);
        AUTO_FREE char *lower = str_dup_lower(name);
        if (is_one_of(lower,
                      "content-type accept anthropic-version anthropic-beta retry-after retry-after-ms "
                      "x-should-retry request-id x-request-id"))
            buf_addf(out, "%.*s:%.*s\r\n", STR_ARGS(name), STR_ARGS(value));
        else if (name_others)
            buf_addf(out, "%.*s: " PLACEHOLDER "\r\n", STR_ARGS(name));
    }
    buf_adds(out, "\r\n");
}

void capture_add_request(struct buf *out, const struct http_options *request) {
    AUTO_FREE char *origin = url_origin(request->url), *path = url_path(request->url);
    buf_addf(out, "POST %s%s HTTP/1.1\r\n", str_of(origin).data, str_of(path).data);
    add_headers(out, request->headers, true);
    buf_add(out, buf_str(request->body));
}

void capture_add_head(struct buf *out, const struct http_response *response) {
    buf_addf(out, "HTTP/1.1 %d \r\nConnection: close\r\n", response->status);
    add_headers(out, &response->headers, false);
}

cJSON *capture_save(struct buf *request, struct buf *response, const cJSON *row, const char *key) {
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    AUTO_FREE char *folder = paths_state("captures"),
                   *stem = xformat("%s/%s-%s", folder, stamp, random_id(4).text);
    credential_scrub(row, key, request);
    credential_scrub(row, key, response);
    bool saved = file_write(path_format("%s.request", stem).text, buf_str(request), PRIVATE_FILE, NULL) &&
                 file_write(path_format("%s.response", stem).text, buf_str(response), PRIVATE_FILE, NULL);
    return json_string(saved ? stem : NULL);
}
