#include "sandbox/intercept.h"

#include "base/file.h"
#include "base/path.h"
#include "sandbox/sockets.h"
#include "sandbox/supervisor.h"

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Declared here because distributions' headers lag behind their kernels. */
#define SET_LISTENER_FLAGS _IOW('!', 4, uint64_t)

enum {
    CALL_OPENAT2 = 437,
    CALL_FCHMODAT2 = 452,
    WAKE_ON_THIS_CORE = 1,    /* Linux 6.6 */
    ONLY_KILL_ENDS_WAIT = 32, /* 5.19; before, a signal makes a held call start again or give EINTR */
    NO_LINKS = 0x04,
    IN_ROOT = 0x10,
    WRITING = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC,
    MAX_LINKS = 40,
    PAGE_BYTES = 4096
};

struct open_request {
    uint64_t flags, mode, resolve;
};

/* Which arguments, counted from 1, name a file: a folder's descriptor, a path, or both. */
struct operand {
    unsigned char folder, path;
};

static const struct shape {
    int number;
    enum operation_kind kind;
    struct operand file, target;
    unsigned char flags; /* the argument that has them */
} shapes[] = {
    {SYS_openat, OPERATION_WRITE, {1, 2}, .flags = 3},
    {CALL_OPENAT2, OPERATION_WRITE, {1, 2}, .flags = 3},
    {SYS_truncate, OPERATION_WRITE, .file = {0, 1}},
    {SYS_unlinkat, OPERATION_REMOVE, .file = {1, 2}},
    {SYS_mkdirat, OPERATION_CREATE, .file = {1, 2}},
    {SYS_mknodat, OPERATION_CREATE, .file = {1, 2}},
    {SYS_symlinkat, OPERATION_CREATE, .file = {2, 3}},
    {SYS_linkat, OPERATION_CREATE, .file = {3, 4}},
    {SYS_renameat2, OPERATION_RENAME, {1, 2}, {3, 4}, .flags = 5},
    {SYS_fchmod, OPERATION_CHMOD, .file = {1, 0}},
    {SYS_fchmodat, OPERATION_CHMOD, .file = {1, 2}},
    {CALL_FCHMODAT2, OPERATION_CHMOD, .file = {1, 2}},
    {SYS_setxattr, OPERATION_CHMOD, .file = {0, 1}}, /* an access list sets the mode too */
    {SYS_fsetxattr, OPERATION_CHMOD, .file = {1, 0}},
#ifdef SYS_renameat
    {SYS_renameat, OPERATION_RENAME, {1, 2}, .target = {3, 4}},
#endif
#ifdef SYS_open /* newer processors have only the calls above */
    {SYS_open, OPERATION_WRITE, {0, 1}, .flags = 2},
    {SYS_creat, OPERATION_WRITE, .file = {0, 1}},
    {SYS_unlink, OPERATION_REMOVE, .file = {0, 1}},
    {SYS_rmdir, OPERATION_REMOVE, .file = {0, 1}},
    {SYS_mkdir, OPERATION_CREATE, .file = {0, 1}},
    {SYS_mknod, OPERATION_CREATE, .file = {0, 1}},
    {SYS_symlink, OPERATION_CREATE, .file = {0, 2}},
    {SYS_link, OPERATION_CREATE, .file = {0, 2}},
    {SYS_rename, OPERATION_RENAME, {0, 1}, .target = {0, 2}},
    {SYS_chmod, OPERATION_CHMOD, .file = {0, 1}},
#endif
};

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define RETURN(verdict) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict))
#define JUMP(test, value, yes, no) ((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no))

/* The sandbox's own filter has refused io_uring and other numberings of the calls. */
bool intercept_install(int gate) {
    struct sock_filter program[5 * COUNT(shapes)], *at = program;
    *at++ = LOAD(offsetof(struct seccomp_data, nr));
    if (sockets_are_held()) {
        *at++ = JUMP(BPF_JEQ, SYS_bind, 1, 0);
        *at++ = JUMP(BPF_JEQ, SYS_connect, 0, 1);
        *at++ = RETURN(SECCOMP_RET_USER_NOTIF);
    }
    for (const struct shape *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
        bool by_flags = shape->kind == OPERATION_WRITE && shape->flags && shape->number != CALL_OPENAT2;
        *at++ = JUMP(BPF_JEQ, (uint32_t)shape->number, 0, by_flags ? 4 : 1);
        if (by_flags) {
            *at++ = LOAD(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (shape->flags - 1U));
            *at++ = JUMP(BPF_JSET, WRITING, 1, 0);
            *at++ = RETURN(SECCOMP_RET_ALLOW);
        }
        *at++ = RETURN(SECCOMP_RET_USER_NOTIF);
    }
    *at++ = RETURN(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {(unsigned short)(at - program), program};
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    AUTO_CLOSE int fd =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | ONLY_KILL_ENDS_WAIT, &filter);
    if (fd < 0 && errno == EINVAL)
        fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    return fd >= 0 && handover_send(gate, HANDOVER_RUN, &fd, 1);
}

/* A filter holds for the thread that installs it, so it ends with this one. */
static void *try_listening(void *works) {
    struct sock_filter allow = RETURN(SECCOMP_RET_ALLOW);
    struct seccomp_notif_resp answer = {.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    AUTO_CLOSE int fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                     &(struct sock_fprog){1, &allow});
    *(bool *)works = fd >= 0 && ioctl(fd, SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno == ENOENT;
    return NULL;
}

/* We must also be able to read a command's memory, and to find it in /proc under the number that we know. */
bool intercept_is_possible(void) {
    static bool known, works;
    if (known)
        return works;
    known = true;
    AUTO_BUF(scope);
    AUTO_FREE char *self = path_resolve(NULL, "/proc/self");
    pthread_t thread;
    file_read("/proc/sys/kernel/yama/ptrace_scope", 16, &scope, NULL);
    if (*buf_cstr(&scope) != '3' && strtol(path_name(self), NULL, 10) == getpid() &&
        pthread_create(&thread, NULL, try_listening, &works) == 0)
        pthread_join(thread, NULL);
    return works;
}

/* Reading a call. */

static bool read_memory(pid_t thread, uint64_t address, void *to, size_t len) {
    struct iovec ours = {to, len},
                 theirs = {(void *)(uintptr_t)address, len}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == (ssize_t)len;
}

/* A page at a time, since the next may not be there. */
static bool read_string(pid_t thread, uint64_t address, char text[PATH_MAX]) {
    for (size_t len = 0, more; len < PATH_MAX; len += more) {
        more = LESSER(PAGE_BYTES - (address + len) % PAGE_BYTES, len ? PATH_MAX - len : 256);
        if (!read_memory(thread, address + len, text + len, more))
            return false;
        if (memchr(text + len, '\0', more))
            return true;
    }
    errno = ENAMETOOLONG;
    return false;
}

/* `path` is absolute in the sandbox, where /dev/stdout and /dev/fd lead through /proc/self. */
static ssize_t read_link(const struct listener *listener, pid_t thread, struct str path, char to[PATH_MAX]) {
    bool own = str_skip(&path, "/proc/self") || str_skip(&path, "/proc/thread-self");
    AUTO_FREE char *outside = own ? xformat("/proc/%d%s", thread, path.data) : NULL;
    return readlinkat(listener->root, own ? outside : path.data + 1, to, PATH_MAX - 1);
}

/* As path_resolve(), in the sandbox. Links are followed while `*links` lasts, the last one only if `whole`.
 */
static void walk(const struct listener *listener, pid_t thread, struct buf *at, const char *path, bool whole,
                 int *links) {
    if (*path == '/')
        buf_clear(at);
    for (struct str rest = str_of(path), name; str_next(&rest, '/', &name);) {
        size_t len = at->len;
        char target[PATH_MAX];
        if (str_is(name, ".."))
            buf_set_len(at, len - str_from_last(buf_str(at), '/').len);
        if (!name.len || str_is(name, ".") || str_is(name, ".."))
            continue;
        buf_addc(at, '/');
        buf_add(at, name);
        bool follow = *links > 0 && (whole || str_count(rest, '/') < rest.len);
        ssize_t count = follow ? read_link(listener, thread, buf_str(at), target) : -1;
        if (count > 0) {
            target[count] = '\0';
            buf_set_len(at, len);
            --*links;
            walk(listener, thread, at, target, true, links);
        }
    }
}

/* One system call, where looking at each name would take a dozen. */
static bool has_no_link(const struct listener *listener, const char *path, bool whole, bool *missing) {
    struct open_request how = {O_PATH | O_CLOEXEC | (whole ? 0 : O_NOFOLLOW), 0, NO_LINKS | IN_ROOT};
    AUTO_CLOSE int fd = (int)syscall(CALL_OPENAT2, listener->root, path, &how, sizeof how);
    *missing = fd < 0 && errno == ENOENT;
    return fd >= 0 || *missing;
}

/* NULL, with errno set, on failure. */
static char *resolve(const struct listener *listener, const struct seccomp_notif *call,
                     struct operand operand, bool whole, bool *missing) {
    char name[PATH_MAX], base[PATH_MAX], link[64];
    pid_t thread = (pid_t)call->pid;
    int folder = operand.folder ? (int)call->data.args[operand.folder - 1] : AT_FDCWD;
    AUTO_BUF(given);
    AUTO_BUF(real);
    *name = '\0';
    if (operand.path && !read_string(thread, call->data.args[operand.path - 1], name))
        return NULL;
    if (*name != '/') {
        snprintf(link, sizeof link, folder == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", thread, folder);
        ssize_t len = readlink(link, base, sizeof base);
        if (len < 0)
            return NULL;
        buf_add(&given, (struct str){base, (size_t)len});
        buf_addc(&given, '/');
    }
    buf_adds(&given, name);
    /* What /proc gives for a descriptor is resolved already. */
    int links = !*name || has_no_link(listener, given.data, whole, missing) ? 0 : MAX_LINKS;
    walk(listener, thread, &real, given.data, whole, &links);
    return buf_detach(&real);
}

static enum operation_kind kind_of_open(uint64_t flags) {
    if (!(flags & WRITING) || flags & (O_DIRECTORY | O_PATH)) /* so O_TMPFILE too, which has no name yet */
        return OPERATION_NONE;
    if (flags & O_CREAT && flags & O_EXCL)
        return OPERATION_CREATE;
    return flags & O_APPEND && !(flags & O_TRUNC) ? OPERATION_APPEND : OPERATION_WRITE;
}

/* Sets errno on failure. */
static bool describe(struct listener *listener, const struct seccomp_notif *notice, struct operation *call) {
    const struct shape *shape = shapes;
    while (shape < shapes + COUNT(shapes) - 1 && shape->number != call->number)
        shape++;
    struct open_request how = {.flags = shape->flags ? notice->data.args[shape->flags - 1] : O_WRONLY};
    if (call->number == CALL_OPENAT2 && !read_memory(call->thread, how.flags, &how, sizeof how))
        return false;
    call->kind = shape->kind == OPERATION_WRITE                ? kind_of_open(how.flags)
                 : shape->flags && how.flags & RENAME_EXCHANGE ? OPERATION_EXCHANGE
                                                               : shape->kind;
    if (call->kind == OPERATION_NONE)
        return true;
    if (how.resolve & IN_ROOT) {
        errno = ENOSYS; /* as before Linux 5.6, for which callers have another way */
        return false;
    }
    if (listener->root < 0) {
        AUTO_FREE char *root = xformat("/proc/%d/root", call->thread);
        listener->root = open(root, O_PATH | O_CLOEXEC);
    }
    return listener->root >= 0 &&
           (call->path =
                resolve(listener, notice, shape->file, call->kind <= OPERATION_CHMOD, &call->missing)) &&
           (!shape->target.path ||
            (call->target = resolve(listener, notice, shape->target, false, &(bool){0})));
}

void listener_accept(struct listener *listener, int gate) {
    int fds[HANDOVER_FDS];
    handover_receive(gate, fds);
    *listener = (struct listener){fds[0], -1};
    if (listener->fd >= 0)
        ioctl(listener->fd, SET_LISTENER_FLAGS, WAKE_ON_THIS_CORE);
}

bool listener_receive(struct listener *listener, int stop_fd, struct held_call *call) {
    for (;;) {
        struct pollfd ready[] = {{.fd = listener->fd, .events = POLLIN}, {.fd = stop_fd, .events = POLLIN}};
        struct seccomp_notif notice = {0};
        if (poll(ready, COUNT(ready), -1) < 0)
            continue;
        if (ready[1].revents || !(ready[0].revents & POLLIN))
            return false;
        if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            continue;
        if (notice.data.nr == SYS_bind || notice.data.nr == SYS_connect) {
            sockets_answer(listener->fd, &notice);
            continue;
        }
        *call = (struct held_call){notice.id, {.thread = (pid_t)notice.pid, .number = notice.data.nr}};
        bool understood = describe(listener, &notice, &call->operation);
        if (understood && call->operation.kind != OPERATION_NONE)
            return true;
        /* A descriptor that /proc lacks is not open. */
        listener_answer(listener, call, understood ? 0 : errno == ENOENT ? EBADF : errno);
    }
}

void listener_answer(const struct listener *listener, struct held_call *call, int error) {
    struct seccomp_notif_resp answer = {.id = call->id,
                                        .error = error == ANSWER_DONE ? 0 : -error,
                                        .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    while (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno == EINTR)
        continue;
    free(call->operation.path);
    free(call->operation.target);
}

#else

bool intercept_is_possible(void) {
    return false;
}

bool intercept_install(int gate) {
    return false;
}

void listener_accept(struct listener *listener, int gate) {
}

bool listener_receive(struct listener *listener, int stop_fd, struct held_call *call) {
    return false;
}

void listener_answer(const struct listener *listener, struct held_call *call, int error) {
}

#endif

void listener_release(struct listener *listener) {
    file_close(&listener->fd);
    file_close(&listener->root);
}

char *intercept_program(pid_t thread) {
    AUTO_FREE char *link = xformat("/proc/%d/exe", (int)thread);
    AUTO_FREE char *path = path_resolve(NULL, link);
    return xstrdup(streq(path, link) ? "" : path_name(path));
}

/* Its processor time outside the kernel, in hundredths of a second. */
static long user_ticks(pid_t thread) {
    AUTO_FREE char *path = xformat("/proc/%d/task/%d/stat", (int)thread, (int)thread);
    AUTO_BUF(text);
    file_read(path, 4096, &text, NULL);
    struct str rest = str_from_last(buf_str(&text), ')'), field;
    for (int i = 0; i < 12; i++)
        str_next(&rest, ' ', &field);
    return rest.len ? strtol(rest.data, NULL, 10) : 0;
}

/* The file has the number of the call that the thread sleeps in, or "running". A thread that never sleeps is
 * past the call once it has computed for a while. */
bool intercept_is_past(struct released_call *call) {
    AUTO_FREE char *path = xformat("/proc/%d/syscall", (int)call->thread);
    AUTO_BUF(state);
    if (!file_read(path, 1024, &state, NULL))
        return !file_exists(path);
    if (*buf_cstr(&state) != 'r')
        return strtol(buf_cstr(&state), NULL, 10) != call->number;
    long ticks = user_ticks(call->thread) + 1;
    call->ticks = call->ticks ? call->ticks : ticks;
    return ticks > call->ticks + 1;
}
