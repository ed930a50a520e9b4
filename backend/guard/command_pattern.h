/* Recognises a command however it is spelled: for risks and `deny` rules, which must err towards a match.
 *
 * A pattern's first word is the program, in any folder. A word that starts with `-` is an option, anywhere
 * among the arguments. A word with a wildcard is any operand. The others are the first operands, in order. */
#pragma once

#include "guard/script.h"

bool pattern_matches(struct words pattern, struct words command);
/* Short options are found in clusters, and long ones when abbreviated. */
bool pattern_has_option(struct words command, const char *option);
/* The index of the first operand after word `after`, or `command.len`. */
size_t pattern_next_operand(struct words command, size_t after);
/* How many words after the program's name choose what it does: 1 for git, 0 if we know of none. */
size_t pattern_subcommands(struct words command);
