/* Finds the secret files and git folders of a project. After the first walk, only the folders whose change
 * times have moved are read again, so that it can be asked before and after every command. A watch for each
 * folder would use up the user's inotify limit. It blocks: project_survey() runs it on a worker. */
#pragma once

#include "base/json.h"

struct findings {
    struct strings trees;       /* the project's folders, and its git folder if that lies elsewhere */
    char *own_git;              /* may be NULL */
    struct strings secrets;     /* files with a secret name, and folders that cannot be listed */
    struct strings protected;   /* see places_is_protected_at_depth(), and tracked_sift() */
    struct strings autorun;     /* what the host obeys, and no mount covers */
    struct strings denied;      /* what the rules of survey_update() are about */
    struct strings git_folders; /* whatever git would take for one, under any name */
    struct error failure;       /* why the lists are incomplete */
};

/* Borrows `root`. */
struct survey *survey_new(const char *root);
/* Fills `found`, which must be empty, with what is now in the project. It follows no links. `globs` is an
 * array of `deny` rules, and `autorun` is that of places_exceptions(). */
void survey_update(struct survey *survey, const cJSON *globs, const struct strings *autorun,
                   struct findings *found);
void survey_free(struct survey *survey);
void findings_release(struct findings *found);

/* When a file last changed: -1 if it is missing, and 0 if that is too recent to tell the next change by. */
int64_t survey_settled_ns(const char *path);
