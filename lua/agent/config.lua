-- The editor's options. Models, providers and permissions are in settings.json, which the backend reads.
local M = {}

---@class agent.Options
---@field bin? string The backend; by default the plugin's own build, else `nvim-agent` on PATH
---@field open? string The Ex command that makes a session's window; by default a split that suits the screen
---@field renderer? "builtin"|"markdown" Who highlights a session buffer
---@field winbar? boolean
---@field format? boolean|fun(buf: integer) Formats what the agent edits; `true` does what `:write` would
---@field prefix? string What most default keys begin with
---@field keys? table<string, string|string[]|false>|false By action; see |agent-keys|

local types = {
  bin = "string",
  open = "string",
  renderer = "string",
  winbar = "boolean",
  format = { "boolean", "function" },
  prefix = "string",
  keys = { "table", "boolean" },
}

---@type agent.Options
local defaults = { renderer = "builtin", winbar = true, keys = {} }

M.options = defaults

---@param options? agent.Options
function M.setup(options)
  options = options or {}
  for name, value in pairs(options) do
    if not types[name] then
      error(("agent.nvim has no option %q (models and providers belong in settings.json)"):format(name), 0)
    end
    vim.validate(name, value, types[name])
  end
  vim.validate("renderer", options.renderer, function(value)
    return value == "builtin" or value == "markdown"
  end, true, '"builtin" or "markdown"')
  vim.validate("keys", options.keys, function(value)
    return value ~= true
  end, true, "a table or false")
  for action, lhs in pairs(options.keys or {}) do
    if not require("agent.keys.table").by_name[action] then
      error(("agent.nvim has no action %q; see :help agent-keys"):format(action), 0)
    end
    vim.validate("keys." .. action, lhs, function(value)
      return value == false or type(value) == "string" or vim.islist(value)
    end, "a key, a list of keys or false")
  end
  M.options = vim.tbl_extend("force", defaults, options)
end

return M
