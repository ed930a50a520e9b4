/* One JSON file of settings: reading it, checking it, and changing it safely. */
#pragma once

#include "base/json.h"

struct settings_file {
    const char *path; /* borrowed */
    struct buf text;  /* without a byte order mark or carriage returns */
    cJSON *root;      /* an object, which is empty if the file is missing or blank */
};

/* Failures are ERROR_SETUP. `file` must be released either way. */
bool settings_file_read(struct settings_file *file, const char *path, struct error *err);
void settings_file_release(struct settings_file *file);

/* Checks it against a schema such as data/settings.json, each node of which has one of:
 *
 *     keys    an object with these members, each with its own schema
 *     each    an object whose members the user names, all with this schema
 *     type    string, list (of strings), boolean, integer, number, or object (unchecked)
 *
 * and may have `one_of`, `min`, `format` (see settings_file.c) and `restricts` (see settings.c). It returns a
 * copy with only the known keys, spelled as the schema has them, and without nulls. Unknown keys add to
 * `warnings`. NULL, with an ERROR_SETUP that names the line, if a value is wrong. */
cJSON *settings_file_check(const struct settings_file *file, const cJSON *schema, struct strings *warnings,
                           struct error *err);

/* Puts the members of `changes` in the file, under a lock that all our processes share. A list or an object
 * is added to the one that is there. A file that cannot be read is left as it is. */
bool settings_file_update(const char *path, const cJSON *changes, struct error *err);
/* A copy of the list `old`, which may be NULL, with the items of `new` that it lacks. */
cJSON *settings_join_lists(const cJSON *old, const cJSON *new);
