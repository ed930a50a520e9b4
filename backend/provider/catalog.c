#include "provider/catalog.h"

#include "base/data.h"
#include "config/paths.h"
#include "io/http_url.h"

#include <fnmatch.h>

void catalog_merge(cJSON *row, const cJSON *layer) {
    json_each (member, cJSON_IsObject(layer) ? layer : NULL) {
        if (!cJSON_IsObject(member)) {
            json_set(row, member->string, cJSON_IsNull(member) ? NULL : json_copy(member));
            continue;
        }
        if (!cJSON_IsObject(json_get(row, member->string)))
            json_set(row, member->string, cJSON_CreateObject());
        catalog_merge(json_get(row, member->string), member);
    }
}

bool catalog_set(cJSON *object, const char *path, cJSON *value) {
    const char *dot = strchr(path, '.');
    AUTO_FREE char *key = str_dup(dot ? str_between(path, dot) : str_of(path));
    bool was_there = json_get(object, key);
    if (!dot)
        json_set(object, key, value);
    else if (value && !cJSON_IsObject(json_get(object, key)))
        json_set(object, key, cJSON_CreateObject());
    return dot ? catalog_set(json_get(object, key), dot + 1, value) : was_there;
}

/* Providers */

static const cJSON *shipped(const char *section) {
    return json_get(data_json("providers.json"), section);
}

static const cJSON *user_provider(const struct settings *settings, const char *name) {
    return json_at(settings->values, "providers", name);
}

/* The name of the shipped row that a provider is built on, if there is one. */
static const char *kind_of(const struct settings *settings, const char *name) {
    const char *like = json_get_string(user_provider(settings, name), "like");
    const char *alias = json_get_string(shipped("aliases"), like ? like : name);
    return alias ? alias : like ? like : name;
}

void catalog_providers(const struct settings *settings, struct strings *names) {
    json_each (provider, json_get(settings->values, "providers"))
        strings_add_once(names, provider->string);
    json_each (provider, shipped("providers"))
        strings_add_once(names, provider->string);
}

static void fail_unknown(const char *name, struct error *err) {
    AUTO_BUF(known);
    json_each (provider, shipped("providers"))
        buf_addf(&known, "%s%s", known.len ? ", " : "", provider->string);
    error_set(
        err, ERROR_SETUP,
        "unknown provider '%s'. Use one of %s; or give providers.%s an api and a base_url in settings.json",
        name, buf_cstr(&known), name);
}

static struct str variable_of(const cJSON *row, const char *member) {
    return str_trim(str_of(getenv(json_get_text(row, member))));
}

/* A local server's variable may be as little as a host, or a port behind a colon. */
static void add_url_from_variable(struct buf *url, struct str value, const cJSON *row) {
    bool bare = json_get_bool(row, "local") && !str_find(value, str_of("://"));
    buf_addf(url, "%s%.*s",
             !bare                    ? ""
             : str_starts(value, ":") ? "http://127.0.0.1"
                                      : "http://",
             STR_ARGS(value));
    if (bare && (!str_find(value, str_of(":")) || str_ends(value, "]")))
        buf_addf(url, ":%d", url_port(json_get_string(row, "base_url")));
}

/* Leaves `base_url` ready for a path, and its query, which belongs after that, in `query`. */
static bool settle_base_url(cJSON *row, const cJSON *user, const char *name, struct error *err) {
    const char *variable = json_get_string(row, "base_url_env"), *own = json_get_string(user, "base_url");
    struct str moved = own ? str_of("") : variable_of(row, "base_url_env");
    AUTO_BUF(url);
    AUTO_BUF(usual);
    if (own)
        buf_add(&url, str_trim(str_of(own)));
    else if (moved.len)
        add_url_from_variable(&url, moved, row);
    else if (!variables_expand(&usual, json_get_text(row, "base_url"), err))
        return err && error_set(err, ERROR_SETUP, "%s: %s", name, err->message);
    /* Google's global host is the one without a region in its name. */
    buf_add_replacing(&url, buf_str(&usual), "://global-", str_of("://"));
    AUTO_FREE char *origin = url_origin(url.data);
    if (!origin && variable && !own)
        return error_set(err, ERROR_SETUP, "%s must be an http or https URL", variable);
    if (!origin)
        return error_set(err, ERROR_SETUP,
                         "providers.%s needs a base_url that starts with http:// or https://", name);
    struct str query = buf_str(&url), base = {0};
    str_next(&query, '?', &base);
    const char *version = json_get_text(row, "adds_version"),
               *path = moved.len ? json_get_text(row, "env_path") : "";
    base = str_without_end(str_strip(base, "", "/"), version);
    json_set(row, "base_url", json_stringf("%.*s%s", STR_ARGS(base), str_ends(base, path) ? "" : path));
    json_set(row, "query", query.len ? json_str(query) : NULL);
    return true;
}

void catalog_add_query(struct buf *url, const cJSON *row) {
    if (json_get(row, "query"))
        buf_addf(url, "%c%s", strchr(buf_cstr(url), '?') ? '&' : '?', json_get_string(row, "query"));
}

/* What the vendor's own programs take from the environment. With a gateway, the other key is the gateway's.
 */
static void add_environment(cJSON *row, const cJSON *other, const cJSON *user) {
    bool wanted = !variable_of(row, "api_key_env").len || variable_of(row, "base_url_env").len;
    if (wanted && variable_of(other, "api_key_env").len && !json_get(user, "api_key_env") &&
        !json_get(user, "api_key_cmd"))
        catalog_merge(row, other);
    for (struct str lines = variable_of(row, "headers_env"), value, name; str_next(&lines, '\n', &value);) {
        AUTO_FREE char *header = str_next(&value, ':', &name) ? str_dup(str_trim(name)) : NULL;
        AUTO_JSON cJSON *layer =
            json_object("headers", header ? json_object(header, json_str(str_trim(value))) : NULL);
        catalog_merge(row, layer);
    }
}

void catalog_add_variables(const struct settings *settings, const char *provider, struct strings *names) {
    const cJSON *known = json_get(shipped("providers"), kind_of(settings, provider));
    strings_add(names, json_get_string(known, "base_url_env"), json_get_string(known, "headers_env"));
    variables_add_named(names, json_get(known, "base_url"));
    variables_add_named(names, json_get(known, "quirks"));
}

/* Everything below the model families and the user's own words. */
static cJSON *shipped_row(const struct settings *settings, const char *name, struct error *err) {
    const cJSON *user = user_provider(settings, name);
    const char *kind = kind_of(settings, name);
    const cJSON *known = json_get(shipped("providers"), kind);
    const char *api = json_get_string(json_get(user, "api") ? user : known, "api");
    const char *auth = json_get_string(user, "auth");
    if (!api || !json_get(shipped("apis"), api) || (!known && json_get(user, "like"))) {
        fail_unknown(kind, err);
        return NULL;
    }
    cJSON *row = json_copy(shipped("defaults"));
    AUTO_JSON cJSON *vendor = json_copy(known);
    if (!streq(api, json_get_string(known, "api")))
        json_set(vendor, "quirks", NULL);
    /* A vendor's key must not go to a look-alike that the user never gave it to. */
    bool look_alike = json_get(user, "like") && json_get(user, "base_url");
    if (look_alike)
        json_set(vendor, "api_key_env", NULL);
    if (look_alike || json_get(user, "api_key_env"))
        json_set(vendor, "api_key_cmd", NULL);
    catalog_merge(row, json_get(shipped("apis"), api));
    catalog_merge(row, vendor);
    if (!json_get(user, "base_url")) /* they are for the address in the environment, or the usual one */
        add_environment(row, json_get(vendor, "other_key"), user);
    catalog_merge(row, auth ? json_get(shipped("auths"), auth) : NULL);
    json_set(row, "api", json_string(api));
    if (user)
        json_set(row, "on_request", NULL);
    if (json_get(user, "retries"))
        json_set(row, "busy_retries", json_copy(json_get(user, "retries")));
    if (streq(json_get_string(user, "cache"), "1h"))
        json_set(json_get(row, "quirks"), "cache_ttl", json_string("1h"));
    return row;
}

static cJSON *with_user_provider(cJSON *row, const struct settings *settings, const char *name,
                                 struct error *err) {
    catalog_merge(row, user_provider(settings, name));
    json_set(row, "provider", json_string(name));
    if (settle_base_url(row, user_provider(settings, name), name, err))
        return row;
    cJSON_Delete(row);
    return NULL;
}

cJSON *catalog_provider(const struct settings *settings, const char *name, struct error *err) {
    cJSON *row = shipped_row(settings, name, err);
    return row ? with_user_provider(row, settings, name, err) : NULL;
}

cJSON *catalog_rows(const struct settings *settings, bool (*test)(const cJSON *row)) {
    AUTO_STRINGS(names);
    cJSON *rows = cJSON_CreateObject();
    catalog_providers(settings, &names);
    vec_each (name, &names) {
        AUTO_JSON cJSON *row = catalog_provider(settings, *name, NULL);
        json_set(rows, *name, row && test(row) ? json_copy(row) : NULL);
    }
    return rows;
}

/* Models */

static bool matches(const char *patterns, const char *text) {
    str_each (piece, str_of(patterns), '|') {
        AUTO_FREE char *pattern = str_dup(piece);
        if (fnmatch(pattern, text, FNM_CASEFOLD) == 0)
            return true;
    }
    return !patterns;
}

/* Without what a host adds, as in `anthropic/claude-x`, `us.anthropic.claude-x` and `claude-x@20260101`. */
static char *bare_id(const char *id) {
    if (strrchr(id, '/'))
        id = strrchr(id, '/') + 1;
    for (const char *dot; (dot = strchr(id, '.')) && strcspn(id, "0123456789") > (size_t)(dot - id);)
        id = dot + 1;
    return str_dup(str_upto(str_of(id), strcspn(id, "@")));
}

static void add_families(cJSON *row, const char *kind, const char *id) {
    json_each (family, data_json("models-families.json"))
        if (matches(json_get_string(family, "api"), json_get_string(row, "api")) &&
            matches(json_get_string(family, "provider"), kind) && matches(json_get_string(family, "id"), id))
            catalog_merge(json_get(row, "quirks"), json_get(family, "quirks"));
}

/* Behind a gateway a model keeps its limits, but its price is the gateway's business. */
static void add_listed(cJSON *row, const char *kind, const char *id, const char *bare) {
    json_each (vendor, json_get_bool(row, "local") ? NULL : data_json("models.json")) {
        AUTO_JSON cJSON *entry = json_copy(json_get(vendor, json_get(vendor, id) ? id : bare));
        if (!streq(vendor->string, kind))
            json_set(entry, "price", NULL);
        catalog_merge(row, entry);
    }
}

/* Figures only: the cache is no place from which to take an address or a command. */
static void add_learned(cJSON *row, const cJSON *facts) {
    AUTO_JSON cJSON *figures =
        json_object("context", json_copy(json_get(facts, "context")), "max_output",
                    json_copy(json_get(facts, "max_output")), "price", json_copy(json_get(facts, "price")));
    catalog_merge(row, figures);
}

cJSON *catalog_model(const struct settings *settings, const cJSON *learned, const char *provider,
                     const char *id, struct error *err) {
    cJSON *row = shipped_row(settings, provider, err);
    if (!row)
        return NULL;
    AUTO_FREE char *name = xformat("%s/%s", provider, id);
    AUTO_JSON cJSON *flat_rate = json_copy(json_get(row, "price"));
    AUTO_FREE char *bare = bare_id(id);
    add_families(row, kind_of(settings, provider), bare);
    add_listed(row, kind_of(settings, provider), id, bare);
    add_learned(row, json_at(learned, provider, id));
    if (flat_rate)
        json_set(row, "price", json_copy(flat_rate));
    row = with_user_provider(row, settings, provider, err);
    const cJSON *user = row ? json_at(settings->values, "models", name) : NULL;
    if (json_get(user, "price")) /* the list price's tiers do not apply to the user's own */
        json_set(row, "price", NULL);
    if (json_get(user, "max_output") && !cJSON_IsFalse(json_at(row, "quirks", "max_output")))
        json_set(json_get(row, "quirks"), "max_output", json_copy(json_get(user, "max_output")));
    catalog_merge(row, user);
    return row;
}

void catalog_ids(const struct settings *settings, const cJSON *learned, const char *provider,
                 struct strings *ids) {
    json_each (entry, json_get(settings->values, "models")) {
        struct str id = str_of(entry->string);
        if (str_skip(&id, provider) && str_skip(&id, "/"))
            strings_add_once(ids, id.data);
    }
    const cJSON *listed = json_get(learned, provider);
    if (!cJSON_IsObject(listed))
        listed = json_get(data_json("models.json"), kind_of(settings, provider));
    json_each (entry, listed)
        strings_add_once(ids, entry->string);
}

cJSON *catalog_learned(void) {
    AUTO_FREE char *path = paths_cache("models.json");
    cJSON *learned = json_load(path, NULL);
    if (cJSON_IsObject(learned))
        return learned;
    cJSON_Delete(learned);
    return cJSON_CreateObject();
}

bool catalog_learn(const char *provider, const cJSON *models, struct error *err) {
    AUTO_FREE char *path = paths_cache("models.json");
    AUTO_JSON cJSON *learned = catalog_learned();
    json_set(learned, provider, json_copy(models));
    return json_save(path, learned, err);
}
