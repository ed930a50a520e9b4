/* Google's generateContent API. A signature goes back on the same kind of part that it came with. */
#include "provider/wire.h"

/* The request */

#define INLINE_DATA "{\"inlineData\":{\"mimeType\":\"%m\",\"data\":\"%b\"}"

/* Writes a user's message, or the images of an assistant's results. */
static void write_user(struct encoder *e, const struct message *message) {
    encoder_item(e, "{\"role\":\"user\",\"parts\":[");
    vec_each (part, &message->parts)
        if (!message->assistant || part->image) {
            encoder_block(e, part);
            encoder_write(e, "}");
        }
    encoder_write(e, "]}");
}

static void write_call_name(struct encoder *e, const char *kind, const struct part *call) {
    encoder_item(e, "{%s:{\"name\":%n", str_of(kind), call);
    if (json_get(e->quirks, "call_ids"))
        encoder_write(e, ",\"id\":%i", call);
}

static void write_result(struct encoder *e, const struct part *call, bool with_image) {
    const char *placeholder = with_image ? encoder_load_image(e, call) : NULL;
    write_call_name(e, "functionResponse", call);
    encoder_write(e, ",\"response\":{%s:%s", str_of(call->failed ? "error" : "output"), encoder_result(call));
    if (placeholder)
        encoder_write(e, ",\"image\":%s", str_of(placeholder));
    encoder_write(e, with_image && !placeholder ? "},\"parts\":[" INLINE_DATA "}]}}" : "}}}");
}

static void write_results(struct encoder *e, const struct message *message) {
    bool inside = json_get_bool(e->quirks, "images_in_results"), images_follow = false;
    encoder_item(e, "{\"role\":\"user\",\"parts\":[");
    vec_each (part, &message->parts)
        if (part->kind == PART_CALL) {
            write_result(e, part, inside && part->image);
            images_follow |= !inside && part->image;
        }
    encoder_write(e, "]}");
    if (images_follow)
        write_user(e, message);
}

/* `on` is the kind of part that the signature must have come with. */
static struct str signature_of(struct encoder *e, const struct part *part, const char *on) {
    const cJSON *opaque = encoder_opaque(e, part);
    return str_of(streq(json_get_string(opaque, "on"), on) ? json_get_string(opaque, "thought_signature")
                                                           : NULL);
}

static void close_part(struct encoder *e, struct str signature) {
    encoder_write(e, signature.len ? ",\"thoughtSignature\":%s}" : "}", signature);
}

static void write_model(struct encoder *e, const struct message *message) {
    bool first_call = true;
    encoder_item(e, "{\"role\":\"model\",\"parts\":[");
    vec_each (part, &message->parts) {
        struct str signature;
        if (part->kind == PART_TEXT) {
            encoder_item(e, "{\"text\":%s", part->text);
            close_part(e, part == vec_last(&message->parts) ? str_of("") : signature_of(e, part + 1, "text"));
        } else if (part->kind == PART_CALL) {
            signature = signature_of(e, part, "call");
            write_call_name(e, "functionCall", part);
            encoder_write(e, ",\"args\":%r}", part->args);
            close_part(e, !signature.len && first_call ? quirk_str(e, "unsigned_call") : signature);
            first_call = false;
        } else if ((signature = signature_of(e, part, "thought")).len) {
            encoder_item(e, "{\"text\":%s,\"thought\":true,\"thoughtSignature\":%s}", part->text, signature);
        } else if ((signature = signature_of(e, part, "nothing")).len) {
            encoder_item(e, "{\"text\":\"\",\"thoughtSignature\":%s}", signature);
        }
    }
    encoder_write(e, "]}");
    if (!first_call)
        write_results(e, message);
}

static void encode(struct encoder *e) {
    encoder_open(e, json_object("generationConfig", json_object("maxOutputTokens", encoder_max_output(e))),
                 true);
    encoder_tools(e, "\"tools\":[{\"functionDeclarations\":[",
                  "{\"name\":%s,\"description\":%s,\"parametersJsonSchema\":%r}", "]}]");
    if (e->conversation->system.len)
        encoder_item(e, "\"systemInstruction\":{\"parts\":[{\"text\":%s}]}",
                     buf_str(&e->conversation->system));
    encoder_item(e, "\"contents\":[");
    vec_each (message, &e->conversation->messages)
        if (message->assistant)
            write_model(e, message);
        else
            write_user(e, message);
}

/* The stream */

static cJSON *opaque_of(const struct decoder *d, const cJSON *part, const char *on) {
    struct str signature = text_at(part, "thoughtSignature");
    if (!signature.len)
        return NULL;
    return decoder_own(d, json_object("thought_signature", json_str(signature), "on", json_string(on)));
}

static void read_part(struct decoder *d, const cJSON *part) {
    const cJSON *function = json_get(part, "functionCall");
    struct str text = text_at(part, "text");
    bool is_signed = text_at(part, "thoughtSignature").len;
    if (function) {
        struct requested_call *call =
            calls_add(d, 0, json_get_string(function, "id"), json_get_string(function, "name"));
        calls_add_args(call, json_get(function, "args"));
        call->opaque = opaque_of(d, part, "call");
        call->closed = true;
    } else if (json_get_bool(part, "thought")) {
        decoder_thinking(d, text);
        if (is_signed)
            decoder_end_thinking(d, opaque_of(d, part, "thought"));
    } else {
        decoder_text(d, text);
        if (is_signed) { /* it travels as an empty block of thinking, held back so as not to split the prose
                          */
            cJSON_Delete(d->held);
            d->held = opaque_of(d, part, text.len ? "text" : "nothing");
        }
    }
}

static void decode(struct decoder *d, const cJSON *event) {
    const cJSON *candidate = json_first(json_get(event, "candidates")),
                *usage = json_get(event, "usageMetadata");
    json_each (part, json_at(candidate, "content", "parts"))
        read_part(d, part);
    if (json_get(usage, "promptTokenCount"))
        d->response.usage = (struct usage){.input = json_get_int(usage, "promptTokenCount"),
                                           .cached = json_get_int(usage, "cachedContentTokenCount"),
                                           .output = json_get_int(usage, "candidatesTokenCount") +
                                                     json_get_int(usage, "thoughtsTokenCount")};
    decoder_stop(d, json_get_string(candidate, "finishReason"));
    decoder_explain_stop(d, candidate);
    const char *blocked = json_get_string(json_get(event, "promptFeedback"), "blockReason");
    if (blocked)
        decoder_fail(d, failure_new("prompt", "the prompt was blocked (%s)", blocked));
}

static void flush(struct decoder *d) {
    decoder_end_thinking(d, NULL);
    decoder_end_thinking(d, d->held);
    d->held = NULL;
}

const struct wire wire_gemini = {
    .api = "gemini",
    .encode = encode,
    .text = "{\"text\":%s",
    .image = INLINE_DATA,
    .pdf = INLINE_DATA,
    .decode = decode,
    .flush = flush,
};
