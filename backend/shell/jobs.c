#include "shell/command.h"

enum {
    MAX_RUNNING = 16,
    MAX_KEPT = 32
};

/* Takes `params`. */
static void tell(const struct job *job, const char *event, cJSON *params) {
    json_set(params, "id", json_string(job->id));
    json_set(params, "background", json_bool(true));
    host_tell(job->workspace->host, event, params);
}

static void tell_end(const struct job *job) {
    if (job->started_ms)
        tell(job, "call/end",
             json_object("failed", json_bool(job->failed), "ms",
                         json_number((double)(clock_ms() - job->started_ms))));
}

static void wake_waiter(struct job *job) {
    callback_fn *on_change = job->on_change;
    job->on_change = NULL;
    if (on_change)
        on_change(job->ctx);
}

static void on_start(void *ctx) {
    struct job *job = ctx;
    job->started_ms = clock_ms();
    tell(job, "call/start", json_object("name", json_string(job->id), "subject", json_string(job->text)));
    wake_waiter(job);
}

static void on_progress(void *ctx, struct str text) {
    const struct job *job = ctx;
    workspace_show_output(job->workspace, job->id, text);
}

static void on_done(void *ctx, const struct shell_result *result) {
    struct job *job = ctx;
    job->command = NULL;
    job->failed = result->timed_out || (result->code && !result->stopped);
    buf_add(&job->last_output, buf_str(&result->output));
    buf_addf(&job->remarks, "%s has ended.%s%s", job->id, result->remarks.len ? " " : "",
             buf_cstr(&result->remarks));
    tell_end(job);
    wake_waiter(job);
}

static size_t list_running(const struct jobs *jobs, struct buf *ids) {
    size_t count = 0;
    vec_each (job, jobs)
        if ((*job)->command)
            buf_addf(ids, "%s%s", count++ ? ", " : "", (*job)->id);
    return count;
}

static void job_free(struct job *job) {
    buf_release(&job->last_output);
    buf_release(&job->remarks);
    free(job->id);
    free(job->text);
    free(job);
}

static void forget_oldest_ended(struct jobs *jobs) {
    size_t at = 0;
    while (jobs->items[at]->command)
        at++;
    job_free(jobs->items[at]);
    vec_remove(jobs, at);
}

struct job *jobs_start(struct workspace *workspace, struct shell_request request, struct error *err) {
    struct jobs *jobs = &shell_of(workspace)->jobs;
    AUTO_BUF(ids);
    if (list_running(jobs, &ids) >= MAX_RUNNING) {
        error_set(err, ERROR_FAILED, "%d background commands are running; stop one of %s", MAX_RUNNING,
                  ids.data);
        return NULL;
    }
    if (jobs->len == MAX_KEPT)
        forget_oldest_ended(jobs);
    struct job *job = NEW(struct job, .workspace = workspace, .id = xformat("job-%zu", ++jobs->started),
                          .text = xstrdup(request.command));
    request.job = job->id;
    request.on_start = on_start;
    request.on_progress = on_progress;
    request.on_done = on_done;
    request.ctx = job;
    job->command = shell_run(workspace, &request);
    vec_push(jobs, job);
    return job;
}

struct job *jobs_find(struct workspace *workspace, const char *id, struct error *err) {
    const struct jobs *jobs = &shell_of(workspace)->jobs;
    vec_each (job, jobs)
        if (streq((*job)->id, id))
            return *job;
    AUTO_BUF(ids);
    error_set(err, ERROR_NOT_FOUND, "there is no background command %s; running now: %s", id,
              list_running(jobs, &ids) ? ids.data : "none");
    return NULL;
}

void jobs_report(struct job *job, struct buf *text) {
    if (job->command) {
        output_take_so_far(&job->command->output, &job->last_output);
        command_take_notes(job->command, &job->last_output);
    }
    if (job->last_output.len)
        buf_addf(text, "%s\n", job->last_output.data);
    buf_release(&job->last_output);
    if (job->command)
        buf_addf(text, "%s is running.", job->id);
    else
        buf_add(text, buf_str(&job->remarks));
    shell_take_news(job->workspace, text);
}

void jobs_release(struct jobs *jobs) {
    vec_each (job, jobs) {
        if ((*job)->command)
            tell_end(*job);
        job_free(*job);
    }
    vec_release(jobs);
}
