-- Sends a session, and goes on with what the user has queued.
local document = require("agent.document")
local edits = require("agent.session.edits")
local follow = require("agent.session.follow")
local interrupt = require("agent.util.interrupt")
local job = require("agent.session.job")
local notify = require("agent.util.notify")
local patch = require("agent.util.patch")
local queue = require("agent.session.queue")
local sessions = require("agent.session")
local source = require("agent.util.source")

local api = vim.api

local M = {}

local NEWS = { completed = "finished", failed = "failed", setup = "could not start" }

---@param session agent.Session
---@return string text The draft and the waiting messages
local function unsent(session)
  local row = document.draft_row(session.buf)
  return (row and document.text(session.buf, row, -2) or "")
    .. table.concat(vim.tbl_map(function(message)
      return message.text
    end, queue.waiting(session)))
end

--- Ends a job in which a model or a tool ran.
---@param session agent.Session
---@param outcome agent.Outcome
function M.on_done(session, outcome)
  if NEWS[outcome.status] and sessions.is_open(session) and not sessions.is_visible(session) then
    local level = outcome.status == "completed" and vim.log.levels.INFO or vim.log.levels.WARN
    notify.aside(("%s: %s"):format(NEWS[outcome.status], sessions.title(session)), level)
  end
  if outcome.status ~= "setup" and sessions.is_open(session) then
    source.forget_pastes(session.buf, unsent(session))
  end
  local data = { buf = session.buf, status = outcome.status, error = outcome.error }
  interrupt.absorb()
  api.nvim_exec_autocmds("User", { pattern = "AgentTurnDone", modeline = false, data = data })
  if not session.scratch or session.job or not sessions.is_open(session) then
    return
  elseif outcome.status == "completed" then
    M.send_queued(session)
  else
    queue.give_back(session, { "steer" })
  end
end

---@param session agent.Session
---@param row integer The last row to send
---@param params? table More for `turn/send`
---@param opens_draft? boolean An empty draft takes the place of all below that row
---@return agent.Job?
function M.start(session, row, params, opens_draft)
  local started = job.run(session, { method = "turn/send", params = params, row = row, on_done = M.on_done })
  if started then
    if opens_draft then
      started.stream:edit(function()
        document.open_draft(session.buf, row)
      end)
    end
    edits.forget(session)
    sessions.update_state(session, { activity = "waiting" })
  end
  return started
end

--- Sends the next message of the scratch buffer. It goes in above the draft, which the user may be typing.
---@param session agent.Session
function M.send_queued(session)
  local text = vim.bo[session.buf].modifiable and (queue.take(session, "steer") or queue.take(session, "queue"))
  if not text then
    return
  end
  local buf = session.buf
  local lines = document.split("# @user\n\n" .. text .. "\n")
  job.settle(session)
  if not document.draft_row(buf) then
    document.add_to_draft(buf, "")
  end
  local row = assert(document.draft_row(buf))
  patch.close_undo_step(buf)
  api.nvim_buf_set_lines(buf, row, row, true, lines)
  M.start(session, row + #lines - 2)
end

--- Hands the draft to the running job, which takes it when it next calls the model, or else when it ends.
---@param session agent.Session
local function steer(session)
  local text = document.take_draft(session.buf, session.job.stream:position()[1])
  if text then
    queue.add(session, "steer", text)
    document.go_to_end(session.buf)
  else
    notify.info("a turn is running: write under the last `# @user` to steer it")
  end
end

---@param session agent.Session
function M.send(session)
  local buf = session.buf
  if buf == api.nvim_get_current_buf() then
    vim.cmd.stopinsert()
    if package.loaded["vim.snippet"] then -- it would copy a tab stop over the reply
      vim.snippet.stop()
    end
  end
  if session.job then
    return steer(session)
  end
  follow.catch_up(session)
  local row = document.anchor_row(buf)
  if row < 0 then
    return notify.info("nothing to send: write a message under `# @user`")
  end
  if M.start(session, row, nil, true) then
    document.go_to_end(buf)
  end
end

return M
