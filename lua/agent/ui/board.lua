-- The guard board: the waiting and the settled approvals of all sessions.
local approvals = require("agent.session.approval")
local notify = require("agent.util.notify")
local panel = require("agent.util.panel")
local pickers = require("agent.ui.pickers")
local sessions = require("agent.session")
local text = require("agent.util.text")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

local HINT = "a run · A always · d deny · D say why · p mode · <CR> go to · q close"
local OUTCOMES = {
  run = { "✓ ran      ", "Added" },
  always = { "✓ always   ", "Added" },
  deny = { "✗ denied   ", "Removed" },
  withdrawn = { "- withdrawn", "AgentHint" },
}

---@type integer?
local board
---@type table<integer, agent.Approval> By line
local shown = {}

---@param win integer
local function draw(win)
  local rows, width = {}, api.nvim_win_get_width(win) - vim.fn.getwininfo(win)[1].textoff - 2
  shown = {}
  local function add(chunks, approval)
    table.insert(rows, chunks)
    shown[#rows] = approval
  end
  add({ { "Waiting", "AgentLabel" } })
  for _, session in ipairs(sessions.all()) do
    for _, approval in ipairs(session.approvals) do
      local mode = { "  " .. (session.state.mode or ""), "AgentHint" }
      add({ { "! ", "AgentApproval" }, { sessions.title(session) }, mode }, approval)
      for _, row in ipairs(approvals.describe(approval, width)) do
        add({ { "  " }, row }, approval)
      end
    end
  end
  add(#rows == 1 and { { "  nothing", "AgentHint" } } or {})
  add({ { "Settled", "AgentLabel" } })
  for _, approval in ipairs(approvals.settled) do
    local subject = text.fit(text.one_line(approval.subject:sub(1, 1000)), math.max(width - 45, 20))
    local call = (" %s  %s  "):format(text.one_line(approval.tool), subject)
    add({ OUTCOMES[approval.outcome], { call }, { text.fit(approval.title, 24), "AgentHint" } }, approval)
  end
  panel.paint(assert(board), rows)
end

--- Keeps the cursor on its approval, so that one that arrives meanwhile cannot take its answer.
local function refresh()
  local win = board and vim.fn.win_findbuf(board)[1]
  if not win then
    return
  end
  local line = vim.fn.line(".", win)
  local approval, offset = shown[line], 0
  while approval and shown[line - offset - 1] == approval do
    offset = offset + 1
  end
  draw(win)
  for first = 1, api.nvim_buf_line_count(assert(board)) do
    if approval and not approval.outcome and shown[first] == approval then
      return api.nvim_win_set_cursor(win, { math.min(first + offset, vim.fn.line("$", win)), 0 })
    end
  end
  api.nvim_win_set_cursor(win, { 1, 0 })
end

---@param approval agent.Approval
local function go_to(approval)
  if not sessions.is_open(approval.owner) then
    return notify.info("that session is closed")
  end
  local call = approvals.find_call(approval)
  vim.cmd.wincmd("p")
  window.show(approval.owner.buf)
  vim.cmd("normal! " .. (call and call.first + 1 or "") .. "Gzz")
end

---@param buf integer
local function prepare(buf)
  panel.read_only(buf)
  local function map(lhs, desc, action)
    vim.keymap.set("n", lhs, function()
      local approval = shown[vim.fn.line(".")]
      if approval then
        action(approval)
      end
    end, { buffer = buf, nowait = true, desc = desc })
  end
  for lhs, decision in pairs({ a = "run", A = "always", d = "deny", D = "explain" }) do
    map(lhs, "Answer: " .. decision, function(approval)
      approvals.answer(approval, decision)
    end)
  end
  map("<CR>", "Go to the call", go_to)
  map("p", "Change the session's approval mode", function(approval)
    pickers.mode(approval.owner)
  end)
  api.nvim_create_autocmd("BufWinEnter", { buffer = buf, callback = refresh })
end

function M.open()
  board = panel.get("guard", nil, prepare)
  window.show_panel(board, { label = HINT })
  draw(api.nvim_get_current_win())
  vim.fn.cursor(2, 1)
end

sessions.on("asked", refresh)
sessions.on("settled", refresh)
api.nvim_create_autocmd("WinResized", { group = api.nvim_create_augroup("agent.board", {}), callback = refresh })

return M
