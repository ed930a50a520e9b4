#include "sandbox/supervisor.h"

#include "base/file.h"
#include "io/timer.h"
#include "sandbox/confinement.h"
#include "sandbox/intercept.h"
#include "sandbox/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#define MAX_FILE_BYTES ((rlim_t)16 << 30)

enum {
    MAX_PROCESSES = 8192,
    GRACE_MS = 500,
    WATCH_MS = 100,
    CANNOT_RUN = 126
};

typedef VEC(pid_t) pids;

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(HANDOVER_FDS * sizeof(int))];
};

bool handover_send(int socket, enum handover what, const int *fds, size_t count) {
    size_t len = count * sizeof(int);
    union rights rights = {.bytes = {0}};
    rights.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(len), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), fds, len);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){(char)what}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_SPACE(len)};
    return sendmsg(socket, &message, MSG_DONTWAIT) == 1;
}

int handover_receive(int socket, int fds[HANDOVER_FDS]) {
    unsigned char what = 0;
    union rights rights = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&what, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    memset(fds, -1, HANDOVER_FDS * sizeof(int));
    if (recvmsg(socket, &message, 0) <= 0 || message.msg_flags & MSG_CTRUNC || !message.msg_controllen)
        return -1;
    memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
    for (int i = 0; i < HANDOVER_FDS && fds[i] >= 0; i++)
        fcntl(fds[i], F_SETFD, FD_CLOEXEC);
    return what;
}

int handover_open(enum handover what) {
    int fd = what == HANDOVER_MOUNTS ? open("/proc/self/ns/mnt", O_RDONLY)
                                     : socket(what == HANDOVER_IPV6 ? AF_INET6 : AF_INET, SOCK_STREAM, 0);
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

static void on_child_changed(int signal) {
}

/* Sleeps until `fd` (unless negative) can be read, which gives 1; a child changes, -1; or time is up, 0. */
static int await(int fd, const struct timespec *limit) {
    fd_set readable;
    FD_ZERO(&readable);
    if (fd >= 0)
        FD_SET(fd, &readable);
    sigset_t blocked;
    sigemptyset(&blocked);
    return pselect(fd + 1, &readable, NULL, NULL, limit, &blocked);
}

/* Each command has a keeper: a process that adopts all its orphans, and so can end them and no others. */

static bool read_request(int channel, struct buf *request) {
    while (str_count(buf_str(request), '\0') < 3) {
        ssize_t count = read(channel, buf_reserve(request, 1 << 16), 1 << 16);
        if (count <= 0)
            return false;
        buf_set_len(request, request->len + (size_t)count);
    }
    return true;
}

static pid_t start_shell(const char *shell, const char *cwd, const char *command, const cJSON *options) {
    if (chdir(cwd) < 0) {
        dprintf(STDERR_FILENO, "cannot enter %s: %s\n", cwd, strerror(errno));
        return -1;
    }
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    json_each (variable, json_get(options, "env"))
        putenv(variable->valuestring);
    char *const argv[] = {"bash", "--norc", "-c", "--", (char *)command, NULL};
    int failure = posix_spawn(&pid, shell, NULL, &attributes, argv, environ);
    if (failure)
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", shell, strerror(failure));
    return failure ? -1 : pid;
}

/* Collects the children that have ended. Returns whether `shell` was among them. */
static bool reap(pid_t shell, int *code) {
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == shell) {
            *code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            return true;
        }
    }
    return false;
}

static void report_listening(int channel, struct run_report *report) {
    struct listening before = report->listening;
    kernel_find_listening(&report->listening);
    bool same = before.len == report->listening.len;
    for (size_t i = 0; same && i < before.len; i++)
        same = before.ports[i].number == report->listening.ports[i].number &&
               before.ports[i].ipv6 == report->listening.ports[i].ipv6;
    if (!same)
        send(channel, report, sizeof *report, 0);
}

/* Not setrlimit(), which holds for one process and counts memory that is only reserved; and most users cannot
 * make a cgroup. A child that is reaped while we add up counts twice, so the time must be over in two looks
 * running. */
static int find_excess(int64_t megabytes, int64_t seconds, bool *was_over) {
    int64_t max_bytes = megabytes ? LESSER(megabytes, INT32_MAX) << 20 : INT64_MAX;
    struct consumption used = kernel_measure(max_bytes);
    bool is_over = seconds && used.cpu_ms / 1000 >= seconds, twice = is_over && *was_over;
    *was_over = is_over;
    return used.bytes > max_bytes ? RUN_OVER_MEMORY : twice ? RUN_OVER_CPU : 0;
}

/* Returns false if the command is to stop. */
static bool obey(pid_t shell, int channel) {
    char word = 0;
    bool goes_on = read(channel, &word, 1) == 1;
    kill(-shell, word == RUN_PAUSE ? SIGSTOP : SIGCONT);
    return goes_on;
}

static int wait_for_shell(pid_t shell, int channel, const cJSON *options) {
    int64_t megabytes = json_get_int(options, "max_memory"), seconds = json_get_int(options, "max_cpu");
    bool serves = json_get_bool(options, "serves"), limited = megabytes || seconds, was_over = false;
    int code = 128 + SIGKILL;
    struct run_report report = {.code = RUN_LOST};
    do {
        if (reap(shell, &code))
            return code;
        int excess = limited ? find_excess(megabytes, seconds, &was_over) : 0;
        if (excess)
            return excess;
        if (serves)
            report_listening(channel, &report);
    } while (await(channel, serves || limited ? &(struct timespec){.tv_nsec = 1000000L * WATCH_MS} : NULL) <=
                 0 ||
             obey(shell, channel));
    kill(-shell, SIGTERM);
    for (uint64_t end = clock_ms() + GRACE_MS; !reap(shell, &code) && clock_ms() < end;)
        await(-1, &(struct timespec){.tv_nsec = 1000000L * GRACE_MS / 10});
    return code;
}

static void kill_descendants(void) {
    while (waitpid(-1, NULL, WNOHANG) >= 0 && kernel_kill_children(NULL, 0))
        continue;
}

static bool pass_gate(int gate) {
    char word;
    if (read(gate, &word, 1) != 1)
        return false;
    if (word == GATE_OPEN ? sockets_refuse() : intercept_install(gate))
        return true;
    dprintf(STDERR_FILENO, "cannot record the command's changes: %s\n", strerror(errno));
    return false;
}

static void keep_command(const char *shell, int line) {
    close(SUPERVISOR_CONTROL_FD);
    setsid();
    kernel_take_charge();
    int fds[HANDOVER_FDS];
    if (handover_receive(line, fds) != HANDOVER_RUN)
        return;
    int output = fds[0], channel = fds[1], gate = fds[2];
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close(output);
    AUTO_BUF(request);
    if (!read_request(channel, &request) || !pass_gate(gate))
        return;
    const char *command = request.data + strlen(request.data) + 1;
    AUTO_JSON cJSON *options = json_parse(str_of(command + strlen(command) + 1), NULL);
    pid_t pid = start_shell(shell, request.data, command, options);
    struct run_report report = {.code = pid < 0 ? CANNOT_RUN : wait_for_shell(pid, channel, options)};
    if (pid > 0)
        kill(-pid, SIGKILL);
    kill_descendants();
    send(channel, &report, sizeof report, 0);
}

/* The parent of the keepers. In the sandbox it is process 1, which no command can signal. */

/* Forking takes a tenth of a short command's time, so each keeper is made ahead. Returns the socket on which
 * it awaits its command, or -1. */
static int start_keeper(const char *shell, pids *keepers) {
    int ends[2] = {-1, -1};
    pid_t keeper = uv_socketpair(SOCK_STREAM, 0, ends, 0, 0) == 0 ? fork() : -1;
    if (keeper == 0) {
        close(ends[0]);
        keep_command(shell, ends[1]);
        _exit(0);
    }
    file_close(&ends[1]);
    if (keeper < 0)
        file_close(&ends[0]);
    else
        vec_push(keepers, keeper);
    return ends[0];
}

static bool accept_command(const char *shell, pids *keepers, int *next_keeper) {
    if (*next_keeper < 0 || send(*next_keeper, "", 0, 0) < 0) { /* a command may have killed it */
        file_close(next_keeper);
        *next_keeper = start_keeper(shell, keepers);
    }
    int fds[HANDOVER_FDS], what = handover_receive(SUPERVISOR_CONTROL_FD, fds);
    if (what < 0)
        return false;
    if (what != HANDOVER_RUN) {
        AUTO_CLOSE int opened = handover_open(what);
        handover_send(fds[0], what, &opened, 1);
        return close(fds[0]) == 0;
    }
    if (!handover_send(*next_keeper, what, fds, COUNT(fds)))
        dprintf(fds[0], "cannot start a process: too many are running\n");
    for (size_t i = 0; i < COUNT(fds); i++)
        close(fds[i]);
    file_close(next_keeper);
    *next_keeper = start_keeper(shell, keepers);
    return true;
}

/* A command can kill or suspend its keeper. Its processes then fall to us, and are ended. */
static void tend_keepers(pids *keepers) {
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        vec_remove_item(keepers, child);
        while (status != 0 && kernel_kill_children(keepers->items, keepers->len))
            continue;
    }
}

static void serve(const char *shell) {
    kernel_close_from(SUPERVISOR_CONTROL_FD + 1); /* whatever the editor left open would be a way out */
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    kernel_take_charge();
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child_changed, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child_changed}, NULL);
    signal(SIGPIPE, SIG_IGN);
    dprintf(STDOUT_FILENO, SUPERVISOR_READY);

    pids keepers = {0};
    int next_keeper = -1;
    while (await(SUPERVISOR_CONTROL_FD, NULL) < 0 || accept_command(shell, &keepers, &next_keeper))
        tend_keepers(&keepers);
    vec_release(&keepers);
    kill_descendants();
}

/* Fails, harmlessly, if the limit is already lower. */
static void lower_limit(int resource, rlim_t most) {
    setrlimit(resource, &(struct rlimit){most, most});
}

static bool confine(char **words, struct error *err) {
    lower_limit(RLIMIT_NPROC, MAX_PROCESSES);
    lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES);
    lower_limit(RLIMIT_CORE, 0);
    return confinement_probe(confinement, words, err);
}

void supervisor_main(char **words, struct error *err) {
    struct stat control;
    if (!words[0] || fstat(SUPERVISOR_CONTROL_FD, &control) < 0 || !S_ISSOCK(control.st_mode)) {
        error_set(err, ERROR_SETUP, "only nvim-agent itself starts an executor");
    } else if (!words[1] || confine(words + 1, err)) {
        serve(words[0]);
        _exit(0); /* a leak checker that runs at exit would have to trace us */
    }
}
