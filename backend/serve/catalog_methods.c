/* The methods that are about no one session: what there is, and how it is set up. */
#include "agent/prepare.h"
#include "base/file.h"
#include "base/path.h"
#include "base/version.h"
#include "config/paths.h"
#include "io/work.h"
#include "project/walk.h"
#include "prompt/slash.h"
#include "provider/catalog.h"
#include "provider/credential.h"
#include "report/checkup.h"
#include "serve/methods.h"

enum {
    PROTOCOL_VERSION = 2
};

static void initialize(struct exchange *exchange) {
    if (json_get_number(exchange->params, "protocol") != PROTOCOL_VERSION) {
        struct error err = {0};
        error_set(&err, ERROR_SETUP, "nvim-agent " AGENT_VERSION " needs a plugin of protocol %d",
                  PROTOCOL_VERSION);
        exchange_fail(exchange, &err);
        return;
    }
    exchange_reply(exchange, json_object("protocol", json_number(PROTOCOL_VERSION), "version",
                                         json_string(AGENT_VERSION)));
}

typedef cJSON *project_query_fn(const struct guard *guard);

/* Answers with what `query` makes of the project at `cwd`. */
static void answer_in_project(struct exchange *exchange, project_query_fn *query) {
    AUTO_FREE char *cwd = path_resolve(NULL, exchange_string(exchange, "cwd"));
    struct error err = {0};
    AUTO_PROJECT *project = project_open(cwd, &err);
    if (!project) {
        exchange_fail(exchange, &err);
        return;
    }
    struct guard guard = project_guard(project, cwd);
    exchange_reply(exchange, query(&guard));
}

static cJSON *new_session_in(const struct guard *guard) {
    AUTO_FREE char *path = session_new_path(guard->settings);
    return json_object("path", json_string(path));
}

static void new_session(struct exchange *exchange) {
    answer_in_project(exchange, new_session_in);
}

struct model_query {
    struct exchange *exchange;
    struct project *project;
};

static void on_models_known(void *ctx) {
    AUTO_FREE struct model_query *query = ctx;
    exchange_reply(query->exchange, model_list(&query->project->settings));
    project_close(&query->project);
}

static void list_models(struct exchange *exchange) {
    struct error err = {0};
    struct project *project = project_open(exchange_string(exchange, "cwd"), &err);
    if (project)
        model_discover_all(&project->settings, on_models_known, NEW(struct model_query, exchange, project));
    else
        exchange_fail(exchange, &err);
}

static cJSON *templates_in(const struct guard *guard) {
    struct sources sources = {guard, .warnings = NULL};
    cJSON *list = slash_list(&sources);
    mcp_prompts_list(guard, list);
    return list;
}

static void list_resources(struct exchange *exchange) {
    answer_in_project(exchange, mcp_resources_list);
}

static void list_templates(struct exchange *exchange) {
    answer_in_project(exchange, templates_in);
}

struct file_query {
    struct exchange *exchange;
    char *cwd;
    struct strings paths;
};

static void find_files(void *ctx) {
    struct file_query *query = ctx;
    AUTO_FREE char *root = paths_project_root(query->cwd);
    walk_list(&query->paths, root, query->cwd);
}

static void on_files_found(void *ctx) {
    AUTO_FREE struct file_query *query = ctx;
    exchange_reply(query->exchange, json_strings(&query->paths));
    strings_release(&query->paths);
    free(query->cwd);
}

static void list_files(struct exchange *exchange) {
    char *cwd = path_resolve(NULL, exchange_string(exchange, "cwd"));
    work_start(find_files, on_files_found, NEW(struct file_query, exchange, .cwd = cwd));
}

static cJSON *providers_in(const struct guard *guard) {
    AUTO(strings_release) struct strings names = {0};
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

static void list_providers(struct exchange *exchange) {
    answer_in_project(exchange, providers_in);
}

/* The settings may be shared or committed, so they only say where the key is. */
static void save_key(struct exchange *exchange) {
    const char *provider = exchange_string(exchange, "name");
    AUTO_FREE char *name = xformat("tokens/key-%s", hash_hex(str_of(provider), 12).text);
    AUTO_FREE char *path = paths_state(name);
    AUTO_BUF(command);
    struct error err = {0};
    buf_adds(&command, "cat ");
    buf_add_quoted(&command, path);
    if (file_write(path, str_trim(str_of(exchange_string(exchange, "key"))), PRIVATE_FILE, &err) &&
        settings_save("providers",
                      json_object(provider, json_object("api_key_cmd", json_string(command.data))), &err))
        exchange_reply(exchange, cJSON_CreateObject());
    else
        exchange_fail(exchange, &err);
}

static void save_default_model(struct exchange *exchange) {
    struct error err = {0};
    if (settings_save("model", json_string(exchange_string(exchange, "name")), &err))
        exchange_reply(exchange, cJSON_CreateObject());
    else
        exchange_fail(exchange, &err);
}

static void usage_of_turns(struct exchange *exchange) {
    cJSON *usage = cJSON_CreateObject();
    json_each (id, json_get(exchange->params, "turns"))
        if (cJSON_IsString(id))
            json_set(usage, id->valuestring, store_get_turn(id->valuestring));
    exchange_reply(exchange, usage);
}

static void on_examined(void *exchange, const cJSON *findings) {
    exchange_reply(exchange, json_copy(findings));
}

static void doctor(struct exchange *exchange) {
    checkup_start(exchange_string(exchange, "cwd"), on_examined, exchange);
}

const struct method catalog_methods[] = {
    {"initialize", initialize, ABOUT_NOTHING},
    {"session/new", new_session, ABOUT_NOTHING},
    {"providers/list", list_providers, ABOUT_NOTHING},
    {"providers/key", save_key, ABOUT_NOTHING},
    {"turns/usage", usage_of_turns, ABOUT_NOTHING},
    {"models/list", list_models, ABOUT_NOTHING},
    {"models/default", save_default_model, ABOUT_NOTHING},
    {"files/list", list_files, ABOUT_NOTHING},
    {"resources/list", list_resources, ABOUT_NOTHING},
    {"templates/list", list_templates, ABOUT_NOTHING},
    {"doctor", doctor, ABOUT_NOTHING},
    {0},
};
