/* File patterns with `*`, `?`, `[…]`, `**`, `{a,b}` and a leading `!`. One without a slash matches a name at
 * any depth. They are matched here because a `--glob` makes ripgrep disregard .gitignore. */
#pragma once

#include "base/error.h"

struct wildcard {
    struct strings choices; /* with the braces spelled out */
    bool negated;
};

/* Start it as {0}, which matches everything, as does an empty pattern. */
bool wildcard_parse(struct wildcard *wildcard, const char *pattern, struct error *err);
/* `spellings` are the ways to write one path, and end with NULL. Only an absolute pattern fits an absolute
 * one, or the folders above a project would count. */
bool wildcard_matches(const struct wildcard *wildcard, const char *const *spellings);
void wildcard_release(struct wildcard *wildcard);
