#include "call/dispatch.h"

#include "base/utf8.h"
#include "call/approval.h"
#include "call/record.h"
#include "changes/journal.h"
#include "changes/scan.h"
#include "document/syntax.h"
#include "guard/rules.h"
#include "guard/scrub.h"
#include "host/live_file.h"
#include "io/fiber.h"
#include "prompt/library.h"

#define STOPPED "Not run: the turn was stopped."

enum {
    HARD_RESULT_BYTES = 3 * MAX_RESULT_BYTES,
    MAX_PROPOSAL_BYTES = 2 << 20,
    MAX_SUBJECT_BYTES = 200
};

/* What the call waits on, as far as a stop must know. */
enum call_state {
    CALL_PASSING,  /* nothing, or what ends soon anyway */
    CALL_ASKING,   /* the user */
    CALL_SCANNING, /* the scan */
    CALL_WAITING,  /* the tool, in call_wait() */
};

struct dispatch {
    struct call call;
    char *id, *name;
    cJSON *args;
    enum call_state state;
    uint64_t started_ms; /* 0 until it runs */
    struct scan scan;
    struct buf doubt; /* why the hooks leave it to the user */
    struct buf hook_words;
    struct verdict verdict;
    struct approval approval;
    struct call_outcome outcome;
};

void call_outcome_release(struct call_outcome *outcome) {
    buf_release(&outcome->result);
    buf_release(&outcome->diff);
    cJSON_Delete(outcome->attributes);
    *outcome = (struct call_outcome){0};
}

static void dispatch_init(struct dispatch *d, struct workspace *workspace, const char *id, const char *name,
                          const cJSON *args) {
    *d = (struct dispatch){.id = xstrdup(id), .name = xstrdup(name), .args = json_copy(args)};
    d->call = (struct call){workspace, NULL, d->id, d->name, d->args, .attributes = cJSON_CreateObject()};
}

static void dispatch_release(struct dispatch *d) {
    action_release(&d->call.action);
    buf_release(&d->call.result);
    buf_release(&d->call.diff);
    strings_release(&d->call.shown);
    cJSON_Delete(d->call.attributes);
    verdict_release(&d->verdict);
    cJSON_Delete(d->args);
    buf_release(&d->hook_words);
    buf_release(&d->doubt);
    free(d->id);
    free(d->name);
}

/* The result */

static void make_presentable(struct call *call) {
    struct buf *result = &call->result;
    utf8_repair(result);
    scrub(&call->workspace->guard, result);
    if (call->action.effect == EFFECT_READ && strstr(buf_cstr(result), PLACEHOLDER))
        strings_add_once(&call->workspace->scrubbed, call->action.target);
    if (result->len > HARD_RESULT_BYTES) {
        size_t whole = result->len;
        call->cut = true;
        buf_set_len(result, utf8_head(buf_str(result), HARD_RESULT_BYTES).len);
        buf_addf(result, "\n[cut after %zu of %zu bytes]", result->len, whole);
        json_set(call->attributes, "seen", NULL);
    }
    if (!result->len)
        buf_adds(result, "(no output)");
    utf8_repair(&call->diff);
}

static bool was_told(const void *call, struct str text) {
    return call_was_told(call, text);
}

static bool changes_instructions(const struct call *call) {
    return call->action.effect == EFFECT_WRITE && strstr(call->action.target, ".md");
}

/* What the files that it touched bring with them: their instructions and, for a skill, its limits. */
static void add_instructions(struct call *call) {
    struct workspace *workspace = call->workspace;
    AUTO(strings_release) struct strings paths = {0}, warnings = {0};
    AUTO_BUF(text);
    struct sources sources = {&workspace->guard, .warnings = &warnings};
    rules_add_touched(&paths, &workspace->guard, &call->action);
    if (!paths.len)
        return;
    strings_add_list(&paths, &call->shown);
    instructions_add_touched(&text, &sources, &paths, &workspace->visited, was_told, call);
    if (!workspace->turn_id || changes_instructions(call))
        visited_release(&workspace->visited);
    AUTO_JSON cJSON *limits =
        streq(call->name, "read") ? library_skill_limits(&sources, call->action.target) : NULL;
    if (limits)
        workspace_limit(workspace, limits);
    workspace_warn_once(workspace, &warnings);
    strings_add(&workspace->told_in_round, text.data);
    buf_add(&call->result, buf_str(&text));
}

static void report(struct dispatch *d) {
    struct call *call = &d->call;
    struct workspace *workspace = call->workspace;
    bool failed = d->outcome.failed, ran = d->started_ms;
    double ms = ran ? (double)(clock_ms() - d->started_ms) : 0;
    make_presentable(call);
    if (d->hook_words.len)
        buf_addf(&call->result, "\n\nA hook says:%s", d->hook_words.data);
    if (ran)
        add_instructions(call);
    if (failed) {
        buf_clear(&call->diff);
        json_set_all(call->attributes, "added", NULL, "removed", NULL, "seen", NULL);
    }
    const char *seen = json_get_string(call->attributes, "seen");
    if (seen)
        strings_add(call->action.effect == EFFECT_WRITE ? &workspace->written_in_round
                                                        : &workspace->read_in_round,
                    seen);
    json_set_all(call->attributes, "failed", json_flag(failed), "ms", ran ? json_number(ms) : NULL);
    workspace_log(workspace, "result",
                  json_object("call", json_string(d->id), "tool", json_string(d->name), "ran", json_bool(ran),
                              "failed", json_bool(failed), "ms", json_number(ms), "bytes",
                              json_number((double)call->result.len), "cut",
                              json_flag(call->cut || strstr(call->result.data, "\n" CUT_MARK)), "text",
                              json_str(buf_str(&call->result))),
                  &d->outcome.fatal);
    if (ran)
        host_tell(workspace->host, "call/end",
                  json_object("id", json_string(d->id), "failed", json_bool(failed), "ms", json_number(ms)));
    buf_move(&d->outcome.result, &call->result);
    buf_move(&d->outcome.diff, &call->diff);
    d->outcome.attributes = json_copy(call->attributes);
}

/* Ends a call in place of whatever it had to say. Returns false. */
static bool refuse(struct dispatch *d, const char *why, const char *detail) {
    buf_clear(&d->call.result);
    buf_addf(&d->call.result, "%s%s", why, detail ? detail : "");
    d->outcome.failed = true;
    return false;
}

/* The guard and the user */

static bool is_amendable(const struct call *call) {
    return call->tool->amend && call->after.data && utf8_text_len(call->after) == call->after.len;
}

static cJSON *proposal_of(const struct call *call) {
    if (!call->before.data || call->before.len + call->after.len > MAX_PROPOSAL_BYTES)
        return NULL;
    return json_object("before", json_str(call->before), "after", json_str(call->after));
}

static enum consent ask(struct dispatch *d) {
    const struct call *call = &d->call;
    const struct strings *rules = &d->verdict.rules;
    if (call->workspace->on_asking)
        call->workspace->on_asking(call);
    d->state = CALL_ASKING;
    enum consent consent = approval_await(
        &d->approval, call->workspace,
        json_object("call", json_string(d->id), "tool", json_string(d->name), "subject",
                    json_string(call_subject(call)), "reason", json_str(buf_str(&d->verdict.reason)), "diff",
                    call->diff.len ? json_str(buf_str(&call->diff)) : NULL, "proposal", proposal_of(call),
                    "amendable", json_flag(is_amendable(call)), "rules",
                    rules->len ? json_strings(rules) : NULL));
    d->state = CALL_PASSING;
    return consent;
}

static bool heed_user(struct dispatch *d, enum consent consent) {
    struct call *call = &d->call;
    const char *amended = json_get_string(d->approval.answer, "text"),
               *reason = approval_reason(&d->approval);
    buf_clear(&d->doubt);
    if (consent == CONSENT_GIVEN) {
        strings_add(&workspace_top(call->workspace)->approved, call->action.scope);
        if (amended && is_amendable(call))
            call->tool->amend(call, str_of(amended));
        return !d->outcome.failed;
    }
    d->outcome.needs_approval = consent == CONSENT_UNAVAILABLE;
    if (consent == CONSENT_DENIED)
        refuse(d, reason ? "The user denied this call: " : "The user denied this call.", reason);
    else
        refuse(d, "Not run: this call needs approval, and there is nobody to ask. ", d->verdict.reason.data);
    if (call->advice)
        buf_addf(&call->result, "\n%s", call->advice);
    return false;
}

static enum decision consult_guard(struct dispatch *d) {
    verdict_release(&d->verdict);
    policy_decide(&d->call.workspace->guard, &d->call.action, &d->verdict);
    const char *scope = d->call.action.scope;
    if (d->verdict.decision == DECISION_ASK && scope && !d->verdict.by_rule &&
        strings_has(&workspace_top(d->call.workspace)->approved, scope))
        d->verdict.decision = DECISION_ALLOW;
    if (d->doubt.len && d->verdict.decision != DECISION_REFUSE) {
        d->verdict.decision = DECISION_ASK;
        buf_addf(&d->verdict.reason, "%s%s", d->verdict.reason.len ? "; " : "", d->doubt.data);
        strings_release(&d->verdict.rules);
    }
    return d->verdict.decision;
}

/* A plan that failed changes nothing, but what it says about a file may be as telling as a read. */
static bool failure_is_harmless(const struct dispatch *d) {
    const struct action *action = &d->call.action;
    return d->outcome.failed &&
           (action->effect != EFFECT_WRITE || policy_may_read(&d->call.workspace->guard, action->target));
}

/* Whether the call may run. A question is withdrawn if the turn stops, or if the mode changes the verdict. */
static bool judge(struct dispatch *d) {
    while (!d->call.workspace->stopping) {
        if (consult_guard(d) == DECISION_REFUSE)
            return refuse(d, "Refused: ", d->verdict.reason.data);
        if (d->verdict.decision != DECISION_ASK || failure_is_harmless(d))
            return !d->outcome.failed;
        enum consent consent = ask(d);
        if (consent != CONSENT_WITHDRAWN)
            return heed_user(d, consent);
    }
    return refuse(d, STOPPED, NULL);
}

/* Hooks */

/* Whether they let it go on. */
static bool run_hooks(struct dispatch *d, bool has_run) {
    if (!d->call.workspace->tools.hooks)
        return true;
    AUTO_HOOK_VERDICT said = d->call.workspace->tools.hooks(&d->call, has_run);
    buf_add(&d->doubt, buf_str(&said.doubt));
    if (said.context.len)
        buf_addf(&d->hook_words, "\n%s", said.context.data);
    if (said.blocked.len && has_run)
        buf_addf(&d->hook_words, "\n%s", said.blocked.data);
    if (said.ends_turn)
        error_set(&d->outcome.fatal, ERROR_FAILED, "A hook ended the turn: %s", said.blocked.data);
    return has_run || !said.blocked.len || refuse(d, "Refused by a hook: ", said.blocked.data);
}

/* The way of a call */

static bool describe(struct dispatch *d, struct error *err) {
    const struct toolset *set = &d->call.workspace->tools;
    d->call.action.tool = d->name;
    if (d->call.tool)
        return d->call.tool->describe(&d->call, err);
    const struct offer *offer = toolset_find(set, d->name);
    if (!offer) {
        AUTO_BUF(names);
        json_each (definition, set->definitions)
            buf_addf(&names, " %s", json_get_string(definition, "name"));
        return error_set(err, ERROR_FAILED, "there is no tool `%.80s`; the tools are:%s", d->name,
                         buf_cstr(&names));
    }
    if (!cJSON_IsObject(d->args))
        return error_set(err, ERROR_FAILED,
                         "the arguments are not a JSON object, nested at most %d deep: %.200s",
                         MAX_ARGS_DEPTH, d->args->valuestring);
    d->call.tool = offer->tool;
    if (offer->checks_own_args)
        schema_mend(json_get(offer->definition, "parameters"), d->args);
    return (offer->checks_own_args || schema_fit(json_get(offer->definition, "parameters"), d->args, err)) &&
           offer->tool->describe(&d->call, err);
}

/* Only `write` and `edit` can put its value back. */
static bool would_pass_on_placeholder(const struct call *call) {
    const struct action *action = &call->action;
    return (action->effect == EFFECT_RUN || (action->effect == EFFECT_EXTERNAL && !action->read_only)) &&
           strstr(action->target, PLACEHOLDER) && call_saw_placeholder(call);
}

/* Whether it is in the log, and is a call that can be judged. */
static bool admit(struct dispatch *d) {
    struct error err = {0};
    cJSON *record =
        json_object("call", json_string(d->id), "tool", json_string(d->name), "args", json_copy(d->args));
    if (!workspace_log(d->call.workspace, "call", record, &d->outcome.fatal))
        return refuse(d, "Not run: ", d->outcome.fatal.message);
    if (d->call.workspace->stopping)
        return refuse(d, STOPPED, NULL);
    if (!describe(d, &err))
        return refuse(d, "Invalid call: ", err.message);
    return !would_pass_on_placeholder(&d->call) ||
           refuse(d,
                  "Not run: " PLACEHOLDER_MEANS
                  ", and would be used in its place. Copy the file, or use edit. ",
                  "To search for the word, write \\[secret\\].");
}

/* Only a scan can tell what a tool of an MCP server or of the editor changes. */
static void run_scanned(struct dispatch *d) {
    struct call *call = &d->call;
    struct workspace *workspace = call->workspace;
    AUTO_STRINGS(warnings);
    struct author author;
    bool scans = record_author(workspace, d->id, &author) && !workspace->guard.places->too_broad;
    d->state = CALL_SCANNING;
    d->scan.by_editor = call->tool->in_editor;
    if (scans)
        scan_before(&d->scan, &author, true);
    d->state = CALL_PASSING;
    if (workspace->stopping)
        call_fail(call, STOPPED);
    else
        call->tool->start(call);
    if (scans && scan_after(&d->scan, &warnings))
        record_mark(call);
    workspace_warn_once(workspace, &warnings);
}

static void run_tool(struct dispatch *d) {
    struct call *call = &d->call;
    AUTO_BUF(subject);
    utf8_add_excerpt(&subject, str_of(call_subject(call)), MAX_SUBJECT_BYTES);
    host_tell(call->workspace->host, "call/start",
              json_object("id", json_string(d->id), "name", json_string(d->name), "subject",
                          json_take_text(&subject)));
    d->started_ms = clock_ms();
    if (call->action.effect == EFFECT_EXTERNAL && !call->action.read_only)
        run_scanned(d);
    else
        call->tool->start(call);
    strings_add(&call->workspace->told_in_round, buf_cstr(&call->result));
    if (!call->tool->concurrent && call->action.effect != EFFECT_READ && call->action.effect != EFFECT_WRITE)
        live_reload(call->workspace->host);
    d->outcome.needs_approval |= call->needs_approval;
    if (!d->outcome.failed)
        run_hooks(d, true);
}

static bool may_run(struct dispatch *d) {
    if (!admit(d))
        return false;
    if (!d->call.tool->concurrent)
        journal_settle();
    if (d->call.tool->plan && consult_guard(d) != DECISION_REFUSE)
        d->call.tool->plan(&d->call);
    fiber_yield(); /* the calls that start together are all in the log before one runs */
    bool hooked = d->call.workspace->tools.hooks && consult_guard(d) != DECISION_REFUSE;
    return (!hooked || run_hooks(d, false)) && judge(d);
}

static void carry_out(struct dispatch *d, struct call_outcome *outcome) {
    struct call *call = &d->call;
    call->fiber = fiber_self();
    vec_push(&call->workspace->calls, d);
    if (may_run(d))
        run_tool(d);
    fiber_yield(); /* our caller may free what a callback that woke us still uses */
    report(d);
    vec_remove_item(&call->workspace->calls, d);
    if (call->tool && call->tool->release)
        call->tool->release(call);
    *outcome = d->outcome;
    dispatch_release(d);
}

void dispatch_run(struct workspace *workspace, const char *id, const char *name, const cJSON *args,
                  struct call_outcome *outcome) {
    struct dispatch d;
    dispatch_init(&d, workspace, id, name, args);
    carry_out(&d, outcome);
}

void dispatch_run_own(struct workspace *workspace, const struct tool *tool, const char *purpose, cJSON *args,
                      struct call_outcome *outcome) {
    AUTO_FREE char *id = xformat("%s-%s", purpose, random_id(6).text);
    struct dispatch d;
    dispatch_init(&d, workspace, id, tool->name, args);
    cJSON_Delete(args);
    d.call.tool = tool;
    carry_out(&d, outcome);
}

void dispatch_stop(struct workspace *workspace) {
    if (workspace->stopping)
        return;
    workspace->stopping = true;
    if (workspace->stop_hooks)
        workspace->stop_hooks(workspace);
    vec_each (each, &workspace->calls) {
        struct dispatch *d = *each;
        if (d->state == CALL_ASKING)
            approval_interrupt(&d->approval);
        else if (d->state == CALL_SCANNING)
            scan_abort(&d->scan);
        else if (d->state == CALL_WAITING)
            fiber_wake(d->call.fiber);
    }
}

void dispatch_reconsider(struct workspace *workspace) {
    vec_each (d, &workspace->calls)
        if ((*d)->state == CALL_ASKING && consult_guard(*d) != DECISION_ASK)
            approval_interrupt(&(*d)->approval);
}

bool dispatch_may_run_ahead(struct workspace *workspace, const char *name, const cJSON *args) {
    const struct offer *offer = toolset_find(&workspace->tools, name);
    if (!offer || !offer->tool->concurrent)
        return false;
    AUTO(dispatch_release) struct dispatch d;
    dispatch_init(&d, workspace, "", name, args);
    return describe(&d, NULL) && consult_guard(&d) == DECISION_ALLOW;
}

/* What a tool calls */

void *call_wait(struct call *call) {
    struct dispatch *d = CONTAINER_OF(call, struct dispatch, call);
    if (call->workspace->stopping)
        return NULL;
    d->state = CALL_WAITING;
    void *value = fiber_wait();
    d->state = CALL_PASSING;
    return value;
}

bool call_rejudge(struct call *call) {
    return judge(CONTAINER_OF(call, struct dispatch, call));
}

bool call_fail(struct call *call, const char *format, ...) {
    if (call->result.len && !str_ends(buf_str(&call->result), "\n"))
        buf_addc(&call->result, '\n');
    va_list args;
    va_start(args, format);
    buf_addv(&call->result, format, args);
    va_end(args);
    CONTAINER_OF(call, struct dispatch, call)->outcome.failed = true;
    return false;
}
