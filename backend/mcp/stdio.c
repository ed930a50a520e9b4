/* A server that is our child process: one message a line. */
#include "base/file.h"
#include "guard/scrub.h"
#include "io/process.h"
#include "mcp/connection.h"
#include "mcp/entry.h"

#include <uv.h>

enum {
    MAX_COMPLAINT_BYTES = 300
};

/* Leaves a sentry in the server's process group, then becomes the server. The sentry waits for descriptor 3
 * to close, which it does however we end, and gives the server a moment to notice that its input has closed
 * too. So stopping a server takes none of our time. */
static const char launcher[] = "( (trap '' TERM; read -r _ <&3; command -p sleep 0.2; kill -TERM 0;"
                               " command -p sleep 1; kill -KILL 0) </dev/null >/dev/null 2>&1 & );"
                               " exec \"$@\" 3<&-";

struct child {
    struct mcp_transport transport;
    struct mcp_connection *connection; /* NULL once closed */
    struct process *process;           /* NULL once it has ended */
    int lifeline;
};

static void on_output(void *ctx, struct str bytes) {
    struct child *child = ctx;
    if (child->connection)
        rpc_feed(&child->connection->rpc, bytes);
}

/* The last line is often the end of a stack trace, and says nothing. */
static struct str telling_line(struct str log) {
    struct str line, found = str_last_line(str_trim(log));
    while (str_next(&log, '\n', &line))
        if (str_find(line, str_of("Error:")) || str_find(line, str_of("error:")))
            found = line;
    return found;
}

static void on_ended(void *ctx, struct process_result *result) {
    struct child *child = ctx;
    struct error why = result->error;
    child->process = NULL;
    if (!child->connection) {
        free(child);
        return;
    }
    AUTO_BUF(complaint);
    scrub_add_excerpt(&complaint, NULL, telling_line(buf_str(&result->err)), MAX_COMPLAINT_BYTES);
    if (!why.kind)
        error_set(&why, ERROR_FAILED, "it exited with code %d%s%s", result->code, complaint.len ? ": " : "",
                  buf_cstr(&complaint));
    mcp_connection_lose(child->connection, why);
}

static void send_message(struct mcp_transport *transport, const cJSON *message) {
    AUTO_BUF(line);
    rpc_write_line(&line, message);
    process_write(CONTAINER_OF(transport, struct child, transport)->process, buf_str(&line));
}

static void close_child(struct mcp_transport *transport) {
    struct child *child = CONTAINER_OF(transport, struct child, transport);
    child->connection = NULL;
    file_close(&child->lifeline);
    if (child->process) {
        process_close_input(child->process);
        process_disown(child->process);
    } else {
        free(child);
    }
}

struct mcp_transport *mcp_stdio_open(struct mcp_connection *connection) {
    AUTO_STRINGS(argv);
    AUTO_STRINGS(env);
    strings_add(&argv, "/bin/sh", "-c", launcher, "sh",
                json_get_string(connection->server->entry, "command"));
    json_each (arg, json_get(connection->server->entry, "args"))
        strings_add(&argv, arg->valuestring);
    mcp_entry_environment(connection->server->entry, &env);
    uv_file ends[2] = {-1, -1}; /* which fail the start, if there is no pipe to be had */
    uv_pipe(ends, 0, 0);
    struct child *child = NEW(struct child, .transport = {send_message, close_child},
                              .connection = connection, .lifeline = ends[1]);
    child->process =
        process_start(&(struct process_options){.argv = argv.items,
                                                .env = env.len ? env.items : (char *[]){NULL},
                                                .cwd = json_get_string(connection->server->entry, "cwd"),
                                                .keep_input_open = true,
                                                .fds = ends,
                                                .fd_count = 1,
                                                .on_output = on_output,
                                                .on_done = on_ended,
                                                .ctx = child});
    file_close(&ends[0]);
    return &child->transport;
}
