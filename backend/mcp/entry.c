#include "mcp/entry.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"
#include "config/settings.h"
#include "io/http_url.h"
#include "io/search_path.h"

#include <fcntl.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#endif

enum {
    KEY_DIGITS = 24
};

/* NULL if none of `names` is on PATH. */
static cJSON *find_program(const cJSON *names) {
    json_each (name, names) {
        AUTO_FREE char *path = search_path_find(name->valuestring);
        if (path)
            return json_string(path);
    }
    return NULL;
}

/* The user's members replace the preset's, but add to its `args` and `env`. */
static cJSON *with_preset(const cJSON *setting, const cJSON *preset) {
    cJSON *entry = json_copy(json_get(preset, "entry")), *env = cJSON_CreateObject();
    cJSON *args = json_get(setting, "command") ? cJSON_CreateArray() : json_copy(json_get(entry, "args"));
    json_each (names, json_get(preset, "programs"))
        json_set(env, names->string, find_program(names));
    if (geteuid() == 0)
        json_update(env, json_get(preset, "env_as_root"));
    json_update(env, json_get(setting, "env"));
    json_each (arg, json_get(setting, "args"))
        json_push(args, json_copy(arg));
    json_update(entry, setting);
    json_set(entry, "args", args);
    json_set(entry, "env", env);
    return entry;
}

static void expand_strings(cJSON *node, struct error *err) {
    json_each (child, node)
        expand_strings(child, err);
    if (cJSON_IsString(node)) {
        AUTO_BUF(text);
        variables_expand(&text, node->valuestring, err);
        cJSON_SetValuestring(node, buf_cstr(&text));
    }
}

static bool check(const cJSON *entry, struct error *err) {
    const char *url = json_get_string(entry, "url"), *cwd = json_get_string(entry, "cwd");
    AUTO_FREE char *origin = url ? url_origin(url) : NULL;
    if (!url == !str_of(json_get_string(entry, "command")).len)
        return error_set(err, ERROR_SETUP, "give it either `command` or `url`");
    if (url && !origin)
        return error_set(err, ERROR_SETUP, "its `url` must start with http:// or https://");
    if (str_is_nocase(str_trim(str_of(json_get_string(entry, "type"))), "sse"))
        return error_set(err, ERROR_SETUP,
                         "the retired HTTP+SSE transport is not supported; give the server's Streamable HTTP "
                         "`url` (it often ends in /mcp) and remove `type`");
    return url || file_is_folder(cwd) || error_set(err, ERROR_SETUP, "its `cwd`, %s, is no folder", cwd);
}

/* `env`, `headers` and `oauth` count as they were written, so that a new token does not make a new server. */
static struct token key_of(const cJSON *setting, const cJSON *entry) {
    static const char *const expanded[] = {"name", "command", "args", "cwd", "url"};
    static const char *const written[] = {"env", "headers", "oauth", "type", "preset"};
    AUTO_BUF(text);
    for (size_t i = 0; i < COUNT(expanded); i++)
        json_write(&text, json_get(entry, expanded[i]));
    for (size_t i = 0; i < COUNT(written); i++)
        json_write(&text, json_get(setting, written[i]));
    return hash_hex(buf_str(&text), KEY_DIGITS);
}

/* Where the user's own server starts. It should see the project, but runs outside the sandbox, so the
 * project's files must not choose its code. Only a command of a known form starts there. */

static bool is_listed(const char *list, const char *name) {
    return json_has_match(json_get(data_json("mcp.json"), list), name, 0);
}

static bool is_launcher(const char *word) {
    AUTO_FREE char *name = str_dup((struct str){path_name(word), strcspn(path_name(word), "@=")});
    return *word != '@' &&
           (is_listed("launchers", name) || is_listed("interpreters", name) || is_listed("builders", name));
}

/* A launcher that we do not know may be named like a server. It shows by the rest of its name, or by being
 * told to run something, or given code or settings, from its working directory. */
static bool suggests_launcher(const char *word, const char *root) {
    const char *value = *word == '-' && strchr(word, '=') ? strchr(word, '=') + 1 : word;
    if (*value == '/' || strstr(value, "://"))
        return false;
    AUTO_FREE char *path = path_join(root, value);
    return (*word != '-' && is_listed("launcher_names", word)) || is_listed("launcher_arguments", value) ||
           (!file_is_folder(path) && access(path, X_OK) == 0);
}

/* As opposed to a package that would be taken from the working directory. */
static bool is_published(const char *package) {
    return !is_listed("relative_packages", package) &&
           (!strchr(package, '/') || strchr("@/", *package) || strstr(package, "://"));
}

/* The first argument that is no option of a harmless kind. */
static cJSON *find_subject(const cJSON *args) {
    cJSON *arg = json_first(args);
    for (; arg; arg = arg->next) {
        if (arg->next && is_listed("package_options", arg->valuestring) &&
            is_published(arg->next->valuestring))
            arg = arg->next;
        else if (!is_listed("harmless_options", arg->valuestring))
            break;
    }
    return arg;
}

/* NULL for a relative one, and for a version manager's shim, which obeys the project. */
static char *find_command(const char *command) {
    AUTO_FREE char *path = *command == '/'        ? xstrdup(command)
                           : strchr(command, '/') ? NULL
                                                  : search_path_find(command);
    return path && !is_listed("shims", path) ? xstrdup(path) : NULL;
}

/* A script may run anything, unless its interpreter is known. */
static bool is_plain_program(const char *command, bool may_be_script) {
    AUTO_FREE char *path = find_command(command);
    char start[256] = "";
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (!path || read(fd, start, sizeof start - 1) < 2)
        return false;
    struct str line = str_first_line(str_of(start));
    if (!str_skip(&line, "#!"))
        return memchr(start, '\0', 16) != NULL; /* the shell would run a text */
    line = str_trim(line);
    str_skip(&line, "/usr/bin/env ");
    AUTO_FREE char *interpreter = str_dup(line);
    return is_listed("harmless_scripts", path) ||
           (may_be_script && is_listed("interpreters", path_name(interpreter)) && !strchr(interpreter, ' ') &&
            is_plain_program(interpreter, false));
}

/* Such as PYTHONPATH=src, or NODE_OPTIONS with a module to load first. */
static bool loads_from_folder(const cJSON *env) {
    json_each (variable, env) {
        const char *value = variable->valuestring;
        if (is_listed("loading_variables", variable->string) &&
            (*value != '/' || is_listed("relative_lists", value)))
            return true;
    }
    return false;
}

/* npx reads the settings of its folder, and puts that folder's packages on PATH. So it starts in the empty
 * one, and the shell through which it runs the server then moves to the project. */
static bool move_after_npx(cJSON *entry, const char *empty) {
    const char *script = json_get_text(data_json("mcp.json"), "npx_shell");
    AUTO_FREE char *shell = xformat("%s-shell", empty);
    if (!file_exists(shell) && !file_write(shell, str_of(script), PRIVATE_FOLDER, NULL))
        return false;
    return cJSON_InsertItemInArray(json_get(entry, "args"), 0, json_stringf("--script-shell=%s", shell));
}

/* Whether the server will work in the project, for which this may change its `args` and `cwd`. */
static bool bring_to_project(cJSON *entry, const char *root, const char *empty) {
    const char *command = json_get_text(entry, "command"), *name = path_name(command);
    cJSON *args = json_get(entry, "args"), *first = find_subject(args);
    const char *subject = first ? first->valuestring : "";
    bool is_container = is_one_of(name, "docker podman") && streq(subject, "run");
    bool is_module = text_starts(name, "python") && streq(subject, "-m") && first->next;
    for (const cJSON *arg = first; arg; arg = arg->next)
        if (is_container ? text_starts(arg->valuestring, "--env-file")
                         : is_launcher(arg->valuestring) || suggests_launcher(arg->valuestring, root))
            return false;
    bool is_fetched = *subject != '-' && is_published(subject) && is_listed("servers", subject);
    bool is_known = is_container || is_module || (streq(name, "uvx") && is_fetched) ||
                    (is_listed("interpreters", name) && *subject == '/') ||
                    (!is_launcher(name) && !is_listed("launcher_names", name) &&
                     (is_listed("servers", name) || is_listed("scripts", name)));
    AUTO_FREE char *npx = streq(name, "npx") && is_fetched ? find_command(command) : NULL;
    if (loads_from_folder(json_get(entry, "env")))
        return false;
    if (!is_known || !is_plain_program(command, true))
        return npx && move_after_npx(entry, empty);
    if (is_module) {
        AUTO_FREE char *option = xformat("-c%s", json_get_text(data_json("mcp.json"), "python_module"));
        cJSON_SetValuestring(first, option);
    }
    json_set(entry, "cwd", json_string(root));
    return true;
}

/* One in the empty folder still gets the project for a `.` that is the server's, and not its launcher's. */
static void point_at_project(const cJSON *entry, const char *root) {
    bool named = !is_launcher(json_get_text(entry, "command"));
    bool builds = is_listed("builders", path_name(json_get_text(entry, "command")));
    const char *before = "";
    json_each (arg, json_get(entry, "args")) {
        const char *word = arg->valuestring, *equals = *word == '-' ? strchr(word, '=') : NULL;
        const char *value = equals ? equals + 1 : word;
        bool is_option_of_launcher = arg->next && is_listed("folder_options", equals ? word : before);
        if (streq(value, ".") || streq(value, "./")) {
            AUTO_FREE char *filled = xformat("%.*s%s", STR_ARGS(str_between(word, value)), root);
            if (named && !builds && !is_option_of_launcher)
                cJSON_SetValuestring(arg, filled);
        } else if (*word != '-') {
            named = !is_launcher(word) && !is_listed("verbs", word);
            builds |= is_listed("builders", word);
        }
        before = arg->valuestring;
    }
}

static void place(cJSON *entry, const char *root, struct error *err) {
    AUTO_FREE char *empty = paths_cache("servers"), *sign = path_join(empty, "NOT-THE-PROJECT.txt");
    if (file_make_folders(empty, PRIVATE_FOLDER, err) && !file_exists(sign))
        file_write(sign, str_of(json_get_text(data_json("mcp.json"), "sign")), PRIVATE_FILE, NULL);
    json_set(entry, "cwd", json_string(empty));
    if (!json_get(entry, "env"))
        json_set(entry, "env", cJSON_CreateObject());
    bool in_project = !json_get(entry, "preset") && bring_to_project(entry, root, empty);
    json_set(entry, "placed", json_string(in_project ? "project" : "apart"));
    json_set(json_get(entry, "env"), "CLAUDE_PROJECT_DIR", json_string(root));
    if (!in_project)
        point_at_project(entry, root);
}

cJSON *mcp_entry_resolve(const cJSON *setting, const char *root) {
    const char *wanted = json_get_string(setting, "preset");
    const cJSON *preset = wanted ? json_at(data_json("mcp.json"), "presets", wanted) : NULL;
    struct error err = {0};
    cJSON *entry = preset ? with_preset(setting, preset) : json_copy(setting);
    expand_strings(entry, &err);
    json_set(entry, "name", json_string(setting->string));
    AUTO_FREE char *cwd = json_get(entry, "cwd") ? path_resolve(root, json_get_string(entry, "cwd")) : NULL;
    json_set(entry, "cwd", json_string(cwd));
    json_set(entry, "key", json_string(key_of(setting, entry).text));
    if (json_get(entry, "command") && !cwd)
        place(entry, root, &err);
    if (wanted && !preset)
        error_set(&err, ERROR_SETUP, "there is no preset `%s`; see :help agent-mcp-presets", wanted);
    if (err.kind || !check(entry, &err))
        json_set(entry, "problem", json_string(err.message));
    return entry;
}

void mcp_entry_environment(const cJSON *entry, struct strings *env) {
    json_each (variable, json_get(entry, "env"))
        strings_take(env, xformat("%s=%s", variable->string, variable->valuestring));
    for (char **line = environ; *line; line++) {
        AUTO_FREE char *name = str_dup((struct str){*line, strcspn(*line, "=")});
        /* One whose `cwd` says that it starts in the project may use the project's programs. */
        AUTO_FREE char *path = streq(name, "PATH") && (json_get(entry, "placed") ||
                                                       !search_path_bars(json_get_string(entry, "cwd")))
                                   ? search_path()
                                   : NULL;
        if (is_listed("environment", name) && !json_at(entry, "env", name))
            strings_take(env, path ? xformat("PATH=%s", path) : xstrdup(*line));
    }
}

/* By URL and not by name, so that a token goes to no other server than the one that it was issued for. */
static char *login_file(const cJSON *entry, const char *folder, const char *suffix) {
    AUTO_FREE char *name = xformat("%smcp-%s%s", folder,
                                   hash_hex(str_of(json_get_string(entry, "url")), KEY_DIGITS).text, suffix);
    return paths_state(name);
}

char *mcp_entry_token_path(const cJSON *entry) {
    return login_file(entry, "tokens/", ".json");
}

char *mcp_entry_scope_path(const cJSON *entry) {
    return login_file(entry, "scopes/", "");
}
