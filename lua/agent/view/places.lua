-- The places in files that a session mentions: |gf| goes to one, and a result's go to the quickfix list.
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")

local M = {}

---@class agent.Place
---@field filename string
---@field lnum? integer
---@field col? integer
---@field text? string

local MAX_BYTES = 2000
local MAX_PLACES = 5000

---What may follow a file's name to give a line and a column.
local POSITIONS = { "^:(%d+):(%d+)", "^:(%d+)", "^%((%d+),%s*(%d+)%)", "^%((%d+)%)", '^", line (%d+)', "^#L(%d+)" }

---Where a name may have spaces: at the start of a line, and in a Python traceback.
local DELIMITED = { "^([^:]+)():%d", '"([^"]+)()", line %d' }

---Finds files, relative to where the session worked, to the working directory, or to the repository around either.
---@param cwd? string
---@return fun(name: any): string?
local function file_finder(cwd)
  cwd = cwd or sessions.directory()
  local found = {}
  local session, bases = sessions.get(0), {}
  for _, folder in ipairs({ session and (session.state.folder or session.cwd) or cwd, cwd }) do
    vim.list_extend(bases, { folder, vim.fs.root(folder, ".git") })
  end
  local function find(name)
    name = vim.fs.normalize(name, { expand_env = false })
    for _, base in ipairs(bases) do
      local path = name:sub(1, 1) == "/" and name or vim.fs.joinpath(base, name)
      if (vim.uv.fs_stat(path) or {}).type == "file" then
        return path
      end
    end
    return false
  end
  return function(name)
    if type(name) == "string" and found[name] == nil then
      found[name] = find(name)
    end
    return found[name] or nil
  end
end

---@return integer? line, integer? column, integer stop
local function position_at(text, at)
  for _, pattern in ipairs(POSITIONS) do
    local _, stop, line, column = text:find(pattern, at)
    if stop then
      return tonumber(line), tonumber(column), stop + 1
    end
  end
  return nil, nil, at
end

---Iterates over the words that could name a file, with any position after them.
---@return fun(): { name: string, start: integer, stop: integer, lnum?: integer, col?: integer }?
local function mentions(text)
  local words = text:sub(1, MAX_BYTES):gmatch("()([^%s%c:;,'\"`()<>%[%]{}|=*#]+)()")
  return function()
    local start, name, after = words()
    if start then
      local line, column, stop = position_at(text, after)
      return { name = name, start = start, stop = stop, lnum = line, col = column }
    end
  end
end

---The first place in `text` that has a line number.
---@return agent.Place?
local function place_in(text, find_file)
  text = text:sub(1, MAX_BYTES)
  for _, pattern in ipairs(DELIMITED) do
    local name, after = text:match(pattern)
    if name and find_file(name) then
      local line, column, stop = position_at(text, after)
      return { filename = find_file(name), lnum = line, col = column, text = text:match("^[:,%s]*(.*)", stop) }
    end
  end
  for mention in mentions(text) do
    local path = mention.lnum and find_file(mention.name)
    if path then
      return { filename = path, lnum = mention.lnum, col = mention.col, text = vim.trim(text) }
    end
  end
end

---@return agent.Place?
local function place_under_cursor(find_file)
  local column = vim.fn.col(".")
  for mention in mentions(vim.api.nvim_get_current_line()) do
    if mention.start <= column and column < mention.stop then
      local path = find_file(mention.name) or find_file((mention.name:gsub("^@", ""):gsub("[.!?]+$", "")))
      return path and { filename = path, lnum = mention.lnum, col = mention.col }
    end
  end
end

---The line of the new file that `row` of a diff shows; from outside the diff, its first change.
---@param diff agent.Section
local function line_in_diff(diff, row)
  local inside, line = diff.first <= row and row <= diff.last, nil
  for at = diff.first, diff.last do
    local text = structure.line(0, at)
    local start = tonumber(text:match("^@@ %S+ %+(%d+)"))
    if line and not start and (inside and at >= row or not inside and text:find("^[-+]")) then
      break
    end
    line = start or line and line + (text:find("^[-\\]") and 0 or 1)
  end
  return line
end

---The file that a call or an attachment is about; for a subagent, its session.
---@param region agent.Region
---@return agent.Place?
local function place_of_region(region, row, find_file)
  local attributes = structure.region_attributes(region)
  local args = type(attributes.args) == "table" and attributes.args or attributes
  local path, diff = find_file(args.path), structure.section(0, region, "diff")
  if not path then
    for _, call in ipairs((sessions.get(0) or {}).calls or {}) do -- its marker names the child only once it has ended
      attributes.child = attributes.child or call.id == attributes.id and call.child
    end
    local child = find_file(attributes.child)
    return child and { filename = child }
  elseif diff then
    return { filename = path, lnum = line_in_diff(diff, row) }
  end
  local line = tonumber(args.offset) or tonumber(tostring(args.lines):match("^%d+"))
  local content = structure.section(0, region, "result")
  if line and line < 1 then -- counted from the end of the file as it then was
    line = nil
  elseif content and content.first <= row and row <= content.last then
    line = (line or 1) + row - content.first
  end
  return { filename = path, lnum = line }
end

function M.go()
  local row, find_file = vim.fn.line(".") - 1, file_finder()
  local region = structure.region_at(0, row)
  local on_text = vim.fn.foldclosed(".") == -1 and not (region and region.first == row)
  local place = on_text and (place_under_cursor(find_file) or place_in(structure.line(0, row), find_file))
    or region and place_of_region(region, on_text and row or region.first, find_file)
    or not on_text and place_under_cursor(find_file)
  if not place then
    return notify.warn("no file here")
  end
  vim.cmd("normal! m'")
  vim.cmd("hide edit " .. vim.fn.fnameescape(vim.fn.fnamemodify(place.filename, ":.")))
  if place.lnum then
    vim.fn.cursor({ math.max(place.lnum, 1), place.col or 1 })
    vim.cmd("normal! zv")
  end
end

---@param lines string[]
---@return agent.Place[]
local function places_in(lines, find_file)
  local places = {}
  for _, text in ipairs(lines) do
    places[#places + 1] = #places < MAX_PLACES and place_in(text, find_file) or nil
  end
  return places
end

--- A failed check fills a quickfix list without opening it. The same list serves its next run.
---@param check { command: string, cwd: string, failures: string }
function M.list_failures(check)
  local title = "Agent check: " .. check.command
  local places = places_in(vim.split(check.failures, "\n"), file_finder(check.cwd))
  local is_current = vim.fn.getqflist({ title = 0 }).title == title
  if is_current or #places > 0 then
    vim.fn.setqflist({}, is_current and "r" or " ", { title = title, items = places })
  end
end

---Lists the places in the result of the call under the cursor, or else in the message.
function M.to_quickfix()
  local row = vim.fn.line(".") - 1
  local region = structure.region_at(0, row)
  local span = region and (structure.section(0, region, "result") or region) or structure.message_at(0, row)
  local lines = span and vim.api.nvim_buf_get_lines(0, span.first, span.last + 1, false) or {}
  local places = places_in(lines, file_finder())
  if #places == 0 then
    return notify.warn("no file:line places here")
  end
  local title = #places < MAX_PLACES and "Agent" or ("Agent (the first %d places)"):format(MAX_PLACES)
  vim.fn.setqflist({}, " ", { title = title, items = places })
  vim.cmd("botright copen")
end

return M
