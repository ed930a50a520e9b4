/* What the fuzz targets share. A target takes any bytes and asserts what the parser's header promises. */
#pragma once

#include "guard/policy.h"
#include "provider/completion.h"

#include <assert.h>

void fuzz_document(struct str input);
void fuzz_writer(struct str input);
void fuzz_sse(struct str input);
void fuzz_anthropic(struct str input);
void fuzz_openai_chat(struct str input);
void fuzz_openai_responses(struct str input);
void fuzz_gemini(struct str input);
void fuzz_shell(struct str input);
void fuzz_jsonrpc(struct str input);
void fuzz_checkpoint(struct str input);
void fuzz_set_up(struct str input);
void fuzz_html(struct str input);
void fuzz_scrub(struct str input);
void fuzz_proxy(struct str input);
void fuzz_hook(struct str input);
void fuzz_output(struct str input);
void fuzz_check(struct str input);
void fuzz_image(struct str input);
void fuzz_upstreams(struct str input);
void fuzz_branches(struct str input);

/* The defaults, in a scratch home folder with an empty project. */
extern struct settings fuzz_settings;
extern char *fuzz_project;
extern struct guard fuzz_guard;

/* Writes a file; `name` may be relative to that project. */
void put(const char *name, struct str bytes);
/* Takes a few bytes off `rest`. How many depends on the bytes, so the fuzzer chooses the cuts too. */
struct str take_piece(struct str *rest);
bool is_text(struct str bytes);
/* By RFC 8259 to the letter, which cJSON is too forgiving to tell. */
bool is_json(struct str text);

#define ANTHROPIC_MODEL "anthropic/claude-sonnet-4-5"
#define CHAT_MODEL "openrouter/anthropic/claude-sonnet-4.5"
#define RESPONSES_MODEL "openai/gpt-6-luna"
#define GEMINI_MODEL "google/gemini-3.5-flash"

/* Kept for the life of the process. */
const struct model *model_named(const char *name);
/* Asserts the rules of conversation.h, and that each wire format makes JSON of it. */
void check_conversation(const struct conversation *conversation);
