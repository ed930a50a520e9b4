#include "report/checkup.h"

#include "io/fiber.h"
#include "project/project.h"
#include "provider/completion.h"

#include <math.h>

#define SECRET_WORD "marigold"

struct trial {
    struct conversation conversation;
    struct buf text, thought;
    struct usage usage;
    size_t calls;
    struct error error;
    cJSON *findings;
};

static void note(struct trial *t, const char *status, const char *step, const char *message) {
    json_push(t->findings, json_object("section", json_string("Live"), "status", json_string(status),
                                       "message", json_stringf("%s: %s", step, message)));
}

static const char *keep(struct trial *t, char *owned) {
    strings_take(&t->conversation.owned, owned);
    return owned;
}

static void on_text(void *ctx, struct str text) {
    buf_add(&((struct trial *)ctx)->text, text);
}

static void on_thinking(void *ctx, struct str text) {
    buf_add(&((struct trial *)ctx)->thought, text);
}

static void add_text(struct trial *t) {
    if (str_trim(buf_str(&t->text)).len)
        conversation_add(&t->conversation, true,
                         (struct part){PART_TEXT, .text = str_of(keep(t, buf_detach(&t->text)))});
}

static void on_thinking_end(void *ctx, const cJSON *opaque) {
    struct trial *t = ctx;
    add_text(t);
    conversation_add(
        &t->conversation, true,
        (struct part){PART_THINKING, str_of(keep(t, buf_detach(&t->thought))), .opaque = json_copy(opaque)});
}

static void on_retry(void *ctx, const char *why) {
    struct trial *t = ctx;
    buf_clear(&t->text);
    buf_clear(&t->thought);
    note(t, "warn", "An attempt failed", why);
}

static void take_response(struct trial *t, const struct response *response) {
    t->error = response->error;
    usage_add(&t->usage, &response->billed);
    add_text(t);
    vec_each (call, &response->calls) {
        char *id = *call->id && !t->calls ? xstrdup(call->id) : xformat("call_%zu", t->calls);
        conversation_add(&t->conversation, true,
                         (struct part){PART_CALL, str_of(SECRET_WORD), .opaque = json_copy(call->opaque),
                                       .id = keep(t, id), .name = keep(t, xstrdup(call->name)),
                                       .args = str_of("{}")});
        t->calls++;
    }
}

static bool said_the_word(const struct trial *t) {
    const struct message *last = vec_last(&t->conversation.messages);
    vec_each (part, &last->parts)
        if (last->assistant && part->kind == PART_TEXT && strcasestr(part->text.data, SECRET_WORD))
            return true;
    return false;
}

/* The first answer should be a call, and the later ones its result. */
static bool step(struct trial *t, const struct request *request, const char *name) {
    static const struct completion_events events = {on_text, on_thinking, on_thinking_end,
                                                    .on_retry = on_retry};
    bool first = !t->calls;
    completion_start(request, &events, t);
    take_response(t, fiber_wait());
    if (!t->error.kind && first && !t->calls)
        error_set(&t->error, ERROR_FAILED,
                  "the model made no call. Use a model and a server that can call tools");
    if (t->error.kind)
        note(t, "error", name, t->error.message);
    else if (first || said_the_word(t))
        note(t, "ok", name, "it works");
    else
        note(t, "warn", name, "accepted, but the answer is not the call's result");
    return !t->error.kind;
}

static void converse(struct trial *t, const struct model *model, const char *effort) {
    AUTO_JSON cJSON *tools =
        json_parse(str_of("[{\"name\":\"get_word\",\"description\":\"Gives the word of the day.\"}]"), NULL);
    struct request request = {model, &t->conversation, tools, effort, "doctor"};
    conversation_of(&t->conversation, str_of("Be brief."), str_of("Call get_word, then tell me the word."));
    if (step(t, &request, "A call") && step(t, &request, "Its result")) {
        t->conversation.messages.items[0].parts.items[0].text =
            str_of("Please find today's word with get_word.");
        conversation_add(&t->conversation, false,
                         (struct part){PART_TEXT, .text = str_of("Say that word once more.")});
        step(t, &request, "An edited history");
    }
    AUTO_BUF(bill);
    buf_addf(&bill, "%lld tokens in and %lld out, ", (long long)t->usage.input, (long long)t->usage.output);
    if (isnan(t->usage.cost))
        buf_adds(&bill, "at a price that is not known");
    else
        buf_addf(&bill, "which cost $%.4f", t->usage.cost);
    note(t, "info", model->name, bill.data);
}

void checkup_try_model(const char *name, cJSON *findings) {
    struct trial t = {.findings = findings};
    AUTO_PROJECT *project = project_open(".", NULL);
    if (!project)
        return; /* the findings say why */
    model_discover(&project->settings, name);
    AUTO_FREE char *chosen = name ? xstrdup(name) : model_default(&project->settings, &t.error);
    struct model *model = chosen ? model_new(&project->settings, chosen, &t.error) : NULL;
    const char *effort = json_get_string(project->settings.values, "effort");
    if (model)
        converse(&t, model, effort ? effort : "low");
    else
        note(&t, "error", "Nothing was sent", t.error.message);
    model_free(model);
    conversation_release(&t.conversation);
    buf_release(&t.text);
    buf_release(&t.thought);
}
