/* What a model would spend its first round finding out: the date, the branch, the changed files and the names
 * at the top. */
#pragma once

#include "guard/policy.h"

/* Adds a few short lines, with only the names that the guard lets the model see. It waits for a worker,
 * unless it `may_block`, which spares a process that has nothing else to do the start of its threads. */
void overview_add(struct buf *out, const struct guard *guard, bool may_block);
