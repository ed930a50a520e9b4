#include "base/diff.h"
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "call/record.h"
#include "changes/journal.h"
#include "config/gitconfig.h"
#include "guard/command_line.h"
#include "guard/origins.h"
#include "guard/rules.h"
#include "guard/secrets.h"
#include "io/work.h"
#include "sandbox/intercept.h"
#include "shell/autorun.h"
#include "shell/command.h"
#include "shell/recorder.h"

enum {
    GLANCE_MS = 50,
    BACKGROUND_GLANCE_MS = 1000,
    AUTORUN_GRACE_MS = 1000,
    MAX_TRACED_FILES = 5000,
    MAX_PLAIN_FILES = 50,
    MAX_NAMED = 8,
    MAX_REMARKS_BYTES = 4 << 10,
    MAX_DIFF_BYTES = 64 << 10
};

struct inspection {
    struct shell_command *command;
    bool is_own; /* the command has ended or is paused; otherwise what turns up is the work of jobs */
    callback_fn *on_done; /* may be NULL */
};

struct inspector {
    struct shell *shell; /* NULL once it is closed */
    struct project *project;
    VEC(struct inspection) queue; /* the first is under way */
    bool working;                 /* a worker has it */
    bool recovered;
    struct timer *glance, *withdrawn;
    struct autorun autorun;
    struct buf tips; /* the history's, which a worker may be changing */

    /* Of the inspection under way: */
    struct activity activity;
    struct strings opened;  /* the secrets whose stand-ins were opened */
    struct strings tainted; /* files with a stand-in's text in them */
    put_backs copies;       /* of stand-ins, which were removed */
    struct approval approval;
    struct buf remarks;
    bool undone;
};

struct inspector *inspector_new(struct shell *shell) {
    struct project *project = project_hold(shell->workspace->project);
    return NEW(struct inspector, shell, project, .autorun.history.root = project->root);
}

static void forget_last(struct inspector *in) {
    put_backs_release(&in->copies);
    put_backs_release(&in->autorun.put_back);
    strings_release(&in->autorun.doubtful);
    activity_release(&in->activity);
    strings_release(&in->opened);
    strings_release(&in->tainted);
    buf_release(&in->remarks);
    in->undone = false;
}

/* Call it once no worker has the inspector. */
static bool free_if_closed(struct inspector *in) {
    in->working = false;
    if (in->shell)
        return false;
    forget_last(in);
    autorun_release(&in->autorun);
    buf_release(&in->tips);
    project_forget_waiter(in->project, in);
    project_close(&in->project);
    vec_release(&in->queue);
    free(in);
    return true;
}

/* A sandboxed command that has started and not had its last inspection, for choice one in the foreground. */
static struct shell_command *find_suspect(const struct inspector *in) {
    struct shell_command *suspect = NULL;
    vec_each (c, &in->shell->commands)
        if ((*c)->stage >= STAGE_RUNNING && (*c)->sandboxed && (!suspect || suspect->request.job))
            suspect = *c;
    return suspect;
}

/* Tells the user, and through that command the model. */
void inspector_disarm(struct inspector *in, bool everywhere) {
    struct shell_command *suspect = find_suspect(in);
    AUTO_BUF(report);
    if (suspect)
        hazards_disarm(&in->shell->sandbox->hazards, everywhere, !suspect->request.job, &report);
    if (!report.len)
        return;
    host_notice(in->shell->workspace->host, "warn", report.data);
    if (suspect->result.remarks.len < MAX_REMARKS_BYTES)
        buf_add_line(&suspect->result.remarks, "%s", report.data);
}

/* Saying what happened. */

static void remark(struct inspector *in, const struct strings *paths, const char *before, const char *after) {
    if (!paths->len)
        return;
    buf_add_line(&in->remarks, "%s", before);
    for (size_t i = 0; i < LESSER(paths->len, (size_t)MAX_NAMED); i++)
        buf_addf(&in->remarks, "%s%s", i ? ", " : "",
                 path_relative(paths->items[i], in->shell->workspace->guard.cwd));
    buf_addf(&in->remarks, "%s%s", paths->len > MAX_NAMED ? " and more" : "", after);
}

/* The command's own changes are in the checkpoint, and a replay of them must end where we did. Those of a
 * killed process are no part of this turn. */
static void record(struct inspector *in, const char *path, const struct version *from,
                   const struct version *to) {
    const struct shell_command *c = in->queue.items->command;
    struct author author;
    struct checkpoint checkpoint;
    if (in->activity.notes.len ||
        !record_author(in->shell->workspace, c->stage == STAGE_NEW ? NULL : c->call, &author))
        return;
    checkpoint_begin(&checkpoint, &author);
    checkpoint_add(&checkpoint, path, from, to);
    if (checkpoint_commit(&checkpoint, NULL))
        ledger_add_turn(author.store, author.turn, NULL);
}

static void remark_on_secrets(struct inspector *in) {
    const struct guard *guard = &in->shell->workspace->guard;
    AUTO(strings_release) struct strings grantable = {0}, removed = {0};
    vec_each (path, &in->opened)
        if (!secrets_is_denied(guard, *path))
            strings_add(&grantable, *path);
    remark(in, &grantable, "The sandbox hides ",
           ": the command opened a stand-in, and any archive or output made from it is not real. ");
    if (grantable.len)
        buf_addf(
            &in->remarks,
            "If it needs the file, retry with secret: \"%s\", which asks the user for the rule secret:%s.",
            path_relative(grantable.items[0], guard->cwd), path_relative(grantable.items[0], guard->root));
    vec_each (copy, &in->copies) {
        strings_add(&removed, copy->path);
        record(in, copy->path, &copy->refused, &copy->kept);
    }
    remark(in, &removed, "Removed, as it was only a copy of a hidden file's stand-in: ", ".");
    remark(in, &in->tainted, "A stand-in's text is in place of the real content in ", ".");
    in->undone |= removed.len || in->tainted.len;
}

static bool is_denied(const struct guard *guard, const char *path) {
    return rules_find_covering(guard->root, json_get(guard->settings->values, "deny"), "write:", path) !=
           NULL;
}

/* Nothing is lost: the refused versions go where the model can read them. `reason` is NULL unless the user
 * said no. */
static void remark_on_put_back(struct inspector *in, const char *reason) {
    const struct guard *guard = &in->shell->workspace->guard;
    if (!in->autorun.put_back.len)
        return;
    AUTO(strings_release) struct strings paths = {0}, stuck = {0};
    AUTO_FREE char *folder = xformat("%s/refused-%s", guard->readable, random_id(6).text);
    bool denied = true;
    vec_each (change, &in->autorun.put_back) {
        denied &= is_denied(guard, change->path);
        strings_add(change->failed ? &stuck : &paths, change->path);
        if (S_ISREG(change->refused.mode) && guard->readable)
            file_write(path_format("%s/%s", folder, path_relative(change->path, guard->root)).text,
                       buf_str(&change->refused.bytes), PRIVATE_FILE, NULL);
    }
    size_t start = in->remarks.len;
    const char *advice = denied ? "" : "To change such a file, use edit or write.";
    AUTO_FREE char *rest = xformat(
        ", which %s. Any commit that the command made still has the change, and its version is in %s. %s%s",
        denied ? "the settings deny" : "the host would run or obey", folder,
        reason ? "The user denied the change. " : advice, reason ? reason : "");
    remark(in, &paths, "The command's change was put back in ", rest);
    remark(in, &stuck, "A command changed ",
           ", which the host would run or obey, and it could not be put back. Check it.");
    if (!reason)
        host_notice(in->shell->workspace->host, "warn",
                    str_trim_start(str_from(buf_str(&in->remarks), start)).data);
    in->undone = true;
}

/* The steps of an inspection, from the last to the first. */

static void begin(struct inspector *in);

static void finish(void *ctx) {
    struct inspector *in = ctx;
    struct inspection done = *in->queue.items;
    struct shell_command *c = done.command;
    bool is_last = done.is_own && !c->inspection.paused_ms;
    struct buf *remarks = done.is_own ? &c->result.remarks : &in->shell->news;
    if (in->remarks.len && (is_last || remarks->len < MAX_REMARKS_BYTES))
        buf_add_line(remarks, "%s", in->remarks.data);
    c->result.undone |= done.is_own && in->undone;
    if (is_last) {
        inspector_disarm(in, true);
        c->sandboxed = c->inspection.suspect = false;
        if (!find_suspect(in))
            hazards_save_baseline(&in->shell->sandbox->hazards, NULL);
    }
    vec_remove(&in->queue, 0);
    forget_last(in);
    if (in->queue.len)
        begin(in);
    if (done.on_done)
        done.on_done(c); /* which may close us */
}

static void on_answer(void *ctx, enum consent consent, const char *reason) {
    struct inspector *in = ctx;
    struct error err = {0};
    if (consent != CONSENT_GIVEN)
        remark_on_put_back(in, consent == CONSENT_DENIED ? str_of(reason).data : NULL);
    vec_each (change, &in->autorun.put_back)
        if (consent == CONSENT_GIVEN && (change->failed || autorun_accept(&in->autorun, change, &err)))
            record(in, change->path, &change->kept, &change->refused);
    if (err.kind)
        buf_add_line(&in->remarks, "%s", err.message);
    in->undone |= err.kind != ERROR_NONE;
    finish(in);
}

void inspection_withdraw(struct shell_command *c) {
    struct inspector *in = c->shell->inspector;
    if (in->queue.len && in->queue.items->command == c && approval_withdraw(&in->approval)) {
        remark_on_put_back(in, NULL);
        timer_set(&in->withdrawn, 0, finish, in);
    }
}

static void offer_put_back(struct inspector *in) {
    AUTO_BUF(text);
    vec_each (change, &in->autorun.put_back) {
        AUTO(diff_release) struct diff diff = {0};
        AUTO_BUF(name);
        utf8_add_excerpt(&name, str_of(path_relative(change->path, in->shell->workspace->guard.cwd)),
                         SIZE_MAX);
        buf_addf(&text, "--- %s\n+++ %s%s\n", change->kept.mode ? name.data : "/dev/null",
                 change->refused.mode ? name.data : "/dev/null",
                 S_ISLNK(change->refused.mode) ? " (a link)" : "");
        diff_compute(&diff, buf_str(&change->kept.bytes), buf_str(&change->refused.bytes));
        diff_write(&text, &diff, MAX_DIFF_BYTES);
    }
    utf8_repair(&text);
    command_ask(
        in->queue.items->command, &in->approval,
        json_object("verb", json_string("Keep"), "diff", json_str(buf_str(&text)), "reason",
                    json_string("it has made this change to what programs outside the sandbox run or obey")),
        on_answer, in);
}

/* What was put back is judged as a `write` in auto mode: even the full mode keeps commands from these files.
 */
static void on_checked(void *ctx) {
    struct inspector *in = ctx;
    if (free_if_closed(in))
        return;
    struct workspace *workspace = in->shell->workspace;
    AUTO_STRINGS(warnings);
    vec_each (path, &in->autorun.doubtful)
        strings_addf(&warnings,
                     "%s, which the host would run or obey, changed while a sandboxed command ran. "
                     "Check it, unless you changed it.",
                     path_relative(*path, in->project->root));
    workspace_warn_once(workspace, &warnings);
    buf_clear(&in->tips);
    buf_add(&in->tips, buf_str(&in->autorun.history.tips));
    remark_on_secrets(in);
    struct guard guard = workspace->guard;
    guard.mode = MODE_AUTO;
    enum decision worst = DECISION_ALLOW;
    vec_each (change, &in->autorun.put_back) {
        if (!change->failed)
            record(in, change->path, &change->refused, &change->kept);
        AUTO(verdict_release) struct verdict verdict;
        policy_decide(&guard, &(struct action){EFFECT_WRITE, "write", .target = change->path}, &verdict);
        worst = GREATER(worst, verdict.decision);
    }
    if (worst == DECISION_ASK && in->activity.foreground && workspace->guard.mode != MODE_FULL &&
        !workspace->stopping)
        offer_put_back(in);
    else
        on_answer(in, worst == DECISION_ALLOW ? CONSENT_GIVEN : CONSENT_UNAVAILABLE, NULL);
}

static void check_autorun(void *ctx) {
    struct inspector *in = ctx;
    autorun_check(&in->autorun, &in->activity);
}

/* Without the journal, nothing has kept a command from making a file that a rule closes to writing. */
static void add_denied(struct inspector *in, const struct strings *paths) {
    vec_each (path, paths) {
        if (is_denied(&in->shell->workspace->guard, *path) && file_exists(*path) &&
            !places_is_packaged(in->project->root, *path) && !strstr(*path, "/.git/")) {
            strings_add(&in->activity.places, *path);
            strings_add(&in->activity.protected, *path);
        }
    }
}

static void on_surveyed(void *ctx) {
    struct inspector *in = ctx;
    const struct project *project = in->project;
    AUTO_BUF(report);
    if (!in->recovered)
        hazards_recover(&in->shell->sandbox->hazards, &report, &in->activity.notes);
    in->recovered = true;
    if (report.len)
        host_notice(in->shell->workspace->host, "warn", report.data);
    strings_add_list(&in->activity.places, &project->places.obeyed);
    strings_add_list(&in->activity.uncovered, &project->found.reviewed);
    strings_add_list(&in->activity.protected, &project->found.protected);
    if (!intercept_is_possible()) {
        add_denied(in, &project->found.denied);
        add_denied(in, &project->places.protected);
    }
    in->working = true;
    work_start(check_autorun, on_checked, in);
}

static bool is_autorun(const struct project *project, const char *path) {
    return places_is_protected_at_depth(path_name(path)) || places_find(&project->places.obeyed, path);
}

/* Whether an inspection would look at something that a command has written. */
static bool is_of_concern(const struct project *project, const char *path) {
    const char *git = project->found.own_git;
    return *path != '/' || places_is_secret_name(path_name(path)) || is_autorun(project, path) ||
           (git && path_within(path, git));
}

/* Whether writing it cannot change what the survey finds. In a regenerated folder not every write is told. */
static bool is_plain(const struct project *project, const char *path) {
    if (is_of_concern(project, path) || is_one_of(path_name(path), "HEAD objects commondir") ||
        file_is_folder(path) || !path_within(path, project->root))
        return false;
    AUTO_FREE char *folder = path_parent(path);
    while (strlen(folder) > strlen(project->root) && !journal_is_regenerated(folder))
        *strrchr(folder, '/') = '\0';
    return strlen(folder) <= strlen(project->root);
}

/* A survey costs time for every folder, so the journal spares most commands the one after them. */
static void on_traced(void *ctx) {
    struct inspector *in = ctx;
    if (free_if_closed(in))
        return;
    bool needed =
        !in->queue.items->is_own || in->activity.unjournaled || in->activity.written.len > MAX_PLAIN_FILES;
    vec_each (path, &in->activity.written)
        needed = needed || !is_plain(in->project, *path);
    if (needed)
        project_survey(in->project, on_surveyed, in);
    else
        on_surveyed(in);
}

/* Finds what commands made of stand-ins, and the files that only have a secret's name. The survey would hide
 * both. */
static void trace_secrets(void *ctx) {
    struct inspector *in = ctx;
    struct strings *written = &in->activity.written;
    size_t traced = 0;
    strings_sort(written);
    vec_each (path, written) {
        if (**path != '/' || (path > written->items && streq(path[-1], *path)))
            continue;
        bool is_secret = places_is_secret_name(path_name(*path));
        enum stand_in_trace trace = in->opened.len && (is_secret || traced++ < MAX_TRACED_FILES)
                                        ? stand_ins_trace(*path, &in->opened)
                                        : TRACE_NONE;
        struct put_back copy = {0};
        if (trace == TRACE_COPY && version_read(&copy.refused, *path, NULL) &&
            version_write(*path, &copy.refused, &copy.kept, NULL)) {
            copy.path = xstrdup(*path);
            vec_push(&in->copies, copy);
            continue;
        }
        version_release(&copy.refused);
        if (trace != TRACE_NONE)
            strings_add(&in->tainted, *path);
        if (is_secret)
            origin_note_made(in->project->root, *path);
    }
}

void inspection_consult_recorder(struct shell_command *c) {
    recorder_take_written(c->recorder, &c->inspection.written);
    if (!c->inspection.fetched.len && command_line_fetches_first(&c->shell->workspace->guard, c->text))
        recorder_add_fetched(c->recorder, &c->inspection.fetched);
}

/* A running command may yet write to a file that it has opened, so its list is kept. */
static void begin(struct inspector *in) {
    const struct shell_command *asker = in->queue.items->command;
    struct activity *activity = &in->activity;
    stand_ins_take_opened(&in->shell->sandbox->stand_ins, &in->opened);
    if (!find_suspect(in))
        strings_release(&in->opened);
    activity->foreground = asker->inspection.suspect && !asker->request.job;
    activity->only_fetched =
        in->queue.items->is_own && command_line_only_fetches(&in->shell->workspace->guard, asker->text);
    vec_each (each, &in->shell->commands) {
        struct shell_command *c = *each;
        activity->any |= c->inspection.suspect;
        activity->unjournaled |= c->inspection.suspect && !c->inspection.journaled;
        if (c->recorder)
            inspection_consult_recorder(c);
        buf_add(&activity->fetched, buf_str(&c->inspection.fetched));
        strings_add_list(&activity->written, &c->inspection.written);
        if (c->request.job || !c->recorder)
            strings_release(&c->inspection.written);
    }
    in->working = activity->written.len > 0;
    if (in->working)
        work_start(trace_secrets, on_traced, in);
    else
        on_traced(in);
}

static void enqueue(struct shell_command *c, bool is_own, callback_fn *on_done) {
    struct inspector *in = c->shell->inspector;
    vec_push(&in->queue, (struct inspection){c, is_own, on_done});
    if (in->queue.len == 1)
        begin(in);
}

void inspection_start(struct shell_command *c, callback_fn *on_done) {
    enqueue(c, c->stage != STAGE_NEW, on_done);
}

/* Glances at commands while they run. */

/* Most of what a job writes needs no inspection, and is forgotten. */
static void glance_at_job(const struct project *project, struct shell_command *job) {
    AUTO_STRINGS(written);
    size_t known = job->inspection.written.len;
    recorder_take_written(job->recorder, &written);
    vec_each (path, &written)
        if (is_of_concern(project, *path))
            strings_add(&job->inspection.written, *path);
    if (job->inspection.written.len && !known)
        enqueue(job, false, NULL);
}

static void on_inspected_midway(void *ctx) {
    struct shell_command *c = ctx;
    if (c->run)
        run_pause(c->run, false);
    if (c->run && clock_ms() > c->inspection.paused_ms + AUTORUN_GRACE_MS) /* the user was asked */
        command_resume(c);
    c->inspection.paused_ms = 0;
}

/* The host must not run a command's change for as long as the command takes. That is paused meanwhile, so
 * that if the change is kept, it never sees the file put back. In the middle of a checkout we wait, as the
 * files and the index disagree. */
static void glance_at_foreground(const struct project *project, struct shell_command *c) {
    struct strings *written = &c->inspection.written;
    size_t known = written->len;
    recorder_take_written(c->recorder, written);
    for (size_t i = known; i < written->len && !c->inspection.due_ms; i++)
        if (is_autorun(project, written->items[i]))
            c->inspection.due_ms = clock_ms() + AUTORUN_GRACE_MS;
    if (!c->inspection.due_ms || clock_ms() < c->inspection.due_ms)
        return;
    AUTO_FREE char *git = git_follow(project->root, ".git");
    if (git && file_exists(path_format("%s/index.lock", git).text))
        return;
    c->inspection.due_ms = 0;
    c->inspection.paused_ms = clock_ms();
    run_pause(c->run, true);
    enqueue(c, true, on_inspected_midway);
}

static void on_glance_due(void *ctx) {
    struct inspector *in = ctx;
    const struct shell_command *suspect = find_suspect(in);
    if (!suspect)
        return;
    inspector_disarm(in, false);
    vec_each (each, &in->shell->commands) {
        struct shell_command *c = *each;
        if (!c->inspection.suspect || !c->run || c->inspection.paused_ms || c->result.stopped)
            continue;
        if (!c->request.job)
            glance_at_foreground(in->project, c);
        else if (suspect->request.job)
            glance_at_job(in->project, c);
    }
    timer_set(&in->glance, suspect->request.job ? BACKGROUND_GLANCE_MS : GLANCE_MS, on_glance_due, in);
}

/* The baseline's note is what the next process needs, should we be killed first: see struct activity. */
void inspection_watch(struct shell_command *c) {
    struct shell *shell = c->shell;
    struct inspector *in = shell->inspector;
    c->inspection.suspect = shell->workspace->guard.mode != MODE_READ_ONLY;
    c->inspection.journaled = recorder_has_journal(c->recorder);
    struct author author = {0};
    AUTO_STRINGS(calls);
    vec_each (each, &shell->commands)
        if ((*each)->sandboxed && (*each)->call && record_author(shell->workspace, (*each)->call, &author))
            strings_add(&calls, author.call);
    AUTO_JSON cJSON *note = json_object("turn", json_string(author.turn), "calls", json_strings(&calls),
                                        "tips", json_str(buf_str(&in->tips)));
    AUTO_FREE char *text = json_print(note);
    hazards_save_baseline(&shell->sandbox->hazards, text);
    timer_set(&in->glance, find_suspect(in)->request.job ? BACKGROUND_GLANCE_MS : GLANCE_MS, on_glance_due,
              in);
}

void inspector_close(struct inspector *in) {
    inspector_disarm(in, true);
    approval_withdraw(&in->approval);
    timer_stop(&in->glance);
    timer_stop(&in->withdrawn);
    in->shell = NULL;
    if (!in->working)
        free_if_closed(in);
}
