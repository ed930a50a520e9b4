#include "scratch.h"

#include "project/git_status.h"

#include <stdio.h>
#include <sys/stat.h>

static void wait_until_settled(const char *path) {
    while (!survey_settled_ns(path))
        usleep(5000);
}

static char *secrets_by(struct survey *survey) {
    AUTO(findings_release) struct findings found = {0};
    AUTO_BUF(list);
    survey_update(survey, project->sought, &(struct strings){0}, &found);
    vec_each (path, &found.secrets)
        buf_addf(&list, "%s ", path_relative(*path, guard.root));
    return buf_detach(&list);
}

static void assert_secrets(const char *expected) {
    AUTO_FREE char *found = secrets_by(project->survey);
    assert_string_equal(found, expected);
}

static int64_t changed_ns(const char *path) {
    struct stat info;
    assert_int_equal(lstat(path, &info), 0);
    return NANOSECONDS(STAT_TIME(&info, c));
}

static void tells_apart_folders_of_the_same_time(void **state) {
    for (int tries = 0; !tries || (tries < 100 && changed_ns("a/x") != changed_ns("b/x")); tries++) {
        file_remove_tree("a");
        file_remove_tree("b");
        put("a/x/plain", "");
        put("b/x/.env", "PASSWORD=hunter");
    }
    wait_until_settled("b/x");
    assert_secrets("b/x/.env ");
    assert_int_equal(rename("a", "old") | rename("b", "a"), 0);
    assert_secrets("a/x/.env ");
}

static void checks_a_project_that_is_named_like_packages(void **state) {
    put("site-packages/a/plain", "");
    assert_int_equal(chdir("site-packages"), 0);
    reload();
    wait_until_settled("a");
    assert_secrets("");
    put("a/.env", "PASSWORD=hunter");
    assert_secrets("a/.env ");
}

static char *random_path(void) {
    AUTO_BUF(path);
    for (long depth = random() % 3; depth >= 0; depth--)
        buf_addf(&path, "%s%c", path.len ? "/" : "", (int)('a' + random() % 3));
    return buf_detach(&path);
}

static void finds_what_a_new_survey_finds(void **state) {
    srandom(1);
    for (int step = 0; step < 300; step++) {
        AUTO_FREE char *path = random_path(), *other = random_path(), *secret = path_join(path, ".env");
        long choice = random() % 8;
        if (choice < 3)
            file_write(secret, str_of("PASSWORD=hunter"), PRIVATE_FILE, NULL);
        else if (choice < 6)
            rename(path, other);
        else
            file_remove_tree(choice == 6 ? path : secret);
        if (step % 30 == 0)
            usleep(25000); /* so that some times count as settled */
        struct survey *fresh = survey_new(guard.root);
        AUTO_FREE char *expected = secrets_by(fresh);
        survey_free(fresh);
        assert_secrets(expected);
    }
}

static void assert_branch(const char *expected) {
    AUTO_FREE char *branch = git_branch(guard.root);
    assert_string_equal(branch, expected);
}

static void add_table(const char *name, struct str start, const char *list) {
    assert_true(file_write(path_format(".git/reftable/%s", name).text, start, PRIVATE_FILE, NULL));
    put(".git/reftable/tables.list", list);
}

#define TABLE_START "REFT\1\0\x10\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\1r\0\0\x38"
#define BYTES(literal) ((struct str){literal, sizeof(literal) - 1})

static void reads_the_branch_in_a_reftable(void **state) {
    put(".git/HEAD", "ref: refs/heads/.invalid\n");
    add_table("1", BYTES(TABLE_START "\0\x23HEAD\0\x0frefs/heads/main\0\0\x1c"), "1\n");
    add_table("2", BYTES(TABLE_START "\0\x79refs/heads/HEAD\0"), "1\n2\n");
    assert_branch("main");
    add_table("3", BYTES(TABLE_START "\0\x21HEAD\0twenty bytes of hash"), "1\n2\n3\n");
    assert_branch("none (detached)");
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(tells_apart_folders_of_the_same_time),
                                       scratch_test(checks_a_project_that_is_named_like_packages),
                                       scratch_test(finds_what_a_new_survey_finds),
                                       scratch_test(reads_the_branch_in_a_reftable)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
