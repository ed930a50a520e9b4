/* One request, through all that can happen to it: the server's start, progress, requests for input, a session
 * that has expired. It is sent again only when the server has said that it did not run. */
#pragma once

#include "mcp/lease.h"

struct mcp_reply {
    cJSON *result; /* NULL after an error */
    struct error error;
};

struct mcp_request_options {
    const struct mcp_lease *lease; /* must outlive the request */
    struct host *host;             /* is asked for input */
    const char *method; /* static; NULL only waits for the server to be ready, and gives its listing */
    cJSON *params;      /* taken */
    void (*on_progress)(void *ctx, struct str line); /* may be NULL */
    void *ctx;
};

/* The calling fiber must then wait (io/fiber.h), and is passed the reply, which lasts until its next wait.
 * The handle is invalid from then on. */
struct mcp_request *mcp_request_start(const struct mcp_request_options *options);
/* Safe to repeat until then. */
void mcp_request_cancel(void *request);
