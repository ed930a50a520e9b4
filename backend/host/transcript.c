#include "host/transcript.h"

#include "base/utf8.h"
#include "config/frontmatter.h"
#include "host/session_file.h"

static bool has_too_many_parts(struct str text) {
    size_t parts = 0;
    if (text.len / strlen("# @user") < MAX_SESSION_PARTS)
        return false;
    for (struct str line; parts <= MAX_SESSION_PARTS && str_next(&text, '\n', &line);)
        parts += syntax_heading(str_trim_end(line)) != ROLE_NONE ||
                 syntax_marker(str_trim_end(line), &(struct marker){0});
    return parts > MAX_SESSION_PARTS;
}

bool transcript_load(struct transcript *transcript, struct str text, struct error *err) {
    if (text.len > MAX_SESSION_BYTES)
        return error_set(err, ERROR_SETUP,
                         "the session is larger than the limit of %d MB; delete some old turns",
                         MAX_SESSION_BYTES >> 20);
    if (has_too_many_parts(text))
        return error_set(
            err, ERROR_SETUP,
            "the session has more than the limit of %d headings and markers; delete some old turns",
            MAX_SESSION_PARTS);
    transcript->is_parsed = false;
    buf_clear(&transcript->text);
    buf_add(&transcript->text, text);
    return utf8_normalize(&transcript->text, err) ||
           error_set(err, ERROR_SETUP, "cannot read the session: %s", err->message);
}

void transcript_append(struct transcript *transcript, struct str text) {
    struct host *host = transcript->host;
    if (!transcript->text.len)
        text = str_trim_start(text);
    transcript->is_parsed = false;
    buf_add(&transcript->text, text);
    if (host && text.len && host->file)
        session_file_append(host->file, text);
    else if (host && text.len)
        host->ops->append(host, text);
}

void transcript_splice(struct transcript *transcript, size_t offset, size_t len, struct str text) {
    struct str all = buf_str(&transcript->text), before = str_upto(all, offset),
               after = str_from(all, offset + len);
    if (transcript->host) {
        struct str head = str_last_line(before), tail = str_upto(after, strcspn(after.data, "\n"));
        AUTO_BUF(lines);
        buf_add(&lines, head);
        buf_add(&lines, text);
        buf_add(&lines, tail);
        struct host_edit edit = {str_count(before, '\n'), str_count(after, '\n'),
                                 str_between(head.data, str_end(tail)), buf_str(&lines)};
        if (transcript->host->file)
            session_file_replace(transcript->host->file, &edit);
        else
            transcript->host->ops->replace(transcript->host, &edit);
    }
    transcript->is_parsed = false;
    buf_splice(&transcript->text, offset, len, text);
}

void transcript_rewrite_end(struct transcript *transcript, size_t len, struct str text) {
    struct str old = str_from(buf_str(&transcript->text), transcript->text.len - len);
    size_t same = str_common_start(old, text);
    old = str_from(old, same);
    text = str_from(text, same);
    if (!old.len) {
        transcript_append(transcript, text);
        return;
    }
    size_t offset = (size_t)(old.data - transcript->text.data);
    same = str_common_end(old, text);
    transcript_splice(transcript, offset, old.len - same, str_upto(text, text.len - same));
}

void transcript_set(struct transcript *transcript, const char *key, const char *value) {
    struct str all = buf_str(&transcript->text), yaml = frontmatter_split(all).yaml;
    struct str old = frontmatter_find(yaml, key);
    AUTO_BUF(entry);
    buf_adds(&entry, yaml.data ? "" : "---\n");
    frontmatter_write(&entry, key, value);
    if (!old.data) {
        buf_adds(&entry, yaml.data ? "\n" : all.len ? "\n---\n\n" : "\n---");
        old.data = yaml.data ? str_end(yaml) : all.data;
    }
    if (!str_equal(old, buf_str(&entry)))
        transcript_splice(transcript, (size_t)(old.data - all.data), old.len, buf_str(&entry));
}
