#include "host/live_file.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "host/buffer_text.h"

#include <unistd.h>

#define CHANGED "it changed while this call waited. Read it again"

void live_file_release(struct live_file *file) {
    buf_release(&file->bytes);
}

static struct buffer_format format_of(const cJSON *buffer) {
    return (struct buffer_format){.fileencoding = json_get_string(buffer, "fileencoding"),
                                  .fileformat = json_get_string(buffer, "fileformat"),
                                  .bomb = json_get_bool(buffer, "bomb"),
                                  .endofline = json_get_bool(buffer, "endofline")};
}

static const cJSON *ask_for_buffer(struct host *host, const char *path, bool even_saved) {
    return host_await(host, "buffer/read",
                      json_object("path", json_string(path), "even_saved", json_flag(even_saved), "max_bytes",
                                  json_number(MAX_LIVE_FILE_BYTES)));
}

/* `buffer` is the answer to that, whose `lines` it adds. */
static bool load(struct live_file *file, const char *path, const cJSON *buffer, struct buf *lines) {
    struct buffer_format format = format_of(buffer);
    struct error err = {0};
    *file = (struct live_file){.unsaved = json_get_bool(buffer, "modified")};
    base64_decode(lines, str_of(json_get_string(buffer, "lines")));
    if (json_get(buffer, "error"))
        return error_set(&file->error, ERROR_FAILED, "%s: %s", path, json_get_string(buffer, "error"));
    if (file->unsaved) {
        file->exists = true;
        return buffer_text_encode(&file->bytes, buf_str(lines), &format) ||
               error_set(&file->error, ERROR_FAILED,
                         "the user's unsaved text of %s does not fit its encoding, %s", path,
                         format.fileencoding);
    }
    file->exists = file_read_resolved(path, MAX_LIVE_FILE_BYTES, &file->bytes, &err);
    if (!file->exists && err.kind != ERROR_NOT_FOUND)
        file->error = err;
    return !file->error.kind;
}

bool live_load(struct live_file *file, struct host *host, const char *path) {
    AUTO_BUF(lines);
    return load(file, path, ask_for_buffer(host, path, false), &lines);
}

void live_reload(struct host *host) {
    host_tell(host, "files/changed", cJSON_CreateObject());
}

static bool refuse(struct live_file *file, const char *path, const char *why) {
    return error_set(&file->error, ERROR_FAILED, "Nothing was written to %s: %s.", path_name(path), why);
}

/* Whether a saved buffer with the lines `old` is just its file, and writing `new` from it would give exactly
 * the bytes `after`. */
static bool can_write_through(const struct live_file *file, struct str old, struct str new, struct str after,
                              struct buffer_format format) {
    AUTO_BUF(written);
    AUTO_BUF(on_disk);
    return old.len && buffer_text_encode(&written, new, &format) && str_equal(buf_str(&written), after) &&
           buffer_text_decode(&on_disk, buf_str(&file->bytes), &format) && str_equal(buf_str(&on_disk), old);
}

bool live_save(struct live_file *file, struct host *host, const char *path, const struct live_change *change,
               void *ctx) {
    const cJSON *buffer = ask_for_buffer(host, path, true);
    struct buffer_format format = format_of(buffer);
    bool is_open = json_get(buffer, "buffer"), locked = json_get_bool(buffer, "locked");
    AUTO_BUF(old);
    AUTO_BUF(new);
    if (!load(file, path, buffer, &old))
        return false;
    if (change->before ? !file->exists || !str_equal(buf_str(&file->bytes), *change->before) : file->exists)
        return refuse(file, path, CHANGED);
    if (json_get_bool(buffer, "running"))
        return refuse(file, path, "it is a session in which a turn is running");
    /* The editor writes a saved buffer itself, as nothing else tells it that the file's new time is no news.
     */
    bool in_buffer =
        is_open && !locked && buffer_text_decode(&new, change->after, &format) &&
        (file->unsaved || (!change->contested && access(path, W_OK) == 0 &&
                           can_write_through(file, buf_str(&old), buf_str(&new), change->after, format)));
    if (file->unsaved && !in_buffer)
        return refuse(file, path,
                      locked ? "the user has unsaved changes to it, in a buffer that may not be edited"
                             : "the new text does not fit its buffer's encoding");
    if (change->on_writing && !change->on_writing(ctx, &file->error))
        return false;
    if (!in_buffer) {
        if (file_write_resolved(path, change->after, 0666, &file->error) && is_open)
            live_reload(host);
        return !file->error.kind;
    }
    const cJSON *answer = host_await(
        host, "buffer/edit",
        json_object("path", json_string(path), "buffer", json_copy(json_get(buffer, "buffer")), "tick",
                    json_copy(json_get(buffer, "tick")), "changes",
                    buffer_text_changes(buf_str(&old), buf_str(&new)), "bomb", json_bool(format.bomb),
                    "endofline", json_bool(format.endofline), "write", json_bool(!file->unsaved)));
    const char *why = json_get_string(answer, "error");
    return json_get_bool(answer, "done") || refuse(file, path, why ? why : CHANGED);
}
