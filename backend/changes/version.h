/* What is at a path at one moment: a file, a link, a folder or nothing. Paths are resolved, and no link in
 * one is ever followed, since a command may have put it there. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/hash.h"

#include <stdint.h>
#include <sys/stat.h>

enum {
    MAX_VERSION_BYTES = 256 << 20,
    LARGE_FILE_BYTES = 32 << 20
};

/* All zeros is nothing. */
struct version {
    mode_t mode;      /* the type and the permissions */
    struct buf bytes; /* a file's content, or where a link points */
    /* A large file is not held in `bytes`, nor merged. It has the name of its content, */
    struct token large;
    char *source;        /* and the path of a file with that content, if one is known */
    int64_t modified_ns; /* 0 if unknown; it plays no part in comparisons */
};

/* While it stays the same, so does the file. */
struct stamp {
    uint64_t inode, size;
    int64_t modified_ns, changed_ns;
    uint32_t mode;
    /* It was taken so soon after a change that the next one could carry the same time. */
    uint32_t racy;
};

struct stamp stamp_of(const struct stat *info);
bool stamp_equal(const struct stamp *a, const struct stamp *b);

#define AUTO_VERSION(name) AUTO(version_release) struct version name = {0}

/* A path that is missing, or leads through a link or a file, holds nothing. */
bool version_read(struct version *version, const char *path, struct error *err);
/* The same, with a file of any size taken as a large one. */
bool version_read_name(struct version *version, const char *path, struct error *err);
/* The same, with the bytes of any file of up to MAX_VERSION_BYTES. */
bool version_read_whole(struct version *version, const char *path, struct error *err);
/* Makes `path` hold `to`, unless it no longer holds `from`. A folder gives way only if it is empty. A file
 * gets the time of `to`, if that has one. */
bool version_write(const char *path, const struct version *from, const struct version *to, struct error *err);

/* Makes the new file `to` a copy of the one at `from`, sharing its blocks where the file system can. Sets
 * errno on failure. */
bool version_clone(const char *from, const char *to);

/* The name of its content: the start of the SHA-256. Empty for a folder, or for nothing. */
struct token version_name(const struct version *version);
/* Whether it has its bytes, and no NUL among them. */
bool version_is_text(const struct version *version);
bool version_equal(const struct version *a, const struct version *b);
/* Makes in `ours` the change from `base` to `theirs`. False, with `ours` untouched, if the two conflict. */
bool version_merge(struct version *ours, const struct version *base, const struct version *theirs);
/* Replaces what `to` held. */
void version_copy(struct version *to, const struct version *from);
void version_release(struct version *version);
