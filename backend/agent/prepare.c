#include "agent/prepare.h"

#include "agent/agent.h"
#include "agent/mention.h"
#include "base/data.h"
#include "base/utf8.h"
#include "document/references.h"
#include "document/writer.h"
#include "project/overview.h"
#include "prompt/instructions.h"
#include "prompt/library.h"
#include "prompt/slash.h"
#include "tools/builtin.h"

#include <sys/utsname.h>

/* Changes to a text, in order. They reach the host as one edit, since each edit costs a pass over the text.
 */
struct rewrite {
    struct str rest;
    struct buf done;
};

static void rewrite_piece(struct rewrite *rewrite, struct str old, struct str new) {
    buf_add(&rewrite->done, str_between(rewrite->rest.data, old.data));
    buf_add(&rewrite->done, new);
    rewrite->rest = str_between(str_end(old), str_end(rewrite->rest));
}

static void rewrite_finish(struct rewrite *rewrite, struct transcript *transcript) {
    if (rewrite->done.len) {
        buf_add(&rewrite->done, rewrite->rest);
        transcript_rewrite_end(transcript, transcript->text.len, buf_str(&rewrite->done));
    }
    buf_release(&rewrite->done);
}

static void escape_fenced_headings(struct transcript *transcript) {
    struct rewrite rewrite = {.rest = buf_str(&transcript->text)};
    offsets headings = {0};
    references_fenced_headings(rewrite.rest, &headings);
    vec_each (at, &headings)
        rewrite_piece(&rewrite, (struct str){transcript->text.data + *at, 0}, str_of("\\"));
    rewrite_finish(&rewrite, transcript);
    vec_release(&headings);
}

static bool check(struct task *task, const struct snapshot *now) {
    const struct problem *refusal = document_refusal(&now->document);
    if (refusal || task->session->dry) /* the lines of a dry session are about to differ from the user's */
        host_tell(task->session->workspace.host, "problems", json_object("problems", snapshot_problems(now)));
    if (refusal) {
        task->line = refusal->line;
        task_failf(task, ERROR_SETUP, "line %zu: %s", refusal->line, refusal->message);
    } else if (!now->conversation.messages.len) {
        task_failf(task, ERROR_SETUP, "there is nothing to send; write a message under a line `# @user`");
    }
    return !task_must_end(task);
}

static void add_limits(struct buf *out, const cJSON *all) {
    json_each (limits, all) {
        buf_addc(out, '\n');
        writer_marker(out, "limits", false, limits);
    }
}

static void expand_templates_in(struct rewrite *rewrite, struct session *session,
                                const struct sources *sources, struct str prose, struct buf *prefill) {
    offsets lines = {0};
    references_slash_lines(prose, &lines);
    vec_each (at, &lines) {
        struct str line = str_first_line(str_from(prose, *at));
        AUTO(expansion_release) struct expansion expansion = {0};
        AUTO_BUF(escaped);
        if (rewrite->done.len > MAX_SESSION_BYTES ||
            !slash_expand(&expansion, sources, line, session->workspace.store.id))
            continue;
        if (expansion.read_only)
            writer_marker(&escaped, "read-only", false, NULL);
        add_limits(&escaped, expansion.limits);
        buf_adds(&escaped, escaped.len ? "\n" : "");
        if (expansion.is_skill) { /* so that it outlives a compaction */
            writer_marker(&escaped, "pin", false, NULL);
            buf_addc(&escaped, '\n');
        }
        if (str_trim(buf_str(&expansion.prefill)).len)
            buf_move(prefill, &expansion.prefill);
        syntax_escape(&escaped, syntax_trim_prose(buf_str(&expansion.text)), false);
        rewrite_piece(rewrite, line, buf_str(&escaped));
        vec_each (command, &expansion.commands)
            strings_add_once(&session->due_commands, *command);
    }
    vec_release(&lines);
}

static void expand_templates(struct session *session, const struct sources *sources) {
    const struct document *document = &session->snapshot.document;
    struct rewrite rewrite = {.rest = buf_str(&session->snapshot.text)};
    AUTO_BUF(prefill);
    AUTO_BUF(reply);
    for (size_t i = document_unsent(document); i < document->blocks.len; i++)
        if (block_is(&document->blocks.items[i], ROLE_USER, BLOCK_PROSE))
            expand_templates_in(&rewrite, session, sources, document->blocks.items[i].body, &prefill);
    if (prefill.len && document_last(document)->role == ROLE_USER) /* the user's own prefill wins */
        writer_message(&reply, ROLE_ASSISTANT, buf_str(&prefill));
    rewrite_finish(&rewrite, &session->transcript);
    if (reply.len)
        transcript_append(&session->transcript, buf_str(&reply));
}

static void add_system_prompt(struct session *session, struct str overview) {
    const struct document *document = &session_parse(session)->document;
    AUTO_STRINGS(warnings);
    struct sources sources = {&session->workspace.guard, .warnings = &warnings};
    AUTO_BUF(prompt);
    AUTO_BUF(message);
    struct utsname system;
    uname(&system);
    buf_addf(&prompt, "%s\nWorking directory: %s (%s)", data_get("prompts/system.md"), session->workspace.cwd,
             system.sysname);
    buf_add(&prompt, overview);
    if (session->brief)
        buf_addf(&prompt, "\n\n%.*s", STR_ARGS(str_trim(str_of(session->brief))));
    instructions_add(&prompt, &sources);
    if (toolset_find(&session->workspace.tools, tool_subagent.name))
        library_add_list(&prompt, &sources, LIBRARY_AGENT, NULL);
    mcp_tools_add_instructions(&prompt, &session->workspace);
    utf8_repair(&prompt);
    writer_message(&message, ROLE_SYSTEM, buf_str(&prompt));
    add_limits(&message, session->brief_limits);
    json_each (limits, session->brief_limits)
        workspace_limit(&session->workspace, limits);
    buf_adds(&message, "\n\n");
    session_replace(session, str_upto(document->blocks.items[0].source, 0),
                    str_trim_start(buf_str(&message)));
    workspace_warn_once(&session->workspace, &warnings);
}

static bool has_system_prompt(const struct document *document) {
    vec_each (block, &document->blocks)
        if (block->role == ROLE_SYSTEM)
            return true;
    return false;
}

size_t prepare_system_bytes(struct session *session, const struct document *document) {
    if (has_system_prompt(document))
        return 0;
    AUTO_BUF(prompt);
    buf_adds(&prompt, data_get("prompts/system.md"));
    if (session->workspace.project)
        instructions_add(&prompt, &(struct sources){.guard = &session->workspace.guard});
    return prompt.len;
}

void prepare_system_prompt(struct task *task) {
    const struct workspace *workspace = &task->session->workspace;
    if (has_system_prompt(&session_parse(task->session)->document))
        return;
    AUTO_BUF(overview);
    bool is_alone = workspace->host->ops->show_prose && !workspace->parent; /* a headless prompt */
    overview_add(&overview, &workspace->guard, is_alone);
    add_system_prompt(task->session, buf_str(&overview));
}

void prepare_prompt(struct session *session, const char *prompt) {
    AUTO_BUF(text);
    AUTO_BUF(message);
    if (!prompt)
        return;
    buf_add_replacing(&text, str_of(prompt), "\r\n", str_of("\n"));
    utf8_repair(&text);
    writer_message(&message, ROLE_USER, buf_str(&text));
    transcript_append(&session->transcript, buf_str(&message));
}

void prepare_frontmatter(struct session *session) {
    const char *const entries[][2] = {
        {"format", "1"}, {"id", session->workspace.store.id}, {"model", session->model->name}};
    for (size_t i = 0; i < COUNT(entries); i++)
        if (!streq(json_get_string(session->frontmatter, entries[i][0]), entries[i][1]))
            transcript_set(&session->transcript, entries[i][0], entries[i][1]);
}

/* Those of the system prompt hold for every turn, and the others for the turns that answer their message. */
static void apply_limits(struct session *session) {
    const struct document *document = &session_parse(session)->document;
    bool in_last_message = true;
    for (size_t i = document->blocks.len; i-- > 0;) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_READ_ONLY && in_last_message)
            session_limit_to_reading(session, true);
        if (block->kind == BLOCK_LIMITS && block->attributes &&
            (in_last_message || block->role == ROLE_SYSTEM))
            workspace_limit(&session->workspace, block->attributes);
        in_last_message &= !block_is(block, ROLE_USER, BLOCK_HEADING);
    }
}

void prepare_text(struct task *task) {
    struct session *session = task->session;
    escape_fenced_headings(&session->transcript);
    if (!check(task, session_parse(session)))
        return;
    AUTO_STRINGS(warnings);
    struct sources sources = {&session->workspace.guard, .warnings = &warnings};
    strings_release(&session->due_commands);
    mentions_admit_drops(session);
    expand_templates(session, &sources);
    prepare_frontmatter(session);
    workspace_warn_once(&session->workspace, &warnings);
    apply_limits(session);
}

/* The marker with which a reply begins */

static bool is_reply(const struct block *block) {
    return block_is(block, ROLE_ASSISTANT, BLOCK_PROSE);
}

static void add_marker(struct buf *out, struct session *session, const char *turn_id, bool ask) {
    const struct block *last = document_last(&session->snapshot.document);
    AUTO_JSON cJSON *attributes = json_object("id", json_string(turn_id));
    if (ask && is_reply(last)) {
        json_set(attributes, "at", json_number((double)last->body.len));
        json_set(attributes, "sum", json_string(conversation_digest(last->body).text));
    }
    if (ask) {
        AUTO_FREE char *notice =
            xformat("%s takes no prefill, so it is asked to continue the reply", session->model->name);
        json_set(attributes, "ask", json_str(str_trim(str_of(data_get("prompts/continue.md")))));
        host_notice(session->workspace.host, "info", notice);
    }
    writer_marker(out, "turn", false, attributes);
}

/* The error that cut a reply short would stand in the middle of its sentence. */
static void drop_error_after_prose(struct session *session) {
    const struct document *document = &session_parse(session)->document;
    const struct block *last = document_last(document);
    if (block_is(last, ROLE_ASSISTANT, BLOCK_ERROR) && last[-1].kind == BLOCK_PROSE)
        session_replace(session,
                        str_between(str_end(last[-1].source), str_end(buf_str(&session->snapshot.text))),
                        str_of(""));
}

void prepare_reply(struct session *session, const char *turn_id) {
    drop_error_after_prose(session);
    const struct snapshot *now = session_parse(session);
    const struct block *last = document_last(&now->document);
    struct request request = session_request(session);
    bool in_place = is_reply(last);
    AUTO_BUF(text);
    if (last->role != ROLE_ASSISTANT)
        writer_heading(&text, ROLE_ASSISTANT);
    if (!in_place)
        buf_adds(&text, text.len || last->kind == BLOCK_HEADING ? "\n" : "\n\n");
    add_marker(&text, session, turn_id,
               conversation_is_prefill(&now->conversation) && !request_can_prefill(&request));
    if (in_place) {
        buf_adds(&text, "\n\n");
        session_replace(session, str_upto(last->source, 0), buf_str(&text));
    } else {
        transcript_append(&session->transcript, buf_str(&text));
    }
}

void prepare_ask_to_continue(struct session *session, const char *turn_id) {
    const struct document *document = &session_parse(session)->document;
    vec_each (block, &document->blocks) {
        if (block->kind == BLOCK_TURN && streq(json_get_string(block->attributes, "id"), turn_id)) {
            AUTO_BUF(marker);
            add_marker(&marker, session, turn_id, true);
            session_replace(session, block->source, buf_str(&marker));
        }
    }
}
