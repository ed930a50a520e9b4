/* What providers say of their models. Asking and reading are apart, so that reading never waits: the last
 * answers are kept for the life of the process. `row` is always the provider's. */
#pragma once

#include "base/json.h"

/* Whether a provider is a local server that needs no more than the environment, and so is cheap to ask. */
bool discover_is_quick(const cJSON *row);
/* Asks each of `rows`, {provider: row}, which it takes, what it is running and, with `lists`, which models it
 * has. It waits (io/fiber.h). A local server gets a moment only, and none while it is known to be slow; that
 * is why there is no way to cancel. */
void discover(cJSON *rows, bool lists);

/* Returns {id: {context?, max_output?, price?}}, which the caller frees; or NULL, and why. */
cJSON *discover_models(const cJSON *row, struct error *err);
/* The context with which a local server is running a model; 0 if unknown. */
int64_t discover_context(const cJSON *row, const char *id);
