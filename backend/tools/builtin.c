#include "tools/builtin.h"

#include "shell/hooks.h"

static const struct tool *const tools[] = {
    &tool_read, &tool_write,       &tool_edit,  &tool_search, &tool_glob,
    &tool_bash, &tool_bash_output, &tool_fetch, &tool_lsp,
};

void builtin_tools_add(struct toolset *set, const struct settings *settings) {
    if (json_get(settings->values, "hooks"))
        set->hooks = hooks_run_for_call;
    for (size_t i = 0; i < COUNT(tools); i++)
        toolset_add(set, tools[i]);
    if (json_at(settings->values, "web_search", "engine") || json_at(settings->values, "web_search", "url"))
        toolset_add(set, &tool_web_search);
}
