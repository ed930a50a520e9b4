#include "sandbox/environment.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "guard/places.h"
#include "guard/scrub.h"
#include "sandbox/kernel.h"

#include <unistd.h>

#define LOOPBACK "localhost,127.0.0.1,::1,0.0.0.0"

static bool names_registry(const char *name) {
    return json_has_match(json_get(data_json("sandbox.json"), "registry_environment"), name, 0);
}

bool environment_passes(const struct guard *guard, enum access access, const char *name) {
    const cJSON *data = data_json("sandbox.json");
    if (json_at(data, "unattended", name))
        return false;
    return access == ACCESS_HOST || json_has_match(json_get(data, "environment"), name, 0) ||
           json_has_match(json_at(guard->settings->values, "sandbox", "env"), name, 0) ||
           (access == ACCESS_NETWORK &&
            (json_has_match(json_get(data, "network_environment"), name, 0) || names_registry(name)));
}

void environment_build(struct strings *env, const struct guard *guard, enum access access) {
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = str_dup((struct str){*entry, strcspn(*entry, "=")});
        struct buf line = {0};
        bool whole = environment_passes(guard, access, name);
        if (!whole && !names_registry(name))
            continue;
        buf_adds(&line, *entry);
        if (!whole)
            scrub_settings(&line);
        strings_take(env, buf_detach(&line));
    }
    json_each (variable, json_get(data_json("sandbox.json"), "unattended"))
        strings_addf(env, "%s=%s", variable->string, variable->valuestring);
}

/* GIT_CONFIG_COUNT is taken: the sandbox tells git of its stand-ins by that. */
void environment_set_git(struct strings *env, const char *key, const char *value) {
    AUTO_BUF(setting);
    buf_add_quoted(&setting, path_format("%s=%s", key, value).text);
    vec_each (line, env) {
        if (text_starts(*line, "GIT_CONFIG_PARAMETERS=")) {
            string_replace(line, xformat("%s %s", *line, setting.data));
            return;
        }
    }
    strings_addf(env, "GIT_CONFIG_PARAMETERS=%s", setting.data);
}

char *environment_provide(const struct guard *guard, const char *name) {
    AUTO_FREE char *path = guard->readable ? path_join(guard->readable, name) : NULL;
    bool there =
        path && (file_exists(path) || file_write(path, str_of(data_get(name)), PRIVATE_FOLDER, NULL));
    return there ? xstrdup(path) : NULL;
}

/* The user's own value, if commands get that, comes first. */
static void add_options(struct strings *env, const struct guard *guard, const char *name,
                        const char *options) {
    const char *own = environment_passes(guard, ACCESS_SANDBOX, name) ? getenv(name) : NULL;
    strings_addf(env, "%s=%s%s%s", name, own ? own : "", own ? " " : "", options);
}

void environment_add_proxy(struct strings *env, const struct guard *guard, int port, bool all_java) {
    const cJSON *data = data_json("network.json");
    AUTO_FREE char *url = xformat("http://127.0.0.1:%d", port);
    json_each (name, json_get(data, "proxy_variables"))
        strings_addf(env, "%s=%s", name->valuestring, url);
    strings_add(env, "no_proxy=" LOOPBACK, "NO_PROXY=" LOOPBACK);
    if (places_exceptions(guard->places)->git_has_proxy)
        environment_set_git(env, "http.proxy", url);

    AUTO_BUF(java);
    buf_add_replacing(&java, str_of(json_get_string(data, "java_options")), "{port}",
                      str_of(strrchr(url, ':') + 1));
    json_each (name, json_get(data, "java_variables"))
        add_options(env, guard, name->valuestring, java.data);
    if (all_java)
        add_options(env, guard, "JAVA_TOOL_OPTIONS", java.data);

    AUTO_FREE char *preload = environment_provide(guard, "node-proxy.cjs");
    AUTO_BUF(node);
    buf_adds(&node, "--require ");
    json_write_string(&node, str_of(preload));
    if (preload)
        add_options(env, guard, "NODE_OPTIONS", node.data);
}
