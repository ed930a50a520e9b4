#include "edits/move.h"

#include "base/data.h"
#include "base/path.h"
#include "base/utf8.h"
#include "changes/hunks.h"
#include "changes/preview.h"
#include "changes/repository.h"
#include "document/writer.h"
#include "session/branches.h"
#include "shell/shell.h"

enum {
    MAX_NAMED = 3
};

static void aim_files(struct move *move, const struct strings *wanted, bool thorough) {
    struct session *session = move->task->session;
    struct strays strays;
    strays_find(&strays, session, wanted, thorough);
    move->restore.back = strays.back;
    move->restore.forward = strays.forward;
    if (strays.lost)
        host_warn(session->workspace.host,
                  "The changes of %zu turn%s are no longer stored, so those files stay as they are",
                  strays.lost, strays.lost == 1 ? "" : "s");
}

bool move_aim_at_branch(struct move *move, const struct node *end) {
    AUTO(branch_path_release) struct branch_path path;
    AUTO_STRINGS(turns);
    branch_path_find(&path, move->task->session);
    const struct node *fork = node_common_ancestor(end, path.draft.parent);
    if (end != path.draft.parent) {
        move->from = path.draft.parent;
        move->to = end;
        move->cut = branch_path_at(&path, fork->depth)->first;
        move->resume = branch_path_repeats_prompt(&path) ? path.draft.end : path.draft.first;
    }
    node_turns(end, NULL, &turns);
    aim_files(move, &turns, true);
    return branches_read(move->task->session, end, fork, &move->entering, &move->task->error);
}

bool move_aim_at_cut(struct move *move, size_t cut) {
    AUTO(branch_path_release) struct branch_path path = {0};
    AUTO_STRINGS(turns);
    if (!branches_leave(move->task->session, cut, &move->task->error))
        return false;
    branch_path_find(&path, move->task->session);
    move->from = path.draft.parent;
    move->cut = cut;
    move->resume = path.draft.end;
    document_turns(path.document, 0, cut, &turns);
    aim_files(move, &turns, false);
    return true;
}

/* Whether the move may go on. */
static bool plan(struct move *move) {
    return restore_plan(&move->restore) && !task_must_end(move->task);
}

/* The user may go on working while the question waits, so the plan is then made again. */
static bool confirm(struct move *move, const char *reason) {
    const char *cwd = move->task->session->workspace.cwd;
    struct plan_counts counts = preview_count(&move->restore.plan);
    bool only_conflicts = move->asking == MOVE_UNLESS_CLEAN;
    if (move->asking == MOVE_UNASKED || (only_conflicts && !counts.conflicts))
        return true;
    if (move->asking == MOVE_OFFERED && !counts.changed)
        return false;
    AUTO_BUF(subject);
    AUTO_BUF(diff);
    buf_addf(&subject, "%zu file%s to put back", counts.changed, counts.changed == 1 ? "" : "s");
    if (counts.left)
        buf_addf(&subject, ", %zu to leave alone", counts.left);
    preview_list(&diff, &move->restore.plan, cwd);
    preview_diffs(&diff, &move->restore.plan, cwd);
    enum consent consent =
        task_ask(move->task, json_object("tool", json_string("rewind"), "subject", json_take_text(&subject),
                                         "verb", json_string(only_conflicts ? "Go on" : "Rewind"), "reason",
                                         json_string(reason), "diff", json_take_text(&diff), "files",
                                         preview_choices(&move->restore.plan, cwd)));
    if (consent != CONSENT_GIVEN && !(consent == CONSENT_UNAVAILABLE && only_conflicts))
        return false;
    restore_choose(&move->restore, move->task->approval.answer);
    return plan(move);
}

/* A rejection of the turns that go no longer stands if its hunk is back, however the user did that. */
static void check_rejections(const struct restore *leaving) {
    AUTO_STRINGS(rejections);
    rejections_find(&leaving->back, &rejections);
    vec_each (id, &rejections) {
        AUTO(restore_release)
        struct restore undo = {leaving->host, .guard = leaving->guard, .plan = {.lenient = true}};
        strings_add(&undo.back, *id);
        if (restore_plan(&undo) && undo.plan.files.len)
            checkpoint_set_rewound(*id, !plan_changes(undo.plan.files.items));
    }
}

static bool apply(struct move *move) {
    struct session *session = move->task->session;
    struct workspace *workspace = &session->workspace;
    AUTO_BUF(list);
    if (!restore_apply(&move->restore, workspace->store.folder, buf_str(&move->messages)))
        return false;
    preview_list(&list, &move->restore.plan, workspace->cwd);
    workspace_log(
        workspace, "rewind",
        json_object("checkpoint", json_string(move->restore.id.text), "files", json_take_text(&list)), NULL);
    session_replace_blocks(session, move->cut, move->resume, buf_str(&move->entering));
    /* A model that the user chose stays, unless the two branches differ in theirs. */
    const char *model = move->to ? json_get_string(move->to->record, "model") : NULL;
    if (model && !streq(model, json_get_string(move->from->record, "model")))
        transcript_set(&session->transcript, "model", model);
    return true;
}

bool move_make(struct move *move, enum move_asking asking, const char *reason) {
    move->asking = asking;
    move->restore.plan.with_bulk = true;
    move->restore.host = move->task->session->workspace.host;
    move->restore.guard = &move->task->session->workspace.guard;
    check_rejections(&move->restore);
    if (plan(move) && confirm(move, reason) && apply(move))
        return true;
    if (asking != MOVE_OFFERED && move->restore.error.kind)
        task_failf(move->task, ERROR_FAILED, "nothing was changed: %s", move->restore.error.message);
    else if (asking != MOVE_OFFERED)
        task_halt(move->task, STATUS_CANCELLED, NULL);
    return false;
}

static void mark(const struct strings *turns, bool rewound, cJSON *ledger) {
    vec_each (turn, turns) {
        checkpoint_set_rewound(*turn, rewound);
        if (json_at(ledger, "turns", *turn))
            json_at(ledger, "turns", *turn)->type = cJSON_False;
    }
}

/* A branch has no message yet in which to tell the model of the files that did not follow. */
void move_mark_turns(const struct move *move, cJSON *ledger) {
    AUTO_BUF(names);
    mark(&move->restore.back, true, ledger);
    mark(&move->restore.forward, false, ledger);
    preview_names(&names, &move->restore.plan, move->task->session->workspace.cwd, false);
    if (move->from)
        json_set(ledger, "stale", json_string(names.data));
}

void move_record(const struct move *move, cJSON *more) {
    const struct workspace *workspace = &move->task->session->workspace;
    AUTO_JSON cJSON *ledger = ledger_load(workspace->store.folder);
    struct error err = {0};
    more = more ? more : cJSON_CreateObject();
    json_set_all(more, "id", json_string(move->restore.id.text), "back", json_strings(&move->restore.back),
                 "forward", json_strings(&move->restore.forward), "from",
                 move->from ? json_string(move->from->id.text) : NULL);
    move_mark_turns(move, ledger);
    ledger_save(workspace->store.folder, ledger, &err);
    if (!ledger_set_rewind(workspace->store.folder, more, &err) || err.kind)
        host_notice(workspace->host, "warn", err.message);
}

static bool write_note(struct session *session, const char *names) {
    const struct document *document = &session_parse(session)->document;
    const struct block *last = NULL;
    AUTO_BUF(region);
    for (size_t i = document->blocks.len; names && !last && i-- > 0;)
        last = block_is(&document->blocks.items[i], ROLE_USER, BLOCK_HEADING) ? &document->blocks.items[i]
                                                                              : NULL;
    if (!last)
        return false;
    AUTO_FREE char *note = xformat("%.*s%s", STR_ARGS(str_trim(str_of(data_get("prompts/stale.md")))), names);
    writer_region(&region, "note", NULL, str_of(note));
    session_replace(session, str_from(last->source, SIZE_MAX), buf_str(&region));
    return true;
}

static bool note_files(const struct move *move, bool all) {
    AUTO_BUF(names);
    preview_names(&names, &move->restore.plan, move->task->session->workspace.cwd, all);
    return write_note(move->task->session, names.data);
}

bool move_write_note(const struct move *move) {
    return note_files(move, false);
}

static size_t add_names(struct buf *out, const struct move *move, bool changed) {
    size_t count = 0;
    bool git = false;
    vec_each (file, &move->restore.plan.files) {
        if (!plan_mentions(file) || changed == (file->obstacle || file->gap))
            continue;
        git |= repository_part(file->path) != NULL;
        if (!repository_part(file->path) && ++count <= MAX_NAMED) {
            buf_adds(out, count > 1 ? ", " : "");
            utf8_add_excerpt(out, str_of(path_relative(file->path, move->task->session->workspace.cwd)),
                             SIZE_MAX);
        }
    }
    if (count > MAX_NAMED)
        buf_addf(out, ", %zu more", count - MAX_NAMED);
    if (git)
        buf_adds(out, count ? ", and git's state" : "git's state");
    return count + git;
}

bool move_name_files(const struct move *move, struct buf *out) {
    AUTO_BUF(left);
    size_t changed = add_names(out, move, true);
    buf_adds(out, changed ? "" : "no file");
    if (add_names(&left, move, false))
        buf_addf(out, ". Left alone: %s", left.data);
    return changed || left.len;
}

/* Jobs run on, and what they change from here on must not count for a turn that is gone. */
static void hand_jobs_to_last_turn(struct session *session) {
    AUTO_STRINGS(turns);
    const char *running = session->workspace.turn_id;
    session_turns(session, &turns);
    if (turns.len)
        session->workspace.turn_id = turns.items[turns.len - 1];
    shell_follow_turn(&session->workspace);
    session->workspace.turn_id = running;
}

void move_report(const struct move *move, const char *verb, const char *ending) {
    struct task *task = move->task;
    struct plan_counts counts = preview_count(&move->restore.plan);
    AUTO_BUF(message);
    if (move->asking == MOVE_UNLESS_CLEAN) { /* there may have been no preview */
        buf_addf(&message, "%s. Changed: ", verb);
        move_name_files(move, &message);
    } else {
        buf_addf(&message, "%s%s: %zu file%s put back", verb, counts.left ? " in part" : "", counts.changed,
                 counts.changed == 1 ? "" : "s");
        if (counts.left)
            buf_addf(&message, ", %zu left alone", counts.left);
    }
    buf_adds(&message, ending);
    task->halted = STATUS_COMPLETED;
    task->is_past_stopping = true;
    preview_list(&task->reply, &move->restore.plan, task->session->workspace.cwd);
    json_set_all(task->details, "left", json_number((double)counts.left), "message",
                 json_take_text(&message));
    hand_jobs_to_last_turn(move->task->session);
}

void move_release(struct move *move) {
    restore_release(&move->restore);
    buf_release(&move->entering);
    buf_release(&move->messages);
}

/* Following the text */

static void tell_of_stale_files(struct session *session) {
    AUTO_JSON cJSON *ledger = ledger_load(session->workspace.store.folder);
    if (write_note(session, json_get_string(ledger, "stale")) && !session->dry) {
        json_set(ledger, "stale", NULL);
        ledger_save(session->workspace.store.folder, ledger, NULL);
    }
}

static void note_as_told(const struct move *move) {
    const struct workspace *workspace = &move->task->session->workspace;
    AUTO_JSON cJSON *ledger = ledger_load(workspace->store.folder);
    vec_each (turn, &move->restore.back)
        json_set(json_get(ledger, "turns"), *turn, json_bool(true));
    vec_each (turn, &move->restore.forward)
        json_set(json_get(ledger, "turns"), *turn, json_bool(true));
    ledger_save(workspace->store.folder, ledger, NULL);
    if (move->restore.error.kind)
        host_warn(workspace->host, "The files cannot follow the conversation: %s",
                  move->restore.error.message);
}

void move_to_match_text(struct task *task) {
    AUTO_MOVE(move, task);
    tell_of_stale_files(task->session);
    if (!task->session->dry)
        aim_files(&move, NULL, true);
    if (!move.restore.back.len && !move.restore.forward.len)
        return;
    AUTO_FREE char *reason =
        xformat("%s If you deny it, the model is told which files differ.",
                move.restore.back.len
                    ? "Turns that changed files are gone from the conversation. Rewind those changes?"
                    : "Turns that were rewound are back in the conversation. Make their changes again?");
    if (move_make(&move, MOVE_OFFERED, reason)) {
        move_record(&move, NULL);
        note_files(&move, false);
    } else if (!task_must_end(task)) {
        note_as_told(&move);
        note_files(&move, true);
    }
}
