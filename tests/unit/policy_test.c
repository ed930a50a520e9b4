#include "scratch.h"

#include "guard/places.h"
#include "guard/scrub.h"
#include "guard/secrets.h"

/* `expected` has a letter for each mode from read-only to full: y to allow, ? to ask, n to refuse. */
static void expect(struct action action, const char *expected) {
    char found[5] = {0};
    for (guard.mode = MODE_READ_ONLY; guard.mode <= MODE_FULL; guard.mode++) {
        AUTO(verdict_release) struct verdict verdict;
        policy_decide(&guard, &action, &verdict);
        found[guard.mode] = "y?n"[verdict.decision];
        assert_int_equal(verdict.reason.len == 0, verdict.decision == DECISION_ALLOW);
        if (action.effect == EFFECT_READ)
            assert_int_equal(policy_may_read(&guard, action.target), verdict.decision == DECISION_ALLOW);
    }
    guard.mode = MODE_AUTO;
    if (!streq(found, expected))
        fail_msg("%s %s: %s, not %s", action.tool, action.target, found, expected);
}

static void expect_file(const char *path, const char *to_read, const char *to_write) {
    AUTO_FREE char *target = path_resolve(NULL, path);
    expect((struct action){.effect = EFFECT_READ, .tool = "read", .target = target}, to_read);
    expect((struct action){.effect = EFFECT_WRITE, .tool = "write", .target = target}, to_write);
}

#define FREE "yyyy"
#define EDIT "n?yy"
#define CONSENT "n??y"
#define GRANTED "nyyy"
#define DENIED "nnnn"

static void follows_the_table_of_modes(void **state) {
    expect((struct action){EFFECT_NONE, "bash_output", .target = ""}, FREE);
    expect_file("src/main.c", FREE, EDIT);
    expect((struct action){EFFECT_RUN, "bash", .target = "make"}, "y?yy");
    expect((struct action){EFFECT_RUN, "bash", "make", .access = ACCESS_NETWORK}, CONSENT);
    expect((struct action){EFFECT_RUN, "bash", "make", .access = ACCESS_HOST}, CONSENT);
    expect((struct action){EFFECT_RUN, "bash", .target = "git clean -f"}, CONSENT);
    expect((struct action){EFFECT_FETCH, "fetch", .target = "docs.test"}, CONSENT);
    expect((struct action){EFFECT_EXTERNAL, "mcp_a_b", .target = "{}"}, CONSENT);
    expect((struct action){EFFECT_EXTERNAL, "mcp_a_b", "{}", .read_only = true}, FREE);
}

static void no_rule_lifts_a_caution(void **state) {
    use_settings("{\"allow\": [\"host:make\"]}");
    expect((struct action){EFFECT_RUN, "bash", "make", .caution = "it removes much"}, CONSENT);
}

static void secrets_and_the_rest_of_home_ask(void **state) {
    static const char *const closed[] = {
        ".env",
        "web/.env.local",
        ".ENV",
        "certs/server.key",
        "id_ed25519",
        "~/.ssh/config",
        "~/.bashrc",
        "~/other/main.c",
        "~/project-2/a",
        "../a",
        "~/.cargo/credentials.toml",
        USER_SETTINGS,
        "~/.local/state/nvim-agent/tokens/a.json",
        "/proc/self/environ",
        "/dev/zero",
        "/tmp/a",
        "/run/a",
        "to-key",
        "to-home/notes",
        "config/live",
    };
    put("~/.cargo/config.toml", "");
    put("config/live", "");
    put_link("to-key", "~/.ssh/id_rsa");
    put_link("to-home", "~");
    put_link(".env.production", "config/live");
    reload();
    for (size_t i = 0; i < COUNT(closed); i++)
        expect_file(closed[i], CONSENT, CONSENT);
    expect_file(".env.example", FREE, EDIT);
    expect_file("src/environment.c", FREE, EDIT);
    expect_file("/usr/include/stdio.h", FREE, CONSENT);
    expect_file("~/.cargo/registry/a.rs", FREE, CONSENT);
}

static void what_the_host_runs_is_protected(void **state) {
    static const char *const protected[] = {
        ".git/hooks/pre-commit", ".git/config",   "sub/.git", ".nvim.lua", "sub/.exrc", ".mcp.json",
        ".agent/settings.json",  "tools/hooks/a", "team.ini"};
    put(".git/config", "[core]\n\thooksPath = tools/hooks\n[include]\n\tpath = ../team.ini\n");
    put(".git/HEAD", "ref: refs/heads/main\n");
    put_link(".vscode", "~/private");
    use_settings("{\"allow\": [\"write:.\"]}");
    for (size_t i = 0; i < COUNT(protected); i++)
        expect_file(protected[i], FREE, CONSENT);
    expect_file(".gitignore", FREE, GRANTED);
    vec_each (path, &places_exceptions(guard.places)->protected)
        assert_true(path_within(*path, guard.root));
}

static void toolchains_skills_and_spilled_output_are_readable(void **state) {
    put("~/opt/zig/bin/zig", "");
    put("~/opt/zig/lib/std.zig", "");
    put("~/.local/bin/tool", "");
    put("~/.local/share/mail/inbox", "");
    put("~/.config/nvim-agent/skills/a/SKILL.md", "");
    put("~/private/diary", "");
    put_link("bin", "~/private");
    const char *home = path_home();
    AUTO_FREE char *path = xformat("%s/opt/zig/bin:%s/.local/bin/:%s:%s/bin:.", home, home, home, guard.root);
    AUTO_FREE char *spill = path_resolve(NULL, "~/.local/state/nvim-agent/store/1/output");
    setenv("PATH", path, 1);
    reload();
    guard.readable = spill;
    expect_file("~/opt/zig/lib/std.zig", FREE, CONSENT);
    expect_file("~/.local/bin/tool", FREE, CONSENT);
    expect_file("~/.config/nvim-agent/skills/a/SKILL.md", FREE, CONSENT);
    expect_file("~/.local/state/nvim-agent/store/1/output/1.txt", FREE, CONSENT);
    expect_file("~/.local/state/nvim-agent/store/1/audit.jsonl", CONSENT, CONSENT);
    expect_file("~/.local/share/mail/inbox", CONSENT, CONSENT);
    expect_file("~/private/diary", CONSENT, CONSENT);
}

static void a_project_of_the_whole_home_folder_asks(void **state) {
    assert_int_equal(chdir(path_home()), 0);
    reload();
    expect_file("~/notes", CONSENT, CONSENT);
    expect((struct action){EFFECT_RUN, "bash", .target = "ls"}, CONSENT);
}

static void settings_open_and_close_folders(void **state) {
    put("~/sdk2/a", "");
    put("~/.local/lib/a", "");
    put_link("out", "~/private");
    use_settings("{\"allow\": [\"read:~/docs\", \"write:~/notes/\", \"read:.env.test\", \"write:out\"],"
                 " \"deny\": [\"read:customers\", \"write:vendor\"],"
                 " \"sandbox\": {\"allow_write\": [\"../lib\", \"out\"], \"allow_read\": [\"~/sdk2\"],"
                 " \"deny_read\": [\"data\", \"~/.local\"]}}");
    expect_file("~/docs/a", FREE, CONSENT);
    expect_file("~/docs/.env", CONSENT, CONSENT);
    expect_file("~/notes/a", FREE, GRANTED);
    expect_file(".env.test", FREE, CONSENT);
    expect_file("customers/a", DENIED, DENIED);
    expect_file("vendor/a", FREE, DENIED);
    expect_file("~/lib/a", FREE, EDIT);
    expect_file("~/sdk2/a", FREE, CONSENT);
    expect_file("data/a", CONSENT, CONSENT);
    expect_file("~/.local/lib/a", CONSENT, CONSENT);
    expect_file("out/a", CONSENT, CONSENT);
}

static void rules_name_hosts_and_tools(void **state) {
    use_settings("{\"allow\": [\"fetch:docs.test\", \"fetch:*.wiki.test\", \"mcp_a_*\"],"
                 " \"deny\": [\"fetch:bad.wiki.test\", \"mcp_a_drop\"]}");
    expect((struct action){EFFECT_FETCH, "fetch", .target = "Docs.Test."}, GRANTED);
    expect((struct action){EFFECT_FETCH, "fetch", .target = "en.wiki.test"}, GRANTED);
    expect((struct action){EFFECT_FETCH, "fetch", .target = "docs.test.other.test"}, CONSENT);
    expect((struct action){EFFECT_FETCH, "fetch", .target = "mydocs.test"}, CONSENT);
    expect((struct action){EFFECT_FETCH, "fetch", .target = "bad.wiki.test."}, DENIED);
    expect((struct action){EFFECT_EXTERNAL, "mcp_a_add", .target = "{}"}, GRANTED);
    expect((struct action){EFFECT_EXTERNAL, "mcp_ab_add", .target = "{}"}, CONSENT);
    expect((struct action){EFFECT_EXTERNAL, "mcp_a_drop", "{}", .read_only = true}, DENIED);
}

static void expect_offer(enum effect effect, const char *path, const char *offered) {
    AUTO_FREE char *target = path_resolve(NULL, path);
    AUTO(verdict_release) struct verdict verdict;
    policy_decide(&guard, &(struct action){effect, "tool", .target = target}, &verdict);
    assert_int_equal(verdict.rules.len, offered != NULL);
    AUTO_FREE char *resolved = offered ? path_resolve(NULL, offered) : NULL;
    if (offered)
        assert_string_equal(strchr(verdict.rules.items[0], ':') + 1, resolved);
}

static void always_never_offers_home_or_the_guard_itself(void **state) {
    expect_offer(EFFECT_READ, "~/other/a.c", "~/other");
    expect_offer(EFFECT_READ, "~/a.c", "~/a.c");
    expect_offer(EFFECT_READ, ".env", ".env");
    expect_offer(EFFECT_READ, "~", NULL);
    expect_offer(EFFECT_READ, "~/.ssh/id_rsa", NULL);
    expect_offer(EFFECT_WRITE, USER_SETTINGS, NULL);
    expect_offer(EFFECT_WRITE, ".git/config", NULL);
}

static void known_values_are_scrubbed(void **state) {
    setenv("SOME_API_KEY", "made-up-key-1", 1);
    setenv("LONGER_TOKEN", "made-up-key-1-and-more", 1);
    setenv("WORK", "namedbysettings", 1);
    setenv("FOR_HEADER", "made-up-header-2", 1);
    setenv("SIGNING_KEY", "/etc/app/signing", 1);
    put("~/.local/state/nvim-agent/tokens/a.json",
        "{\"access_token\": \"made-up-token-3\", \"client_id\": \"public-id-4\"}");
    put(".env", "export DB_PASSWORD='made up 5' # note\r\nOTHER=0123456789abcdef0123 # note\r\n"
                "URL=postgres://app:madeup66@db/app\nPG_PASSWORD=postgres\nMODEL=some-model-4-5-20250929\n");
    put(".env.example", "API_KEY=your-key-goes-here-1\n");
    use_settings("{\"providers\": {\"w\": {\"api_key_env\": \"WORK\", \"headers\": {\"Authorization\": "
                 "\"Bearer ${FOR_HEADER}\"}}}}");
    secrets_remember("printed-by-a-command");
    const char *kept = "/etc/app/signing public-id-4 postgres some-model-4-5-20250929 your-key-goes-here-1";
    AUTO_BUF(text);
    buf_addf(&text,
             "made-up-key-1 made-up-key-1-and-more namedbysettings made-up-header-2 made-up-token-3 "
             "made up 5 0123456789abcdef0123 madeup66 printed-by-a-command %s",
             kept);
    scrub(&guard, &text);
    struct str rest = buf_str(&text);
    for (int i = 0; i < 9; i++)
        assert_true(str_skip(&rest, "[secret] "));
    assert_string_equal(rest.data, kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(follows_the_table_of_modes),
        scratch_test(no_rule_lifts_a_caution),
        scratch_test(secrets_and_the_rest_of_home_ask),
        scratch_test(what_the_host_runs_is_protected),
        scratch_test(toolchains_skills_and_spilled_output_are_readable),
        scratch_test(a_project_of_the_whole_home_folder_asks),
        scratch_test(settings_open_and_close_folders),
        scratch_test(rules_name_hosts_and_tools),
        scratch_test(always_never_offers_home_or_the_guard_itself),
        scratch_test(known_values_are_scrubbed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
