/* What one turn changed, kept by the turn's id so that any copy of its session finds it. Nothing in this
 * folder uses the loop, so all of it can run on a worker. Format 1, in the state folder:
 *
 *   checkpoints/turns/ID/changes.jsonl  one change a line
 *   checkpoints/turns/ID/HASH           a version's bytes; HASH is the first 32 hex digits of their SHA-256
 *   checkpoints/turns/ID/pack           the bytes of small versions, end to end, as making a file is slow
 *   checkpoints/turns/ID/session        the store of the session that made it
 *   checkpoints/turns/ID/root           where the project then was
 *   checkpoints/turns/ID/rewound        there while its changes are taken out
 *   checkpoints/turns/ID/rejected       the IDs of the rejections of its hunks, one a line; see hunks.h
 *   checkpoints/bulk/ID/HASH            the bytes of bare versions, apart so that they crowd out no others
 *   checkpoints/open/NAME               what a running command has begun
 *   checkpoints/packs/HASH              the scan's copy of a project's files
 *   store/SESSION/checkpoints.json      its turns, and the rewinds to undo
 *
 * A rewind has an ID of its own, under which it keeps all that it overwrote and the messages that it dropped.
 * A change has `path` (absolute; or `path64`, in base64, if it is not UTF-8), `call`, `time` (microseconds),
 * `inferred`, `bulk`, and either `gap` or the versions `before` and `after`, each absent if nothing was
 * there. A version has `mode` (octal, with the type), `blob` (a HASH; for a link, of its target), `modified`
 * (nanoseconds), `bare`, and `at` and `size` if it is in the pack. */
#pragma once

#include "base/hash.h"
#include "base/json.h"
#include "changes/version.h"

/* A version, without its bytes. */
struct kept {
    mode_t mode;
    struct token blob; /* empty for a folder, or for nothing */
    bool bare;         /* the checkpoint lacks the bytes; they may be among the bulk of any */
    bool packed;
    int64_t at, size; /* in the pack */
    int64_t modified_ns;
};

/* The `blob` of a bare version that nothing is equal to. */
#define KEPT_UNKNOWN "unknown"
/* The `gap` of a repository's `refs`. */
#define GAP_PUSHED "the agent pushed, so git's refs and index stay"

struct change_record {
    char *turn, *call, *path;
    char *gap; /* why the change cannot be put back; then `before` and `after` are not set */
    struct kept before, after;
    bool inferred; /* the file changed while the call ran, but anyone may have done it */
    /* One of very many in a folder that tools regenerate. It is rewound, but never merged or reviewed, and
     * what the command wrote is only named until a rewind takes it away. */
    bool bulk;
    int64_t time_us;
    size_t number; /* the order in which it was read */
};

typedef VEC(struct change_record) change_records;

/* Writing. */

/* Whose changes they are. */
struct author {
    const char *turn;
    const char *call;  /* may be NULL */
    const char *store; /* the session's folder */
    const char *root;  /* the project's */
};

/* The changes of one call. They count once they are committed. */
struct checkpoint {
    char *turn, *call, *store, *root, *folder;
    bool inferred; /* holds for the changes that are added */
    bool packs;    /* there may be many of them */
    int pack;
    struct buf lines;
    struct error error; /* the first failure to store something; committing then fails too */
};

/* Touches no file. */
void checkpoint_begin(struct checkpoint *checkpoint, const struct author *author);
/* `before` must be on its way out, as a large one is kept by a hard link. */
void checkpoint_add(struct checkpoint *checkpoint, const char *path, const struct version *before,
                    const struct version *after);
void checkpoint_add_gap(struct checkpoint *checkpoint, const char *path, const char *why);
/* In two steps: stores a version, and adds a change between two. A large one is kept by a hard link if it is
 * `leaving`, and apart if it is `bulk`. */
struct kept checkpoint_keep(struct checkpoint *checkpoint, const struct version *version, bool leaving,
                            bool bulk);
void checkpoint_add_record(struct checkpoint *checkpoint, const struct change_record *record);
/* Makes a copy of what was kept by a hard link, if that is the file which `info` shows to be still there. */
void checkpoint_unlink(struct checkpoint *checkpoint, const struct kept *kept, const struct stat *info);
/* Keeps any bytes with it, and returns their name. */
struct token checkpoint_add_blob(struct checkpoint *checkpoint, struct str bytes);
/* Writes what was added so far. */
bool checkpoint_flush(struct checkpoint *checkpoint, struct error *err);
void checkpoint_release(struct checkpoint *checkpoint);
/* Both. */
bool checkpoint_commit(struct checkpoint *checkpoint, struct error *err);

/* A record as a line of a checkpoint, and back. The record gets no `turn`. */
void change_record_write(struct buf *out, const struct change_record *record);
bool change_record_parse(struct change_record *record, struct str line);
bool kept_equal(const struct kept *a, const struct kept *b);

/* Reading. */

bool checkpoint_exists(const char *turn);
/* Adds the turn's changes but for the bulk, to the path `only` unless that is NULL. Those within the project
 * that it was made in get the same place under `root`, or with NULL under the root that its session has now.
 * Fails if the checkpoint is missing or damaged. */
bool checkpoint_read(const char *turn, const char *root, const char *only, change_records *records,
                     struct error *err);
/* The same with the bulk. */
bool checkpoint_read_all(const char *turn, const char *root, change_records *records, struct error *err);
/* By path, and then oldest first. */
void change_records_sort(change_records *records);
void change_records_release(change_records *records);
/* Both fail if the bytes are lost or altered. `bytes` must be empty. A bare version may get no `source`. */
bool checkpoint_load_blob(const char *turn, const char *name, struct buf *bytes, struct error *err);
bool checkpoint_load(const char *turn, const struct kept *kept, struct version *version, struct error *err);
/* Adds, sorted and once each, the resolved paths of the files that those turns changed, git's own aside. */
void checkpoint_changed_paths(const struct strings *turns, const char *root, struct strings *paths);
/* The `meta` of the session that made it, which the caller frees; NULL if it is unknown. */
cJSON *checkpoint_session(const char *turn);
/* Adds the id of every checkpoint. */
void checkpoint_list(struct strings *turns);

/* Whether the turn's changes were taken out of the files. That holds for every copy of its session. */
bool checkpoint_is_rewound(const char *turn);
void checkpoint_set_rewound(const char *turn, bool rewound);

/* A path below the folder of all checkpoints, which the caller frees. */
char *checkpoint_path(const char *kind, const char *name);

/* The ledger: which turns of a session changed files, whether or not its text still has them, and how it was
 * rewound. It is a JSON object in the session's store:
 *
 *     turns     by id: whether the model was told that this turn and the files disagree
 *     rewinds   those that can be undone, oldest first; the last is `begun` until it has ended
 */

/* Never NULL, and has both members. The caller frees it. */
cJSON *ledger_load(const char *store);
bool ledger_save(const char *store, const cJSON *ledger, struct error *err);
bool ledger_add_turn(const char *store, const char *turn, struct error *err);
/* Takes `rewind`. It replaces the last one if that has the same `id`. */
bool ledger_set_rewind(const char *store, cJSON *rewind, struct error *err);
/* The id of the last rewind if that is only begun; otherwise empty. */
struct token ledger_begun_rewind(const char *store);
