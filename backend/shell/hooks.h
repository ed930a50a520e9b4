/* The user's and the project's hooks: commands that get an event as JSON, in Claude Code's shape, and answer
 * with their exit code and output. They run in the shell like any command, so what they change is the
 * agent's change; the guard is not asked, as the user has agreed to them. */
#pragma once

#include "call/tool.h"

/* Runs the hooks of `event` one after the other, and waits (io/fiber.h) until they have ended or the
 * workspace is stopping. Takes `input`, the event's own members. */
struct hook_verdict hooks_run(struct workspace *workspace, const char *event, cJSON *input);
/* The same for PreToolUse, before a call is judged, or for PostToolUse, once it has succeeded. */
struct hook_verdict hooks_run_for_call(const struct call *call, bool has_run);
