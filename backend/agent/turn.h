/* A send: the model answers, its calls run, and so on until it has no more. */
#pragma once

#include "edits/branch.h"

/* The whole of a task. It sends the session's text, on a new branch if `point` says so. In a dry session the
 * task's details have the `url` of the request, and its reply is the body. */
void turn_run(struct task *task, struct branch_point point);
