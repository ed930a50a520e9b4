#include "changes/journal.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/recovery.h"
#include "changes/regenerated.h"
#include "changes/repository.h"
#include "changes/writers.h"
#include "io/fiber.h"
#include "io/timer.h"
#include "io/work.h"
#include "project/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define GAP_ACCEPTED "it could not be saved, and the command was let go on"

enum {
    PAUSE_MS = 500,                  /* of the work in regenerated folders, after which changes there close */
    LAST_VERSIONS_BYTES = 256 << 20, /* past this, large ones are only named */
    BYTES_PER_MS = 100 << 10,        /* see rest_ms() */
    SAVED_BYTES_PER_MS = 4 << 10,
    FILES_PER_THREAD = 500,
    MANY_CALLS = 1000, /* in regenerated folders, whose changes then close after the command's end */
    QUICK_BYTES = 64 << 10,
    THREAD_SLOTS = 256
};

/* A path that the command has been about to change. */
struct entry {
    char *path;
    bool open;
    struct change_record record; /* borrows */
    struct stamp stamp;          /* when it was opened */
    struct tool_folder *within;  /* the regenerated folder that it is in, or NULL */
    bool linked;                 /* its first version is a hard link */
    unsigned closings;
    uint64_t due_ms;
    /* The latest call that it was opened for. */
    struct released_call call;
    uint64_t serial;
    /* While the command writes it in place: */
    unsigned opens;
    uint64_t inode;
    struct writers *writers;
    bool shared; /* somebody else has written it too */
};

typedef VEC(struct entry *) entries;

struct file_name {
    ino_t inode;
    char *path;
};

typedef VEC(struct file_name) file_names;

struct journal {
    pthread_mutex_t mutex;
    struct journal_options options;
    char *root, *git;
    struct checkpoint checkpoint;
    struct open_list list;
    entries all, open;
    struct map by_path;
    struct strings grown, expendable;
    struct error failure;
    uint64_t first_bytes, bulk_bytes, last_bytes;
    int64_t died_ns; /* only in a recovery */

    uint64_t serial;
    struct {
        pid_t thread;
        uint64_t serial;
    } latest[THREAD_SLOTS];
    file_names names; /* outside regenerated folders, once a file with several was met */
    bool knows_names;
    struct regenerated regenerated;
};

static pthread_mutex_t live_mutex = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct journal *) live;
static pthread_mutex_t ended_mutex = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct journal *) ended; /* and not yet finished */
static _Atomic size_t unfinished;   /* their number, for the loop */

static void unlock(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

#define HOLD(mutex)                                                                                          \
    AUTO(unlock) pthread_mutex_t *held = (mutex);                                                            \
    pthread_mutex_lock(held)

static struct journal *journal_alloc(const struct journal_options *options) {
    struct journal *journal = NEW(struct journal, PTHREAD_MUTEX_INITIALIZER, *options,
                                  xstrdup(options->author.root), xstrdup(options->git), .list.fd = -1);
    journal->regenerated = (struct regenerated){journal->root, .mutex = PTHREAD_MUTEX_INITIALIZER};
    checkpoint_begin(&journal->checkpoint, &options->author);
    journal->checkpoint.packs = true;
    return journal;
}

struct journal *journal_new(const struct journal_options *options) {
    struct journal *journal = journal_alloc(options);
    HOLD(&live_mutex);
    vec_push(&live, journal);
    return journal;
}

static struct entry *entry_at(struct journal *journal, const char *path) {
    struct entry *entry = map_get(&journal->by_path, path);
    if (!entry) {
        entry = NEW(struct entry, .path = xstrdup(path));
        vec_push(&journal->all, entry);
        map_put(&journal->by_path, entry->path, entry);
    }
    return entry;
}

/* All zeros if there is nothing that we could put back, which goes for a socket too. */
static struct stat look(const char *path) {
    struct stat info;
    return path && lstat(path, &info) == 0 && !S_ISSOCK(info.st_mode) ? info : (struct stat){0};
}

static bool has_other_names(struct stat info) {
    return S_ISREG(info.st_mode) && info.st_nlink > 1;
}

static bool is_being_written(const char *path, const struct stat *info) {
    return S_ISREG(info->st_mode) && writers_remain(path);
}

static bool is_wanted(struct journal *journal, const char *path) {
    return path && !(journal->options.without_dots && *path_relative(path, journal->root) == '.') &&
           (path_within(path, journal->root) || (journal->git && path_within(path, journal->git))) &&
           !regenerated_is_fresh(&journal->regenerated, path);
}

/* Even in a fresh folder, a file may be an older one under another name. */
bool journal_wants(struct journal *journal, const struct operation *operation) {
    return is_wanted(journal, operation->path) || is_wanted(journal, operation->target) ||
           (operation->kind <= OPERATION_CHMOD && !operation->missing &&
            path_within(operation->path, journal->root) && has_other_names(look(operation->path)));
}

/* Opening a change. */

static bool list_entry(struct journal *journal, const struct entry *entry, struct error *err) {
    AUTO_BUF(line);
    change_record_write(&line, &entry->record);
    return open_list_add(&journal->list, &journal->checkpoint, buf_str(&line), err);
}

/* Until it closes, the record of a fresh folder is `bulk`. */
static void start_record(struct journal *journal, struct entry *entry, bool fresh) {
    AUTO_FREE char *above = path_parent(entry->path);
    const struct entry *folder = map_get(&journal->by_path, above);
    entry->within = regenerated_find(&journal->regenerated, entry->path,
                                     folder && folder->record.path && !folder->record.before.mode);
    entry->record = (struct change_record){
        .path = entry->path, .bulk = fresh && entry->within, .time_us = clock_wall_ns() / 1000};
    entry->linked = entry->shared = false;
    if (entry->within)
        entry->within->files++;
}

static void set_open(struct journal *journal, struct entry *entry) {
    entry->open = true;
    vec_push(&journal->open, entry);
    if (entry->record.bulk)
        regenerated_set_fresh(&journal->regenerated, entry->path);
}

static bool take_error(struct checkpoint *checkpoint, struct error *err) {
    bool fine = !checkpoint->error.kind || error_set(err, ERROR_FAILED, "%s", checkpoint->error.message);
    checkpoint->error.kind = ERROR_NONE;
    return fine;
}

static bool save_first(struct journal *journal, struct entry *entry, const struct stat *info, bool leaving,
                       struct error *err) {
    off_t size = S_ISREG(info->st_mode) ? info->st_size : 0;
    bool bulk = regenerated_is_bulk(&journal->regenerated, entry->within, size);
    uint64_t *saved = bulk ? &journal->bulk_bytes : &journal->first_bytes;
    AUTO_VERSION(version);
    if (*saved + (uint64_t)size > (uint64_t)JOURNAL_BUDGET_MB << 20)
        return error_set(err, ERROR_FAILED, "a command can save %d MB at most", JOURNAL_BUDGET_MB);
    if (info->st_mode && !(bulk ? version_read_name : version_read)(&version, entry->path, err))
        return false;
    entry->linked = leaving && version.source && !is_being_written(entry->path, info);
    entry->record.before = checkpoint_keep(&journal->checkpoint, &version, entry->linked, bulk);
    *saved += entry->closings ? 0 : (uint64_t)size;
    return take_error(&journal->checkpoint, err) && list_entry(journal, entry, err);
}

static bool is_expendable(const struct journal *journal, const char *path) {
    vec_each (folder, &journal->expendable)
        if (path_within(path, *folder))
            return true;
    return false;
}

static bool open_change(struct journal *journal, struct entry *entry, const struct stat *info,
                        enum operation_kind kind, struct error *err) {
    start_record(journal, entry, kind == OPERATION_CREATE);
    if (!save_first(journal, entry, info, kind == OPERATION_REMOVE, err)) {
        if (!is_expendable(journal, entry->path))
            return false;
        entry->record = (struct change_record){.path = entry->path, .gap = GAP_ACCEPTED};
        list_entry(journal, entry, NULL);
    }
    if (journal->options.eager && !checkpoint_exists(journal->checkpoint.turn) &&
        !repository_part(entry->path))
        checkpoint_flush(&journal->checkpoint, NULL);
    entry->stamp = stamp_of(info);
    set_open(journal, entry);
    return true;
}

/* From the file as it is now, for a command that is still at it. */
static void reopen_change(struct journal *journal, struct entry *entry) {
    struct stat info = look(entry->path);
    struct error err = {0};
    writers_take_stranger(entry->writers);
    entry->inode = entry->inode ? info.st_ino : 0;
    if (!open_change(journal, entry, &info, OPERATION_WRITE, &err))
        error_set(&journal->failure, ERROR_FAILED, "%s: %s", entry->path, err.message);
}

/* How long a change stays open after a call. It is short, unless the file is large or its versions are
 * filling the store. */
static uint64_t rest_ms(const struct entry *entry, uint64_t size) {
    return JOURNAL_TICK_MS / 2 + size / BYTES_PER_MS + entry->closings * (1 + size / SAVED_BYTES_PER_MS);
}

/* A file that is not there yet cannot be watched, so the ticks try again. */
static void watch_writers(struct entry *entry, const struct stat *info, unsigned more_opens) {
    entry->opens += more_opens;
    if (!entry->opens || !S_ISREG(info->st_mode) || entry->within)
        return;
    entry->inode = entry->inode ? entry->inode : info->st_ino;
    if (more_opens || !entry->writers)
        writers_expect(&entry->writers, entry->path, entry->writers ? more_opens : entry->opens);
    entry->shared |= !more_opens && writers_take_stranger(entry->writers);
}

static void forget_writers(struct entry *entry) {
    entry->shared |= writers_take_stranger(entry->writers);
    writers_forget(&entry->writers);
    entry->inode = entry->opens = 0;
}

/* A call that is held. */
struct held {
    struct journal *journal;
    const struct operation *operation;
    struct loss *loss;
    struct stat at_path, at_target;
};

static struct stat look_for(const struct held *held, const char *path) {
    return path == held->operation->path     ? held->at_path
           : path == held->operation->target ? held->at_target
                                             : look(path);
}

/* `kind` is what the call does to this path: REMOVE if it replaces the file, and RENAME if that moves on. */
static bool touch(const struct held *held, const char *path, enum operation_kind kind) {
    struct journal *journal = held->journal;
    if (!is_wanted(journal, path))
        return true;
    struct entry *entry = entry_at(journal, path);
    struct stat info = look_for(held, path);
    if (entry->open && entry->linked) {
        checkpoint_unlink(&journal->checkpoint, &entry->record.before, &info);
    } else if (!entry->open && !open_change(journal, entry, &info, kind, &held->loss->cause)) {
        held->loss->path = entry->within ? entry->within->path : entry->path;
        return false;
    }
    /* A folder that was removed and is made again is as fresh as a new one. */
    if (kind == OPERATION_CREATE && entry->within && !entry->record.bulk) {
        entry->record.bulk = true;
        list_entry(journal, entry, NULL);
        regenerated_set_fresh(&journal->regenerated, entry->path);
    }
    if (kind > OPERATION_CREATE)
        forget_writers(entry);
    else if (kind != OPERATION_CHMOD)
        watch_writers(entry, &info, 1);
    entry->call = (struct released_call){held->operation->thread, held->operation->number, 0};
    entry->serial = journal->serial;
    entry->due_ms = clock_ms() + rest_ms(entry, (uint64_t)info.st_size);
    if (entry->within)
        regenerated_note_call(&journal->regenerated);
    return true;
}

static void forget_names(struct journal *journal) {
    vec_each (name, &journal->names)
        free(name->path);
    vec_release(&journal->names);
    journal->knows_names = false;
}

static bool add_name(void *names, const struct walk_entry *entry) {
    struct stat info;
    if (!entry->is_folder && fstatat(entry->folder, entry->name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        vec_push((file_names *)names, (struct file_name){info.st_ino, xstrdup(entry->path)});
    return !entry->is_folder || streq(entry->name, ".git") || folder_is_regenerated(entry->path) ||
           walk_into(entry, IGNORE_NOTHING);
}

/* A file changes under all its names. An install makes thousands, so those are not looked for. */
static bool touch_other_names(const struct held *held) {
    struct journal *journal = held->journal;
    const char *path = held->operation->path;
    if (!has_other_names(held->at_path) || repository_part(path))
        return true;
    if (!journal->knows_names) {
        AUTO(ignore_release) struct ignore ignore = {.root = journal->root};
        journal->knows_names = walk_project(&ignore, add_name, &journal->names);
    }
    vec_each (name, &journal->names)
        if (name->inode == held->at_path.st_ino && !streq(name->path, path) &&
            !touch(held, name->path, OPERATION_CHMOD))
            return false;
    return true;
}

/* All that is at `from` goes, and appears at `to`. */
static bool touch_moved(const struct held *held, const char *from, const char *to, bool replacing) {
    if (!touch(held, from, OPERATION_RENAME) ||
        !touch(held, to, replacing ? OPERATION_REMOVE : OPERATION_RENAME))
        return false;
    file_each (old, S_ISDIR(look_for(held, from).st_mode) ? from : NULL) {
        AUTO_FREE char *new = path_join(to, old.name);
        if (!touch_moved(held, old.path, new, false))
            return false;
    }
    return true;
}

static bool harms_git(const struct journal *journal, const struct operation *operation, const char *path) {
    const struct entry *entry = map_get(&journal->by_path, path);
    bool is_own = entry && entry->open && !entry->record.gap && !entry->record.before.mode;
    return journal->git && !is_own && path_within(path, journal->git) && look(path).st_mode &&
           repository_needs(journal->git, path, operation->kind == OPERATION_APPEND) &&
           !journal->options.is_git(operation->thread);
}

static enum journal_verdict prepare_for(const struct held *held) {
    struct journal *journal = held->journal;
    const struct operation *operation = held->operation;
    enum operation_kind kind = operation->kind;
    const char *path = operation->path, *target = operation->target;
    journal->latest[operation->thread % THREAD_SLOTS].thread = operation->thread;
    journal->latest[operation->thread % THREAD_SLOTS].serial = ++journal->serial;
    const char *harmed = kind == OPERATION_CHMOD || kind == OPERATION_CREATE ? NULL
                         : harms_git(journal, operation, path)               ? path
                         : target && harms_git(journal, operation, target)   ? target
                                                                             : NULL;
    if (harmed) {
        held->loss->path = entry_at(journal, harmed)->path;
        return JOURNAL_HARMS_GIT;
    }
    if (journal->knows_names && (target || !held->at_path.st_mode) &&
        !regenerated_find(&journal->regenerated, target ? target : path, false))
        forget_names(journal);
    bool saved = true;
    if (target)
        saved = touch_moved(held, path, target, kind == OPERATION_RENAME) &&
                (kind == OPERATION_RENAME || touch_moved(held, target, path, false));
    else if (held->at_path.st_mode ? kind != OPERATION_CREATE : kind != OPERATION_REMOVE)
        saved = touch(held, path, kind) && (kind > OPERATION_CHMOD || touch_other_names(held));
    return saved ? JOURNAL_SAVED : JOURNAL_CANNOT;
}

enum journal_verdict journal_before(struct journal *journal, const struct operation *operation,
                                    struct loss *loss) {
    HOLD(&journal->mutex);
    return prepare_for(
        &(struct held){journal, operation, loss, look(operation->path), look(operation->target)});
}

static bool is_slow_to_save(const struct stat *info, bool moving) {
    return S_ISDIR(info->st_mode) ? moving : info->st_size > QUICK_BYTES;
}

bool journal_before_quickly(struct journal *journal, const struct operation *operation) {
    struct loss loss;
    const struct held held = {journal, operation, &loss, look(operation->path), look(operation->target)};
    if (is_slow_to_save(&held.at_path, operation->target) || is_slow_to_save(&held.at_target, true) ||
        (operation->kind <= OPERATION_CHMOD && has_other_names(held.at_path)) ||
        pthread_mutex_trylock(&journal->mutex) != 0)
        return false;
    bool saved = prepare_for(&held) == JOURNAL_SAVED;
    pthread_mutex_unlock(&journal->mutex);
    return saved;
}

void journal_accept_loss(struct journal *journal, const char *folder) {
    HOLD(&journal->mutex);
    strings_add(&journal->expendable, folder);
}

/* Closing a change. */

static bool is_shut_off(const char *path) {
    return faccessat(AT_FDCWD, path, R_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == EACCES;
}

static bool is_refresh(const struct journal *journal, const struct entry *entry, const struct version *now) {
    AUTO_VERSION(before);
    return streq(path_name(entry->path), "index") &&
           checkpoint_load(journal->checkpoint.turn, &entry->record.before, &before, NULL) &&
           repository_only_refreshed(entry->path, &before, now);
}

/* Somebody else wrote it, or replaced it as editors do, or it changed after the command must have died. */
static bool may_hold_others_work(const struct journal *journal, const struct entry *entry,
                                 const struct stat *info) {
    return info->st_mode && !S_ISDIR(info->st_mode) &&
           (journal->died_ns ? stamp_of(info).changed_ns > journal->died_ns
                             : entry->shared || (entry->inode && entry->inode != info->st_ino));
}

/* Without its bytes a change can still be taken back; only making it again needs them. */
static struct kept save_last(struct journal *journal, const struct entry *entry, const struct stat *info) {
    const struct change_record *record = &entry->record;
    struct kept unknown = {info->st_mode, {KEPT_UNKNOWN}, .bare = true};
    AUTO_VERSION(version);
    if (info->st_mode && !(record->bulk ? version_read_name : version_read)(&version, entry->path, NULL))
        return unknown;
    if (may_hold_others_work(journal, entry, info)) {
        struct kept now = {version.mode, .blob = version_name(&version)};
        return kept_equal(&now, &record->before) ? record->before : unknown;
    }
    if (is_refresh(journal, entry, &version))
        return record->before;
    if (version.source &&
        (record->bulk || (journal->last_bytes += (uint64_t)info->st_size) > LAST_VERSIONS_BYTES))
        string_replace(&version.source, NULL);
    struct kept kept = checkpoint_keep(&journal->checkpoint, &version, false, false);
    kept.bare |= !take_error(&journal->checkpoint, NULL);
    return kept;
}

static void add_closed(struct journal *journal, const struct entry *entry) {
    checkpoint_add_record(&journal->checkpoint, &entry->record);
    strings_add_once(&journal->grown, journal->checkpoint.turn);
}

static void close_change(struct journal *journal, struct entry *entry, const struct stat *info) {
    struct stamp stamp = stamp_of(info);
    struct change_record *record = &entry->record;
    entry->open = false;
    entry->closings++;
    entry->shared |= writers_take_stranger(entry->writers);
    if (entry->linked)
        checkpoint_unlink(&journal->checkpoint, &record->before, info);
    take_error(&journal->checkpoint, NULL);
    /* A small file is compared, as it may have changed within one tick of the file system's clock. */
    if ((record->gap || stamp.size > LARGE_FILE_BYTES) && stamp_equal(&stamp, &entry->stamp))
        return;
    if (!info->st_mode && is_shut_off(entry->path))
        *record = (struct change_record){.path = entry->path, .gap = "its folder could not be read"};
    record->bulk =
        regenerated_is_bulk(&journal->regenerated, entry->within, S_ISREG(info->st_mode) ? info->st_size : 0);
    if (!record->gap)
        record->after = save_last(journal, entry, info);
    if (!record->gap && kept_equal(&record->before, &record->after))
        return;
    add_closed(journal, entry);
    /* A state from the middle of an open change would look like someone else's. */
    AUTO_FREE char *context = repository_context_of(entry->path);
    if (context && !journal->died_ns && !entry_at(journal, context)->open)
        repository_add_context(&journal->checkpoint, entry->path);
    take_error(&journal->checkpoint, NULL);
}

/* Opens a change from nothing for all that is in a fresh folder, but for what was there before that. */
static void open_contents(struct journal *journal, const char *folder, entries *found) {
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_STRINGS(names);
    AUTO_STRINGS(folders);
    file_list_kinds(fd, &names, &folders);
    strings_add_list(&names, &folders);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        struct entry *entry = entry_at(journal, path);
        if (!entry->open) {
            start_record(journal, entry, false);
            entry->open = true;
            vec_push(found, entry);
        }
        if (i >= names.len - folders.len)
            open_contents(journal, path, found);
    }
}

/* Nearly all the time that an install costs us goes here, so threads share it. */
static void name_new_file(void *found, size_t index) {
    struct entry *entry = ((struct entry **)found)[index];
    AUTO_VERSION(version);
    if (entry->record.bulk && version_read_name(&version, entry->path, NULL) && version.source)
        entry->record.after =
            (struct kept){version.mode, version.large, true, .modified_ns = version.modified_ns};
}

/* Calls are held everywhere again. Unless the command is `dead`, files that it is writing stay open. */
static void close_fresh(struct journal *journal, bool dead) {
    entries found = {0};
    regenerated_set_fresh(&journal->regenerated, NULL);
    vec_each (entry, &journal->open) {
        if ((*entry)->record.bulk)
            open_contents(journal, (*entry)->path, &found);
        (*entry)->record.bulk = false;
    }
    vec_each (entry, &found)
        (*entry)->record.bulk =
            dead && !journal->died_ns && regenerated_is_bulk(&journal->regenerated, (*entry)->within, 0);
    parallel_each(found.len, found.len / FILES_PER_THREAD, name_new_file, found.items);
    vec_each (entry, &found) {
        if ((*entry)->record.after.mode) {
            add_closed(journal, *entry);
            continue;
        }
        struct stat info = look((*entry)->path);
        if (dead || !is_being_written((*entry)->path, &info) || !list_entry(journal, *entry, NULL))
            close_change(journal, *entry, &info);
        else
            set_open(journal, *entry);
    }
    vec_release(&found);
}

/* What a test has made unreadable is left so. */
static bool is_over(const struct journal *journal, struct entry *entry, const struct stat *info) {
    size_t slot = (size_t)entry->call.thread % THREAD_SLOTS;
    bool called_again =
        journal->latest[slot].thread == entry->call.thread && journal->latest[slot].serial > entry->serial;
    return (called_again || journal->options.is_past(&entry->call)) && !is_being_written(entry->path, info) &&
           !is_shut_off(entry->path);
}

enum closing {
    CLOSE_WHAT_IS_OVER,
    CLOSE_AND_REOPEN, /* what is not over */
    CLOSE_ALL_BUT_REGENERATED,
    CLOSE_ALL
};

/* `turn` is NULL, or that of the changes from here on. Returns whether all that was closed is written. */
static bool close_changes(struct journal *journal, enum closing how, const char *turn) {
    bool ticking = how == CLOSE_WHAT_IS_OVER,
         busy = how == CLOSE_ALL_BUT_REGENERATED ||
                (ticking && clock_ms() < journal->regenerated.busy_ms + PAUSE_MS);
    if (!busy && journal->regenerated.fresh.len)
        close_fresh(journal, how == CLOSE_ALL);
    entries were_open = journal->open, again = {0};
    uint64_t now_ms = clock_ms();
    AUTO_BUF(closed);
    journal->open = again;
    vec_each (each, &were_open) {
        struct entry *entry = *each;
        /* A tick must not hold up the command's next call for long. */
        bool waits = (busy && entry->within) ||
                     (ticking && (entry->due_ms > now_ms || clock_ms() > now_ms + JOURNAL_TICK_MS / 5));
        struct stat info = waits ? (struct stat){0} : look(entry->path);
        bool over = !waits && (how >= CLOSE_ALL_BUT_REGENERATED || is_over(journal, entry, &info));
        if (!over)
            watch_writers(entry, &info, 0);
        if (!over && how != CLOSE_AND_REOPEN) {
            vec_push(&journal->open, entry);
            continue;
        }
        close_change(journal, entry, &info);
        change_record_write(&closed, &(struct change_record){.path = entry->path, .gap = ""});
        if (over)
            forget_writers(entry);
        else
            vec_push(&again, entry);
    }
    bool written =
        !journal->checkpoint.lines.len || checkpoint_flush(&journal->checkpoint, &journal->failure);
    take_error(&journal->checkpoint, NULL);
    if (written && how != CLOSE_ALL && !journal->open.len)
        open_list_clear(&journal->list);
    else if (written && how != CLOSE_ALL && closed.len)
        open_list_add(&journal->list, &journal->checkpoint, buf_str(&closed), NULL);
    if (turn) {
        struct checkpoint old = journal->checkpoint;
        checkpoint_begin(&journal->checkpoint, &(struct author){turn, old.call, old.store, old.root});
        journal->checkpoint.packs = true;
        checkpoint_release(&old);
        journal->first_bytes = journal->bulk_bytes = journal->last_bytes = 0;
    }
    vec_each (entry, &again)
        reopen_change(journal, *entry);
    vec_release(&were_open);
    vec_release(&again);
    return written;
}

static void take_grown(struct journal *journal, struct strings *grown) {
    vec_each (turn, &journal->grown)
        strings_add_once(grown, *turn);
    strings_release(&journal->grown);
}

bool journal_tick(struct journal *journal, const char *turn, struct strings *grown) {
    HOLD(&journal->mutex);
    bool same = streq(turn, journal->checkpoint.turn);
    close_changes(journal, same ? CLOSE_WHAT_IS_OVER : CLOSE_AND_REOPEN, same ? NULL : turn);
    futimens(journal->list.fd, NULL);
    take_grown(journal, grown);
    return journal->open.len > 0;
}

/* What cannot be written stays listed, for a recovery. */
static void finish(struct journal *journal) {
    open_list_release(&journal->list, close_changes(journal, CLOSE_ALL, NULL));
    vec_each (entry, &journal->all) {
        writers_forget(&(*entry)->writers);
        free((*entry)->path);
        free(*entry);
    }
    vec_release(&journal->all);
    map_release(&journal->by_path);
    regenerated_release(&journal->regenerated);
    forget_names(journal);
    strings_release(&journal->expendable);
    strings_release(&journal->grown);
    checkpoint_release(&journal->checkpoint);
    free(journal->root);
    free(journal->git);
    free(journal);
}

bool journal_end(struct journal *journal, struct strings *grown, struct error *err) {
    pthread_mutex_lock(&live_mutex);
    vec_remove_item(&live, journal);
    pthread_mutex_unlock(&live_mutex);
    close_changes(journal, journal->regenerated.calls > MANY_CALLS ? CLOSE_ALL_BUT_REGENERATED : CLOSE_ALL,
                  NULL);
    if (journal->open.len && checkpoint_flush(&journal->checkpoint, &journal->failure))
        strings_add_once(grown, journal->checkpoint.turn);
    take_grown(journal, grown);
    bool fine = !journal->failure.kind || error_set(err, ERROR_FAILED, "%s", journal->failure.message);
    if (!journal->open.len) {
        finish(journal);
        return fine;
    }
    HOLD(&ended_mutex);
    vec_push(&ended, journal);
    unfinished++;
    return fine;
}

void journal_finish(void *unused) {
    HOLD(&ended_mutex);
    for (; ended.len; unfinished--)
        finish(ended.items[--ended.len]);
}

void journal_settle(void) {
    if (unfinished)
        fiber_work(journal_finish, NULL);
}

bool journal_resume(const struct author *author, const change_records *listed, int64_t died_ns) {
    struct journal *journal = journal_alloc(&(struct journal_options){.author = *author});
    AUTO_STRINGS(turns);
    journal->died_ns = died_ns;
    vec_each (record, listed) {
        struct entry *entry = entry_at(journal, record->path);
        start_record(journal, entry, false);
        entry->open = !streq(record->gap, "");
        entry->linked = true;
        entry->record = (struct change_record){.path = entry->path,
                                               .gap = record->gap ? GAP_ACCEPTED : NULL,
                                               record->before,
                                               .bulk = record->bulk,
                                               .time_us = record->time_us};
    }
    vec_each (entry, &journal->all)
        if ((*entry)->open)
            set_open(journal, *entry);
    return journal_end(journal, &turns, NULL);
}

static void renew_all(struct journal *journal) {
    HOLD(&journal->mutex);
    close_changes(journal, CLOSE_AND_REOPEN, NULL);
}

void journal_sync(void) {
    recovery_run();
    HOLD(&live_mutex);
    vec_each (journal, &live)
        renew_all(*journal);
}

static void disown(struct journal *journal, const char *path) {
    HOLD(&journal->mutex);
    struct entry *entry = map_get(&journal->by_path, path);
    if (!entry || !entry->open || entry->record.bulk)
        return;
    vec_remove_item(&journal->open, entry);
    entry->open = false;
    reopen_change(journal, entry);
}

void journal_disown(const char *path) {
    HOLD(&live_mutex);
    vec_each (journal, &live)
        disown(*journal, path);
}
