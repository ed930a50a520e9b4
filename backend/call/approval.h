/* Asking the user, and recording what they said. */
#pragma once

#include "call/workspace.h"

enum consent {
    CONSENT_GIVEN,
    CONSENT_DENIED,
    CONSENT_UNAVAILABLE, /* there is nobody to ask */
    CONSENT_WITHDRAWN,   /* only from approval_await() */
};

/* `reason` is what the user gave for a denial, or NULL. */
typedef void approval_fn(void *ctx, enum consent consent, const char *reason);

/* Lives in its owner; all zeros when idle. */
struct approval {
    struct workspace *workspace;
    struct question *question;
    cJSON *request;
    const cJSON *answer; /* all of it, during on_answer; may be NULL */
    approval_fn *on_answer;
    void *ctx;
};

/* Takes `request`, the parameters of the question `approve`. "Always" stores its rules, and counts as
 * consent. on_answer runs once, never before this returns, unless the question is withdrawn. */
void approval_ask(struct approval *approval, struct workspace *workspace, cJSON *request,
                  approval_fn *on_answer, void *ctx);
/* Returns whether it was waiting. */
bool approval_withdraw(struct approval *approval);

/* The same on a fiber: it waits, and `answer` lasts until the next wait. */
enum consent approval_await(struct approval *approval, struct workspace *workspace, cJSON *request);
/* Ends that wait without an answer. Safe to repeat. */
void approval_interrupt(void *approval);
/* What the user gave for a denial, or NULL. */
const char *approval_reason(const struct approval *approval);

/* The first of the project's settings files that is not trusted and has had no answer here; or NULL. */
const cJSON *approval_untrusted(const struct workspace *workspace);
/* Acts on the answer about that file. */
void approval_settle_trust(struct workspace *workspace, enum consent consent);
