-- Shows changes in the buffer that they were made to: a sign, the old lines as virtual text, and the changed words.
-- A buffer has marks, keys and an autocommand only while it has hunks. Rows count from 0.
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local patch = require("agent.util.patch")

require("agent.util.highlights")

local api = vim.api

local M = {}

---@class agent.Hunk
---@field old string[] The lines that it replaced
---@field actions table<string, fun(hunk: any)> What `:AgentReview ACTION` does with it
---@field note? string What to say of a change that is not one of lines
---@field buf? integer While it is shown
---@field extent? integer The extmark around its lines
---@field marks? integer[] Those that draw it
---@field drawn? string Its text at that time

local KEYS = { "next_hunk", "prev_hunk", "keep_hunk", "reject_hunk", "comment_hunk", "prompt_hunk" }
local MAX_OLD_LINES = 500
local MAX_WORD_DIFF_BYTES = 4000
local SLICE_NS = 10e6
local SIGN_PRIORITY = 8 -- above gitsigns', below those of diagnostics

local namespace = api.nvim_create_namespace("agent.hunks")

---@type table<integer, { hunks: table<agent.Hunk, true>, autocmd: integer }> By buffer
local shown = {}
---@type table<agent.Hunk, true>
local stale = {}

---@param hunk agent.Hunk
---@return integer first, integer stop The row after it
function M.rows(hunk)
  local row, _, details = unpack(api.nvim_buf_get_extmark_by_id(hunk.buf, namespace, hunk.extent, { details = true }))
  assert(details)
  local stop = details.end_row + (details.end_col > 0 and 1 or 0)
  return row, math.max(row, math.min(stop, api.nvim_buf_line_count(hunk.buf)))
end

---@param lines string[]
---@return string[] words, { [1]: integer, [2]: integer }[] places The line and the byte at which each starts
local function split_words(lines)
  local words, places = {}, {}
  for number, line in ipairs(lines) do
    local at = 1
    while at <= #line do
      local word = line:match("^[%w_\128-\255]+", at) or line:match("^%s+", at) or line:sub(at, at)
      words[#words + 1], places[#places + 1], at = word, { number, at - 1 }, at + #word
    end
  end
  return words, places
end

--- The stretches of each line that the other side lacks.
---@param old string[]
---@param new string[]
---@return table<integer, integer[][]> old, table<integer, integer[][]> new By line
local function changed_words(old, new)
  local spans = { {}, {} }
  if #old == 0 or #new == 0 or #table.concat(old) + #table.concat(new) > MAX_WORD_DIFF_BYTES then
    return spans[1], spans[2]
  end
  local sides = { { split_words(old) }, { split_words(new) } }
  for _, change in ipairs(patch.differences(sides[1][1], sides[2][1])) do
    for side, by_line in ipairs(spans) do
      local words, places, from = sides[side][1], sides[side][2], change[2 * side - 1]
      for i = from + 1, from + change[2 * side] do
        local line, start = unpack(places[i])
        by_line[line] = by_line[line] or {}
        table.insert(by_line[line], { start, start + #words[i] })
      end
    end
  end
  return spans[1], spans[2]
end

---@param old string[]
---@param spans table<integer, integer[][]>
---@return string[][][]
local function virtual_lines(old, spans)
  local lines, padding = {}, (" "):rep(vim.o.columns)
  for number, line in ipairs(vim.list_slice(old, 1, MAX_OLD_LINES)) do
    local chunks, at = {}, 0
    for _, span in ipairs(spans[number] or {}) do
      chunks[#chunks + 1] = { line:sub(at + 1, span[1]), "AgentHunkOld" }
      chunks[#chunks + 1] = { line:sub(span[1] + 1, span[2]), { "AgentHunkOld", "AgentHunkOldWord" } }
      at = span[2]
    end
    lines[number] = vim.list_extend(chunks, { { line:sub(at + 1) .. padding, "AgentHunkOld" } })
  end
  lines[#lines + 1] = #old > #lines and { { ("… %d more lines"):format(#old - #lines), "AgentHint" } } or nil
  return lines
end

---@param hunk agent.Hunk
local function put(hunk, row, col, options)
  options.strict = false
  table.insert(hunk.marks, api.nvim_buf_set_extmark(hunk.buf, namespace, row, col, options))
end

--- Draws one run of changed lines.
---@param hunk agent.Hunk
---@param row integer
---@param old string[]
---@param new string[]
local function draw_run(hunk, row, old, new)
  local last = api.nvim_buf_line_count(hunk.buf) - 1
  local old_spans, new_spans = changed_words(old, new)
  put(hunk, math.min(row, last), 0, {
    end_row = math.min(row + math.max(#new - 1, 0), last),
    sign_text = #new == 0 and "−" or #old == 0 and "+" or "~",
    sign_hl_group = "AgentHunkSign",
    priority = SIGN_PRIORITY,
  })
  if #old > 0 then
    local lines, above = virtual_lines(old, old_spans), row <= last
    put(hunk, math.min(row, last), 0, { virt_lines = lines, virt_lines_above = above, virt_lines_overflow = "scroll" })
  end
  put(hunk, row, 0, { end_row = row + #new, hl_group = "AgentHunkNew", hl_eol = true, priority = 90 })
  for line, spans in pairs(new_spans) do
    for _, span in ipairs(spans) do
      put(hunk, row + line - 1, span[1], { end_col = span[2], hl_group = "AgentHunkNewWord" })
    end
  end
  for _, win in ipairs(row == 0 and vim.fn.win_findbuf(hunk.buf) or {}) do -- a window hides what is above line 1
    vim.fn.win_execute(win, ("if line('w0') == 1 | call winrestview({'topfill': %d}) | endif"):format(#old))
  end
end

---@param hunk agent.Hunk
local function erase(hunk)
  for _, mark in ipairs(hunk.marks) do
    api.nvim_buf_del_extmark(hunk.buf, namespace, mark)
  end
  hunk.marks = {}
end

---@param hunk agent.Hunk
local function draw(hunk)
  local first, stop = M.rows(hunk)
  local new = api.nvim_buf_get_lines(hunk.buf, first, stop, false)
  local text = #new .. table.concat(new, "\n")
  if text == hunk.drawn then
    return
  end
  erase(hunk)
  hunk.drawn = text
  for _, run in ipairs(patch.differences(hunk.old, new)) do
    local at, removed, from, added = unpack(run)
    local old = vim.list_slice(hunk.old, at + 1, at + removed)
    draw_run(hunk, first + from, old, vim.list_slice(new, from + 1, from + added))
  end
  if hunk.note then
    put(hunk, first, 0, { virt_text = { { hunk.note, "AgentHint" } } })
  elseif #hunk.marks == 0 and hunk.actions.undone then
    hunk.actions.undone(hunk)
  end
end

--- Keys get their turn between the slices.
local function draw_stale()
  local deadline = vim.uv.hrtime() + SLICE_NS
  for hunk in pairs(stale) do
    stale[hunk] = nil
    draw(hunk)
    if vim.uv.hrtime() > deadline then
      return vim.defer_fn(draw_stale, 1)
    end
  end
end

---@param hunks table<agent.Hunk, true>
local function redraw(hunks)
  if not next(stale) then
    vim.schedule(draw_stale)
  end
  for hunk in pairs(hunks) do
    stale[hunk] = true
  end
end

--- Safe if it is not shown.
---@param hunk agent.Hunk
function M.hide(hunk)
  local buf = hunk.buf
  if not buf then
    return
  end
  erase(hunk)
  api.nvim_buf_del_extmark(buf, namespace, hunk.extent)
  shown[buf].hunks[hunk], stale[hunk], hunk.buf = nil, nil, nil
  if not next(shown[buf].hunks) then
    api.nvim_del_autocmd(shown[buf].autocmd)
    shown[buf] = nil
    for _, name in ipairs(KEYS) do
      keys.unmap(buf, name)
    end
  end
end

---@param buf integer
---@return agent.Hunk[] hunks In no order
function M.of(buf)
  return vim.tbl_keys(shown[buf] and shown[buf].hunks or {})
end

---@param buf integer
local function enter(buf)
  local autocmd = api.nvim_create_autocmd({ "TextChanged", "InsertLeave", "BufUnload" }, {
    buffer = buf,
    callback = function(event)
      if event.event == "BufUnload" then
        vim.iter(M.of(buf)):each(M.hide)
      else
        redraw(shown[buf].hunks)
      end
    end,
  })
  shown[buf] = { hunks = {}, autocmd = autocmd }
  for _, name in ipairs(KEYS) do
    keys.map(buf, name)
  end
end

--- Shows `hunk` on the rows from `first` up to `stop`, which it follows from then on.
---@param hunk agent.Hunk
---@param buf integer
---@param first integer
---@param stop integer
function M.show(hunk, buf, first, stop)
  if not shown[buf] then
    enter(buf)
  end
  local extent = { id = hunk.extent, end_row = stop, end_col = 0, right_gravity = false, strict = false }
  hunk.extent = api.nvim_buf_set_extmark(buf, namespace, first, 0, extent)
  hunk.buf, hunk.marks, hunk.drawn, shown[buf].hunks[hunk] = buf, hunk.marks or {}, nil, true
  redraw({ [hunk] = true })
end

--- The hunk nearest to the cursor, of those in sight.
---@return agent.Hunk?
function M.at_cursor()
  local row, top, bottom = vim.fn.line(".") - 1, vim.fn.line("w0") - 1, vim.fn.line("w$")
  local nearest, least = nil, math.huge
  for _, hunk in ipairs(M.of(api.nvim_get_current_buf())) do
    local first, stop = M.rows(hunk)
    local distance = math.max(first - row, row - math.max(stop - 1, first), 0)
    if distance < least and first <= bottom and stop >= top then
      nearest, least = hunk, distance
    end
  end
  return nearest
end

--- Says `news`, and which keys act on a hunk.
---@param news string
---@param comment string What a comment does
function M.hint(news, comment)
  for _, verb in ipairs({ { "keep", "keep" }, { "reject", "reject" }, { "comment", comment } }) do
    news = ("%s · %s %s"):format(news, keys.label(verb[1] .. "_hunk") or (":AgentReview " .. verb[1]), verb[2])
  end
  notify.aside(news)
end

return M
