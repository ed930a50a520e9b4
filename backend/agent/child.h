/* A session that a call of another session runs: a subagent, or an attempt. It never has more rights than its
 * parent. Its text goes to a file of its own, and all else to its parent's host. */
#pragma once

#include "agent/copy.h"
#include "host/session_file.h"
#include "session/session.h"

/* Lives in its owner, and starts as zeros. */
struct child {
    struct copy copy;        /* if this has been created, the child works there */
    struct session *session; /* NULL until it is opened */

    struct host host;
    struct session_file file;
    struct call *call;
};

/* Waits for a copy, if it is to be `isolated`, and makes the session, with no text. Otherwise it fails the
 * call and returns false. */
bool child_open(struct child *child, struct call *call, bool isolated);
/* Its task must have ended. */
void child_close(struct child *child);
