#include "cli/options.h"

#include "base/str.h"

#include <getopt.h>

enum {
    FIRST_CODE = 256 /* above every character that getopt_long() returns */
};

int options_parse_all(int argc, char **argv, struct error *err, const struct cli_option *options) {
    VEC(struct option) table = {0};
    for (int i = 0; options[i].name; i++)
        vec_push(&table, (struct option){options[i].name, options[i].value ? required_argument : no_argument,
                                         .val = FIRST_CODE + i});
    vec_push(&table, (struct option){0});
    bool right = true;
    for (int code; (code = getopt_long(argc, argv, err ? ":" : "", table.items, NULL)) != -1;) {
        if (code < FIRST_CODE)
            right = error_set(err, ERROR_SETUP, "%s %s; see nvim-agent %s --help", argv[optind - 1],
                              code == ':'                         ? "needs a value"
                              : streq(argv[optind - 1], "--help") ? "must come first"
                                                                  : "is not an option",
                              argv[0]);
        else if (options[code - FIRST_CODE].value)
            *options[code - FIRST_CODE].value = optarg;
        else
            *options[code - FIRST_CODE].is_set = true;
    }
    vec_release(&table);
    memmove(argv + 1, argv + optind, (size_t)(argc - optind + 1) * sizeof *argv);
    return right ? argc - optind : -1;
}
