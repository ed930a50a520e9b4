/* Three-way merges: by lines, and through what a formatter did. */
#include "changes/formatting.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* `expected` is NULL for a conflict. Which side is which makes no difference. */
static void assert_merge(const char *base, const char *a, const char *b, const char *expected) {
    for (int swapped = 0; swapped < 2; swapped++) {
        AUTO_BUF(out);
        bool merged = merge_text(&out, str_of(base), str_of(swapped ? b : a), str_of(swapped ? a : b));
        assert_int_equal(merged, expected != NULL);
        if (expected)
            assert_string_equal(buf_cstr(&out), expected);
    }
}

static void takes_both_sides(void **state) {
    assert_merge("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n");
    assert_merge("a\r\nb\r\n", "A\r\nb\r\n", "a\r\nB\r\n", "A\r\nB\r\n");
    assert_merge("a\nb\n", "b\n", "a\nnew\nb\n", "new\nb\n");
    assert_merge("a\nb\n", "a\nB\n", "a\nnew\nb\n", "a\nnew\nB\n");
    assert_merge("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n");
    assert_merge("", "", "a", "a");
}

static void refuses_what_overlaps(void **state) {
    assert_merge("a\n", "b\n", "c\n", NULL);
    assert_merge("a\nb\n", "", "a\nnew\nb\n", NULL);
    assert_merge("a\nb\n", "a\nx\nb\n", "a\ny\nb\n", NULL);
    assert_merge("a\nb\n", "a\n", "a\nB\n", NULL);
}

static void never_joins_two_lines(void **state) {
    assert_merge("a\n", "a", "a\nb\n", NULL);
    assert_merge("a\nb", "A\nb", "a\nb\nc", "A\nb\nc");
}

static void leaves_binary_files_whole(void **state) {
    AUTO_BUF(out);
    struct str base = {"a\n\0\nb\n", 6}, ours = {"A\n\0\nb\n", 6}, theirs = {"a\n\0\nB\n", 6};
    assert_false(merge_text(&out, base, ours, theirs));
    assert_true(merge_text(&out, base, base, theirs));
    assert_true(str_equal(buf_str(&out), theirs));
}

/* The agent made `agents` of `original`, which then became `now`. `expected` is NULL for a conflict. */
static void assert_rewind(const char *original, const char *agents, const char *now, const char *expected) {
    AUTO_BUF(out);
    bool merged = formatting_merge(&out, str_of(agents), str_of(now), str_of(original));
    assert_string_equal(merged ? buf_cstr(&out) : "(conflict)", expected ? expected : "(conflict)");
}

static void takes_back_what_was_formatted(void **state) {
    assert_rewind("a\nb\n", "a\nf('x')\nb\n", "a\nf(\"x\");\nb\n", "a\nb\n");
    assert_rewind("f(1)\n", "f(1,2)\n", "f(\n    1,\n    2,\n)\n", "f(1)\n");
    assert_rewind("a\n", "a\ng(x => x)", "a\n\ng((x) => x);\n", "a\n");
    assert_rewind("x = 1\n", "x = a + b\n", "x = (\n    a\n    + b\n)\n", "x = 1\n");
    assert_rewind("f(a,\n  b,\n  c)\n", "f(a,\n  B,\n  c)\n", "f(a, B, c)\n", "f(a,\n  b,\n  c)\n");
}

static void keeps_all_other_changes(void **state) {
    assert_rewind("a('1')\nb('2')\nc('3')\n", "a('1')\nb('x')\nc('3')\n", "a(\"1\")\nb(\"x\")\nmine(\"3\")\n",
                  "a(\"1\")\nb('2')\nmine(\"3\")\n");
    assert_rewind("a\nb\n", "a\nx=1\nb\n", "a\nx = 1\nmine\nb\n", "a\nmine\nb\n");
}

static void follows_new_indentation_and_line_endings(void **state) {
    assert_rewind("if a:\n  b\n  if c:\n    d\n", "if a:\n  b\n  x\n", "if a:\n    b\n    x\n",
                  "if a:\n    b\n    if c:\n        d\n");
    assert_rewind("a\nb\n", "a\nx\n", "a\r\nx\r\n", "a\r\nb\r\n");
}

static void refuses_what_a_person_changed(void **state) {
    assert_rewind("a\n", "f('x')\n", "f(\"y\")\n", NULL);
    assert_rewind("a\n", "a + b * c\n", "(a + b) * c\n", NULL);
    assert_rewind("a\n", "eat grandma\n", "eat, grandma\n", NULL);
    assert_rewind("a\n", "a b\n", "ab\n", NULL);
    assert_rewind("f(a,\n  b)\n", "f(a,\n  B)\n", "f(mine, B)\n", NULL);
}

static void finds_where_a_line_came_from(void **state) {
    struct str old = str_of("a\nf(1,2)\nb\n"), new = str_of("mine\na\nf(\n  1,\n  2,\n)\nB\n");
    assert_int_equal(formatting_origin(old, new, 4).row, 1);
    assert_int_equal(formatting_origin(old, new, 4).rows, 1);
    assert_int_equal(formatting_origin(old, new, 0).rows, 0);
    assert_int_equal(formatting_origin(old, new, 6).rows, 0);
}

/* Every word is unique, and the white space between words is dealt anew. */
static void never_loses_or_invents_a_word(void **state) {
    static const char *const gaps[] = {" ", " ", "\n", "\n", "\n  ", "  "};
    unsigned seed = 1;
    size_t merges = 0;
    for (int round = 0; round < 3000; round++) {
        struct buf texts[4] = {0}; /* the original, the agent's, the user's, and what should come of them */
        for (int word = 0; word < 20; word++) {
            int fate = rand_r(&seed) % 24; /* 0 and 1: the agent added or removed it; 2 and 3: the user did */
            const char *gap = gaps[rand_r(&seed) % 6],
                       *formatted = rand_r(&seed) % 3 ? gap : gaps[rand_r(&seed) % 6];
            bool in[] = {fate != 0 && fate != 2, fate != 1 && fate != 2, fate != 1 && fate != 3,
                         fate != 0 && fate != 3};
            for (int i = 0; i < 4; i++)
                if (in[i])
                    buf_addf(&texts[i], "w%d%s", word, i == 2 ? formatted : gap);
        }
        AUTO_BUF(out);
        bool merged = formatting_merge(&out, buf_str(&texts[1]), buf_str(&texts[2]), buf_str(&texts[0]));
        merges += merged;
        for (int word = 0; merged && word < 20; word++) {
            AUTO_FREE char *name = xformat("w%d", word);
            size_t counts[2] = {0};
            for (int i = 0; i < 2; i++)
                for (const char *at = buf_cstr(i ? &out : &texts[3]); (at = strstr(at, name)); at++)
                    counts[i] += at[strlen(name)] <= ' ';
            if (counts[0] != counts[1])
                fail_msg("%s\n---\n%s\n---\n%s\n---\n%s", texts[0].data, texts[1].data, texts[2].data,
                         out.data);
        }
        for (int i = 0; i < 4; i++)
            buf_release(&texts[i]);
    }
    assert_true(merges > 2000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_both_sides),
        cmocka_unit_test(refuses_what_overlaps),
        cmocka_unit_test(never_joins_two_lines),
        cmocka_unit_test(leaves_binary_files_whole),
        cmocka_unit_test(takes_back_what_was_formatted),
        cmocka_unit_test(keeps_all_other_changes),
        cmocka_unit_test(follows_new_indentation_and_line_endings),
        cmocka_unit_test(refuses_what_a_person_changed),
        cmocka_unit_test(finds_where_a_line_came_from),
        cmocka_unit_test(never_loses_or_invents_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
