-- Messages for the user.
local text = require("agent.util.text")

local M = {}

---@param message string
---@param level? integer
function M.info(message, level)
  vim.notify("agent: " .. message, level or vim.log.levels.INFO, { title = "agent.nvim" })
end

---@param message string
function M.warn(message)
  M.info(message, vim.log.levels.WARN)
end

--- For news that the user did not ask for. It fits one line, since a hit-enter prompt would eat a key.
---@param message string
---@param level? integer
function M.aside(message, level)
  M.info(text.fit(text.one_line(message), vim.v.echospace - #"agent: "), level)
end

--- A callback that shows the user an error, and passes on only a result.
---@param on_result fun(result: any)
---@return fun(err: string?, result: any)
function M.unless_failed(on_result)
  return function(err, result)
    if err then
      return M.warn(err)
    end
    on_result(result)
  end
end

--- Asks before a grave step. The first choice, which a hasty <CR> takes, is to cancel.
---@param question string
---@param verb string
---@param on_yes fun()
function M.confirm(question, verb, on_yes)
  vim.ui.select({ "Cancel", verb }, { prompt = text.one_line(question), kind = "agent.confirm" }, function(choice)
    if choice == verb then
      on_yes()
    end
  end)
end

return M
