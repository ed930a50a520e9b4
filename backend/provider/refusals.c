#include "provider/refusals.h"

#include "base/data.h"
#include "config/paths.h"
#include "provider/catalog.h"
#include "provider/encoder.h"

#include <time.h>

enum {
    HOUR = 60 * 60,
    LEAST_OUTPUT = 256
};

static const cJSON *optional_things(void) {
    return json_get(data_json("providers-errors.json"), "optional");
}

static bool drop_quirks(const struct model *model, const cJSON *thing) {
    bool dropped = false;
    json_each (path, json_get(thing, "quirks"))
        dropped |= catalog_set(json_get(model->row, "quirks"), path->valuestring, NULL);
    return dropped;
}

static bool note(const struct model *model, const char *thing) {
    if (!thing || json_get(model->refused, thing))
        return false;
    json_set(model->refused, thing, json_bool(true));
    return true;
}

/* An error seldom says which image is at fault. The latest message's go first, and then all the others. */
static bool drop_assets(const struct request *request, bool images, bool all) {
    bool dropped = false;
    for (size_t i = request->conversation->messages.len; i-- > 0 && (all || !dropped);)
        vec_each (part, &request->conversation->messages.items[i].parts)
            dropped |= note(request->model, images ? part->image : part->ref);
    return dropped;
}

static bool has_images(const struct request *request) {
    vec_each (message, &request->conversation->messages)
        vec_each (part, &message->parts)
            if (part->image)
                return cJSON_IsObject(json_get(request->model->quirks, "images"));
    return false;
}

/* The smallest figure that could be a limit, and is no part of a name or a price. */
static int64_t limit_in(const char *message) {
    int64_t least = 0;
    for (const char *at = message + 1; *message && *at; at++) {
        int64_t figure = isdigit((unsigned char)*at) && strchr(" `'[(=", at[-1]) ? strtoll(at, NULL, 10) : 0;
        if (figure >= LEAST_OUTPUT && (!least || figure < least))
            least = figure;
    }
    return least;
}

static bool shorten_reply(const struct request *request, const struct failure *failure) {
    const struct model *model = request->model;
    const char *message = failure->error.message, *after_status = strstr(message, ": ");
    int64_t sent = request_max_output(request),
            limit = limit_in(text_starts(message, "HTTP ") && after_status ? after_status : message);
    if (failure->status == 402) /* the credit shrinks with each request */
        limit -= limit / 4;
    /* An error with no figure is about the field itself, which only Anthropic's format cannot do without. */
    bool possible =
        limit ? !sent || limit < sent
              : sent && failure->status != 402 && !streq(json_get_string(model->row, "api"), "anthropic");
    if (!possible || cJSON_IsFalse(json_get(model->quirks, "max_output")) ||
        (json_get(model->refused, "output") && limit >= json_get_int(model->refused, "output")))
        return false;
    json_set(model->refused, "output", json_number((double)limit));
    return true;
}

static bool drop(const struct request *request, const struct failure *failure, const cJSON *thing) {
    const struct model *model = request->model;
    AUTO_FREE char *effort = request->effort ? xformat("effort %s", request->effort) : NULL;
    if (streq(thing->string, "`effort`"))
        return note(model, effort);
    if (streq(thing->string, "so long a reply"))
        return shorten_reply(request, failure);
    if (streq(thing->string, "old signatures"))
        return drop_assets(request, false, true);
    if (strstr(thing->string, "image") && !has_images(request))
        return false;
    if (streq(thing->string, "the image"))
        return drop_assets(request, true, !note(model, "an image"));
    return drop_quirks(model, thing) && note(model, thing->string);
}

const char *refusals_concede(const struct request *request, const struct failure *failure) {
    const struct model *model = request->model;
    if (failure->allowance > 0 && !json_get(model->refused, "allowance")) {
        int64_t sent = request_max_output(request);
        json_set(model->refused, "allowance", json_number((double)failure->allowance));
        return request_max_output(request) != sent ? "so long a reply" : NULL;
    }
    uint32_t bit = 1;
    json_each (thing, optional_things()) {
        if (failure->named & bit && drop(request, failure, thing))
            return thing->string;
        bit <<= 1;
    }
    return NULL;
}

/* The cache's refusals.json is {"name base_url": {until, ...refused}}. */
static char *key_of(const struct model *model) {
    return xformat("%s %s", model->name, json_get_string(model->row, "base_url"));
}

static cJSON *load(const char *path) {
    AUTO_JSON cJSON *all = json_load(path, NULL);
    cJSON *current = cJSON_CreateObject();
    json_each (entry, cJSON_IsObject(all) ? all : NULL)
        if (json_get_int(entry, "until") > time(NULL))
            json_set(current, entry->string, json_copy(entry));
    return current;
}

void refusals_keep(const struct model *model) {
    AUTO_FREE char *path = paths_cache("refusals.json");
    AUTO_FREE char *key = key_of(model);
    AUTO_JSON cJSON *all = load(path);
    bool limited = json_get_int(model->refused, "output") || json_get(model->refused, "allowance");
    json_set(model->refused, "an image", NULL);
    json_set(model->refused, "until", json_number((double)time(NULL) + (limited ? HOUR : 24 * HOUR)));
    json_set(all, key, json_copy(model->refused));
    json_save(path, all, NULL);
}

void refusals_recall(struct model *model) {
    AUTO_FREE char *path = paths_cache("refusals.json");
    AUTO_FREE char *key = key_of(model);
    AUTO_JSON cJSON *all = load(path);
    model->refused = cJSON_CreateObject();
    json_update(model->refused, json_get(all, key));
    json_each (thing, optional_things())
        if (json_get(model->refused, thing->string))
            drop_quirks(model, thing);
}
