#include "agent/copy.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/regenerated.h"
#include "changes/repository.h"
#include "config/gitconfig.h"
#include "config/paths.h"
#include "io/fiber.h"
#include "io/work.h"
#include "project/walk.h"
#include "sandbox/bwrap/bwrap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Copying an ignored folder that is smaller than this is quicker than mounting it. */
enum {
    SMALL_FILES = 300,
    SMALL_BYTES = 16 << 20
};

static bool fits(const char *path, int64_t *files, int64_t *bytes) {
    struct stat info = {0};
    lstat(path, &info);
    *bytes -= info.st_size;
    file_each (child, S_ISDIR(info.st_mode) ? path : NULL)
        if (--*files < 0 || !fits(child.path, files, bytes))
            return false;
    return *bytes >= 0;
}

static bool holds_any(const char *folder, const struct strings *paths) {
    vec_each (path, paths)
        if (path_within(*path, folder))
            return true;
    return false;
}

/* Without layers a borrowed folder is read-only, and tools write to those that they regenerate. */
static bool should_borrow(const struct copy *c, const char *path, bool ignored) {
    int64_t files = SMALL_FILES, bytes = SMALL_BYTES;
    if (!ignored && strings_has(&c->original.work_trees, "."))
        return false;
    return (folder_is_regenerated(path) ? c->can_layer : ignored) && !holds_any(path, &c->closed) &&
           !holds_any(path, &c->secrets) && !fits(path, &files, &bytes);
}

/* Times are kept, or builds would take what they made for stale. What has just gone is no failure. */
static bool copy_file(struct copy *c, const char *from, const char *to, const struct stat *info) {
    AUTO_VERSION(link);
    if (S_ISLNK(info->st_mode))
        return version_read(&link, from, &c->error) &&
               version_write(to, &(struct version){0}, &link, &c->error);
    if (!S_ISREG(info->st_mode))
        return true;
    int64_t ns = stamp_of(info).modified_ns;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {ns / SECOND_NS, ns % SECOND_NS}};
    return (version_clone(from, to) && chmod(to, info->st_mode & 0777) == 0 &&
            utimensat(AT_FDCWD, to, times, 0) == 0) ||
           errno == ENOENT || errno == EACCES || error_errno(&c->error, "cannot copy %s", from);
}

static bool copy_whole(struct copy *c, const char *from_folder, const char *to_folder, const char *name) {
    AUTO_FREE char *from = path_join(from_folder, name), *to = path_join(to_folder, name);
    struct stat info;
    if (lstat(from, &info) < 0 || S_ISLNK(info.st_mode) || str_ends(str_of(name), ".lock"))
        return true;
    if (!S_ISDIR(info.st_mode))
        return copy_file(c, from, to, &info);
    bool copied = file_make_folders(to, 0777, &c->error);
    file_each (child, from)
        copied = copied && copy_whole(c, from, to, child.name);
    return copied;
}

static bool write_in(struct copy *c, const char *folder, const char *name, struct str text) {
    AUTO_FREE char *path = path_join(folder, name);
    return file_write(path, text, PRIVATE_FILE, &c->error);
}

/* Where the copy stands in the project's place, the path of the project's objects leads into the copy. So
 * they get a second path, and the first must at least exist. */
static bool borrow_objects(struct copy *c, const char *objects, const char *git) {
    AUTO_FREE char *first = original_move_path(xstrdup(objects), c->original.root, c->path);
    AUTO_FREE char *second = path_join(git, ORIGINAL_OBJECTS);
    AUTO_FREE char *paths = xformat("%s\n../" ORIGINAL_OBJECTS "\n", objects);
    return file_make_folders(first, 0777, &c->error) && file_make_folders(second, 0777, &c->error) &&
           write_in(c, git, "objects/info/alternates", str_of(paths));
}

/* If the folder `name` is a work tree, be it linked or a submodule, its copy gets a plain git folder. */
static bool copy_repository(struct copy *c, const char *name) {
    bool has_git = file_exists(path_format("%s/%s/.git", c->restore.root, name).text);
    AUTO_FREE char *objects = has_git ? original_objects(&c->original, name) : NULL;
    if (!objects)
        return true;
    AUTO_FREE char *work_tree = path_resolve_in(c->original.root, name);
    AUTO_FREE char *common = path_parent(objects), *linked = git_follow(work_tree, ".git");
    AUTO_FREE char *git = xformat("%s/%s/.git", c->path, name), *config = path_join(common, "config");
    const char *own = linked ? linked : common;
    AUTO_BUF(settings);
    strings_add(&c->original.work_trees, name);
    bool copied = borrow_objects(c, objects, git);
    for (const char *const *part =
             (const char *[]){"refs", "packed-refs", "reftable", "shallow", "info", NULL};
         *part; part++)
        copied = copied && copy_whole(c, common, git, *part);
    file_each (part, own)
        if (streq(part.name, "HEAD") || streq(part.name, "index") || text_starts(part.name, "sharedindex."))
            copied = copied && copy_whole(c, own, git, part.name);
    file_read(config, SMALL_BYTES, &settings, NULL);
    if (linked)
        buf_adds(&settings, "\n[core]\n\tbare = false\n\tworktree = ..\n");
    return copied && write_in(c, git, "config", buf_str(&settings));
}

static bool copy_entry(void *ctx, const struct walk_entry *entry) {
    struct copy *c = ctx;
    AUTO_FREE char *to = path_join(c->path, entry->relative);
    struct stat info;
    if (streq(entry->name, ".git") || places_find(&c->closed, entry->path) || lstat(entry->path, &info) < 0)
        return true;
    if (!entry->is_folder && info.st_size <= SMALL_BYTES)
        return copy_file(c, entry->path, to, &info);
    enum ignoring ignoring = walk_judge(entry);
    bool borrowed = should_borrow(c, entry->path, ignoring == IGNORE_ALL);
    if (borrowed)
        strings_add(&c->original.borrowed, entry->relative);
    if (!entry->is_folder)
        return borrowed || copy_file(c, entry->path, to, &info);
    return file_make_folders(to, 0777, &c->error) &&
           (borrowed || (copy_repository(c, entry->relative) && walk_into(entry, ignoring)));
}

bool copy_put(struct copy *c, const char *path, const struct version *version) {
    AUTO_FREE char *to = path_join(c->path, path_relative(path, c->restore.root));
    AUTO_VERSION(now);
    struct version fresh = *version;
    fresh.modified_ns = 0;
    if (!version_read(&now, to, &c->error))
        return false;
    if (fresh.mode == S_IFREG) /* an unsaved buffer has no permissions */
        fresh.mode = S_ISREG(now.mode) ? now.mode : S_IFREG | PRIVATE_FILE;
    return S_ISDIR(now.mode) || version_write(to, &now, &fresh, &c->error);
}

static void fill(void *ctx) {
    struct copy *c = ctx;
    const char *root = c->restore.root;
    AUTO(ignore_release) struct ignore ignore;
    ignore_init(&ignore, root);
    bool filled = copy_repository(c, ".") && walk_project(&ignore, copy_entry, c);
    vec_each (text, &c->restore.plan.unsaved)
        if (filled && text->version.mode && path_within(text->path, root) &&
            !places_find(&c->closed, text->path))
            filled = copy_put(c, text->path, &text->version);
    vec_each (file, &c->restore.plan.files)
        if (filled && plan_changes(file) && path_within(file->path, root) && !repository_part(file->path))
            filled = copy_put(c, file->path, &file->goal);
}

static bool starts_outside(struct str path) {
    return str_starts(path, "/") || str_starts(path, "~") || str_starts(path, "..");
}

/* What a resolved pattern says of the files in `root`, relative to that; NULL if nothing. */
static const char *pattern_within(const char *pattern, const char *root) {
    struct str rest = str_of(pattern + 1), folders = str_of(root + 1), folder, part;
    while (!str_starts(rest, "**") && str_next(&folders, '/', &folder) && str_next(&rest, '/', &part))
        if (!str_equal(part, folder) && !path_matches(part, folder))
            return NULL;
    return rest.len ? rest.data : "**";
}

/* A rule whose path starts outside the project gets a twin that means the same from the copy. */
static void add_rule(cJSON *rules, const char *rule, const char *root) {
    static const char *const kinds[] = {"read:", "write:", "tool-read:", "tool-write:", "secret:"};
    json_push(rules, json_string(rule));
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct str path = str_of(rule);
        if (!str_skip(&path, kinds[i]) || !starts_outside(path))
            continue;
        AUTO_FREE char *resolved = path_resolve(root, path.data);
        const char *within = pattern_within(resolved, root);
        AUTO_FREE char *twin = xformat("%s%s", kinds[i], within ? within : resolved);
        json_push(rules, json_string(twin));
    }
}

static cJSON *rules_for_copy(const struct copy *c, const char *key) {
    cJSON *rules = cJSON_CreateArray();
    json_each (rule, json_get(c->from->settings.values, key)) {
        struct str text = str_of(rule->valuestring);
        if (!streq(key, "allow") || !(str_starts(text, "write") || str_starts(text, "host:")))
            add_rule(rules, text.data, c->from->guard.root);
    }
    return rules;
}

/* Takes `path`, which may be NULL. */
static void add_path(cJSON *list, char *path) {
    json_push(list, json_string(path));
    free(path);
}

/* A link in the project is not followed, since a command can point it anywhere. */
static void add_opened(cJSON *list, const cJSON *paths, const char *root) {
    json_each (path, paths) {
        AUTO_FREE char *opened = places_rule_path(root, path->valuestring, "");
        json_push(list, json_string(path_relative(opened, root)));
    }
}

/* What commands may write outside the project, they may only read from a copy. */
static cJSON *narrowed_settings(const struct copy *c) {
    const char *root = c->original.root;
    cJSON *values = json_copy(c->from->settings.values), *readable = cJSON_CreateArray();
    cJSON *sandbox = cJSON_CreateObject();
    json_update(sandbox, json_get(values, "sandbox"));
    add_opened(readable, json_get(sandbox, "allow_read"), c->from->guard.root);
    add_opened(readable, json_get(sandbox, "allow_write"), c->from->guard.root);
    vec_each (name, &c->original.work_trees)
        add_path(readable, original_objects(&c->original, *name));
    vec_each (name, &c->original.borrowed)
        add_path(readable, path_join(root, *name));
    json_set(sandbox, "allow_read", readable);
    json_set(sandbox, "allow_write", cJSON_CreateArray());
    json_set(values, "sandbox", sandbox);
    json_set(values, "allow", rules_for_copy(c, "allow"));
    json_set(values, "ask", rules_for_copy(c, "ask"));
    json_set(values, "deny", rules_for_copy(c, "deny"));
    return values;
}

/* Secret names are secret in the copy too. What is secret only where it now lies is left out. */
static void find_secrets(struct copy *c) {
    struct project *project = c->from->project;
    project_survey(project);
    vec_each (path, &project->places.secret)
        if (path_within(*path, project->root))
            strings_add(&c->closed, *path);
    vec_each (path, &project->found.denied)
        if (!policy_may_read(&c->from->guard, *path))
            strings_add(&c->closed, *path);
    vec_each (path, &project->found.secrets)
        strings_add(places_is_packaged(project->root, *path) ? &c->closed : &c->secrets, *path);
}

static bool copy_files(struct copy *c) {
    c->can_layer = bwrap_can_layer(c->path);
    find_secrets(c);
    c->restore.plan.force = true;
    restore_plan(&c->restore);
    c->restore.plan.force = false;
    c->error = c->restore.error;
    if (!c->error.kind)
        fiber_work(fill, c);
    strings_release(&c->restore.back);
    strings_release(&c->restore.forward);
    return !c->error.kind && file_make_folders(c->cwd, 0777, &c->error);
}

bool copy_create(struct copy *c, struct workspace *from) {
    const struct guard *guard = &from->guard;
    AUTO_FREE char *folder = paths_data("worktrees");
    *c = (struct copy){{from->host, c->restore.back, c->restore.forward, .guard = guard},
                       path_join(folder, random_id(10).text),
                       .from = from,
                       .lock = -1};
    c->cwd = path_resolve(c->path, path_relative(guard->cwd, guard->root));
    c->original.root = xstrdup(guard->original ? guard->original->root : guard->root);
    if (guard->original) /* a copy of a copy borrows the same */
        strings_add_list(&c->original.borrowed, &guard->original->borrowed);
    if (guard->places->too_broad || path_within(folder, guard->root))
        return error_set(&c->error, ERROR_FAILED, "%s is too broad to copy; work in a project's own folder",
                         guard->root);
    if (!file_make_folders(c->path, PRIVATE_FOLDER, &c->error))
        return false;
    c->lock = file_lock(c->path, 0);
    if (!copy_files(c))
        return false;
    AUTO_JSON cJSON *values = narrowed_settings(c);
    c->project = project_open_fixed(c->path, values);
    c->project->original = c->original;
    c->original = (struct original){0};
    return true;
}

void copy_release(struct copy *c) {
    restore_release(&c->restore);
    if (!c->path)
        return;
    file_close(&c->lock);
    project_close(&c->project);
    original_release(&c->original);
    strings_release(&c->closed);
    strings_release(&c->secrets);
    if (!c->kept)
        work_remove_tree(c->path);
    free(c->path);
    free(c->cwd);
}
