#include "files/companions.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/paths.h"
#include "project/git_run.h"

enum {
    WAIT_MS = 1000,
    MAX_LOG_BYTES = 4 << 20,
    MAX_COMMIT_FILES = 20, /* a larger one is a rename or a reformat */
    MIN_COMMITS = 3,
    MAX_NAMED = 4
};

struct history {
    char *root;
    struct buf log;
};

static void read_log(void *ctx) {
    struct history *history = ctx;
    const char *const *args =
        GIT_ARGS("-c", "core.quotePath=false", "log", "-300", "--no-merges", "--no-renames",
                 "--no-show-signature", "--no-color", "--name-only", "--format=%x01");
    git_run((struct git_call){history->root, args, .timeout_ms = WAIT_MS}, &history->log);
}

void companions_describe(struct buf *out, const struct call *call) {
    const struct guard *guard = &call->workspace->guard;
    if (!call->workspace->commits && paths_is_work_tree(guard->root)) {
        AUTO_FREE char *root = xstrdup(guard->root);
        struct history history = {.root = root};
        fiber_work(read_log, &history);
        string_replace(&call->workspace->commits, str_dup(str_upto(buf_str(&history.log), MAX_LOG_BYTES)));
        buf_release(&history.log);
    }
    const char *own = path_relative(call->action.target, guard->root);
    AUTO_FREE char *line = xformat("\n%s\n", own);
    AUTO_STRINGS(others);
    size_t commits = 0, named = 0;
    for (struct str rest = str_of(call->workspace->commits), commit, name; str_next(&rest, '\1', &commit);) {
        if (!str_find(commit, str_of(line)) || str_count_lines(str_trim(commit)) > MAX_COMMIT_FILES)
            continue;
        for (commits++; str_next(&commit, '\n', &name);)
            if (name.len && !str_is(name, own))
                strings_take(&others, str_dup(name));
    }
    strings_sort(&others);
    for (size_t i = 0, count; i < others.len && named < MAX_NAMED; i += count) {
        for (count = 1; streq(others.items[i], others.items[i + count]);)
            count++;
        AUTO_FREE char *path = path_join(guard->root, others.items[i]);
        if (count < MIN_COMMITS || count * 2 <= commits || !file_exists(path) ||
            !policy_may_read(guard, path))
            continue;
        buf_adds(out, named++ ? ", " : "Usually changes together with ");
        utf8_add_excerpt(out, str_of(path_relative(path, guard->cwd)), SIZE_MAX);
        buf_addf(out, " (%zu of %zu commits)", count, commits);
    }
    buf_adds(out, named ? ".\n" : "");
}
