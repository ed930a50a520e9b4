/* One request as libcurl sees it, apart from the loop that drives it. Private to the http module. */
#pragma once

#include "io/http.h"

#include <curl/curl.h>
#include <uv.h>

struct http {
    uv_timer_t timer; /* the idle limit, and the way to end from the loop */
    struct http_options
        options; /* its pointers are stale after the start; without on_done, it is abandoned */
    struct http_response response;
    struct http **slot;
    CURL *easy;
    struct curl_slist *headers;
    struct buf body;
    char *origin;
    const char *proxy; /* the user's, or "": only for a dial or `public_only` */
    bool head_complete, refused_address, ended;
    uint64_t started_ms, active_ms;
    char detail[CURL_ERROR_SIZE];
};

/* For one that has only its options. On failure the response holds the error. */
bool transfer_init(struct http *t);
/* Turns libcurl's verdict into the response's error. */
void transfer_conclude(struct http *t, CURLcode code);
void transfer_release(struct http *t);
