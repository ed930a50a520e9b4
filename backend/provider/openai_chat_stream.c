/* The stream of Chat Completions. */
#include "provider/wire.h"

enum {
    MAX_SILENT_TOKENS = 16 /* a model that has nothing to say still spends a few */
};

/* Thinking. `held` has the entries of OpenRouter's `reasoning_details`, the latest first. */

static const char *text_key(const cJSON *detail) {
    const char *type = json_get_string(detail, "type");
    return streq(type, "reasoning.text") ? "text" : streq(type, "reasoning.summary") ? "summary" : NULL;
}

static void close_detail(struct decoder *d) {
    cJSON *latest = json_first(d->held);
    if (text_key(latest))
        json_set(latest, text_key(latest), json_str(buf_str(&d->held_text)));
    buf_clear(&d->held_text);
}

/* Returns the piece's text. */
static struct str add_detail(struct decoder *d, const cJSON *piece) {
    const char *key = text_key(piece);
    cJSON *detail = json_first(d->held);
    if (!streq(key, text_key(detail)) || json_get_int(piece, "index") != json_get_int(detail, "index")) {
        close_detail(d);
        d->held = d->held ? d->held : cJSON_CreateArray();
        cJSON_InsertItemInArray(d->held, 0, detail = cJSON_CreateObject());
    }
    json_each (member, cJSON_IsObject(piece) ? piece : NULL)
        if (!cJSON_IsNull(member) && !streq(cJSON_GetStringValue(member), ""))
            json_set(detail, member->string, json_copy(member));
    buf_add(&d->held_text, text_at(piece, key));
    return text_at(piece, key);
}

static bool awaits_signature(const cJSON *detail) {
    struct str format = text_at(detail, "format");
    return streq(text_key(detail), "text") && !json_get(detail, "signature") &&
           (str_starts(format, "anthropic") || str_starts(format, "google"));
}

/* Details that cannot be sent back stay, as their signature may yet come. */
static void end_thinking(struct decoder *d) {
    AUTO_JSON cJSON *details = cJSON_CreateArray();
    close_detail(d);
    for (cJSON *detail = json_first(d->held), *next; detail; detail = next) {
        next = detail->next;
        if (!awaits_signature(detail))
            cJSON_InsertItemInArray(details, 0, cJSON_DetachItemViaPointer(d->held, detail));
    }
    buf_add(&d->held_text, text_at(json_first(d->held), "text"));
    if (json_first(details))
        decoder_end_thinking(d, decoder_bind(d, json_object("details", json_copy(details))));
    else if (d->field && !json_first(d->held))
        decoder_end_thinking(
            d, decoder_own(d, json_object("field", json_string(d->field), "signature",
                                          d->signature.len ? json_str(buf_str(&d->signature)) : NULL)));
    d->field = NULL;
    buf_clear(&d->signature);
}

static void add_thinking(struct decoder *d, const char *field, struct str text) {
    if (!text.len)
        return;
    /* Leading white space would only end the block. */
    if (d->tags.stage != TAGS_PAST && str_trim(buf_str(&d->tags.text)).len)
        think_tags_flush(d);
    d->tags.passed = d->tags.text.len;
    d->tags.stage = TAGS_PAST;
    d->field = field;
    decoder_thinking(d, text);
}

/* A server may put the same text in several fields. */
static void read_thinking(struct decoder *d, const cJSON *delta) {
    const char *field = text_at(delta, "reasoning_content").len ? "reasoning_content" : "reasoning";
    struct str text = text_at(delta, field);
    add_thinking(d, field, text);
    json_each (piece, json_get(delta, "reasoning_details")) {
        struct str same = add_detail(d, piece);
        if (!text.len)
            add_thinking(d, field, same);
    }
}

/* Text and calls */

static void add_text(struct decoder *d, struct str text) {
    if (!text.len)
        return;
    if (d->field)
        end_thinking(d);
    think_tags_feed(d, text);
}

static void read_content(struct decoder *d, const cJSON *delta) {
    add_text(d, text_at(delta, "content"));
    add_text(d, text_at(delta, "refusal"));
    json_each (chunk, json_get(delta, "content")) { /* Mistral's form */
        json_each (piece, json_get(chunk, "thinking"))
            add_thinking(d, "content", text_at(piece, "text"));
        if (text_at(chunk, "signature").len) {
            buf_clear(&d->signature);
            buf_add(&d->signature, text_at(chunk, "signature"));
        }
        add_text(d, text_at(chunk, "text"));
    }
}

/* Whether `next` starts a call's arguments rather than going on with `args`. Most pieces need no parse. */
static bool is_whole(struct str args, const cJSON *next) {
    struct str start = str_trim_start(text_at(next, "arguments"));
    if (!str_ends(str_trim_end(args), "}") || (start.len && *start.data != '{'))
        return false;
    AUTO_JSON cJSON *parsed = json_parse(args, NULL);
    return parsed;
}

/* Servers leave out the index, or the id, or give every call the index 0. */
static struct requested_call *call_for(struct decoder *d, const cJSON *piece) {
    const char *id = json_get_string(piece, "id"),
               *name = json_get_string(json_get(piece, "function"), "name");
    bool indexed = cJSON_IsNumber(json_get(piece, "index"));
    int64_t index = json_get_int(piece, "index");
    struct requested_call *call = indexed ? calls_find(d, index) : vec_last(&d->response.calls);
    if (call && id && *id && *call->id && !streq(id, call->id)) {
        call = NULL;
        vec_each (earlier, &d->response.calls)
            if (streq(id, earlier->id) && earlier->index == index)
                call = earlier;
    } else if (call && name && *name && *call->name && !streq(id, call->id)) {
        if (!streq(name, call->name) || is_whole(buf_str(&call->raw_args), json_get(piece, "function")))
            call = NULL;
    }
    return call ? call : calls_add(d, index, id, name);
}

static void fill_in(char **field, struct str value) {
    if (!**field)
        string_replace(field, str_dup(value));
}

static void read_call(struct decoder *d, const cJSON *piece) {
    const cJSON *function = json_get(piece, "function");
    struct requested_call *call = call_for(d, piece);
    fill_in(&call->id, text_at(piece, "id"));
    fill_in(&call->name, text_at(function, "name"));
    calls_add_args(call, json_get(function, "arguments"));
    if (json_first(json_get(piece, "extra_content"))) { /* where Google puts a call's signature */
        AUTO_FREE char *extra = json_print(json_get(piece, "extra_content"));
        cJSON_Delete(call->opaque);
        call->opaque = decoder_own(d, json_object("extra_content", json_string(extra)));
    }
    call->closed = true; /* this format closes them all at once, with the stream */
}

/* Chunks */

static void read_usage(struct decoder *d, const cJSON *usage) {
    if (!json_first(usage))
        return;
    const cJSON *details = json_get(usage, "prompt_tokens_details");
    d->thinking_tokens = json_get_int(json_get(usage, "completion_tokens_details"), "reasoning_tokens");
    int64_t cached =
        GREATER(json_get_int(usage, "prompt_cache_hit_tokens"), json_get_int(usage, "cached_tokens"));
    d->response.usage = (struct usage){.input = json_get_int(usage, "prompt_tokens"),
                                       .cached = GREATER(json_get_int(details, "cached_tokens"), cached),
                                       .cache_written = json_get_int(details, "cache_write_tokens"),
                                       .output = json_get_int(usage, "completion_tokens"),
                                       .cost = json_get_number(usage, "cost")};
    /* xAI counts thinking only in the total. */
    if (json_get_number(usage, "total_tokens") ==
        (double)d->response.usage.input + (double)d->response.usage.output + (double)d->thinking_tokens)
        d->response.usage.output += d->thinking_tokens;
}

static void decode(struct decoder *d, const cJSON *chunk) {
    const cJSON *choice = json_first(json_get(chunk, "choices")), *delta = json_get(choice, "delta");
    read_thinking(d, delta);
    read_content(d, delta);
    json_each (piece, json_get(delta, "tool_calls"))
        read_call(d, piece);
    read_usage(d, json_at(chunk, "x_groq", "usage"));
    read_usage(d, json_get(choice, "usage"));
    read_usage(d, json_get(chunk, "usage"));
    if (cJSON_IsObject(json_get(choice, "error")))
        decoder_fail(d, failure_of_event(choice));
    if (text_at(json_get(chunk, "x_groq"), "error").len)
        decoder_fail(d, failure_of_event(json_get(chunk, "x_groq")));
    decoder_stop(d, json_get_string(choice, "finish_reason"));
    if (!d->has_content && !d->response.calls.len) /* OpenRouter calls an upstream failure "stop" */
        decoder_stop(d, json_get_string(choice, "native_finish_reason"));
}

static void flush(struct decoder *d) {
    end_thinking(d);
    think_tags_flush(d);
    /* Ollama holds back whatever looks like a call, and drops it if it does not parse. */
    if (!d->has_content && !d->response.calls.len && d->response.stop == STOP_END &&
        d->response.usage.output - d->thinking_tokens > MAX_SILENT_TOKENS)
        decoder_fail(
            d, failure_new("later", "the server dropped what the model wrote, probably a malformed call"));
}

const struct wire wire_openai_chat = {
    .api = "openai-chat",
    .encode = openai_chat_encode,
    .text = "{\"type\":\"text\",\"text\":%s",
    .image = "{\"type\":\"image_url\",\"image_url\":{\"url\":\"data:%m;base64,%b\"}",
    .pdf = "{\"type\":\"file\",\"file\":{\"filename\":\"file.pdf\",\"file_data\":\"data:%m;base64,%b\"}",
    .decode = decode,
    .flush = flush,
};
