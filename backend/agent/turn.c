#include "agent/agent.h"

#include "agent/prepare.h"
#include "agent/reply.h"
#include "agent/round.h"
#include "agent/verify.h"
#include "base/data.h"
#include "base/utf8.h"
#include "project/git_status.h"
#include "session/usage.h"
#include "shell/shell.h"

#include <math.h>

enum {
    TURN_ID_LEN = 10,
    DEFAULT_MAX_ROUNDS = 500,
    MAX_SAME_FAILURES = 4,
    MAX_STOP_BLOCKS = 8,
    FALLBACK_TITLE_BYTES = 70,
    PREVIEW_BYTES = 160,
    PROGRESS_BYTES = 512
};

struct turn {
    struct task *task;
    struct session *session;
    struct branch_point point;
    const struct step *next;

    /* Each user message gets an id of its own, so a steered turn has several. */
    struct token id;
    uint64_t started_ms;

    struct request request;
    struct reply reply;
    const char *activity;
    size_t progress;   /* of the call that streams in, as last told; in units of PROGRESS_BYTES */
    bool may_continue; /* the next response is the first, which continues any prefill */
    bool overflowed;   /* the provider has just refused the request as too long */
    bool finished;     /* the last response made no calls */
    bool call_printed; /* it wrote one as text */
    bool compacted;    /* since the last response */

    struct round round;
    int64_t rounds, same_failures, stop_blocks;
    struct token last_failure;

    struct verification verification;
};

/* Each may wait. Once the task is stopped or has failed, only those marked `always` run. */
struct step {
    void (*run)(struct turn *turn);
    void (*prepare)(struct task *task); /* in place of that, for one that needs nothing of the turn */
    bool always;
};

typedef void step_fn(struct turn *turn);
static step_fn open_turn, add_prompt, read_message, name_turn, open_reply, make_room, ask_model, run_calls,
    end_round, take_steering, run_check, run_stop_hooks, close_reply;

/* A send, in order. */
static const struct step steps[] = {
    {.run = open_turn},
    {.run = add_prompt},
    {.prepare = move_to_match_text},
    {.prepare = prepare_mcp_tools},

    /* For each message of the user's: */
    {.run = read_message},
    {.prepare = prepare_system_prompt},
    {.prepare = prepare_mcp_prompts},
    {.run = name_turn},
    {.prepare = prepare_session_start},
    {.prepare = prepare_prompt_submit},
    {.prepare = prepare_commands},
    {.prepare = prepare_attachments},
    {.run = open_reply},

    /* For each round: */
    {.run = make_room},
    {.run = ask_model},                 /* back to make_room if the request can be mended */
    {.run = run_calls, .always = true}, /* even a call that is stopped gets a result */
    {.run = end_round},
    {.run = take_steering}, /* back to read_message with a message, or to make_room after calls */

    {.run = run_check},      /* back to make_room if it fails */
    {.run = run_stop_hooks}, /* likewise if one blocks */
    {.run = close_reply, .always = true},
};

/* The driver. Between two steps the loop is in control, so no step runs inside a callback of the one before.
 */
void turn_run(struct task *task, struct branch_point point) {
    struct turn turn = {task, task->session, point, .next = steps};
    for (; turn.next < steps + COUNT(steps); fiber_yield()) {
        const struct step *step = turn.next++;
        if (task_must_end(task) && !step->always)
            continue;
        if (step->run)
            step->run(&turn);
        else
            step->prepare(task);
    }
    turn.session->workspace.turn_id = NULL; /* also if no reply began, as the id is on this stack */
    verify_release(&turn.verification);
}

static void go_to(struct turn *turn, step_fn *step) {
    for (turn->next = steps; turn->next->run != step;)
        turn->next++;
}

static void set_activity(struct turn *turn, const char *activity) {
    if (!streq(turn->activity, activity))
        session_tell_activity(turn->session, turn->activity = activity);
}

/* Before the first request */

static void open_turn(struct turn *turn) {
    if (task_open(turn->task, true))
        branch_off(turn->task, turn->point);
}

static void add_prompt(struct turn *turn) {
    prepare_prompt(turn->session, turn->point.prompt);
    verify_begin(&turn->verification, turn->task);
}

static void read_message(struct turn *turn) {
    prepare_text(turn->task);
}

static struct str last_prompt(const struct document *document) {
    for (size_t i = document->blocks.len; i-- > 0;)
        if (block_is(&document->blocks.items[i], ROLE_USER, BLOCK_PROSE))
            return document->blocks.items[i].body;
    return (struct str){0};
}

/* Before any command runs, so that what it changes is this turn's. */
static void name_turn(struct turn *turn) {
    turn->id = random_id(TURN_ID_LEN);
    turn->session->workspace.turn_id = turn->id.text;
    shell_follow_turn(&turn->session->workspace);
}

static void note_for_lists(struct turn *turn) {
    const struct workspace *workspace = &turn->session->workspace;
    AUTO_FREE char *branch = git_branch(workspace->guard.root);
    AUTO_BUF(preview);
    utf8_add_excerpt(&preview, str_trim(buf_str(&turn->task->reply)), PREVIEW_BYTES);
    json_set_all(workspace->store.meta, "git_branch", json_string(branch), "detached_turns", NULL, "preview",
                 json_take_text(&preview));
}

static void record_start(struct turn *turn, struct str prompt) {
    struct session *session = turn->session;
    session->turn_usage = (struct usage){0};
    turn->started_ms = clock_ms();
    strings_add(&turn->verification.turns, turn->id.text);
    if (!session->dry && !json_get(session->workspace.store.meta, "title")) {
        AUTO_BUF(title);
        utf8_add_excerpt(&title, prompt, FALLBACK_TITLE_BYTES);
        json_set(session->workspace.store.meta, "title", json_str(buf_str(&title)));
        note_for_lists(turn); /* it is listed during its first turn too, and if that is killed */
        session->workspace.meta_is_due = true;
    }
    cJSON *record = json_object("prompt", json_str(prompt), "model", json_string(session->model->name),
                                "root", json_string(session->workspace.guard.root), "mode",
                                json_string(approval_mode_name(session->workspace.guard.mode)));
    workspace_log(&session->workspace, "turn", record, &turn->task->error);
    session_tell(session, json_object("turn", json_string(turn->id.text)));
}

static void record_end(struct turn *turn) {
    struct session *session = turn->session;
    enum status status = task_status(turn->task);
    cJSON *record = usage_to_json(&session->turn_usage);
    json_set(record, "model", json_string(session->model->name));
    store_put_turn(turn->id.text, record, NULL);
    note_for_lists(turn);
    workspace_log(&session->workspace, "turn_end",
                  json_object("status", json_string(status_name(status)), "ms",
                              json_number((double)(clock_ms() - turn->started_ms)), "error",
                              json_string(task_complaint(turn->task))),
                  NULL);
    session->workspace.turn_id = NULL;
    turn->started_ms = 0;
}

static void open_reply(struct turn *turn) {
    struct session *session = turn->session;
    record_start(turn, last_prompt(&session_parse(session)->document));
    prepare_reply(session, turn->id.text);
    if (!session->dry)
        host_tell(session->workspace.host, "problems",
                  json_object("problems", snapshot_problems(session_parse(session))));
    turn->may_continue = turn->task->sent = true;
}

/* A round */

static void make_room(struct turn *turn) {
    struct session *session = turn->session;
    session_parse(session);
    if (session->dry || turn->compacted || !(turn->overflowed || context_is_nearly_full(session)) ||
        !compact_is_possible(session))
        return;
    turn->compacted = true;
    turn->activity = NULL;
    compact_open_turn(turn->task);
}

static void recover(struct turn *turn, const struct error *err) {
    struct session *session = turn->session;
    turn->overflowed = err->kind == ERROR_OVERFLOW && !turn->compacted && compact_is_possible(session);
    if (!task_must_end(turn->task) && err->kind == ERROR_PREFILL &&
        conversation_is_prefill(turn->request.conversation))
        prepare_ask_to_continue(session, turn->id.text);
    else if (!turn->overflowed)
        task_fail(turn->task, err);
    go_to(turn, make_room);
}

static void finish_reply(struct turn *turn, const struct response *response, bool answered) {
    static const char cut_off[] = "The reply reached the model's output limit. Send again to continue it.";
    if (response->stop == STOP_REFUSED) {
        task_failf(turn->task, ERROR_FAILED,
                   "The provider refused to answer. %s%sRephrase the request, or change the model.",
                   buf_cstr(&response->explanation), response->explanation.len ? " " : "");
    } else if (response->call_printed && turn->call_printed) {
        task_failf(turn->task, ERROR_FAILED,
                   "The model writes its tool calls as text, and nothing ran. Check that the server reads "
                   "this model's calls, or change the model.");
    } else if (response->call_printed) {
        session_add_region(turn->session, "note", data_get("prompts/printed_call.md"));
        turn->finished = false;
    } else if (response->call_cut) {
        session_add_region(turn->session, "note", data_get("prompts/cut_call.md"));
        task_failf(turn->task, ERROR_FAILED,
                   "The model's output limit cut off a tool call, which did not run. Send again to go on.");
    } else if (response->stop == STOP_LENGTH) {
        session_add_region(turn->session, "error", cut_off);
        host_notice(turn->session->workspace.host, "warn", cut_off);
    } else if (!answered) {
        task_failf(turn->task, ERROR_FAILED,
                   "The model sent an empty reply. Send again, or change the model.");
    }
}

static void take_response(struct turn *turn, const struct response *response) {
    struct session *session = turn->session;
    bool may_be_silent = turn->rounds > 0 || turn->reply.prefill.len > 0;
    if (response->error.kind == ERROR_PREFILL || response->error.kind == ERROR_OVERFLOW)
        reply_retract(&turn->reply);
    reply_end(&turn->reply);
    buf_move(&turn->task->reply, &turn->reply.text);
    session_account(session, session->model, "turn", &response->billed);
    if (response->error.kind) {
        recover(turn, &response->error);
        return;
    }
    turn->may_continue = turn->compacted = turn->overflowed = false;
    context_calibrate(session, response->usage.input);
    session_tell(session, session_state(session, NULL));
    turn->finished = !response->calls.len || response->stop == STOP_REFUSED;
    if (turn->finished)
        finish_reply(turn, response, may_be_silent || str_trim(buf_str(&turn->task->reply)).len);
    else
        round_take(&turn->round, turn->task, response);
    turn->call_printed = response->call_printed;
}

static void on_text(void *ctx, struct str text) {
    struct turn *turn = ctx;
    struct host *host = turn->session->workspace.host;
    set_activity(turn, "writing");
    reply_text(&turn->reply, text);
    if (host->ops->show_prose)
        host->ops->show_prose(host, text);
}

static void on_thinking(void *ctx, struct str text) {
    struct turn *turn = ctx;
    set_activity(turn, "thinking");
    reply_thinking(&turn->reply, text);
}

static void on_thinking_end(void *ctx, const cJSON *opaque) {
    reply_thinking_end(&((struct turn *)ctx)->reply, opaque);
}

/* The `path` among arguments that are still coming. A quote inside a string is escaped, so this is a key. */
static cJSON *path_in(struct str args) {
    const char *key = str_find(args, str_of("\"path\""));
    struct str rest =
        key ? str_trim_start(str_between(key + strlen("\"path\""), str_end(args))) : (struct str){0};
    return str_skip(&rest, ":") && str_starts(str_trim_start(rest), "\"")
               ? json_parse_start(rest, &rest, NULL)
               : NULL;
}

static void on_call(void *ctx, const char *name, struct str args) {
    struct turn *turn = ctx;
    if (args.len > PROGRESS_BYTES && args.len / PROGRESS_BYTES == turn->progress)
        return;
    turn->progress = args.len / PROGRESS_BYTES;
    turn->activity = "calling";
    cJSON *call =
        json_object("name", json_string(name), "path", path_in(args), "bytes", json_number((double)args.len));
    session_tell(turn->session, json_object("activity", json_string(turn->activity), "call", call));
}

static void on_attempt(void *ctx, const cJSON *record) {
    workspace_log(&((struct turn *)ctx)->session->workspace, "attempt", json_copy(record), NULL);
}

static void on_retry(void *ctx, const char *why) {
    struct turn *turn = ctx;
    reply_retract(&turn->reply);
    set_activity(turn, "retrying");
    host_notice(turn->session->workspace.host, "warn", why);
}

static void encode_request(void *ctx) {
    struct turn *turn = ctx;
    AUTO_BUF(url);
    request_encode(&turn->request, &url, &turn->task->reply);
    json_set(turn->task->details, "url", json_take_text(&url));
}

static void ask_model(struct turn *turn) {
    static const struct completion_events events = {on_text,    on_thinking, on_thinking_end,
                                                    on_attempt, on_retry,    on_call};
    struct session *session = turn->session;
    const struct snapshot *now = session_parse(session);
    turn->request = session_request(session);
    if (session->dry) {
        fiber_work(encode_request, turn);
        turn->next = steps + COUNT(steps);
        return;
    }
    const struct block *last = document_last(&now->document);
    struct str prefill = turn->may_continue && last->kind == BLOCK_PROSE ? last->body : (struct str){0};
    reply_begin(&turn->reply, &session->transcript, prefill, conversation_is_prefill(&now->conversation));
    set_activity(turn, "waiting");
    take_response(turn,
                  task_wait(turn->task, completion_cancel, completion_start(&turn->request, &events, turn)));
}

static void run_calls(struct turn *turn) {
    if (turn->round.calls.len) {
        set_activity(turn, "tools");
        round_run(&turn->round);
    }
}

static void check_limits(struct turn *turn) {
    struct task *task = turn->task;
    const cJSON *settings = task->session->workspace.settings.values;
    int64_t max_rounds =
        json_get(settings, "max_rounds") ? json_get_int(settings, "max_rounds") : DEFAULT_MAX_ROUNDS;
    double max_cost = json_get_number(settings, "max_cost"),
           cost = session_top(task->session)->task->usage.cost;
    const struct token *failure = &turn->round.failure;
    turn->same_failures =
        *failure->text && streq(failure->text, turn->last_failure.text) ? turn->same_failures + 1 : 1;
    turn->last_failure = *failure;
    if (turn->same_failures == MAX_SAME_FAILURES)
        task_failf(task, ERROR_FAILED, "Stopped: the model made the same failing call %d times in a row.",
                   MAX_SAME_FAILURES);
    else if (++turn->rounds >= max_rounds)
        task_failf(task, ERROR_FAILED,
                   "Stopped at the limit of %lld rounds (max_rounds). Send again to go on.",
                   (long long)max_rounds);
    else if (max_cost > 0 && isnan(cost))
        task_failf(task, ERROR_FAILED,
                   "Stopped: max_cost is set, but the price of %s is unknown. Give it under `models` in the "
                   "settings.",
                   task->session->model->name);
    else if (max_cost > 0 && cost >= max_cost)
        task_failf(task, ERROR_FAILED,
                   "Stopped at $%.4f, over the limit of $%g (max_cost). Send again to go on.", cost,
                   max_cost);
}

static void end_round(struct turn *turn) {
    if (!turn->finished) {
        check_limits(turn);
        task_save(turn->task);
    }
}

static void take_steering(struct turn *turn) {
    const cJSON *answer = host_await(turn->session->workspace.host, "steering", NULL);
    struct str text = syntax_trim_prose(str_of(json_get_string(answer, "text")));
    if (text.len) {
        AUTO_BUF(message);
        writer_heading(&message, ROLE_USER);
        buf_addf(&message, "\n\n%.*s", STR_ARGS(text)); /* as it was typed, it is document text already */
        transcript_append(&turn->session->transcript, buf_str(&message));
        record_end(turn);
        go_to(turn, read_message);
    } else if (!turn->finished) {
        go_to(turn, make_room);
    }
}

/* After the model has finished */

static void run_check(struct turn *turn) {
    if (!turn->verification.task)
        return;
    set_activity(turn, "tools");
    if (verify_sends_back(&turn->verification))
        go_to(turn, make_room);
}

static void run_stop_hooks(struct turn *turn) {
    AUTO_HOOK_VERDICT verdict =
        prepare_hooks(turn->task, "Stop",
                      json_object("stop_hook_active", json_bool(turn->stop_blocks > 0),
                                  "last_assistant_message", json_str(buf_str(&turn->task->reply))));
    const struct buf *words = verdict.blocked.len ? &verdict.blocked : &verdict.context;
    AUTO_FREE char *note = xformat("A Stop hook says: %s", buf_cstr(words));
    if (verdict.ends_turn) {
        host_notice(turn->session->workspace.host, "warn", note);
    } else if (words->len && turn->stop_blocks++ == MAX_STOP_BLOCKS) {
        task_failf(turn->task, ERROR_FAILED, "Stopped after a hook sent the model back %d times. %s",
                   MAX_STOP_BLOCKS, note);
    } else if (words->len) {
        session_add_region(turn->session, "note", note);
        go_to(turn, make_room);
    }
}

static void close_reply(struct turn *turn) {
    if (!turn->started_ms || turn->session->dry)
        return;
    if (task_complaint(turn->task))
        session_add_region(turn->session, "error", task_complaint(turn->task));
    record_end(turn);
}
