#include "files/target.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "call/record.h"
#include "shell/shell.h"

enum {
    MAX_SUGGESTIONS = 5,
    VERSION_DIGITS = 12,
};

const char *target_name(const struct call *call) {
    return path_relative(call->action.target, call->workspace->guard.cwd);
}

static bool check_path(const struct call *call, struct error *err) {
    return path_is_resolved(call->action.target) ||
           error_set(err, ERROR_FAILED, "%s now leads somewhere else, through a link. Nothing was done.",
                     target_name(call));
}

bool target_check_path(struct call *call) {
    struct error err = {0};
    return check_path(call, &err) || call_fail(call, "%s", err.message);
}

void content_release(struct content *content) {
    buf_release(&content->text);
}

bool target_load(struct call *call, struct content *content, bool required) {
    AUTO(live_file_release) struct live_file file = {0};
    if (!check_path(call, &file.error) || !live_load(&file, call->workspace->host, call->action.target))
        return call_fail(call, "%s", file.error.message);
    const char *encoding = charset_of_mark(buf_str(&file.bytes));
    if (encoding && charset_convert(&content->text, "UTF-8", buf_str(&file.bytes), encoding))
        content->encoding = encoding;
    else
        buf_move(&content->text, &file.bytes);
    content->exists = file.exists;
    return file.exists || !required || target_fail_missing(call);
}

struct saving {
    struct call *call;
    struct live_change change;
};

static bool on_writing(void *ctx, struct error *err) {
    const struct saving *saving = ctx;
    return record_write(saving->call, saving->change.before, saving->change.after, err);
}

/* Turns `text` into the bytes of a file, which `storage` then holds. */
static bool encode(struct str *text, const char *encoding, struct buf *storage) {
    bool converted = charset_convert(storage, encoding, *text, "UTF-8");
    *text = buf_str(storage);
    return converted;
}

bool target_save(struct call *call, const struct content *before, struct str after, struct live_file *file) {
    AUTO_BUF(old_bytes);
    AUTO_BUF(new_bytes);
    struct str old = buf_str(&before->text);
    if (before->encoding &&
        !(encode(&old, before->encoding, &old_bytes) && encode(&after, before->encoding, &new_bytes)))
        return error_set(&file->error, ERROR_FAILED, "The new text cannot be saved as %s, which %s is.",
                         before->encoding, target_name(call));
    struct saving saving = {call, {before->exists ? &old : NULL, after, on_writing, shell_any_is_running()}};
    bool saved = check_path(call, &file->error) &&
                 live_save(file, call->workspace->host, call->action.target, &saving.change, &saving);
    live_file_release(file);
    return saved;
}

static struct str stem_of(const char *name) {
    return (struct str){name, *name ? 1 + strcspn(name + 1, ".") : 0};
}

/* The same but for letter case, the extension, or a slip of two letters in one place. */
static bool is_similar(const char *a, const char *b) {
    AUTO_FREE char *stem = str_dup(stem_of(a));
    if (str_is_nocase(stem_of(b), stem))
        return true;
    size_t head = str_common_start(str_of(a), str_of(b)),
           tail = str_common_end(str_of(a + head), str_of(b + head));
    return head + tail > 2 && GREATER(strlen(a), strlen(b)) - head - tail <= 2;
}

bool target_fail_missing(struct call *call) {
    const struct guard *guard = &call->workspace->guard;
    AUTO_FREE char *missing = xstrdup(call->action.target);
    AUTO_FREE char *folder = path_parent(missing);
    while (!file_exists(folder)) {
        string_replace(&missing, folder);
        folder = path_parent(missing);
    }
    AUTO_BUF(similar);
    size_t count = 0;
    file_each (entry, folder)
        if (count < MAX_SUGGESTIONS && is_similar(entry.name, path_name(missing)) &&
            policy_may_read(guard, entry.path))
            buf_addf(&similar, "%s%s%s", count++ ? ", " : " Similar: ", path_relative(entry.path, guard->cwd),
                     file_is_folder(entry.path) ? "/" : "");
    return call_fail(call, "%s does not exist.%s", target_name(call), buf_cstr(&similar));
}

struct token seen_version(const struct call *call, struct str text) {
    const char *path = path_relative(call->action.target, call->workspace->guard.root);
    AUTO_FREE char *both = xformat("%s%s", hash_hex(text, 64).text, path);
    return hash_hex(str_of(both), VERSION_DIGITS);
}

size_t seen_lines(const struct call *call, const struct token *version) {
    for (size_t lines = 0;;) {
        AUTO_FREE char *prefix = xformat("%s:%zu-", version->text, lines + 1);
        const char *seen = call_find_seen(call, prefix);
        if (!seen)
            return lines;
        const char *end = seen + strlen(prefix);
        size_t last = *end ? strtoul(end, NULL, 10) : SEEN_ALL;
        if (last == SEEN_ALL || last <= lines)
            return GREATER(last, lines);
        lines = last;
    }
}

void seen_record(struct call *call, const struct token *version, size_t first, size_t last) {
    /* Lookups go by the first line, so a page that overlaps what was seen is joined to it. */
    size_t lines = seen_lines(call, version);
    if (first - 1 <= lines) {
        first = 1;
        last = GREATER(last, lines);
    }
    json_set(call->attributes, "seen",
             last == SEEN_ALL ? json_stringf("%s:%zu-", version->text, first)
                              : json_stringf("%s:%zu-%zu", version->text, first, last));
}
