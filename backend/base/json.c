#include "base/json.h"

#include "base/file.h"
#include "base/map.h"
#include "base/utf8.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdarg.h>

enum {
    MAX_JSON_FILE_BYTES = 16 << 20
};

/* The code unit of a leading \uXXXX, or -1. */
static long code_unit(struct str s) {
    if (s.len < 6 || !str_starts(s, "\\u"))
        return -1;
    char digits[5] = {0};
    for (int i = 0; i < 4; i++)
        if (!isxdigit((unsigned char)(digits[i] = s.data[2 + i])))
            return -1;
    return strtol(digits, NULL, 16);
}

/* cJSON cuts a string at \u0000 or bad hex, and refuses a whole document for a lone surrogate. */
static struct str repair_escapes(struct str text, struct buf *storage) {
    const char *copied = text.data;
    struct str rest = text;
    for (const char *at; rest.len && (at = memchr(rest.data, '\\', rest.len));) {
        rest = str_between(at, str_end(text));
        if (rest.len < 2 || at[1] != 'u') {
            rest = str_from(rest, 2);
            continue;
        }
        long unit = code_unit(rest);
        bool pair = unit >> 10 == 0x36 && code_unit(str_from(rest, 6)) >> 10 == 0x37;
        rest = str_from(rest, pair ? 12 : unit < 0 ? 2 : 6);
        if (pair || (unit > 0 && unit >> 11 != 0x1B))
            continue;
        buf_add(storage, str_between(copied, at));
        buf_adds(storage, unit < 0 ? "\\\\u" : UTF8_REPLACEMENT);
        copied = rest.data;
    }
    if (copied == text.data)
        return text;
    buf_add(storage, str_between(copied, str_end(text)));
    return buf_str(storage);
}

static bool is_large(const cJSON *node) {
    return fabs(node->valuedouble) >= 1e15;
}

static bool holds_large(const cJSON *node) {
    json_each (child, node)
        if (holds_large(child))
            return true;
    return is_large(node);
}

static struct str next_number(struct str *rest) {
    size_t start = 0;
    for (bool quoted = false; start < rest->len; start++) {
        char c = rest->data[start];
        if (!quoted && (c == '-' || isdigit((unsigned char)c)))
            break;
        quoted ^= c == '"';
        start += c == '\\';
    }
    struct str token = str_from(*rest, start);
    size_t len = 0;
    while (len < token.len && strchr("+-.0123456789eE", token.data[len]))
        len++;
    *rest = str_from(token, len);
    return str_upto(token, len);
}

/* cJSON also takes `007` and `1.`, which must not be passed on as they are. */
static bool is_plain_integer(struct str token) {
    str_skip(&token, "-");
    for (size_t i = 0; i < token.len; i++)
        if (!isdigit((unsigned char)token.data[i]))
            return false;
    return token.len && *token.data != '0';
}

/* Walks the tree and its source in step, since a double cannot hold the digits of a 64-bit id. */
static void keep_large_numbers(cJSON *node, struct str *source) {
    struct str digits = cJSON_IsNumber(node) ? next_number(source) : (struct str){0};
    if (is_large(node) && is_plain_integer(digits)) {
        node->type = cJSON_Raw;
        node->valuestring = str_dup(digits);
    }
    json_each (child, node)
        keep_large_numbers(child, source);
}

cJSON *json_parse_start(struct str text, struct str *rest, struct error *err) {
    AUTO_BUF(valid);
    AUTO_BUF(storage);
    struct str source = text;
    if (utf8_text_len(source) < source.len) {
        utf8_add_repaired(&valid, source);
        source = buf_str(&valid);
    }
    source = repair_escapes(source, &storage);
    const char *end = source.data;
    cJSON *root = cJSON_ParseWithLengthOpts(source.data, source.len, &end, false);
    if (root && holds_large(root))
        keep_large_numbers(root, &(struct str){source.data, source.len});
    struct str after = source.len ? str_trim_start(str_between(end, str_end(source))) : source;
    if (root && (rest || !after.len)) {
        if (rest)
            *rest = str_from(text, text.len - LESSER(after.len, text.len));
        return root;
    }
    error_set(err, ERROR_FAILED, "invalid JSON on line %zu",
              str_count(str_upto(source, source.len - after.len), '\n') + 1);
    cJSON_Delete(root);
    return NULL;
}

cJSON *json_parse(struct str text, struct error *err) {
    return json_parse_start(text, NULL, err);
}

/* To allocate and free its nodes one by one takes a third of the time that an event costs us. */
static max_align_t arena[256];
static _Thread_local size_t arena_left;

static void *allocate(size_t size) {
    size_t units = size / sizeof *arena + 1;
    return units <= arena_left ? arena + (arena_left -= units) : malloc(size);
}

static void deallocate(void *block) {
    if ((uintptr_t)block - (uintptr_t)arena >= sizeof arena)
        free(block);
}

__attribute__((constructor)) static void use_arena(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, deallocate});
}

cJSON *json_parse_brief(struct str text) {
    arena_left = COUNT(arena);
    cJSON *root = json_parse(text, NULL);
    arena_left = 0;
    return root;
}

cJSON *json_load(const char *path, struct error *err) {
    AUTO_BUF(text);
    struct error cause = {0};
    if (!file_read(path, MAX_JSON_FILE_BYTES, &text, err))
        return NULL;
    cJSON *root = utf8_normalize(&text, &cause) ? json_parse(buf_str(&text), &cause) : NULL;
    if (!root)
        error_set(err, ERROR_SETUP, "%s: %s", path, cause.message);
    return root;
}

/* Most names differ in their first letter, and each event of a stream is asked for some twenty members. */
cJSON *json_get(const cJSON *object, const char *key) {
    json_each (member, key && cJSON_IsObject(object) ? object : NULL)
        if (member->string && *member->string == *key && strcmp(member->string, key) == 0)
            return member;
    return NULL;
}

cJSON *json_follow(const cJSON *node, const char *const *keys) {
    cJSON *found = json_get(node, *keys);
    return keys[1] ? json_follow(found, keys + 1) : found;
}

const char *json_get_string(const cJSON *object, const char *key) {
    const cJSON *node = json_get(object, key);
    return node ? cJSON_GetStringValue(node) : NULL;
}

const char *json_get_text(const cJSON *object, const char *key) {
    const char *text = json_get_string(object, key);
    return text ? text : "";
}

double json_get_number(const cJSON *object, const char *key) {
    const cJSON *node = json_get(object, key);
    return cJSON_IsNumber(node) || cJSON_IsRaw(node) ? node->valuedouble : 0;
}

int64_t json_get_int(const cJSON *object, const char *key) {
    return (int64_t)fmax(-0x1p53, fmin(0x1p53, json_get_number(object, key)));
}

bool json_get_bool(const cJSON *object, const char *key) {
    return cJSON_IsTrue(json_get(object, key));
}

bool json_fits_depth(const cJSON *node, int levels) {
    json_each (child, node)
        if (!levels || !json_fits_depth(child, levels - 1))
            return false;
    return true;
}

bool json_has_string(const cJSON *array, const char *text) {
    json_each (item, array)
        if (streq(cJSON_GetStringValue(item), text))
            return true;
    return false;
}

/* fnmatch() is slow, and a project has many names. Most are ruled out by their last letter. */
static bool may_match(const char *pattern, struct str name) {
    size_t len = strlen(pattern);
    unsigned char last = len ? (unsigned char)pattern[len - 1] : 0;
    return !isalnum(last) || last > 127 ||
           (name.len && tolower(last) == tolower((unsigned char)name.data[name.len - 1]));
}

bool json_has_match(const cJSON *patterns, const char *name, int flags) {
    struct str whole = str_of(name);
    json_each (pattern, patterns)
        if (cJSON_IsString(pattern) && may_match(pattern->valuestring, whole) &&
            fnmatch(pattern->valuestring, name, flags) == 0)
            return true;
    return false;
}

cJSON *json_object_of(const char *key, ...) {
    cJSON *object = cJSON_CreateObject();
    va_list args;
    va_start(args, key);
    for (; key; key = va_arg(args, const char *))
        cJSON_AddItemToObject(object, key, va_arg(args, cJSON *));
    va_end(args);
    return object;
}

cJSON *json_string(const char *text) {
    return text ? cJSON_CreateString(text) : NULL;
}

cJSON *json_take_text(struct buf *text) {
    utf8_repair(text);
    cJSON *node = cJSON_CreateNull();
    node->type = cJSON_String;
    node->valuestring = buf_detach(text);
    return node;
}

cJSON *json_str(struct str text) {
    struct buf copy = {0};
    buf_add(&copy, text);
    return json_take_text(&copy);
}

cJSON *json_stringf(const char *format, ...) {
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_addv(&text, format, args);
    va_end(args);
    return json_take_text(&text);
}

cJSON *json_strings(const struct strings *list) {
    cJSON *array = cJSON_CreateArray();
    vec_each (item, list)
        json_push(array, json_string(*item));
    return array;
}

cJSON *json_number(double value) {
    return cJSON_CreateNumber(value);
}

cJSON *json_bool(bool value) {
    return cJSON_CreateBool(value);
}

cJSON *json_flag(bool value) {
    return value ? cJSON_CreateTrue() : NULL;
}

cJSON *json_copy(const cJSON *node) {
    return cJSON_Duplicate(node, true);
}

void json_set(cJSON *object, const char *key, cJSON *value) {
    if (!value)
        cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    else if (json_get(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else if (!cJSON_AddItemToObject(object, key, value))
        cJSON_Delete(value);
}

void json_set_members(cJSON *object, ...) {
    va_list args;
    va_start(args, object);
    for (const char *key; (key = va_arg(args, const char *));)
        json_set(object, key, va_arg(args, cJSON *));
    va_end(args);
}

void json_update(cJSON *object, const cJSON *from) {
    json_each (member, cJSON_IsObject(from) ? from : NULL)
        json_set(object, member->string, json_copy(member));
}

void json_drop_repeats(cJSON *node) {
    AUTO(map_release) struct map keys = {0};
    for (cJSON *child = json_first(node), *next; child; child = next) {
        next = child->next;
        if (child->string && map_get(&keys, child->string)) {
            cJSON_Delete(cJSON_DetachItemViaPointer(node, child));
            continue;
        }
        if (child->string)
            map_put(&keys, child->string, child);
        json_drop_repeats(child);
    }
}

void json_push(cJSON *array, cJSON *value) {
    if (!cJSON_AddItemToArray(array, value))
        cJSON_Delete(value);
}

/* cJSON prints each number as a double and reads it back, and a request has every call's arguments. */
static void write_node(struct buf *out, const cJSON *node) {
    bool is_object = cJSON_IsObject(node);
    if (is_object || cJSON_IsArray(node)) {
        buf_addc(out, is_object ? '{' : '[');
        json_each (child, node) {
            if (is_object) {
                json_write_string(out, str_of(child->string));
                buf_addc(out, ':');
            }
            write_node(out, child);
            if (child->next)
                buf_addc(out, ',');
        }
        buf_addc(out, is_object ? '}' : ']');
    } else if (cJSON_IsString(node)) {
        json_write_string(out, str_of(node->valuestring));
    } else if (cJSON_IsNumber(node) && node->valuedouble == node->valueint) {
        buf_addf(out, "%d", node->valueint);
    } else {
        AUTO_FREE char *text = cJSON_PrintUnformatted(node);
        buf_adds(out, text ? text : "null");
    }
}

void json_write(struct buf *out, const cJSON *node) {
    size_t start = out->len;
    write_node(out, node);
    struct str written = str_from(buf_str(out), start);
    if (utf8_text_len(written) == written.len)
        return;
    AUTO_BUF(repaired);
    utf8_add_repaired(&repaired, written);
    buf_splice(out, start, written.len, buf_str(&repaired));
}

char *json_print(const cJSON *node) {
    struct buf text = {0};
    json_write(&text, node);
    return buf_detach(&text);
}

bool json_save(const char *path, const cJSON *node, struct error *err) {
    AUTO_BUF(text);
    json_write(&text, node);
    buf_addc(&text, '\n');
    return file_write(path, buf_str(&text), PRIVATE_FILE, err);
}

void json_write_pretty(struct buf *out, const cJSON *node) {
    AUTO_FREE char *text = cJSON_Print(node);
    AUTO_BUF(spaced);
    /* cJSON lays out with tabs, and escapes every tab inside a string. */
    buf_add_replacing(&spaced, str_of(text ? text : "null"), ":\t", str_of(": "));
    buf_replace(&spaced, "\t", "  ");
    utf8_add_repaired(out, buf_str(&spaced));
}

/* Whether none of eight bytes is a control character, a quote or a backslash. */
static bool is_plain_word(uint64_t word) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t quote = word ^ (ones * '"'), backslash = word ^ (ones * '\\');
    return !(((word - ones * ' ') | (quote - ones) | (backslash - ones)) & ~word & (ones * 0x80));
}

static char *write_byte(char *to, unsigned char byte) {
    static const char short_forms[256] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\b'] = 'b', ['\f'] = 'f'};
    if (short_forms[byte]) {
        *to++ = '\\';
        *to++ = short_forms[byte];
    } else if (byte < ' ') {
        to = (char *)memcpy(to, (const char[]){'\\', 'u', '0', '0'}, 4) + 4;
        *to++ = (char)('0' + (byte >> 4));
        *to++ = "0123456789abcdef"[byte & 15];
    } else {
        *to++ = (char)byte;
    }
    return to;
}

void json_write_escaped(struct buf *out, struct str text) {
    for (struct str run; (run = str_upto(text, 4096)).len; text = str_from(text, run.len)) {
        char *to = buf_reserve(out, run.len * 6);
        const char *at = run.data, *end = str_end(run);
        for (uint64_t word; end - at >= 8; at += 8) {
            memcpy(&word, at, 8);
            if (is_plain_word(word))
                to = (char *)memcpy(to, &word, 8) + 8;
            else
                for (int i = 0; i < 8; i++)
                    to = write_byte(to, (unsigned char)at[i]);
        }
        while (at < end)
            to = write_byte(to, (unsigned char)*at++);
        buf_set_len(out, (size_t)(to - out->data));
    }
}

void json_write_string(struct buf *out, struct str text) {
    buf_addc(out, '"');
    json_write_escaped(out, text);
    buf_addc(out, '"');
}
