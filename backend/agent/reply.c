#include "agent/reply.h"

#include "base/utf8.h"
#include "io/timer.h"
#include "store/asset.h"

#include <ctype.h>

enum {
    SEAM_BYTES = 4,        /* enough of a continuation to tell how it starts */
    SURE_REPEAT_BYTES = 16 /* a reply that stops this far into repeating the prefill has added nothing */
};

static void flush(void *ctx) {
    struct reply *reply = ctx;
    timer_stop(&reply->flush);
    transcript_append(reply->transcript, buf_str(&reply->out));
    reply->written += reply->out.len;
    buf_clear(&reply->out);
}

static void flush_soon(struct reply *reply) {
    if (!reply->flush && reply->out.len)
        timer_set(&reply->flush, 0, flush, reply);
}

/* Positions count back from the end, because a title may be added at the top meanwhile. */
static void splice_own(struct reply *reply, size_t at, size_t len, struct str text) {
    if (len && at >= reply->written) {
        buf_splice(&reply->out, at - reply->written, len, text);
        return;
    }
    flush(reply);
    transcript_splice(reply->transcript, reply->transcript->text.len - reply->written + at, len, text);
    reply->written = reply->written - len + text.len;
}

static void start_prose(struct reply *reply, const char *lead) {
    prose_end(&reply->prose, &reply->out);
    reply->prose = (struct prose){.lead = lead};
}

static void start_over(struct reply *reply) {
    buf_release(&reply->prose.held);
    buf_clear(&reply->text);
    buf_clear(&reply->thought);
    reply->thinking = false;
    reply->joining = reply->prefill.len > 0;
    reply->prose = (struct prose){.lead = "\n\n", .started = reply->joining};
}

void reply_begin(struct reply *reply, struct transcript *transcript, struct str prefill, bool exact) {
    AUTO_BUF(storage);
    *reply = (struct reply){.transcript = transcript, .exact = exact};
    buf_add(&reply->prefill, syntax_unescape(prefill, &storage));
    start_over(reply);
}

/* `# @us` and `er` would make a heading, so such a line is written again together with what follows it. */
static void reopen_last_line(struct reply *reply) {
    struct buf *text = &reply->transcript->text;
    struct str line = str_last_line(buf_str(text));
    AUTO_BUF(storage);
    if (!syntax_may_need_escape(line))
        return;
    buf_add(&reply->taken_back, line);
    transcript_splice(reply->transcript, text->len - line.len, line.len, (struct str){0});
    reply->prose = (struct prose){.lead = ""};
    prose_feed(&reply->prose, syntax_unescape(buf_str(&reply->taken_back), &storage), &reply->out);
}

/* Also the letters of two bytes, whose scripts put spaces between words. */
static bool starts_with_letter(struct str text) {
    unsigned char first = text.len ? (unsigned char)*text.data : 0;
    return isalnum(first) || (first >= 0xC3 && first <= 0xDF);
}

static bool starts_block(struct str text) {
    static const char *const marks[] = {"- ", "* ", "1. ", "# ", "## ", "### ", "> ", "| ", "```"};
    for (size_t i = 0; i < COUNT(marks); i++)
        if (str_starts(text, marks[i]))
            return true;
    return false;
}

/* A fresh message never starts with white space, so what belongs between `line` and `text` is a guess. */
static const char *seam(struct str line, struct str text) {
    if (isspace((unsigned char)*text.data))
        return "";
    if (syntax_fence(line).len)
        return "\n";
    char last = str_end(line)[-1];
    if (strchr(".:!?", last) && starts_block(text))
        return "\n\n";
    bool in_code = str_count(line, '`') % 2;
    struct str last_letter = utf8_tail(line, (unsigned char)last < 0x80 ? 1 : 2);
    bool word_ends = starts_with_letter(last_letter) || strchr(".,:;!?)`", last);
    return !in_code && word_ends && (starts_with_letter(text) || *text.data == '`') ? " " : "";
}

/* Writes the first text of a continuation, once it is clear how it starts, and whether the model began by
 * repeating the prefill. */
static void join(struct reply *reply, bool last_chance) {
    struct str prefill = str_trim(buf_str(&reply->prefill)), text = buf_str(&reply->text),
               start = str_trim_start(text);
    bool repeating = str_equal(start, str_upto(prefill, start.len));
    if (last_chance ? repeating && start.len >= SURE_REPEAT_BYTES : repeating || start.len < SEAM_BYTES)
        return;
    bool repeated = str_equal(str_upto(start, prefill.len), prefill);
    if (repeated)
        text = str_from(start, prefill.len);
    if (!str_trim(text).len)
        return;
    reply->joining = false;
    struct str line = str_last_line(buf_str(&reply->transcript->text));
    const char *between = reply->exact || repeated ? "" : seam(line, text);
    if (str_ends(line, " "))
        str_skip(&text, " ");
    reopen_last_line(reply);
    prose_feed(&reply->prose, str_of(between), &reply->out);
    prose_feed(&reply->prose, text, &reply->out);
}

void reply_text(struct reply *reply, struct str text) {
    buf_add(&reply->text, text);
    if (!reply->joining)
        prose_feed(&reply->prose, text, &reply->out);
    else if (str_trim(text).len)
        join(reply, false);
    flush_soon(reply);
}

static void open_thinking(struct reply *reply) {
    if (reply->thinking)
        return;
    start_prose(reply, "\n");
    buf_adds(&reply->out, "\n\n");
    reply->thinking = true;
    reply->thinking_at = reply->written + reply->out.len;
    writer_marker(&reply->out, "thinking", false, NULL);
}

/* Thinking that leads a continuation is not kept: its region would cut the sentence in two. */
void reply_thinking(struct reply *reply, struct str text) {
    if (reply->joining)
        return;
    buf_add(&reply->thought, text);
    if (!reply->thinking && !str_trim(text).len)
        return;
    open_thinking(reply);
    prose_feed(&reply->prose, text, &reply->out);
    flush_soon(reply);
}

static void name_signature(struct reply *reply, const cJSON *opaque) {
    struct token ref = asset_put_opaque(opaque, buf_str(&reply->thought), NULL);
    if (!*ref.text)
        return;
    AUTO_JSON cJSON *attributes = json_object("ref", json_string(ref.text));
    AUTO_BUF(bare);
    AUTO_BUF(named);
    writer_marker(&bare, "thinking", false, NULL);
    writer_marker(&named, "thinking", false, attributes);
    splice_own(reply, reply->thinking_at, bare.len, buf_str(&named));
}

void reply_thinking_end(struct reply *reply, const cJSON *opaque) {
    if (!reply->joining && (reply->thinking || opaque)) {
        open_thinking(reply);
        start_prose(reply, "\n\n");
        buf_addc(&reply->out, '\n');
        writer_marker(&reply->out, "thinking", true, NULL);
        if (opaque)
            name_signature(reply, opaque);
        flush_soon(reply);
    }
    reply->thinking = false;
    buf_clear(&reply->thought);
}

void reply_retract(struct reply *reply) {
    buf_clear(&reply->out);
    if (reply->written || reply->taken_back.len)
        splice_own(reply, 0, reply->written, buf_str(&reply->taken_back));
    reply->written = 0;
    buf_clear(&reply->taken_back);
    start_over(reply);
}

void reply_end(struct reply *reply) {
    if (reply->joining)
        join(reply, true);
    reply_thinking_end(reply, NULL);
    prose_end(&reply->prose, &reply->out);
    flush(reply);
    buf_release(&reply->out);
    buf_release(&reply->thought);
    buf_release(&reply->prefill);
    buf_release(&reply->taken_back);
}
