#include "report/timeline.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/frontmatter.h"
#include "config/paths.h"
#include "document/document.h"
#include "io/console.h"
#include "io/work.h"
#include "store/store.h"

#include <math.h>
#include <stdatomic.h>
#include <sys/stat.h>

enum {
    RESULT_FRAME_BYTES = 250 /* of its line in the log, roughly, beside the text */
};

cJSON *log_meta(const struct log *log) {
    AUTO_FREE char *folder = path_parent(log->path);
    cJSON *meta = json_load(path_format("%s/" STORE_META, folder).text, NULL);
    if (json_get(meta, "project"))
        json_set(meta, "root", json_copy(json_get(meta, "project")));
    return meta;
}

/* Unless there is no such file, or `root` is set and is not its project. */
static bool add(struct logs *logs, const char *id, char *path, const char *root) {
    AUTO_JSON cJSON *meta = root ? log_meta(&(struct log){.path = path}) : NULL;
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        (root && !streq(json_get_string(meta, "root"), root)))
        return false;
    vec_push(logs, (struct log){xstrdup(id), xstrdup(path), (double)NANOSECONDS(STAT_TIME(&info, m)) / 1e6});
    return true;
}

static bool add_stored(struct logs *logs, const char *store, const char *id, const char *root) {
    return id_is_valid(id) && add(logs, id, path_format("%s/%s/" STORE_AUDIT, store, id).text, root);
}

static int latest_first(const void *a, const void *b) {
    double left = ((const struct log *)a)->modified_ms, right = ((const struct log *)b)->modified_ms;
    return (left < right) - (left > right);
}

void logs_find(struct logs *logs, bool here) {
    AUTO_FREE char *store = paths_state("store");
    AUTO_FREE char *root = here ? paths_project_root(".") : NULL;
    file_each (id, store)
        add_stored(logs, store, id.name, root);
    vec_sort(logs, latest_first);
}

static char *id_in_session_file(const char *path) {
    AUTO_BUF(text);
    if (!file_read(path, MAX_SESSION_BYTES, &text, NULL) || !utf8_normalize(&text, NULL))
        return NULL;
    AUTO_JSON cJSON *frontmatter = frontmatter_parse(frontmatter_split(buf_str(&text)).yaml);
    return xstrdup(json_get_string(frontmatter, "id"));
}

static void add_named(struct logs *logs, const char *name) {
    AUTO_FREE char *store = paths_state("store");
    AUTO_FREE char *id = str_ends(str_of(name), ".md") ? id_in_session_file(name) : xstrdup(name);
    if (!id || add_stored(logs, store, id, NULL) || !streq(id, name))
        return;
    AUTO_FREE char *path = path_resolve(NULL, name);
    AUTO_FREE char *folder = path_parent(path);
    add(logs, path_within(folder, store) ? path_name(folder) : "", path, NULL);
}

const struct log *logs_choose(struct logs *logs, const char *name, bool here, struct error *err) {
    bool latest = streq(name, "latest");
    if (latest)
        logs_find(logs, here);
    else
        add_named(logs, name);
    if (!logs->len && latest)
        error_set(err, ERROR_NOT_FOUND, "no session has run%s so far", here ? " in this project" : "");
    else if (!logs->len)
        error_set(err, ERROR_NOT_FOUND, "there is no log for `%s`; see nvim-agent sessions list", name);
    return logs->items;
}

void logs_release(struct logs *logs) {
    vec_each (log, logs) {
        free(log->id);
        free(log->path);
    }
    vec_release(logs);
}

struct reader {
    struct timeline *timeline;
    bool with_args;
    /* Steps that later records may add to: */
    cJSON *turn, *request;
    VEC(cJSON *) calls;
};

/* Takes `record`. */
static cJSON *add_step(struct reader *reader, cJSON *record, const char *type, const char *outcome) {
    json_set_all(record, "type", json_string(type), "outcome", json_string(outcome));
    json_push(reader->timeline->steps, record);
    return record;
}

static void move_member(cJSON *to, cJSON *from, const char *key) {
    json_set(to, key, cJSON_DetachItemFromObjectCaseSensitive(from, key));
}

/* The call that `record` is about, if it has no result so far. */
static cJSON **open_call(const struct reader *reader, const cJSON *record) {
    for (size_t i = reader->calls.len; i-- > 0;)
        if (streq(json_get_string(reader->calls.items[i], "call"), json_get_string(record, "call")))
            return &reader->calls.items[i];
    return NULL;
}

static void on_turn(struct reader *reader, cJSON *record) {
    reader->timeline->last_turn = reader->turn = add_step(reader, record, "turn", "unfinished");
    reader->timeline->turns++;
    reader->calls.len = 0;
}

static void on_turn_end(struct reader *reader, cJSON *record) {
    if (!streq(json_get_string(reader->turn, "turn"), json_get_string(record, "turn")))
        return;
    json_set(reader->turn, "outcome", json_string(json_get_text(record, "status")));
    move_member(reader->turn, record, "ms");
    move_member(reader->turn, record, "error");
}

/* An attempt is logged when it ends. */
static void on_attempt(struct reader *reader, cJSON *record) {
    json_set(record, "time", json_number(json_get_number(record, "time") - json_get_number(record, "ms")));
    const char *outcome = json_get(record, "cancelled") ? "cancelled"
                          : json_get(record, "error")   ? "failed"
                                                        : "ok";
    reader->request = add_step(reader, record, "request", outcome);
}

static void on_usage(struct reader *reader, cJSON *record) {
    struct usage usage = usage_from_json(json_get(record, "usage"));
    if (streq(json_get_string(record, "purpose"), "subagent")) {
        usage_add(&reader->timeline->delegated, &usage);
        return;
    }
    usage_add(&reader->timeline->usage, &usage);
    if (!reader->request) /* its line is damaged, but the tokens were still spent */
        reader->request = add_step(reader, json_copy(record), "request", "ok");
    move_member(reader->request, record, "model");
    move_member(reader->request, record, "purpose");
    move_member(reader->request, record, "usage");
    reader->request = NULL;
}

static void on_call(struct reader *reader, cJSON *record) {
    vec_push(&reader->calls, add_step(reader, record, "call", "unfinished"));
    reader->timeline->calls++;
}

static void on_call_detail(struct reader *reader, cJSON *record) {
    cJSON **call = open_call(reader, record);
    if (call)
        move_member(*call, record, step_is(record, "approval") ? "decision" : "session");
}

static void on_result(struct reader *reader, cJSON *record) {
    cJSON **call = open_call(reader, record);
    if (!call)
        return;
    bool ran = json_get_bool(record, "ran");
    const char *outcome = !ran ? "not_run" : json_get_bool(record, "failed") ? "failed" : "ok";
    double elapsed = json_get_number(record, "time") - json_get_number(*call, "time");
    json_set(*call, "outcome", json_string(outcome));
    json_set(*call, "waited_ms", json_number(GREATER(elapsed - json_get_number(record, "ms"), 0)));
    json_set(*call, "tokens", json_number(ceil(json_get_number(record, "bytes") / BYTES_PER_TOKEN)));
    move_member(*call, record, "cut");
    if (ran)
        move_member(*call, record, "ms");
    vec_remove(&reader->calls, (size_t)(call - reader->calls.items));
}

static void on_event(struct reader *reader, cJSON *record) {
    const char *status = json_get_string(record, "status");
    add_step(reader, record, json_get_text(record, "type"), status ? status : "ok");
}

static void on_fork(struct reader *reader, cJSON *record) {
    timeline_release(reader->timeline);
    reader->timeline->steps = cJSON_CreateArray();
    reader->turn = reader->request = NULL;
    reader->calls.len = 0;
    add_step(reader, record, "fork", "ok");
}

static const struct handler {
    const char *type;
    void (*handle)(struct reader *reader, cJSON *record);
    bool takes_record;
} handlers[] = {
    {"call", on_call, true},
    {"result", on_result, false},
    {"attempt", on_attempt, true},
    {"usage", on_usage, false},
    {"turn", on_turn, true},
    {"turn_end", on_turn_end, false},
    {"approval", on_call_detail, false},
    {"subagent", on_call_detail, false},
    {"fork", on_fork, true},
    {"hook", on_event, true},
    {"compaction", on_event, true},
    {"verification", on_event, true},
    {"rewind", on_event, true},
};

static void read_line(struct reader *reader, struct str line) {
    struct timeline *timeline = reader->timeline;
    AUTO_JSON cJSON *record = audit_skim(line, reader->with_args);
    double time = json_get_number(record, "time");
    const char *type = json_get_string(record, "type");
    if (time <= 0 || !type) {
        timeline->damaged++;
        return;
    }
    if (streq(type, "result") && !json_get(record, "bytes")) /* an older log */
        json_set(record, "bytes", json_number((double)str_from(line, RESULT_FRAME_BYTES).len));
    for (const struct handler *handler = handlers; handler < handlers + COUNT(handlers); handler++) {
        if (streq(type, handler->type)) {
            handler->handle(reader, record);
            record = handler->takes_record ? NULL : record;
            break;
        }
    }
    timeline->started = timeline->started > 0 ? timeline->started : time;
    timeline->ended = time;
}

bool timeline_read(struct timeline *timeline, const char *path, bool with_args, struct error *err) {
    struct reader reader = {.timeline = timeline, .with_args = with_args};
    *timeline = (struct timeline){.steps = cJSON_CreateArray()};
    AUTO_AUDIT_READER(log, path);
    while (audit_next(&log))
        read_line(&reader, log.line);
    vec_release(&reader.calls);
    AUTO_FREE char *warning =
        xformat("%s: damaged lines passed over: %lld", path, (long long)timeline->damaged);
    if (timeline->damaged)
        console_warn(warning);
    *err = log.error;
    return !err->kind;
}

void timeline_release(struct timeline *timeline) {
    cJSON_Delete(timeline->steps);
    *timeline = (struct timeline){0};
}

struct each {
    const struct log *logs;
    timeline_fn *fn;
    void *ctx;
    atomic_bool failed;
};

static void read_one(void *ctx, size_t index) {
    struct each *each = ctx;
    AUTO(timeline_release) struct timeline timeline;
    struct error err = {0};
    if (timeline_read(&timeline, each->logs[index].path, false, &err)) {
        each->fn(each->ctx, &each->logs[index], &timeline);
    } else {
        console_warn(err.message);
        each->failed = true;
    }
}

bool timeline_read_each(const struct log *first, size_t count, timeline_fn *fn, void *ctx) {
    struct each each = {first, fn, ctx, false};
    parallel_each(count, SIZE_MAX, read_one, &each);
    return !each.failed;
}
