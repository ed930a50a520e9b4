-- Highlights one line of Markdown prose, without looking at any other. Loading tree-sitter's grammar for this would take
-- as long as all the rest of opening a session.
local M = {}

---Of a longer line, only this much is highlighted.
local MAX_BYTES = 3000

local EMPHASES = {
  ["*"] = { "@markup.italic" },
  ["**"] = { "@markup.strong" },
  ["***"] = { "@markup.italic", "@markup.strong" },
  ["~~"] = { "@markup.strikethrough" },
}

---Highlights the bytes `first` to `last`, counted from 1, and hides a delimiter of `width` bytes at each end.
---@param marks agent.Mark[]
local function add_span(marks, first, last, width, groups)
  for _, group in ipairs(groups) do
    marks[#marks + 1] = { first - 1, last, group }
  end
  marks[#marks + 1] = { first - 1, first - 1 + width, conceal = "" }
  marks[#marks + 1] = { last - width, last, conceal = "" }
end

---CommonMark's rule for whether a delimiter can emphasise the character `inner` that is beside it.
local function flanks(delimiter, inner, outer)
  return inner:find("%S") and not (outer:find("[%w\128-\255]") and (delimiter == "_" or inner:find("%p")))
end

---Code spans, links and emphasis, from the byte `at` on. Loading tree-sitter's grammar for these would take as long as
---all the rest of opening a session.
---@param marks agent.Mark[]
local function add_inline(marks, text, at)
  local openers = {}
  while text:find("[\\`<[*_~]", at) do
    local first, _, char = text:find("([\\`<[*_~])", at)
    local run = text:match("^%" .. char .. "+", first)
    at = first + #run
    if char == "\\" then
      at = at + #run % 2
    elseif char == "`" then
      local _, last = text:find("%f[`]" .. run .. "%f[^`]", at)
      if last then
        add_span(marks, first, last, #run, { "AgentInlineCode" })
        at = last + 1
      end
    elseif char == "<" then
      local after = text:match("^%a[%w+.-]+:[^%s<>]*>()", at)
      marks[#marks + 1], at = after and { at - 2, after - 1, "@markup.link.url" }, after or at
    elseif char == "[" then
      local target, after = text:match("^%b[]()%b()()", first)
      if target then
        marks[#marks + 1] = { first - (text:sub(first - 1, first - 1) == "!" and 2 or 1), after - 1, "AgentMarker" }
        marks[#marks + 1] = { first, target - 2, "AgentReference" }
        add_inline(marks, text:sub(1, target - 2), first + 1)
        at = after
      end
    else
      local before, after, groups = text:sub(first - 1, first - 1), text:sub(at, at), EMPHASES[run:gsub("_", "*")]
      if openers[run] and flanks(char, before, after) then
        add_span(marks, openers[run], at - 1, #run, groups)
        openers[run] = nil
      elseif groups and flanks(char, after, before) then
        openers[run] = first
      end
    end
  end
end

---@param marks agent.Mark[]
---@return integer offset of the text after any quote marks, bullet and check box
local function add_prefixes(marks, text)
  local offset = #text:match("^[%s>]*")
  for at in text:sub(1, offset):gmatch("()>") do
    marks[#marks + 1] = { at - 1, at, "AgentMarker", conceal = "│" }
  end
  local bullet, number = text:match("^[-*+] ", offset + 1), text:match("^%d+[.)] ", offset + 1)
  local item = bullet or number
  if not item then
    return offset
  end
  marks[#marks + 1] = { offset, offset + #item - 1, "@markup.list", conceal = bullet and "•" }
  offset = offset + #item
  local box = text:match("^%[([ xX])%] ", offset + 1)
  marks[#marks + 1] = box and { offset, offset + 3, box == " " and "AgentMarker" or "AgentToolDone" }
  return box and offset + 4 or offset
end

---@param text string
---@return agent.Mark[]
function M.marks(text)
  text = text:sub(1, MAX_BYTES)
  if text:find("^%s*[-*_|][-*_|:%s][-*_|:%s]+$") then -- a rule, or the one under a table's header
    return { { 0, #text, "AgentRule" } }
  end
  local marks, hashes = {}, text:match("^(#+) ")
  if hashes and #hashes <= 6 then
    marks = { { 0, #hashes, "AgentMarker" }, { #hashes, #text, "@markup.heading." .. #hashes .. ".markdown" } }
  elseif text:find("^%s*|") then
    for at in text:gmatch("()|") do
      marks[#marks + 1] = { at - 1, at, "AgentRule" }
    end
  end
  for start, stop in (" " .. text):gmatch("[^%w/\\]()@[%w_./~-]*[%w_/]()") do
    marks[#marks + 1] = { start - 2, stop - 2, "AgentReference" }
  end
  add_inline(marks, text, add_prefixes(marks, text) + 1)
  if text:find("^%s*|") then -- hiding anything would pull a table's columns out of line
    for _, mark in ipairs(marks) do
      mark.conceal = nil
    end
  end
  return marks
end

return M
