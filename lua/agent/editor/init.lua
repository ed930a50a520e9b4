-- Serves what the backend asks about the editor as a whole.
local backend = require("agent.backend")

for method, place in pairs({
  ["buffer/read"] = { "agent.editor.buffers", "read" },
  ["buffer/edit"] = { "agent.editor.buffers", "edit" },
  ["buffer/format"] = { "agent.editor.format", "format" },
  ["buffer/unsaved"] = { "agent.editor.buffers", "unsaved" },
  ["files/removed"] = { "agent.editor.buffers", "close" },
  ["files/changed"] = { "agent.editor.lsp", "on_files_changed" },
  ["lsp/servers"] = { "agent.editor.lsp", "servers" },
  ["lsp/request"] = { "agent.editor.lsp", "request" },
  ["lsp/diagnostics"] = { "agent.editor.lsp", "diagnostics" },
  ["mention/list"] = { "agent.editor.mentions", "list" },
  ["tool/call"] = { "agent.backend.tools", "call" },
}) do
  backend.handlers[method] = function(params, respond)
    return require(place[1])[place[2]](params, respond)
  end
end

-- What the user saves while a command runs is not that command's change.
vim.api.nvim_create_autocmd({ "BufWritePre", "BufWritePost", "FileWritePre", "FileAppendPre" }, {
  group = vim.api.nvim_create_augroup("agent.editor", {}),
  callback = function(event)
    if event.data ~= "agent" then -- format.lua only acts as if it saved
      backend.notify("file/saving", { path = event.match, done = event.event == "BufWritePost" })
    end
  end,
})
