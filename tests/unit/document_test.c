#include "config/frontmatter.h"
#include "document/references.h"
#include "document/snapshot.h"
#include "document/writer.h"
#include "edits/edits.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static uint64_t seed = 20270102;

static size_t pick(size_t count) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 33) % count;
}

/* Text made of the pieces that a parser could mistake for something. */
static void add_tricky(struct buf *out) {
    static const char *const pieces[] = {
        "\n",
        "\n",
        "\n",
        "\r\n",
        "\r",
        " ",
        "\t",
        "\\",
        "#",
        "# @user",
        "# @Assistant ",
        "@system",
        "@",
        "us",
        "er",
        "<!-- agent:tool {} -->",
        "<!-- /agent:tool -->",
        "<!--",
        "agent:",
        "-->",
        "```",
        "````",
        "~~~",
        "===",
        "---",
        "␍",
        "␛",
        "é",
        "😀",
        "\"",
        "word",
        "/",
        "~0",
        "<!-- agent:result -->",
    };
    buf_adds(out, "");
    for (size_t count = pick(14); count > 0; count--)
        buf_adds(out, pieces[pick(COUNT(pieces))]);
}

static void assert_str(struct str actual, struct str expected) {
    AUTO_FREE char *a = str_dup(actual);
    AUTO_FREE char *b = str_dup(expected);
    assert_string_equal(a, b);
}

static void add_in_random_pieces(struct buf *document, struct str text) {
    struct prose prose = {.lead = "\n\n"};
    while (text.len) {
        size_t len = 1 + pick(5);
        while (len < text.len && (text.data[len] & 0xC0) == 0x80)
            len++;
        prose_feed(&prose, str_upto(text, len), document);
        text = str_from(text, len);
    }
    prose_end(&prose, document);
}

static void any_text_survives_writing_and_parsing(void **state) {
    for (int round = 0; round < 20000; round++) {
        struct buf prompt = {0}, reply = {0}, key = {0}, arg = {0}, result = {0}, file = {0};
        struct buf *all[] = {&prompt, &reply, &key, &arg, &result, &file};
        for (size_t i = 0; i < COUNT(all); i++)
            add_tricky(all[i]);
        buf_adds(&prompt, "?");
        buf_splice(&reply, pick(2) ? 0 : reply.len, 0, str_of("!"));
        buf_splice(&result, pick(2) ? 0 : result.len, 0, str_of("."));
        AUTO_JSON cJSON *call =
            json_object("id", json_string("c"), "name", json_string("t"), "args",
                        json_object("nested", json_object(key.data, json_string(arg.data))));
        AUTO_BUF(text);
        writer_message(&text, ROLE_USER, buf_str(&prompt));
        writer_file(&text, NULL, buf_str(&file));
        writer_heading(&text, ROLE_ASSISTANT);
        add_in_random_pieces(&text, buf_str(&reply));
        writer_call_start(&text, call);
        writer_call_end(&text, json_get(call, "args"), buf_str(&result), buf_str(&file), NULL);
        assert_null(strchr(text.data, '\r'));

        AUTO(snapshot_release) struct snapshot parsed = {0};
        AUTO_BUF(storage);
        AUTO_BUF(args);
        snapshot_take(&parsed, buf_str(&text));
        json_write(&args, json_get(call, "args"));
        const struct message *messages = parsed.conversation.messages.items;
        assert_int_equal(parsed.document.problems.len, 0);
        assert_int_equal(parsed.conversation.messages.len, 2);
        assert_int_equal(messages[1].parts.len, 2);
        assert_str(messages[0].parts.items[0].text, syntax_trim_prose(buf_str(&prompt)));
        assert_str(syntax_unescape(parsed.document.blocks.items[2].body, &storage), buf_str(&file));
        assert_str(messages[1].parts.items[0].text, syntax_trim_prose(buf_str(&reply)));
        assert_str(messages[1].parts.items[1].args, buf_str(&args));
        assert_str(messages[1].parts.items[1].text, buf_str(&result));
        for (size_t i = 0; i < COUNT(all); i++)
            buf_release(all[i]);
    }
}

/* `system;user:text|text;assistant:name(args)=result`, then the lines of the problems. */
static char *outline(const char *text) {
    AUTO(snapshot_release) struct snapshot parsed = {0};
    struct buf out = {0};
    snapshot_take(&parsed, str_of(text));
    buf_add(&out, buf_str(&parsed.conversation.system));
    vec_each (message, &parsed.conversation.messages) {
        buf_adds(&out, message->assistant ? ";A:" : ";U:");
        vec_each (part, &message->parts) {
            buf_adds(&out, part == message->parts.items ? "" : "|");
            if (part->kind == PART_CALL)
                buf_addf(&out, "%s %s%.*s%s", part->id, part->name, STR_ARGS(part->args),
                         part->failed ? "!" : "=");
            buf_addf(&out, "%s%.*s", part->kind == PART_THINKING ? "~" : "",
                     STR_ARGS(str_upto(part->text, 24)));
        }
    }
    vec_each (problem, &parsed.document.problems)
        buf_addf(&out, " @%zu%s", problem->line, problem->fatal ? "!" : "");
    return buf_detach(&out);
}

#define ASKED "# @user\nq\n# @assistant\n"
#define CALL(id, round)                                                                                      \
    "<!-- agent:tool {\"id\":\"" id "\",\"round\":" #round ",\"name\":\"t\",\"args\":{}} -->\n"
#define RESULT "```\nr\n```\n"
#define END "<!-- /agent:tool -->\n"

static void follows_the_grammar(void **state) {
    static const char *const rows[][2] = {
        {"# @user\nq", ";U:q"},
        {"---\na: b\n---\nnot sent\n<!-- agent:turn -->\n# @USER \t\n\n\n  q  \n\n", ";U:  q"},
        {"# @user\n # @user\n## @user\n# @users\n#@user", ";U: # @user\n## @user\n# @use @2 @3 @5"},
        {"# @system\na\n# @user\nq\n# @system\nb\n# @user\n# @user\nr", "a\n\nb;U:q|r"},
        {ASKED "```c\nopen\n# @user\nr", ";U:q;A:```c\nopen;U:r"},
        {"# @assistant\na", ";U:(The start of this conve;A:a"},
        {"# @user\n\\# @user\n\\\\@user\n\\x␍␛␛␛", ";U:# @user\n\\@user\n\\x\r␛␛"},
        {ASKED CALL("a", 1) RESULT END CALL("b", 1) RESULT END CALL("c", 2) RESULT END "done",
         ";U:q;A:a t{}=r|b t{}=r;A:c t{}=r;A:done"},
        {ASKED CALL("a", 1) "typed\n<!-- /agent:tool {\"failed\":true} -->", ";U:q;A:a t{}!typed"},
        {ASKED CALL("a", 1) "```\n```\n```\n" END, ";U:q;A:a t{}=```"},
        {ASKED CALL("a", 1) RESULT "<!-- agent:diff -->\n```\n+x\n```\n<!-- agent:new -->\ny\n" END,
         ";U:q;A:a t{}=r"},
        {ASKED "a\n<!-- agent:error -->\ne\n\nf\n<!-- /agent:error -->\nb", ";U:q;A:a|b"},
        {ASKED "a\n<!-- agent:new -->\nhidden\n<!-- /agent:new -->\n<!-- agent:other -->\nb", ";U:q;A:a|b"},
        {ASKED "a\n<!-- agent:note -->\nn\n<!-- /agent:note -->\nb", ";U:q;A:a;U:n;A:b"},
        {ASKED "<!-- agent:thinking -->\nt\n<!-- /agent:thinking -->\n# @user\nr", ";U:q|r"},
        {ASKED "<!-- agent:turn {\"ask\":\"on\",\"at\":3,\"sum\":\"7692c3ad\"} -->\none two",
         ";U:q;A:one;U:on;A: two"},
        {ASKED "<!-- agent:turn {\"ask\":\"on\",\"at\":3,\"sum\":\"7692c3ad\"} -->\nuno two",
         ";U:q;A:uno two"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_FREE char *actual = outline(rows[i][0]);
        assert_string_equal(actual, rows[i][1]);
    }
}

static void repairs_damage_and_names_its_line(void **state) {
    static const char *const rows[][2] = {
        {ASKED CALL("a", 1), ";U:q;A:a t{}!This call was interrupte @4"},
        {ASKED CALL("a", 1) END "b", ";U:q;A:a t{}!This call was interrupte;A:b @4"},
        {ASKED CALL("a", 1) RESULT "b", ";U:q;A:a t{}=r;A:b @4"},
        {ASKED "x\n" END "b", ";U:q;A:x|b @5"},
        {ASKED "<!-- agent:result -->\n" RESULT "b", ";U:q;A:b @4"},
        {ASKED "<!-- agent:error -->\ne\n\nb", ";U:q;A:b @4"},
        {"# @user\nq\n" CALL("a", 1) RESULT END "b", ";U:q;A:a t{}=r;A:b @3"},
        {ASKED CALL("a", 1) RESULT END CALL("a", 1) RESULT END, ";U:q;A:a t{}=r|call_2_1 t{}=r @9"},
        {ASKED "<!-- agent:turn {oops -->\na", ";U:q;A:a @4"},
        {ASKED "<!-- agent:tool {\"id\": -->\n" RESULT END, ";U:q @4! @4"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_FREE char *actual = outline(rows[i][0]);
        assert_string_equal(actual, rows[i][1]);
    }
}

static void finds_headings_in_the_users_closed_fences(void **state) {
    static const struct {
        const char *text;
        size_t count;
    } rows[] = {
        {"# @user\n```md\n# @assistant\nx\n# @user\n```\n# @assistant", 2},
        {"# @user\n~~~\n# @system\n~~~", 1},
        {"# @user\n````\n```\n# @user\n```\n````", 1},
        {"# @user\n```\nnever closed\n# @assistant\nx", 0},
        {"# @user\n```\n# @assistant\n<!-- agent:turn -->\n```c\nx\n```", 0},
        {"# @user\n```\nx\n```\n# @assistant\n```\ny\n```", 0},
        {"# @user\n1. ```\n   x\n   ```\n# @assistant\n```\ny\n```", 0},
        {"# @assistant\n```\n# @user\n```", 0},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        offsets found = {0};
        references_fenced_headings(str_of(rows[i].text), &found);
        assert_int_equal(found.len, rows[i].count);
        vec_release(&found);
    }
}

static void finds_references_outside_code(void **state) {
    static const char *const rows[][2] = {
        {"see @a.c, (@b/c.h:3-4) and me@x.org", "a.c,|b/c.h:3-4)|"},
        {"@a.c,@b.c", "a.c,|b.c|"},
        {"看@a.c和@b.c «@c» josé@x.org \\@no https://x.org/@me x/@d", "a.c和|b.c|c»|d|"},
        {"`@no` and\n```\n@no\n```\n@pkg/__init__.py", "pkg/__init__.py|"},
        {"@\"my file.c\" @my\\ file.h", "my file.c|my file.h|"},
        {"![x](a%20b.png) '/tmp/Screen Shot.PNG' /tmp/c\\ d.jpg /etc/passwd",
         "a b.png|/tmp/Screen Shot.PNG|/tmp/c d.jpg|/etc/passwd|"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO(references_release) references found = {0};
        AUTO_BUF(joined);
        references_find(str_of(rows[i][0]), &found);
        vec_each (reference, &found)
            buf_addf(&joined, "%s|", reference->word);
        assert_string_equal(buf_cstr(&joined), rows[i][1]);
    }
}

static void any_frontmatter_value_reads_back(void **state) {
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF(value);
        AUTO_BUF(text);
        add_tricky(&value);
        buf_addf(&value, "%s", (const char *[]){"x", ": y", " #z", "[a]"}[pick(4)]);
        AUTO_FREE char *trimmed = str_dup(str_trim(buf_str(&value)));
        buf_adds(&text, "---\n");
        frontmatter_write(&text, "title", trimmed);
        buf_adds(&text, "\nmodel: a/b\n---\n");
        AUTO_JSON cJSON *parsed = frontmatter_parse(frontmatter_split(buf_str(&text)).yaml);
        assert_int_equal(str_count(buf_str(&text), '\n'), 4);
        assert_string_equal(json_get_string(parsed, "title"), trimmed);
        assert_string_equal(json_get_string(parsed, "model"), "a/b");
    }
}

static void fits_an_answer_to_its_selection(void **state) {
    static const char *const rows[][4] = {
        /* before, selection, answer, result */
        {"f()\n", "  a\n  b", "<think>hm</think>\n```lua\nx\n  y\n```\n", "  x\n    y"},
        {"f()\n", "\ta\n", "\tx\n\n", "\tx\n"},
        {"", "```c\na\n```", "```c\nb\n```", "```c\nb\n```"},
        {"", "```c\na\n```", "````md\n```c\nb\n```\n````", "```c\nb\n```"},
        {"", "text", "```\na\n```\nand\n```\nb\n```", "```\na\n```\nand\n```\nb\n```"},
        {"  x = ", "old ", " {\n  1,\n}\n", "{\n    1,\n  } "},
        {"  x = ", "", "f(\n1)", "f(\n  1)"},
        {"", "a", "```\n\n```", ""},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_BUF(out);
        eval_fit(&out, str_of(rows[i][2]), str_of(rows[i][0]), str_of(rows[i][1]));
        assert_string_equal(buf_cstr(&out), rows[i][3]);
    }
}

static void tells_a_remark_from_a_replacement(void **state) {
    static const struct {
        const char *selection, *answer;
        bool remark;
    } rows[] = {
        {"x;", "<answer>y;</answer>", true},
        {"x;", "I can’t tell which error you mean", true},
        {"x;", "The call is right, as `n = 1` there.\n```c\ny;\n```", true},
        {"x;", "Corrigé:\n```c\ny;\n```", true},
        {"x;", "y;\n\nThis avoids the overflow.", true},
        {"x", "Ich sehe keinen Fehler", true},
        {"x", "Nein.", true},
        {"x", "¿Qué error quieres corregir?", true},
        {"x", "El valor x = 3 no es válido.", true},
        {"x", "`x` n'est pas défini ici", true},
        {"x", "**Hinweis:** das ist schon richtig", true},
        {"x", "这段代码没有问题", true},
        {"x", "โค้ดนี้ไม่มีข้อผิดพลาด", true},
        {"x", "इस कोड में कोई त्रुटि नहीं है।", true},
        {"x", "لا أرى أي خطأ هنا", true},
        {"Some words here.", "Sorry, which part?", true},
        {"Мы выпускаем новую версию.", "Уточните, что нужно исправить.", true},
        {"x;", "Here it is: <selection>y;</selection>", false},
        {"x;", "/* It adds the two. */\nx;", false},
        {"x", "MAX = a if b else c", false},
        {"x", "for a in b:", false},
        {"x", "SELECT a FROM b", false},
        {"x", "Assert.That(a, Is.EqualTo(b));", false},
        {"x", "名前 = 1", false},
        {"x", "def f():\n    \"\"\"\n    It adds the two.\n    \"\"\"", false},
        {"Мы выпускаем новую верисю.", "Мы выпускаем новую версию.", false},
        {"It needs a resent Neovim.", "It needs a recent Neovim.", false},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        if (eval_is_remark(str_of(rows[i].answer), str_of(rows[i].selection)) != rows[i].remark)
            fail_msg("%s", rows[i].answer);
}

static void json_keeps_what_cjson_would_lose(void **state) {
    static const char *const rows[][2] = {
        {"[\"1\\\"2\",1.5,9007199254740993,-12345678901234567890]",
         "[\"1\\\"2\",1.5,9007199254740993,-12345678901234567890]"},
        {"\"a\\u0000b\\ud83dc\\ud83d\\ude00\\\\u0000\"", "\"a\uFFFDb\uFFFDc😀\\\\u0000\""},
        {"\"a\xFF\\uZZ\"", "\"a\uFFFD\\\\uZZ\""},
        {"[01e999,010000000000000000,1.e20]", "[null,1e+16,1e+20]"},
        {"{} {}", "null"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_JSON cJSON *parsed = json_parse(str_of(rows[i][0]), NULL);
        AUTO_BUF(out);
        json_write(&out, parsed);
        assert_string_equal(out.data, rows[i][1]);
    }
}

static void add_any_line(struct buf *out) {
    static const char *const lines[] = {"# @user",
                                        "# @assistant",
                                        "## @user",
                                        "---",
                                        "id: x",
                                        "```",
                                        "",
                                        "word",
                                        "<!-- agent:tool {\"name\":\"a\",\"args\":{\"b\":\"\"}} -->",
                                        "<!-- agent:tool [ -->",
                                        "<!-- agent:arg {\"at\":\"/b\"} -->",
                                        "<!-- agent:result -->",
                                        "<!-- /agent:tool {\"ms\":1} -->",
                                        "<!-- agent:thinking -->",
                                        "<!-- /agent:thinking -->",
                                        "<!-- agent:error -->",
                                        "<!-- agent:pin -->",
                                        "<!-- agent:turn -->",
                                        "<!-- agent:new -->",
                                        "<!-- /agent:new -->"};
    buf_addf(out, "%s\n", lines[pick(COUNT(lines))]);
}

static char *describe(const struct snapshot *snapshot) {
    struct buf out = {0};
    json_write(&out, snapshot->document.frontmatter);
    vec_each (block, &snapshot->document.blocks) {
        buf_addf(&out, "\n%d %d %d %zu %zu [%.*s] [%.*s] %s", block->kind, block->role, block->pinned,
                 block->line, snapshot_offset(snapshot, block->source), STR_ARGS(block->source),
                 STR_ARGS(block->body), str_of(block->args).data);
        json_write(&out, block->attributes);
    }
    vec_each (problem, &snapshot->document.problems)
        buf_addf(&out, "\n%zu %s", problem->line, problem->message);
    return buf_detach(&out);
}

static void a_snapshot_taken_again_equals_a_fresh_one(void **state) {
    AUTO(snapshot_release) struct snapshot kept = {0};
    AUTO_BUF(text);
    for (int round = 0; round < 5000; round++) {
        AUTO(snapshot_release) struct snapshot fresh = {0};
        buf_set_len(&text, pick(20) ? text.len - pick(LESSER(text.len, 60) + 1) : pick(text.len + 1));
        for (size_t count = pick(8); count > 0; count--)
            add_any_line(&text);
        snapshot_take(&kept, buf_str(&text));
        snapshot_take(&fresh, buf_str(&text));
        AUTO_FREE char *got = describe(&kept);
        AUTO_FREE char *wanted = describe(&fresh);
        assert_string_equal(got, wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_text_survives_writing_and_parsing),
        cmocka_unit_test(a_snapshot_taken_again_equals_a_fresh_one),
        cmocka_unit_test(follows_the_grammar),
        cmocka_unit_test(repairs_damage_and_names_its_line),
        cmocka_unit_test(finds_headings_in_the_users_closed_fences),
        cmocka_unit_test(finds_references_outside_code),
        cmocka_unit_test(any_frontmatter_value_reads_back),
        cmocka_unit_test(fits_an_answer_to_its_selection),
        cmocka_unit_test(tells_a_remark_from_a_replacement),
        cmocka_unit_test(json_keeps_what_cjson_would_lose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
