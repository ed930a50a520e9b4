/* A server as the whole process knows it, through its crashes and restarts. It exists while anything
 * subscribes to it, and is stopped after that. */
#pragma once

#include "base/json.h"
#include "io/timer.h"

/* Lives in its owner. */
struct mcp_subscription {
    struct mcp_server *server;
    callback_fn *on_change; /* gets the subscription, from the loop */
    struct timer *due;
};

struct mcp_server {
    const char *name;
    cJSON *entry;
    char *root;
    cJSON *listing;                    /* the latest, or the saved one; NULL if none was ever seen */
    struct mcp_connection *connection; /* NULL unless it is starting or running */
    uint64_t started_ms;
    struct error problem; /* what is wrong, in words that follow its name; none while all is well */

    bool legacy;
    int failures; /* in a row */
    uint64_t cut_off_until_ms;
    VEC(struct mcp_subscription *) subscriptions;
};

/* Subscribes to the server of this entry in this project, without starting it. */
void mcp_subscribe(struct mcp_subscription *subscription, const cJSON *entry, const char *root,
                   callback_fn *on_change);
void mcp_unsubscribe(struct mcp_subscription *subscription);

/* Starts it in the background, unless it runs, is cut off or has an entry that cannot be used. */
void mcp_server_start(struct mcp_server *server);
bool mcp_server_is_ready(const struct mcp_server *server);
bool mcp_server_is_starting(const struct mcp_server *server);
/* Records how a request went. `err` is NULL if the server answered it, even with an error. */
void mcp_server_note(struct mcp_server *server, const struct error *err);

/* For its connection. */

void mcp_server_note_listing(struct mcp_server *server, const cJSON *listing);
void mcp_server_note_loss(struct mcp_server *server, const struct error *why);
