#include "sandbox/hazards.h"

#include "base/data.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "config/paths.h"
#include "guard/rules.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_BASELINE_BYTES = 16 << 20
};

static void list_release(struct hazard_list *list) {
    strings_release(&list->names);
    strings_release(&list->targets);
}

static bool is_there(const char *path) {
    return lstat(path, &(struct stat){0}) == 0;
}

static void add(struct hazard_list *list, const char *path) {
    if (!is_there(path) || strings_has(&list->names, path))
        return;
    strings_add(&list->names, path);
    strings_take(&list->targets, path_resolve(NULL, path));
}

static bool is_inert_config(const char *path) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read(&config, path);
    vec_each (key, &config.keys)
        if (!json_has_string(json_get(data_json("sandbox.json"), "inert_git_settings"), *key))
            return false;
    return true;
}

static bool is_inert_hooks(const char *path) {
    file_each (hook, path)
        if (!str_ends(str_of(hook.name), ".sample"))
            return false;
    return access(path, R_OK) == 0;
}

/* A linked work tree's `commondir` leads two folders up, to a git folder that is judged for itself. */
static bool is_inert(const char *folder, const char *name, const char *path) {
    if (streq(name, "hooks"))
        return is_inert_hooks(path);
    if (text_starts(name, "config"))
        return is_inert_config(path);
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_FREE char *grandparent = path_parent(parent);
    AUTO_FREE char *common = git_follow(folder, "commondir");
    return streq(path_name(parent), "worktrees") && streq(common, grandparent) &&
           is_there(path_format("%s/HEAD", grandparent).text);
}

/* Without `even_inert` its settings and hooks count only if they can run something, so that `git init` and
 * `git clone` work. */
static void add_git_folder(struct hazard_list *list, const char *folder, bool even_inert) {
    json_each (name, folder ? places_git_protected() : NULL) {
        AUTO_FREE char *path = path_join(folder, name->valuestring);
        if (even_inert || (!strings_has(&list->names, path) && is_there(path) &&
                           !is_inert(folder, name->valuestring, path)))
            add(list, path);
    }
}

/* What a rule denies is put back when the command ends, so it is renamed only if that has failed. */
static void find(struct hazard_list *list, const struct hazards *hazards, bool everywhere) {
    const struct guard *guard = hazards->guard;
    if (everywhere)
        vec_each (folder, &hazards->found->git_folders)
            add_git_folder(list, *folder, false);
    else
        add_git_folder(list, hazards->found->own_git, false);
    AUTO_FREE char *dot_git = path_join(guard->root, ".git");
    if (!file_is_real_folder(dot_git))
        add(list, dot_git);
    vec_each (path, &places_exceptions(guard->places)->protected)
        if (!strings_has(&places_exceptions(guard->places)->autorun, *path) &&
            (everywhere ||
             !rules_find_covering(guard->root, json_get(guard->settings->values, "deny"), "write:", *path)))
            add(list, *path);
}

/* What the settings in force name within the project: included files, and the folder of hooks. */
static void add_named_by_config(struct hazard_list *list, const struct guard *guard, const char *own_git) {
    AUTO(git_config_release) struct git_config config = {0};
    git_config_read_all(&config, own_git);
    AUTO_FREE char *hooks = path_resolve(guard->root, str_of(git_config_get(&config, "core.hookspath")).data);
    if (!strings_has(&places_exceptions(guard->places)->autorun, hooks))
        strings_add(&config.included, hooks);
    vec_each (file, &config.included)
        if ((path_within(*file, guard->root) && strcmp(*file, guard->root) != 0) ||
            path_within(*file, own_git))
            add(list, *file);
}

/* What holds the project's own repository together, harmless as it may now be. A work tree elsewhere looks
 * deleted from inside, so `git worktree prune` would drop its folder. */
static void add_repository(struct hazard_list *list, const struct guard *guard, const char *own_git) {
    add_git_folder(list, own_git, true);
    add_named_by_config(list, guard, own_git);
    AUTO_FREE char *worktrees = path_join(own_git, "worktrees");
    file_each (folder, worktrees) {
        AUTO_FREE char *ours = git_follow(guard->root, ".git");
        AUTO_FREE char *work_tree = git_follow(folder.path, "gitdir");
        if (streq(folder.path, ours))
            add_git_folder(list, folder.path, true);
        else if (work_tree && !path_within(work_tree, guard->root) && file_exists(work_tree))
            add(list, folder.path);
    }
}

void hazards_refresh(struct hazards *hazards) {
    list_release(&hazards->known);
    if (hazards->found->own_git)
        add_repository(&hazards->known, hazards->guard, hazards->found->own_git);
    find(&hazards->known, hazards, true);
    hazards->could_write = hazards->guard->mode != MODE_READ_ONLY && !hazards->guard->places->too_broad;
}

static bool was_known(const struct hazard_list *before, const char *name, const char *target) {
    for (size_t i = 0; i < before->names.len; i++)
        if (streq(before->names.items[i], name) && streq(before->targets.items[i], target))
            return true;
    return false;
}

/* The new name, or NULL. */
static char *set_aside(const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    const char *name = path_name(path) + (*path_name(path) == '.');
    AUTO_FREE char *aside = xformat("%s/blocked-%s", folder, name);
    for (int n = 2; is_there(aside); n++)
        string_replace(&aside, xformat("%s/blocked-%d-%s", folder, n, name));
    struct stat info;
    if (access(folder, W_OK) < 0 && stat(folder, &info) == 0)
        chmod(folder, info.st_mode | S_IWUSR);
    return rename(path, aside) == 0 ? xstrdup(path_name(aside)) : NULL;
}

/* One that stays joins `before`, so that it is reported once. */
static void disarm(struct hazard_list *before, const struct hazard_list *now, const char *root, bool sure,
                   struct buf *report) {
    for (size_t i = 0; i < now->names.len; i++) {
        const char *path = now->names.items[i];
        if (was_known(before, path, now->targets.items[i]) || !is_there(path))
            continue;
        AUTO_FREE char *aside = sure || streq(path_name(path), "commondir") ? set_aside(path) : NULL;
        buf_add_line(
            report,
            "%s, which the host would run or obey, appeared or changed while a sandboxed command ran. ",
            path_relative(path, root));
        if (aside) {
            buf_addf(report, "It was renamed to %s; creating it needs access: host.", aside);
        } else {
            buf_adds(report, "Check it, unless you made it.");
            strings_add(&before->names, path);
            strings_add(&before->targets, now->targets.items[i]);
        }
    }
}

void hazards_disarm(struct hazards *hazards, bool everywhere, bool sure, struct buf *report) {
    AUTO(list_release) struct hazard_list now = {0};
    find(&now, hazards, everywhere);
    disarm(&hazards->known, &now, hazards->guard->root, sure && hazards->could_write, report);
}

/* A baseline is locked for as long as its session lives. It is a series of strings, each ended by a NUL: the
 * note, which is empty while no command runs; names and targets in turn; and an empty name. */

static char *baselines_of(const char *root) {
    return paths_cache(path_format("sandbox/baselines/%s", hash_hex(str_of(root), 16).text).text);
}

/* With a stamp in place of the target of each that a command can change. */
static void add_autorun(struct hazard_list *list, const struct findings *found) {
    strings_add_list(&list->names, &found->protected);
    strings_add_list(&list->targets, &found->protected);
    vec_each (path, &found->autorun) {
        struct stat info = {0};
        lstat(*path, &info);
        strings_add(&list->names, *path);
        strings_addf(&list->targets, "%lld %lld", (long long)info.st_ctime, (long long)info.st_size);
    }
}

static void write_list(struct buf *text, const struct hazard_list *list) {
    for (size_t i = 0; i < list->names.len; i++)
        buf_addf(text, "%s%c%s%c", list->names.items[i], '\0', list->targets.items[i], '\0');
}

void hazards_save_baseline(struct hazards *hazards, const char *note) {
    if (!hazards->baseline) {
        AUTO_FREE char *folder = baselines_of(hazards->guard->root);
        hazards->baseline = path_join(folder, random_id(12).text);
        hazards->baseline_fd = file_lock(hazards->baseline, FILE_LOCK_CREATE | FILE_LOCK_WAIT);
    }
    AUTO(list_release) struct hazard_list autorun = {0};
    AUTO_BUF(text);
    if (note) {
        add_autorun(&autorun, hazards->found);
        buf_addf(&text, "%s%c", note, '\0');
        write_list(&text, &hazards->known);
        write_list(&text, &autorun);
    }
    buf_addc(&text, '\0');
    if (lseek(hazards->baseline_fd, 0, SEEK_SET) == 0)
        file_write_fd(hazards->baseline_fd, buf_str(&text));
}

void hazards_recover(const struct hazards *hazards, struct buf *report, struct strings *notes) {
    AUTO_FREE char *folder = baselines_of(hazards->guard->root);
    file_each (file, folder) {
        AUTO_CLOSE int fd = file_lock(file.path, 0);
        AUTO_BUF(text);
        if (fd < 0 || !file_read_fd(fd, file.path, MAX_BASELINE_BYTES, &text, NULL) || !text.len)
            continue; /* its session lives, or is just about to lock it */
        struct str rest = buf_str(&text), note, name, target;
        if (unlink(file.path) < 0 || !str_next(&rest, '\0', &note) || !note.len)
            continue;
        strings_take(notes, str_dup(note));
        AUTO(list_release) struct hazard_list before = {0}, now = {0};
        while (str_next(&rest, '\0', &name) && name.len && str_next(&rest, '\0', &target)) {
            strings_take(&before.names, str_dup(name));
            strings_take(&before.targets, str_dup(target));
        }
        find(&now, hazards, true);
        add_autorun(&now, hazards->found);
        disarm(&before, &now, hazards->guard->root, false, report);
    }
}

void hazards_release(struct hazards *hazards) {
    if (hazards->baseline) {
        unlink(hazards->baseline);
        file_close(&hazards->baseline_fd);
    }
    free(hazards->baseline);
    list_release(&hazards->known);
}
