/* What commands inherit from the user's environment. */
#pragma once

#include "guard/policy.h"

/* Adds NAME=value for each variable that a command with this access gets: all for ACCESS_HOST, otherwise the
 * allowlist and `sandbox.env`. Pagers, editors and prompts are switched off. */
void environment_build(struct strings *env, const struct guard *guard, enum access access);
/* Whether it would take this variable from the user's environment. */
bool environment_passes(const struct guard *guard, enum access access, const char *name);

/* The rest is for one command, on top of that. */

/* Leads programs to the proxy at this port. Java ignores the usual variables: its build tools are told in
 * their own, and with `all_java` every program is, though each then prints a line to say so. */
void environment_add_proxy(struct strings *env, const struct guard *guard, int port, bool all_java);
/* Overrides one of git's settings. */
void environment_set_git(struct strings *env, const char *key, const char *value);
/* Puts a file of backend/data where commands can run it. Returns its path, for the caller to free; or NULL.
 */
char *environment_provide(const struct guard *guard, const char *name);
