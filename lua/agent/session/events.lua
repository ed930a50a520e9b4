-- Serves what the backend tells and asks about a session. What sending needs is loaded when it is first used.
local backend = require("agent.backend")
local edits = require("agent.session.edits")
local sessions = require("agent.session")

---@alias agent.Call { id: string, name: string, subject: string, started: number, child: string? }

---@type table<string, fun(session: agent.Session, params: table, respond: agent.Respond): function?>
local serve = { state = sessions.update_state, branches = edits.show_branches }

function serve.append(session, params)
  if session.job then
    session.job.stream:append(params.text)
  end
end

function serve.replace(session, params)
  if session.job then
    session.job.stream:replace(params)
  else
    require("agent.session.stream").replace_late(session, params)
  end
end

function serve.problems(session, params)
  edits.show_problems(session, params.problems)
end

function serve.notice(session, params)
  sessions.notice(session, params.text, params.level)
end

function serve.approve(session, params, respond)
  return require("agent.session.approval").ask(session, params, respond)
end

function serve.input(session, params, respond)
  return require("agent.session.input").ask(session, params, respond)
end

function serve.opinion(session, params)
  for _, waiting in ipairs(session.approvals) do
    waiting.opinion = waiting.call == params.call and params.text or waiting.opinion
  end
  sessions.changed(session)
end

function serve.save(session, _, respond)
  require("agent.session.autosave").save(session, function(err)
    respond({ error = err })
  end)
end

function serve.steering(session, _, respond)
  local is_heard = session.job and not session.job.stopping
  respond({ text = is_heard and require("agent.session.queue").take(session, "steer") or nil })
end

serve["call/start"] = function(session, params)
  if not params.background then
    params.started = vim.uv.now()
    table.insert(session.calls, params)
  end
  sessions.emit("call/start", session, params)
end

serve["call/child"] = function(session, params)
  for _, call in ipairs(session.calls) do
    call.child = call.id == params.id and params.path or call.child
  end
end

serve["call/end"] = function(session, params)
  for i, call in ipairs(params.background and {} or session.calls) do
    if call.id == params.id then
      params.name = table.remove(session.calls, i).name
    end
  end
  if params.name or params.background then
    sessions.emit("call/end", session, params)
  end
end

for _, event in ipairs({ "check", "call/output" }) do
  serve[event] = function(session, params)
    sessions.emit(event, session, params)
  end
end

for method, handler in pairs(serve) do
  backend.handlers[method] = function(params, respond)
    local session = sessions.get(params.session)
    if session and sessions.is_open(session) then
      return handler(session, params, respond)
    end
    respond({ error = "the session was closed", decision = "deny" })
  end
end

sessions.on("ended", function(session)
  session.calls = {}
end)
