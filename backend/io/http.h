/* HTTP on libcurl, driven by the loop. It obeys the usual proxy variables, SSL_CERT_FILE and SSL_CERT_DIR,
 * and reuses connections. It never follows a redirect, so no credential can travel with one. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct http_response {
    int status;             /* 0 if no answer came */
    struct strings headers; /* read them with http_header() */
    struct buf body;        /* of a stream, what has come since it was last seen */
    bool unfinished;        /* it is a stream, and http_await_more() gives more of it */
    bool truncated;         /* the transfer was ended at `max_bytes`, which is no error */
    struct error error;     /* the transfer failed or was cancelled; no status is an error here */
    bool transient;         /* trying again may get past `error` */
    bool refused_address;   /* `error` is the work of `public_only` */
    uint64_t first_byte_ms;
    /* Of a request that only dials: */
    int socket;           /* closed after on_done, unless that takes it and leaves -1 */
    struct http_tls *tls; /* likewise; NULL unless the peer is the user's proxy, and speaks TLS */
    char *address;        /* of its peer */
    char *proxy_headers;  /* NULL unless that peer is the user's proxy, awaiting a request with these lines */
};

/* A request that only dials connects to the host and port of its http URL, and sends nothing to it. */
enum http_dial {
    DIAL_NONE,
    DIAL_PLAIN, /* for plain HTTP, which the user's proxy wants to see */
    DIAL_TUNNEL /* for any protocol, by way of the proxy for HTTPS */
};

/* It runs outside libcurl, and may start and end requests. The response is borrowed for the call, but its
 * body may be moved out. */
typedef void http_done_fn(void *ctx, struct http_response *response);

/* Everything but `ctx` is copied or used up by http_start(). */
struct http_options {
    const char *url;               /* http or https */
    const char *method;            /* NULL: POST if there is a body, else GET */
    const struct strings *headers; /* "Name: value"; may be NULL */
    struct buf *body;              /* taken, and left empty; may be NULL */
    uint64_t timeout_ms;           /* for the whole transfer; 0: none */
    uint64_t idle_timeout_ms;      /* for silence; 0: none */
    size_t max_bytes;              /* of a collected body; 0: 16 MB */
    bool public_only;              /* refuses loopback, private and link-local addresses as it connects */
    bool no_proxy;
    enum http_dial dial;
    /* Takes a new connection: when a reused one dies unanswered, libcurl sends the request again. */
    bool at_most_once;
    bool streams; /* for http_await(): a 2xx response is given as it comes, from its head on */
    http_done_fn *on_done;
    void *ctx;
};

/* on_done runs exactly once, never before this returns. The handle is invalid from then on. */
struct http *http_start(const struct http_options *options);
/* Waits (io/fiber.h) in place of on_done; the response lasts until the next wait. `*slot`, which may be NULL,
 * holds the request until it ends, and then NULL. */
struct http_response *http_await(struct http **slot, struct http_options options);
/* The on_done with which it does that. */
http_done_fn http_pass;
/* After an unfinished response, the fiber may wait for nothing but this, unless it abandons the request. */
struct http_response *http_await_more(void);
/* Brings the end, with ERROR_CANCELLED, and nothing before it. Safe to repeat until then, and on NULL. */
void http_cancel(struct http *request);
/* For a caller who has all it needs, and hears no more of it. The transfer gets a moment to end by itself,
 * which saves its connection for reuse, but does not keep the loop alive. Accepts NULL. */
void http_abandon(struct http *request);
/* Before http_await_more(): the connection is left unread for that long, once all that has come is read. To
 * wake for each word of a slow stream costs many times more than to read them. */
void http_rest(uint64_t rest_ms);
/* Connects to the server of an https URL ahead of need, sending only `HEAD /`. */
void http_warm_up(const char *url);

/* As read() and write() on the dialled socket. Read until EAGAIN before polling it, and read once in
 * on_done: until then libcurl takes the connection for idle. */
ssize_t http_tls_read(struct http_tls *tls, char *into, size_t room);
ssize_t http_tls_write(struct http_tls *tls, struct str bytes);
/* Accepts NULL. Call it before http_shutdown(). */
void http_tls_close(struct http_tls *tls);

/* The value of the first header of that name, in any letter case; or NULL. */
const char *http_header(const struct http_response *response, const char *name);
/* Adds a header to a request's, in place of any of the same name. */
void http_set_header(struct strings *headers, const char *name, const char *value);
/* How long the server asks us to wait, or -1. */
int64_t http_retry_after_ms(const struct http_response *response);

static inline bool http_is_success(const struct http_response *response) {
    return response->status / 100 == 2;
}

/* Drops idle connections, warm-ups and abandoned transfers, so that the loop can close. If requests are still
 * running, that happens when the last one ends. */
void http_shutdown(void);
