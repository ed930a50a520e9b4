#include "provider/completion.h"

#include "host/host.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "io/sse.h"
#include "provider/capture.h"
#include "provider/credential.h"
#include "provider/discover.h"
#include "provider/refusals.h"
#include "provider/wire.h"

#include <math.h>

enum {
    MAX_WAIT_MS = 6 * 60000, /* in all; a provider that asks for more is better reported than waited for */
    MAX_BACK_OFF_MS = 60000,
    MAX_DOUBLINGS = 6,
    SLOW_STREAM_MS = 250,
    MAX_RESPONSE_BYTES = 256 << 20,
    MAX_ERROR_BYTES = 64 << 10
};

struct completion {
    struct request request;
    const struct completion_events *events;
    void *ctx, *waiter;
    char *key;
    int attempts, retries;
    int64_t waited_ms;
    bool key_renewed, conceded, cancelled;
    struct usage billed;

    /* What we are waiting for: at most one of these, or a worker or a local server, which soon end. */
    struct credential *credential;
    struct http *http;
    struct timer *timer;

    /* Of the current attempt. */
    struct buf url, body;
    struct buf captured_request, captured_response;
    struct decoder decoder;
};

void usage_add(struct usage *total, const struct usage *more) {
    if (!more->input && !more->output)
        return;
    total->input += more->input;
    total->cached += more->cached;
    total->cache_written += more->cache_written;
    total->output += more->output;
    total->cost += more->cost;
}

/* One attempt */

static void on_event(void *ctx, struct str type, struct str data) {
    struct completion *c = ctx;
    if (c->cancelled || str_is(type, "ping"))
        return;
    if (str_is(type, "error")) {
        AUTO_JSON cJSON *error = json_parse(data, NULL);
        if (!error)
            error = json_str(data);
        decoder_fail(&c->decoder, failure_of_event(error));
    } else {
        decoder_feed(&c->decoder, data);
    }
}

/* What is not an event is a bare error, or shows that we are talking to the wrong kind of server. */
static void judge_stray_text(struct decoder *d, const struct buf *text) {
    AUTO_JSON cJSON *stray = json_parse(buf_str(text), NULL);
    if (json_get(cJSON_IsArray(stray) ? stray->child : stray, "error"))
        decoder_fail(d, failure_of_event(stray));
    else if (text->len && !d->has_events)
        decoder_fail(d, failure_new("model", "the answer is not a stream of events: %s", text->data));
}

static void read_response(struct completion *c, const struct http_response *response) {
    struct decoder *d = &c->decoder;
    AUTO(sse_release) struct sse sse = {.on_event = on_event, .ctx = c};
    uint64_t answered_ms = clock_ms();
    for (size_t received = 0;; response = http_await_more()) {
        if (c->request.model->captured)
            buf_add(&c->captured_response, buf_str(&response->body));
        if (!response->unfinished)
            break;
        received += response->body.len;
        if (!sse_feed(&sse, buf_str(&response->body)) || received > MAX_RESPONSE_BYTES)
            decoder_fail(d, failure_new("oversize",
                                        "the response is over the limit of %d MB an event, or %d MB in all",
                                        SSE_MAX_EVENT_BYTES >> 20, MAX_RESPONSE_BYTES >> 20));
        if (d->over && !c->cancelled) {
            http_abandon(c->http);
            return;
        }
        if (!d->response.calls.len && clock_ms() - answered_ms > SLOW_STREAM_MS)
            http_rest(HOST_FRAME_MS); /* but not within a call, which can run as soon as it is whole */
    }
    if (c->cancelled || !http_is_success(response) || (response->error.kind && !d->whole)) {
        decoder_fail(d, failure_of_response(response));
    } else if (!response->error.kind) {
        sse_finish(&sse);
        judge_stray_text(d, &sse.stray);
    }
}

static const struct http_response *post(struct completion *c) {
    const struct model *model = c->request.model;
    const char *key_header = json_get_string(model->quirks, "cache_key_header");
    AUTO_STRINGS(headers);
    strings_add(&headers, "Content-Type: application/json", "Accept: text/event-stream");
    if (key_header && c->request.cache_key)
        http_set_header(&headers, key_header, c->request.cache_key);
    credential_add_headers(model->row, c->key, &headers);
    struct http_options options = {
        .url = c->url.data,
        .headers = &headers,
        .body = &c->body,
        .idle_timeout_ms = (uint64_t)fmin(json_get_number(model->row, "idle_timeout") * 1000, 1e12),
        .max_bytes = MAX_ERROR_BYTES,
        .no_proxy = json_get_bool(model->row, "local") && url_is_loopback(c->url.data),
        .streams = true};
    if (model->captured)
        capture_add_request(&c->captured_request, &options);
    return http_await(&c->http, options);
}

static void attempt(struct completion *c) {
    const struct model *model = c->request.model;
    uint64_t started_ms = clock_ms();
    const struct http_response *response = post(c);
    const char *id = http_header(response, "request-id");
    AUTO_JSON cJSON *record =
        json_object("attempt", json_number(++c->attempts), "status", json_number(response->status),
                    "first_byte_ms", json_number((double)response->first_byte_ms), "request_id",
                    json_string(id ? id : http_header(response, "x-request-id")));
    if (model->captured && response->status)
        capture_add_head(&c->captured_response, response);
    read_response(c, response);
    decoder_conclude(&c->decoder);
    usage_add(&c->billed, &c->decoder.response.usage);
    AUTO_FREE char *cause =
        c->decoder.failure.error.kind ? failure_cause(&c->decoder.failure, model->row, c->key) : NULL;
    if (model->captured)
        json_set(record, "capture",
                 capture_save(&c->captured_request, &c->captured_response, model->row, c->key));
    buf_release(&c->captured_request);
    buf_release(&c->captured_response);
    json_set_all(record, "ms", json_number((double)(clock_ms() - started_ms)), "model",
                 json_string(model->name), "cancelled", json_flag(c->cancelled), "error", json_string(cause));
    if (c->events->on_attempt)
        c->events->on_attempt(c->ctx, record);
}

/* Retrying */

static int64_t back_off_ms(const struct completion *c) {
    double base_ms = json_get_number(c->request.model->row, "retry_ms");
    double jitter = (double)(random_id(1).text[0] % 16) / 64;
    return (int64_t)(fmin(base_ms * (1 << LESSER(c->retries, MAX_DOUBLINGS)), MAX_BACK_OFF_MS) *
                     (1 - jitter));
}

/* Whether another attempt follows. If so, this has said how, and has waited. */
static bool prepare_retry(struct completion *c, const struct failure *failure, bool wants_key) {
    const struct model *model = c->request.model;
    int64_t allowed = json_get_int(model->row, failure->busy ? "busy_retries" : "retries");
    int64_t wait_ms = 0;
    const char *given_up = wants_key ? NULL : refusals_concede(&c->request, failure);
    AUTO_FREE char *cause = failure_cause(failure, model->row, c->key);
    AUTO_BUF(why);
    buf_addf(&why, "%s: %s; trying again ", model->provider, cause);
    if (wants_key) {
        c->key_renewed = true;
        buf_adds(&why, "with a new key");
    } else if (given_up) {
        c->conceded = true;
        buf_addf(&why, "without %s", given_up);
    } else {
        wait_ms = failure->wait_ms >= 0 ? failure->wait_ms : back_off_ms(c);
        c->waited_ms += wait_ms;
        if (!failure->retry || ++c->retries > allowed || c->waited_ms > MAX_WAIT_MS)
            return false;
        buf_addf(&why, "in %.1f s (%d of %lld)", (double)wait_ms / 1000, c->retries, (long long)allowed);
    }
    if (c->events->on_retry)
        c->events->on_retry(c->ctx, why.data);
    fiber_sleep(&c->timer, c->cancelled ? 0 : (uint64_t)wait_ms);
    return true;
}

/* The whole */

/* Some local servers cut a request down to their context, and answer as if nothing had happened. What they
 * counted is known only once they have answered. */
static void check_fit(struct completion *c) {
    const struct model *model = c->request.model;
    int64_t context = json_get_bool(model->quirks, "truncates") ? discover_context(model->row, model->id) : 0;
    int64_t tokens =
        context > 0 ? GREATER((int64_t)request_size(&c->request) / 4, c->decoder.response.usage.input) : 0;
    if (context > 0 && tokens >= context)
        decoder_fail(
            &c->decoder,
            failure_new("overflow",
                        "the request has about %lld tokens, but the server runs %s with a context of %lld",
                        (long long)tokens, model->id, (long long)context));
}

static void succeed(struct completion *c) {
    const struct model *model = c->request.model;
    if (c->conceded)
        refusals_keep(model);
    /* Ollama tells the context size only once the model is loaded. */
    if (discover_is_quick(model->row) && !discover_context(model->row, model->id))
        discover(json_object(model->provider, json_copy(model->row)), false);
    check_fit(c);
}

static void encode(void *ctx) {
    struct completion *c = ctx;
    buf_clear(&c->url);
    c->decoder.link = request_encode(&c->request, &c->url, &c->body);
}

/* Leaves the outcome in the decoder: an error that is its own explanation in `response`, any other in
 * `failure`. */
static void make_attempts(struct completion *c) {
    const struct model *model = c->request.model;
    struct decoder *d = &c->decoder;
    for (bool wants_key = true; !c->cancelled;) {
        decoder_release(d);
        *d = (struct decoder){.request = &c->request, .events = *c->events, .ctx = c->ctx};
        if (wants_key)
            string_replace(&c->key, credential_await(&c->credential, model->row, c->key, &d->response.error));
        if (!c->key)
            return;
        if (c->request.conversation->has_assets)
            fiber_work(encode, c);
        else
            encode(c);
        check_fit(c);
        if (c->cancelled || d->failure.error.kind)
            return;
        attempt(c);
        wants_key = streq(d->failure.kind, "key") && !d->failure.retry && !c->key_renewed &&
                    credential_takes_time(model->row);
        if (!d->failure.error.kind || c->cancelled || !prepare_retry(c, &d->failure, wants_key))
            break;
    }
    if (!d->failure.error.kind && !c->cancelled)
        succeed(c);
}

static void complete(void *ctx) {
    struct completion *c = ctx;
    struct response *response = &c->decoder.response;
    struct failure *failure = &c->decoder.failure;
    make_attempts(c);
    if (c->cancelled) {
        error_set(&response->error, ERROR_CANCELLED, "cancelled");
    } else if (failure->error.kind) {
        failure_explain(failure, c->request.model->row, c->key);
        response->error = failure->error;
    }
    if (response->error.kind == ERROR_PREFILL && !conversation_is_prefill(c->request.conversation))
        response->error.kind = ERROR_FAILED;
    if (response->error.kind)
        calls_release(response);
    response->billed = c->billed;
    fiber_pass(c->waiter, response);
    decoder_release(&c->decoder);
    buf_release(&c->url);
    buf_release(&c->body);
    free(c->key);
    free(c);
}

struct completion *completion_start(const struct request *request, const struct completion_events *events,
                                    void *ctx) {
    struct completion *c =
        NEW(struct completion, .request = *request, .events = events, .ctx = ctx, .waiter = fiber_self());
    fiber_start(complete, c);
    return c;
}

void completion_cancel(void *completion) {
    struct completion *c = completion;
    c->cancelled = true;
    c->decoder.events = (struct completion_events){0};
    credential_abandon(&c->credential);
    http_cancel(c->http);
    timer_hurry(c->timer);
}

void completion_warm_up(const struct model *model) {
    http_warm_up(json_get_string(model->row, "base_url"));
}
