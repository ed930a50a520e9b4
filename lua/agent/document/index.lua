-- The lines that give a session its shape, kept in order and up to date edit by edit, so that nothing else has to
-- scan the buffer. Rows count from 0.
local M = {}

---@class agent.Line
---@field type "heading"|"marker"|"end"|"fence"
---@field kind string the role of a heading, the kind of a marker, or the backticks or tildes of a fence
---@field rest string a marker's attributes, still encoded, or what follows a fence

---@class agent.Entry: agent.Line
---@field row integer
---@field attributes? table decoded on first use
---@field serial integer higher in an entry that came later; an edit within its line keeps it

---@class agent.Change
---@field first integer
---@field old_stop integer the row after the change, before it was made
---@field stop integer the row after the change
---@field has_entries boolean whether an entry came, went or was touched

---@class agent.Index
---@field entries agent.Entry[]
---@field rows integer how many the buffer has
---@field longest integer the most bytes that any line has had
---@field watchers table<fun(buf: integer, change: agent.Change), true>

local ROLES = { system = true, user = true, assistant = true }
local SCAN_ROWS = 4096
local HASH, ANGLE, BACKTICK, TILDE, SPACE = ("#<`~ "):byte(1, -1)

---@type table<integer, agent.Index>
local indexes = {}
local last_serial = 0

---Much quicker than a pattern, which LuaJIT cannot compile.
local function has_fence_marks(text)
  return text:find("```", 1, true) or text:find("~~~", 1, true)
end

---@param text string
---@return agent.Line? line nil for plain text
function M.parse(text)
  local first = text:byte()
  if first == HASH then
    local role = (text:match("^# @(%a+)%s*$") or ""):lower()
    return ROLES[role] and { type = "heading", kind = role, rest = "" } or nil
  elseif first == ANGLE then
    local slash, kind, rest = text:match("^<!%-%- (/?)agent:([^%s{]*)(.*)")
    return slash and { type = slash == "" and "marker" or "end", kind = kind:gsub("%-%->$", ""), rest = rest }
  elseif first == BACKTICK or first == TILDE or first and first <= SPACE and has_fence_marks(text) then
    local run, rest = text:match("^%s*(```+)([^`]*)$")
    if not run then
      run, rest = text:match("^%s*(~~~+)(.*)")
    end
    return run and { type = "fence", kind = run, rest = rest }
  end
end

---@param index agent.Index
---@return agent.Entry[]
local function scan(index, buf, first, stop)
  local found = {}
  for from = first, stop - 1, SCAN_ROWS do
    for i, text in ipairs(vim.api.nvim_buf_get_lines(buf, from, math.min(from + SCAN_ROWS, stop), false)) do
      index.longest = math.max(index.longest, #text)
      local entry = M.parse(text) --[[@as agent.Entry?]]
      if entry then
        last_serial = last_serial + 1
        entry.row, entry.serial = from + i - 1, last_serial
        found[#found + 1] = entry
      end
    end
  end
  return found
end

---@param entries agent.Entry[]
---@param row integer
---@return integer position of the last entry at or above `row`; 0 if there is none
function M.locate(entries, row)
  local low, high = 0, #entries
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if entries[middle].row <= row then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

---@param index agent.Index
local function update(index, buf, first, old_stop, stop)
  local rows = vim.api.nvim_buf_line_count(buf)
  if index.rows + stop - old_stop ~= rows then -- Neovim miscounts, as when `:s/a/\r/c` is answered with y and then a
    old_stop, stop = index.rows, rows
  end
  index.rows = rows
  local entries, found = index.entries, scan(index, buf, first, stop)
  local before, through = M.locate(entries, first - 1), M.locate(entries, old_stop - 1)
  local has_entries = #found > 0 or through > before
  local old, new = entries[before + 1], found[1]
  if through > before and new and new.row == old.row and new.type == old.type and new.kind == old.kind then
    new.serial = old.serial
  end
  if has_entries or stop ~= old_stop then
    for i = through + 1, #entries do
      entries[i].row = entries[i].row + stop - old_stop
      found[#found + 1] = entries[i]
    end
    for i = #entries, before + 1, -1 do
      entries[i] = nil
    end
    vim.list_extend(entries, found)
  end
  for watcher in pairs(index.watchers) do
    watcher(buf, { first = first, old_stop = old_stop, stop = stop, has_entries = has_entries })
  end
end

---@param buf integer
---@return agent.Index index the same one until the buffer is unloaded
function M.of(buf)
  buf = buf == 0 and vim.api.nvim_get_current_buf() or buf
  if not indexes[buf] then
    local index = { entries = {}, rows = vim.api.nvim_buf_line_count(buf), longest = 0, watchers = {} }
    index.entries = scan(index, buf, 0, index.rows)
    local attached = vim.api.nvim_buf_attach(buf, false, {
      on_lines = function(_, _, _, first, old_stop, stop)
        update(index, buf, first, old_stop, stop)
      end,
      on_reload = function()
        index.entries = {}
        update(index, buf, 0, index.rows, vim.api.nvim_buf_line_count(buf))
      end,
      on_detach = function()
        indexes[buf] = nil
      end,
    })
    if not attached then
      return index
    end
    indexes[buf] = index
  end
  return indexes[buf]
end

---@param buf integer
---@return agent.Entry[] entries borrowed until the buffer changes
function M.entries(buf)
  return M.of(buf).entries
end

---@return integer serial the highest that any entry has
function M.last_serial()
  return last_serial
end

---Calls `watcher` after each edit, under |textlock|, until the buffer is unloaded.
---@param buf integer
---@param watcher fun(buf: integer, change: agent.Change)
function M.watch(buf, watcher)
  M.of(buf).watchers[watcher] = true
end

return M
