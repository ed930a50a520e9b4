#include "changes/scan.h"

#include "base/path.h"
#include "changes/repository.h"
#include "changes/tree.h"
#include "io/fiber.h"

enum {
    MAX_NAMES_SHOWN = 5
};

struct save {
    char *path;
    struct version saved; /* nothing, once someone other than the call has written it again */
};

static VEC(struct scan *) listening;
/* The last one, so that the next call need not read the pack again. */
static struct tree *idle;

static void disown(struct scan *scan, const char *path) {
    strings_add_once(&scan->disowned, path);
    vec_each (save, &scan->saves)
        if (streq(save->path, path))
            version_release(&save->saved);
}

void scan_disown(const char *path) {
    vec_each (scan, &listening)
        disown(*scan, path);
}

/* The editor saves sessions by itself, and the project's history is not ours to rewind. */
void scan_note_save(const char *path, bool done) {
    vec_each (each, &listening) {
        struct scan *scan = *each;
        if (scan->by_editor)
            continue;
        disown(scan, path);
        if (done && scan->running && path_within(path, scan->checkpoint.root) && !repository_part(path) &&
            !path_is_session(path)) {
            vec_push(&scan->saves, (struct save){.path = xstrdup(path)});
            version_read(&vec_last(&scan->saves)->saved, path, NULL);
        }
    }
}

static void take_snapshot(void *ctx) {
    struct scan *scan = ctx;
    AUTO(strings_release) struct strings named = scan->targets;
    uint64_t budget = SCAN_BUDGET_MB << 20;
    scan->targets = (struct strings){0};
    if (named.len && tree_is_new(scan->tree))
        tree_snapshot(scan->tree, &scan->targets, NULL);
    vec_each (path, &named)
        strings_add(tree_reserve(scan->tree, *path, &budget) ? &scan->targets : &scan->too_large, *path);
    tree_snapshot(scan->tree, &scan->targets, &scan->error);
}

void scan_before(struct scan *scan, const struct author *author, bool whole) {
    checkpoint_begin(&scan->checkpoint, author);
    scan->checkpoint.inferred = scan->checkpoint.packs = true;
    scan->tree = idle && tree_is(idle, author->root, whole) ? idle : tree_new(author->root, whole);
    idle = scan->tree == idle ? NULL : idle;
    vec_push(&listening, scan);
    fiber_work(take_snapshot, scan);
    tree_abort(scan->tree, false);
    scan->running = true;
}

void scan_abort(struct scan *scan) {
    if (!scan->running && scan->tree)
        tree_abort(scan->tree, true);
}

static void add_gap(struct scan *scan, const char *path, const char *why) {
    checkpoint_add_gap(&scan->checkpoint, path, why);
    if (scan->warnings.len < MAX_NAMES_SHOWN)
        strings_addf(&scan->warnings, "Cannot be rewound: %s (%s)",
                     path_relative(path, scan->checkpoint.root), why);
}

static void keep(struct scan *scan, const struct difference *difference) {
    AUTO_VERSION(before);
    AUTO_VERSION(after);
    if (difference->gap) {
        add_gap(scan, difference->path, difference->gap);
    } else if (!tree_load(scan->tree, &difference->before, &before) ||
               !tree_load(scan->tree, &difference->after, &after)) {
        add_gap(scan, difference->path, "its copy was lost");
    } else if (!repository_only_refreshed(difference->path, &before, &after)) {
        checkpoint_add(&scan->checkpoint, difference->path, &before, &after);
    }
}

static void compare(void *ctx) {
    struct scan *scan = ctx;
    struct checkpoint *checkpoint = &scan->checkpoint;
    struct error err = {0};
    differences found = {0};
    if (!scan->error.kind)
        tree_compare(scan->tree, &scan->targets, &found, &scan->error);
    if (scan->error.kind == ERROR_FAILED)
        add_gap(scan, checkpoint->root, scan->error.message);
    vec_each (difference, &found)
        if (!strings_has(&scan->disowned, difference->path))
            keep(scan, difference);
    vec_each (path, &scan->too_large)
        checkpoint_add_gap(checkpoint, *path, "it is too large");
    vec_each (save, &scan->saves) {
        AUTO_VERSION(now);
        if (S_ISREG(save->saved.mode) && !save->saved.source && version_read(&now, save->path, NULL) &&
            !version_equal(&save->saved, &now))
            checkpoint_add(checkpoint, save->path, &save->saved, &now);
    }
    scan->changed = checkpoint->lines.len;
    vec_each (difference, &found)
        repository_add_context(checkpoint, difference->path);
    vec_release(&found);
    scan->changed = scan->changed && checkpoint_flush(checkpoint, &err);
    if (err.kind)
        strings_addf(&scan->warnings, "A call's changes could not be recorded: %s", err.message);
}

bool scan_after(struct scan *scan, struct strings *warnings) {
    vec_remove_item(&listening, scan);
    fiber_work(compare, scan);
    if (scan->changed)
        ledger_add_turn(scan->checkpoint.store, scan->checkpoint.turn, NULL);
    if (idle)
        tree_free(idle);
    idle = scan->tree;
    strings_add_list(warnings, &scan->warnings);
    vec_each (save, &scan->saves) {
        free(save->path);
        version_release(&save->saved);
    }
    vec_release(&scan->saves);
    checkpoint_release(&scan->checkpoint);
    strings_release(&scan->targets);
    strings_release(&scan->too_large);
    strings_release(&scan->disowned);
    strings_release(&scan->warnings);
    return scan->changed;
}
