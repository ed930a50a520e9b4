-- Moves a session between its branches, text and files together.
local backend = require("agent.backend")
local document = require("agent.document")
local edits = require("agent.session.edits")
local job = require("agent.session.job")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local turn = require("agent.session.turn")

local api = vim.api

local M = {}

local COMPLETION_MS = 500

--- doc/protocol.md explains the members.
---@alias agent.BranchTarget { id?: string, line?: integer, step?: integer }

---@type table<agent.Job, integer> Steps that were typed while that switch ran
local typed_ahead = setmetatable({}, { __mode = "k" })

--- The cursor's line; from another window, the last.
---@param session agent.Session
---@return integer
function M.line(session)
  return session.buf == api.nvim_get_current_buf() and vim.fn.line(".") or api.nvim_buf_line_count(session.buf)
end

--- The cursor goes to the prompt, so that the same key goes on through the same alternatives.
---@param buf integer
---@param line integer
local function show_prompt(buf, line)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    api.nvim_win_call(win, function()
      local in_view = vim.fn.line("w0") <= line and line <= vim.fn.line("w$")
      vim.fn.cursor(line, 1)
      vim.cmd(in_view and "normal! zv" or "normal! zvzt")
    end)
  end
end

--- Without a target, the files go to where the text is.
---@param session agent.Session
---@param target? agent.BranchTarget
function M.switch(session, target)
  local started
  local function on_completed(_, outcome)
    document.end_with_draft(session.buf)
    edits.forget(session)
    if outcome.prompt_line then
      show_prompt(session.buf, outcome.prompt_line)
    end
    sessions.changed(session)
    if typed_ahead[started] then
      M.step(session, typed_ahead[started])
    end
  end
  started = job.run(session, { method = "branch/switch", params = target, on_completed = on_completed })
end

---@param session agent.Session
---@param step integer How many alternatives on
function M.step(session, step)
  if session.job and session.job.method == "branch/switch" then
    local total = (typed_ahead[session.job] or 0) + step
    typed_ahead[session.job] = total ~= 0 and total or nil
  else
    M.switch(session, { line = M.line(session), step = step })
  end
end

--- Has the cursor's prompt, or the last, answered again. The draft stays as it is.
---@param session agent.Session
---@param args? string A number of attempts, models, or both
function M.retry(session, args)
  local models = vim.split(args or "", "[%s,]+", { trimempty = true })
  local count = (models[1] or ""):find("^%d+$") and tonumber(table.remove(models, 1)) or math.max(#models, 1)
  if count == 0 then
    return notify.warn("the number of attempts starts at 1")
  end
  local buf = session.buf
  local draft, row = document.draft_row(buf), document.history_end(buf)
  local last = structure.message_at(buf, row)
  if not last or last.role == "system" then
    return notify.info("nothing has been answered yet")
  end
  local params = (count > 1 or #models > 1) and { attempts = count, models = models } or { model = models[1] }
  params.retry = math.min(M.line(session), row + 1)
  if turn.start(session, row, params, not draft) and not params.attempts then
    document.go_to_end(buf)
  end
end

--- Completes the argument of :AgentRetry.
---@param lead string
---@return string[]
function M.models(lead)
  local names
  backend.request("models/list", { cwd = sessions.directory() }, function(_, models)
    names = vim.tbl_map(function(model)
      return model.name
    end, models or {})
  end)
  vim.wait(COMPLETION_MS, function()
    return names ~= nil
  end, 1)
  return lead == "" and names or vim.fn.matchfuzzy(names or {}, lead)
end

return M
