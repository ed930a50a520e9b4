-- The text that a command, an operator or a Visual selection means, down to the byte.
local source = require("agent.util.source")

local api = vim.api

local M = {}

--- Rows and columns count from 0, and the end is excluded. `pad` is what a line lacks to reach a block.
---@alias agent.Range { [1]: integer, [2]: integer, [3]: integer, [4]: integer, pad: integer? }

---@class (exact) agent.Selection
---@field buf integer
---@field kind "char"|"line"|"block"|"point"
---@field ranges agent.Range[] One for each line of a block, else one

local BLOCK = "\22"

---@param line integer
---@return string
local function text_of(line)
  return api.nvim_buf_get_lines(0, line - 1, line, true)[1]
end

---@param first integer
---@param last integer
---@return agent.Selection
function M.lines(first, last)
  return { buf = api.nvim_get_current_buf(), kind = "line", ranges = { { first - 1, 0, last - 1, #text_of(last) } } }
end

--- The bytes that a pair from getregionpos() covers on its line.
---@param pair integer[][]
---@return agent.Range
local function range_on_line(pair)
  local from, to = pair[1], pair[2]
  local line = text_of(from[2])
  if from[3] == 0 or from[3] > #line then
    return { from[2] - 1, #line, from[2] - 1, #line }
  end
  local last = math.min(to[3], #line)
  return { from[2] - 1, from[3] - 1, from[2] - 1, last + vim.str_utf_end(line, last) }
end

---@param from integer[] A position as getpos() gives it
---@param to integer[]
---@param mode string
---@param options { exclusive?: boolean, to_line_ends?: boolean }
---@return agent.Selection
local function between(from, to, mode, options)
  if mode == "V" then
    return M.lines(math.min(from[2], to[2]), math.max(from[2], to[2]))
  end
  local ranges =
    vim.tbl_map(range_on_line, vim.fn.getregionpos(from, to, { type = mode, exclusive = options.exclusive }))
  local buf, last = api.nvim_get_current_buf(), ranges[#ranges]
  if mode ~= BLOCK then
    return { buf = buf, kind = "char", ranges = { { ranges[1][1], ranges[1][2], last[3], last[4] } } }
  end
  local left = math.min(unpack(vim.tbl_map(function(corner)
    return vim.fn.virtcol({ corner[2], corner[3], corner[4] }, true)[1]
  end, { from, to })))
  for _, range in ipairs(ranges) do
    range[4] = options.to_line_ends and #text_of(range[1] + 1) or range[4]
    range.pad = math.max(left - vim.fn.virtcol({ range[1] + 1, "$" }), 0)
  end
  return { buf = buf, kind = "block", ranges = ranges }
end

--- Ends Visual mode.
---@return agent.Selection? selection Nil in another mode
function M.visual()
  local mode = vim.fn.mode()
  if mode == "v" or mode == "V" or mode == BLOCK then
    local to_line_ends = vim.fn.winsaveview().curswant == vim.v.maxcol
    local selection = between(vim.fn.getpos("v"), vim.fn.getpos("."), mode, { to_line_ends = to_line_ends })
    vim.cmd("normal! \27")
    return selection
  end
end

---@param kind "char"|"line"|"block" As 'operatorfunc' gets it
---@return agent.Selection
function M.of_operator(kind)
  local mode = ({ char = "v", line = "V", block = BLOCK })[kind]
  return between(vim.fn.getpos("'["), vim.fn.getpos("']"), mode, { exclusive = false })
end

--- A command gets only line numbers. They stand for the last selection if they match it, unless they were typed.
---@param call vim.api.keyset.create_user_command.command_args
---@return boolean
local function is_from_visual(call)
  local range, args = vim.fn.histget(":"):match("^(.-)AgentE%a*!?%s*(.*)$")
  local was_typed = args == call.args and not range:find("'<") and not range:find("*", 1, true)
  return call.range == 2 and call.line1 == vim.fn.line("'<") and call.line2 == vim.fn.line("'>") and not was_typed
end

--- Those that touch its lines, as text.
---@param selection agent.Selection
---@return string[]
function M.diagnostics(selection)
  local first, last = selection.ranges[1][1], selection.ranges[#selection.ranges][3]
  local touching = vim.tbl_filter(function(found)
    return found.lnum <= last and (found.end_lnum or found.lnum) >= first
  end, vim.diagnostic.get(selection.buf))
  return vim.tbl_map(source.describe, touching)
end

--- The lines of the errors and warnings that start on the cursor's line.
---@return agent.Selection?
function M.of_diagnostics()
  local row, last = vim.fn.line(".") - 1, nil
  for _, found in ipairs(vim.diagnostic.get(0, { lnum = row, severity = { min = vim.diagnostic.severity.WARN } })) do
    local end_row = found.end_lnum and found.end_lnum - (found.end_col == 0 and 1 or 0) or row
    last = found.lnum == row and math.max(last or row, end_row) or last
  end
  return last and text_of(row + 1):find("%S") and M.lines(row + 1, math.min(last + 1, vim.fn.line("$"))) or nil
end

--- With no range: the cursor's position for a command with `!`, else the whole buffer.
---@param call vim.api.keyset.create_user_command.command_args
---@return agent.Selection
function M.of_command(call)
  if vim.fn.mode() == "n" and is_from_visual(call) then
    vim.cmd("normal! gv")
  end
  local selection = M.visual()
  if selection or call.range > 0 then
    return selection or M.lines(call.line1, call.line2)
  elseif not call.bang then
    return M.lines(1, vim.fn.line("$"))
  end
  local line, col = unpack(api.nvim_win_get_cursor(0))
  col = text_of(line):find("%S") and col or #text_of(line)
  return { buf = api.nvim_get_current_buf(), kind = "point", ranges = { { line - 1, col, line - 1, col } } }
end

---@param selection agent.Selection
---@return string
function M.text(selection)
  local lines = {}
  for _, range in ipairs(selection.ranges) do
    vim.list_extend(lines, api.nvim_buf_get_text(selection.buf, range[1], range[2], range[3], range[4], {}))
  end
  return table.concat(lines, "\n")
end

return M
