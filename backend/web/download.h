/* GET on behalf of a call. The guard judges each redirect, and a private address before we connect to it. */
#pragma once

#include "call/tool.h"
#include "io/http.h"

struct download {
    struct call *call;
    char *service; /* may be NULL; an origin that the user set up, which is not judged */
    struct strings headers, credentials; /* `credentials` go only to `service` */
    char *url;                           /* where the redirects have led */
};

/* http_await() with the time limit of the web, for a call: a stop cancels it. */
struct http_response *download_await(struct call *call, struct http_options options);
/* Makes it the call's action to fetch `url`, which must be valid. */
void download_describe(struct call *call, const char *url);
/* The guard must have allowed `url`. Waits for the last response, whatever its status, which lasts until the
 * next wait. NULL means that none came, and that the call has failed. */
struct http_response *download_get(struct download *download, const char *url);
void download_release(struct download *download);
/* Adds one line with a response's status, and what its body says about it. */
void download_add_status(struct buf *out, const char *url, const struct http_response *response);

/* Reads one of GitHub's issues, pull requests, files and trees through its API. False, with nothing done, if
 * `url` is none of those. Otherwise it waits, and either gives `content` plain text or a file's bytes, or
 * fails the call and leaves its `data` NULL. */
bool github_read(struct download *download, const char *url, struct buf *content);
