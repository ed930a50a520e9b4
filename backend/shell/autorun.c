#include "shell/autorun.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/recovery.h"
#include "config/gitconfig.h"
#include "guard/places.h"
#include "guard/provenance.h"
#include "project/git_run.h"
#include "project/survey.h"

#include <unistd.h>

enum {
    MAX_FORMER = 8,
    MAX_MERGED_VERSIONS = 20,
    MAX_MERGED_BYTES = 64 << 10,
    MAX_DEPTH = 32
};

struct autorun_file {
    char *path;
    struct version version;
    int64_t settled_ns;
};

typedef VEC(struct version) versions;

static void free_file(struct autorun_file *file) {
    free(file->path);
    version_release(&file->version);
    free(file);
}

/* Is it someone else's? */

static struct token digest_of(const struct version *version) {
    struct token digest = hash_hex(buf_str(&version->bytes), 32);
    digest.text[32] = !version->mode ? '0' : S_ISLNK(version->mode) ? 'l' : 'f';
    digest.text[33] = '\0';
    return digest;
}

static bool is_among(const struct history *history, const struct version *version, struct str content,
                     const struct strings *committed) {
    AUTO_BUF(name);
    buf_adds(&name, S_ISLNK(version->mode) ? "link " : "file ");
    git_run((struct git_call){history->root, GIT_ARGS("hash-object", "--stdin", "--no-filters"),
                              .input = content},
            &name);
    buf_set_len(&name, str_trim_end(buf_str(&name)).len);
    return strings_has(committed, name.data);
}

static bool is_clean_merge(const versions *pool, const struct version *version) {
    AUTO_VERSION(merged);
    vec_each (base, pool) {
        vec_each (ours, pool) {
            for (const struct version *theirs = pool->items; ours != base && theirs < ours; theirs++) {
                version_copy(&merged, ours);
                if (theirs != base && version_merge(&merged, base, theirs) &&
                    str_equal(buf_str(&merged.bytes), buf_str(&version->bytes)))
                    return true;
            }
        }
    }
    return false;
}

static bool has_line(const versions *pool, struct str wanted) {
    vec_each (version, pool)
        str_each (line, buf_str(&version->bytes), '\n')
            if (str_equal(str_trim_end(line), str_trim_end(wanted)))
                return true;
    return false;
}

static bool is_conflict(const versions *pool, const struct version *version) {
    size_t markers = 0;
    str_each (line, buf_str(&version->bytes), '\n') {
        bool is_marker = str_starts(line, "<<<<<<< ") || str_starts(line, "||||||| ") ||
                         str_is(str_trim_end(line), "=======") || str_starts(line, ">>>>>>> ");
        if (!is_marker && !has_line(pool, line))
            return false;
        markers += is_marker;
    }
    return markers >= 3;
}

static bool is_merge(const struct autorun *a, const char *path, const struct version *version,
                     const struct strings *committed) {
    versions pool = {0};
    vec_each (file, &a->former) {
        if (streq((*file)->path, path)) {
            vec_push(&pool, (struct version){0});
            version_copy(vec_last(&pool), &(*file)->version);
        }
    }
    vec_each (name, committed) {
        struct str id = str_of(*name);
        bool own = str_skip(&id, "own ");
        struct version candidate = {.mode = version->mode};
        if (pool.len < MAX_MERGED_VERSIONS && str_skip(&id, "file ") &&
            git_run((struct git_call){a->history.root, .args = GIT_ARGS("cat-file", "blob", id.data)},
                    &candidate.bytes) &&
            (!own || provenance_is(PROVENANCE_AUTORUN, path, digest_of(&candidate).text)))
            vec_push(&pool, candidate);
        else
            version_release(&candidate);
    }
    bool merged = is_conflict(&pool, version) || is_clean_merge(&pool, version);
    vec_each (each, &pool)
        version_release(each);
    vec_release(&pool);
    return merged;
}

static bool is_trusted(struct autorun *a, const char *path, const struct version *version) {
    if (provenance_is(PROVENANCE_AUTORUN, path, digest_of(version).text))
        return true;
    if (!version->mode)
        return history_lacks(&a->history, path);
    AUTO_STRINGS(committed);
    history_add_versions(&a->history, path, &committed);
    AUTO_BUF(plain); /* git may have given it other line endings than the commit has */
    buf_add_replacing(&plain, buf_str(&version->bytes), "\r\n", str_of("\n"));
    return committed.len && (is_among(&a->history, version, buf_str(&version->bytes), &committed) ||
                             (plain.len != version->bytes.len &&
                              is_among(&a->history, version, buf_str(&plain), &committed)) ||
                             (S_ISREG(version->mode) && version->bytes.len <= MAX_MERGED_BYTES &&
                              is_merge(a, path, version, &committed)));
}

/* Checking. */

static void remember_former(struct autorun *a, const struct autorun_file *file) {
    if (!file->version.mode)
        return;
    provenance_note(PROVENANCE_AUTORUN, file->path, digest_of(&file->version).text);
    if (a->former.len == MAX_FORMER) {
        free_file(a->former.items[0]);
        vec_remove(&a->former, 0);
    }
    struct autorun_file *copy = NEW(struct autorun_file, .path = xstrdup(file->path));
    version_copy(&copy->version, &file->version);
    vec_push(&a->former, copy);
}

/* A command may have closed the folder behind it, and a folder that it made goes with its last file. */
static bool restore(const struct autorun *a, const struct autorun_file *file, const struct version *now) {
    AUTO_FREE char *folder = path_parent(file->path);
    struct stat info;
    if (lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && !(info.st_mode & S_IWUSR))
        chmod(folder, info.st_mode | S_IWUSR);
    if (!version_write(file->path, now, &file->version, NULL))
        return false;
    while (!streq(folder, a->history.root) && rmdir(folder) == 0)
        *strrchr(folder, '/') = '\0';
    return true;
}

static bool was_written(const struct activity *activity, const char *path) {
    struct stat info = {0};
    lstat(path, &info);
    AUTO_FREE char *inode = xformat("%llu", (unsigned long long)info.st_ino);
    return places_find(&activity->written, path) || strings_has(&activity->written, inode);
}

static void check_file(struct autorun *a, const struct activity *activity, struct autorun_file *file) {
    int64_t settled_ns = survey_settled_ns(file->path);
    if (settled_ns && settled_ns == file->settled_ns)
        return;
    AUTO_VERSION(now);
    file->settled_ns = settled_ns;
    if (!version_read(&now, file->path, NULL))
        now.mode = S_IFREG;
    if (S_ISDIR(now.mode))
        version_release(&now);
    if (version_equal(&now, &file->version))
        return;
    bool suspect = activity->any && !places_find(&a->protected, file->path); /* or it was under a mount */
    if (suspect)
        remember_former(a, file);
    if (suspect && !is_trusted(a, file->path, &now)) {
        if ((activity->unjournaled && activity->foreground) || was_written(activity, file->path)) {
            vec_push(&a->put_back, (struct put_back){xstrdup(file->path), .failed = !restore(a, file, &now)});
            version_copy(&vec_last(&a->put_back)->kept, &file->version);
            version_copy(&vec_last(&a->put_back)->refused, &now);
            return;
        }
        strings_add(&a->doubtful, file->path);
    }
    version_copy(&file->version, &now);
}

static struct autorun_file *add_file(struct autorun *a, const char *path) {
    struct autorun_file *file = NEW(struct autorun_file, .path = xstrdup(path));
    map_put(&a->by_path, file->path, file);
    vec_push(&a->files, file);
    return file;
}

/* What was not there before is checked first, as it may stand in the way of what was. */
static void check_listed(struct autorun *a, const struct activity *activity, const char *path, int depth) {
    if (file_is_real_folder(path)) {
        file_each (child, depth < MAX_DEPTH ? path : NULL)
            check_listed(a, activity, child.path, depth + 1);
    } else if (!map_get(&a->by_path, path)) {
        check_file(a, activity, add_file(a, path));
    }
}

static bool wrote_in_git(const struct autorun *a, const struct activity *activity) {
    AUTO_FREE char *git = git_common_folder(a->history.root);
    vec_each (path, &activity->written)
        if (git && (path_within(*path, git) || path_within(git, *path)))
            return true;
    return activity->unjournaled;
}

static void check_all(struct autorun *a, const struct activity *activity) {
    AUTO_STRINGS(paths);
    strings_add_list(&paths, &activity->places);
    vec_each (path, &activity->uncovered)
        if (!places_find(&activity->places, *path))
            strings_add(&paths, *path);
    vec_each (file, &a->files)
        if (!places_find(&paths, (*file)->path))
            strings_add(&paths, (*file)->path);
    history_advance(&a->history, &paths, activity->any && wrote_in_git(a, activity), activity->only_fetched);
    size_t known = a->files.len;
    vec_each (path, &activity->uncovered)
        check_listed(a, activity, *path, 0);
    vec_each (path, &activity->protected)
        if (activity->any && !places_find(&a->protected, *path) && places_find(&activity->places, *path))
            check_listed(a, activity, *path, 0);
    for (size_t i = 0; i < known; i++)
        check_file(a, activity, a->files.items[i]);
    AUTO(strings_release) struct strings covered = a->protected;
    a->protected = (struct strings){0};
    vec_each (path, &activity->protected) /* a running command has no mount over what is new */
        if (!activity->any || strings_has(&covered, *path))
            strings_add(&a->protected, *path);
}

/* Makes it as if the last check had come before the change. A file that has changed since is the user's. */
static void resume_file(struct autorun *a, const struct change_record *first,
                        const struct change_record *last) {
    AUTO_VERSION(now);
    AUTO_VERSION(before);
    if (first->gap || last->gap || S_ISDIR(first->before.mode) || !version_read(&now, first->path, NULL) ||
        now.mode != last->after.mode || !streq(version_name(&now).text, last->after.blob.text) ||
        S_ISDIR(now.mode) || !checkpoint_load(first->turn, &first->before, &before, NULL))
        return;
    struct autorun_file *file = map_get(&a->by_path, first->path);
    file = file ? file : add_file(a, first->path);
    file->settled_ns = 0;
    version_copy(&file->version, &before);
    for (size_t i = a->protected.len; i-- > 0;) {
        if (path_within(file->path, a->protected.items[i])) {
            free(a->protected.items[i]);
            vec_remove(&a->protected, i);
        }
    }
}

/* Checks what the calls of a killed process did. */
static void recover(struct autorun *a, const struct activity *latest, const char *text) {
    AUTO_JSON cJSON *note = json_parse(str_of(text), NULL);
    AUTO(change_records_release) change_records records = {0};
    AUTO_STRINGS(written);
    const char *turn = json_get_string(note, "turn");
    recovery_run();
    if (!id_is_valid(turn) || !checkpoint_read(turn, a->history.root, NULL, &records, NULL))
        return;
    change_records_sort(&records);
    const struct change_record *first = NULL;
    vec_each (record, &records) {
        if (!first && record->call && json_has_string(json_get(note, "calls"), record->call))
            first = record;
        if (!first || (record < vec_last(&records) && streq(record[1].path, record->path)))
            continue;
        strings_add(&written, record->path);
        if (places_find(&latest->places, record->path) || map_get(&a->by_path, record->path))
            resume_file(a, first, record);
        first = NULL;
    }
    history_resume(&a->history, str_of(json_get_string(note, "tips")));
    check_all(a, &(struct activity){.any = true,
                                    .written = written,
                                    .places = latest->places,
                                    .uncovered = latest->uncovered,
                                    .protected = latest->protected});
}

void autorun_check(struct autorun *a, const struct activity *activity) {
    history_trust(&a->history, buf_str(&activity->fetched));
    check_all(a, activity);
    vec_each (note, &activity->notes)
        recover(a, activity, *note);
}

bool autorun_accept(struct autorun *a, const struct put_back *change, struct error *err) {
    struct autorun_file *file = map_get(&a->by_path, change->path);
    if (!version_write(change->path, &change->kept, &change->refused, err))
        return false;
    provenance_note(PROVENANCE_AUTORUN, change->path, digest_of(&change->refused).text);
    version_copy(&file->version, &change->refused);
    return true;
}

void put_backs_release(put_backs *changes) {
    vec_each (change, changes) {
        free(change->path);
        version_release(&change->kept);
        version_release(&change->refused);
    }
    vec_release(changes);
}

void activity_release(struct activity *activity) {
    strings_release(&activity->written);
    buf_release(&activity->fetched);
    strings_release(&activity->notes);
    strings_release(&activity->places);
    strings_release(&activity->uncovered);
    strings_release(&activity->protected);
    *activity = (struct activity){0};
}

void autorun_release(struct autorun *a) {
    history_release(&a->history);
    vec_each (file, &a->files)
        free_file(*file);
    vec_each (file, &a->former)
        free_file(*file);
    vec_release(&a->files);
    vec_release(&a->former);
    map_release(&a->by_path);
    strings_release(&a->protected);
}
