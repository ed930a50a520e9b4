#include "config/frontmatter.h"

#include <yaml.h>

enum {
    MAX_NESTING = 20, /* a deeper one takes libyaml quadratic time */
    VALUE_DEPTH = 3   /* within the stream, the document and its map */
};

struct frontmatter frontmatter_split(struct str text) {
    struct str rest = str_trim_start(text), line;
    if (str_next(&rest, '\n', &line) && str_is(str_trim_end(line), "---")) {
        const char *start = rest.data;
        /* A role heading means that the first line was a rule, or that the closing one is lost. */
        while (str_next(&rest, '\n', &line) && !str_starts(line, "# @"))
            if (str_is(str_trim_end(line), "---"))
                return (struct frontmatter){str_between(start, line.data), rest};
    }
    return (struct frontmatter){.body = text};
}

/* Takes `value`. An empty one is none. */
static void set_member(cJSON *object, struct str key, cJSON *value) {
    AUTO_FREE char *name = str_dup_lower(key);
    json_set(object, name, value);
    if (streq(cJSON_GetStringValue(value), ""))
        json_set(object, name, NULL);
}

/* NULL at the end of a list or a map. What is nested further than a list of strings becomes "". An alias is
 * refused, since a few lines of them can fill the memory. */
static cJSON *read_node(yaml_parser_t *parser, int depth, bool *refused) {
    AUTO(yaml_event_delete) yaml_event_t event = {0};
    *refused = *refused || depth > MAX_NESTING || !yaml_parser_parse(parser, &event) ||
               event.type == YAML_ALIAS_EVENT;
    if (event.type == YAML_SCALAR_EVENT)
        return json_str(
            str_trim((struct str){(const char *)event.data.scalar.value, event.data.scalar.length}));
    bool is_map = event.type == YAML_MAPPING_START_EVENT;
    if (!is_map && event.type != YAML_SEQUENCE_START_EVENT && event.type != YAML_DOCUMENT_START_EVENT &&
        event.type != YAML_STREAM_START_EVENT)
        return NULL;
    cJSON *node = is_map ? cJSON_CreateObject() : cJSON_CreateArray();
    for (cJSON *item; (item = read_node(parser, depth + 1, refused));) {
        AUTO_JSON cJSON *key = is_map ? item : NULL;
        if (is_map)
            set_member(node, str_of(key->valuestring), read_node(parser, depth + 1, refused));
        else
            json_push(node, item);
    }
    if (depth + is_map <= VALUE_DEPTH)
        return node;
    cJSON_Delete(node);
    return json_string("");
}

static bool parse_yaml(struct str yaml, cJSON *object) {
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    bool refused = false;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml.data, yaml.len);
    AUTO_JSON cJSON *stream = read_node(&parser, 0, &refused);
    const cJSON *map = refused ? NULL : json_first(json_first(stream));
    if (cJSON_IsObject(map))
        json_update(object, map);
    return cJSON_IsObject(map);
}

/* Takes the next line, with the indented lines and list items that continue it. */
static bool next_entry(struct str *rest, struct str *entry, struct str *key) {
    struct str line;
    if (!str_next(rest, '\n', entry))
        return false;
    while (rest->len && strchr(" \t-", *rest->data) && str_next(rest, '\n', &line))
        *entry = str_between(entry->data, str_end(line));
    const char *colon = memchr(entry->data, ':', entry->len);
    *key = colon ? str_between(entry->data, colon) : (struct str){0};
    return true;
}

cJSON *frontmatter_parse(struct str yaml) {
    cJSON *object = cJSON_CreateObject();
    yaml = str_upto(yaml, MAX_FRONTMATTER_BYTES);
    if (!yaml.len || parse_yaml(yaml, object))
        return object;
    for (struct str entry, key; next_entry(&yaml, &entry, &key);)
        if (key.len && !parse_yaml(entry, object))
            set_member(object, str_trim(key), json_str(str_trim(str_from(entry, key.len + 1))));
    return object;
}

/* Up to a comma or white space that is outside parentheses and braces. `Bash (git *)` is one item. */
static size_t item_len(struct str text) {
    size_t len = 0;
    for (int depth = 0; len < text.len; len++) {
        char c = text.data[len];
        if (!depth && strchr(", \t\n", c) && !(len && str_starts(str_from(text, len), " (")))
            break;
        depth += (strchr("({", c) != NULL) - (depth && strchr(")}", c));
    }
    return len;
}

void frontmatter_list(const cJSON *value, struct strings *items) {
    json_each (item, value)
        frontmatter_list(item, items);
    struct str rest = str_of(cJSON_GetStringValue(value));
    if (str_ends(rest, "]") && str_skip(&rest, "["))
        rest.len--;
    for (; rest.len; rest = str_from(rest, item_len(rest) + 1)) {
        struct str item = str_upto(rest, item_len(rest));
        if (item.len > 1 && strchr("\"'", *item.data) && item.data[item.len - 1] == *item.data)
            item = str_between(item.data + 1, str_end(item) - 1);
        if (item.len && !str_is(item, "-"))
            strings_take(items, str_dup(item));
    }
}

bool frontmatter_says(const cJSON *object, const char *key, bool truth) {
    AUTO_FREE char *word = str_dup_lower(str_of(json_get_string(object, key)));
    return is_one_of(word, truth ? "true yes on 1" : "false no off 0");
}

void frontmatter_write(struct buf *out, const char *key, const char *value) {
    AUTO_FREE char *plain = xformat("%s: %s", key, value);
    AUTO_JSON cJSON *read_back = cJSON_CreateObject();
    buf_addf(out, "%s: ", key);
    if (parse_yaml(str_of(plain), read_back) && streq(json_get_string(read_back, key), value))
        buf_adds(out, value);
    else
        json_write_string(out, str_of(value));
}

struct str frontmatter_find(struct str yaml, const char *key) {
    struct str found = {0};
    for (struct str entry, name; next_entry(&yaml, &entry, &name);)
        if (str_is_nocase(str_trim(name), key))
            found = entry;
    return found;
}
