#include "base/file.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "edits/edits.h"
#include "io/console.h"

#include <getopt.h>
#include <unistd.h>

struct task_command {
    struct terminal terminal;
    void (*run)(struct task *task, void *ctx);
    void *ctx;
    struct error error;
    bool incomplete, needs_approval;
};

static void on_interrupt(void *session) {
    task_cancel(session);
}

static void run_task(void *ctx) {
    struct task_command *command = ctx;
    const struct session_file *file = &command->terminal.file;
    AUTO_TASK(task, session_new(&command->terminal.host, NULL, false));
    signals_catch(on_interrupt, task.session);
    if (session_load(task.session, file->path, ".", buf_str(&file->text), &task.error))
        command->run(&task, command->ctx);
    task_end(&task);
    signals_release();
    session_close(task.session);
    const char *message = json_get_string(task.details, "message");
    if (message)
        buf_addf(&task.reply, "%s\n", message);
    console_print(stdout, buf_str(&task.reply));
    command->error = task.error;
    command->incomplete = json_get_int(task.details, "left");
    command->needs_approval = task_status(&task) == STATUS_NEEDS_APPROVAL;
    if (task_status(&task) == STATUS_CANCELLED)
        error_set(&command->error, ERROR_CANCELLED, "nothing was changed");
}

int command_run_task(const char *name, void (*run)(struct task *task, void *ctx), void *ctx) {
    struct task_command command = {.run = run, .ctx = ctx};
    struct error *err = &command.error;
    AUTO_FREE char *path = path_resolve(NULL, name);
    if (!file_exists(path)) {
        error_set(err, ERROR_SETUP, "there is no session %s", name);
        return command_fail(err);
    }
    if (terminal_open(&command.terminal, path, err))
        fiber_start(run_task, &command);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    terminal_close(&command.terminal, err->kind ? NULL : err);
    int code = err->kind ? command_fail(err) : command.incomplete ? EXIT_FAILED : EXIT_COMPLETED;
    return command.needs_approval ? EXIT_NEEDS_APPROVAL : code;
}

static void run_rewind(struct task *task, void *target) {
    rewind_run(task, *(struct rewind_target *)target);
}

/* Returns the session's name, or NULL if the arguments are wrong. */
static const char *parse(int argc, char **argv, struct rewind_target *target) {
    static const struct option flags[] = {{"session", required_argument, NULL, 's'},
                                          {"to", required_argument, NULL, 't'},
                                          {"undo", no_argument, NULL, 'u'},
                                          {"force", no_argument, NULL, 'f'},
                                          {0}};
    const char *name = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == '?')
            return NULL;
        name = flag == 's' ? optarg : name;
        target->to = flag == 't' ? optarg : target->to;
        target->undo |= flag == 'u';
        target->force |= flag == 'f';
    }
    return optind == argc && target->undo == !target->to ? name : NULL;
}

int command_rewind(int argc, char **argv) {
    struct rewind_target target = {.unasked = !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)};
    const char *name = parse(argc, argv, &target);
    return name ? command_run_task(name, run_rewind, &target) : command_usage("rewind");
}
