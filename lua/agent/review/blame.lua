-- :AgentBlame: from a line of source to the call that wrote it.
local backend = require("agent.backend")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

--- A session with the turn: an open one, since a fork has it too, or else the one that made it.
---@param author { turn: string, session?: string }
---@return integer? buf, integer? row
local function find_turn(author)
  local candidates = vim.list_extend({ sessions.current() }, sessions.all())
  for _, session in ipairs(candidates) do
    local row = structure.find_marker(session.buf, 0, 1, "turn", author.turn)
    if row then
      return session.buf, row
    end
  end
  if author.session and vim.uv.fs_stat(author.session) then
    local buf = vim.fn.bufadd(author.session)
    vim.fn.bufload(buf)
    return buf, structure.find_marker(buf, 0, 1, "turn", author.turn)
  end
end

--- Goes by way of the prompt, so that CTRL-O leads there.
---@param author { turn: string, call?: string, session?: string }?
function M.go_to(author)
  if not author then
    return notify.info("no recorded call wrote this line")
  end
  local buf, turn = find_turn(author)
  if not buf or not turn then
    return notify.info(("turn %s wrote this line, but it was deleted or summarised"):format(author.turn))
  end
  local prompt = structure.message_at(buf, turn, "user")
  local asked = prompt and structure.trim(buf, prompt.first + 1, prompt.last) or turn
  local note = structure.region_at(buf, asked)
  asked = prompt and note and structure.trim(buf, note.last + 1, prompt.last) or asked
  window.show(buf)
  vim.bo[buf].buflisted = true
  local call = structure.find_marker(buf, turn, 1, "tool", author.call)
  vim.cmd(("normal! %dG%dGzvzz"):format(asked + 1, (call or asked) + 1))
  notify.aside("asked for by: " .. structure.line(buf, asked))
end

---@param buf integer
---@param line integer
---@param on_found fun(author: table?)
function M.find(buf, line, on_found)
  vim.fn.bufload(buf)
  local text = table.concat(api.nvim_buf_get_lines(buf, 0, -1, true), "\n") .. "\n"
  backend.ask("review/blame", { file = api.nvim_buf_get_name(buf), text = text, line = line }, function(author)
    on_found(author ~= vim.NIL and author or nil)
  end)
end

function M.run()
  if api.nvim_buf_get_name(0) == "" or vim.bo.buftype ~= "" then
    return notify.info(":AgentBlame works on a line of a file")
  end
  M.find(api.nvim_get_current_buf(), vim.fn.line("."), M.go_to)
end

return M
