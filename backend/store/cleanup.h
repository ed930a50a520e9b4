/* Removes what we have stored and nobody needs any more. What guard/provenance.h has learned stays: to forget
 * it could show a secret. */
#pragma once

/* Beside a subagent's copy, a file of its name with this ending keeps the copy for the user. */
#define CLEANUP_KEEP_SUFFIX ".kept"

/* Does it on a worker, about once an hour among all processes; otherwise it costs one stat(). A folder that
 * is in use must be held with file_lock(). */
void cleanup_if_due(void);
