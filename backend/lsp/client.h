/* Questions about a call's target to the language servers of the user's editor. */
#pragma once

#include "call/tool.h"

struct lsp_client {
    struct call *call;
    bool served; /* some server handles the file */
    /* What the servers had said when it was found. NULL if the file has no buffer: it is
     * then lent to them, as the `text` of each question. */
    cJSON *diagnostics;
    uint64_t deadline_ms; /* for requests, by clock_ms() */
};

/* A place in a text. */
struct spot {
    size_t row;
    struct str prefix; /* of its line; the editor counts it in the server's units */
};

/* Starts `lsp`, and waits. False if there is no editor. */
bool lsp_find(struct lsp_client *lsp, struct call *call);
void lsp_release(struct lsp_client *lsp);

/* These wait. The answer, which doc/protocol.md describes, lasts until the next wait. It is NULL if the time
 * ran out, or the turn was stopped. */

/* Takes `params`, to which the document and the position are added. It and `at` may be NULL. */
const cJSON *lsp_request(struct lsp_client *lsp, const char *method, struct str text, cJSON *params,
                         const struct spot *at);
/* The references to the name `at`, without its declarations. */
const cJSON *lsp_references(struct lsp_client *lsp, struct str text, const struct spot *at);
const cJSON *lsp_diagnostics(struct lsp_client *lsp, struct str text, bool just_saved, uint64_t wait_ms);

/* Reading the answers. */

enum {
    SEVERITY_ERROR = 1,
    SEVERITY_WARNING
};

/* The row on which a symbol's name, a location or a diagnostic starts. */
size_t lsp_row(const cJSON *item);
/* The resolved path of a location or a symbol, which the caller frees; NULL if it names no file. */
char *lsp_path(const cJSON *item);
const char *lsp_kind(const cJSON *symbol);
/* Whether what is declared inside the symbol is local to it. */
bool lsp_is_function(const cJSON *symbol);
/* The bare name in what a server calls a symbol, such as `M.add` or `add(int)`. */
struct str lsp_bare_name(const char *name);
/* The first occurrence of `name` that is not part of a longer word; otherwise NULL. */
const char *lsp_find_name(struct str text, struct str name);
struct spot lsp_spot(struct str text, const char *at);

int64_t lsp_severity(const cJSON *diagnostic);
/* Adds a line, without the message if that may quote a file that the model may not read. */
void lsp_add_diagnostic(struct buf *out, const struct call *call, const cJSON *diagnostic);
