/* One life of a server, from the first message to the last. It finds out which era the server speaks, keeps
 * its listing up to date, and hands what the server sends unasked to the request that it belongs to.
 *
 *     modern (2026-07-28)    server/discover                          → tools/list → prompts/list → ready
 *     legacy (2024 to 2025)  initialize → notifications/initialized   ↗
 */
#pragma once

#include "io/jsonrpc.h"
#include "mcp/server.h"

/* The errors with which a transport answers a request in the server's stead. */
enum {
    MCP_UNREACHABLE = -31000, /* the request may have run */
    MCP_NEEDS_LOGIN,
    MCP_SESSION_EXPIRED, /* it has not run */
    MCP_REJECTED,
};

/* Carries a connection's messages. It calls back only after a call into it has returned. */
struct mcp_transport {
    void (*send)(struct mcp_transport *transport, const cJSON *message);
    /* Frees it, and may be called from a callback. The connection is left alone from then on. */
    void (*close)(struct mcp_transport *transport);
};

/* A request's side of the connection. The functions are filled in by its owner, and all is borrowed. */
struct mcp_caller {
    rpc_response_fn *on_response; /* gets the caller */
    /* Gets each notification. With an `id`, a legacy server asks for input, and is owed a reply. */
    void (*on_call)(struct mcp_caller *caller, const char *method, const cJSON *params, const cJSON *id);
    struct mcp_connection
        *connection; /* from the request until on_response has returned, or it is cancelled */
    int64_t progress_token;
};

struct mcp_connection {
    struct rpc rpc;
    struct mcp_server *server; /* NULL once it is closed */
    struct mcp_transport *transport;
    char *legacy_version; /* as `initialize` agreed it; NULL before that, and in the modern era */
    bool modern, ready;
    bool stale;           /* the lists have changed since we began to read them */
    struct error failure; /* of the greeting or the listing; then why it was closed */
    VEC(struct mcp_caller *) callers;

    struct mcp_answer {
        struct mcp_connection *connection;
        bool awaited;
        cJSON *result, *error;
    } probe, greeting, page;
    struct timer *wait;
    uint64_t deadline_ms; /* for becoming ready */
};

/* Sets the server's `connection`. */
void mcp_connection_open(struct mcp_server *server);
/* Clears that. Its requests fail, with `why`, once the loop is back in control. Accepts NULL. */
void mcp_connection_close(struct mcp_connection *connection, const char *why);
/* Reads the lists again, and is not ready until then. */
void mcp_connection_relist(struct mcp_connection *connection);

/* It must be ready. Takes `params`. on_response runs once, never before this returns, unless the request is
 * cancelled. */
void mcp_connection_request(struct mcp_connection *connection, struct mcp_caller *caller, const char *method,
                            cJSON *params);
/* Safe when no request is under way. */
void mcp_connection_cancel(struct mcp_caller *caller);
/* Puts a response's error into words. ERROR_SETUP means that the user has to log in. Returns false. */
bool mcp_error_read(const cJSON *error, struct error *err);

/* For the transports. */

struct mcp_transport *mcp_stdio_open(struct mcp_connection *connection);
struct mcp_transport *mcp_http_open(struct mcp_connection *connection);
/* Closes it, and counts that against the server. */
void mcp_connection_lose(struct mcp_connection *connection, struct error why);
/* The server has forgotten the greeting. */
void mcp_connection_expire(struct mcp_connection *connection);
