#include "prompt/slash.h"

#include "base/path.h"
#include "config/frontmatter.h"
#include "document/writer.h"
#include "prompt/library.h"

#include <ctype.h>

enum {
    MAX_EXPANSION_BYTES = 16 << 20 /* past it, placeholders stay as they are */
};

static void load(struct library *library, const struct sources *sources) {
    library_load(library, sources, LIBRARY_TEMPLATE);
    library_load(library, sources, LIBRARY_SKILL);
}

/* Takes the first `# @assistant` outside a fence off `body`, and returns what follows it. */
static struct str take_prefill(struct str *body) {
    struct str marks = {0};
    for (struct str rest = *body, line; str_next(&rest, '\n', &line);) {
        if (!marks.len && syntax_heading(line) == ROLE_ASSISTANT && str_trim(rest).len) {
            *body = str_between(body->data, line.data);
            return rest;
        }
        marks = !marks.len ? syntax_fence(line) : syntax_closes_fence(line, marks) ? (struct str){0} : marks;
    }
    return (struct str){0};
}

/* The length of a `${1:text}` or `${1|text,other|}` at `at`, or 0. The shell's `${1:-text}` is none. */
static size_t tab_stop_len(const char *at, struct str *text) {
    if (at[1] != '{' || at[2] < '1' || at[2] > '9' || (at[3] != ':' && at[3] != '|') ||
        strchr("-=?+0123456789", at[4]))
        return 0;
    size_t len = strcspn(at, "}\n");
    *text = (struct str){at + 4, strcspn(at + 4, at[3] == '|' ? ",|}" : "}")};
    return at[len] == '}' ? len + 1 : 0;
}

static bool is_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* The length of a `$N` that is no sum of money, such as `$5M` or `$1.50`; otherwise 0. */
static size_t numbered_len(const char *at) {
    bool is_money =
        at[1] && (is_word(at[2]) || (at[2] && strchr(".,", at[2]) && isdigit((unsigned char)at[3])));
    return isdigit((unsigned char)at[1]) && !is_money ? 2 : 0;
}

/* Document text in the syntax of snippets, where any other `$` needs a backslash. NULL if it has no tab stop,
 * or needs what only a send can do. */
static cJSON *snippet_of(const struct library_entry *entry) {
    struct str body = str_of(entry->body), prefill = take_prefill(&body), text;
    bool has_stop = false;
    AUTO_BUF(plain);
    AUTO_BUF(snippet);
    if (entry->kind != LIBRARY_TEMPLATE || json_first(entry->limits) || json_get(entry->meta, "agent") ||
        strstr(entry->body, "!`") || strstr(entry->body, "`!"))
        return NULL;
    if (entry->read_only) {
        writer_marker(&plain, "read-only", false, NULL);
        buf_addc(&plain, '\n');
    }
    syntax_escape(&plain, syntax_trim_prose(body), false);
    if (prefill.len)
        writer_message(&plain, ROLE_ASSISTANT, prefill);
    for (const char *at = buf_cstr(&plain); *at;) {
        size_t stop = *at == '$' ? tab_stop_len(at, &text) : 0;
        has_stop |= stop > 0;
        if (!stop && (*at == '\\' || (*at == '$' && !numbered_len(at))))
            buf_addc(&snippet, '\\');
        buf_add(&snippet, (struct str){at, GREATER(stop, 1)});
        at += GREATER(stop, 1);
    }
    return has_stop ? json_str(buf_str(&snippet)) : NULL;
}

cJSON *slash_list(const struct sources *sources) {
    AUTO(library_release) struct library library = {0};
    load(&library, sources);
    cJSON *list = cJSON_CreateArray();
    vec_each (entry, &library)
        if (entry->for_user && library_find(&library, str_of(entry->name)) == entry)
            json_push(list, json_object("name", json_string(entry->name), "description",
                                        json_string(entry->description), "hint", json_string(entry->hint),
                                        "snippet", snippet_of(entry)));
    return list;
}

struct str slash_take_word(struct str *rest) {
    const char *close =
        rest->len && strchr("\"'", *rest->data) ? memchr(rest->data + 1, *rest->data, rest->len - 1) : NULL;
    size_t len = 0;
    while (len < rest->len && !isspace((unsigned char)rest->data[len]))
        len++;
    struct str word = close ? str_between(rest->data + 1, close) : str_upto(*rest, len);
    *rest = str_trim_start(str_from(*rest, close ? word.len + 2 : len));
    return word;
}

struct filling {
    struct str arguments;
    struct strings words, names; /* the arguments one by one, and what the file calls them */
    cJSON *variables;
    bool is_template; /* a skill has no tab stops and no prefill */
    size_t first;     /* the number of the first argument */
    size_t used;      /* how many of the words have been placed */
};

static bool has_zero(const char *body) {
    for (const char *at = body; (at = strstr(at, "$0")); at++)
        if (numbered_len(at) && (at == body || at[-1] != '\\'))
            return true;
    return false;
}

/* The length of the placeholder at `at`, or 0. `index` is that of its argument, or SIZE_MAX for all. */
static size_t placeholder_len(const struct filling *f, const char *at, size_t *index) {
    char *end;
    *index = SIZE_MAX;
    if (text_starts(at, "$ARGUMENTS[") && isdigit((unsigned char)at[strlen("$ARGUMENTS[")])) {
        *index = strtoul(at + strlen("$ARGUMENTS["), &end, 10);
        if (*end == ']')
            return (size_t)(end + 1 - at);
    }
    if (text_starts(at, "$ARGUMENTS"))
        return strlen("$ARGUMENTS");
    for (*index = 0; *index < f->names.len; ++*index) {
        size_t len = strlen(f->names.items[*index]);
        if (strncmp(at + 1, f->names.items[*index], len) == 0 && !is_word(at[1 + len]))
            return 1 + len;
    }
    *index = (size_t)(at[1] - '0') - f->first;
    return at[1] == '0' && f->first ? 0 : numbered_len(at);
}

/* Adds what the `$` at `at` stands for, and returns where the text goes on. What has no argument stays. */
static const char *fill_one(struct buf *out, struct filling *f, const char *at, bool escaped) {
    json_each (variable, f->variables)
        if (text_starts(at, variable->string)) {
            buf_adds(out, variable->valuestring);
            return at + strlen(variable->string);
        }
    struct str text;
    size_t index, len = f->is_template && !escaped ? tab_stop_len(at, &text) : 0;
    if (len) {
        index = (size_t)(at[2] - '1');
        buf_add(out, index < f->words.len ? str_of(f->words.items[index]) : text);
        f->used = GREATER(f->used, index + 1);
        return at + len;
    }
    len = placeholder_len(f, at, &index);
    bool named = len && !isdigit((unsigned char)at[1]) && !text_starts(at, "$ARGUMENTS");
    if (escaped && (len || isdigit((unsigned char)at[1])))
        buf_set_len(out, out->len - 1);
    if (escaped || !len || (index != SIZE_MAX && index >= f->words.len && !named)) {
        buf_addc(out, '$');
        return at + 1;
    }
    buf_add(out,
            index == SIZE_MAX ? f->arguments : str_of(index < f->words.len ? f->words.items[index] : NULL));
    f->used = GREATER(f->used, index == SIZE_MAX ? f->words.len : index + 1);
    return at + len;
}

static void add_filled(struct buf *out, struct filling *f, const char *text) {
    const char *start = text;
    for (const char *at; out->len < MAX_EXPANSION_BYTES && (at = strchr(text, '$'));) {
        buf_add(out, str_between(text, at));
        text = fill_one(out, f, at, at > start && at[-1] == '\\' && (at - 1 == start || at[-2] != '\\'));
    }
    buf_adds(out, text);
}

static void add_command(struct strings *commands, struct filling *f, struct str source) {
    AUTO_FREE char *written = str_dup(str_trim(source));
    AUTO_BUF(command);
    add_filled(&command, f, written);
    strings_add(commands, command.len ? command.data : NULL);
}

/* !`command` after white space, and fences that open with ```!. They are found in the file, so that an
 * argument never becomes one. */
static void find_commands(struct strings *commands, struct filling *f, struct str body) {
    for (struct str line, command; str_next(&body, '\n', &line);) {
        struct str marks = syntax_fence(line), inside = body;
        if (marks.len && str_is(str_from(str_trim(line), marks.len), "!")) {
            bool closed = false;
            while (!closed && str_next(&body, '\n', &line))
                closed = syntax_closes_fence(line, marks);
            add_command(commands, f, str_between(inside.data, closed ? line.data : inside.data));
            continue;
        }
        for (const char *start = line.data, *at; (at = str_find(line, str_of("!`")));) {
            line = str_between(at + 2, str_end(line));
            if ((at == start || isspace((unsigned char)at[-1])) && str_find(line, str_of("`")) &&
                str_next(&line, '`', &command))
                add_command(commands, f, command);
        }
    }
}

static void fill(struct expansion *expansion, const struct library_entry *entry, struct filling *f) {
    for (struct str rest = f->arguments; rest.len;)
        strings_take(&f->words, str_dup(slash_take_word(&rest)));
    frontmatter_list(json_get(entry->meta, "arguments"), &f->names);
    f->first = !has_zero(entry->body);
    f->is_template = entry->kind == LIBRARY_TEMPLATE;
    struct str body = str_of(entry->body), prefill = f->is_template ? take_prefill(&body) : (struct str){0};
    AUTO_FREE char *request = str_dup(body);
    add_filled(&expansion->text, f, request);
    add_filled(&expansion->prefill, f, prefill.len ? prefill.data : "");
    struct str left = f->arguments;
    for (size_t i = 0; i < f->used; i++)
        slash_take_word(&left);
    if (left.len)
        buf_addf(&expansion->text, "\n\n%.*s", STR_ARGS(left));
    find_commands(&expansion->commands, f, str_of(entry->body));
    strings_release(&f->words);
    strings_release(&f->names);
}

static void add_limits(struct expansion *expansion, const struct library_entry *entry) {
    expansion->read_only |= entry->read_only;
    if (json_first(entry->limits))
        json_push(expansion->limits, json_copy(entry->limits));
}

/* What was meant to run in an agent runs here within that agent's limits, or read-only if it is unknown. */
static void add_agents_limits(struct expansion *expansion, const struct sources *sources, const char *name) {
    AUTO(library_release) struct library agents = {0};
    library_load(&agents, sources, LIBRARY_AGENT);
    const struct library_entry *agent = library_find(&agents, str_of(name));
    if (agent)
        add_limits(expansion, agent);
    else if (!streq(name, "general-purpose"))
        expansion->read_only = true;
}

/* Claude Code calls a skill by its folder, whatever name it states. */
static const struct library_entry *find(const struct library *library, struct str name) {
    const struct library_entry *found = library_find(library, name);
    vec_each (entry, library) {
        AUTO_FREE char *folder =
            !found && entry->path && entry->kind == LIBRARY_SKILL ? path_parent(entry->path) : NULL;
        found = folder && str_is_nocase(name, path_name(folder)) ? entry : found;
    }
    return found;
}

bool slash_expand(struct expansion *expansion, const struct sources *sources, struct str line,
                  const char *session_id) {
    line = str_trim(line);
    if (!str_skip(&line, "/"))
        return false;
    AUTO(library_release) struct library library = {0};
    load(&library, sources);
    const struct library_entry *entry = find(&library, slash_take_word(&line));
    if (!entry || !entry->for_user)
        return false;
    AUTO_FREE char *folder = entry->path ? path_parent(entry->path) : NULL;
    if (entry->kind == LIBRARY_SKILL && folder) {
        buf_addf(&expansion->text, "Follow the skill \"%s\". Its files are in ", entry->name);
        sources_add_path(&expansion->text, sources, folder);
        buf_adds(&expansion->text, ".\n\n");
    }
    AUTO_JSON cJSON *variables =
        json_object("${CLAUDE_SKILL_DIR}", json_string(folder), "${CLAUDE_PROJECT_DIR}",
                    json_string(sources->guard->root), "${CLAUDE_SESSION_ID}", json_string(session_id));
    fill(expansion, entry, &(struct filling){.arguments = line, .variables = variables});
    expansion->is_skill = entry->kind == LIBRARY_SKILL;
    expansion->limits = cJSON_CreateArray();
    add_limits(expansion, entry);
    if (json_get_string(entry->meta, "agent") && streq(json_get_string(entry->meta, "context"), "fork"))
        add_agents_limits(expansion, sources, json_get_string(entry->meta, "agent"));
    return true;
}

void expansion_release(struct expansion *expansion) {
    buf_release(&expansion->text);
    buf_release(&expansion->prefill);
    strings_release(&expansion->commands);
    cJSON_Delete(expansion->limits);
}
