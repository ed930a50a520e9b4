/* One conversation as the backend holds it between sends: a workspace, with a text and a model. The text
 * comes anew with each send; what lasts is the workspace and the user's choices. */
#pragma once

#include "call/tool.h"
#include "document/snapshot.h"
#include "host/transcript.h"
#include "provider/completion.h"

struct session {
    struct workspace workspace;
    struct transcript transcript;
    struct snapshot snapshot;
    char *path;
    char *user_cwd;              /* where the user is now */
    cJSON *editor;               /* the protocol's: the cursor, and what was pasted. NULL without one */
    const struct tool *subagent; /* offered beside the others; may be NULL */
    /* What the user chose for this process, above the files: `model`, `approval` and other keys of the
     * settings. */
    cJSON *choices;
    bool dry; /* it only works out requests: nothing is written, and no model is called */

    /* From the last session_configure(): */
    cJSON *frontmatter;
    struct model *model;

    struct task *task; /* what is running */
    struct branches *branches;
    VEC(struct aside *) asides;
    struct usage turn_usage;     /* since the running turn began */
    struct usage unsaved_usage;  /* not yet added to the total in the store */
    bool only_reading;           /* the running turn's message asks for that */
    bool has_started;            /* its SessionStart hooks have run */
    struct strings due_commands; /* of the templates in that message */
    bool closed;

    char *brief;         /* of a subagent: added to its system prompt */
    cJSON *brief_limits; /* likewise; an array */
    VEC(struct session *) children;
};

static inline struct session *session_of(struct workspace *workspace) {
    return CONTAINER_OF(workspace, struct session, workspace);
}

/* The one in which the user answers: itself, or a subagent's parent. */
static inline struct session *session_top(struct session *session) {
    return session_of(workspace_top(&session->workspace));
}

/* `host` must stay valid until session_close(), and then until a running task has reported. */
struct session *session_new(struct host *host, const struct tool *subagent, bool dry);
/* Stops its task. Frees it, at once or when that ends. */
void session_close(struct session *session);

/* Takes the session's place and text as they are now. No task may be running. */
bool session_load(struct session *session, const char *path, const char *cwd, struct str text,
                  struct error *err);
/* Reads the frontmatter and the settings, and chooses the mode, store and tools. Writes nothing. */
bool session_configure(struct session *session, struct error *err);
/* The same for a text that is only looked at: a session that has a place keeps it, and so keeps its jobs. */
bool session_refresh(struct session *session, struct error *err);
/* The last part of those, for when more is known of the MCP servers. */
void session_choose_tools(struct session *session);
/* Fills `set` with the tools that a text with this frontmatter is offered. */
void session_list_tools(struct session *session, const cJSON *frontmatter, struct toolset *set);
/* The step after that, which only what calls a model needs. */
bool session_choose_model(struct session *session, struct error *err);
/* What comes before that: model_discover(). It waits, and meanwhile an idle session may be closed. */
void session_discover_model(const struct session *session);
/* Holds from now on, also for calls that are waiting. */
void session_choose_mode(struct session *session, enum approval_mode mode);
void session_limit_to_reading(struct session *session, bool limited);

/* The text as it is now, parsed. It is valid until the next call, which is cheap if nothing changed. */
const struct snapshot *session_parse(struct session *session);
/* The index of the block that holds `line` or is the last before it; SIZE_MAX if there is none. */
size_t session_block_at(struct session *session, size_t line);
/* The blocks in a range of lines, {first, last}. */
struct stretch session_stretch(struct session *session, const cJSON *range);
/* Adds the ids of all the turns in the text. */
void session_turns(struct session *session, struct strings *ids);
/* Appends a region of prose. */
void session_add_region(struct session *session, const char *kind, const char *text);
/* Puts `text` in place of `old`, a piece of the last parse. */
void session_replace(struct session *session, struct str old, struct str text);
/* The same for the blocks [from, to), with the blank lines before them. */
void session_replace_blocks(struct session *session, size_t from, size_t to, struct str text);
/* The request for the last session_parse(). */
struct request session_request(const struct session *session);

/* The protocol's `state`, less the activity; `setup` is why no turn can start, or NULL. The caller frees it.
 */
cJSON *session_state(const struct session *session, const struct error *setup);
/* Tells the host those members of it. Takes `state`. */
void session_tell(const struct session *session, cJSON *state);
void session_tell_activity(const struct session *session, const char *activity);
void session_tell_mode(const struct session *session);

/* A path for a new session, which the caller frees. Its name is the id that the session will get. */
char *session_new_path(const struct settings *settings);
/* That id, which the caller frees. */
char *session_id_of(const char *new_path);
