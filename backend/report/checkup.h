/* The checks that `nvim-agent doctor` and `:checkhealth agent` share. Both functions wait. */
#pragma once

#include "base/json.h"

/* The findings, which the caller frees: an array of {section, status, message, advice?}. */
cJSON *checkup_run(const char *folder);
/* Adds those of one tiny real turn with the model `name`, or with NULL the default one. It shows what no test
 * server can: that the account, the address and our requests suit each other. It writes no session and runs
 * no tool. */
void checkup_try_model(const char *name, cJSON *findings);
