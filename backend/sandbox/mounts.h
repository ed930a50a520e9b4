/* What a sandbox sees: the host read-only, and on top of that a list of mounts. */
#pragma once

#include "project/project.h"

/* Of two on one path, the later kind wins. */
enum mount_kind {
    MOUNT_HIDDEN,   /* an empty read-only folder */
    MOUNT_READABLE, /* the host's */
    MOUNT_SCRATCH,  /* a folder of the session's own */
    MOUNT_CACHE,    /* a folder of the project's own */
    MOUNT_LAYERED,  /* the host's cache, with a layer of the project's own for changes */
    MOUNT_PINNED, /* a writable folder that cannot be renamed, so that what is covered in it stays in place */
    MOUNT_WRITABLE,
    MOUNT_PROTECTED, /* read-only, within what is writable */
    MOUNT_SECRET,    /* a file that cannot be opened; a folder becomes MOUNT_HIDDEN */
    MOUNT_STAND_IN,  /* a secret of the project: see stand_ins.h */
    MOUNT_CLEANED,   /* a read-only copy of a tool's settings, without their credentials */
};

struct mount {
    enum mount_kind kind;
    char *path;
};

/* Outermost first. */
struct mounts {
    struct mount *items;
    size_t len, cap;
};

struct mount_needs {
    const struct guard *guard;
    const struct findings *found;
    const struct strings *hazards; /* resolved; see hazards.h */
    bool can_layer;
    bool own_downloads; /* package managers get empty caches of the project's own, in place of the user's */
    const struct strings *asked; /* what `ask` rules hide, but the user let this command read */
};

/* Adds the paths of a list in data/sandbox.json, resolved. */
void mounts_list_places(struct strings *paths, const char *list);

bool mounts_plan(struct mounts *mounts, const struct mount_needs *needs, struct error *err);
/* The parts of that, for other plans: list what is wanted in any order, then add to `mounts` those that
 * change what would be seen without them. */
void mounts_add(struct mounts *mounts, enum mount_kind kind, const char *path);
void mounts_add_all(struct mounts *mounts, enum mount_kind kind, const struct strings *paths);
void mounts_add_git_includes(struct mounts *wanted, const struct places *places);
bool mounts_settle(struct mounts *mounts, struct mounts *wanted, bool can_layer, struct error *err);

/* Adds text that differs whenever a sandbox made earlier no longer has this mount. A mount vanishes when
 * the host replaces its file, as git does with its config. What installing a package brings does not count,
 * or that would end the background jobs; a secret that is moved there is missed where it was. */
void mount_fingerprint(const struct mount *mount, const char *root, struct buf *out);
/* Adds `mounts` as they are for commands that may read the files in `granted`. */
void mounts_add_granting(struct mounts *out, const struct mounts *mounts, const struct strings *granted);
/* The innermost mount that holds `path`. */
const struct mount *mounts_find(const struct mounts *mounts, const char *path);
void mounts_release(struct mounts *mounts);
