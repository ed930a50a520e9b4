/* What a command line says that it is about to take away or overwrite. */
#pragma once

#include "guard/policy.h"

/* Adds the paths that the command could write, resolved but for their last name. It errs towards too many; a
 * path that comes from a variable or a pipe is missed. */
void removal_targets(const struct guard *guard, const struct action *action, struct strings *paths);
