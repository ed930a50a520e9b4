#include "sandbox/network/proxy.h"

#include "base/file.h"
#include "io/http.h"
#include "io/stream.h"

#include <errno.h>
#include <unistd.h>

enum {
    MAX_HEAD_BYTES = 64 << 10
};

struct client {
    uv_poll_t poll;
    struct proxy *proxy; /* NULL once that is closed */
    int fd;
    bool direct, waiting;
    struct buf received; /* once the head is parsed, what followed it */
    struct proxy_request request;
    struct http *dial;
};

/* Below the ports that systems hand out by themselves. */
int proxy_first_port(void) {
    return 31000 + PROXY_PORTS * (getpid() % 50);
}

/* Requests. */

static bool add_header(struct proxy_request *request, struct str line) {
    struct str value = line, name = {0};
    str_next(&value, ':', &name);
    AUTO_FREE char *lower = str_dup_lower(name);
    if (name.len == line.len || !name.len || strpbrk(lower, " \t"))
        return false;
    if (streq(lower, "content-length")) {
        AUTO_FREE char *digits = str_dup(str_trim(value));
        if (strcasestr(buf_cstr(&request->headers), "\ncontent-length:") ||
            digits[strspn(digits, "0123456789")])
            return false;
        request->body_bytes = strtoull(digits, NULL, 10);
    }
    request->chunked |= streq(lower, "transfer-encoding");
    if (!streq(lower, "connection") && !text_starts(lower, "proxy-"))
        buf_addf(&request->headers, "%.*s\r\n", STR_ARGS(line));
    return true;
}

bool proxy_request_parse(struct proxy_request *request, struct str head) {
    struct str line = {0}, method = {0}, target = {0};
    if (str_count(head, '\0') || str_count(head, '\r') != str_count(head, '\n') ||
        !str_next(&head, '\n', &line) || !str_ends(line, "\r") || !str_next(&line, ' ', &method) ||
        !str_next(&line, ' ', &target) || !str_starts(line, "HTTP/1."))
        return false;
    request->method = str_dup(method);
    request->tunnel = str_is(method, "CONNECT");
    if (!request->tunnel && !str_skip(&target, "http://"))
        return false;
    AUTO_FREE char *rest = str_dup(target);
    size_t host_len = strcspn(rest, "/?");
    request->path = xformat("%s%s", rest[host_len] == '/' ? "" : "/", rest + host_len);
    buf_adds(&request->headers, "\r\n");
    while (str_next(&head, '\n', &line))
        if (!str_ends(line, "\r") || !add_header(request, str_trim_end(line)))
            return false;
    return destination_parse(&request->to, str_upto(target, host_len), request->tunnel ? 443 : 80);
}

void proxy_request_release(struct proxy_request *request) {
    free(request->to.host);
    free(request->method);
    free(request->path);
    buf_release(&request->headers);
}

/* Clients. */

static void client_free(struct client *client) {
    if (client->proxy)
        vec_remove_item(&client->proxy->clients, client);
    handle_discard(&client->poll);
    file_close(&client->fd);
    buf_release(&client->received);
    proxy_request_release(&client->request);
}

static void turn_away(struct client *client, const char *status, const char *why) {
    AUTO_BUF(response);
    buf_addf(
        &response,
        "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s\n",
        status, strlen(why) + 1, why);
    if (!client->direct)
        file_write_fd(client->fd, buf_str(&response));
    client_free(client);
}

/* One request a connection, and nothing past its body: the user's own proxy would take a second one to any
 * host. */
static void pass_request_on(struct client *client, const struct http_response *dialled,
                            struct relay_side *near, struct buf *sent) {
    const struct proxy_request *request = &client->request;
    buf_addf(sent, "%s ", request->method);
    if (dialled->proxy_headers)
        buf_addf(sent, "http://%s:%d", request->to.host, request->to.port);
    buf_addf(sent, "%s HTTP/1.1%s%sConnection: close\r\n\r\n", request->path, buf_cstr(&request->headers),
             dialled->proxy_headers ? dialled->proxy_headers : "");
    if (request->chunked)
        return;
    buf_set_len(&client->received, LESSER(client->received.len, request->body_bytes));
    near->bounded = true;
    near->budget = request->body_bytes - client->received.len;
}

static void connect_client(struct client *client, struct http_response *dialled) {
    struct relay_side near = {.fd = client->fd};
    AUTO_BUF(sent);
    if (!client->request.tunnel)
        pass_request_on(client, dialled, &near, &sent);
    else if (!client->direct)
        near.greeting = str_of("HTTP/1.1 200 Connection established\r\n\r\n");
    buf_add(&sent, buf_str(&client->received));
    struct relays *relays = client->proxy->relays;
    client->fd = -1;
    client_free(client);
    relay_start(relays, near, (struct relay_side){dialled->socket, dialled->tls, .greeting = buf_str(&sent)});
    dialled->socket = -1;
    dialled->tls = NULL;
}

static void consider(struct client *client);

static void on_dialled(void *ctx, struct http_response *response) {
    struct client *client = ctx;
    struct proxy *proxy = client->proxy;
    struct proxy_request *request = &client->request;
    client->dial = NULL;
    if (!proxy) {
        client_free(client);
        return;
    }
    if (response->refused_address) {
        request->to.is_private = true;
        consider(client);
        return;
    }
    const char *failure = response->error.kind ? response->error.message : NULL;
    proxy->on_dialled(proxy->ctx, &request->to, response->address, failure);
    if (failure)
        turn_away(client, "502 Bad Gateway", failure);
    else
        connect_client(client, response);
}

static void consider(struct client *client) {
    const struct destination *to = &client->request.to;
    AUTO_BUF(why);
    enum decision decision = client->proxy->judge(client->proxy->ctx, to, &why);
    client->waiting = decision == DECISION_ASK;
    if (decision == DECISION_REFUSE)
        turn_away(client, "403 Refused by the sandbox", buf_cstr(&why));
    if (decision != DECISION_ALLOW)
        return;
    AUTO_FREE char *url = xformat("http://%s:%d", to->host, to->port);
    /* We cannot tell where a chunked body ends, so the user's proxy must not read it: see pass_request_on().
     */
    bool tunnel = client->request.tunnel || client->request.chunked;
    client->dial = http_start(&(struct http_options){.url = url,
                                                     .dial = tunnel ? DIAL_TUNNEL : DIAL_PLAIN,
                                                     .public_only = !to->is_private,
                                                     .on_done = on_dialled,
                                                     .ctx = client});
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    struct client *client = (struct client *)poll;
    struct buf *received = &client->received;
    ssize_t count = read(client->fd, buf_reserve(received, MAX_HEAD_BYTES), MAX_HEAD_BYTES);
    buf_set_len(received, received->len + (size_t)GREATER(count, 0));
    const char *blank = str_find(buf_str(received), str_of("\r\n\r\n"));
    if (!blank && received->len < MAX_HEAD_BYTES && (count > 0 || (count < 0 && errno == EAGAIN)))
        return;
    uv_poll_stop(poll);
    if (!blank || !proxy_request_parse(&client->request, str_between(received->data, blank + 2))) {
        turn_away(client, "400 Bad Request",
                  "The sandbox's proxy takes CONNECT, or a request for an http:// URL.");
        return;
    }
    buf_splice(received, 0, (size_t)(blank + 4 - received->data), (struct str){0});
    consider(client);
}

static struct client *client_new(struct proxy *proxy, int fd) {
    struct client *client = NEW(struct client, .proxy = proxy, .fd = fd);
    uv_poll_init_socket(uv_default_loop(), &client->poll, fd);
    vec_push(&proxy->clients, client);
    return client;
}

void proxy_accept(void *ctx, int fd) {
    uv_poll_start(&client_new(ctx, fd)->poll, UV_READABLE, on_readable);
}

void proxy_accept_direct(struct proxy *proxy, int fd, const struct destination *to) {
    struct client *client = client_new(proxy, fd);
    client->direct = client->request.tunnel = true;
    client->request.to = (struct destination){xstrdup(to->host), to->port, to->is_private};
    consider(client);
}

bool proxy_is_waiting(struct proxy *proxy) {
    bool any = false;
    for (size_t i = proxy->clients.len; i-- > 0;) {
        struct client *client = proxy->clients.items[i];
        if (client->waiting && !client->direct && recv(client->fd, &(char){0}, 1, MSG_PEEK) == 0)
            client_free(client);
        else
            any |= client->waiting;
    }
    return any;
}

void proxy_reconsider(struct proxy *proxy) {
    for (size_t i = proxy_is_waiting(proxy) ? proxy->clients.len : 0; i-- > 0;)
        if (proxy->clients.items[i]->waiting)
            consider(proxy->clients.items[i]);
}

void proxy_close(struct proxy *proxy) {
    vec_each (client, &proxy->clients) {
        (*client)->proxy = NULL;
        if ((*client)->dial)
            http_cancel((*client)->dial);
        else
            client_free(*client);
    }
    vec_release(&proxy->clients);
}
