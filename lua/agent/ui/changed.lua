-- Tells which files a turn changed, and which of its edits are in buffers that are not saved.
local backend = require("agent.backend")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local MAX_NAMES = 8

---@type table<agent.Session, string[]> The ids of the running job's turns that made calls, newest first
local turns = setmetatable({}, { __mode = "k" })
---@type table<agent.Session, string> The last detached turn whose changes were told
local told = setmetatable({}, { __mode = "k" })
---@type table<integer, agent.Session> The buffers with unsaved edits, and whose those are
local unsaved = {}

---@param paths string[]
---@return string
local function names(paths)
  local shown = vim.tbl_map(function(path)
    return vim.fn.fnamemodify(path, ":~:.")
  end, vim.list_slice(paths, 1, MAX_NAMES))
  return table.concat(shown, ", ") .. (#paths > MAX_NAMES and (" and %d more"):format(#paths - MAX_NAMES) or "")
end

sessions.on("call/start", function(session)
  local ids = turns[session] or {}
  if session.job and session.job.method == "turn/send" and ids[1] ~= session.state.turn then
    turns[session] = { session.state.turn, unpack(ids) }
  end
end)

---@param session agent.Session
---@param ids string[] Of turns, newest first
local function tell_changed(session, ids)
  if ids[1] and sessions.is_open(session) then
    backend.request("review/hunks", { session = session.buf, turns = ids, only_files = true }, function(_, result)
      if result and result.files[1] and sessions.is_open(session) and not session.job then
        sessions.notice(session, ("Changed %s · :AgentReview"):format(names(result.files)), "info")
      end
    end)
  end
end

sessions.on("ended", function(session)
  tell_changed(session, turns[session] or {})
  turns[session] = nil
end)

sessions.on("changed", function(session)
  local ids = session.state.detached_turns
  if ids and ids[1] ~= told[session] and not session.state.elsewhere and not session.job then
    told[session] = ids[1]
    tell_changed(session, vim.fn.reverse(ids))
  end
end)

--- Notes that an edit of the session's is in `buf`, until that is saved or reloaded.
---@param session agent.Session
---@param buf integer
function M.note_unsaved(session, buf)
  if not unsaved[buf] then
    api.nvim_create_autocmd({ "BufWritePost", "BufReadPost", "BufUnload" }, {
      buffer = buf,
      callback = function()
        local owner = unsaved[buf]
        unsaved[buf] = nil
        if owner then
          vim.schedule_wrap(sessions.changed)(owner)
        end
        return true
      end,
    })
  end
  unsaved[buf] = session
  sessions.changed(session)
end

---@param session agent.Session
---@return integer[]
local function unsaved_buffers(session)
  return vim.tbl_filter(function(buf)
    return unsaved[buf] == session and vim.bo[buf].modified
  end, vim.tbl_keys(unsaved))
end

---@param session agent.Session
---@return string?
function M.unsaved_line(session)
  local paths = vim.tbl_map(api.nvim_buf_get_name, unsaved_buffers(session))
  return paths[1] and ("Edited but not saved: %s · %s saves"):format(names(paths), keys.label("save") or ":wall")
end

---@param session agent.Session
function M.save(session)
  local bufs = unsaved_buffers(session)
  for _, buf in ipairs(bufs) do
    api.nvim_buf_call(buf, function()
      vim.cmd("silent update")
    end)
  end
  notify.aside(bufs[1] and "saved " .. names(vim.tbl_map(api.nvim_buf_get_name, bufs)) or "no edit is unsaved")
end

return M
