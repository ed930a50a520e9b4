#include "web/html_tree.h"

#include "base/utf8.h"

#include <dlfcn.h>
#include <libxml/HTMLparser.h>

#if LIBXML_VERSION >= 21400
#define ABI "16"
#else
#define ABI "2"
#endif
#ifdef __APPLE__
#define LIBXML "libxml2." ABI ".dylib"
#else
#define LIBXML "libxml2.so." ABI
#endif

enum {
    /* libxml2 stops, in silence, at a depth of 256, or with HUGE and since 2.14 of 2048. Tags below this are
     * kept from it, so their text goes to the last element that it has. */
    MAX_TREE_DEPTH = 2000
};

static __typeof__(htmlNewParserCtxt) *new_parser;
static __typeof__(htmlCtxtReadMemory) *read_memory;
static __typeof__(htmlFreeParserCtxt) *free_parser;
static __typeof__(xmlFreeDoc) *free_document;

static bool load(struct error *err) {
    void *library = dlopen(LIBXML, RTLD_LAZY);
    return (library && (new_parser = dlsym(library, "htmlNewParserCtxt")) &&
            (read_memory = dlsym(library, "htmlCtxtReadMemory")) &&
            (free_parser = dlsym(library, "htmlFreeParserCtxt")) &&
            (free_document = dlsym(library, "xmlFreeDoc"))) ||
           error_set(err, ERROR_SETUP, "reading HTML needs libxml2: %s", dlerror());
}

/* Stands between the parser and libxml2's own handlers, which build the tree. */
struct depth_limit {
    startElementSAXFunc start;
    endElementSAXFunc end;
    size_t depth;
};

static void on_start_tag(void *parser, const xmlChar *name, const xmlChar **attributes) {
    struct depth_limit *limit = ((htmlParserCtxt *)parser)->_private;
    if (++limit->depth <= MAX_TREE_DEPTH)
        limit->start(parser, name, attributes);
}

static void on_end_tag(void *parser, const xmlChar *name) {
    struct depth_limit *limit = ((htmlParserCtxt *)parser)->_private;
    if (limit->depth <= MAX_TREE_DEPTH)
        limit->end(parser, name);
    limit->depth -= limit->depth > 0;
}

static xmlDoc *read_page(struct str html, const char *encoding, int options) {
    htmlParserCtxt *parser = new_parser();
    if (!parser)
        return NULL;
    struct depth_limit limit = {parser->sax->startElement, parser->sax->endElement, 0};
    parser->_private = &limit;
    parser->sax->startElement = on_start_tag;
    parser->sax->endElement = on_end_tag;
    xmlDoc *document = read_memory(parser, html.data, (int)html.len, NULL, encoding, options);
    free_parser(parser);
    return document;
}

xmlNode *html_parse(struct str html, struct error *err) {
    if (!free_document && !load(err))
        return NULL;
    bool is_utf8 = utf8_text_len(html) == html.len;
    str_skip(&html, UTF8_BOM);
    if (!html.len)
        html = str_of("<p>");
    xmlDoc *document =
        read_page(html, is_utf8 ? "UTF-8" : NULL,
                  HTML_PARSE_NONET | HTML_PARSE_RECOVER | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING |
                      XML_PARSE_HUGE | (is_utf8 ? HTML_PARSE_IGNORE_ENC : 0));
    if (!document)
        error_set(err, ERROR_FAILED, "the page is not HTML");
    return (xmlNode *)document;
}

void html_release(xmlNode **document) {
    if (*document)
        free_document((xmlDoc *)*document);
}

const char *html_tag(const xmlNode *node) {
    return node->type == XML_ELEMENT_NODE ? (const char *)node->name : "";
}

const char *html_text(const xmlNode *node) {
    return node->type == XML_TEXT_NODE ? (const char *)node->content : NULL;
}

const char *html_attribute(const xmlNode *node, const char *name) {
    for (const xmlAttr *at = *html_tag(node) ? node->properties : NULL; at; at = at->next)
        if (streq((const char *)at->name, name))
            return at->children && html_text(at->children) ? html_text(at->children) : "";
    return NULL;
}

bool html_is(const xmlNode *node, const char *tags) {
    return is_one_of(html_tag(node), tags);
}

const xmlNode *html_next(const xmlNode *node, const xmlNode *root, bool enter) {
    if (enter && (node == root || *html_tag(node)) && node->children)
        return node->children;
    while (node != root && !node->next)
        node = node->parent;
    return node == root ? NULL : node->next;
}

const xmlNode *html_find(const xmlNode *root, const char *tags) {
    const xmlNode *node = root;
    while ((node = html_next(node, root, true)) && !html_is(node, tags))
        continue;
    return node;
}
