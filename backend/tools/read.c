#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "files/target.h"
#include "guard/scrub.h"
#include "store/asset.h"
#include "store/audit.h"

enum {
    LONG_LINE_BYTES = 4000, /* no person wrote such a line */
    KEPT_LINE_BYTES = 500,
    SNIFFED_BYTES = 8000 /* as in git: a NUL this early makes a file binary */
};

struct page {
    size_t room;               /* in bytes */
    size_t first, last, total; /* line numbers */
    size_t first_cut;          /* the first line that is not whole; or 0 */
};

/* N of `log:N`; otherwise 0. */
static int64_t log_record(const struct call *call) {
    struct str path = str_of(json_get_string(call->args, "path"));
    return str_skip(&path, "log:") && strspn(path.data, "0123456789") == path.len
               ? strtoll(path.data, NULL, 10)
               : 0;
}

/* Ends `page` where the text or the room does. */
static void add_lines(struct buf *out, const struct guard *guard, struct str text, struct page *page) {
    struct str rest = text, line;
    size_t number = 0, used = 0;
    while (number + 1 < page->first && str_next(&rest, '\n', &line))
        number++;
    bool alone = page->last == page->first;
    size_t most = alone ? page->room : LESSER(LONG_LINE_BYTES, page->room);
    struct str run = str_upto(rest, 0); /* what is due to be added, since the last cut */
    for (; number < page->last && str_next(&rest, '\n', &line); number++) {
        bool cut = line.len > most;
        struct str shown =
            cut ? utf8_head(line, alone ? most : KEPT_LINE_BYTES) : str_between(line.data, rest.data);
        AUTO_BUF(note);
        if (cut && alone)
            buf_addf(&note, "\n[Line %zu is cut at %zu KB. Use bash for the rest of it.]", number + 1,
                     most >> 10);
        else if (cut)
            buf_addf(&note, "[… %zu more bytes; offset=%zu limit=1 shows the line]\n", line.len - shown.len,
                     number + 1);
        if (used && used + shown.len + note.len > page->room)
            break;
        used += shown.len + note.len;
        run.len += shown.len;
        if (cut) {
            scrub_add_part(out, guard, text, run);
            buf_add(out, buf_str(&note));
            run = str_upto(rest, 0);
            page->first_cut = page->first_cut ? page->first_cut : number + 1;
        }
    }
    scrub_add_part(out, guard, text, run);
    page->last = number;
}

/* False if it failed the call. */
static bool add_page(struct call *call, struct str text, struct page *page) {
    str_skip(&text, UTF8_BOM);
    int64_t offset = json_get_int(call->args, "offset"), limit = json_get_int(call->args, "limit");
    *page = (struct page){workspace_room(call->workspace, MAX_RESULT_BYTES), .total = str_count_lines(text)};
    page->first = (size_t)GREATER(offset < 0 ? (int64_t)page->total + offset + 1 : offset, 1);
    page->last = page->first - 1 + (size_t)(limit > 0 ? LESSER(limit, MAX_RESULT_LINES) : MAX_RESULT_LINES);
    if (page->first > GREATER(page->total, 1))
        return call_fail(call, "offset=%zu is past the end: there are %zu lines.", page->first, page->total);
    add_lines(&call->result, &call->workspace->guard, text, page);
    call->cut = page->first_cut || (page->last < page->total && !json_get(call->args, "limit"));
    if (!page->total)
        buf_adds(&call->result, "[Empty]");
    if (page->last < page->total)
        buf_addf(&call->result, "\n[Lines %zu-%zu of %zu. Continue with offset=%zu.]", page->first,
                 page->last, page->total, page->last + 1);
    return true;
}

static void read_log(struct call *call, int64_t number) {
    struct error err = {0};
    AUTO_JSON cJSON *record = audit_read(call->workspace->store.audit_path, number, &err);
    const char *text = json_get_string(record, "text");
    if (text)
        add_page(call, str_of(text), &(struct page){0});
    else
        call_fail(call, "%s", record ? "That log record holds no text." : err.message);
}

static void read_folder(struct call *call) {
    AUTO_BUF(listing);
    file_each (entry, call->action.target)
        buf_addf(&listing, "%s%s\n", entry.name, file_is_folder(entry.path) ? "/" : "");
    add_page(call, buf_str(&listing), &(struct page){0});
}

static void read_text(struct call *call, struct str text) {
    struct page page;
    if (!add_page(call, text, &page))
        return;
    struct token version = seen_version(call, text);
    if (page.first_cut > page.first)
        seen_record(call, &version, page.first, page.first_cut - 1);
    else if (!page.first_cut)
        seen_record(call, &version, page.first, page.last == page.total ? SEEN_ALL : page.last);
}

static void read_file(struct call *call) {
    AUTO(content_release) struct content content = {0};
    if (!target_load(call, &content, true))
        return;
    struct str bytes = buf_str(&content.text);
    if (asset_image_type(bytes))
        call_add_image(call, target_name(call), bytes);
    else if (str_count(str_upto(bytes, SNIFFED_BYTES), '\0'))
        call_fail(call, "%s is binary (%zu bytes). Look at it with bash: file, strings, xxd.",
                  target_name(call), bytes.len);
    else
        read_text(call, bytes);
}

static bool read_describe(struct call *call, struct error *err) {
    if (!log_record(call))
        return call_describe_path(call, EFFECT_READ, err);
    call->action.effect = EFFECT_NONE;
    call->action.target = xstrdup(json_get_string(call->args, "path"));
    return true;
}

static void read_start(struct call *call) {
    if (log_record(call))
        read_log(call, log_record(call));
    else if (!file_is_folder(call->action.target))
        read_file(call);
    else if (target_check_path(call))
        read_folder(call);
}

const struct tool tool_read = {
    .name = "read", .concurrent = true, .describe = read_describe, .start = read_start};
