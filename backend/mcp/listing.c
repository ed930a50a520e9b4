#include "mcp/listing.h"

#include "config/paths.h"
#include "mcp/protocol.h"

#include <stdio.h>
#include <strings.h>

enum {
    MAX_NAME_LEN = 64,
    MAX_STEM_LEN = 36,
    HASH_DIGITS = 8,
};

const cJSON *mcp_listing_find(const cJSON *items, const char *name) {
    json_each (item, items)
        if (streq(json_get_string(item, "name"), name))
            return item;
    return NULL;
}

static const char *name_at(const void *item) {
    return json_get_string(*(const cJSON *const *)item, "name");
}

static int by_name(const void *a, const void *b) {
    return strcmp(name_at(a), name_at(b));
}

static void sort_items(cJSON *listing, const char *kind, cJSON *left_out) {
    VEC(const cJSON *) items = {0};
    cJSON *sorted = cJSON_CreateArray();
    json_each (item, json_get(listing, kind))
        if (str_of(json_get_string(item, "name")).len)
            vec_push(&items, item);
    vec_sort(&items, by_name);
    vec_each (item, &items) {
        if (item > items.items && by_name((const void *)item, (const void *)(item - 1)) == 0)
            continue;
        if (left_out && !mcp_headers_are_valid(json_get(*item, "inputSchema")))
            json_push(left_out, json_copy(json_get(*item, "name")));
        else
            json_push(sorted, json_copy(*item));
    }
    vec_release(&items);
    json_set(listing, kind, sorted);
}

void mcp_listing_sort(cJSON *listing, bool over_http) {
    json_set(listing, "left_out", cJSON_CreateArray());
    sort_items(listing, "tools", over_http ? json_get(listing, "left_out") : NULL);
    sort_items(listing, "prompts", NULL);
}

static char *cache_path(const cJSON *entry) {
    AUTO_FREE char *name = xformat("mcp/%s.json", json_get_string(entry, "key"));
    return paths_cache(name);
}

cJSON *mcp_listing_load(const cJSON *entry) {
    AUTO_FREE char *path = cache_path(entry);
    cJSON *listing = json_load(path, NULL);
    if (!cJSON_IsArray(json_get(listing, "tools"))) {
        cJSON_Delete(listing);
        return NULL;
    }
    sort_items(listing, "tools", NULL); /* so that each has a name, whatever became of the file */
    sort_items(listing, "prompts", NULL);
    return listing;
}

void mcp_listing_save(const cJSON *entry, const cJSON *listing) {
    AUTO_FREE char *path = cache_path(entry);
    json_save(path, listing, NULL);
}

static bool is_legal(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

static bool fits(const char *word, size_t room) {
    size_t len = 0;
    while (is_legal(word[len]))
        len++;
    return len && !word[len] && len <= room;
}

/* A word that cannot stand as it is loses all but its letters and digits to `filler`, and gains a hash. */
static struct token join(const char *start, const char *word, size_t max_len, bool as_it_is, char filler) {
    struct token name;
    size_t len = (size_t)snprintf(name.text, sizeof name.text, "%.*s_", MAX_STEM_LEN, start);
    if (as_it_is && fits(word, max_len - len)) {
        snprintf(name.text + len, sizeof name.text - len, "%s", word);
        return name;
    }
    for (const char *at = word; *at && len < max_len - HASH_DIGITS - 1; at++)
        name.text[len++] = (char)(isalnum((unsigned char)*at) ? *at : filler);
    name.text[len++] = filler;
    memcpy(name.text + len, hash_hex(str_of(word), HASH_DIGITS).text, HASH_DIGITS + 1);
    return name;
}

struct token mcp_name_stem(const char *server, const struct strings *servers) {
    bool ambiguous = false;
    vec_each (other, servers)
        ambiguous |= strncasecmp(server, *other, strlen(*other)) == 0 && server[strlen(*other)] == '_';
    return join("mcp", server, MAX_STEM_LEN, !ambiguous, '-');
}

struct token mcp_name_tool(const struct token *stem, const char *tool) {
    return join(stem->text, tool, MAX_NAME_LEN, true, '_');
}
