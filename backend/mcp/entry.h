/* One server's entry in the settings, made ready for use. */
#pragma once

#include "base/hash.h"
#include "base/json.h"

/* `setting` is a member of `mcp`. The entry, which the caller frees, has its members, with the preset filled
 * in and variables expanded, and also `name`, `key` and, for a command, a resolved `cwd`; if we chose that,
 * `placed` is "project" or "apart". Entries with one `key` offer the same tools. One that cannot be used has
 * `problem`, in words. */
cJSON *mcp_entry_resolve(const cJSON *setting, const char *root);
/* Adds the "NAME=value" lines that its command starts with. */
void mcp_entry_environment(const cJSON *entry, struct strings *env);
/* The file that keeps its login, and the one that keeps the scope which it last found missing. The caller
 * frees them. */
char *mcp_entry_token_path(const cJSON *entry);
char *mcp_entry_scope_path(const cJSON *entry);

/* Logs in with OAuth. It blocks, as does logging out. */
bool mcp_login(const cJSON *entry, struct error *err);
/* Forgets the tokens even if they cannot be revoked. ERROR_NOT_FOUND means that there were none. */
bool mcp_logout(const cJSON *entry, struct error *err);
