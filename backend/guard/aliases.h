/* One file is one place, however it is spelled: in other letter case, through a firmlink or a bind mount. */
#pragma once

#include "base/mem.h"

#include <sys/types.h>

struct aliases {
    VEC(struct known_place) known;
};

/* Makes these the names of the places that they lead to. Borrows their strings. */
void aliases_add(struct aliases *aliases, const struct strings *places);
/* A resolved path, with the innermost known place in it under that place's name. The caller frees it. */
char *aliases_resolve(const struct aliases *aliases, const char *path);
void aliases_release(struct aliases *aliases);

/* A sandbox goes by paths. So where Linux's mounts show home, the project or a secret a second time, whole or
 * in part, this adds that path to `hidden` or to `secret`. */
void aliases_add_mounted(struct strings *hidden, struct strings *secret, const char *home, const char *root);
