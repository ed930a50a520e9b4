/* `nvim-agent sessions`: all of them in a list, or one step by step. */
#include "base/path.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "report/table.h"
#include "report/timeline.h"

static cJSON *summarize(const struct log *log, const struct timeline *timeline) {
    AUTO_JSON cJSON *meta = log_meta(log);
    const cJSON *turn = timeline->last_turn;
    return json_object("id", json_string(log->id), "title", json_copy(json_get(meta, "title")), "root",
                       json_copy(json_get(meta, "root")), "session", json_copy(json_get(meta, "path")),
                       "audit", json_string(log->path), "started", json_number(timeline->started), "ended",
                       json_number(timeline->ended), "model", json_copy(json_get(turn, "model")), "outcome",
                       json_copy(json_get(turn, "outcome")), "turns", json_number((double)timeline->turns),
                       "calls", json_number((double)timeline->calls), "usage",
                       usage_to_json(&timeline->usage), "subagent_usage",
                       timeline->delegated.input ? usage_to_json(&timeline->delegated) : NULL, "damaged",
                       json_number((double)timeline->damaged));
}

static const struct column summary_columns[] = {
    {"ID", {"id"}, CELL_TEXT},
    {"LAST USED", {"ended"}, CELL_MINUTE},
    {"OUTCOME", {"outcome"}, CELL_TEXT},
    {"TURNS", {"turns"}, CELL_NUMBER},
    {"CALLS", {"calls"}, CELL_NUMBER},
    {"INPUT", {"usage", "input"}, CELL_NUMBER},
    {"OUTPUT", {"usage", "output"}, CELL_NUMBER},
    {"COST", {"usage", "cost"}, CELL_COST},
    {"PROJECT", {"project"}, CELL_TEXT},
    {"TITLE", {"title"}, CELL_TEXT},
    {0},
};

static void print_summaries(cJSON *first) {
    for (cJSON *summary = first; summary; summary = summary->next) {
        json_set(summary, "project", json_string(path_name(json_get_text(summary, "root"))));
        json_set(summary, "title", json_string(json_get_text(summary, "title")));
    }
    table_print(summary_columns, first, "-");
}

struct listing {
    struct logs logs;
    cJSON **summaries; /* of each */
};

static void add_summary(void *ctx, const struct log *log, const struct timeline *timeline) {
    struct listing *listing = ctx;
    listing->summaries[log - listing->logs.items] = summarize(log, timeline);
}

static int list(bool here, bool json) {
    struct listing listing = {0};
    logs_find(&listing.logs, here);
    size_t count = listing.logs.len;
    AUTO_FREE cJSON **each = listing.summaries = xzalloc(count * sizeof(cJSON *));
    bool complete = timeline_read_each(listing.logs.items, count, add_summary, &listing);
    logs_release(&listing.logs);
    AUTO_JSON cJSON *summaries = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++)
        json_push(summaries, each[i]);
    if (json)
        console_print_json(summaries);
    else if (count)
        print_summaries(json_first(summaries));
    else
        fputs("There are no sessions.\n", stderr);
    return complete ? EXIT_COMPLETED : EXIT_FAILED;
}

/* Adds the first of the strings that `object` has under `keys`. Returns whether it has one. */
static bool add_first(struct buf *out, const cJSON *object, const char *const *keys) {
    while (keys[1] && !json_get_string(object, *keys))
        keys++;
    buf_adds(out, json_get_text(object, *keys));
    return json_get_string(object, *keys);
}

static void describe_call(struct buf *out, const cJSON *step) {
    buf_addf(out, "%s ", json_get_text(step, "tool"));
    if (json_get(step, "decision"))
        buf_addf(out, "(asked: %s) ", json_get_text(step, "decision"));
    if (!add_first(out, json_get(step, "args"),
                   (const char *[]){"command", "pattern", "path", "url", "query", "task", NULL}))
        json_write(out, json_get(step, "args"));
}

static void describe_request(struct buf *out, const cJSON *step) {
    struct usage usage = usage_from_json(json_get(step, "usage"));
    buf_adds(out, json_get_text(step, "model"));
    if (json_get(step, "purpose") && !streq(json_get_text(step, "purpose"), "turn"))
        buf_addf(out, ", %s", json_get_text(step, "purpose"));
    if (json_get_int(step, "attempt") > 1)
        buf_addf(out, ", attempt %lld", (long long)json_get_int(step, "attempt"));
    if (json_get(step, "usage"))
        buf_addf(out, ": %lld in (%lld cached), %lld out", (long long)usage.input, (long long)usage.cached,
                 (long long)usage.output);
    if (json_get(step, "error"))
        buf_addf(out, ": %s", json_get_text(step, "error"));
}

static void describe_other(struct buf *out, const cJSON *step) {
    const cJSON *edited = json_get(step, "edited");
    add_first(out, step, (const char *[]){"prompt", "command", "files", "archive", "from", NULL});
    json_each (path, edited)
        buf_addf(out, "%s%s", path == json_first(edited) ? "; the turn edited " : ", ",
                 str_of(path->valuestring).data);
}

static const struct column step_columns[] = {
    {"LINE", {"seq"}, CELL_NUMBER},
    {"TIME", {"time"}, CELL_SECOND},
    {"STEP", {"step"}, CELL_TEXT},
    {"OUTCOME", {"outcome"}, CELL_TEXT},
    {"TOOK", {"ms"}, CELL_DURATION},
    {"WHAT", {"what"}, CELL_TEXT},
    {0},
};

static void print_steps(cJSON *steps) {
    json_each (step, steps) {
        const char *indent = json_get(step, "turn") && !step_is(step, "turn") ? "· " : "";
        AUTO_BUF(what);
        if (step_is(step, "call"))
            describe_call(&what, step);
        else if (step_is(step, "request"))
            describe_request(&what, step);
        else
            describe_other(&what, step);
        json_set(step, "step", json_stringf("%s%s", indent, json_get_text(step, "type")));
        json_set(step, "what", json_take_text(&what));
    }
    table_print(step_columns, json_first(steps), "-");
}

static int show(const char *name, bool here, bool json) {
    AUTO(logs_release) struct logs logs = {0};
    AUTO(timeline_release) struct timeline timeline = {0};
    struct error err = {0};
    const struct log *log = logs_choose(&logs, name, here, &err);
    if (!log || !timeline_read(&timeline, log->path, true, &err))
        return command_fail(&err);
    AUTO_JSON cJSON *summary = summarize(log, &timeline);
    if (json) {
        cJSON_AddItemReferenceToObject(summary, "steps", timeline.steps);
        console_print_json(summary);
    } else {
        print_summaries(summary);
        putchar('\n');
        print_steps(timeline.steps);
    }
    return EXIT_COMPLETED;
}

int command_sessions(int argc, char **argv) {
    bool json = false, here = false;
    int words = options_parse(argc, argv, NULL, {"json", .is_set = &json}, {"here", .is_set = &here});
    if (words == 1 && streq(argv[1], "list"))
        return list(here, json);
    if ((words == 1 || words == 2) && streq(argv[1], "show"))
        return show(words == 2 ? argv[2] : "latest", here, json);
    return command_usage("sessions");
}
