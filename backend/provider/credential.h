/* A provider's key or token: from the environment, a command or a login. `row` is always the provider's. */
#pragma once

#include "base/json.h"

/* Whether the user has given it one. What may be there for other work, such as a cloud login, does not count
 * until the settings name the provider. */
bool credential_is_set(const cJSON *row);
/* Whether it has one or needs none; otherwise an ERROR_SETUP says how to give it one. */
bool credential_check(const char *provider, const cJSON *row, struct error *err);
/* Whether it comes from a command or a login, and so can be had anew after it was refused. */
bool credential_takes_time(const cJSON *row);

struct credential;

/* Waits (io/fiber.h) for the key, which the caller frees: "" where none is needed, and NULL after an error.
 * `refused`, which may be NULL, is one that the provider has just turned down. `*slot` is for the next
 * function. */
char *credential_await(struct credential **slot, const cJSON *row, const char *refused, struct error *err);
/* Ends that wait soon, with no key and no error. A token refresh that is under way is still saved, since the
 * old token is spent. Accepts a NULL in the slot. */
void credential_abandon(struct credential **slot);

/* Adds the key's header and the provider's other ones. */
void credential_add_headers(const cJSON *row, const char *key, struct strings *headers);
/* Scrubs `text`, also of the key and of what the provider's headers take from settings or the environment. */
void credential_scrub(const cJSON *row, const char *key, struct buf *text);
