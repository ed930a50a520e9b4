/* `nvim-agent report`: all sessions added up, by tool and by model. */
#include "cli/commands.h"
#include "cli/options.h"
#include "report/table.h"
#include "report/timeline.h"

#include <math.h>
#include <pthread.h>
#include <time.h>

/* The steps of one tool or model. */
struct tally {
    char *name;
    size_t count, failed, not_run, unfinished, cut;
    double tokens;
    VEC(double) durations_ms;
    struct usage usage;
};

struct tallies {
    struct tally *items;
    size_t len, cap;
};

struct report {
    double since_ms;
    const char *tool; /* NULL: all of them, and the models */
    bool here, json;

    size_t sessions, turns;
    int64_t damaged;
    struct usage usage;
    struct tallies tools, models;
};

static struct tally *tally_of(struct tallies *tallies, const char *name) {
    vec_each (tally, tallies)
        if (streq(tally->name, name))
            return tally;
    vec_push(tallies, (struct tally){.name = xstrdup(name)});
    return &tallies->items[tallies->len - 1];
}

static void count_step(struct report *report, struct tally *tally, const cJSON *step) {
    const char *outcome = json_get_text(step, "outcome");
    struct usage usage = usage_from_json(json_get(step, "usage"));
    tally->count++;
    tally->failed += streq(outcome, "failed");
    tally->not_run += streq(outcome, "not_run");
    tally->unfinished += streq(outcome, "unfinished");
    tally->cut += json_get_bool(step, "cut");
    tally->tokens += json_get_number(step, "tokens");
    if (json_get(step, "ms"))
        vec_push(&tally->durations_ms, json_get_number(step, "ms"));
    usage_add(&tally->usage, &usage);
    usage_add(&report->usage, &usage);
}

static void count_session(void *ctx, const struct log *log, const struct timeline *timeline) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct report *report = ctx;
    bool counted = false;
    pthread_mutex_lock(&mutex);
    json_each (step, timeline->steps) {
        if (json_get_number(step, "time") < report->since_ms ||
            (report->tool && !streq(json_get_string(step, "tool"), report->tool)))
            continue;
        counted = true;
        report->turns += step_is(step, "turn");
        if (step_is(step, "call"))
            count_step(report, tally_of(&report->tools, json_get_text(step, "tool")), step);
        else if (step_is(step, "request"))
            count_step(report, tally_of(&report->models, json_get_text(step, "model")), step);
    }
    report->sessions += counted;
    report->damaged += timeline->damaged;
    pthread_mutex_unlock(&mutex);
}

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static int most_used_first(const void *a, const void *b) {
    const struct tally *left = a, *right = b;
    return left->count == right->count  ? strcmp(left->name, right->name)
           : left->count < right->count ? 1
                                        : -1;
}

/* Percentiles are by nearest rank. */
static void add_latency(cJSON *row, double *ms, size_t count) {
    if (!count)
        return;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += ms[i];
    qsort(ms, count, sizeof *ms, ascending);
    json_set(row, "p50_ms", json_number(ms[(count * 50 - 1) / 100]));
    json_set(row, "p95_ms", json_number(ms[(count * 95 - 1) / 100]));
    json_set(row, "total_ms", json_number(total));
}

static cJSON *tool_row(const struct tally *tally) {
    return json_object("name", json_string(tally->name), "calls", json_number((double)tally->count), "failed",
                       json_number((double)tally->failed), "not_run", json_number((double)tally->not_run),
                       "unfinished", json_number((double)tally->unfinished), "tokens",
                       json_number(tally->tokens), "cut", json_number((double)tally->cut));
}

static cJSON *model_row(const struct tally *tally) {
    const struct usage *usage = &tally->usage;
    return json_object("name", json_string(tally->name), "requests", json_number((double)tally->count),
                       "failed", json_number((double)tally->failed), "usage", usage_to_json(usage),
                       "cache_share",
                       json_number(usage->input ? (double)usage->cached / (double)usage->input : 0));
}

/* Releases `tallies`. */
static cJSON *take_rows(struct tallies *tallies, cJSON *(*row_of)(const struct tally *)) {
    cJSON *rows = cJSON_CreateArray();
    vec_sort(tallies, most_used_first);
    vec_each (tally, tallies) {
        cJSON *row = row_of(tally);
        add_latency(row, tally->durations_ms.items, tally->durations_ms.len);
        json_push(rows, row);
        vec_release(&tally->durations_ms);
        free(tally->name);
    }
    vec_release(tallies);
    return rows;
}

static const struct column tool_columns[] = {
    {"TOOL", {"name"}, CELL_TEXT},
    {"CALLS", {"calls"}, CELL_NUMBER},
    {"FAILED", {"failed"}, CELL_NUMBER},
    {"NOT RUN", {"not_run"}, CELL_NUMBER},
    {"UNFINISHED", {"unfinished"}, CELL_NUMBER},
    {"P50", {"p50_ms"}, CELL_DURATION},
    {"P95", {"p95_ms"}, CELL_DURATION},
    {"TOTAL", {"total_ms"}, CELL_DURATION},
    {"TOKENS", {"tokens"}, CELL_NUMBER},
    {"CUT", {"cut"}, CELL_NUMBER},
    {0},
};

static const struct column model_columns[] = {
    {"MODEL", {"name"}, CELL_TEXT},          {"REQUESTS", {"requests"}, CELL_NUMBER},
    {"FAILED", {"failed"}, CELL_NUMBER},     {"P50", {"p50_ms"}, CELL_DURATION},
    {"P95", {"p95_ms"}, CELL_DURATION},      {"INPUT", {"usage", "input"}, CELL_NUMBER},
    {"CACHED", {"cache_share"}, CELL_SHARE}, {"OUTPUT", {"usage", "output"}, CELL_NUMBER},
    {"COST", {"usage", "cost"}, CELL_COST},  {0},
};

static void print_rows(const struct column *columns, const cJSON *rows) {
    fputs(json_first(rows) ? "\n" : "", stdout);
    table_print(columns, json_first(rows), "-");
}

static void print_report(struct report *report) {
    AUTO_JSON cJSON *all = json_object(
        "sessions", json_number((double)report->sessions), "turns", json_number((double)report->turns),
        "usage", usage_to_json(&report->usage), "damaged", json_number((double)report->damaged), "tools",
        take_rows(&report->tools, tool_row), "models", take_rows(&report->models, model_row));
    if (report->json) {
        console_print_json(all);
        return;
    }
    printf("Sessions: %zu", report->sessions);
    if (!report->tool)
        printf(", turns: %zu", report->turns);
    if (!report->tool && !isnan(report->usage.cost))
        printf(", cost: $%.4f", report->usage.cost);
    putchar('\n');
    print_rows(tool_columns, json_get(all, "tools"));
    print_rows(model_columns, json_get(all, "models"));
}

/* Local midnight; negative if `text` is no date. */
static double date_ms(const char *text) {
    struct tm date = {.tm_isdst = -1};
    const char *end = strptime(text, "%Y-%m-%d", &date);
    int day = date.tm_mday;
    time_t midnight = end && !*end ? mktime(&date) : -1;
    return date.tm_mday == day ? (double)midnight * 1000 : -1;
}

static bool parse_since(const char *text, double *since_ms, struct error *err) {
    static const char units[] = "smhdw";
    static const double seconds[] = {1, 60, 3600, 86400, 7 * 86400};
    char *end;
    double count = strtod(text, &end);
    const char *unit = isdigit((unsigned char)*text) && *end && !end[1] ? strchr(units, *end) : NULL;
    *since_ms = unit ? ((double)time(NULL) - count * seconds[unit - units]) * 1000 : date_ms(text);
    return unit || *since_ms >= 0 ||
           error_set(err, ERROR_SETUP,
                     "--since takes an age (30m, 12h, 7d, 2w) or a date (2027-01-31), not `%s`", text);
}

int command_report(int argc, char **argv) {
    struct report report = {0};
    struct error err = {0};
    const char *since = NULL;
    if (options_parse(argc, argv, NULL, {"since", .value = &since}, {"tool", .value = &report.tool},
                      {"here", .is_set = &report.here}, {"json", .is_set = &report.json}))
        return command_usage("report");
    if (since && !parse_since(since, &report.since_ms, &err))
        return command_fail(&err);

    AUTO(logs_release) struct logs logs = {0};
    size_t recent = 0;
    logs_find(&logs, report.here);
    vec_each (log, &logs)
        recent += log->modified_ms >= report.since_ms;
    bool complete = timeline_read_each(logs.items, recent, count_session, &report);
    print_report(&report);
    return complete ? EXIT_COMPLETED : EXIT_FAILED;
}
