#include "call/workspace.h"

#include "base/file.h"
#include "base/path.h"
#include "call/tool.h"
#include "guard/scrub.h"

enum approval_mode workspace_mode_in(const cJSON *object, enum approval_mode otherwise) {
    const char *name = json_get_string(object, "approval");
    enum approval_mode mode;
    return name && approval_mode_parse(name, &mode, NULL) ? mode : otherwise;
}

bool workspace_is_at(const struct workspace *workspace, const struct project *project, const char *id) {
    return project == workspace->project && streq(id, workspace->store.id);
}

/* Relative paths in the history keep their meaning while the user moves about inside the project. */
static char *choose_cwd(const cJSON *meta, const char *root, const char *user_cwd) {
    const char *last = json_get_string(meta, "cwd");
    bool keep = last && streq(json_get_string(meta, "root"), root) && file_is_folder(last);
    AUTO_FREE char *cwd = path_resolve(NULL, keep ? last : user_cwd);
    return xstrdup(path_within(cwd, root) ? cwd : user_cwd);
}

void workspace_enter(struct workspace *workspace, struct project *project, const char *id,
                     const char *user_cwd, const cJSON *choices) {
    struct store *store = &workspace->store;
    const char *session = workspace->guard.session;
    if (workspace_is_at(workspace, project, id)) { /* another process may have used the store meanwhile */
        cJSON_Delete(store->meta);
        store->meta = store_read_meta(store);
    } else {
        free(workspace->commits);
        workspace->commits = NULL;
        store_release(store);
        store_init(store, id);
    }
    project_close(&workspace->project);
    workspace->project = project;
    char *cwd = choose_cwd(store->meta, project->root, user_cwd);
    /* A resumed session may work in another folder than the user, and that folder may have rules. */
    bool is_new = !project->fixed && !streq(cwd, project->root) && !strings_has(&project->cwds, cwd);
    struct project *again = is_new && !streq(cwd, user_cwd) ? project_open(cwd, NULL) : NULL;
    project_close(&again);
    settings_copy(&workspace->settings, &project->settings, choices);
    free(workspace->cwd);
    workspace->cwd = cwd;
    workspace->guard = project_guard(project, workspace->cwd);
    workspace->guard.settings = &workspace->settings;
    workspace->guard.mode = workspace_mode_in(workspace->settings.values, MODE_AUTO);
    workspace->guard.readable = store->output;
    workspace->guard.session = session;
    workspace->guard.dropped = &workspace->dropped;
    workspace->guard.limits = workspace->limits;
}

bool workspace_open_store(struct workspace *workspace, const char *path, const char *title,
                          struct error *err) {
    struct store *store = &workspace->store;
    bool known = str_is(str_of(path), json_get_text(store->meta, "path")) &&
                 streq(json_get_string(store->meta, "cwd"), workspace->cwd);
    if (title)
        json_set(store->meta, "title", json_string(title));
    json_set(store->meta, "path", json_string(path));
    json_set(store->meta, "root", json_string(workspace->guard.root));
    if (workspace->parent) /* an isolated subagent's own root is a passing copy */
        json_set(store->meta, "project", json_string(workspace_top(workspace)->guard.root));
    json_set(store->meta, "cwd", json_string(workspace->cwd));
    workspace->meta_is_due = !known;
    return store_open(store, err);
}

void workspace_limit(struct workspace *workspace, const cJSON *limits) {
    if (!limits || !workspace->limits) {
        cJSON_Delete(workspace->limits);
        workspace->limits = limits ? cJSON_CreateArray() : NULL;
    }
    if (limits)
        json_push(workspace->limits, json_copy(limits));
    workspace->guard.limits = workspace->limits;
}

struct workspace *workspace_top(struct workspace *workspace) {
    return workspace->parent ? workspace->parent->workspace : workspace;
}

void workspace_warn_once(struct workspace *workspace, const struct strings *warnings) {
    vec_each (warning, warnings) {
        if (!strings_has(&workspace->mentioned, *warning)) {
            strings_add(&workspace->mentioned, *warning);
            host_notice(workspace->host, "warn", *warning);
        }
    }
}

int64_t workspace_log(struct workspace *workspace, const char *type, cJSON *fields, struct error *err) {
    if (!workspace->store.audit) {
        cJSON_Delete(fields);
        return -1;
    }
    if (workspace->meta_is_due && !store_save(&workspace->store, err)) {
        cJSON_Delete(fields);
        return 0;
    }
    workspace->meta_is_due = false;
    if (!streq(type, "result")) /* which is scrubbed already */
        scrub_json(&workspace->guard, fields);
    json_set(fields, "turn", json_string(workspace->turn_id));
    return audit_append(workspace->store.audit, type, fields, err);
}

void workspace_show_output(const struct workspace *workspace, const char *id, struct str output) {
    AUTO_BUF(text);
    buf_add(&text, output);
    scrub(&workspace->guard, &text);
    host_tell(workspace->host, "call/output",
              json_object("id", json_string(id), "text", json_str(buf_str(&text))));
}

void workspace_set_history(struct workspace *workspace, const struct conversation *history) {
    workspace->history = history;
    strings_release(&workspace->read_in_round);
    strings_release(&workspace->written_in_round);
    strings_release(&workspace->told_in_round);
}

void workspace_release(struct workspace *workspace) {
    workspace_set_history(workspace, NULL);
    mcp_leases_release(&workspace->mcp_leases);
    vec_release(&workspace->calls);
    strings_release(&workspace->approved);
    strings_release(&workspace->scrubbed);
    cJSON_Delete(workspace->fetched);
    free(workspace->commits);
    visited_release(&workspace->visited);
    cJSON_Delete(workspace->limits);
    strings_release(&workspace->mentioned);
    strings_release(&workspace->dropped);
    toolset_release(&workspace->tools);
    store_release(&workspace->store);
    settings_release(&workspace->settings);
    free(workspace->cwd);
    project_close(&workspace->project);
}
