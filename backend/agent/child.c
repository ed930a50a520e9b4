#include "agent/child.h"

#include "base/utf8.h"
#include "session/task.h"

enum {
    TASK_BYTES = 40
};

static struct child *child_of(struct host *host) {
    return CONTAINER_OF(host, struct child, host);
}

static void tell(struct host *host, const char *event, cJSON *params) {
    struct call *call = child_of(host)->call;
    if (streq(event, "call/start")) {
        AUTO_FREE char *line =
            xformat("%s  %s\n", json_get_string(params, "name"), json_get_string(params, "subject"));
        call_progress(call, str_of(line));
    }
    /* These describe the child's own document and calls; any other event is about the editor or the project.
     */
    if (is_one_of(event, "state problems branches check") || text_starts(event, "call/"))
        cJSON_Delete(params);
    else
        host_tell(call->workspace->host, event, params);
}

static void ask(struct host *host, struct question *question, const char *topic, cJSON *params) {
    const struct call *call = child_of(host)->call;
    if (streq(topic, "approve")) {
        AUTO_BUF(task);
        utf8_add_excerpt(&task, str_of(call->action.target), TASK_BYTES);
        json_set_all(
            params, "call", json_string(call->id), "reason",
            json_stringf("%s (%s: %s)", json_get_string(params, "reason"), call->name, buf_cstr(&task)));
    }
    if (streq(topic, "steering")) {
        cJSON_Delete(params);
        host_answer(question, NULL);
    } else {
        host_pass_on(call->workspace->host, question, topic, params);
    }
}

static void inherit(struct child *child, struct session *parent) {
    struct session *session = child->session;
    const struct workspace *workspace = &parent->workspace;
    vec_push(&parent->children, session);
    session->workspace.parent = child->call;
    session->workspace.isolated = child->copy.project;
    session->brief_limits = workspace->limits ? json_copy(workspace->limits) : cJSON_CreateArray();
    json_update(session->choices,
                (child->copy.project ? &child->copy.project->settings : &workspace->settings)->values);
    json_set_all(session->choices, "model", NULL, "verify", json_string("none"));
    strings_add_list(&session->workspace.mentioned, &workspace->mentioned);
}

bool child_open(struct child *child, struct call *call, bool isolated) {
    static const struct host_ops ops = {.tell = tell, .ask = ask};
    struct workspace *parent = call->workspace;
    struct error err = {0};
    if ((isolated && !copy_create(&child->copy, parent)) || parent->stopping)
        return call_fail(call, "%s", parent->stopping ? "Stopped." : child->copy.error.message);
    AUTO_FREE char *path = session_new_path(&parent->settings);
    AUTO_FREE char *progress = xformat("%s\n", path);
    child->host = (struct host){&ops, &child->file};
    child->call = call;
    child->session = session_new(&child->host, NULL, false);
    inherit(child, session_of(parent));
    if (!session_file_open(&child->file, path, &err) ||
        !session_load(child->session, path, child->copy.cwd ? child->copy.cwd : parent->cwd, str_of(""),
                      &err)) {
        call_fail(call, "%s", err.message);
        return false;
    }
    json_set(call->attributes, "child", json_string(path));
    workspace_log(parent, "subagent",
                  json_object("call", json_string(call->id), "session", json_string(path)), NULL);
    host_tell(parent->host, "call/child",
              json_object("id", json_string(call->id), "path", json_string(path)));
    call_progress(call, str_of(progress));
    return true;
}

void child_close(struct child *child) {
    if (child->session) {
        session_close(child->session);
        session_file_close(&child->file, NULL);
    }
    copy_release(&child->copy);
}
