#include "provider/think_tags.h"

#include "provider/decoder.h"

static const char *const opening_tags[] = {"<think>", "<mm:think>", NULL};
static const char *const closing_tags[] = {"</think>", "</mm:think>", NULL};

/* The length of the tag that `text` starts with; 0 if none; -1 if it is too short to tell. */
static int tag_len(struct str text, const char *const *tags) {
    for (; *tags; tags++) {
        if (str_starts(text, *tags))
            return (int)strlen(*tags);
        if (str_equal(text, str_upto(str_of(*tags), text.len)))
            return -1;
    }
    return 0;
}

static struct str pending(const struct think_tags *tags) {
    return str_from(buf_str(&tags->text), tags->passed);
}

static void pass(struct think_tags *tags, struct decoder *d, size_t len) {
    (tags->stage == TAGS_INSIDE ? decoder_thinking : decoder_text)(d, str_upto(pending(tags), len));
    tags->passed += len;
}

static void look_for_opening(struct think_tags *tags) {
    struct str text = str_trim_start(pending(tags));
    int len = tag_len(text, opening_tags);
    if (len > 0)
        tags->passed = tags->text.len - str_trim_start(str_from(text, (size_t)len)).len;
    if (len >= 0)
        tags->stage = len ? TAGS_INSIDE : TAGS_UNOPENED;
}

/* An answer may well be about these tags. It then quotes them, or has named the opening one. */
static bool is_only_mentioned(struct str before) {
    return str_ends(before, "`") || str_ends(before, "\"") || str_ends(before, "'") ||
           str_ends(before, " ") || str_find(before, str_of("think>")) || str_count(before, '`') % 2;
}

static void close_thinking(struct think_tags *tags, struct decoder *d, size_t at, size_t len) {
    if (tags->stage == TAGS_UNOPENED) {
        buf_clear(&d->text);
        if (tags->passed && d->events.on_retry)
            d->events.on_retry(d->ctx, "what looked like the answer was the model's thinking");
        tags->passed = 0;
        tags->stage = TAGS_INSIDE;
    }
    pass(tags, d, at - tags->passed);
    decoder_end_thinking(d, NULL);
    tags->passed += len;
    tags->stage = TAGS_PAST;
}

static void look_for_closing(struct think_tags *tags, struct decoder *d) {
    struct str rest = pending(tags);
    for (const char *at; (at = memchr(rest.data, '<', rest.len)); rest = str_from(rest, 1)) {
        rest = str_between(at, str_end(rest));
        struct str before = str_between(tags->text.data, at);
        int len = tag_len(rest, closing_tags);
        if (len < 0) {
            pass(tags, d, before.len - tags->passed);
            return;
        }
        if (len > 0) {
            if (tags->stage == TAGS_INSIDE || !is_only_mentioned(before))
                close_thinking(tags, d, before.len, (size_t)len);
            tags->stage = TAGS_PAST;
            break;
        }
    }
    pass(tags, d, pending(tags).len);
}

void think_tags_feed(struct decoder *d, struct str content) {
    struct think_tags *tags = &d->tags;
    if (tags->stage == TAGS_PAST) {
        decoder_text(d, content);
        return;
    }
    buf_add(&tags->text, content);
    if (tags->stage == TAGS_AT_START && str_trim(content).len)
        look_for_opening(tags);
    if (tags->stage != TAGS_AT_START)
        look_for_closing(tags, d);
}

void think_tags_flush(struct decoder *d) {
    pass(&d->tags, d, pending(&d->tags).len);
    d->tags.stage = TAGS_PAST;
}

struct str think_tags_strip(struct str answer) {
    for (size_t i = 0; opening_tags[i]; i++) {
        const char *end = str_find(answer, str_of(closing_tags[i]));
        if (end && str_starts(str_trim(answer), opening_tags[i]))
            return str_between(end + strlen(closing_tags[i]), str_end(answer));
    }
    return answer;
}
