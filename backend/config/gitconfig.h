/* Git's own files, read without git, which would run what they name. */
#pragma once

#include "base/path.h"

struct git_config {
    /* In step. Keys are in lower case and without their subsection, as in "remote.url". A line that is not
     * understood gives the key "?". */
    struct strings keys, values;
    struct strings included; /* resolved; they need not exist */
};

/* Adds the settings of a file, and of all that it may include. */
void git_config_read(struct git_config *config, const char *path);
/* Adds the user's own settings, and then the ones in `git_folder`, which may be NULL. */
void git_config_read_all(struct git_config *config, const char *git_folder);
/* The last value, or NULL. */
const char *git_config_get(const struct git_config *config, const char *key);
void git_config_release(struct git_config *config);

/* The resolved path that the user's `setting` names, or else that of `name` in ~/.config/git. The caller
 * frees it. */
char *git_user_rules(const char *setting, const char *name);
/* The resolved path that a file such as `.git` or `commondir` holds, or NULL. The caller frees it. */
char *git_follow(const char *folder, const char *name);
/* A file in the git folder of the work tree `root`, which may be a linked one or a submodule. */
struct path git_own_file(const char *root, const char *name);
/* The folder that holds the objects and settings of the work tree `root`, or NULL. One outside the work tree
 * counts only if it points back, since a command can write a `.git` file. The caller frees it. */
char *git_common_folder(const char *root);
