#include "guard/secrets.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"
#include "guard/places.h"
#include "guard/provenance.h"
#include "guard/rules.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

extern char **environ;

enum {
    MIN_RANDOM_BYTES = 16,
    MAX_ENV_FILE_BYTES = 256 << 10,
    MAX_SECRETS = 500,
};

bool secrets_is_path(const struct guard *guard, const char *spelled) {
    AUTO_FREE char *path = aliases_resolve(&guard->places->aliases, spelled);
    return secrets_is_place(guard, path);
}

bool secrets_is_place(const struct guard *guard, const char *path) {
    /* A Python environment is often a folder named .env. */
    if (places_is_secret_name(path_name(path)) && !file_is_folder(path) &&
        !provenance_is(PROVENANCE_MADE, guard->root, provenance_digest(path).text))
        return true;
    if (strstr(path, "/" JAIL_STORES "/") || streq(path_name(path), JAIL_STORES))
        return true;
    if (path_within(path, "/proc")) /* it shows our own environment and memory */
        return true;
    if (guard->readable && path_within(path, guard->readable))
        return false;
    const struct places *places = guard->places;
    if (rules_find_path(guard->root, places->denied_globs, path, false))
        return true;
    const char *secret = places_find(&places->secret, path);
    if (!secret)
        return false;
    const char *readable = places_find(&places_exceptions(places)->readable, path),
               *writable = places_find(&places->writable, path);
    return strlen(secret) >= GREATER(str_of(readable).len, str_of(writable).len);
}

bool secrets_is_denied(const struct guard *guard, const char *path) {
    json_each (entry, json_at(guard->settings->values, "sandbox", "deny_read")) {
        AUTO_FREE char *denied = path_resolve(guard->root, entry->valuestring);
        if (path_within(path, denied))
            return true;
    }
    return rules_find_path(guard->root, json_get(guard->settings->values, "deny"), path, false) ||
           rules_find_limit(guard, path);
}

void secrets_add_granted(const struct guard *guard, struct strings *paths) {
    json_each (rule, json_get(guard->settings->values, "allow")) {
        AUTO_FREE char *path = places_rule_path(guard->root, rule->valuestring, "secret:");
        if (path && !secrets_is_denied(guard, path) && !places_covers_closed(guard->places, path) &&
            !rules_find_path(guard->root, json_get(guard->settings->values, "ask"), path, false))
            strings_add(paths, path);
    }
}

static struct strings remembered;

void secrets_remember(const char *value) {
    if (str_of(value).len >= MIN_SECRET_BYTES)
        strings_add_once(&remembered, value);
}

const struct strings *secrets_remembered(void) {
    return &remembered;
}

static void add(struct strings *values, struct str value) {
    AUTO_FREE char *text = str_dup(value);
    if (value.len >= MIN_SECRET_BYTES && values->len < MAX_SECRETS)
        strings_add_once(values, text);
}

/* By its last word, so that GITHUB_TOKEN_2 and apiKey are, and TOKENIZER and KEY_FILE are not. */
static bool is_key_name(struct str name) {
    name = str_strip(name, "", DIGITS "_");
    json_each (ending, json_get(data_json("guard-places.json"), "key_names")) {
        size_t len = strlen(ending->valuestring);
        if (name.len >= len && str_is_nocase(str_from(name, name.len - len), ending->valuestring))
            return true;
    }
    return false;
}

/* "postgres" and "test-token" are everywhere in source code, which the model must see as it is. */
static bool is_distinctive(const char *value) {
    return strlen(value) >= MIN_RANDOM_BYTES ||
           (value[strspn(value, LOWER "-_ ")] && value[strspn(value, DIGITS)]);
}

/* It has a long run of letters and digits, as a model's name or a host's does not. */
static bool looks_random(const char *value) {
    for (size_t len; *value; value += GREATER(len, 1)) {
        len = strspn(value, LOWER UPPER DIGITS);
        if (len >= MIN_RANDOM_BYTES && strcspn(value, DIGITS) < len && strspn(value, DIGITS) < len)
            return true;
    }
    return false;
}

static struct str url_password(struct str url) {
    struct str authority = {0}, user = {0}, name;
    url = str_between(str_find(url, str_of("://")) + 3, str_end(url));
    str_next(&url, '/', &authority);
    if (str_count(authority, '@'))
        str_next(&authority, '@', &user);
    str_next(&user, ':', &name);
    return user;
}

/* `private` says that it comes from a file of secrets, where a value of any name may be one. */
static void add_variable(struct strings *values, struct str name, struct str value, bool private) {
    AUTO_FREE char *text = str_dup(value);
    bool named = is_key_name(name), is_url = strstr(text, "://"),
         is_reference = *text && strchr("/~.$", *text);
    if (looks_random(text) ? named || (private && *text != '/')
                           : named && !is_url && !is_reference && is_distinctive(text))
        add(values, value);
    if (is_url)
        add_variable(values, str_of("password"), url_password(value), false);
}

/* The secrets in settings and token files: by their key, by `api_key_env`, and by `${NAME}`. */
static void add_json(struct strings *values, const cJSON *node) {
    json_each (child, node)
        add_json(values, child);
    if (!cJSON_IsString(node))
        return;
    struct str key = str_of(node->string), text = str_of(node->valuestring);
    if (str_is(key, "api_key_env"))
        add(values, str_of(getenv(text.data)));
    for (const char *at = text.data; (at = strstr(at, "${")); at += 2) {
        AUTO_FREE char *name = str_dup((struct str){at + 2, strspn(at + 2, LOWER UPPER DIGITS "_")});
        add_variable(values, key, str_of(getenv(name)), true);
    }
    str_skip(&text, "Bearer ");
    add_variable(values, key, text, false);
}

static struct str env_value(struct str text) {
    struct str value = {0};
    char quote = (char)(text.len ? *text.data : 0);
    if (quote == '"' || quote == '\'') {
        text = str_from(text, 1);
        str_next(&text, quote, &value);
        return value;
    }
    const char *comment = str_find(text, str_of(" #"));
    return comment ? str_trim_end(str_between(text.data, comment)) : text;
}

/* JSON, lines of NAME=value or NAME: value, or a bare key. */
static void add_file(struct strings *values, const char *path) {
    AUTO_BUF(text);
    file_read(path, MAX_ENV_FILE_BYTES, &text, NULL);
    AUTO_JSON cJSON *json = json_parse(buf_str(&text), NULL);
    add_json(values, json);
    buf_replace(&text, "\r", "\n");
    str_each (line, json ? str_of("") : buf_str(&text), '\n') {
        struct str name;
        const char *colon = str_find(line, str_of(": "));
        if (str_next(&line, colon && !str_count(str_between(line.data, colon), '=') ? ':' : '=', &name))
            add_variable(values, line.len > 1 ? str_trim(name) : str_of(""),
                         env_value(str_trim(line.len > 1 ? line : name)), true);
    }
}

void secrets_remember_file(const char *path) {
    add_file(&remembered, path);
}

void secrets_gather(struct strings *values, const struct places *places) {
    for (char **entry = environ; *entry; entry++) {
        struct str value = str_of(*entry), name;
        if (str_next(&value, '=', &name))
            add_variable(values, name, value, false);
    }
    AUTO_FREE char *tokens = paths_state("tokens");
    file_each (file, tokens) {
        AUTO_JSON cJSON *json = json_load(file.path, NULL);
        add_json(values, json);
    }
    add_json(values, places->settings->values);
    vec_each (name, places->top_secrets) {
        AUTO_FREE char *path = path_join(places->root, *name);
        if (text_starts(*name, ".env") &&
            !provenance_is(PROVENANCE_MADE, places->root, provenance_digest(path).text))
            add_file(values, path);
    }
    json_each (rule, json_get(places->settings->values, "allow")) {
        AUTO_FREE char *path = places_rule_path(places->root, rule->valuestring, "secret:");
        if (path)
            add_file(values, path);
    }
}
