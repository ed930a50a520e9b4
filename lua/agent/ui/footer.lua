-- The virtual lines above the draft: what stops a turn, what it asks, and what waits for it. They are never sent.
local changed = require("agent.ui.changed")
local document = require("agent.document")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local text = require("agent.util.text")
local winbar = require("agent.ui.winbar")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

local MIN_DIFF_LINES, MAX_DIFF_LINES = 4, 16
local MAX_NOTICES = 5
local BAR = "▌ "

local namespace = api.nvim_create_namespace("agent.footer")

--- Keeps the end in view in the windows whose cursor is below `row`. Neovim does that only for the current one.
---@param session agent.Session
---@param row integer
local function follow(session, row)
  for _, win in ipairs(vim.fn.win_findbuf(session.buf)) do
    local cursor = api.nvim_win_get_cursor(win)
    if win ~= api.nvim_get_current_win() and cursor[1] - 1 > row then
      api.nvim_win_call(win, function()
        vim.fn.winrestview(vim.fn.winsaveview()) -- or it does not see that virtual lines alone have pushed the cursor out
      end)
      api.nvim_win_set_cursor(win, cursor)
    end
  end
end

--- Virtual lines do not wrap, so they are cut to the smallest window.
---@param buf integer
---@return integer width, integer height
local function room(buf)
  local width, height = vim.o.columns, vim.o.lines
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    local info = vim.fn.getwininfo(win)[1]
    width, height = math.min(width, info.width - info.textoff), math.min(height, info.height)
  end
  return math.max(width - api.nvim_strwidth(BAR), 8), height
end

---@param choices [string, string][] Pairs of an action and its label
---@param width integer
---@return agent.Styled[][]
local function key_lines(choices, width)
  local lines, used = {}, width
  for _, choice in ipairs(choices) do
    local key = keys.label(choice[1])
    key = key or choice[1] == "approve" and (keys.label("help") or "<Plug>(agent-approve)") or nil
    if key then
      local size = #key + #choice[2] + 3
      if used + size - 2 > width then
        table.insert(lines, { { BAR, "AgentApproval" } })
        used = 0
      end
      vim.list_extend(lines[#lines], { { key, "AgentKey" }, { " " .. choice[2] .. "  " } })
      used = used + size
    end
  end
  return lines
end

---@param session agent.Session
---@return agent.Styled[][]
local function approval_lines(session)
  local approval, width, height = session.approvals[1], room(session.buf)
  local rows = require("agent.session.approval").describe(
    approval,
    width,
    math.max(math.min(MAX_DIFF_LINES, height - 10), MIN_DIFF_LINES)
  )
  if #rows + 6 > height then
    table.insert(rows, { ("↑ %d rows: read them all on the guard board"):format(#rows), "AgentDanger" })
  end
  if #session.approvals > 1 then
    table.insert(rows, { ("%d more after this one"):format(#session.approvals - 1), "AgentHint" })
  end
  local choices = { { "approve", approval.verb or "Run" } }
  choices[#choices + 1] = approval.rules and approval.rules[1] and { "always", "Always" }
  choices[#choices + 1] = { "deny", "Deny" }
  choices[#choices + 1] = not approval.verb and { "explain", "Deny, saying why" } or nil -- else no model would hear it
  choices[#choices + 1] = approval.diff and { "diff", approval.amendable and "Diff or amend" or "Diff" }
  choices[#choices + 1] = { "guard", "Board" }
  local lines = vim.tbl_map(function(row)
    return { { BAR, "AgentApproval" }, row }
  end, rows)
  return vim.list_extend(lines, key_lines(choices, width))
end

---@param session agent.Session
---@return agent.Styled[][]
local function message_lines(session)
  local buf, state, lines, width = session.buf, session.state, {}, nil
  local function add(message, group, is_cut)
    width = width or message and room(buf)
    for _, row in ipairs(not message and {} or is_cut and { text.fit(message, width) } or text.wrap(message, width)) do
      table.insert(lines, { { BAR .. row, group } })
    end
  end
  add(state.setup, "AgentWarning")
  if state.setup and (not state.model or state.setup:find("API key")) then
    add(("Press %s to connect a provider."):format(keys.label("connect") or "g?"), "AgentKey")
  end
  for i = math.max(#session.notices - MAX_NOTICES + 1, 1), #session.notices do
    add(unpack(session.notices[i]))
  end
  add(session.save_error and "Not saved: " .. session.save_error, "AgentDanger")
  local anchor = document.anchor_row(buf)
  local last = not session.job and not state.elsewhere and structure.region_at(buf, math.max(anchor, 0))
  if last and last.kind == "tool" and not last.close then
    add("This call has no result yet. If it was interrupted, send again to go on.", "AgentWarning")
  end
  add(changed.unsaved_line(session), "AgentWarning")
  add(winbar.streaming_call(session), "AgentBusy")
  local send, help = anchor < 0 and not state.setup and keys.label("send"), anchor < 0 and keys.label("help")
  if send then
    local menu = help and (" %s opens the menu."):format(help) or ""
    add(("Write your message below, and send it with %s.%s"):format(send, menu), "AgentHint")
  end
  for _, section in ipairs(session.scratch and require("agent.session.queue").waiting(session) or {}) do
    add(("%s: %s"):format(section.kind, text.one_line(section.text)), "AgentHint", true)
  end
  return lines
end

--- Hangs `lines` above `row`. A closed fold would hide them, so that row is never inside a region.
---@param session agent.Session
---@param row? integer Below the last row unless given
---@param lines agent.Styled[][]
local function hang(session, row, lines)
  local last = api.nvim_buf_line_count(session.buf) - 1
  local above = row ~= nil and row > 0 and row <= last -- what is above the first row is scrolled out of sight
  local mark = { virt_lines = lines, virt_lines_above = above }
  api.nvim_buf_set_extmark(session.buf, namespace, math.min(row or last, last), 0, mark)
  follow(session, (row or last) - 1)
end

--- The row that the first approval stands above. A turn's call is the last thing written, so that is the draft's
--- heading, which no fold view hides.
---@param session agent.Session
---@return integer?
local function approval_row(session)
  local is_rerun = session.job and session.job.method == "call/rerun"
  local call = is_rerun and require("agent.session.approval").find_call(session.approvals[1])
  return call and call.last + 1 or document.draft_row(session.buf)
end

--- Answers the approval that the session shows. One that is out of sight is only brought into view.
---@param session agent.Session
---@param action string
function M.answer(session, action)
  if not session.approvals[1] then
    return notify.info("nothing waits for approval here")
  end
  window.show(session.buf)
  local line = math.min((approval_row(session) or math.huge) + 1, vim.fn.line("$"))
  if vim.fn.line("w0") <= line and line <= vim.fn.line("w$") then
    require("agent.session.approval").answer_by_key(session.approvals[1], action)
  else
    vim.cmd(("normal! %dGzb"):format(line))
  end
end

---@param session agent.Session
function M.draw(session)
  local buf, messages = session.buf, message_lines(session)
  api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  if #messages > 0 then
    hang(session, document.draft_row(buf), messages)
  end
  if session.approvals[1] then
    hang(session, approval_row(session), approval_lines(session))
  end
end

--- When a panel closes, Neovim can leave the last line alone at the top, and a waiting approval out of sight.
---@param win integer
local function fill_from_end(win)
  if sessions.get(api.nvim_win_get_buf(win)) and vim.fn.line(".", win) == vim.fn.line("$", win) then
    api.nvim_win_call(win, function()
      vim.fn.winrestview({ topline = 1 })
      vim.fn.winline() -- scrolls back to the cursor
    end)
  end
end

sessions.on("wrote", follow)

api.nvim_create_autocmd({ "WinResized", "BufWinEnter" }, {
  group = api.nvim_create_augroup("agent.footer", {}),
  callback = function()
    vim.tbl_map(M.draw, vim.tbl_filter(sessions.is_visible, sessions.all()))
    vim.tbl_map(fill_from_end, vim.tbl_filter(api.nvim_win_is_valid, vim.v.event.windows or {}))
  end,
})

return M
