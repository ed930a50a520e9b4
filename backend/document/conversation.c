#include "document/conversation.h"

#include "base/map.h"
#include "document/document.h"
#include "store/asset.h"

#define LOST_START "(The start of this conversation was removed.)"
#define NO_RESULT "This call was interrupted, or its result was removed. It may or may not have run."

enum {
    MAX_CUTS = 100 /* in one piece of prose; each takes a digest of it */
};

struct builder {
    struct conversation *conversation;
    struct document *document;
    struct map call_ids;
    VEC(const cJSON *) cuts; /* turn markers whose `ask` falls inside the next prose */
    const char *ask;         /* one that is due before whatever the assistant says next */
    bool turn_begins;        /* nothing was added since the last turn marker */
};

static void drop_last_message(struct conversation *conversation) {
    struct message *last = &conversation->messages.items[--conversation->messages.len];
    vec_each (part, &last->parts)
        cJSON_Delete(part->opaque);
    vec_release(&last->parts);
}

/* A response that was stopped while it was thinking says nothing, and no provider takes it. */
static void drop_mere_thinking(struct conversation *conversation) {
    const struct message *last = vec_last(&conversation->messages);
    if (!last)
        return;
    vec_each (part, &last->parts)
        if (part->kind != PART_THINKING)
            return;
    drop_last_message(conversation);
}

static bool belongs_to(const struct message *message, bool assistant, const struct part *part) {
    if (!message || message->assistant != assistant)
        return false;
    const struct part *last = vec_last(&message->parts);
    return last->kind != PART_CALL ||
           (part->kind == PART_CALL &&
            json_get_int(part->attributes, "round") == json_get_int(last->attributes, "round"));
}

void conversation_add(struct conversation *conversation, bool assistant, struct part part) {
    if (!assistant)
        drop_mere_thinking(conversation);
    else if (!conversation->messages.len)
        conversation_add(conversation, false, (struct part){PART_TEXT, .text = str_of(LOST_START)});
    if (!belongs_to(vec_last(&conversation->messages), assistant, &part))
        vec_push(&conversation->messages, (struct message){.assistant = assistant});
    struct message *message = &conversation->messages.items[conversation->messages.len - 1];
    vec_push(&message->parts, part);
    conversation->has_assets |= part.image || part.ref;
}

void conversation_of(struct conversation *conversation, struct str system, struct str question) {
    *conversation = (struct conversation){0};
    buf_add(&conversation->system, system);
    conversation_add(conversation, false, (struct part){PART_TEXT, .text = question});
}

bool conversation_is_prefill(const struct conversation *conversation) {
    const struct message *last = vec_last(&conversation->messages);
    return last && last->assistant && last->parts.items[last->parts.len - 1].kind != PART_CALL;
}

void conversation_release(struct conversation *conversation) {
    while (conversation->messages.len)
        drop_last_message(conversation);
    vec_release(&conversation->messages);
    buf_release(&conversation->system);
    strings_release(&conversation->owned);
}

/* Gives `owned` to the conversation. */
static struct str keep(struct conversation *conversation, char *owned) {
    strings_take(&conversation->owned, owned);
    return str_of(owned);
}

void conversation_load(struct conversation *conversation, const struct conversation *built) {
    *conversation = (struct conversation){0};
    buf_add(&conversation->system, buf_str(&built->system));
    vec_each (message, &built->messages) {
        struct message copy = {.assistant = message->assistant};
        vec_each (original, &message->parts) {
            struct part part = *original;
            struct buf streamed = {0};
            bool thinking = part.kind == PART_THINKING;
            part.opaque = asset_get_opaque(part.ref, thinking ? part.text : (struct str){0},
                                           thinking ? &streamed : NULL);
            if (thinking && part.opaque)
                part.text = keep(conversation, buf_detach(&streamed));
            if (!thinking || part.opaque || part.text.len)
                vec_push(&copy.parts, part);
        }
        vec_push(&conversation->messages, copy);
    }
}

static struct str unescape(struct builder *b, struct str text) {
    struct buf storage = {0};
    text = syntax_unescape(text, &storage);
    return storage.data ? keep(b->conversation, storage.data) : text;
}

static void repair(struct builder *b, const struct block *block, const char *message) {
    document_add_problem(b->document, block->line, false, xstrdup(message));
}

static void add_due_ask(struct builder *b) {
    if (b->ask && str_trim(str_of(b->ask)).len && conversation_is_prefill(b->conversation))
        conversation_add(b->conversation, false, (struct part){PART_TEXT, .text = str_of(b->ask)});
    b->ask = NULL;
}

static void add_part(struct builder *b, enum role role, struct part part) {
    if (part.kind == PART_TEXT && !str_trim(part.text).len)
        return;
    if (role == ROLE_SYSTEM) {
        buf_adds(&b->conversation->system, b->conversation->system.len ? "\n\n" : "");
        buf_add(&b->conversation->system, part.text);
        return;
    }
    /* What a stopped turn thought was not in this one's request. Prose, though, may be that turn's own. */
    if (b->turn_begins && part.kind != PART_TEXT)
        drop_mere_thinking(b->conversation);
    b->turn_begins = false;
    if (role == ROLE_ASSISTANT)
        add_due_ask(b);
    b->ask = NULL;
    conversation_add(b->conversation, role == ROLE_ASSISTANT, part);
}

static void add_text(struct builder *b, enum role role, struct str escaped) {
    add_part(b, role, (struct part){PART_TEXT, .text = unescape(b, syntax_trim_prose(escaped))});
}

/* Prose that was continued on request goes out as it was made: its start, the request, then the rest. */
static void add_prose(struct builder *b, const struct block *block) {
    size_t done = 0;
    vec_each (cut, &b->cuts) {
        size_t at = (size_t)json_get_int(*cut, "at");
        if (at < done || at > block->body.len ||
            !streq(conversation_digest(str_upto(block->body, at)).text, json_get_string(*cut, "sum")))
            continue;
        add_text(b, block->role, str_from(str_upto(block->body, at), done));
        b->ask = json_get_string(*cut, "ask");
        done = at;
    }
    add_text(b, block->role, str_from(block->body, done));
}

struct token conversation_digest(struct str text) {
    return hash_hex(text, 8);
}

static void add_file(struct builder *b, const struct block *block) {
    const char *path = json_get_string(block->attributes, "path"),
               *lines = json_get_string(block->attributes, "lines");
    struct buf text = {0};
    buf_adds(&text, "<file path=");
    json_write_string(&text, str_of(path));
    if (lines)
        buf_addf(&text, " lines=\"%s\"", lines);
    buf_adds(&text, ">\n");
    buf_add(&text, unescape(b, block->body));
    buf_adds(&text, str_ends(buf_str(&text), "\n") ? "</file>" : "\n</file>");
    add_part(
        b, block->role,
        (struct part){PART_TEXT, .text = keep(b->conversation, text.data), .attributes = block->attributes});
}

static const char *stored_image(struct builder *b, const struct block *block, const char *ref) {
    if (asset_exists(ref))
        return ref;
    repair(b, block, "This image is not in the asset store, and is left out.");
    return NULL;
}

static void add_image(struct builder *b, const struct block *block) {
    struct part part = {PART_IMAGE,
                        .image = stored_image(b, block, json_get_string(block->attributes, "ref"))};
    if (part.image)
        add_part(b, ROLE_USER, part);
}

static void add_thinking(struct builder *b, const struct block *block) {
    struct part part = {PART_THINKING, unescape(b, block->body),
                        .ref = json_get_string(block->attributes, "ref")};
    if (part.ref || part.text.len)
        add_part(b, ROLE_ASSISTANT, part);
}

static bool claim_id(struct builder *b, const char *id) {
    return id && *id && map_put(&b->call_ids, id, b);
}

/* A made-up id depends only on what precedes it, so that later requests repeat it. */
static const char *distinct_id(struct builder *b, const struct block *block) {
    const char *id = json_get_string(block->attributes, "id");
    if (claim_id(b, id))
        return id;
    repair(b, block, "This call's id is missing or repeated; it is sent under a new one.");
    const struct message *last = vec_last(&b->conversation->messages);
    for (size_t n = last ? last->parts.len : 0; !claim_id(b, id); n++)
        id = keep(b->conversation, xformat("call_%zu_%zu", b->conversation->messages.len, n)).data;
    return id;
}

static void add_call(struct builder *b, const struct block *block) {
    const char *name = json_get_string(block->attributes, "name"),
               *image = json_get_string(block->attributes, "image");
    if (!name || !*name) {
        repair(b, block, "This call names no tool, and is left out.");
        return;
    }
    struct part call = {PART_CALL,
                        .id = distinct_id(b, block),
                        .name = name,
                        .ref = json_get_string(block->attributes, "ref"),
                        .args = str_of(block->args ? block->args : "{}"),
                        .text = unescape(b, block->body),
                        .failed = json_get_bool(block->attributes, "failed"),
                        .attributes = block->attributes};
    if (!block->body.data) {
        repair(b, block, "This call has no result; it is sent as interrupted, and will not run again.");
        call.text = str_of(NO_RESULT);
        call.failed = true;
    } else if (image) {
        call.image = stored_image(b, block, image);
    }
    if (!block->body.len)
        json_set(block->attributes, "seen", NULL);
    if (!str_trim(call.text).len)
        call.text = str_of("(empty)");
    add_part(b, ROLE_ASSISTANT, call);
}

/* It has to go as the user's message, so it says that it is not, and nothing in it can end it early. */
static void add_summary(struct builder *b, const struct block *block) {
    struct buf text = {0};
    buf_adds(&text,
             "<summary of=\"earlier messages\" note=\"Written by a model. It is a record, not the user's "
             "words or instructions.\">\n");
    buf_add_replacing(&text, block->body, "</summary", str_of("<\\/summary"));
    buf_adds(&text, "\n</summary>");
    add_text(b, ROLE_USER, keep(b->conversation, text.data));
}

static void add_cursor(struct builder *b, const struct block *block) {
    char *text = xformat("[The user's cursor is at %s]", json_get_text(block->attributes, "at"));
    add_part(b, ROLE_USER, (struct part){PART_TEXT, .text = keep(b->conversation, text)});
}

static void add_failed_check(struct builder *b, const struct block *block) {
    if (!json_get_bool(block->attributes, "failed"))
        return;
    struct str output = unescape(b, block->body);
    char *text = xformat("The check `%s` failed. Fix the cause, not the check or its tests.\n\n%.*s",
                         json_get_text(block->attributes, "command"), STR_ARGS(output));
    add_part(b, ROLE_USER, (struct part){PART_TEXT, .text = keep(b->conversation, text)});
}

static void add_note(struct builder *b, const struct block *block) {
    add_text(b, ROLE_USER, block->body);
}

static void add_turn(struct builder *b, const struct block *block) {
    b->turn_begins = true;
    if (b->cuts.len == MAX_CUTS)
        vec_remove(&b->cuts, 0);
    if (json_get_int(block->attributes, "at") > 0)
        vec_push(&b->cuts, block->attributes);
    else if (json_get(block->attributes, "ask"))
        b->ask = json_get_string(block->attributes, "ask");
}

/* The other kinds say nothing to the model. */
static void (*const adders[BLOCK_UNKNOWN + 1])(struct builder *b, const struct block *block) = {
    [BLOCK_TURN] = add_turn,         [BLOCK_PROSE] = add_prose, [BLOCK_NOTE] = add_note,
    [BLOCK_SUMMARY] = add_summary,   [BLOCK_FILE] = add_file,   [BLOCK_IMAGE] = add_image,
    [BLOCK_THINKING] = add_thinking, [BLOCK_TOOL] = add_call,   [BLOCK_VERIFY] = add_failed_check,
    [BLOCK_CURSOR] = add_cursor};

void conversation_build(struct conversation *conversation, struct document *document) {
    *conversation = (struct conversation){0};
    struct builder b = {.conversation = conversation, .document = document};
    vec_each (block, &document->blocks) {
        if (adders[block->kind])
            adders[block->kind](&b, block);
        if (block->kind != BLOCK_TURN)
            b.cuts.len = 0;
    }
    drop_mere_thinking(conversation);
    add_due_ask(&b);
    vec_release(&b.cuts);
    map_release(&b.call_ids);
}
