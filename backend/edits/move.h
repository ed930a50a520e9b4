/* Moves the text and the files from one place in the conversation to another: some turns' changes are taken
 * out and others are made again, around the user's own edits, and then the text is swapped. A rewind, a
 * retry, an edited prompt and a switch of branches all end in this. */
#pragma once

#include "changes/restore.h"
#include "session/branches.h"
#include "session/task.h"

enum move_asking {
    MOVE_UNASKED,
    MOVE_UNLESS_CLEAN, /* asks if files conflict, and there is somebody to ask; a denial stops the task */
    MOVE_PREVIEWED,    /* a denial stops the task */
    MOVE_OFFERED,      /* asks if any file would change; the task goes on whatever comes of it */
};

/* Declare it with AUTO_MOVE. Its owner aims it, or else fills the first members itself. */
struct move {
    struct task *task;
    struct restore restore;
    size_t cut, resume; /* the blocks [cut, resume) give way to `entering` */
    struct buf entering;
    struct buf messages; /* kept with the checkpoint that undoes it */

    const struct node *from, *to; /* the ends of the two branches, if it is aimed; `to` may be NULL */
    enum move_asking asking;
};

#define AUTO_MOVE(name, owner) AUTO(move_release) struct move name = {.task = owner}

/* These three return false if the task has failed, or if the files stay for another reason. */

/* At the path that ends in `end`. The text must be in the tree. The draft stays, unless it is a prompt that
 * was answered there. */
bool move_aim_at_branch(struct move *move, const struct node *end);
/* At the text before the block `cut`. The rest is kept as a branch. */
bool move_aim_at_cut(struct move *move, size_t cut);
/* Changes the files, and then the text. `reason` is the question to the user. */
bool move_make(struct move *move, enum move_asking asking, const char *reason);

/* These follow a move that was made. */

/* Notes which turns are now in the files. The caller saves `ledger`. */
void move_mark_turns(const struct move *move, cJSON *ledger);
/* Does that, and lets the move be undone. Takes `more`: NULL, or an object with what else that needs. */
void move_record(const struct move *move, cJSON *more);
/* Tells the model, at the top of the user's last message, which files did not follow. Returns whether there
 * were any. */
bool move_write_note(const struct move *move);
/* Adds the names of the files that changed, and of those that were left. False if there are none. */
bool move_name_files(const struct move *move, struct buf *out);
/* Makes the move the outcome of its task, with a `message` that starts with `verb`. */
void move_report(const struct move *move, const char *verb, const char *ending);
void move_release(struct move *move);

/* A step before a send. If turns that changed files were deleted by hand, or rewound ones brought back, it
 * offers to make the files follow. Otherwise the model is told which files differ, once. */
void move_to_match_text(struct task *task);
