#include "base/file.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "io/console.h"
#include "io/http_url.h"
#include "io/oauth.h"
#include "io/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#ifdef __APPLE__
#define OPEN_BROWSER "${BROWSER:-open} \"$1\" &"
#else
#define OPEN_BROWSER "${BROWSER:-xdg-open} \"$1\" &"
#endif

enum {
    LOGIN_MINUTES = 10,
    MAX_REQUEST_BYTES = 64 << 10,
    MAX_VISITORS = 32, /* a browser opens some connections that it never uses */
    KEYBOARD = MAX_VISITORS,
    LISTENER
};

struct oauth_redirect oauth_listen(int port, const char *path, struct error *err) {
    struct oauth_redirect redirect = {socket(AF_INET, SOCK_STREAM, 0), .path = path};
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", port, &address);
    fcntl(redirect.listener, F_SETFD, FD_CLOEXEC);
    setsockopt(redirect.listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(redirect.listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(redirect.listener, MAX_VISITORS) == 0 &&
        getsockname(redirect.listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
        snprintf(redirect.uri, sizeof redirect.uri, "http://127.0.0.1:%d%s", ntohs(address.sin_port), path);
        return redirect;
    }
    if (!port)
        error_errno(err, "cannot listen on 127.0.0.1 for the browser");
    close(redirect.listener);
    return port ? oauth_listen(0, path, err) : (struct oauth_redirect){.listener = -1};
}

/* Not through process_start(), which would kill the browser along with the shell that started it. */
static void open_browser(char *url) {
    AUTO_FREE char *origin = url_origin(url);
    if (!origin) /* a server chose it, and an opener would run other kinds of URL */
        return;
    uv_process_t *shell = xmalloc(sizeof *shell);
    char *args[] = {"/bin/sh", "-c", OPEN_BROWSER, "sh", url, NULL};
    uv_spawn(uv_default_loop(), shell,
             &(uv_process_options_t){.file = args[0], .args = args, .flags = UV_PROCESS_DETACHED});
    handle_discard(shell);
}

static void send_user(const cJSON *client, const char *redirect_uri, const char *state,
                      const char *verifier) {
    unsigned char digest[32];
    AUTO_BUF(challenge);
    AUTO_BUF(query);
    hash_sha256(str_of(verifier), digest);
    base64url_add(&challenge, (struct str){(const char *)digest, sizeof digest});
    form_add(&query, "response_type", "code");
    form_add(&query, "client_id", json_get_string(client, "client_id"));
    form_add(&query, "redirect_uri", redirect_uri);
    form_add(&query, "scope", json_get_string(client, "scope"));
    form_add(&query, "resource", json_get_string(client, "resource"));
    form_add(&query, "state", state);
    form_add(&query, "code_challenge", challenge.data);
    form_add(&query, "code_challenge_method", "S256");
    json_each (parameter, json_get(client, "parameters"))
        form_add(&query, parameter->string, cJSON_GetStringValue(parameter));
    const char *base = json_get_text(client, "authorize_url");
    AUTO_FREE char *url = xformat("%s%c%s", base, strchr(base, '?') ? '&' : '?', query.data);
    AUTO_FREE char *text = xformat("Continue in your browser. If it does not open, go to:\n\n%s\n\n"
                                   "If the browser is on another machine, its last page will fail to load. "
                                   "Paste that page's address here.\n",
                                   url);
    console_print(stderr, str_of(text));
    open_browser(url);
}

/* The query of an address, if it carries our state; else NULL. */
static char *query_with(const char *state, struct str address) {
    struct str before;
    if (str_count(address, '?'))
        str_next(&address, '?', &before);
    AUTO_FREE char *query = str_dup(address);
    query[strcspn(query, "#'\" ")] = '\0';
    AUTO_FREE char *carried = form_get(str_of(query), "state");
    return streq(carried, state) ? xstrdup(query) : NULL;
}

/* Any web page can send the browser here, so a request without our state must not end the login. */
static char *serve(int visitor, struct str request, const char *path, const char *state) {
    bool ours = str_skip(&request, "GET ") && str_skip(&request, path) && str_starts(request, "?");
    char *query = ours ? query_with(state, request) : NULL;
    const char *text = query ? "You can close this page and go back to nvim-agent.\n"
                             : "This is not the login that nvim-agent is waiting for.\n";
    dprintf(visitor,
            "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
            "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s",
            query ? "200 OK" : "400 Bad Request", strlen(text), text);
    return query;
}

/* Uses up the whole lines of `pasted`, or with `ended` all of it. */
static char *take_pasted(struct buf *pasted, bool ended, const char *state) {
    size_t len = pasted->len - (ended ? 0 : str_last_line(buf_str(pasted)).len);
    str_each (line, str_upto(buf_str(pasted), len), '\n') {
        char *query = query_with(state, str_trim(line));
        if (query)
            return query;
        if (str_trim(line).len)
            console_warn(
                "that is not the address that this login waits for; paste all of it, from http://127.0.0.1");
    }
    buf_splice(pasted, 0, len, (struct str){0});
    return NULL;
}

/* To read a terminal from the background would stop us. */
static bool can_paste(void) {
    uv_handle_type type = uv_guess_handle(STDIN_FILENO);
    return type == UV_TTY ? tcgetpgrp(STDIN_FILENO) == getpgrp() : type == UV_NAMED_PIPE;
}

/* The query with which the browser comes back; NULL if it does not in time. */
static char *await_query(const struct oauth_redirect *redirect, const char *state) {
    struct pollfd sources[LISTENER + 1];
    struct buf received[LISTENER] = {0};
    uint64_t deadline_ms = clock_ms() + LOGIN_MINUTES * 60000ULL;
    char *query = NULL;
    for (size_t i = 0; i < COUNT(sources); i++)
        sources[i] = (struct pollfd){i == LISTENER ? redirect->listener : -1, .events = POLLIN};
    sources[KEYBOARD].fd = can_paste() ? dup(STDIN_FILENO) : -1;
    for (size_t oldest = 0; !query && clock_ms() < deadline_ms;) {
        if (poll(sources, COUNT(sources), 1000) <= 0)
            continue;
        for (size_t i = 0; i < LISTENER && !query; i++) {
            struct buf *text = &received[i];
            if (!sources[i].revents)
                continue;
            ssize_t count = read(sources[i].fd, buf_reserve(text, MAX_REQUEST_BYTES), MAX_REQUEST_BYTES);
            buf_set_len(text, text->len + (size_t)GREATER(count, 0));
            bool is_request = i != KEYBOARD && strstr(text->data, "\r\n\r\n");
            if (is_request)
                query = serve(sources[i].fd, buf_str(text), redirect->path, state);
            else if (i == KEYBOARD)
                query = take_pasted(text, count <= 0, state);
            if (is_request || count <= 0 || text->len > MAX_REQUEST_BYTES) {
                close(sources[i].fd);
                sources[i].fd = -1;
            }
        }
        if (sources[LISTENER].revents) {
            file_close(&sources[oldest].fd);
            buf_clear(&received[oldest]);
            sources[oldest].fd = accept(redirect->listener, NULL, NULL);
            oldest = (oldest + 1) % MAX_VISITORS;
        }
    }
    for (size_t i = 0; i < LISTENER; i++) {
        file_close(&sources[i].fd);
        buf_release(&received[i]);
    }
    return query;
}

/* The code of a redirect, or NULL. */
static char *code_in(struct str query, const cJSON *client, struct error *err) {
    const char *issuer = json_get_string(client, "issuer");
    AUTO_FREE char *named = form_get(query, "iss"), *error = form_get(query, "error"),
                   *code = form_get(query, "code");
    AUTO_BUF(why);
    utf8_add_excerpt(&why, str_of(error ? error : "no code"), 100);
    /* RFC 9207: a code from one login server must not be taken to another. */
    if (issuer && (named ? !streq(named, issuer) : json_get_bool(client, "names_issuer")))
        error_set(err, ERROR_FAILED, "the answer does not come from the login server that was asked");
    else if (error || !code)
        error_set(err, ERROR_FAILED, "the login was refused (%s)", buf_cstr(&why));
    else
        return xstrdup(code);
    return NULL;
}

cJSON *oauth_login(const struct oauth_redirect *redirect, const cJSON *client, struct error *err) {
    const struct token state = random_id(32), verifier = random_id(64);
    send_user(client, redirect->uri, state.text, verifier.text);
    AUTO_FREE char *query = await_query(redirect, state.text);
    AUTO_FREE char *code = query ? code_in(str_of(query), client, err) : NULL;
    if (!query)
        error_set(err, ERROR_FAILED, "the browser did not come back within %d minutes", LOGIN_MINUTES);
    if (!code)
        return NULL;
    AUTO_JSON cJSON *account = cJSON_CreateObject();
    AUTO_FREE char *issued_id = form_get(str_of(query), "client_id");
    AUTO_BUF(form);
    json_each (member, client)
        if (is_one_of(member->string, "token_url client_id client_secret basic_auth issuer resource scope"))
            json_set(account, member->string, json_copy(member));
    if (issued_id && json_get_bool(client, "issues_client_id"))
        json_set(account, "client_id", json_str(str_of(issued_id)));
    form_add(&form, "grant_type", "authorization_code");
    form_add(&form, "code", code);
    form_add(&form, "code_verifier", verifier.text);
    form_add(&form, "redirect_uri", redirect->uri);
    return oauth_redeem(account, &form, err) ? json_copy(account) : NULL;
}
