/* The agent's changes to one file, piece by piece. They come from a lenient plan to take those changes out,
 * so they have today's line numbers, and leave out what the user has changed or rejected since. */
#pragma once

#include "base/diff.h"
#include "changes/plan.h"

struct hunk {
    struct diff_hunk lines; /* `new` is in the file as it is now */
    const char *whole;      /* what happened to it, if the hunk is the whole file; otherwise NULL */
    bool mixed;             /* it holds text that is not the agent's */
    struct token id;        /* the same wherever it moves */
};

typedef VEC(struct hunk) hunks;

/* Adds them in order; they borrow from `file`. */
void hunks_of(const struct plan_file *file, hunks *found);
/* Adds the id of each hunk between two versions. */
void hunks_add_ids(struct strings *ids, const struct version *old, const struct version *new);
/* The one with that id that is nearest to `row`. */
bool hunk_find(const struct plan_file *file, const char *id, size_t row, struct hunk *hunk);
/* Changes the file's goal to taking out just this hunk, which is then invalid. */
void hunk_reject(struct plan_file *file, const struct hunk *hunk);

/* A turn that is made again leaves out the hunks that were rejected from it. A rejection is a checkpoint of
 * its own, and stands unless that is rewound. Each turn that was under review lists its id. */
void rejection_add(const struct strings *turns, const char *id);
/* Adds those of `turns` that are still stored. */
void rejections_find(const struct strings *turns, struct strings *ids);

/* One line for a list. */
void hunk_summarize(struct buf *out, const struct hunk *hunk);
/* Its lines, each behind `-` or `+`, without a last newline. */
void hunk_quote(struct buf *out, const struct hunk *hunk);

/* Which call wrote a line. `text` is the file at the resolved `path` as the user sees it, with LF line
 * endings. Gives the latest call, of any session, that is not rewound: {turn, call, session?}, which the
 * caller frees; or else NULL. */
cJSON *blame_line(const char *path, struct str text, size_t row);
