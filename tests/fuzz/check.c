/* The files that make up a project's check: workflows, recipes, manifests and sources with tests in them. */
#include "fuzz.h"

#include "agent/check.h"

void fuzz_check(struct str input) {
    static const enum check_part parts[] = {CHECK_INLINE_TESTS, CHECK_RECIPE, CHECK_MANIFEST};
    put(".github/workflows/ci.yml", input);
    AUTO_FREE char *detected = check_detect(fuzz_project), *named = check_named_in(input);
    assert(!detected || is_text(str_of(detected)));
    check_part_of(named ? named : "make test", "scripts/test.sh");

    AUTO_STRINGS(names);
    struct str after = input, before = {0};
    strings_add(&names, "src/new.c");
    str_next(&after, '\f', &before);
    for (size_t i = 0; i < COUNT(parts); i++) {
        AUTO_BUF(mixed);
        AUTO_BUF(same);
        check_as_it_was(&mixed, parts[i], before, after, &names);
        assert(mixed.len <= 2 * input.len + 2);
        check_as_it_was(&same, parts[i], before, before, &names);
        assert(parts[i] == CHECK_INLINE_TESTS || str_equal(buf_str(&same), before));
    }
}
