-- One line that stands for a region, a message or the frontmatter: the text of its fold.
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local ui_text = require("agent.util.text")

local M = {}

---@alias agent.Chunk [string, string|string[]] text and its highlight

---@class agent.Summary
---@field head agent.Chunk[]
---@field subject agent.Chunk the part that is cut to fit
---@field tail? agent.Chunk[]
---@field tokens? string at the right edge
---@field aside? string shown in whatever room is left

---The argument that says most about a call is the first of these that it has.
local SUBJECTS = { "command", "pattern", "query", "url", "task", "path", "id" }
local ROLE_GROUPS = { user = "AgentUser", assistant = "AgentAssistant", system = "AgentSystem" }
local SHORTEST_SHOWN_MS = 100
local MAX_BYTES = 1000
local USUAL_TOKEN_BYTES, IMAGE_BYTES = 4, 6000

---Attributes can be edited by hand, so any of them may have any type.
local function text_of(value)
  return (type(value) == "string" or type(value) == "number") and tostring(value) or ""
end

local function count(number, noun)
  return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
end

local function detail(text)
  return { " · " .. text, "AgentFold" }
end

---@param text string
---@param width integer
---@return string text on one line of at most `width` cells
function M.fit(text, width)
  text = vim.trim((text:sub(1, MAX_BYTES):gsub("%s+", " ")))
  return width > 1 and ui_text.fit(ui_text.visible(text), width) or ""
end

---Roughly what rows cost the model, from their bytes: without the diffs, and with the images.
---@param buf integer
---@param first integer
---@param last integer
---@return string
function M.tokens(buf, first, last)
  local offset, diff = vim.api.nvim_buf_get_offset, nil
  local bytes = offset(buf, last + 1) - offset(buf, first)
  for entry in structure.entries(buf, first, last) do
    if entry.type == "end" or entry.kind == "turn" then
      bytes = bytes - #entry.rest - (diff and offset(buf, entry.row) - offset(buf, diff) or 0)
    end
    diff = entry.kind == "diff" and entry.row or entry.type == "fence" and diff or nil
    bytes = bytes
      + ((entry.kind == "image" or entry.type == "end" and entry.rest:find('"image":')) and IMAGE_BYTES or 0)
  end
  local session = sessions.get(buf)
  return "≈" .. ui_text.tokens(math.ceil(bytes / (session and session.state.token_bytes or USUAL_TOKEN_BYTES)))
end

local function duration(ms)
  local seconds = math.floor(ms / 1000 + 0.5)
  return seconds < 60 and ("%.1fs"):format(ms / 1000) or ("%dm %02ds"):format(seconds / 60, seconds % 60)
end

local function first_line(buf, first, last)
  first, last = structure.trim(buf, first, last)
  return first <= last and structure.line(buf, first) or ""
end

local function subject_name(args)
  local names = vim.tbl_keys(args)
  table.sort(names)
  return vim.iter({ SUBJECTS, names }):flatten():find(function(name)
    return type(args[name]) == "string"
  end)
end

local function call_subject(buf, region, args)
  local name = type(args) == "table" and subject_name(args)
  if not name then
    return ""
  end
  local section = args[name] == "" and structure.section(buf, region, "arg", "/" .. name)
  if section then
    return first_line(buf, section.first, section.last) .. (section.last > section.first and " …" or "")
  elseif name == "pattern" and text_of(args.path) ~= "" then
    return args.pattern .. " in " .. args.path
  elseif name == "path" and text_of(args.offset) ~= "" then
    return args.path .. ":" .. args.offset
  end
  return args[name]
end

---A command says why it failed at the end of its output, and the other tools at the start.
local function failure(buf, region, name)
  local result = structure.section(buf, region, "result")
  if result then
    local first, last = structure.trim(buf, result.first, result.last)
    return first <= last and structure.line(buf, name == "bash" and last or first) or nil
  end
end

---Whether a call that has no end may still get one: a turn is running, and no prompt has been sent since the call.
local function is_pending(buf, region)
  local session = sessions.get(buf)
  local is_running = session and (session.job or session.state.elsewhere)
  local message = is_running and structure.message_at(buf, region.first) or nil
  local draft = message and structure.message_at(buf, message.last + 1)
  return draft ~= nil and draft.last == vim.api.nvim_buf_line_count(buf) - 1
end

---@type table<string, fun(buf: integer, region: agent.Region, attributes: table): agent.Summary>
local regions = {}

---Whether a call is over. One that waits its turn to be written has an end marker, but a bare one, and no result.
local function has_ended(buf, region)
  return region.close and (next(structure.attributes(region.close)) or structure.section(buf, region, "result"))
end

---@param call table its attributes
---@return agent.Summary
local function call_summary(buf, region, call, name, subject)
  local icon, tail = { "✓ ", "AgentToolDone" }, {}
  if call.failed then
    icon = { "✗ ", "AgentToolFailed" }
  elseif not has_ended(buf, region) then
    icon = { "○ ", "AgentToolRunning" }
    tail = { is_pending(buf, region) and { " …", "AgentToolRunning" } or detail("no result") }
  end
  local added, removed, ms = tonumber(call.added) or 0, tonumber(call.removed) or 0, tonumber(call.ms) or 0
  tail[#tail + 1] = added > 0 and { " +" .. added, "AgentAdded" } or nil
  tail[#tail + 1] = removed > 0 and { " −" .. removed, "AgentRemoved" } or nil
  tail[#tail + 1] = ms >= SHORTEST_SHOWN_MS and detail(duration(ms)) or nil
  return { head = { icon, { name .. "  ", "AgentTool" } }, subject = { subject, "AgentToolSubject" }, tail = tail }
end

function regions.tool(buf, region, call)
  local name = M.fit(text_of(call.name), 40)
  if name == "" then
    return { head = { { "? ", "AgentToolFailed" } }, subject = { "unreadable tool call", "AgentError" } }
  end
  local summary = call_summary(buf, region, call, name, call_subject(buf, region, call.args))
  summary.aside = call.failed and failure(buf, region, name) or nil
  return summary
end

function regions.verify(buf, region, check)
  local summary = call_summary(buf, region, check, "verify", text_of(check.command))
  local edited = type(check.edited) == "table" and vim.tbl_map(text_of, check.edited) or {}
  summary.aside = edited[1]
    and (check.altered and "passes only with its changes to " or "edited ") .. table.concat(edited, ", ")
  return summary
end

function regions.file(buf, region, file)
  local lines, content = text_of(file.lines), structure.sections(buf, region)[1]
  local last = content and select(2, structure.trim(buf, content.first, content.last))
  return {
    head = { { "@ ", "AgentReference" } },
    subject = { text_of(file.path) .. (lines ~= "" and ":" .. lines or ""), "AgentReference" },
    tail = { last and detail(count(last - content.first + 1, "line")) },
  }
end

local function prose(buf, region)
  local icon = ({ thinking = "∴", error = "✗" })[region.kind] or "≡"
  return {
    head = { { ("%s %s  "):format(icon, region.kind), region.kind == "error" and "AgentError" or "AgentFold" } },
    subject = { first_line(buf, region.first + 1, region.close and region.last - 1 or region.last), "AgentThinking" },
  }
end

---@param buf integer
---@param region agent.Region
---@return agent.Summary
function M.region(buf, region)
  local summary = (regions[region.kind] or prose)(buf, region, structure.region_attributes(region))
  summary.tokens = region.close and region.kind ~= "error" and M.tokens(buf, region.first, region.last) or nil
  return summary
end

---@param role string
---@return string[] groups
function M.role_groups(role)
  return { ROLE_GROUPS[role], "AgentHeading" }
end

---@param buf integer
---@param message agent.Message
---@return string text its first line of prose
function M.opening_words(buf, message)
  local row = message.first + 1
  while row <= message.last do
    local text = structure.line(buf, row)
    local region = structure.marker(text) and (structure.region_at(buf, row) or { last = row })
    if not region and text:find("%S") then
      return text
    end
    row = (region and region.last or row) + 1
  end
  return ""
end

---@param message agent.Message
---@return agent.Summary
local function message_summary(buf, message, lines)
  local calls = 0
  for entry in structure.entries(buf, message.first, message.last) do
    calls = calls + (entry.type == "marker" and entry.kind == "tool" and 1 or 0)
  end
  return {
    head = { { ("── %s  "):format(message.role), M.role_groups(message.role) } },
    subject = { M.opening_words(buf, message), "AgentFold" },
    tail = { detail(calls > 0 and count(calls, "call") or count(lines, "line")) },
    tokens = M.tokens(buf, message.first + 1, message.last),
  }
end

---@return agent.Summary
local function frontmatter_summary(buf, frontmatter)
  local values = {}
  for _, text in ipairs(vim.api.nvim_buf_get_lines(buf, 1, frontmatter.last, false)) do
    local key, value = text:sub(1, MAX_BYTES):match("^([%w_]+):%s*(%S.-)%s*$")
    if key and key ~= "format" and key ~= "id" then
      local shown = (key == "title" or key == "model") and value:match('^"?(.-)"?$') or key .. " " .. value
      table.insert(values, key == "title" and 1 or #values + 1, shown)
    end
  end
  return {
    head = { { "≡ ", "AgentFold" } },
    subject = { #values > 0 and table.concat(values, " · ") or "frontmatter", "AgentFold" },
  }
end

local function chunks_width(chunks)
  return vim.iter(chunks):fold(0, function(width, chunk)
    return width + vim.api.nvim_strwidth(chunk[1])
  end)
end

---@param summary agent.Summary
---@param width integer
---@return agent.Chunk[]
function M.layout(summary, width)
  local chunks, tail = vim.list_slice(summary.head), summary.tail or {}
  width = width - (summary.tokens and vim.api.nvim_strwidth(summary.tokens) + 1 or 0)
  local room = width - chunks_width(chunks) - chunks_width(tail)
  chunks[#chunks + 1] = { M.fit(summary.subject[1], room), summary.subject[2] }
  vim.list_extend(chunks, tail)
  room = width - chunks_width(chunks) - 3
  chunks[#chunks + 1] = summary.aside and room > 8 and detail(M.fit(summary.aside, room)) or nil
  chunks[#chunks + 1] = summary.tokens
    and { (" "):rep(width - chunks_width(chunks) + 1) .. summary.tokens, "AgentUsage" }
  return chunks
end

---@param win integer
---@return integer cells that the window has for text
function M.text_width(win)
  local info = vim.fn.getwininfo(win)[1]
  return info.width - info.textoff
end

---@return agent.Summary
local function fold_summary(first, last)
  local region, frontmatter = structure.region_at(0, first), first == 0 and structure.frontmatter(0)
  local text, lines = structure.line(0, first), detail(count(last - first + 1, "line"))
  local message = structure.heading(text) and structure.message_at(0, first)
  if region and region.first == first then
    return M.region(0, region)
  elseif region and region.first + 1 == first then
    return { head = { { "  ", "AgentFold" } }, subject = { "arguments and result", "AgentFold" }, tail = { lines } }
  elseif frontmatter then
    return frontmatter_summary(0, frontmatter)
  elseif message then
    return message_summary(0, message, last - first + 1)
  end
  return { head = {}, subject = { text, "AgentFold" }, tail = { lines } }
end

---@return agent.Chunk[]
function M.foldtext()
  local first, last = vim.v.foldstart - 1, vim.v.foldend - 1
  local summary = fold_summary(first, last)
  if require("agent.view.cached").is_within(0, first, last) then
    summary.tail = vim.list_extend(summary.tail or {}, { { " ┄ cached up to here", "AgentCached" } })
  end
  return M.layout(summary, M.text_width(vim.api.nvim_get_current_win()))
end

return M
