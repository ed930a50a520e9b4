-- The two ends of a session's text: what is sent, and the draft below it. Rows count from 0.
local structure = require("agent.document.structure")

local api = vim.api

local M = {}

M.EMPTY_DRAFT = { "# @user", "", "" }

---@param buf integer
---@param row integer
---@return integer row The last one up to `row` that is not blank, or -1
local function last_text_row(buf, row)
  return (select(2, structure.trim(buf, 0, row)))
end

---@param buf integer
---@return integer
local function last_row(buf)
  return api.nvim_buf_line_count(buf) - 1
end

--- The row of the last heading, if that is the user's.
---@param buf integer
---@return integer?
function M.draft_row(buf)
  local message = structure.message_at(buf, last_row(buf))
  return message and message.role == "user" and message.first or nil
end

--- The first line that the user wrote.
---@param buf integer
---@return string?
function M.first_prompt(buf)
  local heading = vim.iter(structure.entries(buf, 0, last_row(buf))):find(function(entry)
    return entry.type == "heading" and entry.kind == "user"
  end)
  local line = heading and structure.line(buf, (structure.trim(buf, heading.row + 1, last_row(buf)))) or ""
  return line:find("%S") and not structure.heading(line) and not structure.marker(line) and line or nil
end

--- The last row of text above the draft, be that empty or not.
---@param buf integer
---@return integer
function M.history_end(buf)
  return last_text_row(buf, (M.draft_row(buf) or last_row(buf) + 1) - 1)
end

--- The last row that a send would carry, or -1 if there is nothing to send.
---@param buf integer
---@return integer
function M.anchor_row(buf)
  local row = last_text_row(buf, last_row(buf))
  if row >= 0 and structure.heading(structure.line(buf, row)) == "user" then
    return last_text_row(buf, row - 1)
  end
  return row
end

---@param buf integer
---@param first integer
---@param last integer Inclusive; -2 for the buffer's last
---@return string
function M.text(buf, first, last)
  return table.concat(api.nvim_buf_get_lines(buf, first, last + 1, false), "\n")
end

--- The cursor's line, if that is in the part of `buf` that would be sent.
---@param buf integer
---@return integer?
function M.cursor_line(buf)
  local line = vim.fn.line(".")
  return buf == api.nvim_get_current_buf() and line - 1 <= M.anchor_row(buf) and line or nil
end

---@param text string
---@return string[]
function M.split(text)
  return vim.split(text, "\n", { plain = true })
end

--- Ends the buffer with an empty draft, in place of the blank lines and the heading below `row`.
---@param buf integer
---@param row integer
function M.open_draft(buf, row)
  api.nvim_buf_set_lines(buf, row + 1, -1, true, { "", unpack(M.EMPTY_DRAFT) })
end

--- After the backend has swapped the history: leaves the buffer with one draft, within the same undo step. That is the
--- prompt that the text ends in, or else an empty one.
---@param buf integer
---@return boolean is_prompt
function M.end_with_draft(buf)
  local patch, row = require("agent.util.patch"), M.anchor_row(buf)
  local is_prompt = (structure.message_at(buf, row) or {}).role == "user"
  patch.reopen_undo_step(buf)
  if not M.draft_row(buf) then
    M.open_draft(buf, row)
  elseif is_prompt then
    api.nvim_buf_set_lines(buf, row + 1, -1, true, {})
  end
  patch.close_undo_step(buf)
  return is_prompt
end

--- Adds a paragraph to the draft, which is begun if there is none.
---@param buf integer
---@param text string
function M.add_to_draft(buf, text)
  if not M.draft_row(buf) then
    M.open_draft(buf, last_text_row(buf, last_row(buf)))
  end
  api.nvim_buf_set_lines(buf, last_text_row(buf, last_row(buf)) + 1, -1, true, M.split("\n" .. text))
end

--- Pins the message at `row`, or takes its pin out.
---@param buf integer
---@param row integer
function M.toggle_pin(buf, row)
  local message = structure.message_at(buf, row)
  if not message then
    return
  end
  local at = message.first + 1
  for entry in structure.entries(buf, at, message.last) do
    if entry.type == "marker" and entry.kind == "pin" then
      return api.nvim_buf_set_lines(buf, entry.row, entry.row + 1, true, {})
    end
    at = entry.row == at and entry.kind == "turn" and at + 1 or at
  end
  api.nvim_buf_set_lines(buf, at, at, true, { "<!-- agent:pin -->" })
end

--- Empties the draft, if it lies below `row`.
---@param buf integer
---@param row integer
---@return string? text What it held
function M.take_draft(buf, row)
  local heading = M.draft_row(buf)
  local first, last = structure.trim(buf, (heading or 0) + 1, last_row(buf))
  if not heading or heading <= row or first > last then
    return nil
  end
  local text = M.text(buf, first, last)
  api.nvim_buf_set_lines(buf, heading + 1, -1, true, { "", "" })
  return text
end

--- Puts the cursor at the end of the text, if the current window shows `buf`.
---@param buf integer
function M.go_to_end(buf)
  if buf == api.nvim_get_current_buf() then
    api.nvim_win_set_cursor(0, { last_row(buf) + 1, #structure.line(buf, last_row(buf)) })
  end
end

return M
