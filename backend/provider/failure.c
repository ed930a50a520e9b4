#include "provider/failure.h"

#include "base/data.h"
#include "base/utf8.h"
#include "provider/credential.h"

#include <stdio.h>

enum {
    MAX_SHOWN_BYTES = 600
};

/* Providers tell the kinds of error apart only by their wording, which is kept as data. */
static bool says_any(const char *text, const cJSON *phrases) {
    json_each (phrase, phrases)
        if (strcasestr(text, phrase->valuestring))
            return true;
    return false;
}

static bool says(const char *text, const char *kind) {
    return says_any(text, json_get(data_json("providers-errors.json"), kind));
}

static const cJSON *innermost(const cJSON *body) {
    if (cJSON_IsArray(body))
        body = json_first(body);
    const cJSON *error = json_get(body, "error");
    return cJSON_IsObject(error) || cJSON_IsString(error) ? error : body;
}

static void add_message(struct buf *out, const cJSON *error) {
    const cJSON *message = json_get(error, json_get(error, "message")   ? "message"
                                           : json_get(error, "Message") ? "Message"
                                                                        : "detail");
    const char *upstream = json_get_string(json_get(error, "metadata"), "raw");
    if (!message)
        message = error;
    if (cJSON_IsString(message))
        buf_adds(out, message->valuestring);
    else
        json_write(out, message);
    if (upstream)
        buf_addf(out, ": %s", upstream);
}

/* Adds up such as `1m2.5s`, `250ms` and `7 seconds`; negative if it is none. */
static int64_t duration_ms(const char *text) {
    double total = -1;
    for (char *unit; isdigit((unsigned char)*text); text = unit + strspn(unit, "hms")) {
        double count = strtod(text, &unit);
        unit += *unit == ' ';
        bool milli = text_starts(unit, "ms") || text_starts(unit, "mil");
        total = GREATER(total, 0) + count * (milli ? 1 : *unit == 'h' ? 3600e3 : *unit == 'm' ? 60e3 : 1e3);
    }
    return (int64_t)LESSER(total, 1e12);
}

/* Google gives the wait a field of the body, and others a sentence. */
static int64_t wait_in(const char *text, const cJSON *error) {
    static const char *const leads[] = {"try again in ", "retry in ", "retry after "};
    json_each (detail, json_get(error, "details"))
        if (json_get_string(detail, "retryDelay"))
            return duration_ms(json_get_string(detail, "retryDelay"));
    for (size_t i = 0; i < COUNT(leads); i++)
        if (strcasestr(text, leads[i]))
            return duration_ms(strcasestr(text, leads[i]) + strlen(leads[i]));
    return -1;
}

static const char *kind_of(int status, const char *text, bool names_wait) {
    static const char *const certain[] = {"no_quota",  "allowance", "quota",  "toolless",
                                          "workspace", "region",    "garbled"};
    for (size_t i = 0; i < COUNT(certain); i++)
        if (says(text, certain[i]))
            return certain[i];
    if (status != 429 && !says(text, "rate") && (status == 413 || says(text, "overflow")))
        return "overflow";
    if (status == 401 || (status / 100 == 4 && status != 429 && says(text, "key")) ||
        (status == 403 && says(text, "about_key")))
        return "key";
    /* Waiting brings no money, but a limit on speed often comes with an offer to pay for more. */
    if (status / 100 == 4 && !names_wait && !says(text, "speed") && says(text, "money"))
        return "quota";
    if (status / 100 == 4 && says(text, "account"))
        return "account";
    if (status == 407 || (status == 403 && says(text, "web_page")))
        return "blocked";
    if (status == 408 || status == 409 || status == 429 || status >= 500)
        return "later";
    if (says(text, "unverified"))
        return "unverified";
    if (status == 404 || says(text, "model"))
        return "model";
    return status == 402 ? "quota" : status == 403 ? "forbidden" : status / 100 == 3 ? "redirect" : "other";
}

struct failure failure_new(const char *kind, const char *format, ...) {
    struct failure f = {.kind = kind, .retry = is_one_of(kind, "later garbled"), .wait_ms = -1};
    f.error.kind = is_one_of(kind, "overflow allowance") ? ERROR_OVERFLOW : ERROR_FAILED;
    va_list args;
    va_start(args, format);
    vsnprintf(f.error.message, sizeof f.error.message, format, args);
    va_end(args);
    return f;
}

/* `text` is the whole error, with its codes. */
static struct failure classify(int status, const char *text, const cJSON *body) {
    AUTO_BUF(message);
    if (body)
        add_message(&message, innermost(body));
    int64_t wait_ms = wait_in(text, innermost(body));
    struct failure f =
        failure_new(kind_of(status, text, wait_ms >= 0), "%s", body ? buf_cstr(&message) : text);
    f.status = status;
    f.wait_ms = wait_ms;
    f.busy = status == 429 || status == 503 || status == 529 || says(text, "busy");
    if (streq(f.kind, "other") && says(text, "prefill"))
        f.error.kind = ERROR_PREFILL;
    if (streq(f.kind, "allowance") && strstr(text, "Limit "))
        f.allowance = strtoll(strstr(text, "Limit ") + strlen("Limit "), NULL, 10);
    /* A local server may report what it lacks as its own failure. */
    bool refusal =
        f.error.kind == ERROR_FAILED && !f.busy && (status == 500 || !(f.retry || streq(f.kind, "key")));
    uint32_t bit = 1;
    json_each (thing, refusal ? json_get(data_json("providers-errors.json"), "optional") : NULL) {
        f.named |= says_any(text, json_get(thing, "says")) ? bit : 0;
        bit <<= 1;
    }
    return f;
}

struct failure failure_of_response(const struct http_response *response) {
    if (response->error.kind && (!response->status || http_is_success(response)))
        return (struct failure){.error = response->error,
                                .retry = response->transient,
                                .kind = response->transient ? "network" : NULL,
                                .wait_ms = -1};
    AUTO_JSON cJSON *body = json_parse(buf_str(&response->body), NULL);
    struct failure f = classify(response->status, buf_cstr(&response->body), body);
    const char *should_retry = http_header(response, "x-should-retry");
    int64_t wait_ms = http_retry_after_ms(response);
    if (wait_ms >= 0)
        f.wait_ms = wait_ms;
    f.retry = streq(should_retry, "true") || (f.status == 402 && wait_ms >= 0) ||
              (f.retry && !streq(should_retry, "false"));
    if (f.status == 429 && streq(http_header(response, "x-ratelimit-limit-req-minute"), "0"))
        f = (struct failure){f.error, .status = f.status, .kind = "no_quota"};
    error_set(&f.error, f.error.kind, "HTTP %d%s%s", f.status, *f.error.message ? ": " : "", f.error.message);
    return f;
}

struct failure failure_of_event(const cJSON *event) {
    AUTO_BUF(text);
    json_write(&text, innermost(event));
    int64_t status = json_get_int(innermost(event), "code");
    if (status < 400 || status > 599)
        status = says(text.data, "key")       ? 401
                 : says(text.data, "rate")    ? 429
                 : says(text.data, "busy")    ? 529
                 : says(text.data, "invalid") ? 400
                                              : 500;
    return classify((int)status, text.data, event);
}

static void add_remedy(struct buf *out, const struct failure *f, const cJSON *row) {
    const char *kind = f->kind, *name = json_get_text(row, "provider");
    if (streq(kind, "later") && f->wait_ms >= 1000) {
        buf_addf(out, "Send again in %lld s", (long long)(f->wait_ms + 999) / 1000);
        return;
    }
    if (streq(kind, "network") && json_get_bool(row, "local")) {
        kind = "server";
    } else if (streq(kind, "key") && json_get(row, "api_key_cmd")) {
        kind = "key_command";
    } else if (streq(kind, "key") && json_get(row, "api_key_env") && !json_at(row, "remedies", "key")) {
        kind = "key_variable";
        name = json_get_string(row, "api_key_env");
    }
    const cJSON *remedies =
        json_get(json_at(row, "remedies", kind) ? row : data_json("providers-errors.json"), "remedies");
    buf_add_replacing(out, str_of(json_get_string(remedies, kind)), "NAME", str_of(name));
}

char *failure_cause(const struct failure *f, const cJSON *row, const char *key) {
    AUTO_BUF(whole);
    AUTO_BUF(line);
    buf_adds(&whole, f->error.message);
    credential_scrub(row, key, &whole);
    utf8_add_excerpt(&line, buf_str(&whole), MAX_SHOWN_BYTES);
    return str_dup(str_without_end(buf_str(&line), "."));
}

void failure_explain(struct failure *f, const cJSON *row, const char *key) {
    AUTO_FREE char *cause = failure_cause(f, row, key);
    AUTO_BUF(remedy);
    if (f->kind)
        add_remedy(&remedy, f, row);
    error_set(&f->error, f->error.kind, "%s: %s%s%s", json_get_text(row, "provider"), cause,
              remedy.len ? ". " : "", buf_cstr(&remedy));
}
