/* What a hook prints becomes bounded text, and one that exits with 2 always blocks. The input is its standard
 * error and its standard output, with a form feed between. To run a shell for each would be too slow, so this
 * takes in the source of the reader. */
#include "fuzz.h"

#include "shell/hooks.c"

static void drop_event(struct host *host, const char *event, cJSON *params) {
    cJSON_Delete(params);
}

static void read_answer(const char *event, int code, struct str input) {
    static const struct host_ops ops = {.tell = drop_event};
    struct workspace workspace = {.host = &(struct host){.ops = &ops}, .guard = fuzz_guard};
    AUTO_JSON cJSON *hook = json_object("command", json_string("check"));
    struct hooks hooks = {.workspace = &workspace, .event = event, .hook = hook, .divider = {"\f"}};
    struct shell_result result = {.code = code};
    utf8_add_repaired(&result.output, input);
    take_result(&hooks, &result);
    assert(code != EXIT_BLOCKS || hooks.verdict.blocked.len);
    assert(!hooks.verdict.ends_turn || hooks.verdict.blocked.len);
    struct buf *texts[] = {&hooks.verdict.blocked, &hooks.verdict.doubt, &hooks.verdict.context};
    for (size_t i = 0; i < COUNT(texts); i++) {
        assert(is_text(buf_str(texts[i])) && texts[i]->len < 4 * MAX_WORDS_BYTES);
        buf_release(texts[i]);
    }
    buf_release(&result.output);
}

void fuzz_hook(struct str input) {
    static const char *const events[] = {"PreToolUse", "UserPromptSubmit", "Stop"};
    for (size_t i = 0; i < COUNT(events); i++)
        for (int code = 0; code <= EXIT_BLOCKS; code++)
            read_answer(events[i], code, input);
}
