#include "base/data.h"
#include "base/file.h"
#include "guard/command_line.h"
#include "io/process.h"
#include "io/stream.h"
#include "sandbox/environment.h"
#include "shell/command.h"

#include <errno.h>
#include <unistd.h>

#define RULE "git_sign"

enum {
    MAX_TEXT_BYTES = 1 << 20,
    SIGN_TIMEOUT_MS = 120000 /* long enough to type a passphrase */
};

struct sign_request {
    uv_poll_t poll;
    struct shell_command *command; /* NULL once that has ended */
    int fd;
    struct buf text; /* the password, what to sign, and a NUL */
    struct process *process;
};

/* Git keeps a `failure` to itself, so the model is told. */
static void end_request(struct sign_request *request, struct str failure) {
    if (request->command && failure.len)
        command_note(request->command, "Nothing was signed: %.*s", STR_ARGS(str_trim(failure)));
    if (request->command)
        request->command->signing.request = NULL;
    handle_discard(&request->poll);
    file_close(&request->fd);
    buf_release(&request->text);
}

static void on_signed(void *ctx, struct process_result *result) {
    struct sign_request *request = ctx;
    if (result->code == 0)
        file_write_fd(request->fd, buf_str(&result->out));
    end_request(request, result->code == 0 ? str_of("") : buf_str(&result->err));
}

static struct str text_of(const struct sign_request *request) {
    struct str text = str_upto(buf_str(&request->text), request->text.len - 1);
    return str_skip(&text, request->command->signing.password.text) ? text : str_of("");
}

static void on_consent(void *ctx, enum consent consent, const char *reason) {
    struct sign_request *request = ctx;
    struct shell_command *c = request->command;
    c->signing.approved = consent == CONSENT_GIVEN;
    c->result.needs_approval |= consent == CONSENT_UNAVAILABLE;
    char *argv[] = {"/bin/sh", "-c", (char *)data_get("sign.sh"), NULL};
    if (consent == CONSENT_GIVEN)
        request->process = process_start(
            &(struct process_options){argv, .cwd = c->shell->workspace->guard.root, .input = text_of(request),
                                      .timeout_ms = SIGN_TIMEOUT_MS, .on_done = on_signed, .ctx = request});
    else if (consent == CONSENT_UNAVAILABLE)
        end_request(request, str_of("it needs the user's approval, or the rule " RULE " under `allow`."));
    else
        end_request(request, str_of("the user, or their settings, denied it."));
}

static void consider(struct sign_request *request) {
    struct shell_command *c = request->command;
    AUTO(verdict_release) struct verdict verdict;
    policy_decide(&c->shell->workspace->guard, &(struct action){EFFECT_EXTERNAL, RULE, .target = ""},
                  &verdict);
    if (!str_starts(text_of(request), "tree ") && !str_starts(text_of(request), "object "))
        end_request(request, str_of("it is no commit or tag."));
    else if (verdict.decision != DECISION_ASK || c->signing.approved)
        on_consent(request, verdict.decision == DECISION_REFUSE ? CONSENT_DENIED : CONSENT_GIVEN, NULL);
    else
        approval_ask(&c->signing.approval, c->shell->workspace,
                     command_question(c, json_object("verb", json_string("Sign"), "reason",
                                                     json_string("it would sign with your key"), "rules",
                                                     json_strings(&verdict.rules))),
                     on_consent, request);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    struct sign_request *request = CONTAINER_OF(poll, struct sign_request, poll);
    struct buf *text = &request->text;
    ssize_t count = read(request->fd, buf_reserve(text, BUFSIZ), BUFSIZ);
    buf_set_len(text, text->len + (size_t)GREATER(count, 0));
    if (count > 0 && !text->data[text->len - 1]) {
        uv_poll_stop(poll);
        consider(request);
    } else if (count == 0 || (count < 0 && errno != EAGAIN) || text->len > MAX_TEXT_BYTES) {
        end_request(request, str_of(""));
    }
}

static void on_connected(void *ctx, int fd) {
    struct shell_command *c = ctx;
    if (c->signing.request) {
        close(fd);
        return;
    }
    c->signing.request = NEW(struct sign_request, .command = c, .fd = fd);
    uv_poll_init_socket(uv_default_loop(), &c->signing.request->poll, fd);
    uv_poll_start(&c->signing.request->poll, UV_READABLE, on_readable);
}

void signing_open(struct shell_command *c, struct strings *env) {
    const struct guard *guard = &c->shell->workspace->guard;
    AUTO_FREE char *program =
        command_line_may_sign(guard, c->text) ? environment_provide(guard, "sign-inside.sh") : NULL;
    struct port port;
    if (!program || !(c->signing.listener = ports_listen(c, &port, on_connected, c)))
        return;
    c->signing.password = random_id(32);
    strings_addf(env, "NVIM_AGENT_SIGNER=%d %s", port.number, c->signing.password.text);
    environment_set_git(env, "gpg.format", "openpgp");
    environment_set_git(env, "gpg.program", program);
}

void signing_close(struct shell_command *c) {
    struct sign_request *request = c->signing.request;
    approval_withdraw(&c->signing.approval);
    port_unlisten(&c->signing.listener);
    c->signing.request = NULL;
    if (request && request->process) {
        request->command = NULL;
        process_stop(request->process);
    } else if (request) {
        end_request(request, str_of(""));
    }
}
