-- Requests to the backend about a session.
local backend = require("agent.backend")
local document = require("agent.document")
local install = require("agent.backend.install")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local source = require("agent.util.source")
local tools = require("agent.backend.tools")

local api = vim.api

local M = {}

local HEAD_ROWS = 50

--- Introduces the session to the backend, unless this very process knows it.
---@param session agent.Session
local function introduce(session)
  local pid = backend.start()
  if pid == session.backend then
    return
  end
  session.backend = pid
  if session.state.elsewhere then -- the new process will say so again
    sessions.update_state(session, { elsewhere = false })
  end
  backend.notify("session/open", {
    session = session.buf,
    path = api.nvim_buf_get_name(session.buf),
    cwd = sessions.cwd(session),
    head = document.text(session.buf, 0, HEAD_ROWS - 1),
  })
  if session.mode then
    backend.notify("session/mode", { session = session.buf, mode = session.mode })
  end
end

--- Calls back once the session has a file name and the backend knows it, which may be at once.
---@param session agent.Session
---@param callback fun(err: string?)
function M.prepare(session, callback)
  if api.nvim_buf_get_name(session.buf) ~= "" then
    introduce(session)
    return callback()
  end
  backend.request("session/new", { cwd = sessions.cwd(session) }, function(err, result)
    if err or not sessions.is_open(session) then
      return callback(err or "the session was closed")
    end
    if api.nvim_buf_get_name(session.buf) == "" then
      api.nvim_buf_set_name(session.buf, result.path)
      for _, win in ipairs(vim.fn.win_findbuf(session.buf)) do -- for autocommands that go by the name
        vim.fn.win_execute(win, "silent doautocmd <nomodeline> BufWinEnter")
      end
    end
    M.prepare(session, callback)
  end)
end

--- Starts the backend while the user reads or types.
---@param session agent.Session
function M.warm_up(session)
  sessions.clear_notices(session)
  M.prepare(session, function(err)
    err = err or install.problem
    if err and sessions.is_open(session) then
      sessions.notice(session, err)
    else
      sessions.changed(session)
    end
  end)
end

function M.warm_up_all()
  vim.iter(sessions.all()):each(M.warm_up)
end

---@param session agent.Session
---@param mode string
function M.set_mode(session, mode)
  session.mode = mode
  local tell = notify.unless_failed(function()
    backend.notify("session/mode", { session = session.buf, mode = mode })
  end)
  M.prepare(session, tell)
end

--- Has a session that was saved before its first turn listed with the others.
---@param session agent.Session
function M.tell_saved(session)
  if not session.job and not session.state.turn then
    backend.notify("session/saved", { session = session.buf, title = sessions.title(session) })
  end
end

--- The `text` of a document that ends with the row `last`.
---@param session agent.Session
---@param last integer
---@return string[] pieces
function M.text(session, last)
  local texts, row = require("agent.document.pieces").above(session.buf, last)
  return vim.list_extend(texts, { last >= 0 and document.text(session.buf, row, last) or "" })
end

--- Makes a request that takes a document, which is the whole session unless `params` has a `text`.
--- If the backend will write to the buffer, use agent.session.job.
---@param session agent.Session
---@param method string
---@param params table
---@param callback agent.Callback
function M.request(session, method, params, callback)
  local text = params.text or M.text(session, document.anchor_row(session.buf))
  M.prepare(session, function(err)
    if err then
      return callback(err)
    end
    local about = { session = session.buf, path = api.nvim_buf_get_name(session.buf), cwd = sessions.cwd(session) }
    about.text, about.tools, about.editor = text, tools.definitions(), source.report(session.buf)
    backend.request(method, vim.tbl_extend("force", params, about), callback)
  end)
end

--- Like `request`, but an error is shown to the user, and only a result is passed on.
---@param session agent.Session
---@param method string
---@param params table
---@param on_result fun(result: any)
function M.ask(session, method, params, on_result)
  M.request(session, method, params, notify.unless_failed(on_result))
end

return M
