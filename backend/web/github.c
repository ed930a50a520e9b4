#include "web/download.h"

#include "base/env.h"
#include "guard/secrets.h"
#include "io/http_url.h"

#define ACCEPT_JSON "application/vnd.github+json"

enum {
    PER_PAGE = 100,
    MAX_LIST_PAGES = 10,
    MAX_REF_SEGMENTS = 4
};

/* The segments of /OWNER/REPO/KIND/NUMBER, or /OWNER/REPO/KIND/REF/PATH. */
enum {
    AT_OWNER,
    AT_REPO,
    AT_KIND,
    AT_NUMBER,
    AT_REF = AT_NUMBER
};

static bool fail(struct download *download, const struct http_response *response) {
    bool token_may_help = !download->credentials.len && response->status / 100 == 4;
    download_add_status(&download->call->result, download->url, response);
    call_fail(download->call, "%s",
              token_may_help ? "For a private repository or a higher rate limit, the user can set GH_TOKEN."
                             : "");
    return false;
}

static struct http_response *get(struct download *download, const char *accept, const char *url) {
    http_set_header(&download->headers, "Accept", accept);
    return download_get(download, url);
}

/* Issues and pull requests. These return false if the call has failed. */

static void add_body(struct buf *out, const cJSON *item) {
    struct str body = str_trim(str_of(json_get_text(item, "body")));
    buf_adds(out, body.len ? "\n\n" : "");
    buf_add_replacing(out, body, "\r\n", str_of("\n"));
}

static void add_opening(struct buf *out, const cJSON *item) {
    buf_addf(out, "# %s (#%.0f)\n\n%s%s, opened by %s on %.10s", json_get_text(item, "title"),
             json_get_number(item, "number"),
             json_get_bool(item, "merged") ? "merged" : json_get_text(item, "state"),
             json_get_bool(item, "draft") ? " draft" : "", json_get_text(json_get(item, "user"), "login"),
             json_get_text(item, "created_at"));
    if (json_get(item, "head"))
        buf_addf(out, ", from %s into %s", json_get_text(json_get(item, "head"), "label"),
                 json_get_text(json_get(item, "base"), "label"));
    json_each (label, json_get(item, "labels"))
        buf_addf(out, " [%s]", json_get_text(label, "name"));
    add_body(out, item);
}

static void add_comment(struct buf *out, const cJSON *item) {
    buf_addf(out, "\n\n### %s, %.10s", json_get_text(json_get(item, "user"), "login"),
             json_get_text(item, json_get(item, "submitted_at") ? "submitted_at" : "created_at"));
    if (*json_get_text(item, "state"))
        buf_addf(out, ": %s", json_get_text(item, "state"));
    if (*json_get_text(item, "path"))
        buf_addf(out, ", on %s", json_get_text(item, "path"));
    if (json_get_number(item, "line") > 0)
        buf_addf(out, ":%.0f", json_get_number(item, "line"));
    add_body(out, item);
}

/* A diff can be too large for the API, and the rest is still of use. */
static bool is_available(struct buf *out, const struct download *download,
                         const struct http_response *response) {
    if (!http_is_success(response)) {
        buf_adds(out, "\n\nNot available: ");
        download_add_status(out, download->url, response);
    }
    return http_is_success(response);
}

static bool add_list(struct buf *out, struct download *download, const char *heading, const char *item_url,
                     const char *list) {
    for (int page = 1; page <= MAX_LIST_PAGES; page++) {
        AUTO_FREE char *url = xformat("%s/%s?per_page=%d&page=%d", item_url, list, PER_PAGE, page);
        const struct http_response *response = get(download, ACCEPT_JSON, url);
        if (!response)
            return false;
        AUTO_JSON cJSON *items = json_parse(buf_str(&response->body), NULL);
        if (page == 1 && (json_first(items) || !cJSON_IsArray(items)))
            buf_addf(out, "\n\n## %s", heading);
        if (!is_available(out, download, response))
            return true;
        json_each (item, items)
            add_comment(out, item);
        if (cJSON_GetArraySize(items) != PER_PAGE)
            return true;
    }
    buf_addf(out, "\n\n[Only the first %d are shown.]", PER_PAGE * MAX_LIST_PAGES);
    return true;
}

static bool add_diff(struct buf *out, struct download *download, const char *pull) {
    const struct http_response *response = get(download, "application/vnd.github.diff", pull);
    buf_adds(out, "\n\n## Diff");
    if (response && is_available(out, download, response)) {
        buf_adds(out, "\n\n");
        buf_add(out, buf_str(&response->body));
    }
    return response;
}

static bool add_thread(struct buf *out, struct download *download, const char *repo, const char *number,
                       bool is_pull) {
    AUTO_FREE char *issue = xformat("%s/issues/%s", repo, number),
                   *pull = xformat("%s/pulls/%s", repo, number);
    const struct http_response *response = get(download, ACCEPT_JSON, is_pull ? pull : issue);
    AUTO_JSON cJSON *opening = response ? json_parse(buf_str(&response->body), NULL) : NULL;
    if (!response || !http_is_success(response) || !json_get(opening, "title"))
        return response && fail(download, response);
    if (!is_pull && json_get(opening, "pull_request"))
        return add_thread(out, download, repo, number, true);
    add_opening(out, opening);
    return add_list(out, download, "Comments", issue, "comments") &&
           (!is_pull || (add_list(out, download, "Reviews", pull, "reviews") &&
                         add_list(out, download, "Comments on the code", pull, "comments") &&
                         add_diff(out, download, pull)));
}

/* Files and trees. */

static struct http_response *get_contents(struct download *download, const char *repo,
                                          const struct strings *segments, size_t path_at) {
    AUTO_BUF(url);
    buf_addf(&url, "%s/contents", repo);
    for (size_t i = path_at; i < segments->len; i++)
        buf_addf(&url, "/%s", segments->items[i]);
    for (size_t i = AT_REF; i < path_at; i++)
        buf_addf(&url, "%s%s", i > AT_REF ? "/" : "?ref=", segments->items[i]);
    return get(download, "application/vnd.github.raw+json", url.data);
}

static bool add_contents(struct buf *out, struct download *download, const char *repo,
                         const struct strings *segments) {
    size_t path_at = AT_REF, last = LESSER(segments->len, AT_REF + MAX_REF_SEGMENTS);
    const struct http_response *response;
    do /* the URL does not say where a branch such as fix/typo ends and the path begins */
        response = get_contents(download, repo, segments, ++path_at);
    while (response && response->status == 404 && path_at < last);
    if (!response || !http_is_success(response))
        return response && fail(download, response);
    /* A folder comes as JSON whatever was asked for; a file, even of JSON, comes under the raw type. */
    bool is_json = text_starts(http_header(response, "content-type"), "application/json");
    AUTO_JSON cJSON *entries = is_json ? json_parse(buf_str(&response->body), NULL) : NULL;
    if (cJSON_IsArray(entries) && json_get(json_first(entries), "sha"))
        json_each (entry, entries)
            buf_addf(out, "%s%s\n", json_get_text(entry, "name"),
                     streq(json_get_text(entry, "type"), "dir") ? "/" : "");
    else
        buf_add(out, buf_str(&response->body));
    return true;
}

/* URLs. */

/* None if it is not on GitHub, or could lead out of its repository. */
static void split_path(const char *url, struct strings *segments) {
    AUTO_FREE char *host = url_host(url);
    AUTO_FREE char *site = url_host(env_or("GITHUB_SERVER_URL", "https://github.com"));
    AUTO_FREE char *path = streq(host, site) ? url_path(url) : NULL;
    str_each (segment, str_of(path), '/') {
        if (str_is(segment, "..") || str_is(segment, ".")) {
            strings_release(segments);
            return;
        }
        AUTO_FREE char *name = str_dup(segment);
        AUTO_BUF(escaped);
        url_add_escaped(&escaped, name);
        if (escaped.len)
            strings_add(segments, escaped.data);
    }
}

bool github_read(struct download *download, const char *url, struct buf *content) {
    AUTO_STRINGS(segments);
    split_path(url, &segments);
    if (segments.len <= AT_NUMBER)
        return false;
    const char *kind = segments.items[AT_KIND], *number = segments.items[AT_NUMBER];
    bool is_thread = is_one_of(kind, "issues pull") && !number[strspn(number, "0123456789")];
    if (!is_thread && !is_one_of(kind, "blob tree"))
        return false;
    const char *token = env_or("GH_TOKEN", env_or("GITHUB_TOKEN", NULL));
    struct str api = str_without_end(str_of(env_or("GITHUB_API_URL", "https://api.github.com")), "/");
    AUTO_FREE char *repo =
        xformat("%.*s/repos/%s/%s", STR_ARGS(api), segments.items[AT_OWNER], segments.items[AT_REPO]);
    download->service = url_origin(repo);
    if (token) {
        secrets_remember(token);
        strings_addf(&download->credentials, "Authorization: Bearer %s", token);
    }
    if (!(is_thread ? add_thread(content, download, repo, number, streq(kind, "pull"))
                    : add_contents(content, download, repo, &segments)))
        buf_release(content);
    return true;
}
