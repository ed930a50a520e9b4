#include "project/tracked.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/places.h"
#include "guard/provenance.h"
#include "project/git_index.h"
#include "project/git_run.h"

#include <sys/stat.h>

enum {
    MAX_SEPARATE_MOUNTS = 32,
    MAX_COMPARED_BYTES = 1 << 20
};

struct git_index {
    char *work_tree;
    int64_t settled_ns;
    bool checked; /* in this survey */
    bool has_packages;
    struct strings paths;
};

static const struct git_index *index_of(struct tracked *tracked, const char *work_tree) {
    struct git_index *index = NULL;
    vec_each (each, &tracked->indexes)
        index = streq(each->work_tree, work_tree) ? each : index;
    if (!index) {
        vec_push(&tracked->indexes, (struct git_index){.work_tree = xstrdup(work_tree)});
        index = vec_last(&tracked->indexes);
    }
    if (index->checked)
        return index;
    int64_t settled_ns = survey_settled_ns(git_own_file(work_tree, "index").text);
    if (!settled_ns || settled_ns != index->settled_ns) {
        strings_release(&index->paths);
        git_index_read(work_tree, &index->paths);
        index->has_packages = false;
        json_each (folder, json_get(data_json("guard-places.json"), "package_folders"))
            vec_each (name, &index->paths)
                index->has_packages |= strstr(*name, folder->valuestring) != NULL;
    }
    index->settled_ns = settled_ns;
    index->checked = true;
    return index;
}

static bool tracks(struct tracked *tracked, const char *work_tree, const char *path, bool is_folder) {
    return path_within(path, work_tree) &&
           git_index_has(&index_of(tracked, work_tree)->paths, path_relative(path, work_tree), is_folder);
}

/* The submodule that `path` is in, or else `root`. */
static char *work_tree_of(const char *root, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    if (streq(folder, root) || !path_within(folder, root))
        return xstrdup(root);
    return file_exists(path_format("%s/.git", folder).text) ? xstrdup(folder) : work_tree_of(root, folder);
}

static bool is_as_indexed(const char *work_tree, const char *path) {
    AUTO_FREE char *name = xformat(":0:%s", path_relative(path, work_tree));
    AUTO_BUF(indexed);
    AUTO_BUF(content);
    return git_run((struct git_call){work_tree, .args = GIT_ARGS("cat-file", "blob", name)}, &indexed) &&
           file_read(path, MAX_COMPARED_BYTES, &content, NULL) &&
           str_equal(buf_str(&indexed), buf_str(&content));
}

/* A command can add a hidden file's name to the index, but not its content. */
static void note_if_tracked(struct tracked *tracked, const char *root, const char *path) {
    AUTO_FREE char *work_tree = work_tree_of(root, path);
    if (!tracks(tracked, work_tree, path, false))
        return;
    struct token content = provenance_digest(path);
    bool was_hidden =
        provenance_is(PROVENANCE_HIDDEN, root, content.text) || provenance_is(PROVENANCE_HIDDEN, root, path);
    if (!provenance_is(PROVENANCE_TRACKED, root, content.text) &&
        (!was_hidden || is_as_indexed(work_tree, path)))
        provenance_note(PROVENANCE_TRACKED, root, content.text);
}

/* By content, so that a build's copy of a tracked key is no secret, and a moved secret still is. */
static bool stays_hidden(const char *root, const char *path) {
    struct token content = provenance_digest(path);
    if (places_is_packaged(root, path) && !provenance_is(PROVENANCE_HIDDEN, root, content.text))
        return false;
    if (provenance_is(PROVENANCE_MADE, root, content.text) ||
        provenance_is(PROVENANCE_TRACKED, root, content.text))
        return false;
    provenance_note(PROVENANCE_HIDDEN, root, content.text);
    provenance_note(PROVENANCE_HIDDEN, root, path);
    return true;
}

static void sift_secrets(struct tracked *tracked, const char *root, struct strings *secrets) {
    AUTO(strings_release) struct strings all = *secrets;
    *secrets = (struct strings){0};
    vec_each (path, &all)
        if (!places_is_packaged(root, *path))
            note_if_tracked(tracked, root, *path);
    vec_each (path, &all) {
        AUTO_FREE char *target = path_resolve(NULL, *path);
        if (file_is_folder(target) || stays_hidden(root, target))
            strings_add(secrets, *path);
    }
}

/* Even a folder with nothing tracked in it is protected file by file, as a checkout may add to it. No mount
 * can cover a link. */
static void add_autorun(struct tracked *tracked, const char *root, const char *path, bool is_top,
                        struct findings *found) {
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    AUTO_STRINGS(names);
    bool is_folder = S_ISDIR(info.st_mode), is_tracked = tracks(tracked, root, path, is_folder);
    if (is_folder)
        file_list(path, &names);
    if (!is_folder ||
        !(is_tracked || !names.len || (is_top && found->own_git && names.len <= MAX_SEPARATE_MOUNTS))) {
        strings_add(is_tracked || S_ISLNK(info.st_mode) ? &found->autorun : &found->protected, path);
        return;
    }
    vec_each (name, &names) {
        AUTO_FREE char *child = path_join(path, *name);
        add_autorun(tracked, root, child, false, found);
    }
}

void tracked_expire(struct tracked *tracked) {
    vec_each (index, &tracked->indexes)
        index->checked = false;
}

bool tracked_has_packages(struct tracked *tracked, const char *root) {
    return index_of(tracked, root)->has_packages;
}

void tracked_sift(struct tracked *tracked, const char *root, const struct strings *autorun,
                  struct findings *found) {
    sift_secrets(tracked, root, &found->secrets);
    AUTO(strings_release) struct strings at_depth = found->protected;
    found->protected = (struct strings){0};
    vec_each (path, &at_depth)
        if (!places_is_packaged(root, *path) && !places_find(autorun, *path))
            add_autorun(tracked, root, *path, false, found);
    vec_each (path, autorun) {
        AUTO_FREE char *parent = path_parent(*path);
        if (!places_find(autorun, parent))
            add_autorun(tracked, root, *path, true, found);
    }
}

void tracked_release(struct tracked *tracked) {
    vec_each (index, &tracked->indexes) {
        free(index->work_tree);
        strings_release(&index->paths);
    }
    vec_release(&tracked->indexes);
}
