-- Jumps between messages, calls, code blocks and errors, the text objects, and the outline.
local index = require("agent.document.index")
local structure = require("agent.document.structure")
local summary = require("agent.view.summary")
local window = require("agent.ui.window")

local M = {}

local MAX_OUTLINE_WIDTH = 120

local function is_heading(role)
  return function(entry)
    return entry.type == "heading" and (not role or entry.kind == role)
  end
end

---@type table<string, fun(entry: agent.Entry): boolean>
local TARGETS = {
  message = is_heading(),
  user = is_heading("user"),
  assistant = is_heading("assistant"),
  tool = function(entry)
    return entry.type == "marker" and entry.kind == "tool"
  end,
  code = function(entry)
    return entry.type == "fence"
      and not structure.region_at(0, entry.row)
      and structure.fences(0, entry.row, entry.row)[1].first == entry.row
  end,
  error = function(entry)
    local region = entry.type == "marker" and structure.region_at(0, entry.row)
    if not region or region.first ~= entry.row then
      return false
    end
    return region.kind == "error" or structure.region_attributes(region).failed == true
  end,
}

---@return integer? row of the `count`th target, or of the last one if there are fewer
local function find(target, step, count)
  local entries, row, found = index.entries(0), vim.fn.line(".") - 1, nil
  local closed = vim.fn.foldclosed(".") - 1
  if step < 0 and closed >= 0 then
    row = closed -- where the cursor appears to be
  end
  local at = step > 0 and index.locate(entries, row) + 1 or index.locate(entries, row - 1)
  while entries[at] and count > 0 do
    if TARGETS[target](entries[at]) then
      found, count = entries[at].row, count - 1
    end
    at = at + step
  end
  return found
end

---@param target "message"|"user"|"assistant"|"tool"|"code"|"error"
---@param step 1|-1
function M.jump(target, step)
  local row = find(target, step, vim.v.count1)
  if not row then
    return
  end
  if not vim.startswith(vim.fn.mode(true), "no") then
    vim.cmd("normal! m'")
  end
  vim.api.nvim_win_set_cursor(0, { row + 1, 0 })
  local closed = vim.fn.foldclosed(".")
  if closed ~= -1 and closed <= row then -- a message around it; a region's own fold says what there is to say
    vim.cmd("foldopen")
  end
end

---@type table<string, fun(row: integer, inner: boolean): integer?, integer?>
local OBJECTS = {}

function OBJECTS.message(row, inner)
  local message = structure.message_at(0, row)
  if not message then
    return nil
  elseif not inner then
    return message.first, message.last
  end
  local below = structure.marker(structure.line(0, message.first + 1))
  return structure.trim(0, message.first + (below and below.kind == "turn" and 2 or 1), message.last)
end

function OBJECTS.tool(row, inner)
  local region = structure.region_at(0, row)
  if not region then
    return nil
  elseif not inner then
    local blank_below = region.last + 1 < vim.fn.line("$") and not structure.line(0, region.last + 1):find("%S")
    return region.first, region.last + (blank_below and 1 or 0)
  elseif structure.is_prose(region) then
    return region.first + 1, region.close and region.last - 1 or region.last
  end
  local fence = structure.fences(0, row, row)[1]
  local content = fence and structure.content(fence) or structure.section(0, region, "result") or {}
  return content.first, content.last
end

function OBJECTS.code(row, inner)
  local fence = structure.code_block(0, row)
  local span = fence and (inner and structure.content(fence) or fence) or {}
  return span.first, span.last
end

---@return integer? first, integer? last
local function object_rows(object, inner)
  local first, last = OBJECTS[object](vim.fn.line(".") - 1, inner)
  if first and first <= last then
    return first, last
  end
end

---@param object "message"|"tool"|"code"
---@param inner boolean
function M.select(object, inner)
  local first, last = object_rows(object, inner)
  if not first then
    return
  end
  if vim.fn.mode():find("^[vV\22]") then
    vim.cmd("normal! \27")
  end
  for _, row in ipairs(inner and { first, last } or {}) do
    local closed = vim.fn.foldclosed(row + 1) - 1
    -- An operator takes a closed fold whole, and that would be more than the object.
    while closed >= 0 and (closed < first or vim.fn.foldclosedend(row + 1) - 1 > last) do
      vim.cmd(("%dfoldopen"):format(row + 1))
      closed = vim.fn.foldclosed(row + 1) - 1
    end
  end
  vim.api.nvim_win_set_cursor(0, { first + 1, 0 })
  vim.cmd("normal! V")
  vim.api.nvim_win_set_cursor(0, { last + 1, 0 })
end

---The keys for a text object. They cancel a pending operator if there is nothing to select.
---@param object "message"|"tool"|"code"
---@param inner boolean
---@return string
function M.object_keys(object, inner)
  if object_rows(object, inner) then
    return ("<Cmd>lua require('agent.view.motions').select(%q, %s)<CR>"):format(object, inner)
  end
  return vim.startswith(vim.fn.mode(true), "no") and "<Esc>" or ""
end

---The keys for a motion. They cancel a pending operator if there is nowhere to go.
---@param target string
---@param step 1|-1
---@return string
function M.motion_keys(target, step)
  if vim.startswith(vim.fn.mode(true), "no") and not find(target, step, 1) then
    return "<Esc>"
  end
  return ("<Cmd>lua require('agent.view.motions').jump(%q, %d)<CR>"):format(target, step)
end

local function item_lines(info)
  local items = vim.fn.getloclist(info.winid, { id = info.id, items = true }).items
  return vim.tbl_map(function(item)
    return item.text
  end, vim.list_slice(items, info.start_idx, info.end_idx))
end

---The messages in the location list, as |gO| shows a help page's sections.
function M.outline()
  local buf, row = vim.api.nvim_get_current_buf(), vim.fn.line(".") - 1
  local items, current, prompts = {}, 1, 0
  for i, message in ipairs(structure.messages(buf, 0, vim.api.nvim_buf_line_count(buf) - 1)) do
    prompts = prompts + (message.role == "user" and 1 or 0)
    local label = message.role == "user" and ("%3d user"):format(prompts) or "    " .. message.role
    local words = summary.fit(summary.opening_words(buf, message), MAX_OUTLINE_WIDTH)
    items[i] = { bufnr = buf, lnum = message.first + 1, text = ("%-13s  %s"):format(label, words) }
    current = message.first <= row and i or current
  end
  vim.fn.setloclist(0, {}, " ", { title = "Outline", items = items, idx = current, quickfixtextfunc = item_lines })
  window.keeping_cursor(vim.cmd.lopen)
  vim.wo[0][0].wrap = false
end

return M
