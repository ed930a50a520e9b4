-- :AgentContext: what fills the model's window, largest first, and the keys that make room.
local document = require("agent.document")
local history = require("agent.session.history")
local notify = require("agent.util.notify")
local panel = require("agent.util.panel")
local patch = require("agent.util.patch")
local remote = require("agent.session.remote")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local text = require("agent.util.text")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

local LABEL = "Context · <CR> go · c clear · s summarise · d delete · p pin · q close"
local HEIGHT = 15
local MAX_NAME_BYTES = 200

--- See doc/protocol.md. One without a `first` line is not in the text.
---@alias agent.ContextEntry { kind: string, name?: string, tokens: integer, first?: integer, last?: integer, pinned?: boolean }

---@type table<integer, { buf: integer, entries: agent.ContextEntry[], tick: integer }> By session, while shown
local listings = {}

--- What the fold of an entry would say.
---@param buf integer
---@param entry agent.ContextEntry
---@return string
local function name_of(buf, entry)
  if not entry.first then
    return entry.name or ""
  end
  local line = structure.line(buf, entry.first - 1)
  local marker = structure.marker(line)
  local about = marker and structure.attributes(marker) or {}
  local args = type(about.args) == "table" and about.args or about
  local subject = args.command or args.pattern or args.query or args.url or args.task or args.path
  if subject == "" or marker and not subject and not about.name then -- it stands below
    subject = structure.line(buf, entry.first + (about.name and 2 or 0))
  end
  return marker and vim.trim(("%s %s"):format(about.name or "", subject or "")) or line
end

---@param session agent.Session
---@param context { tokens: integer, entries: agent.ContextEntry[] }
---@return agent.Styled[][]
local function rows_of(session, context)
  local total, entries, most = math.max(context.tokens, 1), context.entries, session.state.context_limit or 0
  local limit = most > 0 and " of " .. text.tokens(most) or ""
  local rows = { { { ("%6s%s tokens, estimated"):format(text.tokens(total), limit), "AgentLabel" } } }
  for i, entry in ipairs(entries) do
    rows[i + 1] = {
      { ("%6s %3d%%  "):format(text.tokens(entry.tokens), 100 * entry.tokens / total), "AgentUsage" },
      { ("%-11s"):format(entry.kind), "AgentTool" },
      { entry.pinned and "pinned · " or "", "AgentKey" },
      { text.one_line(name_of(session.buf, entry):sub(1, MAX_NAME_BYTES)) },
    }
  end
  return rows
end

---@param session agent.Session
---@param buf integer
---@param on_filled? fun()
local function fill(session, buf, on_filled)
  local tick = vim.b[session.buf].changedtick
  remote.ask(session, "session/check", { entries = true }, function(result)
    if sessions.is_open(session) and api.nvim_buf_is_loaded(buf) then
      listings[session.buf] = { buf = buf, entries = result.context.entries, tick = tick }
      sessions.update_state(session, not session.job and result.state or {})
      panel.paint(buf, rows_of(session, result.context))
      if on_filled then
        on_filled()
      end
    end
  end)
end

--- Each gets the chosen entries that are in the text, from the last line to the first.
---@type table<string, fun(session: agent.Session, entries: agent.ContextEntry[])>
local KEYS = {}

KEYS["<CR>"] = function(session, entries)
  window.show(session.buf)
  vim.cmd(("normal! %dGzvzt"):format(entries[1].first))
end

function KEYS.c(session, entries)
  history.clear(session, nil, unpack(entries --[[@as agent.Lines[] ]]))
end

--- One entry is seldom worth a request, so its whole message is summarised.
function KEYS.s(session, entries)
  local message = assert(structure.message_at(session.buf, entries[1].first - 1))
  history.compact(session, nil, { first = message.first + 1, last = message.last + 1 })
end

function KEYS.d(session, entries)
  patch.as_undo_step(session.buf, function()
    for _, entry in ipairs(entries) do
      local blank_below = structure.line(session.buf, entry.last):find("%S") == nil
      api.nvim_buf_set_lines(session.buf, entry.first - 1, entry.last + (blank_below and 1 or 0), false, {})
    end
  end)
end

function KEYS.p(session, entries)
  document.toggle_pin(session.buf, entries[1].first - 1)
end

--- Leaves tools out through the frontmatter's list of those to offer.
---@param session agent.Session
---@param unwanted table<string, true>
local function drop_tools(session, unwanted)
  remote.ask(session, "session/tools", {}, function(names)
    local kept = vim.tbl_filter(function(name)
      return not unwanted[name]
    end, names)
    history.set(session, "tools", kept[1] and table.concat(kept, ", ") or "none")
  end)
end

---@param session agent.Session
---@param key string
local function act(session, key)
  local listing, from, to = listings[session.buf], vim.fn.line("v"), vim.fn.line(".")
  vim.cmd("normal! \27")
  if session.job and key ~= "<CR>" then
    return notify.info("a turn is running: stop it first")
  elseif listing.tick ~= vim.b[session.buf].changedtick and not session.job then
    notify.info("the session had changed, and so has this list")
    return fill(session, listing.buf)
  end
  local entries, tools = {}, {}
  for _, entry in ipairs(vim.list_slice(listing.entries, math.max(math.min(from, to) - 1, 1), math.max(from, to) - 1)) do
    entries[#entries + 1] = entry.first and entry or nil
    tools[entry.name or ""] = entry.kind == "definition" or nil
  end
  table.sort(entries, function(a, b)
    return a.first > b.first
  end)
  if entries[1] then
    KEYS[key](session, entries)
  end
  if key == "d" and next(tools) then
    drop_tools(session, tools)
  elseif not entries[1] then
    notify.info(next(tools) and "`d` leaves this tool out" or "that is not in the text")
  elseif not session.job then
    fill(session, listing.buf)
  end
end

---@param session agent.Session
function M.open(session)
  local buf = panel.get("context", session.buf, function(new)
    panel.read_only(new)
    for key in pairs(KEYS) do
      vim.keymap.set((key == "c" or key == "d") and { "n", "x" } or "n", key, function()
        act(session, key)
      end, { buffer = new, nowait = true })
    end
  end)
  fill(session, buf, function()
    window.show_panel(buf, { height = HEIGHT, label = LABEL })
    vim.wo[0][0].wrap, vim.wo[0][0].cursorline = false, true
    vim.fn.cursor(2, 1)
  end)
end

sessions.on("ended", function(session)
  local listing = listings[session.buf]
  if listing and sessions.is_open(session) and vim.fn.bufwinid(listing.buf) ~= -1 then
    vim.schedule_wrap(fill)(session, listing.buf)
  end
end)

sessions.on("closed", function(session)
  listings[session.buf] = nil
end)

return M
