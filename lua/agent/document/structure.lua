-- Messages, regions and fences, as |agent-format| defines them. Rows count from 0, and `last` is inclusive.
local index = require("agent.document.index")

local M = {}

---@class agent.Span
---@field first integer
---@field last integer

---@class agent.Message: agent.Span
---@field role "system"|"user"|"assistant"
---@field open agent.Entry its heading

---@class agent.Region: agent.Span
---@field kind string
---@field open agent.Entry
---@field close? agent.Entry absent while a call runs, and in a damaged region

---@class agent.Fence: agent.Span
---@field language string
---@field closed boolean whether `last` is a closing fence, not content

local SECTIONS = { arg = true, result = true, diff = true }
local FENCED = { tool = true, file = true, verify = true }
local PROSE = { thinking = true, summary = true, note = true, error = true }
local LONE = { turn = true, image = true, ["read-only"] = true, limits = true, cursor = true, pin = true }
local MAX_FRONTMATTER_ROWS = 200

---@param buf integer
---@param row integer
---@return string text empty outside the buffer
function M.line(buf, row)
  return vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ""
end

---@param text string
---@return string? role in lower case, if `text` is a heading
function M.heading(text)
  local line = index.parse(text)
  return line and line.type == "heading" and line.kind or nil
end

---@param line agent.Line|agent.Entry a marker or an end
---@return table attributes empty if they cannot be read
function M.attributes(line)
  if not line.attributes then
    local ok, value = pcall(vim.json.decode, line.rest:match("^%s*({.*})"), { luanil = { object = true } })
    line.attributes = ok and value or {}
  end
  return line.attributes
end

---@param text string
---@return agent.Line? marker or end
function M.marker(text)
  local line = index.parse(text)
  return line and (line.type == "marker" or line.type == "end") and line or nil
end

---@param region agent.Region
---@return table attributes of both of its markers
function M.region_attributes(region)
  return vim.tbl_extend("force", M.attributes(region.open), region.close and M.attributes(region.close) or {})
end

---@param region agent.Region
function M.is_prose(region)
  return not FENCED[region.kind]
end

---Within a region of fences, a marker that this version does not know is a section too.
---@param entry agent.Entry
local function may_be_section(entry)
  return entry.type == "marker" and not (FENCED[entry.kind] or PROSE[entry.kind] or LONE[entry.kind])
end

---The row above `entry`, or the buffer's last if there is no entry.
local function row_before(buf, entry)
  return (entry and entry.row or vim.api.nvim_buf_line_count(buf)) - 1
end

---@param buf integer
---@param first integer
---@param last integer
---@return integer first, integer last without the blank lines at either end; `first > last` if all are blank
function M.trim(buf, first, last)
  while last >= first and not M.line(buf, last):find("%S") do
    last = last - 1
  end
  while first < last and not M.line(buf, first):find("%S") do
    first = first + 1
  end
  return first, last
end

---@param buf integer
---@return agent.Span?
function M.frontmatter(buf)
  if not M.line(buf, 0):find("^%-%-%-%s*$") then
    return nil
  end
  for row = 1, MAX_FRONTMATTER_ROWS do
    local text = M.line(buf, row)
    if text:find("^%-%-%-%s*$") then
      return { first = 0, last = row }
    elseif M.heading(text) then
      return nil
    end
  end
end

---@return agent.Message message the one that `entries[at]` heads
local function read_message(buf, entries, at)
  local heading, after = entries[at], at + 1
  while entries[after] and entries[after].type ~= "heading" do
    after = after + 1
  end
  return { role = heading.kind, open = heading, first = heading.row, last = row_before(buf, entries[after]) }
end

---The message runs from its heading to the row above the next.
---@param buf integer
---@param row integer
---@param role? string the last message of this role, there or above
---@return agent.Message?
function M.message_at(buf, row, role)
  local entries = index.entries(buf)
  local at = index.locate(entries, row)
  while at > 0 and (entries[at].type ~= "heading" or role and entries[at].kind ~= role) do
    at = at - 1
  end
  return entries[at] and read_message(buf, entries, at)
end

---Reads the fence that `entries[at]` opens. A heading or a marker ends one that is never closed.
---@return agent.Fence fence, integer after the position of the entry that follows it
local function read_fence(buf, entries, at)
  local open = entries[at]
  local fence = { first = open.row, language = open.rest:match("^[%s{.]*([%w_+#-]*)"), closed = false }
  at = at + 1
  while entries[at] and entries[at].type == "fence" do
    if vim.startswith(entries[at].kind, open.kind) and not entries[at].rest:find("%S") then
      fence.last, fence.closed = entries[at].row, true
      return fence, at + 1
    end
    at = at + 1
  end
  fence.last = select(2, M.trim(buf, open.row, row_before(buf, entries[at])))
  return fence, at
end

---@param buf integer
---@param first integer
---@param last integer
---@return agent.Fence[] fences those that have a row in `first`..`last`
function M.fences(buf, first, last)
  local entries, fences = index.entries(buf), {}
  local at = index.locate(entries, first)
  while at > 0 and entries[at].type == "fence" do
    at = at - 1
  end
  at = at + 1
  while entries[at] and entries[at].row <= last do
    if entries[at].type == "fence" then
      local fence
      fence, at = read_fence(buf, entries, at)
      fences[#fences + 1] = fence.last >= first and fence or nil
    else
      at = at + 1
    end
  end
  return fences
end

---Where a region of fences that has no end stops: after the last fence that directly follows a marker.
local function last_fenced_row(buf, entries, at)
  local last = entries[at].row
  at = at + 1
  while entries[at] and M.trim(buf, last + 1, entries[at].row) == entries[at].row do
    if may_be_section(entries[at]) then
      last, at = entries[at].row, at + 1
    elseif entries[at].type == "fence" and entries[at - 1].type == "marker" then
      local fence
      fence, at = read_fence(buf, entries, at)
      last = fence.last
    else
      break
    end
  end
  return last
end

---Where a region of prose that has no end stops, given the last row that it could reach.
local function last_prose_row(buf, open, limit)
  if open.kind == "error" then
    for row = open.row + 1, limit do
      if not M.line(buf, row):find("%S") then
        return row - 1
      end
    end
  end
  return (select(2, M.trim(buf, open.row, limit)))
end

---@return agent.Region? region the one that `entries[at]` opens
local function read_region(buf, entries, at)
  local open = entries[at]
  if open.type ~= "marker" or SECTIONS[open.kind] or LONE[open.kind] then
    return nil
  end
  local after = at + 1
  while entries[after] and (entries[after].type == "fence" or FENCED[open.kind] and may_be_section(entries[after])) do
    after = after + 1
  end
  local region, next = { kind = open.kind, first = open.row, open = open }, entries[after]
  if next and next.type == "end" and next.kind == open.kind then
    region.last, region.close = next.row, next
  elseif FENCED[open.kind] then
    region.last = last_fenced_row(buf, entries, at)
  elseif PROSE[open.kind] then
    region.last = last_prose_row(buf, open, row_before(buf, next))
  end
  return region.last and region
end

---The position of the last heading or marker at or above `row` that is not part of a region's inside.
local function locate_opener(entries, row)
  local at = index.locate(entries, row)
  while at > 0 and (entries[at].type == "fence" or entries[at].type == "end" or may_be_section(entries[at])) do
    at = at - 1
  end
  return at
end

---An edit at `row` can change the extent of a region that starts here, but of none above.
---@param buf integer
---@param row integer
---@return integer row
function M.reach(buf, row)
  local entries = index.entries(buf)
  local opener = entries[locate_opener(entries, row)]
  return opener and opener.row or 0
end

---@param buf integer
---@param first integer
---@param last integer
---@return agent.Region[] regions those that have a row in `first`..`last`
function M.regions(buf, first, last)
  local entries, regions = index.entries(buf), {}
  for at = math.max(locate_opener(entries, first), 1), index.locate(entries, last) do
    local region = read_region(buf, entries, at)
    if region and region.last >= first then
      regions[#regions + 1] = region
    end
  end
  return regions
end

---@param buf integer
---@param row integer
---@return agent.Region?
function M.region_at(buf, row)
  return M.regions(buf, row, row)[1]
end

---@param buf integer
---@param first integer
---@param last integer
---@return fun(): agent.Entry? iterator over the headings, markers and fence lines in `first`..`last`
function M.entries(buf, first, last)
  local entries = index.entries(buf)
  local at = index.locate(entries, first - 1)
  return function()
    at = at + 1
    return entries[at] and entries[at].row <= last and entries[at] or nil
  end
end

---@param buf integer
---@param first integer
---@param last integer
---@return agent.Message[] messages those that have a row in `first`..`last`
function M.messages(buf, first, last)
  local entries, messages = index.entries(buf), { M.message_at(buf, first) }
  for at = index.locate(entries, first) + 1, index.locate(entries, last) do
    if entries[at].type == "heading" then
      messages[#messages + 1] = read_message(buf, entries, at)
    end
  end
  return messages
end

---The marker of that kind and id nearest to `row`, in one direction.
---@param buf integer
---@param row integer
---@param step 1|-1
---@param kind string
---@param id? string
---@return integer? row
function M.find_marker(buf, row, step, kind, id)
  local entries = index.entries(buf)
  for at = math.max(index.locate(entries, row), step), step == 1 and #entries or 1, step do
    if id and entries[at].type == "marker" and entries[at].kind == kind and M.attributes(entries[at]).id == id then
      return entries[at].row
    end
  end
end

---@param fence agent.Fence
---@return agent.Span content empty, with `first > last`, if the fence has no lines
function M.content(fence)
  return { first = fence.first + 1, last = fence.closed and fence.last - 1 or fence.last }
end

---The code block of a reply that holds `row`, or else the next in that message, or else the last above it.
---@param buf integer
---@param row integer
---@return agent.Fence?
function M.code_block(buf, row)
  local message, found = M.message_at(buf, row, not M.fences(buf, row, row)[1] and "assistant" or nil), nil
  for _, fence in ipairs(message and M.fences(buf, message.first, message.last) or {}) do
    if not M.region_at(buf, fence.first) and not (found and found.last >= row) then
      found = fence
    end
  end
  return found
end

---@class agent.Section: agent.Span the content of its fence
---@field kind "arg"|"result"|"diff"
---@field at? string

---@param buf integer
---@param region agent.Region
---@return agent.Section[]
function M.sections(buf, region)
  local entries = index.entries(buf)
  return vim.tbl_map(function(fence)
    local marker = entries[index.locate(entries, fence.first - 1)]
    local section = M.content(fence) --[[@as agent.Section]]
    section.kind = marker.type == "marker" and SECTIONS[marker.kind] and marker.kind or "result"
    section.at = section.kind == "arg" and M.attributes(marker).at or nil
    return section
  end, M.fences(buf, region.first, region.last))
end

---@param buf integer
---@param region agent.Region
---@param kind string
---@param at? string the argument's JSON pointer
---@return agent.Section?
function M.section(buf, region, kind, at)
  return vim.iter(M.sections(buf, region)):find(function(section)
    return section.kind == kind and section.at == at
  end)
end

return M
