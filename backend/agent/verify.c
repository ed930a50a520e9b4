#include "agent/verify.h"

#include "agent/check.h"
#include "agent/copy.h"
#include "base/data.h"
#include "base/diff.h"
#include "base/file.h"
#include "base/path.h"
#include "document/writer.h"
#include "project/ignore.h"
#include "shell/shell.h"
#include "tools/builtin.h"

#include <fcntl.h>

enum {
    DEFAULT_MAX_REPAIRS = 3,
    CHECK_TIMEOUT_SECONDS = 900
};

static int64_t max_repairs(const struct session *session) {
    const cJSON *settings = session->workspace.settings.values;
    return json_get(settings, "max_repairs") ? json_get_int(settings, "max_repairs") : DEFAULT_MAX_REPAIRS;
}

/* A send with no new message takes up a turn that was stopped or failed, whose changes are still unchecked.
 */
static void add_earlier_turns(struct verification *v, const struct document *document) {
    size_t from = document->blocks.len;
    while (from && !block_is(&document->blocks.items[from - 1], ROLE_USER, BLOCK_HEADING))
        from--;
    document_turns(document, from, document->blocks.len, &v->turns);
}

const char *verify_wanted(const struct session *session) {
    bool in_file = !json_get(session->choices, "verify") && json_get(session->frontmatter, "verify");
    const char *wanted =
        json_get_string(in_file ? session->frontmatter : session->workspace.settings.values, "verify");
    return str_trim(str_of(wanted)).len ? wanted : NULL;
}

void verify_begin(struct verification *v, struct task *task) {
    struct session *session = task->session;
    const char *wanted = verify_wanted(session);
    if (!wanted || streq(wanted, "none") || session->dry)
        return;
    *v = (struct verification){task,
                               streq(wanted, "auto") ? check_detect(session->workspace.cwd) : xstrdup(wanted),
                               .repairs_left = max_repairs(session)};
    v->report = json_object("status", json_string("unverified"), "command", json_string(v->command), "edited",
                            cJSON_CreateArray());
    json_set(task->details, "verification", v->report);
    add_earlier_turns(v, &session_parse(session)->document);
}

/* One run of the check. */
struct trial {
    struct verification *v;
    struct strings changed, edited; /* the files that git does not ignore, and those that are of the check */
    struct plan earlier;            /* what would put the check back as it was */
    struct copy *copy;              /* in which that is done */
    struct call_outcome outcome;
};

static void trial_release(struct trial *t) {
    strings_release(&t->changed);
    strings_release(&t->edited);
    plan_release(&t->earlier);
    call_outcome_release(&t->outcome);
}

/* What the turn changed. This part runs on a worker. */

static bool load_earlier(const struct trial *t, const char *path, struct version *version) {
    AUTO(change_records_release) change_records records = {0};
    vec_each (turn, &t->v->turns)
        checkpoint_read(*turn, t->earlier.root, path, &records, NULL);
    change_records_sort(&records);
    return records.len && !records.items->gap &&
           checkpoint_load(records.items->turn, &records.items->before, version, NULL);
}

/* A new file is a change to the check if tools obey it unasked. A check that the model named, or a script
 * that it was to write, is new as a whole. */
static bool counts_when_new(const struct trial *t, const char *path, enum check_part part) {
    const char *name = path_relative(path, t->v->task->session->workspace.guard.cwd);
    bool at_top = !strchr(name, '/') || *name == '.'; /* as is .cargo/config.toml */
    if (part == CHECK_TEST || part == CHECK_INLINE_TESTS)
        return true;
    return !t->v->asked_model && (part == CHECK_RECIPE || (part == CHECK_MANIFEST && at_top));
}

/* Returns whether the check may have got easier. A new test makes it no easier, though it goes with the rest,
 * since it may need them. */
static bool add_earlier(struct trial *t, const char *path, enum check_part part,
                        const struct strings *names) {
    AUTO_VERSION(now);
    AUTO_VERSION(was);
    if (!load_earlier(t, path, &was) || !version_read(&now, path, NULL) || S_ISDIR(now.mode | was.mode))
        return false;
    if (was.mode ? !now.mode && part == CHECK_INLINE_TESTS : !counts_when_new(t, path, part))
        return false;
    bool easier = part == CHECK_INLINE_TESTS ? check_has_inline_tests(buf_str(&was.bytes))
                                             : was.mode || part != CHECK_TEST;
    if (!was.mode && (part == CHECK_INLINE_TESTS || part == CHECK_MANIFEST))
        was.mode = now.mode; /* its product stays */
    if (was.mode && now.mode && version_is_text(&was) && version_is_text(&now)) {
        AUTO_BUF(text);
        check_as_it_was(&text, part, buf_str(&was.bytes), buf_str(&now.bytes), names);
        buf_move(&was.bytes, &text);
    }
    if (version_equal(&was, &now))
        return false;
    if (part == CHECK_MANIFEST && !was.bytes.len)
        was.mode = 0;
    plan_add(&t->earlier, path, &now, &was);
    return easier;
}

/* The product's own files, which a recipe may list. */
static void list_names(const struct trial *t, struct strings *names) {
    vec_each (path, &t->changed) {
        enum check_part part = check_part_of(t->v->command, path_relative(*path, t->earlier.root));
        if (part == CHECK_NO_PART || part == CHECK_INLINE_TESTS)
            strings_add(names, *path);
    }
}

static void list_changes(void *ctx) {
    struct trial *t = ctx;
    const char *root = t->earlier.root;
    AUTO_STRINGS(all);
    AUTO_STRINGS(names);
    AUTO(ignore_release) struct ignore ignore;
    bool easier = false;
    ignore_init(&ignore, root);
    checkpoint_changed_paths(&t->v->turns, root, &all);
    vec_each (path, &all)
        if (!ignore_covers(&ignore, path_relative(*path, root)) && !check_is_by_product(*path))
            strings_add(&t->changed, *path);
    list_names(t, &names);
    vec_each (path, &t->changed) {
        enum check_part part = check_part_of(t->v->command, path_relative(*path, root));
        size_t before = t->earlier.files.len;
        easier |= part != CHECK_NO_PART && add_earlier(t, *path, part, &names);
        if (part != CHECK_NO_PART && (part != CHECK_INLINE_TESTS || t->earlier.files.len > before))
            strings_add(&t->edited, *path);
    }
    if (easier)
        plan_finish(&t->earlier);
    else
        plan_release(&t->earlier);
}

/* Endings. Each returns whether the model has more to do. */

static bool conclude(struct trial *t, const char *status, const char *why) {
    struct workspace *workspace = &t->v->task->session->workspace;
    bool unchecked = streq(status, "unverified") && t->changed.len;
    AUTO_FREE char *notice = xformat("%s: %s", status, why);
    json_set_all(t->v->report, "status", json_string(status), "reason", unchecked ? json_string(why) : NULL);
    workspace_log(workspace, "verification", json_copy(t->v->report), NULL);
    if (!task_complaint(t->v->task) && !workspace->parent)
        host_notice(workspace->host, unchecked || streq(status, "altered") ? "warn" : "info", notice);
    return false;
}

/* `verdict` is "failed", "altered" or NULL. */
static void write_region(struct trial *t, const char *verdict, struct str output) {
    struct verification *v = t->v;
    struct session *session = v->task->session;
    const cJSON *edited = json_get(v->report, "edited");
    AUTO_JSON cJSON *opening = json_object("command", json_string(v->command));
    AUTO_JSON cJSON *ending = json_object("ms", json_copy(json_get(t->outcome.attributes, "ms")), "edited",
                                          json_first(edited) ? json_copy(edited) : NULL);
    AUTO_BUF(text);
    if (verdict)
        json_set(ending, verdict, json_bool(true));
    if (streq(verdict, "failed"))
        json_set(v->report, "status", json_string(verdict));
    buf_adds(&text, "\n\n");
    writer_marker(&text, "verify", false, opening);
    buf_addc(&text, '\n');
    writer_fence(&text, NULL, output);
    buf_addc(&text, '\n');
    writer_marker(&text, "verify", true, ending);
    transcript_append(&session->transcript, buf_str(&text));
    host_tell(session->workspace.host, "check",
              json_object("command", json_string(v->command), "cwd", json_string(session->workspace.cwd),
                          "failures", json_str(verdict ? output : str_of(""))));
}

/* Nobody watches an attempt, and its branch shows how it ended. `diff` may be NULL. */
static enum consent ask_user(struct verification *v, const char *question, const char *verb,
                             const char *diff) {
    if (v->task->session->workspace.parent)
        return CONSENT_UNAVAILABLE;
    return task_ask(v->task, json_object("tool", json_string("verify"), "subject", json_string(v->command),
                                         "reason", json_string(question), "verb", json_string(verb), "diff",
                                         json_string(diff), "editor_only", json_bool(true)));
}

static bool after_failure(struct trial *t) {
    struct verification *v = t->v;
    write_region(t, "failed", buf_str(&t->outcome.result));
    if (v->repairs_left-- > 0)
        return true;
    if (ask_user(v, "The check still fails. Let the model go on trying?", "Go on", NULL) == CONSENT_GIVEN) {
        v->repairs_left = max_repairs(v->task->session) - 1;
        return true;
    }
    task_failf(v->task, ERROR_FAILED, "The check `%s` still fails. Send again to let the model go on.",
               v->command);
    return task_complaint(v->task) && conclude(t, "failed", "");
}

/* `failure` is the output of the check as it was. */
static bool after_alteration(struct trial *t, const char *failure) {
    struct task *task = t->v->task;
    AUTO_BUF(why);
    AUTO_BUF(shown);
    buf_addf(&why, "`%s` passes only with the turn's changes to", t->v->command);
    vec_each (file, &t->earlier.files) {
        const char *name = path_relative(file->path, task->session->workspace.cwd);
        AUTO(diff_release) struct diff diff;
        diff_compute(&diff, buf_str(&file->goal.bytes), buf_str(&file->now.bytes));
        buf_addf(&why, "%s %s", shown.len ? "," : "", name);
        buf_addf(&shown, "--- %s\n", name);
        if (version_is_text(&file->goal) && version_is_text(&file->now))
            diff_write(&shown, &diff, MAX_RESULT_BYTES);
    }
    AUTO_FREE char *question =
        xformat("%s. Accept them? If you deny, the model is told to put them back.", why.data);
    enum consent consent = ask_user(t->v, question, "Accept", shown.data);
    if (consent == CONSENT_WITHDRAWN)
        return false;
    bool denied = consent == CONSENT_DENIED;
    const char *reason = denied ? approval_reason(&task->approval) : NULL;
    AUTO_FREE char *output =
        xformat("%s.%s%s%s Without them:\n%s", why.data, denied ? " The user wants those put back." : "",
                reason ? " " : "", reason ? reason : "", failure);
    write_region(t, denied ? "failed" : "altered", str_of(output));
    if (consent == CONSENT_UNAVAILABLE)
        task_failf(task, ERROR_FAILED, "The check %s. Review them.", why.data);
    return denied || conclude(t, "altered", why.data);
}

/* Running it */

static void run_command(struct verification *v, struct workspace *workspace, struct call_outcome *outcome) {
    cJSON *args =
        json_object("command", json_string(v->command), "timeout", json_number(CHECK_TIMEOUT_SECONDS));
    dispatch_run_own(workspace, &tool_bash, "verify", args, outcome);
    task_heed(v->task, outcome);
}

/* What the turn has built, under its own recipe perhaps, is made to look stale. It runs on a worker. */
static void put_check_back(void *ctx) {
    struct trial *t = ctx;
    AUTO_STRINGS(all);
    checkpoint_changed_paths(&t->v->turns, t->earlier.root, &all);
    vec_each (path, &all) {
        AUTO_FREE char *copied = path_join(t->copy->path, path_relative(*path, t->earlier.root));
        AUTO_CLOSE int folder = strings_has(&t->changed, *path) ? -1 : file_open_parent(copied, 0);
        if (folder >= 0 && path_within(*path, t->earlier.root) && !file_is_folder(copied))
            utimensat(folder, path_name(copied), (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}},
                      AT_SYMLINK_NOFOLLOW);
    }
    vec_each (file, &t->earlier.files)
        if (!t->copy->error.kind)
            copy_put(t->copy, file->path, &file->goal);
}

static void stop_calls(void *workspace) {
    dispatch_stop(workspace);
}

/* Returns the output if the check fails as it was, which the caller frees. Its workspace shares the session's
 * log. If there is no copy, the pass cannot be trusted. */
static char *run_as_it_was(struct trial *t) {
    struct task *task = t->v->task;
    struct workspace *own = &task->session->workspace;
    AUTO(copy_release) struct copy copy = {0};
    AUTO(workspace_release) struct workspace there = {.host = own->host};
    AUTO_OUTCOME(outcome);
    if (copy_create(t->copy = &copy, own))
        fiber_work(put_check_back, t);
    if (!copy.error.kind) {
        workspace_enter(&there, project_hold(copy.project), own->store.id, copy.cwd, NULL);
        there.guard.mode = own->guard.mode;
        store_open(&there.store, &copy.error);
    }
    t->copy = NULL;
    if (copy.error.kind || task_must_end(task))
        return xformat("it could not be run: %s", copy.error.message);
    task->cancel = stop_calls;
    task->handle = &there;
    run_command(t->v, &there, &outcome);
    task->cancel = NULL;
    shell_close(&there);
    return outcome.failed ? xformat("%s\n", buf_cstr(&outcome.result)) : NULL;
}

static bool run_check(struct trial *t) {
    struct verification *v = t->v;
    struct workspace *workspace = &v->task->session->workspace;
    json_each (path, json_get(host_await(workspace->host, "buffer/unsaved", NULL), "paths")) {
        if (cJSON_IsString(path) && strings_has(&t->changed, path->valuestring)) {
            AUTO_FREE char *why = xformat("the check would not see the unsaved changes to %s",
                                          path_relative(path->valuestring, workspace->cwd));
            return conclude(t, "unverified", why);
        }
    }
    run_command(v, workspace, &t->outcome);
    bool was_edited = t->earlier.files.len,
         runs_again = was_edited && !t->outcome.failed && !task_must_end(v->task);
    AUTO_FREE char *failure = runs_again ? run_as_it_was(t) : NULL;
    if (task_must_end(v->task))
        return conclude(t, "unverified", "the check was stopped");
    if (!json_get(t->outcome.attributes, "ms"))
        return conclude(t, "unverified", buf_cstr(&t->outcome.result));
    if (t->outcome.failed)
        return after_failure(t);
    if (failure)
        return after_alteration(t, failure);
    AUTO_FREE char *why =
        xformat("`%s` passed%s", v->command, was_edited ? ", and so did the check as it was" : "");
    write_region(t, NULL, buf_str(&t->outcome.result));
    return conclude(t, "verified", why);
}

bool verify_sends_back(struct verification *v) {
    struct session *session = v->task->session;
    AUTO(trial_release) struct trial t = {v, .earlier.root = session->workspace.guard.root};
    if (!v->command && v->asked_model) {
        v->command = check_named_in(buf_str(&v->task->reply));
        json_set(v->report, "command", json_string(v->command));
    }
    fiber_work(list_changes, &t);
    cJSON *edited = cJSON_CreateArray();
    vec_each (path, &t.edited)
        json_push(edited, json_string(path_relative(*path, session->workspace.cwd)));
    json_set(v->report, "edited", edited);
    if (!t.changed.len && !streq(json_get_string(v->report, "status"), "failed"))
        return conclude(&t, "unverified", "the turn changed no file");
    /* A build would fail, and the model could repair nothing. */
    if (session->workspace.guard.mode == MODE_READ_ONLY)
        return conclude(&t, "unverified", "the mode is read-only");
    if (v->command)
        return run_check(&t);
    if (v->asked_model)
        return conclude(
            &t, "unverified",
            "the project has no check that we know, and the model named none; set `verify` to a command");
    session_add_region(session, "note", data_get("prompts/name_check.md"));
    return v->asked_model = true;
}

void verify_release(struct verification *v) {
    free(v->command);
    strings_release(&v->turns);
}
