#include "document/document.h"

#include "base/hash.h"
#include "config/frontmatter.h"

enum {
    MAX_ATTRIBUTES = 100
};

enum shape {
    SHAPE_MARKER,
    SHAPE_FENCED,
    SHAPE_PROSE
};

static const struct kind {
    const char *name;
    enum block_kind kind;
    enum shape shape;
    bool assistant_only;
} kinds[] = {
    {"tool", BLOCK_TOOL, SHAPE_FENCED, true},        {"turn", BLOCK_TURN, SHAPE_MARKER, true},
    {"thinking", BLOCK_THINKING, SHAPE_PROSE, true}, {"image", BLOCK_IMAGE, SHAPE_MARKER, false},
    {"file", BLOCK_FILE, SHAPE_FENCED, false},       {"summary", BLOCK_SUMMARY, SHAPE_PROSE, false},
    {"note", BLOCK_NOTE, SHAPE_PROSE, false},        {"error", BLOCK_ERROR, SHAPE_PROSE, false},
    {"verify", BLOCK_VERIFY, SHAPE_FENCED, false},   {"read-only", BLOCK_READ_ONLY, SHAPE_MARKER, false},
    {"cursor", BLOCK_CURSOR, SHAPE_MARKER, false},   {"pin", BLOCK_PIN, SHAPE_MARKER, false},
    {"limits", BLOCK_LIMITS, SHAPE_MARKER, false},   {NULL, BLOCK_UNKNOWN, SHAPE_MARKER, false},
};

/* A heading or marker line, with the text that follows it up to the next one. */
struct span {
    size_t number; /* of the line; 0 at the end of the document */
    struct str line, text;
    enum role heading;
    struct marker marker;
};

struct parser {
    struct document *document;
    struct str rest;
    size_t lines_read;
    struct span next; /* its `text` is not yet known */
    enum role role;
};

void document_add_problem(struct document *document, size_t line, bool fatal, char *owned_message) {
    vec_push(&document->problems, (struct problem){line, fatal, owned_message});
}

static void repair(struct parser *p, size_t line, const char *message) {
    document_add_problem(p->document, line, false, xstrdup(message));
}

/* Returns the next span, and finds the start of the one after it. */
static struct span take_span(struct parser *p) {
    struct span span = p->next;
    span.text = p->rest;
    p->next = (struct span){0};
    for (struct str line; str_next(&p->rest, '\n', &line);) {
        p->lines_read++;
        if (!line.len || (*line.data != '#' && *line.data != '<'))
            continue;
        if ((p->next.heading = syntax_heading(line)) || syntax_marker(line, &p->next.marker)) {
            p->next.number = p->lines_read;
            p->next.line = line;
            span.text = str_between(span.text.data, line.data);
            break;
        }
    }
    return span;
}

static const struct kind *kind_of(const struct marker *marker) {
    const struct kind *kind = kinds;
    while (kind->name && !str_is(marker->kind, kind->name))
        kind++;
    return kind;
}

static bool next_ends(const struct parser *p, const struct span *start) {
    return p->next.marker.end && str_equal(p->next.marker.kind, start->marker.kind);
}

static bool next_is_section(const struct parser *p) {
    return p->next.number && !p->next.heading && !p->next.marker.end && !kind_of(&p->next.marker)->name;
}

/* Adds, as prose, the part of a span's text that starts at `from`. */
static void add_prose(struct parser *p, const struct span *span, const char *from) {
    struct str prose = syntax_trim_prose(str_between(from, str_end(span->text)));
    if (!prose.len)
        return;
    size_t line = span->number + 1 + str_count(str_between(span->text.data, prose.data), '\n');
    vec_push(&p->document->blocks, (struct block){BLOCK_PROSE, p->role, line, prose, .body = prose});
    /* A prompt under a misspelt heading would go out as the end of the reply above it. */
    str_each (each, memchr(prose.data, '@', prose.len) ? prose : str_of(""), '\n') {
        if (syntax_is_misspelt_heading(each))
            repair(p, line,
                   "This is sent as text: a heading is `# @user`, `# @assistant` or `# @system` alone on its "
                   "line.");
        line++;
    }
}

/* The content of the fence that `*text` starts with, which is taken off it. Its data is NULL if there is
 * none. */
static struct str take_fence(struct str *text) {
    struct str rest = syntax_trim_prose(*text), opening, line;
    if (!str_next(&rest, '\n', &opening) || !syntax_fence(opening).len)
        return (struct str){0};
    struct str content = rest, marks = syntax_fence(opening);
    while (str_next(&rest, '\n', &line)) {
        if (syntax_closes_fence(line, marks)) {
            *text = str_between(str_end(line), str_end(*text));
            return syntax_unfence(str_between(opening.data, str_end(line)));
        }
    }
    *text = str_from(*text, text->len);
    return content;
}

/* What a whole section says. The markers bound it, so a fence that the user pasted inside does no harm. */
static struct str unfence(struct str text) {
    struct str whole = syntax_trim_prose(text), content = syntax_unfence(whole);
    return content.data || !whole.len ? content : whole;
}

static void read_attributes(struct parser *p, const struct span *span, struct block *block) {
    if (!span->marker.attributes.len)
        return;
    AUTO_JSON cJSON *attributes = json_parse(span->marker.attributes, NULL);
    if (!cJSON_IsObject(attributes)) {
        bool fatal = block->kind == BLOCK_TOOL && !span->marker.end;
        document_add_problem(p->document, span->number, fatal,
                             xformat("This marker's attributes are not a JSON object; %s.",
                                     fatal ? "fix them or delete the call" : "they are ignored"));
    } else if (block->attributes && cJSON_GetArraySize(attributes) > MAX_ATTRIBUTES) {
        document_add_problem(
            p->document, span->number, false,
            xformat("This marker has more than %d attributes; they are ignored.", MAX_ATTRIBUTES));
    } else if (block->attributes) {
        json_update(block->attributes, attributes);
    } else {
        block->attributes = attributes;
        attributes = NULL;
    }
}

static cJSON *follow_pointer(cJSON *node, const char *pointer) {
    while (node && pointer && *pointer == '/') {
        struct str step = {pointer + 1, strcspn(pointer + 1, "/")};
        AUTO_BUF(key);
        buf_add_replacing(&key, step, "~1", str_of("/"));
        buf_replace(&key, "~0", "~");
        node = cJSON_IsArray(node) ? cJSON_GetArrayItem(node, (int)strtol(key.data, NULL, 10))
                                   : json_get(node, key.data);
        pointer = str_end(step);
    }
    return node;
}

static void restore_arg(struct block *call, const struct marker *marker, struct str content) {
    AUTO_JSON cJSON *attributes = json_parse(marker->attributes, NULL);
    cJSON *value = follow_pointer(json_get(call->attributes, "args"), json_get_string(attributes, "at"));
    AUTO_BUF(storage);
    if (cJSON_IsString(value))
        string_replace(&value->valuestring, str_dup(syntax_unescape(content, &storage)));
}

/* These two read a region's content. They leave its last span in `*span`, and return where the region stops
 * in that span's text, which matters if it has no end marker. */

static const char *read_fenced(struct parser *p, struct span *span, struct block *block) {
    const struct span start = *span;
    for (size_t args = 0;; *span = take_span(p)) {
        struct str text = span->text;
        bool cut_off = !next_is_section(p) && !next_ends(p, &start);
        struct str content = cut_off ? take_fence(&text) : unfence(text);
        if (span->number == start.number || str_is(span->marker.kind, "result"))
            block->body = content;
        else if (str_is(span->marker.kind, "arg") && ++args <= MAX_ARG_SECTIONS)
            restore_arg(block, &span->marker, content);
        if (next_is_section(p))
            continue;
        if (args > MAX_ARG_SECTIONS)
            document_add_problem(p->document, start.number, true,
                                 xformat("This call has more than the limit of %d `arg` sections; delete it.",
                                         MAX_ARG_SECTIONS));
        return text.data;
    }
}

static const char *read_prose(struct parser *p, const struct span *span, struct block *block) {
    const char *gap =
        block->kind == BLOCK_ERROR && !next_ends(p, span) ? str_find(span->text, str_of("\n\n")) : NULL;
    const char *stop = gap ? gap : str_end(span->text);
    block->body = syntax_trim_prose(str_between(span->text.data, stop));
    return stop;
}

static void read_marker(struct parser *p, struct span span) {
    const struct span start = span;
    const struct kind *kind = kind_of(&span.marker);
    if (kind->assistant_only && p->role != ROLE_ASSISTANT) {
        p->role = ROLE_ASSISTANT;
        repair(p, start.number, "`# @assistant` is missing above this; the assistant's message starts here.");
    }
    struct block block = {.kind = kind->kind, .role = p->role, .line = span.number};
    read_attributes(p, &span, &block);
    const char *stop = span.text.data;
    if (kind->shape == SHAPE_FENCED) {
        stop = read_fenced(p, &span, &block);
    } else if (kind->shape == SHAPE_PROSE) {
        stop = read_prose(p, &span, &block);
    } else if (str_is_one_of(span.marker.kind, "arg result diff")) {
        struct str text = span.text;
        take_fence(&text);
        stop = text.data;
        repair(p, start.number, "This section belongs to no call, and is not sent.");
    }
    if ((kind->shape != SHAPE_MARKER || !kind->name) && next_ends(p, &start)) {
        span = take_span(p);
        read_attributes(p, &span, &block);
        stop = span.text.data;
    } else if (kind->shape != SHAPE_MARKER && block.body.data) {
        repair(p, start.number,
               kind->kind == BLOCK_THINKING
                   ? "This thinking has no end marker, so it runs to the next marker."
                   : "This region has no end marker; one is assumed.");
    }
    block.source = str_trim_end(str_between(start.line.data, stop));
    if (block.kind == BLOCK_TOOL && cJSON_IsObject(json_get(block.attributes, "args")))
        block.args = json_print(json_get(block.attributes, "args"));
    vec_push(&p->document->blocks, block);
    add_prose(p, &span, stop);
}

static void spread_pins(struct document *document) {
    struct block *blocks = document->blocks.items;
    for (size_t from = 0, to; from < document->blocks.len; from = to) {
        bool pinned = false;
        for (to = from + 1; to < document->blocks.len && blocks[to].kind != BLOCK_HEADING; to++)
            pinned |= blocks[to].kind == BLOCK_PIN;
        for (size_t i = from; i < to; i++)
            blocks[i].pinned = pinned;
    }
}

/* Keeps only the first `count` blocks, and the problems that parsing found above `line`. */
static void cut_back(struct document *document, size_t count, size_t line) {
    for (size_t i = count; i < document->blocks.len; i++) {
        cJSON_Delete(document->blocks.items[i].attributes);
        free(document->blocks.items[i].args);
    }
    document->blocks.len = count;
    while (document->problems.len > document->parse_problems ||
           (document->problems.len && document->problems.items[document->problems.len - 1].line >= line))
        free(document->problems.items[--document->problems.len].message);
}

static void read_blocks(struct parser *p) {
    while (p->next.number) {
        struct span span = take_span(p);
        if (span.heading) {
            p->role = span.heading;
            vec_push(&p->document->blocks,
                     (struct block){BLOCK_HEADING, p->role, span.number, .source = span.line});
        } else if (span.marker.end) {
            repair(p, span.number, "This end marker has no start; what stands above it is sent as text.");
        } else {
            read_marker(p, span);
            continue;
        }
        add_prose(p, &span, span.text.data);
    }
    spread_pins(p->document);
    p->document->parse_problems = p->document->problems.len;
}

void document_parse(struct document *document, struct str text) {
    struct frontmatter top = frontmatter_split(text);
    *document = (struct document){.frontmatter = frontmatter_parse(top.yaml)};
    struct parser p = {document, top.body,
                       .lines_read = str_count(str_upto(text, text.len - top.body.len), '\n')};
    while (!p.next.heading && (p.rest.len || p.next.number))
        take_span(&p);
    read_blocks(&p);
}

/* No block depends on more than the next heading or marker line, so parsing can go on from any that is
 * unchanged. */
void document_reparse(struct document *document, struct str text, size_t unchanged) {
    const char *end = str_last_line(str_upto(text, unchanged)).data;
    for (size_t i = unchanged ? document->blocks.len : 0; i-- > 1;) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_PROSE || block->source.data >= end)
            continue;
        struct parser p = {document, str_between(block->source.data, str_end(text)), block->line - 1,
                           .role = block[-1].role};
        cut_back(document, i, block->line);
        take_span(&p);
        read_blocks(&p);
        return;
    }
    document_release(document);
    document_parse(document, text);
}

void document_release(struct document *document) {
    cut_back(document, 0, 0);
    vec_release(&document->blocks);
    vec_release(&document->problems);
    cJSON_Delete(document->frontmatter);
    *document = (struct document){0};
}

const struct problem *document_refusal(const struct document *document) {
    vec_each (problem, &document->problems)
        if (problem->fatal)
            return problem;
    return NULL;
}

const struct block *document_block_at(const struct document *document, size_t line) {
    const struct block *found = NULL;
    vec_each (block, &document->blocks)
        if (block->line <= line)
            found = block;
    return found;
}

struct stretch document_stretch(const struct document *document, size_t first, size_t last) {
    const struct block *top = document_block_at(document, first), *bottom = document_block_at(document, last);
    if (top && first > top->line + str_count(top->source, '\n'))
        top++;
    size_t from = top ? (size_t)(top - document->blocks.items) : 0;
    return (struct stretch){from,
                            bottom ? GREATER((size_t)(bottom - document->blocks.items) + 1, from) : from};
}

/* Where the assistant's blocks that end at `end` start; `end` itself unless no model wrote any of them: they
 * are a prefill that was never sent, or a turn that failed at once. */
static size_t skip_unanswered(const struct document *document, size_t end) {
    bool has_prose = false, has_turn = false;
    size_t start = end;
    for (; start && document->blocks.items[start - 1].role == ROLE_ASSISTANT; start--) {
        enum block_kind kind = document->blocks.items[start - 1].kind;
        has_prose |= kind == BLOCK_PROSE;
        has_turn |= kind == BLOCK_TURN;
        if (kind != BLOCK_PROSE && kind != BLOCK_TURN && kind != BLOCK_HEADING && kind != BLOCK_ERROR)
            return end;
    }
    return has_prose && has_turn ? end : start;
}

size_t document_unsent(const struct document *document) {
    size_t index = skip_unanswered(document, document->blocks.len);
    while (index && document->blocks.items[index - 1].role != ROLE_ASSISTANT &&
           document->blocks.items[index - 1].kind != BLOCK_SUMMARY)
        index--;
    return index;
}

static void add_id(struct strings *ids, const cJSON *id) {
    if (id_is_valid(cJSON_GetStringValue(id)))
        strings_add(ids, id->valuestring);
}

void document_turns(const struct document *document, size_t from, size_t to, struct strings *ids) {
    for (size_t i = from; i < to; i++) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_TURN)
            add_id(ids, json_get(block->attributes, "id"));
        json_each (id, block->kind == BLOCK_SUMMARY ? json_get(block->attributes, "turns") : NULL)
            add_id(ids, id);
    }
}
