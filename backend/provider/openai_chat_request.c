/* Chat Completions, which most providers and local servers speak, each with an accent. */
#include "provider/wire.h"

/* A plain string, which every server takes, unless it has to be able to carry a cache mark. */
static void write_content(struct encoder *e, struct str text, bool cache_mark) {
    if (json_get_bool(e->quirks, "cache_marks")) {
        encoder_write(e, "\"content\":[{\"type\":\"text\",\"text\":%s", text);
        encoder_close_block(e, cache_mark);
        encoder_write(e, "]}");
    } else {
        encoder_write(e, "\"content\":%s}", text);
    }
}

/* Writes the text as one string, with placeholders for a user's images. */
static void write_joined(struct encoder *e, const struct message *message) {
    const char *separator = "";
    buf_addc(e->out, '"');
    vec_each (part, &message->parts) {
        const char *placeholder = part->kind == PART_IMAGE ? encoder_load_image(e, part) : NULL;
        if (part->kind != PART_TEXT && !placeholder)
            continue;
        buf_adds(e->out, separator);
        json_write_escaped(e->out, placeholder ? str_of(placeholder) : part->text);
        separator = "\\n\\n";
    }
    buf_addc(e->out, '"');
}

/* Writes a user's message, or the images of an assistant's results, as blocks. */
static void write_blocks(struct encoder *e, const struct message *message) {
    vec_each (part, &message->parts) {
        if (message->assistant && !part->image)
            continue;
        encoder_block(e, part);
        encoder_close_block(e, !message->assistant && part == vec_last(&message->parts) &&
                                   encoder_is_cache_point(e, message));
    }
}

static bool shows_images(const struct encoder *e, const struct message *message) {
    vec_each (part, &message->parts)
        if (part->image)
            return cJSON_IsObject(e->image_limits);
    return false;
}

/* Either may be NULL. A result cannot hold an image, so those of `results` go here: in the same message as
 * the user's words, since some chat templates refuse two user messages in a row. */
static void write_user(struct encoder *e, const struct message *results, const struct message *user) {
    bool result_images = results && shows_images(e, results);
    if (!result_images && !user)
        return;
    if (results && quirk_str(e, "after_results").len)
        encoder_item(e, "{\"role\":\"assistant\",\"content\":%s}", quirk_str(e, "after_results"));
    encoder_item(e, "{\"role\":\"user\",\"content\":");
    if (!result_images && !shows_images(e, user) && !json_get_bool(e->quirks, "cache_marks")) {
        write_joined(e, user);
        encoder_write(e, "}");
        return;
    }
    encoder_write(e, "[");
    if (result_images) {
        encoder_write(e, "{\"type\":\"text\",\"text\":\"The images from those tool results:\"}");
        write_blocks(e, results);
    }
    if (user)
        write_blocks(e, user);
    encoder_write(e, "]}");
}

static void write_result(struct encoder *e, const struct message *message, const struct part *call) {
    AUTO_BUF(with_placeholder);
    if (call->image && !shows_images(e, message))
        buf_addf(&with_placeholder, "%.*s\n%s", STR_ARGS(call->text), encoder_load_image(e, call));
    encoder_item(e, "{\"role\":\"tool\",\"tool_call_id\":%i,", call);
    write_content(e, with_placeholder.len ? buf_str(&with_placeholder) : encoder_result(call),
                  call == vec_last(&message->parts) && encoder_is_cache_point(e, message));
}

struct reasoning {
    const char *field; /* "content" means a chunk within it */
    struct buf text, details;
    const char *signature; /* of the chunk, which holds only if that is one block */
};

static void reasoning_release(struct reasoning *reasoning) {
    buf_release(&reasoning->text);
    buf_release(&reasoning->details);
}

/* Unless a quirk says otherwise, thinking goes back in the field that it came in. */
static struct reasoning gather_reasoning(struct encoder *e, const struct message *message) {
    struct reasoning reasoning = {.field = json_get_string(e->quirks, "reasoning_field")};
    vec_each (part, &message->parts) {
        const cJSON *opaque = part->kind == PART_THINKING ? encoder_opaque(e, part) : NULL;
        json_each (detail, json_get(opaque, "details")) {
            buf_adds(&reasoning.details, reasoning.details.len ? "," : "");
            json_write(&reasoning.details, detail);
        }
        if (!json_get(opaque, "field"))
            continue;
        reasoning.signature = reasoning.text.len ? NULL : json_get_string(opaque, "signature");
        buf_add(&reasoning.text, part->text);
        if (!reasoning.field)
            reasoning.field = json_get_string(opaque, "field");
    }
    return reasoning;
}

static void write_prose(struct encoder *e, const struct message *message) {
    AUTO(reasoning_release) struct reasoning reasoning = gather_reasoning(e, message);
    bool as_chunk = streq(reasoning.field, "content"), has_text = message_has(message, PART_TEXT);
    struct str text = reasoning.text.len ? buf_str(&reasoning.text) : quirk_str(e, "reasoning_filler");
    if (reasoning.details.len)
        encoder_item(e, "\"reasoning_details\":[%r]", buf_str(&reasoning.details));
    else if (str_of(reasoning.field).len && !as_chunk &&
             (text.len || json_get(e->quirks, "reasoning_filler")))
        encoder_item(e, "%s:%s", str_of(reasoning.field), text);
    encoder_item(e, "\"content\":");
    if (!as_chunk || !text.len) {
        if (has_text)
            write_joined(e, message);
        else
            encoder_write(e, "null");
        return;
    }
    encoder_write(e, "[{\"type\":\"thinking\",\"thinking\":[{\"type\":\"text\",\"text\":%s}]", text);
    encoder_write(e, reasoning.signature ? ",\"signature\":%s}" : "}", str_of(reasoning.signature));
    if (has_text) {
        encoder_item(e, "{\"type\":\"text\",\"text\":");
        write_joined(e, message);
        encoder_write(e, "}");
    }
    encoder_write(e, "]");
}

static void write_call(struct encoder *e, const struct part *call) {
    const char *extra = json_get_string(encoder_opaque(e, call), "extra_content");
    encoder_item(e, "{\"id\":%i,\"type\":\"function\",\"function\":{\"name\":%n,\"arguments\":%s}", call,
                 call, call->args);
    encoder_write(e, extra ? ",\"extra_content\":%r}" : "}", str_of(extra));
}

static void write_assistant(struct encoder *e, const struct message *message) {
    encoder_begin_reply(e);
    encoder_item(e, "{\"role\":\"assistant\"");
    write_prose(e, message);
    if (message_has(message, PART_CALL)) {
        encoder_item(e, "\"tool_calls\":[");
        vec_each (part, &message->parts)
            if (part->kind == PART_CALL)
                write_call(e, part);
        encoder_write(e, "]");
    } else if (message == vec_last(&e->conversation->messages) && quirk_str(e, "prefill_flag").len) {
        encoder_item(e, "%s:true", quirk_str(e, "prefill_flag"));
    }
    encoder_write(e, "}");
    vec_each (part, &message->parts)
        if (part->kind == PART_CALL)
            write_result(e, message, part);
}

void openai_chat_encode(struct encoder *e) {
    cJSON *options = json_object("model", json_string(e->request->model->id), "stream", json_bool(true));
    json_set(options, quirk_str(e, "max_output_field").data, encoder_max_output(e));
    encoder_open(e, options, !e->prefill);
    encoder_tools(e, "\"tools\":[",
                  "{\"type\":\"function\",\"function\":{\"name\":%s,\"description\":%s,\"parameters\":%r}}",
                  "]");
    encoder_item(e, "\"messages\":[");
    if (e->conversation->system.len) {
        encoder_item(e, "{\"role\":\"system\",");
        write_content(e, buf_str(&e->conversation->system), true);
    }
    const struct message *results = NULL;
    vec_each (message, &e->conversation->messages) {
        write_user(e, results, message->assistant ? NULL : message);
        if (message->assistant)
            write_assistant(e, message);
        results = message_has(message, PART_CALL) ? message : NULL;
    }
    write_user(e, results, NULL);
}
