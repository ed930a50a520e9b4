/* The methods that change a session, one at a time. */
#include "agent/agent.h"
#include "edits/edits.h"
#include "serve/methods.h"
#include "session/aside.h"

static void send_turn(struct exchange *exchange, struct task *task) {
    struct session *session = task->session;
    size_t line = exchange_count(exchange, "retry");
    struct attempts_request attempts = {{line > 0, .block = line ? session_block_at(session, line) : 0},
                                        .count = exchange_count(exchange, "attempts"),
                                        .models = json_get(exchange->params, "models")};
    json_set(session->choices, "model", json_string(json_get_string(exchange->params, "model")));
    strings_release(&exchange->buffer->turns);
    if (attempts.count && line)
        attempts_run(task, attempts);
    else
        turn_run(task, attempts.point);
    json_set(session->choices, "model", NULL); /* from here on the frontmatter names it */
    if (!task_must_end(task))
        title_start(session);
}

static void rerun(struct exchange *exchange, struct task *task) {
    rerun_run(task, exchange_count(exchange, "line"));
}

static void compact(struct exchange *exchange, struct task *task) {
    compact_run(task, json_get(exchange->params, "range"), json_get_string(exchange->params, "instructions"));
}

static void clear(struct exchange *exchange, struct task *task) {
    clear_run(task, json_get(exchange->params, "ranges"), exchange_count(exchange, "keep"));
}

static void fork_session(struct exchange *exchange, struct task *task) {
    fork_run(task, exchange_count(exchange, "line"), exchange_string(exchange, "name"));
}

static void rewind_session(struct exchange *exchange, struct task *task) {
    rewind_run(task, (struct rewind_target){.line = exchange_count(exchange, "line"),
                                            .undo = json_get_bool(exchange->params, "undo")});
}

static struct branch_target target_of(const struct exchange *exchange) {
    int64_t step = json_get_int(exchange->params, "step");
    return (struct branch_target){json_get_string(exchange->params, "id"), exchange_count(exchange, "line"),
                                  (int)GREATER(LESSER(step, INT16_MAX), INT16_MIN)};
}

static void switch_branch(struct exchange *exchange, struct task *task) {
    branch_switch(task, target_of(exchange));
}

static void diff_branches(struct exchange *exchange, struct task *task) {
    branch_diff(task, target_of(exchange), json_get_string(exchange->params, "other"));
}

/* Its session's number is made up, so that it can be stopped. */
static void replace(struct exchange *exchange, struct task *task) {
    eval_run(task, exchange->params);
    exchange->closes = true;
}

const struct method task_methods[] = {
    {"turn/send", .run = send_turn},         {"call/rerun", .run = rerun},
    {"session/compact", .run = compact},     {"session/clear", .run = clear},
    {"session/fork", .run = fork_session},   {"session/rewind", .run = rewind_session},
    {"branch/switch", .run = switch_branch}, {"branch/diff", .run = diff_branches},
    {"eval/replace", .run = replace},        {0},
};
