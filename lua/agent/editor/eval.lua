-- `:AgentEval!`: the small model rewrites a selection, in any buffer, while the user works on.
local backend = require("agent.backend")
local hunks = require("agent.ui.hunks")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local panel = require("agent.util.panel")
local patch = require("agent.util.patch")
local selections = require("agent.editor.selection")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local CONTEXT_LINES = 150
local REMARK_HEIGHT = 10

local namespace = api.nvim_create_namespace("agent.eval")

---@class (exact) agent.Rewrite
---@field selection agent.Selection
---@field original string
---@field marks integer[] One extmark for each range

--- A rewrite that was made, until the user keeps it or takes it back.
---@class agent.RewriteHunk: agent.Hunk
---@field instructions string[] All that led to it
---@field lead string What precedes the new text on its first line
---@field trail string What follows it on its last

---@type table<string, fun(hunk: agent.RewriteHunk)>
local actions = { keep = hunks.hide, undone = hunks.hide }

---@type table<integer, agent.Rewrite> By their number in the protocol, which is negative so that it is no buffer's
local running = {}
local last_number = 0
---@type integer? The buffer of what the model last said in place of a rewrite
local remark

---@param buf integer
---@return integer[] numbers
local function running_in(buf)
  return vim.tbl_filter(function(number)
    return running[number].selection.buf == buf
  end, vim.tbl_keys(running))
end

--- Lends the stop key to a buffer while it has rewrites, unless the buffer has a use of its own for that key.
---@param buf integer
local function update_stop_key(buf)
  if running_in(buf)[1] then
    keys.map(buf, "stop")
  elseif not sessions.get(vim.b[buf].agent_session or buf) then
    keys.unmap(buf, "stop")
  end
end

---@param selection agent.Selection
---@return agent.Rewrite
local function track(selection)
  local marks = {}
  for i, range in ipairs(selection.ranges) do
    local is_empty = range[1] == range[3] and range[2] == range[4]
    marks[i] = api.nvim_buf_set_extmark(selection.buf, namespace, range[1], range[2], {
      end_row = not is_empty and range[3] or nil,
      end_col = not is_empty and range[4] or nil,
      hl_group = "AgentPending",
      invalidate = true,
      virt_text = i == 1 and { { "● rewriting…", "AgentBusy" } } or nil,
    })
  end
  return { selection = selection, original = selections.text(selection), marks = marks }
end

--- Removes the marks.
---@param rewrite agent.Rewrite
---@return agent.Selection? selection Where the text is now; nil if it was changed
local function release(rewrite)
  local buf, kind, ranges = rewrite.selection.buf, rewrite.selection.kind, {}
  if not api.nvim_buf_is_loaded(buf) then
    return nil
  end
  for i, id in ipairs(rewrite.marks) do
    local row, col, details = unpack(api.nvim_buf_get_extmark_by_id(buf, namespace, id, { details = true }))
    api.nvim_buf_del_extmark(buf, namespace, id)
    if details and not details.invalid then
      local range = { row, col, details.end_row or row, details.end_col or col, pad = rewrite.selection.ranges[i].pad }
      if kind == "line" then
        range[2], range[4] = 0, #(api.nvim_buf_get_lines(buf, range[3], range[3] + 1, false)[1] or "")
      end
      table.insert(ranges, range)
    end
  end
  local selection = { buf = buf, kind = kind, ranges = ranges }
  local readable, now = pcall(selections.text, selection)
  return #ranges == #rewrite.marks and readable and now == rewrite.original and selection or nil
end

--- The rewrite that is shown around all of `selection`.
---@param selection agent.Selection
---@return agent.RewriteHunk?
local function hunk_around(selection)
  return vim.iter(hunks.of(selection.buf)):find(function(hunk)
    local first, stop = hunks.rows(hunk)
    return hunk.actions == actions and first <= selection.ranges[1][1] and selection.ranges[#selection.ranges][3] < stop
  end)
end

--- The text that a rewrite put in; its whole lines if the rest of them has changed.
---@param hunk agent.RewriteHunk
---@return agent.Selection
local function selection_of(hunk)
  local first, stop = hunks.rows(hunk)
  local lines = api.nvim_buf_get_lines(hunk.buf, first, math.max(stop, first + 1), true)
  local text = table.concat(lines, "\n")
  local fits = #text >= #hunk.lead + #hunk.trail and vim.startswith(text, hunk.lead) and vim.endswith(text, hunk.trail)
  local range = { first, fits and #hunk.lead or 0, first + #lines - 1, #lines[#lines] - (fits and #hunk.trail or 0) }
  return { buf = hunk.buf, kind = "char", ranges = { range } }
end

--- Makes the change, and shows it against the text from before the first of its instructions.
---@param selection? agent.Selection
---@param reply string
---@param instruction? string
---@return string? obstacle Why nothing was changed
local function apply(selection, reply, instruction)
  local lines = vim.split(reply, "\n", { plain = true })
  if not selection then
    return "the text was changed meanwhile"
  elseif not vim.bo[selection.buf].modifiable then
    return "the buffer is not 'modifiable'"
  elseif selection.kind == "block" and #lines ~= #selection.ranges then
    return ("the block has %d lines, not %d"):format(#selection.ranges, #lines)
  elseif reply == selections.text(selection) then
    return notify.aside("the model left it as it was")
  end
  local buf, head, tail = selection.buf, selection.ranges[1], selection.ranges[#selection.ranges]
  local hunk, first, stop, count = hunk_around(selection), head[1], tail[3] + 1, api.nvim_buf_line_count(buf)
  if hunk then
    first, stop = hunks.rows(hunk)
  else
    local old, is_block = api.nvim_buf_get_lines(buf, first, stop, true), selection.kind == "block"
    local lead, trail = is_block and "" or old[1]:sub(1, head[2]), is_block and "" or old[#old]:sub(tail[4] + 1)
    hunk = { old = old, actions = actions, instructions = {}, lead = lead, trail = trail }
  end
  patch.as_undo_step(buf, function()
    for i, range in ipairs(selection.ranges) do
      local new = lines
      if selection.kind == "block" then
        new = { lines[i] ~= "" and (" "):rep(range.pad) .. lines[i] or "" }
      end
      api.nvim_buf_set_text(buf, range[1], range[2], range[3], range[4], new)
    end
  end)
  hunk.instructions[#hunk.instructions + 1] = instruction ~= "" and instruction or nil
  hunks.show(hunk, buf, first, stop + api.nvim_buf_line_count(buf) - count)
  hunks.hint("rewritten", "follow up")
end

function actions.reject(hunk)
  local buf, first, stop = assert(hunk.buf), hunks.rows(hunk)
  hunks.hide(hunk)
  patch.as_undo_step(buf, function()
    patch.lines(buf, first, api.nvim_buf_get_lines(buf, first, stop, true), hunk.old)
  end)
end

function actions.comment(hunk)
  vim.ui.input({ prompt = "Follow up: " }, function(instruction)
    if instruction and hunk.buf then
      M.replace(selection_of(hunk), instruction)
    end
  end)
end

---@param number integer
---@return agent.Selection?
local function finish(number)
  local rewrite = running[number]
  running[number] = nil
  if api.nvim_buf_is_valid(rewrite.selection.buf) then
    update_stop_key(rewrite.selection.buf)
  end
  return release(rewrite)
end

---@param number integer
---@param text string
---@return integer buf
local function keep_reply(number, text)
  local buf = panel.get("reply", number)
  api.nvim_buf_set_lines(buf, 0, -1, true, vim.split(text, "\n", { plain = true }))
  vim.bo[buf].filetype = "agent-reply"
  return buf
end

--- Shows what the model said in place of a rewrite, below the window and without taking the cursor.
---@param buf integer The remark's
---@param rewrite agent.Rewrite
---@param use fun(selection: agent.Selection?)
local function show_remark(buf, rewrite, use)
  local height = math.min(api.nvim_buf_line_count(buf) + 3, REMARK_HEIGHT)
  local opened, win = pcall(api.nvim_open_win, buf, false, { split = "below", win = 0, height = height })
  if not opened then
    return notify.aside(("not rewritten; the reply is in buffer %d"):format(buf))
  end
  vim.wo[win][0].winbar, vim.wo[win][0].wrap = " Not rewritten · <CR> put it in anyway · q close", true
  vim.bo[buf].bufhidden, vim.bo[buf].syntax, remark = "wipe", "markdown", buf
  panel.read_only(buf)
  vim.keymap.set("n", "<CR>", function()
    vim.cmd.close()
    local readable, now = pcall(selections.text, rewrite.selection)
    use(readable and now == rewrite.original and rewrite.selection or nil)
  end, { buffer = buf, desc = "Put it in anyway" })
end

---@param number integer
---@param instruction string
---@param err string?
---@param result { status: string, text: string?, remark: string?, error: string? }
local function on_reply(number, instruction, err, result)
  local rewrite = running[number]
  if not rewrite then
    return -- cancelled
  end
  local selection = finish(number)
  if err or result.status ~= "completed" or not result.text then
    return notify.warn("not rewritten: " .. (err or result.error or result.status))
  end
  pcall(api.nvim_buf_delete, remark or -1, { force = true }) -- unless the user has closed it
  local function use(place)
    local obstacle = apply(place, result.text, instruction)
    if obstacle then
      local kept = keep_reply(number, result.text)
      vim.bo[kept].buflisted = true
      notify.aside(("%s; the reply is in buffer %d"):format(obstacle, kept), vim.log.levels.WARN)
    end
  end
  if result.remark then
    rewrite.selection = selection or rewrite.selection
    return show_remark(keep_reply(number, result.remark), rewrite, use)
  end
  use(selection)
end

---@param selection agent.Selection
---@return string before, string after
local function surroundings(selection)
  local buf, first, last = selection.buf, selection.ranges[1], selection.ranges[#selection.ranges]
  local bottom = math.min(last[3] + CONTEXT_LINES, api.nvim_buf_line_count(buf) - 1)
  local before = api.nvim_buf_get_text(buf, math.max(first[1] - CONTEXT_LINES, 0), 0, first[1], first[2], {})
  return table.concat(before, "\n"), table.concat(api.nvim_buf_get_text(buf, last[3], last[4], bottom, -1, {}), "\n")
end

--- A mere position stands for the rewrite that is shown there, or else for the lines of a diagnostic.
---@param selection agent.Selection
---@param instruction string
function M.replace(selection, instruction)
  local buf, earlier = selection.buf, hunk_around(selection)
  if selection.kind == "point" then
    selection = earlier and selection_of(earlier) or selections.of_diagnostics() or selection
  end
  if not vim.bo[buf].modifiable then
    return notify.warn("the buffer is not 'modifiable'")
  end
  last_number = last_number - 1
  local number, before, after = last_number, surroundings(selection)
  running[number] = track(selection)
  update_stop_key(buf)
  backend.request("eval/replace", {
    session = number,
    cwd = sessions.directory(),
    path = api.nvim_buf_get_name(buf),
    filetype = vim.bo[buf].filetype,
    instruction = instruction,
    before = before,
    selection = running[number].original,
    after = after,
    line = selection.ranges[1][1] + 1,
    diagnostics = selections.diagnostics(selection),
    earlier = earlier and { lines = table.concat(earlier.old, "\n"), instructions = earlier.instructions },
  }, function(err, result)
    on_reply(number, instruction, err, result)
  end)
end

--- Puts code that a model has already written in place of a selection, as a rewrite.
---@param selection agent.Selection
---@param code string
---@param on_put fun(text: string)
function M.put(selection, code, on_put)
  local rewrite = track(selection)
  local params = { answer = code, before = (surroundings(selection)), selection = rewrite.original }
  backend.request("eval/fit", params, function(err, text)
    local moved = release(rewrite)
    local obstacle = err or apply(moved, text)
    if obstacle then
      return notify.warn(obstacle)
    end
    on_put(text)
  end)
end

---@param buf integer
---@return boolean any
function M.cancel(buf)
  local numbers = running_in(buf)
  for _, number in ipairs(numbers) do
    backend.notify("turn/stop", { session = number })
    finish(number)
  end
  return #numbers > 0
end

---@type string? What `.` repeats; nil from the operator's key until the user has answered
local last_instruction

--- The 'operatorfunc'.
---@param kind "char"|"line"|"block"
function M.on_motion(kind)
  local selection = selections.of_operator(kind)
  if last_instruction then
    return M.replace(selection, last_instruction)
  end
  local rewrite = track(selection)
  vim.ui.input({ prompt = "Rewrite: " }, function(instruction)
    local moved = release(rewrite)
    if instruction and moved then
      last_instruction = instruction
      M.replace(moved, instruction)
    end
  end)
end

---@return string keys
function M.operator()
  last_instruction = nil
  vim.o.operatorfunc = "v:lua.require'agent.editor.eval'.on_motion"
  return "g@"
end

return M
