/* Whose commits a version of a file comes from. Anything in a repository can be forged by a command, so this
 * goes by what the refs led to before the command ran. All of it blocks, for a worker. */
#pragma once

#include "base/buf.h"

struct history {
    const char *root;               /* borrowed; the work tree */
    struct buf tips;                /* the commits that the refs led to when we last looked, a line each */
    VEC(struct ref_file) ref_files; /* as they were at that time */
    struct strings names;           /* of the files and folders that it can be asked about */
    struct strings log; /* their changes, once asked for: one walk of the history serves them all */
    bool logged;
};

/* Takes the refs as they are now, and `paths` as all that the functions below will be asked about. If a
 * command is `suspect` of moving the refs, the new versions of those files are marked as its own, but for
 * what it `fetched`. */
void history_advance(struct history *history, const struct strings *paths, bool suspect, bool fetched);
/* Before that: takes the commits in a text of FETCH_HEAD as someone else's. */
void history_trust(struct history *history, struct str fetch_head);
/* Goes back to the `tips` of an earlier time. */
void history_resume(struct history *history, struct str tips);

/* Adds "file ID" or "link ID" for each version of `path` in the commits, the newest first. Those that only
 * a command's commit brought start with "own ".
 */
void history_add_versions(struct history *history, const char *path, struct strings *versions);
/* Whether git is without `path` by someone else's doing. */
bool history_lacks(struct history *history, const char *path);
void history_release(struct history *history);
