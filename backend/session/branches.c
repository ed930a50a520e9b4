#include "session/branches.h"

#include "base/file.h"
#include "base/utf8.h"
#include "changes/checkpoint.h"
#include "guard/scrub.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ID_DIGITS = 10,
    EXCERPT_BYTES = 120
};

/* A text's path */

/* What tells a passage from its alternatives; empty for one that no model has answered. */
static struct str key_of(const struct document *document, const struct passage *passage) {
    for (size_t i = passage->end; i-- > passage->first;) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_TURN)
            return str_of(json_get_string(block->attributes, "id"));
        if (block->kind == BLOCK_SUMMARY)
            return str_first_line(block->source);
    }
    return str_of("");
}

static struct passage passage_from(const struct snapshot *now, size_t first) {
    const struct block *blocks = now->document.blocks.items;
    size_t count = now->document.blocks.len, answer = first;
    bool summary = false;
    while (!summary && answer < count && blocks[answer].role != ROLE_ASSISTANT)
        summary = blocks[answer++].kind == BLOCK_SUMMARY;
    size_t end = answer;
    while (!summary && end < count && blocks[end].role != ROLE_USER)
        end++;
    const char *start = now->text.data + snapshot_end_before(now, first);
    return (struct passage){first, answer, end,
                            .text = str_between(start, now->text.data + snapshot_end_before(now, end))};
}

static void find_path(struct branch_path *path, struct branches *tree, const struct snapshot *now) {
    const struct document *document = &now->document;
    struct node *parent = &tree->root;
    struct token id = {0};
    size_t first = 0;
    *path = (struct branch_path){.document = document};
    while (first < document->blocks.len && document->blocks.items[first].role == ROLE_SYSTEM)
        first++;
    for (;;) {
        struct passage passage = passage_from(now, first);
        struct str key = key_of(document, &passage);
        AUTO_FREE char *name = xformat("%s %.*s", id.text, STR_ARGS(key));
        passage.id = id = hash_hex(str_of(name), ID_DIGITS);
        passage.parent = parent;
        if (passage.end == document->blocks.len && !key.len) {
            path->draft = passage;
            return;
        }
        passage.node = parent = map_get(&tree->by_id, id.text);
        vec_push(&path->passages, passage);
        first = passage.end;
    }
}

void branch_path_find(struct branch_path *path, struct session *session) {
    find_path(path, branches_of(session), session_parse(session));
}

const struct node *branches_last_known(struct session *session) {
    AUTO(branch_path_release) struct branch_path path;
    find_path(&path, branches_of(session), &session->snapshot);
    const struct node *last = &session->branches->root;
    vec_each (passage, &path.passages)
        last = passage->node ? passage->node : last;
    return last;
}

void branch_path_release(struct branch_path *path) {
    vec_release(&path->passages);
}

const struct passage *branch_path_at(const struct branch_path *path, size_t index) {
    return index < path->passages.len ? &path->passages.items[index] : &path->draft;
}

static struct token digest(uint64_t hash) {
    struct token token;
    snprintf(token.text, sizeof token.text, "%" PRIx64, hash);
    return token;
}

/* Of the user's own words: we add notes, and may take them away again. */
static struct token question_of(const struct branch_path *path, const struct passage *passage) {
    uint64_t hash = 0;
    for (size_t i = passage->first; i < passage->answer; i++)
        if (block_is(&path->document->blocks.items[i], ROLE_USER, BLOCK_PROSE))
            hash = map_hash(hash, str_trim(path->document->blocks.items[i].body));
    return digest(hash);
}

/* Adds a digest of each attachment of the prompt. One that was cleared could have been any. */
static void add_attached(struct buf *out, const struct branch_path *path, const struct passage *passage) {
    for (size_t i = passage->first; i < passage->answer; i++) {
        const struct block *block = &path->document->blocks.items[i];
        if (block->kind != BLOCK_FILE && block->kind != BLOCK_IMAGE)
            continue;
        uint64_t name = map_hash(
            0, str_of(json_get_string(block->attributes, block->kind == BLOCK_FILE ? "path" : "ref")));
        if (str_starts(block->body, CLEARED_OUTPUT) || str_is(block->body, CLEARED_IMAGE))
            buf_adds(out, "????????");
        else
            buf_addf(out, "%08" PRIx32, (uint32_t)map_hash(name, block->body));
    }
}

static bool has_same_attachments(const struct node *node, const struct branch_path *path,
                                 const struct passage *passage) {
    struct str asked = str_of(json_get_string(node->record, "attached"));
    AUTO_BUF(now);
    add_attached(&now, path, passage);
    for (size_t i = 0; i < LESSER(now.len, asked.len); i++)
        if (now.data[i] != asked.data[i] && now.data[i] != '?' && asked.data[i] != '?')
            return false;
    return now.len == asked.len;
}

static struct str reply_of(const struct branch_path *path, const struct passage *passage) {
    const char *end = str_end(passage->text);
    if (passage->answer == passage->end)
        return str_between(end, end);
    return str_between(str_end(str_trim_end(str_between(
                           passage->text.data, path->document->blocks.items[passage->answer].source.data))),
                       end);
}

static bool differs(const struct node *node, const char *key, struct token now) {
    return !streq(json_get_string(node->record, key), now.text);
}

static bool has_new_prompt(const struct branch_path *path, const struct passage *passage) {
    return passage->node && passage->answer < passage->end &&
           (differs(passage->node, "question", question_of(path, passage)) ||
            !has_same_attachments(passage->node, path, passage));
}

bool branch_path_ends_as_answered(const struct branch_path *path) {
    const struct passage *last = vec_last(&path->passages);
    return last && last->node && last->answer < last->end && !path->draft.text.len &&
           !differs(last->node, "answer", digest(map_hash(0, str_trim(reply_of(path, last)))));
}

const struct passage *branch_path_edited_prompt(const struct branch_path *path) {
    if (branch_path_ends_as_answered(path))
        vec_each (passage, &path->passages)
            if (has_new_prompt(path, passage) && !streq(question_of(path, passage).text, digest(0).text))
                return passage; /* one that was emptied asks nothing */
    return NULL;
}

/* Whether the passage's prompt, as it stands, has an answer at that place in the tree. New words may have
 * brought attachments of their own when they were sent. */
static bool was_asked(const struct branch_path *path, const struct passage *passage) {
    struct token question = question_of(path, passage);
    bool has_new_words = passage->node && differs(passage->node, "question", question);
    for (size_t i = 0; passage->parent && i < passage->parent->children.len; i++) {
        const struct node *other = passage->parent->children.items[i];
        if (!differs(other, "question", question) &&
            (has_new_words || has_same_attachments(other, path, passage)))
            return true;
    }
    return false;
}

bool branch_path_repeats_prompt(const struct branch_path *path) {
    return path->draft.answer == path->draft.end && was_asked(path, &path->draft);
}

size_t passage_rank(const struct passage *passage, size_t *count) {
    size_t rank = 0;
    *count = 0;
    for (size_t i = 0; passage->parent && i < passage->parent->children.len; i++) {
        const struct node *other = passage->parent->children.items[i];
        *count += other == passage->node || node_is_shown(other);
        rank = other == passage->node ? *count : rank;
    }
    return rank ? rank : ++*count;
}

/* Recording a path in the tree */

static void describe(cJSON *record, const struct branch_path *path, const struct passage *passage,
                     bool asked) {
    AUTO_STRINGS(turns);
    AUTO_BUF(prompt);
    AUTO_BUF(reply);
    struct str last_words = {0};
    document_turns(path->document, passage->first, passage->end, &turns);
    json_set(record, "turns", json_strings(&turns));
    for (size_t i = passage->first; i < passage->end; i++) {
        const struct block *block = &path->document->blocks.items[i];
        if (block->kind == BLOCK_SUMMARY)
            buf_adds(&prompt, "(summary)");
        else if (block_is(block, ROLE_USER, BLOCK_PROSE) && !prompt.len)
            utf8_add_excerpt(&prompt, block->body, EXCERPT_BYTES);
        else if (block_is(block, ROLE_ASSISTANT, BLOCK_PROSE))
            last_words = block->body;
        else if (block->kind == BLOCK_VERIFY)
            json_set(record, "check",
                     json_string(json_get_bool(block->attributes, "failed")    ? "failed"
                                 : json_get_bool(block->attributes, "altered") ? "altered"
                                                                               : "passed"));
    }
    utf8_add_excerpt(&reply, last_words, EXCERPT_BYTES);
    json_set(record, "reply", json_str(buf_str(&reply)));
    if (!asked)
        return;
    AUTO_BUF(attached);
    add_attached(&attached, path, passage);
    json_set_all(record, "prompt", json_take_text(&prompt), "question",
                 json_string(question_of(path, passage).text), "attached", json_string(attached.data));
}

enum prompt_version {
    PROMPT_EDITED, /* as it stands, though it may not be what was answered */
    PROMPT_SENT,   /* as it stands, which from now on counts as answered */
    PROMPT_ASKED,  /* as it was answered */
};

static void add_passage(struct additions *more, const struct branch_path *path, size_t index,
                        enum prompt_version version, bool hidden) {
    const struct passage *passage = branch_path_at(path, index);
    const struct node *node = passage->node;
    bool edited = has_new_prompt(path, passage), asked = !edited || version == PROMPT_SENT;
    if (!asked && was_asked(path, passage)) /* the edit has become a branch of its own */
        version = PROMPT_ASKED;
    if (node && !differs(node, "whole", digest(map_hash(0, passage->text))) &&
        !(edited && version != PROMPT_EDITED) && hidden == json_get_bool(node->record, "hidden"))
        return;
    cJSON *record = node ? json_copy(node->record)
                         : json_object("id", json_string(passage->id.text), "parent",
                                       json_string(index ? branch_path_at(path, index - 1)->id.text : ""),
                                       "model", json_copy(json_get(path->document->frontmatter, "model")));
    struct str reply = reply_of(path, passage);
    AUTO_BUF(text);
    if (edited && version == PROMPT_ASKED && extent_read(more->fd, node->asked, &text)) {
        buf_add(&text, reply);
    } else {
        buf_adds(&text, str_starts(passage->text, "\n") ? "" : "\n\n");
        buf_add(&text, passage->text);
    }
    json_set_all(record, "bytes", json_number((double)text.len), "asked",
                 asked ? json_number((double)(text.len - reply.len)) : NULL, "whole",
                 json_string(digest(map_hash(0, buf_str(&text))).text), "answer",
                 json_string(digest(map_hash(0, str_trim(reply))).text), "hidden", json_flag(hidden));
    describe(record, path, passage, asked);
    additions_add(more, record, buf_str(&text));
}

/* A reply that failed or was stopped before it said anything is not worth going back to. */
static bool is_silent(const struct branch_path *path, const struct passage *passage) {
    for (size_t i = passage->answer; i < passage->end; i++)
        if (path->document->blocks.items[i].kind == BLOCK_PROSE ||
            path->document->blocks.items[i].kind == BLOCK_TOOL)
            return false;
    return passage->answer < passage->end;
}

static bool record(struct session *session, const struct snapshot *text, bool sent, size_t cut,
                   struct error *err) {
    AUTO(additions_release) struct additions more;
    AUTO(branch_path_release) struct branch_path path = {0};
    if (!additions_begin(&more, session, err))
        return false;
    find_path(&path, more.tree, text);
    for (size_t i = 0; i < path.passages.len; i++) {
        const struct passage *passage = branch_path_at(&path, i);
        bool is_cut = passage->first < cut ? cut < passage->end : cut == passage->first;
        add_passage(&more, &path, i,
                    sent     ? PROMPT_SENT
                    : is_cut ? PROMPT_ASKED
                             : PROMPT_EDITED,
                    is_cut && is_silent(&path, passage));
    }
    if (cut < path.draft.first && path.draft.text.len && !branch_path_repeats_prompt(&path))
        add_passage(&more, &path, path.passages.len, PROMPT_SENT, false);
    const struct passage *last = vec_last(&path.passages);
    if (last && (!last->node || !last->node->visited || last->node->visited < more.tree->visits))
        additions_add(&more, json_object("at", json_string(last->id.text)), str_of(""));
    return additions_write(&more, err);
}

bool branches_record(struct session *session, bool sent, struct error *err) {
    return record(session, session_parse(session), sent, SIZE_MAX, err);
}

bool branches_leave(struct session *session, size_t cut, struct error *err) {
    branches_catch_up(session);
    return record(session, session_parse(session), false, cut, err);
}

static bool has_turn(const struct branches *tree, const char *turn) {
    vec_each (node, &tree->all)
        if (json_has_string(json_get((*node)->record, "turns"), turn))
            return true;
    return false;
}

/* A prompt that was logged without its secrets is of no use. The release wrote "[redacted]" for them. */
static void take_prompt(cJSON *prompts, struct str line) {
    bool wanted = str_find(line, str_of("\"type\":\"turn\"")) && !str_find(line, str_of(PLACEHOLDER)) &&
                  !str_find(line, str_of("[redacted]"));
    AUTO_JSON cJSON *entry = wanted ? json_parse(line, NULL) : NULL;
    if (json_get_string(entry, "turn"))
        json_set(prompts, json_get_string(entry, "turn"), json_copy(json_get(entry, "prompt")));
}

/* The text with each prompt as the log has it, which is the last stretch of prose before a turn. */
static void text_as_asked(struct session *session, struct buf *out) {
    const struct snapshot *now = session_parse(session);
    AUTO_JSON cJSON *prompts = cJSON_CreateObject();
    const struct block *prompt = NULL;
    const char *done = now->text.data;
    AUTO_AUDIT_READER(log, session->workspace.store.audit_path);
    while (audit_next(&log))
        take_prompt(prompts, log.line);
    vec_each (block, &now->document.blocks) {
        const char *asked = prompt && block->kind == BLOCK_TURN
                                ? json_get_string(prompts, json_get_text(block->attributes, "id"))
                                : NULL;
        if (asked && *asked) {
            buf_add(out, str_between(done, prompt->body.data));
            buf_adds(out, asked);
            done = str_end(prompt->body);
        }
        prompt = block_is(block, ROLE_USER, BLOCK_PROSE) ? block : block->kind == BLOCK_TURN ? NULL : prompt;
    }
    buf_add(out, str_between(done, str_end(buf_str(&now->text))));
}

void branches_catch_up(struct session *session) {
    AUTO(branch_path_release) struct branch_path path;
    AUTO_STRINGS(turns);
    branch_path_find(&path, session);
    const struct passage *last = vec_last(&path.passages);
    if (last && !last->node && file_exists(session->workspace.store.audit_path))
        document_turns(path.document, last->first, last->end, &turns);
    if (!turns.len || has_turn(session->branches, turns.items[turns.len - 1]))
        return;
    AUTO(snapshot_release) struct snapshot asked = {0};
    AUTO_BUF(text);
    text_as_asked(session, &text);
    snapshot_take(&asked, buf_str(&text));
    record(session, &asked, false, SIZE_MAX, NULL);
}

struct node *branches_keep(struct session *session, struct str text, struct error *err) {
    AUTO(snapshot_release) struct snapshot other = {0};
    AUTO(additions_release) struct additions more;
    AUTO(branch_path_release) struct branch_path path = {0};
    AUTO_STRINGS(turns);
    if (!additions_begin(&more, session, err))
        return NULL;
    snapshot_take(&other, text);
    find_path(&path, more.tree, &other);
    const struct passage *last = vec_last(&path.passages);
    if (!last || last->node) {
        error_set(err, ERROR_FAILED, "the branch has no new reply");
        return NULL;
    }
    for (size_t i = 0; i < path.passages.len; i++)
        if (!branch_path_at(&path, i)->node)
            add_passage(&more, &path, i, PROMPT_SENT, false);
    document_turns(path.document, last->first, last->end, &turns);
    vec_each (turn, &turns) {
        if (checkpoint_exists(*turn)) {
            checkpoint_set_rewound(*turn, true);
            ledger_add_turn(session->workspace.store.folder, *turn, NULL);
        }
    }
    return additions_write(&more, err) ? branches_find(session, last->id.text) : NULL;
}

cJSON *branches_state(struct session *session) {
    AUTO(branch_path_release) struct branch_path path;
    AUTO(strays_release) struct strays strays;
    cJSON *marks = cJSON_CreateArray();
    branch_path_find(&path, session);
    const struct passage *edited = branch_path_edited_prompt(&path);
    for (size_t i = 0; i <= path.passages.len; i++) {
        const struct passage *passage = branch_path_at(&path, i);
        size_t count, rank = passage_rank(passage, &count);
        if (count < 2 && passage != edited)
            continue;
        cJSON *mark = json_object("rank", json_number((double)rank), "count", json_number((double)count),
                                  "edited", json_flag(passage == edited));
        if (passage->text.len)
            json_set(mark, "line", json_number((double)path.document->blocks.items[passage->first].line));
        json_push(marks, mark);
    }
    strays_find(&strays, session, NULL, true);
    return json_object("marks", marks, "astray", json_bool(strays.back.len || strays.forward.len));
}
