#include "project/walk.h"

#include "base/file.h"
#include "base/path.h"
#include "project/git_index.h"

#include <fcntl.h>

bool walk_project(struct ignore *ignore, walk_fn *visit, void *ctx) {
    struct walk_entry top = {ignore->root,   "",        ignore->root, AT_FDCWD, .ignore = ignore,
                             .visit = visit, .ctx = ctx};
    return walk_into(&top, IGNORE_NOTHING);
}

bool walk_into(const struct walk_entry *parent, enum ignoring ignoring) {
    AUTO_CLOSE int folder =
        openat(parent->folder, parent->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO(strings_release) struct strings files = {0}, folders = {0};
    file_list_kinds(folder, &files, &folders);
    size_t prefix_len = *parent->relative ? strlen(parent->relative) + 1 : 0;
    size_t mark = ignore_enter(parent->ignore, strings_has(&files, ".gitignore") ? folder : -1, prefix_len);
    struct walk_entry entry = *parent;
    entry.folder = folder;
    entry.around = ignoring;
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < files.len + folders.len; i++) {
        entry.is_folder = i >= files.len;
        AUTO_FREE char *path =
            path_join(parent->path, entry.is_folder ? folders.items[i - files.len] : files.items[i]);
        entry.path = path;
        entry.name = path_name(path);
        entry.relative = entry.name - prefix_len;
        goes_on = entry.visit(entry.ctx, &entry);
    }
    ignore_leave(parent->ignore, mark);
    return goes_on;
}

enum ignoring walk_judge(const struct walk_entry *entry) {
    return ignore_judge(entry->ignore, entry->relative, entry->is_folder, entry->around);
}

struct listing {
    const char *wanted; /* a folder */
    struct strings found;
};

static bool add_listed(void *ctx, const struct walk_entry *entry) {
    struct listing *listing = ctx;
    if (streq(entry->name, ".git"))
        return true;
    if (path_within(listing->wanted, entry->path))
        return walk_into(entry, IGNORE_NOTHING);
    enum ignoring ignoring = path_within(entry->path, listing->wanted) ? walk_judge(entry) : IGNORE_ALL;
    if (ignoring != IGNORE_ALL && entry->is_folder)
        walk_into(entry, ignoring);
    else if (ignoring != IGNORE_ALL)
        strings_add(&listing->found,
                    path_relative(entry->path, listing->wanted) + streq(listing->wanted, "/"));
    return true;
}

/* Ends the walk at the first file that git does not ignore. */
static bool seek_file(void *ctx, const struct walk_entry *entry) {
    return streq(entry->name, ".git") || walk_judge(entry) == IGNORE_ALL ||
           (entry->is_folder && walk_into(entry, IGNORE_NOTHING));
}

static bool add_untracked(void *ctx, const struct walk_entry *entry) {
    struct listing *listing = ctx;
    const struct strings *tracked = &entry->ignore->tracked;
    struct walk_entry searched = *entry;
    searched.visit = seek_file;
    if (git_index_has(tracked, entry->relative, false))
        return true;
    if (entry->is_folder && git_index_has(tracked, entry->relative, true))
        walk_into(entry, walk_judge(entry));
    else if (!seek_file(NULL, &searched))
        strings_take(&listing->found, xformat("%s%s", entry->relative, entry->is_folder ? "/" : ""));
    return true;
}

/* Takes `tracked`, which spares most files the rules. */
static void list(struct strings *paths, const char *root, const char *folder, struct strings *tracked,
                 walk_fn *visit) {
    AUTO(ignore_release) struct ignore ignore;
    struct listing listing = {folder, {0}};
    ignore_init(&ignore, root);
    ignore.tracked = *tracked;
    ignore.index_read = true;
    *tracked = (struct strings){0};
    walk_project(&ignore, visit, &listing);
    strings_sort(&listing.found);
    vec_each (path, &listing.found)
        strings_take(paths, *path);
    vec_release(&listing.found);
}

void walk_list_untracked(struct strings *paths, const char *root, struct strings *tracked) {
    list(paths, root, root, tracked, add_untracked);
}

void walk_list(struct strings *paths, const char *root, const char *folder) {
    struct strings tracked = {0};
    git_index_read(root, &tracked);
    list(paths, root, folder, &tracked, add_listed);
}
