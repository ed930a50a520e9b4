#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "edits/edits.h"

#include <unistd.h>

int command_rewind(int argc, char **argv) {
    struct rewind_target target = {.unasked = !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)};
    const char *name = NULL;
    int words = options_parse(argc, argv, NULL, {"session", .value = &name}, {"to", .value = &target.to},
                              {"undo", .is_set = &target.undo}, {"force", .is_set = &target.force});
    if (words || !name || target.undo != !target.to)
        return command_usage("rewind");
    struct terminal terminal;
    int code = terminal_open_existing(&terminal, name);
    if (code)
        return code;
    AUTO_TASK(task, terminal.session);
    rewind_run(&task, target);
    return terminal_conclude(&terminal, &task);
}
