#include "cli/commands.h"
#include "cli/options.h"
#include "project/project.h"
#include "provider/catalog.h"
#include "provider/credential.h"
#include "provider/discover.h"
#include "provider/model.h"
#include "report/table.h"

/* A local server is asked every time. */
static bool is_remembered(const cJSON *row) {
    return json_get(row, "models_path") && !discover_is_quick(row) && credential_check("", row, NULL);
}

static bool learn(const struct settings *settings, const char *provider, struct error *err) {
    AUTO_JSON cJSON *row = catalog_provider(settings, provider, err);
    if (!row || !is_remembered(row)) /* a shipped one may be unusable because nobody has set it up */
        return row || !json_at(settings->values, "providers", provider);
    AUTO_JSON cJSON *models = discover_models(row, err);
    return models && catalog_learn(provider, models, err);
}

/* Returns whether every provider answered. */
static bool refresh(const struct settings *settings) {
    AUTO_STRINGS(providers);
    bool all_answered = true;
    discover(catalog_rows(settings, is_remembered), true);
    catalog_providers(settings, &providers);
    vec_each (provider, &providers) {
        struct error err = {0};
        if (!learn(settings, *provider, &err)) {
            command_fail(&err);
            all_answered = false;
        }
    }
    return all_answered;
}

static const struct column columns[] = {
    {"MODEL", {"name"}, CELL_TEXT},
    {"CONTEXT", {"context"}, CELL_NUMBER},
    {"INPUT/M", {"input"}, CELL_PRICE},
    {"OUTPUT/M", {"output"}, CELL_PRICE},
    {0},
};

int command_models(int argc, char **argv) {
    bool wants_refresh = false, wants_json = false;
    if (options_parse(argc, argv, NULL, {"refresh", .is_set = &wants_refresh},
                      {"json", .is_set = &wants_json}))
        return command_usage("models");
    struct error err = {0};
    AUTO_PROJECT *project = project_open(".", &err);
    if (!project)
        return command_fail(&err);
    bool complete = !wants_refresh || refresh(&project->settings);
    model_discover_all(&project->settings);
    AUTO_JSON cJSON *models = model_list(&project->settings);
    if (wants_json) {
        console_print_json(models);
    } else if (json_first(models)) {
        table_print(columns, json_first(models), "unknown");
    } else {
        fputs("No models are known. Set a provider's API key, start a local server, or try --refresh "
              "(see :help agent-providers).\n",
              stderr);
    }
    return complete ? EXIT_COMPLETED : EXIT_FAILED;
}
