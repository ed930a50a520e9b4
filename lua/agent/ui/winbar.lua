-- A session's state in one line: its winbar, and `status()`.
local config = require("agent.config")
local interrupt = require("agent.util.interrupt")
local sessions = require("agent.session")
local text = require("agent.util.text")

local api = vim.api

local M = {}

local WINBAR = "%{%v:lua.require'agent.ui.winbar'.render()%}"
local SEPARATOR = " · "
--- To the user, only what needs their answer is waiting.
local ACTIVITIES = { idle = "working", waiting = "requesting", calling = "writing" }
local GAUGE_CELLS = 5
local MIN_TITLE_WIDTH = 12

---@class (exact) agent.Segment
---@field text string
---@field group? string
---@field rank integer In a narrow window the highest goes first
---@field short? string Is tried before any segment of a lower rank goes

local clock = assert(vim.uv.new_timer())

--- Neovim asks for the winbar at every key.
---@type table<string, string>
local rendered = {}

--- Redraws soon, and then every second for as long as a tool runs.
local function refresh()
  rendered = {}
  local redraw = vim.schedule_wrap(function()
    interrupt.retry(vim.cmd.redrawstatus, { bang = true })
    for _, session in ipairs(sessions.all()) do
      if session.calls[1] then
        clock:start(1000, 0, refresh)
      end
    end
  end)
  clock:start(10, 0, redraw)
end

for _, event in ipairs({ "changed", "call/start", "call/end", "closed" }) do
  sessions.on(event, refresh)
end

--- A long call takes a while to arrive.
---@param session agent.Session
---@return string?
function M.streaming_call(session)
  local call = session.state.activity == "calling" and session.state.call
  return call and text.one_line(("%s %s… %s"):format(call.name, call.path or "", text.size(call.bytes))) or nil
end

---@param session agent.Session
---@return string text, string group, string? short
function M.activity(session)
  local call, state = session.calls[#session.calls], session.state
  if session.job and session.job.stopping then
    return "● stopping", "AgentBusy"
  elseif session.approvals[1] then
    return "! needs approval", "AgentApproval", "! approve"
  elseif call then
    local time = text.duration((vim.uv.now() - call.started) / 1000)
    local name = text.one_line(call.name) .. (#session.calls > 1 and " +" .. #session.calls - 1 or "")
    local subject = text.fit(text.one_line((call.subject or ""):sub(1, 200)), 30)
    return ("● %s %s %s"):format(name, subject, time), "AgentBusy", ("● %s %s"):format(name, time)
  elseif session.job then
    local activity = ACTIVITIES[state.activity] or state.activity or "working"
    return "● " .. (M.streaming_call(session) or activity), "AgentBusy", "● " .. activity
  elseif state.elsewhere then
    return "● running detached", "AgentBusy", "● detached"
  elseif session.save_error then
    return "! not saved", "AgentDanger"
  elseif state.astray then
    local remedy = require("agent.keys").label("sync") or ":AgentBranch sync"
    return "! files differ from the text: " .. remedy, "AgentWarning", "! files differ"
  elseif state.setup then
    return "! needs set-up", "AgentWarning"
  end
  return "○ idle", "AgentHint"
end

---@param session agent.Session
---@return integer waiting, integer running Of the other sessions
local function count_others(session)
  local waiting, running = 0, 0
  for _, other in ipairs(sessions.all()) do
    if other ~= session and other.approvals[1] then
      waiting = waiting + 1
    elseif other ~= session and other.job then
      running = running + 1
    end
  end
  return waiting, running
end

---@param session agent.Session
---@return agent.Segment[] segments The activity first
local function segments_of(session)
  local state, usage, segments = session.state, session.state.usage, {}
  local function add(rank, long, group, short)
    table.insert(segments, { rank = rank, text = long, group = group, short = short })
  end
  add(0, M.activity(session))
  if state.model then
    add(3, text.one_line(state.model), nil, text.one_line(state.model):match("[^/]*$"))
  end
  if usage and (usage.input or 0) > 0 then
    add(8, ("↑%s ↓%s"):format(text.tokens(usage.input), text.tokens(usage.output)))
    if (usage.cached or 0) > 0 then
      add(9, ("%d%% cached"):format(100 * usage.cached / usage.input))
    end
    if (usage.cost or 0) > 0 then
      add(6, text.dollars(usage.cost))
    end
  end
  if (state.context or 0) > 0 and (state.context_limit or 0) > 0 then
    local share = state.context / state.context_limit
    local filled = math.min(math.floor(share * GAUGE_CELLS + 0.5), GAUGE_CELLS)
    local bar, percent = ("█"):rep(filled) .. ("░"):rep(GAUGE_CELLS - filled), math.ceil(share * 100) .. "%"
    add(4, ("ctx %s %s"):format(bar, percent), share >= 0.8 and "AgentWarning" or nil, "ctx " .. percent)
  end
  if state.mode then
    add(state.mode == "full" and 1 or 5, state.mode, state.mode == "full" and "AgentDanger" or nil)
  end
  local waiting, running = count_others(session)
  if waiting > 0 then
    local also = running > 0 and (", %d running"):format(running) or ""
    add(2, ("+%d waiting%s"):format(waiting, also), "AgentApproval", ("+%d!"):format(waiting))
  elseif running > 0 then
    add(7, ("+%d running"):format(running), "AgentBusy", ("+%d●"):format(running))
  end
  return segments
end

---@param segments agent.Segment[]
---@return string
local function plain(segments)
  local texts = vim.tbl_map(function(segment)
    return segment.text
  end, segments)
  return table.concat(texts, SEPARATOR)
end

--- Shortens all that can be shortened, then drops the least important, until the rest fits.
---@param segments agent.Segment[]
---@param width integer
local function shrink(segments, width)
  while api.nvim_strwidth(plain(segments)) > width do
    local worst = 1
    for i, segment in ipairs(segments) do
      if segment.rank + (segment.short and 100 or 0) > segments[worst].rank + (segments[worst].short and 100 or 0) then
        worst = i
      end
    end
    if segments[worst].short then
      segments[worst].text, segments[worst].short = segments[worst].short, nil
    elseif worst > 1 then
      table.remove(segments, worst)
    else
      return
    end
  end
end

---@param segment { text: string, group: string? }
---@return string
local function item(segment)
  return ("%%#%s#%s%%*"):format(segment.group or "AgentHint", segment.text:gsub("%%", "%%%%"))
end

---@param session agent.Session
---@param width integer
---@return string
local function layout(session, width)
  local segments = segments_of(session)
  local title = session.state.title and sessions.title(session) or ""
  shrink(segments, width - (width >= 60 and math.min(api.nvim_strwidth(title), 2 * MIN_TITLE_WIDTH) or 0))
  local spare = width - api.nvim_strwidth(plain(segments))
  title = spare >= math.min(MIN_TITLE_WIDTH, #title) and text.fit(title, spare) or ""
  local activity = item(table.remove(segments, 1))
  local details = table.concat(vim.tbl_map(item, segments), item({ text = SEPARATOR }))
  return (" %s  %s%%<%%=%s "):format(activity, item({ text = title, group = "AgentLabel" }), details)
end

--- The 'winbar' of the window being drawn.
---@return string
function M.render()
  local session, width = sessions.get(0), api.nvim_win_get_width(0) - 3
  if not session then
    return ""
  end
  local key = ("%d %d %s"):format(session.buf, width, (M.activity(session)))
  rendered[key] = rendered[key] or layout(session, width)
  return rendered[key]
end

---@param buf? integer
---@return string
function M.status(buf)
  local session = (buf or 0) == 0 and sessions.current() or sessions.get(buf)
  if not session then
    return ""
  end
  local segments = segments_of(session)
  shrink(segments, math.floor(vim.o.columns / 2))
  return plain(segments)
end

--- Gives the session's windows their winbar, for as long as they show it.
---@param session agent.Session
function M.attach(session)
  for _, win in ipairs(config.options.winbar and vim.fn.win_findbuf(session.buf) or {}) do
    vim.wo[win][0].winbar = WINBAR
  end
end

return M
