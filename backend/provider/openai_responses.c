/* OpenAI's Responses API, with nothing stored on the server. */
#include "provider/wire.h"

/* The request. Items go without their ids: one with an id must be followed by its very sibling, which may
 * have been edited. So an assistant's message takes the plain form, with a string, as the other requires the
 * id. It has its `type`, which llama.cpp and LM Studio require. */

static void write_user(struct encoder *e, const struct message *message) {
    encoder_item(e, "{\"type\":\"message\",\"role\":\"user\",\"content\":[");
    vec_each (part, &message->parts) {
        encoder_block(e, part);
        encoder_write(e, "}");
    }
    encoder_write(e, "]}");
}

static void write_result(struct encoder *e, const struct part *call) {
    encoder_item(e, "{\"type\":\"function_call_output\",\"call_id\":%i,\"output\":", call);
    if (call->image) {
        encoder_write(e, "[{\"type\":\"input_text\",\"text\":%s}", encoder_result(call));
        encoder_block(e, call);
        encoder_write(e, "}]}");
    } else {
        encoder_write(e, "%s}", encoder_result(call));
    }
}

static void write_reasoning(struct encoder *e, const struct part *part) {
    const char *item = json_get_string(encoder_opaque(e, part), "item");
    AUTO_JSON cJSON *reasoning = item ? json_parse(str_of(item), NULL) : NULL;
    if (!cJSON_IsObject(reasoning))
        return;
    json_set(reasoning, "id", NULL);
    encoder_item(e, "");
    json_write(e->out, reasoning);
}

static void write_prose(struct encoder *e, const struct part *part, bool is_answer) {
    encoder_item(e, "{\"type\":\"message\",\"role\":\"assistant\",");
    if (json_get_bool(e->quirks, "phases"))
        encoder_write(e, "\"phase\":%s,", str_of(is_answer ? "final_answer" : "commentary"));
    encoder_write(e, "\"content\":%s}", part->text);
}

static void write_assistant(struct encoder *e, const struct message *message) {
    const struct part *last = vec_last(&message->parts);
    while (last->kind == PART_THINKING) /* reasoning needs an item to follow it */
        last--;
    encoder_begin_reply(e);
    vec_each (part, &message->parts)
        if (json_get_bool(part->opaque, "leads"))
            write_reasoning(e, part);
    for (const struct part *part = message->parts.items; part <= last; part++) {
        if (part->kind == PART_TEXT)
            write_prose(e, part, part == last);
        else if (part->kind == PART_CALL)
            encoder_item(e,
                         "{\"type\":\"function_call\",\"status\":\"completed\",\"call_id\":%i,\"name\":%n,"
                         "\"arguments\":%s}",
                         part, part, part->args);
        else if (!json_get_bool(part->opaque, "leads"))
            write_reasoning(e, part);
    }
    vec_each (part, &message->parts)
        if (part->kind == PART_CALL)
            write_result(e, part);
}

static void encode(struct encoder *e) {
    const char *tool =
        "{\"type\":\"function\",\"name\":%s,\"description\":%s,\"parameters\":%r,\"strict\":false}";
    bool in_input = json_get_bool(e->quirks, "tools_in_input");
    encoder_open(e,
                 json_object("model", json_string(e->request->model->id), "stream", json_bool(true), "store",
                             json_bool(false), "max_output_tokens", encoder_max_output(e)),
                 true);
    if (!in_input)
        encoder_tools(e, "\"tools\":[", tool, "]");
    encoder_write(e, ",\"input\":[");
    if (e->conversation->system.len) /* `instructions` would be placed after the input, and never cached */
        encoder_item(e,
                     "{\"type\":\"message\",\"role\":\"developer\",\"content\":[{\"type\":\"input_text\","
                     "\"text\":%s}]}",
                     buf_str(&e->conversation->system));
    if (in_input)
        encoder_tools(e, "{\"type\":\"additional_tools\",\"role\":\"developer\",\"tools\":[", tool, "]}");
    vec_each (message, &e->conversation->messages)
        if (message->assistant)
            write_assistant(e, message);
        else
            write_user(e, message);
}

/* The stream. It is built from the items' own events, since the last event may not repeat them. */

static void add_prose(struct decoder *d, struct str text, bool thinking) {
    void (*add)(struct decoder *, struct str) = thinking ? decoder_thinking : decoder_text;
    if (!text.len)
        return;
    if (d->wants_break && (thinking ? d->thinking : d->had_prose))
        add(d, str_of("\n\n"));
    add(d, text);
    d->streamed = true;
    d->wants_break = false;
    d->had_prose = !thinking;
}

static void seal_reasoning(struct decoder *d, const cJSON *item, bool late) {
    const cJSON *summary = json_get(item, "summary");
    AUTO_JSON cJSON *kept =
        json_object("type", json_string("reasoning"), "id", json_copy(json_get(item, "id")), "summary",
                    cJSON_IsArray(summary) ? json_copy(summary) : cJSON_CreateArray(), "encrypted_content",
                    json_copy(json_get(item, "encrypted_content")));
    if (json_first(json_get(item, "content")))
        json_set(kept, "content", json_copy(json_get(item, "content")));
    AUTO_FREE char *text = json_print(kept);
    decoder_end_thinking(d,
                         decoder_bind(d, json_object("item", json_string(text), "leads", json_flag(late))));
    d->had_prose = false;
}

static void end_call(struct decoder *d, const cJSON *item) {
    const char *id = json_get_string(item, "call_id"), *status = json_get_string(item, "status");
    struct requested_call *call = NULL;
    vec_each (open, &d->response.calls)
        if (!call && !open->closed && streq(open->id, str_of(id).data))
            call = open;
    if (!call)
        call = calls_add(d, -1, id, json_get_string(item, "name"));
    if (text_at(item, "arguments").len || json_first(json_get(item, "arguments"))) {
        buf_clear(&call->raw_args);
        calls_add_args(call, json_get(item, "arguments"));
    }
    call->closed = !streq(status, "incomplete");
}

static void end_item(struct decoder *d, const cJSON *item) {
    const char *type = json_get_string(item, "type");
    bool is_reasoning = streq(type, "reasoning");
    json_each (piece, d->streamed ? NULL : json_get(item, is_reasoning ? "summary" : "content")) {
        add_prose(d, text_at(piece, json_get(piece, "refusal") ? "refusal" : "text"), is_reasoning);
        d->wants_break = is_reasoning;
    }
    if (streq(type, "function_call"))
        end_call(d, item);
    else if (is_reasoning && text_at(item, "encrypted_content").len)
        seal_reasoning(d, item, false);
    else if (is_reasoning) /* its encrypted content may yet come */
        json_push(d->held ? d->held : (d->held = cJSON_CreateArray()), json_str(text_at(item, "id")));
    d->streamed = false;
    d->wants_break = true;
}

static void end_response(struct decoder *d, const cJSON *response, const char *reason) {
    const cJSON *usage = json_get(response, "usage"), *details = json_get(usage, "input_tokens_details");
    json_each (item, json_get(response, "output")) /* Azure sends encrypted content only here */
        if (text_at(item, "encrypted_content").len && json_has_string(d->held, text_at(item, "id").data))
            seal_reasoning(d, item, true);
    d->response.usage = (struct usage){.input = json_get_int(usage, "input_tokens"),
                                       .cached = json_get_int(details, "cached_tokens"),
                                       .cache_written = json_get_int(details, "cache_write_tokens"),
                                       .output = json_get_int(usage, "output_tokens")};
    decoder_stop(d, reason);
    d->over = true;
}

static void read_arguments(struct decoder *d, const cJSON *event, bool whole) {
    struct requested_call *call = json_get(event, "output_index")
                                      ? calls_find(d, json_get_int(event, "output_index"))
                                      : vec_last(&d->response.calls);
    if (!call || call->closed)
        return;
    if (whole)
        buf_clear(&call->raw_args);
    calls_add_args(call, json_get(event, whole ? "arguments" : "delta"));
}

static void decode(struct decoder *d, const cJSON *event) {
    struct str type = text_at(event, "type");
    const cJSON *item = json_get(event, "item"), *response = json_get(event, "response");
    str_skip(&type, "response.");
    if (str_is(type, "output_text.delta") || str_is(type, "refusal.delta")) {
        add_prose(d, text_at(event, "delta"), false);
    } else if (str_is(type, "reasoning_summary_text.delta") || str_is(type, "reasoning_text.delta")) {
        add_prose(d, text_at(event, "delta"), true);
    } else if (str_is(type, "reasoning_summary_part.done")) {
        d->wants_break = true;
    } else if (str_skip(&type, "function_call_arguments.")) {
        read_arguments(d, event, str_is(type, "done"));
    } else if (str_is(type, "output_item.added") && str_is(text_at(item, "type"), "function_call")) {
        calls_add(d, json_get_int(event, "output_index"), json_get_string(item, "call_id"),
                  json_get_string(item, "name"));
    } else if (str_is(type, "output_item.done")) {
        end_item(d, item);
    } else if (str_is(type, "completed")) {
        end_response(d, response, "completed");
    } else if (str_is(type, "incomplete")) {
        const char *reason = json_get_string(json_get(response, "incomplete_details"), "reason");
        end_response(d, response, streq(reason, "content_filter") ? reason : "length");
    } else if (str_is(type, "failed")) {
        decoder_fail(d, cJSON_IsObject(json_get(response, "error"))
                            ? failure_of_event(response)
                            : failure_new("later", "the response failed"));
    }
}

const struct wire wire_openai_responses = {
    .api = "openai-responses",
    .encode = encode,
    .text = "{\"type\":\"input_text\",\"text\":%s",
    .image = "{\"type\":\"input_image\",\"detail\":\"auto\",\"image_url\":\"data:%m;base64,%b\"",
    .pdf = "{\"type\":\"input_file\",\"filename\":\"file.pdf\",\"file_data\":\"data:%m;base64,%b\"",
    .decode = decode,
};
