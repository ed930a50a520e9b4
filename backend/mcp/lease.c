#include "mcp/lease.h"

#include "base/utf8.h"
#include "guard/rules.h"
#include "guard/scrub.h"
#include "mcp/entry.h"
#include "mcp/listing.h"

#include <fnmatch.h>

enum {
    MAX_INSTRUCTIONS_BYTES = 8 << 10
};

static void on_change(void *subscription);

static const cJSON *latest_tools(const struct mcp_lease *lease) {
    return json_get(lease->subscription.server->listing, "tools");
}

/* A dry copy of a session has leases of its own, and must see what the session does. */
const cJSON *mcp_lease_first_tools(const struct mcp_lease *lease) {
    vec_each (subscription, &lease->subscription.server->subscriptions) {
        const struct mcp_lease *other = CONTAINER_OF(*subscription, struct mcp_lease, subscription);
        if ((*subscription)->on_change == on_change && other->pinned &&
            streq(other->all->session, lease->all->session))
            return other->pinned;
    }
    return latest_tools(lease);
}

const cJSON *mcp_lease_tools(const struct mcp_lease *lease) {
    return lease->lazy ? latest_tools(lease) : mcp_lease_first_tools(lease);
}

void mcp_lease_add_instructions(const struct mcp_lease *lease, struct buf *out) {
    const struct mcp_server *server = lease->subscription.server;
    struct str text = str_trim(str_of(json_get_string(server->listing, "instructions")));
    if (!text.len)
        return;
    buf_addf(out, "\n\nThe MCP server \"%s\" says of its tools:\n", server->name);
    scrub_add_part(out, lease->all->guard, text, utf8_head(text, MAX_INSTRUCTIONS_BYTES));
    buf_adds(out, text.len > MAX_INSTRUCTIONS_BYTES ? "…" : "");
}

bool mcp_lease_offers(const struct mcp_lease *lease, const cJSON *tool) {
    const cJSON *wanted = json_get(lease->entry, "tools");
    const char *name = json_get_text(tool, "name");
    return !wanted || json_has_string(wanted, name) || json_has_match(wanted, name, FNM_CASEFOLD);
}

void mcp_lease_describe(const struct mcp_lease *lease, const char *words, struct buf *out) {
    buf_addf(out, "MCP server \"%s\" %s", lease->subscription.server->name, words);
    scrub(lease->all->guard, out);
}

void mcp_lease_summarize(const struct mcp_lease *lease, struct buf *out) {
    const struct mcp_server *server = lease->subscription.server;
    int tools = 0;
    json_each (tool, latest_tools(lease))
        tools += mcp_lease_offers(lease, tool);
    AUTO_FREE char *ready = xformat("is ready (tools: %d, prompts: %d)", tools,
                                    cJSON_GetArraySize(json_get(server->listing, "prompts")));
    mcp_lease_describe(lease,
                       server->problem.kind          ? server->problem.message
                       : mcp_server_is_ready(server) ? ready
                                                     : "is not ready",
                       out);
}

static void say(const struct mcp_lease *lease, const char *level, const char *words) {
    AUTO_BUF(text);
    mcp_lease_describe(lease, words, &text);
    if (lease->all->host)
        host_notice(lease->all->host, level, text.data);
}

static void warn_once(struct mcp_lease *lease, const char *words) {
    if (streq(lease->told.data, words) || !lease->all->host)
        return;
    buf_clear(&lease->told);
    buf_adds(&lease->told, words);
    lease->troubled = true;
    say(lease, "warn", words);
}

static void report(struct mcp_lease *lease) {
    const struct mcp_server *server = lease->subscription.server;
    if (server->problem.kind) {
        warn_once(lease, server->problem.message);
    } else if (lease->troubled && mcp_server_is_ready(server)) {
        lease->troubled = false;
        buf_clear(&lease->told);
        say(lease, "info", "is ready");
    }
}

/* Waiting */

static uint64_t remaining_ms(const struct mcp_leases *leases) {
    uint64_t now_ms = clock_ms(), until_ms = now_ms;
    vec_each (lease, leases) {
        const struct mcp_server *server = (*lease)->subscription.server;
        if (mcp_server_is_starting(server) && (leases->for_all || !server->listing))
            until_ms = GREATER(until_ms, server->started_ms + leases->patience_ms);
    }
    return until_ms - now_ms;
}

void mcp_leases_wait(struct mcp_leases *leases, uint64_t patience_ms, bool for_all, callback_fn *on_settled,
                     void *ctx) {
    leases->patience_ms = patience_ms;
    leases->for_all = for_all;
    timer_set(&leases->timer, remaining_ms(leases), on_settled, ctx);
}

void mcp_leases_stop_waiting(struct mcp_leases *leases) {
    leases->patience_ms = 0;
    timer_hurry(leases->timer);
}

static void on_change(void *subscription) {
    struct mcp_lease *lease = CONTAINER_OF(subscription, struct mcp_lease, subscription);
    report(lease);
    if (!remaining_ms(lease->all))
        timer_hurry(lease->all->timer);
}

/* Holding */

void mcp_leases_start(struct mcp_leases *leases, struct host *host) {
    leases->host = host;
    vec_each (lease, leases) {
        struct mcp_server *server = (*lease)->subscription.server;
        mcp_server_start(server);
        if (server->problem.kind && !mcp_server_is_starting(server))
            report(*lease);
    }
}

static void pin(struct mcp_lease *lease) {
    const struct mcp_server *server = lease->subscription.server;
    if (!lease->pinned) {
        lease->pinned = json_copy(latest_tools(lease));
    } else if (!lease->lazy && !lease->knows_of_change &&
               !cJSON_Compare(lease->pinned, latest_tools(lease), true)) {
        lease->knows_of_change = true;
        say(lease, "info", "has changed its tools; this session keeps the old ones until it is opened again");
    }
    if (!lease->pinned && !lease->lazy && !server->problem.kind)
        warn_once(lease, "is not ready; its tools will join a later turn");
}

void mcp_leases_pin(struct mcp_leases *leases) {
    vec_each (lease, leases)
        pin(*lease);
}

struct mcp_lease *mcp_leases_find(const struct mcp_leases *leases, struct str name) {
    vec_each (lease, leases)
        if (str_is(name, (*lease)->subscription.server->name))
            return *lease;
    return NULL;
}

static void free_all(struct mcp_leases *leases) {
    vec_each (lease, leases) {
        mcp_unsubscribe(&(*lease)->subscription);
        cJSON_Delete((*lease)->entry);
        cJSON_Delete((*lease)->pinned);
        buf_release(&(*lease)->told);
        free(*lease);
    }
    vec_release(leases);
}

/* What the session knows of a server is handed on for as long as it is the same server. */
static struct mcp_lease *lease_new(struct mcp_leases *leases, const cJSON *setting, struct mcp_lease *old) {
    struct mcp_lease *lease =
        NEW(struct mcp_lease, .all = leases, .entry = mcp_entry_resolve(setting, leases->guard->root));
    lease->lazy = json_get_bool(lease->entry, "lazy");
    mcp_subscribe(&lease->subscription, lease->entry, leases->guard->root, on_change);
    if (old && old->subscription.server == lease->subscription.server) {
        lease->pinned = old->pinned;
        old->pinned = NULL;
        lease->knows_of_change = old->knows_of_change;
        lease->troubled = old->troubled;
    }
    return lease;
}

void mcp_leases_update(struct mcp_leases *leases, const struct guard *guard, const char *session) {
    const cJSON *settings = json_get(guard->settings->values, "mcp");
    AUTO_STRINGS(names);
    json_each (setting, settings)
        if (!json_get_bool(setting, "disabled") &&
            !rules_find_name(json_get(guard->settings->values, "deny"), "server:", setting->string))
            strings_add(&names, setting->string);
    strings_sort(&names);
    struct mcp_leases old = {.items = leases->items, .len = leases->len};
    free(leases->session);
    *leases = (struct mcp_leases){.guard = guard, .session = xstrdup(session), .host = leases->host};
    vec_each (name, &names) {
        struct mcp_lease *lease =
            lease_new(leases, json_get(settings, *name), mcp_leases_find(&old, str_of(*name)));
        lease->stem = mcp_name_stem(*name, &names);
        vec_push(leases, lease);
    }
    free_all(&old);
}

void mcp_leases_release(struct mcp_leases *leases) {
    timer_stop(&leases->timer);
    free_all(leases);
    free(leases->session);
    *leases = (struct mcp_leases){0};
}
