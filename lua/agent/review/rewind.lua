-- :AgentRewind. Its preview comes as an approval; see agent.ui.diff.
local document = require("agent.document")
local edits = require("agent.session.edits")
local job = require("agent.session.job")
local notify = require("agent.util.notify")
local sessions = require("agent.session")

local M = {}

---@param session agent.Session
---@param undo boolean
function M.run(session, undo)
  local buf = session.buf
  local row = undo and document.anchor_row(buf) or document.history_end(buf)
  local line = buf == vim.api.nvim_get_current_buf() and vim.fn.line(".") or row + 1
  if row < 0 then
    return notify.info("there is nothing to rewind")
  end
  local function reopen_message()
    if not document.end_with_draft(buf) and not undo then
      sessions.notice(session, "The later messages stay, since you edited them meanwhile.")
    end
    document.go_to_end(buf)
    if buf == vim.api.nvim_get_current_buf() then
      vim.cmd("normal! zb")
    end
    sessions.changed(session)
    edits.check(session)
  end
  local params = { line = line, undo = undo }
  job.run(session, { method = "session/rewind", params = params, row = row, on_completed = reopen_message })
end

return M
