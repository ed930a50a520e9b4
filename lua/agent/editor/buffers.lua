-- The user's buffers, as the backend reads and changes them. See doc/protocol.md.
local changed = require("agent.ui.changed")
local patch = require("agent.util.patch")
local sessions = require("agent.session")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

---@class (exact) agent.BufferChange
---@field row integer
---@field text string Base64
---@field rows? integer Whole lines to replace, or else
---@field from? integer the bytes of one
---@field to? integer

---@return integer[]
local function file_buffers()
  return vim.tbl_filter(function(buf)
    return api.nvim_buf_is_loaded(buf) and vim.bo[buf].buftype == "" and api.nvim_buf_get_name(buf) ~= ""
  end, api.nvim_list_bufs())
end

---@param name string Absolute; it need not exist
---@return string
local function resolve(name)
  return vim.uv.fs_realpath(name) or vim.fn.resolve(name)
end

--- The loaded buffer of a file, under whatever name; of several, one with unsaved changes.
---@param path string Resolved
---@return integer?
function M.find(path)
  local found
  for _, buf in ipairs(file_buffers()) do
    if (not found or vim.bo[buf].modified) and resolve(api.nvim_buf_get_name(buf)) == path then
      found = buf
    end
  end
  return found
end

---@param buf integer
---@return boolean
local function is_empty(buf)
  return api.nvim_buf_line_count(buf) == 1 and api.nvim_buf_call(buf, vim.fn.wordcount).bytes == 0
end

--- Runs an Ex command in `buf`, with one of its options set for that long.
---@param buf integer
---@param option string
---@param value boolean
---@param command string
---@return boolean ok, string? problem
local function run_with_option(buf, option, value, command)
  local set = ("noautocmd setlocal %s%s"):format(value and "" or "no", option)
  local own = api.nvim_get_option_value(option, { buf = buf })
  local restore = own == nil and ("noautocmd set %s<"):format(option)
    or ("noautocmd setlocal %s%s"):format(own and "" or "no", option)
  local ok, problem
  api.nvim_buf_call(buf, function()
    vim.cmd(set)
    ok, problem = pcall(api.nvim_command, command)
    vim.cmd(restore)
  end)
  return ok, problem
end

--- A session follows its own file, and another buffer's autocommands may have closed this one.
---@param buf integer
---@return boolean
local function is_saved(buf)
  return api.nvim_buf_is_loaded(buf) and not vim.bo[buf].modified and not sessions.get(buf)
end

--- Brings the buffers without unsaved changes up to date with their files.
function M.reload()
  for _, buf in ipairs(file_buffers()) do
    if is_saved(buf) and vim.uv.fs_stat(api.nvim_buf_get_name(buf)) then
      -- :checktime would ask about a file that was created after its buffer.
      run_with_option(buf, "autoread", true, is_empty(buf) and "silent edit" or "silent checktime " .. buf)
    end
  end
end

--- Closes the buffers of files that a rewind removed, but not their windows.
---@param params { paths: string[] }
function M.close(params)
  for _, buf in ipairs(file_buffers()) do
    if is_saved(buf) and vim.list_contains(params.paths, resolve(api.nvim_buf_get_name(buf))) then
      vim.tbl_map(window.vacate, vim.fn.win_findbuf(buf))
      vim.cmd("silent! bdelete " .. buf) -- 'bufhidden' may have done that
    end
  end
end

---@param respond agent.Respond
function M.unsaved(_, respond)
  local paths = {}
  for _, buf in ipairs(file_buffers()) do
    if vim.bo[buf].modified and not sessions.get(buf) then
      table.insert(paths, resolve(api.nvim_buf_get_name(buf)))
    end
  end
  respond({ paths = paths })
end

---@param params { path: string, even_saved?: boolean, max_bytes: integer }
---@param respond agent.Respond
function M.read(params, respond)
  local buf = M.find(params.path)
  if not buf or not (params.even_saved or vim.bo[buf].modified) then
    return respond({})
  elseif api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) > params.max_bytes then
    return respond({ error = ("its buffer is over the limit of %d MB"):format(params.max_bytes / 2 ^ 20) })
  end
  local options = vim.bo[buf]
  local lines = is_empty(buf) and {} or api.nvim_buf_get_lines(buf, 0, -1, true)
  table.insert(lines, "")
  respond({
    buffer = buf,
    tick = api.nvim_buf_get_changedtick(buf),
    lines = vim.base64.encode(table.concat(lines, "\n")),
    modified = options.modified,
    locked = not options.modifiable or sessions.get(buf) ~= nil or (options.readonly and not options.modified),
    running = (sessions.get(buf) or {}).job ~= nil,
    fileencoding = options.fileencoding,
    fileformat = options.binary and "unix" or options.fileformat,
    bomb = options.bomb and not options.binary,
    endofline = options.endofline or (options.fixendofline and not options.binary),
  })
end

---@param buf integer
---@param change agent.BufferChange
local function apply(buf, change)
  local lines = vim.split(vim.base64.decode(change.text), "\n", { plain = true })
  if change.rows then
    table.remove(lines)
    api.nvim_buf_set_lines(buf, change.row, change.row + change.rows, true, lines)
  elseif vim.fn.has("nvim-0.12") == 1 then
    api.nvim_buf_set_text(buf, change.row, assert(change.from), change.row, assert(change.to), lines)
  else -- where that would delete the line's marks
    local old = api.nvim_buf_get_lines(buf, change.row, change.row + 1, true)[1]
    local new = old:sub(1, change.from) .. lines[1] .. old:sub(change.to + 1)
    vim.fn.setbufline(buf, change.row + 1, (new:gsub("%z", "\n")))
  end
end

---@param buf integer
---@param options { bomb: boolean, endofline: boolean }
local function set_format(buf, options)
  vim.bo[buf].bomb, vim.bo[buf].endofline = options.bomb, options.endofline
end

---@param params { session: integer, path: string, buffer: integer, tick: integer, changes: agent.BufferChange[], write: boolean,
---bomb: boolean, endofline: boolean }
---@param respond agent.Respond
function M.edit(params, respond)
  local buf = params.buffer
  if M.find(params.path) ~= buf or api.nvim_buf_get_changedtick(buf) ~= params.tick then
    return respond({})
  end
  local state, format = patch.undo_state(buf), { bomb = vim.bo[buf].bomb, endofline = vim.bo[buf].endofline }
  patch.close_undo_step(buf)
  local done, problem = pcall(function()
    for _, change in ipairs(params.changes) do
      apply(buf, change)
    end
  end)
  set_format(buf, params)
  patch.close_undo_step(buf)
  if done and params.write then -- without autocommands, so that no formatter makes it differ from what was approved
    done, problem = run_with_option(buf, "fixendofline", false, "silent noautocmd lockmarks write!")
  end
  if not done then
    api.nvim_buf_call(buf, function()
      vim.cmd("silent undo " .. state)
    end)
    set_format(buf, format)
    vim.bo[buf].modified = not params.write
  elseif not params.write and sessions.get(params.session) then
    changed.note_unsaved(assert(sessions.get(params.session)), buf)
  end
  respond({ done = done, error = problem and (problem:match("E%d+:[^\n]*") or problem) })
end

return M
