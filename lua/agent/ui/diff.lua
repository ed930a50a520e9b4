-- Two versions of a file in Neovim's diff mode, in a tab page of their own.
local approvals = require("agent.session.approval")
local choices = require("agent.ui.choices")
local keys = require("agent.keys")
local notify = require("agent.util.notify")
local panel = require("agent.util.panel")
local sessions = require("agent.session")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

---@type table<agent.Approval, fun()>
local closers = {}

sessions.on("settled", function(_, approval)
  local close = closers[approval] or function() end
  closers[approval] = nil
  close()
end)

---@param content string
---@return string[]
local function lines_of(content)
  return vim.split(content:gsub("\r\n", "\n"):gsub("\n$", ""), "\n", { plain = true })
end

---@param content string
---@param filetype? string
---@return integer buf One that goes with its window
local function scratch(content, filetype)
  local buf = api.nvim_create_buf(false, true)
  vim.bo[buf].bufhidden, vim.bo[buf].modeline = "wipe", false
  panel.read_only(buf)
  panel.fill(buf, lines_of(content))
  vim.bo[buf].filetype = filetype or ""
  return buf
end

--- Shows `buf` in a new tab page.
---@param buf integer
---@return fun() close Goes back to where the user was
function M.open_tab(buf)
  local origin = api.nvim_get_current_win()
  vim.cmd("tab sbuffer " .. buf)
  local tab = api.nvim_get_current_tabpage()
  return function()
    if api.nvim_tabpage_is_valid(tab) and #api.nvim_list_tabpages() > 1 then
      local was_current = tab == api.nvim_get_current_tabpage()
      vim.fn.win_execute(api.nvim_tabpage_get_win(tab), "diffoff!")
      vim.cmd("hide tabclose " .. api.nvim_tabpage_get_number(tab))
      if was_current then
        vim.fn.win_gotoid(origin)
      end
    end
  end
end

--- Adds `buf` on the right of the current window, and goes to the first difference between the two.
---@param buf integer
local function compare_with(buf)
  vim.cmd.diffthis()
  vim.cmd("belowright vertical sbuffer " .. buf)
  vim.cmd.diffthis()
  vim.cmd("silent! normal! gg" .. (vim.fn.diff_hlID(1, 1) == 0 and "]c" or ""))
end

---@param left integer The window of the old text
---@param right integer
---@param before fun(path: string, on_text: fun(text: string?))
local function follow_file(left, right, before)
  local old = api.nvim_win_get_buf(left)
  api.nvim_create_autocmd("BufWinEnter", {
    callback = function(event)
      if not api.nvim_win_is_valid(left) or api.nvim_get_current_win() ~= right then
        return not api.nvim_win_is_valid(left)
      end
      before(vim.fn.resolve(api.nvim_buf_get_name(event.buf)), function(text)
        if api.nvim_win_is_valid(left) and vim.fn.winbufnr(right) == event.buf then
          vim.fn.win_execute(left, "diffoff!")
          panel.fill(old, text and lines_of(text) or api.nvim_buf_get_lines(event.buf, 0, -1, true))
          vim.bo[old].filetype = vim.bo[event.buf].filetype
          vim.fn.win_execute(left, "diffthis")
          vim.fn.win_execute(right, "diffthis")
        end
      end)
    end,
  })
end

--- The file itself is on the right, so that `do` and any other edit work as usual. When another file comes
--- into that window, as with `]q`, the left one follows.
---@param path string
---@param before string
---@param line integer
---@param old_text_of? fun(path: string, on_text: fun(text: string?))
function M.of_file(path, before, line, old_text_of)
  local old = scratch(before, vim.filetype.match({ filename = path }))
  local close = M.open_tab(old)
  vim.keymap.set("n", "q", close, { buffer = old, nowait = true, desc = "Close the diff" })
  api.nvim_create_autocmd("BufWinLeave", { buffer = old, once = true, callback = vim.schedule_wrap(close) })
  window.set_label("Before · :tabclose to go back")
  local left = api.nvim_get_current_win()
  compare_with(vim.fn.bufadd(path))
  vim.bo.buflisted = true
  vim.fn.cursor(line, 1)
  vim.cmd("normal! zvzz")
  if old_text_of then
    follow_file(left, api.nvim_get_current_win(), old_text_of)
  end
end

--- Shows pairs of texts, one pair at a time. A side without a text is a file that does not exist.
---@param pages { path: string, old?: string, new?: string, filetype?: string }[]
---@param old_label string
---@param new_label string
function M.of_pages(pages, old_label, new_label)
  local close = M.open_tab(scratch(""))
  local function show(index)
    local page = pages[index]
    local filetype = page.filetype or vim.filetype.match({ filename = page.path })
    local old, new = scratch(page.old or "", filetype), scratch(page.new or "", filetype)
    vim.cmd("diffoff! | silent only")
    api.nvim_win_set_buf(0, old)
    window.set_label(("%d/%d %s · %s"):format(index, #pages, page.path, page.old and old_label or "only on the right"))
    compare_with(new)
    window.set_label(("<Tab> next · q close · %s"):format(page.new and new_label or "only on the left"))
    for _, buf in ipairs({ old, new }) do
      vim.keymap.set("n", "q", close, { buffer = buf, nowait = true, desc = "Close" })
      for key, step in pairs({ ["<Tab>"] = 1, ["<S-Tab>"] = -1 }) do
        vim.keymap.set("n", key, function()
          show((index - 1 + step) % #pages + 1)
        end, { buffer = buf, desc = step > 0 and "Next file" or "Previous file" })
      end
    end
  end
  show(1)
end

--- Lets the approval's keys answer it from `buf`.
---@param buf integer
---@param approval agent.Approval
---@param close fun()
local function map_answers(buf, approval, close)
  for _, action in ipairs({ "approve", "always", "deny", "explain" }) do
    keys.map(buf, action, function()
      approvals.answer_by_key(approval, action)
    end)
  end
  vim.keymap.set("n", "q", close, { buffer = buf, nowait = true, desc = "Close" })
end

--- What the user changes in `buf` goes with their consent, for as long as it is open.
---@param buf integer
---@param approval agent.Approval
---@param proposed string
local function let_amend(buf, approval, proposed)
  local original = api.nvim_buf_get_lines(buf, 0, -1, true)
  vim.bo[buf].modifiable, vim.bo[buf].undolevels = true, 1000
  function approval.amended()
    local lines = api.nvim_buf_is_loaded(buf) and api.nvim_buf_get_lines(buf, 0, -1, true) or original
    return not vim.deep_equal(lines, original) and table.concat(lines, "\n") .. proposed:match("\n?$") or nil
  end
end

---@param answers string
---@param approval agent.Approval
local function label(answers, approval)
  window.set_label(answers .. (approval.files and approval.files[1] and " · " .. choices.HINT or ""))
end

--- Shows all of what an approval would change, until it is answered.
---@param approval agent.Approval
---@return integer buf
function M.of_approval(approval)
  local proposal = approval.proposal
  local filetype = proposal and vim.filetype.match({ filename = approval.subject }) or nil
  local first = proposal and scratch(proposal.before, filetype)
    or scratch(("%s\n%s\n\n%s"):format(approval.reason, approval.subject, approval.diff or ""), "diff")
  local close = M.open_tab(first)
  closers[approval] = close
  map_answers(first, approval, close)
  if approval.files and approval.files[1] then
    choices.attach(first, approval, M.of_file)
  end
  if proposal then
    local radius = (approval.diff or ""):match("^Blast radius: [^\n]*")
    window.set_label(approval.subject .. (radius and " · " .. radius or ""))
    if radius then -- a narrow window cuts the end, not the name
      vim.wo[0][0].winbar = vim.wo.winbar .. "%<"
    end
    local second = scratch(proposal.after, filetype)
    compare_with(second)
    map_answers(second, approval, close)
    if approval.amendable then
      let_amend(second, approval, proposal.after)
    end
  end
  local answers = ("%s run · %s deny · q close"):format(keys.label("approve") or "-", keys.label("deny") or "-")
  label((approval.amendable and proposal and "edit to amend · " or "") .. answers, approval)
  return api.nvim_get_current_buf()
end

--- For what the user has asked for themselves: the view is the question, so to close it is to say no.
---@param approval agent.Approval
function M.confirm(approval)
  local buf = M.of_approval(approval)
  local function answer(decision)
    return function()
      return not approval.outcome and approvals.answer(approval, decision)
    end
  end
  label("<CR> go ahead · q cancel", approval)
  vim.keymap.set("n", "<CR>", answer("run"), { buffer = buf, desc = "Go ahead" })
  api.nvim_create_autocmd("BufWipeout", { buffer = buf, callback = vim.schedule_wrap(answer("deny")) })
end

--- Shows the approval that the session shows.
---@param session agent.Session
function M.of_first_approval(session)
  if session.approvals[1] then
    M.of_approval(session.approvals[1])
  else
    notify.info("nothing waits for approval here")
  end
end

return M
