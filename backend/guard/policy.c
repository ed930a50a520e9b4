#include "guard/policy.h"

#include "base/file.h"
#include "base/path.h"
#include "guard/command_line.h"
#include "guard/places.h"
#include "guard/rules.h"
#include "guard/secrets.h"
#include "io/http_url.h"

/* The columns of the table of modes. */
enum need {
    NEED_NOTHING,
    NEED_EDIT,    /* of the project */
    NEED_SANDBOX, /* a command inside it */
    NEED_CONSENT,
    NEED_SERVICE, /* one that the user set up */
};

static const struct {
    const char *name;
    enum decision by_need[5];
} modes[] = {
    [MODE_READ_ONLY] = {"read-only",
                        {DECISION_ALLOW, DECISION_REFUSE, DECISION_ALLOW, DECISION_REFUSE, DECISION_REFUSE}},
    [MODE_ASK] = {"ask", {DECISION_ALLOW, DECISION_ASK, DECISION_ASK, DECISION_ASK, DECISION_ASK}},
    [MODE_AUTO] = {"auto", {DECISION_ALLOW, DECISION_ALLOW, DECISION_ALLOW, DECISION_ASK, DECISION_ALLOW}},
    [MODE_FULL] = {"full", {DECISION_ALLOW, DECISION_ALLOW, DECISION_ALLOW, DECISION_ALLOW, DECISION_ALLOW}},
};

/* What is known of an action before the mode is applied. */
struct finding {
    enum need need;
    const char *denied_by, *asked_by;
    const char *barred; /* why no mode or rule lets it happen */
    bool granted;       /* by `allow` rules */
    struct verdict *verdict;
};

const char *approval_mode_name(enum approval_mode mode) {
    return modes[mode].name;
}

bool approval_mode_parse(const char *name, enum approval_mode *mode, struct error *err) {
    for (size_t i = 0; i < COUNT(modes); i++) {
        if (str_is_nocase(str_of(name), modes[i].name)) {
            *mode = (enum approval_mode)i;
            return true;
        }
    }
    return error_set(err, ERROR_SETUP, "unknown approval mode \"%s\": use read-only, ask, auto or full",
                     name ? name : "");
}

void action_release(struct action *action) {
    char **owned[] = {&action->alias,   &action->target, &action->secret, &action->no_sandbox,
                      &action->caution, &action->url,    &action->scope};
    for (size_t i = 0; i < COUNT(owned); i++)
        string_replace(owned[i], NULL);
}

void verdict_release(struct verdict *verdict) {
    buf_release(&verdict->reason);
    strings_release(&verdict->rules);
}

static const cJSON *rules(const struct guard *guard, const char *list) {
    return json_get(guard->settings->values, list);
}

static enum decision by_mode(const struct guard *guard, const struct finding *finding) {
    return modes[guard->mode].by_need[finding->need];
}

static void need_consent(struct finding *finding, const char *why) {
    struct buf *reason = &finding->verdict->reason;
    finding->need = NEED_CONSENT;
    if (!strstr(buf_cstr(reason), why))
        buf_addf(reason, "%s%s", reason->len ? "; " : "", why);
}

/* Offers a rule, unless the name would be read as a wildcard or is not a name at all. */
static void offer_name(struct finding *finding, const char *prefix, const char *name) {
    if (name && *name && !strpbrk(name, "*?[/ \n"))
        strings_addf(&finding->verdict->rules, "%s%s", prefix, name);
}

/* Files. */

static bool is_open(const struct guard *guard, const char *path) {
    const struct places *places = guard->places;
    return places_find(&places->writable, path) || places_find(&places_exceptions(places)->readable, path) ||
           (guard->readable && path_within(path, guard->readable)) ||
           (guard->dropped && strings_has(guard->dropped, path)) ||
           !(places_find(&places->hidden, path) || places_find(&places->live, path));
}

/* A rule for a folder leaves out the secrets and protected files in it: those need a rule of their own. */
static bool grants_path(const struct guard *guard, const char *rule, const char *path, bool writes) {
    AUTO_FREE char *folder = places_rule_path(guard->root, rule, "write:");
    if (!folder && !writes)
        folder = places_rule_path(guard->root, rule, "read:");
    return folder && path_within(path, folder) &&
           (secrets_is_path(guard, folder) || !secrets_is_place(guard, path)) &&
           (!writes || places_is_protected(guard, folder) || !places_is_protected(guard, path));
}

static void examine_path(const struct guard *guard, const char *path, bool writes, struct finding *finding) {
    const struct places *places = guard->places;
    finding->need = writes ? NEED_EDIT : NEED_NOTHING;
    if (secrets_is_place(guard, path))
        need_consent(finding, "it may hold secrets");
    else if (writes ? places_find(&places->writable, path) != NULL : is_open(guard, path))
        ;
    else if (places->too_broad && path_within(path, guard->root))
        need_consent(finding, "the project is the whole home folder, or more");
    else if (places_find(&places->live, path))
        need_consent(finding, "it is outside the project, on the host (commands have their own /tmp)");
    else
        need_consent(finding, "it is outside the project");
    if (writes && places_is_protected(guard, path))
        need_consent(finding, "programs outside the sandbox run or obey it");
    if (writes && streq(path, guard->session))
        finding->barred = "it is a session in which a turn is running";

    json_each (rule, finding->need == NEED_NOTHING ? NULL : rules(guard, "allow"))
        finding->granted |= grants_path(guard, rule->valuestring, path, writes);
    if (finding->need == NEED_EDIT)
        finding->granted |= rules_find_covering(guard->root, rules(guard, "allow"), "edit:", path) != NULL;
    if (finding->granted && !writes) /* so that it holds in read-only mode too */
        finding->need = NEED_NOTHING;
}

/* Offers the project, else the file's folder, else the file; never all of home, or what guards the user. */
static void offer_path(const struct guard *guard, const char *path, bool writes, struct finding *finding) {
    const struct places *places = guard->places;
    bool secret = secrets_is_place(guard, path);
    if (secret ? writes || !path_within(path, guard->root) : writes && places_is_protected(guard, path))
        return;
    AUTO_FREE char *folder = file_is_folder(path) ? xstrdup(path) : path_parent(path);
    const char *offered = secret || places_covers_closed(places, folder) ? path : folder;
    if (finding->need == NEED_EDIT && path_within(path, guard->root))
        offered = guard->root;
    if (!places_covers_closed(places, offered))
        strings_addf(&finding->verdict->rules, "%s:%s", writes ? "write" : "read", offered);
}

/* Commands. */

static void examine_command(const struct guard *guard, const struct action *action, struct finding *finding) {
    AUTO(command_line_release) struct command_line line;
    enum access access = action->no_sandbox ? ACCESS_HOST : action->access;
    command_line_init(&line, guard, action->target, access);
    finding->need = NEED_SANDBOX;
    if (action->no_sandbox)
        need_consent(finding, action->no_sandbox);
    else if (access == ACCESS_NETWORK)
        need_consent(finding, "it would reach any host, and this machine's own ports");
    else if (access == ACCESS_HOST)
        need_consent(finding, "it would run outside the sandbox, with all your rights");
    if (guard->places->too_broad)
        need_consent(finding, "the project is the whole home folder, or more");
    /* In the sandbox, what runs beside a risky command needs no rule, as it would not have asked alone. */
    bool every_part = by_mode(guard, finding) != DECISION_ALLOW;
    bool futile = false; /* so a rule for it would be of no use */
    vec_each (risk, &line.risks) {
        AUTO_FREE char *why = xformat("%s`%s` %s", risk->command ? "" : "it is hard to read, and ",
                                      risk->pattern, json_get_string(risk->kind, "reason"));
        need_consent(finding, why);
        futile |= action->access == ACCESS_SANDBOX && json_get_bool(risk->kind, "remote");
    }
    if (futile && by_mode(guard, finding) == DECISION_ASK)
        need_consent(finding, "in the sandbox it has none of your logins");
    if (by_mode(guard, finding) != DECISION_ASK)
        return;
    finding->granted = command_line_allowed(&line, rules(guard, "allow"), every_part);
    if (!finding->granted && !futile)
        command_line_suggest(&line, rules(guard, "allow"), every_part, &finding->verdict->rules);
}

/* It comes on top of whatever the command itself needs. */
static void examine_secret(const struct guard *guard, const char *path, struct finding *finding) {
    AUTO_STRINGS(granted);
    secrets_add_granted(guard, &granted);
    if (places_find(&granted, path))
        return;
    if (secrets_is_denied(guard, path) || file_is_folder(path))
        finding->barred = "`secret` must be a file that the settings do not deny";
    struct strings *offered = &finding->verdict->rules;
    bool settled = finding->granted || by_mode(guard, finding) == DECISION_ALLOW;
    if (settled || offered->len)
        strings_addf(offered, "secret:%s", path_relative(path, guard->root));
    AUTO_FREE char *why =
        xformat("sandboxed commands would read %s, which may hold secrets", path_relative(path, guard->root));
    need_consent(finding, why);
    finding->granted = false;
}

static bool has_rule(const cJSON *list, const char *prefix, const char *name) {
    json_each (rule, list) {
        struct str rest = str_of(rule->valuestring);
        if (str_skip(&rest, prefix) && str_is_nocase(rest, name))
            return true;
    }
    return false;
}

/* A rule must spell out a private address: one for many hosts was written with the internet in mind. */
static void examine_host(const struct guard *guard, const struct action *action, struct finding *finding) {
    AUTO_FREE char *host = str_dup(str_without_end(str_of(action->target), "."));
    bool is_private = url_is_private(action->url);
    AUTO_FREE char *why =
        xformat("it would reach %s, %s", host, is_private ? "a private address" : "on the network");
    need_consent(finding, why);
    finding->granted = is_private ? has_rule(rules(guard, "allow"), "fetch:", host)
                                  : rules_find_name(rules(guard, "allow"), "fetch:", host) ||
                                        rules_find_name(rules(guard, "allow"), "", action->tool);
    offer_name(finding, "fetch:", host);
}

static bool is_spelled(const struct guard *guard, const struct action *action, const char *name) {
    AUTO_FREE char *rule = xformat("net:%s", name);
    return has_rule(rules(guard, "allow"), "net:", name) || strings_has(action->granted, rule);
}

/* A name that leads to a private address needs a rule with its port, since whoever owns the name could point
 * it anywhere. */
static void examine_connection(const struct guard *guard, const struct action *action,
                               struct finding *finding) {
    const struct destination *to = action->to;
    const cJSON *allow = rules(guard, "allow");
    AUTO_FREE char *place = xformat("%s:%d", to->host, to->port);
    AUTO_FREE char *url = xformat("http://%s", place);
    bool spelled = is_spelled(guard, action, to->host), by_name = !to->is_private || hosts_is_usual(to);
    finding->need = NEED_CONSENT;
    finding->granted =
        is_spelled(guard, action, place) || (spelled && (by_name || url_is_private(url))) ||
        (by_name && (rules_find_name(allow, "net:", to->host) || rules_find_name(allow, "net:", place)));
    if (finding->granted)
        return;
    struct strings *offered = &finding->verdict->rules;
    const char *registry = hosts_add_registry(offered, to);
    if (!registry)
        strings_addf(offered, "net:%s", by_name ? to->host : place);
    if (guard->mode == MODE_FULL && !by_name && !registry) /* any script that a build runs could ask */
        finding->barred = "even in full mode, a private address needs net:HOST:PORT under `allow`";
    buf_addf(&finding->verdict->reason, "it would connect to %s%s%s%s", to->port == 443 ? to->host : place,
             by_name ? "" : ", a private address", registry ? "; a yes covers the hosts of " : "",
             registry ? registry : "");
}

static void examine(const struct guard *guard, const struct action *action, struct finding *finding) {
    switch (action->effect) {
    case EFFECT_NONE:
        break;
    case EFFECT_READ:
    case EFFECT_WRITE: {
        AUTO_FREE char *path = aliases_resolve(&guard->places->aliases, action->target);
        examine_path(guard, path, action->effect == EFFECT_WRITE, finding);
        if (by_mode(guard, finding) == DECISION_ASK)
            offer_path(guard, path, action->effect == EFFECT_WRITE, finding);
        break;
    }
    case EFFECT_RUN:
        examine_command(guard, action, finding);
        if (action->secret)
            examine_secret(guard, action->secret, finding);
        break;
    case EFFECT_FETCH:
        examine_host(guard, action, finding);
        break;
    case EFFECT_CONNECT:
        examine_connection(guard, action, finding);
        break;
    case EFFECT_SEARCH:
    case EFFECT_EXTERNAL:
        if (action->effect == EFFECT_SEARCH)
            finding->need = NEED_SERVICE;
        else if (!action->read_only)
            need_consent(finding, "the tool works outside the sandbox, and may change things");
        finding->granted = rules_find_name(rules(guard, "allow"), "", action->tool) ||
                           rules_find_name(rules(guard, "allow"), "", action->alias);
        offer_name(finding, "", action->tool);
        break;
    }
}

/* Whether the action is of a kind that `only` has rules for, and fits none of them. */
static bool is_outside(const struct guard *guard, const cJSON *only, const struct action *action) {
    static const char *const kinds[EFFECT_EXTERNAL + 1] = {[EFFECT_READ] = "read:",
                                                           [EFFECT_WRITE] = "write:",
                                                           [EFFECT_RUN] = "Bash(",
                                                           [EFFECT_FETCH] = "fetch:"};
    AUTO_JSON cJSON *own = cJSON_CreateArray();
    json_each (rule, kinds[action->effect] ? only : NULL)
        if (text_starts(rule->valuestring, kinds[action->effect]))
            json_push(own, json_copy(rule));
    if (!json_first(own) || action->effect != EFFECT_RUN)
        return json_first(own) && !rules_find(guard, own, action);
    AUTO(command_line_release) struct command_line line;
    command_line_init(&line, guard, action->target, ACCESS_SANDBOX);
    return !command_line_allowed(&line, own, true);
}

/* The sandbox hides these files too, but a command that names one gets a question or a clear refusal. */
static const char *find_with_files(const struct guard *guard, const cJSON *list,
                                   const struct action *action) {
    const char *found = rules_find(guard, list, action);
    return found || action->effect != EFFECT_RUN ? found : rules_find_named_file(guard, list, action);
}

static void examine_restrictions(const struct guard *guard, const struct action *action,
                                 struct finding *finding) {
    finding->denied_by = rules_find(guard, rules(guard, "deny"), action);
    const char *named =
        action->effect == EFFECT_RUN ? rules_find_named_file(guard, rules(guard, "deny"), action) : NULL;
    if (text_starts(named, "tool-"))
        finding->denied_by = named;
    if (action->effect == EFFECT_RUN && action->access == ACCESS_NETWORK &&
        has_rule(rules(guard, "deny"), "net:", "*"))
        finding->denied_by = "net:*";
    finding->asked_by = find_with_files(guard, rules(guard, "ask"), action);
    json_each (limits, guard->limits) {
        const cJSON *tools = action->tool ? json_get(limits, "tools") : NULL;
        if (find_with_files(guard, json_get(limits, "deny"), action) ||
            is_outside(guard, json_get(limits, "only"), action) ||
            (tools && !rules_find_name(tools, "", action->tool) &&
             !rules_find_name(tools, "", action->alias)))
            finding->barred = "the file of this agent or skill does not permit it";
        if (!finding->asked_by)
            finding->asked_by = rules_find(guard, json_get(limits, "ask"), action);
    }
    AUTO_FREE char *answer = action->to ? xformat("net:%s:%d", action->to->host, action->to->port) : NULL;
    if (answer && strings_has(action->granted, answer)) /* one install makes hundreds of connections */
        finding->asked_by = NULL;
}

static enum decision decide(const struct guard *guard, const struct finding *finding) {
    enum decision decision = by_mode(guard, finding);
    if (finding->denied_by || finding->barred || decision == DECISION_REFUSE)
        return DECISION_REFUSE;
    return finding->asked_by || (decision == DECISION_ASK && !finding->granted) ? DECISION_ASK
                                                                                : DECISION_ALLOW;
}

static void explain(const struct guard *guard, const struct finding *finding, struct verdict *verdict) {
    struct buf *reason = &verdict->reason;
    if (verdict->decision == DECISION_ALLOW || finding->denied_by || finding->barred)
        buf_clear(reason);
    if (finding->barred)
        buf_adds(reason, finding->barred);
    else if (finding->denied_by)
        buf_addf(reason, "the settings deny it, by the rule \"%s\"", finding->denied_by);
    else if (finding->asked_by && verdict->decision == DECISION_ASK)
        buf_addf(reason, "%sthe rule \"%s\" says to ask", reason->len ? "; " : "", finding->asked_by);
    else if (verdict->decision == DECISION_REFUSE || (verdict->decision == DECISION_ASK && !reason->len))
        buf_addf(reason, "%sthe approval mode is %s", reason->len ? "; " : "", modes[guard->mode].name);
}

void policy_decide(const struct guard *guard, const struct action *action, struct verdict *verdict) {
    *verdict = (struct verdict){0};
    struct finding finding = {.verdict = verdict};
    if (action->tool || action->effect == EFFECT_WRITE)
        places_exceptions(guard->places); /* for their aliases */
    examine(guard, action, &finding);
    examine_restrictions(guard, action, &finding);
    if (action->caution) {
        need_consent(&finding, action->caution);
        finding.granted = false;
    }
    verdict->decision = decide(guard, &finding);
    verdict->by_rule = finding.asked_by != NULL;
    if (verdict->decision != DECISION_ASK || action->caution || finding.asked_by)
        strings_release(&verdict->rules);
    explain(guard, &finding, verdict);
}

bool policy_may_read(const struct guard *guard, const char *path) {
    AUTO(verdict_release) struct verdict verdict;
    policy_decide(guard, &(struct action){EFFECT_READ, .target = (char *)path}, &verdict);
    return verdict.decision == DECISION_ALLOW;
}
