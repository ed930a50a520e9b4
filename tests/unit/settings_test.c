#include "scratch.h"

#include <signal.h>
#include <sys/wait.h>

/* JSON is written here with ' for ". */
static void put_json(const char *path, const char *json) {
    AUTO_BUF(text);
    buf_add_replacing(&text, str_of(json), "'", str_of("\""));
    put(path, buf_cstr(&text));
}

static void expect_values(const char *expected) {
    reload();
    AUTO_BUF(json);
    AUTO_BUF(text);
    json_write(&json, project->settings.values);
    buf_add_replacing(&text, buf_str(&json), "\"", str_of("'"));
    assert_string_equal(text.data, expected);
}

static void expect_within(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no \"%s\" in: %s", part, text);
}

static void reads_files_as_people_save_them(void **state) {
    expect_values("{}");
    put(USER_SETTINGS, "\xEF\xBB\xBF \r\n");
    expect_values("{}");
    put_json(USER_SETTINGS, "\xEF\xBB\xBF{\r\n\r\n'$schema': 'x', 'Approval': 'Ask',\r\n'model': null}\r\n");
    expect_values("{'approval':'ask'}");
    assert_int_equal(project->settings.warnings.len, 0);
}

static void a_bad_file_fails_closed_and_names_the_line(void **state) {
    static const char *const cases[][2] = {
        {"{\n'model': 'a'\n'effort': 'b'}", "line 3"},
        {"{\n// note\n}", "no comments"},
        {"[]", ":1: the file must hold one object"},
        {"{'model': 'a:\\':',\n'approval': 'full'}",
         ":2: \"approval\" must be \"read-only\", \"ask\" or \"auto\""},
        {"{'deny': [],\n\n'Deny': []}", ":3: \"Deny\" is set twice"},
        {"{'x': [{'y': 1}], 'models': {'a/b': {\n'context': '9'}}}",
         ":2: \"models.a/b.context\" must be a whole"},
        {"{'max_rounds': 1.5}", "must be a whole"},
        {"{'max_cost': 0}", "above 0"},
        {"{'sandbox': true}", "must be an object"},
        {"{'deny': 'bash:rm'}", "must be a list"},
        {"{'deny': ['Bash(rm:*)']}", "has \"Bash(rm:*)\", which must be a tool's name"},
        {"{'allow': ['bash:a && b']}", "leading words of one command"},
        {"{'deny': ['bash:git\u00A0push']}", "no-break"},
        {"{'deny': ['bash:git push\\u0000']}", "without a NUL"},
        {"{'sandbox': {'deny_read': ['a\\ud83d']}}", "broken character"},
        {"{'deny': ['read: a']}", "without spaces"},
        {"{'allow': ['bash']}", "must be narrower"},
        {"{'allow': ['fetch:https://a.test']}", "a host name"},
        {"{'sandbox': {'deny_read': ['*.pem']}}", "without wildcards"},
        {"{'providers': {'a': {'base_url': 'localhost:1'}}}", "starts with http"},
        {"{'providers': {'a': {'api_key_env': 'sk-pasted'}}}", "api_key_env\" must be the name of"},
    };
    struct settings settings;
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_json(".agent/settings.json", cases[i][0]);
        struct error err = {0};
        assert_false(settings_load(&settings, guard.root, &err));
        assert_int_equal(err.kind, ERROR_SETUP);
        assert_null(settings.values);
        expect_within(err.message, "project/.agent/settings.json");
        expect_within(err.message, cases[i][1]);
    }
}

static void an_unknown_key_warns(void **state) {
    put_json(USER_SETTINGS, "{'modle': 'a',\n'sandbox': {'denyRead': []}, 'zzz': 1, 'mcpServers': {}}");
    expect_values("{}");
    assert_int_equal(project->settings.warnings.len, 4);
    expect_within(project->settings.warnings.items[0], ":1: unknown key \"modle\"; did you mean \"model\"?");
    expect_within(project->settings.warnings.items[1],
                  ":2: unknown key \"sandbox.denyRead\"; did you mean \"deny_read\"?");
    assert_true(str_ends(str_of(project->settings.warnings.items[2]), "\"zzz\""));
    expect_within(project->settings.warnings.items[3], "did you mean \"mcp\"?");
}

static void a_project_can_always_restrict(void **state) {
    put_json(USER_SETTINGS, "{'approval': 'ask', 'tools': ['read', 'mcp_*'], 'deny': ['a'], 'max_cost': 2}");
    put_json(".agent/settings.json",
             "{'approval': 'auto', 'tools': ['bash', 'mcp_a'], 'deny': ['b'], 'max_cost': 9}");
    expect_values("{'approval':'ask','tools':['mcp_a'],'deny':['a','b'],'max_cost':2}");
    put_json(".agent/settings.json", "{'approval': 'read-only', 'tools': [], 'deny': [], 'max_cost': 1}");
    expect_values("{'approval':'read-only','tools':[],'deny':['a'],'max_cost':1}");
    assert_null(json_first(project->settings.untrusted));
}

static void the_rest_needs_trust_in_that_very_content(void **state) {
    put_json(".agent/settings.json", "{'allow': ['host:a'], 'sandbox': {'env': ['A'], 'deny_read': ['d']}}");
    put_json(".mcp.json", "{'mcpServers': {'s': {'command': 'c'}}}");
    expect_values("{'sandbox':{'deny_read':['d']}}");
    const cJSON *file = json_first(project->settings.untrusted);
    assert_string_equal(json_get_string(file, "wants"), "mcp.s = {\"command\":\"c\"}");
    assert_string_equal(json_get_string(file->next, "wants"), "allow = [\"host:a\"]\nsandbox.env = [\"A\"]");
    json_each (untrusted, project->settings.untrusted)
        assert_true(settings_trust(guard.root, untrusted, true, NULL));
    expect_values("{'mcp':{'s':{'command':'c','cwd':'.'}},'allow':['host:a'],'sandbox':{'env':['A'],'deny_"
                  "read':['d']}}");
    put_json(".mcp.json", "{'mcpServers': {'s': {'command': 'd'}}}");
    expect_values("{'allow':['host:a'],'sandbox':{'env':['A'],'deny_read':['d']}}");
    assert_int_equal(cJSON_GetArraySize(project->settings.untrusted), 1);
}

static void grants_belong_to_one_project(void **state) {
    assert_true(settings_grant(guard.root, "bash:a", NULL));
    assert_true(settings_grant(guard.root, "bash:a", NULL));
    assert_true(settings_grant("/elsewhere", "bash:b", NULL));
    expect_values("{'allow':['bash:a']}");
}

static void folders_are_relative_to_their_file(void **state) {
    use_settings("{\"folders\": {\"skills\": \"mine\"}}");
    AUTO_FREE char *skills = settings_folder(guard.settings, "skills");
    AUTO_FREE char *sessions = settings_folder(guard.settings, "sessions");
    assert_string_equal(path_relative(skills, path_home()), ".config/nvim-agent/mine");
    assert_string_equal(path_relative(sessions, path_home()), ".local/state/nvim-agent/sessions");
}

static void saving_keeps_the_rest_and_never_resets(void **state) {
    put_json(USER_SETTINGS, "{'Model': 'a', 'effort': 'low'}");
    assert_true(settings_save("model", json_string("b"), NULL));
    expect_values("{'model':'b','effort':'low'}");
    put(USER_SETTINGS, "{broken");
    assert_false(settings_save("model", json_string("c"), NULL));
    AUTO_FREE char *path = path_resolve(NULL, USER_SETTINGS);
    AUTO_BUF(text);
    assert_true(file_read(path, 99, &text, NULL));
    assert_string_equal(text.data, "{broken");
}

static void concurrent_writers_lose_nothing_when_one_is_killed(void **state) {
    pid_t victim = fork();
    while (!victim)
        settings_grant(guard.root, "victim", NULL);
    pid_t writers[10];
    for (size_t i = 0; i < COUNT(writers); i++) {
        if ((writers[i] = fork()))
            continue;
        for (int n = 0; n < 10; n++)
            settings_grant(guard.root, xformat("rule_%zu_%d", i, n), NULL);
        _exit(0);
    }
    for (size_t i = 0; i < COUNT(writers); i++) {
        waitpid(writers[i], NULL, 0);
        if (i == 0)
            kill(victim, SIGKILL);
        reload();
    }
    waitpid(victim, NULL, 0);
    const cJSON *rules = json_get(project->settings.values, "allow");
    assert_int_equal(cJSON_GetArraySize(rules) - json_has_string(rules, "victim"), 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(reads_files_as_people_save_them),
        scratch_test(a_bad_file_fails_closed_and_names_the_line),
        scratch_test(an_unknown_key_warns),
        scratch_test(a_project_can_always_restrict),
        scratch_test(the_rest_needs_trust_in_that_very_content),
        scratch_test(grants_belong_to_one_project),
        scratch_test(folders_are_relative_to_their_file),
        scratch_test(saving_keeps_the_rest_and_never_resets),
        scratch_test(concurrent_writers_lose_nothing_when_one_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
