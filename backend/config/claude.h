/* Claude Code's names, rules and settings, in our terms. What cannot be carried over never widens. */
#pragma once

#include "base/json.h"

/* Its name for one of our tools, or NULL. */
const char *claude_tool_name(const char *ours);
/* Adds patterns for our tools that a rule such as `Edit` or `Bash(git *)` is about. A restriction is read
 * `widely`: denying `Edit` denies `write` too. Returns whether the name is one that we know. */
bool claude_add_tools(struct strings *names, const char *rule, bool widely);
/* Adds our rules for one of its own, in which `/path` starts in `anchor` (NULL: the project). False, with
 * nothing added, if the part in parentheses cannot be read. */
bool claude_add_rules(struct strings *ours, const char *rule, const char *anchor, bool widely);

/* What is said about a file on the way: each line starts with its `path`. */
struct remarks {
    const char *path;
    struct strings *warnings; /* for the user, at once */
    struct strings *notes;    /* for `doctor` */
};

/* Our settings for one of its files, with its own `hooks` and `disableAllHooks`, which the caller frees;
 * `file` is NULL if that could not be read. */
cJSON *claude_settings(const cJSON *file, const char *anchor, const struct remarks *remarks);
/* Its `hooks` as a flat array of {event, matcher?, if?, command?, timeout?, sandboxed?}, which the caller
 * frees. One without `command` is of a type that we cannot run. */
cJSON *claude_hooks(const cJSON *hooks, bool sandboxed, const struct remarks *remarks);
