-- Binds keys to the actions of agent.keys.table. A default key gives way to any mapping of the user's.
local actions = require("agent.keys.table")
local config = require("agent.config")
local interrupt = require("agent.util.interrupt")

local api = vim.api

local M = {}

local by_name, by_desc = actions.by_name, actions.by_desc

M.all = actions.all

---@type table<string, true> The default keys that gave way when they were last tried, by mode and key
local unset = {}

--- The leader's keys are the user's, so a local leader that is the same key is not used.
---@return string
local function prefix()
  local is_shared = vim.keycode(vim.g.maplocalleader or "") == vim.keycode(vim.g.mapleader or "")
  return config.options.prefix or is_shared and "\\" or "<localleader>"
end

---@param name string
---@return { mode: string, lhs: string, is_default: boolean }[]
local function bindings(name)
  local key, found = by_name[name], {}
  local chosen = config.options.keys and config.options.keys[name]
  local list = chosen == nil and vim.split(key.lhs, " ", { trimempty = true }) or chosen or {}
  list = type(list) == "table" and list or { list } ---@cast list string[]
  for _, lhs in ipairs(list) do
    local rest, only = lhs:match("^<prefix>(.*)"), lhs:match("^([ni]):.")
    lhs = rest and prefix() .. rest or only and lhs:sub(3) or lhs
    for mode in (rest and "n" .. (key.modes:match("x") or "") or only or key.modes):gmatch(".") do
      table.insert(found, { mode = mode, lhs = lhs, is_default = chosen == nil })
    end
  end
  return found
end

--- Neovim's own mappings may be shadowed.
---@param map table
---@return boolean
local function is_builtin(map)
  local source = map.callback and debug.getinfo(map.callback, "S").source or ""
  return source:find("^@vim/") ~= nil or vim.startswith(source, "@" .. vim.env.VIMRUNTIME)
end

---@param mode string
---@return table[] maps Those in force in the current buffer, each with its `keys` as they are typed
local function maps_in(mode)
  local maps = vim.list_extend(api.nvim_buf_get_keymap(0, mode), api.nvim_get_keymap(mode)) --[[@as table[] ]]
  for _, map in ipairs(maps) do
    map.keys = map.lhsrawalt or map.lhsraw
  end
  return maps
end

--- The user's mapping that `lhs` would hide, or begin, or hold up. A key that does nothing, or that only opens a
--- pop-up of keys, is not held up.
---@param mode string
---@param lhs string
---@return table? map
local function rival(mode, lhs)
  local keys = vim.keycode(lhs)
  for _, map in ipairs(maps_in(mode)) do
    local is_held_up = vim.startswith(keys, map.keys) and map.nowait == 0 and (map.callback or map.rhs ~= "")
    if (vim.startswith(map.keys, keys) or is_held_up) and not by_desc[map.desc] and not is_builtin(map) then
      return map
    end
  end
end

--- Spares most keys the search through all mappings. mapcheck() finds the newest of those that overlap.
---@return boolean
local function is_taken(mode, lhs)
  local first = vim.fn.mapcheck(lhs, mode)
  local map = first ~= "" and first == vim.fn.maparg(lhs, mode) and vim.fn.maparg(lhs, mode, false, true)
  local is_free = first == "" or map and (by_desc[map.desc] or is_builtin(map))
  return not is_free and rival(mode, lhs) ~= nil
end

--- The key of an action as it is typed in Normal mode, or else in its first mode, for hints.
---@param name string
---@return string?
function M.label(name)
  for _, binding in ipairs(bindings(name)) do
    if not (binding.is_default and unset[binding.mode .. binding.lhs]) then
      return (vim.fn.keytrans(vim.keycode(binding.lhs)):gsub("<C%-%u>", string.lower):gsub("<c%-", "<C-"))
    end
  end
end

--- Maps in the current buffer. The user may map more later, so a default key looks again when it is pressed.
---@param key agent.Key
---@param run? function
local function map_here(key, run)
  for _, binding in ipairs(bindings(key.name)) do
    local mode, lhs = binding.mode, binding.lhs
    local function press()
      local is_fallback = not by_desc[vim.fn.maparg(lhs, mode, false, true).desc] -- of a map over ours, as blink.cmp's
      if binding.is_default and not is_fallback and rival(mode, lhs) then
        unset[mode .. lhs] = true
        api.nvim_buf_del_keymap(0, mode, lhs)
        return "<Ignore>" .. lhs
      end
      return key.plug
    end
    unset[mode .. lhs] = binding.is_default and is_taken(mode, lhs) or nil
    if not unset[mode .. lhs] then
      local options = { callback = press, expr = true, replace_keycodes = true, desc = key.desc }
      api.nvim_buf_set_keymap(0, mode, lhs, "", options)
    end
  end
  if run then
    vim.keymap.set({ "n", "i" }, key.plug, run, { buffer = true, desc = key.desc })
  end
end

---@param buf integer
---@param name string
---@param run? function What the action's keys and its <Plug> map do in this buffer
function M.map(buf, name, run)
  api.nvim_buf_call(buf, function()
    map_here(by_name[name], run)
  end)
end

---@param buf integer
---@param name string
function M.unmap(buf, name)
  for mode in ("n" .. by_name[name].modes):gmatch(".") do
    for _, map in ipairs(api.nvim_buf_get_keymap(buf, mode)) do
      if map.desc == by_name[name].desc then
        api.nvim_buf_del_keymap(buf, mode, map.lhs)
      end
    end
  end
end

--- Gives the current buffer the keys of a session, unless it has them.
function M.map_session()
  local has_them = vim.b.agent_has_keys and vim.bo.filetype == "agent" -- Markdown's ftplugin maps over some
  for _, key in ipairs(has_them and {} or M.all) do
    if not key.elsewhere then
      map_here(key)
    end
  end
  vim.b.agent_has_keys = true
end

--- Whether a key that runs the action begins a longer mapping, so that a mere pause may have run it.
---@param name string
---@return boolean
function M.may_time_out(name)
  local key, maps = by_name[name], maps_in("n")
  return vim.iter(maps):any(function(own)
    return (own.rhs == key.plug or own.desc == key.desc)
      and vim.iter(maps):any(function(other)
        return #other.keys > #own.keys and vim.startswith(other.keys, own.keys)
      end)
  end)
end

---@return string[] conflicts A sentence for each default key that gives way to a mapping
function M.conflicts()
  local found = {}
  for _, key in ipairs(M.all) do
    for _, binding in ipairs(bindings(key.name)) do
      local map = binding.is_default and rival(binding.mode, binding.lhs)
      if map then
        local lhs, theirs = vim.fn.keytrans(vim.keycode(binding.lhs)), vim.fn.keytrans(map.keys)
        table.insert(found, ("%s (%s) is not set in mode %s: you map %s"):format(lhs, key.name, binding.mode, theirs))
      end
    end
  end
  return found
end

function interrupt.on_press()
  if vim.fn.maparg("<C-c>", "n", false, true).desc == by_name.stop.desc then
    api.nvim_feedkeys(vim.keycode(by_name.stop.plug), "im", false)
  end
end

return M
