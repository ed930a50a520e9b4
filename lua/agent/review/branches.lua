-- :AgentBranch: the tree of a session's branches with a preview, and the comparison of two.
local backend = require("agent.backend")
local branch = require("agent.session.branch")
local diff = require("agent.ui.diff")
local document = require("agent.document")
local notify = require("agent.util.notify")
local panel = require("agent.util.panel")
local remote = require("agent.session.remote")
local sessions = require("agent.session")
local text = require("agent.util.text")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

local MAX_HEIGHT, MAX_PROMPT_WIDTH = 12, 60

--- A stretch of the tree in which there is no choice; see doc/protocol.md.
---@class (exact) agent.Branch
---@field id string
---@field depth integer
---@field current boolean
---@field on_path boolean
---@field prompt string
---@field reply? string
---@field prompts string[]
---@field files string[]
---@field model? string
---@field check? "passed"|"failed"|"altered"
---@field cost? number

---@param side { prompt?: string, model?: string }
---@return string
local function name_of(side)
  return text.fit(side.prompt or "the start", 40) .. (side.model and " · " .. side.model:match("[^/]*$") or "")
end

--- Compares another branch, on the left, with this one.
---@param session agent.Session
---@param target? agent.BranchTarget By default the previous alternative
function M.diff(session, target)
  remote.ask(session, "branch/diff", target or { line = branch.line(session), step = -1 }, function(result)
    if result.error then
      return notify.warn(result.error)
    elseif result.old.id == result.new.id then
      return notify.info("that is the branch that you are on")
    end
    result.replies.path, result.replies.filetype = "replies", "markdown"
    local pages = vim.list_extend({ result.replies }, result.files)
    diff.of_pages(pages, "other: " .. name_of(result.old), "this: " .. name_of(result.new))
  end)
end

--- The lines that lead to each row.
---@param rows agent.Branch[]
---@return string[]
local function twigs(rows)
  local result, goes_on = {}, {}
  for i = #rows, 1, -1 do
    local depth, parts = rows[i].depth, {}
    for level = 0, depth - 1 do
      parts[level + 1] = goes_on[level] and "│ " or "  "
    end
    result[i] = table.concat(parts) .. (goes_on[depth] and "├ " or "└ ")
    goes_on[depth], goes_on[depth + 1] = true, nil
  end
  return result
end

---@param row agent.Branch
---@return agent.Styled[]
local function facts(row)
  local files = #row.files == 1 and vim.fs.basename(row.files[1]) or #row.files > 1 and #row.files .. " files"
  local checks = {
    passed = { "✓ check", "AgentToolDone" },
    failed = { "✗ check", "AgentToolFailed" },
    altered = { "! check altered", "AgentWarning" },
  }
  return {
    { text.one_line((row.model or ""):match("[^/]*$")), "AgentUsage" },
    { text.fit(text.one_line(files or ""), 20), "AgentReference" },
    checks[row.check] or { "" },
    { (row.cost or 0) > 0 and text.dollars(row.cost) or "", "AgentUsage" },
  }
end

---@param rows agent.Branch[]
---@param width integer
---@return agent.Styled[][]
local function layout(rows, width)
  local leads, all_facts, widths, longest = twigs(rows), vim.tbl_map(facts, rows), {}, 0
  local function more(row)
    return #row.prompts > 1 and (" +%d"):format(#row.prompts - 1) or ""
  end
  for i, row in ipairs(rows) do
    longest = math.max(longest, api.nvim_strwidth(leads[i] .. row.prompts[1] .. more(row)))
    for column, fact in ipairs(all_facts[i]) do
      widths[column] = math.max(widths[column] or 0, fact[1] == "" and 0 or api.nvim_strwidth(fact[1]) + 2)
    end
  end
  local room =
    math.min(longest, MAX_PROMPT_WIDTH, math.max(width - 3 - widths[1] - widths[2] - widths[3] - widths[4], 20))
  local lines = {}
  for i, row in ipairs(rows) do
    local prompt = text.fit(text.one_line(row.prompts[1]), math.max(room - api.nvim_strwidth(leads[i] .. more(row)), 8))
    local pad = room - api.nvim_strwidth(leads[i] .. prompt .. more(row))
    lines[i] = {
      { row.current and "● " or "  ", "AgentBranch" },
      { leads[i], "AgentRule" },
      { prompt, row.on_path and "AgentHeading" or nil },
      { more(row) .. (" "):rep(pad), "AgentHint" },
    }
    for column, fact in ipairs(all_facts[i]) do
      local cell = widths[column] > 0 and "  " .. fact[1] or ""
      table.insert(lines[i], { cell .. (" "):rep(widths[column] - api.nvim_strwidth(cell)), fact[2] })
    end
    table.insert(lines[i], { "  " .. text.one_line(row.reply or ""), "AgentHint" })
  end
  return lines
end

--- Opens the tree in a tab page, above the text of the branch under the cursor.
---@param session agent.Session
---@param rows agent.Branch[]
local function open_tree(session, rows)
  local shown = panel.get("branch", session.buf, panel.read_only)
  local close = diff.open_tab(shown)
  vim.bo[shown].filetype = "agent"
  local tree = panel.get("branches", session.buf, panel.read_only)
  window.show_panel(tree, { label = "Branches · <CR> switch · d compare with the current one · q close" })
  vim.cmd("wincmd K | resize " .. math.min(#rows, MAX_HEIGHT) + 1)
  local options = { cursorline = true, wrap = false, number = false, relativenumber = false, spell = false }
  for option, value in pairs(options) do
    vim.wo[0][0][option] = value
  end
  panel.paint(tree, layout(rows, api.nvim_win_get_width(0)))
  local function on_row(action)
    return function()
      local id = rows[vim.fn.line(".")].id
      close()
      action(session, { id = id })
    end
  end
  vim.keymap.set("n", "<CR>", on_row(branch.switch), { buffer = tree, desc = "Switch to this branch" })
  vim.keymap.set("n", "d", on_row(M.diff), { buffer = tree, nowait = true, desc = "Compare it with the current one" })
  for _, buf in ipairs({ tree, shown }) do
    vim.keymap.set("n", "q", close, { buffer = buf, nowait = true, desc = "Close" })
    vim.bo[buf].bufhidden = "wipe"
  end
  local function preview() -- answers come in order, so the last is for the cursor's row
    backend.ask("branch/show", { session = session.buf, id = rows[vim.fn.line(".")].id }, function(result)
      if api.nvim_buf_is_loaded(shown) then
        panel.fill(shown, document.split(result.text))
      end
    end)
  end
  for i, row in ipairs(rows) do
    vim.fn.cursor(row.on_path and i or 0, 1)
  end
  api.nvim_create_autocmd("CursorMoved", { buffer = tree, callback = preview })
  preview()
end

---@param session agent.Session
function M.tree(session)
  remote.ask(session, "branch/list", {}, function(rows)
    if not rows[1] then
      notify.info("nothing has been answered yet")
    elseif sessions.is_open(session) then
      open_tree(session, rows)
    end
  end)
end

---@param session agent.Session
---@param action? string
function M.command(session, action)
  local run = ({ tree = M.tree, diff = M.diff, sync = branch.switch })[action or "tree"]
  if action == "next" or action == "prev" then
    branch.step(session, action == "next" and 1 or -1)
  elseif run then
    run(session)
  else
    notify.warn((":AgentBranch takes next, prev, diff or sync, not %q"):format(action))
  end
end

return M
