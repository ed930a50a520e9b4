/* The confinement on macOS: the list of mounts as a profile for sandbox-exec. Seatbelt can only allow or deny
 * what is there, so /tmp and the caches are replaced through variables, and the loopback is the host's. */
#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "guard/scrub.h"
#include "sandbox/confinement.h"
#include "sandbox/network/proxy.h"

#include <stdio.h>

enum {
    MAX_SETTINGS_BYTES = 1 << 20,
    MAX_NETSTAT_BYTES = 16 << 20
};

static void add_rule(struct buf *profile, const char *rule, const char *filter, const char *path) {
    buf_addf(profile, "(%s (%s \"", rule, filter);
    for (; *path; path++)
        buf_addf(profile, "%s%c", strchr("\"\\", *path) ? "\\" : "", *path);
    buf_adds(profile, "\"))\n");
}

/* A command may use the Unix sockets where it may write. The folder itself stays where it is. */
static void add_writable(struct buf *profile, const char *path) {
    add_rule(profile, "allow file-read* file-write* network-bind network-outbound", "subpath", path);
    add_rule(profile, "deny file-write-unlink", "literal", path);
}

static bool has_credentials(const char *path) {
    AUTO_BUF(text);
    AUTO_BUF(cleaned);
    bool read = file_read(path, MAX_SETTINGS_BYTES, &text, NULL);
    buf_add(&cleaned, buf_str(&text));
    scrub_settings(&cleaned);
    return !read || !str_equal(buf_str(&text), buf_str(&cleaned));
}

static void add_mount(struct buf *profile, const struct mount *mount) {
    switch (mount->kind) {
    case MOUNT_HIDDEN:
    case MOUNT_SCRATCH:
    case MOUNT_CACHE:
    case MOUNT_SECRET:
    case MOUNT_STAND_IN:
        add_rule(profile, "deny file-read* file-write* network-bind network-outbound", "subpath",
                 mount->path);
        break;
    case MOUNT_READABLE:
    case MOUNT_LAYERED:
        add_rule(profile, "allow file-read*", "subpath", mount->path);
        break;
    case MOUNT_CLEANED:
        add_rule(profile, has_credentials(mount->path) ? "deny file-read*" : "allow file-read*", "literal",
                 mount->path);
        break;
    case MOUNT_PROTECTED:
        add_rule(profile, "deny file-write*", "subpath", mount->path);
        break;
    case MOUNT_PINNED:
        add_rule(profile, "deny file-write-unlink", "literal", mount->path);
        break;
    case MOUNT_WRITABLE:
        add_writable(profile, mount->path);
        break;
    }
}

/* As in "tcp4  0  0  127.0.0.1.5432  *.*  LISTEN". */
void seatbelt_read_netstat(struct str text, struct strings *ports) {
    for (struct str line; str_next(&text, '\n', &line);) {
        const char *peer = str_ends(str_trim_end(line), "LISTEN") ? str_find(line, str_of(" *.* ")) : NULL;
        AUTO_FREE char *local = peer ? str_dup(str_trim_end(str_between(line.data, peer))) : NULL;
        const char *dot = local ? strrchr(local, '.') : NULL;
        if (dot)
            strings_add_once(ports, dot + 1);
    }
}

/* libproc would leave out the services of other users, and the kernel's own list has no public format. */
static void list_ports(struct strings *ports) {
    AUTO_BUF(text);
    FILE *netstat = popen("/usr/sbin/netstat -an -p tcp", "r"); /* NOLINT(cert-env33-c) */
    if (!netstat)
        return;
    file_read_fd(fileno(netstat), "netstat", MAX_NETSTAT_BYTES, &text, NULL);
    if (pclose(netstat) == 0)
        seatbelt_read_netstat(buf_str(&text), ports);
}

static void add_port(struct buf *profile, const char *verdict, int port) {
    buf_addf(profile, "(%s network-outbound (remote ip \"localhost:%d\"))\n", verdict, port);
}

/* Seatbelt cannot tell whose a port is, and a test must reach the server that it starts. So the loopback is
 * open but for the ports that are the host's now. The probe's is one of them: no list means that none could
 * be had. */
static void add_loopback(struct buf *profile, const struct strings *host_ports,
                         const struct destinations *trusted) {
    if (host_ports && host_ports->len) {
        buf_adds(profile, "(allow network-outbound (remote ip \"localhost:*\"))\n");
        vec_each (port, host_ports)
            add_port(profile, "deny", (int)strtol(*port, NULL, 10));
        vec_each (service, trusted)
            add_port(profile, "deny", service->port);
    }
    for (int i = 0; i < PROXY_PORTS; i++)
        add_port(profile, "allow", proxy_first_port() + i);
}

/* `remote ip` and not `local ip`, which every outgoing connection would fit. */
static void add_network(struct buf *profile, const struct enclosure *enclosure) {
    const cJSON *settings = enclosure->guard->settings->values;
    AUTO(destinations_release) struct destinations services = {0};
    AUTO(destinations_release) struct destinations trusted = {0};
    hosts_add_services(&services, settings, false);
    hosts_add_trusted(&trusted, settings);
    if (enclosure->network)
        buf_adds(profile,
                 "(allow network-outbound (remote ip \"*:*\") (literal \"/private/var/run/mDNSResponder\"))\n"
                 "(allow network-bind network-inbound (local ip \"*:*\"))\n");
    else
        add_loopback(profile, enclosure->host_ports, &trusted);
    vec_each (service, &services)
        add_port(profile, "allow", service->port);
    vec_each (service, &trusted)
        buf_addf(profile, "(deny network-bind (local ip \"*:%d\"))\n", service->port);
}

static bool add_own_folder(struct buf *profile, struct launch *launch, const char *folder, const char *list,
                           struct error *err) {
    AUTO_FREE char *path = path_resolve(folder, list);
    add_writable(profile, path);
    json_each (variable, json_at(data_json("sandbox.json"), "redirected", list))
        strings_addf(&launch->before, "%s=%s%s", variable->string, path, variable->valuestring);
    return file_make_folders(path, PRIVATE_FOLDER, err);
}

static bool wrap(const struct enclosure *enclosure, struct launch *launch, struct error *err) {
    AUTO_FREE char *file = xformat("%s/profile-%s.sb", enclosure->scratch, random_id(8).text);
    AUTO_CLOSE int binary = -1;
    AUTO_FREE char *program = kernel_own_binary(&binary);
    AUTO_FREE char *resolved = path_resolve(NULL, program);
    AUTO_BUF(profile);
    buf_adds(&profile, data_get("seatbelt.sb"));
    vec_each (mount, enclosure->mounts)
        add_mount(&profile, mount);
    add_rule(&profile, "allow file-read*", "literal", resolved);
    add_network(&profile, enclosure);
    strings_add(&launch->before, "/usr/bin/sandbox-exec", "-f", file, "/usr/bin/env");
    return add_own_folder(&profile, launch, enclosure->scratch, "tmp", err) &&
           add_own_folder(&profile, launch, enclosure->caches, "caches", err) &&
           file_write(file, buf_str(&profile), PRIVATE_FILE, err);
}

static bool explain(const char *said, struct lacks *lacks, struct error *err) {
    return error_set(err, ERROR_FAILED, "%s%s", strstr(said, "sandbox-exec") ? "" : "sandbox-exec: ", said);
}

const struct confinement confinement_seatbelt = {
    .name = "Seatbelt", .wrap = wrap, .list_ports = list_ports, .explain = explain};
