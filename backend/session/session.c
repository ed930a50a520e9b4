#include "session/session.h"

#include "base/path.h"
#include "base/utf8.h"
#include "config/frontmatter.h"
#include "document/writer.h"
#include "session/aside.h"
#include "session/branches.h"
#include "session/task.h"
#include "session/usage.h"
#include "shell/shell.h"
#include "tools/builtin.h"

enum {
    FORMAT_VERSION = 1,
    SESSION_ID_LEN = 12
};

struct session *session_new(struct host *host, const struct tool *subagent, bool dry) {
    return NEW(struct session, .workspace.host = host, .transcript.host = dry ? NULL : host,
               .subagent = subagent, .choices = cJSON_CreateObject(), .dry = dry);
}

void session_close(struct session *session) {
    task_cancel(session);
    session->closed = true;
    if (session->task)
        return;
    vec_remove_item(&session_top(session)->children, session);
    vec_release(&session->children);
    free(session->brief);
    cJSON_Delete(session->brief_limits);
    strings_release(&session->due_commands);
    asides_abandon(session, "title");
    vec_release(&session->asides);
    branches_close(session);
    shell_close(&session->workspace);
    workspace_release(&session->workspace);
    buf_release(&session->transcript.text);
    snapshot_release(&session->snapshot);
    model_free(session->model);
    cJSON_Delete(session->choices);
    cJSON_Delete(session->editor);
    cJSON_Delete(session->frontmatter);
    free(session->path);
    free(session->user_cwd);
    free(session);
}

bool session_load(struct session *session, const char *path, const char *cwd, struct str text,
                  struct error *err) {
    string_replace(&session->user_cwd, path_resolve(NULL, cwd));
    string_replace(&session->path, path_resolve(session->user_cwd, path));
    session->workspace.guard.session = session_top(session)->path;
    return transcript_load(&session->transcript, text, err);
}

static bool check_frontmatter(const cJSON *frontmatter, struct error *err) {
    const char *format = json_get_string(frontmatter, "format"),
               *effort = json_get_string(frontmatter, "effort");
    enum approval_mode mode;
    if (format && strtod(format, NULL) != FORMAT_VERSION)
        return error_set(err, ERROR_SETUP,
                         "frontmatter: this version reads `format: 1`, not `%.20s`; update agent.nvim",
                         format);
    if (json_get(frontmatter, "id") && !id_is_valid(json_get_string(frontmatter, "id")))
        return error_set(
            err, ERROR_SETUP,
            "frontmatter: `id` must be 1 to 64 letters, digits, - or _; delete it to get a new one");
    if (effort && !is_one_of(effort, "off low medium high max"))
        return error_set(err, ERROR_SETUP,
                         "frontmatter: `effort` must be off, low, medium, high or max, not `%.20s`", effort);
    if (json_get(frontmatter, "approval") &&
        !approval_mode_parse(json_get_text(frontmatter, "approval"), &mode, err))
        return error_set(err, ERROR_SETUP, "frontmatter: %s", err->message);
    return true;
}

char *session_new_path(const struct settings *settings) {
    AUTO_FREE char *folder = settings_folder(settings, "sessions");
    return xformat("%s/%s" SESSION_SUFFIX, folder, random_id(SESSION_ID_LEN).text);
}

char *session_id_of(const char *new_path) {
    return str_dup(str_upto(str_of(path_name(new_path)), SESSION_ID_LEN));
}

/* Where the file has no id, as after undoing the first turn, it keeps the one that it had or is named for. */
static char *choose_id(const struct session *session, const struct project *project) {
    const char *stated = json_get_string(session->frontmatter, "id");
    if (stated || session->workspace.store.id)
        return xstrdup(stated ? stated : session->workspace.store.id);
    AUTO_FREE char *folder = settings_folder(&project->settings, "sessions");
    struct str name = str_of(path_name(session->path));
    AUTO_FREE char *stem = session_id_of(session->path);
    bool ours = path_within(session->path, folder) && str_is(str_from(name, SESSION_ID_LEN), SESSION_SUFFIX);
    return xstrdup(ours && id_is_valid(stem) ? stem : random_id(SESSION_ID_LEN).text);
}

static void update_mode(struct session *session) {
    enum approval_mode chosen =
        session->workspace.parent
            ? session_top(session)->workspace.guard.mode
            : workspace_mode_in(session->choices,
                                workspace_mode_in(session->workspace.settings.values, MODE_AUTO));
    enum approval_mode limit =
        session->only_reading ? MODE_READ_ONLY : workspace_mode_in(session->frontmatter, MODE_FULL);
    session->workspace.guard.mode = LESSER(chosen, limit);
    dispatch_reconsider(&session->workspace);
    shell_reconsider_connections();
    vec_each (child, &session->children)
        update_mode(*child);
}

static void stop_writers(struct session *session) {
    shell_stop_writers(&session->workspace);
    vec_each (child, &session->children)
        stop_writers(*child);
}

void session_choose_mode(struct session *session, enum approval_mode mode) {
    if (mode == MODE_READ_ONLY && workspace_mode_in(session->choices, MODE_AUTO) != mode)
        stop_writers(session);
    json_set(session->choices, "approval", json_string(approval_mode_name(mode)));
    update_mode(session);
}

void session_limit_to_reading(struct session *session, bool limited) {
    session->only_reading = limited;
    update_mode(session);
    session_tell_mode(session);
}

/* The store remembers them, so that a session goes on with the same tools where there is no editor. */
static void add_editor_tools(struct session *session, struct toolset *set) {
    const cJSON *registered = json_get(session->choices, "editor_tools");
    cJSON *meta = session->workspace.store.meta;
    if (registered)
        json_set(meta, "editor_tools", json_first(registered) ? json_copy(registered) : NULL);
    AUTO_STRINGS(warnings);
    editor_tools_add(set, json_get(meta, "editor_tools"), &warnings);
    workspace_warn_once(&session->workspace, &warnings);
}

void session_list_tools(struct session *session, const cJSON *frontmatter, struct toolset *set) {
    toolset_reset(set);
    builtin_tools_add(set, &session->workspace.settings);
    if (session->subagent)
        toolset_add(set, session->subagent);
    add_editor_tools(session, set);
    mcp_tools_add(set, &session->workspace.mcp_leases);
    toolset_narrow(set, json_get(session->workspace.settings.values, "tools"));
    toolset_narrow(set, json_get(frontmatter, "tools"));
}

void session_choose_tools(struct session *session) {
    session_list_tools(session, session->frontmatter, &session->workspace.tools);
}

static bool configure(struct session *session, bool may_move, struct error *err) {
    struct workspace *workspace = &session->workspace, *top = workspace_top(workspace);
    const char *cwd = may_move ? session->user_cwd : workspace->cwd;
    model_free(session->model);
    session->model = NULL;
    cJSON_Delete(session->frontmatter);
    struct str yaml = frontmatter_split(buf_str(&session->transcript.text)).yaml;
    session->frontmatter = frontmatter_parse(yaml);
    if (yaml.len > MAX_FRONTMATTER_BYTES)
        return error_set(err, ERROR_SETUP, "frontmatter: it is larger than the limit of %d KB",
                         MAX_FRONTMATTER_BYTES >> 10);
    struct project *project = check_frontmatter(session->frontmatter, err) ? project_open(cwd, err) : NULL;
    if (!project)
        return false;
    AUTO_FREE char *id = may_move ? choose_id(session, project) : xstrdup(workspace->store.id);
    if (!workspace_is_at(workspace, project, id))
        shell_close(workspace);
    workspace_enter(workspace, project, id, cwd, session->choices);
    workspace->on_asking = opinion_start;
    update_mode(session);
    mcp_leases_update(&workspace->mcp_leases, &top->guard, top->store.id);
    session_choose_tools(session);
    return true;
}

bool session_configure(struct session *session, struct error *err) {
    return configure(session, true, err);
}

bool session_refresh(struct session *session, struct error *err) {
    return configure(session, !session->workspace.project, err);
}

static const char *named_model(const struct session *session) {
    return json_get_string(json_get(session->choices, "model") ? session->choices : session->frontmatter,
                           "model");
}

void session_discover_model(const struct session *session) {
    model_discover(&session->workspace.settings, named_model(session));
}

bool session_choose_model(struct session *session, struct error *err) {
    const char *named = named_model(session);
    model_free(session->model);
    session->model = NULL;
    AUTO_FREE char *name = named ? xstrdup(named) : model_default(&session->workspace.settings, err);
    if (name)
        session->model =
            (session->dry ? model_new_keyless : model_new)(&session->workspace.settings, name, err);
    return session->model;
}

const struct snapshot *session_parse(struct session *session) {
    if (!session->transcript.is_parsed)
        snapshot_take(&session->snapshot, buf_str(&session->transcript.text));
    session->transcript.is_parsed = true;
    workspace_set_history(&session->workspace, &session->snapshot.conversation);
    return &session->snapshot;
}

size_t session_block_at(struct session *session, size_t line) {
    const struct document *document = &session_parse(session)->document;
    const struct block *block = document_block_at(document, line);
    return block ? (size_t)(block - document->blocks.items) : SIZE_MAX;
}

struct stretch session_stretch(struct session *session, const cJSON *range) {
    return document_stretch(&session_parse(session)->document, (size_t)json_get_int(range, "first"),
                            (size_t)json_get_int(range, "last"));
}

void session_turns(struct session *session, struct strings *ids) {
    const struct document *document = &session_parse(session)->document;
    document_turns(document, 0, document->blocks.len, ids);
}

void session_add_region(struct session *session, const char *kind, const char *text) {
    AUTO_BUF(repaired);
    AUTO_BUF(region);
    utf8_add_repaired(&repaired, str_of(text));
    writer_region(&region, kind, NULL, buf_str(&repaired));
    transcript_append(&session->transcript, buf_str(&region));
}

void session_replace(struct session *session, struct str old, struct str text) {
    transcript_splice(&session->transcript, snapshot_offset(&session->snapshot, old), old.len, text);
}

void session_replace_blocks(struct session *session, size_t from, size_t to, struct str text) {
    const struct snapshot *now = session_parse(session);
    size_t start = snapshot_end_before(now, from), len = snapshot_end_before(now, to) - start;
    if (len || text.len)
        transcript_splice(&session->transcript, start, len, text);
}

struct request session_request(const struct session *session) {
    const char *effort = json_get_string(session->frontmatter, "effort");
    return (struct request){
        .model = session->model,
        .conversation = &session->snapshot.conversation,
        .tools = session->workspace.tools.definitions,
        .effort = effort ? effort : json_get_string(session->workspace.settings.values, "effort"),
        .cache_key = session->workspace.store.id,
    };
}

cJSON *session_state(const struct session *session, const struct error *setup) {
    const struct model *model = session->model;
    struct usage total = usage_from_json(json_get(session->workspace.store.meta, "usage"));
    usage_add(&total, &session->unsaved_usage);
    cJSON *state = json_object("usage", usage_to_json(&total), "setup",
                               setup ? json_string(setup->message) : json_bool(false));
    json_set(state, "title", json_copy(json_get(session->frontmatter, "title")));
    const cJSON *meta = session->workspace.store.meta;
    json_set(state, "id", json_string(session->workspace.store.id));
    json_set(state, "folder", json_copy(json_get(meta, "cwd")));
    json_set(state, "detached_turns", json_copy(json_get(meta, "detached_turns")));
    json_set(state, "model",
             model ? json_string(model->name) : json_copy(json_get(session->frontmatter, "model")));
    if (session->workspace.settings.values)
        json_set(state, "mode", json_string(approval_mode_name(session->workspace.guard.mode)));
    if (model)
        json_set(state, "context_limit", json_number((double)model->context));
    json_set(state, "token_bytes", json_number(context_token_bytes(session)));
    if (model && session->snapshot.conversation.messages.len)
        json_set(state, "context", json_number((double)context_tokens(session)));
    return state;
}

/* A dry session may share its host with one whose turn is running. */
void session_tell(const struct session *session, cJSON *state) {
    if (session->dry)
        cJSON_Delete(state);
    else
        host_tell(session->workspace.host, "state", state);
}

void session_tell_activity(const struct session *session, const char *activity) {
    session_tell(session, json_object("activity", json_string(activity)));
}

void session_tell_mode(const struct session *session) {
    session_tell(session,
                 json_object("mode", json_string(approval_mode_name(session->workspace.guard.mode))));
}
