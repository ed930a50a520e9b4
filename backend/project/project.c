#include "project/project.h"

#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"
#include "guard/secrets.h"
#include "io/fiber.h"
#include "io/search_path.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    LARGE_FOLDER_BYTES = 32 << 10
};

static VEC(struct project *) projects;

struct project *project_hold(struct project *project) {
    project->holders++;
    return project;
}

static struct project *hold(const char *root) {
    vec_each (project, &projects) {
        if (streq((*project)->root, root))
            return project_hold(*project);
    }
    struct project *project =
        NEW(struct project, .root = xstrdup(root), .holders = 1, .sought = cJSON_CreateArray());
    project->top.path = project->root;
    project->survey = survey_new(project->root);
    vec_push(&projects, project);
    return project;
}

void project_close(struct project **held) {
    struct project *project = *held;
    *held = NULL;
    if (!project || --project->holders)
        return;
    vec_remove_item(&projects, project);
    free(project->root);
    original_release(&project->original);
    settings_release(&project->settings);
    places_release(&project->places);
    findings_release(&project->found);
    strings_release_all(&project->secret_values, &project->cwds, &project->top.secrets);
    survey_free(project->survey);
    cJSON_Delete(project->sought);
    vec_release(&project->waiters);
    free(project);
}

static bool is_current(const struct top_folder *top) {
    return top->settled_ns && top->settled_ns == survey_settled_ns(top->path);
}

static void list_top(void *ctx) {
    struct top_folder *top = ctx;
    AUTO_STRINGS(names);
    AUTO_CLOSE int fd = open(top->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    top->settled_ns = survey_settled_ns(top->path);
    file_list_open(fd, &names);
    strings_release(&top->secrets);
    vec_each (name, &names)
        if (places_is_secret_name(*name))
            strings_add(&top->secrets, *name);
    strings_sort(&top->secrets);
}

struct project *project_prepare(const char *cwd) {
    AUTO_FREE char *root = paths_project_root(cwd);
    struct project *project = hold(root);
    struct top_folder fresh = {.path = project->root};
    struct stat info;
    if (stat(root, &info) == 0 && info.st_size > LARGE_FOLDER_BYTES && !is_current(&project->top)) {
        fiber_work(list_top, &fresh);
        strings_release(&project->top.secrets);
        project->top = fresh;
    }
    return project;
}

static void apply_settings(struct project *project) {
    if (!is_current(&project->top))
        list_top(&project->top);
    places_release(&project->places);
    places_gather(&project->places, project->root, &project->cwds, &project->top.secrets, &project->settings);
    vec_each (folder, &project->places.writable)
        search_path_bar(*folder);
    strings_release(&project->secret_values);
    secrets_gather(&project->secret_values, &project->places);
}

struct project *project_open(const char *cwd, struct error *err) {
    AUTO_FREE char *folder = path_resolve(NULL, cwd);
    AUTO_FREE char *root = paths_project_root(folder);
    struct project *project = hold(root);
    if (!project->fixed) {
        struct settings fresh;
        if (!settings_load(&fresh, root, err)) {
            project_close(&project);
            return NULL;
        }
        settings_release(&project->settings);
        project->settings = fresh;
    }
    if (!streq(folder, root))
        strings_add_once(&project->cwds, folder);
    for (size_t i = 0; !project->fixed && i < project->cwds.len; i++)
        settings_add_nested(&project->settings, root, project->cwds.items[i]);
    apply_settings(project);
    return project;
}

struct project *project_open_fixed(const char *root, const cJSON *values) {
    struct project *project = hold(root);
    if (project->holders == 1) {
        project->fixed = values != NULL;
        project->settings.values = json_copy(values);
        apply_settings(project);
    }
    return project;
}

struct guard project_guard(const struct project *project, const char *cwd) {
    return (struct guard){.root = project->root,
                          .cwd = cwd,
                          .original = project->original.root ? &project->original : NULL,
                          .settings = &project->settings,
                          .places = &project->places,
                          .secret_values = &project->secret_values,
                          .mode = MODE_AUTO};
}

/* A worker's own copies, since the project may be opened again meanwhile. */
struct survey_run {
    struct survey *survey;
    cJSON *globs;
    struct strings autorun;
    struct findings found;
};

static void update(void *ctx) {
    struct survey_run *run = ctx;
    survey_update(run->survey, run->globs, &run->autorun, &run->found);
}

static void run_survey(struct project *project) {
    struct survey_run run = {project->survey, .globs = json_copy(project->sought)};
    json_each (rule, project->places.denied_globs)
        json_push(run.globs, json_copy(rule));
    strings_add_list(&run.autorun, &places_exceptions(&project->places)->autorun);
    project->surveys_begun++;
    fiber_work(update, &run);
    project->surveys_ended++;
    findings_release(&project->found);
    project->found = run.found;
    cJSON_Delete(run.globs);
    strings_release(&run.autorun);
    while (project->waiters.len)
        defer(fiber_wake, project->waiters.items[--project->waiters.len]);
}

void project_look_for(struct project *project, const cJSON *rules) {
    json_each (rule, rules)
        if (strpbrk(rule->valuestring, "*?[") && !json_has_string(project->sought, rule->valuestring))
            json_push(project->sought, json_copy(rule));
}

void project_survey(struct project *project) {
    for (size_t wanted = project->surveys_begun + 1; project->surveys_ended < wanted;) {
        if (project->surveys_begun == project->surveys_ended) {
            run_survey(project);
        } else {
            vec_push(&project->waiters, fiber_self());
            fiber_wait();
        }
    }
}
