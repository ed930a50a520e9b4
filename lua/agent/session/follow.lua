-- Keeps an idle, unmodified session in step with its file, which a subagent or `nvim-agent run` may be writing.
local edits = require("agent.session.edits")
local file = require("agent.util.file")
local lock = require("agent.util.lock")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local BATCH_MS = 100

---@type table<agent.Session, true>
local had_job = setmetatable({}, { __mode = "k" })
---@type table<agent.Session, uv.uv_fs_event_t>
local watchers = {}
---@type table<agent.Session, true> Those whose file a detached turn is writing
local locked = setmetatable({}, { __mode = "k" })

--- Once the model's calls run, a new version of the file may be theirs, so the user decides whether to load it.
sessions.on("call/start", function(session, call)
  vim.bo[session.buf].autoread = false
  had_job[session] = had_job[session] or call.background or nil
end)

---@param buf integer
---@return string[]? lines Of its file; nil if that is gone, or if only Neovim can decode it
local function read_lines(buf)
  local options = vim.bo[buf]
  local handle = file.is_utf8(buf) and options.fileformat ~= "mac" and io.open(api.nvim_buf_get_name(buf), "rb")
  if not handle then
    return nil
  end
  local text = handle:read("*a") or ""
  handle:close()
  local ending = options.fileformat == "dos" and "\r?\n" or "\n"
  local lines = vim.split(text:gsub("^" .. file.BOM, ""), ending)
  if #lines > 1 and lines[#lines] == "" then
    table.remove(lines)
  end
  return lines
end

---@param session agent.Session
function M.catch_up(session)
  local buf, name = session.buf, api.nvim_buf_get_name(session.buf)
  local stamp = file.stamp(name)
  local is_free = not session.job
    and not session.unsettled
    and not vim.bo[buf].modified
    and (vim.bo[buf].modifiable or locked[session])
  local is_news = stamp ~= session.stamp and not had_job[session] and not file.is_redirected(name, session.stamp)
  local lines = is_free and is_news and read_lines(buf)
  if not lines then
    return
  end
  local patch = require("agent.util.patch")
  patch.keeping_at_end(buf, function()
    vim.bo[buf].modifiable = true
    sessions.write(session, patch.as_undo_step, buf, function()
      patch.lines(buf, 0, api.nvim_buf_get_lines(buf, 0, -1, true), lines)
    end)
    require("agent.session.autosave").mark_saved(session, stamp)
    vim.bo[buf].modifiable = not locked[session]
  end)
  edits.await_pause(session, true)
end

--- Follows the file that the buffer is now named after, if any. It watches the folder, as a writer may replace the file.
---@param session agent.Session
function M.watch(session)
  if watchers[session] then
    watchers[session]:close()
    watchers[session] = nil
  end
  if not sessions.is_open(session) or api.nvim_buf_get_name(session.buf) == "" then
    return
  end
  local path = vim.fn.resolve(api.nvim_buf_get_name(session.buf))
  local watcher, is_due = assert(vim.uv.new_fs_event()), false
  local catch_up = lock.schedule_wrap(function()
    is_due = false
    if sessions.is_open(session) then
      M.catch_up(session)
    end
  end)
  watcher:start(vim.fs.dirname(path), {}, function(_, name)
    if name == vim.fs.basename(path) and not is_due then
      is_due = true
      vim.defer_fn(catch_up, BATCH_MS)
    end
  end)
  watchers[session] = watcher
  catch_up()
end

--- What was typed during a detached turn would be in its way.
sessions.on("changed", function(session)
  local elsewhere = session.state.elsewhere or nil
  if elsewhere ~= locked[session] and sessions.is_open(session) then
    locked[session], vim.bo[session.buf].modifiable = elsewhere, not elsewhere
    M.catch_up(session)
    sessions.emit("elsewhere", session)
  end
end)

return M
