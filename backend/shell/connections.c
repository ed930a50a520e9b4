#include "base/file.h"
#include "guard/secrets.h"
#include "sandbox/environment.h"
#include "shell/command.h"

static VEC(struct shell_command *) proxied; /* in any session */

static void record(const struct shell_command *c, const struct destination *to, cJSON *fields) {
    json_set_all(fields, "call", json_string(c->call), "host", json_string(to->host), "port",
                 json_number(to->port));
    workspace_log(c->shell->workspace, "connection", fields, NULL);
}

static void look_for_secrets(struct shell_command *c) {
    vec_each (path, &c->needs.granted)
        c->connections.reads_secret |= file_exists(*path);
}

static void consult_guard(struct shell_command *c, const struct destination *to, struct verdict *verdict) {
    struct workspace *workspace = c->shell->workspace;
    look_for_secrets(c);
    if (c->connections.reads_secret && !is_one_of(to->host, "127.0.0.1 [::1] localhost")) {
        verdict->decision = DECISION_REFUSE;
        buf_adds(&verdict->reason, "a command that can read a secret has no network. If it needs no secret, "
                                   "retry with secret: \"" NO_SECRET "\"");
        return;
    }
    policy_decide(&workspace->guard,
                  &(struct action){EFFECT_CONNECT, .to = to, .granted = &workspace_top(workspace)->approved},
                  verdict);
    if (verdict->by_rule) /* "Always" is not on offer, but the answer is remembered under this */
        strings_addf(&verdict->rules, "net:%s:%d", to->host, to->port);
}

static void on_answer(void *ctx, enum consent consent, const char *reason) {
    struct shell_command *c = ctx;
    AUTO_BUF(why);
    if (consent == CONSENT_UNAVAILABLE)
        buf_addf(&why, "there is nobody to ask. The rule \"%s\" under `allow` in the settings would allow it",
                 c->connections.offered.items[0]);
    else
        buf_addf(&why, "the user denied it%s%s", reason ? ": " : "", reason ? reason : "");
    vec_each (rule, &c->connections.offered) {
        if (consent == CONSENT_GIVEN)
            strings_add(&workspace_top(c->shell->workspace)->approved, *rule);
        else
            json_set(c->connections.declined, *rule, json_string(why.data));
    }
    if (!proxy_is_waiting(&c->connections.proxy))
        command_note(c, "The command gave up on %s before the user answered; %s.", c->connections.asked.host,
                     consent == CONSENT_GIVEN ? "it is allowed now, so run it again" : why.data);
    shell_reconsider_connections();
    if (!c->connections.approval.question)
        command_resume(c);
}

static void ask(struct shell_command *c, const struct destination *to, const struct verdict *verdict) {
    free(c->connections.asked.host);
    c->connections.asked = (struct destination){xstrdup(to->host), to->port, to->is_private};
    strings_release(&c->connections.offered);
    strings_add_list(&c->connections.offered, &verdict->rules);
    cJSON *request =
        json_object("verb", json_string("Connect"), "reason", json_str(buf_str(&verdict->reason)), "rules",
                    verdict->by_rule ? NULL : json_strings(&verdict->rules));
    approval_ask(&c->connections.approval, c->shell->workspace, command_question(c, request), on_answer, c);
}

static enum decision judge(void *ctx, const struct destination *to, struct buf *why) {
    struct shell_command *c = ctx;
    AUTO(verdict_release) struct verdict verdict = {0};
    consult_guard(c, to, &verdict);
    if (verdict.decision == DECISION_ALLOW)
        return DECISION_ALLOW;
    const char *refusal = verdict.decision == DECISION_REFUSE
                              ? buf_cstr(&verdict.reason)
                              : json_get_string(c->connections.declined, verdict.rules.items[0]);
    if (!refusal && !c->connections.approval.question)
        ask(c, to, &verdict);
    if (!refusal)
        return DECISION_ASK;
    buf_addf(why, "The sandbox refused a connection to %s:%d: %s.", to->host, to->port, refusal);
    command_note(c, "%s", why->data);
    record(c, to, json_object("refused", json_string(refusal)));
    return DECISION_REFUSE;
}

static void on_dialled(void *ctx, const struct destination *to, const char *address, const char *failure) {
    if (failure)
        command_note(ctx, "The sandbox allowed a connection, but %s.", failure);
    record(ctx, to, json_object("address", json_string(address), "error", json_string(failure)));
}

bool connections_open(struct shell_command *c, struct strings *env, struct error *err) {
    struct port port;
    c->connections.proxy = (struct proxy){&c->shell->relays, judge, on_dialled, .ctx = c};
    c->connections.listener = ports_listen(c, &port, proxy_accept, &c->connections.proxy);
    if (!c->connections.listener)
        return error_set(err, ERROR_FAILED, "the sandbox has no port for the command's proxy");
    c->connections.declined = cJSON_CreateObject();
    vec_push(&proxied, c);
    look_for_secrets(c);
    environment_add_proxy(env, &c->shell->workspace->guard, port.number, c->shell->sandbox->all_java);
    return true;
}

void connections_shut(struct shell_command *c) {
    port_unlisten(&c->connections.listener);
    proxy_close(&c->connections.proxy);
}

void connections_close(struct shell_command *c) {
    vec_remove_item(&proxied, c);
    approval_withdraw(&c->connections.approval);
    connections_shut(c);
    cJSON_Delete(c->connections.declined);
    strings_release(&c->connections.offered);
    free(c->connections.asked.host);
    memset(&c->connections, 0, sizeof c->connections);
}

void shell_reconsider_connections(void) {
    vec_each (each, &proxied) {
        struct shell_command *c = *each;
        AUTO(verdict_release) struct verdict verdict = {0};
        if (c->connections.approval.question)
            consult_guard(c, &c->connections.asked, &verdict);
        bool settled = verdict.decision != DECISION_ASK && approval_withdraw(&c->connections.approval);
        proxy_reconsider(&c->connections.proxy);
        if (settled && !c->connections.approval.question)
            command_resume(c);
    }
}
