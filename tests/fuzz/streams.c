/* Whatever a provider streams is an error, or a response that can be sent back. The input has an event a
 * line. */
#include "fuzz.h"

#include "provider/refusals.h"
#include "provider/wire.h"

#include <math.h>

struct listener {
    struct conversation conversation;
    struct buf thought;
    bool thinking;
};

static struct str keep(struct listener *l, char *owned) {
    strings_take(&l->conversation.owned, owned);
    return str_of(owned);
}

static void on_text(void *ctx, struct str text) {
    struct listener *l = ctx;
    assert(text.len && is_text(text) && !l->thinking);
    if (str_trim(text).len)
        conversation_add(&l->conversation, true, (struct part){PART_TEXT, .text = keep(l, str_dup(text))});
}

static void on_thinking(void *ctx, struct str text) {
    struct listener *l = ctx;
    assert(text.len && is_text(text));
    buf_add(&l->thought, text);
    l->thinking = true;
}

static void on_thinking_end(void *ctx, const cJSON *opaque) {
    struct listener *l = ctx;
    conversation_add(
        &l->conversation, true,
        (struct part){PART_THINKING, keep(l, buf_detach(&l->thought)), .opaque = json_copy(opaque)});
    l->thinking = false;
}

static void add_call(struct listener *l, const struct requested_call *call, size_t number) {
    struct buf args = {0};
    assert(is_text(str_of(call->id)) && is_text(str_of(call->name)) && is_text(buf_str(&call->raw_args)));
    assert(!call->args || cJSON_IsObject(call->args));
    if (!call->args || !*call->name)
        return;
    json_write(&args, call->args);
    conversation_add(&l->conversation, true,
                     (struct part){PART_CALL, str_of("done"), .opaque = json_copy(call->opaque),
                                   .id = keep(l, xformat("%zu-%s", number, call->id)).data,
                                   .name = call->name, .args = keep(l, buf_detach(&args))});
}

static void check_response(struct listener *l, const struct response *response) {
    const struct usage *usage = &response->usage;
    assert(!l->thinking);
    assert(usage->cached >= 0 && usage->cache_written >= 0 && usage->output >= 0);
    assert(usage->input >= usage->cached + usage->cache_written);
    assert(isnan(usage->cost) || (usage->cost >= 0 && isfinite(usage->cost)));
    for (size_t i = 0; i < response->calls.len; i++)
        add_call(l, &response->calls.items[i], i);
    conversation_add(&l->conversation, false, (struct part){PART_TEXT, .text = str_of("Go on.")});
    check_conversation(&l->conversation);
}

/* Whatever an error says, there comes an end to trying again with less. */
static void check_concessions(struct request request, const struct failure *failure) {
    struct model *model = model_new_keyless(&fuzz_settings, request.model->name, NULL);
    request.model = model;
    for (int count = 0; refusals_concede(&request, failure); count++)
        assert(count < 32 && request_max_output(&request) >= 0);
    model_free(model);
}

static void read_stream(const char *model_name, struct str input) {
    static const struct completion_events events = {on_text, on_thinking, .on_thinking_end = on_thinking_end};
    const struct model *model = model_named(model_name);
    struct listener l = {0};
    AUTO_BUF(url);
    AUTO_BUF(body);
    AUTO_JSON cJSON *tools = json_parse(str_of("[{\"name\":\"read\"}]"), NULL);
    conversation_of(&l.conversation, str_of("Be brief."), str_of("Hello"));
    struct request request = {model, &l.conversation, tools, .effort = "low"};
    AUTO(decoder_release)
    struct decoder decoder = {&request, events, &l, .link = request_encode(&request, &url, &body)};
    for (struct str line; str_next(&input, '\n', &line);)
        decoder_feed(&decoder, line);
    decoder_conclude(&decoder);
    if (decoder.failure.error.kind) {
        if (decoder.failure.named || decoder.failure.allowance)
            check_concessions(request, &decoder.failure);
        failure_explain(&decoder.failure, model->row, "");
        const char *message = decoder.failure.error.message;
        assert(*message && is_text(str_of(message)) && !strchr(message, '\n'));
    } else {
        check_response(&l, &decoder.response);
    }
    conversation_release(&l.conversation);
    buf_release(&l.thought);
}

void fuzz_anthropic(struct str input) {
    read_stream(ANTHROPIC_MODEL, input);
}

void fuzz_openai_chat(struct str input) {
    read_stream(CHAT_MODEL, input);
}

void fuzz_openai_responses(struct str input) {
    read_stream(RESPONSES_MODEL, input);
}

void fuzz_gemini(struct str input) {
    read_stream(GEMINI_MODEL, input);
}
