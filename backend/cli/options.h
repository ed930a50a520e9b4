/* A subcommand's options, as a table. */
#pragma once

#include "base/error.h"

struct cli_option {
    const char *name;
    const char **value; /* gets the last one given */
    bool *is_set;       /* in its place, for an option that takes no value */
};

/* Sets all that it can, and moves the other words to argv[1] and on. Returns how many those are, or -1 after
 * a wrong option, which it names in `err`, or with NULL on standard error. */
#define options_parse(argc, argv, err, ...)                                                                  \
    options_parse_all(argc, argv, err, (const struct cli_option[]){__VA_ARGS__, {0}})
int options_parse_all(int argc, char **argv, struct error *err, const struct cli_option *options);
