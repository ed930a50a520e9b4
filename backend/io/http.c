/* Runs transfers on the loop. Only a request's own timer keeps the loop alive, never a socket. */
#include "io/fiber.h"
#include "io/http_transfer.h"
#include "io/http_url.h"
#include "io/stream.h"

#include <openssl/crypto.h>
#include <sys/ioctl.h>

enum {
    ABANDONED_MS = 5000,
    WARM_FOR_MS = 60000
};

struct polled {
    uv_poll_t poll;
    curl_socket_t fd;
    int events;
    struct timer *rest;
};

static struct {
    CURLM *multi; /* NULL until the first request */
    uv_timer_t *timer;
    VEC(struct http *) requests;
    bool closing;
    uint64_t rest_ms; /* asked for while the current socket is served */
    char *warm_origin;
    uint64_t warmed_ms;
} pool;

static void finish(size_t index) {
    struct http *request = pool.requests.items[index];
    vec_remove(&pool.requests, index);
    if (request->easy) /* else it has become `tls` */
        curl_multi_remove_handle(pool.multi, request->easy);
    if (request->slot)
        *request->slot = NULL;
    request->response.unfinished = false;
    if (request->options.on_done)
        request->options.on_done(request->options.ctx, &request->response);
    transfer_release(request);
    handle_discard(request);
}

static void report_progress(struct http *request) {
    struct http_response *response = &request->response;
    if (!request->options.streams || !http_is_success(response) ||
        (response->unfinished && !response->body.len))
        return;
    response->unfinished = true;
    if (request->options.on_done && response->error.kind != ERROR_CANCELLED)
        request->options.on_done(request->options.ctx, response);
    buf_clear(&response->body);
}

static void close_pool(void);

/* Runs the callbacks, now that libcurl has returned. They may add to the list, but never remove from it. */
static void dispatch(void) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(pool.multi, &left));)
        vec_each (request, &pool.requests)
            if ((*request)->easy == message->easy_handle && !(*request)->ended) {
                transfer_conclude(*request, message->data.result);
                (*request)->ended = true;
            }
    for (size_t i = 0; i < pool.requests.len;) {
        report_progress(pool.requests.items[i]);
        if (pool.requests.items[i]->ended)
            finish(i);
        else
            i++;
    }
    if (pool.closing)
        close_pool();
}

/* The glue between libcurl and libuv */

static void drive(curl_socket_t fd, int events) {
    int running;
    curl_multi_socket_action(pool.multi, fd, events, &running);
    dispatch();
}

static void watch(void *ctx);

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct polled *polled = (struct polled *)poll;
    int unread;
    /* On an error libuv stops watching. Reading and writing lets libcurl find out which error it was. */
    if (status < 0)
        events = UV_READABLE | UV_WRITABLE;
    pool.rest_ms = 0;
    drive(polled->fd,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
    if (pool.rest_ms && polled->events == UV_READABLE && ioctl(polled->fd, FIONREAD, &unread) == 0 &&
        !unread) {
        uv_poll_stop(poll);
        timer_set(&polled->rest, pool.rest_ms, watch, polled);
    }
}

static void watch(void *ctx) {
    struct polled *polled = ctx;
    uv_poll_start(&polled->poll, polled->events, on_ready);
}

void http_rest(uint64_t rest_ms) {
    pool.rest_ms = rest_ms;
}

static int on_socket_change(CURL *easy, curl_socket_t fd, int what, void *ctx, void *assigned) {
    struct polled *polled = assigned;
    if (!polled && what == CURL_POLL_REMOVE)
        return 0;
    if (!polled) {
        polled = NEW(struct polled, .fd = fd);
        uv_poll_init_socket(uv_default_loop(), &polled->poll, fd);
        uv_unref((uv_handle_t *)&polled->poll);
        curl_multi_assign(pool.multi, fd, polled);
    }
    timer_stop(&polled->rest);
    polled->events = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    if (what == CURL_POLL_REMOVE)
        handle_discard(polled);
    else
        watch(polled);
    return 0;
}

static void on_curl_due(uv_timer_t *timer) {
    drive(CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long delay_ms, void *ctx) {
    if (delay_ms < 0)
        return uv_timer_stop(pool.timer);
    return uv_timer_start(pool.timer, on_curl_due, (uint64_t)delay_ms, 0);
}

static void open_pool(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL); /* freeing its tables would only delay our exit */
    pool.multi = curl_multi_init();
    pool.timer = xmalloc(sizeof *pool.timer);
    uv_timer_init(uv_default_loop(), pool.timer);
    uv_unref((uv_handle_t *)pool.timer);
    curl_multi_setopt(pool.multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(pool.multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
}

static void close_pool(void) {
    vec_each (request, &pool.requests)
        if ((*request)->options.on_done)
            return;
    while (pool.requests.len)
        finish(0);
    curl_multi_cleanup(pool.multi);
    handle_discard(pool.timer);
    vec_release(&pool.requests);
    free(pool.warm_origin);
    memset(&pool, 0, sizeof pool);
}

/* Requests */

static void on_request_due(uv_timer_t *timer) {
    struct http *request = (struct http *)timer;
    uint64_t silent_ms = clock_ms() - request->active_ms, limit_ms = request->options.idle_timeout_ms;
    if (!request->ended && request->options.on_done) {
        if (silent_ms < limit_ms) {
            uv_timer_start(timer, on_request_due, limit_ms - silent_ms, 0);
            return;
        }
        error_set(&request->response.error, ERROR_FAILED, "%s timed out: it sent nothing for %g s",
                  request->origin, (double)limit_ms / 1000);
        request->response.transient = true;
    }
    request->ended = true;
    dispatch();
}

static void end_soon(struct http *request) {
    request->ended = true;
    uv_timer_start(&request->timer, on_request_due, 0, 0);
}

struct http *http_start(const struct http_options *options) {
    struct http *request = NEW(struct http, .options = *options);
    if (!pool.multi)
        open_pool();
    vec_push(&pool.requests, request);
    uv_timer_init(uv_default_loop(), &request->timer);
    if (transfer_init(request)) {
        uint64_t limit_ms = options->idle_timeout_ms;
        uv_timer_start(&request->timer, on_request_due, limit_ms ? limit_ms : UINT64_MAX, 0);
        curl_multi_add_handle(pool.multi, request->easy);
    } else {
        end_soon(request);
    }
    return request;
}

void http_pass(void *fiber, struct http_response *response) {
    fiber_pass(fiber, response);
}

struct http_response *http_await(struct http **slot, struct http_options options) {
    options.on_done = http_pass;
    options.ctx = fiber_self();
    struct http *request = http_start(&options);
    request->slot = slot;
    if (slot)
        *slot = request;
    return fiber_wait();
}

struct http_response *http_await_more(void) {
    return fiber_wait();
}

void http_cancel(struct http *request) {
    if (!request)
        return;
    error_set(&request->response.error, ERROR_CANCELLED, "cancelled");
    request->response.transient = false;
    end_soon(request);
}

void http_abandon(struct http *request) {
    if (!request)
        return;
    if (request->slot)
        *request->slot = NULL;
    request->slot = NULL;
    request->options.on_done = NULL;
    uv_unref((uv_handle_t *)&request->timer);
    uv_timer_start(&request->timer, on_request_due, ABANDONED_MS, 0);
}

void http_warm_up(const char *url) {
    AUTO_FREE char *origin = url_origin(url);
    bool warm = streq(origin, pool.warm_origin) && clock_ms() - pool.warmed_ms < WARM_FOR_MS;
    if (warm || !text_starts(origin, "https:"))
        return;
    /* libcurl does not reuse a connection that was only opened, so it has to carry a request. */
    http_abandon(http_start(&(struct http_options){.url = origin, .method = "HEAD"}));
    string_replace(&pool.warm_origin, xstrdup(origin));
    pool.warmed_ms = clock_ms();
}

void http_shutdown(void) {
    pool.closing = pool.multi != NULL;
    if (pool.closing)
        close_pool();
}
