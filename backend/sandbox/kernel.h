/* What POSIX lacks for keeping processes in hand. Without Linux each of these does the little that it can. */
#pragma once

#include "base/error.h"
#include "sandbox/network/relay.h"

#include <stdint.h>
#include <sys/types.h>

#ifndef __linux__
extern char **environ; /* only Linux has it in unistd.h */
#endif

/* The path by which a child that holds our binary as descriptor 4 can run it, and that descriptor. It is the
 * running binary, even if the file is hidden from the child or has been replaced. */
char *kernel_own_binary(int *fd);

/* Orphaned descendants become our children, so that none can leave by setsid() or a double fork; and none
 * can trace us, or open our descriptors or memory. */
void kernel_take_charge(void);
/* Kills each child that is not among `spared`, and waits for it. Returns whether there was one. */
bool kernel_kill_children(const pid_t *spared, size_t spared_count);
/* Closes every descriptor from `first` up. */
void kernel_close_from(int first);

/* The TCP ports on which a command's processes take connections from the loopback. */
struct listening {
    size_t len;
    struct port ports[16];
};

/* Brings `listening`, that of our descendants, up to date. It is cheap while nothing has changed. */
void kernel_find_listening(struct listening *listening);

struct consumption {
    int64_t bytes, cpu_ms;
};

/* What our descendants use together; the processor time includes those that have ended. Memory that they
 * share takes long to tell, so it counts for each unless the sum would be over `max_bytes`. */
struct consumption kernel_measure(int64_t max_bytes);
