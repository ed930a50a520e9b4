#include "prompt/library.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/claude.h"
#include "config/frontmatter.h"
#include "config/paths.h"
#include "guard/rules.h"
#include "guard/scrub.h"

#include <ctype.h>
#include <strings.h>

enum {
    MAX_VISITS = 10000, /* files and folders, for one kind */
    MAX_DEPTH = 4,
    MAX_NAME_BYTES = 100,
    MAX_DESCRIPTION_BYTES = 1024,
    MIN_DESCRIPTION_BYTES = 64,
    MAX_LIST_BYTES = 32 << 10,
};

static const struct {
    const char *ours;       /* the setting for the user's folder, and the folder in data/ */
    const char *project[4]; /* in each of its folders */
    const char *claude, *codex;
    const char *rule, *lead;
} places[] = {
    [LIBRARY_TEMPLATE] = {"templates", {".claude/commands"}, "commands", "prompts", "skill:", NULL},
    [LIBRARY_SKILL] = {"skills",
                       {".agents/skills", ".claude/skills", ".codex/skills"},
                       "skills",
                       "skills",
                       "skill:",
                       "Skills. When a task fits one, first read its file and follow it:"},
    [LIBRARY_AGENT] =
        {"agents", {".claude/agents"}, "agents", NULL, "agent:", "Agents for the subagent tool:"},
};

struct scan {
    struct library found;
    const struct sources *sources;
    enum library_kind kind;
    const char *home; /* see sources_read() */
    size_t visits;
};

static void entry_release(struct library_entry *entry) {
    free(entry->name);
    free(entry->description);
    free(entry->hint);
    free(entry->path);
    free(entry->body);
    cJSON_Delete(entry->meta);
    cJSON_Delete(entry->limits);
}

void library_release(struct library *library) {
    vec_each (entry, library)
        entry_release(entry);
    vec_release(library);
}

const struct library_entry *library_find(const struct library *library, struct str name) {
    vec_each (entry, library)
        if (str_is_nocase(name, entry->name))
            return entry;
    return NULL;
}

/* One entry */

static char *one_line(struct str text, size_t max) {
    struct buf line = {0};
    utf8_add_excerpt(&line, text, max);
    return buf_detach(&line);
}

static char *one_word(struct str text) {
    char *word = one_line(text, MAX_NAME_BYTES);
    for (char *space = word; (space = strchr(space, ' '));)
        *space = '-';
    return word;
}

/* `[file]` is meant as text, but is a list to YAML. */
static char *text_of(const cJSON *value, const char *more) {
    AUTO_BUF(text);
    buf_adds(&text, cJSON_GetStringValue(value));
    json_each (item, value)
        buf_addf(&text, "%s%s%s", text.len ? ", " : "[", item->valuestring, item->next ? "" : "]");
    buf_addf(&text, " %s", more);
    return one_line(str_trim(buf_str(&text)), MAX_DESCRIPTION_BYTES);
}

static char *description_of(const cJSON *meta, struct str body) {
    struct str line = str_first_line(body);
    if (json_get(meta, "description"))
        return text_of(json_get(meta, "description"), json_get_text(meta, "when_to_use"));
    while (str_starts(line, "#"))
        line = str_from(line, 1);
    return one_line(line, MAX_NAME_BYTES);
}

/* `tools` names what it may use; a part in parentheses goes in `only`. */
static void limit_tools(const struct scan *scan, struct library_entry *entry, const cJSON *tools) {
    AUTO(strings_release) struct strings listed = {0}, names = {0}, only = {0};
    frontmatter_list(tools, &listed);
    vec_each (rule, &listed) {
        if (strchr(*rule, '(') && !claude_add_rules(&only, *rule, NULL, false))
            sources_say(scan->sources->warnings, "%s: `%s` is not understood, so the agent lacks that tool",
                        entry->path, *rule);
        else if (!claude_add_tools(&names, *rule, false) && entry->path && **rule < 'a')
            sources_say(scan->sources->notes, "%s: there is no tool `%s` here", entry->path, *rule);
        struct str server = str_of(*rule); /* a lazy server's tools are reached through one of its name */
        const char *end = str_skip(&server, "mcp__") ? strstr(server.data, "__") : NULL;
        if (server.data != *rule)
            strings_addf(&names, "mcp_%.*s", STR_ARGS(end ? str_between(server.data, end) : server));
    }
    if (strings_has(&names, "bash"))
        strings_add(&names, "bash_output");
    json_set(entry->limits, "tools", json_strings(&names));
    json_set(entry->limits, "only", only.len ? json_strings(&only) : NULL);
}

/* Each tool spells the keys in its own way: `disallowedTools`, `disallowed-tools`, `disallowed_tools`. */
static bool is_key(const char *spelled, const char *key) {
    for (; *spelled; spelled++)
        if (!strchr("-_", *spelled) && *spelled != *key++)
            return false;
    return !*key;
}

/* False if there is more to a name than a name has, such as a quote from a word processor. */
static bool deny_tools(const struct scan *scan, const char *path, const cJSON *tools, struct strings *deny) {
    AUTO_STRINGS(listed);
    frontmatter_list(tools, &listed);
    vec_each (rule, &listed) {
        for (const char *c = *rule; *c && *c != '('; c++)
            if (!isalnum((unsigned char)*c) && !strchr("_-*.:/ ", *c))
                return false;
        if (strstr(*rule, " (") || !claude_add_rules(deny, *rule, NULL, true)) { /* or it is a remark */
            claude_add_tools(deny, *rule, true);
            sources_say(scan->sources->warnings, "%s: `%s` is not understood, so all of that tool is denied",
                        path, *rule);
        }
    }
    return true;
}

/* A list of tools that is written as a map, a restriction that is indented, or a frontmatter that never ends.
 */
static bool is_unreadable(const struct library_entry *entry, struct str yaml) {
    static const char *const keys[] = {"tools", "disallowedtools", "disallowed-tools"};
    for (size_t i = entry->kind != LIBRARY_AGENT; i < COUNT(keys); i++)
        if (!json_get(entry->meta, keys[i]) && str_count(frontmatter_find(yaml, keys[i]), ':') > 1)
            return true;
    str_each (line, yaml, '\n')
        if (line.len && isblank((unsigned char)*line.data) &&
            str_starts(str_trim(line), "disallowedTools:") && !json_get(entry->meta, "disallowedtools"))
            return true;
    return !yaml.data && text_starts(entry->body, "---\n") && strcasestr(entry->body, "tools:");
}

static void read_limits(const struct scan *scan, struct library_entry *entry, struct str yaml) {
    AUTO(strings_release) struct strings deny = {0}, ask = {0};
    bool understood = !is_unreadable(entry, yaml), unknown_mode = false;
    json_each (member, entry->meta) {
        const char *key = member->string;
        AUTO_FREE char *mode = str_dup_lower(str_of(json_get_string(entry->meta, key)));
        if (scan->kind == LIBRARY_AGENT && (is_key(key, "tools") || is_key(key, "allowedtools")))
            limit_tools(scan, entry, member);
        else if (is_key(key, "disallowedtools"))
            understood &= deny_tools(scan, entry->path, member, &deny);
        else if (is_key(key, "readonly"))
            entry->read_only |= !frontmatter_says(entry->meta, key, false);
        else if (!is_key(key, "approval") && !is_key(key, "permissionmode"))
            continue;
        else if (is_one_of(mode, "read-only readonly plan"))
            entry->read_only = true;
        else
            unknown_mode |= !is_one_of(mode, "auto full default acceptedits bypasspermissions");
    }
    bool guarded = str_find(frontmatter_find(yaml, "hooks"), str_of("PreToolUse"));
    if (guarded || unknown_mode) {
        strings_add(&ask, "bash", "edit", "write", "mcp_*");
        sources_say(scan->sources->notes, "%s: commands and changes ask first, for its %s", entry->path,
                    guarded ? "hooks, which do not run here" : "permission mode");
    }
    if (!understood) {
        entry->read_only = true;
        sources_say(scan->sources->warnings, "%s: its tools are not understood, so it can only read",
                    entry->path);
    }
    json_set(entry->limits, "deny", deny.len ? json_strings(&deny) : NULL);
    json_set(entry->limits, "ask", ask.len ? json_strings(&ask) : NULL);
}

static void note_unused(const struct scan *scan, const struct library_entry *entry, struct str yaml) {
    static const char *const keys[] = {"hooks", "mcpServers",    "memory",
                                       "paths", "allowed-tools", "model"}; /* an agent uses the last two */
    AUTO_BUF(unused);
    for (size_t i = 0; i < COUNT(keys) - (scan->kind == LIBRARY_AGENT ? 2 : 0); i++)
        if (frontmatter_find(yaml, keys[i]).data)
            buf_addf(&unused, "%s`%s`", unused.len ? ", " : ", without its ", keys[i]);
    sources_say(scan->sources->notes, "%s: used, as %s%s%s", entry->path,
                scan->kind == LIBRARY_AGENT ? "" : "/", entry->name, buf_cstr(&unused));
}

/* `name` comes from the path; a skill or an agent can state another. */
static void add_entry(struct scan *scan, struct str name, const char *path, struct str text) {
    struct frontmatter parts = frontmatter_split(text);
    cJSON *meta = frontmatter_parse(parts.yaml);
    struct str body = str_trim(parts.body), stated = str_of(json_get_string(meta, "name"));
    struct library_entry entry = {
        .kind = scan->kind,
        .name = one_word(stated.len && scan->kind != LIBRARY_TEMPLATE ? stated : name),
        .description = description_of(meta, body),
        .hint = text_of(json_get(meta, "argument-hint"), ""),
        .path = xstrdup(path),
        .body = str_dup(body),
        .meta = meta,
        .for_model = !frontmatter_says(meta, "disable-model-invocation", true),
        .for_user = !frontmatter_says(meta, "user-invocable", false),
        .limits = cJSON_CreateObject(),
    };
    const struct library_entry *first = library_find(&scan->found, str_of(entry.name));
    const char *rule = rules_find_name(json_get(scan->sources->guard->settings->values, "deny"),
                                       places[scan->kind].rule, entry.name);
    if (first || rule) {
        sources_say(path ? scan->sources->notes : NULL, "%s: not used: %s %s", path,
                    first ? first->path : rule, first ? "has the same name" : "is denied");
        entry_release(&entry);
        return;
    }
    if (path && scan->sources->notes)
        note_unused(scan, &entry, parts.yaml);
    read_limits(scan, &entry, parts.yaml);
    vec_push(&scan->found, entry);
}

/* Finding them */

static void add_file(struct scan *scan, struct str name, const char *path) {
    AUTO_BUF(text);
    if (sources_read(scan->sources, path, scan->home, &text))
        add_entry(scan, name, path, buf_str(&text));
}

/* A name without its `.md`; empty if it has none. */
static struct str markdown_stem(struct str name) {
    return str_upto(name, str_is_nocase(str_from_last(name, '.'), ".md") ? name.len - 3 : 0);
}

/* A file in a subfolder is named `subfolder:file`; `prefix` holds that start. */
static void scan_folder(struct scan *scan, const char *folder, const char *prefix, int depth) {
    AUTO_STRINGS(names);
    file_list(folder, &names);
    vec_each (name, &names)
        if (scan->kind == LIBRARY_SKILL && depth && strcasecmp(*name, "SKILL.md") == 0) {
            add_file(scan, str_of(path_name(folder)), path_format("%s/%s", folder, *name).text);
            return;
        }
    vec_each (name, &names) {
        if (**name == '.' || ++scan->visits > MAX_VISITS)
            continue;
        AUTO_FREE char *path = path_join(folder, *name);
        bool is_folder = file_is_folder(path);
        AUTO_FREE char *full = xformat("%s%s%s", prefix, *name, is_folder ? ":" : "");
        if (is_folder && depth < MAX_DEPTH)
            scan_folder(scan, path, full, depth + 1);
        else if (is_folder || !file_exists(path))
            sources_say(scan->sources->notes, "%s: not used: it %s", path,
                        is_folder ? "lies too deep" : "is a broken link");
        else if (scan->kind != LIBRARY_SKILL && markdown_stem(str_of(full)).len)
            add_file(scan, markdown_stem(str_of(full)), path);
        else if (markdown_stem(str_of(full)).len)
            sources_say(scan->sources->notes, "%s: not used: a skill is a folder with a SKILL.md", path);
    }
}

static void scan_project(struct scan *scan, const char *base) {
    for (const char *const *place = places[scan->kind].project; *place; place++)
        scan_folder(scan, path_format("%s/%s", base, *place).text, "", 0);
}

/* Takes `folder`. */
static void scan_users(struct scan *scan, char *folder) {
    scan_folder(scan, scan->home = folder, "", 0);
    free(folder);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const struct library_entry *)a)->name, ((const struct library_entry *)b)->name);
}

void library_load(struct library *library, const struct sources *sources, enum library_kind kind) {
    struct scan scan = {.sources = sources, .kind = kind};
    AUTO_STRINGS(folders);
    sources_add_folders(&folders, sources->guard->root, sources->guard->cwd);
    for (size_t i = folders.len; i > 0; i--)
        scan_project(&scan, folders.items[i - 1]);
    scan_users(&scan, settings_folder(sources->guard->settings, places[kind].ours));
    if (kind == LIBRARY_SKILL)
        scan_users(&scan, path_resolve(NULL, "~/.agents/skills"));
    scan_users(&scan, paths_claude(places[kind].claude));
    if (places[kind].codex)
        scan_users(&scan, paths_codex(places[kind].codex));
    for (const struct data_file *file = data_files; file->name; file++) {
        struct str name = markdown_stem(str_of(file->name));
        if (str_skip(&name, places[kind].ours) && str_skip(&name, "/"))
            add_entry(&scan, name, NULL, str_of(file->text));
    }
    if (scan.visits > MAX_VISITS)
        sources_say(sources->warnings, "some %s are left out: their folders hold over %d entries",
                    places[kind].ours, MAX_VISITS);
    vec_sort(&scan.found, compare_entries);
    vec_each (entry, &scan.found)
        vec_push(library, *entry);
    vec_release(&scan.found);
}

cJSON *library_skill_limits(const struct sources *sources, const char *path) {
    struct scan scan = {.sources = sources, .kind = LIBRARY_SKILL};
    bool installed = !path_within(path, sources->guard->root); /* and not one that is being worked on */
    for (const char *const *place = places[LIBRARY_SKILL].project; *place; place++)
        installed |= strstr(path, *place) != NULL;
    if (installed && strcasecmp(path_name(path), "SKILL.md") == 0)
        add_file(&scan, str_of("skill"), path);
    cJSON *limits =
        scan.found.len && json_first(scan.found.items->limits) ? json_copy(scan.found.items->limits) : NULL;
    library_release(&scan.found);
    return limits;
}

/* The list */

static void add_lines(struct buf *out, const struct sources *sources, const struct library *library,
                      size_t room) {
    vec_each (entry, library) {
        if (!entry->path || !entry->for_model)
            continue;
        buf_addf(out, "\n- %s", entry->name);
        if (entry->kind == LIBRARY_SKILL) {
            buf_adds(out, " (");
            sources_add_path(out, sources, entry->path);
            if (json_get(entry->meta, "agent") && streq(json_get_string(entry->meta, "context"), "fork"))
                buf_addf(out, "; give it to the subagent %.100s", json_get_text(entry->meta, "agent"));
            buf_addc(out, ')');
        }
        buf_adds(out, ": ");
        utf8_add_excerpt(out, str_of(entry->description), room);
    }
}

/* Skills go by their folders' names, under the folder that holds them, so that each can still be read. */
static void add_names(struct buf *out, const struct sources *sources, const struct library *library) {
    AUTO_JSON cJSON *groups = cJSON_CreateObject();
    vec_each (entry, library) {
        if (!entry->path || !entry->for_model)
            continue;
        AUTO_FREE char *folder = path_parent(entry->path), *shelf = path_parent(folder);
        AUTO_FREE char *pattern = xformat("%s/NAME/%s", shelf, path_name(entry->path));
        const char *key = entry->kind == LIBRARY_SKILL ? pattern : "names";
        if (!json_get(groups, key))
            json_set(groups, key, cJSON_CreateArray());
        json_push(json_get(groups, key),
                  json_string(entry->kind == LIBRARY_SKILL ? path_name(folder) : entry->name));
    }
    json_each (group, groups) {
        buf_adds(out, "\n- ");
        sources_add_path(out, sources, group->string);
        json_each (name, group) {
            buf_adds(out, name == json_first(group) ? ": " : ", ");
            utf8_add_excerpt(out, str_of(name->valuestring), MAX_NAME_BYTES);
        }
    }
}

void library_add_list(struct buf *out, const struct sources *sources, enum library_kind kind,
                      const char *folder) {
    struct scan scan = {.sources = sources, .kind = kind};
    if (folder)
        scan_project(&scan, folder);
    else
        library_load(&scan.found, sources, kind);
    AUTO_BUF(list);
    size_t room = MAX_DESCRIPTION_BYTES;
    add_lines(&list, sources, &scan.found, room);
    while (list.len > MAX_LIST_BYTES && room) {
        buf_clear(&list);
        room = room > MIN_DESCRIPTION_BYTES ? room / 2 : 0;
        if (room)
            add_lines(&list, sources, &scan.found, room);
        else
            add_names(&list, sources, &scan.found);
    }
    if (room < MAX_DESCRIPTION_BYTES)
        sources_say(sources->notes, "The list of %zu %s is long, so it has %s descriptions", scan.found.len,
                    places[kind].ours, room ? "shortened" : "no");
    scrub(sources->guard, &list);
    if (list.len)
        buf_addf(out, "\n\n%s%s", places[kind].lead, list.data);
    library_release(&scan.found);
}
