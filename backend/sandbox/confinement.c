#include "sandbox/confinement.h"

#include "base/file.h"

#include <fcntl.h>
#include <poll.h>

enum {
    PROBE_MS = 1000
};

#ifdef __APPLE__
const struct confinement *const confinement = &confinement_seatbelt;
#else
const struct confinement *const confinement = &confinement_bwrap;
#endif

static bool can_open(const char *path, int flags) {
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC);
    return fd >= 0;
}

static bool can_connect(struct port port) {
    AUTO_CLOSE int fd = port_connect(loopback_socket(NULL, false), port);
    struct pollfd outcome = {.fd = fd, .events = POLLOUT};
    return fd >= 0 && (poll(&outcome, 1, PROBE_MS) <= 0 || !(outcome.revents & (POLLERR | POLLHUP)));
}

bool confinement_probe(const struct confinement *means, char **words, struct error *err) {
    if (means->enter && !means->enter(words + 2, err))
        return false;
    struct port port = {.number = (uint16_t)strtol(words[1], NULL, 10)};
    const char *passed = can_open(words[0], O_WRONLY)       ? "write"
                         : can_open(words[0], O_RDONLY)     ? "read"
                         : port.number && can_connect(port) ? "connection"
                                                            : NULL;
    return !passed || error_set(err, ERROR_FAILED, "it let a forbidden %s through", passed);
}
