/* `nvim-agent guard`: the rules in force here, or what they make of one command. */
#include "base/data.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "project/project.h"

enum {
    WIDTH = 100
};

static void print_wrapped(const char *title, const struct strings *items) {
    if (!items->len)
        return;
    printf("%s\n   ", title);
    size_t column = 3;
    vec_each (item, items) {
        if (column > 3 && column + strlen(*item) + 2 > WIDTH) {
            printf("\n   ");
            column = 3;
        }
        printf(" %s%s", *item, item == vec_last(items) ? "\n" : ",");
        column += strlen(*item) + 2;
    }
}

static void print_array(const char *title, const cJSON *array) {
    AUTO_STRINGS(items);
    json_each (item, array)
        strings_add(&items, item->valuestring);
    print_wrapped(title, &items);
}

static void print_risks(void) {
    printf("\nA command asks first, even in the sandbox, if it\n");
    json_each (risk, json_get(data_json("guard-commands.json"), "risks")) {
        AUTO_BUF(title);
        buf_addf(&title, "  %s", json_get_string(risk, "reason"));
        const cJSON *exceptions = json_get(risk, "unless");
        json_each (option, exceptions)
            buf_addf(&title, "%s %s", option == json_first(exceptions) ? ", unless given" : "",
                     option->valuestring);
        buf_addc(&title, ':');
        print_array(title.data, json_get(risk, "commands"));
    }
}

static void print_rules(const struct guard *guard) {
    const struct places *places = guard->places;
    const cJSON *names = data_json("guard-places.json");
    printf("Project: %s\nMode: %s\n", guard->root, approval_mode_name(guard->mode));
    print_array("\nAllowed:", json_get(guard->settings->values, "allow"));
    print_array("  from:", json_get(guard->settings->origins, "allow"));
    print_array("\nDenied:", json_get(guard->settings->values, "deny"));
    print_array("  from:", json_get(guard->settings->origins, "deny"));
    print_array("\nAsking first:", json_get(guard->settings->values, "ask"));
    print_array("  from:", json_get(guard->settings->origins, "ask"));
    json_each (file, guard->settings->untrusted)
        printf("\nNot trusted: %s, which would set\n%s\n", json_get_string(file, "path"),
               json_get_string(file, "wants"));
    print_risks();
    print_wrapped("\nWritable:", &places->writable);
    print_array("  but not what the host runs or obeys, in .git or named:", json_get(names, "protected"));
    print_wrapped("\nHidden:", &places->hidden);
    print_wrapped("  and the host's:", &places->live);
    print_wrapped("  but readable:", &places_exceptions(places)->readable);
    print_wrapped("\nSecret:", &places->secret);
    print_array("  and files named:", json_get(names, "secret_names"));
    print_array("  unless named:", json_get(names, "example_names"));
}

static int print_decision(const struct guard *guard, char *command, enum access access) {
    static const struct {
        const char *word;
        enum exit_code code;
    } outcomes[] = {
        [DECISION_ALLOW] = {"run", EXIT_COMPLETED},
        [DECISION_ASK] = {"ask", EXIT_NEEDS_APPROVAL},
        [DECISION_REFUSE] = {"refuse", EXIT_FAILED},
    };
    AUTO(verdict_release) struct verdict verdict;
    policy_decide(guard,
                  &(struct action){.effect = EFFECT_RUN, .tool = "bash", .target = command, .access = access},
                  &verdict);
    printf("%s%s%s\n", outcomes[verdict.decision].word, verdict.reason.len ? ": " : "",
           buf_cstr(&verdict.reason));
    vec_each (rule, &verdict.rules)
        printf("Always would allow: %s\n", *rule);
    return outcomes[verdict.decision].code;
}

int command_guard(int argc, char **argv) {
    const char *mode = NULL, *access = NULL;
    int words = options_parse(argc, argv, NULL, {"approval", .value = &mode}, {"access", .value = &access});
    if (words < 0 || words > 1 || (access && !is_one_of(access, "network host")))
        return command_usage("guard");

    struct error err = {0};
    AUTO_FREE char *cwd = path_resolve(NULL, ".");
    AUTO_PROJECT *project = project_open(cwd, &err);
    if (!project)
        return command_fail(&err);
    vec_each (warning, &project->settings.warnings)
        fprintf(stderr, "%s\n", *warning);
    struct guard guard = project_guard(project, cwd);
    mode = mode ? mode : json_get_string(project->settings.values, "approval");
    if (mode && !approval_mode_parse(mode, &guard.mode, &err))
        return command_fail(&err);
    if (words)
        return print_decision(&guard, argv[1],
                              !access                 ? ACCESS_SANDBOX
                              : streq(access, "host") ? ACCESS_HOST
                                                      : ACCESS_NETWORK);
    print_rules(&guard);
    return EXIT_COMPLETED;
}
