/* Where calls run: a place in a project, with its settings, guard, tools, store and log. It needs no document
 * and no model; a session adds those. */
#pragma once

#include "call/toolset.h"
#include "document/conversation.h"
#include "host/host.h"
#include "mcp/lease.h"
#include "project/project.h"
#include "prompt/instructions.h"
#include "store/store.h"

/* Start it as {host}. It must not move. */
struct workspace {
    struct host *host;
    struct project *project;
    struct settings settings; /* the project's, under the choices of whoever owns the workspace */
    char *cwd;
    struct guard guard; /* `readable` is the store's place for long output */
    struct store store;
    bool meta_is_due; /* the store's `meta` is to be saved before the next record of the log */
    struct toolset tools;
    struct strings mentioned; /* warnings and offers that are not to be repeated */
    struct strings dropped;   /* the guard's */
    struct call *parent;      /* of a subagent: the call that runs it */
    bool isolated;            /* it works in a copy, so its changes are not yet those of `parent` */
    /* May be NULL. Hears that a call now waits for approval. */
    void (*on_asking)(const struct call *call);

    /* While a turn runs: */
    const char *turn_id;
    int64_t context;              /* the model's, in tokens; 0 if unknown */
    VEC(struct dispatch *) calls; /* those under way */
    cJSON *limits;                /* the guard borrows these */
    struct visited visited;
    bool stopping;
    void (*stop_hooks)(struct workspace *workspace); /* NULL until one has run */
    const struct conversation *history;              /* up to this round */
    /* What `history` lacks so far: the `seen` attributes, and the results. */
    struct strings read_in_round, written_in_round, told_in_round;

    struct mcp_leases mcp_leases;
    struct strings approved; /* the `scope` of each action that the user said yes to */
    struct strings scrubbed; /* the files that the model has read with placeholders in them */
    char *commits;           /* the files of git's latest; NULL until an edit needs them */
    cJSON *fetched;          /* the latest long documents, by URL, for their other pages; may be NULL */
    struct shell *shell;     /* the sandbox and its jobs; NULL until first needed */
};

bool workspace_is_at(const struct workspace *workspace, const struct project *project, const char *id);
/* Takes the hold on `project`. Chooses the settings, mode, working directory and the store `id`, and writes
 * nothing. If it is not at that place already, its shell must be closed first. */
void workspace_enter(struct workspace *workspace, struct project *project, const char *id,
                     const char *user_cwd, const cJSON *choices);
/* Opens the log. `path`, the session's file, and `title` may be NULL. */
bool workspace_open_store(struct workspace *workspace, const char *path, const char *title,
                          struct error *err);
/* The `approval` of settings or frontmatter. */
enum approval_mode workspace_mode_in(const cJSON *object, enum approval_mode otherwise);
/* Shows each warning, unless it has been shown here before. */
void workspace_warn_once(struct workspace *workspace, const struct strings *warnings);
/* Adds one of the guard's `limits`, until they are cleared with NULL. Copies it. */
void workspace_limit(struct workspace *workspace, const cJSON *limits);
/* That of the session in which the user answers, and for which what they agree to holds. */
struct workspace *workspace_top(struct workspace *workspace);

/* How many bytes a result may have: `usual`, or about a quarter of a small context. A result that fills the
 * context is summarised away before the model sees it, and the model then asks for it again. */
static inline size_t workspace_room(const struct workspace *workspace, size_t usual) {
    return workspace->context > 0 ? LESSER(usual, (size_t)GREATER(workspace->context, 1024)) : usual;
}

/* Appends a record, with the turn's id, to the audit log. Takes `fields`. Returns its number, 0 on failure,
 * or -1 in a dry run. */
int64_t workspace_log(struct workspace *workspace, const char *type, cJSON *fields, struct error *err);
/* Shows the output of the call or job `id` in the live tail, without secrets. */
void workspace_show_output(const struct workspace *workspace, const char *id, struct str output);
/* Sets `history`, which now has all that earlier rounds saw. */
void workspace_set_history(struct workspace *workspace, const struct conversation *history);
void workspace_release(struct workspace *workspace);
