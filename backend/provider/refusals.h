/* When a server refuses something optional, the request goes again without it. What was given up is in the
 * model's `refused` and gone from its quirks: a thing of providers-errors.json, "effort LEVEL", the name of
 * an asset, or the limits `output` and `allowance`. */
#pragma once

#include "provider/completion.h"
#include "provider/failure.h"

/* Gives up what the failure complains of, if the request held it, and returns its name; else NULL. The same
 * thing is never given up twice, so trying again after each comes to an end. */
const char *refusals_concede(const struct request *request, const struct failure *failure);
/* Once a request has succeeded that way, has later ones start so, in any process. That lasts a day, or an
 * hour for a limit, as accounts and servers change. */
void refusals_keep(const struct model *model);
/* Sets `refused` from what was kept. */
void refusals_recall(struct model *model);
