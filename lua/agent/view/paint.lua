-- Decorates each row as Neovim draws it, so the cost follows the window and not the buffer.
local index = require("agent.document.index")
local structure = require("agent.document.structure")
local summary = require("agent.view.summary")

require("agent.util.highlights")

local M = {}

---@class agent.Mark a highlight within one line, in bytes
---@field [1] integer start
---@field [2] integer stop
---@field [3] string? group
---@field conceal? string

---What is known about the rows that are about to be drawn.
---@class agent.Page: agent.Span
---@field fences agent.Fence[]
---@field regions agent.Region[]
---@field frontmatter? agent.Span
---@field code table<integer, agent.CodeChunk> by first row

local PAGE_ROWS = 50
local BACKGROUND, TEXT = 90, 100
local TINTS = { thinking = "AgentThinking", error = "AgentError" }

local namespace = vim.api.nvim_create_namespace("agent.view")
local hidden_rows = vim.api.nvim_create_namespace("agent.view.hidden")

---Whether we render the Markdown, for each attached buffer.
---@type table<integer, boolean>
local builtin = {}
---@type agent.Page?
local page

---Neovim has no stable call for this, but it redraws the rows of a highlight that comes or goes.
---@param buf integer
---@param rows? agent.Span all of them unless given
function M.redraw(buf, rows)
  if builtin[buf] ~= nil then
    rows = rows or { first = 0, last = vim.api.nvim_buf_line_count(buf) - 1 }
    local options = { end_row = rows.last, hl_group = "AgentMarker", strict = false }
    vim.api.nvim_buf_del_extmark(buf, namespace, vim.api.nvim_buf_set_extmark(buf, namespace, rows.first, 0, options))
  end
end

local function redraw_all()
  for buf in pairs(builtin) do
    M.redraw(buf)
  end
end

local function put(buf, row, column, options)
  options.ephemeral, options.strict, options.priority = true, false, options.priority or TEXT
  vim.api.nvim_buf_set_extmark(buf, namespace, row, column, options)
end

---@param marks agent.Mark[]
local function put_marks(buf, row, marks)
  for _, mark in ipairs(marks) do
    put(buf, row, mark[1], { end_col = mark[2], hl_group = mark[3], conceal = mark.conceal })
  end
end

local function put_background(buf, row, group)
  put(buf, row, 0, { end_row = row + 1, hl_group = group, hl_eol = true, priority = BACKGROUND })
end

local function overlay(buf, row, chunks)
  put(buf, row, 0, { virt_text = chunks, virt_text_pos = "overlay", virt_text_hide = true, hl_mode = "combine" })
end

---Whether `row` shows its text as it is, as Neovim does for concealed text under the cursor.
local function is_raw(win, row)
  return vim.wo[win].conceallevel == 0
    or win == vim.api.nvim_get_current_win() and vim.api.nvim_win_get_cursor(win)[1] == row + 1
end

---An overlay would be drawn over the text of a closed fold too.
local function is_folded(win, row)
  return vim.api.nvim_win_call(win, function()
    return vim.fn.foldclosed(row + 1) ~= -1
  end)
end

---@generic T: agent.Span
---@param spans T[]
---@return T?
local function span_at(spans, row)
  for _, span in ipairs(spans) do
    if row <= span.last then
      return span.first <= row and span or nil
    end
  end
end

---@return agent.Page
local function page_at(buf, row)
  if not page or row < page.first or row > page.last then
    local last = row + PAGE_ROWS
    page = {
      first = row,
      last = last,
      fences = structure.fences(buf, row, last),
      regions = structure.regions(buf, row, last),
      frontmatter = structure.reach(buf, row) == 0 and structure.frontmatter(buf) or nil,
      code = {},
    }
  end
  return page
end

---@return string text as much of the message's usage as fits in `room`
local function usage_text(buf, row, room)
  local message = structure.message_at(buf, row)
  local parts = message and message.role == "assistant" and require("agent.view.usage").of(buf, message, redraw_all)
    or {}
  local tokens = message and summary.tokens(buf, row + 1, message.last)
  parts[#parts + 1] = tokens ~= "≈0" and tokens ~= "≈1" and tokens or nil -- an empty draft has its blank lines
  while #parts > 0 and vim.api.nvim_strwidth(table.concat(parts, " · ")) > room do
    table.remove(parts, 1)
  end
  return table.concat(parts, " · ")
end

local function paint_heading(win, buf, row, text, role)
  local groups, room = summary.role_groups(role), summary.text_width(win) - #text - 1
  local marks = role == "user" and package.loaded["agent.view.marks"]
  local mark = marks and marks.at(buf, row)
  local usage = mark or usage_text(buf, row, room - 4)
  usage = usage == "" and "" or usage .. " "
  local chunks = { { usage, mark and "AgentBranch" or "AgentUsage" } }
  if builtin[buf] then
    chunks[2] = { ("─"):rep(room - vim.api.nvim_strwidth(usage)), role == "user" and groups[1] or "AgentRule" }
    put(buf, row, 0, { end_col = #text, hl_group = groups[1] })
    put(buf, row, 0, { end_col = #text, hl_group = groups[2] })
    if not is_raw(win, row) then
      overlay(buf, row, { { "── ", groups[1] } })
    end
  end
  put(buf, row, 0, { virt_text = chunks, virt_text_pos = "eol", hl_mode = "combine" })
end

---What stands in for a marker; nothing for one that is out of place, which stays as it is.
---@param line agent.Line
---@param region agent.Region?
---@return agent.Chunk[]?
local function marker_label(win, buf, row, line, region)
  local attributes = structure.attributes(line)
  if region and region.first == row then
    local opened = summary.region(buf, region)
    if structure.is_prose(region) then
      opened.subject[1], opened.tokens = "", nil -- it follows in full, and this is drawn over a closed fold too
    end
    return summary.layout(opened, summary.text_width(win))
  elseif region and line.type == "end" then
    return { { "╰─", "AgentRule" } }
  elseif region and row == region.first + 1 and is_folded(win, row) then
    return nil
  elseif region then
    local name = type(attributes.at) == "string" and attributes.at:gsub("^/", "") or line.kind
    return { { "  " .. summary.fit(name, 60), "AgentMarker" } }
  elseif line.kind == "image" and type(attributes.path) == "string" then
    return { { "@ " .. summary.fit(attributes.path, summary.text_width(win) - 2), "AgentReference" } }
  elseif line.kind == "cursor" and type(attributes.at) == "string" then
    return { { summary.fit("cursor at " .. attributes.at, summary.text_width(win)), "AgentMarker" } }
  elseif line.kind == "pin" then
    return { { "pinned", "AgentKey" } }
  end
end

local function paint_marker(win, buf, row, text, line)
  local label = builtin[buf]
    and not is_raw(win, row)
    and marker_label(win, buf, row, line, span_at(page_at(buf, row).regions, row))
  put(buf, row, 0, { end_col = #text, hl_group = "AgentMarker", conceal = label and "" or nil, spell = false })
  if label then
    overlay(buf, row, label)
  end
end

---@param fence agent.Fence
---@param labelled boolean whether a marker says what it holds, so that its language need not
local function paint_code(win, buf, row, text, fence, labelled)
  local content = structure.content(fence)
  put(buf, row, 0, { end_col = #text, spell = false })
  put_background(buf, row, "AgentCode")
  if row < content.first or row > content.last then
    local language = not labelled and not is_raw(win, row) and text:match("^%s*[`~]+%s*([^`~%s].*)")
    put_marks(buf, row, { { 0, #text, "AgentMarker", conceal = "" } })
    if language then
      local label = { { summary.fit(language, summary.text_width(win) - 2) .. " ", { "AgentCode", "AgentMarker" } } }
      put(buf, row, 0, { virt_text = label, virt_text_pos = "right_align" })
    end
  else
    put_marks(buf, row, require("agent.view.code").marks(buf, row, fence, page_at(buf, row).code, redraw_all))
  end
end

local function paint_text(win, buf, row, text)
  local known = page_at(buf, row)
  local fence, region = span_at(known.fences, row), span_at(known.regions, row)
  if known.frontmatter and row <= known.frontmatter.last then
    local key = text:match("^[%w_-]+:")
    local mark = key and { 0, #key, "@property" } or text:find("^%-%-%-") and { 0, #text, "AgentMarker" }
    put_marks(buf, row, { mark })
  elseif fence then
    paint_code(win, buf, row, text, fence, region ~= nil and not structure.is_prose(region))
  elseif text ~= "" then
    if region and TINTS[region.kind] then
      put_background(buf, row, TINTS[region.kind])
    end
    put_marks(buf, row, require("agent.view.markdown").marks(text))
  end
end

local function on_line(_, win, buf, row)
  local text = structure.line(buf, row)
  local line = index.parse(text)
  if line and line.type == "heading" then
    paint_heading(win, buf, row, text, line.kind)
  elseif line and line.type ~= "fence" then
    paint_marker(win, buf, row, text, line)
  elseif builtin[buf] then
    paint_text(win, buf, row, text)
  end
end

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    page = nil
    return builtin[buf] ~= nil
  end,
  on_line = on_line,
})

---Catches up with an edit, which may have changed how other rows look: it can open a fence, or end a call.
---@param buf integer
---@param edited agent.Span
function M.update(buf, edited)
  if builtin[buf] then
    vim.api.nvim_buf_clear_namespace(buf, hidden_rows, edited.first, edited.last + 2)
    for entry in structure.entries(buf, edited.first, edited.last + 1) do
      if entry.type == "marker" and entry.kind == "turn" then
        vim.api.nvim_buf_set_extmark(buf, hidden_rows, entry.row, 0, { conceal_lines = "" })
      end
    end
  end
  M.redraw(buf)
end

---Catches up with lines of plain text that came or went. They change their heading's tokens, and may be part of code.
---@param buf integer
---@param edited agent.Span
function M.update_text(buf, edited)
  local message, fence = structure.message_at(buf, edited.first), structure.fences(buf, edited.first, edited.last)[1]
  if message then
    M.redraw(buf, { first = message.first, last = message.first })
  end
  if fence then
    M.redraw(buf, fence)
  end
end

---@param buf integer
---@param renders boolean false leaves the Markdown to another renderer, and only dims the markers and adds the usage
function M.attach(buf, renders)
  builtin[buf] = renders
  M.update(buf, { first = 0, last = vim.api.nvim_buf_line_count(buf) - 1 })
end

---@param buf integer
function M.detach(buf)
  builtin[buf] = nil
end

return M
