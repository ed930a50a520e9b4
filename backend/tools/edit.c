/* `edit` and `write`: a new content is worked out and shown first, and exactly that is saved. */
#include "base/diff.h"
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "files/companions.h"
#include "files/replace.h"
#include "files/target.h"
#include "guard/provenance.h"
#include "guard/scrub.h"
#include "guard/secrets.h"
#include "lsp/impact.h"

enum {
    MAX_DIFF_BYTES = 64 << 10,
    MAX_AMENDMENT_BYTES = 16 << 10,
    MAX_NAMED_HUNKS = 8
};

struct change {
    struct content before;
    struct buf after;
    struct buf amendment;         /* what the user made of the proposal, as a diff */
    struct buf blast, companions; /* a line each, or empty */
    struct diff diff;
    bool seen; /* once it is saved, the model knows all of `after` */
    struct lsp_client lsp;
};

static bool describe(struct call *call, struct error *err) {
    return call_describe_path(call, EFFECT_WRITE, err);
}

static void show_change(struct call *call, const struct change *change) {
    json_set_all(call->attributes, "added", json_number((double)change->diff.added), "removed",
                 json_number((double)change->diff.removed));
    buf_clear(&call->diff);
    call->before = call->after = (struct str){0};
    if (!change->diff.hunks.len)
        return;
    AUTO_BUF(name);
    utf8_add_excerpt(&name, str_of(target_name(call)), SIZE_MAX);
    buf_addf(&call->diff, "%s%s--- %s\n+++ %s\n", buf_cstr(&change->blast), buf_cstr(&change->companions),
             change->before.exists ? name.data : "/dev/null", name.data);
    diff_write(&call->diff, &change->diff, MAX_DIFF_BYTES);
    utf8_repair(&call->diff);
    call->before = buf_str(&change->before.text);
    call->after = buf_str(&change->after);
}

/* Gives each placeholder in `after` its value, from the file itself or from one that the model has read. */
static bool restore_secrets(struct call *call, struct change *change) {
    const struct guard *guard = &call->workspace->guard;
    struct buf *after = &change->after;
    AUTO_STRINGS(sources);
    strings_add(&sources, buf_cstr(&change->before.text));
    size_t line = scrub_undo(guard, &sources, after);
    vec_each (path, line ? &call->workspace->scrubbed : &(struct strings){0}) {
        AUTO_BUF(text);
        if (path_within(*path, guard->root) && policy_may_read(guard, *path) &&
            !secrets_is_path(guard, *path) && file_read_resolved(*path, MAX_TARGET_BYTES, &text, NULL))
            strings_take(&sources, buf_detach(&text));
    }
    if (sources.len > 1)
        line = scrub_undo(guard, &sources, after);
    return !line || call_fail(call,
                              "%s is unchanged: on line %zu, " PLACEHOLDER_MEANS
                              ". It is put back only beside the text that it had in a project file that you "
                              "have read. Leave that text as it is, or ask the user to fill it in.",
                              target_name(call), line);
}

/* How many bytes belong to characters of UTF-8 that are not ASCII. */
static size_t count_wide_bytes(struct str text) {
    size_t count = 0;
    for (size_t len; text.len; text = str_from(text, len + 1)) {
        len = utf8_text_len(text);
        for (size_t i = 0; i < len; i++)
            count += (text.data[i] & 0x80) != 0;
    }
    return count;
}

/* Ends `plan`, once `after` is known. */
static void propose(struct call *call, struct change *change) {
    struct str before = buf_str(&change->before.text), after = buf_str(&change->after);
    if (utf8_text_len(before) < before.len && count_wide_bytes(after) > count_wide_bytes(before)) {
        call_fail(call,
                  "%s is not UTF-8, and its encoding is unknown, so only ASCII can be added. For other "
                  "characters use a command that writes in the file's encoding.",
                  target_name(call));
        return;
    }
    diff_compute(&change->diff, before, after);
    /* What a language server says about a file is as telling as a read. */
    if (change->diff.hunks.len && policy_may_read(&call->workspace->guard, call->action.target))
        lsp_find(&change->lsp, call);
    if (change->lsp.served && before.len)
        impact_add_blast(&change->blast, &change->lsp, &change->diff, after);
    if (change->before.exists)
        companions_describe(&change->companions, call);
    show_change(call, change);
}

/* Puts the user's or a formatter's `text` in the place of the model's, and leaves it empty. */
static void use_other_text(struct call *call, struct change *change, struct buf *text) {
    change->seen = false;
    buf_move(&change->after, text);
    diff_release(&change->diff);
    diff_compute(&change->diff, buf_str(&change->before.text), buf_str(&change->after));
    show_change(call, change);
}

/* As the file now is, so that the model can cite them without reading it again. */
static void add_line_numbers(struct buf *out, const struct diff *diff) {
    for (size_t i = 0; i < LESSER(diff->hunks.len, MAX_NAMED_HUNKS); i++) {
        const struct diff_side *side = &diff->hunks.items[i].new;
        buf_addf(out, "%s%zu", i ? ", " : " at line ", side->row + 1);
        if (side->rows > 1)
            buf_addf(out, "-%zu", side->row + side->rows);
    }
    buf_adds(out, diff->hunks.len > MAX_NAMED_HUNKS ? ", …" : "");
}

static void add_summary(struct call *call, const struct change *change, bool unsaved, bool formatted) {
    struct buf *result = &call->result;
    buf_addf(result, "%s %s (+%zu -%zu)", change->before.exists ? "Changed" : "Created", target_name(call),
             change->diff.added, change->diff.removed);
    if (streq(call->tool->name, "edit"))
        add_line_numbers(result, &change->diff);
    buf_addc(result, '\n');
    if (change->amendment.len)
        buf_addf(result, "The user amended your text before it was saved:\n%s", change->amendment.data);
    if (unsaved)
        buf_adds(result,
                 "The user has unsaved changes to it, so this is in their buffer, still unsaved. Commands "
                 "and search see the old file until they save.\n");
    buf_add(result, buf_str(&change->blast));
    if (change->companions.len && !call_was_told(call, str_trim(buf_str(&change->companions))))
        buf_add(result, buf_str(&change->companions));
    if (formatted)
        buf_adds(result, "The user's formatter then changed it, so read it before you quote it.\n");
    if (call->advice)
        buf_addf(result, "The user allowed this. Next time: %s\n", call->advice);
    buf_set_len(result, result->len - 1);
}

static bool mostly_crlf(struct str text) {
    size_t crlf = 0, all = str_count(text, '\n');
    for (const char *at; (at = str_find(text, str_of("\r\n"))); crlf++)
        text = str_between(at + 2, str_end(text));
    return crlf > all - crlf;
}

/* Adds `text` with the byte order mark and the line endings of `old`, unless it has its own. */
static void add_in_style(struct buf *out, struct str text, struct str old) {
    if (str_starts(old, UTF8_BOM) && !str_starts(text, UTF8_BOM))
        buf_adds(out, UTF8_BOM);
    if (mostly_crlf(old) && !str_find(text, str_of("\r\n")))
        buf_add_replacing(out, text, "\n", str_of("\r\n"));
    else
        buf_add(out, text);
}

static void amend(struct call *call, struct str text) {
    struct change *change = call->state;
    AUTO_BUF(amended);
    AUTO(diff_release) struct diff diff;
    add_in_style(&amended, text, buf_str(&change->after));
    diff_compute(&diff, buf_str(&change->after), buf_str(&amended));
    if (policy_may_read(&call->workspace->guard, call->action.target))
        diff_write(&change->amendment, &diff, MAX_AMENDMENT_BYTES);
    else
        buf_adds(&change->amendment, "(not shown)\n");
    use_other_text(call, change, &amended);
}

/* Whether the user's formatter would change the saved text, into `formatted`. The editor only says so: we
 * save it, so that it is part of the change. */
static bool ask_formatter(struct call *call, struct str saved, struct buf *formatted) {
    if (call->workspace->isolated || utf8_text_len(saved) < saved.len)
        return false;
    const cJSON *answer =
        call_ask(call, "buffer/format", json_object("path", json_string(call->action.target)), 0);
    struct str text = str_of(json_get_string(answer, "text"));
    if (!str_trim(text).len)
        return false;
    add_in_style(formatted, text, saved);
    return !str_equal(buf_str(formatted), saved);
}

static void save(struct call *call) {
    struct change *change = call->state;
    const struct guard *guard = &call->workspace->guard;
    const char *path = call->action.target;
    /* It has a secret's name, but holds only what the model or a command wrote. */
    bool own =
        places_is_secret_name(path_name(path)) && (!change->before.exists || !secrets_is_path(guard, path));
    struct live_file file = {0}, again = {0};
    if (!target_save(call, &change->before, buf_str(&change->after), &file)) {
        call_fail(call, "%s", file.error.message);
        return;
    }
    if (own && !file.unsaved)
        provenance_note_made(guard->root, path);
    /* The change stands even if its formatted text cannot be saved, as when the user has typed meanwhile. */
    AUTO_BUF(text);
    struct content saved = {true, change->after, change->before.encoding};
    bool formatted = !file.unsaved && ask_formatter(call, buf_str(&saved.text), &text) &&
                     target_save(call, &saved, buf_str(&text), &again);
    bool unsaved = formatted ? again.unsaved : file.unsaved;
    if (formatted)
        use_other_text(call, change, &text);
    if (change->seen) {
        struct token version = seen_version(call, buf_str(&change->after));
        seen_record(call, &version, 1, SEEN_ALL);
    }
    add_summary(call, change, unsaved, formatted);
    if (change->lsp.served)
        impact_add_errors(&change->lsp, change->before.exists ? &change->before.text : NULL,
                          buf_str(&change->after), !unsaved);
}

static void release(struct call *call) {
    AUTO_FREE struct change *change = call->state;
    if (!change)
        return;
    lsp_release(&change->lsp);
    diff_release(&change->diff);
    content_release(&change->before);
    buf_release(&change->after);
    buf_release(&change->amendment);
    buf_release(&change->blast);
    buf_release(&change->companions);
}

static void plan_edit(struct call *call) {
    struct change *change = call->state = NEW(struct change, .seen = false);
    if (!target_load(call, &change->before, true))
        return;
    const cJSON *edits = json_get(call->args, "edits");
    struct str before = buf_str(&change->before.text);
    AUTO_FREE char *quoted = json_print(edits);
    AUTO_BUF(problem);
    AUTO_BUF(shown);
    bool as_shown = strstr(quoted, PLACEHOLDER) && call_saw_placeholder(call);
    if (as_shown) {
        buf_add(&shown, before);
        scrub(&call->workspace->guard, &shown);
    }
    if (!replace_apply(&change->after, as_shown ? buf_str(&shown) : before, edits, MAX_TARGET_BYTES,
                       &call->workspace->guard, &problem)) {
        call_fail(call, "%s is unchanged: %s", target_name(call), problem.data);
    } else if (!as_shown || restore_secrets(call, change)) {
        struct token version = seen_version(call, before);
        change->seen = seen_lines(call, &version) == SEEN_ALL;
        propose(call, change);
    }
}

static bool may_overwrite(struct call *call, struct str old, struct str text) {
    struct token version = seen_version(call, old);
    size_t seen = old.len ? seen_lines(call, &version) : SEEN_ALL;
    if (!seen)
        return call_fail(call,
                         "%s exists, and you have not read it as it now is. Read it first, or use edit.",
                         target_name(call));
    if (seen != SEEN_ALL)
        return call_fail(call, "You have seen only part of %s. Read on from offset=%zu, or use edit.",
                         target_name(call), seen + 1);
    return utf8_text_len(old) == old.len || !str_find(text, str_of(UTF8_REPLACEMENT)) ||
           call_fail(call,
                     "%s is not UTF-8: the bytes shown as " UTF8_REPLACEMENT " would be lost. Use edit.",
                     target_name(call));
}

static void plan_write(struct call *call) {
    struct change *change = call->state = NEW(struct change, .seen = true);
    struct str text = str_of(json_get_string(call->args, "content"));
    if (!target_load(call, &change->before, false) ||
        !may_overwrite(call, buf_str(&change->before.text), text))
        return;
    add_in_style(&change->after, text, buf_str(&change->before.text));
    if (!str_find(text, str_of(PLACEHOLDER)) || !call_saw_placeholder(call) || restore_secrets(call, change))
        propose(call, change);
}

const struct tool tool_edit = {.name = "edit",
                               .describe = describe,
                               .plan = plan_edit,
                               .amend = amend,
                               .start = save,
                               .release = release};
const struct tool tool_write = {.name = "write",
                                .describe = describe,
                                .plan = plan_write,
                                .amend = amend,
                                .start = save,
                                .release = release};
