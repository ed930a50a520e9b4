#include "cli/terminal.h"

#include "base/file.h"
#include "base/path.h"
#include "cli/commands.h"
#include "io/stream.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

static struct terminal *terminal_of(struct host *host) {
    return CONTAINER_OF(host, struct terminal, host);
}

void terminal_end_line(struct terminal *terminal) {
    if (terminal->mid_line)
        console_print(stdout, str_of("\n"));
    terminal->mid_line = false;
}

static void say(struct terminal *terminal, const char *format, ...) PRINTF(2);
static void say(struct terminal *terminal, const char *format, ...) {
    AUTO_BUF(text);
    va_list args;
    va_start(args, format);
    buf_addv(&text, format, args);
    va_end(args);
    terminal_end_line(terminal);
    console_print(stderr, buf_str(&text));
}

static void show_prose(struct host *host, struct str text) {
    struct terminal *terminal = terminal_of(host);
    if (!terminal->streaming || !text.len)
        return;
    console_print(stdout, text);
    terminal->mid_line = !str_ends(text, "\n");
}

static void tell(struct host *host, const char *event, cJSON *params) {
    struct terminal *terminal = terminal_of(host);
    const char *id = json_get_string(params, "id");
    const cJSON *started = id ? json_get(terminal->subjects, id) : NULL;
    if (streq(event, "call/start")) {
        json_set(terminal->subjects, id, json_copy(params));
        terminal->had_job |= json_get_bool(params, "background");
        session_file_beware(&terminal->file, host);
    } else if (streq(event, "call/end") && started) {
        say(terminal, "%s %s  %s\n", json_get_bool(params, "failed") ? "✗" : "✓",
            json_get_string(started, "name"), json_get_string(started, "subject"));
        json_set(terminal->subjects, id, NULL);
        if (!terminal->had_job && !json_first(terminal->subjects))
            session_file_beware(&terminal->file, NULL);
    } else if (streq(event, "opinion") && terminal->waiting.len) {
        say(terminal, "The small model: %s\n", json_get_string(params, "text"));
    } else if (streq(event, "notice")) {
        say(terminal, "nvim-agent: %s\n", json_get_string(params, "text"));
    }
    json_each (problem, json_get(params, "problems"))
        if (streq(json_get_string(problem, "severity"), "warn"))
            say(terminal, "%s:%lld: %s\n", terminal->file.path, (long long)json_get_int(problem, "line"),
                json_get_string(problem, "message"));
    cJSON_Delete(params);
}

static void show_question(struct terminal *terminal) {
    const cJSON *request = terminal->waiting.items[0].request;
    uv_os_fd_t fd;
    uv_fileno((uv_handle_t *)terminal->keyboard, &fd);
    tcflush(fd, TCIFLUSH); /* what was typed ahead is no answer to this */
    say(terminal, "\n%s: %s\n%s%s\n", json_get_string(request, "tool"), json_get_string(request, "subject"),
        json_get_text(request, "diff"), json_get_string(request, "reason"));
    json_each (rule, json_get(request, "rules"))
        say(terminal, "Always would allow: %s\n", rule->valuestring);
    say(terminal,
        "Run? y = yes, %sn = no (a reason may follow): ", json_get(request, "rules") ? "a = always, " : "");
}

static void remove_question(struct terminal *terminal, size_t index) {
    cJSON_Delete(terminal->waiting.items[index].request);
    vec_remove(&terminal->waiting, index);
    if (!terminal->waiting.len) {
        handle_discard(terminal->keyboard);
        terminal->keyboard = NULL;
    } else if (index == 0) {
        show_question(terminal);
    }
}

static cJSON *read_answer(struct str line, bool may_grant) {
    if (str_is_nocase(line, "y") || str_is_nocase(line, "yes"))
        return json_object("decision", json_string("run"));
    if (may_grant && (str_is_nocase(line, "a") || str_is_nocase(line, "always")))
        return json_object("decision", json_string("always"));
    if (str_is_nocase(line, "n") || str_is_nocase(line, "no"))
        line.len = 0;
    str_skip(&line, "n ");
    return json_object("decision", json_string("deny"), "reason", json_str(line));
}

/* The terminal hands over one line at a time. */
static void on_typed(uv_stream_t *keyboard, ssize_t count, const uv_buf_t *buffer) {
    struct terminal *terminal = keyboard->data;
    const struct terminal_question *first = &terminal->waiting.items[0];
    if (count == 0)
        return;
    host_answer(first->question, count < 0 ? NULL
                                           : read_answer(str_trim((struct str){buffer->base, (size_t)count}),
                                                         json_get(first->request, "rules")));
    if (count < 0 && terminal->waiting.len > 1)
        uv_read_start(keyboard, stream_lend_buffer, on_typed);
    remove_question(terminal, 0);
}

static bool open_keyboard(struct terminal *terminal) {
    if (terminal->keyboard)
        return true;
    /* Standard input may be the pipe that brought the prompt. */
    int fd = !isatty(STDERR_FILENO) ? -1
             : isatty(STDIN_FILENO) ? dup(STDIN_FILENO)
                                    : open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return false;
    terminal->keyboard = NEW(uv_tty_t, .data = terminal);
    uv_os_fd_t reopened;
    uv_tty_init(uv_default_loop(), terminal->keyboard, fd, 1);
    if (uv_fileno((uv_handle_t *)terminal->keyboard, &reopened) == 0 && reopened != fd)
        close(fd);
    uv_read_start((uv_stream_t *)terminal->keyboard, stream_lend_buffer, on_typed);
    return true;
}

static void ask(struct host *host, struct question *question, const char *topic, cJSON *params) {
    struct terminal *terminal = terminal_of(host);
    if (streq(topic, "approve") && !json_get_bool(params, "editor_only") && open_keyboard(terminal)) {
        vec_push(&terminal->waiting, (struct terminal_question){question, params});
        if (terminal->waiting.len == 1)
            show_question(terminal);
        return;
    }
    host_answer(question, NULL);
    cJSON_Delete(params);
}

static void withdraw(struct host *host, struct question *question) {
    struct terminal *terminal = terminal_of(host);
    for (size_t i = 0; i < terminal->waiting.len; i++)
        if (terminal->waiting.items[i].question == question)
            remove_question(terminal, i);
}

static void on_interrupt(void *session) {
    task_cancel(session);
}

bool terminal_open(struct terminal *terminal, const char *name, const struct tool *subagent, bool dry,
                   struct error *err) {
    static const struct host_ops ops = {
        .tell = tell, .ask = ask, .withdraw = withdraw, .show_prose = show_prose};
    AUTO_FREE char *path = path_resolve(NULL, name);
    *terminal = (struct terminal){.host = {&ops, &terminal->file}, .subjects = cJSON_CreateObject()};
    terminal->session = session_new(&terminal->host, subagent, dry);
    signals_catch(on_interrupt, terminal->session);
    bool opened = session_file_open(&terminal->file, path, err) &&
                  session_load(terminal->session, path, ".", buf_str(&terminal->file.text), err);
    if (!opened)
        terminal_close(terminal, err);
    return opened;
}

void terminal_close(struct terminal *terminal, struct error *err) {
    signals_release();
    session_close(terminal->session);
    command_await_idle(); /* a background job can change the file until it is gone */
    session_file_close(&terminal->file, err->kind ? NULL : err);
    cJSON_Delete(terminal->subjects);
    vec_release(&terminal->waiting);
}

int terminal_open_existing(struct terminal *terminal, const char *name) {
    struct error err = {0};
    AUTO_FREE char *path = path_resolve(NULL, name);
    if (!file_exists(path))
        error_set(&err, ERROR_SETUP, "there is no session %s", name);
    return !err.kind && terminal_open(terminal, path, NULL, false, &err) ? EXIT_COMPLETED
                                                                         : command_fail(&err);
}

int terminal_conclude(struct terminal *terminal, struct task *task) {
    task_end(task);
    enum status status = task_status(task);
    if (json_get_string(task->details, "message"))
        buf_addf(&task->reply, "%s\n", json_get_string(task->details, "message"));
    console_print(stdout, buf_str(&task->reply));
    if (status == STATUS_CANCELLED)
        error_set(&task->error, ERROR_CANCELLED, "nothing was changed");
    terminal_close(terminal, &task->error);
    int code = task->error.kind                      ? command_fail(&task->error)
               : json_get_int(task->details, "left") ? EXIT_FAILED
                                                     : EXIT_COMPLETED;
    return status == STATUS_NEEDS_APPROVAL ? EXIT_NEEDS_APPROVAL : code;
}
