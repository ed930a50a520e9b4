/* OAuth for a program on the user's own machine: the authorization code flow with PKCE and a loopback
 * redirect, and the file that keeps its tokens. The file is a JSON object with `token_url`, `client_id`,
 * `client_secret?`, `basic_auth?` (the secret goes in a header), `issuer?`, `resource?`, `access_token`,
 * `refresh_token?`, `expires_at?` and whatever else its owner puts there.
 *
 * Whatever asks a server waits (io/fiber.h). Each tree is the caller's. */
#pragma once

#include "base/json.h"
#include "io/http.h"

/* Where the browser comes back to. */
struct oauth_redirect {
    int listener; /* the caller's to close; negative if we cannot listen */
    const char *path;
    char uri[64];
};

/* Listens on `port` if that is free, and else on any. */
struct oauth_redirect oauth_listen(int port, const char *path, struct error *err);
/* Sends the user to the browser, and blocks until that comes back or its address is pasted. `client` has
 * `authorize_url`, `token_url` and `client_id`, and may have `client_secret`, `basic_auth`, the `issuer` that
 * the redirect must come from, `names_issuer` if it must say so, `scope`, `resource`, more query
 * `parameters`, and `issues_client_id` if the redirect brings the id to use from then on. Returns what
 * belongs in the token file, or NULL. */
cJSON *oauth_login(const struct oauth_redirect *redirect, const cJSON *client, struct error *err);

/* Gets a document of a login server, or with a `body` posts that. */
const struct http_response *oauth_request(const char *url, const cJSON *body);
/* The same, where the answer must be an object; NULL if it is none. */
cJSON *oauth_document(const char *url, const cJSON *body, struct error *err);
/* Trades the grant in `form`, which it takes, for tokens, and puts them into `account`. ERROR_SETUP means
 * that the grant is dead, not just out of reach. */
bool oauth_redeem(cJSON *account, struct buf *form, struct error *err);
/* Asks the server to forget the account's tokens. */
bool oauth_revoke(const char *revoke_url, const cJSON *account, struct error *err);
/* Written whole, and readable by the user alone. */
bool oauth_save(const char *path, const cJSON *account, struct error *err);

/* The file's access token, for the caller to free. It is refreshed if it is about to expire or is `refused`
 * (which may be NULL). Processes take turns at that, since a refresh token may be good for one use only; for
 * the same reason there is no way to cancel. NULL with ERROR_SETUP means that the user has to log in. */
char *oauth_token(const char *path, const char *refused, struct error *err);
