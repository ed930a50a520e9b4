/* cJSON without its traps: lookups are case-sensitive, trailing text is refused, large integers keep their
 * digits, a lone surrogate or a NUL becomes U+FFFD, and output is always valid UTF-8.
 * Every reader accepts NULL, so lookups can be chained. A tree has one owner, at its root. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <cJSON.h>
#include <stdint.h>

#define AUTO_JSON AUTO(json_release)

static inline void json_release(cJSON **node) {
    cJSON_Delete(*node);
}

/* NULL on failure; the message then reads "invalid JSON on line N". */
cJSON *json_parse(struct str text, struct error *err);
/* The same, faster, for a stream's event: the tree must be deleted before the next call, from any thread. */
cJSON *json_parse_brief(struct str text);
/* Parses the first value, and sets `rest` to what follows it. */
cJSON *json_parse_start(struct str text, struct str *rest, struct error *err);
/* Reads and parses a file as a person may have saved it; errors name the file. */
cJSON *json_load(const char *path, struct error *err);

/* Reading. A missing member or one of another type gives NULL, 0 or false. */

cJSON *json_get(const cJSON *object, const char *key);
/* json_at(node, "a", "b") is node.a.b. */
#define json_at(node, ...) json_follow(node, (const char *const[]){__VA_ARGS__, NULL})
cJSON *json_follow(const cJSON *node, const char *const *keys);
const char *json_get_string(const cJSON *object, const char *key);
/* The same, with "" in place of NULL. */
const char *json_get_text(const cJSON *object, const char *key);
double json_get_number(const cJSON *object, const char *key);
/* Rounds towards zero and saturates. */
int64_t json_get_int(const cJSON *object, const char *key);
bool json_get_bool(const cJSON *object, const char *key);
bool json_fits_depth(const cJSON *node, int levels);
bool json_has_string(const cJSON *array, const char *text);
/* Whether `name` fits one of an array of wildcard patterns; `flags` are those of fnmatch(). */
bool json_has_match(const cJSON *patterns, const char *name, int flags);

static inline cJSON *json_first(const cJSON *container) {
    return container ? container->child : NULL;
}

/* Declares `item` as each element or member in turn. */
#define json_each(item, container) for (cJSON *item = json_first(container); item; item = item->next)

/* Building. Containers take the values given to them, and leave out NULL ones:
 *     json_object("path", json_string(path), "line", json_number(3)) */

#define json_object(...) json_object_of(__VA_ARGS__, (const char *)NULL)
cJSON *json_object_of(const char *key, ...);
/* NULL gives NULL. */
cJSON *json_string(const char *text);
cJSON *json_str(struct str text);
cJSON *json_stringf(const char *format, ...) PRINTF(1);
/* The same without a copy; it leaves `text` empty. */
cJSON *json_take_text(struct buf *text);
cJSON *json_strings(const struct strings *list);
cJSON *json_number(double value);
cJSON *json_bool(bool value);
/* True, or else NULL: a member that is there only when it is set. */
cJSON *json_flag(bool value);
/* NULL gives NULL. */
cJSON *json_copy(const cJSON *node);
/* Replaces or adds a member; a NULL value removes it. */
void json_set(cJSON *object, const char *key, cJSON *value);
/* The same for several: json_set_all(object, "path", json_string(path), "line", json_number(3)). */
#define json_set_all(object, ...) json_set_members(object, __VA_ARGS__, (const char *)NULL)
void json_set_members(cJSON *object, ...);
/* Copies each member of `from` into `object`. */
void json_update(cJSON *object, const cJSON *from);
/* Removes, at any depth, each member that an earlier one of the same name hides from json_get(). */
void json_drop_repeats(cJSON *node);
void json_push(cJSON *array, cJSON *value);

/* Writing. */

/* On one line. NULL is written as null. */
void json_write(struct buf *out, const cJSON *node);
/* The same as a string that the caller frees. */
char *json_print(const cJSON *node);
/* Indented, for people. */
void json_write_pretty(struct buf *out, const cJSON *node);
/* Replaces a private file with one line, as file_write() does. */
bool json_save(const char *path, const cJSON *node, struct error *err);
/* A quoted string; `text` must be valid UTF-8. Request bodies are written with this, not through a tree. */
void json_write_string(struct buf *out, struct str text);
/* The same without the quotes, to join several pieces into one string. */
void json_write_escaped(struct buf *out, struct str text);
