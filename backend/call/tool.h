/* What a tool is. Each exports one constant, and has its description and schema in data/tools/NAME.json.
 * The dispatcher checks the arguments against that schema, asks the guard and the user, keeps the log,
 * scrubs secrets and repairs the result's UTF-8. A call goes through:
 *
 *     describe → (refused?) → plan → (approval) → start → release
 *
 * `plan` and `start` run on the call's fiber, so they may wait (io/fiber.h).
 */
#pragma once

#include "call/workspace.h"
#include "io/fiber.h"

/* What a tool should keep its result within; the dispatcher cuts one that is much longer. */
enum {
    MAX_RESULT_BYTES = 50 << 10,
    MAX_RESULT_LINES = 2000
};

/* Starts the line that stands for the middle of a long output. */
#define CUT_MARK "[… cut from "

struct call {
    struct workspace *workspace;
    const struct tool *tool;
    const char *id, *name;
    const cJSON *args; /* fits the schema; members that were null are gone */
    struct action action;

    struct buf result;        /* for the model */
    struct buf diff;          /* a unified diff, for the user */
    struct str before, after; /* the whole texts that `diff` compares, if the tool has them */
    struct strings shown;     /* the files, besides its target, whose instructions go with `result` */
    const char *advice;       /* for the model, if the call asked and was not approved */
    cJSON *attributes;        /* an object; what is set here goes on the region's end marker */
    bool cut;                 /* `result` leaves out some of what was asked for */
    bool needs_approval;      /* it was cut short for lack of anyone to ask */
    void *fiber;              /* on which the tool runs, for a callback that gets the call */
    void *state;              /* the tool's own */
};

struct tool {
    const char *name;
    /* May run beside its neighbours of the same kind, as it changes nothing that they could see. */
    bool concurrent;
    /* Concurrent although it does change things, so it must be in the saved file before it starts. */
    bool lasting;
    /* It runs in the editor, so a file that the editor saves meanwhile may be its doing. */
    bool in_editor;
    /* No model can call it, and it only runs a session, whose own calls the hooks see. */
    bool unhooked;
    /* Fills `action` from the arguments alone, and sets no `state`: the call may go no further. */
    bool (*describe)(struct call *call, struct error *err);
    /* Optional. Works out, changing nothing, what the user should know first: `diff`, `action.caution`. A
     * failure reaches the model only if it may read the target. */
    void (*plan)(struct call *call);
    /* Optional. Puts the user's version of `after`, which they approved, in its place. */
    void (*amend)(struct call *call, struct str text);
    /* Does it. Much time may have passed since `plan`. */
    void (*start)(struct call *call);
    /* Optional. Frees `state`, however far the call got. */
    void (*release)(struct call *call);
};

/* Adds the message, on a line of its own, to the result so far. Returns false. */
bool call_fail(struct call *call, const char *format, ...) PRINTF(2);
/* As fiber_wait(), but gives NULL as soon as the turn is stopped. The tool then cancels what it waits for. */
void *call_wait(struct call *call);
/* Waits for the host's answer, as host_await() does, but gives NULL on a stop or after `timeout_ms` (0:
 * never). */
const cJSON *call_ask(struct call *call, const char *topic, cJSON *params, uint64_t timeout_ms);
/* For a running call whose `action` has changed: waits while the guard, and the user if need be, decide anew.
 * If it returns false, the call has failed. */
bool call_rejudge(struct call *call);
/* Makes an image or a PDF its result, or fails if no provider would take that. */
void call_add_image(struct call *call, const char *name, struct str bytes);
/* Shows output in the live tail. */
void call_progress(struct call *call, struct str output);

/* For `describe`: sets the effect, with the resolved `path` argument (by default the working directory) as
 * its target. */
bool call_describe_path(struct call *call, enum effect effect, struct error *err);
/* The same for a tool that works elsewhere, of which only the arguments are known. */
void call_describe_external(struct call *call, bool read_only);

/* What the call acts on, as the user should see it. */
const char *call_subject(const struct call *call);

/* The `seen` attribute of the latest call, in the history or earlier in this round, that has one which starts
 * with `prefix`; otherwise NULL. It is how `write` knows what the model has read. */
const char *call_find_seen(const struct call *call, const char *prefix);

/* Whether `text` is in the system prompt or in the result of an earlier call. */
bool call_was_told(const struct call *call, struct str text);
/* Whether an earlier result or attachment had a secret taken out of it, for all that its text tells. */
bool call_saw_placeholder(const struct call *call);
