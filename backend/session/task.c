#include "session/task.h"

#include "changes/recovery.h"
#include "session/aside.h"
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

enum status task_status(const struct task *task) {
    return task->halted ? task->halted : status_of_error(&task->error);
}

const char *task_complaint(const struct task *task) {
    return task->error.kind && task->halted != STATUS_CANCELLED ? task->error.message : NULL;
}

void task_halt(struct task *task, enum status status, const struct error *why) {
    if (!task_must_end(task)) {
        task->halted = status;
        task->error = why ? *why : (struct error){0};
    }
    dispatch_stop(&task->session->workspace);
    vec_each (child, &task->session->children)
        task_cancel(*child);
}

bool task_fail(struct task *task, const struct error *err) {
    task_halt(task, status_of_error(err), err->kind == ERROR_CANCELLED ? NULL : err);
    return false;
}

bool task_failf(struct task *task, enum error_kind kind, const char *format, ...) {
    AUTO_BUF(message);
    struct error err;
    va_list args;
    va_start(args, format);
    buf_addv(&message, format, args);
    va_end(args);
    error_set(&err, kind, "%s", buf_cstr(&message));
    return task_fail(task, &err);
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

/* Waiting */

void *task_wait(struct task *task, callback_fn *cancel, void *handle) {
    task->cancel = cancel;
    task->handle = handle;
    void *value = fiber_wait();
    task->cancel = NULL;
    return value;
}

void task_cancel(struct session *session) {
    struct task *task = session->task;
    if (!task || task->is_past_stopping)
        return;
    task_halt(task, STATUS_CANCELLED, NULL);
    if (task->cancel)
        task->cancel(task->handle);
}

void task_save(struct task *task) {
    const char *why = json_get_string(host_await(task->session->workspace.host, "save", NULL), "error");
    if (why)
        task_failf(task, ERROR_FAILED, "cannot save the session: %s", why);
}

enum consent task_ask(struct task *task, cJSON *request) {
    if (task_must_end(task)) {
        cJSON_Delete(request);
        return CONSENT_WITHDRAWN;
    }
    task->cancel = approval_interrupt;
    task->handle = &task->approval;
    enum consent consent = approval_await(&task->approval, &task->session->workspace, request);
    task->cancel = NULL;
    return consent;
}

/* The start */

void task_begin(struct task *task, struct session *session) {
    *task = (struct task){session, .details = cJSON_CreateObject()};
    session->task = task;
    session->workspace.stopping = false;
}

static enum consent ask_for_trust(struct task *task, const cJSON *file) {
    const char *question =
        streq(json_get_string(file, "offered_once"), "everywhere")
            ? "Use your Claude Code settings here too? Their hooks run outside the sandbox."
            : "Trust this project's settings?";
    return task_ask(
        task,
        json_object("tool", json_string("trust"), "subject", json_copy(json_get(file, "path")), "reason",
                    json_stringf("%s They would switch on: %s", question, json_get_string(file, "wants"))));
}

static bool configure(struct task *task, struct error *err) {
    struct session *session = task->session;
    struct workspace *workspace = &session->workspace;
    AUTO_PROJECT *prepared = project_prepare(session->user_cwd);
    while (prepared && session_configure(session, err)) {
        const cJSON *file = session->dry || workspace->parent ? NULL : approval_untrusted(workspace);
        enum consent consent = file ? ask_for_trust(task, file) : CONSENT_WITHDRAWN;
        if (consent == CONSENT_WITHDRAWN)
            return true;
        approval_settle_trust(workspace, consent);
    }
    return false;
}

static bool may_work_here(struct task *task) {
    const struct workspace *workspace = &task->session->workspace;
    const char *last = json_get_string(workspace->store.meta, "root");
    struct error err;
    if (!last || streq(last, workspace->guard.root) || workspace->guard.mode == MODE_FULL)
        return true;
    error_set(&err, ERROR_FAILED,
              "this session belongs to the project %s; send it from there, or approve the move", last);
    enum consent consent = task_ask(
        task,
        json_object("tool", json_string("project"), "subject", json_string(workspace->guard.root), "reason",
                    json_stringf("This session last worked in %s. Move it to this project?", last)));
    if (consent != CONSENT_GIVEN)
        task_halt(task, consent == CONSENT_DENIED ? STATUS_SETUP : STATUS_NEEDS_APPROVAL, &err);
    return consent == CONSENT_GIVEN;
}

static void recover(void *ctx) {
    recovery_run();
}

bool task_open(struct task *task, bool needs_model) {
    struct session *session = task->session;
    struct workspace *workspace = &session->workspace;
    struct error err = {0};
    if (recovery_is_due())
        fiber_work(recover, NULL);
    bool configured = configure(task, &err);
    if (configured)
        session_discover_model(session);
    bool has_model = configured && session_choose_model(session, &err);
    workspace->context = has_model ? session->model->context : 0;
    session_tell(session, session_state(session, has_model ? NULL : &err));
    workspace_warn_once(workspace, &workspace->settings.warnings);
    if (!(needs_model ? has_model : configured))
        return task_fail(task, &err);
    if (session->dry || task_must_end(task))
        return !task_must_end(task);
    return turn_lock_take(&task->lock, session->path, &task->error) && may_work_here(task) &&
           workspace_open_store(workspace, session->path, json_get_string(session->frontmatter, "title"),
                                &task->error);
}

/* The end */

/* What the branches cannot keep is still in the text, and nothing drops text without keeping it first. */
static void save_all(struct task *task) {
    struct session *session = task->session;
    struct host *host = session->workspace.host;
    struct error err = {0};
    if (!session_save_store(session, &err))
        task_fail(task, &err);
    if (!session->workspace.parent) {
        if (!branches_record(session, task->sent, &err))
            host_warn(host, "%s", err.message);
        host_tell(host, "branches", branches_state(session));
    }
    session_tell(session, session_state(session, NULL));
    task_save(task);
}

void task_end(struct task *task) {
    struct session *session = task->session;
    if (task->lock.path && session->workspace.store.audit)
        save_all(task);
    fiber_yield(); /* the callback that woke us may still use the session */
    turn_lock_release(&task->lock);
    if (session->only_reading)
        session_limit_to_reading(session, false);
    workspace_limit(&session->workspace, NULL);
    visited_release(&session->workspace.visited);
    asides_abandon(session, "opinion");
    session_tell_activity(session, "idle");
    session->task = NULL;
    if (session->closed)
        session_close(session);
}

void task_release(struct task *task) {
    buf_release(&task->reply);
    cJSON_Delete(task->details);
}
