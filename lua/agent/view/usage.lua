-- The model, tokens and cost of a reply. The backend is asked only about turns that get drawn.
local structure = require("agent.document.structure")
local text = require("agent.util.text")

local M = {}

---@class agent.TurnUsage: agent.Usage
---@field model? string

---@type table<string, agent.TurnUsage>
local known = {}
---@type table<string, true>
local asked = {}
---@type string[]
local wanted = {}

local function fetch(on_news)
  local turns = wanted
  wanted = {}
  require("agent.backend").request("turns/usage", { turns = turns }, function(_, result)
    if next(result or {}) then
      known = vim.tbl_extend("force", known, result)
      on_news()
    end
  end)
end

---@param buf integer
---@param message agent.Message
---@param on_news fun() called when more is known
---@return string[] parts what is known so far, summed over the message's turns
function M.of(buf, message, on_news)
  local input, output, cost, priced, model = 0, 0, 0, true, nil
  for entry in structure.entries(buf, message.first, message.last) do
    local id = entry.type == "marker" and entry.kind == "turn" and structure.attributes(entry).id
    if type(id) == "string" and not asked[id] then
      asked[id], wanted[#wanted + 1] = true, id
      if #wanted == 1 then
        vim.schedule_wrap(fetch)(on_news)
      end
    end
    local turn = known[id]
    if turn then
      input, output, cost = input + (turn.input or 0), output + (turn.output or 0), cost + (turn.cost or 0)
      priced, model = priced and turn.cost ~= nil, turn.model
    end
  end
  local parts = { model and model:match("[^/]*$") }
  parts[#parts + 1] = input + output > 0 and ("↑%s ↓%s"):format(text.tokens(input), text.tokens(output)) or nil
  parts[#parts + 1] = priced and cost > 0 and text.dollars(cost) or nil
  return parts
end

---Has each turn asked about again when it is next drawn. Its old figures show until then.
function M.expire()
  asked = {}
end

return M
