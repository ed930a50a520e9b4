/* bash, and bash_output for what it starts in the background. */
#include "base/path.h"
#include "call/record.h"
#include "guard/command_line.h"
#include "guard/secrets.h"
#include "project/ignore.h"
#include "shell/jobs.h"
#include "tools/builtin.h"

enum {
    DEFAULT_TIMEOUT_MS = 120 * 1000,
    MAX_TIMEOUT_SECONDS = 24 * 60 * 60,
    MAX_WAIT_SECONDS = 600,
    FIRST_OUTPUT_MS = 1000
};

static bool bash_describe(struct call *call, struct error *err) {
    const char *command = json_get_string(call->args, "command"),
               *access = json_get_string(call->args, "access");
    if (!str_trim(str_of(command)).len)
        return error_set(err, ERROR_FAILED, "command is empty");
    if (json_get_number(call->args, "timeout") < 0)
        return error_set(err, ERROR_FAILED, "timeout is negative");
    call->action.effect = EFFECT_RUN;
    call->action.target = xstrdup(command);
    call->action.access = streq(access, "host") ? ACCESS_HOST : access ? ACCESS_NETWORK : ACCESS_SANDBOX;
    const struct guard *guard = &call->workspace->guard;
    /* The sandbox can sign, and on the host the project's hooks would run too. */
    if (call->action.access == ACCESS_HOST && command_line_only_signs(guard, command))
        call->action.access = ACCESS_SANDBOX;
    const char *secret = json_get_text(call->args, "secret");
    if (!*secret || streq(secret, NO_SECRET))
        return true;
    if (call->action.access == ACCESS_NETWORK)
        return error_set(err, ERROR_FAILED, "a command with access: network cannot read a secret");
    if (call->action.access == ACCESS_SANDBOX)
        call->action.secret = path_resolve(guard->cwd, secret);
    return true;
}

static bool stashes_ignored(const char *command) {
    return command_line_sweeps(command, "git stash -a") || command_line_sweeps(command, "git stash --all");
}

static bool stashes_untracked(const char *command) {
    return strstr(command, "stash") &&
           (stashes_ignored(command) || command_line_sweeps(command, "git stash -u") ||
            command_line_sweeps(command, "git stash --include-untracked"));
}

/* Git would make the stash, fail to remove that file, and leave the work tree half cleared. A stand-in counts
 * as ignored. */
static const char *find_unstashable(const struct project *project, bool ignored_too) {
    const struct findings *found = &project->found;
    vec_each (path, &found->protected) {
        AUTO(ignore_release) struct ignore ignore;
        ignore_init(&ignore, project->root);
        if (ignored_too || !(strings_has(&found->secrets, *path) ||
                             ignore_covers(&ignore, path_relative(*path, project->root))))
            return *path;
    }
    return ignored_too && found->secrets.len ? found->secrets.items[0] : NULL;
}

static void on_progress(void *call, struct str text) {
    call_progress(call, text);
}

static void on_done(void *call, const struct shell_result *result) {
    fiber_pass(((struct call *)call)->fiber, result);
}

static const struct shell_result *await_command(struct call *call, struct shell_command *command) {
    const struct shell_result *result = call_wait(call);
    if (!result)
        shell_stop(command);
    return result ? result : fiber_wait();
}

static void bash_plan(struct call *call) {
    const char *command = call->action.target;
    if (call->action.access == ACCESS_HOST ||
        (shell_is_proven(call->workspace) && !stashes_untracked(command)))
        return;
    const struct shell_result *result = await_command(call, shell_check(call->workspace, on_done, call));
    const char *fixed = !result->code && stashes_untracked(command)
                            ? find_unstashable(call->workspace->project, stashes_ignored(command))
                            : NULL;
    if (result->stopped)
        call_fail(call, "Stopped.");
    else if (result->code)
        call->action.no_sandbox = str_dup(buf_str(&result->remarks));
    else if (fixed)
        call_fail(call,
                  "Not run: the stash would have to remove %s, which is read-only in the sandbox. Name the "
                  "paths to stash after --, or use access: host.",
                  path_relative(fixed, call->workspace->guard.cwd));
}

static void on_job_changed(void *fiber) {
    fiber_pass(fiber, fiber);
}

/* Waits until the job starts or ends. A stop of the turn stops it too, or, given a `patience_ms`, only ends
 * the wait. */
static void await_job(struct call *call, struct job *job, uint64_t patience_ms) {
    struct timer *patience = NULL;
    job->on_change = on_job_changed;
    job->ctx = fiber_self();
    if (patience_ms)
        timer_set(&patience, patience_ms, fiber_wake, fiber_self());
    if (!call_wait(call) && !patience_ms) {
        shell_stop(job->command);
        fiber_wait();
    }
    timer_stop(&patience);
    job->on_change = NULL;
}

/* These two return whether it went well. */

static bool start_job(struct call *call, struct shell_request request) {
    struct error err = {0};
    struct job *job = jobs_start(call->workspace, request, &err);
    if (job)
        await_job(call, job, 0);
    if (!job || !job->command) {
        buf_adds(&call->result, job ? buf_cstr(&job->remarks) : err.message);
        return false;
    }
    buf_addf(&call->result, "Started %s.\n", job->id);
    await_job(call, job, FIRST_OUTPUT_MS);
    jobs_report(job, &call->result);
    return !job->failed;
}

static bool run_command(struct call *call, struct shell_request request) {
    request.timeout_ms = request.timeout_ms ? request.timeout_ms : DEFAULT_TIMEOUT_MS;
    const struct shell_result *result = await_command(call, shell_run(call->workspace, &request));
    buf_add(&call->result, buf_str(&result->output));
    call->needs_approval = result->needs_approval;
    if (result->changed)
        record_mark(call);
    if (result->remarks.len)
        buf_addf(&call->result, "%s%s", result->output.len ? "\n" : "", result->remarks.data);
    shell_take_news(call->workspace, &call->result);
    return !result->code && !result->stopped && !result->undone;
}

static void bash_start(struct call *call) {
    double seconds = LESSER(json_get_number(call->args, "timeout"), MAX_TIMEOUT_SECONDS);
    struct shell_request request = {.command = call->action.target,
                                    .call = call->id,
                                    .access = call->action.access,
                                    .may_run_bare = call->action.no_sandbox,
                                    .judged = true,
                                    .timeout_ms = seconds > 0 ? GREATER((uint64_t)(seconds * 1000), 1) : 0,
                                    .on_progress = on_progress,
                                    .on_done = on_done,
                                    .ctx = call};
    request.secret = streq(json_get_text(call->args, "secret"), NO_SECRET) ? NO_SECRET : call->action.secret;
    if (json_get_bool(call->args, "background") ? start_job(call, request) : run_command(call, request))
        return;
    AUTO_FREE char *text = buf_detach(&call->result);
    call_fail(call, "%s", text);
}

const struct tool tool_bash = {
    .name = "bash", .describe = bash_describe, .plan = bash_plan, .start = bash_start};

static bool bash_output_describe(struct call *call, struct error *err) {
    call->action.effect = EFFECT_NONE;
    call->action.target = xstrdup(json_get_string(call->args, "id"));
    return true;
}

static void bash_output_start(struct call *call) {
    struct error err = {0};
    struct job *job = jobs_find(call->workspace, call->action.target, &err);
    if (!job) {
        call_fail(call, "%s", err.message);
        return;
    }
    double seconds = LESSER(json_get_number(call->args, "wait"), MAX_WAIT_SECONDS);
    if (job->command && json_get_bool(call->args, "stop")) {
        shell_stop(job->command);
        await_job(call, job, MAX_WAIT_SECONDS * 1000);
    } else if (job->command && seconds > 0) {
        await_job(call, job, GREATER((uint64_t)(seconds * 1000), 1));
    }
    jobs_report(job, &call->result);
}

const struct tool tool_bash_output = {
    .name = "bash_output", .describe = bash_output_describe, .start = bash_output_start};
