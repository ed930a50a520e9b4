#include "changes/restore.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/journal.h"
#include "changes/scan.h"
#include "io/fiber.h"

#include <fnmatch.h>
#include <unistd.h>

enum {
    ID_LEN = 12
};

static void work_out(void *ctx) {
    struct restore *restore = ctx;
    journal_sync();
    plan_turns(&restore->plan, &restore->back, &restore->forward, &restore->error);
}

bool restore_plan(struct restore *restore) {
    plan_release(&restore->plan);
    string_replace(&restore->root, xstrdup(restore->guard->root));
    restore->plan.root = restore->root;
    json_each (path, json_get(host_await(restore->host, "buffer/unsaved", NULL), "paths"))
        if (cJSON_IsString(path))
            vec_push(&restore->plan.unsaved, (struct unsaved_text){.path = xstrdup(path->valuestring)});
    vec_each (text, &restore->plan.unsaved) {
        struct live_file file;
        text->version.mode = live_load(&file, restore->host, text->path) && file.unsaved ? S_IFREG : 0;
        text->version.bytes = file.bytes;
    }
    fiber_work(work_out, restore);
    return !restore->error.kind;
}

void restore_choose(struct restore *restore, const cJSON *answer) {
    cJSON_Delete(restore->plan.choices);
    restore->plan.choices = json_copy(json_get(answer, "files"));
}

static void write_files(void *ctx) {
    struct restore *restore = ctx;
    plan_write(&restore->plan);
    vec_each (file, &restore->plan.files)
        if (plan_changes(file))
            journal_disown(file->path);
}

/* A rewind that was killed may have left a file that it was about to move into place. */
static void remove_leftovers(const struct restore *restore) {
    AUTO(change_records_release) change_records records = {0};
    AUTO_STRINGS(folders);
    AUTO(map_release) struct map seen = {0};
    checkpoint_read_all(restore->killed.text, restore->root, &records, NULL);
    vec_each (record, &records) {
        char *folder = path_parent(record->path);
        strings_take(&folders, folder);
        file_each (entry, map_put(&seen, folder, folder) ? folder : NULL)
            if (fnmatch(".nvim-agent-????????.tmp", entry.name, 0) == 0)
                unlink(entry.path);
    }
}

static void keep(void *ctx) {
    struct restore *restore = ctx;
    if (*restore->killed.text)
        remove_leftovers(restore);
    struct checkpoint checkpoint;
    checkpoint_begin(&checkpoint,
                     &(struct author){restore->id.text, NULL, restore->store, restore->plan.root});
    plan_keep(&restore->plan, &checkpoint);
    if (restore->note.len)
        restore->blob = checkpoint_add_blob(&checkpoint, restore->note);
    checkpoint_commit(&checkpoint, &restore->error);
}

static void tell_editor(const struct restore *restore) {
    cJSON *removed = cJSON_CreateArray();
    vec_each (file, &restore->plan.files)
        if (plan_changes(file) && !file->goal.mode && !file->bulk)
            json_push(removed, json_string(file->path));
    host_tell(restore->host, "files/removed", json_object("paths", removed));
    live_reload(restore->host);
}

static void write_buffer(const struct restore *restore, struct plan_file *file) {
    struct str before = buf_str(&file->now.bytes);
    struct live_change change = {&before, .after = buf_str(&file->goal.bytes)};
    AUTO(live_file_release) struct live_file result;
    if (!live_save(&result, restore->host, file->path, &change, NULL))
        file->obstacle = xstrdup("its buffer could not be changed");
}

bool restore_apply(struct restore *restore, const char *store, struct str note) {
    restore->killed = store ? ledger_begun_rewind(store) : (struct token){0};
    restore->id = *restore->killed.text && !restore->undoing ? restore->killed : random_id(ID_LEN);
    restore->store = store;
    restore->note = note;
    if (store)
        fiber_work(keep, restore);
    if (store && !restore->undoing && !restore->error.kind)
        ledger_set_rewind(store, json_object("id", json_string(restore->id.text), "begun", json_bool(true)),
                          &restore->error);
    if (restore->error.kind)
        return false;
    vec_each (file, &restore->plan.files)
        if (plan_changes(file))
            scan_disown(file->path);
    fiber_work(write_files, restore);
    vec_each (file, &restore->plan.files)
        if (file->unsaved && plan_changes(file))
            write_buffer(restore, file);
    tell_editor(restore);
    return true;
}

void restore_release(struct restore *restore) {
    restore_choose(restore, NULL);
    free(restore->root);
    strings_release(&restore->back);
    strings_release(&restore->forward);
    plan_release(&restore->plan);
}
