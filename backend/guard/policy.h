/* The one place that decides whether something may happen. */
#pragma once

#include "config/settings.h"
#include "guard/hosts.h"
#include "guard/original.h"

/* From the narrowest to the widest. */
enum approval_mode {
    MODE_READ_ONLY,
    MODE_ASK,
    MODE_AUTO,
    MODE_FULL
};

const char *approval_mode_name(enum approval_mode mode);
bool approval_mode_parse(const char *name, enum approval_mode *mode, struct error *err);

/* Where, and under which rules, a session acts. All is borrowed, and paths are resolved. project_guard()
 * makes one. */
struct guard {
    const char *root;                /* the project */
    const char *cwd;                 /* within it; relative paths start here */
    const char *readable;            /* the one folder of our store that the model may read; may be NULL */
    const char *session;             /* the file of the running turn, which no tool may write; may be NULL */
    const struct strings *dropped;   /* files that the user gave, which are open unless secret; may be NULL */
    const struct original *original; /* NULL unless `root` is a private copy */
    const struct settings *settings;
    const struct places *places;
    const struct strings *secret_values;
    /* May be NULL. What an agent or skill adds to the settings: an array of {tools?, only?, deny?, ask?},
     * each a list of rules. */
    const cJSON *limits;
    enum approval_mode mode;
};

enum effect {
    EFFECT_NONE,     /* touches only the session itself */
    EFFECT_READ,     /* target: a resolved file or folder */
    EFFECT_WRITE,    /* target: a resolved file */
    EFFECT_RUN,      /* target: a shell command */
    EFFECT_FETCH,    /* target: a host name */
    EFFECT_CONNECT,  /* by a sandboxed command; it has `to` and no target */
    EFFECT_SEARCH,   /* with the engine that the user set up; target: the query */
    EFFECT_EXTERNAL, /* a tool of an MCP server or the editor; target: its arguments */
};

enum access {
    ACCESS_SANDBOX,
    ACCESS_NETWORK,
    ACCESS_HOST
};

struct action {
    enum effect effect;
    const char *tool;
    char *alias;        /* owned; may be NULL; what Claude Code calls an MCP tool: mcp__server__tool */
    char *target;       /* owned */
    enum access access; /* of a command */
    char *secret;       /* owned; may be NULL; a hidden file that a command is to read */
    bool read_only;     /* an external tool says that it changes nothing */
    char *no_sandbox; /* owned; why a command will run unconfined, so that it takes a `host:` rule; or NULL */
    const struct destination *to;
    const struct strings *granted; /* for a connection: rules that hold through the session */
    /* Owned; may be NULL. A reason to ask that only the tool knows. No `allow` rule lifts it. */
    char *caution;
    char *url; /* owned; all of what a fetch asks for */
    /* Owned; may be NULL. A yes holds, through the session, for all actions of the same scope. */
    char *scope;
};

void action_release(struct action *action);

enum decision {
    DECISION_ALLOW,
    DECISION_ASK,
    DECISION_REFUSE
};

struct verdict {
    enum decision decision;
    bool by_rule;         /* an `ask` rule applies, which no earlier yes lifts */
    struct buf reason;    /* why it asks or refuses, for the user and the model */
    struct strings rules; /* the `allow` rules that "Always" would add; none if it is not on offer */
};

/* Starts `verdict` afresh. */
void policy_decide(const struct guard *guard, const struct action *action, struct verdict *verdict);
void verdict_release(struct verdict *verdict);
/* Whether the resolved `path` may be read without asking. */
bool policy_may_read(const struct guard *guard, const char *path);
