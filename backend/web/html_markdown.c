#include "web/html_markdown.h"

#include "io/http_url.h"
#include "web/html_tree.h"

#define BLANKS " \t\r\n\f"
#define HEADINGS "h1 h2 h3 h4 h5 h6"
#define BLOCKS                                                                                               \
    "p div section article main header footer aside figure figcaption details summary dl dt dd form "        \
    "fieldset address center caption tr td th li"

enum {
    MAX_DEPTH = 100, /* what is nested deeper keeps only its text */
    MAX_COLSPAN = 50
};

struct page {
    const char *base;
    bool whole; /* it marks no main content, so what surrounds that must be left out here */
    int depth;
    bool too_long;
};

typedef void element_fn(struct page *page, struct buf *out, const xmlNode *node);

static element_fn add_node;

/* Text. */

static bool is_unseen(const xmlNode *node) {
    const char *hidden = html_attribute(node, "hidden");
    return html_is(node, "script style title template svg iframe select nav dialog") ||
           (hidden && !streq(hidden, "until-found")) || streq(html_attribute(node, "aria-hidden"), "true") ||
           streq(html_attribute(node, "role"), "navigation");
}

static bool starts_line(const struct buf *out) {
    return !out->len || out->data[out->len - 1] == '\n';
}

/* An empty buffer takes a space, as it may be put after a word. */
static void add_space(struct buf *out) {
    if (!out->len || !strchr(BLANKS, out->data[out->len - 1]))
        buf_addc(out, ' ');
}

static bool looks_like_block(struct str word) {
    return str_count(word, '#') == word.len || str_is(word, ">") || str_starts(word, "```") ||
           str_starts(word, "~~~");
}

static void add_words(struct buf *out, const char *text) {
    while (text && *text) {
        struct str word = {text, strcspn(text, BLANKS)};
        if (!word.len)
            add_space(out);
        else if (starts_line(out) && looks_like_block(word))
            buf_addc(out, '\\');
        buf_add(out, word);
        text += word.len ? word.len : strspn(text, BLANKS);
    }
}

/* All the text in `root`, with its own white space. */
static void add_verbatim(struct buf *out, const xmlNode *root) {
    for (const xmlNode *node = root; node;) {
        bool seen = node == root || !(is_unseen(node) || html_is(node, "button"));
        if (html_is(node, "br") || (html_is(node, BLOCKS) && !starts_line(out)))
            buf_addc(out, '\n');
        buf_add_replacing(out, str_of(html_text(node)), "\r\n", str_of("\n"));
        node = html_next(node, root, seen);
    }
}

static void add_plain(struct buf *out, const xmlNode *node) {
    AUTO_BUF(text);
    add_verbatim(&text, node);
    add_words(out, text.data);
}

static void add_break(struct buf *out, const char *newlines) {
    buf_set_len(out, str_trim_end(buf_str(out)).len);
    buf_adds(out, newlines);
}

static void add_children(struct page *page, struct buf *out, const xmlNode *node) {
    for (const xmlNode *child = node->children; child; child = child->next)
        add_node(page, out, child);
}

/* Fills `line` with the children, and returns it without the spaces around it. */
static struct str children_on_one_line(struct page *page, struct buf *line, const xmlNode *node) {
    AUTO_BUF(text);
    add_children(page, &text, node);
    add_words(line, text.data);
    return str_trim(buf_str(line));
}

/* Adds `text` with `indent` before each line but the first. */
static void add_indented(struct buf *out, struct str text, const char *indent) {
    bool first = true;
    for (struct str line; out->len <= MAX_PAGE_BYTES && str_next(&text, '\n', &line); first = false)
        if (first)
            buf_add(out, line);
        else
            buf_addf(out, "\n%.*s%.*s", STR_ARGS(line.len ? str_of(indent) : str_trim(str_of(indent))),
                     STR_ARGS(line));
}

/* Inline elements. */

/* Markdown wants the spaces outside the marks. */
static void add_wrapped(struct buf *out, const char *open, const struct buf *inside, const char *close) {
    struct str text = str_trim(buf_str(inside));
    if (str_starts(buf_str(inside), " "))
        add_space(out);
    if (text.len)
        buf_addf(out, "%s%.*s%s", open, STR_ARGS(text), close);
    if (str_ends(buf_str(inside), " "))
        add_space(out);
}

static void add_emphasis(struct page *page, struct buf *out, const xmlNode *node) {
    const char *mark = html_is(node, "b strong") ? "**" : html_is(node, "i em") ? "*" : "~~";
    AUTO_BUF(inside);
    add_children(page, &inside, node);
    if (str_count(buf_str(&inside), '\n'))
        buf_add(out, buf_str(&inside));
    else
        add_wrapped(out, mark, &inside, mark);
}

static char *backticks_around(struct str code, size_t least) {
    size_t count = GREATER(str_longest_run(code, '`') + 1, least);
    char *ticks = memset(xmalloc(count + 1), '`', count);
    ticks[count] = '\0';
    return ticks;
}

static void add_code(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_BUF(code);
    AUTO_BUF(line);
    add_verbatim(&code, node);
    buf_add_replacing(&line, buf_str(&code), "\n", str_of(" "));
    AUTO_FREE char *ticks = backticks_around(buf_str(&line), 1);
    AUTO_FREE char *open = xformat("%s%s", ticks, ticks[1] ? " " : "");
    AUTO_FREE char *close = xformat("%s%s", ticks[1] ? " " : "", ticks);
    add_wrapped(out, open, &line, close);
}

/* "](URL)", or NULL for what leads nowhere else on the web. */
static char *link_ending(const struct page *page, const char *reference) {
    AUTO_FREE char *url = reference && *reference != '#' ? url_resolve(page->base, reference) : NULL;
    if (!url)
        return NULL;
    return strpbrk(url, "()") ? xformat("](<%s>)", url) : xformat("](%s)", url);
}

static void add_link(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_FREE char *ending = link_ending(page, html_attribute(node, "href"));
    AUTO_BUF(label);
    add_children(page, &label, node);
    struct str text = str_trim(buf_str(&label));
    if (str_is(text, "¶") || str_is(text, "§") || str_is(text, "\\#")) /* a heading's own anchor */
        return;
    if (ending && !str_count(buf_str(&label), '\n')) {
        add_wrapped(out, "[", &label, ending);
        return;
    }
    buf_add(out, buf_str(&label));
    if (ending && text.len)
        buf_addf(out, "[link%s", ending);
}

static void add_image(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_FREE char *ending = link_ending(page, html_attribute(node, "src"));
    AUTO_BUF(label);
    add_words(&label, html_attribute(node, "alt"));
    add_wrapped(out, ending ? "![" : "", &label, ending ? ending : "");
}

static void add_line_break(struct page *page, struct buf *out, const xmlNode *node) {
    add_break(out, out->len && starts_line(out) ? "\n\n" : "\n");
}

/* Blocks. The blank lines around them are added by add_node(). */

static void add_heading(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_BUF(line);
    struct str text = children_on_one_line(page, &line, node);
    if (text.len)
        buf_addf(out, "%.*s %.*s", html_tag(node)[1] - '0', "######", STR_ARGS(text));
}

static void add_rule(struct page *page, struct buf *out, const xmlNode *node) {
    buf_adds(out, "---");
}

static void add_quote(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_BUF(inside);
    add_children(page, &inside, node);
    struct str text = str_trim(buf_str(&inside));
    buf_adds(out, text.len ? "> " : "");
    add_indented(out, text, "> ");
}

static struct str language_of(const xmlNode *node) {
    const char *classes = node ? html_attribute(node, "class") : NULL;
    str_each (name, str_of(classes), ' ')
        if (str_skip(&name, "language-") || str_skip(&name, "lang-"))
            return str_upto(name, strcspn(name.data, BLANKS "`"));
    return str_of("");
}

static void add_listing(struct page *page, struct buf *out, const xmlNode *node) {
    AUTO_BUF(text);
    add_verbatim(&text, node);
    struct str code = str_trim_end(buf_str(&text)), language = language_of(node);
    if (!language.len)
        language = language_of(html_find(node, "code"));
    str_skip(&code, "\n");
    AUTO_FREE char *fence = backticks_around(code, 3);
    if (code.len)
        buf_addf(out, "%s%.*s\n%.*s\n%s", fence, STR_ARGS(language), STR_ARGS(code), fence);
}

static long number_attribute(const xmlNode *node, const char *name, long most) {
    const char *value = html_attribute(node, name);
    long number = value ? strtol(value, NULL, 10) : 1;
    return GREATER(LESSER(number, most), 0);
}

static void add_list(struct page *page, struct buf *out, const xmlNode *node) {
    long number = number_attribute(node, "start", 999999999);
    for (const xmlNode *child = node->children; child && out->len <= MAX_PAGE_BYTES; child = child->next) {
        bool is_item = html_is(child, "li") && !is_unseen(child);
        AUTO_BUF(item);
        (is_item ? add_children : add_node)(page, &item, child);
        struct str text = str_trim(buf_str(&item));
        if (!text.len)
            continue;
        AUTO_FREE char *mark =
            is_item && html_is(node, "ol") ? xformat("%ld. ", number++) : xstrdup(is_item ? "- " : "  ");
        AUTO_FREE char *indent = xformat("%*s", (int)strlen(mark), "");
        buf_adds(out, mark);
        add_indented(out, text, indent);
        buf_addc(out, '\n');
    }
}

/* Tables. */

/* Returns how many columns it has. */
static long add_row(struct page *page, struct buf *out, const xmlNode *row) {
    long columns = 0;
    for (const xmlNode *cell = row->children; cell && out->len <= MAX_PAGE_BYTES; cell = cell->next) {
        if (!html_is(cell, "td th"))
            continue;
        AUTO_BUF(line);
        buf_adds(out, columns++ ? " " : "| ");
        buf_add_replacing(out, children_on_one_line(page, &line, cell), "|", str_of("\\|"));
        buf_adds(out, " |");
        for (long span = number_attribute(cell, "colspan", MAX_COLSPAN); span > 1; span--, columns++)
            buf_adds(out, " |");
    }
    return columns;
}

static void add_grid(struct page *page, struct buf *out, const xmlNode *table) {
    AUTO_BUF(head);
    AUTO_BUF(body);
    long head_columns = 0, columns = 0;
    for (const xmlNode *node = table; node; node = html_next(node, table, !is_unseen(node))) {
        if (html_is(node, "caption"))
            add_node(page, out, node);
        if (!html_is(node, "tr") || is_unseen(node))
            continue;
        long count = add_row(page, head_columns ? &body : &head, node);
        if (head_columns && count)
            buf_addc(&body, '\n');
        head_columns = head_columns ? head_columns : count;
        columns = GREATER(columns, count);
    }
    /* Markdown drops the cells that the first row has no column for. */
    buf_add(out, buf_str(&head));
    for (long i = head_columns; i < columns; i++)
        buf_adds(out, " |");
    for (long i = 0; i < columns; i++)
        buf_adds(out, i ? "---|" : "\n|---|");
    buf_addf(out, "\n%s", buf_cstr(&body));
}

static void add_table(struct page *page, struct buf *out, const xmlNode *table) {
    bool is_layout = !html_find(table, "tr") || html_find(table, "table pre blockquote " HEADINGS) ||
                     streq(html_attribute(table, "role"), "presentation");
    (is_layout ? add_children : add_grid)(page, out, table);
}

/* The page. */

static const struct {
    const char *tags;
    element_fn *add;
    bool is_block;
} elements[] = {
    {BLOCKS, add_children, true},
    {HEADINGS, add_heading, true},
    {"ul ol menu", add_list, true},
    {"pre", add_listing, true},
    {"table", add_table, true},
    {"blockquote", add_quote, true},
    {"hr", add_rule, true},
    {"a", add_link, false},
    {"code kbd samp tt", add_code, false},
    {"b strong i em del s", add_emphasis, false},
    {"img", add_image, false},
    {"br", add_line_break, false},
};

static void add_element(struct page *page, struct buf *out, const xmlNode *node) {
    for (size_t i = 0; i < COUNT(elements); i++) {
        if (!html_is(node, elements[i].tags))
            continue;
        bool is_sublist = elements[i].add == add_list && html_is(node->parent, "li");
        if (elements[i].is_block)
            add_break(out, is_sublist ? "\n" : "\n\n");
        elements[i].add(page, out, node);
        if (elements[i].is_block)
            add_break(out, "\n\n");
        return;
    }
    add_children(page, out, node);
}

static bool is_surrounding(const xmlNode *node) {
    if (!html_is(node, "header footer aside"))
        return false;
    while (node && !html_is(node, "article section"))
        node = node->parent;
    return !node;
}

static void add_node(struct page *page, struct buf *out, const xmlNode *node) {
    if (page->too_long || is_unseen(node) || (page->whole && is_surrounding(node)))
        return;
    page->depth++;
    if (!*html_tag(node))
        add_words(out, html_text(node));
    else if (page->depth > MAX_DEPTH)
        add_plain(out, node);
    else
        add_element(page, out, node);
    page->depth--;
    page->too_long |= out->len > MAX_PAGE_BYTES;
}

/* NULL if the page does not mark it. */
static const xmlNode *find_main(const xmlNode *document) {
    for (const xmlNode *node = document; node; node = html_next(node, document, !is_unseen(node)))
        if ((html_is(node, "main") || streq(html_attribute(node, "role"), "main")) && !is_unseen(node))
            return node;
    return NULL;
}

bool html_to_markdown(struct buf *out, struct str html, const char *url, struct error *err) {
    AUTO(html_release) xmlNode *document = html_parse(html, err);
    if (!document)
        return false;
    const xmlNode *base = html_find(document, "base"), *content = find_main(document);
    AUTO_FREE char *own_base = base ? url_resolve(url, html_attribute(base, "href")) : NULL;
    struct page page = {.base = own_base ? own_base : url};
    AUTO_BUF(body);
    if (content)
        add_children(&page, &body, content);
    page.whole = !str_trim(buf_str(&body)).len;
    if (page.whole)
        add_children(&page, &body, document);
    if (page.too_long)
        return error_set(err, ERROR_FAILED, "the page is over %d MB as Markdown", MAX_PAGE_BYTES >> 20);

    struct str text = str_trim(buf_str(&body));
    const xmlNode *title = str_starts(text, "# ") ? NULL : html_find(document, "title");
    AUTO_BUF(heading);
    if (title)
        add_plain(&heading, title);
    if (str_trim(buf_str(&heading)).len)
        buf_addf(out, "# %.*s%s", STR_ARGS(str_trim(buf_str(&heading))), text.len ? "\n\n" : "");
    buf_add(out, text);
    return true;
}
