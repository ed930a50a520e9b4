/* The steps that write into the text all that a send adds to it, so that nothing hidden reaches the model. */
#pragma once

#include "session/task.h"
#include "shell/hooks.h"

/* Starts the MCP servers, waits a little for tools that were never seen, and settles the turn's tools. */
void prepare_mcp_tools(struct task *task);
/* Fails if the text cannot be sent. Adds the frontmatter and the system prompt, and expands templates. */
void prepare_text(struct task *task);
/* Writes the system prompt, unless there is one. It then stays as it is, so that the cache holds. */
void prepare_system_prompt(struct task *task);
/* Roughly how long that will be, or 0 if `document` has one. */
size_t prepare_system_bytes(struct session *session, const struct document *document);
/* Replaces each line `/server:prompt arguments` that is not yet sent with the server's text. */
void prepare_mcp_prompts(struct task *task);
/* Run the hooks of these events, and attach what they add. The second fails the task if one blocks. */
void prepare_session_start(struct task *task);
void prepare_prompt_submit(struct task *task);
/* Runs the commands of the templates that were just expanded as `bash` calls, and attaches their results. */
void prepare_commands(struct task *task);
/* Attaches what the text not yet sent mentions (mention.h), and notes where the user's cursor is. */
void prepare_attachments(struct task *task);

/* Runs the hooks of an event, unless this is a subagent. Takes `input`. */
struct hook_verdict prepare_hooks(struct task *task, const char *event, cJSON *input);
/* Appends `prompt`, unless it is NULL, as a new user message. */
void prepare_prompt(struct session *session, const char *prompt);
/* Writes the format, the id and the model there. */
void prepare_frontmatter(struct session *session);
/* Writes regions at the end of the user's last message. */
void prepare_attach(struct session *session, struct str text);
/* Writes the turn's marker: in a new assistant message, or in the one that the text ends in. */
void prepare_reply(struct session *session, const char *turn_id);
/* Changes that marker so that the model is asked to continue the prefill, after a provider refused it. */
void prepare_ask_to_continue(struct session *session, const char *turn_id);

/* Adds {name, description, hint} to `list` for each prompt that is known without starting a server. */
void mcp_prompts_list(const struct guard *guard, cJSON *list);
/* The same for their resources: an array of {server, uri, name}, which the caller frees. */
cJSON *mcp_resources_list(const struct guard *guard);
