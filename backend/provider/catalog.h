/* What is known of providers and models: the shipped tables, then what providers have told us, then the
 * user's settings. A later layer is merged into an earlier one member by member, and null removes a member.
 * Every tree returned is the caller's. doc/agent-providers.txt explains the members; `provider` is added. */
#pragma once

#include "config/settings.h"

/* The providers that the user set up, then the other known ones. */
void catalog_providers(const struct settings *settings, struct strings *names);
/* Those of them whose settings are complete and whose row passes `test`, as {provider: row}. */
cJSON *catalog_rows(const struct settings *settings, bool (*test)(const cJSON *row));
/* NULL, with an ERROR_SETUP, if the name is unknown or its settings are incomplete. */
cJSON *catalog_provider(const struct settings *settings, const char *name, struct error *err);
/* The provider's row, with all that is known of one model added. `learned` comes from catalog_learned(). */
cJSON *catalog_model(const struct settings *settings, const cJSON *learned, const char *provider,
                     const char *id, struct error *err);
/* The ids of a provider's models. */
void catalog_ids(const struct settings *settings, const cJSON *learned, const char *provider,
                 struct strings *ids);

/* What providers have said of their models: {provider: {id: {context?, max_output?, price?}}}. */
cJSON *catalog_learned(void);
/* Replaces that for one provider. */
bool catalog_learn(const char *provider, const cJSON *models, struct error *err);

void catalog_merge(cJSON *row, const cJSON *layer);
/* As json_set(), for a `path` such as "reasoning.effort". Returns whether there was such a member. */
bool catalog_set(cJSON *object, const char *path, cJSON *value);
/* Ends a URL with the query of the provider's base URL, if that had one. */
void catalog_add_query(struct buf *url, const cJSON *row);
/* Adds the variables that shape the address and headers of a shipped provider. Its key needs them beside it.
 */
void catalog_add_variables(const struct settings *settings, const char *provider, struct strings *names);
