#include "document/snapshot.h"

#include "store/asset.h"

enum {
    MAX_SHOWN_PROBLEMS = 200
};

void snapshot_take(struct snapshot *snapshot, struct str text) {
    struct buf *copy = &snapshot->text;
    size_t unchanged = text.len < copy->cap ? str_common_start(buf_str(copy), text) : 0;
    if (copy->data && unchanged == text.len && unchanged == copy->len)
        return;
    conversation_release(&snapshot->conversation);
    buf_set_len(copy, unchanged);
    if (!unchanged) /* the blocks can be kept until the copy has to move */
        buf_reserve(copy, text.len + text.len / 2);
    buf_add(copy, str_from(text, unchanged));
    document_reparse(&snapshot->document, buf_str(copy), unchanged);
    conversation_build(&snapshot->conversation, &snapshot->document);
}

void snapshot_release(struct snapshot *snapshot) {
    conversation_release(&snapshot->conversation);
    document_release(&snapshot->document);
    buf_release(&snapshot->text);
}

size_t snapshot_offset(const struct snapshot *snapshot, struct str piece) {
    return (size_t)(piece.data - snapshot->text.data);
}

void snapshot_check_signatures(struct snapshot *snapshot) {
    vec_each (block, &snapshot->document.blocks) {
        const char *ref = block->kind == BLOCK_THINKING ? json_get_string(block->attributes, "ref") : NULL;
        AUTO_BUF(storage);
        AUTO_JSON cJSON *opaque =
            ref ? asset_get_opaque(ref, syntax_unescape(block->body, &storage), NULL) : NULL;
        if (ref && !opaque)
            document_add_problem(&snapshot->document, block->line, false,
                                 xstrdup("This thinking was edited or its signature is lost; it is left out "
                                         "where one is needed."));
    }
}

cJSON *snapshot_problems(const struct snapshot *snapshot) {
    cJSON *list = cJSON_CreateArray();
    size_t count = 0;
    vec_each (problem, &snapshot->document.problems)
        if (count++ < MAX_SHOWN_PROBLEMS || problem->fatal)
            json_push(list, json_object("line", json_number((double)problem->line), "severity",
                                        json_string(problem->fatal ? "error" : "warn"), "message",
                                        json_string(problem->message)));
    return list;
}

size_t snapshot_end_before(const struct snapshot *snapshot, size_t block) {
    const struct document *document = &snapshot->document;
    size_t start = block < document->blocks.len
                       ? snapshot_offset(snapshot, document->blocks.items[block].source)
                       : snapshot->text.len;
    return str_trim_end(str_upto(buf_str(&snapshot->text), start)).len;
}

size_t snapshot_find_prompt(const struct snapshot *snapshot, size_t number, size_t block, size_t *count) {
    size_t found = SIZE_MAX;
    *count = 0;
    for (size_t i = 0; i < snapshot->document.blocks.len; i++)
        if (block_is(&snapshot->document.blocks.items[i], ROLE_USER, BLOCK_HEADING) &&
            (++*count == number || (block != SIZE_MAX && i <= block)))
            found = i;
    return found;
}

size_t snapshot_end_of_prompt(const struct snapshot *snapshot, size_t heading) {
    const struct block *blocks = snapshot->document.blocks.items;
    size_t end = heading + 1;
    while (end < snapshot->document.blocks.len && blocks[end].role == ROLE_USER &&
           blocks[end].kind != BLOCK_HEADING && blocks[end].kind != BLOCK_SUMMARY)
        end++;
    return end;
}
