-- What the user can do to a session's history besides sending it.
local document = require("agent.document")
local edits = require("agent.session.edits")
local job = require("agent.session.job")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local turn = require("agent.session.turn")

local M = {}

--- Any other tool may change things.
local LOOKS_ONLY = { read = true, search = true, glob = true, lsp = true, fetch = true, web_search = true }

--- Runs a job that rewrites the history, so that what was said about the old text no longer holds.
---@param session agent.Session
---@param method string
---@param params table
---@param on_done? fun(session: agent.Session, outcome: agent.Outcome)
local function rewrite(session, method, params, on_done)
  job.run(session, { method = method, params = params, on_completed = edits.check, on_done = on_done })
end

--- Lines count from 1.
---@alias agent.Lines { first: integer, last: integer }

---@param session agent.Session
---@param keep? string How many of the latest results stay
---@param ... agent.Lines Without any, the whole session
function M.clear(session, keep, ...)
  if keep and not keep:find("^%d+$") then
    return notify.warn((":AgentClear takes the number of results to keep, not %q"):format(keep))
  end
  rewrite(session, "session/clear", { keep = tonumber(keep), ranges = { ... } })
end

---@param session agent.Session
---@param instructions? string
---@param range? agent.Lines
function M.compact(session, instructions, range)
  rewrite(session, "session/compact", { instructions = instructions, range = range }, turn.on_done)
end

--- The keys of an operator that does one of those two with the lines of its motion.
---@param name "clear"|"compact"
---@return string
function M.operator(name)
  vim.o.operatorfunc = ("{_ -> execute(\"'[,']Agent%s\")}"):format(name:gsub("^.", string.upper))
  return "g@"
end

---@param session agent.Session
function M.pin(session)
  document.toggle_pin(session.buf, (document.cursor_line(session.buf) or 0) - 1)
end

---@param session agent.Session
function M.rerun(session)
  local line = document.cursor_line(session.buf)
  local region = line and structure.region_at(session.buf, line - 1)
  if not region or region.kind ~= "tool" then
    return notify.info("the cursor is not on a tool call")
  end
  local name, tick = tostring(structure.attributes(region.open).name), vim.b[session.buf].changedtick
  local function run()
    if not sessions.is_open(session) or tick ~= vim.b[session.buf].changedtick then
      return notify.info("the session has changed meanwhile, so nothing ran")
    end
    rewrite(session, "call/rerun", { line = region.first + 1 }, turn.on_done)
  end
  if LOOKS_ONLY[name] then
    return run()
  end
  notify.confirm(("Run this %s call again? It may overwrite later changes."):format(name), "Run again", run)
end

--- Takes the cursor from the attachments and markers that end a prompt to the end of its words, where typing is safe.
---@param buf integer
local function go_to_words(buf)
  local row = vim.fn.line(".") - 1
  while structure.marker(structure.line(buf, row)) do
    row = select(2, structure.trim(buf, 0, (structure.region_at(buf, row) or { first = row }).first - 1))
  end
  vim.fn.cursor(structure.heading(structure.line(buf, row)) and 0 or row + 1, vim.v.maxcol)
end

--- Its preview comes as an approval; see agent.ui.diff.
---@param session agent.Session
---@param undo boolean
function M.rewind(session, undo)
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
      go_to_words(buf)
    end
    sessions.changed(session)
    edits.check(session)
  end
  local params = { line = line, undo = undo }
  job.run(session, { method = "session/rewind", params = params, row = row, on_completed = reopen_message })
end

--- Sets a key of the frontmatter.
---@param session agent.Session
---@param key string
---@param value string
function M.set(session, key, value)
  if sessions.is_open(session) then
    rewrite(session, "session/set", { key = key, value = value })
  end
end

return M
