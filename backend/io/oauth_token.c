#include "base/file.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "io/http_url.h"
#include "io/oauth.h"
#include "io/timer.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>

enum {
    REQUEST_TIMEOUT_MS = 30000,
    LOCK_TIMEOUT_MS = 2 * REQUEST_TIMEOUT_MS,
    LOCK_POLL_MS = 25,
    MAX_DOCUMENT_BYTES = 1 << 20,
    EARLY_REFRESH_S = 300
};

/* The login server */

bool oauth_request(const char *url, const cJSON *body, struct http_response *response) {
    AUTO_STRINGS(headers);
    AUTO_BUF(text);
    strings_add(&headers, "Accept: application/json, text/event-stream",
                body ? "Content-Type: application/json" : NULL);
    json_write(&text, body);
    struct http_options options = {url, .headers = &headers, .body = body ? &text : NULL,
                                   .timeout_ms = REQUEST_TIMEOUT_MS, .max_bytes = MAX_DOCUMENT_BYTES};
    return http_perform(&options, response);
}

cJSON *oauth_document(const char *url, const cJSON *body, struct error *err) {
    AUTO(http_response_release) struct http_response response = {0};
    bool fetched = oauth_request(url, body, &response);
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response.body), NULL);
    const char *code = json_get_string(answer, "error");
    if (fetched && cJSON_IsObject(answer))
        return json_copy(answer);
    if (response.error.kind)
        error_set(err, ERROR_FAILED, "%s", response.error.message);
    else
        error_set(err, ERROR_FAILED, "%s answered HTTP %d (%.60s)", url, response.status,
                  code ? code : "no JSON document");
    return NULL;
}

static void add_client(struct buf *form, struct strings *headers, const cJSON *account) {
    const char *id = json_get_string(account, "client_id"),
               *secret = json_get_string(account, "client_secret");
    if (!id || !secret || !json_get_bool(account, "basic_auth")) {
        form_add(form, "client_id", id);
        form_add(form, "client_secret", secret);
        return;
    }
    AUTO_BUF(pair);
    AUTO_BUF(value);
    url_add_escaped(&pair, id);
    buf_addc(&pair, ':');
    url_add_escaped(&pair, secret);
    buf_adds(&value, "Basic ");
    base64_add(&value, buf_str(&pair));
    http_set_header(headers, "Authorization", value.data);
}

/* Adds the client's own fields to `form`, and fills `headers`. */
static struct http_options grant_request(const cJSON *account, struct buf *form, struct strings *headers) {
    strings_add(headers, "Accept: application/json");
    add_client(form, headers, account);
    form_add(form, "resource", json_get_string(account, "resource"));
    return (struct http_options){json_get_string(account, "token_url"), .headers = headers, .body = form,
                                 .at_most_once = true, /* a grant works only once */
                                 .timeout_ms = REQUEST_TIMEOUT_MS};
}

/* Only the error's code is shown, since its description may quote a token. */
static bool fail_with(const struct http_response *response, struct error *err) {
    if (response->error.kind)
        return error_set(err, ERROR_FAILED, "%s", response->error.message);
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    const cJSON *error = json_get(answer, "error");
    const char *code = cJSON_IsString(error) ? error->valuestring : json_get_string(error, "code");
    AUTO_BUF(shown);
    utf8_add_excerpt(&shown, str_of(code ? code : "no token"), 60);
    bool dead = code && (response->status == 400 || response->status == 401);
    return error_set(err, dead ? ERROR_SETUP : ERROR_FAILED, "the login server answered HTTP %d (%s)",
                     response->status, shown.data);
}

/* ERROR_SETUP means that the grant is dead, not just out of reach. */
static bool take_tokens(cJSON *account, const struct http_response *response, struct error *err) {
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    if (response->error.kind || !http_is_success(response) || !json_get_string(answer, "access_token"))
        return fail_with(response, err);
    json_each (member, answer)
        if (cJSON_IsString(member) && is_one_of(member->string, "access_token refresh_token id_token scope"))
            json_set(account, member->string, json_copy(member));
    double lifetime = json_get_number(answer, "expires_in");
    json_set(account, "expires_at", lifetime > 0 ? json_number((double)time(NULL) + lifetime) : NULL);
    return true;
}

bool oauth_redeem(cJSON *account, struct buf *form, struct error *err) {
    AUTO_STRINGS(headers);
    AUTO(http_response_release) struct http_response response = {0};
    struct http_options options = grant_request(account, form, &headers);
    http_perform(&options, &response);
    return take_tokens(account, &response, err);
}

bool oauth_revoke(const char *revoke_url, const cJSON *account, struct error *err) {
    const char *kind = json_get(account, "refresh_token") ? "refresh_token" : "access_token";
    AUTO_BUF(form);
    AUTO_STRINGS(headers);
    AUTO(http_response_release) struct http_response response = {0};
    form_add(&form, "token", json_get_string(account, kind));
    form_add(&form, "token_type_hint", kind);
    add_client(&form, &headers, account);
    struct http_options options = {revoke_url, .headers = &headers, .body = &form,
                                   .timeout_ms = REQUEST_TIMEOUT_MS};
    return http_perform(&options, &response) || fail_with(&response, err);
}

/* The token file */

bool oauth_save(const char *path, const cJSON *account, struct error *err) {
    chmod(path, PRIVATE_FILE); /* an existing file would keep its mode */
    return json_save(path, account, err);
}

struct lookup {
    char *path, *refused;
    cJSON *account;
    int lock;
    uint64_t deadline_ms;
    struct error error;
    oauth_token_fn *on_done;
    void *ctx;
};

static void finish(struct lookup *l) {
    file_close(&l->lock);
    l->on_done(l->ctx, l->error.kind ? NULL : json_get_string(l->account, "access_token"), &l->error);
    cJSON_Delete(l->account);
    free(l->path);
    free(l->refused);
    free(l);
}

static bool is_good_for(const struct lookup *l, int64_t seconds) {
    const char *token = json_get_string(l->account, "access_token");
    int64_t expires_at = json_get_int(l->account, "expires_at");
    return token && !streq(token, l->refused) && (!expires_at || expires_at - time(NULL) > seconds);
}

/* Reads the file afresh. If no refresh is called for, the lookup has its token or its error. */
static bool needs_refresh(struct lookup *l) {
    cJSON_Delete(l->account);
    l->account = json_load(l->path, NULL);
    if (json_get_string(l->account, "refresh_token"))
        return !is_good_for(l, EARLY_REFRESH_S);
    if (!is_good_for(l, 0))
        error_set(&l->error, ERROR_SETUP,
                  json_get(l->account, "access_token") ? "the login has expired" : "you are not logged in");
    return false;
}

static void look_up(void *ctx);

static void on_refreshed(void *ctx, struct http_response *response) {
    struct lookup *l = ctx;
    AUTO_JSON cJSON *current = json_load(l->path, NULL);
    if (!cJSON_Compare(json_get(current, "refresh_token"), json_get(l->account, "refresh_token"), true)) {
        look_up(l); /* the user logged out or in meanwhile, and that stands */
        return;
    }
    if (take_tokens(l->account, response, &l->error)) {
        oauth_save(l->path, l->account, &l->error);
    } else if (l->error.kind == ERROR_SETUP) {
        error_set(&l->error, ERROR_SETUP, "the login has expired: %s", l->error.message);
    } else if (is_good_for(l, 0)) {
        l->error.kind = ERROR_NONE; /* we were early, so the old token will do for now */
    }
    finish(l);
}

/* The token file is replaced on every write, so the lock needs a file of its own. */
static bool try_lock(struct lookup *l) {
    AUTO_FREE char *path = xformat("%s.lock", l->path);
    l->lock = file_lock(path, FILE_LOCK_CREATE);
    if (l->lock >= 0)
        return true;
    if (errno != EWOULDBLOCK)
        return error_errno(&l->error, "cannot lock %s", path);
    if (clock_ms() > l->deadline_ms)
        error_set(&l->error, ERROR_FAILED, "another process has held %s for too long", path);
    return false;
}

static void look_up(void *ctx) {
    struct lookup *l = ctx;
    bool wanted = needs_refresh(l), locked = wanted && try_lock(l);
    if (wanted && !locked && !l->error.kind) {
        timer_start(LOCK_POLL_MS, look_up, l);
    } else if (locked && needs_refresh(l)) { /* the last holder of the lock may have just done it */
        AUTO_BUF(form);
        AUTO_STRINGS(headers);
        form_add(&form, "grant_type", "refresh_token");
        form_add(&form, "refresh_token", json_get_string(l->account, "refresh_token"));
        struct http_options options = grant_request(l->account, &form, &headers);
        options.on_done = on_refreshed;
        options.ctx = l;
        http_start(&options);
    } else {
        finish(l);
    }
}

void oauth_token(const char *path, const char *refused, oauth_token_fn *on_done, void *ctx) {
    defer(look_up, NEW(struct lookup, .path = xstrdup(path), .refused = xstrdup(refused), .lock = -1,
                       .deadline_ms = clock_ms() + LOCK_TIMEOUT_MS, .on_done = on_done, .ctx = ctx));
}
