#include "session/task.h"

#include "changes/recovery.h"
#include "session/branches.h"
#include "session/usage.h"

const char *status_name(enum status status) {
    static const char *const names[] = {"completed", "failed", "setup", "needs_approval", "cancelled"};
    return names[status];
}

enum status status_of_error(const struct error *err) {
    switch (err->kind) {
    case ERROR_NONE:
        return STATUS_COMPLETED;
    case ERROR_SETUP:
        return STATUS_SETUP;
    case ERROR_CANCELLED:
        return STATUS_CANCELLED;
    default:
        return STATUS_FAILED;
    }
}

void task_halt(struct task *task, enum status status, const struct error *why) {
    if (task->outcome.status == STATUS_COMPLETED) {
        task->outcome.status = status;
        task->outcome.error = why ? *why : (struct error){0};
    }
    dispatch_stop(&task->session->workspace);
}

void task_fail(struct task *task, const struct error *err) {
    task_halt(task, status_of_error(err), err->kind == ERROR_CANCELLED ? NULL : err);
}

void task_failf(struct task *task, enum error_kind kind, const char *format, ...) {
    AUTO_BUF(message);
    struct error err;
    va_list args;
    va_start(args, format);
    buf_addv(&message, format, args);
    va_end(args);
    error_set(&err, kind, "%s", buf_cstr(&message));
    task_fail(task, &err);
}

void task_heed(struct task *task, const struct call_outcome *outcome) {
    struct error err = {0};
    if (outcome->fatal.kind) {
        task_fail(task, &outcome->fatal);
    } else if (outcome->needs_approval) {
        error_set(&err, ERROR_FAILED, "%s", buf_cstr(&outcome->result));
        task_halt(task, STATUS_NEEDS_APPROVAL, &err);
    }
}

bool task_must_end(const struct task *task) {
    return task->outcome.status != STATUS_COMPLETED;
}

/* The driver */

static void drive(void *ctx) {
    struct task *task = ctx;
    while (task_must_end(task) && !task->next->always)
        task->next++;
    task->wait = (struct task_wait){0};
    task->next++->run(task);
    if (!task->wait.begun)
        defer(drive, task);
}

void task_start(struct task *task, struct session *session, task_done_fn *on_done, void *ctx) {
    task->session = session;
    task->outcome.details = cJSON_CreateObject();
    task->next = task->steps;
    task->on_done = on_done;
    task->ctx = ctx;
    session->task = task;
    session->workspace.stopping = false;
    defer(drive, task);
}

void task_wait(struct task *task, callback_fn *cancel, void *handle) {
    task->wait = (struct task_wait){true, cancel, handle};
}

void task_wake(void *task) {
    task_wait(task, NULL, NULL);
    defer(drive, task);
}

void task_go_to(struct task *task, callback_fn *step) {
    for (task->next = task->steps; task->next->run != step;)
        task->next++;
}

void task_cancel(struct session *session) {
    struct task *task = session->task;
    if (!task)
        return;
    task_halt(task, STATUS_CANCELLED, NULL);
    if (task->wait.cancel)
        task->wait.cancel(task->wait.handle);
}

/* Waiting on the host */

void task_query(struct task *task, const char *topic, host_answer_fn *on_answer, void *ctx) {
    task_wait(task, NULL, NULL);
    host_ask(task->session->workspace.host, &task->question, topic, NULL, on_answer, ctx);
}

static void on_saved(void *ctx, const cJSON *answer) {
    struct task *task = ctx;
    if (json_get_string(answer, "error"))
        task_failf(task, ERROR_FAILED, "cannot save the session: %s", json_get_string(answer, "error"));
    task->after_save(task->after_save_ctx);
}

void task_save(struct task *task, callback_fn *next, void *ctx) {
    task->after_save = next;
    task->after_save_ctx = ctx;
    task_query(task, "save", on_saved, task);
}

static void withdraw_approval(void *ctx) {
    struct task *task = ctx;
    if (approval_withdraw(&task->approval))
        task_wake(task);
}

void task_ask(struct task *task, cJSON *request, approval_fn *on_answer, void *ctx) {
    task_wait(task, withdraw_approval, task);
    approval_ask(&task->approval, &task->session->workspace, request, on_answer, ctx);
}

/* The first step */

static void open_store(struct task *task) {
    struct session *session = task->session;
    struct error err = {0};
    if (!workspace_open_store(&session->workspace, session->path,
                              json_get_string(session->frontmatter, "title"), &err))
        task_fail(task, &err);
    task_wake(task);
}

static void on_root_answer(void *ctx, enum consent consent, const char *reason) {
    struct task *task = ctx;
    struct error err = {0};
    if (consent == CONSENT_GIVEN) {
        open_store(task);
        return;
    }
    error_set(&err, ERROR_FAILED,
              "this session belongs to the project %s; send it from there, or approve the move",
              json_get_string(task->session->workspace.store.meta, "root"));
    task_halt(task, consent == CONSENT_DENIED ? STATUS_SETUP : STATUS_NEEDS_APPROVAL, &err);
    task_wake(task);
}

static void check_root(struct task *task) {
    const struct workspace *workspace = &task->session->workspace;
    const char *last = json_get_string(workspace->store.meta, "root");
    if (!last || streq(last, workspace->guard.root) || workspace->guard.mode == MODE_FULL) {
        open_store(task);
        return;
    }
    AUTO_FREE char *reason = xformat("This session last worked in %s. Move it to this project?", last);
    task_ask(task,
             json_object("tool", json_string("project"), "subject", json_string(workspace->guard.root),
                         "reason", json_string(reason)),
             on_root_answer, task);
}

static void on_trust_answer(void *ctx, enum consent consent, const char *reason) {
    struct task *task = ctx;
    approval_settle_trust(&task->session->workspace, consent);
    task_go_to(task, task_open);
    task_wake(task);
}

static void ask_for_trust(struct task *task, const cJSON *file) {
    AUTO_FREE char *reason =
        xformat("%s They would switch on: %s",
                streq(json_get_string(file, "offered_once"), "everywhere")
                    ? "Use your Claude Code settings here too? Their hooks run outside the sandbox."
                    : "Trust this project's settings?",
                json_get_string(file, "wants"));
    task_ask(task,
             json_object("tool", json_string("trust"), "subject", json_copy(json_get(file, "path")), "reason",
                         json_string(reason)),
             on_trust_answer, task);
}

/* `err` is why it could not be configured, if it could not. */
static void take_lock(struct task *task, struct error err) {
    struct session *session = task->session;
    struct workspace *workspace = &session->workspace;
    bool configured = !err.kind, has_model = configured && session_choose_model(session, &err);
    workspace->context = has_model ? session->model->context : 0;
    host_tell(workspace->host, "state", session_state(session, has_model ? NULL : &err));
    workspace_warn_once(workspace, &workspace->settings.warnings);
    if (!(task->modelless ? configured : has_model) ||
        !(session->dry || task_must_end(task) || turn_lock_take(&task->lock, session->path, &err)))
        task_fail(task, &err);
    if (task->lock.path)
        check_root(task);
    else
        task_wake(task);
}

static void on_discovered(void *task) {
    take_lock(task, (struct error){0});
}

void task_open(void *ctx) {
    recovery_run();
    struct task *task = ctx;
    struct session *session = task->session;
    struct error err = {0};
    task_wait(task, NULL, NULL);
    if (!session_configure(session, &err))
        take_lock(task, err);
    else if (!session->dry && !session->workspace.parent && approval_untrusted(&session->workspace))
        ask_for_trust(task, approval_untrusted(&session->workspace));
    else
        session_discover_model(session, on_discovered, task);
}

/* The last step */

static void report(void *ctx) {
    struct task *task = ctx;
    struct session *session = task->session;
    turn_lock_release(&task->lock);
    if (session->only_reading)
        session_limit_to_reading(session, false);
    workspace_limit(&session->workspace, NULL);
    visited_release(&session->workspace.visited);
    opinions_abandon(session);
    session_tell_activity(session, "idle");
    session->workspace.turn_id = NULL;
    session->task = NULL;
    if (session->closed)
        session_close_when_idle(session);
    task->on_done(task->ctx, &task->outcome);
    if (task->release)
        task->release(task);
    buf_release(&task->outcome.reply);
    cJSON_Delete(task->outcome.details);
    free(task);
}

/* What it cannot keep is still in the text, and nothing drops text without keeping it first. */
static void keep_branches(struct task *task) {
    struct host *host = task->session->workspace.host;
    struct error err = {0};
    if (!branches_record(task->session, task->sent, &err))
        host_notice(host, "warn", err.message);
    host_tell(host, "branches", branches_state(task->session));
}

void task_close(void *ctx) {
    struct task *task = ctx;
    struct session *session = task->session;
    struct error err = {0};
    if (!task->lock.path || !session->workspace.store.audit) {
        task_wait(task, NULL, NULL);
        defer(report, task);
        return;
    }
    if (!session_save_store(session, &err))
        task_fail(task, &err);
    if (!session->workspace.parent)
        keep_branches(task);
    host_tell(session->workspace.host, "state", session_state(session, NULL));
    task_save(task, report, task);
}
