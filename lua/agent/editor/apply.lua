-- Puts a code block of a reply in place of the selection that the conversation is about. The session's text says
-- which that is, so it works after a restart too.
local backend = require("agent.backend")
local document = require("agent.document")
local eval = require("agent.editor.eval")
local notify = require("agent.util.notify")
local structure = require("agent.document.structure")

local api = vim.api

local M = {}

---@type table<string, string> What has since been put in place of a selection, by its file and its text
local successors = {}

--- The last snapshot of some lines of a file above `row`.
---@param buf integer
---@param row integer
---@return { path: string, line: integer, text: string }?
local function selection_above(buf, row)
  for region in vim.iter(structure.regions(buf, 0, row)):rev() do
    local attributes = region.kind == "file" and structure.region_attributes(region) or {}
    local content = type(attributes.path) == "string" and attributes.lines and structure.sections(buf, region)[1]
    if content then
      local text = document.text(buf, content.first, content.last):gsub("\n+%[Lines [^\n]*%]$", "")
      return { path = attributes.path, line = tonumber(tostring(attributes.lines):match("%d+")) or 1, text = text }
    end
  end
end

--- Where `text` stands in `buf`: the place nearest to `line`, if there are several.
---@param buf integer
---@param text string
---@param line integer
---@return agent.Selection?
local function locate(buf, text, line)
  local count = api.nvim_buf_line_count(buf)
  local whole, wanted = document.text(buf, 0, count - 1), api.nvim_buf_get_offset(buf, math.min(line - 1, count))
  local best
  local at = text ~= "" and whole:find(text, 1, true)
  while at and (not best or math.abs(at - 1 - wanted) < math.abs(best - 1 - wanted)) do
    best, at = at, whole:find(text, at + 1, true)
  end
  local function position(offset)
    local row = select(2, whole:sub(1, offset):gsub("\n", ""))
    return row, offset - api.nvim_buf_get_offset(buf, row)
  end
  local range = best and vim.list_extend({ position(best - 1) }, { position(best - 1 + #text) })
  return range and { buf = buf, kind = "char", ranges = { range } }
end

---@param session agent.Session
function M.code_block(session)
  local line = document.cursor_line(session.buf) or api.nvim_buf_line_count(session.buf)
  local fence = structure.code_block(session.buf, line - 1)
  local about = fence and selection_above(session.buf, fence.first)
  if not fence or not about then
    return notify.info(fence and "no selection was attached above this code" or "there is no code block here")
  end
  local path = vim.startswith(about.path, "/") and about.path or vim.fs.joinpath(session.cwd, about.path)
  local buf, content = vim.fn.bufadd(path), structure.content(fence)
  vim.fn.bufload(buf)
  local texts = { about.text, document.text(session.buf, content.first, content.last) }
  backend.ask("draft/unquote", { texts = texts }, function(plain)
    local key = path .. "\n" .. plain[1]
    local selection = successors[key] and locate(buf, successors[key], about.line) or locate(buf, plain[1], about.line)
    if not selection then
      return notify.warn(("the selection is no longer in %s"):format(about.path))
    end
    eval.put(selection, plain[2], function(text)
      successors[key], vim.bo[buf].buflisted = text, true
      if vim.fn.win_gotoid(vim.fn.bufwinid(buf)) == 0 then
        vim.cmd("aboveleft sbuffer " .. buf)
      end
      api.nvim_win_set_cursor(0, { selection.ranges[1][1] + 1, selection.ranges[1][2] })
    end)
  end)
end

return M
