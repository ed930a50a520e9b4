#include "guard/places.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "config/paths.h"

#include <assert.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/stat.h>

static const cJSON *listed(const char *name) {
    return json_get(data_json("guard-places.json"), name);
}

const cJSON *places_git_protected(void) {
    return listed("git_protected");
}

const char *places_find(const struct strings *folders, const char *path) {
    const char *longest = NULL;
    vec_each (folder, folders)
        if (path_within(path, *folder) && str_of(*folder).len > str_of(longest).len)
            longest = *folder;
    return longest;
}

/* Without regard to case, as some file systems have none. */
static bool name_matches(const char *list, const char *name) {
    return json_has_match(listed(list), name, FNM_CASEFOLD);
}

/* A survey asks about every name in the project. Most are ruled out by the first letter of each pattern or,
 * where that is a wildcard, by its last two. */
static bool starts_secret[UCHAR_MAX + 1], ends_secret[UCHAR_MAX + 1][UCHAR_MAX + 1];

static int letter(char c) {
    return tolower((unsigned char)c);
}

static void index_secret_names(void) {
    json_each (each, listed("secret_names")) {
        const char *pattern = each->valuestring, *end = pattern + strlen(pattern);
        assert(*pattern != '*' || !strpbrk(end - 2, "*?]"));
        if (*pattern == '*')
            ends_secret[letter(end[-2])][letter(end[-1])] = true;
        else
            starts_secret[letter(*pattern)] = true;
    }
}

bool places_is_secret_name(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_secret_names);
    size_t len = strlen(name);
    return (starts_secret[letter(*name)] ||
            (len > 1 && ends_secret[letter(name[len - 2])][letter(name[len - 1])])) &&
           name_matches("secret_names", name) && !name_matches("example_names", name);
}

bool places_is_protected_at_depth(const char *name) {
    return *name == '.' && name_matches("protected_at_depth", name);
}

bool places_holds_packages(const char *name) {
    return json_has_string(listed("package_folders"), name);
}

bool places_is_packaged(const char *root, const char *path) {
    json_each (name, path_within(path, root) ? listed("package_folders") : NULL)
        if (strstr(path + strlen(root), path_format("/%s/", name->valuestring).text))
            return true;
    return false;
}

char *places_expand(const char *entry) {
    if (*entry == '~')
        return xformat("%s%s", path_home(), entry + 1);
    if (*entry != '$')
        return xstrdup(entry);
    const char *rest = entry + strcspn(entry, "/");
    AUTO_FREE char *name = str_dup(str_between(entry + 1, rest));
    const char *value = getenv(name);
    if (value && *value == '/')
        return xformat("%s%s", value, rest);
    const char *usual = json_get_string(listed("defaults"), name);
    return usual ? xformat("%s/%s%s", path_home(), usual, rest) : NULL;
}

static void add_once(struct strings *list, char *owned) {
    strings_add_once(list, owned);
    free(owned);
}

static void add_resolved(struct strings *list, const cJSON *entries) {
    json_each (entry, entries) {
        AUTO_FREE char *path = places_expand(entry->valuestring);
        if (path)
            add_once(list, path_resolve(NULL, path));
    }
}

static bool covers_any(const struct strings *folders, const char *path) {
    vec_each (folder, folders)
        if (path_within(*folder, path))
            return true;
    return false;
}

bool places_covers_closed(const struct places *places, const char *path) {
    return covers_any(&places->hidden, path) || covers_any(&places->live, path);
}

static bool is_closed(const struct places *places, const char *path) {
    return places_find(&places->hidden, path) || places_find(&places->live, path) ||
           places_find(&places->secret, path);
}

/* Whether a command could change where `path` leads, by replacing one of its folders with a link. */
static bool passes_writable(const struct places *places, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *resolved = path_resolve(NULL, parent);
    return places_find(&places->writable, resolved) ||
           (strlen(parent) > 1 && passes_writable(places, parent));
}

static bool is_plainly_spelled(const char *path) {
    return !strstr(path, "/../") && !strstr(path, "/./") && !strstr(path, "//") &&
           !str_ends(str_of(path), "/");
}

/* Only what the user has `chosen` may lie inside a secret. */
static void take_readable(struct places *places, char *owned, bool chosen) {
    AUTO_FREE char *path = owned;
    if (!path || !file_exists(path))
        return;
    AUTO_FREE char *resolved = path_resolve(NULL, path);
    const char *secret = places_find(&places->secret, resolved);
    if (places_covers_closed(places, resolved) || (secret && (!chosen || streq(secret, resolved))))
        return;
    if (places_find(&places->writable, resolved) ? !secret
                                                 : !streq(path, resolved) && passes_writable(places, path))
        return;
    if (is_closed(places, resolved))
        strings_add_once(&places->exceptions->readable, resolved);
    if (is_closed(places, path) && is_plainly_spelled(path))
        strings_add_once(&places->exceptions->readable, path);
}

void places_open(struct places *places, const char *entry) {
    places_exceptions(places);
    take_readable(places, places_expand(entry), true);
}

/* A program in PREFIX/bin needs PREFIX/lib and the like, but PREFIX may hold anything else. */
void places_open_programs(struct places *places, const char *folder) {
    places_exceptions(places);
    take_readable(places, xstrdup(folder), false);
    if (!streq(path_name(folder), "bin") || !is_closed(places, folder))
        return;
    AUTO_FREE char *prefix = path_parent(folder);
    if (streq(path_name(prefix), ".local")) /* its `share` holds every program's private data */
        return;
    json_each (name, listed("beside_bin"))
        take_readable(places, path_join(prefix, name->valuestring), false);
}

/* A path that the user opened. Links inside the project are not followed, as a command can re-point them. */
static char *opened_path(const char *root, const char *entry) {
    struct str inner = str_of(*entry == '/' ? path_relative(entry, root) : entry);
    if (*inner.data == '/' || *inner.data == '~' || strstr(inner.data, "..") || str_is(inner, "."))
        return path_resolve(root, entry);
    str_skip(&inner, "./");
    AUTO_FREE char *name = str_dup(str_without_end(inner, "/"));
    return *name ? path_join(root, name) : xstrdup(root);
}

char *places_rule_path(const char *root, const char *rule, const char *prefix) {
    return text_starts(rule, prefix) ? opened_path(root, rule + strlen(prefix)) : NULL;
}

/* Those without wildcards. */
static void add_denied(const struct places *places, struct strings *list, const char *prefix) {
    json_each (rule, json_get(places->settings->values, "deny"))
        if (text_starts(rule->valuestring, prefix) && !strpbrk(rule->valuestring, "*?"))
            add_once(list, path_resolve(places->root, rule->valuestring + strlen(prefix)));
}

static cJSON *denied_globs(const struct settings *settings) {
    cJSON *globs = NULL;
    json_each (rule, json_get(settings->values, "deny"))
        if ((text_starts(rule->valuestring, "read:") || text_starts(rule->valuestring, "write:")) &&
            strpbrk(rule->valuestring, "*?["))
            json_push(globs = globs ? globs : cJSON_CreateArray(), json_copy(rule));
    return globs;
}

static void gather_writable(struct places *places) {
    if (!places->too_broad)
        strings_add(&places->writable, places->root);
    json_each (entry, json_at(places->settings->values, "sandbox", "allow_write")) {
        AUTO_FREE char *path = opened_path(places->root, entry->valuestring);
        if (!places_find(&places->writable, path))
            strings_add(&places->writable, path);
    }
}

/* The user's skills, or their files, are often links into a folder of dotfiles. Other links open nothing. */
static void add_linked_skills(struct places *places, const char *folder, int depth) {
    AUTO(strings_release) struct strings others = {0}, folders = {0};
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_list_kinds(fd, &others, &folders);
    vec_each (name, &others) {
        AUTO_FREE char *path = path_join(folder, *name), *inner = path_join(path, "SKILL.md");
        struct stat info;
        if (lstat(path, &info) < 0 || !S_ISLNK(info.st_mode))
            continue;
        AUTO_FREE char *target = path_resolve(NULL, streq(*name, "SKILL.md") ? path : inner);
        if (streq(path_name(target), "SKILL.md") && file_exists(target))
            take_readable(places, path_parent(target), false);
    }
    for (size_t i = 0; depth > 1 && i < folders.len; i++)
        add_linked_skills(places, path_format("%s/%s", folder, folders.items[i]).text, depth - 1);
}

static void gather_readable(struct places *places, const char *root, const struct settings *settings) {
    json_each (entry, json_at(settings->values, "sandbox", "allow_read"))
        take_readable(places, opened_path(root, entry->valuestring), true);
    json_each (entry, listed("readable"))
        take_readable(places, places_expand(entry->valuestring), false);
    str_each (entry, str_of(getenv("PATH")), ':') {
        AUTO_FREE char *folder = str_dup(str_without_end(entry, "/"));
        if (*folder == '/')
            places_open_programs(places, folder);
    }
    take_readable(places, settings_folder(settings, "templates"), true);
    char *shelves[] = {settings_folder(settings, "skills"), path_join(path_home(), ".agents/skills"),
                       paths_claude("skills"), paths_codex("skills")};
    for (size_t i = 0; i < COUNT(shelves); i++) {
        take_readable(places, xstrdup(shelves[i]), true);
        if (!places_find(&places->writable, shelves[i]))
            add_linked_skills(places, shelves[i], 2);
        free(shelves[i]);
    }
}

/* Paths are judged once resolved, so what `.env` links to must be secret under its own name. */
static void add_linked_secrets(struct places *places) {
    vec_each (name, places->top_secrets) {
        AUTO_FREE char *target = path_resolve_in(places->root, *name);
        struct stat info;
        if (!places_is_secret_name(path_name(target)) && stat(target, &info) == 0 && S_ISREG(info.st_mode))
            strings_add_once(&places->secret, target);
    }
}

static void gather_secret(struct places *places, const char *root, const struct settings *settings) {
    add_resolved(&places->secret, listed("secret"));
    add_once(&places->secret, paths_config(""));
    add_once(&places->secret, paths_config("settings.json")); /* may be a link into a dotfiles project */
    add_once(&places->secret, paths_state(""));
    add_once(&places->secret, paths_cache(""));
    add_denied(places, &places->secret, "read:");
    add_linked_secrets(places);
    json_each (entry, json_at(settings->values, "sandbox", "deny_read"))
        add_once(&places->secret, path_resolve(root, entry->valuestring));
}

/* One of them may be a link to something hidden, which a read-only mount would show. */
static void add_writable(const struct places *places, struct strings *list, char *owned) {
    if (places_find(&places->writable, owned))
        add_once(list, owned);
    else
        free(owned);
}

static void add_autorun_in(const struct places *places, struct strings *autorun, const char *folder) {
    json_each (name, listed("protected")) {
        add_writable(places, autorun, path_join(folder, name->valuestring));
        add_writable(places, autorun, path_resolve(folder, name->valuestring));
    }
}

static void gather_protected(const struct places *places, struct exceptions *into) {
    const char *root = places->root;
    AUTO(git_config_release) struct git_config config = {0};
    AUTO(strings_release) struct strings fixed = {0}, autorun = {0};
    AUTO_FREE char *git = git_common_folder(root);
    git_config_read_all(&config, git);
    const char *signing[] = {"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"};
    for (size_t i = 0; i < COUNT(signing); i++)
        into->git_signs |=
            git_config_get(&config, signing[i]) && !streq(git_config_get(&config, signing[i]), "false");
    into->git_has_proxy = git_config_get(&config, "http.proxy");
    add_autorun_in(places, &autorun, root);
    vec_each (cwd, places->cwds)
        add_autorun_in(places, &autorun, *cwd);
    AUTO_FREE char *hooks = path_resolve(root, str_of(git_config_get(&config, "core.hookspath")).data);
    if (!streq(hooks, root))
        add_writable(places, git && path_within(hooks, git) ? &fixed : &autorun, xstrdup(hooks));
    strings_add_list(&fixed, &config.included);
    add_denied(places, &fixed, "write:");
    vec_each (path, &fixed)
        add_writable(places, &into->protected, xstrdup(*path));
    vec_each (path, &autorun) {
        strings_add_once(&into->protected, *path);
        if (!places_find(&fixed, *path))
            strings_add(&into->autorun, *path);
    }
}

void places_gather(struct places *places, const char *root, const struct strings *cwds,
                   const struct strings *top_secrets, const struct settings *settings) {
    places->root = root;
    places->cwds = cwds;
    places->top_secrets = top_secrets;
    places->settings = settings;
    places->denied_globs = denied_globs(settings);
    add_resolved(&places->hidden, listed("hidden"));
    add_resolved(&places->live, listed("live"));
    AUTO_FREE char *home = path_resolve(NULL, "~");
    places->too_broad = path_within(home, root);
    gather_writable(places);
    gather_secret(places, root, settings);

    aliases_add_mounted(&places->hidden, &places->secret, home, root);
    aliases_add(&places->aliases, &places->writable);
    aliases_add(&places->aliases, &places->secret);
    aliases_add(&places->aliases, &places->hidden);
}

const struct exceptions *places_exceptions(const struct places *places) {
    struct places *growing = (struct places *)places; /* to its readers they have been there all along */
    if (!places->exceptions) {
        growing->exceptions = xzalloc(sizeof *places->exceptions);
        gather_readable(growing, places->root, places->settings);
        gather_protected(places, places->exceptions);
        aliases_add(&growing->aliases, &places->exceptions->protected);
        aliases_add(&growing->aliases, &places->exceptions->readable);
    }
    return places->exceptions;
}

void places_release(struct places *places) {
    aliases_release(&places->aliases);
    strings_release_all(&places->hidden, &places->live, &places->writable, &places->secret);
    if (places->exceptions) {
        strings_release_all(&places->exceptions->readable, &places->exceptions->protected,
                            &places->exceptions->autorun);
    }
    free(places->exceptions);
    cJSON_Delete(places->denied_globs);
    *places = (struct places){0};
}

bool places_is_protected(const struct guard *guard, const char *path) {
    if (places_find(&places_exceptions(guard->places)->protected, path) ||
        name_matches("session_names", path_name(path)))
        return true;
    str_each (part, str_of(path_relative(path, guard->root)), '/') {
        AUTO_FREE char *name = str_dup(part);
        if (str_is_nocase(part, ".git") || name_matches("protected", name))
            return true;
    }
    return false;
}
