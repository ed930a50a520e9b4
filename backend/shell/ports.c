#include "shell/command.h"

enum {
    MAX_ANNOUNCED_URLS = 8
};

struct forward {
    struct shell *shell;
    struct executor *loopback; /* where it listens */
    struct port port;          /* as wanted */
    uint16_t actual;
    struct port_listener *listener; /* NULL if the port is taken */
    bool wanted;
    /* It leads to the same port of a job, or else of the user's `service`. */
    struct executor *job_loopback;
    bool job_ipv6;
    char *service;
};

static void on_accept(void *ctx, int fd) {
    struct forward *forward = ctx;
    struct shell *shell = forward->shell;
    if (!forward->service) {
        struct port port = {forward->port.number, forward->job_ipv6};
        int far = port_connect(loopback_socket(forward->job_loopback, port.ipv6), port);
        relay_start(&shell->relays, (struct relay_side){.fd = fd}, (struct relay_side){.fd = far});
        return;
    }
    struct proxy *latest = NULL; /* that of the likeliest of the commands that share this listener */
    vec_each (c, &shell->commands)
        if ((*c)->ports.loopback == forward->loopback)
            latest = &(*c)->connections.proxy;
    proxy_accept_direct(latest, fd, &(struct destination){forward->service, forward->port.number, true});
}

static struct forward *find(const struct shell *shell, const struct executor *loopback, struct port port) {
    vec_each (each, &shell->forwards)
        if ((*each)->loopback == loopback && (*each)->port.number == port.number &&
            (*each)->port.ipv6 == port.ipv6)
            return *each;
    return NULL;
}

static bool is_trusted(const struct shell *shell, struct port port) {
    AUTO(destinations_release) struct destinations trusted = {0};
    hosts_add_trusted(&trusted, shell->workspace->guard.settings->values);
    vec_each (each, &trusted)
        if (each->port == port.number)
            return true;
    return false;
}

/* On the host, a job must not pose as a provider, nor take a login's code; it gets another port then. */
static struct forward *add_forward(struct shell *shell, struct executor *loopback, struct port port) {
    struct forward *forward = NEW(struct forward, shell, loopback, .port = port);
    if (loopback || !is_trusted(shell, port))
        forward->listener = port_listen(loopback_socket(loopback, port.ipv6), &port, on_accept, forward);
    if (!loopback && !forward->listener) {
        port.number = 0;
        forward->listener = port_listen(loopback_socket(NULL, false), &port, on_accept, forward);
    }
    forward->actual = port.number;
    vec_push(&shell->forwards, forward);
    return forward;
}

/* In a sandbox it takes both addresses, as `localhost` may be either. The first to want a port has it. */
static void want(struct shell *shell, struct executor *loopback, struct port target,
                 struct executor *job_loopback, const char *service) {
    for (int ipv6 = 0; ipv6 <= (loopback != NULL); ipv6++) {
        struct port port = {target.number, ipv6};
        struct forward *forward = find(shell, loopback, port);
        forward = forward ? forward : add_forward(shell, loopback, port);
        if (forward->wanted)
            continue;
        forward->wanted = true;
        forward->job_loopback = job_loopback;
        forward->job_ipv6 = target.ipv6;
        string_replace(&forward->service, xstrdup(service));
    }
}

/* Sandboxed commands are not led to a job that runs outside the sandbox. */
static void want_all_in(struct shell *shell, struct executor *loopback) {
    AUTO(destinations_release) struct destinations services = {0};
    if (loopback)
        hosts_add_services(&services, shell->workspace->guard.settings->values, true);
    vec_each (service, &services)
        want(shell, loopback, (struct port){.number = (uint16_t)service->port}, NULL, service->host);
    vec_each (each, &shell->commands) {
        const struct shell_command *job = *each;
        if (job->sandboxed && job->ports.loopback != loopback)
            for (size_t i = 0; i < job->ports.listening.len; i++)
                want(shell, loopback, job->ports.listening.ports[i], job->ports.loopback, NULL);
    }
}

void ports_update(struct shell *shell) {
    vec_each (forward, &shell->forwards)
        (*forward)->wanted = false;
    want_all_in(shell, NULL);
    vec_each (c, &shell->commands)
        if ((*c)->ports.loopback)
            want_all_in(shell, (*c)->ports.loopback);
    for (size_t i = shell->forwards.len; i-- > 0;) {
        struct forward *forward = shell->forwards.items[i];
        if (forward->wanted)
            continue;
        port_unlisten(&forward->listener);
        free(forward->service);
        free(forward);
        vec_remove(&shell->forwards, i);
    }
}

void ports_leave(struct shell_command *c) {
    c->ports.loopback = NULL;
    c->ports.listening.len = 0;
    ports_update(c->shell);
}

void ports_announce(struct shell_command *job, const struct listening *listening) {
    struct shell *shell = job->shell;
    job->ports.listening = *listening;
    ports_update(shell);
    for (size_t i = 0; i < listening->len && job->ports.announced.len < MAX_ANNOUNCED_URLS; i++) {
        struct port port = listening->ports[i];
        const struct forward *forward =
            job->ports.loopback ? find(shell, NULL, (struct port){.number = port.number}) : NULL;
        int actual = forward ? forward->actual : port.number;
        AUTO_BUF(text);
        buf_addf(&text, "%s listens at http://%s:%d/", job->request.job,
                 !forward && port.ipv6 ? "localhost" : "127.0.0.1", actual);
        if (actual != port.number)
            buf_addf(&text, " (for commands it is port %d, which outside the sandbox is taken or reserved)",
                     port.number);
        if (strings_has(&job->ports.announced, text.data))
            continue;
        strings_add(&job->ports.announced, text.data);
        host_notice(shell->workspace->host, "info", text.data);
        buf_add_line(&shell->news, "%s", text.data);
    }
}

struct port_listener *ports_listen(struct shell_command *c, struct port *port, accept_fn *on_accept,
                                   void *ctx) {
    struct port_listener *listener = NULL;
    for (int i = 0; !listener && i < PROXY_PORTS; i++) {
        *port = (struct port){.number = (uint16_t)(proxy_first_port() + i)};
        listener = port_listen(loopback_socket(c->ports.loopback, false), port, on_accept, ctx);
    }
    return listener;
}
