#include "document/writer.h"

#include "base/path.h"

enum {
    MAX_INLINE_ARG_BYTES = 160,
    MAX_LANGUAGE_BYTES = 12,
    LONG_HOLD_BYTES = 256
};

static void add_marker(struct buf *out, const char *lead, const char *kind, bool end,
                       const cJSON *attributes) {
    AUTO_FREE char *json = json_first(attributes) ? json_print(attributes) : NULL;
    buf_addf(out, "%s<!-- %sagent:%s ", lead, end ? "/" : "", kind);
    buf_add_replacing(out, str_of(json), "-->", str_of("--\\u003e"));
    buf_adds(out, json ? " -->" : "-->");
}

void writer_marker(struct buf *out, const char *kind, bool end, const cJSON *attributes) {
    add_marker(out, "", kind, end, attributes);
}

static void add_prose(struct buf *out, const char *lead, struct str text) {
    struct prose prose = {.lead = lead};
    prose_feed(&prose, text, out);
    prose_end(&prose, out);
}

void writer_heading(struct buf *out, enum role role) {
    buf_addf(out, "\n\n# @%s", role_name(role));
}

void writer_message(struct buf *out, enum role role, struct str text) {
    writer_heading(out, role);
    add_prose(out, "\n\n", text);
}

void writer_region(struct buf *out, const char *kind, const cJSON *attributes, struct str text) {
    add_marker(out, "\n\n", kind, false, attributes);
    add_prose(out, "\n", text);
    add_marker(out, "\n", kind, true, NULL);
}

static const char *language_of(const char *path) {
    const char *dot = path ? strrchr(path_name(path), '.') : NULL;
    if (!dot)
        return "";
    size_t len = strspn(dot + 1, "abcdefghijklmnopqrstuvwxyz0123456789");
    return len <= MAX_LANGUAGE_BYTES && !dot[1 + len] ? dot + 1 : "";
}

void writer_fence(struct buf *out, const char *path, struct str content) {
    AUTO_BUF(fence);
    for (size_t run = str_longest_run(content, '`'); fence.len < 3 || fence.len <= run;)
        buf_addc(&fence, '`');
    buf_addf(out, "%s%s\n", fence.data, language_of(path));
    syntax_escape(out, content, false);
    buf_addf(out, "%s%s", content.len ? "\n" : "", fence.data);
}

static void add_fence(struct buf *out, const char *path, struct str content) {
    buf_addc(out, '\n');
    writer_fence(out, path, content);
}

void writer_file(struct buf *out, const cJSON *attributes, struct str content) {
    add_marker(out, "\n\n", "file", false, attributes);
    add_fence(out, json_get_string(attributes, "path"), content);
    add_marker(out, "\n", "file", true, NULL);
}

static bool is_long(const cJSON *value) {
    const char *text = cJSON_GetStringValue(value);
    return text && (strchr(text, '\n') || strlen(text) > MAX_INLINE_ARG_BYTES);
}

static bool holds_long(const cJSON *value) {
    json_each (child, value)
        if (holds_long(child))
            return true;
    return is_long(value);
}

/* Moves each long string below `value` into an `arg` section. */
static void hoist_long(struct buf *sections, cJSON *value, struct buf *pointer, const char *path,
                       size_t *count) {
    if (is_long(value) && ++*count <= MAX_ARG_SECTIONS) {
        AUTO_JSON cJSON *attributes = json_object("at", json_string(buf_cstr(pointer)));
        add_marker(sections, "\n", "arg", false, attributes);
        add_fence(sections, str_is(buf_str(pointer), "/command") ? ".sh" : path, str_of(value->valuestring));
        *value->valuestring = '\0';
    }
    size_t index = 0, len = pointer->len;
    json_each (child, value) {
        AUTO_BUF(step);
        if (cJSON_IsObject(value))
            buf_add_replacing(&step, str_of(child->string), "~", str_of("~0"));
        else
            buf_addf(&step, "%zu", index++);
        buf_replace(&step, "/", "~1");
        buf_addf(pointer, "/%s", step.data);
        hoist_long(sections, child, pointer, path, count);
        buf_set_len(pointer, len);
    }
}

void writer_call_start(struct buf *out, const cJSON *attributes) {
    AUTO_JSON cJSON *shortened = json_copy(attributes);
    AUTO_BUF(sections);
    AUTO_BUF(pointer);
    hoist_long(&sections, json_get(shortened, "args"), &pointer,
               json_get_string(json_get(attributes, "args"), "path"), &(size_t){0});
    add_marker(out, "\n\n", "tool", false, shortened);
    buf_add(out, buf_str(&sections));
}

void writer_call_end(struct buf *out, const cJSON *args, struct str result, struct str diff,
                     const cJSON *attributes) {
    if (holds_long(args))
        add_marker(out, "\n", "result", false, NULL);
    add_fence(out, json_get(attributes, "seen") && !diff.len ? json_get_string(args, "path") : NULL, result);
    if (diff.len) {
        add_marker(out, "\n", "diff", false, NULL);
        add_fence(out, ".diff", str_without_end(diff, "\n"));
    }
    add_marker(out, "\n", "tool", true, attributes);
}

/* Writes the first `len` held bytes. */
static void prose_emit(struct prose *prose, size_t len, struct buf *out) {
    struct str text = str_upto(buf_str(&prose->held), len);
    if (!len)
        return;
    if (!prose->started) {
        buf_adds(out, prose->lead);
        text = str_between(syntax_trim_prose(text).data, str_end(text));
    }
    syntax_escape(out, text, prose->started);
    prose->started = true;
    buf_splice(&prose->held, 0, len, (struct str){0});
}

/* A line can go on like this for ever and still need escaping, so it is not read anew for each such piece. */
static bool is_filler(struct str text) {
    return !str_strip(text, " \t\\#/", "").len;
}

void prose_feed(struct prose *prose, struct str text, struct buf *out) {
    buf_add(&prose->held, text);
    if (!str_trim(text).len || (prose->held.len > LONG_HOLD_BYTES && is_filler(text)))
        return;
    struct str ready = str_trim_end(buf_str(&prose->held)), line = str_last_line(ready);
    bool starts_line = line.len < ready.len || !prose->started;
    if (starts_line && syntax_may_need_escape(line))
        ready.len -= LESSER(ready.len, line.len + 1);
    if (prose->started || str_trim(ready).len)
        prose_emit(prose, ready.len, out);
}

void prose_end(struct prose *prose, struct buf *out) {
    prose_emit(prose, str_trim_end(buf_str(&prose->held)).len, out);
    buf_release(&prose->held);
}
