/* The confinement on Linux: a list of mounts as bubblewrap's options. */
#pragma once

#include "sandbox/confinement.h"

/* Adds the options that a sandbox and a jail share. */
void bwrap_add_namespaces(struct strings *argv, bool network);
/* Whether this system can put a layer over `folder`. It waits (io/fiber.h). */
bool bwrap_can_layer(const char *folder);
