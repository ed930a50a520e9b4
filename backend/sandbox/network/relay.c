#include "sandbox/network/relay.h"

#include "base/file.h"
#include "io/http.h"
#include "io/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 256 << 10,
    CHUNKS_AT_ONCE = 4,
    MAX_DESCRIPTORS = 10240 /* the most that macOS takes */
};

struct port_listener {
    uv_poll_t poll;
    int fd;
    accept_fn *on_accept;
    void *ctx;
};

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

static socklen_t address_of(struct port port, union address *address) {
    if (port.ipv6)
        uv_ip6_addr("::1", port.number, &address->ipv6);
    else
        uv_ip4_addr("127.0.0.1", port.number, &address->ipv4);
    return port.ipv6 ? sizeof address->ipv6 : sizeof address->ipv4;
}

/* Descriptors are given out lowest first, so a high one means that commands would soon leave us none. The
 * usual limit, 256 on a Mac, is too low for a package manager. We raise it only on need, as our children
 * inherit it. */
static bool is_affordable(int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)fd < limit.rlim_cur / 2)
        return true;
    limit.rlim_cur = LESSER(limit.rlim_max, GREATER(limit.rlim_cur, (rlim_t)MAX_DESCRIPTORS));
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2;
}

static void on_connection(uv_poll_t *poll, int status, int events) {
    const struct port_listener *listener = (struct port_listener *)poll;
    int fd = accept(listener->fd, NULL, NULL);
    if (fd >= 0 && is_affordable(fd) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
        listener->on_accept(listener->ctx, fd);
    else
        file_close(&fd);
}

struct port_listener *port_listen(int fd, struct port *port, accept_fn *on_accept, void *ctx) {
    union address address;
    socklen_t len = address_of(*port, &address);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &len) < 0) {
        file_close(&fd);
        return NULL;
    }
    port->number = ntohs(address.ipv4.sin_port);
    struct port_listener *listener = NEW(struct port_listener, .fd = fd, .on_accept = on_accept, .ctx = ctx);
    uv_poll_init_socket(uv_default_loop(), &listener->poll, fd);
    uv_poll_start(&listener->poll, UV_READABLE, on_connection);
    return listener;
}

void port_unlisten(struct port_listener **listener) {
    if (!*listener)
        return;
    handle_discard(&(*listener)->poll);
    close((*listener)->fd);
    *listener = NULL;
}

int port_connect(int fd, struct port port) {
    union address address;
    socklen_t len = address_of(port, &address);
    if (fd >= 0 &&
        (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || (connect(fd, &address.any, len) < 0 && errno != EINPROGRESS)))
        file_close(&fd);
    return fd;
}

/* Relays. A side is read only while the other has nothing unsent, so a slow reader slows the writer. */

struct end {
    uv_poll_t poll;
    struct relay_side side;
    struct buf unsent;
    int awaited;
    bool silent; /* it will send no more */
    bool shut;   /* it will get no more */
};

struct relay {
    struct relays *owner;
    struct end *ends[2];
};

static void relay_close(struct relay *relay) {
    for (int i = 0; i < 2; i++) {
        handle_discard(&relay->ends[i]->poll);
        close(relay->ends[i]->side.fd);
        http_tls_close(relay->ends[i]->side.tls);
        buf_release(&relay->ends[i]->unsent);
    }
    vec_remove_item(relay->owner, relay);
    free(relay);
}

/* Keeps what the socket does not take. */
static void send_to(struct end *to, struct end *from, struct str bytes) {
    ssize_t count =
        to->side.tls ? http_tls_write(to->side.tls, bytes) : write(to->side.fd, bytes.data, bytes.len);
    if (count < 0 && errno != EAGAIN)
        from->silent = true;
    else
        buf_add(&to->unsent, str_from(bytes, (size_t)GREATER(count, 0)));
}

/* Copies until a socket would block, or it is another's turn. Returns whether `from` kept to its budget. */
static bool pump(struct end *to, struct end *from) {
    static char chunk[CHUNK_BYTES];
    AUTO_BUF(earlier);
    buf_move(&earlier, &to->unsent);
    if (earlier.len)
        send_to(to, from, buf_str(&earlier));
    for (int i = 1; !from->silent && !to->unsent.len; i++) {
        ssize_t count = from->side.tls ? http_tls_read(from->side.tls, chunk, sizeof chunk)
                                       : read(from->side.fd, chunk, sizeof chunk);
        from->silent = count == 0 || (count < 0 && errno != EAGAIN);
        if (count <= 0)
            break;
        if (from->side.bounded && (uint64_t)count > from->side.budget)
            return false;
        from->side.budget -= (uint64_t)count;
        if (i < CHUNKS_AT_ONCE)
            send_to(to, from, (struct str){chunk, (size_t)count});
        else
            buf_add(&to->unsent, (struct str){chunk, (size_t)count});
    }
    if (from->silent && !to->unsent.len && !to->shut) {
        shutdown(to->side.fd, SHUT_WR);
        to->shut = true;
    }
    return true;
}

static void on_ready(uv_poll_t *poll, int status, int events);

/* After an error, reading and writing find out which it was. */
static void advance(struct relay *relay) {
    struct end **ends = relay->ends;
    if (!pump(ends[0], ends[1]) || !pump(ends[1], ends[0]) || (ends[0]->shut && ends[1]->shut)) {
        relay_close(relay);
        return;
    }
    for (int i = 0; i < 2; i++) {
        bool reads = !ends[i]->silent && !ends[!i]->unsent.len;
        int events = (reads ? UV_READABLE : 0) | (ends[i]->unsent.len ? UV_WRITABLE : 0);
        if (events != ends[i]->awaited || !uv_is_active((uv_handle_t *)&ends[i]->poll))
            uv_poll_start(&ends[i]->poll, events, on_ready);
        ends[i]->awaited = events;
    }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    advance(poll->data);
}

void relay_start(struct relays *relays, struct relay_side one, struct relay_side other) {
    if (one.fd < 0 || other.fd < 0) {
        file_close(&one.fd);
        file_close(&other.fd);
        http_tls_close(other.tls);
        return;
    }
    struct relay *relay = NEW(struct relay, .owner = relays);
    for (int i = 0; i < 2; i++) {
        struct end *end = relay->ends[i] = NEW(struct end, .side = i ? other : one);
        buf_add(&end->unsent, end->side.greeting);
        setsockopt(end->side.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        uv_poll_init_socket(uv_default_loop(), &end->poll, end->side.fd);
        end->poll.data = relay;
    }
    vec_push(relays, relay);
    advance(relay);
}

void relays_close(struct relays *relays) {
    while (relays->len)
        relay_close(relays->items[0]);
    vec_release(relays);
}
