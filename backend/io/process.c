#include "io/process.h"

#include "io/fiber.h"
#include "io/search_path.h"
#include "io/stream.h"

#include <signal.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#endif

enum {
    DEFAULT_MAX_OUTPUT_BYTES = 256 << 20,
    KEPT_ERROR_BYTES = 8 << 10,
    KILL_AFTER_MS = 1000,
    DRAIN_MS = 100, /* a grandchild that left the group may hold the pipes open for ever */
};

struct process {
    uv_process_t handle;
    uv_pipe_t pipes[3];
    uv_shutdown_t shutdown;
    int open_handles;
    bool running;
    struct timer *timer; /* the time limit, then the wait to kill, then the wait to drain */
    struct process_options options;
    struct process_result result;
};

static void on_closed(uv_handle_t *handle) {
    struct process *p = handle->data;
    if (--p->open_handles > 0)
        return;
    timer_stop(&p->timer);
    p->options.on_done(p->options.ctx, &p->result);
    buf_release(&p->result.out);
    buf_release(&p->result.err);
    free(p);
}

static void close_handle(void *handle) {
    if (!uv_is_closing(handle))
        uv_close(handle, on_closed);
}

static void on_drained(void *ctx) {
    struct process *p = ctx;
    close_handle(&p->pipes[STDOUT_FILENO]);
    close_handle(&p->pipes[STDERR_FILENO]);
}

static void on_exited(uv_process_t *handle, int64_t code, int signal) {
    struct process *p = handle->data;
    p->running = false;
    p->result.code = signal ? 128 + signal : (int)code;
    uv_kill(-handle->pid, SIGKILL);
    close_handle(&p->pipes[STDIN_FILENO]);
    close_handle(handle);
    timer_set(&p->timer, DRAIN_MS, on_drained, p);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    struct process *p = stream->data;
    struct process_result *result = &p->result;
    struct str bytes = {buffer->base, count > 0 ? (size_t)count : 0};
    if (count < 0) {
        close_handle(stream);
    } else if (stream == (uv_stream_t *)&p->pipes[STDERR_FILENO]) {
        buf_add(&result->err, bytes);
        if (result->err.len > KEPT_ERROR_BYTES)
            buf_splice(&result->err, 0, result->err.len - KEPT_ERROR_BYTES, (struct str){0});
    } else if (p->options.on_output) {
        p->options.on_output(p->options.ctx, bytes);
    } else {
        buf_add(&result->out, bytes);
        if (result->out.len > p->options.max_output_bytes) {
            result->stopped = true;
            process_stop(p);
            close_handle(stream);
        }
    }
}

static void on_kill_due(void *ctx) {
    struct process *p = ctx;
    uv_kill(-p->handle.pid, SIGKILL);
}

static void on_timeout(void *ctx) {
    struct process *p = ctx;
    p->result.timed_out = true;
    process_stop(p);
}

/* Real pipes: libuv would make socket pairs, on which `echo >/dev/stdout` fails. */
static int open_pipe(struct process *p, int number, uv_stdio_container_t *child) {
    uv_file ends[2];
    int status = uv_pipe(ends, 0, 0), ours = number == STDIN_FILENO;
    if (status < 0)
        return status;
    *child = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = ends[!ours]};
    return uv_pipe_open(&p->pipes[number], ends[ours]);
}

static void inherit_environment(struct strings *env) {
    AUTO_FREE char *path = search_path();
    strings_addf(env, "PATH=%s", path);
    for (char **line = environ; *line; line++)
        if (!text_starts(*line, "PATH="))
            strings_add(env, *line);
}

static int spawn(struct process *p, const struct process_options *options) {
    AUTO_STRINGS(inherited);
    if (!options->env)
        inherit_environment(&inherited);
    size_t count = 3 + options->fd_count;
    AUTO_FREE uv_stdio_container_t *stdio = xzalloc(count * sizeof *stdio);
    int status = 0;
    for (int i = 0; i < 3 && status == 0; i++)
        status = open_pipe(p, i, &stdio[i]);
    for (size_t i = 0; i < options->fd_count; i++)
        stdio[3 + i] = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = options->fds[i]};
    if (status == 0) {
        uv_process_options_t spawning = {
            .exit_cb = on_exited,
            .file = options->argv[0],
            .args = (char **)options->argv,
            .env = options->env ? (char **)options->env : inherited.items,
            .cwd = options->cwd,
            .flags = UV_PROCESS_DETACHED,
            .stdio_count = (int)count,
            .stdio = stdio,
        };
        status = uv_spawn(uv_default_loop(), &p->handle, &spawning);
        p->handle.data = p;
        p->open_handles++;
        if (status < 0)
            close_handle(&p->handle);
    }
    for (int i = 0; i < 3; i++)
        if (stdio[i].flags)
            close(stdio[i].data.fd);
    return status;
}

struct process *process_start(const struct process_options *options) {
    struct process *p = NEW(struct process, .options = *options, .open_handles = 3, .result.code = -1);
    if (!options->max_output_bytes)
        p->options.max_output_bytes = DEFAULT_MAX_OUTPUT_BYTES;
    for (int i = 0; i < 3; i++) {
        uv_pipe_init(uv_default_loop(), &p->pipes[i], 0);
        p->pipes[i].data = p;
    }
    int status = spawn(p, options);
    if (status < 0) {
        error_set(&p->result.error, status == UV_ENOENT ? ERROR_NOT_FOUND : ERROR_FAILED, "cannot run %s: %s",
                  options->argv[0], uv_strerror(status));
        for (int i = 0; i < 3; i++)
            close_handle(&p->pipes[i]);
        return p;
    }
    p->running = true;
    uv_read_start((uv_stream_t *)&p->pipes[STDOUT_FILENO], stream_lend_buffer, on_read);
    uv_read_start((uv_stream_t *)&p->pipes[STDERR_FILENO], stream_lend_buffer, on_read);
    process_write(p, options->input);
    if (!options->keep_input_open)
        process_close_input(p);
    if (options->timeout_ms)
        timer_set(&p->timer, options->timeout_ms, on_timeout, p);
    return p;
}

void process_pass(void *fiber, struct process_result *result) {
    fiber_pass(fiber, result);
}

struct process_result *process_await(struct process **slot, struct process_options options) {
    options.on_done = process_pass;
    options.ctx = fiber_self();
    *slot = process_start(&options);
    struct process_result *result = fiber_wait();
    *slot = NULL;
    return result;
}

void process_write(struct process *p, struct str bytes) {
    stream_write((uv_stream_t *)&p->pipes[STDIN_FILENO], bytes);
}

static void on_input_flushed(uv_shutdown_t *request, int status) {
    close_handle(request->handle);
}

void process_close_input(struct process *p) {
    uv_stream_t *input = (uv_stream_t *)&p->pipes[STDIN_FILENO];
    if (!uv_stream_get_write_queue_size(input))
        close_handle(input);
    else if (!p->shutdown.handle && !uv_is_closing((uv_handle_t *)input))
        uv_shutdown(&p->shutdown, input, on_input_flushed);
}

void process_disown(struct process *p) {
    uv_unref((uv_handle_t *)&p->handle);
    for (int i = 0; i < 3; i++)
        uv_unref((uv_handle_t *)&p->pipes[i]);
}

void process_stop(struct process *p) {
    if (!p || !p->running)
        return;
    p->running = false;
    p->result.stopped = true;
    uv_kill(-p->handle.pid, SIGTERM);
    timer_set(&p->timer, KILL_AFTER_MS, on_kill_due, p);
}
