/* TCP on plain descriptors, which may belong to a sandbox's loopback as well as to the host's. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

/* A port of 127.0.0.1, or of ::1. */
struct port {
    uint16_t number;
    bool ipv6;
};

/* `fd` is the callee's. */
typedef void accept_fn(void *ctx, int fd);

/* Takes `fd`, a new socket or -1. Port 0 stands for any, and is filled in. NULL if the port is taken. */
struct port_listener *port_listen(int fd, struct port *port, accept_fn *on_accept, void *ctx);
/* Sets it to NULL, which it may be already. */
void port_unlisten(struct port_listener **listener);

/* Takes `fd` likewise, and returns it, connected or on its way; or -1. */
int port_connect(int fd, struct port port);

/* One of the two sockets of a relay. */
struct relay_side {
    int fd;
    struct http_tls *tls; /* NULL, or what reads and writes it, if it is `other`; taken too */
    struct str greeting;  /* goes to it before what the other side sends */
    bool bounded;         /* the relay ends if it sends more than `budget` bytes */
    uint64_t budget;
};

struct relays {
    struct relay **items;
    size_t len, cap;
};

/* Takes both sockets, and copies between them until both have ended. Either may be -1, which ends the other.
 */
void relay_start(struct relays *relays, struct relay_side one, struct relay_side other);
void relays_close(struct relays *relays);
