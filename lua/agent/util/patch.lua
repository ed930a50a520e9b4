-- Edits that respect what is around them: marks, folds and the undo history.
local interrupt = require("agent.util.interrupt")

local api = vim.api

local M = {}

---@diagnostic disable-next-line: deprecated
local diff = vim.text.diff or vim.diff

--- The runs in which two lists of lines or words differ.
---@param old string[]
---@param new string[]
---@return integer[][] runs Each has where it starts in `old`, from 0, and its length; then the same for `new`
function M.differences(old, new)
  local same = 0
  while old[same + 1] and old[same + 1] == new[same + 1] do
    same = same + 1
  end
  local function rest(lines)
    return #lines == same and "" or table.concat(lines, "\n", same + 1) .. "\n"
  end
  return vim.tbl_map(function(run)
    local at, removed, from, added = unpack(run)
    return { same + at - math.min(removed, 1), removed, same + from - math.min(added, 1), added }
  end, diff(rest(old), rest(new), { result_type = "indices" }) --[[@as integer[][] ]])
end

--- The edits that turn `old` into `new`.
---@param old string[]
---@param new string[]
---@return { row: integer, removed: integer, lines: string[] }[] hunks The last first, so that they apply in order
function M.hunks(old, new)
  local runs, hunks = M.differences(old, new), {}
  for i, run in ipairs(runs) do
    hunks[#runs + 1 - i] = { row = run[1], removed = run[2], lines = vim.list_slice(new, run[3] + 1, run[3] + run[4]) }
  end
  return hunks
end

--- Changes the lines `old`, which begin at `row`, into `new`, and leaves those that they share untouched.
---@param buf integer
---@param row integer
---@param old string[]
---@param new string[]
function M.lines(buf, row, old, new)
  for _, hunk in ipairs(M.hunks(old, new)) do
    interrupt.edit(api.nvim_buf_set_lines, buf, row + hunk.row, row + hunk.row + hunk.removed, true, hunk.lines)
  end
end

--- Runs `edit`, and keeps a selection on its text. Neovim moves only the end that the cursor is at.
---@param buf integer
---@param edit fun()
function M.keeping_selection(buf, edit)
  local mode = vim.fn.mode()
  if buf ~= api.nvim_get_current_buf() or not mode:find("^[vV\22sS\19]") then
    return edit()
  end
  local namespace, start = api.nvim_create_namespace("agent.selection"), vim.fn.getpos("v")
  local mark = api.nvim_buf_set_extmark(buf, namespace, start[2] - 1, start[3] - 1, { id = 1, strict = false })
  edit()
  local row, col = unpack(api.nvim_buf_get_extmark_by_id(buf, namespace, mark, {}))
  local swap_ends = "normal! " .. (mode:find("^[sS\19]") and "\7o\7" or "o") -- CTRL-G leaves Select mode
  local view = vim.fn.winsaveview()
  interrupt.retry(vim.cmd --[[@as function]], swap_ends)
  vim.fn.cursor(row + 1, col + 1)
  interrupt.retry(vim.cmd --[[@as function]], swap_ends)
  vim.fn.winrestview(view)
end

--- Makes the next change to `buf` an undo step of its own.
---@param buf integer
function M.close_undo_step(buf)
  interrupt.command(buf, "noautocmd let &l:undolevels = &l:undolevels")
end

--- Makes the next change to `buf` part of its last undo step.
---@param buf integer
---@return boolean joined False right after an undo
function M.reopen_undo_step(buf)
  return (pcall(interrupt.command, buf, "undojoin"))
end

--- Runs `edit` as an undo step of its own.
---@param buf integer
---@param edit fun()
function M.as_undo_step(buf, edit)
  M.close_undo_step(buf)
  M.keeping_selection(buf, edit)
  M.close_undo_step(buf)
end

--- Runs `change`, and keeps the windows whose cursor was on the last line of `buf` at its end.
---@param buf integer
---@param change function
function M.keeping_at_end(buf, change)
  local at_end = vim.tbl_filter(function(win)
    return vim.fn.line(".", win) == vim.fn.line("$", win)
  end, vim.fn.win_findbuf(buf))
  change()
  for _, win in ipairs(at_end) do
    api.nvim_win_set_cursor(win, { api.nvim_buf_line_count(buf), 0 })
  end
end

---@param buf integer
---@return integer number Of the last undo step that is in effect
function M.undo_state(buf)
  return api.nvim_buf_call(buf, vim.fn.changenr)
end

return M
