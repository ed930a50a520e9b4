#include "guard/hosts.h"

#include "base/data.h"
#include "base/file.h"
#include "base/utf8.h"
#include "guard/places.h"
#include "io/http_url.h"

extern char **environ;

enum {
    MAX_HOST_BYTES = 260,
    MAX_SETTINGS_BYTES = 1 << 20
};

bool destination_parse(struct destination *to, struct str text, int default_port) {
    AUTO_FREE char *lower = str_dup_lower(text);
    if (text.len > MAX_HOST_BYTES || strspn(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") != text.len)
        return false;
    bool has_port = str_from_last(text, ':').len && !str_ends(text, "]");
    AUTO_FREE char *url = xformat("http://%s", lower);
    AUTO_FREE char *host = url_host(url);
    struct str name = str_without_end(str_of(host), ".");
    if (!name.len || str_ends(name, "."))
        return false;
    AUTO_FREE char *plain = xformat("http://%.*s", STR_ARGS(name));
    *to =
        (struct destination){url_host(plain), has_port ? url_port(url) : default_port, url_is_private(plain)};
    return to->host && to->port > 0;
}

void destinations_release(struct destinations *list) {
    vec_each (to, list)
        free(to->host);
    vec_release(list);
}

/* Package managers. */

static const cJSON *registries(void) {
    return json_get(data_json("network.json"), "registries");
}

static void add_urls(struct strings *rules, const char *text) {
    for (const char *at = text; at && (at = strstr(at, "http")); at++) {
        AUTO_FREE char *url = str_dup((struct str){at, strcspn(at, " \t\r\"'<>,|")});
        AUTO_FREE char *host = url_host(url);
        AUTO_FREE char *rule = host ? xformat("net:%s:%d", host, url_port(url)) : NULL;
        AUTO_FREE char *for_host = host ? xformat("net:%s", host) : NULL;
        bool blocker = streq(host, "0.0.0.0"); /* the mirror by which Maven's settings bar plain HTTP */
        if (rule && !blocker && !strpbrk(host, "*?$") && !strings_has(rules, rule) &&
            !strings_has(rules, for_host))
            strings_add(rules, rule);
    }
}

/* Maven's sample settings, which users copy, name hosts in comments. */
static void drop_xml_comments(struct buf *text) {
    for (const char *start, *end; (start = strstr(buf_cstr(text), "<!--")) && (end = strstr(start, "-->"));)
        buf_splice(text, (size_t)(start - text->data), (size_t)(end + 3 - start), (struct str){0});
}

/* A project's own files do not count, as the model can write them. */
static void add_mirrors(struct strings *rules, const cJSON *registry) {
    json_each (name, json_get(registry, "variables"))
        add_urls(rules, getenv(name->valuestring));
    json_each (file, json_get(registry, "files")) {
        AUTO_FREE char *path = places_expand(file->valuestring);
        AUTO_BUF(text);
        if (path && file_read(path, MAX_SETTINGS_BYTES, &text, NULL))
            drop_xml_comments(&text);
        str_each (each, buf_str(&text), '\n') {
            str_skip(&each, UTF8_BOM);
            AUTO_FREE char *line = str_dup(str_trim(each));
            char *comment = strstr(line, " #");
            if (comment)
                *comment = '\0';
            if (json_has_match(json_get(registry, "lines"), line, 0))
                add_urls(rules, line);
        }
    }
}

static const cJSON *find_usual(const struct destination *to) {
    json_each (registry, registries())
        if (to->port == 443 && json_has_string(json_get(registry, "hosts"), to->host))
            return registry;
    return NULL;
}

bool hosts_is_usual(const struct destination *to) {
    return find_usual(to) != NULL;
}

/* A mirror that serves several package managers belongs to none. */
static const cJSON *find_mirrored(const struct destination *to) {
    AUTO_FREE char *rule = xformat("net:%s:%d", to->host, to->port);
    const cJSON *found = NULL;
    json_each (registry, registries()) {
        AUTO_STRINGS(mirrors);
        add_mirrors(&mirrors, registry);
        if (strings_has(&mirrors, rule) && found)
            return NULL;
        if (strings_has(&mirrors, rule))
            found = registry;
    }
    return found;
}

const char *hosts_add_registry(struct strings *rules, const struct destination *to) {
    const cJSON *usual = find_usual(to), *registry = usual ? usual : find_mirrored(to);
    if (registry)
        strings_take(rules, usual ? xformat("net:%s", to->host) : xformat("net:%s:%d", to->host, to->port));
    json_each (host, json_get(registry, "hosts"))
        if (!usual || !streq(host->valuestring, to->host))
            strings_addf(rules, "net:%s", host->valuestring);
    add_mirrors(rules, registry);
    return registry ? registry->string : NULL;
}

/* This machine's ports. */

static void add_if_local(struct destinations *list, struct str text) {
    struct destination to = {0};
    if (destination_parse(&to, text, 0) && is_one_of(to.host, "127.0.0.1 localhost [::1]"))
        vec_push(list, to);
    else
        free(to.host);
}

void hosts_add_services(struct destinations *services, const cJSON *settings, bool mirrors) {
    AUTO_STRINGS(rules);
    json_each (rule, json_get(settings, "allow"))
        strings_add(&rules, rule->valuestring);
    json_each (registry, mirrors ? registries() : NULL)
        add_mirrors(&rules, registry);
    vec_each (rule, &rules)
        if (text_starts(*rule, "net:"))
            add_if_local(services, str_of(*rule + strlen("net:")));
}

/* Every address in the settings and the providers counts, and so do the variables that those name. */
void hosts_add_trusted(struct destinations *trusted, const cJSON *settings) {
    static const char *const breaks = "/@=\" ,";
    int64_t login = json_get_int(json_get(data_json("providers.json"), "chatgpt_login"), "port");
    AUTO_BUF(text);
    json_write(&text, settings);
    buf_addf(&text, "%s localhost:%d GITHUB_API_URL", data_get("providers.json"), (int)login);
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = str_dup((struct str){*entry, strcspn(*entry, "=")});
        if (strcasestr(name, "_proxy") || strstr(text.data, name))
            buf_addf(&text, " %s", *entry + strlen(name));
    }
    buf_replace(&text, "0.0.0.0:", " localhost:");
    buf_replace(&text, "=:", " localhost:");
    for (const char *at = text.data; *at; at += strcspn(at, breaks), at += *at != '\0')
        add_if_local(trusted, (struct str){at, strcspn(at, breaks)});
    hosts_add_services(trusted, settings, true);
}
