-- What the Ex commands do. plugin/agent.lua declares them; one that is not here runs the action of its name.
local sessions = require("agent.session")

---@type table<string, fun(call: vim.api.keyset.create_user_command.command_args)>
local M = {}

--- A command that calls a module's function with the current session, and with its argument if there is one.
local function on_session(module, name)
  return function(call)
    sessions.with_current(require(module)[name], call.args ~= "" and call.args or nil)
  end
end

function M.Agent(call)
  if call.args == "" then
    require("agent.ui.window").new_session(call.mods)
  else
    require("agent.editor.insert").ask(nil, call.args, call.mods)
  end
end

function M.AgentEval(call)
  local selection = require("agent.editor.selection").of_command(call)
  if call.bang then
    require("agent.editor.eval").replace(selection, call.args)
  else
    require("agent.editor.insert").ask(selection, call.args, call.mods)
  end
end

M.AgentFork = on_session("agent.ui.window", "fork")
M.AgentRetry = on_session("agent.session.branch", "retry")
M.AgentBranch = on_session("agent.review.branches", "command")

for command, name in pairs({ AgentClear = "clear", AgentCompact = "compact" }) do
  M[command] = function(call)
    local run, argument = require("agent.session.history")[name], call.args ~= "" and call.args or nil
    local here = sessions.get(0)
    if call.range == 0 then
      sessions.with_current(run, argument)
    elseif here then
      run(here, argument, { first = call.line1, last = call.line2 })
    else
      require("agent.util.notify").warn("a range works only in a session")
    end
  end
end

function M.AgentRewind(call)
  sessions.with_current(require("agent.session.history").rewind, call.bang)
end

function M.AgentReview(call)
  if call.args ~= "" then
    return require("agent.review").act(call.args, call.bang)
  end
  sessions.with_current(require("agent.review").open, call.bang)
end

function M.AgentSessions(call)
  require("agent.ui.saved").pick(call.bang)
end

function M.AgentSearch(call)
  require("agent.ui.saved").search(call.args, call.bang)
end

function M.AgentCli(call)
  require("agent.ui.window").terminal(call.args ~= "" and call.args or "--help")
end

function M.AgentBlame()
  require("agent.review.blame").run()
end

function M.AgentBuild()
  require("agent.backend.install").build(require("agent.session.remote").warm_up_all)
end

return M
