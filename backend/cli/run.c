#include "agent/agent.h"
#include "base/file.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "config/paths.h"
#include "guard/policy.h"
#include "session/usage.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum {
    MAX_PROMPT_BYTES = 32 << 20,
};

/* The command line, checked and read in before anything happens. */
struct run_options {
    struct strings prompts; /* none: send the session as it stands */
    const char *session;    /* NULL: a new one */
    cJSON *choices;         /* keys of the settings */
    double timeout_s;       /* 0: none */
    size_t from;            /* the user message at which to branch; 0: none */
    size_t attempts;        /* 0: one for each of the models, or else an ordinary turn */
    cJSON *models;
    bool dry_run, json;
};

/* `path` may be a pipe, or `-` for standard input. */
static bool read_text(const char *path, struct buf *text, struct error *err) {
    const char *name = streq(path, "-") ? "standard input" : path;
    AUTO_CLOSE int fd = name == path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    if (fd < 0)
        return error_errno(err, "cannot read %s", name);
    return file_read_fd(fd, name, MAX_PROMPT_BYTES, text, err) &&
           (utf8_normalize(text, err) || error_set(err, ERROR_SETUP, "%s: %s", name, err->message));
}

static bool add_prompt(struct run_options *options, const char *prompt, struct error *err) {
    AUTO_BUF(input);
    if (streq(prompt, "-") && !read_text(prompt, &input, err))
        return false;
    const char *text = streq(prompt, "-") ? buf_cstr(&input) : prompt;
    strings_add(&options->prompts, text);
    return str_trim(str_of(text)).len || error_set(err, ERROR_SETUP, "the prompt is empty");
}

static bool add_script(struct run_options *options, const char *path, struct error *err) {
    AUTO_BUF(text);
    if (!read_text(path, &text, err))
        return false;
    size_t number = 1;
    for (struct str rest = buf_str(&text), line; str_next(&rest, '\n', &line); number++) {
        AUTO_JSON cJSON *step = json_parse(line, NULL);
        const char *prompt = json_get_string(step, "prompt");
        if (str_trim(str_of(prompt)).len)
            strings_add(&options->prompts, prompt);
        else if (str_trim(line).len)
            return error_set(err, ERROR_SETUP, "%s:%zu: each line must be one object, {\"prompt\": \"…\"}",
                             path, number);
    }
    return options->prompts.len || error_set(err, ERROR_SETUP, "%s has no prompts", path);
}

/* These two give 0 for an option that is not there. */

static double positive(const char *flag, const char *text, struct error *err) {
    char *end = NULL;
    double value = text ? strtod(text, &end) : 0;
    if (text && (*end || !isfinite(value) || value <= 0 || value > 1e9))
        error_set(err, ERROR_SETUP, "--%s takes a number above 0, not `%s`", flag, text);
    return value;
}

static size_t counting(const char *flag, const char *text, struct error *err) {
    size_t number = !text || text[strspn(text, "0123456789")] ? 0 : strtoul(text, NULL, 10);
    if (text && !number)
        error_set(err, ERROR_SETUP, "--%s takes a whole number, from 1, not `%s`", flag, text);
    return number;
}

static bool wants_attempts(const struct run_options *options) {
    return options->attempts || json_first(options->models);
}

static bool read_prompts(struct run_options *options, const char *prompt, const char *script,
                         struct error *err) {
    if (options->dry_run && wants_attempts(options))
        return error_set(err, ERROR_SETUP,
                         "--dry-run shows one request, so leave out --attempts and --models");
    if (options->from && !options->session)
        return error_set(err, ERROR_SETUP, "--from needs the --session in which to branch");
    if (prompt && script)
        return error_set(err, ERROR_SETUP, "give --prompt or --script, not both");
    if (script)
        return add_script(options, script, err);
    if (prompt)
        return add_prompt(options, prompt, err);
    if (options->session)
        return true;
    if (isatty(STDIN_FILENO))
        return error_set(err, ERROR_SETUP,
                         "give --prompt, --script or --session, or a prompt on standard input");
    return add_prompt(options, "-", err);
}

/* `json` is set even on failure, which is an ERROR_SETUP. */
static bool run_options_parse(struct run_options *options, int argc, char **argv, struct error *err) {
    const char *prompt = NULL, *script = NULL, *from = NULL, *attempts = NULL, *models = NULL, *model = NULL,
               *approval = NULL, *timeout = NULL, *rounds = NULL, *cost = NULL, *verify = NULL;
    int words = options_parse(argc, argv, err, {"prompt", .value = &prompt}, {"script", .value = &script},
                              {"session", .value = &options->session}, {"from", .value = &from},
                              {"attempts", .value = &attempts}, {"models", .value = &models},
                              {"model", .value = &model}, {"approval", .value = &approval},
                              {"timeout", .value = &timeout}, {"max-rounds", .value = &rounds},
                              {"max-cost", .value = &cost}, {"verify", .value = &verify},
                              {"dry-run", .is_set = &options->dry_run}, {"json", .is_set = &options->json});
    if (words > 0)
        error_set(err, ERROR_SETUP, "unexpected `%s`; a prompt goes after --prompt", argv[1]);
    if (approval)
        approval_mode_parse(approval, &(enum approval_mode){0}, err);
    options->from = counting("from", from, err);
    options->attempts = counting("attempts", attempts, err);
    options->timeout_s = positive("timeout", timeout, err);
    options->choices = json_object("model", json_string(model), "approval", json_string(approval), "verify",
                                   json_string(verify), "max_rounds",
                                   rounds ? json_number((double)counting("max-rounds", rounds, err)) : NULL,
                                   "max_cost", cost ? json_number(positive("max-cost", cost, err)) : NULL);
    options->models = cJSON_CreateArray();
    str_each (name, str_of(models), ',')
        json_push(options->models, str_trim(name).len ? json_str(str_trim(name)) : NULL);
    return (!err->kind && read_prompts(options, prompt, script, err)) ||
           error_set(err, ERROR_SETUP, "%s", err->message);
}

static void run_options_release(struct run_options *options) {
    strings_release(&options->prompts);
    cJSON_Delete(options->choices);
    cJSON_Delete(options->models);
}

struct run {
    struct run_options options;
    struct terminal terminal;
    bool timed_out;

    enum status status;
    struct error error;
    struct usage usage;
    cJSON *report;
};

static void on_deadline(void *ctx) {
    struct run *run = ctx;
    run->timed_out = true;
    task_cancel(run->terminal.session);
}

static void send_prompt(struct run *run, const char *prompt, size_t from) {
    struct branch_point point = {from > 0, from, SIZE_MAX, prompt};
    AUTO_TASK(task, run->terminal.session);
    if (wants_attempts(&run->options))
        attempts_run(&task, (struct attempts_request){point, run->options.attempts, run->options.models,
                                                      .adopt = true});
    else
        turn_run(&task, point);
    task_end(&task);
    struct str reply = syntax_trim_prose(buf_str(&task.reply));
    run->status = task_status(&task);
    run->error = task.error;
    const char *unchecked = json_get_string(json_get(task.details, "verification"), "reason");
    if (unchecked && run->status == STATUS_COMPLETED) {
        run->status = STATUS_FAILED;
        error_set(&run->error, ERROR_FAILED, "files were changed, but could not be checked: %s", unchecked);
    }
    usage_add(&run->usage, &task.usage);
    json_set(run->report, "reply", json_str(reply));
    json_update(run->report, task.details);
    terminal_end_line(&run->terminal);
    if (json_get(task.details, "url") && !run->options.json)
        fprintf(stderr, "POST %s\n", json_get_string(task.details, "url"));
    if (json_get(task.details, "attempts") && !run->error.kind)
        fprintf(stderr, "%s\n", json_get_text(task.details, "message"));
    if (reply.len && !run->options.json && !run->terminal.streaming)
        printf("%.*s\n", STR_ARGS(reply));
    fflush(stdout);
}

static void send_prompts(struct run *run) {
    const struct run_options *options = &run->options;
    struct session *session = run->terminal.session;
    struct timer *deadline = NULL;
    run->terminal.streaming =
        isatty(STDOUT_FILENO) && !options->json && !options->dry_run && !wants_attempts(options);
    json_update(session->choices, options->choices);
    if (options->timeout_s > 0)
        timer_set(&deadline, (uint64_t)(options->timeout_s * 1000), on_deadline, run);
    send_prompt(run, options->prompts.len ? options->prompts.items[0] : NULL, options->from);
    for (size_t i = 1; i < options->prompts.len && run->status == STATUS_COMPLETED && !options->dry_run; i++)
        send_prompt(run, options->prompts.items[i], 0);
    timer_stop(&deadline);
    if (session->workspace.store.audit)
        json_set_all(run->report, "session", json_string(session->path), "audit",
                     json_string(session->workspace.store.audit_path));
}

static char *choose_path(const struct run_options *options, struct error *err) {
    if (options->session)
        return xstrdup(options->session);
    AUTO_FREE char *root = paths_project_root(".");
    AUTO(settings_release) struct settings settings = {0};
    return settings_load(&settings, root, err) ? session_new_path(&settings) : NULL;
}

static int conclude(struct run *run) {
    static const enum exit_code codes[] = {
        [STATUS_COMPLETED] = EXIT_COMPLETED, [STATUS_FAILED] = EXIT_FAILED,
        [STATUS_SETUP] = EXIT_SETUP,         [STATUS_NEEDS_APPROVAL] = EXIT_NEEDS_APPROVAL,
        [STATUS_CANCELLED] = EXIT_FAILED,
    };
    enum status status = run->status ? run->status : status_of_error(&run->error);
    bool timed_out = run->timed_out && status == STATUS_CANCELLED;
    const char *session = json_get_string(run->report, "session");
    if (status == STATUS_CANCELLED)
        error_set(&run->error, ERROR_CANCELLED, "%s%s%s", timed_out ? "timed out" : "stopped",
                  session ? "; to go on: nvim-agent run --session " : "", session ? session : "");
    if (run->error.kind)
        command_fail(&run->error);
    if (run->options.json) {
        json_set(run->report, "status", json_string(timed_out ? "timed_out" : status_name(status)));
        json_set(run->report, "error",
                 run->error.kind ? json_string(run->error.message) : cJSON_CreateNull());
        json_set(run->report, "usage", usage_to_json(&run->usage));
        console_print_json(run->report);
    }
    return (int)(timed_out ? EXIT_TIMED_OUT : codes[status]);
}

int command_run(int argc, char **argv) {
    AUTO_JSON cJSON *report =
        json_object("status", cJSON_CreateNull(), "reply", json_string(""), "error", cJSON_CreateNull(),
                    "session", cJSON_CreateNull(), "audit", cJSON_CreateNull());
    struct run run = {.report = report};
    AUTO_FREE char *path = run_options_parse(&run.options, argc, argv, &run.error)
                               ? choose_path(&run.options, &run.error)
                               : NULL;
    if (path && terminal_open(&run.terminal, path, &tool_subagent, run.options.dry_run, &run.error)) {
        send_prompts(&run);
        terminal_close(&run.terminal, &run.error);
    }
    int code = conclude(&run);
    run_options_release(&run.options);
    return code;
}
