/* A model's thinking that a server has left in the text, as <think>…</think>. */
#pragma once

#include "base/str.h"

/* For a whole answer in any format: what follows the thinking that it starts with. */
struct str think_tags_strip(struct str answer);
