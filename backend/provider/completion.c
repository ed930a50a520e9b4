#include "provider/completion.h"

#include "io/http_url.h"
#include "io/sse.h"
#include "io/work.h"
#include "provider/capture.h"
#include "provider/credential.h"
#include "provider/discover.h"
#include "provider/mend.h"
#include "provider/refusals.h"
#include "provider/wire.h"

#include <math.h>

enum {
    MAX_WAIT_MS = 6 * 60000, /* in all; a provider that asks for more is better reported than waited for */
    MAX_BACK_OFF_MS = 60000,
    MAX_DOUBLINGS = 6,
    FRAME_MS = 50, /* no host shows text more often */
    SLOW_STREAM_MS = 250,
    MAX_RESPONSE_BYTES = 256 << 20,
    MAX_ERROR_BYTES = 64 << 10
};

struct completion {
    struct request request;
    const struct completion_events *events;
    void *ctx;
    char *key;
    int attempts, retries;
    int64_t waited_ms;
    bool key_renewed, conceded, cancelled;
    struct response response;
    struct usage billed;

    /* What we are waiting for: at most one of these, or a worker or a local server, which soon end. */
    struct credential *credential;
    struct http *http;
    struct timer *timer;

    /* Of the current attempt. */
    struct buf url, body;
    struct token prefix;
    struct sse sse;
    struct decoder decoder;
    struct capture capture;
    cJSON *record;
    uint64_t started_ms, answered_ms;
    size_t received_bytes;
};

static void start_attempt(void *ctx);

void usage_add(struct usage *total, const struct usage *more) {
    if (!more->input && !more->output)
        return;
    total->input += more->input;
    total->cached += more->cached;
    total->cache_written += more->cache_written;
    total->output += more->output;
    total->cost += more->cost;
}

static void finish(void *ctx) {
    struct completion *c = ctx;
    c->timer = NULL;
    if (c->cancelled) {
        response_release(&c->response);
        error_set(&c->response.error, ERROR_CANCELLED, "cancelled");
    }
    c->cancelled = true; /* so that on_done may still call completion_cancel() */
    c->response.billed = c->billed;
    c->events->on_done(c->ctx, &c->response);
    response_release(&c->response);
    buf_release(&c->url);
    buf_release(&c->body);
    free(c->key);
    free(c);
}

static void on_key(void *ctx, const char *key, const struct error *err) {
    struct completion *c = ctx;
    c->credential = NULL;
    string_replace(&c->key, xstrdup(key));
    if (key) {
        start_attempt(c);
    } else {
        c->response.error = *err;
        finish(c);
    }
}

static void get_key(struct completion *c) {
    const struct model *model = c->request.model;
    c->credential = credential_start(model->provider, model->row, c->key, on_key, c);
}

/* Retrying */

static int64_t back_off_ms(const struct completion *c) {
    double base_ms = json_get_number(c->request.model->row, "retry_ms");
    double jitter = (double)(random_id(1).text[0] % 16) / 64;
    return (int64_t)(fmin(base_ms * (1 << LESSER(c->retries, MAX_DOUBLINGS)), MAX_BACK_OFF_MS) *
                     (1 - jitter));
}

/* Returns how long to wait before another attempt, and adds to `how` what it will be; or -1 if there is none.
 */
static int64_t plan_retry(struct completion *c, const struct failure *failure, struct buf *how) {
    const cJSON *row = c->request.model->row;
    AUTO_BUF(conceded);
    if (failure->recourse == RECOURSE_NEW_KEY && !c->key_renewed && credential_takes_time(row)) {
        c->key_renewed = true;
        buf_adds(how, "with a new key");
        return 0;
    }
    if (refusals_concede(&c->request, failure, &conceded)) {
        c->conceded = true;
        buf_addf(how, "without %s", conceded.data);
        return 0;
    }
    int64_t allowed = json_get_int(row, failure->busy ? "busy_retries" : "retries");
    int64_t wait_ms = failure->wait_ms >= 0 ? failure->wait_ms : back_off_ms(c);
    if (failure->recourse != RECOURSE_RETRY || c->retries >= allowed || c->waited_ms + wait_ms > MAX_WAIT_MS)
        return -1;
    c->waited_ms += wait_ms;
    buf_addf(how, "in %.1f s (%d of %lld)", (double)wait_ms / 1000, ++c->retries, (long long)allowed);
    return wait_ms;
}

static void announce_retry(struct completion *c, const struct failure *failure, const char *how) {
    AUTO_BUF(why);
    buf_addf(&why, "%s: ", c->request.model->provider);
    failure_add_cause(&why, failure, c->request.model->row, c->key);
    buf_addf(&why, "; trying again %s", how);
    if (c->events->on_retry)
        c->events->on_retry(c->ctx, why.data);
}

/* Some local servers cut a request down to their context, and answer as if nothing had happened. Then this
 * sets the response's error. `reported` is the input that the server counted, if it has answered. */
static bool is_truncated(struct completion *c, int64_t reported) {
    const struct model *model = c->request.model;
    int64_t context = json_get_bool(model->quirks, "truncates") ? discover_context(model->row, model->id) : 0;
    int64_t tokens = context > 0 ? GREATER((int64_t)request_size(&c->request) / 4, reported) : 0;
    if (context <= 0 || tokens < context)
        return false;
    struct failure failure = {.remedy = "overflow"};
    error_set(&failure.error, ERROR_OVERFLOW,
              "the request has about %lld tokens, but the server runs %s with a context of %lld",
              (long long)tokens, model->id, (long long)context);
    failure_explain(&failure, model->provider, model->row, c->key);
    response_release(&c->response);
    c->response.error = failure.error;
    return true;
}

static void on_context_known(void *ctx) {
    struct completion *c = ctx;
    is_truncated(c, c->response.usage.input);
    finish(c);
}

/* Ollama tells the context size only once the model is loaded. */
static void succeed(struct completion *c) {
    const struct model *model = c->request.model;
    if (c->conceded)
        refusals_keep(model);
    if (discover_is_quick(model->row) && !discover_context(model->row, model->id))
        discover_start(json_object(model->provider, json_copy(model->row)), false, on_context_known, c);
    else
        on_context_known(c);
}

/* One attempt */

static void report_attempt(struct completion *c, const struct failure *failure) {
    AUTO_JSON cJSON *record = c->record;
    AUTO_FREE char *capture = capture_finish(&c->capture, c->request.model, c->key);
    AUTO_BUF(cause);
    c->record = NULL;
    json_set(record, "capture", json_string(capture));
    json_set(record, "ms", json_number((double)(clock_ms() - c->started_ms)));
    json_set(record, "model", json_string(c->request.model->name));
    json_set(record, "cancelled", json_flag(c->cancelled));
    if (failure->error.kind) {
        failure_add_cause(&cause, failure, c->request.model->row, c->key);
        json_set(record, "error", json_str(buf_str(&cause)));
    }
    if (c->events->on_attempt)
        c->events->on_attempt(c->ctx, record);
}

/* While this runs nothing is waited for, so a callback that cancels only sets the flag. */
static void end_attempt(struct completion *c) {
    const struct model *model = c->request.model;
    c->http = NULL;
    decoder_conclude(&c->decoder, &c->response);
    usage_add(&c->billed, &c->response.usage);
    struct failure failure = c->decoder.failure;
    if (!failure.error.kind)
        mend_calls(&c->response, buf_str(&c->decoder.text), c->request.tools);
    decoder_release(&c->decoder);
    sse_release(&c->sse);
    report_attempt(c, &failure);
    AUTO_BUF(how);
    int64_t wait_ms = failure.error.kind && !c->cancelled ? plan_retry(c, &failure, &how) : -1;
    if (wait_ms >= 0)
        announce_retry(c, &failure, how.data);
    if (c->cancelled) {
        finish(c);
    } else if (!failure.error.kind) {
        succeed(c);
    } else if (wait_ms < 0) {
        if (failure.error.kind == ERROR_PREFILL && !conversation_is_prefill(c->request.conversation))
            failure.error.kind = ERROR_FAILED;
        failure_explain(&failure, model->provider, model->row, c->key);
        c->response.error = failure.error;
        finish(c);
    } else if (failure.recourse == RECOURSE_NEW_KEY) {
        get_key(c);
    } else {
        c->timer = timer_start((uint64_t)wait_ms, start_attempt, c);
    }
}

static void on_head(void *ctx, const struct http_response *response) {
    struct completion *c = ctx;
    const char *id = http_header(response, "request-id");
    c->answered_ms = clock_ms();
    capture_head(&c->capture, response);
    json_set(c->record, "status", json_number(response->status));
    json_set(c->record, "first_byte_ms", json_number((double)response->first_byte_ms));
    json_set(c->record, "request_id", json_string(id ? id : http_header(response, "x-request-id")));
}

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

static void on_data(void *ctx, struct str bytes) {
    struct completion *c = ctx;
    c->received_bytes += bytes.len;
    capture_data(&c->capture, bytes);
    if (!sse_feed(&c->sse, bytes) || c->received_bytes > MAX_RESPONSE_BYTES) {
        struct failure failure = {.remedy = "later"};
        error_set(&failure.error, ERROR_FAILED,
                  "the response is over the limit of %d MB an event, or %d MB in all",
                  SSE_MAX_EVENT_BYTES >> 20, MAX_RESPONSE_BYTES >> 20);
        decoder_fail(&c->decoder, failure);
    }
    if (c->decoder.over && !c->cancelled) {
        http_abandon(c->http);
        end_attempt(c);
    } else if (!c->decoder.calls.len && clock_ms() - c->answered_ms > SLOW_STREAM_MS) {
        http_rest(FRAME_MS); /* but not before a call, which can run as soon as it is whole */
    }
}

/* What is not an event is a bare error, or shows that we are talking to the wrong kind of server. */
static void judge_stray_text(struct completion *c) {
    AUTO_JSON cJSON *stray = json_parse(buf_str(&c->sse.stray), NULL);
    struct failure failure = {.status = 404, .remedy = "model"};
    if (json_get(cJSON_IsArray(stray) ? stray->child : stray, "error")) {
        decoder_fail(&c->decoder, failure_of_event(stray));
    } else if (c->sse.stray.len && !c->decoder.has_events) {
        error_set(&failure.error, ERROR_FAILED, "the answer is not a stream of events: %s",
                  c->sse.stray.data);
        decoder_fail(&c->decoder, failure);
    }
}

static void on_http_done(void *ctx, struct http_response *response) {
    struct completion *c = ctx;
    c->http = NULL;
    capture_data(&c->capture, buf_str(&response->body));
    if (c->cancelled || !http_is_success(response) || (response->error.kind && !c->decoder.whole)) {
        decoder_fail(&c->decoder, failure_of_response(response));
    } else if (!response->error.kind) {
        sse_finish(&c->sse);
        judge_stray_text(c);
    }
    end_attempt(c);
}

static void encode(void *ctx) {
    struct completion *c = ctx;
    buf_clear(&c->url);
    c->prefix = encoder_run(&c->request, &c->url, &c->body);
}

static void post(void *ctx) {
    struct completion *c = ctx;
    if (c->cancelled || is_truncated(c, 0)) {
        finish(c);
        return;
    }
    const struct model *model = c->request.model;
    AUTO(strings_release) struct strings headers = {0};
    c->started_ms = clock_ms();
    c->received_bytes = 0;
    c->record = json_object("attempt", json_number(++c->attempts), "status", json_number(0), "first_byte_ms",
                            json_number(0));
    decoder_init(&c->decoder, model, c->prefix, c->events, c->ctx);

    const char *key_header = json_get_string(model->quirks, "cache_key_header");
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
        .on_head = on_head,
        .on_data = on_data,
        .on_done = on_http_done,
        .ctx = c};
    if (model->captured)
        capture_start(&c->capture, &options);
    c->http = http_start(&options);
}

static void start_attempt(void *ctx) {
    struct completion *c = ctx;
    c->timer = NULL;
    if (c->request.conversation->has_assets) {
        work_start(encode, post, c);
    } else {
        encode(c);
        post(c);
    }
}

struct completion *completion_start(const struct request *request, const struct completion_events *events,
                                    void *ctx) {
    struct completion *c = NEW(struct completion, .request = *request, .events = events, .ctx = ctx);
    c->sse = (struct sse){.on_event = on_event, .ctx = c};
    get_key(c);
    return c;
}

void completion_cancel(struct completion *c) {
    if (c->cancelled)
        return;
    c->cancelled = true;
    c->decoder.events = NULL;
    if (c->http)
        http_cancel(c->http);
    if (c->credential)
        credential_abandon(c->credential);
    if (c->credential || c->timer) {
        timer_stop(&c->timer);
        defer(finish, c);
    }
}

void completion_warm_up(const struct model *model) {
    http_warm_up(json_get_string(model->row, "base_url"));
}
