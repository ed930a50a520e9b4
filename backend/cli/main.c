#include "base/data.h"
#include "cli/commands.h"
#include "config/paths.h"
#include "io/authorities.h"
#include "io/fiber.h"
#include "io/http.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"serve", command_serve},           {"run", command_run},       {"rewind", command_rewind},
    {"branch", command_branch},         {"models", command_models}, {"login", command_login},
    {"logout", command_logout},         {"guard", command_guard},   {"audit", command_audit},
    {"sessions", command_sessions},     {"report", command_report}, {"mcp", command_mcp},
    {"doctor", command_doctor},         {"jail", command_jail},     {"executor", command_executor},
    {"html-to-markdown", command_html},
};

int command_fail(const struct error *err) {
    console_warn(err->message);
    return err->kind == ERROR_SETUP ? EXIT_SETUP : EXIT_FAILED;
}

/* Each subcommand has one paragraph of the help, which starts with its name. */
static void print_help(FILE *to, const char *name) {
    AUTO_FREE char *start = xformat("\nnvim-agent %s", name);
    const char *paragraph = strstr(data_get("help.txt"), start),
               *end = paragraph ? strstr(paragraph + 1, "\n\n") : NULL;
    if (end)
        fprintf(to, "Usage: %.*s\n", STR_ARGS(str_between(paragraph + 1, end)));
}

int command_usage(const char *name) {
    print_help(stderr, name);
    return EXIT_SETUP;
}

static bool is_help(const char *word) {
    return is_one_of(word, "--help -h");
}

static void *awaiting_idle;

void command_await_idle(void) {
    fiber_park(&awaiting_idle);
}

struct invocation {
    const struct command *command;
    int argc, code;
    char **argv;
};

/* On a fiber, so that a command may wait. */
static void invoke(void *ctx) {
    struct invocation *invocation = ctx;
    invocation->code = invocation->command->run(invocation->argc, invocation->argv);
}

static int run(const struct command *command, int argc, char **argv) {
    if (is_help(argv[1])) {
        print_help(stdout, command->name);
        return EXIT_COMPLETED;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */
    authorities_keep_in(paths_cache);
    struct invocation invocation = {command, argc, EXIT_FAILED, argv};
    fiber_start(invoke, &invocation);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    fiber_unpark(&awaiting_idle);
    http_shutdown();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
#ifndef __SANITIZE_ADDRESS__ /* the libraries' own clean-up is 3% of a short run */
    fflush(stdout);
    _exit(invocation.code);
#endif
    return invocation.code;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < COUNT(commands); i++)
        if (streq(name, commands[i].name))
            return run(&commands[i], argc - 1, argv + 1);
    if (streq(name, "--version")) {
        puts("nvim-agent " AGENT_VERSION);
        return EXIT_COMPLETED;
    }
    bool asked = is_help(name) || streq(name, "help");
    if (*name && !asked)
        fprintf(stderr, "nvim-agent: there is no command `%s`\n\n", name);
    fputs(data_get("help.txt"), asked ? stdout : stderr);
    return asked ? EXIT_COMPLETED : EXIT_SETUP;
}
