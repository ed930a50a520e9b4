#include "changes/checkpoint.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "changes/repository.h"
#include "config/paths.h"
#include "io/timer.h"
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    MAX_PACKED_BYTES = 64 << 10
};

char *checkpoint_path(const char *kind, const char *name) {
    AUTO_FREE char *all = paths_state("checkpoints");
    return xformat("%s/%s%s%s", all, kind, *name ? "/" : "", name);
}

static struct path turn_file(const char *turn, const char *name) {
    AUTO_FREE char *folder = checkpoint_path("turns", id_is_valid(turn) ? turn : ".invalid");
    return path_format("%s/%s", folder, name);
}

void checkpoint_begin(struct checkpoint *checkpoint, const struct author *author) {
    *checkpoint = (struct checkpoint){.turn = xstrdup(author->turn),
                                      .call = xstrdup(author->call),
                                      .store = xstrdup(author->store),
                                      .root = xstrdup(author->root),
                                      .folder = checkpoint_path("turns", author->turn),
                                      .pack = -1};
}

static void put_once(struct checkpoint *checkpoint, const char *name, struct str bytes) {
    AUTO_FREE char *path = path_join(checkpoint->folder, name);
    if (!checkpoint->error.kind && !file_exists(path))
        file_write_resolved(path, bytes, PRIVATE_FILE, &checkpoint->error);
}

static struct token name_of(struct str bytes) {
    return version_name(&(struct version){S_IFREG, .bytes = {.data = (char *)bytes.data, .len = bytes.len}});
}

struct token checkpoint_add_blob(struct checkpoint *checkpoint, struct str bytes) {
    struct token name = name_of(bytes);
    put_once(checkpoint, name.text, bytes);
    return name;
}

static void put_packed(struct checkpoint *checkpoint, struct kept *kept, struct str bytes) {
    if (checkpoint->pack < 0 && file_make_folders(checkpoint->folder, PRIVATE_FOLDER, &checkpoint->error))
        checkpoint->pack = open(turn_file(checkpoint->turn, "pack").text,
                                O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, PRIVATE_FILE);
    /* One write, so that another command's bytes cannot land in the middle. */
    ssize_t written = checkpoint->pack < 0 ? -1 : write(checkpoint->pack, bytes.data, bytes.len);
    errno = written >= 0 ? ENOSPC : errno;
    if (written != (ssize_t)bytes.len && !checkpoint->error.kind)
        error_errno(&checkpoint->error, "cannot write in %s", checkpoint->folder);
    kept->packed = true;
    kept->size = written;
    kept->at = written > 0 ? lseek(checkpoint->pack, 0, SEEK_CUR) - written : 0;
}

static void put_copy(struct checkpoint *checkpoint, const char *from, const char *to) {
    struct path copy = path_format("%s.%s", to, random_id(8).text);
    if (!version_clone(from, copy.text) || rename(copy.text, to) < 0)
        error_errno(&checkpoint->error, "cannot write %s", to);
}

static char *folder_of(const struct checkpoint *checkpoint, const struct kept *kept) {
    return checkpoint_path(kept->bare ? "bulk" : "turns", checkpoint->turn);
}

/* A file with other names could still change through them, so it is copied. */
static void put_large(struct checkpoint *checkpoint, const struct kept *kept, const char *source,
                      bool leaving) {
    AUTO_FREE char *folder = folder_of(checkpoint, kept), *path = path_join(folder, kept->blob.text);
    struct stat info;
    if (file_exists(path) || !file_make_folders(folder, PRIVATE_FOLDER, &checkpoint->error))
        return;
    bool can_link = streq(path_name(source), kept->blob.text) ||
                    (leaving && lstat(source, &info) == 0 && info.st_nlink == 1);
    if (!can_link || linkat(AT_FDCWD, source, AT_FDCWD, path, 0) < 0)
        put_copy(checkpoint, source, path);
}

struct kept checkpoint_keep(struct checkpoint *checkpoint, const struct version *version, bool leaving,
                            bool bulk) {
    struct kept kept = {version->mode, version_name(version),
                        .bare = *version->large.text && (bulk || !version->source),
                        .modified_ns = S_ISREG(version->mode) ? version->modified_ns : 0};
    if (version->source)
        put_large(checkpoint, &kept, version->source, leaving);
    else if (kept.bare || !*kept.blob.text)
        return kept;
    else if (checkpoint->packs && version->bytes.len <= MAX_PACKED_BYTES)
        put_packed(checkpoint, &kept, buf_str(&version->bytes));
    else
        put_once(checkpoint, kept.blob.text, buf_str(&version->bytes));
    return kept;
}

void checkpoint_unlink(struct checkpoint *checkpoint, const struct kept *kept, const struct stat *info) {
    if (!S_ISREG(info->st_mode) || info->st_nlink < 2)
        return;
    AUTO_FREE char *folder = folder_of(checkpoint, kept), *path = path_join(folder, kept->blob.text);
    struct stat own;
    if (lstat(path, &own) == 0 && own.st_ino == info->st_ino)
        put_copy(checkpoint, path, path);
}

static cJSON *kept_to_json(const struct kept *kept) {
    if (!kept->mode)
        return NULL;
    cJSON *object =
        json_object("mode", json_stringf("%o", (unsigned)kept->mode), "blob",
                    *kept->blob.text ? json_string(kept->blob.text) : NULL, "bare", json_flag(kept->bare),
                    "modified", kept->modified_ns ? json_stringf("%jd", (intmax_t)kept->modified_ns) : NULL);
    if (kept->packed)
        json_set_all(object, "at", json_number((double)kept->at), "size", json_number((double)kept->size));
    return object;
}

void change_record_write(struct buf *out, const struct change_record *record) {
    AUTO_BUF(encoded);
    if (utf8_text_len(str_of(record->path)) < strlen(record->path))
        base64_add(&encoded, str_of(record->path));
    AUTO_JSON cJSON *line = json_object(
        encoded.len ? "path64" : "path", json_string(encoded.len ? encoded.data : record->path), "before",
        kept_to_json(&record->before), "after", kept_to_json(&record->after), "gap", json_string(record->gap),
        "inferred", json_flag(record->inferred), "bulk", json_flag(record->bulk), "call",
        json_string(record->call), "time", json_number((double)record->time_us));
    json_write(out, line);
    buf_addc(out, '\n');
}

void checkpoint_add_record(struct checkpoint *checkpoint, const struct change_record *record) {
    struct change_record line = *record;
    line.call = checkpoint->call;
    line.inferred = checkpoint->inferred;
    line.time_us = record->time_us ? record->time_us : clock_wall_ns() / 1000;
    change_record_write(&checkpoint->lines, &line);
}

void checkpoint_add(struct checkpoint *checkpoint, const char *path, const struct version *before,
                    const struct version *after) {
    checkpoint_add_record(checkpoint,
                          &(struct change_record){.path = (char *)path,
                                                  .before = checkpoint_keep(checkpoint, before, true, false),
                                                  .after = checkpoint_keep(checkpoint, after, false, false)});
}

void checkpoint_add_gap(struct checkpoint *checkpoint, const char *path, const char *why) {
    checkpoint_add_record(checkpoint, &(struct change_record){.path = (char *)path, .gap = (char *)why});
}

/* A writer that was killed may have left half a line, which the next one would make a damaged one. */
static off_t cut_to_whole_lines(int fd) {
    off_t size = lseek(fd, 0, SEEK_END), end = size;
    for (char last; end > 0 && pread(fd, &last, 1, end - 1) == 1 && last != '\n';)
        end--;
    return end == size || ftruncate(fd, end) == 0 ? end : -1;
}

static bool append_lines(const struct checkpoint *checkpoint, struct error *err) {
    AUTO_FREE char *path = path_join(checkpoint->folder, "changes.jsonl");
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, PRIVATE_FILE);
    flock(fd, LOCK_EX);
    off_t size = fd < 0 ? -1 : cut_to_whole_lines(fd);
    bool written = (size >= 0 && file_append_whole(fd, size, buf_str(&checkpoint->lines))) ||
                   error_errno(err, "cannot write %s", path);
    flock(fd, LOCK_UN); /* a process that is being started has the descriptor too */
    return written;
}

bool checkpoint_flush(struct checkpoint *checkpoint, struct error *err) {
    put_once(checkpoint, "session", str_of(checkpoint->store));
    if (!checkpoint_exists(checkpoint->turn))
        put_once(checkpoint, "root", str_of(checkpoint->root));
    if (checkpoint->error.kind || !append_lines(checkpoint, &checkpoint->error))
        return error_set(err, ERROR_FAILED, "%s", checkpoint->error.message);
    buf_clear(&checkpoint->lines);
    return true;
}

void checkpoint_release(struct checkpoint *checkpoint) {
    file_close(&checkpoint->pack);
    buf_release(&checkpoint->lines);
    free(checkpoint->turn);
    free(checkpoint->call);
    free(checkpoint->store);
    free(checkpoint->root);
    free(checkpoint->folder);
}

bool checkpoint_commit(struct checkpoint *checkpoint, struct error *err) {
    bool committed = checkpoint_flush(checkpoint, err);
    checkpoint_release(checkpoint);
    return committed;
}

bool kept_equal(const struct kept *a, const struct kept *b) {
    return a->mode == b->mode && streq(a->blob.text, b->blob.text);
}

static struct kept parse_kept(const cJSON *object) {
    struct kept kept = {.mode = (mode_t)strtoul(json_get_text(object, "mode"), NULL, 8),
                        .bare = json_get_bool(object, "bare"),
                        .packed = json_get(object, "size"),
                        .at = json_get_int(object, "at"),
                        .size = json_get_int(object, "size"),
                        .modified_ns = strtoll(json_get_text(object, "modified"), NULL, 10)};
    const char *blob = json_get_string(object, "blob");
    if (id_is_valid(blob))
        memcpy(kept.blob.text, blob, strlen(blob));
    return kept;
}

bool change_record_parse(struct change_record *record, struct str text) {
    AUTO_JSON cJSON *line = json_parse(text, NULL);
    AUTO_BUF(path);
    if (json_get_string(line, "path64"))
        base64_decode(&path, str_of(json_get_string(line, "path64")));
    else
        buf_add(&path, str_of(json_get_string(line, "path")));
    if (!str_starts(buf_str(&path), "/"))
        return false;
    *record = (struct change_record){.call = xstrdup(json_get_string(line, "call")),
                                     .path = buf_detach(&path),
                                     .gap = xstrdup(json_get_string(line, "gap")),
                                     .before = parse_kept(json_get(line, "before")),
                                     .after = parse_kept(json_get(line, "after")),
                                     .inferred = json_get_bool(line, "inferred"),
                                     .bulk = json_get_bool(line, "bulk"),
                                     .time_us = json_get_int(line, "time")};
    return true;
}

static void record_release(struct change_record *record) {
    free(record->turn);
    free(record->call);
    free(record->path);
    free(record->gap);
}

/* NULL if it is not there. */
static char *read_note(const char *turn, const char *name) {
    AUTO_BUF(text);
    return file_read(turn_file(turn, name).text, PATH_MAX, &text, NULL) ? buf_detach(&text) : NULL;
}

cJSON *checkpoint_session(const char *turn) {
    AUTO_FREE char *store = read_note(turn, "session");
    return store ? json_load(path_format("%s/" STORE_META, store).text, NULL) : NULL;
}

/* The project that it was made in, or NULL. One of format 1 does not say, so it is told what its session's
 * log has. */
static char *original_root(const char *turn) {
    char *root = read_note(turn, "root");
    AUTO_FREE char *store = root ? NULL : read_note(turn, "session");
    AUTO_FREE char *path = store ? path_join(store, STORE_AUDIT) : NULL;
    AUTO_AUDIT_READER(log, path);
    while (path && audit_next(&log)) {
        AUTO_JSON cJSON *record = audit_skim(log.line, false);
        if (streq(json_get_string(record, "type"), "turn"))
            string_replace(&root, xstrdup(json_get_string(record, "root")));
        if (streq(json_get_string(record, "turn"), turn) ||
            streq(json_get_string(record, "checkpoint"), turn))
            break;
    }
    if (path && root && !log.error.kind)
        file_write_resolved(turn_file(turn, "root").text, str_of(root), PRIVATE_FILE, NULL);
    return root;
}

static void move_record(struct change_record *record, const char *from, const char *to) {
    if (!from || !*from || !to || !path_within(record->path, from))
        return;
    AUTO_FREE char *old = record->path;
    record->path = streq(old, from) ? xstrdup(to) : path_join(to, path_relative(old, from));
}

static bool damaged(const char *turn, struct error *err) {
    return error_set(err, ERROR_FAILED, "the checkpoint of turn %s is damaged", turn);
}

bool checkpoint_exists(const char *turn) {
    return file_exists(turn_file(turn, "changes.jsonl").text);
}

static bool read_records(const char *turn, const char *root, const char *only, bool bulk,
                         change_records *records, struct error *err) {
    AUTO_BUF(text);
    if (!checkpoint_exists(turn))
        return error_set(err, ERROR_NOT_FOUND,
                         "the checkpoint of turn %s is missing: it was pruned, or made elsewhere", turn);
    if (!file_read(turn_file(turn, "changes.jsonl").text, MAX_VERSION_BYTES, &text, err))
        return false;
    AUTO_FREE char *made_in = original_root(turn);
    AUTO_JSON cJSON *meta = root ? NULL : checkpoint_session(turn);
    /* A last line with no newline is still being written. */
    str_each (line, str_upto(buf_str(&text), text.len - str_last_line(buf_str(&text)).len), '\n') {
        struct change_record record;
        if (!bulk && str_find(line, str_of(",\"bulk\":true,")))
            continue;
        if (!change_record_parse(&record, line))
            return damaged(turn, err);
        move_record(&record, made_in, root ? root : json_get_string(meta, "root"));
        record.turn = xstrdup(turn);
        record.number = records->len;
        if (only && !streq(only, record.path))
            record_release(&record);
        else
            vec_push(records, record);
    }
    return true;
}

bool checkpoint_read(const char *turn, const char *root, const char *only, change_records *records,
                     struct error *err) {
    return read_records(turn, root, only, false, records, err);
}

bool checkpoint_read_all(const char *turn, const char *root, change_records *records, struct error *err) {
    return read_records(turn, root, NULL, true, records, err);
}

static int by_path_and_time(const void *left, const void *right) {
    const struct change_record *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    if (order)
        return order;
    if (a->time_us != b->time_us)
        return a->time_us < b->time_us ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

void change_records_sort(change_records *records) {
    vec_sort(records, by_path_and_time);
}

void change_records_release(change_records *records) {
    vec_each (record, records)
        record_release(record);
    vec_release(records);
}

bool checkpoint_load_blob(const char *turn, const char *name, struct buf *bytes, struct error *err) {
    return (file_read(turn_file(turn, name).text, MAX_VERSION_BYTES, bytes, NULL) &&
            streq(name_of(buf_str(bytes)).text, name)) ||
           damaged(turn, err);
}

/* A rewind keeps what it removes, so what a turn only named may since be in another checkpoint. */
static char *find_in_bulk(const char *turn, const char *blob) {
    AUTO_FREE char *shelf = checkpoint_path("bulk", "");
    if (file_exists(path_format("%s/%s/%s", shelf, turn, blob).text))
        return xformat("%s/%s/%s", shelf, turn, blob);
    file_each (folder, shelf)
        if (file_exists(path_format("%s/%s", folder.path, blob).text))
            return path_join(folder.path, blob);
    return NULL;
}

static bool read_packed(const char *turn, const struct kept *kept, struct buf *bytes) {
    AUTO_CLOSE int pack = open(turn_file(turn, "pack").text, O_RDONLY | O_CLOEXEC);
    size_t size = LESSER((size_t)kept->size, (size_t)MAX_PACKED_BYTES);
    ssize_t count = pread(pack, buf_reserve(bytes, size), size, kept->at);
    buf_set_len(bytes, (size_t)GREATER(count, 0));
    return streq(name_of(buf_str(bytes)).text, kept->blob.text);
}

bool checkpoint_load(const char *turn, const struct kept *kept, struct version *version, struct error *err) {
    version_release(version);
    *version = (struct version){kept->mode, .modified_ns = kept->modified_ns};
    if (!kept->mode || S_ISDIR(kept->mode))
        return true;
    if (kept->packed && !kept->bare)
        return read_packed(turn, kept, &version->bytes) || damaged(turn, err);
    struct path path = turn_file(turn, kept->blob.text);
    struct stat info;
    if (!kept->bare && (stat(path.text, &info) < 0 || info.st_size <= LARGE_FILE_BYTES))
        return checkpoint_load_blob(turn, kept->blob.text, &version->bytes, err);
    version->large = kept->blob;
    version->source = kept->bare ? find_in_bulk(turn, kept->blob.text) : xstrdup(path.text);
    return true;
}

void checkpoint_changed_paths(const struct strings *turns, const char *root, struct strings *paths) {
    AUTO(change_records_release) change_records records = {0};
    vec_each (turn, turns)
        checkpoint_read(*turn, root, NULL, &records, NULL);
    change_records_sort(&records);
    const struct change_record *first = records.items;
    vec_each (last, &records) {
        if (last < vec_last(&records) && streq(last[1].path, last->path))
            continue;
        if ((*first->before.blob.text || *last->after.blob.text) &&
            !kept_equal(&first->before, &last->after) && !repository_part(last->path))
            strings_add(paths, last->path);
        first = last + 1;
    }
}

void checkpoint_list(struct strings *turns) {
    AUTO_FREE char *folder = checkpoint_path("turns", "");
    file_list(folder, turns);
}

bool checkpoint_is_rewound(const char *turn) {
    return file_exists(turn_file(turn, "rewound").text);
}

void checkpoint_set_rewound(const char *turn, bool rewound) {
    if (rewound)
        file_write_resolved(turn_file(turn, "rewound").text, str_of(""), PRIVATE_FILE, NULL);
    else
        unlink(turn_file(turn, "rewound").text);
}

cJSON *ledger_load(const char *store) {
    cJSON *ledger = json_load(path_format("%s/checkpoints.json", store).text, NULL);
    if (cJSON_IsObject(json_get(ledger, "turns")) && cJSON_IsArray(json_get(ledger, "rewinds")))
        return ledger;
    cJSON_Delete(ledger);
    return json_object("turns", cJSON_CreateObject(), "rewinds", cJSON_CreateArray());
}

bool ledger_save(const char *store, const cJSON *ledger, struct error *err) {
    return json_save(path_format("%s/checkpoints.json", store).text, ledger, err);
}

bool ledger_add_turn(const char *store, const char *turn, struct error *err) {
    AUTO_JSON cJSON *ledger = ledger_load(store);
    if (json_at(ledger, "turns", turn))
        return true;
    json_set(json_get(ledger, "turns"), turn, json_bool(false));
    return ledger_save(store, ledger, err);
}

static cJSON *last_rewind(const cJSON *ledger) {
    const cJSON *rewinds = json_get(ledger, "rewinds");
    return cJSON_GetArrayItem(rewinds, cJSON_GetArraySize(rewinds) - 1);
}

bool ledger_set_rewind(const char *store, cJSON *rewind, struct error *err) {
    AUTO_JSON cJSON *ledger = ledger_load(store);
    cJSON *last = last_rewind(ledger);
    if (streq(json_get_string(last, "id"), json_get_string(rewind, "id")))
        cJSON_Delete(cJSON_DetachItemViaPointer(json_get(ledger, "rewinds"), last));
    json_push(json_get(ledger, "rewinds"), rewind);
    return ledger_save(store, ledger, err);
}

struct token ledger_begun_rewind(const char *store) {
    AUTO_JSON cJSON *ledger = ledger_load(store);
    const char *id = json_get_string(last_rewind(ledger), "id");
    struct token begun = {0};
    if (json_get_bool(last_rewind(ledger), "begun") && id_is_valid(id))
        memcpy(begun.text, id, strlen(id));
    return begun;
}
