/* A project as the whole process knows it. There is one for each root, which all its sessions share. */
#pragma once

#include "guard/places.h"
#include "project/survey.h"

/* Its members stay at their addresses, but what they hold is replaced by each project_open() and survey: keep
 * no pointer into them across a wait. */
struct project {
    char *root;
    struct original original; /* of a private copy, whose maker sets it */
    struct settings settings;
    struct places places;
    struct strings secret_values;
    struct findings found; /* by the latest survey */

    size_t holders;
    bool fixed;          /* its settings come from no file */
    struct strings cwds; /* the folders that it has been opened from */
    struct top_folder {
        char *path;
        int64_t settled_ns;
        struct strings secrets; /* the names in it that are secret */
    } top;
    cJSON *sought; /* see project_look_for() */
    struct survey *survey;
    size_t surveys_begun, surveys_ended;
    VEC(void *) waiters; /* the fibers that wait for the running one */
};

#define AUTO_PROJECT AUTO(project_close) struct project

/* The project that `cwd` is in, with its settings read afresh. NULL if they are invalid; those who hold the
 * project then keep the settings that it had. */
struct project *project_open(const char *cwd, struct error *err);
/* Before that: if the project's top folder has thousands of names, waits while a worker lists them. Returns a
 * hold on the project, for project_close(). All else that opening it reads is of a fixed size. */
struct project *project_prepare(const char *cwd);
/* The project at `root`, with a copy of these values in place of its settings files, for as long as it is
 * held. With NULL it has no settings until the next project_open(). If it is held already, it stays as it is.
 */
struct project *project_open_fixed(const char *root, const cJSON *values);
/* One more hold on it. */
struct project *project_hold(struct project *project);
/* Lets go of it, and sets the pointer to NULL, which it may be already. */
void project_close(struct project **held);

/* A guard in auto mode, which borrows the project and the resolved `cwd`. */
struct guard project_guard(const struct project *project, const char *cwd);

/* From now on, `found.denied` also has what the wildcards of these `read:` rules match. */
void project_look_for(struct project *project, const cJSON *rules);
/* Waits until `found` is no older than this call. The project must be held meanwhile. */
void project_survey(struct project *project);
