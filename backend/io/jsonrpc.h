/* A JSON-RPC 2.0 peer, apart from any transport. The editor and MCP both talk through it. */
#pragma once

#include "base/json.h"

enum {
    RPC_MAX_LINE_BYTES = 256 << 20
};

enum rpc_error_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_FAILED = -32000,
};

/* Exactly one of the two is set; `error` is the {code, message, data} object. Both are borrowed. */
typedef void rpc_response_fn(void *ctx, const cJSON *result, const cJSON *error);

struct rpc_pending {
    int64_t id;
    rpc_response_fn *on_response;
    void *ctx;
};

/* Fill in the first four members and leave the rest zero. A callback may not release the peer. */
struct rpc {
    /* Carries one message to the other side; rpc_write_line() frames it for a byte stream. */
    void (*send)(struct rpc *rpc, const cJSON *message);
    /* `id` is NULL for a notification; otherwise the handler, now or later, owes a reply. All is borrowed. */
    void (*on_call)(struct rpc *rpc, const char *method, const cJSON *params, const cJSON *id);
    /* Input that is no message. May be NULL. */
    void (*on_garbage)(struct rpc *rpc, enum rpc_error_code code, const char *why);
    /* Whether a message with `text_bytes` is followed by that many bytes, which become `params.text`. To
     * escape and unescape a long document would take a quarter of a send. */
    bool takes_bare_text;

    int64_t last_id;
    VEC(struct rpc_pending) pending;
    struct buf partial_line;
    bool skipping_line;
    cJSON *awaiting_text;
    size_t text_left;
};

void rpc_write_line(struct buf *out, const cJSON *message);
/* Takes bytes, cut anywhere, of a stream with one message a line. */
void rpc_feed(struct rpc *rpc, struct str bytes);
/* Takes one message. */
void rpc_receive(struct rpc *rpc, const cJSON *message);

/* These take `params` and `result`, which may be NULL. */
void rpc_notify(struct rpc *rpc, const char *method, cJSON *params);
void rpc_reply(struct rpc *rpc, const cJSON *id, cJSON *result);
void rpc_reply_error(struct rpc *rpc, const cJSON *id, enum rpc_error_code code, const char *message);
/* Its id is the new `last_id`. on_response runs once, unless the request is cancelled. */
void rpc_request(struct rpc *rpc, const char *method, cJSON *params, rpc_response_fn *on_response, void *ctx);
/* Forgets the request that was made with `ctx`, if it is pending, and tells the other side, by
 * `notifications/cancelled`. */
void rpc_cancel(struct rpc *rpc, const void *ctx);

/* Fails every pending request with `why`, and frees all. The peer can then be used afresh. */
void rpc_release(struct rpc *rpc, const char *why);
