#include "edits/edits.h"

#include "base/path.h"
#include "base/utf8.h"
#include "document/syntax.h"
#include "guard/scrub.h"
#include "guard/secrets.h"
#include "provider/think_tags.h"
#include "session/aside.h"

#include <ctype.h>

enum {
    MAX_BEFORE_BYTES = 12000,
    MAX_AFTER_BYTES = 6000,
    MAX_SELECTION_BYTES = 256 << 10,
    MAX_COMPARED_BYTES = 400,
    RUN_BYTES = 4
};

/* What a fence holds that wraps the whole of `text`, and is not merely the first of several; or no data. */
static struct str inside_wrapper(struct str text) {
    struct str inside = syntax_unfence(text), marks = syntax_fence(str_first_line(str_trim(text)));
    for (struct str rest = inside, line; str_next(&rest, '\n', &line);)
        if (str_equal(str_upto(line, marks.len), marks)) /* an opening fence nests; a bare one closes */
            return syntax_closes_fence(line, marks) ? (struct str){0} : inside;
    return inside;
}

/* What stands between <name> and </name>. No data if the selection has that tag itself. */
static struct str inside_tag(struct str answer, const char *name, struct str selection) {
    AUTO_FREE char *opening = xformat("<%s>", name);
    AUTO_FREE char *closing = xformat("</%s>", name);
    const char *start = str_find(selection, str_of(opening)) ? NULL : str_find(answer, str_of(opening));
    const char *end = start ? str_find(str_between(start, str_end(answer)), str_of(closing)) : NULL;
    return end ? str_between(start + strlen(opening), end) : (struct str){0};
}

static struct str unwrap(struct str answer, struct str selection) {
    if (think_tags_strip(selection).len == selection.len)
        answer = think_tags_strip(answer);
    struct str tagged = inside_tag(answer, "selection", selection);
    answer = tagged.data ? tagged : answer;
    struct str inside = inside_wrapper(answer);
    bool wrapped = inside.data && (!syntax_unfence(selection).data || syntax_unfence(inside).data);
    return syntax_trim_prose(wrapped ? inside : answer);
}

/* The indentation of the least indented line, leaving out the first if it is not `whole`. */
static struct str common_indent(struct str text, bool whole) {
    struct str common = {0};
    for (struct str line; str_next(&text, '\n', &line); whole = true)
        if (whole && str_trim(line).len && (!common.data || str_indent(line).len < common.len))
            common = str_indent(line);
    return common;
}

void eval_fit(struct buf *out, struct str answer, struct str before, struct str selection) {
    struct str text = unwrap(answer, selection), lead = str_last_line(before),
               body = syntax_trim_prose(selection);
    if (!text.len)
        return;
    bool mid_line = lead.len > 0 && !str_starts(selection, "\n");
    /* Models tend to answer flush left. An answer that is indented at all is taken at its word. */
    struct str wanted = mid_line ? str_indent(lead) : common_indent(body, true);
    struct str missing = common_indent(text, !mid_line).len ? (struct str){0} : wanted;
    if (body.len)
        buf_add(out, str_between(selection.data, body.data));
    if (mid_line && (body.len || !str_trim(lead).len)) {
        buf_add(out, str_indent(body));
        text = str_trim_start(text);
    }
    for (struct str line; str_next(&text, '\n', &line); mid_line = false) {
        if (str_trim(line).len && !mid_line)
            buf_add(out, missing);
        buf_add(out, line);
        buf_adds(out, text.len ? "\n" : "");
    }
    if (body.len)
        buf_add(out, str_between(str_end(body), str_end(selection)));
}

static bool ends_sentence(struct str line) {
    static const char *const endings[] = {".", "?", "!", "…", "。", "？", "！", "।", "؟"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (str_ends(line, endings[i]))
            return true;
    return false;
}

/* In any language: it opens with a capital, a `name` or a letter beyond ASCII, and then either ends as a
 * sentence does or is several words with none of the marks of code. */
static bool is_prose(struct str line) {
    line = str_trim_end(line);
    str_skip(&line, "**");
    unsigned char first = line.len > 2 ? (unsigned char)*line.data : 0;
    if (first < 0x80 && !isupper(first) && (first != '`' || line.data[1] == '`'))
        return false;
    if (ends_sentence(line))
        return true;
    bool quoted = false, is_ascii = true;
    for (size_t i = 0; i < line.len; i++) {
        quoted ^= line.data[i] == '`';
        is_ascii &= (unsigned char)line.data[i] < 0x80;
        if (!quoted && strchr("={};\"", line.data[i]))
            return false;
    }
    bool is_keyword = isupper(first) && isupper((unsigned char)line.data[1]); /* SELECT, RUN */
    return !is_keyword && (!is_ascii || str_count(line, ' ') > 1);
}

/* Whether half of `line` is found in `old`, by runs of bytes, as not every script has spaces. */
static bool resembles(struct str line, struct str old) {
    size_t runs = 0, shared = 0;
    old = str_upto(old, MAX_COMPARED_BYTES);
    for (line = str_upto(line, MAX_COMPARED_BYTES); line.len >= RUN_BYTES; line = str_from(line, 1), runs++)
        shared += str_find(old, str_upto(line, RUN_BYTES)) != NULL;
    return 2 * shared > runs;
}

static bool is_new_prose(struct str line, struct str old) {
    return is_prose(line) && !resembles(line, old);
}

static bool has_fence(struct str text) {
    for (struct str line; str_next(&text, '\n', &line);)
        if (syntax_fence(line).len)
            return true;
    return false;
}

bool eval_is_remark(struct str answer, struct str selection) {
    answer = str_trim(think_tags_strip(answer));
    selection = str_trim(selection);
    if (inside_tag(answer, "selection", selection).data || inside_wrapper(answer).data)
        return false;
    return (str_find(answer, str_of("<answer>")) && !str_find(selection, str_of("<answer>"))) ||
           (has_fence(answer) && !has_fence(selection)) || is_new_prose(str_first_line(answer), selection) ||
           is_new_prose(str_last_line(answer), utf8_tail(selection, MAX_COMPARED_BYTES));
}

/* The first fence of a remark, or else all of it. */
static struct str code_of(struct str remark) {
    struct str marks = {0};
    for (struct str rest = remark, line; str_next(&rest, '\n', &line);) {
        if (syntax_closes_fence(line, marks))
            return str_between(marks.data, str_end(line));
        marks = marks.len ? marks : syntax_fence(line);
    }
    return remark;
}

static void take_answer(struct task *task, const cJSON *params, const struct response *response,
                        struct str answer) {
    struct str selection = str_of(json_get_string(params, "selection")), remark = {0};
    AUTO_BUF(text);
    if (eval_is_remark(answer, selection)) {
        remark = inside_tag(answer, "answer", selection);
        remark = str_trim(remark.data ? remark : think_tags_strip(answer));
    }
    eval_fit(&text, remark.data ? code_of(remark) : answer, str_of(json_get_string(params, "before")),
             selection);
    if (response->error.kind)
        task_fail(task, &response->error);
    else if (response->stop != STOP_END)
        task_failf(task, ERROR_FAILED, "the model's reply was %s",
                   response->stop == STOP_LENGTH ? "cut off" : "refused");
    else if (!text.len && !remark.len && !inside_tag(answer, "selection", selection).data)
        task_failf(task, ERROR_FAILED, "the model's reply was empty");
    else if (!remark.len && strstr(buf_cstr(&text), PLACEHOLDER) && !strstr(selection.data, PLACEHOLDER))
        task_failf(task, ERROR_FAILED,
                   "the reply has " PLACEHOLDER " in place of a value that was hidden from the model");
    else
        json_set_all(task->details, "text", json_take_text(&text), "remark",
                     remark.len ? json_str(remark) : NULL);
}

/* The user chose to send the selection, but not what surrounds it in a secret file. */
static void add_context(struct buf *out, const cJSON *params, const struct guard *guard, struct str text,
                        struct str (*cut)(struct str, size_t), size_t max) {
    AUTO_FREE char *path = path_resolve(guard->cwd, json_get_text(params, "path"));
    if (!secrets_is_path(guard, path))
        scrub_add_part(out, guard, text, cut(text, max));
}

static void add_question(struct buf *out, const cJSON *params, const struct guard *guard) {
    const cJSON *earlier = json_get(params, "earlier");
    const char *instruction = json_get_text(params, "instruction");
    AUTO_BUF(more);
    buf_addf(out, "<file path=\"%s\" language=\"%s\">\n",
             path_relative(json_get_text(params, "path"), guard->cwd), json_get_text(params, "filetype"));
    add_context(out, params, guard, str_of(json_get_string(params, "before")), utf8_tail, MAX_BEFORE_BYTES);
    buf_addf(out, "<selection>%s</selection>", json_get_text(params, "selection"));
    add_context(out, params, guard, str_of(json_get_string(params, "after")), utf8_head, MAX_AFTER_BYTES);
    buf_adds(out, "\n</file>\n");
    json_each (line, json_get(params, "diagnostics"))
        buf_addf(&more, "%s\n", str_of(cJSON_GetStringValue(line)).data);
    if (more.len)
        buf_addf(out, "The editor's diagnostics for the selection, which starts on line %lld:\n",
                 (long long)json_get_int(params, "line"));
    if (earlier)
        buf_addf(&more,
                 "\nYou have rewritten the selection already. Its lines were:\n<before>\n%s\n</before>\n",
                 json_get_text(earlier, "lines"));
    add_context(out, params, guard, buf_str(&more), utf8_head, MAX_BEFORE_BYTES);
    json_each (old, json_get(earlier, "instructions"))
        buf_addf(out, "An earlier instruction, which still holds: %s\n",
                 str_of(cJSON_GetStringValue(old)).data);
    buf_addf(out, "\n%s", *instruction ? instruction : "No instruction was given.");
}

static struct model *choose_model(struct task *task, const struct settings *settings) {
    model_discover(settings, NULL);
    AUTO_FREE char *usual = task_must_end(task) ? NULL : model_default(settings, &task->error);
    AUTO_FREE char *small = usual ? model_small(settings, usual) : NULL;
    return small ? model_new(settings, small, &task->error) : NULL;
}

void eval_run(struct task *task, const cJSON *params) {
    AUTO_FREE char *cwd = path_resolve(NULL, json_get_text(params, "cwd"));
    AUTO_PROJECT *project = project_open(cwd, &task->error);
    if (strlen(json_get_text(params, "selection")) > MAX_SELECTION_BYTES)
        task_failf(task, ERROR_SETUP, "the selection is larger than the limit of %d KB",
                   MAX_SELECTION_BYTES >> 10);
    struct model *model = project ? choose_model(task, &project->settings) : NULL;
    if (!model)
        return;
    struct guard guard = project_guard(project, cwd);
    struct aside aside = {model, "replace", .effort = "off"};
    AUTO_BUF(question);
    add_question(&question, params, &guard);
    const struct response *response = aside_ask(&aside, task, buf_str(&question));
    take_answer(task, params, response, buf_str(&aside.answer));
    buf_release(&aside.answer);
    model_free(model);
}
