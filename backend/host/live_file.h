/* A file as the user sees it: the buffer, while that has unsaved changes, and otherwise the disk.
 *
 * Paths are resolved, and no link in them is followed. The editor is asked, and answers at once. */
#pragma once

#include "host/host.h"

enum {
    MAX_LIVE_FILE_BYTES = 128 << 20
};

struct live_file {
    struct error error; /* a missing file is none */
    bool exists;
    bool unsaved; /* the bytes are those that `:write` would give; the disk has others */
    struct buf bytes;
};

void live_file_release(struct live_file *file);

/* Waits, and fills `file`. Returns whether it has no error. */
bool live_load(struct live_file *file, struct host *host, const char *path);

struct live_change {
    const struct str *before; /* NULL: the file does not exist */
    struct str after;
    /* Optional. Runs just before the change is made, which it prevents by failing. */
    bool (*on_writing)(void *ctx, struct error *err);
    bool contested; /* a command could put a link in the path, which the editor's `:write` would follow */
};

/* Makes the change, unless the file no longer holds `before`. An open buffer
 * changes as little as it can, in one undo step. If it had unsaved changes the disk is left alone, and
 * `unsaved` says so. It waits. `on_writing` gets `ctx`. */
bool live_save(struct live_file *file, struct host *host, const char *path, const struct live_change *change,
               void *ctx);

/* Has the editor reload what changed on disk, in the buffers that have no unsaved changes. */
void live_reload(struct host *host);
