#include "agent/prepare.h"
#include "base/utf8.h"
#include "document/references.h"
#include "mcp/content.h"
#include "mcp/listing.h"
#include "mcp/request.h"
#include "prompt/slash.h"

#include <ctype.h>

enum {
    PATIENCE_MS = 2000,
    MAX_PROMPT_BYTES = 1 << 20
};

static void stop_waiting(void *leases) {
    mcp_leases_stop_waiting(leases);
}

void prepare_mcp_tools(struct task *task) {
    struct workspace *workspace = &task->session->workspace;
    if (!workspace->mcp_leases.len || task->session->dry)
        return;
    mcp_leases_start(&workspace->mcp_leases, workspace->host);
    mcp_leases_wait(&workspace->mcp_leases, PATIENCE_MS, false, fiber_wake, fiber_self());
    task_wait(task, stop_waiting, &workspace->mcp_leases);
    if (!task_must_end(task))
        mcp_leases_pin(&workspace->mcp_leases);
    session_choose_tools(task->session);
}

/* Prompts */

static void add_hint(struct buf *out, const cJSON *prompt) {
    json_each (argument, json_get(prompt, "arguments"))
        buf_addf(out, json_get_bool(argument, "required") ? "%s<%s>" : "%s[%s]", out->len ? " " : "",
                 json_get_text(argument, "name"));
}

static bool has_space(const char *text) {
    return text[strcspn(text, " \t\r\n")];
}

void mcp_prompts_list(const struct guard *guard, cJSON *list) {
    AUTO(mcp_leases_release) struct mcp_leases leases = {0};
    mcp_leases_update(&leases, guard, NULL);
    vec_each (lease, &leases) {
        const struct mcp_server *server = (*lease)->subscription.server;
        json_each (prompt, json_get(server->listing, "prompts")) {
            const char *own = json_get_string(prompt, "name");
            AUTO_FREE char *name = xformat(has_space(own) ? "%s:\"%s\"" : "%s:%s", server->name, own);
            AUTO_BUF(hint);
            add_hint(&hint, prompt);
            json_push(list, json_object("name", json_string(name), "description",
                                        json_str(str_of(json_get_string(prompt, "description"))), "hint",
                                        json_string(hint.data)));
        }
    }
}

cJSON *mcp_resources_list(const struct guard *guard) {
    AUTO(mcp_leases_release) struct mcp_leases leases = {0};
    mcp_leases_update(&leases, guard, NULL);
    cJSON *list = cJSON_CreateArray();
    vec_each (lease, &leases) {
        const struct mcp_server *server = (*lease)->subscription.server;
        json_each (resource, json_get(server->listing, "resources"))
            json_push(list, json_object("server", json_string(server->name), "uri",
                                        json_string(json_get_text(resource, "uri")), "name",
                                        json_string(json_get_text(resource, "name"))));
    }
    return list;
}

/* Takes `name=` off `rest` if the prompt has such an argument. */
static const char *take_label(struct str *rest, const cJSON *declared) {
    json_each (argument, declared) {
        const char *name = json_get_string(argument, "name");
        struct str after = *rest;
        if (name && str_skip(&after, name) && str_skip(&after, "=")) {
            *rest = after;
            return name;
        }
    }
    return NULL;
}

static const char *next_unset(const cJSON *declared, const cJSON *arguments, bool required) {
    json_each (argument, declared) {
        const char *name = json_get_string(argument, "name");
        if (name && !json_get(arguments, name) && (!required || json_get_bool(argument, "required")))
            return name;
    }
    return NULL;
}

/* `name=value`, or values in order, of which the last may be the rest of the line. */
static bool fill_arguments(cJSON *arguments, const cJSON *declared, struct str rest) {
    while (rest.len) {
        const char *label = take_label(&rest, declared);
        const char *name = label ? label : next_unset(declared, arguments, false);
        if (!name)
            return false;
        struct str all = rest;
        json_set(arguments, name, json_str(slash_take_word(&rest)));
        if (rest.len && !next_unset(declared, arguments, false)) {
            json_set(arguments, name, json_str(all));
            break;
        }
    }
    return !next_unset(declared, arguments, true);
}

struct prompt_line {
    struct str text; /* in the session's last parse */
    const struct mcp_lease *lease;
};

/* Counts the lines that name a server's prompt, up to `most`, and gives the last of those. */
static size_t find_lines(struct session *session, size_t most, struct prompt_line *last) {
    const struct document *document = &session_parse(session)->document;
    size_t count = 0;
    for (size_t i = document_unsent(document); i < document->blocks.len; i++) {
        const struct block *block = &document->blocks.items[i];
        offsets starts = {0};
        if (block_is(block, ROLE_USER, BLOCK_PROSE))
            references_slash_lines(block->body, &starts);
        vec_each (start, &starts) {
            struct str line = str_first_line(str_from(block->body, *start)), rest = str_from(line, 1),
                       server = {0};
            str_next(&rest, ':', &server);
            const struct mcp_lease *lease = mcp_leases_find(&session->workspace.mcp_leases, server);
            if (count < most && lease && rest.len && !isspace((unsigned char)*rest.data)) {
                *last = (struct prompt_line){line, lease};
                count++;
            }
        }
        vec_release(&starts);
    }
    return count;
}

/* Takes `params`. The result, which is NULL on failure, lasts until the next wait. */
static const cJSON *ask_server(struct task *task, const struct mcp_lease *lease, const char *method,
                               cJSON *params, struct error *err) {
    struct mcp_request_options options = {lease, task->session->workspace.host, method, .params = params};
    const struct mcp_reply *reply = task_wait(task, mcp_request_cancel, mcp_request_start(&options));
    *err = reply->error;
    return reply->result;
}

/* The parameters of `prompts/get` for what follows `/server:`; or NULL. */
static cJSON *parameters_of(struct str rest, const char *server, const cJSON *prompts, struct error *err) {
    AUTO_FREE char *name = str_dup(slash_take_word(&rest));
    const cJSON *prompt = mcp_listing_find(prompts, name);
    AUTO_JSON cJSON *arguments = cJSON_CreateObject();
    AUTO_BUF(why);
    if (prompt && fill_arguments(arguments, json_get(prompt, "arguments"), rest))
        return json_object("name", json_string(name), "arguments", json_copy(arguments));
    if (prompt) {
        buf_addf(&why, "the usage is /%s:%s", server, name);
        add_hint(&why, prompt);
    } else {
        buf_addf(&why, "MCP server \"%s\" has no prompt `%.80s`; it has:%s", server, name,
                 json_first(prompts) ? "" : " none");
        json_each (other, prompts)
            buf_addf(&why, " %s", json_get_string(other, "name"));
    }
    error_set(err, ERROR_SETUP, "%s", why.data);
    return NULL;
}

/* Adds the server's text for the line, as document text. */
static bool fetch_prompt(struct task *task, struct prompt_line line, struct buf *out, struct error *err) {
    const char *server = line.lease->subscription.server->name;
    AUTO_FREE char *rest = str_dup(str_trim(str_from(line.text, strlen("/:") + strlen(server))));
    const cJSON *listing = ask_server(task, line.lease, NULL, NULL, err);
    cJSON *params = listing && !task_must_end(task)
                        ? parameters_of(str_of(rest), server, json_get(listing, "prompts"), err)
                        : NULL;
    const cJSON *result = params ? ask_server(task, line.lease, "prompts/get", params, err) : NULL;
    AUTO_BUF(text);
    if (!result)
        return false;
    json_each (message, json_get(result, "messages")) {
        buf_adds(&text, text.len ? "\n\n" : "");
        buf_adds(&text, streq(json_get_string(message, "role"), "assistant") ? "Assistant:" : "");
        mcp_content_add(&text, json_get(message, "content"), NULL);
    }
    if (!str_trim(buf_str(&text)).len || text.len > MAX_PROMPT_BYTES)
        return error_set(err, ERROR_SETUP, "the server's prompt is empty, or larger than the limit of 1 MB");
    buf_replace(&text, "\r\n", "\n");
    utf8_repair(&text);
    syntax_escape(out, syntax_trim_prose(buf_str(&text)), false);
    return true;
}

/* The lines are taken from the last, so that a server's text cannot add to those that are left. */
void prepare_mcp_prompts(struct task *task) {
    struct session *session = task->session;
    struct prompt_line line = {0};
    size_t left = session->workspace.mcp_leases.len ? find_lines(session, SIZE_MAX, &line) : 0;
    if (left && session->dry)
        host_warn(session->workspace.host, "A server's prompt is fetched only by a real send");
    for (; left && !session->dry && !task_must_end(task); left--) {
        struct error err = {0};
        AUTO_BUF(text);
        find_lines(session, left, &line);
        bool fetched = fetch_prompt(task, line, &text, &err);
        find_lines(session, left, &line); /* a title may have moved it */
        if (fetched) {
            session_replace(session, line.text, buf_str(&text));
        } else if (!task_must_end(task)) {
            task->line = str_count(str_between(session->snapshot.text.data, line.text.data), '\n') + 1;
            task_failf(task, ERROR_SETUP, "line %zu: %s", task->line, err.message);
        }
    }
}
