-- :AgentReview: the agent's hunks, in their buffers and in the quickfix list. The backend works them out; see
-- doc/protocol.md.
local backend = require("agent.backend")
local blame = require("agent.review.blame")
local diff = require("agent.ui.diff")
local document = require("agent.document")
local hunks = require("agent.ui.hunks")
local notify = require("agent.util.notify")
local remote = require("agent.session.remote")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local TITLE = "Agent review · d diff · a keep · r reject · c comment · p prompt"
local LIST_KEYS = { d = "diff", a = "keep", r = "reject", c = "comment", p = "prompt" }

local ACTIONS = { "next", "prev", "keep", "reject", "comment", "diff", "prompt" }

---@class agent.TurnHunk: agent.Hunk
---@field file string
---@field id string
---@field line integer Where it was when it was listed
---@field lines integer
---@field text string

--- There is one at a time.
---@class (exact) agent.Review
---@field session agent.Session
---@field turns string[] Newest first
---@field hunks agent.TurnHunk[] Those that are left, by file and line
---@field kept agent.TurnHunk[]
---@field list? integer The id of its quickfix list

---@type agent.Review?
local review

---@type table<string, fun(hunk: agent.TurnHunk)>
local actions = {}

local group = api.nvim_create_augroup("agent.review", {})

---@param buf integer
---@return string path As the backend spells it
local function file_of(buf)
  return vim.fn.resolve(api.nvim_buf_get_name(buf))
end

---@param hunk agent.TurnHunk
---@return integer
local function line_of(hunk)
  return hunk.buf and hunks.rows(hunk) + 1 or hunk.line
end

---@param hunk agent.TurnHunk
---@return table params
local function name(hunk)
  local about = assert(review)
  return { session = about.session.buf, turns = about.turns, file = hunk.file, id = hunk.id, line = line_of(hunk) }
end

---@param file string
---@return agent.TurnHunk?
local function first_of(file)
  return vim.iter(review and review.hunks or {}):find(function(hunk)
    return hunk.file == file
  end)
end

--- Shows the hunks of the buffers that are loaded.
local function show_hunks()
  local loaded = {}
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    loaded[file_of(info.bufnr)] = info.bufnr
  end
  for _, hunk in ipairs(review and review.hunks or {}) do
    if loaded[hunk.file] and not hunk.buf then
      hunks.show(hunk, loaded[hunk.file], hunk.line - 1, hunk.line - 1 + hunk.lines)
    end
  end
end

--- Fills the review's quickfix list, which is made if it has none.
---@param about agent.Review
local function fill_list(about)
  local items = vim.tbl_map(function(hunk)
    local line = line_of(hunk)
    local last = hunk.lines > 1 and line + hunk.lines - 1 or nil
    return { filename = hunk.file, lnum = line, end_lnum = last, text = hunk.text }
  end, about.hunks)
  local id, view = about.list, vim.fn.win_gettype() == "quickfix" and vim.fn.winsaveview()
  local index = id and math.min(vim.fn.getqflist({ id = id, idx = 0 }).idx, #items) or nil
  vim.fn.setqflist({}, id and "r" or " ", { id = id, idx = index, items = items, title = TITLE })
  about.list = id or vim.fn.getqflist({ id = 0 }).id
  if view then
    vim.fn.winrestview(view)
  end
end

--- Equal hunks share an id, so each that was kept stands for the nearest one.
---@param found agent.TurnHunk[]
---@param kept agent.TurnHunk[]
---@return agent.TurnHunk[]
local function without(found, kept)
  local by_id, gone = {}, {}
  for _, hunk in ipairs(found) do
    by_id[hunk.file .. hunk.id] = vim.list_extend(by_id[hunk.file .. hunk.id] or {}, { hunk })
  end
  for _, old in ipairs(kept) do
    local nearest
    for _, hunk in ipairs(by_id[old.file .. old.id] or {}) do
      if not gone[hunk] and (not nearest or math.abs(hunk.line - old.line) < math.abs(nearest.line - old.line)) then
        nearest = hunk
      end
    end
    gone[nearest or old], old.line = true, (nearest or old).line
  end
  return vim.tbl_filter(function(hunk)
    return not gone[hunk]
  end, found)
end

local refresh

--- Only while hunks are left, so that no other buffer pays for a review.
---@param about agent.Review
local function follow_files(about)
  api.nvim_clear_autocmds({ group = group })
  if not about.hunks[1] then
    return
  end
  api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufWritePost" }, {
    group = group,
    callback = function(event)
      if first_of(file_of(event.buf)) then
        show_hunks()
        refresh(about)
      end
    end,
  })
end

---@param about agent.Review
---@param left agent.TurnHunk[]
local function set_hunks(about, left)
  local old, stays = about.hunks, {}
  about.hunks = left
  show_hunks()
  for _, hunk in ipairs(left) do
    stays[hunk] = true
  end
  for _, hunk in ipairs(old) do
    if not stays[hunk] then
      hunks.hide(hunk)
    end
  end
  follow_files(about)
  if about.list then
    fill_list(about)
  end
end

--- Asks for the hunks anew: those of its turns, and of any since.
---@param about agent.Review
---@param on_done? fun()
---@param all? boolean
function refresh(about, on_done, all)
  remote.ask(about.session, "review/hunks", { since = about.turns[#about.turns], all = all }, function(result)
    if about ~= review then
      return
    end
    for _, hunk in ipairs(result.hunks) do
      hunk.actions = actions
    end
    about.turns = result.turns
    set_hunks(about, without(result.hunks, about.kept))
    if result.cut then
      notify.aside(("only the first %d hunks are listed"):format(#result.hunks))
    end
    if on_done then
      on_done()
    end
  end)
end

local function finish()
  if review then
    set_hunks(review, {})
  end
  review = nil
end

---@param session agent.Session
---@return agent.Review
local function begin(session)
  finish()
  review = { session = session, turns = {}, hunks = {}, kept = {} }
  return review
end

--- The hunk after the cursor, or before it, in this file or the next; it wraps around.
---@param all agent.TurnHunk[]
---@param step 1|-1
---@param here boolean One that starts at the cursor counts
---@return integer index
local function find(all, step, here)
  local file, line, last = file_of(0), vim.fn.line("."), vim.fn.line("$")
  local first = step == 1 and 1 or #all
  for i = first, #all + 1 - first, step do
    local ahead = all[i].file == file and (math.min(line_of(all[i]), last) - line) * step
    if ahead and (ahead > 0 or here and ahead == 0) or not ahead and (all[i].file > file) == (step == 1) then
      return i
    end
  end
  return first
end

---@param step 1|-1
---@param here? boolean
local function jump(step, here)
  local all = review and review.hunks or {}
  if not all[1] then
    return notify.aside("no hunks are left to review")
  elseif vim.bo.buftype ~= "" or sessions.get(0) then
    vim.cmd.wincmd("p")
  end
  local index = find(all, step, here or false)
  local hunk = all[index]
  vim.cmd("normal! m'")
  if hunk.file ~= file_of(0) then
    vim.cmd("hide edit " .. vim.fn.fnameescape(vim.fn.fnamemodify(hunk.file, ":.")))
  end
  vim.fn.cursor(line_of(hunk), 1)
  vim.cmd("normal! ^zvzz")
  hunks.hint(("%d of %d"):format(index, #all), "comment")
end

--- After a hunk is settled in its file, the next one comes.
---@param buf integer Where the user was
local function move_on(buf)
  if buf == api.nvim_get_current_buf() and vim.bo.buftype == "" and not vim.wo.diff and vim.fn.mode() == "n" then
    jump(1, true)
  end
end

---@param text string Document text
local function add_to_draft(text)
  if review then
    document.add_to_draft(review.session.buf, text)
    sessions.changed(review.session)
  end
end

function actions.keep(hunk)
  local about = assert(review)
  hunk.line = line_of(hunk)
  table.insert(about.kept, hunk)
  local others = vim.tbl_filter(function(other)
    return other ~= hunk
  end, about.hunks)
  set_hunks(about, others)
  move_on(api.nvim_get_current_buf())
end

function actions.reject(hunk)
  local about, buf = assert(review), api.nvim_get_current_buf()
  backend.ask("review/reject", name(hunk), function(result)
    add_to_draft("I rejected and undid this change to " .. result.quote)
    notify.aside("rejected; :AgentRewind! brings it back")
    refresh(about, function()
      move_on(api.nvim_buf_is_loaded(buf) and buf or api.nvim_get_current_buf())
    end)
  end)
end

function actions.comment(hunk)
  local params = name(hunk)
  vim.ui.input({ prompt = "Comment: " }, function(comment)
    if comment and vim.trim(comment) ~= "" then
      backend.ask("review/show", params, function(result)
        backend.ask("draft/quote", { text = comment }, function(quoted)
          add_to_draft(("About this change to %s\n%s"):format(result.quote, quoted))
          notify.aside("the comment is in the draft")
        end)
      end)
    end
  end)
end

---@param file string
---@param on_text fun(text: string?)
local function old_text_of(file, on_text)
  local hunk = first_of(file)
  if not hunk then
    return on_text(nil)
  end
  backend.ask("review/show", name(hunk), function(result)
    on_text(result.before)
  end)
end

function actions.diff(hunk)
  backend.ask("review/show", name(hunk), function(result)
    if not result.before then
      return notify.info("that file is not text")
    end
    diff.of_file(hunk.file, result.before, result.line, old_text_of)
  end)
end

--- Removed lines have no author, so for those it is the last turn.
function actions.prompt(hunk)
  local latest = { turn = assert(review).turns[1] }
  if hunk.lines == 0 then
    return blame.go_to(latest)
  end
  blame.find(vim.fn.bufadd(hunk.file), line_of(hunk), function(author)
    blame.go_to({ turn = (author or latest).turn, session = (author or latest).session })
  end)
end

---@return boolean
local function is_listed()
  return review ~= nil and vim.fn.getqflist({ id = 0 }).id == review.list
end

--- The quickfix window serves every list, so it has our keys only while it shows ours.
local function map_list_keys()
  for lhs, action in pairs(vim.fn.win_gettype() == "quickfix" and LIST_KEYS or {}) do
    local rhs = ("<Cmd>AgentReview %s<CR>"):format(action)
    if is_listed() then
      vim.keymap.set("n", lhs, rhs, { buffer = true, nowait = true, desc = "Agent hunk: " .. action })
    elseif vim.fn.maparg(lhs, "n") == rhs then
      vim.keymap.del("n", lhs, { buffer = true })
    end
  end
end

api.nvim_create_autocmd({ "BufEnter", "BufWinEnter" }, {
  group = api.nvim_create_augroup("agent.review.list", {}),
  callback = map_list_keys,
})

--- Begins a review if there is none, and takes in later turns if it is through.
---@param step 1|-1
local function move(step)
  if review and review.hunks[1] then
    return jump(step)
  end
  sessions.with_current(function(session)
    refresh(review and review.session == session and review or begin(session), function()
      jump(step, true)
    end)
  end)
end

local function keep_all()
  if review then
    vim.list_extend(review.kept, review.hunks)
    set_hunks(review, {})
  end
  vim.iter(hunks.of(api.nvim_get_current_buf())):each(hunks.hide)
end

---@param action string
---@param all? boolean For `keep`: every hunk
function M.act(action, all)
  if not vim.list_contains(ACTIONS, action) then
    return notify.warn((":AgentReview takes %s, not %q"):format(table.concat(ACTIONS, ", "), action))
  elseif action == "next" or action == "prev" then
    return move(action == "next" and 1 or -1)
  elseif action == "keep" and all then
    return keep_all()
  end
  local in_list = vim.fn.win_gettype() == "quickfix" and is_listed()
  local hunk = in_list and assert(review).hunks[vim.fn.line(".")] or hunks.at_cursor()
  if hunk and hunk.actions[action] then
    hunk.actions[action](hunk)
  else
    notify.info(hunk and "that is not for a rewrite" or "there is no hunk in sight: run :AgentReview first")
  end
end

---@param session agent.Session
---@param all boolean Of every turn, not just the last that changed files
function M.open(session, all)
  local about = begin(session)
  refresh(about, function()
    if not about.hunks[1] then
      return notify.info("there are no changes to review")
    end
    fill_list(about)
    vim.cmd("botright copen")
    map_list_keys()
  end, all)
end

sessions.on("ended", function(session)
  if review and review.session == session and review.hunks[1] and sessions.is_open(session) then
    refresh(review)
  end
end)

sessions.on("closed", function(session)
  if review and review.session == session then
    finish()
  end
end)

return M
