/* What `git status` would say, read from git's files. That command would run the filters that a project's
 * settings name, and starting it takes longer than all of this. */
#pragma once

#include "base/mem.h"

struct git_status {
    char *branch;  /* NULL outside git */
    bool complete; /* false if there are too many files to look at, or git's own cannot be read */
    /* Relative to the root. New files come after changed ones, and a new folder is one name, with a slash. */
    struct strings staged, unstaged;
};

/* Fills a status that is all zeros. It blocks. */
void git_status_read(struct git_status *status, const char *root);
void git_status_release(struct git_status *status);

/* Its `branch` alone, which is quick. The caller frees it. */
char *git_branch(const char *root);
