/* A turn that outlives its buffer. The buffer's host then writes to the session's file, and listens on a
 * socket in the state folder. The `serve` of an editor that opens the session later connects there as a
 * visitor, and passes the turn's state and its questions on to its own user. */
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/paths.h"
#include "io/stream.h"
#include "serve/methods.h"
#include "session/aside.h"
#include "session/usage.h"

#include <sys/un.h>
#include <unistd.h>

#define DRAFT_HEADING "\n# @user"

struct detached {
    uv_pipe_t listener; /* first, as closing it frees this */
    struct buffer *buffer;
    struct session_file file;
    int running_calls;
    bool is_ending; /* end() is due */
};

/* A question of the detached turn, asked again of the visitor's editor. */
struct relay {
    struct link *link;
    cJSON *id;
    struct question *question;
};

/* Either end of the connection. */
struct link {
    uv_pipe_t pipe; /* first, as closing it frees this */
    uv_connect_t connecting;
    struct rpc rpc;
    struct buffer *buffer;
    VEC(struct relay *) relays;
    bool dismissed; /* another visitor has taken its place */
};

static char *socket_path(const struct session *session) {
    AUTO_FREE char *name = xformat("detached/%s", hash_hex(str_of(session->path), 12).text);
    return paths_state(name);
}

static void relay_drop(struct relay *relay) {
    host_withdraw(&relay->question);
    vec_remove_item(&relay->link->relays, relay);
    cJSON_Delete(relay->id);
    free(relay);
}

void detach_unlink(struct buffer *buffer) {
    struct link *link = buffer->link;
    if (!link)
        return;
    buffer->link = NULL;
    while (link->relays.len)
        relay_drop(link->relays.items[0]);
    vec_release(&link->relays);
    if (buffer->detached)
        buffer_redirect(buffer, NULL);
    else if (link->pipe.data)
        host_tell(&buffer->host, "state", json_object("elsewhere", json_bool(false)));
    rpc_release(&link->rpc, "the other side has gone");
    handle_discard(&link->pipe);
}

static void send_line(struct rpc *rpc, const cJSON *message) {
    AUTO_BUF(line);
    rpc_write_line(&line, message);
    stream_write((uv_stream_t *)&CONTAINER_OF(rpc, struct link, rpc)->pipe, buf_str(&line));
}

/* Unless it was dismissed, a visitor tries again, and so learns whether the turn was killed. */
static void on_link_lost(struct link *link) {
    struct buffer *buffer = link->buffer;
    bool try_again = !buffer->detached && !link->dismissed;
    detach_unlink(buffer);
    if (try_again) {
        buffer->has_socket = false;
        detach_visit(buffer);
    }
}

static void on_read(uv_stream_t *pipe, ssize_t count, const uv_buf_t *bytes) {
    struct link *link = pipe->data;
    if (count < 0)
        on_link_lost(link);
    else
        rpc_feed(&link->rpc, (struct str){bytes->base, (size_t)count});
}

static struct link *link_new(struct buffer *buffer, struct rpc rpc) {
    detach_unlink(buffer);
    buffer->link = NEW(struct link, .rpc = rpc, .buffer = buffer);
    uv_pipe_init(uv_default_loop(), &buffer->link->pipe, 0);
    return buffer->link;
}

static void link_start(struct link *link) {
    link->pipe.data = link;
    uv_read_start((uv_stream_t *)&link->pipe, stream_lend_buffer, on_read);
}

/* The visitor */

static void on_relayed(void *ctx, const cJSON *answer) {
    struct relay *relay = ctx;
    rpc_reply(&relay->link->rpc, relay->id, json_copy(answer));
    relay_drop(relay);
}

static void on_call_of_turn(struct rpc *rpc, const char *method, const cJSON *params, const cJSON *id) {
    struct link *link = CONTAINER_OF(rpc, struct link, rpc);
    struct host *host = &link->buffer->host;
    if (id) {
        struct relay *relay = NEW(struct relay, .link = link, .id = json_copy(id));
        vec_push(&link->relays, relay);
        host_ask(host, &relay->question, method, json_copy(params), on_relayed, relay);
    } else if (streq(method, "dismissed")) {
        link->dismissed = true;
    } else if (!streq(method, "notifications/cancelled")) {
        host_tell(host, method, json_copy(params));
    } else {
        for (size_t i = link->relays.len; i-- > 0;)
            if (cJSON_Compare(link->relays.items[i]->id, json_get(params, "requestId"), true))
                relay_drop(link->relays.items[i]);
    }
}

static void on_connected(uv_connect_t *request, int status) {
    struct link *link = CONTAINER_OF(request, struct link, connecting);
    if (status == 0) {
        link_start(link);
    } else if (status != UV_ECANCELED) {
        struct buffer *buffer = link->buffer;
        AUTO_FREE char *path = socket_path(buffer->session);
        detach_unlink(buffer);
        buffer->has_socket = false;
        if (status == UV_ECONNREFUSED && unlink(path) == 0)
            host_notice(&buffer->host, "warn",
                        "The detached turn was interrupted. Send again to continue it.");
    }
}

void detach_visit(struct buffer *buffer) {
    AUTO_FREE char *path = socket_path(buffer->session);
    bool had_socket = buffer->has_socket;
    buffer->has_socket = file_exists(path);
    if (buffer->has_socket && !had_socket) { /* only once, or two editors would take it from each other */
        struct link *link = link_new(buffer, (struct rpc){.send = send_line, .on_call = on_call_of_turn});
        uv_pipe_connect(&link->connecting, &link->pipe, path, on_connected);
    }
}

bool detach_forward(struct buffer *buffer, const char *method, const cJSON *params) {
    if (buffer->link)
        rpc_notify(&buffer->link->rpc, method, json_copy(params));
    return buffer->link;
}

/* The detached turn */

static void tell_state(struct buffer *buffer) {
    cJSON *state = session_state(buffer->session, NULL);
    json_set(state, "elsewhere", json_bool(true));
    host_tell(&buffer->host, "state", state);
}

static void end(void *ctx) {
    struct buffer *buffer = ctx;
    struct detached *detached = buffer->detached;
    if (aside_is_under_way(buffer->session, "title")) { /* whose answer brings another state */
        detached->is_ending = false;
        return;
    }
    json_set(buffer->session->workspace.store.meta, "detached_turns", json_strings(&buffer->turns));
    session_save_store(buffer->session, NULL);
    session_file_close(&detached->file, NULL);
    tell_state(buffer);
    handle_discard(&detached->listener);
    detach_unlink(buffer);
    buffer->detached = NULL;
    buffer->host.file = NULL;
    buffer_close(buffer);
}

static void on_call_of_visitor(struct rpc *rpc, const char *method, const cJSON *params, const cJSON *id) {
    struct buffer *buffer = CONTAINER_OF(rpc, struct link, rpc)->buffer;
    enum approval_mode mode;
    if (streq(method, "turn/stop")) {
        task_cancel(buffer->session);
        asides_abandon(buffer->session, "title");
    } else if (streq(method, "session/mode") &&
               approval_mode_parse(json_get_text(params, "mode"), &mode, NULL)) {
        session_choose_mode(buffer->session, mode);
    }
    tell_state(buffer);
}

/* The newest visitor takes the place of any other. */
static void on_visitor(uv_stream_t *listener, int status) {
    struct buffer *buffer = ((struct detached *)listener)->buffer;
    host_notice(&buffer->host, "warn",
                "Another Neovim now follows the detached turn, and gets its approvals.");
    detach_forward(buffer, "dismissed", NULL);
    struct link *link = link_new(buffer, (struct rpc){.send = send_line, .on_call = on_call_of_visitor});
    if (status < 0 || uv_accept(listener, (uv_stream_t *)&link->pipe) < 0) {
        detach_unlink(buffer);
        return;
    }
    link_start(link);
    buffer_redirect(buffer, &link->rpc);
    tell_state(buffer);
}

bool detach_observe(struct buffer *buffer, const char *event, const cJSON *params) {
    struct detached *detached = buffer->detached;
    if (buffer->session && streq(event, "state") && json_get_string(params, "turn"))
        strings_add(&buffer->turns, json_get_string(params, "turn"));
    if (streq(event, "state") && streq(json_get_string(params, "activity"), "idle"))
        buffer->outlives = false;
    if (!detached)
        return true;
    if (!buffer->outlives && !detached->is_ending) {
        detached->is_ending = true;
        defer(end, buffer);
    }
    if (streq(event, "call/start") || streq(event, "call/end")) {
        detached->running_calls = GREATER(detached->running_calls + (streq(event, "call/end") ? -1 : 1), 0);
        session_file_beware(&detached->file, detached->running_calls ? &buffer->host : NULL);
    }
    return streq(event, "state") || streq(event, "notice") || streq(event, "files/changed");
}

/* What the user has written under the last heading of `saved`, with that heading, unless it was sent. */
static struct str draft_of(struct str saved, struct str sent) {
    struct str draft = {0};
    for (const char *at; (at = str_find(str_from(draft.len ? draft : saved, 1), str_of(DRAFT_HEADING)));)
        draft = str_between(at, str_end(saved));
    bool is_draft = draft.len && !str_find(draft, str_of("\n# @assistant")) && !str_ends(sent, draft.data);
    return is_draft ? draft : str_of(DRAFT_HEADING "\n\n");
}

/* The editor's last save may lag, and be marked as interrupted. So the turn's own text is ours, while the
 * history above it and the draft below it are the file's. A file that commands can write gives no history. */
static void take_over_text(struct session_file *file, const struct session *session) {
    AUTO_BUF(saved);
    buf_move(&saved, &file->text);
    AUTO_FREE char *id = xformat("\"id\":\"%s\"", str_of(session->workspace.turn_id).data);
    struct str ours = buf_str(&session->transcript.text);
    const char *in_ours = str_find(ours, str_of(id)), *in_saved = str_find(buf_str(&saved), str_of(id));
    if (in_ours && in_saved && !path_within(session->path, session->workspace.guard.root)) {
        buf_add(&file->text, str_between(saved.data, in_saved));
        ours = str_between(in_ours, str_end(ours));
    }
    buf_addf(&file->draft, "\n%.*s\n", STR_ARGS(draft_of(buf_str(&saved), ours)));
    session_file_append(file, ours);
}

static bool take_over(struct buffer *buffer) {
    struct session *session = buffer->session;
    AUTO_FREE char *path = socket_path(session);
    struct detached *detached = NEW(struct detached, .buffer = buffer);
    uv_pipe_init(uv_default_loop(), &detached->listener, 0);
    unlink(path); /* we hold the session's lock, so it is no one's */
    if (!session_file_open(&detached->file, session->path, NULL) ||
        uv_pipe_bind(&detached->listener, path) < 0 ||
        uv_listen((uv_stream_t *)&detached->listener, 4, on_visitor) < 0) {
        session_file_close(&detached->file, NULL);
        handle_discard(&detached->listener);
        return false;
    }
    take_over_text(&detached->file, session);
    detached->running_calls = (int)session->workspace.calls.len;
    session_file_beware(&detached->file, detached->running_calls ? &buffer->host : NULL);
    buffer->detached = detached;
    buffer->host.file = &detached->file;
    buffer_redirect(buffer, NULL);
    return true;
}

bool detach_take_over(struct buffer *buffer) {
    if (buffer->outlives && take_over(buffer))
        return true;
    strings_release(&buffer->turns);
    return false;
}

cJSON *detach_request(struct exchange *exchange, struct session *session) {
    AUTO_FREE char *path = session->workspace.turn_id ? socket_path(session) : NULL;
    AUTO_FREE char *folder = paths_state("detached");
    struct error *err = &exchange->error;
    if (!path)
        error_set(err, ERROR_FAILED, "no reply is under way");
    else if (strlen(path) >= sizeof((struct sockaddr_un){0}.sun_path))
        error_set(err, ERROR_SETUP, "cannot detach: %s is too long a path for a socket", path);
    if (err->kind || !file_make_folders(folder, PRIVATE_FOLDER, err))
        return NULL;
    setsid(); /* so that closing the terminal sends us nothing */
    exchange->buffer->outlives = true;
    return cJSON_CreateObject();
}
