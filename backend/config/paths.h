/* Our own folders. Every result is resolved, and is the caller's to free. `name` may be "". */
#pragma once

#include <stdbool.h>

/* Under $XDG_CONFIG_HOME/nvim-agent: what the user writes. */
char *paths_config(const char *name);
/* Under $XDG_STATE_HOME/nvim-agent: sessions, logs, assets, grants and tokens. */
char *paths_state(const char *name);
/* Under $XDG_CACHE_HOME/nvim-agent: what can be had again. */
char *paths_cache(const char *name);
/* Under $XDG_DATA_HOME/nvim-agent: the copies that isolated subagents work in. */
char *paths_data(const char *name);
/* Under the folders in which Claude Code, Codex and git keep the user's set-up. */
char *paths_claude(const char *name);
char *paths_codex(const char *name);
char *paths_git(const char *name);
/* Where an organisation keeps Claude Code's. */
#ifdef __APPLE__
#define CLAUDE_MANAGED_FOLDER "/Library/Application Support/ClaudeCode"
#else
#define CLAUDE_MANAGED_FOLDER "/etc/claude-code"
#endif

/* The project that `cwd` is in: the top of its git work tree, unless that is the home folder or above it;
 * otherwise `cwd` itself. */
char *paths_project_root(const char *cwd);
/* Whether `folder` is the top of a git work tree. */
bool paths_is_work_tree(const char *folder);
