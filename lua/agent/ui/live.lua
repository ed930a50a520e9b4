-- The live tail: what a session's tools print, as they print it.
local keys = require("agent.keys")
local lock = require("agent.util.lock")
local panel = require("agent.util.panel")
local patch = require("agent.util.patch")
local text = require("agent.util.text")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

local HEIGHT = 12
local MAX_BYTES = 256 * 1024
local REDRAW_MS = 50

---@class (exact) agent.Tail
---@field chunks string[]
---@field bytes integer
---@field buf? integer
---@field redrawing? boolean

---@type table<agent.Session, agent.Tail>
local tails = setmetatable({}, { __mode = "k" })

--- Joins the chunks, and forgets the oldest output.
---@param tail agent.Tail
---@return string
local function compact(tail)
  local output = table.concat(tail.chunks)
  if #output > MAX_BYTES then
    output = output:sub(-MAX_BYTES):gsub("^[^\n]*\n(.)", "%1", 1)
  end
  tail.chunks, tail.bytes = { output }, #output
  return output
end

---@param tail agent.Tail
local function draw(tail)
  local buf = assert(tail.buf)
  patch.keeping_at_end(buf, function()
    panel.fill(buf, vim.split((compact(tail):gsub("\n$", "")), "\n", { plain = true }))
  end)
end

---@param session agent.Session
---@return agent.Tail
local function tail_of(session)
  tails[session] = tails[session] or { chunks = {}, bytes = 0 }
  return tails[session]
end

---@param session agent.Session
---@param params { text: string }
function M.on_output(session, params)
  local tail, output = tail_of(session), params.text
  table.insert(tail.chunks, output)
  tail.bytes = tail.bytes + #output
  if tail.bytes > 2 * MAX_BYTES then
    compact(tail)
  end
  if tail.buf and not tail.redrawing and vim.fn.win_findbuf(tail.buf)[1] then
    tail.redrawing = true
    local redraw = lock.schedule_wrap(function()
      tail.redrawing = false
      if api.nvim_buf_is_loaded(tail.buf) then
        draw(tail)
      end
    end)
    vim.defer_fn(redraw, REDRAW_MS)
  end
end

---@param session agent.Session
---@param line string
local function write_line(session, line)
  local chunks = tail_of(session).chunks
  M.on_output(session, { text = ((chunks[#chunks] or ""):find("[^\n]", -1) and "\n" or "") .. line .. "\n" })
end

---@param session agent.Session
---@param call { name: string, subject: string? }
function M.on_start(session, call)
  write_line(session, ("● %s  %s"):format(call.name, text.one_line(call.subject or "")))
end

---@param session agent.Session
---@param call { id: string, name: string?, failed: boolean, ms: number }
function M.on_end(session, call)
  local icon = call.failed and "✗" or "✓"
  write_line(session, ("%s %s · %.1fs\n"):format(icon, call.name or call.id, (call.ms or 0) / 1000))
end

---@param session agent.Session
function M.open(session)
  local tail = tail_of(session)
  tail.buf = panel.get("live", session.buf, panel.read_only)
  keys.map(tail.buf, "stop")
  window.show_panel(tail.buf, { height = HEIGHT })
  vim.cmd("syntax match AgentBusy /^● .*/")
  vim.cmd("syntax match AgentHint /^✓ .*s$/ | syntax match AgentDanger /^✗ .*s$/")
  vim.cmd("normal! G")
  draw(tail)
end

return M
