/* What the editor can ask of `serve`; doc/protocol.md has the parameters and results. */
#pragma once

#include "host/session_file.h"
#include "io/stdio_peer.h"
#include "session/task.h"

struct editor {
    struct stdio_peer peer;
    VEC(struct buffer *) buffers;
};

struct buffer {
    struct host host;
    struct editor *editor;
    int64_t number;
    struct session *session; /* NULL once it is closed */
    int holders;             /* the editor's list, and each request that is running */

    struct rpc *rpc; /* where its user is; NULL while there is none */
    VEC(struct asked *) asked;
    struct buf unsent; /* appended text that waits for the end of `frame` */
    struct timer *frame;

    bool outlives;             /* the running turn is to go on when it closes */
    struct detached *detached; /* it has closed, and the turn goes on, into the host's file */
    struct strings turns;      /* the ids of those that the last send began */
    bool has_socket;           /* a detached turn was writing its file when we last looked */
    struct link *link;         /* between a detached turn and the editor that follows it */
};

/* NULL if it is not open. */
struct buffer *editor_find(const struct editor *editor, int64_t number);
/* Stops what runs in it. From then on it shows nothing, and can answer no question. */
void buffer_close(struct buffer *buffer);
/* Its user is now at `rpc`, or nowhere. Questions for the user move along; no other gets an answer. */
void buffer_redirect(struct buffer *buffer, struct rpc *rpc);

/* Answers the editor on standard input and output, for as long as the loop runs. */
void methods_serve(void);

/* One request or notification. Each runs on a fiber of its own, so a method may wait. */
struct exchange {
    struct editor *editor;
    cJSON *params;
    struct buffer *buffer; /* held; NULL unless the method is about a session */
    bool closes;           /* the buffer closes when the method has ended */
    struct error error;    /* if a method sets it, that is the answer */
};

/* The parameter, or "" or 0 if it is missing. */
const char *exchange_string(const struct exchange *exchange, const char *key);
size_t exchange_count(const struct exchange *exchange, const char *key);
/* Gives `session` the document of the parameters, and drops its text, which is under `text_key`, from those.
 */
bool exchange_load(struct exchange *exchange, struct session *session, const char *text_key,
                   struct error *err);

/* It has one of the four functions. The first three return the result, which may be NULL. */
struct method {
    const char *name;
    cJSON *(*answer)(struct exchange *exchange);
    cJSON *(*answer_in)(const struct guard *project); /* the one at `cwd` */
    /* After a wait the session may be gone; `buffer` then has none. */
    cJSON *(*answer_for)(struct exchange *exchange, struct session *session);
    /* Refused while another task runs. The session has the document, and the result is the task's outcome. */
    void (*run)(struct exchange *exchange, struct task *task);
};

/* Each is ended by a NULL name. */
extern const struct method session_methods[], catalog_methods[], draft_methods[], review_methods[],
    task_methods[], saved_methods[];

/* A turn that outlives its buffer */

/* The method that asks for that. */
cJSON *detach_request(struct exchange *exchange, struct session *session);
/* When the buffer closes. Returns whether its turn goes on; the buffer then closes again at the end. */
bool detach_take_over(struct buffer *buffer);
/* Sees each event of the buffer's session. Returns whether its user should. */
bool detach_observe(struct buffer *buffer, const char *event, const cJSON *params);
/* Follows the detached turn that runs on the buffer's file, in any process, if there is one. */
void detach_visit(struct buffer *buffer);
/* Passes a notification on to that turn. Returns whether there is one. */
bool detach_forward(struct buffer *buffer, const char *method, const cJSON *params);
void detach_unlink(struct buffer *buffer);
