#include "sandbox/sockets.h"

#include "base/file.h"
#include "base/path.h"
#include "io/timer.h"

static bool held;

void sockets_hold(void) {
    held = true;
}

bool sockets_are_held(void) {
    return held;
}

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

enum {
    MAX_BINDINGS = 4096,
    CLOCK_TICK_NS = 20000000,
    BIND_NS = 2000000000 /* how long a bind() may take once it is let go */
};

/* The latest, of all sandboxes. A folder's inode and a name outlast a rename of the folder. */
static struct binding {
    char *place;
    int64_t time_ns;
} bindings[MAX_BINDINGS];
static size_t bindings_made;
static pthread_mutex_t bindings_lock = PTHREAD_MUTEX_INITIALIZER;

struct request {
    int listener;
    struct seccomp_notif call;
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_storage) + 1];
    } address;
    socklen_t len;
};

/* The executor's filter has refused other numberings of the calls. */
bool sockets_refuse(void) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return !held ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(program), program}) == 0;
}

static struct path proc_path(const struct request *r, const char *name) {
    return path_format("/proc/%u/%s", r->call.pid, name);
}

static bool names_file(const struct request *r) {
    return r->address.any.sa_family == AF_UNIX && *r->address.local.sun_path;
}

/* Opens a path as the command sees it. */
static int open_inside(const struct request *r, const char *path) {
    AUTO_CLOSE int root = open(proc_path(r, "root").text, O_PATH | O_CLOEXEC);
    char cwd[PATH_MAX] = "";
    if (*path != '/' && readlink(proc_path(r, "cwd").text, cwd, sizeof cwd - 1) < 0)
        return -1;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, root, path_format("%s/%s", cwd, path).text, &how, sizeof how);
}

/* NULL unless commands can write to the folder. */
static char *place_of(const struct request *r, const char *path) {
    AUTO_CLOSE int folder = open_inside(r, path_format("%.*s.", (int)(path_name(path) - path), path).text);
    struct statvfs mount;
    struct stat info;
    if (fstat(folder, &info) < 0 || fstatvfs(folder, &mount) < 0 || mount.f_flag & ST_RDONLY)
        return NULL;
    return xformat("%lu %lu %s", (unsigned long)info.st_dev, (unsigned long)info.st_ino, path_name(path));
}

static void note_binding(const struct request *r) {
    const char *path = r->address.bytes + offsetof(struct sockaddr_un, sun_path);
    AUTO_CLOSE int taken = open_inside(r, path);
    if (taken >= 0)
        return;
    pthread_mutex_lock(&bindings_lock);
    struct binding *binding = &bindings[bindings_made++ % MAX_BINDINGS];
    free(binding->place);
    *binding = (struct binding){place_of(r, path), clock_wall_ns()};
    pthread_mutex_unlock(&bindings_lock);
}

static bool is_own(const struct request *r, int file) {
    char path[PATH_MAX] = "";
    struct statvfs mount;
    uv_fs_t status;
    if (readlink(path_format("/proc/self/fd/%d", file).text, path, sizeof path - 1) < 0 ||
        fstatvfs(file, &mount) < 0 || mount.f_flag & ST_RDONLY || uv_fs_fstat(NULL, &status, file, NULL) < 0)
        return false;
    uv_timespec_t born =
        status.statbuf.st_birthtim.tv_sec ? status.statbuf.st_birthtim : status.statbuf.st_mtim;
    int64_t born_ns = NANOSECONDS(born);
    AUTO_FREE char *place = place_of(r, path);
    bool own = false;
    pthread_mutex_lock(&bindings_lock);
    for (const struct binding *b = bindings; b < bindings + LESSER(bindings_made, (size_t)MAX_BINDINGS); b++)
        own |=
            streq(b->place, place) && born_ns > b->time_ns - CLOCK_TICK_NS && born_ns < b->time_ns + BIND_NS;
    pthread_mutex_unlock(&bindings_lock);
    return own;
}

/* Abstract names belong to a network. */
static bool shares_our_network(const struct request *r) {
    struct stat ours, theirs;
    return stat("/proc/self/ns/net", &ours) < 0 || stat(proc_path(r, "ns/net").text, &theirs) < 0 ||
           ours.st_ino == theirs.st_ino;
}

static int take_socket(const struct request *r) {
    AUTO_BUF(status);
    const char *group = file_read(proc_path(r, "status").text, 1 << 16, &status, NULL)
                            ? strstr(status.data, "\nTgid:")
                            : NULL;
    AUTO_CLOSE int process =
        group ? (int)syscall(SYS_pidfd_open, strtol(group + strlen("\nTgid:"), NULL, 10), 0) : -1;
    return (int)syscall(SYS_pidfd_getfd, process, (int)r->call.data.args[0], 0);
}

/* Returns an errno. */
static int connect_for(struct request *r) {
    AUTO_CLOSE int socket = take_socket(r);
    AUTO_CLOSE int file = -1;
    if (socket < 0 || ioctl(r->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &r->call.id) < 0)
        return errno;
    if (names_file(r)) {
        if ((file = open_inside(r, r->address.bytes + offsetof(struct sockaddr_un, sun_path))) < 0)
            return errno;
        if (!is_own(r, file))
            return EACCES;
        snprintf(r->address.local.sun_path, sizeof r->address.local.sun_path, "/proc/self/fd/%d", file);
        r->len = sizeof r->address.local;
    } else if (r->address.any.sa_family == AF_UNIX && shares_our_network(r)) {
        return EPERM;
    }
    return connect(socket, &r->address.any, r->len) < 0 ? errno : 0;
}

static void respond(int listener, uint64_t id, int error, uint32_t flags) {
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = id, .error = -error, .flags = flags});
}

static void *connect_and_respond(void *ctx) {
    AUTO_FREE struct request *r = ctx;
    respond(r->listener, r->call.id, connect_for(r), 0);
    close(r->listener);
    return NULL;
}

void sockets_answer(int listener, const struct seccomp_notif *call) {
    struct request r = {.call = *call, .len = (socklen_t)call->data.args[2]};
    struct iovec ours = {&r.address, r.len},
                 theirs = {(void *)(uintptr_t)call->data.args[1], r.len}; // NOLINT(performance-no-int-to-ptr)
    pthread_t thread;
    if (r.len >= sizeof r.address.bytes ||
        process_vm_readv((pid_t)call->pid, &ours, 1, &theirs, 1, 0) != r.len) {
        respond(listener, call->id, EINVAL, 0);
    } else if (call->data.nr == SYS_bind) {
        if (names_file(&r))
            note_binding(&r);
        respond(listener, call->id, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
    } else { /* it may block for long */
        r.listener = fcntl(listener, F_DUPFD_CLOEXEC, 0);
        struct request *copy = xmemdup(&r, sizeof r);
        if (pthread_create(&thread, NULL, connect_and_respond, copy) == 0)
            pthread_detach(thread);
        else
            connect_and_respond(copy);
    }
}

#else

bool sockets_refuse(void) {
    return true;
}

#endif
