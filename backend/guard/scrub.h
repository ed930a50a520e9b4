/* Keeps secrets out of text: the values that we know, and whatever has one of the shapes in
 * data/secret-shapes.json. A backstop: an encoded copy passes. */
#pragma once

#include "guard/policy.h"

#define PLACEHOLDER "[secret]"
#define PLACEHOLDER_MEANS PLACEHOLDER " stands for a value that is hidden from you"

enum {
    SCRUB_REACH_BYTES = 8 << 10 /* how much text on each side it can take to tell a secret */
};

/* Puts PLACEHOLDER in place of each. No secret spans lines, so the lines keep their numbers. Without a guard,
 * the project's own values are not known. */
void scrub(const struct guard *guard, struct buf *text);
/* A piece of a secret no longer looks like one, so text that is not yet scrubbed must be cut with these two.
 * The first adds `part`, which lies within `whole`; the second is otherwise utf8_add_excerpt(). */
void scrub_add_part(struct buf *out, const struct guard *guard, struct str whole, struct str part);
void scrub_add_excerpt(struct buf *out, const struct guard *guard, struct str text, size_t max);
/* Scrubs every string in a tree. */
void scrub_json(const struct guard *guard, cJSON *node);
/* Our own settings get pasted into bug trackers, so this hides in them also what only may be a credential. */
void scrub_for_report(cJSON *settings);
/* Empties every credential in a tool's settings, however plain it looks. */
void scrub_settings(struct buf *text);

/* Turns the placeholders in `text` back into the secrets of `sources`, the texts that it was made from, going
 * by what surrounds each. Returns 0, or the line of one that it cannot place. */
size_t scrub_undo(const struct guard *guard, const struct strings *sources, struct buf *text);
