/* Who has a file open for writing. The kernel does not say who wrote, but it reports each time that a writer
 * closes a file. If that happens more often than our commands have opened it, somebody else has written too.
 * Safe on any thread. */
#pragma once

#include <stdbool.h>

/* Whether anyone has the regular file open for writing, or mapped. If Linux cannot tell, they have. */
bool writers_remain(const char *path);

/* A command opens the file `opens` more times. Starts watching it, unless `*watch` is set already; that stays
 * NULL where it cannot be watched. */
struct writers;
void writers_expect(struct writers **watch, const char *path, unsigned opens);
/* Whether somebody else has written it since the last time. `watch` may be NULL. */
bool writers_take_stranger(struct writers *watch);
void writers_forget(struct writers **watch);
