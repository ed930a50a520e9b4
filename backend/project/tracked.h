/* The last part of a survey: what git tracks is an ordinary file for commands, since a mount over it would
 * make `checkout`, `stash` and `rebase` half-succeed. It blocks. */
#pragma once

#include "project/survey.h"

/* The indexes that have been read. */
struct tracked {
    VEC(struct git_index) indexes;
};

/* From now on, each is read again if it has changed. */
void tracked_expire(struct tracked *tracked);
/* Whether the project's index names anything among installed packages. */
bool tracked_has_packages(struct tracked *tracked, const char *root);
/* Leaves in `found.secrets` those that stay hidden. Shares out what exists of `found.protected` and of
 * `autorun`, the places that the host obeys, between `found.protected` and `found.autorun`. */
void tracked_sift(struct tracked *tracked, const char *root, const struct strings *autorun,
                  struct findings *found);
void tracked_release(struct tracked *tracked);
