/* The tools that one turn offers. */
#pragma once

#include "base/json.h"

struct offer {
    const struct tool *tool;
    const cJSON *definition; /* {name, description, parameters} */
    size_t bytes;            /* of the definition as JSON */
    bool checks_own_args;    /* its schema is not ours, so the dispatcher leaves it alone */
    bool gateway;            /* it also takes the calls of names that start with its own and an underscore */
};

/* What the hooks of one event said, together. */
struct hook_verdict {
    struct buf blocked; /* why; empty if none blocks */
    struct buf doubt; /* why the user should decide: a hook asks for that, or one that guards could not run */
    struct buf context; /* for the model */
    bool ends_turn;     /* with `blocked` */
};

#define AUTO_HOOK_VERDICT AUTO(hook_verdict_release) struct hook_verdict

static inline void hook_verdict_release(struct hook_verdict *verdict) {
    buf_release(&verdict->blocked);
    buf_release(&verdict->doubt);
    buf_release(&verdict->context);
}

struct call;

struct toolset {
    /* May be NULL. See hooks_run_for_call(). */
    struct hook_verdict (*hooks)(const struct call *call, bool has_run);
    VEC(struct offer) offers;
    cJSON *definitions; /* the array that goes into requests */
};

/* Makes `set`, which may be all zeros, an empty one. */
void toolset_reset(struct toolset *set);
/* Adds a tool of ours, as data/tools/NAME.json describes it. */
void toolset_add(struct toolset *set, const struct tool *tool);
/* Adds a tool that is defined elsewhere. Takes `definition`. */
void toolset_add_foreign(struct toolset *set, const struct tool *tool, cJSON *definition);
/* Keeps only the tools that match a pattern in `patterns`, a list or a string of them, in which `*` is any
 * characters. NULL keeps all. */
void toolset_narrow(struct toolset *set, const cJSON *patterns);
/* How long the definitions are in a request. */
size_t toolset_bytes(const struct toolset *set);
/* Whether `name` is that of the gateway, or one that it takes the calls of. */
bool toolset_is_behind(const char *name, const char *gateway);
/* NULL if it is not offered. */
const struct offer *toolset_find(const struct toolset *set, const char *name);
void toolset_release(struct toolset *set);

/* Checks arguments against the part of JSON Schema that our own tools use. Mends in place the slips that have
 * one meaning: a null member, or a number, boolean or array sent as a string. Anything else is an error that
 * the model can act on. */
bool schema_fit(const cJSON *schema, cJSON *args, struct error *err);
/* For a tool that checks its own arguments: only reads those that hold JSON as text in place of another type.
 */
void schema_mend(const cJSON *schema, cJSON *args);
