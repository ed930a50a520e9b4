#include "report/checkup.h"

#include "base/file.h"
#include "base/path.h"
#include "base/version.h"
#include "config/paths.h"
#include "guard/scrub.h"
#include "io/fiber.h"
#include "io/process.h"
#include "mcp/lease.h"
#include "project/walk.h"
#include "prompt/instructions.h"
#include "provider/model.h"
#include "sandbox/sandbox.h"

#include <unistd.h>

enum {
    SERVER_PATIENCE_MS = 15000,
    PROGRAM_PATIENCE_MS = 5000
};

struct checkup {
    struct project *project;
    struct guard guard;
    struct strings files; /* the project's */
    const char *section;
    cJSON *findings;
};

/* Takes `message`. */
static void note(struct checkup *c, const char *status, char *message, const char *advice) {
    cJSON *finding = json_object("section", json_string(c->section), "status", json_string(status), "message",
                                 json_string(message), "advice", json_string(advice));
    scrub_json(c->guard.root ? &c->guard : NULL, finding);
    json_push(c->findings, finding);
    free(message);
}

static void show_settings(struct checkup *c) {
    const struct settings *settings = &c->project->settings;
    AUTO_FREE char *own = paths_config("settings.json");
    AUTO_JSON cJSON *values = json_copy(settings->values);
    scrub_for_report(values);
    note(c, "ok", xformat("%s%s", own, file_exists(own) ? "" : " (absent; the defaults apply)"), NULL);
    json_each (value, values) {
        AUTO_BUF(text);
        json_write(&text, value);
        json_each (origin, json_get(settings->origins, value->string))
            buf_addf(&text, "  from %s", origin->valuestring);
        note(c, "info", xformat("%s = %s", value->string, text.data), NULL);
    }
    vec_each (warning, &settings->warnings)
        note(c, "warn", xstrdup(*warning), NULL);
    json_each (file, settings->untrusted)
        note(c, "warn",
             xformat("%s is not trusted, so only its restrictions apply", json_get_string(file, "path")),
             "The next send from the editor or a terminal asks whether you trust it.");
}

static void list_files(void *ctx) {
    struct checkup *c = ctx;
    walk_list(&c->files, c->project->root, c->project->root);
}

static void note_each(struct checkup *c, const char *status, const struct strings *lines) {
    vec_each (each, lines) {
        struct buf line = {0};
        buf_add_replacing(&line, str_of(*each), path_format("%s/", c->project->root).text, str_of(""));
        note(c, status, buf_detach(&line), NULL);
    }
}

static void show_set_up(struct checkup *c, const char *cwd) {
    AUTO(strings_release) struct strings warnings = {0}, notes = {0};
    if (!c->project->places.too_broad)
        fiber_work(list_files, c);
    struct guard guard = project_guard(c->project, cwd);
    instructions_explain(&(struct sources){&guard, &warnings, .notes = &notes}, &c->files);
    strings_release(&c->files);
    strings_add_list(&notes, &c->project->settings.notes);
    strings_sort(&notes);
    c->section = "Instructions, skills and agents";
    note_each(c, "warn", &warnings);
    note_each(c, "info", &notes);
}

static void check_model(struct checkup *c) {
    const struct settings *settings = &c->project->settings;
    struct error err = {0};
    model_discover(settings, NULL);
    AUTO_FREE char *name = model_default(settings, &err);
    struct model *model = name ? model_new(settings, name, &err) : NULL;
    AUTO_FREE char *small = model ? model_small(settings, name) : NULL;
    c->section = "Model";
    if (model)
        note(c, "ok", xformat("%s; the small model is %s", name, small), NULL);
    else
        note(c, "error", xstrdup(err.message), NULL);
    if (model && !model->context)
        note(c, "warn",
             xstrdup("Its context size is unknown, so a session is compacted only when it overflows"),
             "Give its `context` under `models` in the settings.");
    model_free(model);
}

static void check_store(struct checkup *c) {
    AUTO_FREE char *state = paths_state("");
    struct error err = {0};
    c->section = "Store";
    if (file_make_folders(state, PRIVATE_FOLDER, &err) &&
        (access(state, W_OK) == 0 || error_errno(&err, "cannot write in %s", state)))
        note(c, "ok", xformat("Sessions, logs and checkpoints are in %s", state), NULL);
    else
        note(c, "error", xstrdup(err.message), "Make it writable, or set XDG_STATE_HOME.");
}

static void check_sandbox(struct checkup *c) {
    struct error err = {0};
    c->section = "Sandbox";
    if (sandbox_probe(c->project, &err))
        note(c, "ok", xformat("Commands run inside %s", confinement->name), NULL);
    else
        note(c, "warn", xformat("There is none, so every command asks first: %s", err.message),
             sandbox_remedy(err.message));
}

static void check_server(struct checkup *c, const struct mcp_lease *lease) {
    const struct mcp_server *server = lease->subscription.server;
    AUTO_BUF(text);
    mcp_lease_summarize(lease, &text);
    note(c,
         server->problem.kind          ? "error"
         : mcp_server_is_ready(server) ? "ok"
                                       : "warn",
         buf_detach(&text), NULL);
    if (streq(json_get_string(lease->entry, "placed"), "apart") && !json_get(lease->entry, "preset"))
        note(c, "info", xstrdup("It starts in an empty folder, as its command could run the project's files"),
             "If it must start in the project, and you trust that, give it `\"cwd\": \".\"`.");
    json_each (name, json_get(server->listing, "left_out"))
        note(c, "warn", xformat("Its tool %s is left out: an x-mcp-header is invalid", name->valuestring),
             NULL);
}

static void check_servers(struct checkup *c) {
    AUTO(mcp_leases_release) struct mcp_leases servers = {0};
    mcp_leases_update(&servers, &c->guard, NULL);
    mcp_leases_start(&servers, NULL);
    mcp_leases_wait(&servers, SERVER_PATIENCE_MS, true, fiber_wake, fiber_self());
    fiber_wait();
    c->section = "MCP";
    vec_each (lease, &servers)
        check_server(c, *lease);
}

static void check_program(struct checkup *c, char *name, const char *advice) {
    struct process_options options = {(char *[]){name, "--version", NULL}, .timeout_ms = PROGRAM_PATIENCE_MS};
    const struct process_result *result = process_await(&(struct process *){NULL}, options);
    c->section = "Programs";
    if (result->code == 0)
        note(c, "ok", str_dup(str_first_line(buf_str(&result->out))), NULL);
    else
        note(c, "error", xformat("%s does not run", name), advice);
}

cJSON *checkup_run(const char *folder) {
    AUTO_FREE char *cwd = path_resolve(NULL, folder);
    AUTO_FREE char *root = paths_project_root(cwd);
    struct checkup c = {.section = "Backend", .findings = cJSON_CreateArray()};
    struct error err = {0};
    note(&c, "ok", xformat("nvim-agent " AGENT_VERSION ", in the project %s", root), NULL);
    c.section = "Settings";
    if ((c.project = project_open(cwd, &err))) {
        show_settings(&c);
        show_set_up(&c, cwd);
        check_model(&c);
    } else {
        note(&c, "error", xstrdup(err.message), "Nothing runs until this is fixed.");
        c.project = project_open_fixed(root, NULL);
    }
    check_store(&c);
    c.guard = project_guard(c.project, c.project->root);
    check_sandbox(&c);
    check_servers(&c);
    check_program(&c, "rg", "Install ripgrep; the search and glob tools need it.");
    check_program(&c, "git", "Install git; isolated subagents need it.");
    project_close(&c.project);
    return c.findings;
}
