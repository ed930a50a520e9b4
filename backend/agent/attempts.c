#include "agent/agent.h"

#include "agent/child.h"
#include "agent/prepare.h"
#include "agent/verify.h"
#include "base/data.h"
#include "base/utf8.h"
#include "changes/preview.h"
#include "document/writer.h"

struct attempts {
    struct task *task;
    struct move *start; /* if the user is to keep their files, it is only aimed, and each copy makes it */
    struct buf text;    /* up to the end of the prompt */
    size_t running;
    void *sleeper;
    cJSON *winner; /* its report */
    struct buf winning_reply;
};

/* One attempt is a call, which gives it the log, the live tail and a way to be stopped. */
struct attempt {
    struct tool tool;
    struct attempts *all;
    cJSON *report; /* in the task's details */
};

static bool describe(struct call *call, struct error *err) {
    call->action.effect = EFFECT_NONE;
    call->action.target =
        xformat("%d, %s", (int)json_get_int(call->args, "number"), json_get_text(call->args, "model"));
    return true;
}

struct harvest {
    const struct copy *copy;
    const char *turn;
    struct author author;
    bool committed;
    struct error error;
};

static void record_changes(void *ctx) {
    struct harvest *h = ctx;
    copy_record(h->copy, h->turn, &h->author, &h->committed, &h->error);
}

/* The checkpoint of the child's `turn` is about its copy, so the branch gets a turn of its own. */
static bool keep_as_branch(const struct attempt *a, struct child *child, const char *turn) {
    struct session *session = a->all->task->session;
    struct token id = random_id(strlen(turn));
    struct harvest h = {
        &child->copy, turn,
        .author = {id.text, NULL, session->workspace.store.folder, session->workspace.guard.root}};
    AUTO_BUF(text);
    fiber_work(record_changes, &h);
    cJSON *usage = store_get_turn(turn);
    if (usage)
        store_put_turn(id.text, usage, NULL);
    buf_add_replacing(&text, buf_str(&child->session->transcript.text), turn, str_of(id.text));
    if (h.committed)
        writer_region(&text, "note", NULL, str_trim(str_of(data_get("prompts/attempt_commits.md"))));
    struct node *node = h.error.kind ? NULL : branches_keep(session, buf_str(&text), &h.error);
    if (!node)
        return call_fail(child->call, "%s", h.error.message);
    size_t count, rank = passage_rank(&(struct passage){.node = node, .parent = node->parent}, &count);
    json_set_all(a->report, "branch", json_string(node->id.text), "rank", json_number((double)rank));
    host_tell(session->workspace.host, "branches", branches_state(session));
    return true;
}

/* The text will name files of long output, which the parent must be able to read. */
static void share_output(const char *id, const struct store *parent) {
    AUTO(store_release) struct store store;
    store_init(&store, id);
    store_share_output(&store, parent);
    if (store_open(&store, NULL))
        store_save(&store, NULL);
}

static void set_up(const struct attempt *a, struct session *child, const char *name) {
    struct session *parent = a->all->task->session;
    const char *check = verify_wanted(parent), *title = json_get_string(parent->frontmatter, "title");
    AUTO_FREE char *own_title = xformat("↳ attempt %s%s%s", name, title ? ": " : "", title ? title : "");
    AUTO_FREE char *id = session_id_of(child->path);
    share_output(id, &parent->workspace.store);
    child->editor = json_copy(parent->editor);
    child->has_started = parent->has_started;
    json_set(child->choices, "verify", json_string(check ? check : "auto"));
    json_set(a->report, "session", json_string(child->path));
    transcript_append(&child->transcript, buf_str(&a->all->text));
    transcript_set(&child->transcript, "id", id);
    transcript_set(&child->transcript, "title", own_title);
    transcript_set(&child->transcript, "model", json_get_string(a->report, "model"));
}

static void start(struct call *call) {
    const struct attempt *a = CONTAINER_OF(call->tool, struct attempt, tool);
    struct attempts *all = a->all;
    AUTO(child_close) struct child child = {0};
    AUTO_STRINGS(turns);
    strings_add_list(&child.copy.restore.back, &all->start->restore.back);
    strings_add_list(&child.copy.restore.forward, &all->start->restore.forward);
    if (!child_open(&child, call, true))
        return;
    set_up(a, child.session, call->action.target);
    AUTO_TASK(task, child.session);
    turn_run(&task, (struct branch_point){0});
    task_end(&task);
    const cJSON *check = json_get(task.details, "verification");
    json_set_all(a->report, "status", json_string(status_name(task_status(&task))), "verification",
                 json_copy(check), "error", json_string(task_complaint(&task)));
    session_turns(child.session, &turns);
    bool was_sent = turns.len && !strstr(all->text.data, turns.items[turns.len - 1]);
    if (was_sent && keep_as_branch(a, &child, turns.items[turns.len - 1]) && !all->winner &&
        !task_must_end(&task) && streq(json_get_string(check, "status"), "verified")) {
        all->winner = a->report;
        buf_move(&all->winning_reply, &task.reply);
    }
}

static void run_one(void *ctx) {
    struct attempt a = *(struct attempt *)ctx;
    struct task *task = a.all->task;
    AUTO_OUTCOME(outcome);
    a.tool =
        (struct tool){"attempt", .concurrent = true, .unhooked = true, .describe = describe, .start = start};
    dispatch_run_own(&task->session->workspace, &a.tool, "attempt",
                     json_object("number", json_number((double)++a.all->running), "model",
                                 json_copy(json_get(a.report, "model"))),
                     &outcome);
    task_heed(task, &outcome);
    if (outcome.failed)
        json_set_all(a.report, "status", json_string(task_must_end(task) ? "cancelled" : "failed"), "error",
                     json_take_text(&outcome.result));
    if (!--a.all->running)
        fiber_unpark(&a.all->sleeper);
}

/* All of them */

/* Sets `text`. */
static bool find_prompt(struct attempts *all, struct attempts_request request) {
    struct task *task = all->task;
    struct session *session = task->session;
    size_t cut, blocks_after = 0;
    if (request.adopt)
        branch_off(task, request.point);
    else if (branch_find_cut(session_parse(session), request.point, &cut, &task->error) &&
             move_aim_at_cut(all->start, cut))
        blocks_after = session->snapshot.document.blocks.len - cut;
    if (task_must_end(task))
        return false;
    prepare_prompt(session, request.point.prompt);
    prepare_frontmatter(session);
    if (session_parse(session)->document.blocks.len)
        prepare_system_prompt(task);
    const struct snapshot *now = session_parse(session);
    cut = now->document.blocks.len - blocks_after;
    if (!cut || now->document.blocks.items[cut - 1].role != ROLE_USER)
        return task_failf(task, ERROR_SETUP,
                          "attempts need a prompt to answer: write one, or choose an earlier one");
    buf_add(&all->text, str_upto(buf_str(&now->text), snapshot_end_before(now, cut)));
    return !task_must_end(task);
}

static void run_all(struct attempts *all, struct attempts_request request) {
    struct session *session = all->task->session;
    cJSON *reports = cJSON_CreateArray();
    const cJSON *model = NULL;
    json_set(all->task->details, "attempts", reports);
    for (size_t i = 0; i < request.count; i++) {
        model = model && model->next ? model->next : json_first(request.models);
        cJSON *report = json_object("model", model ? json_copy(model) : json_string(session->model->name));
        json_push(reports, report);
        fiber_start(run_one, &(struct attempt){.all = all, .report = report});
    }
    session_tell_activity(session, "tools");
    fiber_park(&all->sleeper);
}

static const char *verdict_of(const cJSON *report) {
    const char *status = json_get_string(report, "status"),
               *check = json_get_string(json_get(report, "verification"), "status");
    return check && (streq(status, "completed") || !streq(check, "unverified")) ? check : status;
}

static void sum_up(const struct attempts *all, bool adopt) {
    enum status status = STATUS_FAILED;
    AUTO_BUF(message);
    size_t number = 0, branches = 0;
    json_each (report, json_get(all->task->details, "attempts")) {
        buf_addf(&message, "\n%zu. %s: %s", ++number, json_get_text(report, "model"), verdict_of(report));
        if (json_get(report, "rank") && !adopt)
            buf_addf(&message, ", now answer ‹%d›", (int)json_get_int(report, "rank"));
        if (json_get(report, "error"))
            buf_addf(&message, " (%.*s)",
                     STR_ARGS(utf8_head(str_first_line(str_of(json_get_text(report, "error"))), 120)));
        branches += json_get(report, "branch") != NULL;
        status = streq(json_get_string(report, "status"), "needs_approval") ? STATUS_NEEDS_APPROVAL : status;
    }
    struct error why;
    error_set(&why, ERROR_FAILED, "%zu of %zu attempts are kept as branches%s:%s", branches, number,
              adopt && !all->winner ? ", but none is verified" : "", message.data);
    json_set(
        all->task->details, "message",
        json_stringf("%s%s", why.message, adopt ? "" : "\n:AgentBranch shows them, and switches to one."));
    if (adopt ? !all->winner : !branches)
        task_halt(all->task, status, &why);
}

static void adopt_winner(struct attempts *all) {
    struct task *task = all->task;
    AUTO_MOVE(move, task);
    AUTO_BUF(left);
    if (!move_aim_at_branch(&move, branches_find(task->session, json_get_text(all->winner, "branch"))))
        return;
    move.resume = session_parse(task->session)->document.blocks.len; /* the branch has the prompt, expanded */
    if (!move_make(&move, MOVE_UNASKED, NULL))
        return;
    move_record(&move, NULL);
    json_set(all->winner, "adopted", json_bool(true));
    json_set(task->details, "verification", json_copy(json_get(all->winner, "verification")));
    buf_move(&task->reply, &all->winning_reply);
    preview_names(&left, &move.restore.plan, task->session->workspace.cwd, false);
    if (preview_count(&move.restore.plan).left)
        task_failf(task, ERROR_FAILED,
                   "the verified attempt could not be applied to files that changed meanwhile:%s",
                   buf_cstr(&left));
}

void attempts_run(struct task *task, struct attempts_request request) {
    size_t models = (size_t)cJSON_GetArraySize(request.models);
    AUTO_MOVE(start, task);
    struct attempts all = {task, .start = &start};
    request.count = request.count ? request.count : models;
    if (request.count < models)
        task_failf(task, ERROR_SETUP, "there are more models than attempts");
    else if (request.count > MAX_ATTEMPTS)
        task_failf(task, ERROR_SETUP, "at most %d attempts can run at once", MAX_ATTEMPTS);
    else if (task_open(task, true) && find_prompt(&all, request)) {
        run_all(&all, request);
        sum_up(&all, request.adopt);
    }
    if (request.adopt && !task_must_end(task))
        adopt_winner(&all);
    buf_release(&all.text);
    buf_release(&all.winning_reply);
}
