/* `nvim-agent jail`: its options, and the keys that go in. */
#include "sandbox/bwrap/jail.h"
#include "base/hash.h"
#include "base/path.h"
#include "cli/commands.h"
#include "config/settings.h"
#include "provider/catalog.h"
#include "provider/credential.h"

#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

struct launch {
    struct jail_options jail;
    struct buf pre_exec;
    char *agents_file;
    struct strings again; /* all the options but --pre-exec */
};

static void launch_release(struct launch *launch) {
    strings_release(&launch->jail.read_only);
    strings_release(&launch->jail.variables);
    buf_release(&launch->pre_exec);
    free(launch->agents_file);
    strings_release(&launch->again);
}

/* Absolute, but with its links left for the jail to judge. */
static char *absolute(const char *path) {
    struct str rest = str_of(path);
    while (str_skip(&rest, "~/") || str_skip(&rest, "./") || str_skip(&rest, "../"))
        continue;
    AUTO_FREE char *start = str_dup(str_between(path, rest.data));
    AUTO_FREE char *base = path_resolve(NULL, start);
    return *path == '/' ? xstrdup(path) : path_join(base, rest.data);
}

static bool parse(struct launch *launch, int argc, char **argv) {
    static const struct option options[] = {{"name", required_argument, NULL, 'n'},
                                            {"pre-exec", required_argument, NULL, 'p'},
                                            {"no-network", no_argument, NULL, 'N'},
                                            {"agents-file", required_argument, NULL, 'a'},
                                            {"read-only", required_argument, NULL, 'r'},
                                            {"env", required_argument, NULL, 'e'},
                                            {0}};
    static char *editor[] = {"nvim", NULL};
    for (int option, from = optind; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;
         from = optind) {
        if (option == 'n' && id_is_valid(optarg)) {
            launch->jail.name = optarg;
        } else if (option == 'p') {
            buf_addf(&launch->pre_exec, "%s\n", optarg);
        } else if (option == 'N') {
            launch->jail.network = false;
        } else if (option == 'a' && !launch->agents_file) {
            launch->jail.agents_file = launch->agents_file = absolute(optarg);
        } else if (option == 'r') {
            strings_take(&launch->jail.read_only, absolute(optarg));
        } else if (option == 'e' && !strchr(optarg, '=')) {
            strings_add(&launch->jail.variables, optarg);
        } else {
            return false;
        }
        while (option != 'p' && from < optind)
            strings_add(&launch->again, argv[from++]);
    }
    launch->jail.command = optind < argc ? argv + optind : editor;
    return true;
}

/* The shell starts us again, so that what it exports and where it goes both count. */
static void pre_exec(const struct launch *launch, struct error *err) {
    char self[PATH_MAX] = "";
    uv_exepath(self, &(size_t){sizeof self});
    AUTO_FREE char *script = xformat("launch() {\n:\n%s}\nlaunch\nexec \"$@\"", launch->pre_exec.data);
    AUTO_STRINGS(argv);
    strings_add(&argv, "/bin/sh", "-ec", script, "nvim-agent jail --pre-exec", self, "jail");
    strings_add_list(&argv, &launch->again);
    strings_add(&argv, "--");
    strings_add_all(&argv, (const char *const *)launch->jail.command);
    execv(argv.items[0], argv.items);
    error_errno(err, "cannot run %s", argv.items[0]);
}

/* `model` is a provider, or provider/model. Returns whether it has a key. */
static bool add_key_of(struct strings *names, const struct settings *settings, const char *model) {
    AUTO_FREE char *provider = str_dup(str_upto(str_of(model), strcspn(model, "/")));
    AUTO_JSON cJSON *row = catalog_provider(settings, provider, NULL);
    catalog_add_variables(settings, provider, names);
    strings_add(names, json_get_string(row, "api_key_env"));
    return row && credential_is_set(row);
}

/* With no `model`, the settings mean the first provider that has a key. */
static void add_keys(struct strings *names, const struct settings *settings) {
    const cJSON *values = settings->values;
    const char *model = json_get_text(values, "model");
    variables_add_named(names, values);
    add_key_of(names, settings, model);
    add_key_of(names, settings, json_get_text(values, "small_model"));
    json_each (entry, json_get(values, "providers"))
        add_key_of(names, settings, entry->string);
    json_each (entry, json_get(values, "models"))
        add_key_of(names, settings, entry->string);
    AUTO_STRINGS(providers);
    if (!*model)
        catalog_providers(settings, &providers);
    vec_each (provider, &providers)
        if (add_key_of(names, settings, *provider))
            break;
}

int command_jail(int argc, char **argv) {
    AUTO(launch_release) struct launch launch = {.jail = {.name = "nvim-jail", .network = true}};
    AUTO(settings_release) struct settings settings = {0};
    struct error err = {0};
    if (!parse(&launch, argc, argv))
        return command_usage("jail");
    signal(SIGPIPE, SIG_DFL); /* an ignored signal would stay so in all that the jail runs */
    signal(SIGXFSZ, SIG_DFL);
    if (launch.pre_exec.len) {
        pre_exec(&launch, &err);
    } else if (settings_load(&settings, NULL, &err)) { /* not the project's, which a jail can write */
        add_keys(&launch.jail.variables, &settings);
        jail_enter(&launch.jail, &settings, &err);
    }
    return command_fail(&err);
}
