#include "io/http_transfer.h"

#include "base/file.h"
#include "base/hash.h"
#include "io/authorities.h"
#include "io/http_url.h"
#include "io/timer.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>

enum {
    DEFAULT_MAX_BYTES = 16 << 20,
    MAX_HEADERS = 500,
    CONNECT_TIMEOUT_MS = 20000
};

/* Headers */

static const char *header_value(const char *line, const char *name) {
    size_t len = strlen(name);
    if (strncasecmp(line, name, len) != 0 || line[len] != ':')
        return NULL;
    return line + len + 1 + strspn(line + len + 1, " \t");
}

const char *http_header(const struct http_response *response, const char *name) {
    vec_each (line, &response->headers)
        if (header_value(*line, name))
            return header_value(*line, name);
    return NULL;
}

void http_set_header(struct strings *headers, const char *name, const char *value) {
    char *line = xformat("%s: %s", name, value);
    vec_each (old, headers)
        if (header_value(*old, name)) {
            string_replace(old, line);
            return;
        }
    strings_take(headers, line);
}

static int64_t duration_ms(const char *text, double unit_ms) {
    char *end = NULL;
    double count = text ? strtod(text, &end) : -1;
    return count >= 0 && end != text && !*end ? (int64_t)LESSER(count * unit_ms, 1e12) : -1;
}

int64_t http_retry_after_ms(const struct http_response *response) {
    const char *after = http_header(response, "retry-after");
    int64_t wait_ms = duration_ms(http_header(response, "retry-after-ms"), 1);
    if (wait_ms < 0)
        wait_ms = duration_ms(after, 1000);
    time_t date = wait_ms < 0 && after ? curl_getdate(after, NULL) : -1;
    return date < 0 ? wait_ms : GREATER(date - time(NULL), 0) * 1000;
}

static bool add_headers(struct http *t, const struct strings *headers) {
    /* Otherwise a large body waits a round trip for leave to be sent. */
    t->headers = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; headers && i < headers->len; i++) {
        const char *line = headers->items[i];
        if (strpbrk(line, "\r\n"))
            return error_set(&t->response.error, ERROR_SETUP,
                             "the header '%.*s' holds a line break; remove it", (int)strcspn(line, ":\r\n"),
                             line);
        t->headers = curl_slist_append(t->headers, line);
    }
    curl_easy_setopt(t->easy, CURLOPT_HTTPHEADER, t->headers);
    return true;
}

/* libcurl's callbacks. They only record what came. */

static size_t on_header(char *data, size_t size, size_t count, void *ctx) {
    struct http *t = ctx;
    struct http_response *response = &t->response;
    struct str line = str_trim_end((struct str){data, size * count});
    t->active_ms = clock_ms();
    if (t->head_complete)
        return size * count;
    if (str_starts(line, "HTTP/")) {
        strings_release(&response->headers);
    } else if (line.len) {
        strings_take(&response->headers, str_dup(line));
    } else {
        long status = 0;
        curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &status);
        t->head_complete = status >= 200;
        response->status = t->head_complete ? (int)status : 0;
        response->first_byte_ms = t->active_ms - t->started_ms;
    }
    return response->headers.len > MAX_HEADERS ? 0 : size * count;
}

static size_t on_body(char *data, size_t size, size_t count, void *ctx) {
    struct http *t = ctx;
    struct str bytes = {data, size * count};
    t->active_ms = clock_ms();
    size_t max_bytes = t->options.max_bytes ? t->options.max_bytes : DEFAULT_MAX_BYTES;
    if (!t->options.streams || !http_is_success(&t->response)) /* else it is taken away as it comes */
        bytes = str_upto(bytes, max_bytes - t->response.body.len);
    buf_add(&t->response.body, bytes);
    t->response.truncated = bytes.len < size * count;
    return bytes.len;
}

static curl_socket_t open_public_socket(void *ctx, curlsocktype purpose, struct curl_sockaddr *to) {
    struct http *t = ctx;
    if (address_is_public(&to->addr))
        return socket(to->family, to->socktype, to->protocol);
    t->refused_address = true;
    return CURL_SOCKET_BAD;
}

/* No child process may inherit a connection that carries credentials. */
static int on_socket_opened(void *ctx, curl_socket_t fd, curlsocktype purpose) {
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

/* Setting up */

static void set_connection(struct http *t, const struct http_options *options) {
    bool secure = text_starts(t->origin, "https:");
    curl_easy_setopt(t->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(t->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(t->easy, CURLOPT_SOCKOPTFUNCTION, on_socket_opened);
    curl_easy_setopt(t->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(t->easy, CURLOPT_TIMEOUT_MS, (long)options->timeout_ms);
    curl_easy_setopt(t->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(t->easy, CURLOPT_QUICK_EXIT, 1L); /* or a cancel waits for the name server */
#endif
    curl_easy_setopt(t->easy, CURLOPT_FRESH_CONNECT, (long)options->at_most_once);
    curl_easy_setopt(t->easy, CURLOPT_PIPEWAIT, (long)secure); /* for a warm-up that is under way */
    curl_easy_setopt(t->easy, CURLOPT_CONNECT_ONLY, (long)(options->dial != DIAL_NONE));
    curl_easy_setopt(t->easy, CURLOPT_HTTPPROXYTUNNEL, (long)(options->dial == DIAL_TUNNEL));
    /* libcurl does not say whether it used the user's proxy, which may well be private, so we choose for it.
     */
    if (options->no_proxy || options->public_only || options->dial) {
        t->proxy = options->no_proxy ? "" : url_proxy(options->url, secure || options->dial == DIAL_TUNNEL);
        curl_easy_setopt(t->easy, CURLOPT_PROXY, t->proxy);
        curl_easy_setopt(t->easy, CURLOPT_NOPROXY, "");
    }
    if (secure || text_starts(t->proxy, "https:"))
        authorities_set(t->easy);
    if (options->public_only && !*t->proxy) {
        curl_easy_setopt(t->easy, CURLOPT_FRESH_CONNECT, 1L); /* an open connection was never checked */
        curl_easy_setopt(t->easy, CURLOPT_OPENSOCKETFUNCTION, open_public_socket);
        curl_easy_setopt(t->easy, CURLOPT_OPENSOCKETDATA, t);
    }
}

static void conclude_dial(struct http *t) {
    char *address = NULL;
    curl_easy_getinfo(t->easy, CURLINFO_ACTIVESOCKET, &t->response.socket);
    curl_easy_getinfo(t->easy, CURLINFO_PRIMARY_IP, &address);
    t->response.socket = fcntl(t->response.socket, F_DUPFD_CLOEXEC, 0); /* libcurl closes its own */
    t->response.address = xstrdup(address);
    if (text_starts(t->proxy, "https:")) {
        curl_easy_setopt(t->easy, CURLOPT_ERRORBUFFER, NULL);
        t->response.tls = t->easy;
        t->easy = NULL;
    }
    if (t->options.dial == DIAL_TUNNEL || !*t->proxy || text_starts(t->proxy, "socks"))
        return;
    AUTO_FREE char *login = url_login(t->proxy);
    AUTO_BUF(encoded);
    base64_add(&encoded, str_of(login));
    t->response.proxy_headers =
        login ? xformat("Proxy-Authorization: Basic %s\r\n", encoded.data) : xstrdup("");
}

static void set_exchange(struct http *t, const struct http_options *options) {
    curl_easy_setopt(t->easy, CURLOPT_URL, options->url);
    curl_easy_setopt(t->easy, CURLOPT_USERAGENT, "nvim-agent");
    curl_easy_setopt(t->easy, CURLOPT_ERRORBUFFER, t->detail);
    curl_easy_setopt(t->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(t->easy, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(t->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(t->easy, CURLOPT_WRITEDATA, t);
    if (!options->streams) /* a compressor would hold events back */
        curl_easy_setopt(t->easy, CURLOPT_ACCEPT_ENCODING, "");
    if (options->body) {
        curl_easy_setopt(t->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)t->body.len);
        curl_easy_setopt(t->easy, CURLOPT_POSTFIELDS, buf_cstr(&t->body));
    }
    if (streq(options->method, "HEAD"))
        curl_easy_setopt(t->easy, CURLOPT_NOBODY, 1L);
    else
        curl_easy_setopt(t->easy, CURLOPT_CUSTOMREQUEST, options->method);
}

bool transfer_init(struct http *t) {
    const struct http_options *options = &t->options;
    t->easy = curl_easy_init();
    if (!t->easy)
        abort();
    t->origin = url_origin(options->url);
    t->started_ms = t->active_ms = clock_ms();
    if (options->body)
        buf_move(&t->body, options->body);
    if (!t->origin)
        return error_set(&t->response.error, ERROR_SETUP, "the address is not a valid http or https URL");
    /* Behind a proxy we never see what a name resolves to, but can still judge an address. */
    if (options->public_only && url_is_private(options->url)) {
        t->refused_address = true;
        transfer_conclude(t, CURLE_COULDNT_CONNECT);
        return false;
    }
    set_connection(t, options);
    set_exchange(t, options);
    return options->dial || add_headers(t, options->headers);
}

void transfer_conclude(struct http *t, CURLcode code) {
    struct error *err = &t->response.error;
    const char *detail = t->detail[0] ? t->detail : curl_easy_strerror(code);
    if (code == CURLE_OK && t->options.dial)
        conclude_dial(t);
    if (code == CURLE_OK || t->response.truncated)
        return;
    if (code == CURLE_COULDNT_CONNECT && t->refused_address) {
        t->response.refused_address = true;
        error_set(err, ERROR_FAILED, "refused to connect to %s: it is a private address", t->origin);
    } else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        error_set(
            err, ERROR_FAILED,
            "cannot verify the certificate of %s: %s. For a private authority, set SSL_CERT_FILE to its "
            "certificate",
            t->origin, detail);
    } else {
        error_set(err, ERROR_FAILED, "%s %s: %s",
                  t->head_complete ? "lost the connection to" : "cannot reach", t->origin, detail);
        t->response.transient = true;
    }
}

static ssize_t count_or_errno(CURLcode code, size_t count) {
    errno = code == CURLE_AGAIN ? EAGAIN : EIO;
    return code == CURLE_OK ? (ssize_t)count : -1;
}

ssize_t http_tls_read(struct http_tls *tls, char *into, size_t room) {
    size_t count = 0;
    CURLcode code = curl_easy_recv(tls, into, room, &count);
    return count_or_errno(code, count);
}

ssize_t http_tls_write(struct http_tls *tls, struct str bytes) {
    size_t count = 0;
    CURLcode code = curl_easy_send(tls, bytes.data, bytes.len, &count);
    return count_or_errno(code, count);
}

void http_tls_close(struct http_tls *tls) {
    curl_easy_cleanup(tls);
}

void transfer_release(struct http *t) {
    struct http_response *response = &t->response;
    curl_easy_cleanup(t->easy);
    curl_slist_free_all(t->headers);
    buf_release(&t->body);
    free(t->origin);
    http_tls_close(response->tls);
    strings_release(&response->headers);
    buf_release(&response->body);
    if (response->address)
        file_close(&response->socket);
    free(response->address);
    free(response->proxy_headers);
}
