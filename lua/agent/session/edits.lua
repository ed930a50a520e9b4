-- Watches the user's edits. A key only notes its row; the work waits for a pause.
local document = require("agent.document")
local sessions = require("agent.session")
local structure = require("agent.document.structure")

local M = {}

local PAUSE_MS, FIRST_CHECK_MS = 700, 100

local diagnostics = vim.api.nvim_create_namespace("agent.problems")

---@class (exact) agent.Edits
---@field timer uv.uv_timer_t
---@field on_pause fun()
---@field has_typed? boolean The backend was told to get the sandbox ready
---@field recheck? boolean The next pause checks the document, wherever it was edited
---@field edited? integer The first row that the user has changed since the last pause
---@field mentions? string The `@words` that the draft had at the last pause
---@field uncached? integer The first row of history that the user has changed since the last turn

---@type table<integer, agent.Edits> By buffer, while it is loaded
local watched = {}

--- Starts the wait for a pause anew.
---@param session agent.Session
---@param recheck? boolean
function M.await_pause(session, recheck)
  local edits = watched[session.buf]
  if edits then
    edits.recheck = edits.recheck or recheck
    edits.timer:start(PAUSE_MS, 0, edits.on_pause)
  end
end

---@param session agent.Session
---@param problems { line: integer, severity: "error"|"warn", message: string }[]
function M.show_problems(session, problems)
  local found = {}
  for i, problem in ipairs(problems) do
    local severity = problem.severity == "error" and "ERROR" or "WARN"
    found[i] = { lnum = math.max(problem.line - 1, 0), col = 0, severity = severity, message = problem.message }
  end
  if #found > 0 or package.loaded["vim.diagnostic"] then
    vim.diagnostic.set(diagnostics, session.buf, found)
  end
end

---@param session agent.Session
---@param branches { marks: agent.BranchMark[], astray: boolean }
function M.show_branches(session, branches)
  sessions.emit("marked", session, branches.marks)
  sessions.update_state(session, { astray = branches.astray })
end

---@param session agent.Session
function M.check(session)
  local tick = vim.b[session.buf].changedtick
  require("agent.session.remote").request(session, "session/check", {}, function(err, result)
    if err or session.job or not sessions.is_open(session) then
      return
    elseif tick ~= vim.b[session.buf].changedtick then
      return M.await_pause(session, true) -- its lines may have moved
    end
    M.show_problems(session, not session.state.elsewhere and result.problems or {}) -- a running call has no result
    M.show_branches(session, result.branches or { marks = {}, astray = false })
    sessions.update_state(session, result.state or {})
  end)
end

--- A send takes all edits along.
---@param session agent.Session
function M.forget(session)
  local edits = watched[session.buf] or {}
  edits.edited, edits.uncached, edits.recheck, edits.mentions = nil, nil, nil, nil
  sessions.emit("uncached", session, nil)
end

--- Moves the mark at the end of the provider's cached prefix up to an edit at `row`.
---@param session agent.Session
---@param edits agent.Edits
---@param row integer
local function mark_cached(session, edits, row)
  if require("agent.util.patch").undo_state(session.buf) == session.settled then
    edits.uncached = nil
  elseif structure.message_at(session.buf, row) then
    edits.uncached = math.min(edits.uncached or row, row)
  else
    return -- above the first heading
  end
  sessions.emit("uncached", session, edits.uncached)
end

---@param session agent.Session
local function review_edits(session)
  local edits = watched[session.buf]
  if session.job or not edits then
    return
  end
  local row, recheck = edits.edited, edits.recheck
  edits.edited, edits.recheck = nil, nil
  local in_history = row and row <= (document.draft_row(session.buf) or row) and row
  if in_history and session.state.usage and session.state.usage.input > 0 then
    mark_cached(session, edits, in_history)
  end
  local draft, mentions = document.draft_row(session.buf), edits.mentions or ""
  local drafted = draft and document.text(session.buf, draft + 1, vim.api.nvim_buf_line_count(session.buf) - 1)
  edits.mentions = vim.iter((drafted or ""):gmatch("@%S+")):join(" ")
  if (in_history or recheck or edits.mentions ~= mentions) and not require("agent.backend.install").problem then
    M.check(session)
  end
  sessions.changed(session)
end

--- Lasts until the buffer is unloaded.
---@param session agent.Session
function M.watch(session)
  if watched[session.buf] then
    return
  end
  local edits = { timer = assert(vim.uv.new_timer()) }
  edits.on_pause = vim.schedule_wrap(function()
    if sessions.is_open(session) then -- saving and checking each take the whole text, so keys get a turn in between
      require("agent.session.autosave").save_meanwhile(session, function()
        review_edits(session)
      end)
    end
  end)
  watched[session.buf] = edits
  vim.api.nvim_buf_attach(session.buf, false, {
    on_lines = function(_, _, _, first)
      if session.writing then
        return
      elseif not session.job or first <= session.job.stream:position()[1] then -- else the reply will move it
        edits.edited = math.min(edits.edited or first, first)
      end
      if not edits.has_typed and session.state.model then
        edits.has_typed = true
        require("agent.backend").notify("session/typing", { session = session.buf })
      end
      M.await_pause(session)
    end,
    on_reload = function()
      edits.uncached = nil
      M.await_pause(session, true)
    end,
    on_detach = function()
      watched[session.buf] = nil
      edits.timer:close()
    end,
  })
  if session.stamp then -- its problems, branches and size are shown once the first screen is
    edits.recheck = true
    edits.timer:start(FIRST_CHECK_MS, 0, edits.on_pause)
  end
end

sessions.on("queued", M.await_pause)

sessions.on("ended", function(session)
  if watched[session.buf] and watched[session.buf].edited then
    M.await_pause(session)
  end
end)

return M
