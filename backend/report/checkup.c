#include "report/checkup.h"

#include "base/file.h"
#include "base/path.h"
#include "base/version.h"
#include "config/paths.h"
#include "guard/scrub.h"
#include "io/process.h"
#include "io/work.h"
#include "mcp/lease.h"
#include "project/walk.h"
#include "prompt/instructions.h"
#include "provider/model.h"
#include "sandbox/sandbox.h"

#include <unistd.h>

enum {
    SERVER_PATIENCE_MS = 15000
};

struct examination {
    struct project *project;
    struct guard guard;
    struct mcp_leases servers;
    char *cwd;
    struct strings files; /* the project's */
    cJSON *findings;
    size_t programs_checked;
    checkup_done_fn *on_done;
    void *ctx;
};

static const struct program {
    const char *name, *advice;
} programs[] = {
    {"rg", "Install ripgrep; the search and glob tools need it."},
    {"git", "Install git; isolated subagents need it."},
};

/* Takes `message`. */
static void note(struct examination *e, const char *section, const char *status, char *message,
                 const char *advice) {
    cJSON *finding = json_object("section", json_string(section), "status", json_string(status), "message",
                                 json_string(message), "advice", json_string(advice));
    scrub_json(e->guard.root ? &e->guard : NULL, finding);
    json_push(e->findings, finding);
    free(message);
}

static void show_settings(struct examination *e) {
    AUTO_FREE char *own = paths_config("settings.json");
    AUTO_JSON cJSON *values = json_copy(e->project->settings.values);
    scrub_for_report(values);
    note(e, "Settings", "ok", xformat("%s%s", own, file_exists(own) ? "" : " (absent; the defaults apply)"),
         NULL);
    json_each (value, values) {
        AUTO_BUF(text);
        json_write(&text, value);
        json_each (origin, json_get(e->project->settings.origins, value->string))
            buf_addf(&text, "  from %s", origin->valuestring);
        note(e, "Settings", "info", xformat("%s = %s", value->string, text.data), NULL);
    }
    vec_each (warning, &e->project->settings.warnings)
        note(e, "Settings", "warn", xstrdup(*warning), NULL);
    json_each (file, e->project->settings.untrusted)
        note(e, "Settings", "warn",
             xformat("%s is not trusted, so only its restrictions apply", json_get_string(file, "path")),
             "The next send from the editor or a terminal asks whether you trust it.");
}

static void list_files(void *ctx) {
    struct examination *e = ctx;
    walk_list(&e->files, e->project->root, e->project->root);
}

static void show_set_up(struct examination *e) {
    AUTO(strings_release) struct strings warnings = {0}, notes = {0};
    struct guard guard = project_guard(e->project, e->cwd);
    instructions_explain(&(struct sources){&guard, &warnings, .notes = &notes}, &e->files);
    strings_add_list(&notes, &e->project->settings.notes);
    strings_sort(&notes);
    AUTO_FREE char *prefix = xformat("%s/", guard.root);
    for (size_t i = 0; i < warnings.len + notes.len; i++) {
        struct buf line = {0};
        buf_add_replacing(&line, str_of(i < warnings.len ? warnings.items[i] : notes.items[i - warnings.len]),
                          prefix, str_of(""));
        note(e, "Instructions, skills and agents", i < warnings.len ? "warn" : "info", buf_detach(&line),
             NULL);
    }
}

static void check_model(struct examination *e) {
    struct error err = {0};
    AUTO_FREE char *name = model_default(&e->project->settings, &err);
    struct model *model = name ? model_new(&e->project->settings, name, &err) : NULL;
    if (!model) {
        note(e, "Model", "error", xstrdup(err.message), NULL);
        return;
    }
    AUTO_FREE char *small = model_small(&e->project->settings, name);
    note(e, "Model", "ok", xformat("%s; the small model is %s", name, small), NULL);
    if (!model->context)
        note(e, "Model", "warn",
             xstrdup("Its context size is unknown, so a session is compacted only when it overflows"),
             "Give its `context` under `models` in the settings.");
    model_free(model);
}

static void check_store(struct examination *e) {
    AUTO_FREE char *state = paths_state("");
    struct error err = {0};
    if (file_make_folders(state, PRIVATE_FOLDER, &err) &&
        (access(state, W_OK) == 0 || error_errno(&err, "cannot write in %s", state)))
        note(e, "Store", "ok", xformat("Sessions, logs and checkpoints are in %s", state), NULL);
    else
        note(e, "Store", "error", xstrdup(err.message), "Make it writable, or set XDG_STATE_HOME.");
}

static void finish(struct examination *e) {
    e->on_done(e->ctx, e->findings);
    project_close(&e->project);
    cJSON_Delete(e->findings);
    strings_release(&e->files);
    free(e->cwd);
    free(e);
}

static void check_next_program(struct examination *e);

static void on_version(void *ctx, struct process_result *result) {
    struct examination *e = ctx;
    const struct program *program = &programs[e->programs_checked++];
    if (result->code == 0)
        note(e, "Programs", "ok", str_dup(str_first_line(buf_str(&result->out))), NULL);
    else
        note(e, "Programs", "error", xformat("%s does not run", program->name), program->advice);
    check_next_program(e);
}

static void check_next_program(struct examination *e) {
    if (e->programs_checked == COUNT(programs)) {
        finish(e);
        return;
    }
    char *argv[] = {(char *)programs[e->programs_checked].name, "--version", NULL};
    process_start(
        &(struct process_options){.argv = argv, .timeout_ms = 5000, .on_done = on_version, .ctx = e});
}

static void check_server(struct examination *e, const struct mcp_lease *lease) {
    const struct mcp_server *server = lease->subscription.server;
    AUTO_BUF(text);
    mcp_lease_summarize(lease, &text);
    note(e, "MCP",
         server->problem.kind          ? "error"
         : mcp_server_is_ready(server) ? "ok"
                                       : "warn",
         buf_detach(&text), NULL);
    if (streq(json_get_string(lease->entry, "placed"), "apart") && !json_get(lease->entry, "preset"))
        note(e, "MCP", "info",
             xstrdup("It starts in an empty folder, as its command could run the project's files"),
             "If it must start in the project, and you trust that, give it `\"cwd\": \".\"`.");
    json_each (name, json_get(server->listing, "left_out"))
        note(e, "MCP", "warn",
             xformat("Its tool %s is left out: an x-mcp-header is invalid", name->valuestring), NULL);
}

static void on_servers_settled(void *ctx) {
    struct examination *e = ctx;
    vec_each (lease, &e->servers)
        check_server(e, *lease);
    mcp_leases_release(&e->servers);
    check_next_program(e);
}

static void on_sandbox_probed(void *ctx, const char *cause, const char *remedy) {
    struct examination *e = ctx;
    if (cause)
        note(e, "Sandbox", "warn", xformat("There is none, so every command asks first: %s", cause), remedy);
    else
        note(e, "Sandbox", "ok", xformat("Commands run inside %s", confinement->name), NULL);
    mcp_leases_update(&e->servers, &e->guard, NULL);
    mcp_leases_start(&e->servers, NULL);
    mcp_leases_wait(&e->servers, SERVER_PATIENCE_MS, true, on_servers_settled, e);
}

static void check_machine(struct examination *e) {
    check_store(e);
    e->guard = project_guard(e->project, e->project->root);
    sandbox_probe(e->project, on_sandbox_probed, e);
}

static void on_discovered(void *ctx) {
    check_model(ctx);
    check_machine(ctx);
}

static void on_listed(void *ctx) {
    struct examination *e = ctx;
    show_set_up(e);
    model_discover(&e->project->settings, NULL, on_discovered, e);
}

void checkup_start(const char *cwd, checkup_done_fn *on_done, void *ctx) {
    AUTO_FREE char *root = paths_project_root(cwd);
    struct examination *e = NEW(struct examination, .cwd = path_resolve(NULL, cwd),
                                .findings = cJSON_CreateArray(), .on_done = on_done, .ctx = ctx);
    struct error err = {0};
    note(e, "Backend", "ok", xformat("nvim-agent " AGENT_VERSION ", in the project %s", root), NULL);
    e->project = project_open(cwd, &err);
    if (e->project) {
        show_settings(e);
        if (e->project->places.too_broad)
            defer(on_listed, e);
        else
            work_start(list_files, on_listed, e);
    } else {
        note(e, "Settings", "error", xstrdup(err.message), "Nothing runs until this is fixed.");
        e->project = project_open_fixed(root, NULL);
        check_machine(e);
    }
}
