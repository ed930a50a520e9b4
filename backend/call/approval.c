#include "call/approval.h"

#include "io/fiber.h"

static void allow(const struct workspace *workspace, const cJSON *rule) {
    cJSON *values = workspace->guard.settings->values;
    if (!json_get(values, "allow"))
        json_set(values, "allow", cJSON_CreateArray());
    json_push(json_get(values, "allow"), json_copy(rule));
}

static void grant(struct workspace *workspace, const cJSON *rules) {
    json_each (rule, rules) {
        struct error err = {0};
        if (!settings_grant(workspace_top(workspace)->guard.root, rule->valuestring, &err))
            host_notice(workspace->host, "warn", err.message);
        allow(workspace, rule);
        if (workspace->parent)
            allow(workspace_top(workspace), rule);
    }
}

static void record(struct approval *approval, const char *decision, const char *reason) {
    cJSON *fields = approval->request;
    approval->request = NULL;
    json_set_all(fields, "diff", NULL, "proposal", NULL, "files", NULL, "amendable", NULL);
    json_set_all(fields, "decision", json_string(decision), "user_reason", json_string(reason));
    workspace_log(approval->workspace, "approval", fields, NULL);
}

static void on_host_answer(void *ctx, const cJSON *answer) {
    struct approval *approval = ctx;
    const char *decision = json_get_string(answer, "decision");
    bool given = is_one_of(decision, "run always");
    approval->answer = answer;
    if (streq(decision, "always"))
        grant(approval->workspace, json_get(approval->request, "rules"));
    json_set(approval->request, "amended", json_flag(given && json_get(answer, "text")));
    record(approval, given ? decision : answer ? "deny" : "nobody to ask", json_get_string(answer, "reason"));
    enum consent refusal = answer ? CONSENT_DENIED : CONSENT_UNAVAILABLE;
    approval->on_answer(approval->ctx, given ? CONSENT_GIVEN : refusal, approval_reason(approval));
}

void approval_ask(struct approval *approval, struct workspace *workspace, cJSON *request,
                  approval_fn *on_answer, void *ctx) {
    *approval =
        (struct approval){.workspace = workspace, .request = request, .on_answer = on_answer, .ctx = ctx};
    host_ask(workspace->host, &approval->question, "approve", json_copy(request), on_host_answer, approval);
}

bool approval_withdraw(struct approval *approval) {
    if (!host_withdraw(&approval->question))
        return false;
    record(approval, "withdrawn", NULL);
    return true;
}

static void on_awaited(void *fiber, enum consent consent, const char *reason) {
    fiber_pass(fiber, &consent);
}

enum consent approval_await(struct approval *approval, struct workspace *workspace, cJSON *request) {
    approval_ask(approval, workspace, request, on_awaited, fiber_self());
    const enum consent *consent = fiber_wait();
    return consent ? *consent : CONSENT_WITHDRAWN;
}

void approval_interrupt(void *approval) {
    if (approval_withdraw(approval))
        defer(fiber_wake, ((struct approval *)approval)->ctx);
}

const char *approval_reason(const struct approval *approval) {
    const char *reason = json_get_text(approval->answer, "reason");
    return *reason ? reason : NULL;
}

const cJSON *approval_untrusted(const struct workspace *workspace) {
    json_each (file, workspace->settings.untrusted)
        if (!strings_has(&workspace->mentioned, json_get_string(file, "hash")))
            return file;
    return NULL;
}

void approval_settle_trust(struct workspace *workspace, enum consent consent) {
    const cJSON *file = approval_untrusted(workspace);
    struct error err = {0};
    strings_add(&workspace->mentioned, json_get_string(file, "hash"));
    if (consent == CONSENT_UNAVAILABLE)
        error_set(&err, ERROR_SETUP, "%s is not trusted, so only its restrictions apply",
                  json_get_string(file, "path"));
    else
        settings_trust(workspace->guard.root, file, consent == CONSENT_GIVEN, &err);
    if (err.kind)
        host_notice(workspace->host, "warn", err.message);
}
