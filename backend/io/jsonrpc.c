#include "io/jsonrpc.h"

void rpc_write_line(struct buf *out, const cJSON *message) {
    json_write(out, message);
    buf_addc(out, '\n');
}

static void send_message(struct rpc *rpc, cJSON *id, const char *method, const char *key, cJSON *value) {
    AUTO_JSON cJSON *message =
        json_object("jsonrpc", json_string("2.0"), "id", id, "method", json_string(method), key, value);
    rpc->send(rpc, message);
}

static cJSON *error_object(enum rpc_error_code code, const char *message) {
    return json_object("code", json_number(code), "message", json_string(message));
}

void rpc_notify(struct rpc *rpc, const char *method, cJSON *params) {
    send_message(rpc, NULL, method, "params", params);
}

void rpc_reply(struct rpc *rpc, const cJSON *id, cJSON *result) {
    send_message(rpc, json_copy(id), NULL, "result", result ? result : cJSON_CreateNull());
}

void rpc_reply_error(struct rpc *rpc, const cJSON *id, enum rpc_error_code code, const char *message) {
    send_message(rpc, id ? json_copy(id) : cJSON_CreateNull(), NULL, "error", error_object(code, message));
}

void rpc_request(struct rpc *rpc, const char *method, cJSON *params, rpc_response_fn *on_response,
                 void *ctx) {
    vec_push(&rpc->pending, (struct rpc_pending){++rpc->last_id, on_response, ctx});
    send_message(rpc, json_number((double)rpc->last_id), method, "params", params);
}

static void settle(struct rpc *rpc, int64_t id, const cJSON *result, const cJSON *error) {
    for (size_t i = 0; i < rpc->pending.len; i++) {
        struct rpc_pending request = rpc->pending.items[i];
        if (request.id == id) {
            vec_remove(&rpc->pending, i);
            request.on_response(request.ctx, result, error);
            return;
        }
    }
}

void rpc_cancel(struct rpc *rpc, const void *ctx) {
    for (size_t i = 0; i < rpc->pending.len; i++) {
        struct rpc_pending request = rpc->pending.items[i];
        if (request.ctx == ctx) {
            vec_remove(&rpc->pending, i);
            rpc_notify(rpc, "notifications/cancelled",
                       json_object("requestId", json_number((double)request.id)));
            return;
        }
    }
}

static void report_garbage(struct rpc *rpc, enum rpc_error_code code, const char *why) {
    if (rpc->on_garbage)
        rpc->on_garbage(rpc, code, why);
}

void rpc_receive(struct rpc *rpc, const cJSON *message) {
    const char *method = json_get_string(message, "method");
    const cJSON *result = json_get(message, "result"), *error = json_get(message, "error");
    if (!cJSON_IsObject(error))
        error = NULL;
    if (method)
        rpc->on_call(rpc, method, json_get(message, "params"), json_get(message, "id"));
    else if (!result && !error)
        report_garbage(rpc, RPC_INVALID_REQUEST, "a message needs a method, a result or an error");
    else
        settle(rpc, json_get_int(message, "id"), error ? NULL : result, error);
}

static void receive_line(struct rpc *rpc, struct str line) {
    if (!str_trim(line).len)
        return;
    AUTO_JSON cJSON *message = json_parse(line, NULL);
    int64_t text_bytes = rpc->takes_bare_text ? json_get_int(message, "text_bytes") : 0;
    if (!message) {
        report_garbage(rpc, RPC_PARSE_ERROR, "a line is not JSON");
    } else if (text_bytes > 0) {
        rpc->awaiting_text = json_copy(message);
        rpc->text_left = (size_t)text_bytes;
    } else {
        rpc_receive(rpc, message);
    }
}

static void collect(struct rpc *rpc, struct str piece) {
    if (rpc->partial_line.len + piece.len > RPC_MAX_LINE_BYTES) {
        buf_release(&rpc->partial_line);
        rpc->skipping_line = true;
        report_garbage(rpc, RPC_INVALID_REQUEST, "a message is larger than the limit of 256 MB");
    }
    if (!rpc->skipping_line)
        buf_add(&rpc->partial_line, piece);
}

/* These two take what is theirs from the start of `bytes`. */

static void feed_text(struct rpc *rpc, struct str *bytes) {
    struct str piece = str_upto(*bytes, rpc->text_left);
    *bytes = str_from(*bytes, piece.len);
    collect(rpc, piece);
    if (rpc->text_left -= piece.len)
        return;
    AUTO_JSON cJSON *message = rpc->awaiting_text;
    bool whole = !rpc->skipping_line;
    rpc->awaiting_text = NULL;
    rpc->skipping_line = false;
    json_set(json_get(message, "params"), "text", json_take_text(&rpc->partial_line));
    if (whole)
        rpc_receive(rpc, message);
}

static void feed_line(struct rpc *rpc, struct str *bytes) {
    struct str piece = str_first_line(*bytes);
    bool ends = piece.len < bytes->len;
    *bytes = str_from(*bytes, piece.len + 1);
    collect(rpc, piece);
    if (!ends)
        return;
    AUTO_BUF(line);
    buf_move(&line, &rpc->partial_line);
    rpc->skipping_line = false;
    receive_line(rpc, buf_str(&line));
}

void rpc_feed(struct rpc *rpc, struct str bytes) {
    while (bytes.len)
        (rpc->awaiting_text ? feed_text : feed_line)(rpc, &bytes);
}

void rpc_release(struct rpc *rpc, const char *why) {
    AUTO_JSON cJSON *error = error_object(RPC_FAILED, why);
    while (rpc->pending.len)
        settle(rpc, rpc->pending.items[0].id, NULL, error);
    vec_release(&rpc->pending);
    buf_release(&rpc->partial_line);
    rpc->skipping_line = false;
    cJSON_Delete(rpc->awaiting_text);
    rpc->awaiting_text = NULL;
}
