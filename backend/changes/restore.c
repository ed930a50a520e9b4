#include "changes/restore.h"

#include "changes/journal.h"
#include "changes/scan.h"
#include "io/work.h"

enum {
    ID_LEN = 12
};

static void finish(void *ctx) {
    const struct restore *restore = ctx;
    restore->on_done(restore->ctx);
}

static void work_out(void *ctx) {
    struct restore *restore = ctx;
    journal_sync();
    plan_turns(&restore->plan, &restore->back, &restore->forward, &restore->error);
}

static void read_next(struct restore *restore);

static void on_read(void *ctx, struct live_file *file) {
    struct restore *restore = ctx;
    struct version *version = &restore->plan.unsaved.items[restore->next++].version;
    version->mode = file->unsaved && !file->error.kind ? S_IFREG : 0;
    buf_move(&version->bytes, &file->bytes);
    read_next(restore);
}

static void read_next(struct restore *restore) {
    if (restore->next < restore->plan.unsaved.len)
        live_read(restore->host, restore->plan.unsaved.items[restore->next].path, on_read, restore);
    else
        work_start(work_out, finish, restore);
}

static void on_unsaved(void *ctx, const cJSON *answer) {
    struct restore *restore = ctx;
    json_each (path, json_get(answer, "paths"))
        if (cJSON_IsString(path))
            vec_push(&restore->plan.unsaved, (struct unsaved_text){.path = xstrdup(path->valuestring)});
    read_next(restore);
}

static void begin(struct restore *restore, callback_fn *on_done, void *ctx) {
    restore->next = 0;
    restore->on_done = on_done;
    restore->ctx = ctx;
}

void restore_plan(struct restore *restore, callback_fn *on_done, void *ctx) {
    begin(restore, on_done, ctx);
    plan_release(&restore->plan);
    free(restore->root);
    restore->plan.root = restore->root = xstrdup(restore->guard->root);
    host_ask(restore->host, &restore->question, "buffer/unsaved", NULL, on_unsaved, restore);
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

static void keep_and_write(void *ctx) {
    struct restore *restore = ctx;
    struct checkpoint checkpoint;
    checkpoint_begin(&checkpoint,
                     &(struct author){restore->id.text, NULL, restore->store, restore->plan.root});
    plan_keep(&restore->plan, &checkpoint);
    if (restore->note.len)
        restore->blob = checkpoint_add_blob(&checkpoint, restore->note);
    if (checkpoint_commit(&checkpoint, &restore->error))
        write_files(restore);
}

static void tell_editor(const struct restore *restore) {
    cJSON *removed = cJSON_CreateArray();
    vec_each (file, &restore->plan.files)
        if (plan_changes(file) && !file->goal.mode)
            json_push(removed, json_string(file->path));
    host_tell(restore->host, "files/removed", json_object("paths", removed));
    live_reload(restore->host);
}

static void write_next_buffer(void *ctx);

static void on_buffer_written(void *ctx, struct live_file *result) {
    struct restore *restore = ctx;
    struct plan_file *file = &restore->plan.files.items[restore->next++];
    if (result->error.kind)
        file->obstacle = xstrdup("its buffer could not be changed");
    write_next_buffer(restore);
}

static void write_next_buffer(void *ctx) {
    struct restore *restore = ctx;
    for (; !restore->error.kind && restore->next < restore->plan.files.len; restore->next++) {
        const struct plan_file *file = &restore->plan.files.items[restore->next];
        if (file->unsaved && plan_changes(file)) {
            restore->before = buf_str(&file->now.bytes);
            restore->change =
                (struct live_change){.before = &restore->before, .after = buf_str(&file->goal.bytes)};
            live_write(restore->host, file->path, &restore->change, on_buffer_written, restore);
            return;
        }
    }
    if (!restore->error.kind)
        tell_editor(restore);
    finish(restore);
}

static void start_writing(struct restore *restore, callback_fn *write) {
    vec_each (file, &restore->plan.files)
        if (plan_changes(file))
            scan_disown(file->path);
    work_start(write, write_next_buffer, restore);
}

void restore_apply(struct restore *restore, const char *store, struct str note, callback_fn *on_done,
                   void *ctx) {
    begin(restore, on_done, ctx);
    restore->id = random_id(ID_LEN);
    restore->store = store;
    restore->note = note;
    start_writing(restore, keep_and_write);
}

void restore_write(struct restore *restore, callback_fn *on_done, void *ctx) {
    begin(restore, on_done, ctx);
    start_writing(restore, write_files);
}

void restore_release(struct restore *restore) {
    restore_choose(restore, NULL);
    free(restore->root);
    strings_release(&restore->back);
    strings_release(&restore->forward);
    plan_release(&restore->plan);
}
