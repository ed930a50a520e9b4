/* Which files and values are secret. */
#pragma once

#include "guard/policy.h"

#define NO_SECRET "none" /* in place of a path: a command is to read not even those that rules grant */

enum {
    MIN_SECRET_BYTES = 8 /* a shorter value would be found in ordinary text */
};

/* Whether a resolved path is, or is inside, a secret: `.env*` but not examples, keys, credential stores, our
 * own folders, or `sandbox.deny_read`. */
bool secrets_is_path(const struct guard *guard, const char *path);
/* The same for one that has been through aliases_resolve(). */
bool secrets_is_place(const struct guard *guard, const char *path);
/* Whether the user has closed it themselves, so that no grant opens it. */
bool secrets_is_denied(const struct guard *guard, const char *path);
/* Adds the paths that `secret:` rules open to sandboxed commands. */
void secrets_add_granted(const struct guard *guard, struct strings *paths);
/* Adds the keys and tokens in the environment, the settings, our token files and the project's `.env`. */
void secrets_gather(struct strings *values, const struct places *places);
/* Adds a value to those that are scrubbed, such as a key that a command printed or a token just renewed. */
void secrets_remember(const char *value);
/* The same for what a file of secrets holds. */
void secrets_remember_file(const char *path);
const struct strings *secrets_remembered(void);
