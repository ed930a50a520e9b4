/* Sign in with ChatGPT: OpenAI's flow by which a local open-source app may use the user's plan. */
#pragma once

#include "config/settings.h"

#define CHATGPT_TOKEN_FILE "tokens/chatgpt.json" /* in the state folder, for oauth_token() */

/* Whether a provider's row asks for it. */
bool chatgpt_is_used(const cJSON *row);
/* The name of the first provider that asks for it, or NULL. */
const char *chatgpt_provider(const struct settings *settings);

/* These two block. */
bool chatgpt_login(const struct settings *settings, struct error *err);
/* The tokens are forgotten even if the server could not be told. ERROR_NOT_FOUND if there were none. */
bool chatgpt_logout(const struct settings *settings, struct error *err);
