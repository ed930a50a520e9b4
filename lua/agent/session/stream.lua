-- Writes the backend's text into the buffer, at the anchor, while the user goes on editing.
local Undo = require("agent.session.undo")
local document = require("agent.document")
local interrupt = require("agent.util.interrupt")
local patch = require("agent.util.patch")
local redo = require("agent.session.redo")
local sessions = require("agent.session")
local structure = require("agent.document.structure")

local api = vim.api

local namespace = api.nvim_create_namespace("agent.stream")

---@class (exact) agent.Replacement
---@field row integer
---@field rows_after integer
---@field old string
---@field new string

---@class agent.Stream
---@field undo agent.Undo
---@field written? boolean The backend has changed the buffer
---@field private session agent.Session
---@field private buf integer
---@field private anchor integer An extmark, which stays to the left of what the user types at it
---@field private start? integer An extmark at the first character that was appended, newlines aside
---@field private gap integer The number of those newlines
---@field private on_lost fun(why: string)
---@field private tick? integer The buffer's |changetick| after our last edit
---@field closed? boolean Any text that comes now is dropped
local Stream = {}
Stream.__index = Stream

---@param session agent.Session
---@param row integer The anchor is at its end; -1 for the start of the buffer
---@param on_lost fun(why: string) Called if the user removes what is being written
---@return agent.Stream
function Stream.new(session, row, on_lost)
  local buf = session.buf
  local col = row < 0 and 0 or #structure.line(buf, row)
  return setmetatable({
    session = session,
    buf = buf,
    undo = Undo.new(buf),
    anchor = api.nvim_buf_set_extmark(buf, namespace, math.max(row, 0), col, { right_gravity = false }),
    gap = 0,
    on_lost = on_lost,
  }, Stream)
end

---@param mark? integer The anchor unless given
---@return [integer, integer] position Inside the text, even if the mark's own lines were deleted
function Stream:position(mark)
  local row, col = unpack(api.nvim_buf_get_extmark_by_id(self.buf, namespace, mark or self.anchor, {}))
  local last = api.nvim_buf_line_count(self.buf) - 1
  if not row or row > last then
    row, col = last, math.huge
  end
  return { row, math.min(col, #structure.line(self.buf, row)) }
end

---@private
function Stream:move_anchor(row, col)
  api.nvim_buf_set_extmark(self.buf, namespace, row, col, { id = self.anchor, right_gravity = false })
end

--- Moves whatever the user typed after the anchor to a line of its own.
---@private
---@return integer row, integer col
function Stream:clear_the_way()
  local row, col = unpack(self:position())
  if col < #structure.line(self.buf, row) then
    interrupt.edit(api.nvim_buf_set_text, self.buf, row, col, row, col, { "", "" })
  end
  return row, col
end

---@return boolean
function Stream:has_reply()
  local from, to = self:position(self.start), self:position()
  return from[1] < to[1] or from[1] == to[1] and from[2] < to[2]
end

--- Checks that the text so far is still there, and restores what an undo of the user's typing took along.
---@return boolean
function Stream:is_intact()
  if self.closed then
    return false
  end
  local before_undo = redo.take_snapshot(self.buf)
  if self.tick == api.nvim_buf_get_changedtick(self.buf) then
    return true
  elseif not sessions.write(self.session, self.undo.recover, self.undo) then
    self.on_lost("the reply was undone")
  elseif self.start and not self:has_reply() then
    self.on_lost("the reply was deleted")
  elseif before_undo then
    redo.push(self.buf, before_undo, self:position()[1])
  end
  return not self.closed
end

--- Makes an edit as part of the job's undo step.
---@param edit fun()
function Stream:edit(edit)
  if not self:is_intact() then
    return
  end
  local ok, err = pcall(sessions.write, self.session, self.undo.record, self.undo, edit)
  if not ok then
    return self.on_lost(("the buffer cannot be changed (%s)"):format(tostring(err):gsub("^.-:%d+: ", "")))
  end
  self.tick = api.nvim_buf_get_changedtick(self.buf)
  sessions.emit("wrote", self.session, self:position()[1])
end

--- The backend sends text at most once a frame.
---@param text string
function Stream:append(text)
  self.written = self.written or not self.closed
  self:edit(function()
    local lines, row, col = document.split(text), self:clear_the_way()
    interrupt.edit(api.nvim_buf_set_text, self.buf, row, col, row, col, lines)
    if not self.start and text:find("[^\n]") then
      self.gap = text:find("[^\n]") - 1
      self.start = api.nvim_buf_set_extmark(self.buf, namespace, row + self.gap, self.gap == 0 and col or 0, {})
    end
    self:move_anchor(row + #lines - 1, (#lines == 1 and col or 0) + #lines[#lines])
  end)
end

---@param buf integer
---@param row integer
---@param lines string[]
---@return boolean
local function holds(buf, row, lines)
  return row >= 0 and vim.deep_equal(api.nvim_buf_get_lines(buf, row, row + #lines, false), lines)
end

---@param change agent.Replacement
function Stream:replace(change)
  local old, new = document.split(change.old), document.split(change.new)
  self.written = true
  self:edit(function()
    local anchor_row = change.rows_after == 0 and self:clear_the_way() or self:position()[1]
    local moved = anchor_row - change.rows_after - #old + 1
    local row = holds(self.buf, moved, old) and moved or holds(self.buf, change.row, old) and change.row
    if not row then
      return
    end
    local start_row = self.start and self:position(self.start)[1]
    if start_row and start_row >= row and start_row < row + #old then
      self.start = nil
    end
    patch.lines(self.buf, row, old, new)
    if change.rows_after == 0 then
      self:move_anchor(row + #new - 1, #new[#new])
    end
  end)
end

--- A replacement that comes after its job, as a title may. It joins the last undo step, so `u` never stops at it.
---@param session agent.Session
---@param change agent.Replacement
function Stream.replace_late(session, change)
  local buf, old = session.buf, document.split(change.old)
  if vim.bo[buf].modifiable and holds(buf, change.row, old) then
    patch.reopen_undo_step(buf)
    patch.keeping_selection(buf, function()
      patch.lines(buf, change.row, old, document.split(change.new))
    end)
    if buf ~= api.nvim_get_current_buf() or api.nvim_get_mode().mode == "n" then
      patch.close_undo_step(buf)
    end
  end
end

---@param has_failed boolean If the backend then wrote nothing, the job's own edits are taken back
function Stream:finish(has_failed)
  if self:is_intact() and has_failed and not self.written then
    sessions.write(self.session, self.undo.revert, self.undo)
  end
  self.closed = true
end

--- Removes the marks, once it is closed.
---@param regroup boolean First give the reply and the user's typing an undo step each
function Stream:settle(regroup)
  if not sessions.is_open(self.session) then
    return
  end
  if regroup and self:has_reply() and self.undo:is_mixed() and vim.bo[self.buf].modifiable then
    local from = self:position(self.start)
    for _ = 1, self.gap do
      from = from[1] > 0 and from[2] == 0 and { from[1] - 1, #structure.line(self.buf, from[1] - 1) } or from
    end
    sessions.write(self.session, self.undo.regroup, self.undo, from, self:position())
  end
  api.nvim_buf_clear_namespace(self.buf, namespace, 0, -1)
end

return Stream
