#include "edits/edits.h"
#include "edits/move.h"
#include "session/branches.h"

/* Rewinding */

static bool find_turn(const struct document *document, const char *id, size_t *cut, struct error *err) {
    vec_each (block, &document->blocks) {
        if (block->kind == BLOCK_SUMMARY && json_has_string(json_get(block->attributes, "turns"), id))
            return error_set(err, ERROR_SETUP,
                             "turn %s is part of the summary on line %zu, which can only be "
                             "rewound whole",
                             id, block->line);
        if (block->kind == BLOCK_TURN && streq(json_get_string(block->attributes, "id"), id)) {
            *cut = (size_t)(block - document->blocks.items) -
                   block_is(&block[-1], ROLE_ASSISTANT, BLOCK_HEADING);
            return *cut || error_set(err, ERROR_SETUP, "no message stands before turn %s", id);
        }
    }
    return false;
}

static bool find_cut(const struct snapshot *now, const char *to, size_t block, size_t *cut,
                     struct error *err) {
    const struct document *document = &now->document;
    if (to && (find_turn(document, to, cut, err) || err->kind))
        return !err->kind;
    size_t wanted = to && !to[strspn(to, "0123456789")] ? strtoul(to, NULL, 10) : 0, count = 0;
    size_t heading = snapshot_find_prompt(now, wanted, block, &count);
    *cut = heading == SIZE_MAX ? 0 : snapshot_end_of_prompt(now, heading);
    if (!*cut && to)
        return error_set(err, ERROR_SETUP,
                         "`%.64s` is no turn's id, nor the number of one of the %zu user messages", to,
                         count);
    if (!*cut)
        return error_set(err, ERROR_SETUP, "put the cursor on the message to go back to");
    return *cut < document->blocks.len ||
           error_set(err, ERROR_SETUP, "nothing has happened since that message");
}

/* Adds the turns from `cut` on in which a call says that it changed files. */
static void add_marked_turns(const struct document *document, size_t cut, struct strings *turns) {
    const char *turn = NULL;
    for (size_t i = cut; i < document->blocks.len; i++) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_TURN)
            turn = json_get_string(block->attributes, "id");
        if (turn && block->kind == BLOCK_TOOL && json_get_bool(block->attributes, "checkpoint"))
            strings_add(turns, turn);
    }
}

/* Those that are known to have changed files count even without a checkpoint, so that the plan fails. So do
 * later ones that were deleted by hand. */
static void choose_turns(struct move *move, const struct document *document, size_t cut) {
    AUTO_STRINGS(kept);
    AUTO_STRINGS(dropped);
    AUTO_STRINGS(changed);
    AUTO_JSON cJSON *ledger = ledger_load(move->task->session->workspace.store.folder);
    document_turns(document, 0, cut, &kept);
    document_turns(document, cut, document->blocks.len, &dropped);
    add_marked_turns(document, cut, &changed);
    bool later = false;
    json_each (entry, json_get(ledger, "turns")) {
        later |= strings_has(&dropped, entry->string);
        strings_add(&changed, entry->string);
        if (later && !strings_has(&kept, entry->string) && checkpoint_exists(entry->string))
            strings_add(&dropped, entry->string);
    }
    vec_each (turn, &dropped)
        if ((checkpoint_exists(*turn) || strings_has(&changed, *turn)) && !checkpoint_is_rewound(*turn))
            strings_add_once(&move->restore.back, *turn);
}

static size_t count_messages(const struct document *document, size_t end) {
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += document->blocks.items[i].kind == BLOCK_HEADING;
    return count;
}

/* `block` held the target's line; SIZE_MAX if none did. */
static void go_back(struct move *move, const char *to, size_t block, enum move_asking asking) {
    struct task *task = move->task;
    const struct snapshot *now = session_parse(task->session);
    const struct document *document = &now->document;
    if (!find_cut(now, to, block, &move->cut, &task->error) ||
        !branches_leave(task->session, move->cut, &task->error))
        return;
    choose_turns(move, document, move->cut);
    move->resume = document->blocks.len;
    buf_add(&move->messages, str_from(buf_str(&now->text), snapshot_end_before(now, move->cut)));
    size_t kept = count_messages(document, move->cut),
           dropped = count_messages(document, move->resume) - kept;
    AUTO_FREE char *reason =
        xformat("Go back, and drop %zu later message%s?", dropped, dropped == 1 ? "" : "s");
    if (!move_make(move, asking, reason))
        return;
    move_record(move, json_object("noted", json_flag(move_write_note(move)), "messages",
                                  json_string(move->restore.blob.text), "kept", json_number((double)kept)));
    move_report(move, "Rewound", "");
}

/* Undoing that. `undone` is its entry in the ledger. */

static void drop_turns(struct strings *turns, const cJSON *unwanted) {
    AUTO(strings_release) struct strings all = *turns;
    *turns = (struct strings){0};
    vec_each (turn, &all)
        if (!json_has_string(unwanted, *turn))
            strings_add(turns, *turn);
}

/* Back to the branch that a move left. The move's own checkpoint stands for its turns, since that also has
 * what was forced. */
static bool aim_at_return(struct move *move, const cJSON *undone) {
    struct task *task = move->task;
    const struct node *from = branches_find(task->session, json_get_text(undone, "from"));
    if (!from)
        return task_failf(task, ERROR_FAILED, "the branch to go back to is missing from the session's store");
    if (!branches_record(task->session, false, &task->error) || !move_aim_at_branch(move, from))
        return false;
    drop_turns(&move->restore.back, json_get(undone, "forward"));
    drop_turns(&move->restore.forward, json_get(undone, "back"));
    return true;
}

/* They stay out if the conversation has gone on, or if they are back already. */
static bool bring_back_messages(struct session *session, const cJSON *undone) {
    const char *blob = json_get_string(undone, "messages");
    const struct document *document = &session_parse(session)->document;
    const struct block *blocks = document->blocks.items;
    size_t at = 0, count = document->blocks.len, messages = 0, kept = (size_t)json_get_int(undone, "kept");
    AUTO_BUF(text);
    if (!blob || !checkpoint_load_blob(json_get_string(undone, "id"), blob, &text, NULL))
        return true;
    while (at < count && (messages += blocks[at].kind == BLOCK_HEADING) <= kept)
        at++;
    if (document_unsent(document) > at)
        return false;
    size_t note = at;
    while (note && blocks[note - 1].kind != BLOCK_HEADING)
        note--;
    bool has_note = json_get_bool(undone, "noted") && note < count && blocks[note].kind == BLOCK_NOTE;
    session_replace_blocks(session, at, at, buf_str(&text));
    if (has_note)
        session_replace_blocks(session, note, note + 1, str_of(""));
    return true;
}

static void forget_rewind(const struct move *move, const cJSON *undone) {
    const char *store = move->task->session->workspace.store.folder;
    AUTO_JSON cJSON *ledger = ledger_load(store);
    cJSON *rewinds = json_get(ledger, "rewinds");
    json_each (turn, json_get(undone, "back"))
        checkpoint_set_rewound(cJSON_GetStringValue(turn), false);
    json_each (turn, json_get(undone, "forward"))
        checkpoint_set_rewound(cJSON_GetStringValue(turn), true);
    move_mark_turns(move, ledger);
    cJSON_DeleteItemFromArray(rewinds, cJSON_GetArraySize(rewinds) - 1);
    ledger_save(store, ledger, &move->task->error);
}

static void undo(struct move *move, enum move_asking asking) {
    struct session *session = move->task->session;
    AUTO_JSON cJSON *ledger = ledger_load(session->workspace.store.folder);
    const cJSON *rewinds = json_get(ledger, "rewinds"),
                *undone = cJSON_GetArrayItem(rewinds, cJSON_GetArraySize(rewinds) - 1);
    if (!json_get_string(undone, "id"))
        task_failf(move->task, ERROR_SETUP, "this session has no rewind to undo");
    if (task_must_end(move->task) || (json_get(undone, "from") && !aim_at_return(move, undone)))
        return;
    strings_add(&move->restore.back, json_get_string(undone, "id"));
    move->restore.undoing = true;
    if (!move_make(move, asking, "Undo the last rewind?"))
        return;
    forget_rewind(move, undone);
    move_report(move, "Undone",
                bring_back_messages(session, undone) ? "" : "; the messages are as they were");
}

void rewind_run(struct task *task, struct rewind_target target) {
    size_t block = session_block_at(task->session, target.line);
    enum move_asking asking = target.unasked ? MOVE_UNASKED : MOVE_PREVIEWED;
    AUTO_MOVE(move, task);
    move.restore.plan.force = target.force;
    if (!task_open(task, false))
        return;
    if (target.undo)
        undo(&move, asking);
    else
        go_back(&move, target.to, block, asking);
}
