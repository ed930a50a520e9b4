#include "call/record.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"
#include "changes/scan.h"
#include "io/fiber.h"

static struct call *delegator_of(const struct workspace *workspace) {
    return workspace->isolated ? NULL : workspace->parent;
}

bool record_author(const struct workspace *workspace, const char *id, struct author *author) {
    const struct call *delegator = delegator_of(workspace);
    if (delegator)
        return record_author(delegator->workspace, delegator->id, author);
    if (workspace->turn_id)
        *author = (struct author){workspace->turn_id, id, workspace->store.folder, workspace->guard.root};
    return workspace->turn_id;
}

void record_mark(struct call *call) {
    struct call *delegator = delegator_of(call->workspace);
    if (delegator)
        record_mark(delegator);
    else if (call->workspace->turn_id)
        json_set(call->attributes, "checkpoint", json_bool(true));
}

/* False, beginning nothing, outside a turn. */
static bool begin(const struct call *call, struct checkpoint *checkpoint) {
    struct author author;
    if (!record_author(call->workspace, call->id, &author))
        return false;
    checkpoint_begin(checkpoint, &author);
    return true;
}

static bool commit(struct call *call, struct checkpoint *checkpoint, struct error *err) {
    bool kept =
        checkpoint_flush(checkpoint, err) && ledger_add_turn(checkpoint->store, checkpoint->turn, err);
    checkpoint_release(checkpoint);
    if (kept)
        record_mark(call);
    return kept ||
           error_set(err, ERROR_FAILED, "nothing was changed, as it could not be rewound: %s", err->message);
}

struct keeping {
    const struct plan *plan;
    struct checkpoint checkpoint;
};

static void keep_plan(void *ctx) {
    struct keeping *keeping = ctx;
    plan_keep(keeping->plan, &keeping->checkpoint);
}

bool record_plan(struct call *call, const struct plan *plan, struct error *err) {
    struct keeping keeping = {.plan = plan};
    if (!begin(call, &keeping.checkpoint))
        return true;
    fiber_work(keep_plan, &keeping);
    return commit(call, &keeping.checkpoint, err);
}

static void add_missing_folders(struct checkpoint *checkpoint, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    if (file_exists(folder))
        return;
    add_missing_folders(checkpoint, folder);
    checkpoint_add(checkpoint, folder, &(struct version){0},
                   &(struct version){.mode = S_IFDIR | env_less_umask(0777)});
}

/* For reading only. */
static struct version borrow(mode_t mode, struct str bytes) {
    return (struct version){mode, .bytes = {.data = (char *)bytes.data, .len = bytes.len}};
}

bool record_write(struct call *call, const struct str *before, struct str after, struct error *err) {
    const char *path = call->action.target;
    struct checkpoint checkpoint;
    struct stat info;
    scan_disown(path);
    if ((before && str_equal(*before, after)) || !begin(call, &checkpoint))
        return true;
    mode_t mode = lstat(path, &info) == 0 ? info.st_mode : S_IFREG | env_less_umask(0666);
    struct version old = before ? borrow(mode, *before) : (struct version){0}, new = borrow(mode, after);
    add_missing_folders(&checkpoint, path);
    checkpoint_add(&checkpoint, path, &old, &new);
    return commit(call, &checkpoint, err);
}
