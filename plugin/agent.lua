-- Commands and <Plug> maps. Only the table of actions is loaded until one of them is used.
if vim.g.loaded_agent then
  return
end
vim.g.loaded_agent = true

-- A model writes most of a session, so its modelines must not run, whatever the filetype turns out to be.
local group = vim.api.nvim_create_augroup("agent", {})
vim.api.nvim_create_autocmd("BufReadPre", {
  group = group,
  pattern = "*.session.md",
  callback = function(event)
    vim.cmd("setlocal nomodeline")
    -- Taken any later, it could include what another process writes after Neovim has read the file.
    vim.b[event.buf].agent_read_stamp = require("agent.util.file").stamp(event.match)
  end,
})

---@param name string
---@param options vim.api.keyset.user_command
local function command(name, options)
  vim.api.nvim_create_user_command(name, function(call)
    local run = require("agent.commands")[name] or require("agent.actions")[name:sub(#"Agent" + 1):lower()]
    run(call)
  end, options)
end

local function one_of(...)
  local words = { ... }
  return function(lead)
    return vim.tbl_filter(function(word)
      return vim.startswith(word, lead)
    end, words)
  end
end

command("Agent", { nargs = "?", desc = "Open a new session, and send the prompt if there is one" })
command("AgentEval", { nargs = "?", range = true, bang = true, desc = "Ask about the selection; with !, rewrite it" })
command("AgentToggle", { desc = "Show or hide this project's latest session" })
command("AgentSessions", { bang = true, desc = "Pick a saved session; with !, of any project" })
command("AgentSearch", { nargs = 1, bang = true, desc = "Search the saved sessions; with !, of all projects" })
command("AgentDetach", { desc = "Let the turn go on after Neovim quits" })
command("AgentStop", { desc = "Stop the turn" })
command("AgentFork", { nargs = "?", desc = "Copy the conversation up to the cursor's message" })
command("AgentContext", { desc = "List what fills the context, largest first" })
command("AgentClear", { nargs = "?", range = true, desc = "Swap old tool output for pointers into the audit log" })
command("AgentCompact", { nargs = "?", range = true, desc = "Put a summary in place of the history" })
command("AgentRetry", {
  nargs = "*",
  complete = function(lead)
    return require("agent.session.branch").models(lead)
  end,
  desc = "Answer this prompt again, with another model or several times at once",
})
command("AgentBranch", {
  nargs = "?",
  complete = one_of("next", "prev", "diff", "sync"),
  desc = "Show the tree of branches; or move between them, or compare them",
})
command("AgentRewind", { bang = true, desc = "Take files and conversation back to this message; with !, undo that" })
command("AgentReview", {
  nargs = "?",
  bang = true,
  complete = one_of("next", "prev", "keep", "reject", "comment", "diff", "prompt"),
  desc = "List the hunks of the last turn; with !, of all",
})
command("AgentBlame", { desc = "Go to the call that wrote this line" })
command("AgentCli", { nargs = "*", desc = "Run nvim-agent in a terminal" })
command("AgentBuild", { desc = "Build the backend" })

for _, key in ipairs(require("agent.keys.table").all) do
  local call = ("require'agent.actions'.%s()"):format(key.name)
  local rhs = key.expr and ('luaeval("%s")'):format(call) or ("<Cmd>lua %s<CR>"):format(call)
  local options = { desc = key.desc, expr = key.expr, replace_keycodes = key.expr, noremap = true }
  for _, mode in ipairs({ "", key.modes:match("i") }) do
    vim.api.nvim_set_keymap(mode, key.plug, rhs, options)
  end
end
