#include "call/toolset.h"

#include "base/data.h"
#include "call/tool.h"
#include "config/frontmatter.h"

#include <fnmatch.h>

void toolset_reset(struct toolset *set) {
    toolset_release(set);
    set->definitions = cJSON_CreateArray();
}

static void add_offer(struct toolset *set, const struct tool *tool, cJSON *definition, bool checks_own_args) {
    AUTO_BUF(json);
    json_write(&json, definition);
    json_push(set->definitions, definition);
    vec_push(&set->offers, (struct offer){tool, definition, json.len, checks_own_args, false});
}

void toolset_add(struct toolset *set, const struct tool *tool) {
    AUTO_FREE char *file = xformat("tools/%s.json", tool->name);
    cJSON *definition = json_object("name", json_string(tool->name));
    json_update(definition, data_json(file));
    add_offer(set, tool, definition, false);
}

void toolset_add_foreign(struct toolset *set, const struct tool *tool, cJSON *definition) {
    add_offer(set, tool, definition, true);
}

static bool matches(const struct strings *patterns, const char *name) {
    vec_each (pattern, patterns)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

void toolset_narrow(struct toolset *set, const cJSON *patterns) {
    AUTO_STRINGS(wanted);
    frontmatter_list(patterns, &wanted);
    for (size_t i = set->offers.len; patterns && i-- > 0;) {
        if (!matches(&wanted, json_get_string(set->offers.items[i].definition, "name"))) {
            cJSON_DeleteItemFromArray(set->definitions, (int)i);
            vec_remove(&set->offers, i);
        }
    }
}

size_t toolset_bytes(const struct toolset *set) {
    size_t bytes = 0;
    vec_each (offer, &set->offers)
        bytes += offer->bytes;
    return bytes;
}

bool toolset_is_behind(const char *name, const char *gateway) {
    struct str rest = str_of(name);
    return str_skip(&rest, gateway) && (!rest.len || *rest.data == '_');
}

const struct offer *toolset_find(const struct toolset *set, const char *name) {
    vec_each (offer, &set->offers) {
        const char *own = json_get_string(offer->definition, "name");
        if (offer->gateway ? toolset_is_behind(name, own) : streq(own, name))
            return offer;
    }
    return NULL;
}

void toolset_release(struct toolset *set) {
    vec_release(&set->offers);
    cJSON_Delete(set->definitions);
    *set = (struct toolset){0};
}
