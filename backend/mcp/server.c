#include "mcp/server.h"

#include "mcp/connection.h"
#include "mcp/listing.h"

enum {
    FAILURES_TO_CUT_OFF = 3,
    FIRST_PAUSE_S = 5,
    MAX_DOUBLINGS = 6,
    HEALTHY_AFTER_MS = 10 * 60 * 1000
};

static VEC(struct mcp_server *) servers;

static void tell_subscribers(struct mcp_server *server) {
    vec_each (subscription, &server->subscriptions)
        timer_set(&(*subscription)->due, 0, (*subscription)->on_change, *subscription);
}

/* The count outlasts a pause, so that one more failure brings the next, twice as long. */
static void count_failure(struct mcp_server *server, const char *why) {
    if (++server->failures < FAILURES_TO_CUT_OFF) {
        error_set(&server->problem, ERROR_FAILED, "failed: %s", why);
        return;
    }
    int pause_s = FIRST_PAUSE_S << LESSER(server->failures - FAILURES_TO_CUT_OFF, MAX_DOUBLINGS);
    server->cut_off_until_ms = clock_ms() + 1000 * (uint64_t)pause_s;
    error_set(&server->problem, ERROR_FAILED, "is cut off for %d seconds, after %d failures in a row: %s",
              pause_s, server->failures, why);
    mcp_connection_close(server->connection, why);
}

void mcp_server_note(struct mcp_server *server, const struct error *err) {
    if (!err) {
        server->failures = 0;
        server->problem.kind = ERROR_NONE;
    } else if (err->kind == ERROR_SETUP) {
        error_set(&server->problem, ERROR_SETUP, "%s: run `nvim-agent login %s`", err->message, server->name);
    } else {
        count_failure(server, err->message);
    }
    tell_subscribers(server);
}

void mcp_server_note_listing(struct mcp_server *server, const cJSON *listing) {
    if (!cJSON_Compare(listing, server->listing, true)) {
        cJSON_Delete(server->listing);
        server->listing = json_copy(listing);
        mcp_listing_save(server->entry, listing);
    }
    server->legacy = json_get_bool(listing, "legacy");
    server->problem.kind = ERROR_NONE;
    tell_subscribers(server);
}

void mcp_server_note_loss(struct mcp_server *server, const struct error *why) {
    if (clock_ms() - server->started_ms > HEALTHY_AFTER_MS)
        server->failures = 0;
    mcp_server_note(server, why);
}

void mcp_server_start(struct mcp_server *server) {
    /* Any problem was that of one request, and the user may have logged in since. */
    if (mcp_server_is_ready(server))
        server->problem.kind = ERROR_NONE;
    if (server->connection || json_get(server->entry, "problem") || clock_ms() < server->cut_off_until_ms)
        return;
    server->started_ms = clock_ms();
    mcp_connection_open(server);
}

bool mcp_server_is_ready(const struct mcp_server *server) {
    return server->connection && server->connection->ready;
}

bool mcp_server_is_starting(const struct mcp_server *server) {
    return server->connection && !server->connection->ready;
}

static struct mcp_server *server_for(const cJSON *entry, const char *root) {
    const char *problem = json_get_string(entry, "problem");
    vec_each (known, &servers)
        if (streq((*known)->root, root) &&
            streq(json_get_string((*known)->entry, "key"), json_get_string(entry, "key")) &&
            !json_get((*known)->entry, "problem") == !problem)
            return *known;
    struct mcp_server *server = NEW(struct mcp_server, .entry = json_copy(entry), .root = xstrdup(root),
                                    .listing = mcp_listing_load(entry));
    server->name = json_get_string(server->entry, "name");
    server->legacy = json_get_bool(server->listing, "legacy");
    if (problem)
        error_set(&server->problem, ERROR_SETUP, "cannot be used: %s", problem);
    vec_push(&servers, server);
    return server;
}

void mcp_subscribe(struct mcp_subscription *subscription, const cJSON *entry, const char *root,
                   callback_fn *on_change) {
    *subscription = (struct mcp_subscription){.server = server_for(entry, root), .on_change = on_change};
    vec_push(&subscription->server->subscriptions, subscription);
}

void mcp_unsubscribe(struct mcp_subscription *subscription) {
    struct mcp_server *server = subscription->server;
    timer_stop(&subscription->due);
    vec_remove_item(&server->subscriptions, subscription);
    if (server->subscriptions.len)
        return;
    vec_remove_item(&servers, server);
    mcp_connection_close(server->connection, "it was stopped");
    vec_release(&server->subscriptions);
    cJSON_Delete(server->entry);
    cJSON_Delete(server->listing);
    free(server->root);
    free(server);
}
