/* The authorization of MCP: finds a server's login server, registers there if need be, and logs in. */
#include "base/file.h"
#include "io/http_url.h"
#include "io/oauth.h"
#include "mcp/entry.h"
#include "mcp/protocol.h"

#include <unistd.h>

enum {
    MAX_SCOPE_BYTES = 64 << 10,
};

struct login {
    const cJSON *entry;
    const char *url;    /* the server's */
    cJSON *resource;    /* its protected resource metadata; NULL for a server of 2025-03-26 */
    cJSON *authority;   /* the metadata of its authorization server, with safe endpoints */
    char *wanted_scope; /* from its challenge; may be NULL */
    cJSON *previous;    /* the last login, or NULL */
    cJSON *client;
    struct error *err;
};

/* Finding out how to log in */

/* The server chooses these addresses. It may not have secrets sent in the clear, nor, from outside, point us
 * at the user's own machine or network. */
static bool check_url(const struct login *l, const char *url) {
    AUTO_FREE char *origin = url_origin(url);
    bool protected = text_starts(origin, "https:") || (origin && url_is_loopback(url));
    if (!protected)
        return error_set(l->err, ERROR_FAILED, "a login needs HTTPS, and %.200s is not",
                         origin ? origin : url);
    return !url_is_private(url) || url_is_private(l->url) ||
           error_set(l->err, ERROR_FAILED, "the server points at the private address %s", origin);
}

/* Without a query or a last slash; points into `url`. */
static struct str path_of(const char *url) {
    const char *authority = strstr(url, "://");
    const char *start = authority ? authority + 3 + strcspn(authority + 3, "/?#") : "";
    return str_without_end((struct str){start, strcspn(start, "?#")}, "/");
}

/* Takes the first of `urls` that has a document. */
static cJSON *first_document(const struct strings *urls, struct error *err) {
    cJSON *document = NULL;
    for (size_t i = 0; i < urls->len && !document; i++)
        if (!i || !streq(urls->items[i], urls->items[i - 1]))
            document = oauth_document(urls->items[i], NULL, err);
    return document;
}

/* Or a token meant for another service would be handed to this server. */
static bool covers(const char *resource, const char *url) {
    AUTO_FREE char *origin = url_origin(url);
    AUTO_FREE char *claimed_origin = url_origin(resource);
    AUTO_FREE char *path = xformat("%.*s/", STR_ARGS(path_of(url)));
    AUTO_FREE char *claimed_path = xformat("%.*s/", STR_ARGS(path_of(resource)));
    return claimed_origin && str_is_nocase(str_of(origin), claimed_origin) && text_starts(path, claimed_path);
}

static bool find_resource(struct login *l) {
    AUTO_JSON cJSON *request =
        json_object("jsonrpc", json_string("2.0"), "id", json_number(1), "method", json_string("tools/list"));
    const struct http_response *response = oauth_request(l->url, request);
    if (!response->status)
        return error_set(l->err, ERROR_FAILED, "%s", response->error.message);
    const char *challenge = http_header(response, "www-authenticate");
    AUTO_FREE char *named = mcp_challenge_get(challenge, "resource_metadata");
    AUTO_FREE char *origin = url_origin(l->url);
    AUTO_STRINGS(urls);
    l->wanted_scope = mcp_challenge_get(challenge, "scope");
    if (named && !check_url(l, named))
        return false;
    strings_add(&urls, named);
    strings_addf(&urls, "%s/.well-known/oauth-protected-resource%.*s", origin, STR_ARGS(path_of(l->url)));
    strings_addf(&urls, "%s/.well-known/oauth-protected-resource", origin);
    l->resource = first_document(&urls, NULL);
    const char *resource = json_get_text(l->resource, "resource");
    return !l->resource || covers(resource, l->url) ||
           error_set(l->err, ERROR_FAILED, "the server's metadata is about another resource, %.200s",
                     resource);
}

static bool check_authority(const struct login *l) {
    static const char *const endpoints[] = {"authorization_endpoint", "token_endpoint",
                                            "registration_endpoint", "revocation_endpoint"};
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        const char *url = json_get_string(l->authority, endpoints[i]);
        if (!url && i < 2)
            return error_set(l->err, ERROR_FAILED, "the login server names no %s", endpoints[i]);
        if (url && !check_url(l, url))
            return false;
    }
    return json_has_string(json_get(l->authority, "code_challenge_methods_supported"), "S256") ||
           error_set(l->err, ERROR_FAILED, "the login server does not support PKCE with S256");
}

/* A server of 2025-03-26 has no resource metadata, and is its own issuer. */
static bool find_authority(struct login *l) {
    const char *named = cJSON_GetStringValue(json_first(json_get(l->resource, "authorization_servers")));
    AUTO_FREE char *own = url_origin(l->url);
    const char *issuer = named ? named : own;
    if (!check_url(l, issuer))
        return false;
    AUTO_FREE char *origin = url_origin(issuer);
    AUTO_STRINGS(urls);
    struct str path = path_of(issuer);
    strings_addf(&urls, "%s/.well-known/oauth-authorization-server%.*s", origin, STR_ARGS(path));
    strings_addf(&urls, "%s/.well-known/openid-configuration%.*s", origin, STR_ARGS(path));
    strings_addf(&urls, "%s%.*s/.well-known/openid-configuration", origin, STR_ARGS(path));
    l->authority = first_document(&urls, l->err);
    if (!l->authority)
        return error_set(l->err, ERROR_FAILED, "the server offers no login: %s", l->err->message);
    const char *stated = json_get_text(l->authority, "issuer");
    if (named ? !streq(stated, named) : !covers(own, stated))
        return error_set(l->err, ERROR_FAILED, "the login server at %.200s claims to be %.200s", issuer,
                         stated);
    return check_authority(l);
}

/* Logging in */

/* Other agents write these members of .mcp.json in camel case. */
static const cJSON *option(const struct login *l, const char *key, const char *other_key) {
    const cJSON *value = json_at(l->entry, "oauth", key);
    return value ? value : json_at(l->entry, "oauth", other_key);
}

static bool has_same_issuer(const struct login *l) {
    return streq(json_get_string(l->previous, "issuer"), json_get_string(l->authority, "issuer"));
}

static void add_scopes(struct strings *scopes, const char *text) {
    str_each (word, str_of(text), ' ') {
        AUTO_FREE char *scope = str_dup(word);
        if (word.len)
            strings_add_once(scopes, scope);
    }
}

/* What the server asks for, what it last found missing, and what was granted before. NULL for none. */
static cJSON *choose_scope(const struct login *l) {
    AUTO_STRINGS(scopes);
    AUTO_FREE char *path = mcp_entry_scope_path(l->entry);
    AUTO_BUF(missing);
    AUTO_BUF(text);
    const char *chosen = cJSON_GetStringValue(option(l, "scope", "scopes"));
    if (chosen)
        return json_string(chosen);
    file_read(path, MAX_SCOPE_BYTES, &missing, NULL);
    add_scopes(&scopes, l->wanted_scope);
    add_scopes(&scopes, missing.data);
    json_each (scope, scopes.len ? NULL : json_get(l->resource, "scopes_supported"))
        add_scopes(&scopes, cJSON_GetStringValue(scope));
    if (has_same_issuer(l))
        add_scopes(&scopes, json_get_string(l->previous, "scope"));
    if (scopes.len && json_has_string(json_get(l->authority, "scopes_supported"), "offline_access"))
        add_scopes(&scopes, "offline_access");
    vec_each (scope, &scopes)
        buf_addf(&text, "%s%s", text.len ? " " : "", *scope);
    return json_string(text.data);
}

/* How we prove who we are to the token endpoint. A server that names no way takes Basic. */
static const char *choose_proof(const struct login *l, bool may_be_public) {
    const cJSON *supported = json_get(l->authority, "token_endpoint_auth_methods_supported");
    if (may_be_public && (!supported || json_has_string(supported, "none")))
        return "none";
    return supported && !json_has_string(supported, "client_secret_basic") ? "client_secret_post"
                                                                           : "client_secret_basic";
}

static void set_client(struct login *l, const char *id, const char *secret, const char *proof) {
    json_set(l->client, "client_id", json_string(id));
    json_set(l->client, "client_secret", streq(proof, "none") ? NULL : json_string(secret));
    json_set(l->client, "basic_auth", json_flag(secret && streq(proof, "client_secret_basic")));
}

static bool register_client(struct login *l, const char *url, const char *redirect_uri) {
    AUTO_JSON cJSON *request = json_object(
        "client_name", json_string("agent.nvim"), "application_type", json_string("native"), "redirect_uris",
        cJSON_CreateStringArray(&redirect_uri, 1), "grant_types",
        cJSON_CreateStringArray((const char *[]){"authorization_code", "refresh_token"}, 2), "response_types",
        cJSON_CreateStringArray((const char *[]){"code"}, 1), "token_endpoint_auth_method",
        json_string(choose_proof(l, true)), "scope", json_copy(json_get(l->client, "scope")));
    AUTO_JSON cJSON *answer = oauth_document(url, request, l->err);
    const char *proof = json_get_string(answer, "token_endpoint_auth_method");
    const char *secret = json_get_string(answer, "client_secret");
    if (!json_get_string(answer, "client_id"))
        return error_set(l->err, ERROR_FAILED, "cannot register with the login server: %s",
                         answer ? "it gave no client id" : l->err->message);
    set_client(l, json_get_string(answer, "client_id"), secret, proof ? proof : choose_proof(l, !secret));
    return true;
}

static bool identify_client(struct login *l, const char *redirect_uri) {
    const char *id = cJSON_GetStringValue(option(l, "client_id", "clientId"));
    const char *secret = cJSON_GetStringValue(option(l, "client_secret", "clientSecret"));
    const char *document = cJSON_GetStringValue(option(l, "client_metadata_url", "clientMetadataUrl"));
    const char *registration = json_get_string(l->authority, "registration_endpoint");
    if (id && streq(id, json_get_string(l->previous, "client_id")) && !has_same_issuer(l))
        return error_set(
            l->err, ERROR_SETUP,
            "the server now names another login server, %.200s, which your `oauth.client_id` was "
            "not issued by; if you expected that, log out first",
            json_get_string(l->authority, "issuer"));
    if (id)
        set_client(l, id, secret, choose_proof(l, !secret));
    else if (document && json_get_bool(l->authority, "client_id_metadata_document_supported"))
        set_client(l, document, NULL, "none");
    else if (registration)
        return register_client(l, registration, redirect_uri);
    else
        return error_set(l->err, ERROR_SETUP,
                         "the login server does not register clients; make one there, and give its id as "
                         "`oauth.client_id`");
    return true;
}

static cJSON *describe_client(const struct login *l) {
    const cJSON *authority = l->authority;
    return json_object(
        "authorize_url", json_copy(json_get(authority, "authorization_endpoint")), "token_url",
        json_copy(json_get(authority, "token_endpoint")), "issuer", json_copy(json_get(authority, "issuer")),
        "names_issuer", json_copy(json_get(authority, "authorization_response_iss_parameter_supported")),
        "resource", json_copy(l->resource ? json_get(l->resource, "resource") : json_get(l->entry, "url")),
        "scope", choose_scope(l));
}

static bool authorize(struct login *l, const char *token_path) {
    const cJSON *port = option(l, "callback_port", "callbackPort");
    struct oauth_redirect redirect =
        oauth_listen(cJSON_IsNumber(port) ? port->valueint : 0, "/callback", l->err);
    l->client = describe_client(l);
    bool ready = redirect.listener >= 0 && identify_client(l, redirect.uri);
    AUTO_JSON cJSON *account = ready ? oauth_login(&redirect, l->client, l->err) : NULL;
    file_close(&redirect.listener);
    json_set(account, "revoke_url", json_copy(json_get(l->authority, "revocation_endpoint")));
    return account && oauth_save(token_path, account, l->err);
}

static bool check_entry(const cJSON *entry, struct error *err) {
    const char *name = json_get_string(entry, "name"), *problem = json_get_string(entry, "problem");
    if (problem)
        return error_set(err, ERROR_SETUP, "MCP server \"%s\" cannot be used: %s", name, problem);
    return json_get(entry, "url") ||
           error_set(err, ERROR_SETUP, "MCP server \"%s\" is a command, and takes its credentials from `env`",
                     name);
}

bool mcp_login(const cJSON *entry, struct error *err) {
    if (!check_entry(entry, err))
        return false;
    AUTO_FREE char *path = mcp_entry_token_path(entry);
    struct login l = {entry, json_get_string(entry, "url"), .previous = json_load(path, NULL), .err = err};
    bool done = check_url(&l, l.url) && find_resource(&l) && find_authority(&l) && authorize(&l, path);
    cJSON_Delete(l.resource);
    cJSON_Delete(l.authority);
    cJSON_Delete(l.previous);
    cJSON_Delete(l.client);
    free(l.wanted_scope);
    return done;
}

bool mcp_logout(const cJSON *entry, struct error *err) {
    if (!check_entry(entry, err))
        return false;
    AUTO_FREE char *path = mcp_entry_token_path(entry);
    AUTO_FREE char *scope_path = mcp_entry_scope_path(entry);
    AUTO_JSON cJSON *account = json_load(path, NULL);
    const char *revoke_url = json_get_string(account, "revoke_url");
    unlink(scope_path);
    if (!file_exists(path))
        return error_set(err, ERROR_NOT_FOUND, "You were not logged in to %s.",
                         json_get_string(entry, "name"));
    if (unlink(path) < 0)
        return error_errno(err, "cannot remove %s", path);
    return !revoke_url || oauth_revoke(revoke_url, account, err) ||
           error_set(err, ERROR_FAILED, "the tokens are gone from this machine, but were not revoked: %s",
                     err->message);
}
