-- Folds are manual, and remade around each edit. A 'foldexpr' would run for every line on opening, and is not
-- evaluated in Insert mode, while replies still stream in.
--
-- The frontmatter, the system message and regions always have a fold, and so has what precedes a call's diff.
-- Another message has one while it is closed.
local structure = require("agent.document.structure")

local M = {}

M.PROMPTS, M.CONVERSATION, M.EVERYTHING = 1, 2, 3

---Past this many edited rows it is quicker to remake every fold than to look for the stale ones.
local MAX_PROBED_ROWS = 2000

---The headings that some window has had a fold at. A fold at any other was dragged there by an edit.
---@type table<integer, true> by serial
local folded_headings = {}

---@class agent.Fold: agent.Span
---@field open boolean

local function level(row)
  return vim.fn.foldlevel(row + 1)
end

local function is_closed(row)
  return vim.fn.foldclosed(row + 1) ~= -1
end

local function whole(buf)
  return { first = 0, last = vim.api.nvim_buf_line_count(buf) - 1 }
end

local function current_view()
  return vim.w.agent_view or M.CONVERSATION
end

---@param message agent.Message
---@return agent.Fold
local function message_fold(message, open)
  folded_headings[message.open.serial] = true
  return { first = message.first, last = select(2, structure.trim(0, message.first, message.last)), open = open }
end

---Whether a fold should be open: as it is now, or for a new one as the view says. An edit drags folds over the lines
---that it adds, so what is now around a new one means nothing.
---@param span agent.Span
---@param depth integer how many folds lie around it
---@param is_new boolean
local function stays_open(span, depth, is_new)
  if not is_new and level(span.first) > depth then
    return not is_closed(span.first)
  end
  return current_view() == M.EVERYTHING
end

---The arguments and result of a call whose diff says the same more clearly.
---@param region agent.Region
---@return agent.Span?
local function before_diff(region)
  for entry in structure.entries(0, region.first + 2, region.last) do
    if entry.type == "marker" and entry.kind == "diff" then
      return { first = region.first + 1, last = entry.row - 1 }
    end
  end
end

---Adds the folds of a region that lies within `depth` other folds.
---@param folds agent.Fold[]
---@param region agent.Region
local function plan_region(folds, region, depth, known)
  if region.kind ~= "error" then
    local is_new, inner = region.open.serial > known, before_diff(region)
    folds[#folds + 1] = inner
      and { first = inner.first, last = inner.last, open = stays_open(inner, depth + 1, is_new) }
    folds[#folds + 1] = { first = region.first, last = region.last, open = stays_open(region, depth, is_new) }
  end
end

---The folds that belong in `span`, each after those within it.
---@param span agent.Span
---@param known integer the serial of the last entry that the present folds were made for
---@param fold_replies? boolean
---@return agent.Fold[]
local function plan(span, known, fold_replies)
  local folds, frontmatter = {}, structure.frontmatter(0)
  local messages = structure.messages(0, span.first, span.last)
  local regions, at = structure.regions(0, span.first, span.last), 1
  local function plan_regions_to(row, depth)
    while regions[at] and regions[at].first <= row do
      plan_region(folds, regions[at], depth, known)
      at = at + 1
    end
  end
  plan_regions_to(messages[1] and messages[1].first - 1 or span.last, 0)
  if frontmatter and frontmatter.last >= span.first then
    folds[#folds + 1] = { first = 0, last = frontmatter.last, open = stays_open(frontmatter, 0, false) }
  end
  for _, message in ipairs(messages) do
    local had_fold = folded_headings[message.open.serial]
    local depth = had_fold and level(message.first) or 0
    plan_regions_to(message.last, depth)
    if message.role == "system" then
      folds[#folds + 1] = message_fold(message, stays_open(message, 0, not had_fold))
    elseif fold_replies and message.role == "assistant" or depth > 0 and is_closed(message.first) then
      folds[#folds + 1] = message_fold(message, false)
    end
  end
  return folds
end

---@param folds agent.Fold[]
local function create(folds)
  local typing_at = vim.fn.mode():find("^[iR]") and vim.fn.line(".") - 1 or -1
  local commands = {}
  for _, fold in ipairs(folds) do
    commands[#commands + 1] = ("%d,%dfold"):format(fold.first + 1, fold.last + 1)
    if fold.open or fold.first <= typing_at and typing_at <= fold.last then
      commands[#commands + 1] = ("%dfoldopen"):format(fold.first + 1)
    end
  end
  vim.cmd(table.concat(commands, "\n"))
end

local function normal(keys)
  vim.cmd("noautocmd keepjumps normal! " .. keys)
end

local function delete_at(row)
  for _ = 1, level(row) do
    vim.api.nvim_win_set_cursor(0, { row + 1, 0 })
    normal("zd")
  end
end

---Runs `change` in `win`, and leaves the cursor and the scroll position as they were.
local function in_window(win, change)
  if vim.wo[win].foldmethod ~= "manual" then
    return
  end
  vim.api.nvim_win_call(win, function()
    local view, enabled = vim.fn.winsaveview(), vim.wo.foldenable
    if not enabled then -- or every fold would look open
      vim.wo[0][0].foldenable = true
    end
    local ok, err = pcall(change)
    if not enabled then
      vim.wo[0][0].foldenable = false
    end
    if not vim.deep_equal(view, vim.fn.winsaveview()) then -- restoring redraws the whole window
      vim.fn.winrestview(view)
    end
    assert(ok, err)
  end)
end

---Widens `edited` to all that it may have changed the folds of.
---@param edited agent.Span
---@return agent.Span
local function affected(edited)
  local span = { first = structure.reach(0, edited.first), last = edited.last }
  for _, row in ipairs({ span.first, span.last }) do
    local message = structure.message_at(0, row)
    if message and (message.role == "system" or level(message.first) > 0) then
      span.first, span.last = math.min(span.first, message.first), math.max(span.last, message.last)
    end
  end
  return span
end

---Whether plain text has left the folds right, as most frames of a stream do. Remaking one redraws the whole window.
---@param edited agent.Span
local function are_in_place(edited)
  local region = structure.region_at(0, structure.reach(0, edited.first))
  if region and not region.close then
    return vim.fn.foldclosedend(region.first + 1) == region.last + 1
  end
  for row = edited.first, edited.last do
    if level(row) > 0 then
      return false
    end
  end
  return true
end

---Remakes the folds around an edit. What the user opened or closed stays so.
---@param win integer
---@param edited agent.Span
---@param known integer the serial of the last entry from before the edit
---@param reshaped? boolean whether more than lines of plain text came or went
function M.update(win, edited, known, reshaped)
  in_window(win, function()
    if not reshaped and are_in_place(edited) then
      return
    end
    local everywhere = edited.last - edited.first > MAX_PROBED_ROWS
    local span = everywhere and whole(0) or affected(edited)
    local folds = plan(span, known)
    if everywhere then
      normal("zE")
    else
      delete_at(span.first)
      for _, fold in ipairs(folds) do
        delete_at(fold.first)
        delete_at(math.min(fold.first + 1, fold.last)) -- where a fold starts that a deleted diff has left behind
      end
      for row = edited.first, edited.last do
        delete_at(row)
      end
    end
    create(folds)
  end)
end

---Remakes every fold.
---@param win integer
---@param view? integer by default the window's present one
function M.reset(win, view)
  in_window(win, function()
    vim.w.agent_view = view or vim.w.agent_view
    normal("zE")
    create(plan(whole(0), 0, current_view() == M.PROMPTS))
  end)
end

---Whether typing within `row` can move a fold: it may be a frontmatter's `---`, or no longer blank at the end of
---something that has no end marker.
---@param buf integer
---@param row integer
function M.depend_on_text(buf, row)
  local message, region = structure.message_at(buf, row), structure.region_at(buf, structure.reach(buf, row))
  return not message or message.role == "system" or region ~= nil and not region.close
end

---@param buf integer
---@param row integer
---@return agent.Span? span around `row` that is out of sight by default: a fold, or a turn's marker
function M.hidden_at(buf, row)
  local message, marker = structure.message_at(buf, row), structure.marker(structure.line(buf, row))
  if message and message.role == "system" and row <= select(2, structure.trim(buf, message.first, message.last)) then
    return message
  end
  return marker and marker.kind == "turn" and { first = row, last = row } or structure.region_at(buf, row)
end

---Opens or closes the fold under the cursor. In prose, that is the message.
function M.toggle()
  local row = vim.fn.line(".") - 1
  local message = structure.message_at(0, row)
  if level(row) > 0 then
    normal("za")
  elseif message and vim.wo.foldmethod == "manual" then
    create({ message_fold(message, false) })
  end
end

return M
