/* Lets a journal's open changes outlive a kill. They are listed in checkpoints/open/NAME, which is locked for
 * as long as the journal lives: a line for the author, then a record whenever a change opens, and one with an
 * empty `gap` when it closes. The list's time says when the journal was last alive. */
#pragma once

#include "changes/checkpoint.h"

/* Start it as {.fd = -1}. */
struct open_list {
    char *path;
    int fd;
    off_t bytes;
};

bool open_list_add(struct open_list *list, const struct checkpoint *checkpoint, struct str lines,
                   struct error *err);
/* Nothing is open any more. */
void open_list_clear(struct open_list *list);
/* Unless it is `done`, the file stays for a recovery to try again. */
void open_list_release(struct open_list *list, bool done);

/* Whether there may be anything to recover. It is quick enough for the loop. */
bool recovery_is_due(void);
/* Turns what killed processes and ended commands left open into checkpoints. */
void recovery_run(void);
