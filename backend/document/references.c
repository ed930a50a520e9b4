#include "document/references.h"

#include "base/utf8.h"
#include "document/syntax.h"

#include <ctype.h>
#include <md4c.h>
#include <utf8proc.h>

enum {
    MAX_PATH_BYTES = 1024
};

/* The state of one pass of md4c, which gives no positions but points into its input. */
struct reading {
    struct str source;
    void (*on_text)(struct reading *reading, struct str text, bool code);
    void (*on_image)(struct reading *reading, struct str target);
    void *ctx;
    size_t fences; /* how many have begun */
    bool fenced;
};

static int on_enter_block(MD_BLOCKTYPE type, void *detail, void *data) {
    struct reading *reading = data;
    reading->fenced = type == MD_BLOCK_CODE && ((MD_BLOCK_CODE_DETAIL *)detail)->fence_char;
    reading->fences += reading->fenced;
    return 0;
}

static int on_leave_block(MD_BLOCKTYPE type, void *detail, void *data) {
    ((struct reading *)data)->fenced = false;
    return 0;
}

static int on_enter_span(MD_SPANTYPE type, void *detail, void *data) {
    struct reading *reading = data;
    const MD_SPAN_IMG_DETAIL *image = detail;
    if (type == MD_SPAN_IMG && reading->on_image)
        reading->on_image(reading, (struct str){image->src.text, image->src.size});
    return 0;
}

static int on_leave_span(MD_SPANTYPE type, void *detail, void *data) {
    return 0;
}

static int on_text(MD_TEXTTYPE type, const MD_CHAR *text, MD_SIZE len, void *data) {
    struct reading *reading = data;
    if ((uintptr_t)text - (uintptr_t)reading->source.data < reading->source.len)
        reading->on_text(reading, (struct str){text, len}, type == MD_TEXT_CODE);
    return 0;
}

/* An indented block counts as prose: people indent what they paste, and fence what they mean as code. */
static void read_markdown(struct reading reading) {
    const MD_PARSER parser = {
        .flags = MD_FLAG_NOHTML | MD_FLAG_NOINDENTEDCODEBLOCKS,
        .enter_block = on_enter_block,
        .leave_block = on_leave_block,
        .enter_span = on_enter_span,
        .leave_span = on_leave_span,
        .text = on_text,
    };
    md_parse(reading.source.data, (MD_SIZE)reading.source.len, &parser, &reading);
}

/* The fenced block that the latest text was in. */
struct fence_search {
    size_t number;
    const char *start, *latest; /* of its text */
};

static void follow_fence(struct reading *reading, struct str text, bool code) {
    struct fence_search *search = reading->ctx;
    if (reading->fences != search->number)
        *search = (struct fence_search){.number = reading->fences, .start = text.data};
    search->latest = reading->fenced ? text.data : NULL;
}

/* The marks of the fence that `prose` opened and that holds `heading`; empty if there is none. */
static struct str open_fence(const char *prose, struct str heading) {
    struct str markdown = str_between(prose, str_end(heading));
    struct fence_search search = {0};
    if (str_find(markdown, str_of("```")) || str_find(markdown, str_of("~~~")))
        read_markdown((struct reading){.source = markdown, .on_text = follow_fence, .ctx = &search});
    if (search.latest != heading.data)
        return (struct str){0};
    return syntax_fence(str_last_line(str_trim_end(str_between(prose, search.start))));
}

/* A search that failed. It would fail again for any fence that starts the same way. */
struct dead_end {
    struct str marks;
    const char *until;
};

/* Where the line ends that closes a fence before the next marker; or NULL. */
static const char *fence_end(struct str marks, struct str rest, struct dead_end *known) {
    if (known->until && rest.data <= known->until && marks.len >= known->marks.len)
        return NULL;
    struct marker marker;
    for (struct str line; str_next(&rest, '\n', &line) && !syntax_marker(line, &marker);)
        if (syntax_closes_fence(line, marks))
            return str_end(line);
    *known = (struct dead_end){marks, rest.data};
    return NULL;
}

void references_fenced_headings(struct str text, offsets *headings) {
    const char *prose = NULL, *fenced_until = text.data; /* `prose` is where the user's current prose began */
    struct dead_end dead_ends[2] = {0};
    enum role role = ROLE_NONE;
    struct marker marker;
    for (struct str rest = text, line; str_next(&rest, '\n', &line);) {
        if (!line.len || (*line.data != '#' && *line.data != '<'))
            continue;
        enum role heading = syntax_heading(line);
        if (heading && prose && line.data >= fenced_until) {
            struct str marks = open_fence(prose, line);
            const char *end = marks.len ? fence_end(marks, rest, &dead_ends[*marks.data == '~']) : NULL;
            if (end)
                prose = fenced_until = end;
        }
        if (heading && line.data < fenced_until) {
            vec_push(headings, (size_t)(line.data - text.data));
        } else if (heading || syntax_marker(line, &marker)) {
            role = heading ? heading : role;
            prose = role == ROLE_USER && (heading || marker.end) ? rest.data : NULL;
        }
    }
}

enum letter {
    PUNCTUATION, /* or white space */
    JOINER,      /* punctuation that stands within paths too */
    SPACED,      /* a digit, or a letter of a script that sets its words apart */
    UNSPACED,    /* one that may touch a name, as in Chinese, Japanese, Korean and Thai */
};

/* Takes a character off `text`. */
static enum letter take_letter(struct str *text) {
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)text->data, (utf8proc_ssize_t)text->len, &point);
    *text = str_from(*text, (size_t)GREATER(len, 1));
    if (len == 1 && point && strchr("._-/~+", point))
        return JOINER;
    const char *category = len > 0 ? utf8proc_category_string(point) : "";
    return is_one_of(category, "Lu Ll Nd")      ? SPACED
           : is_one_of(category, "Lo Lm Mn Mc") ? UNSPACED
                                                : PUNCTUATION;
}

/* Takes the joiners that `text` starts with, and the character after them. */
static enum letter take_joined(struct str *text) {
    enum letter letter;
    while ((letter = take_letter(text)) == JOINER)
        ;
    return letter;
}

size_t references_next_ending(struct str word, size_t len) {
    struct str rest = str_from(word, len);
    take_letter(&rest);
    for (struct str after = rest; take_joined(&after) == SPACED;)
        rest = after;
    return word.len - rest.len;
}

size_t references_clause(struct str word) {
    struct str rest = word;
    for (struct str after = rest; take_joined(&after) != PUNCTUATION;)
        rest = after;
    str_skip(&rest, "/");
    return word.len - rest.len;
}

static enum letter letter_before(struct str source, const char *at) {
    struct str last = {0};
    for (size_t len = 1; len <= 4 && !last.len; len++)
        last = utf8_tail(str_between(source.data, at), len);
    return take_letter(&last);
}

/* An `@` follows no letter, as it does in an address, and is no part of a URL. */
static bool starts_mention(struct str source, const char *at) {
    struct str before = utf8_tail(str_between(source.data, at), MAX_PATH_BYTES),
               word = str_from(before, before.len);
    if (letter_before(source, at) == SPACED || str_ends(before, "\\"))
        return false;
    while (str_ends(before, "/") && word.len < before.len && !isspace((unsigned char)word.data[-1]))
        word = (struct str){word.data - 1, word.len + 1};
    return !str_find(word, str_of("://"));
}

static bool starts_path(struct str source, const char *at) {
    struct str rest = str_between(at, str_end(source));
    if (str_starts(rest, "//") || !(strchr("/~'\"", *at) || str_starts(rest, "file://")))
        return false;
    enum letter before = letter_before(source, at);
    return before != SPACED && (before != JOINER || at[-1] == '_');
}

static bool starts_range(struct str text) {
    return (str_skip(&text, ":") || str_skip(&text, "#L")) && text.len && isdigit((unsigned char)*text.data);
}

/* Takes one word as a shell would, since that is how a terminal writes a dropped file's name. */
static struct str take_word(struct str source, struct str rest, struct buf *word) {
    bool quoted = rest.len && (*rest.data == '"' || *rest.data == '\'');
    char quote = quoted ? *rest.data : '\0';
    for (rest = str_from(rest, quoted); rest.len && *rest.data != '\n' && word->len < MAX_PATH_BYTES;
         rest = str_from(rest, 1)) {
        if (quoted && *rest.data == quote && starts_range(str_from(rest, 1))) {
            quoted = false; /* a line range follows */
            continue;
        }
        bool next_mention =
            *rest.data == '@' && word->len && rest.data[-1] != '/' && starts_mention(source, rest.data);
        if (quoted ? *rest.data == quote : isspace((unsigned char)*rest.data) || next_mention)
            break;
        if (*rest.data == '\\' && rest.len > 1 && !quoted)
            rest = str_from(rest, 1);
        buf_addc(word, *rest.data);
    }
    return rest;
}

struct finding {
    references *found;
    const char *read_until;
    const char *counted_until; /* the start of the last text, which is in `row` */
    size_t row;
};

static void add_reference(struct finding *finding, struct str word, bool marked, bool is_url) {
    struct buf plain = {0};
    is_url |= str_skip(&word, "file://");
    buf_add_replacing(&plain, word, "%20", str_of(is_url ? " " : "%20"));
    vec_push(finding->found, (struct reference){buf_detach(&plain), finding->row, marked});
}

/* A word may run on past this piece of text: Markdown takes the `_` of `__init__.py` for emphasis. */
static void find_words(struct reading *reading, struct str text, bool code) {
    struct finding *finding = reading->ctx;
    struct str source = reading->source;
    if (text.data > finding->counted_until) {
        finding->row += str_count(str_between(finding->counted_until, text.data), '\n');
        finding->counted_until = text.data;
    }
    for (const char *at = GREATER(text.data, finding->read_until); !code && at < str_end(text); at++) {
        bool marked = *at == '@';
        if (!(marked ? starts_mention(source, at) : starts_path(source, at)))
            continue;
        AUTO_BUF(word);
        struct str rest = take_word(source, str_between(at + marked, str_end(source)), &word);
        if (word.len)
            add_reference(finding, buf_str(&word), marked, false);
        if (word.len &&
            (!strchr("'\"", *at) || strchr("/~", *word.data))) { /* a quotation may hold a mention */
            finding->read_until = rest.data;
            at = rest.data - 1;
        }
    }
}

static void find_image(struct reading *reading, struct str target) {
    add_reference(reading->ctx, target, false, true);
}

void references_find(struct str prose, references *found) {
    struct finding finding = {found, prose.data, prose.data, 0};
    read_markdown(
        (struct reading){.source = prose, .on_text = find_words, .on_image = find_image, .ctx = &finding});
}

void references_release(references *found) {
    vec_each (reference, found)
        free(reference->word);
    vec_release(found);
}

static void find_slash(struct reading *reading, struct str text, bool code) {
    size_t offset = (size_t)(text.data - reading->source.data);
    if (!code && *text.data == '/' && (offset == 0 || text.data[-1] == '\n'))
        vec_push((offsets *)reading->ctx, offset);
}

void references_slash_lines(struct str prose, offsets *lines) {
    read_markdown((struct reading){.source = prose, .on_text = find_slash, .ctx = lines});
}
