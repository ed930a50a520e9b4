/* What the language servers make of a change to a file that one of them handles. Both functions wait. */
#pragma once

#include "base/diff.h"
#include "lsp/client.h"

/* Adds a line on the blast radius, unless there is nothing to say: how much code refers to the declarations
 * that the change alters. The call gets a caution and advice if `max_blast_radius` is not kept. */
void impact_add_blast(struct buf *out, struct lsp_client *lsp, const struct diff *diff, struct str after);
/* Adds to the result the errors that the servers did not find before. `before` is NULL for a new file. */
void impact_add_errors(struct lsp_client *lsp, const struct buf *before, struct str after, bool saved);
