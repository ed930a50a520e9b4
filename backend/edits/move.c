#include "edits/move.h"

#include "base/data.h"
#include "base/path.h"
#include "base/utf8.h"
#include "changes/preview.h"
#include "changes/repository.h"
#include "document/writer.h"
#include "session/strays.h"
#include "shell/shell.h"

enum {
    MAX_NAMED = 3
};

static void aim_files(struct move *move, struct session *session, const struct strings *wanted,
                      bool thorough) {
    struct strays strays;
    strays_find(&strays, session, wanted, thorough);
    move->restore.back = strays.back;
    move->restore.forward = strays.forward;
    AUTO_FREE char *warning =
        xformat("The changes of %zu turn%s are no longer stored, so those files stay as they are",
                strays.lost, strays.lost == 1 ? "" : "s");
    if (strays.lost)
        host_notice(session->workspace.host, "warn", warning);
}

bool move_aim_at_branch(struct move *move, struct session *session, const struct node *end,
                        struct error *err) {
    AUTO(branch_path_release) struct branch_path path;
    AUTO(strings_release) struct strings turns = {0};
    branch_path_find(&path, session);
    const struct node *fork = node_common_ancestor(end, path.draft.parent);
    if (end != path.draft.parent) {
        move->from = path.draft.parent;
        move->to = end;
        move->cut = branch_path_at(&path, fork->depth)->first;
        move->resume = branch_path_repeats_prompt(&path) ? path.draft.end : path.draft.first;
    }
    node_turns(end, NULL, &turns);
    aim_files(move, session, &turns, true);
    return branches_read(session, end, fork, &move->entering, err);
}

bool move_aim_at_cut(struct move *move, struct session *session, size_t cut, struct error *err) {
    AUTO(branch_path_release) struct branch_path path = {0};
    AUTO(strings_release) struct strings turns = {0};
    if (!branches_leave(session, cut, err))
        return false;
    branch_path_find(&path, session);
    move->from = path.draft.parent;
    move->cut = cut;
    move->resume = path.draft.end;
    document_turns(path.document, 0, cut, &turns);
    aim_files(move, session, &turns, false);
    return true;
}

/* A model that the user chose stays, unless the two branches differ in theirs. */
static void swap_text(const struct move *move) {
    struct session *session = move->task->session;
    const struct snapshot *now = session_parse(session);
    size_t start = snapshot_end_before(now, move->cut), len = snapshot_end_before(now, move->resume) - start;
    const char *model = move->to ? json_get_string(move->to->record, "model") : NULL;
    if (len || move->entering.len)
        transcript_splice(&session->transcript, start, len, buf_str(&move->entering));
    if (model && !streq(model, json_get_string(move->from->record, "model")))
        transcript_set(&session->transcript, "model", model);
}

static void finish(struct move *move) {
    const struct error *err = &move->restore.error;
    task_wake(move->task);
    if (move->applied || (move->asking == MOVE_OFFERED && !task_must_end(move->task)))
        move->on_done(move);
    else if (err->kind)
        task_failf(move->task, ERROR_FAILED, "nothing was changed: %s", err->message);
    else
        task_halt(move->task, STATUS_CANCELLED, NULL);
}

static void on_applied(void *ctx) {
    struct move *move = ctx;
    struct workspace *workspace = &move->task->session->workspace;
    AUTO_BUF(list);
    move->applied = !move->restore.error.kind;
    preview_list(&list, &move->restore.plan, workspace->cwd);
    if (move->applied) {
        workspace_log(
            workspace, "rewind",
            json_object("checkpoint", json_string(move->restore.id.text), "files", json_str(buf_str(&list))),
            NULL);
        swap_text(move);
    }
    finish(move);
}

static void apply(void *ctx) {
    struct move *move = ctx;
    if (move->restore.error.kind || task_must_end(move->task))
        finish(move);
    else
        restore_apply(&move->restore, move->task->session->workspace.store.folder, buf_str(&move->messages),
                      on_applied, move);
}

/* The user may have gone on working while the question waited, so the plan is made again. */
static void on_answer(void *ctx, enum consent consent, const char *reason) {
    struct move *move = ctx;
    restore_choose(&move->restore, move->task->approval.answer);
    if (consent == CONSENT_GIVEN || (consent == CONSENT_UNAVAILABLE && move->asking == MOVE_UNLESS_CLEAN))
        restore_plan(&move->restore, apply, move);
    else
        finish(move);
}

static void ask(void *ctx) {
    struct move *move = ctx;
    const char *cwd = move->task->session->workspace.cwd;
    struct plan_counts counts = preview_count(&move->restore.plan);
    if (move->restore.error.kind || task_must_end(move->task) ||
        (move->asking == MOVE_OFFERED && !counts.changed)) {
        finish(move);
        return;
    }
    if (move->asking == MOVE_UNLESS_CLEAN && !counts.conflicts) {
        apply(move);
        return;
    }
    AUTO_BUF(subject);
    AUTO_BUF(diff);
    buf_addf(&subject, "%zu file%s to put back", counts.changed, counts.changed == 1 ? "" : "s");
    if (counts.left)
        buf_addf(&subject, ", %zu to leave alone", counts.left);
    preview_list(&diff, &move->restore.plan, cwd);
    preview_diffs(&diff, &move->restore.plan, cwd);
    task_ask(move->task,
             json_object("tool", json_string("rewind"), "subject", json_str(buf_str(&subject)), "verb",
                         json_string(move->asking == MOVE_UNLESS_CLEAN ? "Go on" : "Rewind"), "reason",
                         json_string(move->reason), "diff", json_str(buf_str(&diff)), "files",
                         preview_choices(&move->restore.plan, cwd)),
             on_answer, move);
}

void move_start(struct move *move, struct task *task, enum move_asking asking, const char *reason,
                void (*on_done)(struct move *move)) {
    move->task = task;
    move->asking = asking;
    move->reason = xstrdup(reason);
    move->on_done = on_done;
    move->restore.plan.with_bulk = true;
    move->restore.host = task->session->workspace.host;
    move->restore.guard = &task->session->workspace.guard;
    task_wait(task, NULL, NULL);
    restore_plan(&move->restore, asking == MOVE_UNASKED ? apply : ask, move);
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
    json_set(more, "id", json_string(move->restore.id.text));
    json_set(more, "back", json_strings(&move->restore.back));
    json_set(more, "forward", json_strings(&move->restore.forward));
    json_set(more, "from", move->from ? json_string(move->from->id.text) : NULL);
    json_push(json_get(ledger, "rewinds"), more);
    move_mark_turns(move, ledger);
    if (!ledger_save(workspace->store.folder, ledger, &err))
        host_notice(workspace->host, "warn", err.message);
}

static bool write_note(struct session *session, const char *names) {
    const struct snapshot *now = session_parse(session);
    const struct block *last = NULL;
    AUTO_BUF(region);
    vec_each (block, &now->document.blocks)
        last = block_is(block, ROLE_USER, BLOCK_HEADING) ? block : last;
    if (!last || !names)
        return false;
    AUTO_FREE char *note = xformat("%.*s%s", STR_ARGS(str_trim(str_of(data_get("prompts/stale.md")))), names);
    writer_region(&region, "note", NULL, str_of(note));
    transcript_splice(&session->transcript, snapshot_offset(now, last->source) + last->source.len, 0,
                      buf_str(&region));
    return true;
}

bool move_write_note(const struct move *move) {
    AUTO_BUF(names);
    preview_names(&names, &move->restore.plan, move->task->session->workspace.cwd, !move->applied);
    return write_note(move->task->session, names.data);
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
    AUTO(strings_release) struct strings turns = {0};
    const struct document *document = &session_parse(session)->document;
    const char *running = session->workspace.turn_id;
    document_turns(document, 0, document->blocks.len, &turns);
    if (turns.len)
        session->workspace.turn_id = turns.items[turns.len - 1];
    shell_follow_turn(&session->workspace);
    session->workspace.turn_id = running;
}

void move_report(const struct move *move, const char *verb, const char *ending) {
    struct outcome *outcome = &move->task->outcome;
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
    if (outcome->status == STATUS_CANCELLED) /* it is too late to stop */
        outcome->status = STATUS_COMPLETED;
    preview_list(&outcome->reply, &move->restore.plan, move->task->session->workspace.cwd);
    json_set(outcome->details, "left", json_number((double)counts.left));
    json_set(outcome->details, "message", json_str(buf_str(&message)));
    hand_jobs_to_last_turn(move->task->session);
}

void move_release(struct move *move) {
    restore_release(&move->restore);
    buf_release(&move->entering);
    buf_release(&move->messages);
    free(move->reason);
    *move = (struct move){0};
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
    AUTO_FREE char *warning =
        xformat("The files cannot follow the conversation: %s", move->restore.error.message);
    vec_each (turn, &move->restore.back)
        json_set(json_get(ledger, "turns"), *turn, json_bool(true));
    vec_each (turn, &move->restore.forward)
        json_set(json_get(ledger, "turns"), *turn, json_bool(true));
    ledger_save(workspace->store.folder, ledger, NULL);
    if (move->restore.error.kind)
        host_notice(workspace->host, "warn", warning);
}

static void on_offer_settled(struct move *move) {
    if (move->applied)
        move_record(move, cJSON_CreateObject());
    else
        note_as_told(move);
    move_write_note(move);
    move_release(move);
}

void move_to_match_text(struct move *move, struct task *task) {
    tell_of_stale_files(task->session);
    if (!task->session->dry)
        aim_files(move, task->session, NULL, true);
    AUTO_FREE char *reason =
        xformat("%s If you deny it, the model is told which files differ.",
                move->restore.back.len
                    ? "Turns that changed files are gone from the conversation. Rewind those changes?"
                    : "Turns that were rewound are back in the conversation. Make their changes again?");
    if (move->restore.back.len || move->restore.forward.len)
        move_start(move, task, MOVE_OFFERED, reason, on_offer_settled);
}
