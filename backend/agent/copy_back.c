/* Brings a copy's changes back: into the project's files, or into a checkpoint for a branch. */
#include "agent/copy.h"

#include "base/file.h"
#include "base/path.h"
#include "call/record.h"
#include "changes/repository.h"
#include "io/fiber.h"
#include "project/ignore.h"
#include "store/cleanup.h"

/* Adds the records of `turn` that are brought back, oldest first. */
static bool read_work(const struct copy *c, const char *turn, change_records *work, bool *committed,
                      struct error *err) {
    AUTO(change_records_release) change_records all = {0};
    AUTO(ignore_release) struct ignore ignore;
    ignore_init(&ignore, c->path);
    if (checkpoint_exists(turn) && !checkpoint_read(turn, c->path, NULL, &all, err))
        return false;
    vec_each (record, &all) {
        const char *part = repository_part(record->path);
        *committed |= text_starts(part, "refs/");
        if (!part && path_within(record->path, c->path) &&
            !ignore_covers(&ignore, path_relative(record->path, c->path))) {
            vec_push(work, *record);
            *record = (struct change_record){0};
        }
    }
    return true;
}

static char *path_in(const char *root, const struct copy *c, const char *path) {
    return path_join(root, path_relative(path, c->path));
}

bool copy_record(const struct copy *c, const char *turn, const struct author *author, bool *committed,
                 struct error *err) {
    AUTO(change_records_release) change_records work = {0};
    AUTO(checkpoint_release) struct checkpoint checkpoint;
    checkpoint_begin(&checkpoint, author);
    if (!read_work(c, turn, &work, committed, err))
        return false;
    vec_each (record, &work) {
        AUTO_FREE char *path = path_in(author->root, c, record->path);
        AUTO_VERSION(before);
        AUTO_VERSION(after);
        string_replace(&checkpoint.call, xstrdup(record->call));
        if (record->gap)
            checkpoint_add_gap(&checkpoint, path, record->gap);
        else if (checkpoint_load(turn, &record->before, &before, err) &&
                 checkpoint_load(turn, &record->after, &after, err))
            checkpoint_add(&checkpoint, path, &before, &after);
        else
            return false;
    }
    return !work.len || checkpoint_flush(&checkpoint, err);
}

/* In `ask` mode the user has already seen each change, in the copy. */
static bool may_write(const struct guard *guard, char *path) {
    struct guard relaxed = *guard;
    AUTO(verdict_release) struct verdict verdict = {0};
    relaxed.mode = guard->mode == MODE_ASK ? MODE_AUTO : guard->mode;
    policy_decide(&relaxed, &(struct action){EFFECT_WRITE, "write", .target = path}, &verdict);
    return verdict.decision == DECISION_ALLOW;
}

/* `first` is the oldest record of its path. */
static bool add_to_plan(const struct copy *c, const struct change_record *first, struct plan *plan) {
    AUTO_VERSION(base);
    AUTO_VERSION(theirs);
    AUTO_FREE char *path = path_in(c->from->guard.root, c, first->path);
    if (first->gap || !checkpoint_load(first->turn, &first->before, &base, NULL) ||
        !version_read(&theirs, first->path, NULL))
        return false;
    plan_add(plan, path, &base, &theirs);
    return true;
}

struct merge {
    struct copy *copy;
    const struct strings *turns;
    struct buf *problems;
};

/* It runs on a worker. */
static void work_out(void *ctx) {
    struct merge m = *(struct merge *)ctx;
    struct copy *c = m.copy;
    struct plan *plan = &c->restore.plan;
    AUTO(change_records_release) change_records records = {0};
    struct error err = {0};
    bool committed = false;
    vec_each (turn, m.turns)
        if (!read_work(c, *turn, &records, &committed, &err))
            buf_addf(m.problems, "\n%s", err.message);
    change_records_sort(&records);
    vec_each (record, &records) {
        bool first = record == records.items || !streq(record[-1].path, record->path);
        if (first && !add_to_plan(c, record, plan))
            buf_addf(m.problems, "\n%s could not be recorded", path_relative(record->path, c->path));
    }
    plan_finish(plan);
}

static void write_plan(struct copy *c, struct call *call, struct buf *names, struct buf *problems) {
    const struct guard *guard = &c->from->guard;
    struct error err = {0};
    vec_each (file, &c->restore.plan.files)
        if (file->obstacle || (plan_changes(file) && !may_write(guard, file->path)))
            buf_addf(problems, "\n%s %s", path_relative(file->path, guard->root),
                     file->obstacle ? "was changed in the project too" : "is protected");
    if (problems->len || !c->restore.plan.files.len)
        return;
    if (!record_plan(call, &c->restore.plan, &err)) {
        buf_addf(problems, "\n%s", err.message);
        return;
    }
    restore_apply(&c->restore, NULL, str_of(""));
    vec_each (file, &c->restore.plan.files) {
        const char *name = path_relative(file->path, call->workspace->cwd);
        if (file->obstacle)
            buf_addf(problems, "\n%s: %s", name, file->obstacle);
        else if (plan_mentions(file))
            buf_addf(names, "%s%s%s", names->len ? ", " : "", name,
                     file->unsaved ? " (in its unsaved buffer)" : "");
    }
}

void copy_merge(struct copy *copy, const struct strings *turns, struct call *call) {
    /* One fiber merges at a time, the first, so that each plan is for what the one before has left. */
    static VEC(void *) queue;
    AUTO_BUF(names);
    AUTO_BUF(problems);
    vec_push(&queue, fiber_self());
    if (queue.len > 1)
        fiber_wait();
    restore_plan(&copy->restore); /* an empty plan, which knows the unsaved buffers */
    fiber_work(work_out, &(struct merge){copy, turns, &problems});
    write_plan(copy, call, &names, &problems);
    vec_remove(&queue, 0);
    if (queue.len)
        defer(fiber_wake, queue.items[0]);
    buf_addf(&call->result, "\n\n[Merged: %s]", names.len ? names.data : "nothing");
    if ((copy->kept = problems.len)) {
        file_write(path_format("%s" CLEANUP_KEEP_SUFFIX, copy->path).text, str_of(""), PRIVATE_FILE, NULL);
        buf_addf(&call->result, "\nConflict:%s\nIts work is kept in %s", problems.data, copy->path);
    }
}
