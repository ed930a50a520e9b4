#include "changes/plan.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/hunks.h"
#include "changes/repository.h"
#include "config/paths.h"
#include "io/timer.h"
#include "project/ignore.h"

/* One change, or several that follow on each other, in the direction in which it is to be made. */
struct step {
    const struct change_record *first, *last;
    const struct kept *from, *to;
    size_t file;    /* its index in the plan */
    bool rejection; /* its hunk may be of a turn that is not made again, so it never conflicts */
};

typedef VEC(struct step) steps;

void plan_block(struct plan_file *file, const char *why) {
    if (!file->obstacle)
        file->obstacle = xstrdup(why);
}

void plan_drop(struct plan_file *file) {
    free(file->obstacle);
    file->obstacle = NULL;
    file->conflict = false;
    version_copy(&file->goal, &file->now);
}

bool plan_changes(const struct plan_file *file) {
    return !file->obstacle && !version_equal(&file->now, &file->goal);
}

static bool is_folder_or_nothing(const struct version *version) {
    return !version->mode || S_ISDIR(version->mode);
}

bool plan_mentions(const struct plan_file *file) {
    return file->gap || file->obstacle ||
           (plan_changes(file) && !repository_is_bookkeeping(file->path) &&
            !(is_folder_or_nothing(&file->now) && is_folder_or_nothing(&file->goal)));
}

static struct plan_file *add_file(struct plan *plan, const char *path) {
    vec_push(&plan->files, (struct plan_file){.path = xstrdup(path)});
    return vec_last(&plan->files);
}

static void look(const struct plan *plan, struct plan_file *file) {
    struct error err = {0};
    if (!(file->only_named ? version_read_name : version_read)(&file->now, file->path, &err))
        plan_block(file, err.message);
    struct stat info;
    file->linked = S_ISREG(file->now.mode) && lstat(file->path, &info) == 0 && info.st_nlink > 1;
    vec_each (text, &plan->unsaved) {
        if (!streq(text->path, file->path))
            continue;
        mode_t mode = file->now.mode;
        file->unsaved = true;
        version_copy(&file->under, &file->now);
        version_copy(&file->now, &text->version);
        file->now.mode = mode;
        if (!S_ISREG(mode) || !text->version.mode)
            plan_block(file, "its buffer has unsaved changes");
    }
    version_copy(&file->goal, &file->now);
}

static bool is_forced(const struct plan *plan, const struct plan_file *file) {
    const char *choice = json_get_string(plan->choices, file->path);
    return choice ? streq(choice, "restore") : plan->force;
}

static void merge(const struct plan *plan, struct plan_file *file, const struct version *base,
                  const struct version *theirs) {
    if (file->unsaved && !file->stale) {
        AUTO_VERSION(merged);
        version_copy(&merged, &file->under);
        file->stale = !version_merge(&merged, base, theirs) || !version_equal(&merged, &file->under);
    }
    if (plan->lenient)
        hunks_add_ids(&file->own_hunks, theirs, base);
    const char *part = repository_part(file->path);
    file->live |= path_is_session(file->path) && file->now.mode && !version_equal(&file->goal, base);
    file->absent |= base->mode && !file->now.mode;
    if ((file->obstacle && !file->conflict) ||
        (part ? repository_merge(part, &file->goal, base, theirs) : version_merge(&file->goal, base, theirs)))
        return;
    file->conflict = true;
    if (!plan->lenient && (part || !is_forced(plan, file)))
        plan_block(file, streq(base->large.text, KEPT_UNKNOWN) ? "it may hold someone else's changes too"
                         : !file->goal.mode                    ? "it was removed since"
                         : !base->mode                         ? "something else is there now"
                         : !theirs->mode                       ? "it was changed since"
                                                               : "later changes are in the way");
    version_copy(&file->goal, theirs);
}

void plan_add(struct plan *plan, const char *path, const struct version *base, const struct version *theirs) {
    struct plan_file *file = add_file(plan, path);
    look(plan, file);
    merge(plan, file, base, theirs);
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const struct plan_file *)a)->path, ((const struct plan_file *)b)->path);
}

static bool has_way(const struct plan *plan, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    AUTO_VERSION(now);
    const struct plan_file *planned = bsearch(&(struct plan_file){.path = parent}, plan->files.items,
                                              plan->files.len, sizeof *planned, by_path);
    if (streq(parent, "/"))
        return true;
    if (planned && !planned->obstacle && planned->goal.mode)
        return S_ISDIR(planned->goal.mode);
    return version_read(&now, parent, NULL) && (now.mode ? S_ISDIR(now.mode) : has_way(plan, parent));
}

/* Which file is at `path`, under whatever name. The caller frees it. */
static char *identify(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 ? xformat("%ju %ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino)
                                   : NULL;
}

/* Where letter case is ignored, `a` seems to be back already after `mv a A`, and would go with `A`. */
static void hold_aliases(struct plan *plan) {
    AUTO_STRINGS(ids);
    AUTO(map_release) struct map staying = {0};
    vec_each (file, &plan->files) {
        char *id = file->goal.mode && !plan_changes(file) ? identify(file->path) : NULL;
        if (id) {
            strings_take(&ids, id);
            map_put(&staying, id, file);
        }
    }
    vec_each (file, &plan->files) {
        AUTO_FREE char *id = plan_changes(file) && !file->goal.mode ? identify(file->path) : NULL;
        const struct plan_file *other = id ? map_get(&staying, id) : NULL;
        if (other)
            file->obstacle = xformat("it is the same file as %s", path_name(other->path));
    }
}

void plan_finish(struct plan *plan) {
    vec_sort(&plan->files, by_path);
    vec_each (file, &plan->files) {
        if (file->live)
            plan_drop(file);
        if (plan_changes(file) && streq(json_get_string(plan->choices, file->path), "leave"))
            plan_block(file, "you chose to");
        if (plan_changes(file) && *file->goal.large.text && !file->goal.source)
            plan_block(file, "no copy of what it should hold was kept");
        if (file->unsaved && !plan->lenient &&
            (!S_ISREG(file->goal.mode) || *file->goal.large.text || (file->stale && !plan_changes(file))))
            plan_block(file, "its buffer has unsaved changes");
        if (plan_changes(file) && !file->now.mode && !has_way(plan, file->path))
            plan_block(file, "a link or a file has taken the place of its folder");
    }
    hold_aliases(plan);
}

/* Commands of subagents that run side by side each see what the other changed, but it was done only once. */
static bool is_echo(const struct change_record *records, size_t index) {
    const struct change_record *record = &records[index];
    if (!index || !kept_equal(&record[-1].after, &record->after))
        return false;
    while (index-- && !records[index].gap && streq(records[index].turn, record->turn))
        if (kept_equal(&records[index].before, &record->before))
            return true;
    return false;
}

static void add_step(steps *all, size_t file, const struct change_record *record, bool back) {
    const struct kept *from = back ? &record->after : &record->before,
                      *to = back ? &record->before : &record->after;
    struct step *last = vec_last(all);
    if (last && last->file == file && !last->rejection && kept_equal(last->to, from)) {
        last->last = record;
        last->to = to;
    } else {
        vec_push(all, (struct step){record, record, from, to, .file = file});
    }
}

/* A rewind is undone only once, and what it overwrote may be the user's, so they need a way to it. */
static void point_to_copy(struct plan_file *file, const struct step *step) {
    if (!file->obstacle || step->last->call || !S_ISREG(step->to->mode) || step->to->bare ||
        step->to->packed || strstr(file->obstacle, step->last->turn))
        return;
    AUTO_FREE char *why = file->obstacle;
    AUTO_FREE char *folder = checkpoint_path("turns", step->last->turn);
    file->obstacle = xformat("%s; what it held is in %s/%s", why, folder, step->to->blob.text);
}

/* `records` are the `count` of one path, oldest first. */
static bool add_path(struct plan *plan, const struct change_record *records, size_t count,
                     const struct strings *back, const struct strings *rejections, steps *all,
                     struct error *err) {
    struct plan_file *file = add_file(plan, records->path);
    size_t index = plan->files.len - 1, first = all->len;
    file->bulk = true;
    for (size_t i = count; i-- > 0;) {
        file->inferred |= records[i].inferred;
        file->bulk &= records[i].bulk;
        file->gap = file->gap ? file->gap : xstrdup(records[i].gap);
        if (!records[i].gap && !is_echo(records, i) && strings_has(back, records[i].turn))
            add_step(all, index, &records[i], true);
    }
    bool is_remade = false;
    for (size_t i = 0; i < count; i++) {
        const struct change_record *record = &records[i];
        if (record->gap || is_echo(records, i) || strings_has(back, record->turn))
            continue;
        if (!strings_has(rejections, record->turn)) {
            add_step(all, index, record, false);
            is_remade = true;
        } else if (is_remade && !checkpoint_is_rewound(record->turn)) {
            vec_push(all, (struct step){record, record, &record->before, &record->after, index, true});
        }
    }
    file->only_removed =
        count == 1 && records->call && !records->after.mode && strings_has(back, records->turn);
    const struct kept *latest = all->len > first ? all->items[first].from : NULL;
    file->only_named = file->bulk || (latest && latest->bare && !streq(latest->blob.text, KEPT_UNKNOWN));
    if (latest)
        look(plan, file);
    for (size_t i = first; i < all->len; i++) {
        const struct step *step = &all->items[i];
        AUTO(version_release) struct version from = {step->from->mode, .large = step->from->blob}, to = {0};
        if ((!step->from->bare && !checkpoint_load(step->first->turn, step->from, &from, err)) ||
            !checkpoint_load(step->last->turn, step->to, &to, err))
            return false;
        if (step->rejection)
            version_merge(&file->goal, &from, &to);
        else
            merge(plan, file, &from, &to);
        point_to_copy(file, step);
    }
    return true;
}

/* Fills `stranded` with the content that cannot go back to its file, and the calls that removed such files.
 */
static void find_stranded(const struct plan *plan, const steps *all, struct map *stranded) {
    struct token empty = version_name(&(struct version){.mode = S_IFREG});
    vec_each (step, all) {
        struct plan_file *file = &plan->files.items[step->file];
        if (!file->obstacle || file->bulk || repository_part(file->path) || !*step->to->blob.text ||
            streq(step->to->blob.text, empty.text))
            continue;
        map_put(stranded, step->to->blob.text, file);
        if (!step->from->mode && step->first->call)
            map_put(stranded, step->first->call, file);
    }
}

/* Adds the files whose old content was not recorded, and the calls that removed them, as `gzip` does. */
static void find_unrecorded(const struct plan *plan, const change_records *records, struct map *stranded) {
    struct plan_file *file = plan->files.items;
    vec_each (record, records) {
        while (!streq(file->path, record->path))
            file++;
        if (!record->gap)
            continue;
        map_put(stranded, record->path, file);
        if (record->call && !file_exists(record->path))
            map_put(stranded, record->call, file);
    }
}

/* Adds the content that goes back to its file. */
static void find_returning(const struct plan *plan, const steps *all, struct map *returning) {
    vec_each (step, all) {
        struct plan_file *file = &plan->files.items[step->file];
        if (!file->obstacle && file->goal.mode)
            map_put(returning, step->to->blob.text, file);
    }
}

/* The stranded file that a new one may have been made from: by the same call, or as its backup. */
static const struct plan_file *find_source(const struct map *stranded, const struct change_record *record) {
    static const char *const BACKUPS[] = {"~",   ".bak", ".backup", ".orig", ".old",
                                          ".gz", ".xz",  ".zst",    ".zip"};
    const struct plan_file *source = record->call ? map_get(stranded, record->call) : NULL;
    struct str path = str_of(record->path);
    for (size_t i = 0; !source && i < COUNT(BACKUPS); i++) {
        AUTO_FREE char *original =
            str_ends(path, BACKUPS[i]) ? str_dup(str_upto(path, path.len - strlen(BACKUPS[i]))) : NULL;
        source = original ? map_get(stranded, original) : NULL;
    }
    return source;
}

/* After `mv a b`, taking `b` away while `a` cannot come back would leave no copy at all. */
static bool hold_last_copies(struct plan *plan, const steps *all, const change_records *records) {
    AUTO(map_release) struct map stranded = {0};
    AUTO(map_release) struct map returning = {0};
    struct plan_file *file = plan->files.items;
    bool held = false;
    find_stranded(plan, all, &stranded);
    find_unrecorded(plan, records, &stranded);
    find_returning(plan, all, &returning);
    vec_each (record, records) {
        while (!streq(file->path, record->path))
            file++;
        const char *blob = record->after.blob.text;
        const struct plan_file *other = map_get(&stranded, blob);
        if (!other && *blob && !file->goal.mode && !map_get(&returning, blob))
            other = find_source(&stranded, record);
        if (other && plan_changes(file) && !is_forced(plan, file) && !repository_part(file->path)) {
            file->obstacle = xformat("it may be the last copy of what %s held", path_name(other->path));
            file->conflict = held = true;
        }
    }
    return held;
}

static bool read_all(const struct plan *plan, const struct strings *turns, change_records *records,
                     struct error *err) {
    vec_each (turn, turns)
        if (plan->with_bulk ? !checkpoint_read_all(*turn, plan->root, records, err)
                            : !checkpoint_read(*turn, plan->root, plan->only, records, err))
            return false;
    return true;
}

static void mark_products(struct plan *plan) {
    AUTO(ignore_release) struct ignore ignore = {0};
    bool has_git = plan->root && paths_is_work_tree(plan->root);
    if (has_git)
        ignore_init(&ignore, plan->root);
    vec_each (file, &plan->files)
        if (plan_changes(file) && !repository_part(file->path))
            file->product = file->bulk ? true
                            : has_git  ? ignore_covers(&ignore, path_relative(file->path, plan->root))
                                       : !version_is_text(file->goal.mode ? &file->goal : &file->now);
}

bool plan_turns(struct plan *plan, const struct strings *back, const struct strings *forward,
                struct error *err) {
    AUTO(change_records_release) change_records records = {0};
    steps all = {0};
    AUTO_STRINGS(rejections);
    rejections_find(forward, &rejections);
    bool whole = read_all(plan, back, &records, err) && read_all(plan, forward, &records, err) &&
                 read_all(plan, &rejections, &records, err);
    change_records_sort(&records);
    for (size_t first = 0, end = 0; whole && first < records.len; first = end) {
        const struct change_record *record = &records.items[first];
        while (end < records.len && streq(records.items[end].path, record->path))
            end++;
        whole = add_path(plan, record, end - first, back, &rejections, &all, err);
    }
    plan_finish(plan);
    while (whole && !plan->lenient && hold_last_copies(plan, &all, &records))
        continue;
    repository_settle(plan);
    mark_products(plan);
    vec_release(&all);
    return whole;
}

/* What its turn only named is kept among the bulk, where a replay of that turn will look for it. */
void plan_keep(const struct plan *plan, struct checkpoint *checkpoint) {
    vec_each (file, &plan->files) {
        if (!plan_changes(file))
            continue;
        struct kept before = checkpoint_keep(checkpoint, &file->now, true, file->only_named);
        checkpoint_add_record(
            checkpoint,
            &(struct change_record){.path = file->path,
                                    .before = before,
                                    .after = checkpoint_keep(checkpoint, &file->goal, false, file->bulk),
                                    .bulk = file->bulk});
    }
}

static bool write_file(struct plan_file *file) {
    struct error err = {0};
    if (version_write(file->path, &file->now, &file->goal, &err))
        return true;
    if (S_ISDIR(file->now.mode) && !file->goal.mode)
        version_copy(&file->goal, &file->now); /* it holds something of the user's */
    else
        plan_block(file, err.message);
    return false;
}

static bool is_removal(const struct plan_file *file) {
    return !file->goal.mode || (S_ISDIR(file->now.mode) && !S_ISDIR(file->goal.mode));
}

static int by_time(const void *left, const void *right) {
    uint64_t a = (uint64_t)(*(struct version *const *)left)->modified_ns -
                 1, /* an unknown one is the latest */
        b = (uint64_t)(*(struct version *const *)right)->modified_ns - 1;
    return (a > b) - (a < b);
}

/* Build tools go by times. A source must be newer than whatever was built meanwhile, so it gets the present
 * time. A product must not pass for built from the present sources, so it gets its old time back. Sources
 * keep their order, and one that was only removed is as it was, time and all. */
static void choose_times(struct plan *plan) {
    VEC(struct version *) sources = {0};
    vec_each (file, &plan->files)
        if (plan_changes(file) && S_ISREG(file->goal.mode) && !file->only_removed && !file->product &&
            !repository_part(file->path))
            vec_push(&sources, &file->goal);
    vec_sort(&sources, by_time);
    int64_t time_ns = clock_wall_ns() - (int64_t)sources.len;
    vec_each (source, &sources)
        (*source)->modified_ns = time_ns++;
    vec_release(&sources);
}

/* Removals come last, and from the inside out. */
void plan_write(struct plan *plan) {
    bool all_written = true;
    choose_times(plan);
    vec_each (file, &plan->files)
        if (plan_changes(file) && !file->unsaved && !is_removal(file))
            all_written &= write_file(file);
    for (size_t i = plan->files.len; i-- > 0;) {
        struct plan_file *file = &plan->files.items[i];
        if (!plan_changes(file) || file->unsaved || !is_removal(file))
            continue;
        if (all_written || S_ISDIR(file->now.mode))
            write_file(file);
        else
            plan_block(file, "another file could not be written, and this may be the last copy of it");
    }
}

void plan_release(struct plan *plan) {
    vec_each (text, &plan->unsaved) {
        free(text->path);
        version_release(&text->version);
    }
    vec_each (file, &plan->files) {
        free(file->path);
        free(file->obstacle);
        free(file->gap);
        version_release(&file->now);
        version_release(&file->goal);
        version_release(&file->under);
        strings_release(&file->own_hunks);
    }
    vec_release(&plan->unsaved);
    vec_release(&plan->files);
}
