/* What the `@words` and dropped paths of a user's prose stand for. */
#pragma once

#include "session/session.h"

/* One thing to attach. All is owned, but `tool`. */
struct mention {
    cJSON *label; /* the attributes of its region: `path`, and perhaps `lines` */
    /* The call that fetches it, so that it passes the guard and the log as the model's own would. Without a
     * tool, the editor is asked for what the label names. */
    const struct tool *tool;
    cJSON *args;
};

typedef VEC(struct mention) mentions;

/* For a resolved path. `lines`, such as "10-40", may be NULL. */
struct mention mention_of_file(const struct session *session, const char *path, const char *lines);
void mention_release(struct mention *mention);

/* Looks through the text of `document` that is not yet sent. Adds what it mentions to `found`, which may be
 * NULL, and to `missing` a problem for each `@word` that looks like a path and names nothing. */
void mentions_find(const struct session *session, const struct document *document, mentions *found,
                   struct document *missing);
/* Lets the guard open, until the next send, the files that the user has dropped into the text not yet sent.
 * It must come before anything adds text that the user did not write. */
void mentions_admit_drops(struct session *session);
