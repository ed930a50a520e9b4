-- A request during which the backend writes to the buffer: a turn, a compaction, a change of model.
-- A session runs one at a time.
local Stream = require("agent.session.stream")
local autosave = require("agent.session.autosave")
local backend = require("agent.backend")
local document = require("agent.document")
local edits = require("agent.session.edits")
local install = require("agent.backend.install")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local patch = require("agent.util.patch")
local remote = require("agent.session.remote")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local STOP_PATIENCE_MS = 3000

---@class agent.Outcome
---@field status "completed"|"failed"|"cancelled"|"setup"
---@field error? string
---@field line? integer
---@field message? string
---@field prompt_line? integer

---@class (exact) agent.Job
---@field method string
---@field stream agent.Stream
---@field stopping? boolean
---@field detached? boolean It goes on once the session is closed
---@field stuck? boolean It did not stop in time, and the user has been told how to force it
---@field abandoned? string Why the rest of its text is dropped
---@field watch? integer An autocommand

--- Both callbacks wait until the result is saved.
---@class (exact) agent.JobSpec
---@field method string A request that takes a document
---@field params? table
---@field row? integer The document's last row, if that is not the usual one
---@field on_completed? fun(session: agent.Session, outcome: agent.Outcome) Runs if the session is then open and idle
---@field on_done? fun(session: agent.Session, outcome: agent.Outcome) Runs after that, even if it was closed

--- Force ends the turns of all sessions, so an impatient second press is not enough for it.
---@param session agent.Session
---@param job agent.Job
local function offer_force(session, job)
  if session.job == job and not job.stuck then
    job.stuck = true
    local key = keys.label("stop") or "stop()"
    sessions.notice(session, ("The backend does not answer. %s again kills it, with every running turn."):format(key))
  end
end

---@param session agent.Session
function M.stop(session)
  local job = session.job
  if job and job.stuck then
    M.abandon(session, "the backend was killed")
    backend.kill("the backend was killed")
  elseif session.state.elsewhere then
    backend.notify("turn/stop", { session = session.buf })
  elseif job then
    job.stopping = true
    backend.notify("turn/stop", { session = session.buf })
    sessions.changed(session)
    vim.defer_fn(function()
      offer_force(session, job)
    end, STOP_PATIENCE_MS)
  end
end

---@param session agent.Session
function M.detach(session)
  local job = session.job
  if not job or job.method ~= "turn/send" then
    return notify.info(session.state.elsewhere and "the turn is detached already" or "no turn is running")
  end
  backend.ask("session/detach", { session = session.buf }, function()
    job.detached = true
    local when = vim.env.NVIM_AGENT_JAIL and "close the session, but it ends with the jail"
      or "quit Neovim or close the session"
    sessions.notice(session, ("This turn will go on if you %s."):format(when), "info")
  end)
end

--- Stops the job because its text has nowhere to go. Safe where the buffer is locked.
---@param session agent.Session
---@param why string
function M.abandon(session, why)
  local job = assert(session.job)
  if not job.abandoned then
    job.abandoned, job.stopping, job.stream.closed = why, true, true
    backend.notify("turn/stop", { session = session.buf })
  end
end

--- Sorts out the undo history that the last job left, if that is still to do.
---@param session agent.Session
function M.settle(session)
  local job = session.unsettled
  if job then
    job.stream:settle(not job.abandoned)
    session.unsettled = nil
    pcall(api.nvim_del_autocmd, job.watch) -- it went with a wiped buffer
    session.settled = sessions.is_open(session) and patch.undo_state(session.buf) or nil
  end
end

--- Rebuilding the history moves text, so it waits while the user is typing or selecting in the buffer.
---@param session agent.Session
---@param job agent.Job
local function settle_soon(session, job)
  local function try()
    if api.nvim_get_current_buf() ~= session.buf or api.nvim_get_mode().mode:find("^n") then
      M.settle(session)
      edits.await_pause(session)
    end
  end
  session.unsettled = job
  if job.abandoned or not job.stream.undo:is_mixed() then
    return M.settle(session)
  end
  job.watch = api.nvim_create_autocmd({ "InsertLeave", "SafeState" }, { nested = true, callback = try })
  try()
end

---@param session agent.Session
---@param job agent.Job
---@param outcome agent.Outcome
---@param unwritten boolean The error is not in the buffer
local function explain(session, job, outcome, unwritten)
  if job.abandoned then
    sessions.notice(session, "Stopped: " .. job.abandoned, "info")
  elseif outcome.error and outcome.error == install.problem then
    sessions.notice(session, outcome.error)
    vim.schedule_wrap(install.offer)(remote.warm_up_all)
  elseif outcome.error and unwritten and outcome.status ~= "cancelled" then
    if outcome.error == session.state.setup then -- which is on show already
      notify.aside("not sent: " .. outcome.error, vim.log.levels.WARN)
    else
      sessions.notice(session, outcome.error)
    end
    if outcome.line then
      edits.show_problems(session, { { line = outcome.line, severity = "error", message = outcome.error } })
    end
  elseif outcome.message then
    sessions.notice(session, outcome.message, "info")
  end
end

---@param session agent.Session
---@param job agent.Job
---@param err string?
---@param result table?
---@param spec agent.JobSpec
local function finish(session, job, err, result, spec)
  ---@type agent.Outcome
  local outcome = vim.tbl_extend("keep", result or {}, { status = err and "failed" or "completed", error = err })
  pcall(api.nvim_del_autocmd, job.watch) -- it went with a wiped buffer
  local is_open = sessions.is_open(session)
  if is_open then
    if err and job.method == "turn/send" and job.stream:has_reply() then
      job.stream:append("\n\n" .. table.concat(autosave.INTERRUPTED, "\n"))
    end
    job.stream:finish(not job.abandoned and outcome.status ~= "completed")
    settle_soon(session, job)
  end
  job.stream.closed = true
  if job.stuck then
    sessions.clear_notices(session)
  end
  if job.abandoned then
    outcome.status = "cancelled"
  end
  session.job = nil
  sessions.emit("ended", session)
  sessions.update_state(session, { activity = "idle" })
  local function call_back()
    if spec.on_completed and outcome.status == "completed" and sessions.is_open(session) and not session.job then
      spec.on_completed(session, outcome)
    end
    return spec.on_done and spec.on_done(session, outcome)
  end
  if not is_open then
    return call_back()
  end
  explain(session, job, outcome, err ~= nil or not job.stream.written or outcome.status == "setup")
  autosave.save(session, call_back)
end

--- Follows what the user does to the buffer, until the job is settled.
---@param session agent.Session
---@param job agent.Job
local function watch_buffer(session, job)
  local function on_reload()
    session.settled = nil
    if session.job == job then
      M.abandon(session, "the buffer was reloaded")
    end
    job.abandoned = job.abandoned or session.unsettled == job and "the buffer was reloaded" or nil
  end
  api.nvim_buf_attach(session.buf, false, {
    on_lines = function(_, _, _, first)
      job.stream.undo:touch(first)
      return session.job ~= job and session.unsettled ~= job
    end,
    on_reload = on_reload,
    on_detach = function()
      (job.detached and vim.schedule_wrap(on_reload) or on_reload)() -- by then, closing has handed the turn over
    end,
  })
  job.watch = api.nvim_create_autocmd("TextChanged", {
    buffer = session.buf,
    callback = function()
      job.stream:is_intact()
    end,
  })
end

---@param session agent.Session
---@param spec agent.JobSpec
---@return agent.Job? job Nil if it could not start; the user has been told why
function M.run(session, spec)
  if session.job or session.state.elsewhere then
    return notify.warn("the session is busy: wait, or stop it first")
  elseif not vim.bo[session.buf].modifiable then
    return notify.warn("the session's buffer is not 'modifiable'")
  end
  M.settle(session)
  local row = spec.row or document.anchor_row(session.buf)
  local stream = Stream.new(session, row, function(why)
    M.abandon(session, why)
  end)
  ---@type agent.Job
  local job = { method = spec.method, stream = stream }
  session.job = job
  sessions.clear_notices(session)
  watch_buffer(session, job)
  if spec.method == "turn/send" then
    autosave.follow_stream(session, job)
  end
  local params = vim.tbl_extend("force", spec.params or {}, { text = remote.text(session, row) })
  local function on_answer(err, result)
    finish(session, job, err, result, spec)
  end
  remote.prepare(session, function(err)
    if err or job.stopping then
      on_answer(err, not err and { status = "cancelled" } or nil)
    else
      remote.request(session, spec.method, params, on_answer)
    end
  end)
  sessions.changed(session)
  return job
end

return M
