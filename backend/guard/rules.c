#include "guard/rules.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "guard/command_line.h"
#include "guard/places.h"

#include <fnmatch.h>

enum {
    MAX_TOUCHED = 100
};

const char *rules_find_name(const cJSON *rules, const char *prefix, const char *name) {
    json_each (rule, rules) {
        struct str pattern = str_of(rule->valuestring);
        if (name && str_skip(&pattern, prefix) && !strchr(pattern.data, *prefix ? '/' : ':') &&
            (str_is_nocase(pattern, name) || fnmatch(pattern.data, name, FNM_CASEFOLD | FNM_NOESCAPE) == 0))
            return rule->valuestring;
    }
    return NULL;
}

/* What a pattern names, it covers with all that is inside. Brackets may also be part of a name. */
static bool covers(const char *root, const char *pattern, const char *path) {
    struct str plain = {pattern, strcspn(pattern, "*?[")};
    if (!strpbrk(pattern, "*?")) {
        AUTO_FREE char *place = path_resolve(root, pattern);
        if (path_within(path, place) || !pattern[plain.len])
            return path_within(path, place);
    }
    while (plain.len && plain.data[plain.len - 1] != '/')
        plain.len--;
    AUTO_FREE char *start = str_dup(plain), *base = plain.len ? path_resolve(root, start) : xstrdup(root);
    if (!path_within(path, base) || streq(path, base))
        return false;
    /* In any letter case, as some file systems have none. */
    AUTO_FREE char *glob = str_dup_lower(str_of(pattern + plain.len)), *inside = xformat("%s/**", glob);
    AUTO_FREE char *rest = str_dup_lower(str_of(path_relative(path, base)));
    return path_matches(str_of(glob), str_of(rest)) || path_matches(str_of(inside), str_of(rest));
}

const char *rules_find_covering(const char *root, const cJSON *rules, const char *prefix, const char *path) {
    json_each (rule, rules) {
        struct str rest = str_of(rule->valuestring);
        if (str_skip(&rest, prefix) && covers(root, rest.data, path))
            return rule->valuestring;
    }
    return NULL;
}

const char *rules_find_path(const char *root, const cJSON *rules, const char *path, bool writes) {
    json_each (rule, rules) {
        struct str rest = str_of(rule->valuestring);
        str_skip(&rest, "tool-"); /* the sandbox is not told of these */
        if ((str_skip(&rest, "read:") || (writes && str_skip(&rest, "write:"))) &&
            covers(root, rest.data, path))
            return rule->valuestring;
    }
    return NULL;
}

static void add_of_kind(cJSON **found, const cJSON *rules, const char *prefix) {
    json_each (rule, rules)
        if (text_starts(rule->valuestring, prefix))
            json_push(*found = *found ? *found : cJSON_CreateArray(), json_copy(rule));
}

cJSON *rules_denied_writes(const struct guard *guard) {
    cJSON *found = NULL;
    add_of_kind(&found, json_get(guard->settings->values, "deny"), "write:");
    json_each (limits, guard->limits)
        add_of_kind(&found, json_get(limits, "deny"), "write:");
    return found;
}

cJSON *rules_withheld_reads(const struct guard *guard) {
    cJSON *found = NULL;
    add_of_kind(&found, json_get(guard->settings->values, "ask"), "read:");
    json_each (limits, guard->limits)
        add_of_kind(&found, json_get(limits, "deny"), "read:");
    return found;
}

/* As with the mounts, a rule is not about git's own files or installed packages. */
static const char *find_written(const char *root, const cJSON *rules, const char *path) {
    bool exempt =
        !path_within(path, root) || strstr(path + strlen(root), "/.git/") || places_is_packaged(root, path);
    return exempt ? NULL : rules_find_covering(root, rules, "write:", path);
}

/* A folder that moves takes its files along. */
static const char *find_moved(const char *root, const cJSON *rules, const char *from, const char *to) {
    const char *found = find_written(root, rules, from);
    found = found ? found : find_written(root, rules, to);
    if (found || !file_is_real_folder(from) || places_is_packaged(root, to))
        return found;
    file_each (old, from) {
        AUTO_FREE char *new = path_join(to, old.name);
        if ((found = find_moved(root, rules, old.path, new)))
            break;
    }
    return found;
}

const char *rules_find_operation(const char *root, const cJSON *rules, const struct operation *operation) {
    const char *path = operation->path, *target = operation->target;
    const char *found = target ? find_moved(root, rules, path, target) : find_written(root, rules, path);
    if (!found && target && operation->kind == OPERATION_EXCHANGE)
        return find_moved(root, rules, target, path);
    return found && operation->kind == OPERATION_CREATE && file_exists(path) ? NULL : found;
}

/* Whether the program's operands are files whose content it shows or copies. For the others a word such as
 * `build` is as likely a subcommand as the folder of that name. */
static bool reads_files(const struct simple_command *command) {
    return json_has_string(json_get(data_json("guard-commands.json"), "readers"),
                           path_name(command->words.items->text));
}

static void add_paths(struct strings *paths, const struct guard *guard, const struct action *action,
                      bool only_read) {
    if (action->effect == EFFECT_READ || action->effect == EFFECT_WRITE)
        strings_add(paths, action->target);
    if (action->effect != EFFECT_RUN)
        return;
    AUTO(script_release) struct script script;
    script_parse(&script, str_of(action->target));
    AUTO_FREE char *cwd = xstrdup(guard->cwd);
    size_t tried = 0;
    vec_each (command, &script.commands)
        for (size_t i = 1; i < command->words.len && tried++ < MAX_TOUCHED; i++) {
            const char *word = command->words.items[i].text;
            AUTO_FREE char *plain = str_dup((struct str){word, strcspn(word, "*?\n")});
            AUTO_FREE char *path = path_resolve(cwd, plain);
            if (!*plain || !file_exists(path) ||
                (!reads_files(command) && (only_read || (file_is_folder(path) && !strchr(plain, '/')))))
                continue;
            strings_add(paths, path);
            if (streq(command->words.items->text, "cd"))
                string_replace(&cwd, xstrdup(path));
        }
}

void rules_add_touched(struct strings *paths, const struct guard *guard, const struct action *action) {
    add_paths(paths, guard, action, false);
}

void rules_add_asked(struct strings *asked, const struct guard *guard, const struct action *action) {
    AUTO_STRINGS(paths);
    const cJSON *rules = json_get(guard->settings->values, "ask");
    if (json_first(rules))
        add_paths(&paths, guard, action, true);
    vec_each (path, &paths)
        if (rules_find_path(guard->root, rules, *path, false))
            strings_add(asked, *path);
}

const char *rules_find_limit(const struct guard *guard, const char *path) {
    const char *found = NULL;
    json_each (limits, guard->limits)
        found = found ? found : rules_find_path(guard->root, json_get(limits, "deny"), path, false);
    return found;
}

const char *rules_find_named_file(const struct guard *guard, const cJSON *rules,
                                  const struct action *action) {
    AUTO_STRINGS(paths);
    const char *found = NULL;
    if (json_first(rules))
        add_paths(&paths, guard, action, true);
    strings_add(&paths, action->secret);
    for (size_t i = 0; i < paths.len && !found; i++)
        found = rules_find_path(guard->root, rules, paths.items[i], false);
    return found;
}

static const char *find_command(const struct guard *guard, const cJSON *rules, const struct action *action) {
    AUTO(command_line_release) struct command_line line;
    command_line_init(&line, guard, action->target, action->access);
    json_each (rule, rules)
        if (command_line_denied_by(&line, str_of(rule->valuestring).data))
            return rule->valuestring;
    return NULL;
}

const char *rules_find(const struct guard *guard, const cJSON *rules, const struct action *action) {
    const char *found = rules_find_name(rules, "", action->tool);
    if (found || !json_first(rules) || (found = rules_find_name(rules, "", action->alias)))
        return found;
    if (action->effect == EFFECT_READ || action->effect == EFFECT_WRITE) {
        AUTO_FREE char *path = aliases_resolve(&guard->places->aliases, action->target);
        return rules_find_path(guard->root, rules, path, action->effect == EFFECT_WRITE);
    }
    if (action->effect == EFFECT_RUN)
        return find_command(guard, rules, action);
    if (action->effect == EFFECT_CONNECT) {
        AUTO_FREE char *place = xformat("%s:%d", action->to->host, action->to->port);
        found = rules_find_name(rules, "net:", action->to->host);
        return found ? found : rules_find_name(rules, "net:", place);
    }
    struct str name = str_of(action->effect == EFFECT_FETCH ? action->target : NULL);
    AUTO_FREE char *host = name.len ? str_dup(str_without_end(name, ".")) : NULL;
    return rules_find_name(rules, "fetch:", host);
}
