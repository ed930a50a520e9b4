/* The settings in force for a project: the user's file, then the project's. All of it has been checked
 * against data/settings.json, so readers can rely on its types. */
#pragma once

#include "base/json.h"

struct settings {
    /* Read it with json_at(). `allow` includes what the user granted with "Always" in this project. */
    cJSON *values;
    cJSON *origins;          /* for each top-level key, an array of the files that set it */
    struct strings warnings; /* unknown keys, with a "did you mean" */
    struct strings notes;    /* for `doctor`: what became of Claude Code's files */
    /* Project files of which only the restricting parts are in force, until the user trusts them:
     * an array of {path, hash, wants}, where `wants` says in words what trust would switch on. */
    cJSON *untrusted;
};

/* Reads the files afresh; `root` may be NULL for the user's alone. An invalid file is an ERROR_SETUP that
 * names it and the line, and leaves `settings` empty. */
bool settings_load(struct settings *settings, const char *root, struct error *err);
/* Adds the `deny` and `ask` rules of Claude Code's files in `folder` and those above it, short of `root`. */
void settings_add_nested(struct settings *settings, const char *root, const char *folder);
/* Makes `settings` a copy of `from`, with the members of `choices` in place of its own. */
void settings_copy(struct settings *settings, const struct settings *from, const cJSON *choices);
/* Safe on all zeros. */
void settings_release(struct settings *settings);

/* Where `sessions`, `skills`, `templates` or `agents` are kept. The caller frees it. */
char *settings_folder(const struct settings *settings, const char *which);

/* Sets one top-level key in the user's file, or adds to the object that it has. The file is never reset if it
 * cannot be read. Takes `value`. */
bool settings_save(const char *key, cJSON *value, struct error *err);
/* Remembers, outside the project, an `allow` rule for it. */
bool settings_grant(const char *root, const char *rule, struct error *err);
/* Remembers, outside the project, the user's answer about one entry of `untrusted`. A no lasts only for
 * Claude Code's files, which were not written for us.  */
bool settings_trust(const char *root, const cJSON *untrusted_file, bool given, struct error *err);

/* Adds `text` with the environment's value, trimmed, in place of each ${NAME} and ${NAME:-default}. One that
 * is not set and has no default counts as empty, and is an ERROR_SETUP. */
bool variables_expand(struct buf *out, const char *text, struct error *err);
/* Adds the name of each variable that these settings refer to, in that way or by `api_key_env`. */
void variables_add_named(struct strings *names, const cJSON *values);
