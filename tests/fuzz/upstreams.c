/* What we save of git's settings for a command changes nothing but what branches follow. */
#include "fuzz.h"

#include "config/gitconfig.h"
#include "sandbox/upstreams.h"

#define SETTINGS "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = ../origin\n"

static void add_other_settings(struct buf *out, const char *path) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read(&config, path);
    for (size_t i = 0; i < config.keys.len; i++)
        if (!text_starts(config.keys.items[i], "branch."))
            buf_addf(out, "%s=%s\n", config.keys.items[i], config.values.items[i]);
}

void fuzz_upstreams(struct str input) {
    AUTO_FREE char *config = path_join(fuzz_project, ".git/config"), *lock = xformat("%s.lock", config);
    AUTO(buf_release) struct buf text = {0}, before = {0}, after = {0};
    buf_adds(&text, SETTINGS);
    put(".git/HEAD", str_of("ref: refs/heads/main\n"));
    put(config, buf_str(&text));
    add_other_settings(&before, config);
    buf_add(&text, input);
    put(lock, buf_str(&text));
    bool saved = upstreams_save(fuzz_project, &(struct operation){OPERATION_RENAME, lock, .target = config});
    add_other_settings(&after, config);
    assert(str_equal(buf_str(&before), buf_str(&after)) && (saved || input.len));
}
