#include "sandbox/kernel.h"

#include "base/file.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

void kernel_close_from(int first) {
    file_each (number, file_exists("/proc/self/fd") ? "/proc/self/fd" : "/dev/fd") {
        int fd = (int)strtol(number.name, NULL, 10);
        if (fd >= first)
            close(fd);
    }
}

static int64_t cpu_ms_of_reaped(void) {
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 +
           (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000;
}

#ifdef __linux__

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>

char *kernel_own_binary(int *fd) {
    *fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    return xstrdup("/proc/self/fd/4");
}

void kernel_take_charge(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "nvim-agent");
    prctl(PR_SET_DUMPABLE, 0);
}

static void read_proc(const char *pid, const char *name, struct buf *text) {
    AUTO_CLOSE int fd = open(path_format("/proc/%s/%s", pid, name).text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        file_read_fd(fd, name, 1 << 20, text, NULL);
}

/* The last number on a line of such a file, or 0. */
static int64_t proc_number(const char *pid, const char *name, const char *label) {
    AUTO_BUF(text);
    read_proc(pid, name, &text);
    str_each (line, buf_str(&text), '\n') {
        const char *tab = memrchr(line.data, '\t', line.len);
        if (str_skip(&line, label))
            return strtoll(tab ? tab : line.data, NULL, 10);
    }
    return 0;
}

static pid_t status_number(const char *pid, const char *label) {
    return (pid_t)proc_number(pid, "status", label);
}

static bool is_among(pid_t pid, const pid_t *pids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

static bool descends_from(const char *pid, pid_t ancestor, bool directly) {
    pid_t parent = status_number(pid, "PPid:");
    AUTO_FREE char *name = xformat("%d", parent);
    return parent == ancestor || (!directly && parent > 0 && descends_from(name, ancestor, false));
}

static void list_descendants(struct strings *pids, bool only_children) {
    pid_t self = status_number("self", "Pid:");
    file_each (entry, "/proc")
        if (isdigit((unsigned char)*entry.name) && descends_from(entry.name, self, only_children))
            strings_add(pids, entry.name);
}

/* In a container /proc may be that of an outer namespace; NSpid then ends in the number that we know. */
bool kernel_kill_children(const pid_t *spared, size_t spared_count) {
    AUTO_STRINGS(children);
    list_descendants(&children, true);
    AUTO_FREE pid_t *killed = xmalloc((children.len + 1) * sizeof *killed);
    size_t count = 0;
    vec_each (name, &children) {
        pid_t child = status_number(*name, "NSpid:");
        if (child > 0 && !is_among(child, spared, spared_count) && kill(child, SIGKILL) == 0)
            killed[count++] = child;
    }
    for (size_t i = 0; i < count; i++)
        waitpid(killed[i], NULL, 0);
    return count > 0;
}

typedef VEC(struct inet_diag_msg) listeners;

/* /proc/net/tcp would take milliseconds, as it goes through every connection of the machine. */
static void list_listeners(listeners *found, uint8_t family) {
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                 {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN}};
    _Alignas(struct nlmsghdr) char reply[8 << 10];
    for (ssize_t len = send(fd, &request, sizeof request, 0);
         len >= 0 && (len = recv(fd, reply, sizeof reply, 0)) > 0;) {
        for (struct nlmsghdr *at = (void *)reply; NLMSG_OK(at, len); at = NLMSG_NEXT(at, len)) {
            if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            vec_push(found, *(struct inet_diag_msg *)NLMSG_DATA(at));
        }
    }
}

/* Its own time and that of the children it has reaped are fields 14 to 17; the name is field 2. */
static int64_t cpu_ms_of(const char *pid) {
    AUTO_BUF(text);
    read_proc(pid, "stat", &text);
    struct str rest = str_of(strrchr(buf_cstr(&text), ')')), word;
    int64_t ticks = 0;
    for (int field = 2; field <= 17 && str_next(&rest, ' ', &word); field++)
        ticks += field >= 14 ? strtoll(word.data, NULL, 10) : 0;
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

struct consumption kernel_measure(int64_t max_bytes) {
    AUTO_STRINGS(pids);
    struct consumption used = {.cpu_ms = cpu_ms_of_reaped()};
    list_descendants(&pids, false);
    vec_each (pid, &pids) {
        used.cpu_ms += cpu_ms_of(*pid);
        used.bytes += proc_number(*pid, "status", "RssAnon:") * 1024;
    }
    for (size_t i = 0; used.bytes > max_bytes && i < pids.len; i++) {
        int64_t share = proc_number(pids.items[i], "smaps_rollup", "Pss_Anon:");
        if (share)
            used.bytes -= (proc_number(pids.items[i], "status", "RssAnon:") - share) * 1024;
    }
    return used;
}

static void list_sockets_of_descendants(struct strings *sockets) {
    AUTO_STRINGS(pids);
    list_descendants(&pids, false);
    vec_each (pid, &pids) {
        AUTO_FREE char *folder = xformat("/proc/%s/fd", *pid);
        file_each (fd, folder) {
            char target[32] = "";
            if (readlink(fd.path, target, sizeof target - 1) > 0)
                strings_add(sockets, target);
        }
    }
}

void kernel_find_listening(struct listening *listening) {
    static uint64_t last_sum;
    listeners all = {0};
    uint64_t sum = 0;
    list_listeners(&all, AF_INET);
    list_listeners(&all, AF_INET6);
    vec_each (each, &all)
        sum = sum * 31 + each->idiag_inode;
    AUTO_STRINGS(ours);
    if (sum != last_sum) {
        *listening = (struct listening){0};
        list_sockets_of_descendants(&ours);
    }
    last_sum = sum;
    vec_each (each, &all) {
        AUTO_FREE char *name = xformat("socket:[%u]", each->idiag_inode);
        struct port port = {ntohs(each->id.idiag_sport),
                            each->idiag_family == AF_INET6 && !each->id.idiag_src[2]};
        if (strings_has(&ours, name) && listening->len < COUNT(listening->ports))
            listening->ports[listening->len++] = port; /* ::ffff:127.0.0.1, which Java takes, is IPv4 */
    }
    vec_release(&all);
}

#else

#include <libproc.h>
#include <mach/mach_time.h>

enum {
    MAX_LISTED = 4096
};

/* Those in our session, which an orphan stays in. */
static int list_descendants(pid_t pids[MAX_LISTED]) {
    int all = proc_listpids(PROC_UID_ONLY, getuid(), pids, MAX_LISTED * sizeof *pids) / (int)sizeof *pids;
    int count = 0;
    for (int i = 0; i < all; i++)
        if (pids[i] > 0 && pids[i] != getpid() && getsid(pids[i]) == getpid())
            pids[count++] = pids[i];
    return count;
}

struct consumption kernel_measure(int64_t max_bytes) {
    struct consumption used = {.cpu_ms = cpu_ms_of_reaped()};
    mach_timebase_info_data_t tick;
    mach_timebase_info(&tick);
    pid_t pids[MAX_LISTED];
    for (int i = list_descendants(pids); i-- > 0;) {
        struct rusage_info_v2 info = {0};
        proc_pid_rusage(pids[i], RUSAGE_INFO_V2, (rusage_info_t *)&info);
        uint64_t ticks =
            info.ri_user_time + info.ri_system_time + info.ri_child_user_time + info.ri_child_system_time;
        used.cpu_ms += (int64_t)(ticks * tick.numer / tick.denom / 1000000);
        used.bytes += (int64_t)info.ri_phys_footprint;
    }
    return used;
}

char *kernel_own_binary(int *fd) {
    char path[PATH_MAX] = "";
    uv_exepath(path, &(size_t){sizeof path});
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return xstrdup(path);
}

void kernel_take_charge(void) {
}

bool kernel_kill_children(const pid_t *spared, size_t spared_count) {
    return false;
}

static void add_listening(struct listening *listening, pid_t pid) {
    struct proc_fdinfo fds[MAX_LISTED];
    int count = proc_pidinfo(pid, PROC_PIDLISTFDS, 0, fds, sizeof fds) / (int)sizeof *fds;
    for (int i = 0; i < count && listening->len < COUNT(listening->ports); i++) {
        struct socket_fdinfo info;
        const struct tcp_sockinfo *tcp = &info.psi.soi_proto.pri_tcp;
        if (fds[i].proc_fdtype == PROX_FDTYPE_SOCKET &&
            proc_pidfdinfo(pid, fds[i].proc_fd, PROC_PIDFDSOCKETINFO, &info, sizeof info) > 0 &&
            info.psi.soi_kind == SOCKINFO_TCP && tcp->tcpsi_state == TSI_S_LISTEN)
            listening->ports[listening->len++] = (struct port){ntohs((uint16_t)tcp->tcpsi_ini.insi_lport),
                                                               !(tcp->tcpsi_ini.insi_vflag & INI_IPV4)};
    }
}

void kernel_find_listening(struct listening *listening) {
    pid_t pids[MAX_LISTED];
    *listening = (struct listening){0};
    for (int i = list_descendants(pids); i-- > 0;)
        add_listening(listening, pids[i]);
}

#endif
