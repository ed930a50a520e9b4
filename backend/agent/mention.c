#include "agent/mention.h"

#include "base/file.h"
#include "base/path.h"
#include "document/references.h"
#include "tools/builtin.h"

#include <ctype.h>
#include <sys/stat.h>

enum {
    MAX_ENDINGS = 100, /* that are tried in one word */
    MAX_EXTENSION_BYTES = 5
};

/* The names that are no files. Those without a command are the editor's to answer. */
static const struct named {
    const char *name, *command;
} named[] = {
    {.name = "buffer"},
    {.name = "buffers"},
    {.name = "quickfix"},
    {.name = "diagnostics"},
    {.name = "terminal"},
    {"diff", "git status --short && { git diff HEAD 2>/dev/null || git diff --cached; }"},
};

static const struct named *find_named(struct str name) {
    for (size_t i = 0; i < COUNT(named); i++)
        if (str_is(name, named[i].name))
            return &named[i];
    return NULL;
}

static struct mention mention_of_name(const struct named *what) {
    AUTO_FREE char *path = xformat("@%s", what->name);
    return (struct mention){json_object("path", json_string(path)), what->command ? &tool_bash : NULL,
                            what->command ? json_object("command", json_string(what->command))
                                          : json_object("name", json_string(what->name))};
}

struct mention mention_of_file(const struct session *session, const char *path, const char *lines) {
    const struct guard *guard = &session->workspace.guard;
    AUTO_FREE char *own = xstrdup(path);
    if (guard->original)
        own = original_move_path(own, guard->original->root, guard->root);
    const char *name = path_relative(own, session->workspace.cwd);
    AUTO_FREE char *shown = xformat("%s%s", name, file_is_folder(path) ? "/" : "");
    cJSON *args = json_object("path", json_string(name));
    if (lines) {
        char *rest;
        double first = strtod(lines, &rest), last = *rest == '-' ? strtod(rest + 1, NULL) : first;
        json_set(args, "offset", json_number(first));
        json_set(args, "limit", last >= first ? json_number(last - first + 1) : NULL);
    }
    return (struct mention){json_object("path", json_string(shown), "lines", json_string(lines)), &tool_read,
                            args};
}

void mention_release(struct mention *mention) {
    cJSON_Delete(mention->label);
    cJSON_Delete(mention->args);
}

/* Gives the `:12`, `:12-30` or `#L12-L30` that `rest` starts with as `12-30`; or NULL. The caller frees it.
 */
static char *lines_in(const char *rest) {
    struct str range = str_of(rest);
    struct buf lines = {0};
    if (!str_skip(&range, ":") && !str_skip(&range, "#"))
        return NULL;
    str_skip(&range, "L");
    if (isdigit((unsigned char)*range.data))
        buf_add_replacing(&lines, str_upto(range, strspn(range.data, "0123456789-L")), "L", str_of(""));
    return lines.data;
}

static bool has_extension(struct str name) {
    struct str extension = str_from(str_from_last(name, '.'), 1);
    size_t len = 0;
    while (len < extension.len && isalnum((unsigned char)extension.data[len]))
        len++;
    return len && len <= MAX_EXTENSION_BYTES && isalpha((unsigned char)*extension.data);
}

/* A folder needs its slash, as `@types` and `@app` are words of many programs. Nor does it stand in for a
 * file that is missing from it. */
static bool names_something(const struct session *session, struct str name, struct str rest) {
    AUTO_FREE char *written = str_dup(name);
    AUTO_FREE char *path = path_resolve(session->user_cwd, written);
    struct stat info;
    if (stat(path, &info) != 0)
        return false;
    return !S_ISDIR(info.st_mode) ||
           (name.len > 1 && str_count(name, '/') && !has_extension(str_upto(rest, references_clause(rest))));
}

/* The length of the longest start of `word` that names a file; the rest belongs to the sentence. */
static size_t file_in(const struct session *session, struct str word) {
    size_t found = 0, len = 0;
    for (size_t tries = 0; len < word.len && tries < MAX_ENDINGS; tries++) {
        len = references_next_ending(word, len);
        if (names_something(session, str_upto(word, len), str_from(word, len)))
            found = len;
    }
    return found;
}

static bool is_media(const char *name) {
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (strcasestr(name, endings[i]))
            return true;
    return false;
}

/* `server:uri`, without the punctuation of its sentence. */
static struct mention mention_of_resource(const struct session *session, struct str word) {
    struct str server = {0};
    str_next(&word, ':', &server);
    word = str_strip(word, "", ".,;:!?)");
    if (!word.len || !mcp_leases_find(&session->workspace.mcp_leases, server))
        return (struct mention){0};
    AUTO_FREE char *label = xformat("@%.*s:%.*s", STR_ARGS(server), STR_ARGS(word));
    return (struct mention){json_object("path", json_string(label)), &tool_mcp_resource,
                            json_object("server", json_str(server), "uri", json_str(word))};
}

/* Its label is NULL if the word names nothing. A file wins over any other meaning. */
static struct mention resolve(const struct session *session, const struct reference *reference) {
    const struct strings *dropped = &session->workspace.dropped;
    struct str word = str_of(reference->word);
    size_t len = reference->marked || dropped->len || is_media(word.data) ? file_in(session, word) : 0;
    if (len) {
        AUTO_FREE char *name = str_dup(str_upto(word, len));
        AUTO_FREE char *path = path_resolve(session->user_cwd, name);
        AUTO_FREE char *lines = lines_in(word.data + len);
        if (reference->marked || is_media(path_name(name)) || strings_has(dropped, path))
            return mention_of_file(session, path, lines);
    }
    if (!reference->marked)
        return (struct mention){0};
    struct mention resource = mention_of_resource(session, word);
    const struct named *what = find_named(str_upto(word, references_next_ending(word, 0)));
    return what && !resource.label ? mention_of_name(what) : resource;
}

static void find_in(const struct session *session, const struct block *prose, mentions *found,
                    struct document *missing) {
    AUTO(references_release) references words = {0};
    references_find(prose->body, &words);
    vec_each (reference, &words) {
        struct mention mention = resolve(session, reference);
        struct str name = str_upto(str_of(reference->word), references_clause(str_of(reference->word)));
        if (!mention.label && reference->marked && (str_count(name, '/') || has_extension(name)))
            document_add_problem(missing, prose->line + reference->row, false,
                                 xformat("@%.*s is not attached: there is no such file.", STR_ARGS(name)));
        if (mention.label && found)
            vec_push(found, mention);
        else
            mention_release(&mention);
    }
}

void mentions_find(const struct session *session, const struct document *document, mentions *found,
                   struct document *missing) {
    for (size_t i = document_unsent(document); i < document->blocks.len; i++)
        if (block_is(&document->blocks.items[i], ROLE_USER, BLOCK_PROSE))
            find_in(session, &document->blocks.items[i], found, missing);
}

/* Adds the images that `text` names, and the files among `pasted`. With NULL for that, the text is itself a
 * paste, and any file counts. */
static void find_drops(const struct session *session, struct str text, const struct strings *pasted,
                       struct strings *found) {
    AUTO(references_release) references words = {0};
    references_find(text, &words);
    vec_each (reference, &words) {
        struct str word = str_of(reference->word);
        if (reference->marked || (pasted && !pasted->len && !is_media(word.data)))
            continue;
        AUTO_FREE char *name = str_dup(str_upto(word, file_in(session, word)));
        AUTO_FREE char *path = path_resolve(session->user_cwd, name);
        bool is_drop =
            pasted ? is_media(path_name(path)) || strings_has(pasted, path) : streq(name, word.data);
        if (is_drop && !file_is_folder(path))
            strings_add_once(found, path);
    }
}

void mentions_admit_drops(struct session *session) {
    AUTO_STRINGS(pasted);
    strings_release(&session->workspace.dropped);
    if (!session->editor)
        return;
    const struct document *document = &session_parse(session)->document;
    json_each (paste, json_get(session->editor, "pastes"))
        find_drops(session, str_of(cJSON_GetStringValue(paste)), NULL, &pasted);
    for (size_t i = document_unsent(document); i < document->blocks.len; i++)
        if (block_is(&document->blocks.items[i], ROLE_USER, BLOCK_PROSE))
            find_drops(session, document->blocks.items[i].body, &pasted, &session->workspace.dropped);
}
