-- How a session buffer looks and is navigated. Everything here is worked out from the buffer's text.
local config = require("agent.config")
local folds = require("agent.view.folds")
local index = require("agent.document.index")
local interrupt = require("agent.util.interrupt")
local paint = require("agent.view.paint")
local sessions = require("agent.session")

local M = {}

local FOLDTEXT = "v:lua.require'agent.view.summary'.foldtext()"
local HUGE_LINE_BYTES = 100000

---@class agent.View
---@field builtin boolean whether we render the Markdown
---@field edited? agent.Span rows whose folds and marks have yet to catch up
---@field reshaped? boolean whether that edit can have changed how distant rows look
---@field typed? boolean whether it was more than a stream, whose next fence, marker or end redraws the rows above
---@field known integer the serial of the last entry from before that edit
---@field revision integer counts the edits that moved a fold
---@field folded table<integer, integer> the revision that each window's folds are for

---@type table<integer, agent.View>
local views = {}

---Neovim lays out a line eight times slower with 'linebreak' or 'breakindent', which tells on a huge one.
---@param win integer
local function fit_to_lines(win)
  local options = vim.wo[win][0]
  if options.linebreak and index.of(vim.api.nvim_win_get_buf(win)).longest > HUGE_LINE_BYTES then
    options.linebreak, options.breakindent = false, false
  end
end

---Folds cannot be remade without disturbing a selection, a pending operator or a command line.
local function can_refold()
  local mode = vim.api.nvim_get_mode().mode
  return mode:find("^[niRt]") and not mode:find("^no")
end

local function catch_up(buf)
  local view = views[buf]
  if not view or not view.edited then
    return
  elseif not can_refold() then
    local again = vim.schedule_wrap(function()
      catch_up(buf)
    end)
    return vim.api.nvim_create_autocmd("ModeChanged", { once = true, callback = again })
  end
  local last = math.min(view.edited.last, vim.api.nvim_buf_line_count(buf) - 1)
  local edited = { first = math.min(view.edited.first, last), last = last }
  local reshaped, repaint = view.reshaped, view.reshaped and paint.update or view.typed and paint.update_text
  view.edited, view.reshaped, view.typed, view.revision = nil, nil, nil, view.revision + 1
  if repaint then
    repaint(buf, edited)
  end
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    fit_to_lines(win)
    interrupt.retry(folds.update, win, edited, view.known, reshaped)
    view.folded[win] = view.revision
  end
  view.known = index.last_serial()
end

---@param change agent.Change
local function on_change(buf, change)
  local view = views[buf]
  local depends = view and not change.has_entries and folds.depend_on_text(buf, change.first)
  if not view or not change.has_entries and not depends and change.stop == change.old_stop then
    return
  end
  local session = sessions.get(buf)
  view.typed = view.typed or not (session and session.job and session.writing)
  view.reshaped = view.reshaped or change.has_entries or depends and view.typed
  local edited = view.edited
  view.edited = { first = math.max(change.first - 1, 0), last = change.stop }
  if edited then
    view.edited.first = math.min(edited.first, view.edited.first)
    view.edited.last = math.max(edited.last + change.stop - change.old_stop, change.stop)
  else
    vim.schedule_wrap(catch_up)(buf)
  end
end

---Gives the current window its options, as by |:setlocal|. All but 'foldmethod' are set once, and are then the user's.
---Neovim gives a window back the folds that it last had for a buffer, but does not move them while it is hidden.
---@param view agent.View
---@return boolean is_new
local function show(view)
  local win, options = vim.api.nvim_get_current_win(), vim.wo[0][0]
  local is_new = options.foldtext ~= FOLDTEXT and not options.winhighlight:find("Folded:AgentFold")
  if is_new then
    options.foldtext, options.foldenable, options.foldlevel, options.foldminlines = FOLDTEXT, true, 0, 0
    options.fillchars = (vim.o.fillchars .. ",fold: "):gsub("^,", "")
    options.winhighlight = (options.winhighlight .. ",Folded:AgentFold"):gsub("^,", "")
    -- Not 'smoothscroll': with it, a line that wraps as it is typed at the bottom of the window runs out of sight.
    options.wrap, options.linebreak, options.breakindent = true, true, true
    if view.builtin then
      options.conceallevel, options.concealcursor = 2, ""
    end
  end
  fit_to_lines(win)
  if options.foldmethod ~= "manual" and not options.diff then
    options.foldmethod, view.folded[win] = "manual", nil
  end
  if is_new or view.folded[win] ~= view.revision then
    folds.reset(win)
    view.folded[win] = view.revision
  end
  return is_new
end

---Adds the source to whichever completion plugin is loaded.
local function offer_completion(buf)
  for module, adapter in pairs({ ["blink.cmp"] = "agent.view.complete.blink", cmp = "agent.view.complete.cmp" }) do
    if package.loaded[module] and vim.api.nvim_get_current_buf() == buf then
      require(adapter).enable()
    end
  end
end

local function listen(buf)
  local group = vim.api.nvim_create_augroup("agent.view", { clear = false })
  vim.api.nvim_clear_autocmds({ group = group, buffer = buf })
  local function on(event, callback)
    vim.api.nvim_create_autocmd(event, { group = group, buffer = buf, nested = true, callback = callback })
  end
  on("BufWinEnter", function()
    if views[buf] and show(views[buf]) then
      vim.cmd("doautocmd <nomodeline> FileType agent") -- it was loaded out of sight, where window options are lost
    end
  end)
  on("BufUnload", function()
    views[buf] = nil
    paint.detach(buf)
  end)
  on("InsertEnter", function()
    vim.schedule_wrap(offer_completion)(buf) -- a plugin manager may load one on this same event
    return true
  end)
  index.watch(buf, on_change)
end

---Safe to repeat.
---@param buf integer
function M.attach(buf)
  local builtin = config.options.renderer == "builtin"
  if not builtin then
    vim.bo[buf].filetype = "markdown"
    vim.schedule(function() -- Neovim goes on with the FileType event of `agent`, and sets that syntax
      if vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].syntax == "agent" then
        vim.bo[buf].syntax = "markdown"
      end
    end)
  end
  vim.bo[buf].omnifunc = "v:lua.require'agent.view.complete'.omnifunc"
  if views[buf] then
    return
  end
  listen(buf)
  views[buf] = { builtin = builtin, known = index.last_serial(), revision = 0, folded = {} }
  paint.attach(buf, builtin)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_call(win, function()
      show(views[buf])
    end)
  end
end

for _, event in ipairs({ "ended", "elsewhere" }) do
  sessions.on(event, function(session)
    require("agent.view.usage").expire()
    paint.redraw(session.buf)
  end)
end

sessions.on("check", function(_, check)
  require("agent.view.places").list_failures(check)
end)

sessions.on("marked", function(session, marks)
  if marks[1] or package.loaded["agent.view.marks"] then
    require("agent.view.marks").set(session.buf, marks)
    paint.redraw(session.buf)
  end
end)

sessions.on("uncached", function(session, row)
  require("agent.view.cached").mark(session.buf, row)
end)

return M
