-- Serves what the backend tells and asks about a session. To serve one more method, add a `serve` line.
local backend = require("agent.backend")
local edits = require("agent.session.edits")
local sessions = require("agent.session")

---@alias agent.Call { id: string, name: string, subject: string, started: number, child: string? }

---@param method string
---@param handler fun(session: agent.Session, params: table, respond: agent.Respond): function?
local function serve(method, handler)
  backend.handle(method, function(params, respond)
    local session = sessions.get(params.session)
    if session and sessions.is_open(session) then
      return handler(session, params, respond)
    end
    respond({ error = "the session was closed", decision = "deny" })
  end)
end

serve("state", sessions.update_state)

serve("approve", function(session, params, respond)
  return require("agent.session.approval").ask(session, params, respond)
end)

serve("append", function(session, params)
  if session.job then
    session.job.stream:append(params.text)
  end
end)

serve("replace", function(session, params)
  if session.job then
    session.job.stream:replace(params)
  else
    require("agent.session.stream").replace_late(session, params)
  end
end)

serve("problems", function(session, params)
  edits.show_problems(session, params.problems)
end)

serve("branches", function(session, params)
  edits.show_branches(session, params)
end)

serve("check", function(session, params)
  sessions.emit("check", session, params)
end)

serve("notice", function(session, params)
  sessions.notice(session, params.text, params.level)
end)

serve("opinion", function(session, params)
  for _, waiting in ipairs(session.approvals) do
    waiting.opinion = waiting.call == params.call and params.text or waiting.opinion
  end
  sessions.changed(session)
end)

serve("call/start", function(session, params)
  if not params.background then
    params.started = vim.uv.now()
    table.insert(session.calls, params)
  end
  sessions.emit("call/start", session, params)
end)

serve("call/output", function(session, params)
  sessions.emit("call/output", session, params)
end)

serve("call/child", function(session, params)
  for _, call in ipairs(session.calls) do
    call.child = call.id == params.id and params.path or call.child
  end
end)

serve("call/end", function(session, params)
  for i, call in ipairs(params.background and {} or session.calls) do
    if call.id == params.id then
      params.name = table.remove(session.calls, i).name
    end
  end
  if params.name or params.background then
    sessions.emit("call/end", session, params)
  end
end)

sessions.on("ended", function(session)
  session.calls = {}
end)

serve("save", function(session, _, respond)
  require("agent.session.autosave").save(session, function(err)
    respond({ error = err })
  end)
end)

serve("input", function(session, params, respond)
  return require("agent.session.input").ask(session, params, respond)
end)

serve("steering", function(session, _, respond)
  local is_heard = session.job and not session.job.stopping
  respond({ text = is_heard and require("agent.session.queue").take(session, "steer") or nil })
end)
