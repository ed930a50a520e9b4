/* The work of `edit`. */
#pragma once

#include "base/json.h"

struct guard;

/* Adds `text` with all of `edits`, an array of {old, new, all}, applied to
 * it; each is matched against the original. Lines that an edit only repeats keep their bytes, and new ones
 * follow the line endings and indentation around them. On failure `problem` tells the model why, without the
 * secrets that `guard` knows, and `out` holds nothing of use. */
bool replace_apply(struct buf *out, struct str text, const cJSON *edits, size_t max_bytes,
                   const struct guard *guard, struct buf *problem);
