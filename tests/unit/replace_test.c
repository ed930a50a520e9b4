#include "base/utf8.h"
#include "files/replace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

struct row {
    const char *text, *old, *new;
    const char *expected; /* the new text, or the problem */
    bool all;
};

static cJSON *edit_of(const char *old, const char *new, bool all) {
    return json_object("old", json_string(old), "new", json_string(new), "all", json_flag(all));
}

static void assert_outcome(const char *text, const cJSON *edits, const char *expected) {
    AUTO_BUF(out);
    AUTO_BUF(problem);
    bool applied = replace_apply(&out, str_of(text), edits, 1 << 20, NULL, &problem);
    assert_string_equal(buf_cstr(applied ? &out : &problem), expected);
}

static void assert_rows(const struct row *rows, size_t count) {
    for (const struct row *row = rows; row < rows + count; row++) {
        AUTO_JSON cJSON *edits = cJSON_CreateArray();
        json_push(edits, edit_of(row->old, row->new, row->all));
        assert_outcome(row->text, edits, row->expected);
    }
}

static void keeps_line_endings(void **state) {
    static const struct row rows[] = {
        {"a\r\nb\r\nc\n", "a\nb", "a\nB", "a\r\nB\r\nc\n", false},
        {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nB\nc\nd\n", "a\r\nB\nc\r\nd\n", false},
        {"a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n", false},
        {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc", false},
        {"a\r\nb\r\n", "\nb", "\nB\nC", "a\r\nB\r\nC\r\n", false},
        {"a\r\nb\r\n", "\nb", "", "a\r\n", false},
        {"a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n", false},
        {"a\nb\n", "a\r\nb", "a\r\nB", "a\nB\n", false},
        {"a\r\nb\r\n", "\r\n", "\n", "a\nb\n", true},
        {"x\r\nx\n", "x", "y\nz", "y\r\nz\r\ny\nz\n", true},
    };
    assert_rows(rows, COUNT(rows));
}

static void keeps_other_bytes(void **state) {
    static const struct row rows[] = {
        {UTF8_BOM "x=1\n", "x=1", "x=2", UTF8_BOM "x=2\n", false},
        {UTF8_BOM "x=1\n", UTF8_BOM "x=1", "x=2", UTF8_BOM "x=2\n", false},
        {UTF8_BOM "x=1\n", UTF8_BOM "x=1", UTF8_BOM "x=2", UTF8_BOM "x=2\n", false},
        {"a=1\ncaf\xE9\n", "a=1", "a=2", "a=2\ncaf\xE9\n", false},
        {"a\nb", "b\n", "B\n", "a\nB", false},
        {"a  \nb\t\nc\n", "a\nb\nc", "a\nb\nC", "a  \nb\t\nC\n", false},
    };
    assert_rows(rows, COUNT(rows));
}

static void follows_the_files_indentation(void **state) {
    static const struct row rows[] = {
        {"f:\n\treturn 1\n", "    return 1", "    return 2", "f:\n\treturn 2\n", false},
        {"f:\r\n\treturn 1\r\n", "    return 1",
         "    if x:\n        return 2\n\ng:", "f:\r\n\tif x:\r\n\t\treturn 2\r\n\r\ng:\r\n", false},
        {"\tif a:\n\t\tb\n", "if a:\n  b\n", "if a:\n  if c:\n    b\n", "\tif a:\n\t\tif c:\n\t\t\tb\n",
         false},
        {"    a\n    b\n", "a\nb", "a\n  x\nb", "    a\n      x\n    b\n", false},
        {"  a\n", "\ta", "\ta\n\t\tb", "  a\n    b\n", false},
        {"\tf(a);\n", "    f(a);", "    f(a,\n      b);", "\tf(a,\n\t  b);\n", false},
        {"a\n", "    a", "    a\n        b\nc", "a\n    b\nc\n", false},
    };
    assert_rows(rows, COUNT(rows));
}

static void refuses_what_is_unclear(void **state) {
    static const struct row rows[] = {
        {"return 0;\nx\nreturn 0;\n", "return 0;", "",
         "edits[0].old occurs at lines 1, 3. Quote more of the lines around it, or set all.", false},
        {"a\na\na\n", "a\na", "b",
         "edits[0].old occurs at lines 1, 2. Quote more of the lines around it, or set all.", false},
        {"\ta\n\t\ta\n", "  a", "b",
         "edits[0].old is there only with other white space, at lines 1, 2. Quote more of the lines around "
         "it, "
         "exactly.",
         true},
        {"if a:\n\tfirst()\nsecond()\n", "  first()\n  second()", "",
         "edits[0].old was not found. The nearest text, from line 2:\n\tfirst()\nsecond()", false},
        {"int x;\n\treturn count + 1;\n}\n", "return cuont + 1;", "",
         "edits[0].old was not found. The nearest text, from line 2:\n\treturn count + 1;", false},
        {"price\u00A0today\n", "price today", "",
         "edits[0].old was not found. The file has no-break spaces (U+00A0) there. The nearest text, from "
         "line 1:\nprice\u00A0today",
         false},
        {"first\rsecond", "first\nsecond", "",
         "edits[0].old was not found. The lines there end in a bare \\r. The nearest text, from line "
         "1:\nfirst\rsecond",
         false},
        {"abc\n", "wxyz", "", "edits[0].old was not found. Nothing in the file is like it.", false},
        {"", "a", "", "edits[0].old was not found. Nothing in the file is like it.", false},
        {"a\n\n", "  \n", "x", "edits[0].old was not found. Nothing in the file is like it.", false},
        {"a\n", "", "b", "edits[0].old is empty. Quote the text beside the place, or use write.", false},
        {"a\n", "a", "a", "the edits change nothing.", false},
    };
    assert_rows(rows, COUNT(rows));
}

static void matches_every_edit_against_the_original(void **state) {
    AUTO_JSON cJSON *edits = cJSON_CreateArray();
    json_push(edits, edit_of("b", "a", false));
    json_push(edits, edit_of("a", "b", false));
    assert_outcome("ab\n", edits, "ba\n");
    json_push(edits, edit_of("b\n", "", false));
    assert_outcome("a\nb\n", edits, "edits[0] and edits[2] overlap at line 2. Make them one.");
}

/* The model quotes with LF and four spaces; the file has tabs, stray blanks and mixed endings. */
static void changes_only_the_named_line(void **state) {
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_BUF(text);
        AUTO_BUF(expected);
        AUTO_BUF(old);
        AUTO_BUF(new);
        int lines = 1 + rand_r(&seed) % 12, changed = rand_r(&seed) % lines;
        int first = changed - rand_r(&seed) % 4, last = changed + rand_r(&seed) % 4;
        for (int i = 0; i < lines; i++) {
            int depth = rand_r(&seed) % 3;
            const char *ending = rand_r(&seed) % 2 ? "\r\n" : i == lines - 1 && round % 2 ? "" : "\n";
            const char *blanks = i != changed && rand_r(&seed) % 3 == 0 ? " " : "";
            const char *word = i == changed ? "new" : "old";
            buf_addf(&text, "%.*sold %d;%s%s", depth, "\t\t", i, blanks, ending);
            buf_addf(&expected, "%.*s%s %d;%s%s", depth, "\t\t", word, i, blanks, ending);
            if (i >= first && i <= last) {
                buf_addf(&old, "%*sold %d;\n", depth * 4, "", i);
                buf_addf(&new, "%*s%s %d;\n", depth * 4, "", word, i);
            }
        }
        buf_set_len(&old, old.len - (round % 3 == 0));
        buf_set_len(&new, new.len - (round % 3 == 0));
        AUTO_JSON cJSON *edits = cJSON_CreateArray();
        json_push(edits, edit_of(old.data, new.data, false));
        assert_outcome(text.data, edits, expected.data);
    }
}

static void survives_any_mix_of_white_space(void **state) {
    unsigned seed = 2;
    for (int round = 0; round < 50000; round++) {
        char parts[3][12] = {0};
        for (int part = 0; part < 3; part++)
            for (int i = rand_r(&seed) % (part == 1 ? 6 : 12); i > 0; i--)
                parts[part][i - 1] = "ab \t\r\n\n"[rand_r(&seed) % 7];
        AUTO_JSON cJSON *edits = cJSON_CreateArray();
        json_push(edits, edit_of(parts[1], parts[2], round % 2));
        AUTO_BUF(out);
        AUTO_BUF(problem);
        struct str text = str_of(parts[0]), old = str_of(parts[1]), new = str_of(parts[2]);
        if (!replace_apply(&out, text, edits, 1 << 20, NULL, &problem))
            assert_true(problem.len);
        else if (round % 2 == 0)
            assert_int_equal(str_count(buf_str(&out), 'a') + str_count(old, 'a'),
                             str_count(text, 'a') + str_count(new, 'a'));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_line_endings),
        cmocka_unit_test(keeps_other_bytes),
        cmocka_unit_test(follows_the_files_indentation),
        cmocka_unit_test(refuses_what_is_unclear),
        cmocka_unit_test(matches_every_edit_against_the_original),
        cmocka_unit_test(changes_only_the_named_line),
        cmocka_unit_test(survives_any_mix_of_white_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
