/* Whatever a command prints becomes text of a bounded length, with nothing in it that a terminal would obey.
 */
#include "fuzz.h"

#include "shell/output.h"

enum {
    REMARK_BYTES = 500
};

/* Repeating the input reaches what is done for long output. */
static void check_excerpt(struct str input, size_t room, size_t repeats) {
    AUTO(output_release) struct output output = {.guard = &fuzz_guard, .room = room};
    AUTO_BUF(text);
    for (size_t i = 0; i < repeats; i++) {
        output_add(&output, input);
        if (i == repeats / 2 && input.len % 2)
            output_take_so_far(&output, &text);
    }
    output_take(&output, &text);
    assert(is_text(buf_str(&text)) && !strpbrk(buf_cstr(&text), "\033\r\b\a"));
    assert(text.len <= 2 * (4 * room + REMARK_BYTES));
}

void fuzz_output(struct str input) {
    check_excerpt(input, OUTPUT_BYTES, 1);
    check_excerpt(input, 1000, input.len % 16 ? 3 : 100);
}
