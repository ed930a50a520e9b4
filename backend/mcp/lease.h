/* A session's hold on the servers of its settings. */
#pragma once

#include "base/hash.h"
#include "guard/policy.h"
#include "host/host.h"
#include "mcp/server.h"

struct mcp_lease {
    struct mcp_subscription subscription;
    struct mcp_leases *all;
    cJSON *entry; /* as the settings have it now: `lazy`, `tools` and `timeout` change without a restart */
    struct token stem; /* what the names of its tools start with */
    cJSON *pinned;     /* the tools that the session has sent to its model; NULL before that */
    bool lazy, knows_of_change;
    bool troubled;   /* as far as the user has heard */
    struct buf told; /* the last warning of this turn */
};

/* All zeros is an empty one. It must not move. */
struct mcp_leases {
    struct mcp_lease **items; /* sorted by name */
    size_t len, cap;
    const struct guard *guard;
    char *session;
    struct host *host; /* hears how the servers fare; NULL until they are started */

    /* While waiting: */
    struct timer *timer;
    uint64_t patience_ms;
    bool for_all;
};

/* Follows the guard's settings, and starts nothing. `guard` must outlive the leases. */
void mcp_leases_update(struct mcp_leases *leases, const struct guard *guard, const char *session);
/* Starts the servers in the background. `host` may be NULL. */
void mcp_leases_start(struct mcp_leases *leases, struct host *host);
/* Calls `on_settled`, once and from the loop, when each server is ready, has failed, or has had `patience_ms`
 * since it was started. Unless `for_all`, only those count whose tools nobody has seen.
 */
void mcp_leases_wait(struct mcp_leases *leases, uint64_t patience_ms, bool for_all, callback_fn *on_settled,
                     void *ctx);
/* Brings `on_settled` now, if it is still to come. */
void mcp_leases_stop_waiting(struct mcp_leases *leases);
/* Fixes the tools that are known by now for the rest of the session, as a change would cost the provider's
 * cache of the whole conversation. Tells the user what the turn goes without. */
void mcp_leases_pin(struct mcp_leases *leases);
/* NULL if no server has that name. */
struct mcp_lease *mcp_leases_find(const struct mcp_leases *leases, struct str name);
void mcp_leases_release(struct mcp_leases *leases);

/* The server's tools as this session sees them, before `tools` narrows them; NULL if they are unknown. */
const cJSON *mcp_lease_tools(const struct mcp_lease *lease);
/* The same, but also for a lazy server as they were first sent. */
const cJSON *mcp_lease_first_tools(const struct mcp_lease *lease);
/* Adds what the server says about using it, if anything, after a blank line. */
void mcp_lease_add_instructions(const struct mcp_lease *lease, struct buf *out);
/* Whether the entry's `tools` lets that one through. */
bool mcp_lease_offers(const struct mcp_lease *lease, const cJSON *tool);
/* Adds a sentence on how the server is now. */
void mcp_lease_summarize(const struct mcp_lease *lease, struct buf *out);
/* Adds a sentence about the server that ends in `words`, without secrets. */
void mcp_lease_describe(const struct mcp_lease *lease, const char *words, struct buf *out);
