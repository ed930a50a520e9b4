#include "host/host.h"

#include "host/session_file.h"
#include "io/fiber.h"

struct question {
    struct host *host;
    struct question **slot;
    host_answer_fn *on_answer;
    void *ctx;
    cJSON *answer;
    struct timer *delivery;
};

void host_tell(struct host *host, const char *event, cJSON *params) {
    host->ops->tell(host, event, params);
}

void host_notice(struct host *host, const char *level, const char *text) {
    host_tell(host, "notice", json_object("level", json_string(level), "text", json_string(text)));
}

void host_warn(struct host *host, const char *format, ...) {
    AUTO_BUF(text);
    va_list args;
    va_start(args, format);
    buf_addv(&text, format, args);
    va_end(args);
    host_notice(host, "warn", buf_cstr(&text));
}

void host_pass_on(struct host *host, struct question *question, const char *topic, cJSON *params) {
    question->host = host;
    if (host->file && streq(topic, "save"))
        host_answer(question, session_file_save(host->file));
    else
        host->ops->ask(host, question, topic, params ? params : cJSON_CreateObject());
}

void host_ask(struct host *host, struct question **slot, const char *topic, cJSON *params,
              host_answer_fn *on_answer, void *ctx) {
    *slot = NEW(struct question, .slot = slot, .on_answer = on_answer, .ctx = ctx);
    host_pass_on(host, *slot, topic, params);
}

static void on_awaited(void *fiber, const cJSON *answer) {
    fiber_pass(fiber, answer);
}

const cJSON *host_await(struct host *host, const char *topic, cJSON *params) {
    struct question *question;
    host_ask(host, &question, topic, params, on_awaited, fiber_self());
    return fiber_wait();
}

static void question_free(struct question *question) {
    cJSON_Delete(question->answer);
    free(question);
}

bool host_withdraw(struct question **slot) {
    struct question *question = *slot;
    if (!question)
        return false;
    *slot = NULL;
    if (question->delivery)
        timer_stop(&question->delivery);
    else
        question->host->ops->withdraw(question->host, question);
    question_free(question);
    return true;
}

static void deliver(void *ctx) {
    struct question *question = ctx;
    *question->slot = NULL;
    question->on_answer(question->ctx, question->answer);
    question_free(question);
}

void host_answer(struct question *question, cJSON *answer) {
    question->answer = answer;
    question->delivery = timer_start(0, deliver, question);
}
