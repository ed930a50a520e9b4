#include "config/settings.h"

#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/claude.h"
#include "config/paths.h"
#include "config/settings_file.h"

#define DECLINED "declined "

/* What the user has agreed to in one project is kept in our state folder, where the project cannot reach it:
 *
 *     {"root": "/src/app", "allow": ["bash:git push"], "trusted": {"/src/app/.mcp.json": "<SHA-256>"}} */
static char *trust_path(const char *root) {
    return paths_state(path_format("trust/%s.json", hash_hex(str_of(root), 32).text).text);
}

static cJSON *trust_load(const char *root, struct strings *warnings, struct error *err) {
    AUTO_FREE char *path = trust_path(root);
    AUTO(settings_file_release) struct settings_file file = {0};
    if (!settings_file_read(&file, path, err))
        return NULL;
    return settings_file_check(&file, data_json("settings-trust.json"), warnings, err);
}

bool settings_grant(const char *root, const char *rule, struct error *err) {
    AUTO_FREE char *path = trust_path(root);
    AUTO_JSON cJSON *changes =
        json_object("root", json_string(root), "allow", cJSON_CreateStringArray(&rule, 1));
    return settings_file_update(path, changes, err);
}

bool settings_trust(const char *root, const cJSON *untrusted_file, bool given, struct error *err) {
    const char *once = json_get_string(untrusted_file, "offered_once");
    root = streq(once, "everywhere") ? "" : root;
    AUTO_FREE char *path = trust_path(root);
    cJSON *answer = json_stringf("%s%s", given ? "" : DECLINED, json_get_text(untrusted_file, "hash"));
    AUTO_JSON cJSON *changes = json_object("root", json_string(root), "trusted",
                                           json_object(json_get_text(untrusted_file, "path"), answer));
    return (!given && !once) || settings_file_update(path, changes, err);
}

/* A file that is being laid over the settings so far. */
struct layer {
    const char *path;
    bool trusted;
    struct buf wants; /* what was left out for want of trust, a line each */
};

static const cJSON *schema(void) {
    return data_json("settings.json");
}

static void add_covered(cJSON *common, const cJSON *names, const cJSON *patterns) {
    json_each (name, names)
        if (json_has_match(patterns, name->valuestring, 0) && !json_has_string(common, name->valuestring))
            json_push(common, json_copy(name));
}

static const cJSON *earlier(const cJSON *choices, const cJSON *a, const cJSON *b) {
    json_each (choice, choices)
        if (streq(choice->valuestring, a->valuestring) || streq(choice->valuestring, b->valuestring))
            return choice;
    return b;
}

/* A key's `restricts` says how its values combine, such that a later file can only narrow an earlier one. */
static cJSON *combined(const cJSON *key_schema, const cJSON *old, const cJSON *new) {
    const char *how = json_get_string(key_schema, "restricts");
    if (!old)
        return json_copy(new);
    if (streq(how, "lower"))
        return json_copy(old->valuedouble < new->valuedouble ? old : new);
    if (streq(how, "earlier"))
        return json_copy(earlier(json_get(key_schema, "one_of"), old, new));
    if (streq(how, "common")) {
        cJSON *common = cJSON_CreateArray();
        add_covered(common, old, new);
        add_covered(common, new, old);
        return common;
    }
    if (cJSON_IsArray(new))
        return settings_join_lists(old, new);
    if (!json_get(key_schema, "each"))
        return json_copy(new);
    /* A named entry is replaced whole: half of one server with half of another is neither. */
    cJSON *entries = json_copy(old);
    json_update(entries, new);
    return entries;
}

/* Nothing is cut short, as this is all that the user sees of what they are to trust. */
static void add_want(struct layer *layer, const char *group, const cJSON *value) {
    AUTO_BUF(line);
    if (value->string) {
        buf_addf(&line, "%s%s%s = ", group ? group : "", group ? "." : "", value->string);
        json_write(&line, value);
    } else {
        buf_addf(&line, "a %s hook%s: ", json_get_text(value, "event"),
                 json_get(value, "sandboxed") ? ", in the sandbox" : "");
        buf_add_replacing(&line, str_of(json_get_text(value, "command")), "\n", str_of(" ↵ "));
    }
    buf_adds(&layer->wants, layer->wants.len ? "\n" : "");
    utf8_add_excerpt(&layer->wants, buf_str(&line), line.len * 4);
}

/* Returns whether any of `value` took effect. */
static bool merge(struct layer *layer, const cJSON *outer_schema, cJSON *into, const cJSON *value) {
    const cJSON *own = json_at(outer_schema, "keys", value->string);
    if (json_get(own, "keys")) {
        if (!json_get(into, value->string))
            json_set(into, value->string, cJSON_CreateObject());
        cJSON *group = json_get(into, value->string);
        bool used = false;
        json_each (member, value)
            used |= merge(layer, own, group, member);
        if (!json_first(group))
            json_set(into, value->string, NULL);
        return used;
    }
    if (layer->trusted || json_get(own, "restricts")) {
        json_set(into, value->string, combined(own, json_get(into, value->string), value));
        return true;
    }
    if (json_get(own, "each") || cJSON_IsObject(json_first(value))) {
        json_each (entry, value)
            add_want(layer, value->string, entry);
    } else if (!cJSON_IsArray(value) || json_first(value)) {
        add_want(layer, outer_schema == schema() ? NULL : outer_schema->string, value);
    }
    return false;
}

static void lay_over(struct settings *settings, struct layer *layer, const cJSON *values) {
    json_each (value, values) {
        if (!merge(layer, schema(), settings->values, value))
            continue;
        if (!json_get(settings->origins, value->string))
            json_set(settings->origins, value->string, cJSON_CreateArray());
        json_push(json_get(settings->origins, value->string), json_string(layer->path));
    }
}

/* .mcp.json, which other agents read too, holds what we call `mcp` as `mcpServers`. */
static cJSON *check_mcp_file(const struct settings_file *file, struct strings *warnings, struct error *err) {
    AUTO_JSON cJSON *shape =
        json_object("keys", json_object("mcpServers", json_copy(json_at(schema(), "keys", "mcp"))));
    AUTO_JSON cJSON *clean = settings_file_check(file, shape, warnings, err);
    return clean ? json_object("mcp", json_copy(json_get(clean, "mcpServers"))) : NULL;
}

/* A project's own servers start in it, as their commands are often relative. */
static void place_servers(const cJSON *values) {
    json_each (server, json_get(values, "mcp"))
        if (json_get(server, "command") && !json_get(server, "cwd"))
            json_set(server, "cwd", json_string("."));
}

/* `record` is a trust record, or NULL for the user's own file. Returns the file's entry in `untrusted`, if it
 * got one. */
static cJSON *add_layer(struct settings *settings, const char *path, const cJSON *values, struct str content,
                        const cJSON *record) {
    struct token hash = record ? hash_hex(content, 64) : (struct token){0};
    struct str known = str_of(json_get_string(json_get(record, "trusted"), path));
    struct layer layer = {.path = path, .trusted = !record || str_is(known, hash.text)};
    if (record && layer.trusted)
        place_servers(values);
    lay_over(settings, &layer, values);
    AUTO_FREE char *wants = layer.wants.data;
    if (!wants)
        return NULL;
    if (str_skip(&known, DECLINED) && str_is(known, hash.text)) {
        AUTO_FREE char *kept = trust_path(json_get_text(record, "root"));
        strings_addf(&settings->notes,
                     "%s: you declined its allow rules and hooks; to be asked again, edit %s", path, kept);
        return NULL;
    }
    cJSON *entry =
        json_object("path", json_string(path), "hash", json_string(hash.text), "wants", json_string(wants));
    json_push(settings->untrusted, entry);
    return entry;
}

static void flatten_hooks(cJSON *values, bool sandboxed, const struct remarks *remarks) {
    AUTO_JSON cJSON *hooks = claude_hooks(json_get(values, "hooks"), sandboxed, remarks);
    json_set(values, "hooks", json_first(hooks) ? json_copy(hooks) : NULL);
}

static bool load_file(struct settings *settings, const char *base, const char *name, const cJSON *record,
                      struct error *err) {
    AUTO_FREE char *path = path_join(base, name);
    AUTO(settings_file_release) struct settings_file file = {0};
    if (!settings_file_read(&file, path, err))
        return false;
    if (!json_first(file.root))
        return true;
    AUTO_JSON cJSON *values = streq(name, ".mcp.json")
                                  ? check_mcp_file(&file, &settings->warnings, err)
                                  : settings_file_check(&file, schema(), &settings->warnings, err);
    if (!values)
        return false;
    json_each (folder, json_get(values, "folders")) {
        AUTO_FREE char *resolved = path_resolve(base, folder->valuestring);
        cJSON_SetValuestring(folder, resolved);
    }
    flatten_hooks(values, record, &(struct remarks){path, &settings->warnings, &settings->warnings});
    add_layer(settings, path, values, buf_str(&file.text), record);
    return true;
}

/* The rules of a file in `folder`, with their paths as seen from the top of the project. */
static cJSON *rules_from(const char *folder, const cJSON *rules) {
    cJSON *moved = rules ? cJSON_CreateArray() : NULL;
    json_each (rule, rules) {
        struct str path = str_of(rule->valuestring);
        AUTO_BUF(text);
        str_skip(&path, "tool-");
        bool relative = (str_skip(&path, "read:") || str_skip(&path, "write:")) && !strchr("/~", *path.data);
        buf_add(&text, str_between(rule->valuestring, path.data));
        if (relative) /* brackets in a folder's name are no choice of letters */
            buf_add_replacing(&text, str_of(folder), "[", str_of("?"));
        if (!relative || !str_is(path, "."))
            buf_addf(&text, "%s%s", relative ? "/" : "", path.data);
        json_push(moved, json_take_text(&text));
    }
    return moved;
}

/* As claude_settings(); NULL if there is no such file. */
static cJSON *read_claude_file(const struct remarks *remarks, const char *anchor, const char *purpose) {
    AUTO(settings_file_release) struct settings_file file = {0};
    struct error err = {0};
    if (!file_exists(remarks->path))
        return NULL;
    if (settings_file_read(&file, remarks->path, &err))
        strings_addf(remarks->notes, "%s: read for its %s", remarks->path, purpose);
    else
        strings_addf(remarks->warnings, "%s. Its rules are unknown, so every call asks first", err.message);
    return claude_settings(err.kind ? NULL : file.root, anchor, remarks);
}

void settings_add_nested(struct settings *settings, const char *root, const char *folder) {
    if (streq(folder, root) || !path_within(folder, root))
        return;
    AUTO_FREE char *parent = path_parent(folder);
    settings_add_nested(settings, root, parent);
    for (size_t i = 0; i < 2; i++) {
        AUTO_FREE char *path = path_join(folder, i ? ".claude/settings.local.json" : ".claude/settings.json");
        struct remarks remarks = {path, &settings->warnings, &settings->notes};
        AUTO_JSON cJSON *all = read_claude_file(&remarks, NULL, "deny and ask rules alone");
        const char *inner = path_relative(folder, root);
        AUTO_JSON cJSON *values = json_object("deny", rules_from(inner, json_get(all, "deny")), "ask",
                                              rules_from(inner, json_get(all, "ask")));
        lay_over(settings, &(struct layer){.path = path}, values);
    }
}

/* `anchor` is the folder of one of the user's files, and NULL for the project's. Claude Code keeps rewriting
 * its files, so trust is for what they would switch on, not for their text. */
static void load_claude_file(struct settings *settings, const char *folder, const char *name,
                             const char *anchor, const cJSON *record, bool *without_hooks) {
    AUTO_FREE char *path = path_join(folder, name);
    struct remarks remarks = {path, &settings->warnings, &settings->notes};
    AUTO_JSON cJSON *values = read_claude_file(&remarks, anchor, "permissions and hooks");
    if (!values)
        return;
    AUTO_JSON cJSON *own_record = anchor ? trust_load("", &settings->warnings, NULL) : NULL;
    *without_hooks |= json_get_bool(values, "disableAllHooks");
    json_set(values, "disableAllHooks", NULL);
    if (*without_hooks)
        json_set(values, "hooks", NULL);
    flatten_hooks(values, !anchor, &remarks);
    AUTO_BUF(content);
    json_write(&content, json_get(values, "allow"));
    json_write(&content, json_get(values, "hooks"));
    cJSON *entry = add_layer(settings, path, values, buf_str(&content), own_record ? own_record : record);
    if (entry)
        json_set(entry, "offered_once", json_string(anchor ? "everywhere" : "here"));
}

static bool load_project(struct settings *settings, const char *root, struct error *err) {
    AUTO_JSON cJSON *record = trust_load(root, &settings->warnings, err);
    AUTO_FREE char *users = paths_claude(""), *projects = path_join(root, ".claude");
    struct error ignored = {0};
    bool without_hooks = false;
    if (!record)
        return false;
    load_claude_file(settings, CLAUDE_MANAGED_FOLDER, "managed-settings.json", "/", record, &without_hooks);
    load_claude_file(settings, users, "settings.json", users, record, &without_hooks);
    load_claude_file(settings, projects, "settings.local.json", NULL, record, &without_hooks);
    if (!streq(users, projects))
        load_claude_file(settings, projects, "settings.json", NULL, record, &without_hooks);
    if (!load_file(settings, root, ".mcp.json", record, &ignored)) /* it restricts nothing */
        strings_addf(&settings->warnings, "%s. Its servers are left out", ignored.message);
    if (!load_file(settings, root, ".agent/settings.json", record, err))
        return false;
    if (json_first(json_get(record, "allow"))) {
        AUTO_FREE char *path = trust_path(root);
        AUTO_JSON cJSON *grants = json_object("allow", json_copy(json_get(record, "allow")));
        lay_over(settings, &(struct layer){.path = path, .trusted = true}, grants);
    }
    return true;
}

bool settings_load(struct settings *settings, const char *root, struct error *err) {
    *settings = (struct settings){
        .values = cJSON_CreateObject(),
        .origins = cJSON_CreateObject(),
        .untrusted = cJSON_CreateArray(),
    };
    AUTO_FREE char *config = paths_config("");
    if (load_file(settings, config, "settings.json", NULL, err) &&
        (!root || load_project(settings, root, err)))
        return true;
    settings_release(settings);
    return false;
}

void settings_copy(struct settings *settings, const struct settings *from, const cJSON *choices) {
    settings_release(settings);
    *settings = (struct settings){json_copy(from->values), json_copy(from->origins),
                                  .untrusted = json_copy(from->untrusted)};
    json_update(settings->values, choices);
    strings_add_list(&settings->warnings, &from->warnings);
}

void settings_release(struct settings *settings) {
    cJSON_Delete(settings->values);
    cJSON_Delete(settings->origins);
    cJSON_Delete(settings->untrusted);
    strings_release(&settings->warnings);
    strings_release(&settings->notes);
    *settings = (struct settings){0};
}

char *settings_folder(const struct settings *settings, const char *which) {
    const char *moved = json_get_string(json_get(settings->values, "folders"), which);
    if (moved)
        return xstrdup(moved);
    return streq(which, "sessions") ? paths_state(which) : paths_config(which);
}

bool settings_save(const char *key, cJSON *value, struct error *err) {
    AUTO_FREE char *path = paths_config("settings.json");
    AUTO_JSON cJSON *members = json_object(key, value);
    return settings_file_update(path, members, err);
}

bool variables_expand(struct buf *out, const char *text, struct error *err) {
    bool complete = true;
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        const char *dash = str_find(str_between(start, end), str_of(":-"));
        AUTO_FREE char *name = str_dup(str_between(start + 2, dash ? dash : end));
        struct str value = str_trim(str_of(getenv(name)));
        buf_add(out, str_between(text, start));
        buf_add(out, dash && !value.len ? str_between(dash + 2, end) : value);
        if (!dash && !getenv(name))
            complete = error_set(err, ERROR_SETUP, "the environment variable %s is not set", name);
    }
    buf_adds(out, text);
    return complete;
}

void variables_add_named(struct strings *names, const cJSON *values) {
    json_each (child, values)
        variables_add_named(names, child);
    if (!cJSON_IsString(values))
        return;
    if (streq(values->string, "api_key_env"))
        strings_add(names, values->valuestring);
    for (const char *at = values->valuestring; (at = strstr(at, "${")); at += 2)
        strings_take(names, str_dup((struct str){at + 2, strcspn(at + 2, ":}")}));
}
