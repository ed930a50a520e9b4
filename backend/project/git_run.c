#include "project/git_run.h"

#include "base/file.h"
#include "io/search_path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

enum {
    MAX_OUTPUT_BYTES = 64 << 20,
    READ_BYTES = 64 << 10
};

/* 0 if it did not start. */
static pid_t spawn(const struct git_call *call, int input, int output) {
    static char *const env[] = {"GIT_CONFIG_NOSYSTEM=1",       "GIT_ALLOW_PROTOCOL=none",
                                "GIT_GRAFT_FILE=/nonexistent", "GIT_NO_REPLACE_OBJECTS=1",
                                "GIT_LITERAL_PATHSPECS=1",     NULL};
    AUTO_FREE char *program = search_path_find("git");
    AUTO_STRINGS(argv);
    strings_add(&argv, "git", "-C", call->root, "--git-dir=.git", "-c", "core.fsmonitor=false", "-c",
                "core.commitGraph=false", "-c", "log.follow=false", "-c", "log.diffMerges=separate");
    strings_add_all(&argv, call->args);
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, 0);
    posix_spawn_file_actions_adddup2(&actions, output, 1);
    posix_spawn_file_actions_addopen(&actions, 2, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    return program && posix_spawn(&pid, program, &actions, NULL, argv.items, env) == 0 ? pid : 0;
}

static bool read_to_end(int fd, uint64_t timeout_ms, struct buf *out) {
    for (uint64_t start = uv_hrtime(); out->len < MAX_OUTPUT_BYTES;) {
        uint64_t spent_ms = (uv_hrtime() - start) / 1000000;
        int wait_ms = !timeout_ms ? -1 : spent_ms < timeout_ms ? (int)(timeout_ms - spent_ms) : 0;
        int ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms);
        ssize_t count = ready > 0 ? read(fd, buf_reserve(out, READ_BYTES), READ_BYTES) : -1;
        if (count > 0)
            buf_set_len(out, out->len + (size_t)count);
        else if (!count || !ready || errno != EINTR)
            return !count;
    }
    return false;
}

bool git_run(struct git_call call, struct buf *out) {
    uv_file to[2] = {-1, -1}, from[2] = {-1, -1};
    pid_t pid = uv_pipe(to, 0, 0) == 0 && uv_pipe(from, 0, 0) == 0 ? spawn(&call, to[0], from[1]) : 0;
    file_close(&to[0]);
    file_close(&from[1]);
    bool fed = pid && file_write_fd(to[1], call.input);
    file_close(&to[1]);
    bool whole = fed && read_to_end(from[0], call.timeout_ms, out);
    file_close(&from[0]);
    if (pid && !whole)
        kill(pid, SIGKILL);
    int status;
    return pid && waitpid(pid, &status, 0) == pid && status == 0 && whole;
}
