#include "prompt/instructions.h"

#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/utf8.h"
#include "base/wildcard.h"
#include "config/frontmatter.h"
#include "config/paths.h"
#include "document/syntax.h"
#include "guard/scrub.h"
#include "prompt/library.h"

enum {
    MAX_FILE_BYTES = 48 << 10,
    MAX_TOTAL_BYTES = 192 << 10, /* of one addition; further files are only named */
    MAX_FILES = 2000,
    MAX_IMPORT_HOPS = 4,
    MAX_RULE_DEPTH = 5,
};

/* What a folder may hold. A name that ends in a slash is a folder of rules. */
static const struct place {
    const char *name;
    bool fallback;   /* read only in a project that has none of the others */
    bool on_request; /* a rule that does not say when it applies is only named */
} places[] = {
    {"AGENTS.md", false, false},           {"CLAUDE.md", false, false},
    {"agents.md", false, false},           {"claude.md", false, false},
    {".claude/CLAUDE.md", false, false},   {".claude/rules/", false, false},
    {"CLAUDE.local.md", false, false},     {".github/copilot-instructions.md", true, false},
    {".github/instructions/", true, true}, {".cursorrules", true, false},
    {".cursor/rules/", true, true},
};

/* A rule about paths, of which none has been touched yet. */
struct waiting_rule {
    char *path, *base, *home;
    struct wildcard glob;
};

struct gathering {
    const struct sources *sources;
    struct buf out;
    const struct strings *touched; /* NULL for the system prompt */
    struct visited *visited;
    instructions_sent_fn *was_sent;
    const void *ctx;
    struct strings seen; /* the digests of the texts so far */
    size_t visits;
    bool passed_over; /* a file was left out, as the call itself was about it */

    /* Of the folder in hand: */
    const char *base, *home; /* where its rules' globs start; see sources_read() */
    bool covered;            /* by the system prompt, but for its rules about paths */
};

static void add_file(struct gathering *g, const char *path, int hops);

/* Adds the `@path` words of a line that are outside code spans. */
static void find_imports(struct str line, struct strings *imports) {
    bool in_code = false;
    str_each (word, line, ' ') {
        size_t ticks = str_count(word, '`');
        word = str_strip(str_trim(word), "(*_", ".,;:!?)*");
        if (!in_code && !ticks && str_skip(&word, "@") && word.len)
            strings_take(imports, str_dup(str_upto(word, strcspn(word.data, "# \n"))));
        in_code ^= ticks % 2;
    }
}

/* Adds `text` without the comments that stand on lines of their own, which are for its maintainers. */
static void add_body(struct buf *out, struct str text, struct strings *imports) {
    for (struct str line, fence = {0}; str_next(&text, '\n', &line);) {
        const char *end = !fence.len && str_starts(line, "<!--") ? strstr(line.data, "-->") : NULL;
        if (end) {
            text = str_between(end + strlen("-->"), str_end(text));
            str_skip(&text, "\n");
            continue;
        }
        if (fence.len)
            fence.len *= !syntax_closes_fence(line, fence);
        else if (!(fence = syntax_fence(line)).len)
            find_imports(line, imports);
        buf_addf(out, "%.*s\n", STR_ARGS(line));
    }
}

/* False if the model has it already. */
static bool add_text(struct gathering *g, const char *path, struct str text) {
    struct token digest = hash_hex(text, 32);
    AUTO_FREE char *body =
        xformat("\">\n%.*s\n%s</instructions>", STR_ARGS(utf8_head(text, MAX_FILE_BYTES)),
                text.len > MAX_FILE_BYTES ? "[Cut here. Read the file for the rest.]\n" : "");
    AUTO_BUF(opening);
    buf_adds(&opening, "<instructions from=\"");
    sources_add_path(&opening, g->sources, path);
    AUTO_FREE char *mention = xformat("%s\">\n[Read this file", opening.data);
    if (!text.len || strings_has(&g->seen, digest.text) ||
        (g->touched && (g->was_sent(g->ctx, str_of(body)) || g->was_sent(g->ctx, str_of(mention)))))
        return false;
    strings_add(&g->seen, digest.text);
    if (g->out.len > MAX_TOTAL_BYTES) {
        buf_addf(&g->out, "\n\n%s when it bears on your work.]\n</instructions>", mention);
        sources_say(g->sources->warnings, "%s is only named: the instructions pass %d KB", path,
                    MAX_TOTAL_BYTES >> 10);
        return true;
    }
    if (text.len > MAX_FILE_BYTES)
        sources_say(g->sources->warnings, "only the first %d KB of %s are sent", MAX_FILE_BYTES >> 10, path);
    buf_addf(&g->out, "\n\n%s%s", opening.data, body);
    return true;
}

static void add_with_imports(struct gathering *g, const char *path, struct str text, int hops) {
    AUTO_STRINGS(imports);
    AUTO_BUF(body);
    add_body(&body, text, &imports);
    scrub(g->sources->guard, &body);
    bool is_new = add_text(g, path, str_trim(buf_str(&body)));
    if (is_new || !hops)
        sources_say(g->sources->notes, "%s: %s", path,
                    !is_new      ? "not sent: it is empty, or repeats another file"
                    : hops       ? "sent, as an import"
                    : g->touched ? "sent when a file in its folder is touched"
                                 : "sent");
    AUTO_FREE char *real = path_resolve(NULL, path);
    AUTO_FREE char *folder = path_parent(path), *real_folder = path_parent(real);
    vec_each (name, is_new ? &imports : &(struct strings){0}) {
        AUTO_FREE char *beside = path_resolve(folder, *name), *import = path_resolve(real_folder, *name);
        const char *found = file_exists(import) ? import : file_exists(beside) ? beside : NULL;
        if (found && hops == MAX_IMPORT_HOPS)
            sources_say(g->sources->warnings, "%s is left out: imports go only %d deep", found, hops);
        else if (found && !file_is_folder(found))
            add_file(g, found, hops + 1);
        else if (str_ends(str_of(*name), ".md"))
            sources_say(g->sources->notes, "%s: its import @%s does not exist", path, *name);
    }
}

static void add_file(struct gathering *g, const char *path, int hops) {
    AUTO_BUF(text);
    if (g->touched && strings_has(g->touched, path))
        g->passed_over = true;
    else if (sources_read(g->sources, path, g->home, &text))
        add_with_imports(g, path, buf_str(&text), hops);
}

/* A glob that cannot be read fits every file. */
static void add_waiting(const struct gathering *g, const char *path, const char *glob) {
    struct waiting_rule rule = {xstrdup(path), xstrdup(g->base), .home = xstrdup(g->home)};
    if (!wildcard_parse(&rule.glob, glob + (*glob == '/'), NULL)) {
        wildcard_release(&rule.glob);
        rule.glob = (struct wildcard){0};
    }
    vec_push(&g->visited->rules, rule);
}

static void waiting_release(struct waiting_rule *rule) {
    free(rule->path);
    free(rule->base);
    free(rule->home);
    wildcard_release(&rule->glob);
}

void visited_release(struct visited *visited) {
    vec_each (rule, &visited->rules)
        waiting_release(rule);
    vec_release(&visited->rules);
    strings_release(&visited->folders);
}

static bool is_touched(const struct gathering *g, const struct waiting_rule *rule) {
    vec_each (path, g->touched)
        if (path_within(*path, rule->base) && !rule->glob.negated &&
            wildcard_matches(&rule->glob, (const char *[]){path_relative(*path, rule->base), NULL}))
            return true;
    return false;
}

static void add_due_rules(struct gathering *g) {
    for (size_t i = 0; i < g->visited->rules.len;) {
        struct waiting_rule *rule = &g->visited->rules.items[i];
        AUTO_BUF(text);
        if (!is_touched(g, rule)) {
            i++;
            continue;
        }
        if (sources_read(g->sources, rule->path, g->home = rule->home, &text))
            add_with_imports(g, rule->path, frontmatter_split(buf_str(&text)).body, 0);
        g->home = NULL;
        waiting_release(rule);
        vec_remove(&g->visited->rules, i);
    }
}

static void add_rule(struct gathering *g, const char *path, const struct place *place) {
    AUTO_BUF(text);
    if (!sources_read(g->sources, path, g->home, &text))
        return;
    struct frontmatter parts = frontmatter_split(buf_str(&text));
    AUTO_JSON cJSON *meta = frontmatter_parse(parts.yaml);
    AUTO_STRINGS(globs);
    bool always = frontmatter_says(meta, "alwaysapply", true);
    json_each (member, always ? NULL : meta)
        if (is_one_of(member->string, "paths globs applyto"))
            frontmatter_list(member, &globs);
    if (globs.len) {
        sources_say(g->sources->notes, "%s: sent when a file like %s is touched", path, globs.items[0]);
        for (size_t i = 0; g->touched && i < globs.len; i++)
            add_waiting(g, path, globs.items[i]);
    } else if (g->covered) {
        return;
    } else if (always || !place->on_request) {
        add_with_imports(g, path, parts.body, 0);
    } else {
        AUTO_FREE char *pointer = xformat("[Read %s if this fits your task: %s]", path_name(path),
                                          json_get_text(meta, "description"));
        add_text(g, path, str_of(pointer));
        sources_say(g->sources->notes, "%s: named, for the model to read when it fits", path);
    }
}

static void add_rules(struct gathering *g, const char *folder, const struct place *place, int depth) {
    file_each (entry, folder) {
        struct str extension = str_from_last(str_of(entry.name), '.');
        if (++g->visits > MAX_FILES || depth > MAX_RULE_DEPTH)
            sources_say(g->sources->warnings, "some rules in %s are left out: there are too many", g->base);
        else if (file_is_folder(entry.path))
            add_rules(g, entry.path, place, depth + 1);
        else if (str_is_nocase(extension, ".md") || str_is_nocase(extension, ".mdc"))
            add_rule(g, entry.path, place);
    }
}

static void add_place(struct gathering *g, const char *folder, const struct place *place) {
    struct str name = str_of(place->name);
    bool has_rules = str_ends(name, "/");
    AUTO_FREE char *path = xformat("%s/%.*s", folder, STR_ARGS(str_upto(name, name.len - has_rules)));
    AUTO_FREE char *override = str_is(name, "AGENTS.md") ? path_join(folder, "AGENTS.override.md") : NULL;
    if (override && !g->covered && file_exists(override)) {
        add_file(g, override, 0);
        if (file_exists(path))
            sources_say(g->sources->notes, "%s: not sent: AGENTS.override.md takes its place", path);
    } else if ((g->covered && !has_rules) || !file_exists(path)) {
        return;
    } else if (place->fallback && g->visited->has_own) {
        sources_say(g->sources->notes, "%s: not sent: the project has instructions that come first", path);
    } else if (has_rules) {
        add_rules(g, path, place, 0);
    } else {
        add_file(g, path, 0);
    }
}

/* Adds the `names`, which have a space between them, in `folder` or else in `home`. Takes `home`. */
static void add_users(struct gathering *g, char *home, const char *folder, const char *names) {
    g->home = home;
    str_each (name, str_of(names), ' ')
        add_place(g, folder ? folder : home,
                  &(struct place){.name = path_format("%.*s", STR_ARGS(name)).text});
    g->home = NULL;
    free(home);
}

/* Claude Code also reads the folders above a project. Only those in home are the user's own: others may be
 * anyone's, as /tmp is, or another repository. */
static void add_above(struct gathering *g) {
    AUTO_STRINGS(folders);
    AUTO_FREE char *home = path_resolve(NULL, "~"), *parent = path_parent(g->sources->guard->root);
    sources_add_folders(&folders, home, parent);
    vec_each (folder, &folders) {
        if (!streq(*folder, home) && paths_is_work_tree(*folder))
            break;
        add_users(g, paths_claude(""), *folder, "CLAUDE.md CLAUDE.local.md");
    }
}

static bool has_own(const struct strings *folders) {
    vec_each (folder, folders)
        for (const struct place *place = places; !place->fallback; place++)
            if (file_exists(path_format("%s/%s", *folder, place->name).text))
                return true;
    return false;
}

static void add_folder(struct gathering *g, const char *folder) {
    const struct guard *guard = g->sources->guard;
    g->base = folder;
    g->covered = g->touched && path_within(guard->cwd, folder);
    for (size_t i = 0; i < COUNT(places); i++)
        add_place(g, folder, &places[i]);
    AUTO_BUF(skills);
    if (g->touched && !g->covered)
        library_add_list(&skills, g->sources, LIBRARY_SKILL, folder);
    add_text(g, folder, str_trim(buf_str(&skills)));
    for (size_t i = 0; i < 2 && g->sources->notes && !path_within(guard->cwd, folder); i++) {
        AUTO_FREE char *path = path_join(folder, i ? ".claude/settings.local.json" : ".claude/settings.json");
        if (file_exists(path))
            sources_say(g->sources->notes, "%s: its deny and ask rules apply when you work in its folder",
                        path);
    }
}

static void add_all_users(struct gathering *g) {
    g->base = g->sources->guard->root;
    g->covered = g->touched;
    add_users(g, xstrdup(CLAUDE_MANAGED_FOLDER), NULL, "CLAUDE.md");
    add_users(g, paths_config(""), NULL, "AGENTS.md CLAUDE.md rules/");
    add_users(g, paths_claude(""), NULL, "CLAUDE.md rules/");
    add_users(g, paths_codex(""), NULL, "AGENTS.md");
    add_above(g);
}

static void gather(struct gathering *g, struct buf *out) {
    const struct guard *guard = g->sources->guard;
    AUTO_STRINGS(folders);
    sources_add_folders(&folders, guard->root, guard->cwd);
    if (!g->visited->folders.len) {
        g->visited->has_own = has_own(&folders);
        add_all_users(g);
    }
    vec_each (path, g->touched ? g->touched : &(struct strings){0})
        sources_add_folders(&folders, guard->root, *path);
    vec_each (folder, &folders) {
        if (!strings_has(&g->visited->folders, *folder) && file_is_folder(*folder)) {
            strings_add(&g->visited->folders, *folder);
            add_folder(g, *folder);
        }
    }
    if (g->touched && !g->sources->notes)
        add_due_rules(g);
    if (g->passed_over)
        visited_release(g->visited);
    buf_add(out, buf_str(&g->out));
    buf_release(&g->out);
    strings_release(&g->seen);
}

void instructions_add(struct buf *out, const struct sources *sources) {
    AUTO(visited_release) struct visited visited = {0};
    gather(&(struct gathering){.sources = sources, .visited = &visited}, out);
    library_add_list(out, sources, LIBRARY_SKILL, NULL);
}

void instructions_add_touched(struct buf *out, const struct sources *sources, const struct strings *paths,
                              struct visited *visited, instructions_sent_fn *was_sent, const void *ctx) {
    gather(&(struct gathering){sources, .touched = paths, visited, was_sent, ctx}, out);
}

static bool is_in(const void *text, struct str piece) {
    return str_find(buf_str(text), piece);
}

/* What other agents read and we do not. */
static void note_foreign(const struct sources *sources, const char *folder) {
    json_each (advice, data_json("foreign-set-ups.json"))
        if (file_exists(path_format("%s/%s", folder, advice->string).text))
            sources_say(sources->notes, "%s/%s: not read; %s", folder, advice->string, advice->valuestring);
}

void instructions_explain(const struct sources *sources, const struct strings *files) {
    static const char *const marks[] = {"/AGENTS.",  "/CLAUDE.",  "/agents.md", "/claude.md",
                                        "/.claude/", "/.agents/", "/.cursor"};
    AUTO_BUF(prompt);
    AUTO(visited_release) struct visited visited = {0};
    note_foreign(sources, sources->guard->root);
    note_foreign(sources, path_home());
    instructions_add(&prompt, sources);
    library_add_list(&prompt, sources, LIBRARY_AGENT, NULL);
    AUTO(library_release) struct library templates = {0};
    library_load(&templates, sources, LIBRARY_TEMPLATE);
    vec_each (file, files) {
        const char *nested = strstr(*file, "/.claude/commands/");
        nested = nested ? nested : strstr(*file, "/.claude/agents/");
        if (nested)
            sources_say(sources->notes, "%s/%s: used only by a session that starts within %.*s",
                        sources->guard->root, *file, STR_ARGS(str_between(*file, nested)));
        for (size_t i = 0; i < COUNT(marks); i++) {
            const char *at = strstr(*file, marks[i]);
            AUTO_FREE char *folder =
                at ? xformat("%s/%.*s", sources->guard->root, STR_ARGS(str_between(*file, at))) : NULL;
            AUTO_BUF(unused);
            if (folder && !strings_has(&visited.folders, folder))
                instructions_add_touched(&unused, sources, &(struct strings){&folder, 1, 1}, &visited, is_in,
                                         &prompt);
        }
    }
}
