#include "sandbox/executor.h"

#include "base/file.h"
#include "base/json.h"
#include "io/process.h"
#include "io/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum {
    START_LIMIT_MS = 30000,
    END_LIMIT_MS = 3000,
    USUAL_PIPE_BYTES = 64 << 10,
    MAX_PIPE_BYTES = 1 << 20
};

struct run {
    struct executor *executor;
    struct run_options options;
    uv_pipe_t output, channel;
    uv_shutdown_t shutdown;
    struct timer *deadline; /* to obey a stop */
    int output_fd, open_handles, code;
};

static void free_if_over(struct executor *e) {
    if (e->closed && !e->process && !e->runs)
        free(e);
}

static void on_executor_late(void *ctx) {
    struct executor *e = ctx;
    process_stop(e->process);
}

static void on_greeting(void *ctx, struct str bytes) {
    struct executor *e = ctx;
    if (e->closed || e->ready || !str_is(bytes, SUPERVISOR_READY))
        return;
    e->ready = true;
    timer_stop(&e->deadline);
    e->options.on_ready(e->options.ctx);
}

static void on_executor_done(void *ctx, struct process_result *result) {
    struct executor *e = ctx;
    if (!result->err.len && !result->error.kind)
        error_set(&result->error, ERROR_FAILED, "it ended with code %d, without a word", result->code);
    AUTO_FREE char *said = str_dup(str_trim(buf_str(&result->err)));
    if (!e->closed)
        e->options.on_lost(e->options.ctx, *said ? said : result->error.message);
    timer_stop(&e->deadline);
    e->process = NULL;
    free_if_over(e);
}

void launch_release(struct launch *launch) {
    strings_release(&launch->before);
    strings_release(&launch->after);
    strings_release(&launch->env);
}

struct executor *executor_start(const struct executor_options *options) {
    int ends[2] = {-1, -1}; /* if these cannot be had, the spawn fails too */
    uv_socketpair(SOCK_STREAM, 0, ends, 0, 0);
    AUTO_CLOSE int theirs = ends[1];
    AUTO_CLOSE int binary = -1;
    AUTO_STRINGS(argv);
    strings_add_list(&argv, &options->launch->before);
    strings_take(&argv, kernel_own_binary(&binary));
    strings_add(&argv, "executor", options->shell);
    strings_add_list(&argv, &options->launch->after);

    struct executor *e = NEW(struct executor, .options = *options, .control = ends[0]);
    e->loopback = options->launch->own_loopback ? e : NULL;
    e->process = process_start(&(struct process_options){.argv = argv.items,
                                                         .env = options->launch->env.items,
                                                         .cwd = "/",
                                                         .fds = (int[]){theirs, binary},
                                                         .fd_count = 2,
                                                         .on_output = on_greeting,
                                                         .on_done = on_executor_done,
                                                         .ctx = e});
    timer_set(&e->deadline, START_LIMIT_MS, on_executor_late, e);
    return e;
}

void executor_dismiss(struct executor *e) {
    if (e->process && e->control >= 0)
        timer_set(&e->deadline, END_LIMIT_MS, on_executor_late, e);
    file_close(&e->control);
}

void executor_close(struct executor *e) {
    e->closed = true;
    executor_dismiss(e);
    free_if_over(e);
}

/* The executor does nothing that takes long, so this is much like a system call. */
int executor_fetch(const struct executor *e, enum handover what) {
    int ends[2] = {-1, -1}, fds[HANDOVER_FDS] = {-1};
    uv_socketpair(SOCK_STREAM, 0, ends, 0, 0);
    AUTO_CLOSE int ours = ends[0];
    bool sent = handover_send(e->control, what, &ends[1], 1);
    file_close(&ends[1]);
    struct pollfd reply = {.fd = ours, .events = POLLIN};
    while (sent && poll(&reply, 1, END_LIMIT_MS) < 0)
        continue; /* a signal */
    if (reply.revents)
        handover_receive(ours, fds);
    return fds[0];
}

int loopback_socket(const struct executor *loopback, bool ipv6) {
    enum handover what = ipv6 ? HANDOVER_IPV6 : HANDOVER_IPV4;
    return loopback ? executor_fetch(loopback, what) : handover_open(what);
}

static void on_run_closed(uv_handle_t *handle) {
    struct run *run = handle->data;
    if (--run->open_handles > 0)
        return;
    timer_stop(&run->deadline);
    run->executor->runs--;
    free_if_over(run->executor);
    run->options.on_end(run->options.ctx, run->code);
    free(run);
}

static void on_run_output(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    struct run *run = stream->data;
#ifdef F_SETPIPE_SZ /* it was full, so the command has had to wait for us */
    if (count == USUAL_PIPE_BYTES)
        fcntl(run->output_fd, F_SETPIPE_SZ, MAX_PIPE_BYTES);
#endif
    if (count > 0)
        run->options.on_output(run->options.ctx, (struct str){buffer->base, (size_t)count});
}

/* Takes what is in the pipe rather than wait for its end, which a descriptor passed on could put off. */
static void end_run(struct run *run) {
    uv_buf_t buffer;
    stream_lend_buffer(NULL, 0, &buffer);
    ssize_t count;
    for (int i = 0;
         i < MAX_PIPE_BYTES / USUAL_PIPE_BYTES && (count = read(run->output_fd, buffer.base, buffer.len)) > 0;
         i++)
        on_run_output((uv_stream_t *)&run->output, count, &buffer);
    uv_close((uv_handle_t *)&run->output, on_run_closed);
    uv_close((uv_handle_t *)&run->channel, on_run_closed);
}

static void on_run_report(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    struct run *run = stream->data;
    struct run_report report = {.code = RUN_LOST};
    if (count >= (ssize_t)sizeof report) /* each is whole, and outdates those before it */
        memcpy(&report, buffer->base + count - sizeof report, sizeof report);
    run->code = report.code;
    if (count < 0 || report.code != RUN_LOST)
        end_run(run);
    else if (count > 0 && run->options.on_listening && report.listening.len <= COUNT(report.listening.ports))
        run->options.on_listening(run->options.ctx, &report.listening);
}

static void open_stream(struct run *run, uv_pipe_t *stream, int fd, uv_read_cb on_read) {
    uv_pipe_init(uv_default_loop(), stream, 0);
    uv_pipe_open(stream, fd);
    stream->data = run;
    uv_read_start((uv_stream_t *)stream, stream_lend_buffer, on_read);
    run->open_handles++;
}

struct run *run_start(struct executor *e, const struct run_options *options, struct error *err) {
    int output[2] = {-1, -1}, channel[2] = {-1, -1};
    bool sent = uv_pipe(output, 0, 0) == 0 && uv_socketpair(SOCK_STREAM, 0, channel, 0, 0) == 0 &&
                handover_send(e->control, HANDOVER_RUN, (int[]){output[1], channel[1], options->gate}, 3);
    if (!sent) {
        error_errno(err, "cannot start the command");
        file_close(&output[0]);
        file_close(&channel[0]);
    }
    file_close(&output[1]);
    file_close(&channel[1]);
    if (!sent)
        return NULL;

    struct run *run =
        NEW(struct run, .executor = e, .options = *options, .output_fd = output[0], .code = RUN_LOST);
    e->runs++;
    open_stream(run, &run->output, output[0], on_run_output);
    open_stream(run, &run->channel, channel[0], on_run_report);
    AUTO_BUF(request);
    buf_addf(&request, "%s%c%s%c", options->cwd, '\0', options->command, '\0');
    AUTO_JSON cJSON *more = json_object(
        "env", json_strings(options->env), "max_memory", json_number((double)options->max_megabytes),
        "max_cpu", json_number((double)options->max_cpu_seconds), "serves", json_flag(options->on_listening));
    json_write(&request, more);
    buf_addc(&request, '\0');
    stream_write((uv_stream_t *)&run->channel, buf_str(&request));
    return run;
}

/* Its keeper cannot end it, so the whole executor has to go. */
static void on_run_late(void *ctx) {
    struct run *run = ctx;
    if (run->executor->process)
        process_stop(run->executor->process);
    if (!uv_is_closing((uv_handle_t *)&run->channel))
        end_run(run);
}

void run_pause(struct run *run, bool paused) {
    if (!run->shutdown.handle && !uv_is_closing((uv_handle_t *)&run->channel))
        stream_write((uv_stream_t *)&run->channel, (struct str){&(char){paused ? RUN_PAUSE : RUN_RESUME}, 1});
}

void run_stop(struct run *run) {
    if (run->shutdown.handle || uv_is_closing((uv_handle_t *)&run->channel))
        return;
    uv_shutdown(&run->shutdown, (uv_stream_t *)&run->channel, NULL);
    timer_set(&run->deadline, END_LIMIT_MS, on_run_late, run);
}
