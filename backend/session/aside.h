/* Questions to a model beside the conversation, with no tools and no history. */
#pragma once

#include "session/task.h"

/* Set the members up to `workspace`; they are borrowed until the answer. */
struct aside {
    const struct model *model;
    const char *purpose; /* its system prompt is data/prompts/PURPOSE.md */
    const char *effort;
    struct workspace *workspace; /* whose log gets the attempts; may be NULL */

    struct buf answer; /* without its thinking; the owner frees it */
    struct completion *completion;
};

/* Waits. Stopping `task`, which may be NULL, ends that. The response lasts until the next wait. */
const struct response *aside_ask(struct aside *aside, struct task *task, struct str question);

/* These ask the small model in the background, and a failure is only logged. */

/* Names the session, unless it has a title, or is getting one, or titles are off. */
void title_start(struct session *session);
/* With `approval_opinion`, has the host told what the model thinks of a call that waits for approval. */
void opinion_start(const struct call *call);

/* `purpose` is "title" or "opinion". */
bool aside_is_under_way(const struct session *session, const char *purpose);
void asides_abandon(struct session *session, const char *purpose);
