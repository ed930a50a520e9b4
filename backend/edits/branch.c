#include "edits/branch.h"

#include "base/path.h"
#include "base/utf8.h"
#include "changes/repository.h"
#include "session/branches.h"

/* Branching before a send */

/* The first block to go; 0 if the send does not branch. */
static size_t find_edited_prompt(struct session *session) {
    AUTO(branch_path_release) struct branch_path path = {0};
    const struct document *document = &session_parse(session)->document;
    if (!document->blocks.len || document_last(document)->role != ROLE_ASSISTANT)
        return 0;
    branches_catch_up(session);
    branch_path_find(&path, session);
    const struct passage *edited = branch_path_edited_prompt(&path);
    if (!edited && !session->dry &&
        branch_path_ends_as_answered(&path)) /* the send continues the last reply */
        branches_hide(session, path.draft.parent);
    return edited ? edited->answer : 0;
}

bool branch_find_cut(const struct snapshot *now, struct branch_point point, size_t *cut, struct error *err) {
    const struct document *document = &now->document;
    size_t count, heading = snapshot_find_prompt(now, point.number, point.block, &count);
    if (heading == SIZE_MAX && point.number)
        return error_set(err, ERROR_SETUP, "there is no message %zu: the session has %zu user messages",
                         point.number, count);
    if (heading == SIZE_MAX)
        return error_set(err, ERROR_SETUP, "put the cursor on the message to send again");
    size_t end = snapshot_end_of_prompt(now, heading);
    *cut = point.prompt ? heading : end;
    return end == document->blocks.len || document->blocks.items[end].kind != BLOCK_SUMMARY ||
           error_set(err, ERROR_SETUP, "line %zu is a summary, which cannot be sent again",
                     document->blocks.items[end].line);
}

void branch_off(struct task *task, struct branch_point point) {
    struct session *session = task->session;
    const struct snapshot *now = session_parse(session);
    size_t count = now->document.blocks.len,
           cut = point.given || point.prompt ? 0 : find_edited_prompt(session);
    AUTO_MOVE(move, task);
    AUTO_BUF(notice);
    if (point.given ? !branch_find_cut(now, point, &cut, &task->error) || cut == count : !cut)
        return;
    if (session->dry) {
        session_replace_blocks(session, cut, count, str_of(""));
    } else if (move_aim_at_cut(&move, cut) &&
               move_make(&move, MOVE_UNLESS_CLEAN,
                         "Some files cannot go back to that prompt. Branch all the same?")) {
        move_record(&move, NULL);
        buf_adds(&notice, "A new branch. Put back: ");
        if (move_name_files(&move, &notice))
            host_notice(session->workspace.host, "info", notice.data);
        host_tell(session->workspace.host, "branches", branches_state(session));
    }
}

/* Choosing a branch */

static const struct passage *nearest_choice(const struct branch_path *path, size_t block) {
    size_t at = 0, count;
    while (at < path->passages.len && branch_path_at(path, at)->end <= block)
        at++;
    for (size_t distance = 0; distance <= path->passages.len; distance++) {
        if (distance <= at && passage_rank(branch_path_at(path, at - distance), &count) && count > 1)
            return branch_path_at(path, at - distance);
        if (at + distance <= path->passages.len &&
            passage_rank(branch_path_at(path, at + distance), &count) && count > 1)
            return branch_path_at(path, at + distance);
    }
    return NULL;
}

static struct node *neighbour(const struct passage *passage, int step) {
    nodes choices = {0};
    long at = step > 0 ? -1 : 0; /* from the draft, which stands between the last and the first */
    vec_each (other, &passage->parent->children) {
        at = *other == passage->node ? (long)choices.len : at;
        if (*other == passage->node || node_is_shown(*other))
            vec_push(&choices, *other);
    }
    long count = (long)choices.len;
    struct node *chosen = count ? choices.items[((at + step) % count + count) % count] : passage->parent;
    vec_release(&choices);
    return chosen;
}

static struct node *find_branch(struct session *session, const char *id, struct error *err) {
    struct node *node = *id ? branches_find(session, id) : NULL;
    if (!node)
        error_set(err, ERROR_SETUP, "this session has no branch `%.64s`; see nvim-agent branch list", id);
    return node;
}

/* Opens the task, and returns the end of the target; or NULL. */
static const struct node *open_at(struct task *task, struct branch_target target) {
    struct session *session = task->session;
    AUTO(branch_path_release) struct branch_path path = {0};
    size_t block = session_block_at(session, target.line);
    if (target.line > str_count_lines(buf_str(&session->transcript.text)))
        block = SIZE_MAX;
    else if (block == SIZE_MAX)
        block = 0;
    if (!task_open(task, false) || !branches_record(session, false, &task->error))
        return NULL;
    if (target.id)
        return find_branch(session, target.id, &task->error);
    branch_path_find(&path, session);
    if (!target.step)
        return path.draft.parent;
    const struct passage *choice = nearest_choice(&path, block);
    if (!choice)
        task_failf(task, ERROR_SETUP,
                   "no prompt has another answer yet: edit one and send, or use :AgentRetry");
    return choice ? node_latest_end(neighbour(choice, target.step)) : NULL;
}

void branch_switch(struct task *task, struct branch_target target) {
    const struct node *end = open_at(task, target);
    AUTO_MOVE(move, task);
    if (!end || !move_aim_at_branch(&move, end) ||
        !move_make(&move, MOVE_UNLESS_CLEAN, "Some files cannot follow. Go there all the same?"))
        return;
    const struct document *document = &session_parse(task->session)->document;
    bool has_text = move.entering.len && move.cut < document->blocks.len;
    move_record(&move, NULL);
    if (has_text)
        json_set(task->details, "prompt_line", json_number((double)document->blocks.items[move.cut].line));
    move_report(&move, has_text ? "Switched" : "The files follow the text", "");
}

/* Comparing */

/* Works out the files of the branch that ends in `end`. */
static bool plan_side(struct restore *side, struct task *task, const struct node *end) {
    struct workspace *workspace = &task->session->workspace;
    AUTO_STRINGS(turns);
    struct strays strays;
    node_turns(end, NULL, &turns);
    strays_find(&strays, task->session, &turns, true);
    *side = (struct restore){workspace->host, strays.back, strays.forward, .guard = &workspace->guard,
                             .plan = {.lenient = true}};
    return restore_plan(side) || task_fail(task, &side->error);
}

/* What was said on the way from `ancestor`, without the calls. */
static cJSON *dialogue(struct session *session, const struct node *end, const struct node *ancestor,
                       struct error *err) {
    AUTO(document_release) struct document document;
    AUTO_BUF(text);
    AUTO_BUF(said);
    branches_read(session, end, ancestor, &text, err);
    document_parse(&document, buf_str(&text));
    vec_each (block, &document.blocks)
        if (block->kind == BLOCK_HEADING || block->kind == BLOCK_PROSE)
            buf_addf(&said, "%s%.*s\n", said.len ? "\n" : "", STR_ARGS(block->source));
    return json_str(buf_str(&said));
}

/* NULL if there is no such file. What is not text is described. */
static cJSON *content(const struct version *version) {
    if (!version->mode || S_ISDIR(version->mode))
        return NULL;
    AUTO_BUF(text);
    if (version_is_text(version))
        utf8_add_repaired(&text, buf_str(&version->bytes));
    else
        buf_addf(&text, "(%zu bytes, SHA-256 %s…)\n", version->bytes.len,
                 hash_hex(buf_str(&version->bytes), 12).text);
    return json_str(buf_str(&text));
}

/* Each plan has the files that its side would change, by path. The others are as they are now. */
static cJSON *differing_files(const struct plan *old, const struct plan *new, const char *cwd) {
    cJSON *files = cJSON_CreateArray();
    for (size_t i = 0, j = 0; i < old->files.len || j < new->files.len;) {
        int order = i == old->files.len   ? 1
                    : j == new->files.len ? -1
                                          : strcmp(old->files.items[i].path, new->files.items[j].path);
        const struct plan_file *left = order <= 0 ? &old->files.items[i++] : &new->files.items[j];
        const struct plan_file *right = order >= 0 ? &new->files.items[j++] : left;
        AUTO_JSON cJSON *before = content(order <= 0 ? &left->goal : &left->now);
        AUTO_JSON cJSON *after = content(order >= 0 ? &right->goal : &right->now);
        if ((before || after) && !repository_part(left->path) && !cJSON_Compare(before, after, true))
            json_push(files, json_object("path", json_string(path_relative(left->path, cwd)), "old",
                                         json_copy(before), "new", json_copy(after)));
    }
    return files;
}

static cJSON *side_of(const struct node *end) {
    return json_object("id", json_string(end->id.text), "prompt", json_copy(json_get(end->record, "prompt")),
                       "model", json_copy(json_get(end->record, "model")));
}

void branch_diff(struct task *task, struct branch_target target, const char *other) {
    struct session *session = task->session;
    const struct node *old = open_at(task, target);
    AUTO(branch_path_release) struct branch_path path = {0};
    AUTO(restore_release) struct restore before = {0}, after = {0};
    if (!old)
        return;
    branch_path_find(&path, session);
    const struct node *new = other ? find_branch(session, other, &task->error) : path.draft.parent;
    if (!new || !plan_side(&before, task, old) || !plan_side(&after, task, new))
        return;
    const struct node *fork = node_common_ancestor(old, new);
    json_set_all(task->details, "old", side_of(old), "new", side_of(new), "replies",
                 json_object("old", dialogue(session, old, fork, &task->error), "new",
                             dialogue(session, new, fork, &task->error)),
                 "files", differing_files(&before.plan, &after.plan, session->workspace.cwd));
}

/* Listing */

/* NULL if it has none, or several. */
static const struct node *only_child(const struct node *node, size_t *count) {
    const struct node *found = NULL;
    *count = 0;
    vec_each (child, &node->children)
        if (node_is_shown(*child) && ++*count)
            found = *child;
    return *count == 1 ? found : NULL;
}

struct listing {
    char *root, *cwd;
    cJSON *rows;
};

/* Puts the files and the cost in place of each row's `turns`. It reads a few files a turn, on a worker. */
static void add_effects(void *ctx) {
    const struct listing *listing = ctx;
    json_each (row, listing->rows) {
        AUTO_STRINGS(turns);
        AUTO_STRINGS(paths);
        cJSON *files = cJSON_CreateArray();
        double cost = 0;
        bool priced = false;
        json_each (turn, json_get(row, "turns")) {
            AUTO_JSON cJSON *usage = store_get_turn(turn->valuestring);
            strings_add(&turns, turn->valuestring);
            cost += json_get_number(usage, "cost");
            priced |= json_get(usage, "cost") != NULL;
        }
        checkpoint_changed_paths(&turns, listing->root, &paths);
        vec_each (path, &paths)
            json_push(files, json_string(path_relative(*path, listing->cwd)));
        json_set_all(row, "turns", NULL, "files", files, "cost", priced ? json_number(cost) : NULL);
    }
}

static void add_rows(cJSON *rows, const struct node *fork, const struct node *here, size_t depth) {
    vec_each (first, &fork->children) {
        if (!node_is_shown(*first))
            continue;
        AUTO_STRINGS(turns);
        cJSON *prompts = cJSON_CreateArray();
        const struct node *last = *first;
        size_t choices = 0;
        json_push(prompts, json_copy(json_get(last->record, "prompt")));
        for (const struct node *next; (next = only_child(last, &choices)); last = next)
            json_push(prompts, json_copy(json_get(next->record, "prompt")));
        cJSON *row = side_of(last);
        node_turns(last, fork, &turns);
        json_set_all(row, "current", json_bool(last == here), "on_path",
                     json_bool(node_common_ancestor(*first, here) == *first), "end", json_bool(!choices),
                     "depth", json_number((double)depth), "prompts", prompts, "reply",
                     json_copy(json_get(last->record, "reply")), "check",
                     json_copy(json_get(last->record, "check")));
        json_set(row, "turns", json_strings(&turns));
        json_push(rows, row);
        add_rows(rows, last, here, depth + 1);
    }
}

cJSON *branch_list(struct session *session) {
    AUTO_FREE char *root = xstrdup(session->workspace.guard.root), *cwd = xstrdup(session->workspace.cwd);
    struct listing listing = {root, cwd, cJSON_CreateArray()};
    if (!session->task || !session->task->lock.path) /* else it records them at its end */
        branches_record(session, false, NULL);
    const struct node *here = branches_last_known(session);
    add_rows(listing.rows, branches_find(session, ""), here, 0);
    fiber_work(add_effects, &listing);
    return listing.rows;
}

bool branch_show(struct session *session, const char *id, struct buf *text, struct error *err) {
    const struct node *end = find_branch(session, id, err), *fork = end ? end->parent : NULL;
    while (fork && fork->parent && only_child(fork, &(size_t){0}))
        fork = fork->parent;
    return end && branches_read(session, end, fork, text, err);
}
