#include "base/file.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "io/fiber.h"
#include "io/http_url.h"
#include "io/oauth.h"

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

const struct http_response *oauth_request(const char *url, const cJSON *body) {
    AUTO_STRINGS(headers);
    AUTO_BUF(text);
    strings_add(&headers, "Accept: application/json, text/event-stream",
                body ? "Content-Type: application/json" : NULL);
    json_write(&text, body);
    return http_await(NULL, (struct http_options){url, .headers = &headers, .body = body ? &text : NULL,
                                                  .timeout_ms = REQUEST_TIMEOUT_MS,
                                                  .max_bytes = MAX_DOCUMENT_BYTES});
}

cJSON *oauth_document(const char *url, const cJSON *body, struct error *err) {
    const struct http_response *response = oauth_request(url, body);
    AUTO_JSON cJSON *answer = json_parse(buf_str(&response->body), NULL);
    const char *code = json_get_string(answer, "error");
    if (http_is_success(response) && cJSON_IsObject(answer))
        return json_copy(answer);
    if (response->error.kind)
        error_set(err, ERROR_FAILED, "%s", response->error.message);
    else
        error_set(err, ERROR_FAILED, "%s answered HTTP %d (%.60s)", url, response->status,
                  code ? code : "no JSON document");
    return NULL;
}

/* Takes `form`, and adds the proof of who we are. */
static const struct http_response *post_form(const char *url, struct buf *form, const cJSON *account) {
    const char *id = json_get_string(account, "client_id"),
               *secret = json_get_string(account, "client_secret");
    AUTO_STRINGS(headers);
    strings_add(&headers, "Accept: application/json");
    if (id && secret && json_get_bool(account, "basic_auth")) {
        AUTO_BUF(pair);
        AUTO_BUF(encoded);
        url_add_escaped(&pair, id);
        buf_addc(&pair, ':');
        url_add_escaped(&pair, secret);
        base64_add(&encoded, buf_str(&pair));
        strings_addf(&headers, "Authorization: Basic %s", encoded.data);
    } else {
        form_add(form, "client_id", id);
        form_add(form, "client_secret", secret);
    }
    return http_await(NULL, (struct http_options){url, .headers = &headers, .body = form,
                                                  .at_most_once = true, /* a grant works only once */
                                                  .timeout_ms = REQUEST_TIMEOUT_MS});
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

bool oauth_redeem(cJSON *account, struct buf *form, struct error *err) {
    form_add(form, "resource", json_get_string(account, "resource"));
    const struct http_response *response = post_form(json_get_string(account, "token_url"), form, account);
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

bool oauth_revoke(const char *revoke_url, const cJSON *account, struct error *err) {
    const char *kind = json_get(account, "refresh_token") ? "refresh_token" : "access_token";
    AUTO_BUF(form);
    form_add(&form, "token", json_get_string(account, kind));
    form_add(&form, "token_type_hint", kind);
    const struct http_response *response = post_form(revoke_url, &form, account);
    return (!response->error.kind && http_is_success(response)) || fail_with(response, err);
}

/* The token file */

bool oauth_save(const char *path, const cJSON *account, struct error *err) {
    chmod(path, PRIVATE_FILE); /* an existing file would keep its mode */
    return json_save(path, account, err);
}

/* A copy of the access token if it is good for that long; else NULL. */
static char *token_for(const cJSON *account, const char *refused, int64_t seconds) {
    const char *token = json_get_string(account, "access_token");
    int64_t expires_at = json_get_int(account, "expires_at");
    return !streq(token, refused) && (!expires_at || expires_at - time(NULL) > seconds) ? xstrdup(token)
                                                                                        : NULL;
}

static char *refresh(const char *path, cJSON *account, const char *refused, struct error *err) {
    AUTO_FREE char *spent = xstrdup(json_get_string(account, "refresh_token"));
    AUTO_BUF(form);
    form_add(&form, "grant_type", "refresh_token");
    form_add(&form, "refresh_token", spent);
    bool renewed = oauth_redeem(account, &form, err);
    AUTO_JSON cJSON *current = json_load(path, NULL);
    if (!streq(json_get_string(current, "refresh_token"), spent)) {
        err->kind = ERROR_NONE; /* the user logged out or in meanwhile, and that stands */
        return NULL;
    }
    if (renewed)
        return oauth_save(path, account, err) ? xstrdup(json_get_string(account, "access_token")) : NULL;
    if (err->kind != ERROR_SETUP)
        return token_for(account, refused, 0); /* if we were early, the old one will do for now */
    error_set(err, ERROR_SETUP, "the login has expired: %s", err->message);
    return NULL;
}

char *oauth_token(const char *path, const char *refused, struct error *err) {
    AUTO_FREE char *lock_path = xformat("%s.lock", path); /* the token file is replaced on every write */
    AUTO_CLOSE int lock = -1;
    uint64_t deadline_ms = clock_ms() + LOCK_TIMEOUT_MS;
    char *token = NULL;
    /* The file is read again once we have the lock, as its last holder may have just refreshed. */
    for (err->kind = ERROR_NONE; !token && !err->kind;) {
        AUTO_JSON cJSON *account = json_load(path, NULL);
        bool can_refresh = json_get_string(account, "refresh_token");
        token = token_for(account, refused, can_refresh ? EARLY_REFRESH_S : 0);
        if (token)
            break;
        if (!can_refresh)
            error_set(err, ERROR_SETUP,
                      json_get(account, "access_token") ? "the login has expired" : "you are not logged in");
        else if (lock >= 0)
            token = refresh(path, account, refused, err);
        else if ((lock = file_lock(lock_path, FILE_LOCK_CREATE)) >= 0)
            continue;
        else if (errno != EWOULDBLOCK)
            error_errno(err, "cannot lock %s", lock_path);
        else if (clock_ms() > deadline_ms)
            error_set(err, ERROR_FAILED, "another process has held %s for too long", lock_path);
        else
            fiber_sleep(&(struct timer *){NULL}, LOCK_POLL_MS);
    }
    return token;
}
