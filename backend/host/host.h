/* Where a session is shown: a Neovim buffer under `serve`, a file and a terminal under `run`.
 * doc/protocol.md lists the events and the questions. */
#pragma once

#include "base/json.h"

enum {
    HOST_FRAME_MS = 66 /* no host shows streamed text more often: 15 frames a second read as smooth */
};

/* Whole lines, without their last newline. */
struct host_edit {
    size_t row;        /* of the first line of `old`, from 0 */
    size_t rows_after; /* lines that follow `old` */
    struct str old, new;
};

struct host;
struct question;

struct host_ops {
    /* These two are not used while the host has a `file`. */
    void (*append)(struct host *host, struct str text);
    /* The host ignores it if the user has changed those lines meanwhile. */
    void (*replace)(struct host *host, const struct host_edit *edit);
    /* These two take `params`. A question is owed one host_answer(), now or later, unless it is withdrawn. */
    void (*tell)(struct host *host, const char *event, cJSON *params);
    void (*ask)(struct host *host, struct question *question, const char *topic, cJSON *params);
    void (*withdraw)(struct host *host, struct question *question);
    /* Optional, for a host that does not show the document: the reply as it arrives, unescaped. */
    void (*show_prose)(struct host *host, struct str text);
};

struct host {
    const struct host_ops *ops;
    struct session_file *file; /* if set, it gets the text, and answers the question `save` */
};

/* Takes `params`, an object. */
void host_tell(struct host *host, const char *event, cJSON *params);
/* `level` is "info" or "warn". */
void host_notice(struct host *host, const char *level, const char *text);
void host_warn(struct host *host, const char *format, ...) PRINTF(2);

/* `answer` is borrowed; it is NULL if this host cannot answer such a question. */
typedef void host_answer_fn(void *ctx, const cJSON *answer);

/* Takes `params`, an object or NULL. on_answer runs once, never before this returns, unless the question is
 * withdrawn. Until then `*slot` holds the question; afterwards, NULL. */
void host_ask(struct host *host, struct question **slot, const char *topic, cJSON *params,
              host_answer_fn *on_answer, void *ctx);
/* The same for a question that the host answers at once. It waits (io/fiber.h), and the answer lasts until
 * the next wait. */
const cJSON *host_await(struct host *host, const char *topic, cJSON *params);
/* Returns whether `*slot` held a question. */
bool host_withdraw(struct question **slot);

/* For hosts. Takes `answer`. */
void host_answer(struct question *question, cJSON *answer);
/* Leaves the question to `host`. Takes `params`. */
void host_pass_on(struct host *host, struct question *question, const char *topic, cJSON *params);
