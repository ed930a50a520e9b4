/* File names. Every `char *` returned is the caller's to free. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

#include <limits.h>

#define SESSION_SUFFIX ".session.md"

/* A path passed by value, for a single use: file_exists(path_format("%s/.git", root).text). The text lasts to
 * the end of the statement. One that is too long for the system gives a name that cannot be opened. */
struct path {
    char text[PATH_MAX];
};

struct path path_format(const char *format, ...) PRINTF(1);

const char *path_home(void);
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);
/* Points into `path`. */
const char *path_name(const char *path);
bool path_is_session(const char *path);

/* The absolute path that `path` leads to from `base` (NULL: the working directory), with `~/`, `..` and every
 * symbolic link followed, dangling ones included. It need not exist. */
char *path_resolve(const char *base, const char *path);
/* The same from a folder that is resolved already, which is quicker. `~` is a plain name. */
char *path_resolve_in(const char *folder, const char *path);
/* Whether it is absolute, and has no link or `..` in it. */
bool path_is_resolved(const char *path);

/* For resolved paths. A folder is within itself. */
bool path_within(const char *path, const char *folder);
/* `path` relative to `folder` if it is within it, else all of it. Points into `path`, or is ".". */
const char *path_relative(const char *path, const char *folder);

/* Whether all of `path` fits a pattern with `*`, `?` and `[…]` within names, and `**` for any folders. */
bool path_matches(struct str pattern, struct str path);
