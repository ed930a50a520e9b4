#include "base/diff.h"
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "call/record.h"
#include "changes/regenerated.h"
#include "changes/writers.h"
#include "config/gitconfig.h"
#include "guard/command_line.h"
#include "guard/provenance.h"
#include "guard/rules.h"
#include "guard/secrets.h"
#include "io/console.h"
#include "io/fiber.h"
#include "sandbox/intercept.h"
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
    struct shell *shell;
    const char *call; /* whose changes ours count as; may be NULL */
    struct activity activity;
    struct strings opened;  /* the secrets whose stand-ins were opened */
    struct strings tainted; /* files with a stand-in's text in them */
    put_backs copies;       /* of stand-ins, which were removed */
    struct buf remarks;
    bool undone;
};

/* The session has gone, but its log is still there. */
static void log_put_back(const struct shell *shell, const struct put_back *change) {
    AUTO_FREE char *text =
        xformat("A command changed %s, which the host would run or obey. %s", change->path,
                change->failed ? "It could not be put back; check it." : "It was put back.");
    struct audit *audit = shell->log ? audit_open(shell->log, NULL) : NULL;
    console_warn(text);
    if (audit)
        audit_append(audit, "put_back",
                     json_object("path", json_string(change->path), "failed", json_bool(change->failed)),
                     NULL);
    audit_close(audit);
}

/* It is the next one's turn. */
static void inspection_end(struct inspection *in) {
    vec_each (change, &in->shell->autorun.put_back)
        if (!in->shell->workspace)
            log_put_back(in->shell, change);
    put_backs_release(&in->copies);
    put_backs_release(&in->shell->autorun.put_back);
    strings_release(&in->shell->autorun.doubtful);
    activity_release(&in->activity);
    strings_release(&in->opened);
    strings_release(&in->tainted);
    buf_release(&in->remarks);
    in->shell->inspecting = false;
    shell_wake(in->shell);
}

/* A sandboxed command, for choice one in the foreground; or NULL. */
static struct shell_command *find_suspect(const struct shell *shell) {
    struct shell_command *suspect = NULL;
    vec_each (c, &shell->commands)
        if ((*c)->sandboxed && (!suspect || suspect->request.job))
            suspect = *c;
    return suspect;
}

/* Tells the user, and through that command the model. */
void inspection_disarm(struct shell *shell, bool everywhere) {
    struct shell_command *suspect = find_suspect(shell);
    AUTO_BUF(report);
    if (suspect)
        hazards_disarm(&shell->sandbox->hazards, everywhere, !suspect->request.job, &report);
    if (!report.len)
        return;
    host_notice(shell->workspace->host, "warn", report.data);
    if (suspect->result.remarks.len < MAX_REMARKS_BYTES)
        buf_add_line(&suspect->result.remarks, "%s", report.data);
}

/* Saying what happened. */

static void remark(struct inspection *in, const struct strings *paths, const char *before,
                   const char *after) {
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
static void record(struct inspection *in, const char *path, const struct version *from,
                   const struct version *to) {
    struct author author;
    struct checkpoint checkpoint;
    if (in->activity.notes.len || !record_author(in->shell->workspace, in->call, &author))
        return;
    checkpoint_begin(&checkpoint, &author);
    checkpoint_add(&checkpoint, path, from, to);
    if (checkpoint_commit(&checkpoint, NULL))
        ledger_add_turn(author.store, author.turn, NULL);
}

static void remark_on_secrets(struct inspection *in, bool is_own) {
    const struct guard *guard = &in->shell->workspace->guard;
    AUTO(strings_release) struct strings grantable = {0}, removed = {0};
    vec_each (path, &in->opened)
        if (!secrets_is_denied(guard, *path))
            strings_add(&grantable, *path);
    remark(in, &grantable, "The sandbox hides ", is_own ? ": the command" : ": a background job");
    if (grantable.len)
        buf_addf(&in->remarks,
                 " opened a stand-in, and any archive or output made from it is not real. If it needs the "
                 "file, retry with secret: \"%s\", which asks the user for the rule secret:%s.",
                 path_relative(grantable.items[0], guard->cwd),
                 path_relative(grantable.items[0], guard->root));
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
static void remark_on_put_back(struct inspection *in, const char *reason) {
    const struct guard *guard = &in->shell->workspace->guard;
    if (!in->shell->autorun.put_back.len)
        return;
    AUTO(strings_release) struct strings paths = {0}, stuck = {0};
    AUTO_FREE char *folder = xformat("%s/refused-%s", guard->readable, random_id(6).text);
    bool denied = true;
    vec_each (change, &in->shell->autorun.put_back) {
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

/* Offering what was put back. */

static enum consent ask_to_keep(struct inspection *in, struct shell_command *c) {
    AUTO_BUF(text);
    vec_each (change, &in->shell->autorun.put_back) {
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
    cJSON *request =
        json_object("verb", json_string("Keep"), "diff", json_take_text(&text), "reason",
                    json_string("it has made this change to what programs outside the sandbox run or obey"));
    return approval_await(&c->inspection.approval, in->shell->workspace, command_question(c, request));
}

/* It is judged as a `write` in auto mode: even the full mode keeps commands from these files. */
static void settle_put_back(struct inspection *in, struct shell_command *c) {
    const struct workspace *workspace = in->shell->workspace;
    struct guard guard = workspace->guard;
    guard.mode = MODE_AUTO;
    enum decision worst = DECISION_ALLOW;
    vec_each (change, &in->shell->autorun.put_back) {
        if (!change->failed)
            record(in, change->path, &change->refused, &change->kept);
        AUTO(verdict_release) struct verdict verdict;
        policy_decide(&guard, &(struct action){EFFECT_WRITE, "write", .target = change->path}, &verdict);
        worst = GREATER(worst, verdict.decision);
    }
    enum consent consent = worst == DECISION_ALLOW ? CONSENT_GIVEN : CONSENT_UNAVAILABLE;
    if (worst == DECISION_ASK && in->activity.foreground && workspace->guard.mode != MODE_FULL &&
        !workspace->stopping)
        consent = ask_to_keep(in, c);
    if (consent != CONSENT_GIVEN) {
        if (in->shell->workspace)
            remark_on_put_back(
                in, consent == CONSENT_DENIED ? str_of(approval_reason(&c->inspection.approval)).data : NULL);
        return;
    }
    struct error err = {0};
    vec_each (change, &in->shell->autorun.put_back)
        if (change->failed || autorun_accept(&in->shell->autorun, change, &err))
            record(in, change->path, &change->kept, &change->refused);
    if (err.kind)
        buf_add_line(&in->remarks, "%s", err.message);
    in->undone |= err.kind != ERROR_NONE;
}

/* Finding out. */

static bool is_autorun(const struct project *project, const char *path) {
    return places_is_protected_at_depth(path_name(path)) ||
           places_find(&places_exceptions(&project->places)->autorun, path);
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
    while (strlen(folder) > strlen(project->root) && !folder_is_regenerated(folder))
        *strrchr(folder, '/') = '\0';
    return strlen(folder) <= strlen(project->root);
}

/* Finds what commands made of stand-ins, and the files that only have a secret's name. The survey would hide
 * both. */
static void trace_secrets(void *ctx) {
    struct inspection *in = ctx;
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
            provenance_note_made(in->shell->project->root, *path);
    }
}

void inspection_consult_recorder(struct shell_command *c) {
    recorder_take_written(c->recorder, &c->inspection.written);
    if (c->inspection.fetches_first && !c->inspection.fetched.len)
        recorder_add_fetched(c->recorder, &c->inspection.fetched);
}

/* A running command may yet write to a file that it has opened. Of a job's list only those autorun files are
 * kept, since the user goes on changing the others. */
static void forget_written(struct shell_command *c) {
    AUTO(strings_release) struct strings all = c->inspection.written;
    c->inspection.written = (struct strings){0};
    vec_each (path, &all)
        if (c->run && is_autorun(c->shell->project, *path) && !file_is_folder(*path) && writers_remain(*path))
            strings_add_once(&c->inspection.written, *path);
}

static void gather_activity(struct inspection *in) {
    struct activity *activity = &in->activity;
    if (in->shell->workspace)
        stand_ins_take_opened(&in->shell->sandbox->stand_ins, &in->opened);
    if (!find_suspect(in->shell))
        strings_release(&in->opened);
    vec_each (each, &in->shell->commands) {
        struct shell_command *c = *each;
        activity->any |= c->inspection.suspect;
        activity->unjournaled |= c->inspection.suspect && !c->inspection.journaled;
        if (c->recorder)
            inspection_consult_recorder(c);
        buf_add(&activity->fetched, buf_str(&c->inspection.fetched));
        strings_add_list(&activity->written, &c->inspection.written);
        if (c->request.job || !c->recorder)
            forget_written(c);
    }
}

/* A survey costs time for every folder, so the journal spares most commands the one after them. */
static bool needs_survey(const struct inspection *in) {
    bool needed = in->activity.unjournaled || in->activity.written.len > MAX_PLAIN_FILES;
    vec_each (path, &in->activity.written)
        needed = needed || !is_plain(in->shell->project, *path);
    return needed;
}

/* Without the journal, nothing has kept a command from making a file that a rule closes to writing. */
static void add_denied(struct inspection *in, const struct strings *paths) {
    vec_each (path, paths) {
        if (is_denied(&in->shell->workspace->guard, *path) && file_exists(*path) &&
            !places_is_packaged(in->shell->project->root, *path) && !strstr(*path, "/.git/")) {
            strings_add(&in->activity.places, *path);
            strings_add(&in->activity.protected, *path);
        }
    }
}

static void gather_project(struct inspection *in) {
    struct shell *shell = in->shell;
    AUTO_BUF(report);
    if (!shell->recovered)
        hazards_recover(&shell->sandbox->hazards, &report, &in->activity.notes);
    shell->recovered = true;
    if (report.len)
        host_notice(shell->workspace->host, "warn", report.data);
    strings_add_list(&in->activity.places, &places_exceptions(&shell->project->places)->autorun);
    strings_add_list(&in->activity.uncovered, &shell->project->found.autorun);
    strings_add_list(&in->activity.protected, &shell->project->found.protected);
    if (shell->workspace && !intercept_is_possible()) {
        add_denied(in, &shell->project->found.denied);
        add_denied(in, &places_exceptions(&shell->project->places)->protected);
    }
}

static void check_autorun(void *ctx) {
    struct inspection *in = ctx;
    autorun_check(&in->shell->autorun, &in->activity);
}

static void warn_of_doubtful(const struct shell *shell) {
    AUTO_STRINGS(warnings);
    vec_each (path, &shell->autorun.doubtful)
        strings_addf(&warnings,
                     "%s, which the host would run or obey, changed while a sandboxed command ran. "
                     "Check it, unless you changed it.",
                     path_relative(*path, shell->project->root));
    workspace_warn_once(shell->workspace, &warnings);
}

/* With `is_own`, the command has ended or is paused. Otherwise what turns up is the work of jobs. Once the
 * shell is closed, changes are still put back. */
static bool inspect(struct shell_command *c, bool is_own) {
    struct shell *shell = c->shell;
    while (shell->inspecting)
        command_sleep(c, 0);
    shell->inspecting = true;
    AUTO(inspection_end) struct inspection in = {shell, .call = c->sandboxed ? c->call : NULL};
    in.activity.foreground = c->inspection.suspect && !c->request.job;
    in.activity.only_fetched = is_own && c->inspection.only_fetches;
    gather_activity(&in);
    if (in.activity.written.len)
        fiber_work(trace_secrets, &in);
    bool surveyed = !is_own || c->request.job || needs_survey(&in); /* a job's list is not whole */
    if (surveyed)
        project_survey(shell->project);
    if (!shell->workspace && !in.activity.any)
        return false;
    gather_project(&in);
    if (surveyed || shell->autorun.files.len || in.activity.uncovered.len)
        fiber_work(check_autorun, &in);
    if (!shell->workspace)
        return false;
    warn_of_doubtful(shell);
    remark_on_secrets(&in, is_own);
    settle_put_back(&in, c);
    struct buf *remarks = is_own ? &c->result.remarks : &shell->news;
    if (in.remarks.len && (remarks->len < MAX_REMARKS_BYTES || (is_own && !c->run)))
        buf_add_line(remarks, "%s", in.remarks.data);
    c->result.undone |= is_own && in.undone;
    return shell->workspace;
}

bool inspect_before(struct shell_command *c) {
    return inspect(c, false);
}

bool inspect_after(struct shell_command *c) {
    if (!inspect(c, true))
        return false;
    inspection_disarm(c->shell, true);
    c->sandboxed = c->inspection.suspect = false;
    if (!find_suspect(c->shell))
        hazards_save_baseline(&c->shell->sandbox->hazards, NULL);
    return true;
}

/* Glances at commands while they run. */

/* Most of what a job writes needs no inspection, and is forgotten. */
static void glance_at_job(struct shell_command *job) {
    AUTO_STRINGS(written);
    recorder_take_written(job->recorder, &written);
    vec_each (path, &written)
        if (is_of_concern(job->shell->project, *path))
            strings_add(&job->inspection.written, *path);
    if (job->inspection.written.len)
        inspect(job, false);
}

/* The host must not run a command's change for as long as the command takes. That is paused meanwhile, so
 * that if the change is kept, it never sees the file put back. In the middle of a checkout we wait, as the
 * files and the index disagree. */
static void glance_at_foreground(struct shell_command *c) {
    const struct project *project = c->shell->project;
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
    uint64_t paused_ms = clock_ms();
    c->inspection.paused = true;
    run_pause(c->run, true);
    bool goes_on = inspect(c, true) && c->run;
    c->inspection.paused = false;
    if (goes_on)
        run_pause(c->run, false);
    if (goes_on && clock_ms() > paused_ms + AUTORUN_GRACE_MS) /* the user was asked */
        command_resume(c);
}

void inspect_while_running(struct shell_command *c) {
    uint64_t period_ms = c->request.job ? BACKGROUND_GLANCE_MS : GLANCE_MS, due_ms = clock_ms() + period_ms;
    while (c->shell->workspace && c->run) {
        uint64_t now_ms = clock_ms();
        if (now_ms < due_ms) {
            command_sleep(c, due_ms - now_ms);
            continue;
        }
        inspection_disarm(c->shell, false);
        if (c->inspection.suspect && !c->result.stopped && !c->request.job)
            glance_at_foreground(c);
        else if (c->inspection.suspect && !c->result.stopped && find_suspect(c->shell)->request.job)
            glance_at_job(c);
        due_ms = clock_ms() + period_ms;
    }
}

/* The baseline's note is what the next process needs, should we be killed first: see struct activity. */
void inspection_prepare(struct shell_command *c) {
    struct shell *shell = c->shell;
    c->inspection.suspect = shell->workspace->guard.mode != MODE_READ_ONLY;
    c->inspection.fetches_first = command_line_fetches_first(&shell->workspace->guard, c->text);
    c->inspection.only_fetches = command_line_only_fetches(&shell->workspace->guard, c->text);
    c->inspection.journaled = recorder_has_journal(c->recorder);
    struct author author = {0};
    AUTO_STRINGS(calls);
    vec_each (each, &shell->commands)
        if ((*each)->sandboxed && (*each)->call && record_author(shell->workspace, (*each)->call, &author))
            strings_add(&calls, author.call);
    AUTO_JSON cJSON *note = json_object("turn", json_string(author.turn), "calls", json_strings(&calls),
                                        "tips", json_str(buf_str(&shell->autorun.history.tips)));
    AUTO_FREE char *text = json_print(note);
    hazards_save_baseline(&shell->sandbox->hazards, text);
}
