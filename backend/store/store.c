#include "store/store.h"

#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"
#include "store/cleanup.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

cJSON *store_read_meta(const struct store *store) {
    AUTO_JSON cJSON *stored = json_load(path_format("%s/" STORE_META, store->folder).text, NULL);
    cJSON *meta = cJSON_CreateObject();
    json_update(meta, stored);
    return meta;
}

void store_init(struct store *store, const char *id) {
    AUTO_FREE char *all = paths_state("store");
    *store = (struct store){.id = xstrdup(id), .folder = path_join(all, id)};
    store->audit_path = path_join(store->folder, STORE_AUDIT);
    store->meta = store_read_meta(store);
    const char *owner = json_get_text(store->meta, "output");
    store->output = xformat("%s/%s/output", all, id_is_valid(owner) ? owner : id);
}

bool store_open(struct store *store, struct error *err) {
    if (!store->audit && file_make_folders(store->folder, PRIVATE_FOLDER, err))
        store->audit = audit_open(store->audit_path, err);
    return store->audit;
}

void store_share_output(struct store *store, const struct store *from) {
    const char *owner = json_get_string(from->meta, "output");
    json_set(store->meta, "output", json_string(owner ? owner : from->id));
}

bool store_save(const struct store *store, struct error *err) {
    return json_save(path_format("%s/" STORE_META, store->folder).text, store->meta, err);
}

bool store_copy_file(const struct store *store, const char *name, const char *folder, struct error *err) {
    AUTO_FREE char *from = path_join(store->folder, name), *to = path_join(folder, name);
    int status = uv_fs_copyfile(NULL, &(uv_fs_t){0}, from, to, UV_FS_COPYFILE_FICLONE, NULL);
    return status == 0 || status == UV_ENOENT ||
           error_set(err, ERROR_FAILED, "cannot copy %s: %s", from, uv_strerror(status));
}

void store_release(struct store *store) {
    audit_close(store->audit);
    cJSON_Delete(store->meta);
    free(store->id);
    free(store->folder);
    free(store->output);
    free(store->audit_path);
    *store = (struct store){0};
}

struct listed {
    double modified;
    cJSON *meta;
};

static int newest_first(const void *a, const void *b) {
    double left = ((const struct listed *)a)->modified, right = ((const struct listed *)b)->modified;
    return (left < right) - (left > right);
}

cJSON *store_list(const char *root) {
    AUTO_FREE char *all = paths_state("store");
    VEC(struct listed) found = {0};
    file_each (store, all) {
        AUTO_JSON cJSON *meta = json_load(path_format("%s/" STORE_META, store.path).text, NULL);
        struct stat info;
        if ((root && !streq(json_get_string(meta, "root"), root)) ||
            stat(json_get_text(meta, "path"), &info) < 0)
            continue;
        json_set_all(meta, "id", json_string(store.name), "modified", json_number((double)info.st_mtime),
                     "bytes", json_number((double)info.st_size));
        vec_push(&found, (struct listed){(double)NANOSECONDS(STAT_TIME(&info, m)), meta});
        meta = NULL;
    }
    vec_sort(&found, newest_first);
    cJSON *list = cJSON_CreateArray();
    vec_each (item, &found)
        json_push(list, item->meta);
    vec_release(&found);
    return list;
}

static char *turn_path(const char *turn_id) {
    return paths_state(path_format("turns/%s.json", turn_id).text);
}

bool store_put_turn(const char *turn_id, cJSON *record, struct error *err) {
    AUTO_JSON cJSON *owned = record;
    AUTO_FREE char *path = turn_path(turn_id);
    cleanup_if_due();
    return json_save(path, owned, err);
}

cJSON *store_get_turn(const char *turn_id) {
    AUTO_FREE char *path = id_is_valid(turn_id) ? turn_path(turn_id) : NULL;
    return path ? json_load(path, NULL) : NULL;
}

bool turn_lock_take(struct turn_lock *lock, const char *session_path, struct error *err) {
    AUTO_FREE char *real = path_resolve(NULL, session_path);
    AUTO_FREE char *path = paths_state(path_format("locks/%s", hash_hex(str_of(real), 24).text).text);
    int fd = file_lock(path, FILE_LOCK_CREATE);
    if (fd < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, ERROR_SETUP, "another process is running a turn on %s", session_path)
                   : error_errno(err, "cannot lock %s", path);
    *lock = (struct turn_lock){xstrdup(path), fd};
    return true;
}

void turn_lock_release(struct turn_lock *lock) {
    if (!lock->path)
        return;
    unlink(lock->path);
    close(lock->fd);
    free(lock->path);
    lock->path = NULL;
}
