#include "host/session_file.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/utf8.h"
#include "document/document.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static uv_stat_t look_at(const char *path) {
    uv_fs_t request;
    return uv_fs_lstat(NULL, &request, path, NULL) == 0 ? request.statbuf : (uv_stat_t){0};
}

static bool load(struct session_file *file, struct error *err) {
    AUTO_BUF(text);
    uv_stat_t info = look_at(file->path);
    if (!file_read_resolved(file->path, MAX_SESSION_BYTES, &text, err))
        return false;
    const char *newline = strchr(buf_cstr(&text), '\n');
    bool bom = str_starts(buf_str(&text), UTF8_BOM),
         crlf = newline && newline > text.data && newline[-1] == '\r';
    if (!utf8_normalize(&text, err))
        return error_set(err, ERROR_SETUP, "cannot read %s: %s", file->path, err->message);
    if (file->draft.len && str_ends(buf_str(&text), file->draft.data))
        buf_set_len(&text, text.len - file->draft.len);
    buf_set_len(&text, syntax_trim_draft(buf_str(&text)).len);
    buf_move(&file->text, &text);
    file->bom = bom;
    file->crlf = crlf;
    file->known = info;
    file->mirrored = false;
    return true;
}

bool session_file_open(struct session_file *file, const char *path, struct error *err) {
    struct error cause = {0};
    *file = (struct session_file){.path = xstrdup(path)};
    return load(file, &cause) || cause.kind == ERROR_NOT_FOUND ||
           error_set(err, ERROR_SETUP, "%s", cause.message);
}

static bool set_aside(struct session_file *file) {
    AUTO_CLOSE int folder = file_open_parent(file->path, 0);
    AUTO_FREE char *aside = xformat("%s.changed-%s", file->path, random_id(4).text);
    if (folder < 0 || renameat(folder, path_name(file->path), folder, path_name(aside)) < 0)
        return error_errno(&file->error, "cannot write %s", file->path);
    AUTO_FREE char *notice = xformat(
        "The session's file changed while the model's call ran, and was put back. The other version is in %s",
        aside);
    host_notice(file->wary, "warn", notice);
    return true;
}

/* Adopts a version that someone else saved. False if there is one that cannot be read, and must be left
 * alone. */
static bool refresh(struct session_file *file) {
    uv_stat_t now = look_at(file->path);
    const uv_stat_t *known = &file->known;
    if (now.st_ino == known->st_ino && now.st_size == known->st_size &&
        NANOSECONDS(now.st_ctim) == NANOSECONDS(known->st_ctim))
        return true;
    file->mirrored = false;
    return !now.st_ino || (file->wary ? set_aside(file) : load(file, &file->error));
}

void session_file_beware(struct session_file *file, struct host *host) {
    refresh(file);
    file->wary = host;
}

static void encode(const struct session_file *file, struct str text, struct buf *out) {
    if (file->crlf)
        buf_add_replacing(out, text, "\n", str_of("\r\n"));
    else
        buf_add(out, text);
}

/* Brings the file up to date; `added` is what `text` has gained since it was mirrored. */
static void write_out(struct session_file *file, struct str added) {
    AUTO_BUF(bytes);
    AUTO_BUF(draft);
    encode(file, buf_str(&file->draft), &draft);
    file->error.kind = ERROR_NONE;
    if (file->mirrored) {
        AUTO_CLOSE int folder = file_open_parent(file->path, 0);
        AUTO_CLOSE int fd = folder < 0 ? -1
                                       : openat(folder, path_name(file->path),
                                                O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        encode(file, added, &bytes);
        buf_add(&bytes, buf_str(&draft));
        off_t end = (off_t)(file->known.st_size - draft.len);
        file->mirrored = (fd >= 0 && (!draft.len || ftruncate(fd, end) == 0) &&
                          file_append_whole(fd, end, buf_str(&bytes))) ||
                         error_errno(&file->error, "cannot write %s", file->path);
    } else {
        buf_adds(&bytes, file->bom ? UTF8_BOM : "");
        encode(file, buf_str(&file->text), &bytes);
        buf_add(&bytes, buf_str(&draft));
        file->mirrored = file_write_resolved(file->path, buf_str(&bytes), PRIVATE_FILE, &file->error);
    }
    file->known = look_at(file->path);
}

static void append(struct session_file *file, struct str text, bool now) {
    bool writable = refresh(file);
    buf_add(&file->text, text);
    file->touched = true;
    if (writable && now)
        write_out(file, text);
}

/* A new file waits for its frontmatter, which would mean replacing it at once. */
void session_file_append(struct session_file *file, struct str text) {
    append(file, text, file->known.st_ino || file->text.len);
}

static bool holds_lines(struct str text, size_t offset, struct str lines) {
    struct str rest = str_from(text, offset);
    return (offset == 0 || text.data[offset - 1] == '\n') && str_equal(str_upto(rest, lines.len), lines) &&
           (rest.len == lines.len || rest.data[lines.len] == '\n');
}

/* Where the edit's lines start: at their row, or else as far from the end as they were. */
static bool locate(struct str text, const struct host_edit *edit, size_t *offset) {
    size_t from_end = edit->rows_after + str_count(edit->old, '\n');
    size_t rows[] = {edit->row, str_count(text, '\n') - from_end};
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct str rest = text, line;
        for (size_t row = 0; row < rows[i] && str_next(&rest, '\n', &line);)
            row++;
        if (holds_lines(text, *offset = text.len - rest.len, edit->old))
            return true;
    }
    return false;
}

void session_file_replace(struct session_file *file, const struct host_edit *edit) {
    size_t offset;
    refresh(file);
    if (!locate(buf_str(&file->text), edit, &offset))
        return;
    buf_splice(&file->text, offset, edit->old.len, edit->new);
    file->touched = true;
    file->mirrored = false;
}

cJSON *session_file_save(struct session_file *file) {
    if (file->touched && !file->mirrored)
        append(file, (struct str){0}, true);
    return json_object("error", file->error.kind ? json_string(file->error.message) : NULL);
}

bool session_file_close(struct session_file *file, struct error *err) {
    if (file->touched)
        append(file, str_of(file->draft.len ? "" : "\n\n# @user\n\n"), true);
    buf_release(&file->draft);
    buf_release(&file->text);
    free(file->path);
    return !file->error.kind || error_set(err, ERROR_FAILED, "%s", file->error.message);
}
