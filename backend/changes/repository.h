/* Git's own files are recorded like any others, but they go back together or not at all, and never from under
 * a commit that was pushed or built on. Git is not run: it would obey settings that a command can plant. */
#pragma once

#include "changes/plan.h"

/* If the resolved `path` lies in a git folder, its name there, such as "refs/heads/main"; that of a submodule
 * or a linked work tree counts from their own folder. Otherwise NULL. */
const char *repository_part(const char *path);
bool repository_is_object(const char *path);
/* Whether it is an object, a log or the like, which nobody would call a change. */
bool repository_is_bookkeeping(const char *path);
/* Whether it is a branch or a tag. Git keeps no record of pushing a tag, nor of any push to a bare URL. */
bool repository_may_be_pushed(const char *path);

/* Whether a program other than git would damage the repository `git` by removing or overwriting `path`, which
 * exists. Libraries for git hold a lock file when they do so; a sweep by `find` or `sed` does not. */
bool repository_needs(const char *git, const char *path, bool appending);

/* Whether a change from `before` to `after` at `path` only refreshed the times in an index. */
bool repository_only_refreshed(const char *path, const struct version *before, const struct version *after);
/* Call it for each change. With that of an index it records which commit was checked out. */
void repository_add_context(struct checkpoint *checkpoint, const char *path);
/* The file that this records, which the caller frees; or NULL. */
char *repository_context_of(const char *path);

/* A push of a tag, or to a bare URL, leaves no trace in the repository, so this goes by git's report. */
bool repository_was_pushed(const char *command, struct str output, bool succeeded);

/* As version_merge(). */
bool repository_merge(const char *part, struct version *ours, const struct version *base,
                      const struct version *theirs);
/* Decides for each repository in a finished plan whether it goes back. */
void repository_settle(struct plan *plan);
