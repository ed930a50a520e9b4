#include "base/file.h"
#include "base/utf8.h"
#include "guard/rules.h"
#include "guard/secrets.h"
#include "io/fiber.h"
#include "shell/command.h"
#include "shell/recorder.h"

enum {
    MAX_COMMAND_BYTES = (128 << 10) - 1, /* Linux allows no longer an argument */
    MAX_NOTES = 8,
    PROGRESS_MS = 80,
    PROGRESS_BYTES = 4 << 10
};

static size_t running_anywhere;

bool shell_any_is_running(void) {
    return running_anywhere > 0;
}

bool command_sleep(struct shell_command *c, uint64_t ms) {
    fiber_sleep(&c->alarm, ms ? ms : UINT64_MAX);
    return c->shell->workspace;
}

void shell_wake(void *ctx) {
    struct shell *shell = ctx;
    vec_each (c, &shell->commands)
        timer_hurry((*c)->alarm);
}

/* Lets go of all that could call back, but for its run. Safe to repeat. */
static void silence(struct shell_command *c) {
    timer_stop(&c->deadline);
    timer_stop(&c->progress);
    connections_close(c);
    signing_close(c);
    approval_interrupt(&c->inspection.approval);
    if (c->recorder)
        recorder_detach(c->recorder);
    if (c->recorder && !c->run) {
        inspection_consult_recorder(c);
        recorder_end(c->recorder, NULL);
        c->recorder = NULL;
    }
}

static void free_command(struct shell_command *c) {
    output_release(&c->output);
    buf_release(&c->unshown);
    buf_release(&c->result.output);
    buf_release(&c->result.remarks);
    buf_release(&c->inspection.fetched);
    strings_release(&c->inspection.written);
    strings_release(&c->ports.announced);
    strings_release(&c->needs.granted);
    strings_release(&c->needs.asked);
    strings_release(&c->needs.job_ports);
    strings_release(&c->notes);
    free(c->text);
    free(c->call);
    free(c->secret);
    free(c);
}

void command_note(struct shell_command *c, const char *format, ...) {
    AUTO_BUF(text);
    va_list args;
    va_start(args, format);
    buf_addv(&text, format, args);
    va_end(args);
    if (c->notes.len < MAX_NOTES)
        strings_add_once(&c->notes, text.data);
}

void command_take_notes(struct shell_command *c, struct buf *text) {
    vec_each (note, &c->notes)
        buf_add_line(text, "%s", *note);
    strings_release(&c->notes);
}

cJSON *command_question(const struct shell_command *c, cJSON *request) {
    json_set_all(request, "call", json_string(c->call), "tool", json_string("bash"), "subject",
                 json_string(c->text));
    return request;
}

/* While a command runs. */

static void show_progress(struct shell_command *c, size_t len) {
    AUTO_BUF(text);
    output_clean(&text, str_upto(buf_str(&c->unshown), len));
    buf_splice(&c->unshown, 0, len, (struct str){0});
    if (text.len)
        c->request.on_progress(c->request.ctx, buf_str(&text));
}

/* An unfinished line waits one more round, as it may end within a character or an escape sequence. */
static void on_progress_due(void *ctx) {
    struct shell_command *c = ctx;
    size_t whole_lines = c->unshown.len - str_last_line(buf_str(&c->unshown)).len;
    show_progress(c, whole_lines ? whole_lines : c->unshown.len);
    if (c->unshown.len)
        timer_set(&c->progress, PROGRESS_MS, on_progress_due, c);
}

static void on_output(void *ctx, struct str bytes) {
    struct shell_command *c = ctx;
    if (c->shell->workspace)
        output_add(&c->output, bytes);
    if (!c->shell->workspace || !c->request.on_progress)
        return;
    buf_add(&c->unshown, utf8_tail(bytes, PROGRESS_BYTES));
    buf_splice(&c->unshown, 0, c->unshown.len - utf8_tail(buf_str(&c->unshown), PROGRESS_BYTES).len,
               (struct str){0});
    if (!c->progress)
        timer_set(&c->progress, PROGRESS_MS, on_progress_due, c);
}

static void on_listening(void *ctx, const struct listening *listening) {
    struct shell_command *c = ctx;
    if (c->shell->workspace)
        ports_announce(c, listening);
}

static void on_timeout(void *ctx) {
    struct shell_command *c = ctx;
    if (c->inspection.paused || recorder_is_asking(c->recorder) || c->connections.approval.question ||
        c->signing.approval.question) {
        command_resume(c);
        return;
    }
    c->result.timed_out = !c->result.stopped;
    shell_stop(c);
}

void command_resume(struct shell_command *c) {
    if (c->run && c->request.timeout_ms)
        timer_set(&c->deadline, c->request.timeout_ms, on_timeout, c);
    shell_wake(c->shell);
}

static void on_refused(void *command) {
    shell_stop(command);
}

/* Its executor may go at any time from now on. */
static void on_end(void *ctx, int code) {
    struct shell_command *c = ctx;
    c->run = NULL;
    c->result.code = code;
    timer_stop(&c->deadline);
    connections_shut(c);
    signing_close(c);
    ports_leave(c);
    shell_wake(c->shell);
}

/* Once it has ended. */

static void remark_on_end(const struct shell_request *request, struct shell_result *result) {
    struct buf *remarks = &result->remarks;
    if (result->timed_out)
        buf_add_line(remarks, "Timed out after %g s. Raise timeout, or use background.",
                     (double)request->timeout_ms / 1000);
    else if (result->stopped)
        buf_add_line(remarks, "Stopped.");
    else if (result->code == RUN_LOST && request->job)
        buf_add_line(
            remarks,
            "Killed with its sandbox, whose mode, settings or hidden files changed; start it again.");
    else if (result->code == RUN_OVER_MEMORY)
        buf_add_line(remarks, "Killed: it used more memory than sandbox.max_memory allows.");
    else if (result->code == RUN_OVER_CPU)
        buf_add_line(remarks, "Killed: it used more processor time than sandbox.max_cpu allows.");
    else if (result->code == RUN_LOST)
        buf_add_line(remarks, "Killed.");
    else if (result->code)
        buf_add_line(remarks, "Exit code %d", result->code);
}

static void on_recorded(void *ctx, const struct recording *recording) {
    struct shell_command *c = ctx;
    inspection_consult_recorder(c);
    c->recorder = NULL;
    c->denied = recording->denied;
    c->result.changed = recording->changed;
    c->result.needs_approval |= recording->needs_approval;
    if (recording->remarks.len)
        buf_add_line(&c->result.remarks, "%.*s", STR_ARGS(str_trim(buf_str(&recording->remarks))));
    shell_wake(c->shell);
}

/* A program may tire of waiting before the user answers. The model is better off with the answer. */
static bool awaits_answer(const struct shell_command *c) {
    return c->result.code && !c->result.stopped && !c->request.job && c->connections.approval.question;
}

static void conclude(struct shell_command *c) {
    struct shell *shell = c->shell;
    struct shell_result *result = &c->result;
    if (c->unshown.len)
        show_progress(c, c->unshown.len);
    output_take(&c->output, &result->output);
    remark_on_end(&c->request, result);
    if (result->code == RUN_LOST && c->request.job && !result->stopped)
        buf_add_line(&shell->news, "%s has ended. %s", c->request.job, result->remarks.data);
    recorder_note_output(c->recorder, buf_str(&result->output), !result->code);
    recorder_end(c->recorder, on_recorded);
    while (c->recorder || awaits_answer(c))
        command_sleep(c, 0);
    if (!c->sandboxed || !inspect_after(c))
        return;
    bool explained = c->denied || c->notes.len || result->undone;
    AUTO_FREE char *obstacle = explained ? NULL
                                         : sandbox_obstacle(shell->sandbox, buf_str(&result->output),
                                                            c->request.access, result->code != 0);
    command_take_notes(c, &result->remarks);
    if (obstacle)
        buf_add_line(&result->remarks, "%s", obstacle);
    sandbox_close_retired(shell->sandbox);
}

/* Starting commands. */

static void refresh_needs(struct shell_command *c) {
    struct sandbox_needs *needs = &c->needs;
    needs->access = c->request.access;
    strings_release(&needs->granted);
    if (!streq(c->secret, NO_SECRET)) {
        secrets_add_granted(&c->shell->workspace->guard, &needs->granted);
        if (c->secret)
            strings_add_once(&needs->granted, c->secret);
    }
    strings_release(&needs->job_ports);
    vec_each (job, &c->shell->commands)
        for (size_t i = 0; (*job)->sandboxed && i < (*job)->ports.listening.len; i++)
            strings_addf(&needs->job_ports, "%d", (*job)->ports.listening.ports[i].number);
}

/* As sandbox_executor(). */
static struct executor *find_executor(struct shell_command *c, struct error *err) {
    struct shell *shell = c->shell;
    refresh_needs(c);
    if (c->request.access != ACCESS_HOST)
        inspection_disarm(shell, true);
    struct executor *executor = sandbox_executor(shell->sandbox, &c->needs, err);
    if (!err->kind || c->request.access == ACCESS_HOST)
        return executor;
    if (shell->sandbox->proven) {
        error_set(err, ERROR_FAILED, "the sandbox did not start (%s); access: host runs without it",
                  err->message);
        return NULL;
    }
    AUTO_FREE char *warning =
        xformat("There is no sandbox (%s), so commands run unconfined, and each asks first. %s", err->message,
                sandbox_remedy(err->message));
    if (!shell->warned)
        host_notice(shell->workspace->host, "warn", warning);
    shell->warned = true;
    if (!c->request.may_run_bare) {
        error_set(err, ERROR_FAILED, "there is no sandbox (%s)", err->message);
        return NULL;
    }
    c->needs.access = ACCESS_BARE;
    *err = (struct error){0};
    return sandbox_executor(shell->sandbox, &c->needs, err);
}

/* The tool's description is fixed, for the provider's cache, so a result tells where it does not hold. */
static void tell_terms(const struct shell_command *c) {
    struct shell *shell = c->shell;
    const char *terms = NULL;
    if (!c->sandboxed)
        terms = "There is no sandbox here: commands run with all the user's rights, and need their approval.";
    else if (shell->workspace->guard.mode == MODE_READ_ONLY)
        terms = "In this mode commands cannot write to the project, and no wider access can be asked for.";
    if (terms != shell->terms)
        buf_add_line(&shell->news, "%s", terms ? terms : "Commands can write to the project again.");
    shell->terms = terms;
}

static void start_run(struct shell_command *c, struct executor *executor, struct error *err) {
    struct workspace *workspace = c->shell->workspace;
    const struct guard *guard = &workspace->guard;
    AUTO_STRINGS(env);
    c->ports.loopback = executor->loopback;
    if (c->needs.access == ACCESS_SANDBOX && !connections_open(c, &env, err))
        return;
    c->sandboxed = c->needs.access < ACCESS_HOST;
    if (c->request.access != ACCESS_HOST)
        tell_terms(c);
    AUTO_CLOSE int gate = -1;
    c->recorder =
        recorder_start(&(struct recorder_options){workspace, c->text, c->call, c->request.access,
                                                  c->sandboxed, c->request.job != NULL, on_refused, c},
                       &gate);
    if (c->sandboxed) {
        signing_open(c, &env);
        inspection_prepare(c);
    }
    ports_update(c->shell);
    AUTO_FREE char *cwd = xstrdup(guard->cwd);
    if (guard->original && c->sandboxed && confinement == &confinement_bwrap) /* Seatbelt has no mounts */
        cwd = original_move_path(cwd, guard->root, guard->original->root);
    const cJSON *limits = json_get(guard->settings->values, "sandbox");
    c->run = run_start(executor,
                       &(struct run_options){c->text, cwd, &env, json_get_int(limits, "max_memory"),
                                             json_get_int(limits, "max_cpu"), on_output,
                                             c->request.job ? on_listening : NULL, on_end, c, gate},
                       err);
}

/* Waits for its executor. NULL if it is not to run, or the shell has closed. */
static struct executor *await_executor(struct shell_command *c, struct error *err) {
    struct executor *executor = NULL;
    do {
        if (c->result.stopped)
            error_set(err, ERROR_CANCELLED, "it was stopped before it began");
        else if (str_of(c->text).len > MAX_COMMAND_BYTES)
            error_set(err, ERROR_FAILED, "the command is over 128 KB; write it to a file and run that");
        else if (!c->shell->inspecting)
            executor = find_executor(c, err);
    } while (!executor && !err->kind && command_sleep(c, 0));
    return executor;
}

static void run_to_end(struct shell_command *c) {
    running_anywhere++;
    command_resume(c);
    if (c->request.on_start)
        c->request.on_start(c->request.ctx);
    if (c->sandboxed)
        inspect_while_running(c);
    while (c->run)
        command_sleep(c, 0);
    if (c->shell->workspace)
        conclude(c);
    else if (c->inspection.suspect)
        inspect_after(c);
    running_anywhere--;
}

static void let_go(struct shell *shell) {
    if (--shell->holders)
        return;
    autorun_release(&shell->autorun);
    project_close(&shell->project);
    vec_release(&shell->commands);
    vec_release(&shell->forwards);
    buf_release(&shell->news);
    free(shell->log);
    free(shell);
}

/* The life of a command. */
static void attend(void *ctx) {
    struct shell_command *c = ctx;
    struct shell *shell = c->shell;
    struct error err = {0};
    struct executor *executor = inspect_before(c) ? await_executor(c, &err) : NULL;
    if (executor && c->text)
        start_run(c, executor, &err);
    if (c->run) {
        run_to_end(c);
    } else if (err.kind) {
        ports_leave(c);
        c->result.code = RUN_LOST;
        buf_add_line(&c->result.remarks, c->text ? "Not run: %s." : "%s", err.message);
    }
    silence(c); /* the session may close within on_done */
    vec_remove_item(&shell->commands, c);
    if (shell->workspace && c->request.on_done)
        c->request.on_done(c->request.ctx, &c->result);
    free_command(c);
    let_go(shell);
}

struct shell *shell_of(struct workspace *workspace) {
    struct project *project = workspace->project;
    if (!workspace->shell) {
        workspace->shell = NEW(struct shell, workspace, .project = project_hold(project), .holders = 1,
                               .autorun.history.root = project->root);
        workspace->shell->sandbox =
            sandbox_new(&workspace->guard, &project->found, shell_wake, workspace->shell);
    }
    return workspace->shell;
}

struct shell_command *shell_run(struct workspace *workspace, const struct shell_request *request) {
    const struct guard *guard = &workspace->guard;
    struct shell_command *c =
        NEW(struct shell_command, shell_of(workspace), *request, xstrdup(request->command),
            xstrdup(request->call), xstrdup(request->secret),
            .output = {guard->readable, guard, request->is_hook ? 0 : workspace_room(workspace, OUTPUT_BYTES),
                       .verbatim = request->is_hook});
    AUTO_JSON cJSON *withheld = rules_withheld_reads(guard);
    project_look_for(workspace->project, withheld);
    if (request->judged)
        rules_add_asked(&c->needs.asked, guard, &(struct action){EFFECT_RUN, .target = c->text});
    vec_push(&c->shell->commands, c);
    c->shell->holders++;
    fiber_start(attend, c);
    return c;
}

void shell_stop(struct shell_command *c) {
    c->result.stopped = true;
    if (c->recorder)
        recorder_stop(c->recorder);
    if (c->run)
        run_stop(c->run);
    approval_interrupt(&c->inspection.approval);
    shell_wake(c->shell);
}

void shell_take_news(struct workspace *workspace, struct buf *text) {
    struct buf *news = &shell_of(workspace)->news;
    if (news->len)
        buf_add_line(text, "%s", news->data);
    buf_clear(news);
}

bool shell_is_proven(const struct workspace *workspace) {
    return workspace->shell && workspace->shell->sandbox->proven;
}

struct shell_command *shell_check(struct workspace *workspace, shell_done_fn *on_done, void *ctx) {
    return shell_run(workspace, &(struct shell_request){.on_done = on_done, .ctx = ctx});
}

void shell_warm_up(struct workspace *workspace) {
    if (!workspace->shell)
        shell_check(workspace, NULL, NULL);
}

void shell_follow_turn(struct workspace *workspace) {
    for (size_t i = 0; workspace->shell && i < workspace->shell->commands.len; i++)
        if (workspace->shell->commands.items[i]->recorder)
            recorder_follow(workspace->shell->commands.items[i]->recorder);
}

void shell_stop_writers(struct workspace *workspace) {
    for (size_t i = 0; workspace->shell && i < workspace->shell->commands.len; i++) {
        struct shell_command *c = workspace->shell->commands.items[i];
        if (c->run && !c->request.is_hook && !c->result.stopped) {
            buf_add_line(&c->shell->news, "%s was stopped, as the user chose read-only mode.",
                         c->request.job ? c->request.job : "The command");
            shell_stop(c);
        }
    }
}

void shell_close(struct workspace *workspace) {
    struct shell *shell = workspace->shell;
    if (!shell)
        return;
    inspection_disarm(shell, true);
    jobs_release(&shell->jobs);
    vec_each (c, &shell->commands) {
        silence(*c);
        ports_leave(*c);
        if ((*c)->run)
            run_stop((*c)->run);
    }
    relays_close(&shell->relays);
    sandbox_free(shell->sandbox);
    shell->log = workspace->store.audit ? xstrdup(workspace->store.audit_path) : NULL;
    shell->workspace = NULL;
    workspace->shell = NULL;
    shell_wake(shell);
    let_go(shell);
}
