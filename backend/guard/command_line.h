/* What the guard's rules make of one command line. */
#pragma once

#include "guard/policy.h"
#include "guard/script.h"

/* Something that rewind cannot undo. */
struct risk {
    const cJSON *kind; /* one of `risks` in data/guard-commands.json */
    const char *pattern;
    const struct simple_command *command; /* NULL if it is a guess about an opaque script */
};

struct command_line {
    const struct guard *guard;
    const char *text; /* borrowed */
    char *glob;       /* only of a rule that is read as a command line */
    enum access access;
    struct script script;
    struct script guesses; /* for an opaque script: its text with the quotes ignored */
    VEC(struct words)
    suspects; /* borrowed: each command of `script`, and then each that may be in `guesses` */
    VEC(struct risk) risks;
};

void command_line_init(struct command_line *line, const struct guard *guard, const char *text,
                       enum access access);
void command_line_release(struct command_line *line);

bool command_line_denied_by(const struct command_line *line, const char *rule);
/* Whether the `allow` rules name each risk and, with `every_part`, cover all that runs. */
bool command_line_allowed(const struct command_line *line, const cJSON *rules, bool every_part);
/* Adds the rules that, with `rules`, would allow it; none if no rule can. */
void command_line_suggest(const struct command_line *line, const cJSON *rules, bool every_part,
                          struct strings *suggested);

/* Whether it does nothing but fetch from a remote in git's settings, and use what came. */
bool command_line_only_fetches(const struct guard *guard, const char *text);
/* Whether it begins so, and the rest runs only once that fetch has succeeded: `git pull && make`. */
bool command_line_fetches_first(const struct guard *guard, const char *text);
/* Whether git may be asked to sign. */
bool command_line_may_sign(const struct guard *guard, const char *text);
/* Whether it does nothing but make signed commits or tags. */
bool command_line_only_signs(const struct guard *guard, const char *text);
/* Whether a part of it matches `pattern` (see command_pattern.h), and names no paths after `--`. */
bool command_line_sweeps(const char *text, const char *pattern);
