#include "cli/commands.h"
#include "config/paths.h"
#include "mcp/entry.h"
#include "project/project.h"
#include "provider/chatgpt.h"

/* The MCP server of that name in the current project, which the caller frees. */
static cJSON *find_server(const char *name, struct error *err) {
    AUTO_PROJECT *project = project_open(".", err);
    if (!project)
        return NULL;
    const cJSON *servers = json_get(project->settings.values, "mcp");
    if (json_get(servers, name))
        return mcp_entry_resolve(json_get(servers, name), project->root);
    AUTO_BUF(known);
    json_each (server, servers)
        if (json_get(server, "url"))
            buf_addf(&known, ", %s", server->string);
    error_set(err, ERROR_SETUP, "there is no login `%s`; there are: chatgpt%s%s", name, buf_cstr(&known),
              json_first(project->settings.untrusted)
                  ? ". A project's servers count once a send has asked you to trust it"
                  : "");
    return NULL;
}

static int log_in_to_chatgpt(void) {
    AUTO(settings_release) struct settings settings = {0};
    struct error err = {0};
    if (!settings_load(&settings, NULL, &err) || !chatgpt_login(&settings, &err))
        return command_fail(&err);
    puts("Logged in to ChatGPT.");
    AUTO_FREE char *path = paths_config("settings.json");
    if (!chatgpt_provider(&settings))
        printf(
            "To use your plan, add this to %s:\n  \"providers\": { \"openai\": { \"auth\": \"chatgpt\" } }\n",
            path);
    return EXIT_COMPLETED;
}

int command_login(int argc, char **argv) {
    struct error err = {0};
    if (argc != 2)
        return command_usage(argv[0]);
    if (streq(argv[1], "chatgpt"))
        return log_in_to_chatgpt();
    AUTO_JSON cJSON *server = find_server(argv[1], &err);
    if (!server || !mcp_login(server, &err))
        return command_fail(&err);
    printf("Logged in to %s.\n", argv[1]);
    return EXIT_COMPLETED;
}

int command_logout(int argc, char **argv) {
    const char *name = argc == 2 && !streq(argv[1], "chatgpt") ? argv[1] : NULL;
    AUTO(settings_release) struct settings settings = {0};
    struct error err = {0};
    if (argc > 2)
        return command_usage(argv[0]);
    AUTO_JSON cJSON *server = name ? find_server(name, &err) : NULL;
    if (name ? server && mcp_logout(server, &err)
             : settings_load(&settings, NULL, &err) && chatgpt_logout(&settings, &err))
        printf("Logged out of %s.\n", name ? name : "ChatGPT");
    else if (err.kind == ERROR_NOT_FOUND)
        puts(err.message);
    else
        return command_fail(&err);
    return EXIT_COMPLETED;
}
