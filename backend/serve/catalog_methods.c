/* The methods that are about no one session: what there is, and how it is set up. */
#include "agent/prepare.h"
#include "base/file.h"
#include "base/path.h"
#include "base/version.h"
#include "config/paths.h"
#include "project/walk.h"
#include "prompt/slash.h"
#include "provider/catalog.h"
#include "provider/credential.h"
#include "report/checkup.h"
#include "serve/methods.h"

enum {
    PROTOCOL_VERSION = 2
};

static cJSON *initialize(struct exchange *exchange) {
    if (json_get_number(exchange->params, "protocol") != PROTOCOL_VERSION)
        error_set(&exchange->error, ERROR_SETUP, "nvim-agent " AGENT_VERSION " needs a plugin of protocol %d",
                  PROTOCOL_VERSION);
    return json_object("protocol", json_number(PROTOCOL_VERSION), "version", json_string(AGENT_VERSION));
}

static cJSON *new_session_in(const struct guard *guard) {
    AUTO_FREE char *path = session_new_path(guard->settings);
    return json_object("path", json_string(path));
}

static cJSON *models_in(const struct guard *guard) {
    model_discover_all(guard->settings);
    return model_list(guard->settings);
}

static cJSON *templates_in(const struct guard *guard) {
    cJSON *list = slash_list(&(struct sources){.guard = guard});
    mcp_prompts_list(guard, list);
    return list;
}

/* It runs on a worker, and leaves them as the parameter `paths`. */
static void find_files(void *params) {
    AUTO_FREE char *cwd = path_resolve(NULL, json_get_text(params, "cwd")), *root = paths_project_root(cwd);
    AUTO_STRINGS(paths);
    walk_list(&paths, root, cwd);
    json_set(params, "paths", json_strings(&paths));
}

static cJSON *list_files(struct exchange *exchange) {
    fiber_work(find_files, exchange->params);
    return cJSON_DetachItemFromObject(exchange->params, "paths");
}

static cJSON *providers_in(const struct guard *guard) {
    AUTO_STRINGS(names);
    cJSON *list = cJSON_CreateArray();
    catalog_providers(guard->settings, &names);
    vec_each (name, &names) {
        AUTO_JSON cJSON *row = catalog_provider(guard->settings, *name, NULL);
        if (*json_get_text(row, "api_key_env"))
            json_push(list, json_object("name", json_string(*name), "variable",
                                        json_copy(json_get(row, "api_key_env")), "model",
                                        json_copy(json_get(row, "default_model")), "has_key",
                                        json_flag(credential_is_set(row))));
    }
    return list;
}

/* The settings may be shared or committed, so they only say where the key is. */
static cJSON *save_key(struct exchange *exchange) {
    const char *provider = exchange_string(exchange, "name");
    AUTO_FREE char *name = xformat("tokens/key-%s", hash_hex(str_of(provider), 12).text);
    AUTO_FREE char *path = paths_state(name);
    AUTO_BUF(command);
    buf_adds(&command, "cat ");
    buf_add_quoted(&command, path);
    if (file_write(path, str_trim(str_of(exchange_string(exchange, "key"))), PRIVATE_FILE, &exchange->error))
        settings_save("providers",
                      json_object(provider, json_object("api_key_cmd", json_string(command.data))),
                      &exchange->error);
    return cJSON_CreateObject();
}

static cJSON *save_default_model(struct exchange *exchange) {
    settings_save("model", json_string(exchange_string(exchange, "name")), &exchange->error);
    return cJSON_CreateObject();
}

static cJSON *usage_of_turns(struct exchange *exchange) {
    cJSON *usage = cJSON_CreateObject();
    json_each (id, json_get(exchange->params, "turns"))
        if (cJSON_IsString(id))
            json_set(usage, id->valuestring, store_get_turn(id->valuestring));
    return usage;
}

static cJSON *doctor(struct exchange *exchange) {
    return checkup_run(exchange_string(exchange, "cwd"));
}

const struct method catalog_methods[] = {
    {"initialize", .answer = initialize},
    {"session/new", .answer_in = new_session_in},
    {"providers/list", .answer_in = providers_in},
    {"providers/key", .answer = save_key},
    {"turns/usage", .answer = usage_of_turns},
    {"models/list", .answer_in = models_in},
    {"models/default", .answer = save_default_model},
    {"files/list", .answer = list_files},
    {"resources/list", .answer_in = mcp_resources_list},
    {"templates/list", .answer_in = templates_in},
    {"doctor", .answer = doctor},
    {0},
};
