/* Any text is a session that can be sent. */
#include "fuzz.h"

#include "base/utf8.h"
#include "document/references.h"
#include "document/snapshot.h"
#include "edits/edits.h"

static bool is_within(struct str piece, struct str text) {
    return piece.data >= text.data && str_end(piece) <= str_end(text);
}

static void check_blocks(const struct document *document, struct str text) {
    const char *end = text.data;
    size_t line = 1;
    vec_each (block, &document->blocks) {
        assert(block->source.len && is_within(block->source, str_between(end, str_end(text))));
        assert(!block->body.len || is_within(block->body, text));
        line += str_count(str_between(end, block->source.data), '\n');
        assert(block->line == line);
        line += str_count(block->source, '\n');
        end = str_end(block->source);
    }
    vec_each (problem, &document->problems)
        assert(problem->line >= 1 && problem->line <= str_count(text, '\n') + 1);
}

static void check_rewrite(struct str text) {
    struct str selection = utf8_head(text, text.len / 2), answer = str_from(text, selection.len);
    AUTO_BUF(fitted);
    eval_is_remark(answer, selection);
    eval_fit(&fitted, answer, selection, selection);
    assert(is_text(buf_str(&fitted)));
}

static void check_references(struct str text) {
    AUTO(references_release) references candidates = {0};
    offsets headings = {0}, slashes = {0};
    references_find(text, &candidates);
    vec_each (candidate, &candidates) {
        struct str word = str_of(candidate->word);
        assert(is_text(word) && candidate->row <= str_count(text, '\n'));
        assert(is_text(str_upto(word, references_clause(word))));
        assert(!word.len || references_next_ending(word, 0) > 0);
    }
    references_fenced_headings(text, &headings);
    vec_each (at, &headings)
        assert(text.data[*at - 1] == '\n' && syntax_heading(str_first_line(str_from(text, *at))) &&
               (at == headings.items || at[-1] < *at));
    references_slash_lines(text, &slashes);
    vec_each (at, &slashes)
        assert(text.data[*at] == '/' && (at == slashes.items || at[-1] < *at));
    vec_release(&headings);
    vec_release(&slashes);
}

void fuzz_document(struct str input) {
    AUTO_BUF(text);
    AUTO(snapshot_release) struct snapshot parsed = {0};
    utf8_add_repaired(&text, input);
    assert(utf8_normalize(&text, NULL));
    snapshot_take(&parsed, buf_str(&text));
    check_blocks(&parsed.document, buf_str(&parsed.text));
    check_conversation(&parsed.conversation);
    check_references(buf_str(&text));
    check_rewrite(buf_str(&text));
}
