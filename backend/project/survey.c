#include "project/survey.h"

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/places.h"
#include "guard/rules.h"
#include "io/timer.h"
#include "io/work.h"
#include "project/tracked.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <sys/stat.h>

enum {
    MAX_FOLDERS = 200000,
    FOLDERS_PER_THREAD = 500,
    NEW_FOLDERS_PER_THREAD = 100
};

/* The members that every update looks at come first. Rounds count the updates. */
struct folder {
    const char *relative; /* within `path`; a shorter one is quicker to look up */
    int64_t settled_ns;   /* see survey_settled_ns() */
    ino_t inode; /* one that moves here inside its parent keeps its time, which may equal this one's */
    struct folder *packages; /* the outermost folder of installed packages that it lies below, or NULL */
    struct folder *parent;
    char *path;
    size_t due_round, read_round, listed_round;
    bool is_git, is_gone;
    struct strings secrets, protected, denied;
    struct strings subfolders; /* from its reading until they are adopted */
};

typedef VEC(struct folder *) folder_list;

/* Installed packages are most of a project's folders. They are checked only when there is cause: their top
 * folder changed, a secret may have moved there, or git may have been told of a repository there. */
struct survey {
    const char *root;
    cJSON *globs;      /* see places.denied_globs */
    struct folder top; /* stands above the trees, and is never checked */
    folder_list all;   /* each after its parent */
    folder_list usual; /* those that are not among packages */
    folder_list notable;
    struct map by_path;
    size_t tree_count;
    struct strings secrets; /* as last found */
    uint64_t secret_inodes;
    struct tracked tracked;

    size_t round;
    int root_fd;
    atomic_bool changed;
    bool thorough, own_git_changed, overflows;
};

struct survey *survey_new(const char *root) {
    return NEW(struct survey, .root = root);
}

static int64_t settled_ns_of(const struct stat *info) {
    int64_t changed_ns = NANOSECONDS(STAT_TIME(info, c));
    return file_time_is_before(changed_ns, clock_wall_ns()) ? changed_ns : 0;
}

int64_t survey_settled_ns(const char *path) {
    struct stat info;
    return lstat(path, &info) < 0 ? -1 : settled_ns_of(&info);
}

/* It differs once one of the files has left its place. */
static uint64_t digest_inodes(const struct strings *paths) {
    uint64_t digest = 0;
    vec_each (path, paths) {
        struct stat info = {0};
        lstat(*path, &info);
        digest = map_hash(digest, (struct str){(const char *)&info.st_ino, sizeof info.st_ino});
    }
    return digest;
}

/* One folder, on any thread. */

static void forget_contents(struct folder *folder) {
    strings_release_all(&folder->secrets, &folder->protected, &folder->denied, &folder->subfolders);
}

/* Most names are ruled out by the last part of a rule, without the cost of matching a path. */
static void find_denied(const struct survey *survey, struct folder *folder, const struct strings *names) {
    json_each (rule, survey->globs) {
        const char *last = path_name(strchr(rule->valuestring, ':') + 1);
        vec_each (name, names) {
            AUTO_FREE char *path = fnmatch(last, *name, 0) == 0 ? path_join(folder->path, *name) : NULL;
            if (path && rules_find_path(survey->root, survey->globs, path, true))
                strings_add(&folder->denied, path);
        }
    }
}

static void read_folder(const struct survey *survey, struct folder *folder) {
    AUTO(strings_release) struct strings files = {0}, folders = {0};
    AUTO_CLOSE int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool is_closed = fd < 0 && errno == EACCES;
    forget_contents(folder);
    if (is_closed)
        strings_add(&folder->secrets, folder->path);
    file_list_kinds(fd, &files, &folders);
    find_denied(survey, folder, &files);
    find_denied(survey, folder, &folders);
    vec_each (name, &files) {
        if (places_is_secret_name(*name))
            strings_take(&folder->secrets, path_join(folder->path, *name));
        if (places_is_protected_at_depth(*name))
            strings_take(&folder->protected, path_join(folder->path, *name));
    }
    vec_each (name, &folders)
        strings_take(streq(*name, JAIL_STORES) ? &folder->secrets : &folder->subfolders,
                     path_join(folder->path, *name));
    folder->is_git =
        strings_has(&files, "HEAD") && (strings_has(&folders, "objects") || strings_has(&files, "objects") ||
                                        strings_has(&files, "commondir"));
}

struct batch {
    struct survey *survey;
    const folder_list *folders;
};

/* In a large project, this one call for each folder is most of what a command costs. */
static void check_folder(void *ctx, size_t index) {
    const struct batch *batch = ctx;
    struct survey *survey = batch->survey;
    struct folder *folder = batch->folders->items[index];
    struct stat info;
    bool exists = fstatat(survey->root_fd, folder->relative, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && folder->settled_ns && folder->settled_ns == NANOSECONDS(STAT_TIME(&info, c)) &&
        folder->inode == info.st_ino)
        return;
    folder->settled_ns = exists ? settled_ns_of(&info) : 0;
    folder->inode = exists ? info.st_ino : 0;
    folder->read_round = survey->round;
    survey->changed = true;
    read_folder(survey, folder);
}

static void check_all(struct survey *survey, const folder_list *folders, size_t per_thread) {
    parallel_each(folders->len, folders->len / per_thread, check_folder, &(struct batch){survey, folders});
}

/* Following what has changed. */

static void adopt_subfolders(struct survey *survey, struct folder *parent) {
    struct folder *packages = parent->packages;
    if (!packages && parent->subfolders.len && parent->parent && parent->parent != &survey->top &&
        places_holds_packages(path_name(parent->path)))
        packages = parent;
    vec_each (path, &parent->subfolders) {
        struct folder *child = map_get(&survey->by_path, *path);
        if (!child && survey->all.len >= MAX_FOLDERS) {
            survey->overflows = true;
            parent->settled_ns = 0; /* so that it is tried again */
            continue;
        }
        if (!child) {
            child = NEW(struct folder, .packages = packages, .parent = parent, .path = xstrdup(*path));
            child->relative = path_relative(child->path, survey->root);
            vec_push(&survey->all, child);
            map_put(&survey->by_path, child->path, child);
        }
        child->listed_round = survey->round;
    }
    strings_release(&parent->subfolders);
}

static void free_folder(struct folder *folder) {
    forget_contents(folder);
    free(folder->path);
    free(folder);
}

static void drop_gone(struct survey *survey) {
    size_t kept = 0;
    map_release(&survey->by_path);
    vec_each (folder, &survey->all) {
        if ((*folder)->is_gone) {
            free_folder(*folder);
        } else {
            survey->all.items[kept++] = *folder;
            map_put(&survey->by_path, (*folder)->path, *folder);
        }
    }
    survey->all.len = kept;
}

/* Brings `all` into line with the folders that have been read. */
static void follow_readings(struct survey *survey, const char *own_git) {
    bool any_gone = false;
    adopt_subfolders(survey, &survey->top);
    for (size_t i = 0; i < survey->all.len; i++) {
        struct folder *folder = survey->all.items[i], *parent = folder->parent;
        folder->is_gone =
            parent->is_gone || (parent->read_round == survey->round && folder->listed_round != survey->round);
        any_gone |= folder->is_gone;
        if (folder->is_gone || folder->read_round != survey->round)
            continue;
        adopt_subfolders(survey, folder);
        if (folder->is_git)
            *(streq(folder->path, own_git) ? &survey->own_git_changed : &survey->thorough) = true;
    }
    if (any_gone)
        drop_gone(survey);
}

/* A new folder, or a package that there is cause to check. The usual ones have been checked. */
static bool is_due(struct survey *survey, const struct folder *folder) {
    if (!folder->due_round || !folder->packages)
        return !folder->due_round;
    return folder->due_round != survey->round &&
           (survey->thorough || folder->packages->read_round == survey->round ||
            (survey->own_git_changed && tracked_has_packages(&survey->tracked, survey->root)));
}

/* Reads new folders a depth at a time, so that threads can share them. */
static void follow_changes(struct survey *survey, const char *own_git) {
    folder_list due = {0};
    do {
        due.len = 0;
        follow_readings(survey, own_git);
        vec_each (folder, &survey->all)
            if (is_due(survey, *folder))
                vec_push(&due, *folder);
        vec_each (folder, &due)
            (*folder)->due_round = survey->round;
        check_all(survey, &due, NEW_FOLDERS_PER_THREAD);
    } while (due.len);
    vec_release(&due);
    survey->usual.len = survey->notable.len = 0;
    vec_each (each, &survey->all) {
        struct folder *folder = *each;
        if (!folder->packages)
            vec_push(&survey->usual, folder);
        if (folder->is_git || folder->secrets.len || folder->protected.len || folder->denied.len)
            vec_push(&survey->notable, folder);
    }
}

static void collect(const struct survey *survey, struct findings *found) {
    vec_each (folder, &survey->notable) {
        strings_add_list(&found->secrets, &(*folder)->secrets);
        strings_add_list(&found->protected, &(*folder)->protected);
        strings_add_list(&found->denied, &(*folder)->denied);
        if ((*folder)->is_git)
            strings_add(&found->git_folders, (*folder)->path);
    }
    strings_sort(&found->secrets);
    strings_sort(&found->protected);
    strings_sort(&found->denied);
    strings_sort(&found->git_folders);
    if (survey->overflows)
        error_set(&found->failure, ERROR_FAILED, "the project has over %d folders to search for secrets",
                  MAX_FOLDERS);
}

/* Of a project that is the home folder or above it: what is in home, but for the names with a dot, where keys
 * and start-up files live. */
static void find_trees(const char *root, struct findings *found) {
    AUTO_FREE char *home = path_resolve(NULL, "~");
    if (!path_within(home, root)) {
        strings_add(&found->trees, root);
        found->own_git = git_common_folder(root);
    } else if (!streq(home, "/")) {
        struct stat info;
        file_each (entry, home)
            if (*entry.name != '.' && !places_is_secret_name(entry.name) && lstat(entry.path, &info) == 0 &&
                !S_ISLNK(info.st_mode))
                strings_add(&found->trees, entry.path);
    }
    if (found->own_git && !path_within(found->own_git, root))
        strings_add(&found->trees, found->own_git);
}

/* As a reading of `top`. */
static void take_trees(struct survey *survey, const struct strings *trees) {
    survey->changed = trees->len != survey->tree_count || survey->overflows;
    vec_each (tree, trees)
        survey->changed |= !map_get(&survey->by_path, *tree);
    survey->tree_count = trees->len;
    if (survey->changed) {
        strings_add_list(&survey->top.subfolders, trees);
        survey->top.read_round = survey->round;
    }
}

static void forget_folders(struct survey *survey) {
    vec_each (folder, &survey->all)
        free_folder(*folder);
    vec_release(&survey->all);
    vec_release(&survey->usual);
    vec_release(&survey->notable);
    map_release(&survey->by_path);
}

void survey_update(struct survey *survey, const cJSON *globs, const struct strings *autorun,
                   struct findings *found) {
    if (!cJSON_Compare(globs, survey->globs, true)) {
        cJSON_Delete(survey->globs);
        survey->globs = json_copy(globs);
        forget_folders(survey);
    }
    survey->root_fd = open(survey->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    survey->round++;
    tracked_expire(&survey->tracked);
    find_trees(survey->root, found);
    take_trees(survey, &found->trees);
    survey->thorough = digest_inodes(&survey->secrets) != survey->secret_inodes || survey->overflows;
    survey->own_git_changed = survey->overflows = false;
    check_all(survey, &survey->usual, FOLDERS_PER_THREAD);
    if (survey->changed || survey->thorough)
        follow_changes(survey, found->own_git);
    file_close(&survey->root_fd);
    collect(survey, found);
    strings_release(&survey->secrets);
    strings_add_list(&survey->secrets, &found->secrets);
    survey->secret_inodes = digest_inodes(&survey->secrets);
    tracked_sift(&survey->tracked, survey->root, autorun, found);
}

void survey_free(struct survey *survey) {
    forget_folders(survey);
    strings_release(&survey->secrets);
    tracked_release(&survey->tracked);
    cJSON_Delete(survey->globs);
    free(survey);
}

void findings_release(struct findings *found) {
    free(found->own_git);
    strings_release_all(&found->trees, &found->secrets, &found->protected, &found->autorun, &found->denied,
                        &found->git_folders);
    *found = (struct findings){0};
}
