#include "shell/hooks.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/claude.h"
#include "guard/rules.h"
#include "guard/scrub.h"
#include "host/live_file.h"
#include "io/fiber.h"
#include "shell/command.h"

#include <regex.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_S = 60,
    MAX_TIMEOUT_S = 3600,
    MAX_WORDS_BYTES = 10000,
    EXIT_BLOCKS = 2,
    EXIT_CANNOT_RUN = 126 /* and above: not found, or killed */
};

struct hooks {
    struct workspace *workspace;
    const char *event;
    const char *call_id;
    const cJSON *hook;    /* the one that runs */
    struct token divider; /* between its standard error and its standard output */
    struct hook_verdict verdict;
};

/* Which apply */

/* A list of names, or else a regular expression. One that we cannot read fits everything. */
static bool fits(const char *matcher, const char *name) {
    AUTO_BUF(pattern);
    bool is_list = !strpbrk(matcher, ".*+?^$[](){}\\");
    buf_adds(&pattern, is_list ? "^(" : "(");
    for (const char *at = matcher; *at; at++)
        if (!is_list || *at != ' ')
            buf_addc(&pattern, is_list && *at == ',' ? '|' : *at);
    buf_adds(&pattern, is_list ? ")$" : ")");
    regex_t regex;
    if (!*matcher || streq(matcher, "*") || regcomp(&regex, pattern.data, REG_EXTENDED | REG_NOSUB) != 0)
        return true;
    bool found = regexec(&regex, name, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

static bool meets_condition(const char *condition, const struct call *call) {
    AUTO_STRINGS(rules);
    if (!condition || !call || !claude_add_rules(&rules, condition, NULL, false))
        return !condition || call;
    AUTO_JSON cJSON *list = json_strings(&rules);
    return rules_find(&call->workspace->guard, list, &call->action);
}

/* Copies, as the settings may be read again meanwhile. `subject` is what a matcher is about, if the event has
 * that. */
static cJSON *find_due(const struct workspace *workspace, const char *event, const char *subject,
                       const struct call *call) {
    cJSON *due = cJSON_CreateArray();
    json_each (hook, json_get(workspace->settings.values, "hooks")) {
        const char *matcher = json_get_text(hook, "matcher");
        if (streq(json_get_string(hook, "event"), event) &&
            (!subject || fits(matcher, subject) || (streq(subject, "Edit") && fits(matcher, "MultiEdit"))) &&
            meets_condition(json_get_string(hook, "if"), call))
            json_push(due, json_copy(hook));
    }
    return due;
}

/* What they say */

static void add_words(const struct hooks *h, struct buf *out, const char *words) {
    struct str text = utf8_head(str_trim(str_of(words)), MAX_WORDS_BYTES);
    buf_adds(out, out->len && text.len ? "\n" : "");
    scrub_add_part(out, &h->workspace->guard, str_of(words), text);
}

/* A guard that did not get to speak has not said yes. */
static void report_failure(struct hooks *h, struct str why, bool was_silenced) {
    AUTO_BUF(text);
    buf_addf(&text, "the %s hook `", h->event);
    utf8_add_excerpt(&text, str_of(json_get_string(h->hook, "command")), 80);
    buf_adds(&text, "` failed: ");
    scrub_add_excerpt(&text, &h->workspace->guard, why, 300);
    if (was_silenced && streq(h->event, "PreToolUse"))
        add_words(h, &h->verdict.doubt, text.data);
    else
        host_notice(h->workspace->host, "warn", text.data);
}

static void take_answer(struct hooks *h, const cJSON *answer) {
    const cJSON *own = json_get(answer, "hookSpecificOutput");
    const char *decision = json_get_string(own, "permissionDecision");
    const char *reason = json_get_string(own, "permissionDecisionReason");
    reason = reason ? reason : json_get_string(answer, json_get(answer, "reason") ? "reason" : "stopReason");
    reason = str_trim(str_of(reason)).len ? reason : "it gave no reason";
    h->verdict.ends_turn |= cJSON_IsFalse(json_get(answer, "continue"));
    if (h->verdict.ends_turn || streq(decision, "deny") ||
        streq(json_get_string(answer, "decision"), "block"))
        add_words(h, &h->verdict.blocked, reason);
    else if (json_get(own, "updatedInput"))
        add_words(h, &h->verdict.doubt,
                  "a hook wants other arguments, and the call would run with the model's");
    else if (decision && !streq(decision, "allow"))
        buf_addf(&h->verdict.doubt, "%sa hook asks: %.500s", h->verdict.doubt.len ? "; " : "", reason);
    add_words(h, &h->verdict.context, json_get_string(own, "additionalContext"));
    if (json_get_string(answer, "systemMessage"))
        host_notice(h->workspace->host, "info", json_get_string(answer, "systemMessage"));
}

static void take_result(struct hooks *h, const struct shell_result *result) {
    const char *text = buf_cstr(&result->output), *divider = strstr(text, h->divider.text);
    AUTO_FREE char *errors = str_dup(str_trim(divider ? str_between(text, divider) : str_of(text)));
    struct str out = str_trim(str_of(divider ? divider + strlen(h->divider.text) : NULL));
    AUTO_JSON cJSON *answer = str_starts(out, "{") ? json_parse(out, NULL) : NULL;
    take_answer(h, answer);
    if (result->timed_out)
        report_failure(h, str_of("it reached its time limit"), true);
    else if (result->code == EXIT_BLOCKS && !h->verdict.blocked.len)
        add_words(h, &h->verdict.blocked, *errors ? errors : "it gave no reason");
    else if (result->code && result->code != EXIT_BLOCKS && !answer)
        report_failure(h, *errors ? str_last_line(str_of(errors)) : buf_str(&result->remarks),
                       result->code < 0 || result->code >= EXIT_CANNOT_RUN);
    else if (!answer && !result->code && !strstr(h->event, "Tool") && !streq(h->event, "Stop"))
        add_words(h, &h->verdict.context, out.data);
    else if (!answer && !result->code && (str_starts(out, "{") || !divider))
        report_failure(h, str_of("its answer is no JSON, or is too long"), true);
}

/* Running them */

static void on_ended(void *fiber, const struct shell_result *result) {
    fiber_pass(fiber, result);
}

static void stop_hooks(struct workspace *workspace) {
    for (size_t i = 0; workspace->shell && i < workspace->shell->commands.len; i++)
        if (workspace->shell->commands.items[i]->request.is_hook)
            shell_stop(workspace->shell->commands.items[i]);
}

/* The shell has no input and one output, so the event comes from a file, and standard output comes last. */
static void run_hook(struct hooks *h, const char *input_path) {
    const char *command = json_get_string(h->hook, "command");
    AUTO(buf_release) struct buf line = {0}, text = {0};
    buf_adds(&line, "export CLAUDE_PROJECT_DIR=");
    buf_add_quoted(&line, h->workspace->guard.root);
    buf_adds(&line, "; out=$(eval ");
    buf_add_quoted(&line, command);
    buf_adds(&line, " <");
    buf_add_quoted(&line, input_path);
    buf_addf(&line, "); code=$?; printf '\\n%s\\n%%s' \"$out\"; exit $code", h->divider.text);
    double seconds = json_get_number(h->hook, "timeout");
    seconds = seconds > 0 ? LESSER(seconds, MAX_TIMEOUT_S) : DEFAULT_TIMEOUT_S;
    uint64_t started_ms = clock_ms();
    h->workspace->stop_hooks = stop_hooks;
    shell_run(h->workspace, &(struct shell_request){
                                .command = line.data,
                                .call = h->call_id,
                                .is_hook = true,
                                .access = json_get_bool(h->hook, "sandboxed") ? ACCESS_SANDBOX : ACCESS_HOST,
                                .timeout_ms = 1 + (uint64_t)(1000 * seconds),
                                .on_done = on_ended,
                                .ctx = fiber_self()});
    const struct shell_result *result = fiber_wait();
    if (!h->workspace->stopping)
        take_result(h, result);
    buf_add_replacing(&text, buf_str(&result->output), h->divider.text, str_of(""));
    const char *status = h->verdict.blocked.len ? "blocked" : result->code ? "failed" : "ok";
    workspace_log(h->workspace, "hook",
                  json_object("event", json_string(h->event), "command", json_string(command), "call",
                              json_string(h->call_id), "code", json_number(result->code), "status",
                              json_string(status), "ms", json_number((double)(clock_ms() - started_ms)),
                              "text", json_str(str_trim(buf_str(&text)))),
                  NULL);
    live_reload(h->workspace->host);
}

static struct hook_verdict run_all(struct workspace *workspace, const char *event, const cJSON *due,
                                   cJSON *input) {
    static const char *const modes[] = {"plan", "default", "acceptEdits", "bypassPermissions"};
    const struct guard *guard = &workspace->guard;
    struct hooks h = {workspace, event, json_get_string(input, "tool_use_id"), json_first(due),
                      .divider = random_id(16)};
    AUTO_FREE char *path = xformat("%s/hook-%s.json", guard->readable, random_id(16).text);
    json_set_all(input, "hook_event_name", json_string(event), "session_id", json_string(workspace->store.id),
                 "transcript_path", json_string(""), "cwd", json_string(guard->cwd), "permission_mode",
                 json_string(modes[guard->mode]));
    struct error err = {0};
    if (h.hook && !json_save(path, input, &err))
        report_failure(&h, str_of(err.message), true);
    for (; h.hook && !err.kind && !workspace->stopping; h.hook = h.hook->next) {
        if (!json_get(h.hook, "command"))
            add_words(&h, &h.verdict.doubt, "it is guarded by a hook of a type that cannot run here");
        else if (!h.verdict.blocked.len || streq(event, "PostToolUse"))
            run_hook(&h, path);
    }
    unlink(path);
    return h.verdict;
}

struct hook_verdict hooks_run(struct workspace *workspace, const char *event, cJSON *input) {
    AUTO_JSON cJSON *taken = input;
    AUTO_JSON cJSON *due = find_due(workspace, event, json_get_string(input, "source"), NULL);
    return run_all(workspace, event, due, taken);
}

/* A call's arguments, with Claude Code's names beside ours. Several edits also read as one. */
static cJSON *input_of(const struct call *call) {
    cJSON *input =
        json_copy(call->action.alias && json_get(call->args, "tool") && json_get(call->args, "arguments")
                      ? json_get(call->args, "arguments")
                      : call->args);
    AUTO_BUF(old);
    AUTO_BUF(new);
    json_each (edit, streq(call->name, "edit") ? json_get(input, "edits") : NULL) {
        buf_addf(&old, "%s%s", json_get_text(edit, "old"), edit->next ? "\n" : "");
        buf_addf(&new, "%s%s", json_get_text(edit, "new"), edit->next ? "\n" : "");
        json_set(edit, "old_string", json_copy(json_get(edit, "old")));
        json_set(edit, "new_string", json_copy(json_get(edit, "new")));
    }
    if (old.len) {
        json_set(input, "old_string", json_take_text(&old));
        json_set(input, "new_string", json_take_text(&new));
    }
    if (call->action.effect == EFFECT_READ || call->action.effect == EFFECT_WRITE)
        json_set(input, json_get(input, "pattern") ? "path" : "file_path", json_string(call->action.target));
    static const char *const twins[][3] = {{"bash", "background", "run_in_background"},
                                           {"subagent", "task", "prompt"},
                                           {"subagent", "agent", "subagent_type"}};
    for (size_t i = 0; i < COUNT(twins); i++)
        if (streq(call->name, twins[i][0]))
            json_set(input, twins[i][2], json_copy(json_get(input, twins[i][1])));
    return input;
}

struct hook_verdict hooks_run_for_call(const struct call *call, bool has_run) {
    const char *event = has_run ? "PostToolUse" : "PreToolUse", *name = claude_tool_name(call->name);
    name = name ? name : call->action.alias ? call->action.alias : call->name;
    AUTO_JSON cJSON *due = call->tool->unhooked ? NULL : find_due(call->workspace, event, name, call);
    if (!json_first(due))
        return (struct hook_verdict){0};
    AUTO_BUF(result);
    utf8_add_repaired(&result, buf_str(&call->result));
    scrub(&call->workspace->guard, &result);
    cJSON *response =
        has_run ? json_object("success", json_bool(true), "stdout", json_take_text(&result), "filePath",
                              call->action.effect == EFFECT_WRITE ? json_string(call->action.target) : NULL)
                : NULL;
    AUTO_JSON cJSON *input = json_object("tool_name", json_string(name), "tool_input", input_of(call),
                                         "tool_use_id", json_string(call->id), "tool_response", response);
    return run_all(call->workspace, event, due, input);
}
