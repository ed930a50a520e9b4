/* The interface to a system's means of confining a process. */
#pragma once

#include "sandbox/executor.h"
#include "sandbox/hazards.h"
#include "sandbox/mounts.h"
#include "sandbox/stand_ins.h"

/* What this system has refused. Features are probed by trying them. */
struct lacks {
    bool layers;
    bool own_proc; /* as in containers */
};

/* What to confine commands to. */
struct enclosure {
    const struct guard *guard;
    const struct mounts *mounts;
    const char *scratch; /* the session's folder: for /tmp, and what only one start needs */
    const char *caches;  /* the project's folder */
    int layer;           /* which of its sets of layers no other sandbox is using */
    bool network;
    struct lacks lacks;
    struct stand_ins *stand_ins;
    const struct strings *host_ports; /* see list_ports; may be NULL */
};

struct confinement {
    const char *name;
    /* Adds to `launch` what starts an executor in the enclosure, and makes the files that this needs. */
    bool (*wrap)(const struct enclosure *enclosure, struct launch *launch, struct error *err);
    /* Optional. Runs in that executor, with the words that `wrap` added to `launch.after`, and closes what
     * the wrapper could not. */
    bool (*enter)(char **words, struct error *err);
    /* Optional. Hides or protects more files in a sandbox that is running. */
    bool (*cover)(const struct executor *executor, const struct mounts *covers);
    /* Only where the loopback is the host's. Adds the number of each port that something listens on. */
    void (*list_ports)(struct strings *ports);
    /* Given what an executor `said` as it failed to start, either adds to `lacks`, so that it is worth
     * another try, or fails with the cause. */
    bool (*explain)(const char *said, struct lacks *lacks, struct error *err);
};

extern const struct confinement confinement_bwrap, confinement_seatbelt;
/* Its list_ports, given what netstat printed. */
void seatbelt_read_netstat(struct str text, struct strings *ports);
/* This system's. */
extern const struct confinement *const confinement;

/* Runs in a new executor, before any command. `words` are a file and a port (or 0) of the host, and then
 * those for `enter`. Fails unless writing that file, reading it and connecting to that port all fail. */
bool confinement_probe(const struct confinement *means, char **words, struct error *err);
