/* `nvim-agent audit`: verifies a log, or sends its spans to a collector over OTLP/HTTP. */
#include "store/audit.h"
#include "base/env.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "io/http.h"
#include "io/http_url.h"
#include "report/timeline.h"

#define TRACES_PATH "/v1/traces"

enum {
    SPANS_PER_REQUEST = 512,
    TIMEOUT_MS = 30000,
};

struct collector {
    char *url, *origin;
    struct strings headers;
    size_t spans_sent;
};

static bool is_header(struct str name, struct str value) {
    bool valid = name.len > 0;
    for (size_t i = 0; i < name.len; i++)
        valid &= isalnum((unsigned char)name.data[i]) || strchr("-_.", name.data[i]);
    for (size_t i = 0; i < value.len; i++)
        valid &= !iscntrl((unsigned char)value.data[i]);
    return valid;
}

/* From `name=value`, where the value is percent-encoded and a plus sign stays one. */
static bool add_header(struct strings *headers, struct str pair) {
    struct str name;
    if (!str_count(pair, '=') || !str_next(&pair, '=', &name))
        return false;
    AUTO_FREE char *key = str_dup(str_trim(name));
    AUTO_BUF(value);
    url_add_unescaped(&value, str_trim(pair));
    bool valid = is_header(str_of(key), buf_str(&value));
    if (valid)
        http_set_header(headers, key, value.data);
    return valid;
}

static bool add_headers(struct strings *headers, struct error *err) {
    const char *variable = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
    variable = env_or(variable, NULL) ? variable : "OTEL_EXPORTER_OTLP_HEADERS";
    str_each (pair, str_of(getenv(variable)), ',')
        if (str_trim(pair).len && !add_header(headers, pair))
            return error_set(err, ERROR_SETUP, "%s must be name=value pairs, separated by commas", variable);
    http_set_header(headers, "Content-Type", "application/json");
    return true;
}

static bool collector_init(struct collector *collector, const char *url, struct error *err) {
    struct str base = {url, strcspn(url, "?#")};
    const char *query = str_end(base);
    base.len -= str_ends(base, "/");
    collector->url =
        xformat("%.*s%s%s", STR_ARGS(base), str_ends(base, TRACES_PATH) ? "" : TRACES_PATH, query);
    collector->origin = url_origin(url);
    if (!collector->origin)
        return error_set(err, ERROR_SETUP, "--otlp takes an http or https URL");
    return add_headers(&collector->headers, err);
}

static void collector_release(struct collector *collector) {
    free(collector->url);
    free(collector->origin);
    strings_release(&collector->headers);
}

/* Takes `spans`. */
static bool send_spans(struct collector *collector, cJSON *spans, struct error *err) {
    AUTO_JSON cJSON *request = spans_request(spans);
    AUTO_BUF(body);
    json_write(&body, request);
    struct http_options options = {collector->url, .headers = &collector->headers, .body = &body,
                                   .timeout_ms = TIMEOUT_MS};
    const struct http_response *response = http_await(NULL, options);
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    const cJSON *partly = json_get(answer, "partialSuccess");
    int64_t rejected =
        json_get_int(partly, "rejectedSpans") | strtoll(json_get_text(partly, "rejectedSpans"), NULL, 10);
    if (response->error.kind)
        return error_set(err, ERROR_FAILED, "%s", response->error.message);
    if (!http_is_success(response))
        return error_set(err, ERROR_FAILED, "%s answered HTTP %d %.200s", collector->origin, response->status,
                         json_get_text(answer, "message"));
    if (rejected)
        return error_set(err, ERROR_FAILED, "%s rejected %lld of the spans %.200s", collector->origin,
                         (long long)rejected, json_get_text(partly, "errorMessage"));
    collector->spans_sent += (size_t)cJSON_GetArraySize(spans);
    return true;
}

static bool send_log(struct collector *collector, const struct log *log, struct error *err) {
    AUTO(timeline_release) struct timeline timeline = {0};
    bool going = timeline_read(&timeline, log->path, false, err);
    for (const cJSON *step = json_first(timeline.steps); going && step;) {
        cJSON *spans = cJSON_CreateArray();
        for (size_t i = 0; step && i < SPANS_PER_REQUEST; i++, step = step->next)
            json_push(spans, span_of_step(step, log->id));
        going = send_spans(collector, spans, err);
    }
    return going;
}

static int export_log(int argc, char **argv) {
    const char *url = NULL;
    bool json = false;
    int words = options_parse(argc, argv, NULL, {"otlp", .value = &url}, {"json", .is_set = &json});
    if (!url || words < 0 || words > 1)
        return command_usage("audit");

    AUTO(collector_release) struct collector collector = {0};
    AUTO(logs_release) struct logs logs = {0};
    struct error err = {0};
    if (!collector_init(&collector, url, &err) ||
        !logs_choose(&logs, words ? argv[1] : "latest", false, &err) ||
        !send_log(&collector, logs.items, &err))
        return command_fail(&err);
    AUTO_JSON cJSON *sent =
        json_object("id", json_string(logs.items->id), "spans", json_number((double)collector.spans_sent));
    if (json)
        console_print_json(sent);
    else
        printf("Spans sent to %s: %zu\n", collector.origin, collector.spans_sent);
    return EXIT_COMPLETED;
}

int command_audit(int argc, char **argv) {
    if (streq(argv[1], "export"))
        return export_log(argc - 1, argv + 1);
    if (argc != 3 || !streq(argv[1], "verify"))
        return command_usage("audit");
    struct error err = {0};
    struct audit_head head;
    AUTO(logs_release) struct logs logs = {0};
    bool is_session = path_is_session(argv[2]); /* it would read as a log that was altered */
    if ((is_session && !logs_choose(&logs, argv[2], false, &err)) ||
        !audit_verify(is_session ? logs.items->path : argv[2], &head, &err))
        return command_fail(&err);
    printf("ok: %lld records; the last one's hash is %s\n", (long long)head.records,
           head.records ? head.hash.text : "none");
    puts("A chain cannot show that records were cut off its end, or that all of it was written anew.\n"
         "To detect that later, keep this hash somewhere else.");
    return EXIT_COMPLETED;
}
