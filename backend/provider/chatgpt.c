#include "provider/chatgpt.h"

#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "config/paths.h"
#include "io/oauth.h"
#include "provider/catalog.h"

#include <time.h>

#define PLAN_SCOPE "chatgpt.tokens.use.direct"

bool chatgpt_is_used(const cJSON *row) {
    return streq(json_get_string(row, "auth"), "chatgpt");
}

const char *chatgpt_provider(const struct settings *settings) {
    json_each (provider, json_get(settings->values, "providers"))
        if (chatgpt_is_used(provider))
            return provider->string;
    return NULL;
}

static cJSON *login_client(const struct settings *settings) {
    const char *provider = chatgpt_provider(settings);
    cJSON *client = json_copy(json_get(data_json("providers.json"), "chatgpt_login"));
    catalog_merge(client,
                  json_at(settings->values, "providers", provider ? provider : "openai", "quirks", "login"));
    return client;
}

/* What outlives a login: the ids of this installation and of the client that OpenAI issued to it. */
static cJSON *identity_in(const cJSON *account) {
    return json_object("host_id", json_string(json_get_string(account, "host_id")), "client_id",
                       json_string(json_get_string(account, "client_id")));
}

static cJSON *new_host_id(void) {
    const struct token hex = hash_hex(str_of(random_id(32).text), 30);
    const char *h = hex.text;
    return json_stringf("urn:uuid:%.8s-%.4s-4%.3s-8%.3s-%.12s", h, h + 8, h + 12, h + 15, h + 18);
}

/* Only RS256 is tried, whatever the token's header says, and with the keys that the issuer publishes. */
static bool is_signed_by(const char *issuer, struct str token, struct error *err) {
    AUTO_FREE char *url = xformat("%s/.well-known/openid-configuration", issuer);
    AUTO_JSON cJSON *configuration = oauth_document(url, NULL, err);
    AUTO_JSON cJSON *set =
        configuration ? oauth_document(json_get_text(configuration, "jwks_uri"), NULL, err) : NULL;
    if (!set)
        return error_set(err, ERROR_FAILED, "cannot get the keys that sign ID tokens (%s); try again",
                         err->message);
    struct str last = str_from_last(token, '.');
    AUTO_BUF(signature);
    json_each (key, last.len && base64_decode(&signature, str_from(last, 1)) ? json_get(set, "keys") : NULL) {
        AUTO_BUF(modulus);
        AUTO_BUF(exponent);
        if (base64_decode(&modulus, str_of(json_get_string(key, "n"))) &&
            base64_decode(&exponent, str_of(json_get_string(key, "e"))) &&
            hash_is_signed(str_upto(token, token.len - last.len), buf_str(&signature), buf_str(&modulus),
                           buf_str(&exponent)))
            return true;
    }
    return error_set(err, ERROR_FAILED, "the ID token is not signed by %s; check any proxy, and try again",
                     issuer);
}

static bool check_account(const cJSON *account, const cJSON *client, struct error *err) {
    const char *client_id = json_get_string(account, "client_id"), *issuer = json_get_text(client, "issuer");
    struct str token = str_of(json_get_string(account, "id_token")), rest = token, header, payload;
    AUTO_BUF(text);
    bool decoded =
        str_next(&rest, '.', &header) && str_next(&rest, '.', &payload) && base64_decode(&text, payload);
    AUTO_JSON cJSON *claims = decoded ? json_parse(buf_str(&text), NULL) : NULL;
    bool is_ours =
        streq(json_get_string(claims, "iss"), issuer) &&
        (streq(json_get_string(claims, "aud"), client_id) ||
         json_has_string(json_get(claims, "aud"), client_id)) &&
        json_get_int(claims, "exp") > time(NULL) &&
        streq(json_get_string(claims, "nonce"), json_get_string(json_get(client, "parameters"), "nonce"));
    if (!strstr(json_get_text(account, "scope"), PLAN_SCOPE))
        return error_set(err, ERROR_FAILED,
                         "the use of your plan was not granted; log in again and allow it");
    if (!is_ours)
        return error_set(err, ERROR_FAILED,
                         "the ID token does not belong to this login; check the clock and try again");
    return is_signed_by(issuer, token, err);
}

bool chatgpt_login(const struct settings *settings, struct error *err) {
    AUTO_FREE char *path = paths_state(CHATGPT_TOKEN_FILE);
    AUTO_JSON cJSON *old = json_load(path, NULL);
    AUTO_JSON cJSON *identity = identity_in(old);
    AUTO_JSON cJSON *client = login_client(settings);
    if (!json_get(identity, "host_id")) {
        json_set(identity, "host_id", new_host_id());
        if (!oauth_save(path, identity, err))
            return false;
    }
    const cJSON *host_id = json_get(identity, "host_id"), *client_id = json_get(identity, "client_id");
    if (client_id)
        json_set(client, "client_id", json_copy(client_id));
    json_set(client, "parameters",
             json_object("ext_agent_host_id", json_copy(host_id), "nonce", json_string(random_id(32).text),
                         "agent_name_hint", json_string(client_id ? NULL : "agent.nvim")));
    struct oauth_redirect redirect = oauth_listen((int)json_get_int(client, "port"), "/auth/callback", err);
    AUTO_JSON cJSON *account = redirect.listener < 0 ? NULL : oauth_login(&redirect, client, err);
    file_close(&redirect.listener);
    if (!account)
        return error_set(err, ERROR_FAILED, "%s%s", err->message,
                         strstr(err->message, "invalid_grant") ? ". A free ChatGPT account cannot be used"
                                                               : "");
    json_set(account, "host_id", json_copy(host_id));
    return check_account(account, client, err) && oauth_save(path, account, err);
}

bool chatgpt_logout(const struct settings *settings, struct error *err) {
    AUTO_FREE char *path = paths_state(CHATGPT_TOKEN_FILE);
    AUTO_JSON cJSON *account = json_load(path, NULL);
    AUTO_JSON cJSON *identity = identity_in(account);
    AUTO_JSON cJSON *client = login_client(settings);
    if (!json_get(account, "access_token"))
        return error_set(err, ERROR_NOT_FOUND, "You are not logged in to ChatGPT.");
    if (!oauth_save(path, identity, err))
        return false;
    return oauth_revoke(json_get_string(client, "revoke_url"), account, err) ||
           error_set(err, ERROR_FAILED,
                     "the tokens are gone from this machine, but were not revoked: %s. Disconnect the app in "
                     "ChatGPT's settings",
                     err->message);
}
