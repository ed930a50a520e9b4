#include "provider/decoder.h"

#include "base/data.h"
#include "base/utf8.h"
#include "provider/wire.h"

#include <math.h>
#include <strings.h>

void decoder_fail(struct decoder *d, struct failure failure) {
    if (!d->failure.error.kind)
        d->failure = failure;
    d->over = true;
}

/* 1 for the escape of a pair's first half, 2 for its second, and otherwise 0. */
static int surrogate_half(struct str text) {
    if (text.len < 6 || strncasecmp(text.data, "\\ud", 3) != 0)
        return 0;
    return strchr("89abAB", text.data[3]) ? 1 : strchr("cdefCDEF", text.data[3]) ? 2 : 0;
}

/* Servers that cut text in UTF-16 can split a character over two events. Its first half is moved to the
 * second. */
static struct str join_surrogates(struct decoder *d, struct str data, struct buf *storage) {
    const char *copied = data.data;
    struct str rest = data;
    char held[sizeof d->high_surrogate] = "";
    for (const char *at; rest.len && (at = memchr(rest.data, '\\', rest.len)); rest = str_from(rest, 2)) {
        rest = str_between(at, str_end(data));
        if (surrogate_half(rest) == 1 && str_starts(str_from(rest, 6), "\"")) {
            buf_add(storage, str_between(copied, at));
            memcpy(held, at, 6);
            copied = at + 6;
        } else if (surrogate_half(rest) == 2 && at > copied && at[-1] == '"') {
            buf_addf(storage, "%.*s%s", (int)(at - copied), copied, d->high_surrogate);
            copied = at;
        }
    }
    if (copied == data.data)
        return data;
    memcpy(d->high_surrogate, held, sizeof held);
    buf_add(storage, str_between(copied, str_end(data)));
    return buf_str(storage);
}

static void decode(struct decoder *d, const cJSON *event) {
    const struct requested_call *call = vec_last(&d->response.calls);
    size_t count = d->response.calls.len, size = call ? call->raw_args.len : 0;
    d->request->model->wire->decode(d, event);
    call = vec_last(&d->response.calls);
    if (call && (d->response.calls.len != count || call->raw_args.len != size) && d->events.on_call)
        d->events.on_call(d->ctx, call->name, buf_str(&call->raw_args));
}

void decoder_feed(struct decoder *d, struct str data) {
    data = str_trim(data);
    if (d->over || !data.len)
        return;
    if (str_is(data, "[DONE]")) {
        d->whole |= d->has_content || d->response.calls.len;
        d->over = true;
        return;
    }
    AUTO_BUF(storage);
    AUTO_JSON cJSON *event = json_parse_brief(join_surrogates(d, data, &storage));
    const cJSON *error = json_get(cJSON_IsArray(event) ? event->child : event, "error");
    d->has_events = true;
    if (!event) /* to skip it would lose text unnoticed */
        decoder_fail(d, failure_new("later", "the response was cut off or garbled"));
    else if (cJSON_IsObject(error) || cJSON_IsString(error) || streq(json_get_string(event, "type"), "error"))
        decoder_fail(d, failure_of_event(event));
    else
        decode(d, event);
}

/* Text and thinking */

void decoder_text(struct decoder *d, struct str text) {
    if (!text.len)
        return;
    decoder_end_thinking(d, NULL);
    d->has_content = true;
    buf_add(&d->text, text);
    if (d->events.on_text)
        d->events.on_text(d->ctx, text);
}

void decoder_thinking(struct decoder *d, struct str text) {
    if (!text.len)
        return;
    d->thinking = d->has_content = true;
    if (d->events.on_thinking)
        d->events.on_thinking(d->ctx, text);
}

void decoder_end_thinking(struct decoder *d, cJSON *opaque) {
    if ((d->thinking || opaque) && d->events.on_thinking_end)
        d->events.on_thinking_end(d->ctx, opaque);
    d->thinking = false;
    cJSON_Delete(opaque);
}

cJSON *decoder_own(const struct decoder *d, cJSON *data) {
    json_set(data, "model", json_string(d->request->model->name));
    return data;
}

cJSON *decoder_bind(struct decoder *d, cJSON *data) {
    AUTO_BUF(text);
    json_set(decoder_own(d, data), "prefix", json_string(d->link.text));
    json_write(&text, data);
    d->link = hash_hex(buf_str(&text), 16);
    json_set(data, "link", json_string(d->link.text));
    return data;
}

/* The end */

void decoder_stop(struct decoder *d, const char *reason) {
    if (!reason || !*reason)
        return;
    const cJSON *reasons = json_get(data_json("providers-errors.json"), "stops");
    d->whole = true;
    if (json_has_string(json_get(reasons, "length"), reason))
        d->response.stop = STOP_LENGTH;
    else if (json_has_string(json_get(reasons, "refused"), reason))
        d->response.stop = STOP_REFUSED;
    else if (json_has_string(json_get(reasons, "failed"), reason))
        decoder_fail(d, failure_new("later", "the response failed (%s)", reason));
}

void decoder_explain_stop(struct decoder *d, const cJSON *details) {
    struct str text = text_at(details, json_get(details, "explanation") ? "explanation" : "finishMessage");
    if (text.len && !d->response.explanation.len)
        utf8_add_excerpt(&d->response.explanation, text, 400);
    if (text.len && text_at(details, "recommended_model").len) {
        buf_adds(&d->response.explanation, " It suggests ");
        utf8_add_excerpt(&d->response.explanation, text_at(details, "recommended_model"), 80);
        buf_addc(&d->response.explanation, '.');
    }
}

static double price_of(const cJSON *price, const char *name, const char *fallback) {
    const cJSON *rate = json_get(price, json_get(price, name) ? name : fallback);
    return cJSON_IsNumber(rate) ? rate->valuedouble / 1e6 : NAN;
}

static double cost_of(const struct usage *usage, const struct model *model) {
    const cJSON *price = json_get(model->row, "price");
    bool for_an_hour = json_get(model->quirks, "cache_ttl") && json_get(model->quirks, "cache_marks");
    double write_price =
        for_an_hour ? 2 * price_of(price, "input", "input") : price_of(price, "cache_write", "input");
    const cJSON *tier = json_get(price, "above");
    bool above = tier && usage->input > json_get_int(tier, "tokens");
    double input =
        (double)(usage->input - usage->cached - usage->cache_written) * price_of(price, "input", "input") +
        (double)usage->cached * price_of(price, "cache_read", "input") +
        (double)usage->cache_written * write_price;
    double output = (double)usage->output * price_of(price, "output", "output");
    return above ? input * json_get_number(tier, "input") + output * json_get_number(tier, "output")
                 : input + output;
}

/* Counts that do not add up would make a negative cost, which would undo a session's budget. */
static struct usage settled_usage(const struct decoder *d) {
    struct usage usage = d->response.usage;
    usage.cached = GREATER(usage.cached, 0);
    usage.cache_written = GREATER(usage.cache_written, 0);
    usage.output = GREATER(usage.output, 0);
    usage.input = GREATER(usage.input, usage.cached + usage.cache_written);
    if (usage.cost <= 0 || isinf(usage.cost))
        usage.cost = cost_of(&usage, d->request->model);
    return usage;
}

/* Some servers answer 200 to a request that does not fit. */
static bool overflowed(const struct decoder *d) {
    const struct model *model = d->request->model;
    if (d->response.stop == STOP_LENGTH && !d->response.usage.output && !d->has_content &&
        !d->response.calls.len)
        return true;
    return json_get_bool(model->quirks, "silent_overflow") && model->context &&
           d->response.usage.input > model->context;
}

void decoder_conclude(struct decoder *d) {
    d->response.usage = settled_usage(d); /* a response that is stopped or fails is billed too */
    if (!d->whole)
        decoder_fail(d, failure_new("later", "the response was cut off before its end"));
    if (!d->failure.error.kind && d->request->model->wire->flush)
        d->request->model->wire->flush(d);
    if (overflowed(d))
        decoder_fail(d, failure_new("overflow", "the request does not fit the model's context"));
    if (d->failure.error.kind)
        return;
    decoder_end_thinking(d, NULL);
    calls_settle(d);
}

void decoder_release(struct decoder *d) {
    calls_release(&d->response);
    buf_release(&d->response.explanation);
    buf_release(&d->text);
    buf_release(&d->signature);
    cJSON_Delete(d->held);
    buf_release(&d->held_text);
    buf_release(&d->tags.text);
    *d = (struct decoder){0};
}
