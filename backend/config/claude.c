#include "config/claude.h"

#include "base/data.h"
#include "base/path.h"
#include "base/utf8.h"

/* Each of the `tools` has `ours`, its name here; `rule`, the kind of rule that a specifier becomes; and
 * `also`, what a restriction covers besides. The first for one of our tools has the name that hooks see. */
static const cJSON *listed(const char *name) {
    return json_get(data_json("claude.json"), name);
}

const char *claude_tool_name(const char *ours) {
    json_each (row, listed("tools"))
        if (streq(json_get_string(row, "ours"), ours))
            return row->string;
    return NULL;
}

static struct str name_in(const char *rule) {
    return str_trim((struct str){rule, strcspn(rule, "(")});
}

static const cJSON *row_of(const char *rule) {
    AUTO_FREE char *name = str_dup(name_in(rule));
    return cJSON_GetObjectItem(listed("tools"), name); /* in any letter case */
}

bool claude_add_tools(struct strings *names, const char *rule, bool widely) {
    const cJSON *row = row_of(rule);
    AUTO_FREE char *name = str_dup(name_in(rule));
    strings_add(names, row ? json_get_string(row, "ours") : name);
    json_each (other, widely ? json_get(row, "also") : NULL)
        strings_add(names, other->valuestring);
    bool of_server = text_starts(name, "mcp__");
    if (of_server && !strstr(name + strlen("mcp__"), "__"))
        strings_addf(names, "%s__*", name);
    return row || of_server || strchr(name, '*');
}

/* People close these to save tokens or to stop edits by hand. Builds must still read and write them. */
static bool is_generated(struct str path) {
    str_each (part, path, '/')
        if (json_has_match(listed("generated"), path_format("%.*s", STR_ARGS(part)).text, 0))
            return true;
    return false;
}

/* As in .gitignore, a single name is found at any depth. It is also given as it stands, which follows a link
 * of that name. */
static void add_path_rules(struct strings *ours, const char *kind, struct str path, const char *anchor,
                           bool widely) {
    bool absolute = str_starts(path, "//"), anchored = str_skip(&path, "/");
    str_skip(&path, "./");
    path.len -= str_ends(path, "/**") ? 3 : str_ends(path, "/");
    if (widely && is_generated(path))
        kind = streq(kind, "read:") ? "tool-read:" : "tool-write:";
    bool outside = anchored && !absolute && anchor;
    if (!path.len || str_is(path, "**"))
        path = str_of(absolute ? "/" : ".");
    strings_addf(ours, "%s%s%s%.*s", kind, outside ? anchor : "", outside ? "/" : "", STR_ARGS(path));
    if (widely && !anchored && !str_count(path, '/') && !str_is(path, ".") && !str_is(path, "~"))
        strings_addf(ours, "%s**/%.*s", kind, STR_ARGS(path));
}

/* `Tool(parameter:value)`, which is about arguments that our tools name otherwise. */
static bool is_about_parameter(struct str specifier) {
    size_t len = strspn(specifier.data, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    return len && specifier.data[len] == ':' && specifier.data[len + 1] != '*';
}

bool claude_add_rules(struct strings *ours, const char *rule, const char *anchor, bool widely) {
    const char *open = strchr(rule, '(');
    struct str inner = str_trim(str_of(open ? open + 1 : "*)"));
    if (!str_ends(inner, ")"))
        return false;
    inner = str_trim(str_upto(inner, inner.len - 1));
    if (!inner.len || str_is(inner, "*")) {
        claude_add_tools(ours, rule, widely);
        return true;
    }
    const char *kind = json_get_string(row_of(rule), "rule");
    if (streq(kind, "fetch:") ? !str_skip(&inner, "domain:")
                              : !kind || (is_about_parameter(inner) && !streq(kind, "skill:")))
        return false;
    if (streq(kind, "read:") || streq(kind, "write:"))
        add_path_rules(ours, kind, inner, anchor, widely);
    else if (streq(kind, "Bash("))
        strings_addf(ours, "Bash(%.*s)", STR_ARGS(inner));
    else if (streq(kind, "fetch:"))
        strings_addf(ours, "fetch:%.*s", STR_ARGS(str_without_end(inner, ".")));
    else
        strings_addf(ours, "%s%.*s", kind, (int)strcspn(inner.data, " )"), inner.data);
    return true;
}

/* Settings */

static void remark(const struct remarks *remarks, struct strings *list, const char *subject,
                   const char *words) {
    struct buf line = {0};
    buf_addf(&line, "%s: `", remarks->path);
    utf8_add_excerpt(&line, str_of(subject), 100);
    buf_addf(&line, "` %s", words);
    strings_take(list, buf_detach(&line));
}

static void add_restriction(struct strings *list, struct strings *asks, const cJSON *rule, const char *anchor,
                            const struct remarks *remarks) {
    AUTO_BUF(typed); /* a rule pasted from a page may have no-break spaces */
    buf_add_replacing(&typed, str_of(cJSON_IsString(rule) ? rule->valuestring : "*("), "\u00A0", str_of(" "));
    const char *text = buf_cstr(&typed);
    AUTO_STRINGS(names);
    if (strstr(text, UTF8_REPLACEMENT)) { /* for a NUL or a broken character */
        strings_add(asks, "*");
        remark(remarks, remarks->warnings, text, "is not understood, so every call asks first");
    } else if (!claude_add_tools(&names, text, true)) {
        bool is_slip = strchr(text, '(') && !strstr(text, "Notebook") && !strstr(text, "PowerShell");
        remark(remarks, is_slip ? remarks->warnings : remarks->notes, text,
               "is about a tool that this agent does not have");
        claude_add_rules(list, text, anchor, true);
    } else if (!claude_add_rules(list, text, anchor, true)) {
        claude_add_tools(asks, text, true);
        remark(remarks, remarks->warnings, text, "is not understood, so every use of that tool asks first");
    }
}

/* Only for what a sandboxed command could do: the guard reads `Bash(…)` and `edit:` in that way. */
static void add_grant(struct strings *allow, const char *rule, const char *anchor,
                      const struct remarks *remarks) {
    AUTO_STRINGS(ours);
    if (row_of(rule))
        claude_add_rules(&ours, rule, anchor, false);
    struct str first = str_of(ours.len ? *ours.items : NULL);
    if (str_is(first, "bash") || str_starts(first, "Bash("))
        strings_add(allow, str_is(first, "bash") ? "Bash(*)" : first.data);
    else if (str_is(first, "edit") || str_is(first, "write"))
        strings_add(allow, "edit:.");
    else if (str_skip(&first, "write:"))
        strings_addf(allow, "edit:%s", first.data);
    else
        remark(remarks, remarks->notes, rule,
               "allows nothing here: it is not needed, or is wider than the sandbox");
}

static void note_unused(const cJSON *object, const char *used, const struct remarks *remarks) {
    json_each (member, cJSON_IsObject(object) ? object : NULL)
        if (!is_one_of(member->string, used))
            remark(remarks, remarks->notes, member->string, "is not used");
}

/* One rule may stand in place of a list. */
static const cJSON *first_rule(const cJSON *list) {
    return cJSON_IsArray(list) || cJSON_IsNull(list) ? json_first(list) : list;
}

cJSON *claude_settings(const cJSON *file, const char *anchor, const struct remarks *remarks) {
    AUTO(strings_release) struct strings allow = {0}, ask = {0}, deny = {0};
    const cJSON *permissions = json_get(file, "permissions");
    if (!file)
        strings_add(&ask, "*");
    for (size_t i = 0; i < 2; i++) {
        const cJSON *list = cJSON_GetObjectItem(permissions, i ? "ask" : "deny");
        for (const cJSON *rule = first_rule(list); rule; rule = rule == list ? NULL : rule->next)
            add_restriction(i ? &ask : &deny, &ask, rule, anchor, remarks);
        json_each (path, json_at(file, "sandbox", "filesystem", i ? "denyWrite" : "denyRead"))
            if (cJSON_IsString(path))
                strings_addf(&deny, "%s:%s", i ? "write" : "read", path->valuestring);
    }
    json_each (rule, json_get(permissions, "allow"))
        if (cJSON_IsString(rule))
            add_grant(&allow, rule->valuestring, anchor, remarks);
    json_each (server, json_get(file, "disabledMcpjsonServers"))
        if (cJSON_IsString(server))
            strings_addf(&deny, "server:%s", server->valuestring);
    note_unused(file, "$schema permissions hooks disableAllHooks disabledMcpjsonServers", remarks);
    note_unused(permissions, "allow ask deny", remarks);
    return json_object("allow", allow.len ? json_strings(&allow) : NULL, "ask",
                       ask.len ? json_strings(&ask) : NULL, "deny", deny.len ? json_strings(&deny) : NULL,
                       "hooks", json_copy(json_get(file, "hooks")), "disableAllHooks",
                       json_flag(json_get_bool(file, "disableAllHooks")));
}

/* Hooks */

static cJSON *command_of(const cJSON *handler) {
    const char *type = json_get_string(handler, "type"), *command = json_get_string(handler, "command");
    if (!command || (type && !streq(type, "command")))
        return NULL;
    if (!json_get(handler, "args"))
        return json_string(command);
    AUTO_BUF(line);
    buf_add_quoted(&line, command);
    json_each (arg, json_get(handler, "args")) {
        buf_addc(&line, ' ');
        buf_add_quoted(&line, str_of(cJSON_GetStringValue(arg)).data);
    }
    buf_replace(&line, "${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'");
    return json_take_text(&line);
}

static void add_group(cJSON *flat, const char *event, const cJSON *group, bool sandboxed,
                      const struct remarks *remarks) {
    if (!cJSON_IsArray(json_get(group, "hooks")))
        remark(remarks, remarks->warnings, event, "has an entry without a list `hooks`, which is left out");
    json_each (handler, json_get(group, "hooks")) {
        cJSON *command = command_of(handler);
        if (!command)
            remark(remarks, remarks->warnings, event,
                   streq(event, "PreToolUse")
                       ? "has a hook that is no command; the calls that it guards ask first"
                       : "has a hook that is no command, and does not run");
        if (command || streq(event, "PreToolUse"))
            json_push(flat, json_object("event", json_string(event), "matcher",
                                        json_string(json_get_string(group, "matcher")), "if",
                                        json_string(json_get_string(handler, "if")), "command", command,
                                        "timeout", json_copy(json_get(handler, "timeout")), "sandboxed",
                                        json_flag(sandboxed)));
    }
}

cJSON *claude_hooks(const cJSON *hooks, bool sandboxed, const struct remarks *remarks) {
    cJSON *flat = cJSON_CreateArray();
    if (hooks && !cJSON_IsObject(hooks) && !cJSON_IsNull(hooks))
        remark(remarks, remarks->warnings, "hooks", "must be an object, and is left out");
    json_each (groups, cJSON_IsObject(hooks) ? hooks : NULL) {
        const cJSON *event = json_first(listed("events"));
        while (event && !str_is_nocase(str_of(groups->string), event->valuestring))
            event = event->next;
        if (!event)
            remark(remarks, remarks->notes, groups->string, "is no event here, so its hooks do not run");
        else if (!cJSON_IsArray(groups))
            add_group(flat, event->valuestring, groups, sandboxed, remarks);
        else
            json_each (group, groups)
                add_group(flat, event->valuestring, group, sandboxed, remarks);
    }
    return flat;
}
