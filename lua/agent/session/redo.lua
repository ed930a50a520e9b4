-- Redo for what the user undoes during a job. Neovim's own is lost with the job's next edit, so the change that `u`
-- took back is kept here, and CTRL-R makes it again.
local patch = require("agent.util.patch")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local CTRL_R, CTRL_W, ESCAPE = "\18", "\23", "\27"

---@class (exact) agent.Redo
---@field changes table[][] The hunks of each. Below the reply, a `row` is negative and counts from the end
---@field snapshot? { lines: string[], state: integer } From just before a `u`
---@field is_redoing? boolean

---@type table<integer, agent.Redo> By buffer, until the user makes another change
local redos = {}

--- The text before the last `u`, if that has undone something and has not been seen to.
---@param buf integer
---@return string[]?
function M.take_snapshot(buf)
  local snapshot = redos[buf] and redos[buf].snapshot
  if snapshot then
    redos[buf].snapshot = nil
    return patch.undo_state(buf) < snapshot.state and snapshot.lines or nil
  end
end

---@param buf integer
---@param before string[] The snapshot, which by now differs only in what the user undid
---@param anchor integer
function M.push(buf, before, anchor)
  local now = api.nvim_buf_get_lines(buf, 0, -1, true)
  local hunks = patch.hunks(now, before)
  for _, hunk in ipairs(hunks) do
    hunk.row = hunk.row > anchor and hunk.row - #now - 1 or hunk.row
  end
  table.insert(redos[buf].changes, hunks)
end

---@param session agent.Session
local function before_undo(session)
  local buf = session.buf
  if not redos[buf] then
    local redo = { changes = {} }
    local function forget()
      redos[buf] = nil
      return true
    end
    redos[buf] = redo
    api.nvim_buf_attach(buf, false, {
      on_lines = function()
        return not (session.writing or redo.snapshot and session.job or redo.is_redoing) and forget()
      end,
      on_detach = forget,
    })
  end
  redos[buf].snapshot = { lines = api.nvim_buf_get_lines(buf, 0, -1, true), state = patch.undo_state(buf) }
end

---@param buf integer
local function redo_last(buf)
  local redo, count = redos[buf], api.nvim_buf_line_count(buf)
  redo.is_redoing = true
  patch.as_undo_step(buf, function()
    for _, hunk in ipairs(table.remove(redo.changes)) do
      local row = hunk.row < 0 and count + 1 + hunk.row or hunk.row
      api.nvim_buf_set_lines(buf, row, row + hunk.removed, false, hunk.lines)
      vim.fn.cursor(row + 1, 1)
    end
  end)
  redo.is_redoing = nil
end

-- These are not mappings, so that they also work under the user's own for the two keys.
local previous
vim.on_key(function(key)
  local is_command = (key == "u" or key == CTRL_R) and previous ~= CTRL_W and api.nvim_get_mode().mode == "n"
  local session = is_command and sessions.get(0)
  previous = key
  if session and session.job then
    session.job.stream:is_intact() -- which sees to an earlier `u` among keys that came at once
  end
  if session and session.job and key == "u" then
    before_undo(session)
  elseif session and key == CTRL_R and redos[session.buf] and redos[session.buf].changes[1] and vim.bo.modifiable then
    for _ = 1, math.min(vim.v.count1, #redos[session.buf].changes) do
      redo_last(session.buf)
    end
    if vim.v.count > 0 then -- or the next command would get it
      api.nvim_feedkeys(ESCAPE, "in", false)
    end
    return ""
  end
end, api.nvim_create_namespace("agent.redo"))

return M
