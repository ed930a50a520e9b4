/* Finding audit logs, and reading one as steps, each made of the records that belong together. Every report
 * is built from these. doc/agent-headless.txt lists the steps' members. */
#pragma once

#include "base/json.h"
#include "session/usage.h"

struct log {
    char *id, *path;
    double modified_ms; /* since 1970 */
};

struct logs {
    struct log *items;
    size_t len, cap;
};

/* Adds those of all sessions, or with `here` of this project's, the latest first. */
void logs_find(struct logs *logs, bool here);
/* The same, but the first is the one that `name` stands for: a session's id or file, a log's path, or
 * "latest". Returns it, or NULL. */
const struct log *logs_choose(struct logs *logs, const char *name, bool here, struct error *err);
void logs_release(struct logs *logs);

/* What the store notes about the log's session, or NULL; the caller frees it. A subagent's `root` is its
 * parent's. */
cJSON *log_meta(const struct log *log);

struct timeline {
    cJSON *steps; /* an array, in the order of the log, without what a fork copied */
    struct usage usage;
    struct usage delegated; /* to subagents, whose own logs have it too */
    int64_t turns, calls;
    int64_t damaged;        /* lines that were passed over */
    double started, ended;  /* the times of the first record and the last */
    const cJSON *last_turn; /* NULL if there is none */
};

/* Starts `timeline` afresh. Results are never parsed, and arguments only `with_args`. Damage is
 * mentioned on standard error. */
bool timeline_read(struct timeline *timeline, const char *path, bool with_args, struct error *err);
void timeline_release(struct timeline *timeline);

typedef void timeline_fn(void *ctx, const struct log *log, const struct timeline *timeline);
/* Reads `count` logs on every core, so `fn` must expect several threads. Returns whether all could be read,
 * and names the others on standard error. */
bool timeline_read_each(const struct log *first, size_t count, timeline_fn *fn, void *ctx);

static inline bool step_is(const cJSON *step, const char *type) {
    return streq(json_get_string(step, "type"), type);
}

/* Steps as OpenTelemetry spans, in OTLP's JSON encoding and the GenAI semantic conventions. A turn is a
 * trace. Only numbers and the names of models, tools and outcomes go in: nothing that anyone wrote. */

/* NULL if the step is no span; the caller frees it. The same step always gets the same ids. */
cJSON *span_of_step(const cJSON *step, const char *session_id);
/* The body of an export request. Takes `spans`, an array. */
cJSON *spans_request(cJSON *spans);
