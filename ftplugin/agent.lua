-- Runs again when the buffer is reloaded. The user's own ftplugin and FileType autocommands come later, and so win.
local buf = vim.api.nvim_get_current_buf()

vim.bo.modeline = false
vim.b.is_agent_session = true -- the filetype may become "markdown"
require("agent.view").attach(buf)

if vim.bo.buftype == "" and not vim.api.nvim_buf_get_name(buf):find("^%a[%w+.-]*://") then -- else it is a preview
  vim.bo.swapfile, vim.bo.bufhidden = false, "hide"
  require("agent.keys").map_session()
  require("agent.ui").attach(require("agent.session.buffer").attach(buf))
  vim.schedule_wrap(require)("agent.editor")
end
