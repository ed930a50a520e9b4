-- Lists to choose from, through vim.ui.select.
local backend = require("agent.backend")
local document = require("agent.document")
local edits = require("agent.session.edits")
local history = require("agent.session.history")
local install = require("agent.backend.install")
local notify = require("agent.util.notify")
local remote = require("agent.session.remote")
local sessions = require("agent.session")
local text = require("agent.util.text")
local winbar = require("agent.ui.winbar")
local window = require("agent.ui.window")

local M = {}

---@generic T
---@param what string What is listed, in the plural
---@param items T[]
---@param format fun(item: T): string
---@param on_choice fun(item: T)
function M.pick(what, items, format, on_choice)
  if #items == 0 then
    return notify.info("there are no " .. what)
  end
  local options = {
    prompt = (what:gsub("^%l", string.upper)),
    kind = "agent." .. what:gsub(" ", "_"),
    format_item = function(item)
      return text.one_line(format(item))
    end,
  }
  vim.ui.select(items, options, function(item)
    if item then
      on_choice(item)
    end
  end)
end

---@param what string
---@param list agent.Session[]
local function pick_session(what, list)
  M.pick(what, list, function(session)
    local details = { sessions.title(session), (winbar.activity(session)), session.state.model or "" }
    return table.concat(details, "  ") .. "  " .. sessions.name(session)
  end, function(session)
    if sessions.is_open(session) then
      window.show(session.buf)
      if session.approvals[1] then
        document.go_to_end(session.buf)
      end
    end
  end)
end

function M.open()
  pick_session("open sessions", sessions.all())
end

function M.waiting()
  local waiting = vim.tbl_filter(function(session)
    return session.approvals[1] ~= nil
  end, sessions.all())
  pick_session("waiting sessions", waiting)
end

---@param session agent.Session
---@param options? { name?: string, default?: boolean }
function M.model(session, options)
  local function set(model)
    if options and options.default then
      backend.ask("models/default", { name = model.name }, function()
        notify.aside("the default model is now " .. model.name)
      end)
    end
    history.set(session, "model", model.name)
  end
  if options and options.name then
    return set(options)
  end
  local cwd, refresh = sessions.cwd(session), { name = "↻ Ask the providers for their newest models" }
  backend.ask("models/list", { cwd = cwd }, function(models)
    table.insert(models, refresh)
    M.pick("models", models, function(model)
      local context = model.context and "  " .. text.tokens(model.context) or ""
      local price = model.input and model.output and ("  $%g in, $%g out"):format(model.input, model.output) or ""
      return model.name .. context .. price .. (model.name == session.state.model and "  (current)" or "")
    end, function(model)
      if model ~= refresh then
        return set(model)
      end
      notify.aside("asking the providers…")
      local on_exit = vim.schedule_wrap(function(exit)
        if exit.code ~= 0 then
          notify.aside(exit.stderr, vim.log.levels.WARN)
        end
        M.model(session, options)
      end)
      vim.system({ assert(install.find()), "models", "--refresh" }, { cwd = cwd }, on_exit)
    end)
  end)
end

---@param session agent.Session
function M.effort(session)
  M.pick("efforts", { "off", "low", "medium", "high", "max" }, tostring, function(effort)
    history.set(session, "effort", effort)
  end)
end

--- Takes a provider's key, or logs in, and goes on with that provider's model.
---@param session agent.Session
function M.connect(session)
  local function use(provider)
    if provider.model then
      history.set(session, "model", provider.name .. "/" .. provider.model)
    else
      edits.check(session)
      M.model(session)
    end
  end
  local function connect(provider)
    if not provider.variable then
      return window.terminal("login chatgpt")
    elseif provider.has_key then
      return use(provider)
    end
    local _, key = pcall(vim.fn.inputsecret, ("Paste the API key of %s: "):format(provider.name))
    if key == "Keyboard interrupt" or vim.trim(key) == "" then
      return notify.aside(("no key was saved; you can also export %s"):format(provider.variable))
    end
    backend.ask("providers/key", { name = provider.name, key = key }, function()
      use(provider)
    end)
  end
  backend.ask("providers/list", { cwd = sessions.cwd(session) }, function(providers)
    table.insert(providers, { name = "chatgpt" })
    M.pick("providers", providers, function(provider)
      local how = provider.has_key and "connected"
        or provider.variable and "paste an API key"
        or "log in with your plan"
      return ("%-12s  %s"):format(provider.name, how)
    end, connect)
  end)
end

--- No description holds the letters of another mode's name in their order, or a fuzzy picker might prefer it.
local MODES = {
  { "read-only", "change nothing" },
  { "ask", "approve each edit and command" },
  { "auto", "edit and run within the sandbox" },
  { "full", "run anything, anywhere" },
}

---@param session agent.Session
function M.mode(session)
  M.pick("approval modes", MODES, function(mode)
    return ("%-9s  %s%s"):format(mode[1], mode[2], mode[1] == session.state.mode and "  (current)" or "")
  end, function(mode)
    local function set()
      if sessions.is_open(session) then
        remote.set_mode(session, mode[1])
      end
    end
    if mode[1] ~= "full" then
      return set()
    end
    notify.confirm("Let the model run anything, also outside the sandbox, without asking?", "Switch to full", set)
  end)
end

return M
