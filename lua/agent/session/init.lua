-- The open sessions, and the events through which the layers above learn of their changes.
local document = require("agent.document")
local notify = require("agent.util.notify")
local text = require("agent.util.text")

local M = {}

local MAX_TITLE_WIDTH = 80
local RETRYING = "; trying again in " -- such a notice takes the place of the one before

---@class agent.Usage
---@field input integer
---@field cached integer
---@field output integer
---@field cost? number

--- What the backend last said; doc/protocol.md explains the members.
---@class (exact) agent.State
---@field activity? string
---@field model? string
---@field title? string
---@field mode? string
---@field turn? string
---@field context? integer
---@field context_limit? integer
---@field id? string
---@field folder? string Where its last turn worked
---@field call? { name: string, path: string?, bytes: integer } The one that streams in
---@field elsewhere? boolean A detached turn is writing its file
---@field detached_turns? string[] Those of its last send, if that ended detached
---@field token_bytes? number
---@field setup? string|false
---@field usage? agent.Usage
---@field astray? boolean The files are not as the text says

---@alias agent.BranchMark { rank: integer, count: integer, line?: integer, edited?: boolean }

--- Anyone may read a field. One module of session/ writes it: this one, or the one named. `make lint` checks that.
---@class (exact) agent.Session
---@field buf integer
---@field cwd string Where the user last worked in it
---@field state agent.State
---@field notices agent.Styled[] Shown above the draft until the next job
---@field writing? boolean The edit in progress is not the user's
---@field calls agent.Call[] events: the running tools
---@field approvals agent.Approval[] approval: those that wait, oldest first
---@field mode? string remote: the approval mode that the user chose
---@field backend? integer remote: the process that has been told about it
---@field job? agent.Job job
---@field unsettled? agent.Job job: the last one, until its undo steps are sorted out
---@field settled? integer job: the undo state in which the last one left the buffer
---@field stamp? string autosave: the version of the file that the buffer was last read from or saved to
---@field save_error? string autosave
---@field scratch? integer queue: the buffer of steering and queued messages

--- A listener gets the session, and then what is in brackets.
---@alias agent.Event
---| "changed" # something that is shown about it
---| "queued" # the waiting messages changed
---| "asked" # an approval began to wait (the approval)
---| "settled" # an approval was answered or withdrawn (the approval)
---| "wrote" # a job wrote to the buffer (the anchor's row)
---| "uncached" # the provider's cache now ends elsewhere (that row, or nil)
---| "marked" # which prompts have alternatives (the marks)
---| "call/start" # (the backend's parameters, as for the next two)
---| "call/output"
---| "call/end"
---| "check" # news of a check (the backend's parameters)
---| "ended" # a job ended
---| "elsewhere" # it began or ceased to follow a detached turn
---| "closed"

---@type table<agent.Event, function[]>
local listeners = vim.defaulttable(function()
  return {}
end)

---@type table<integer, agent.Session>
local by_buf = {}
---@type integer?
local last_visited

---@param event agent.Event
---@param listener fun(session: agent.Session, detail: any)
function M.on(event, listener)
  table.insert(listeners[event], listener)
end

---@param event agent.Event
---@param session agent.Session
---@param detail? any
function M.emit(event, session, detail)
  for _, listener in ipairs(listeners[event]) do
    listener(session, detail)
  end
end

--- Where the user is working. With 'autochdir' the current directory says little: it may even be the folder that
--- sessions are kept in. Then it is the project of the current or alternate buffer, or of where Neovim started.
---@return string
function M.directory()
  if not vim.o.autochdir then
    return vim.fn.getcwd()
  end
  local folder = vim.env.PWD or vim.fn.getcwd()
  for _, buf in ipairs({ vim.fn.bufnr("%"), vim.fn.bufnr("#") }) do
    local name = buf > 0 and vim.api.nvim_buf_get_name(buf) or ""
    local session = buf > 0 and by_buf[vim.b[buf].agent_session or buf]
    if session then
      return session.cwd
    elseif vim.startswith(name, "/") and vim.bo[buf].buftype == "" and not vim.endswith(name, ".session.md") then
      folder = vim.fs.dirname(name)
      break
    end
  end
  return vim.fs.root(folder, ".git") or folder
end

---@param buf integer
---@param stamp? string
---@return agent.Session
function M.add(buf, stamp)
  local cwd = vim.b[buf].agent_cwd or M.directory()
  by_buf[buf] = { buf = buf, cwd = cwd, stamp = stamp, state = {}, calls = {}, approvals = {}, notices = {} }
  last_visited = buf
  return by_buf[buf]
end

---@param session agent.Session
function M.remove(session)
  by_buf[session.buf] = nil
end

---@param session agent.Session
function M.visit(session)
  last_visited = session.buf
end

---@param buf? integer 0 for the current one
---@return agent.Session?
function M.get(buf)
  return by_buf[buf == 0 and vim.api.nvim_get_current_buf() or buf]
end

--- Whether its text is there to read and change.
---@param session agent.Session
---@return boolean
function M.is_open(session)
  return by_buf[session.buf] == session and vim.api.nvim_buf_is_loaded(session.buf)
end

---@param session agent.Session
---@return boolean
function M.is_visible(session)
  return vim.fn.bufwinid(session.buf) ~= -1
end

---@return agent.Session[] sessions Oldest first
function M.all()
  local sessions = vim.tbl_filter(M.is_open, vim.tbl_values(by_buf))
  table.sort(sessions, function(a, b)
    return a.buf < b.buf
  end)
  return sessions
end

--- The session of the current buffer or panel, else the one last visited, else the newest.
---@return agent.Session?
function M.current()
  local session = by_buf[vim.b.agent_session or vim.api.nvim_get_current_buf()] or by_buf[last_visited]
  return session and M.is_open(session) and session or table.remove(M.all())
end

---@param action fun(session: agent.Session, argument: any)
---@param argument? any
function M.with_current(action, argument)
  local session = M.current()
  if session then
    action(session, argument)
  else
    notify.warn("no session is open: start one with :Agent")
  end
end

--- The file's name, without its ending.
---@param session agent.Session
---@return string
function M.name(session)
  return (vim.fs.basename(vim.api.nvim_buf_get_name(session.buf)):gsub("%.session%.md$", ""))
end

--- On one line. Until the session has a title, its first prompt stands in, and before that its name.
---@param session agent.Session
---@return string
function M.title(session)
  local title = session.state.title or document.first_prompt(session.buf) or M.name(session)
  return text.fit(text.one_line(title:sub(1, 4 * MAX_TITLE_WIDTH)), MAX_TITLE_WIDTH)
end

--- The project's directory. A session keeps it while the user is elsewhere, where it may well differ.
---@param session agent.Session
---@return string
function M.cwd(session)
  if session.buf == vim.api.nvim_get_current_buf() then
    session.cwd = M.directory()
  end
  return session.cwd
end

---@param session agent.Session
function M.changed(session)
  M.emit("changed", session)
end

---@param session agent.Session
---@param changes agent.State
function M.update_state(session, changes)
  session.state = vim.tbl_extend("force", session.state, changes)
  M.changed(session)
end

--- Runs an edit that is not the user's. The flag is reset even if that fails or is interrupted.
---@generic T
---@param session agent.Session
---@param edit fun(...): T?
---@return T
function M.write(session, edit, ...)
  local was_writing = session.writing
  session.writing = true
  local ok, result = pcall(edit, ...)
  session.writing = was_writing
  return ok and result or not ok and error(result, 0)
end

---@param session agent.Session
function M.clear_notices(session)
  session.notices = {}
end

--- Tells the user something above the draft, and aside if the session is out of sight.
---@param session agent.Session
---@param message string
---@param level? "info"|"warn"
function M.notice(session, message, level)
  local last = session.notices[#session.notices]
  if last and last[1]:find(RETRYING, 1, true) and message:find(RETRYING, 1, true) then
    table.remove(session.notices)
  end
  table.insert(session.notices, { message, level == "info" and "AgentHint" or "AgentWarning" })
  M.changed(session)
  if level ~= "info" and not M.is_visible(session) then
    notify.aside(message, vim.log.levels.WARN)
  end
end

return M
