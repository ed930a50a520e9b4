-- Calls that wait for the user's consent. They show in their session and on the guard board, and never take a key.
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local structure = require("agent.document.structure")
local text = require("agent.util.text")

local M = {}

local MAX_SETTLED = 200

---@class agent.Approval
---@field call? string The id of its call; a question about the project has none
---@field tool string
---@field subject string
---@field reason string
---@field opinion? string The small model's
---@field diff? string
---@field proposal? { before: string, after: string } The texts that `diff` compares
---@field files? agent.FileChoice[] Those of a rewind about which there is a choice
---@field choices? table<string, "restore"|"leave"> By path
---@field amendable? boolean The user may change `proposal.after`
---@field amended? fun(): string? The text as they have changed it
---@field rules? string[] What "always" would allow
---@field verb? string What consent is called, if not "Run"
---@field owner agent.Session
---@field title string Its session's, which may be closed later
---@field respond agent.Respond
---@field outcome? string

--- `explain` asks for a reason and then denies.
---@alias agent.Decision "run"|"always"|"deny"|"explain"

---@type agent.Approval[] Newest first
M.settled = {}

---@param approval agent.Approval
---@param outcome string
local function settle(approval, outcome)
  approval.outcome = outcome
  local session = approval.owner
  session.approvals = vim.tbl_filter(function(other)
    return other ~= approval
  end, session.approvals)
  table.insert(M.settled, 1, approval)
  M.settled[MAX_SETTLED + 1], approval.proposal, approval.files = nil, nil, nil
  sessions.emit("settled", session, approval)
  sessions.changed(session)
end

---@param session agent.Session
---@param approval agent.Approval The backend's parameters
---@param respond agent.Respond
---@return function withdraw
function M.ask(session, approval, respond)
  approval.owner, approval.title, approval.respond = session, sessions.title(session), respond
  table.insert(session.approvals, approval)
  sessions.changed(session)
  sessions.emit("asked", session, approval)
  return function()
    settle(approval, "withdrawn")
  end
end

---@param approval agent.Approval
---@param decision agent.Decision
---@param reason? string For the model
function M.answer(approval, decision, reason)
  if approval.outcome then
    notify.info("that call no longer waits")
  elseif decision == "always" and not (approval.rules and approval.rules[1]) then
    notify.info("this can only be allowed once")
  elseif decision == "explain" then
    vim.ui.input({ prompt = "Deny, and tell the model: " }, function(input)
      if input then
        M.answer(approval, "deny", input ~= "" and input or nil)
      end
    end)
  else
    approval.respond({
      decision = decision,
      reason = reason,
      text = approval.amended and approval.amended(),
      files = approval.choices,
    })
    settle(approval, decision)
  end
end

--- Consent never comes from a timeout, so a key that may have timed out asks first.
---@param approval agent.Approval
---@param action string "approve", or a decision
function M.answer_by_key(approval, action)
  local function answer()
    M.answer(approval, action == "approve" and "run" or action)
  end
  if (action == "approve" or action == "always") and keys.may_time_out(action) then
    return notify.confirm(("%s: %s"):format(approval.tool, approval.subject:sub(1, 200)), "Allow", answer)
  end
  answer()
end

--- The region of the approval's call.
---@param approval agent.Approval
---@return agent.Region?
function M.find_call(approval)
  local buf = approval.owner.buf
  local row = structure.find_marker(buf, vim.api.nvim_buf_line_count(buf), -1, "tool", approval.call)
  return row and structure.region_at(buf, row)
end

local DIFF_GROUPS = { ["+"] = "Added", ["-"] = "Removed", ["@"] = "AgentHint" }

---@param diff string[]
---@return string[] lines Without the file's names, the heads of hunks, and the context
local function changes_in(diff)
  local lines, in_hunk = {}, false
  for _, line in ipairs(diff) do
    in_hunk = in_hunk or vim.startswith(line, "@@")
    lines[#lines + 1] = not line:find(in_hunk and "^[ @]" or "^[-+][-+][-+] ") and line or nil
  end
  return lines
end

--- Everything that the user is asked to allow, in rows of at most `width` cells.
---@param approval agent.Approval
---@param width integer
---@param max_diff_lines? integer A longer diff shows only its changed lines
---@return agent.Styled[] rows
function M.describe(approval, width, max_diff_lines)
  local rows = {}
  local function add(paragraph, group)
    for _, row in ipairs(text.wrap(paragraph, width)) do
      table.insert(rows, { row, group })
    end
  end
  add(("%s: %s"):format(approval.tool, approval.reason), "AgentApproval")
  add(approval.subject, "AgentApprovalSubject")
  local diff = vim.split(approval.diff or "", "\n", { plain = true, trimempty = true })
  local shown = #diff > (max_diff_lines or #diff) and vim.list_slice(changes_in(diff), 1, max_diff_lines) or diff
  for _, line in ipairs(shown) do
    add(line:gsub("\t", "    "), DIFF_GROUPS[line:sub(1, 1)] or "AgentHint")
  end
  if #shown < #diff then
    add(("… and %d more lines, on the guard board"):format(#diff - #shown), "AgentApproval")
  end
  if approval.opinion then
    add("The small model: " .. approval.opinion, "AgentHint")
  end
  if approval.rules and approval.rules[1] then
    add("Always allows: " .. table.concat(approval.rules, ", "), "AgentHint")
  end
  return rows
end

return M
