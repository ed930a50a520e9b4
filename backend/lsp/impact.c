#include "lsp/impact.h"

#include "base/utf8.h"
#include "host/live_file.h"

enum {
    WAIT_MS = 1000,
    WAIT_UNDER_LIMIT_MS = 5000, /* where running out of time means asking the user */
    MAX_DECLARATIONS = 50,
    MAX_NAMED = 5,
    MAX_NAME_BYTES = 80,
    MAX_HEAD_BYTES = 2000,
    MAX_ROWS_ABOVE_NAME = 2, /* for a return type or an attribute */
    DIAGNOSTICS_MS = 1500,
    MAX_LISTED = 20,
};

struct blast {
    const struct diff *diff;
    struct str after;
    VEC(const char *) rows;   /* where those of the old text start */
    VEC(struct spot) changed; /* the names of the altered declarations, in the old text */
    struct strings names, files;
    size_t references;
};

static void blast_release(struct blast *blast) {
    vec_release(&blast->rows);
    vec_release(&blast->changed);
    strings_release(&blast->names);
    strings_release(&blast->files);
}

/* Where what users of a symbol rely on ends: after a function's parameters, or before a value or body. */
static const char *head_end(struct str from_name, bool is_function) {
    struct str text = str_upto(from_name, MAX_HEAD_BYTES);
    size_t depth = 0;
    for (const char *at = text.data; at < str_end(text); at++) {
        depth += *at == '(';
        if (*at == ')' && depth && --depth == 0) {
            struct str result_type = str_trim(str_first_line(str_between(at + 1, str_end(text))));
            if (is_function && (str_ends(result_type, "{") || str_ends(result_type, ":")))
                return str_end(result_type);
            return at + 1;
        }
        if (!depth && (strchr("{;\n", *at) || (*at == '=' && !is_function)))
            return at + 1;
    }
    return str_end(text);
}

static size_t occurrences(struct str text, struct str piece) {
    size_t count = 0;
    for (const char *at; (at = str_find(text, piece)); count++)
        text = str_between(at + piece.len, str_end(text));
    return count;
}

static bool is_altered(const struct blast *blast, struct str head, size_t row) {
    size_t last = row + str_count(head, '\n');
    vec_each (hunk, &blast->diff->hunks)
        if (hunk->old.row <= last && hunk->old.row + hunk->old.rows > row)
            return occurrences(blast->after, head) < occurrences(blast->diff->old, head);
    return false;
}

static void note_if_altered(struct blast *blast, const cJSON *symbol) {
    size_t row = lsp_row(symbol);
    if (row >= blast->rows.len)
        return;
    const char *end = str_end(blast->diff->old);
    struct str name = lsp_bare_name(json_get_string(symbol, "name"));
    const char *at = lsp_find_name(str_first_line(str_between(blast->rows.items[row], end)), name);
    if (!at)
        return;
    size_t top = (size_t)json_get_int(json_at(symbol, "range", "start"), "line");
    if (!json_get(symbol, "range") || row - top > MAX_ROWS_ABOVE_NAME)
        top = row;
    const char *stop = head_end(str_between(at, end), lsp_is_function(symbol));
    if (!is_altered(blast, str_trim_start(str_between(blast->rows.items[top], stop)), top))
        return;
    vec_push(&blast->changed, lsp_spot(blast->diff->old, at));
    strings_take(&blast->names, str_dup(name));
}

static void find_altered(struct blast *blast, const cJSON *symbols) {
    json_each (symbol, symbols) {
        if (blast->changed.len > MAX_DECLARATIONS)
            return;
        note_if_altered(blast, symbol);
        if (!lsp_is_function(symbol))
            find_altered(blast, json_get(symbol, "children"));
    }
}

static bool is_missing(const cJSON *answer) {
    return !answer || json_get(answer, "error");
}

/* Returns whether it is complete. A server that cannot tell makes it so. */
static bool measure(struct blast *blast, struct lsp_client *lsp) {
    const cJSON *answer = lsp_request(lsp, "textDocument/documentSymbol", blast->diff->old, NULL, NULL);
    str_each (line, blast->diff->old, '\n')
        vec_push(&blast->rows, line.data);
    find_altered(blast, json_get(answer, "result"));
    vec_each (name, &blast->changed) {
        if (is_missing(answer) || json_get_bool(answer, "unsupported"))
            break;
        if (name == blast->changed.items + MAX_DECLARATIONS)
            return false;
        answer = lsp_references(lsp, blast->diff->old, name);
        json_each (location, json_get(answer, "result")) {
            AUTO_FREE char *path = lsp_path(location);
            /* Some servers list the declaration whether asked to or not. */
            if (!path || (streq(path, lsp->call->action.target) && lsp_row(location) == name->row))
                continue;
            blast->references++;
            strings_add_once(&blast->files, path);
        }
    }
    return !is_missing(answer);
}

static void describe(struct buf *out, const struct blast *blast, bool complete) {
    buf_addf(out, "Blast radius: %s%zu reference%s in %zu file%s", complete ? "" : "at least ",
             blast->references, blast->references == 1 ? "" : "s", blast->files.len,
             blast->files.len == 1 ? "" : "s");
    for (size_t i = 0; i < LESSER(blast->names.len, MAX_NAMED); i++) {
        buf_adds(out, i ? ", `" : " to `");
        utf8_add_excerpt(out, str_of(blast->names.items[i]), MAX_NAME_BYTES);
        buf_addc(out, '`');
    }
    buf_adds(out, blast->names.len > MAX_NAMED ? " and others.\n" : ".\n");
}

void impact_add_blast(struct buf *out, struct lsp_client *lsp, const struct diff *diff, struct str after) {
    struct call *call = lsp->call;
    size_t limit = (size_t)json_get_int(call->workspace->guard.settings->values, "max_blast_radius");
    AUTO(blast_release) struct blast blast = {.diff = diff, .after = after};
    lsp->deadline_ms = clock_ms() + (limit ? WAIT_UNDER_LIMIT_MS : WAIT_MS);
    bool complete = measure(&blast, lsp);
    if (blast.references)
        describe(out, &blast, complete);
    else if (!complete && (blast.changed.len || limit))
        buf_adds(out, "Blast radius: not measured in time.\n");
    if (limit && blast.references > limit)
        call->action.caution =
            xformat("it changes declarations with %zu references, and max_blast_radius is %zu",
                    blast.references, limit);
    else if (limit && !complete)
        call->action.caution = xstrdup("its blast radius could not be measured in time");
    if (call->action.caution)
        call->advice =
            "Split the change into steps that each affect fewer references (max_blast_radius): add "
            "the new form beside the old, move its users over, then remove the old.";
}

/* New errors */

static cJSON *errors_among(const cJSON *diagnostics) {
    cJSON *errors = cJSON_CreateArray();
    json_each (diagnostic, diagnostics)
        if (lsp_severity(diagnostic) == SEVERITY_ERROR)
            json_push(errors, json_copy(diagnostic));
    return errors;
}

/* By message, as lines move. Each old error excuses one new one. */
static bool take_match(cJSON *old_errors, const cJSON *error) {
    json_each (old, old_errors) {
        if (streq(json_get_string(old, "message"), json_get_string(error, "message"))) {
            cJSON_Delete(cJSON_DetachItemViaPointer(old_errors, old));
            return true;
        }
    }
    return false;
}

void impact_add_errors(struct lsp_client *lsp, const struct buf *before, struct str after, bool saved) {
    struct call *call = lsp->call;
    AUTO_JSON cJSON *errors =
        errors_among(json_get(lsp_diagnostics(lsp, after, saved, DIAGNOSTICS_MS), "diagnostics"));
    const cJSON *earlier = lsp->diagnostics;
    /* The servers have said nothing of a file without a buffer. Most edits break nothing, and so need not
     * wait for what they think of the old text. */
    if (json_first(errors) && !earlier && before) {
        const cJSON *answer = lsp_diagnostics(lsp, buf_str(before), false, DIAGNOSTICS_MS);
        live_reload(call->workspace->host); /* which takes the old text back from the servers */
        earlier = answer ? json_get(answer, "diagnostics") : errors;
    }
    AUTO_JSON cJSON *old_errors = errors_among(earlier);
    AUTO_BUF(lines);
    size_t count = 0;
    json_each (error, errors)
        if (!take_match(old_errors, error) && count++ < MAX_LISTED)
            lsp_add_diagnostic(&lines, call, error);
    if (count > MAX_LISTED)
        buf_addf(&lines, "[%zu more]", count - MAX_LISTED);
    if (count)
        buf_addf(&call->result, "\nNew errors:\n%.*s", STR_ARGS(str_trim_end(buf_str(&lines))));
}
