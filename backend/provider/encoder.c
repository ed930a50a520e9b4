#include "provider/encoder.h"

#include "io/http_url.h"
#include "provider/catalog.h"
#include "provider/wire.h"
#include "store/asset.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAPPED_ID_LEN = 9, /* the one length that every provider takes */
    MAX_NAME_LEN = 64
};

/* The digest. It guards against accidents, not forgery, and SHA-256 would cost more than all the encoding. */

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15;
    return state ^ state >> 29;
}

static void digest_written(struct encoder *e) {
    struct str fresh = str_from(buf_str(e->out), e->digested_len);
    uint64_t lanes[4] = {e->digest, 1, 2, 3}, words[4];
    for (; fresh.len; fresh = str_from(fresh, sizeof words)) {
        if (fresh.len >= sizeof words)
            memcpy(words, fresh.data, sizeof words);
        else
            memcpy(memset(words, 0, sizeof words), fresh.data, fresh.len);
        for (size_t i = 0; i < COUNT(lanes); i++)
            lanes[i] = mix(lanes[i], words[i]);
    }
    e->digest = mix(mix(mix(mix(0, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
    e->digested_len = e->out->len;
}

static struct token digest_text(uint64_t digest) {
    struct token text;
    snprintf(text.text, sizeof text.text, "%016" PRIx64, digest);
    return text;
}

void encoder_begin_reply(struct encoder *e) {
    digest_written(e);
    e->reply_digest = e->digest;
    e->link = NULL;
}

const cJSON *encoder_opaque(struct encoder *e, const struct part *part) {
    const char *prefix = json_get_string(part->opaque, "prefix");
    if ((part->ref && json_get(e->request->model->refused, part->ref)) ||
        !streq(json_get_string(part->opaque, "model"), e->request->model->name))
        return NULL;
    if (!prefix)
        return part->opaque;
    if (!streq(prefix, e->link ? e->link : digest_text(e->reply_digest).text))
        return NULL;
    e->link = json_get_string(part->opaque, "link");
    return part->opaque;
}

/* The body's options */

/* Returns whether the model will think. One that cannot stop gets its lowest effort for "off". */
static bool add_thinking(cJSON *options, const cJSON *quirks, const char *effort) {
    const cJSON *off = json_get(quirks, "thinking_off");
    if (!effort)
        effort = json_get_string(quirks, "default_effort");
    if (streq(effort, "off") && cJSON_IsObject(off)) {
        catalog_merge(options, off);
        return false;
    }
    catalog_merge(options, json_get(quirks, "thinking_on"));
    const char *path = json_get_string(quirks, "effort_at");
    if (effort && path) {
        const char *level = streq(effort, "off") ? "low" : effort;
        const cJSON *own = json_at(quirks, "efforts", level);
        catalog_set(options, path, own ? json_copy(own) : json_string(level));
    }
    return true;
}

void encoder_open(struct encoder *e, cJSON *options, bool may_think) {
    AUTO_JSON cJSON *all = options;
    const char *key_field = json_get_string(e->quirks, "cache_key_field");
    if (key_field)
        json_set(all, key_field, json_string(e->request->cache_key));
    e->thinking = add_thinking(all, e->quirks, may_think ? e->effort : "off");
    catalog_merge(all, json_get(e->quirks, "body"));
    if (e->prefill)
        catalog_merge(all, json_get(e->quirks, "prefill_body"));
    buf_clear(e->out);
    json_write(e->out, all);
    buf_set_len(e->out, e->out->len - 1);
    e->digest = 0;
    e->digested_len = e->out->len;
    encoder_plan_images(e);
}

size_t request_size(const struct request *request) {
    AUTO_BUF(tools);
    json_write(&tools, request->tools);
    size_t size = tools.len + request->conversation->system.len;
    vec_each (message, &request->conversation->messages)
        vec_each (part, &message->parts)
            size += part->text.len + part->args.len;
    return size;
}

/* 0 stands for none. */
static int64_t tighter(int64_t a, int64_t b) {
    return a <= 0 ? b : b <= 0 ? a : LESSER(a, b);
}

int64_t request_max_output(const struct request *request) {
    const struct model *model = request->model;
    const cJSON *usual = json_get(model->quirks, "max_output"), *granted = json_get(model->refused, "output");
    int64_t total = tighter(json_get_int(model->refused, "allowance"),
                            json_get_bool(model->quirks, "fit_output") ? model->context : 0);
    /* Unless a limit is called for, a chat server knows best what is left of the context. */
    if (cJSON_IsFalse(usual) || (granted && !granted->valueint) ||
        (model->wire == &wire_openai_chat && !usual && !granted && !total))
        return 0;
    int64_t limit = tighter(tighter(model->max_output, json_get_int(model->quirks, "max_output")),
                            json_get_int(model->refused, "output"));
    if (total) { /* three bytes a token errs on the side of fitting */
        int64_t left = total - (int64_t)request_size(request) / 3;
        limit = tighter(limit, GREATER(left, total / 8));
    }
    return limit ? GREATER(limit, json_get_int(model->quirks, "min_output")) : 0;
}

cJSON *encoder_max_output(const struct encoder *e) {
    int64_t limit = request_max_output(e->request);
    return limit ? json_number((double)limit) : NULL;
}

/* Writing */

static struct token call_id(const struct encoder *e, const struct part *call) {
    struct token id = {0};
    const cJSON *rule = json_get(e->quirks, "call_ids");
    int64_t len = 0;
    while (call->id[len] && (isalnum((unsigned char)call->id[len]) ||
                             strchr(json_get_text(rule, "punctuation"), call->id[len])))
        len++;
    if (call->id[len] || len < json_get_int(rule, "min") || len > json_get_int(rule, "max") ||
        len >= (int64_t)sizeof id.text)
        return hash_hex(str_of(call->id), MAPPED_ID_LEN);
    memcpy(id.text, call->id, (size_t)len);
    return id;
}

static struct token call_name(const struct part *call) {
    struct token name = {"_"};
    size_t len = !isalpha((unsigned char)call->name[0]) && call->name[0] != '_';
    for (const char *at = call->name; *at && len < MAX_NAME_LEN; at++)
        name.text[len++] = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    return name;
}

static void write_formatted(struct encoder *e, const char *format, va_list args) {
    for (const char *at; (at = strchr(format, '%')); format = at + 2) {
        buf_add(e->out, str_between(format, at));
        if (at[1] == 's')
            json_write_string(e->out, va_arg(args, struct str));
        else if (at[1] == 'r')
            buf_add(e->out, va_arg(args, struct str));
        else if (at[1] == 'i')
            json_write_string(e->out, str_of(call_id(e, va_arg(args, const struct part *)).text));
        else if (at[1] == 'n')
            json_write_string(e->out, str_of(call_name(va_arg(args, const struct part *)).text));
        else if (at[1] == 'm')
            buf_add(e->out, str_of(asset_image_type(buf_str(&e->image))));
        else
            base64_add(e->out, buf_str(&e->image));
    }
    buf_adds(e->out, format);
}

void encoder_write(struct encoder *e, const char *format, ...) {
    va_list args;
    va_start(args, format);
    write_formatted(e, format, args);
    va_end(args);
}

void encoder_item(struct encoder *e, const char *format, ...) {
    char last = e->out->data[e->out->len - 1];
    if (last != '[' && last != '{')
        buf_addc(e->out, ',');
    va_list args;
    va_start(args, format);
    write_formatted(e, format, args);
    va_end(args);
}

void encoder_tools(struct encoder *e, const char *before, const char *format, const char *after) {
    if (!json_first(e->request->tools))
        return;
    encoder_item(e, before);
    json_each (tool, e->request->tools) {
        AUTO_BUF(schema);
        tool_schema_write(&schema, json_get(tool, "parameters"), json_get_bool(e->quirks, "typed_schemas"));
        encoder_item(e, format, text_at(tool, "name"), text_at(tool, "description"), buf_str(&schema));
    }
    encoder_write(e, after);
}

void encoder_close_block(struct encoder *e, bool cache_mark) {
    digest_written(e);
    if (cache_mark && json_get_bool(e->quirks, "cache_marks"))
        encoder_write(e, ",\"cache_control\":{\"type\":\"ephemeral\"%r}",
                      str_of(json_get(e->quirks, "cache_ttl") ? ",\"ttl\":\"1h\"" : ""));
    e->digested_len = e->out->len;
    buf_addc(e->out, '}');
}

bool encoder_is_cache_point(const struct encoder *e, const struct message *message) {
    const struct message *last = vec_last(&e->conversation->messages);
    return message == last || message + 1 + !last->assistant == last;
}

struct str encoder_result(const struct part *call) {
    return str_trim_start(call->text).len ? call->text : str_of("(no output)");
}

bool message_has(const struct message *message, enum part_kind kind) {
    vec_each (part, &message->parts)
        if (part->kind == kind)
            return true;
    return false;
}

/* Requests */

static void add_url(struct buf *url, const struct model *model) {
    AUTO_BUF(id);
    url_add_escaped(&id, model->id);
    buf_adds(url, json_get_string(model->row, "base_url"));
    buf_add_replacing(url, str_of(json_get_string(model->quirks, "path")), "{model}", buf_str(&id));
    catalog_add_query(url, model->row);
}

struct token request_encode(const struct request *request, struct buf *url, struct buf *body) {
    AUTO(conversation_release) struct conversation loaded = {0};
    AUTO_FREE char *effort = xformat("effort %s", str_of(request->effort).data);
    if (request->conversation->has_assets)
        conversation_load(&loaded, request->conversation);
    struct encoder e = {.request = request,
                        .conversation = loaded.messages.len ? &loaded : request->conversation,
                        .effort = json_get(request->model->refused, effort) ? NULL : request->effort,
                        .quirks = request->model->quirks,
                        .out = body,
                        .prefill = conversation_is_prefill(request->conversation)};
    buf_reserve(body, request_size(request) * 3 / 2 +
                          (16 << 10)); /* to grow by steps would copy it several times */
    add_url(url, request->model);
    request->model->wire->encode(&e);
    encoder_begin_reply(&e);
    buf_adds(body, "]}");
    buf_release(&e.image);
    return digest_text(e.reply_digest);
}

bool request_can_prefill(const struct request *request) {
    return json_get_bool(request->model->quirks, "prefill");
}
