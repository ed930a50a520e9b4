-- Turns a buffer into a session, and follows its life. What the first screen does not need is loaded later.
local edits = require("agent.session.edits")
local file = require("agent.util.file")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local group = api.nvim_create_augroup("agent.session", {})

--- Saves all that the user would miss: the text, and undelivered messages.
---@param session agent.Session
local function save_everything(session)
  require("agent.session.queue").give_back(session, { "steer", "queue" })
  require("agent.session.autosave").save_now(session, true)
end

---@param session agent.Session
local function close(session)
  if sessions.is_open(session) then
    save_everything(session)
  end
  sessions.remove(session)
  require("agent.session.follow").watch(session)
  api.nvim_clear_autocmds({ group = group, buffer = session.buf })
  require("agent.backend").notify("session/close", { session = session.buf })
  vim.schedule_wrap(sessions.emit)("closed", session)
end

---@param session agent.Session
local function follow_life(session)
  local function on(events, callback)
    api.nvim_create_autocmd(events, {
      group = group,
      buffer = session.buf,
      nested = true,
      callback = function(event)
        callback(session, event)
      end,
    })
  end
  on("BufEnter", sessions.visit)
  on({ "BufEnter", "FocusGained" }, function()
    if session.state.setup and not session.job then -- the user may have seen to it meanwhile
      edits.check(session)
    end
  end)
  on("InsertEnter", function()
    require("agent.session.turn") -- so that the first send need not load it
  end)
  on("BufFilePost", function()
    require("agent.session.follow").watch(session)
  end)
  on({ "BufLeave", "FocusLost" }, function()
    require("agent.session.autosave").save_meanwhile(session)
  end)
  on({ "BufReadPost", "BufWritePost" }, function(_, event)
    if event.match == api.nvim_buf_get_name(session.buf) then
      local read = event.event == "BufReadPost" and vim.b[session.buf].agent_read_stamp
      require("agent.session.autosave").on_synced(session, read or file.stamp(event.match))
      vim.b[session.buf].agent_read_stamp = nil
    end
    if event.event == "BufWritePost" then
      require("agent.session.remote").tell_saved(session)
    end
    vim.schedule_wrap(require("agent.session.queue").on_synced)(session)
  end)
  on({ "BufDelete", "BufWipeout" }, function(_, event)
    if event.event == "BufWipeout" or vim.bo[session.buf].buflisted then -- else it is only being unlisted
      close(session)
    end
  end)
end

--- Safe to repeat, as when the buffer is reloaded.
---@param buf integer
---@return agent.Session
function M.attach(buf)
  local session = sessions.get(buf)
  if not session then
    session = sessions.add(buf, vim.b[buf].agent_read_stamp or file.stamp(api.nvim_buf_get_name(buf)))
    follow_life(session)
  end
  edits.watch(session)
  vim.defer_fn(function()
    if api.nvim_get_mode().mode == "n" then -- after a picker's callback, Neovim would run all this before it draws
      vim.cmd.redraw()
    end
    require("agent.session.events")
    require("agent.session.title")
    require("agent.session.follow").watch(session)
    if sessions.is_open(session) and not session.job then
      require("agent.session.remote").warm_up(session)
    end
  end, 1)
  return session
end

api.nvim_create_autocmd({ "QuitPre", "VimLeavePre", "VimSuspend" }, {
  group = group,
  nested = true,
  callback = function(event)
    local save = event.event == "VimLeavePre" and save_everything or require("agent.session.autosave").save_now
    vim.iter(sessions.all()):each(save)
  end,
})

return M
