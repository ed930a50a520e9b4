/* Writes what the user's message mentions, and where the user is, below that message. */
#include "agent/mention.h"
#include "agent/prepare.h"
#include "base/path.h"
#include "base/utf8.h"
#include "document/writer.h"
#include "guard/scrub.h"
#include "guard/secrets.h"

#include <ctype.h>

enum {
    MAX_ATTACHMENTS = 100
};

struct attaching {
    struct task *task;
    mentions wanted;
    struct buf text; /* the attachments so far */
};

static bool same_label(const cJSON *a, const cJSON *b) {
    return streq(json_get_string(a, "path"), json_get_string(b, "path")) &&
           streq(json_get_text(a, "lines"), json_get_text(b, "lines"));
}

/* Takes `mention`. One is let past the limit, to show that it was reached. */
static void want(struct attaching *a, struct mention mention) {
    const struct document *document = &a->task->session->snapshot.document;
    bool is_new = a->wanted.len <= MAX_ATTACHMENTS;
    vec_each (other, &a->wanted)
        is_new &= !same_label(other->label, mention.label);
    for (size_t i = document_unsent(document); is_new && i < document->blocks.len; i++)
        is_new = !same_label(document->blocks.items[i].attributes, mention.label);
    if (is_new)
        vec_push(&a->wanted, mention);
    else
        mention_release(&mention);
}

static void leave_out(const struct attaching *a, const cJSON *label, const char *why) {
    if (!task_must_end(a->task))
        host_warn(a->task->session->workspace.host, "%s is not attached. %s", json_get_string(label, "path"),
                  why);
}

/* For what the user has not named: not even the full mode tells of a secret. */
static bool may_tell_of(const struct guard *guard, const char *path) {
    return policy_may_read(guard, path) && !secrets_is_path(guard, path);
}

/* `name` is as git writes it after "--- ": perhaps quoted with octal escapes, and perhaps under a prefix. */
static bool may_show_changes(const struct guard *guard, struct str name) {
    AUTO_BUF(plain);
    name = str_trim(name);
    if (str_skip(&name, "\"") && name.len)
        name.len--;
    for (size_t i = 0; i < name.len; i++) {
        const char *c = name.data + i;
        bool octal = *c == '\\' && i + 3 < name.len && isdigit((unsigned char)c[1]);
        buf_addc(&plain, (char)(octal ? (c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0') : *c));
        i += octal ? 3 : 0;
    }
    const char *slash = strchr(buf_cstr(&plain), '/');
    AUTO_FREE char *whole = path_resolve(guard->root, buf_cstr(&plain));
    AUTO_FREE char *path = path_resolve(guard->root, slash ? slash + 1 : buf_cstr(&plain));
    return str_is(name, "/dev/null") || (may_tell_of(guard, whole) && may_tell_of(guard, path));
}

/* The sandbox hides a secret file, but not what git has kept of it. Lines that follow a cut are of no known
 * file. */
static void drop_secret_hunks(struct buf *diff, const struct guard *guard) {
    AUTO_BUF(kept);
    bool in_header = false, hidden = false;
    for (struct str rest = buf_str(diff), line; str_next(&rest, '\n', &line);) {
        if (str_starts(line, "diff --")) {
            in_header = true;
            hidden = false;
        } else if (in_header && (str_starts(line, "--- ") || str_starts(line, "+++ "))) {
            hidden |= !may_show_changes(guard, str_from(line, strlen("--- ")));
        } else if (in_header && str_starts(line, "@@")) {
            in_header = false;
            buf_adds(&kept, hidden ? "[Left out, as you may not read this file.]\n" : "");
        }
        if (in_header || !hidden || str_starts(line, CUT_MARK))
            buf_addf(&kept, "%.*s\n", STR_ARGS(line));
        if (str_starts(line, CUT_MARK)) {
            in_header = false;
            hidden = true;
        }
    }
    buf_move(diff, &kept);
}

/* Only in a message that is new and has no such note, and only if the last note says something else. */
static void add_cursor(struct buf *out, const struct session *session) {
    const struct document *document = &session->snapshot.document;
    const struct guard *guard = &session->workspace.guard;
    const char *name = json_get_string(session->editor, "path");
    AUTO_FREE char *path = name ? path_resolve(guard->cwd, name) : NULL;
    size_t unsent = document_unsent(document), after_note = document->blocks.len;
    if (!path || !may_tell_of(guard, path) || unsent == after_note ||
        document->blocks.items[unsent].role == ROLE_ASSISTANT)
        return;
    while (after_note && document->blocks.items[after_note - 1].kind != BLOCK_CURSOR)
        after_note--;
    AUTO_FREE char *at =
        xformat("%s:%lld", path_relative(path, guard->cwd), (long long)json_get_int(session->editor, "line"));
    if (after_note && (after_note > unsent ||
                       streq(json_get_string(document->blocks.items[after_note - 1].attributes, "at"), at)))
        return;
    AUTO_JSON cJSON *attributes = json_object("at", json_string(at));
    buf_adds(out, "\n\n");
    writer_marker(out, "cursor", false, attributes);
}

/* At the end of the user's message, which a prefill may follow. */
void prepare_attach(struct session *session, struct str text) {
    const struct snapshot *now = session_parse(session);
    const struct block *last = document_last(&now->document), *block = last;
    while (block > now->document.blocks.items && block->role != ROLE_USER)
        block--;
    if (block == last)
        transcript_append(&session->transcript, text);
    else
        session_replace(session, str_from(block->source, SIZE_MAX), text);
}

static void fetch(struct attaching *a, struct mention mention) {
    struct workspace *workspace = &a->task->session->workspace;
    AUTO_OUTCOME(outcome);
    dispatch_run_own(workspace, mention.tool, "attachment", json_copy(mention.args), &outcome);
    task_heed(a->task, &outcome);
    if (outcome.failed) {
        leave_out(a, mention.label, buf_cstr(&outcome.result));
    } else if (json_get(outcome.attributes, "image")) {
        json_set(mention.label, "ref", json_copy(json_get(outcome.attributes, "image")));
        buf_adds(&a->text, "\n\n");
        writer_marker(&a->text, "image", false, mention.label);
    } else {
        if (streq(json_get_string(mention.label, "path"), "@diff"))
            drop_secret_hunks(&outcome.result, &workspace->guard);
        json_set(mention.label, "seen", json_copy(json_get(outcome.attributes, "seen")));
        writer_file(&a->text, mention.label, buf_str(&outcome.result));
    }
}

/* Entries that are whole files are read in their turn. Returns how many the guard keeps back. */
static size_t take_entries(struct attaching *a, const cJSON *entries, struct buf *text) {
    const struct guard *guard = &a->task->session->workspace.guard;
    size_t withheld = 0;
    json_each (entry, entries) {
        const char *name = json_get_string(entry, "path"), *line = json_get_string(entry, "text");
        AUTO_FREE char *path = name ? path_resolve(guard->cwd, name) : NULL;
        if (guard->original) /* the editor knows only the project */
            path = original_move_path(path, guard->original->root, guard->root);
        if (path && !line)
            want(a, mention_of_file(a->task->session, path, NULL));
        else if (path && !may_tell_of(guard, path))
            withheld++;
        else
            buf_addf(text, "%s%s%s\n", path ? path_relative(path, guard->cwd) : "", path ? ":" : "",
                     str_of(line).data);
    }
    return withheld;
}

static void ask_editor(struct attaching *a, struct mention mention) {
    const struct workspace *workspace = &a->task->session->workspace;
    const cJSON *answer = host_await(workspace->host, "mention/list", json_copy(mention.args));
    const cJSON *entries = json_get(answer, "entries");
    AUTO_BUF(text);
    size_t withheld = take_entries(a, entries, &text), room = workspace_room(workspace, MAX_RESULT_BYTES);
    scrub(&workspace->guard, &text);
    if (text.len > room) { /* a list starts with what matters, and a terminal ends with it */
        bool is_list = cJSON_GetArraySize(entries) > 1;
        size_t kept = (is_list ? utf8_head : utf8_tail)(buf_str(&text), room).len;
        buf_splice(&text, is_list ? kept : 0, text.len - kept, str_of("[…]\n"));
    }
    if (withheld)
        buf_addf(&text, "[%zu left out, in files that you may not read.]\n", withheld);
    if (text.len)
        writer_file(&a->text, mention.label, str_trim_end(buf_str(&text)));
    else if (!json_first(entries))
        leave_out(a, mention.label,
                  answer ? "The editor has nothing for it." : "It works only in the editor.");
}

void prepare_attachments(struct task *task) {
    struct session *session = task->session;
    struct attaching a = {.task = task};
    AUTO(document_release) struct document missing = {0};
    mentions found = {0};
    mentions_find(session, &session_parse(session)->document, &found, &missing);
    vec_each (mention, &found)
        want(&a, *mention);
    vec_release(&found);
    if (missing.problems.len)
        host_notice(session->workspace.host, "warn", missing.problems.items[0].message);
    for (size_t i = 0; i < a.wanted.len && a.wanted.len <= MAX_ATTACHMENTS && !task_must_end(task); i++)
        (a.wanted.items[i].tool ? fetch : ask_editor)(&a, a.wanted.items[i]);
    if (a.wanted.len > MAX_ATTACHMENTS)
        task_failf(task, ERROR_SETUP, "the message refers to more than the limit of %d files",
                   MAX_ATTACHMENTS);
    if (!task_must_end(task))
        add_cursor(&a.text, session);
    if (a.text.len)
        prepare_attach(session, buf_str(&a.text));
    vec_each (mention, &a.wanted)
        mention_release(mention);
    vec_release(&a.wanted);
    buf_release(&a.text);
}
