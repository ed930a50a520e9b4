/* Puts a summary in place of the history. Nothing changes until the whole summary is there, and the old text
 * is archived first. A history that is too long for one request is summarised in stages. Pinned messages and
 * loaded skills stay as they are. */
#pragma once

#include "session/task.h"

/* Whether the last parse has enough history to summarise, beside the request that is being answered. */
bool compact_is_possible(const struct session *session);
/* A step of a running turn, whose request is kept as it is. Without a summary the task fails. */
void compact_open_turn(struct task *task);
/* The whole of a task, for the history in a `range` of lines, {first, last}. That and `instructions` may be
 * NULL. */
void compact_run(struct task *task, const cJSON *range, const char *instructions);
