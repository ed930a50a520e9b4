-- Opens the windows of sessions, and of the buffers around them.
local config = require("agent.config")
local document = require("agent.document")
local install = require("agent.backend.install")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local remote = require("agent.session.remote")
local sessions = require("agent.session")
local text = require("agent.util.text")

local api = vim.api

local M = {}

local SIDE_BY_SIDE_COLUMNS = 140

---@return boolean
local function is_blank()
  return api.nvim_buf_get_name(0) == ""
    and vim.bo.buftype == ""
    and not vim.bo.modified
    and api.nvim_buf_line_count(0) == 1
    and api.nvim_get_current_line() == ""
end

--- Goes to a window in which a session may be shown.
---@param mods? string Command modifiers, such as `tab`
local function make_room(mods)
  mods = mods or ""
  if vim.fn.match(mods, [[\vtab|vertical|horizontal|left|right]]) >= 0 then
    vim.cmd(mods .. " split")
  elseif vim.wo.winfixbuf or not (is_blank() or sessions.get(0)) then
    local split = vim.o.columns >= SIDE_BY_SIDE_COLUMNS and "botright vsplit" or "botright split"
    vim.cmd(config.options.open or split)
  end
end

---@param buf integer
---@return boolean found Whether some window showed `buf`; it is now the current one
local function visit(buf)
  local win = vim.fn.bufwinid(buf)
  return vim.fn.win_gotoid(win ~= -1 and win or vim.fn.win_findbuf(buf)[1] or -1) == 1
end

--- Goes to a session's buffer.
---@param buf integer
function M.show(buf)
  if not visit(buf) then
    make_room()
    api.nvim_win_set_buf(0, buf)
  end
end

--- Goes to a session's file, at its end if it was not open.
---@param path string
function M.edit(path)
  local buf = vim.fn.bufadd(path)
  local was_open = api.nvim_buf_is_loaded(buf)
  M.show(buf)
  vim.bo[buf].buflisted = true
  if not was_open then
    api.nvim_win_set_cursor(0, { api.nvim_buf_line_count(buf), 0 })
  end
end

--- Opens a new session. It gets its name when the backend answers, and its file when it is used.
---@param mods? string Command modifiers for its window
---@return agent.Session
function M.new_session(mods)
  local buf = api.nvim_create_buf(true, false)
  local undolevels = vim.bo[buf].undolevels
  vim.b[buf].agent_cwd = sessions.directory()
  vim.bo[buf].swapfile, vim.bo[buf].undolevels = false, -1
  api.nvim_buf_set_lines(buf, 0, -1, true, document.EMPTY_DRAFT)
  vim.bo[buf].undolevels, vim.bo[buf].modified = undolevels, false
  api.nvim_buf_call(buf, keys.map_session) -- which-key reads a buffer's keys as it is entered
  make_room(mods)
  api.nvim_win_set_buf(0, buf)
  vim.bo[buf].filetype = "agent"
  if not sessions.get(buf) then -- the user has filetype plugins off
    vim.cmd("runtime! ftplugin/agent.lua")
  end
  document.go_to_end(buf)
  return (assert(sessions.get(buf)))
end

---@param session agent.Session
---@param name? string
function M.fork(session, name)
  remote.ask(session, "session/fork", { line = document.cursor_line(session.buf), name = name }, function(fork)
    M.edit(fork.path)
  end)
end

--- Shows the alternate file in `win`, or else an empty buffer.
---@param win integer
function M.vacate(win)
  api.nvim_win_call(win, function()
    local other = vim.fn.bufnr("#")
    local is_file = other ~= vim.fn.bufnr() and vim.fn.buflisted(other) == 1 and not sessions.get(other)
    vim.cmd(is_file and "silent! buffer #" or "silent! enew")
  end)
end

--- Runs the backend in a terminal window.
---@param arguments string As the shell reads them
function M.terminal(arguments)
  local bin = install.find()
  if not bin then
    return notify.warn(install.report("is missing"))
  end
  local cwd = sessions.directory()
  vim.cmd("botright new")
  vim.fn.jobstart(vim.fn.shellescape(bin) .. " " .. arguments, { term = true, cwd = cwd })
  vim.cmd("normal! G")
end

--- Runs `split`, and leaves the cursor of the present window where it is. 'splitkeep' would push it out of the
--- draft, and the window would no longer follow the reply.
---@param split fun()
function M.keeping_cursor(split)
  local win, cursor = api.nvim_get_current_win(), api.nvim_win_get_cursor(0)
  split()
  api.nvim_win_set_cursor(win, cursor)
end

--- Gives the current window a winbar of plain text.
---@param label string
function M.set_label(label)
  vim.wo[0][0].winbar = " " .. text.one_line(label):gsub("%%", "%%%%")
end

--- Goes to a panel, which opens below the current window.
---@param buf integer
---@param options { height?: integer, label?: string, syntax?: string } Half as high as the window by default
function M.show_panel(buf, options)
  local is_new = not visit(buf)
  if is_new then
    M.keeping_cursor(function()
      vim.cmd(("belowright sbuffer %d"):format(buf))
      vim.wo[0][0].winbar, vim.wo[0][0].foldenable, vim.wo[0][0].conceallevel = "", false, 0
      api.nvim_win_set_height(0, math.min(options.height or math.huge, api.nvim_win_get_height(0)))
    end)
  end
  if options.label then
    M.set_label(options.label)
  end
  if is_new then -- last, so that the user's settings win
    vim.bo.filetype = "agent-" .. vim.b.agent_panel
    vim.bo.syntax = options.syntax or vim.bo.syntax
  end
end

return M
