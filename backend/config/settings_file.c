#include "config/settings_file.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/paths.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <strings.h>

enum {
    MAX_SETTINGS_BYTES = 1 << 20,
    MAX_MEMBERS = 2000,
    MAX_WARNINGS = 20,
    MAX_KEY_BYTES = 64,
};

bool settings_file_read(struct settings_file *file, const char *path, struct error *err) {
    *file = (struct settings_file){.path = path};
    struct error cause = {0};
    bool missing = !file_exists(path) && (errno == ENOENT || errno == ENOTDIR);
    if (!missing && !file_read(path, MAX_SETTINGS_BYTES, &file->text, &cause))
        return error_set(err, ERROR_SETUP, "%s", cause.message);
    if (!utf8_normalize(&file->text, &cause))
        return error_set(err, ERROR_SETUP, "%s: %s", path, cause.message);
    struct str text = buf_str(&file->text);
    file->root = str_trim(text).len ? json_parse(text, &cause) : cJSON_CreateObject();
    if (!file->root)
        return error_set(err, ERROR_SETUP,
                         "%s: %s (JSON needs straight double quotes, and has no comments or "
                         "trailing commas)",
                         path, cause.message);
    if (!cJSON_IsObject(file->root))
        return error_set(err, ERROR_SETUP, "%s:1: the file must hold one object, {…}", path);
    return true;
}

void settings_file_release(struct settings_file *file) {
    buf_release(&file->text);
    cJSON_Delete(file->root);
    file->root = NULL;
}

/* Counts the keys, in the order of the text, up to and including that of `member`. */
static bool count_keys(const cJSON *node, const cJSON *member, size_t *count) {
    json_each (child, node) {
        *count += child->string != NULL;
        if (child == member || count_keys(child, member, count))
            return true;
    }
    return false;
}

/* cJSON keeps no positions, but the Nth key is the one before the Nth colon outside a string. */
static size_t line_of(const struct settings_file *file, const cJSON *member) {
    size_t colons = 0, line = 1;
    count_keys(file->root, member, &colons);
    bool quoted = false;
    for (size_t i = 0; i < file->text.len && colons; i++) {
        char c = file->text.data[i];
        line += c == '\n';
        colons -= c == ':' && !quoted;
        quoted ^= c == '"';
        i += c == '\\';
    }
    return line;
}

cJSON *settings_join_lists(const cJSON *old, const cJSON *new) {
    cJSON *all = cJSON_IsArray(old) ? json_copy(old) : cJSON_CreateArray();
    json_each (item, new) {
        const cJSON *same = json_first(all);
        while (same && !cJSON_Compare(same, item, true))
            same = same->next;
        json_push(all, same ? NULL : json_copy(item));
    }
    return all;
}

static void merge_member(cJSON *object, const char *key, const cJSON *new) {
    cJSON *old = json_get(object, key);
    if (cJSON_IsObject(old) && cJSON_IsObject(new))
        json_each (member, new)
            merge_member(old, member->string, member);
    else
        json_set(object, key, cJSON_IsArray(new) ? settings_join_lists(old, new) : json_copy(new));
}

bool settings_file_update(const char *path, const cJSON *changes, struct error *err) {
    AUTO_FREE char *lock_path = paths_state("settings.lock");
    AUTO_CLOSE int lock = file_lock(lock_path, FILE_LOCK_CREATE | FILE_LOCK_WAIT);
    if (lock < 0)
        return error_errno(err, "cannot lock %s", lock_path);

    AUTO(settings_file_release) struct settings_file file = {0};
    if (!settings_file_read(&file, path, err))
        return false;
    json_each (new, changes) {
        const cJSON *old = cJSON_GetObjectItem(file.root, new->string); /* in whatever case it was typed */
        AUTO_FREE char *key = xstrdup((old ? old : new)->string);
        merge_member(file.root, key, new);
    }
    AUTO_BUF(text);
    json_write_pretty(&text, file.root);
    buf_addc(&text, '\n');
    if (text.len > MAX_SETTINGS_BYTES)
        return error_set(err, ERROR_FAILED, "cannot write %s: it would pass the limit of 1 MB", path);
    return file_write(path, buf_str(&text), PRIVATE_FILE, err);
}

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct checker {
    const struct settings_file *file;
    struct strings *warnings;
    struct error *err;
    struct buf name; /* of the member in hand, such as providers.work.api */
};

static bool reject(struct checker *checker, const cJSON *member, const char *complaint) {
    return error_set(checker->err, ERROR_SETUP, "%s:%zu: \"%s\" %s", checker->file->path,
                     line_of(checker->file, member), buf_cstr(&checker->name), complaint);
}

/* Levenshtein's, without regard to case; `known` is one of our keys. */
static size_t distance(struct str typed, struct str known) {
    size_t row[MAX_KEY_BYTES + 1];
    known = str_upto(known, MAX_KEY_BYTES);
    for (size_t k = 0; k <= known.len; k++)
        row[k] = k;
    for (size_t t = 0; t < typed.len; t++) {
        size_t diagonal = row[0]++;
        for (size_t k = 0; k < known.len; k++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed.data[t]) != known.data[k]);
            diagonal = row[k + 1];
            row[k + 1] = LESSER(replaced, LESSER(row[k], diagonal) + 1);
        }
    }
    return row[known.len];
}

static const char *nearest_key(const cJSON *keys, const char *typed) {
    struct str text = str_upto(str_of(typed), MAX_KEY_BYTES);
    const char *nearest = NULL, *related = NULL;
    size_t least = text.len > 4 ? 3 : 2;
    json_each (key, keys) {
        size_t edits = distance(text, str_of(key->string));
        if (edits < least) {
            least = edits;
            nearest = key->string;
        }
        if (!related && text.len > 2 && (strcasestr(key->string, typed) || strcasestr(typed, key->string)))
            related = key->string;
    }
    return nearest ? nearest : related;
}

static void warn_unknown(struct checker *checker, const cJSON *keys, const cJSON *member) {
    if (checker->warnings->len >= MAX_WARNINGS || streq(member->string, "$schema"))
        return;
    const char *nearest = nearest_key(keys, member->string);
    strings_addf(checker->warnings, "%s:%zu: unknown key \"%s\"%s%s%s", checker->file->path,
                 line_of(checker->file, member), buf_cstr(&checker->name), nearest ? "; did you mean \"" : "",
                 nearest ? nearest : "", nearest ? "\"?" : "");
}

/* The formats. Each gives NULL, or what is wrong. */

static const char *path_fault(const char *text) {
    if (str_trim(str_of(text)).len < strlen(text))
        return "without spaces around the path";
    return !*text || strpbrk(text, "*?") || *text == '$' ? "a path, without wildcards or variables" : NULL;
}

static const char *rule_fault(const char *text) {
    struct str rest = str_of(text);
    if (strstr(text, "\u00A0")) /* a rule pasted from a page would never match */
        return "typed with ordinary spaces, not no-break ones";
    if (str_skip(&rest, "bash:") || str_skip(&rest, "sandboxed:") || str_skip(&rest, "host:")) {
        bool compound = strcspn(rest.data, ";&|<>()$`\n") < strcspn(rest.data, "'\"");
        return compound || !str_trim(rest).len ? "the leading words of one command" : NULL;
    }
    if (str_skip(&rest, "read:") || str_skip(&rest, "write:"))
        return *rest.data == '$' || !rest.len || str_trim(rest).len < rest.len ? path_fault(rest.data) : NULL;
    if (str_skip(&rest, "secret:") || str_skip(&rest, "lose:"))
        return path_fault(rest.data);
    if (str_skip(&rest, "agent:") || str_skip(&rest, "skill:") || str_skip(&rest, "server:"))
        return rest.len ? NULL : "followed by a name";
    if (str_skip(&rest, "net:")) {
        const char *port = str_ends(rest, "]") ? NULL : strrchr(rest.data, ':');
        char *end = "";
        long number = port ? strtol(port + 1, &end, 10) : 1;
        bool valid = rest.len && rest.data != port && !strpbrk(rest.data, "/ @") && !*end && number > 0 &&
                     number <= UINT16_MAX;
        return valid ? NULL : "a host and perhaps a port, such as net:example.org or net:127.0.0.1:5432";
    }
    if (str_skip(&rest, "fetch:"))
        return !rest.len || strpbrk(rest.data, "/ ") ? "a host name, such as fetch:example.org" : NULL;
    if (!rest.len || strspn(text, NAME_BYTES "*-.") < rest.len)
        return "a tool's name, or start with bash:, sandboxed:, host:, net:, fetch:, secret:, read: or "
               "write:";
    return NULL;
}

static const char *allow_rule_fault(const char *text) {
    if (is_one_of(text, "bash read write edit search glob"))
        return "narrower, such as bash:make or write:FOLDER";
    if ((text_starts(text, "read:") || text_starts(text, "write:")) && strpbrk(text, "*?"))
        return path_fault(text);
    return rule_fault(text);
}

/* A wrong variable or URL is not quoted, as it may be a key that was pasted into the wrong place. */
static bool check_format(struct checker *checker, const cJSON *schema, const cJSON *member,
                         const char *text) {
    const char *format = json_get_string(schema, "format");
    if (streq(format, "variable") && text[strspn(text, NAME_BYTES)])
        return reject(checker, member, "must be the name of an environment variable, not its value");
    if (streq(format, "url") && strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        return reject(checker, member, "must be a URL that starts with http:// or https://");
    const char *fault = streq(format, "path")         ? path_fault(text)
                        : streq(format, "rule")       ? rule_fault(text)
                        : streq(format, "allow_rule") ? allow_rule_fault(text)
                                                      : NULL;
    if (is_one_of(format, "path rule") && strstr(text, UTF8_REPLACEMENT)) /* as json_parse() left it */
        fault = "written without a NUL or a broken character";
    if (!fault)
        return true;
    AUTO_BUF(complaint);
    buf_adds(&complaint, "has \"");
    utf8_add_excerpt(&complaint, str_of(text), 100);
    buf_addf(&complaint, "\", which must be %s", fault);
    return reject(checker, member, complaint.data);
}

static cJSON *check_choice(struct checker *checker, const cJSON *choices, const cJSON *member) {
    AUTO_BUF(complaint);
    json_each (choice, choices) {
        if (cJSON_IsString(member) && str_is_nocase(str_of(member->valuestring), choice->valuestring))
            return json_copy(choice);
        buf_addf(&complaint, "%s\"%s\"",
                 !complaint.len ? "must be "
                 : choice->next ? ", "
                                : " or ",
                 choice->valuestring);
    }
    reject(checker, member, buf_cstr(&complaint));
    return NULL;
}

static bool check_list(struct checker *checker, const cJSON *schema, const cJSON *member) {
    if (!cJSON_IsArray(member))
        return reject(checker, member, "must be a list of strings, [\"…\"]");
    if (cJSON_GetArraySize(member) > MAX_MEMBERS)
        return reject(checker, member, "has more than the limit of 2000 entries");
    json_each (item, member) {
        if (!cJSON_IsString(item))
            return reject(checker, member, "must hold only strings");
        if (!check_format(checker, schema, member, item->valuestring))
            return false;
    }
    return true;
}

static bool check_number(struct checker *checker, const cJSON *schema, const cJSON *member, bool whole) {
    double min = json_get_number(schema, "min"), value = member->valuedouble;
    if (cJSON_IsNumber(member) && value >= min && (!whole || value == floor(value)))
        return true;
    AUTO_FREE char *complaint = xformat("must be a %snumber, without quotes, %s", whole ? "whole " : "",
                                        min > 0 ? "above 0" : "0 or more");
    return reject(checker, member, complaint);
}

static bool check_leaf(struct checker *checker, const cJSON *schema, const cJSON *member) {
    const char *type = json_get_string(schema, "type");
    if (streq(type, "list"))
        return check_list(checker, schema, member);
    if (streq(type, "integer") || streq(type, "number"))
        return check_number(checker, schema, member, streq(type, "integer"));
    if (streq(type, "boolean"))
        return cJSON_IsBool(member) || reject(checker, member, "must be true or false, without quotes");
    if (streq(type, "string"))
        return cJSON_IsString(member) ? check_format(checker, schema, member, member->valuestring)
                                      : reject(checker, member, "must be a string, in double quotes");
    return cJSON_IsObject(member) || reject(checker, member, "must be an object, {…}");
}

static cJSON *check(struct checker *checker, const cJSON *schema, const cJSON *node);

static bool check_member(struct checker *checker, const cJSON *schema, const cJSON *member, cJSON *clean) {
    const cJSON *keys = json_get(schema, "keys");
    /* Unlike json_get(), this lookup takes "Deny" for "deny". */
    const cJSON *own = keys ? cJSON_GetObjectItem(keys, member->string) : json_get(schema, "each");
    if (!own)
        warn_unknown(checker, keys, member);
    if (!own || cJSON_IsNull(member))
        return true;
    const char *key = keys ? own->string : member->string;
    if (json_get(clean, key))
        return reject(checker, member, "is set twice");
    cJSON *value = check(checker, own, member);
    json_set(clean, key, value);
    return value != NULL;
}

static cJSON *check_members(struct checker *checker, const cJSON *schema, const cJSON *object) {
    cJSON *clean = cJSON_CreateObject();
    size_t outer_len = checker->name.len, count = 0;
    json_each (member, object) {
        buf_set_len(&checker->name, outer_len);
        buf_adds(&checker->name, outer_len ? "." : "");
        utf8_add_excerpt(&checker->name, str_of(member->string), MAX_KEY_BYTES);
        bool fits = ++count <= MAX_MEMBERS || reject(checker, member, "is past the limit of 2000 entries");
        if (!fits || !check_member(checker, schema, member, clean)) {
            cJSON_Delete(clean);
            return NULL;
        }
    }
    return clean;
}

static cJSON *check(struct checker *checker, const cJSON *schema, const cJSON *node) {
    if (json_get(schema, "one_of"))
        return check_choice(checker, json_get(schema, "one_of"), node);
    if (!check_leaf(checker, schema, node))
        return NULL;
    return json_get(schema, "type") ? json_copy(node) : check_members(checker, schema, node);
}

cJSON *settings_file_check(const struct settings_file *file, const cJSON *schema, struct strings *warnings,
                           struct error *err) {
    struct checker checker = {.file = file, .warnings = warnings, .err = err};
    cJSON *clean = check(&checker, schema, file->root);
    buf_release(&checker.name);
    return clean;
}
