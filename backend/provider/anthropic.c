/* Anthropic's Messages API. */
#include "provider/wire.h"

/* The request */

/* It leaves the block open for a cache mark. */
static void write_result(struct encoder *e, const struct part *call) {
    encoder_item(e, "{\"type\":\"tool_result\",\"tool_use_id\":%i,", call);
    if (call->image) { /* never as an error, which may hold only text */
        encoder_write(e, "\"content\":[{\"type\":\"text\",\"text\":%s}", encoder_result(call));
        encoder_block(e, call);
        encoder_write(e, "}]");
    } else {
        encoder_write(e, call->failed ? "\"is_error\":true,\"content\":%s" : "\"content\":%s",
                      encoder_result(call));
    }
}

/* Writes a user's message, or the results of an assistant's. */
static void write_user_blocks(struct encoder *e, const struct message *message) {
    vec_each (part, &message->parts) {
        if (part->kind == PART_CALL)
            write_result(e, part);
        else if (message->assistant)
            continue;
        else
            encoder_block(e, part);
        encoder_close_block(e, part == vec_last(&message->parts) && encoder_is_cache_point(e, message));
    }
}

static bool write_thinking(struct encoder *e, const struct part *part) {
    const cJSON *opaque = e->thinking ? encoder_opaque(e, part) : NULL;
    if (json_get(opaque, "signature"))
        encoder_item(e, "{\"type\":\"thinking\",\"thinking\":%s,\"signature\":%s}", part->text,
                     text_at(opaque, "signature"));
    else if (json_get(opaque, "redacted"))
        encoder_item(e, "{\"type\":\"redacted_thinking\",\"data\":%s}", text_at(opaque, "redacted"));
    else
        return false;
    return true;
}

/* Returns whether it starts with thinking. */
static bool write_assistant(struct encoder *e, const struct message *message) {
    const struct part *last = vec_last(&message->parts);
    bool leads_with_thinking = false;
    while (last->kind == PART_THINKING) /* a message may not end in it */
        last--;
    encoder_begin_reply(e);
    encoder_item(e, "{\"role\":\"assistant\",\"content\":[");
    for (const struct part *part = message->parts.items; part <= last; part++) {
        if (part->kind == PART_THINKING)
            leads_with_thinking |= write_thinking(e, part) && part == message->parts.items;
        else if (part->kind == PART_CALL)
            encoder_item(e, "{\"type\":\"tool_use\",\"id\":%i,\"name\":%n,\"input\":%r}", part, part,
                         part->args);
        else /* a prefill may not end in white space, and later requests must repeat it as it was sent */
            encoder_item(e, "{\"type\":\"text\",\"text\":%s}", str_trim_end(part->text));
    }
    encoder_write(e, "]}");
    return leads_with_thinking;
}

/* Returns whether a turn of tool calls is under way that did not start with thinking. */
static bool write_messages(struct encoder *e) {
    bool after_calls = false, after_user = false, unthought = false;
    encoder_write(e, ",\"messages\":[");
    vec_each (message, &e->conversation->messages) {
        if (message->assistant)
            unthought |= !write_assistant(e, message) && after_user;
        else
            unthought &= after_calls;
        bool has_calls = message_has(message, PART_CALL);
        if (has_calls || !message->assistant) {
            /* Results, and what the user says next, make one message. */
            if (has_calls || !after_calls)
                encoder_item(e, "{\"role\":\"user\",\"content\":[");
            write_user_blocks(e, message);
            if (message == vec_last(&e->conversation->messages) || message[1].assistant)
                encoder_write(e, "]}");
        }
        after_calls = has_calls;
        after_user = !message->assistant;
    }
    return unthought;
}

static bool write_body(struct encoder *e, bool may_think) {
    bool named_in_url = str_find(quirk_str(e, "path"), str_of("{model}"));
    encoder_open(e,
                 json_object("model", json_string(named_in_url ? NULL : e->request->model->id), "max_tokens",
                             encoder_max_output(e), "stream", json_bool(true)),
                 may_think);
    encoder_tools(e, "\"tools\":[", "{\"name\":%s,\"description\":%s,\"input_schema\":%r}", "]");
    if (str_trim(buf_str(&e->conversation->system)).len) {
        encoder_write(e, ",\"system\":[{\"type\":\"text\",\"text\":%s", buf_str(&e->conversation->system));
        encoder_close_block(e, true);
        encoder_write(e, "]");
    }
    return write_messages(e);
}

static void encode(struct encoder *e) {
    /* Thinking on a budget must leave room for the answer. */
    bool fits = !e->effort ||
                json_get_int(json_get(e->quirks, "efforts"), e->effort) < request_max_output(e->request);
    bool unthought = write_body(e, !e->prefill && fits);
    if (unthought && e->thinking && json_get_bool(e->quirks, "thinking_leads"))
        write_body(e, false);
}

/* The stream */

/* Counts are cumulative, and a later event may leave some out. */
static void read_usage(struct decoder *d, const cJSON *counts) {
    struct usage *usage = &d->response.usage;
    int64_t uncached =
        GREATER(usage->input - usage->cached - usage->cache_written, json_get_int(counts, "input_tokens"));
    usage->cached = GREATER(usage->cached, json_get_int(counts, "cache_read_input_tokens"));
    usage->cache_written = GREATER(usage->cache_written, json_get_int(counts, "cache_creation_input_tokens"));
    usage->output = GREATER(usage->output, json_get_int(counts, "output_tokens"));
    usage->input = uncached + usage->cached + usage->cache_written;
}

/* The start of a block and its deltas name their content alike. */
static void read_content(struct decoder *d, const cJSON *content) {
    decoder_text(d, text_at(content, "text"));
    decoder_thinking(d, text_at(content, "thinking"));
    buf_add(&d->signature, text_at(content, "signature"));
}

static void start_block(struct decoder *d, int64_t index, const cJSON *block) {
    const char *type = json_get_string(block, "type");
    if (streq(type, "tool_use"))
        calls_add_args(calls_add(d, index, json_get_string(block, "id"), json_get_string(block, "name")),
                       json_get(block, "input"));
    else if (streq(type, "redacted_thinking"))
        decoder_end_thinking(d, decoder_bind(d, json_object("redacted", json_str(text_at(block, "data")))));
    else
        read_content(d, block);
}

static void stop_block(struct decoder *d, struct requested_call *call) {
    if (call)
        call->closed = true;
    else if (d->signature.len)
        decoder_end_thinking(d, decoder_bind(d, json_object("signature", json_str(buf_str(&d->signature)))));
    else
        decoder_end_thinking(d, NULL);
    buf_clear(&d->signature);
}

static void decode(struct decoder *d, const cJSON *event) {
    const char *type = json_get_string(event, "type");
    const cJSON *delta = json_get(event, "delta");
    int64_t index = json_get_int(event, "index");
    struct requested_call *call = calls_find(d, index);
    if (call && call->closed)
        call = NULL;
    if (streq(type, "content_block_delta")) {
        if (call)
            calls_add_args(call, json_get(delta, "partial_json"));
        read_content(d, delta);
    } else if (streq(type, "content_block_start")) {
        start_block(d, index, json_get(event, "content_block"));
    } else if (streq(type, "content_block_stop")) {
        stop_block(d, call);
    } else if (streq(type, "message_start")) {
        read_usage(d, json_at(event, "message", "usage"));
    } else if (streq(type, "message_delta")) {
        read_usage(d, json_get(event, "usage"));
        decoder_stop(d, json_get_string(delta, "stop_reason"));
        decoder_explain_stop(d, json_get(delta, "stop_details"));
        d->whole = false; /* an error may still come */
    } else if (streq(type, "message_stop")) {
        d->whole = d->over = true;
    }
}

const struct wire wire_anthropic = {
    .api = "anthropic",
    .encode = encode,
    .text = "{\"type\":\"text\",\"text\":%s",
    .image = "{\"type\":\"image\",\"source\":{\"type\":\"base64\",\"media_type\":\"%m\",\"data\":\"%b\"}",
    .pdf = "{\"type\":\"document\",\"source\":{\"type\":\"base64\",\"media_type\":\"%m\",\"data\":\"%b\"}",
    .decode = decode,
};
