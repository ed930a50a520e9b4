#include "agent/agent.h"

#include "agent/child.h"
#include "base/data.h"
#include "base/utf8.h"
#include "config/frontmatter.h"
#include "guard/rules.h"
#include "prompt/library.h"

#include <fnmatch.h>

enum {
    TITLE_BYTES = 60
};

static bool describe(struct call *call, struct error *err) {
    call->action.effect = EFFECT_NONE;
    call->action.target = xstrdup(json_get_string(call->args, "task"));
    return str_trim(str_of(call->action.target)).len || error_set(err, ERROR_FAILED, "`task` is empty");
}

/* The names of the parent's tools that the definition wants. A child has no children. */
static void add_tool_names(struct buf *out, const struct session *parent, const struct library_entry *agent) {
    const cJSON *wanted = json_get(agent->limits, "tools");
    vec_each (offer, &parent->workspace.tools.offers) {
        const char *name = json_get_string(offer->definition, "name");
        bool of_server = text_starts(name, "mcp_"); /* the guard knows these by two names */
        bool listed = !wanted || rules_find_name(wanted, "", name);
        json_each (rule, of_server ? wanted : NULL) {
            AUTO_BUF(ours);
            buf_add_replacing(&ours, str_of(rule->valuestring), "__", str_of("_"));
            listed |= fnmatch(ours.data, name, FNM_CASEFOLD) == 0;
        }
        if (offer->tool != &tool_subagent && listed &&
            !rules_find_name(json_get(agent->limits, "deny"), "", name))
            buf_addf(out, "%s%s", out->len ? ", " : "", name);
    }
}

/* The limits are written into the file, so that they hold if the user continues it by hand. */
static void write_frontmatter(struct session *child, const struct call *call,
                              const struct library_entry *agent, const char *model) {
    const struct session *parent = session_of(call->workspace);
    AUTO_BUF(title);
    AUTO_BUF(tools);
    buf_addf(&title, "↳ %s: ", agent->name);
    utf8_add_excerpt(&title, str_of(call->action.target), TITLE_BYTES);
    add_tool_names(&tools, parent, agent);
    transcript_set(&child->transcript, "title", title.data);
    transcript_set(&child->transcript, "model", model);
    if (agent->read_only)
        transcript_set(&child->transcript, "approval", "read-only");
    transcript_set(&child->transcript, "tools", tools.len ? tools.data : "none");
    if (json_get_string(parent->frontmatter, "effort"))
        transcript_set(&child->transcript, "effort", json_get_string(parent->frontmatter, "effort"));
}

static void brief(struct session *child, const struct library_entry *agent) {
    child->brief = xformat("%s\n%s%s%s", data_get("prompts/subagent.md"), agent->body,
                           child->workspace.isolated ? "\n" : "",
                           child->workspace.isolated ? data_get("prompts/isolated.md") : "");
    AUTO_STRINGS(skills);
    frontmatter_list(json_get(agent->meta, "skills"), &skills);
    vec_each (skill, &skills) {
        AUTO_FREE char *before = child->brief;
        child->brief = xformat("%s\nFirst read the skill %s.", before, *skill);
    }
    json_push(child->brief_limits, json_first(agent->limits) ? json_copy(agent->limits) : NULL);
    long rounds = strtol(json_get_text(agent->meta, "maxturns"), NULL, 10);
    if (rounds > 0 &&
        !(json_get(child->choices, "max_rounds") && json_get_int(child->choices, "max_rounds") < rounds))
        json_set(child->choices, "max_rounds", json_number((double)rounds));
}

static void run(struct call *call, const struct library_entry *agent, const char *model) {
    AUTO(child_close) struct child child = {0};
    bool isolated =
        json_get_bool(call->args, "isolated") || streq(json_get_string(agent->meta, "isolation"), "worktree");
    if (!child_open(&child, call, isolated))
        return;
    brief(child.session, agent);
    write_frontmatter(child.session, call, agent, model);
    AUTO_TASK(task, child.session);
    turn_run(&task, (struct branch_point){.prompt = call->action.target});
    task_end(&task);
    buf_add(&call->result, syntax_trim_prose(buf_str(&task.reply)));
    if (task_status(&task) == STATUS_NEEDS_APPROVAL)
        task_halt(session_of(call->workspace)->task, STATUS_NEEDS_APPROVAL, &task.error);
    if (task_must_end(&task)) {
        call_fail(call, "The subagent did not finish: %s",
                  task_complaint(&task) ? task_complaint(&task) : "it was stopped");
        return;
    }
    AUTO_STRINGS(turns);
    session_turns(child.session, &turns);
    if (isolated)
        copy_merge(&child.copy, &turns, call);
    if (child.copy.kept)
        call_fail(call, "Run the task again, now that the project has changed.");
}

/* Only a definition, which the user can read beforehand, may name another provider. */
static char *choose_model(const struct call *call, const struct library_entry *agent) {
    const char *own = session_of(call->workspace)->model->name;
    const char *asked = json_get_text(call->args, "model"), *defined = json_get_text(agent->meta, "model");
    if (!*asked && strchr(defined, '/'))
        return xstrdup(defined);
    char *found = model_by_alias(&call->workspace->settings, own, *asked ? asked : defined);
    return found || *asked ? found : xstrdup(own);
}

static void start(struct call *call) {
    const char *name = json_get_text(call->args, "agent");
    AUTO(library_release) struct library agents = {0};
    AUTO_FREE char *model = NULL;
    library_load(&agents, &(struct sources){.guard = &call->workspace->guard}, LIBRARY_AGENT);
    const struct library_entry *agent = library_find(&agents, str_of(*name ? name : "general"));
    if (!agent && is_one_of(name, "general-purpose Explore Plan"))
        agent = library_find(&agents, str_of(*name == 'g' ? "general" : "read-only"));
    if (!agent) {
        AUTO_BUF(names);
        vec_each (known, &agents)
            buf_addf(&names, " %s", known->name);
        call_fail(call, "There is no agent `%.80s`; the agents are:%s", name, buf_cstr(&names));
    } else if (!session_of(call->workspace)->model) {
        call_fail(call, "There is no model to run it with.");
    } else if (!(model = choose_model(call, agent))) {
        call_fail(call, "`model` must be small, or the id of a model of this provider.");
    } else {
        run(call, agent, model);
    }
}

const struct tool tool_subagent = {
    .name = "subagent", .concurrent = true, .lasting = true, .describe = describe, .start = start};
