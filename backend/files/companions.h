/* The files that git's history shows usually change together with a call's target. */
#pragma once

#include "call/tool.h"

/* Adds a line, unless there are none. It waits up to a second, once for a workspace, to read the latest
 * commits. */
void companions_describe(struct buf *out, const struct call *call);
