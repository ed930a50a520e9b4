/* The PATH for programs that we run outside the sandbox. An active virtual environment puts a folder of the
 * project first on the user's, and the model could leave an `rg` or `git` there. Safe on a worker. */
#pragma once

#include <stdbool.h>

/* From now on, nothing within this resolved folder is searched. */
void search_path_bar(const char *folder);
bool search_path_bars(const char *path);
/* Our PATH without its relative and barred folders, for the caller to free. */
char *search_path(void);
/* The first program of that name on it which is no link into a barred folder, or NULL. The caller frees it.
 */
char *search_path_find(const char *name);
