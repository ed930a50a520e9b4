/* Our diff, merge, status and ignore matching against git's own, on seeded inputs. */
#include "base/diff.h"
#include "project/git_status.h"
#include "project/ignore.h"
#include "project/walk.h"
#include "scratch.h"

#include <fcntl.h>
#include <stdio.h>

static unsigned seed = 1;

#define PICK(array) (array)[(size_t)rand_r(&seed) % COUNT(array)]

static bool chance(int one_in) {
    return rand_r(&seed) % one_in == 0;
}

static bool run(const char *command, struct buf *out) {
    FILE *pipe = popen(command, "r"); // NOLINT(cert-env33-c)
    assert_true(file_read_fd(fileno(pipe), command, 1 << 20, out, NULL));
    return pclose(pipe) == 0;
}

/* No line repeats, so there is only one way to pair them, and git must find the same. */
static void add_edited(struct buf *out, char side, int one_in) {
    for (int row = 0; row < 30; row++) {
        if (one_in && chance(one_in))
            buf_addf(out, "%c%d\n", chance(4) ? '=' : side, row);
        if (!one_in || !chance(one_in))
            buf_addf(out, "%d\n", row);
    }
}

static void merges_what_git_merges(void **state) {
    size_t clean = 0, refused = 0;
    for (int round = 0; round < 150; round++) {
        AUTO_BUF(base);
        AUTO_BUF(ours);
        AUTO_BUF(theirs);
        AUTO_BUF(gits);
        AUTO_BUF(merged);
        add_edited(&base, 0, 0);
        add_edited(&ours, 'a', 8 + round % 20);
        add_edited(&theirs, 'b', 8 + round % 20);
        put("base", base.data);
        put("ours", ours.data);
        put("theirs", theirs.data);
        bool git_can = run("git merge-file -p ours base theirs", &gits);
        bool we_can = merge_text(&merged, buf_str(&base), buf_str(&ours), buf_str(&theirs));
        clean += git_can;
        refused += !we_can;
        assert_true(we_can || !git_can); /* git also refuses changes that only touch */
        if (git_can)
            assert_string_equal(merged.data, gits.data);
    }
    assert_true(clean > 30 && refused > 10);
}

static void changes_as_few_lines_as_git(void **state) {
    for (int round = 0; round < 60; round++) {
        AUTO_BUF(old);
        AUTO_BUF(new);
        AUTO_BUF(gits);
        AUTO(diff_release) struct diff diff;
        for (int row = 0; row < 80; row++)
            buf_addf(chance(2) ? &old : &new, "%d\n", rand_r(&seed) % (8 + round));
        put("old", buf_cstr(&old));
        put("new", buf_cstr(&new));
        run("git diff --no-index --minimal --numstat old new", &gits);
        diff_compute(&diff, buf_str(&old), buf_str(&new));
        char *rest;
        assert_int_equal(diff.added, strtoul(gits.data, &rest, 10));
        assert_int_equal(diff.removed, strtoul(rest, NULL, 10));
    }
}

static void put_rules(const char *path) {
    static const char *const starts[] = {"", "", "", "!", "!", "/", "**/", "#", "\\!", "!/"};
    static const char *const names[] = {"a",    "b",    "*",      "**",  "?",  "*.o",           "x.o", "[ab]",
                                        "[!a]", "[^b]", "[a-c]*", "\\a", "a*", "[[:alpha:]].o", "c d"};
    static const char *const ends[] = {"", "", "", "", "/", " ", "\\ ", "\r", "/**", "/**/"};
    AUTO_BUF(text);
    for (int rule = rand_r(&seed) % 4; rule > 0; rule--) {
        buf_adds(&text, PICK(starts));
        buf_adds(&text, PICK(names));
        while (chance(3))
            buf_addf(&text, "/%s", PICK(names));
        buf_addf(&text, "%s\n", PICK(ends));
    }
    put(path, buf_cstr(&text));
}

/* Adds every path to the first of two lists, and those that we ignore to the second. */
static bool judge_all(void *ctx, const struct walk_entry *entry) {
    struct buf **lists = ctx;
    if (streq(entry->relative, ".git"))
        return true;
    enum ignoring verdict = walk_judge(entry);
    buf_addf(lists[0], "%s\n", entry->relative);
    if (verdict == IGNORE_ALL)
        buf_addf(lists[1], "%s\n", entry->relative);
    return !entry->is_folder || walk_into(entry, verdict);
}

static void ignores_what_git_ignores(void **state) {
    AUTO_BUF(said);
    assert_true(run("git init -q . && for d in . a b a/a a/b a/b/a; do mkdir -p $d && "
                    "touch $d/c $d/x.o $d/ab \"$d/c d\" $d/!a; done && touch b/a 'b/b ' && git add b/x.o",
                    &said));
    for (int round = 0; round < 200; round++) {
        AUTO(ignore_release) struct ignore ignore;
        AUTO_BUF(all);
        AUTO_BUF(ours);
        AUTO_BUF(gits);
        put_rules(".git/info/exclude");
        put_rules(".gitignore");
        put_rules("a/.gitignore");
        ignore_init(&ignore, guard.root);
        walk_project(&ignore, judge_all, (struct buf *[]){&all, &ours});
        put("~/paths", all.data);
        run("git check-ignore --stdin <~/paths", &gits);
        if (!streq(buf_cstr(&ours), buf_cstr(&gits)))
            run("tail .git/info/exclude .gitignore a/.gitignore >&2", &said);
        assert_string_equal(buf_cstr(&ours), buf_cstr(&gits));
    }
}

static void assert_lists(const struct strings *ours, const char *command) {
    AUTO_BUF(lines);
    AUTO_BUF(gits);
    vec_each (path, ours)
        buf_addf(&lines, "%s\n", *path);
    assert_true(run(command, &gits));
    assert_string_equal(buf_cstr(&lines), buf_cstr(&gits));
}

static void has_the_status_that_git_has(void **state) {
    static const char *const starts[] = {"git init -q .", "git init -q --object-format=sha256 .",
                                         "git init -q . && git config index.version 4 && "
                                         "git config repack.useDeltaBaseOffset false"};
    static const char *const files[] = {"a",     "a.c",   "a-b/c", "b/a", "b/b/c",
                                        "b/b.c", "b/c d", "c/x.o", "b/0", "b/1"};
    static const char *const steps[] = {"git add -A",
                                        "git add b",
                                        "git add -N .",
                                        "git commit -qm x",
                                        "git commit -qam x",
                                        "git add . && git commit -qm x",
                                        "git reset -q --soft HEAD~",
                                        "git rm -qr --cached b/b",
                                        "rm -r b/b",
                                        "git gc -q",
                                        "git mv a.c b/moved",
                                        "git checkout -q --detach",
                                        "touch a.c"};
    for (size_t start = 0; start < COUNT(starts); start++) {
        AUTO_BUF(said);
        put("~/.gitconfig", "[user]\nname=A\nemail=a@a.invalid\n");
        run("rm -rf .git ./*; mkdir b; for n in $(seq 40); do echo $n >b/$n; done", &said);
        put(".gitignore", "*.o\n");
        assert_true(run(starts[start], &said));
        for (int round = 0; round < 50; round++) {
            AUTO(git_status_release) struct git_status status = {0};
            AUTO_FREE char *step = xformat("(%s) 2>&1", PICK(steps));
            AUTO_FREE char *text = xformat("%*d", round + 1, round);
            put(PICK(files), text);
            run(step, &said);
            git_status_read(&status, guard.root);
            assert_true(status.complete);
            assert_lists(&status.staged, "git diff --cached --no-renames --name-only");
            assert_lists(&status.unstaged,
                         "git diff --no-renames --name-only && "
                         "git ls-files -o --exclude-standard --directory --no-empty-directory");
        }
    }
}

static void lists_the_folder_that_is_asked_for(void **state) {
    AUTO(strings_release) struct strings all = {0}, part = {0};
    AUTO_FREE char *folder = path_join(guard.root, "a/out");
    AUTO_BUF(said);
    assert_true(run("git init -q . && mkdir -p a/out/b a/ou && touch a/c a/ou/d a/out/b/e a/out/f.o", &said));
    put(".gitignore", "out\n*.o\n");
    walk_list(&all, guard.root, guard.root);
    assert_lists(&all, "git ls-files -o --exclude-standard");
    walk_list(&part, guard.root, folder);
    assert_lists(&part, "echo b/e");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(has_the_status_that_git_has), scratch_test(lists_the_folder_that_is_asked_for),
        scratch_test(merges_what_git_merges),      scratch_test(changes_as_few_lines_as_git),
        scratch_test(ignores_what_git_ignores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
