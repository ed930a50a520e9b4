#include "base/file.h"
#include "changes/checkpoint.h"
#include "edits/edits.h"
#include "session/branches.h"

struct fork {
    struct store original, store;
    char *path;
    struct transcript copy;
    struct error error;
};

/* A copy that ends in the user's message is ready to edit and send; any other gets the next heading. */
static void add_through_message(struct buf *out, const struct snapshot *now, size_t last) {
    struct str text = buf_str(&now->text);
    enum role role = ROLE_NONE;
    vec_each (block, &now->document.blocks) {
        if (block->kind == BLOCK_HEADING && (size_t)(block - now->document.blocks.items) > last) {
            text = str_trim_end(str_upto(text, snapshot_offset(now, block->source)));
            break;
        }
        role = block->role;
    }
    buf_add(out, text);
    buf_adds(out, role == ROLE_USER ? "\n" : "\n\n# @user\n\n");
}

/* It runs on a worker. The copy's log begins with the original's, so that pointers to cleared output hold. */
static void write_files(void *ctx) {
    struct fork *fork = ctx;
    struct store *store = &fork->store;
    struct error *err = &fork->error;
    AUTO_JSON cJSON *ledger = ledger_load(fork->original.folder);
    json_set(ledger, "rewinds", cJSON_CreateArray());
    if (store_save(store, err) && ledger_save(store->folder, ledger, err) &&
        store_copy_file(&fork->original, BRANCHES_FILE, store->folder, err) &&
        store_copy_file(&fork->original, STORE_AUDIT, store->folder, err) && store_open(store, err) &&
        audit_append(store->audit, "fork", json_object("from", json_string(fork->original.id)), err))
        file_write(fork->path, buf_str(&fork->copy.text), PRIVATE_FILE, err);
}

void fork_run(struct task *task, size_t line, const char *title) {
    struct session *session = task->session;
    const struct store *original = &session->workspace.store;
    size_t block = session_block_at(session, line);
    if (!task_open(task, false))
        return;
    const char *old_title = json_get_string(original->meta, "title");
    AUTO_FREE char *new_title =
        *title ? xstrdup(title) : xformat("%s (fork)", old_title ? old_title : "Untitled");
    AUTO_FREE char *path = session_new_path(&session->workspace.settings), *id = session_id_of(path);
    struct fork fork = {*original, .path = path};
    store_init(&fork.store, id);
    json_update(fork.store.meta, original->meta);
    json_set_all(fork.store.meta, "usage", NULL, "path", json_string(path), "title", json_string(new_title),
                 "parent", json_object("id", json_string(original->id), "title", json_string(old_title)));
    store_share_output(&fork.store, original);
    add_through_message(&fork.copy.text, session_parse(session), line && block == SIZE_MAX ? 0 : block);
    transcript_set(&fork.copy, "id", id);
    transcript_set(&fork.copy, "title", new_title);
    fiber_work(write_files, &fork);
    if (fork.error.kind)
        task_fail(task, &fork.error);
    else
        json_set(task->details, "path", json_string(path));
    store_release(&fork.store);
    buf_release(&fork.copy.text);
}
