#include "provider/model.h"

#include "config/paths.h"
#include "provider/catalog.h"
#include "provider/credential.h"
#include "provider/discover.h"
#include "provider/refusals.h"
#include "provider/wire.h"

static const struct wire *wire_named(const char *api) {
    static const struct wire *const wires[] = {&wire_anthropic, &wire_openai_responses, &wire_gemini};
    for (size_t i = 0; i < COUNT(wires); i++)
        if (streq(wires[i]->api, api))
            return wires[i];
    return &wire_openai_chat;
}

static char *provider_of(const char *name) {
    return str_dup(str_upto(str_of(name), strcspn(name, "/")));
}

struct model *model_new_keyless(const struct settings *settings, const char *name, struct error *err) {
    const char *slash = strchr(name, '/');
    if (!slash || slash == name || !slash[1]) {
        error_set(err, ERROR_SETUP,
                  "the model '%s' must be written as provider/model; `nvim-agent models` lists some", name);
        return NULL;
    }
    AUTO_JSON cJSON *learned = catalog_learned();
    struct model *model = NEW(struct model, .name = xstrdup(name), .provider = provider_of(name));
    model->id = model->name + (slash + 1 - name);
    model->row = catalog_model(settings, learned, model->provider, model->id, err);
    if (!model->row) {
        model_free(model);
        return NULL;
    }
    model->quirks = json_get(model->row, "quirks");
    model->context = json_get_int(model->row, "context");
    model->max_output = json_get_int(model->row, "max_output");
    model->wire = wire_named(json_get_string(model->row, "api"));
    model->captured = json_get_bool(settings->values, "capture");
    refusals_recall(model);
    model_learn_context(model);
    return model;
}

struct model *model_new(const struct settings *settings, const char *name, struct error *err) {
    struct model *model = model_new_keyless(settings, name, err);
    if (!model || !credential_check(model->provider, model->row, err)) {
        model_free(model);
        return NULL;
    }
    return model;
}

void model_learn_context(struct model *model) {
    int64_t limits[] = {discover_context(model->row, model->id), json_get_int(model->refused, "allowance")};
    for (size_t i = 0; i < COUNT(limits); i++)
        if (limits[i] > 0 && (!model->context || limits[i] < model->context))
            model->context = limits[i];
}

void model_free(struct model *model) {
    if (!model)
        return;
    free(model->name);
    free(model->provider);
    cJSON_Delete(model->row);
    cJSON_Delete(model->refused);
    free(model);
}

/* The default model as far as it is known without asking anyone. */
static char *first_with_key(const struct settings *settings) {
    const char *chosen = json_get_string(settings->values, "model");
    if (chosen && *chosen)
        return xstrdup(chosen);
    AUTO_JSON cJSON *rows = catalog_rows(settings, credential_is_set);
    json_each (row, rows) {
        AUTO_STRINGS(ids);
        catalog_ids(settings, NULL, row->string, &ids);
        const char *id = json_get_string(row, "default_model");
        if (id || ids.len)
            return xformat("%s/%s", row->string, id ? id : ids.items[0]);
    }
    return NULL;
}

void model_discover_all(const struct settings *settings) {
    discover(catalog_rows(settings, discover_is_quick), true);
}

void model_discover(const struct settings *settings, const char *name) {
    AUTO_FREE char *known = name ? xstrdup(name) : first_with_key(settings);
    AUTO_FREE char *provider = known ? provider_of(known) : NULL;
    AUTO_JSON cJSON *row = provider ? catalog_provider(settings, provider, NULL) : NULL;
    if (known)
        discover(discover_is_quick(row) ? json_object(provider, json_copy(row)) : NULL, false);
    else
        model_discover_all(settings);
}

char *model_default(const struct settings *settings, struct error *err) {
    char *name = first_with_key(settings);
    if (name)
        return name;
    AUTO_JSON cJSON *rows = catalog_rows(settings, discover_is_quick);
    json_each (row, rows) {
        AUTO_JSON cJSON *models = discover_models(row, NULL);
        if (json_first(models))
            return xformat("%s/%s", row->string, json_first(models)->string);
    }
    AUTO_FREE char *path = paths_config("settings.json");
    error_set(
        err, ERROR_SETUP,
        "no model is set up. Set an API key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY; "
        "or start Ollama, llama.cpp or LM Studio; or name a \"model\" in %s (see :help agent-providers)",
        path);
    return NULL;
}

char *model_small(const struct settings *settings, const char *name) {
    const char *chosen = json_get_string(settings->values, "small_model");
    if (chosen)
        return xstrdup(*chosen ? chosen : name);
    AUTO_FREE char *provider = provider_of(name);
    AUTO_JSON cJSON *row = catalog_provider(settings, provider, NULL);
    const char *id = json_get_string(row, "small_model");
    return id ? xformat("%s/%s", provider, id) : xstrdup(name);
}

char *model_by_alias(const struct settings *settings, const char *name, const char *alias) {
    static const char *const families[] = {"opus", "sonnet", "fable", "inherit"};
    AUTO_FREE char *provider = provider_of(name);
    AUTO_JSON cJSON *learned = catalog_learned();
    AUTO_STRINGS(ids);
    catalog_ids(settings, learned, provider, &ids);
    vec_each (id, &ids) {
        AUTO_FREE char *full = xformat("%s/%s", provider, *id);
        if (strcmp(alias, *id) == 0 || strcmp(alias, full) == 0)
            return xstrdup(full);
    }
    if (streq(alias, "small") || strcasestr(alias, "haiku"))
        return model_small(settings, name);
    for (size_t i = 0; i < COUNT(families); i++) {
        const char *newest = NULL;
        vec_each (id, &ids)
            if (strstr(*id, families[i]) && !strchr(*id, '/') && (!newest || strcmp(*id, newest) > 0))
                newest = *id;
        if (strcasestr(alias, families[i]))
            return newest && !strstr(name, families[i]) ? xformat("%s/%s", provider, newest) : xstrdup(name);
    }
    return streq(alias, name) ? xstrdup(name) : NULL;
}

static bool is_usable(const cJSON *row) {
    return credential_check("", row, NULL);
}

cJSON *model_list(const struct settings *settings) {
    cJSON *list = cJSON_CreateArray();
    AUTO_JSON cJSON *learned = catalog_learned();
    AUTO_JSON cJSON *rows = catalog_rows(settings, is_usable);
    json_each (row, rows) {
        AUTO_STRINGS(ids);
        if (discover_is_quick(row))
            json_set(learned, row->string, discover_models(row, NULL));
        catalog_ids(settings, learned, row->string, &ids);
        vec_each (id, &ids) {
            AUTO_JSON cJSON *model = catalog_model(settings, learned, row->string, *id, NULL);
            AUTO_FREE char *name = xformat("%s/%s", row->string, *id);
            json_push(list,
                      json_object("name", json_string(name), "context", json_copy(json_get(model, "context")),
                                  "input", json_copy(json_at(model, "price", "input")), "output",
                                  json_copy(json_at(model, "price", "output"))));
        }
    }
    return list;
}
