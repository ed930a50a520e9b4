/* One libFuzzer program for all targets; $FUZZ_TARGET chooses. See scripts/fuzz. */
#include "fuzz.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "project/project.h"

#include <fcntl.h>
#include <unistd.h>

static const struct target {
    const char *name;
    void (*run)(struct str input);
} targets[] = {
    {"document", fuzz_document},
    {"writer", fuzz_writer},
    {"sse", fuzz_sse},
    {"anthropic", fuzz_anthropic},
    {"openai-chat", fuzz_openai_chat},
    {"openai-responses", fuzz_openai_responses},
    {"gemini", fuzz_gemini},
    {"shell", fuzz_shell},
    {"jsonrpc", fuzz_jsonrpc},
    {"checkpoint", fuzz_checkpoint},
    {"set-up", fuzz_set_up},
    {"html", fuzz_html},
    {"scrub", fuzz_scrub},
    {"proxy", fuzz_proxy},
    {"hook", fuzz_hook},
    {"output", fuzz_output},
    {"check", fuzz_check},
    {"image", fuzz_image},
    {"upstreams", fuzz_upstreams},
    {"branches", fuzz_branches},
};

static const struct target *target;
static char scratch[] = "/tmp/agent-fuzz-XXXXXX";
struct settings fuzz_settings;
char *fuzz_project;
struct guard fuzz_guard;

static void remove_scratch(void) {
    file_remove_tree(scratch);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    for (size_t i = 0; i < COUNT(targets); i++)
        if (streq(targets[i].name, getenv("FUZZ_TARGET")))
            target = &targets[i];
    assert(target && mkdtemp(scratch));
    atexit(remove_scratch);
    setenv("HOME", scratch, 1);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("XDG_STATE_HOME");
    unsetenv("XDG_CACHE_HOME");
    fuzz_project = path_resolve(scratch, "project");
    assert(file_make_folders(fuzz_project, PRIVATE_FOLDER, NULL));
    fuzz_guard = project_guard(project_open(fuzz_project, NULL), fuzz_project);
    fuzz_settings = *fuzz_guard.settings;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run((struct str){(const char *)data, size});
    return 0;
}

void put(const char *name, struct str bytes) {
    AUTO_FREE char *path = path_resolve(fuzz_project, name);
    AUTO_FREE char *folder = path_parent(path);
    assert(file_is_folder(folder) || file_make_folders(folder, PRIVATE_FOLDER, NULL));
    unlink(path); /* truncating it would wait for the disk */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, PRIVATE_FILE);
    assert(file_write_fd(fd, bytes));
}

struct str take_piece(struct str *rest) {
    struct str piece = str_upto(*rest, rest->len ? 1 + (unsigned char)*rest->data % 7 : 0);
    *rest = str_from(*rest, piece.len);
    return piece;
}

bool is_text(struct str bytes) {
    return utf8_text_len(bytes) == bytes.len;
}
