#include "changes/preview.h"

#include "base/diff.h"
#include "base/path.h"
#include "base/utf8.h"
#include "changes/repository.h"

enum {
    MAX_LISTED = 200,
    MAX_CHOICES_BYTES = 8 << 20,
    MAX_NAMED = 30,
    MAX_FILE_DIFF_BYTES = 32 << 10,
    MAX_DIFF_BYTES = 256 << 10
};

static bool is_left(const struct plan_file *file) {
    return file->obstacle || file->gap;
}

static bool can_be_forced(const struct plan_file *file) {
    return file->conflict && file->obstacle && !file->bulk && !repository_part(file->path);
}

static bool has_choice(const struct plan_file *file) {
    return can_be_forced(file) ||
           (file->inferred && plan_changes(file) && plan_mentions(file) && !repository_part(file->path));
}

static void add_name(struct buf *out, const struct plan_file *file, const char *cwd) {
    utf8_add_excerpt(out, str_of(path_relative(file->path, cwd)), SIZE_MAX);
}

struct plan_counts preview_count(const struct plan *plan) {
    struct plan_counts counts = {0};
    vec_each (file, &plan->files) {
        if (plan_mentions(file))
            ++*(is_left(file) ? &counts.left : &counts.changed);
        counts.conflicts += can_be_forced(file);
    }
    return counts;
}

static void add_line(struct buf *out, const struct plan_file *file, const char *cwd) {
    buf_adds(out, is_left(file) && !plan_changes(file) ? "leave     "
                  : !file->goal.mode                   ? "remove    "
                  : !file->now.mode                    ? "recreate  "
                                                       : "restore   ");
    add_name(out, file, cwd);
    if (file->obstacle) {
        buf_adds(out, ": ");
        utf8_add_excerpt(out, str_of(file->obstacle), SIZE_MAX);
    } else if (file->gap) {
        buf_addf(out, streq(file->gap, GAP_PUSHED) ? ": %s" : ": a change was not recorded (%s)", file->gap);
    } else if (file->conflict) {
        buf_adds(out, ": over later changes");
    } else if (file->unsaved) {
        buf_adds(out, file->stale ? ": in its unsaved buffer, and on disk only once you save that"
                                  : ": in its unsaved buffer");
    } else if (repository_may_be_pushed(file->path)) {
        buf_adds(out, ": only here, not where you may have pushed it");
    } else if (file->linked && file->goal.mode) {
        buf_adds(out, ": under this name only, not its other hard links");
    }
    if (file->inferred && plan_changes(file))
        buf_adds(out, " (inferred)");
    buf_addc(out, '\n');
}

/* What a reader most needs to see comes first. */
enum rank {
    RANK_LEFT,
    RANK_SOURCE,
    RANK_PRODUCT,
    RANK_BULK
};

void preview_list(struct buf *out, const struct plan *plan, const char *cwd) {
    for (enum rank rank = RANK_LEFT; rank <= RANK_BULK; rank++) {
        size_t count = 0, room = rank == RANK_BULK ? 0 : MAX_LISTED;
        vec_each (file, &plan->files) {
            enum rank own = is_left(file)   ? RANK_LEFT
                            : file->bulk    ? RANK_BULK
                            : file->product ? RANK_PRODUCT
                                            : RANK_SOURCE;
            if (own == rank && plan_mentions(file) && (has_choice(file) || count++ < room))
                add_line(out, file, cwd);
        }
        if (count > room)
            buf_addf(out,
                     room ? "and %zu more\n" : "restore   %zu of the files that tools install or build\n",
                     count - room);
    }
}

void preview_diffs(struct buf *out, const struct plan *plan, const char *cwd) {
    vec_each (file, &plan->files) {
        if (out->len > MAX_DIFF_BYTES || !plan_changes(file) || file->bulk || repository_part(file->path) ||
            !version_is_text(&file->now) || !version_is_text(&file->goal))
            continue;
        AUTO(diff_release) struct diff diff;
        AUTO_BUF(name);
        diff_compute(&diff, buf_str(&file->now.bytes), buf_str(&file->goal.bytes));
        add_name(&name, file, cwd);
        if (diff.hunks.len)
            buf_addf(out, "\n--- %s\n+++ %s\n", file->now.mode ? name.data : "/dev/null",
                     file->goal.mode ? name.data : "/dev/null");
        diff_write(out, &diff, MAX_FILE_DIFF_BYTES);
    }
    utf8_repair(out);
}

cJSON *preview_choices(const struct plan *plan, const char *cwd) {
    cJSON *choices = cJSON_CreateArray();
    size_t room = MAX_CHOICES_BYTES;
    vec_each (file, &plan->files) {
        if (!has_choice(file))
            continue;
        struct str text = buf_str(&file->goal.bytes);
        bool shown = file->conflict && version_is_text(&file->goal) && text.len <= room;
        AUTO_BUF(name);
        add_name(&name, file, cwd);
        room -= shown ? text.len : 0;
        json_push(choices,
                  json_object("path", json_string(file->path), "name", json_string(name.data), "conflict",
                              json_flag(can_be_forced(file)), "text", shown ? json_str(text) : NULL));
    }
    return choices;
}

void preview_names(struct buf *out, const struct plan *plan, const char *cwd, bool all) {
    size_t count = 0;
    vec_each (file, &plan->files) {
        if (plan_mentions(file) && (all || is_left(file) || file->stale) && count++ < MAX_NAMED) {
            buf_adds(out, "\n- ");
            add_name(out, file, cwd);
        }
    }
    if (count > MAX_NAMED)
        buf_addf(out, "\n- and %zu more", count - MAX_NAMED);
}
