-- Brings things from the editor into a session's draft.
local backend = require("agent.backend")
local document = require("agent.document")
local notify = require("agent.util.notify")
local pickers = require("agent.ui.pickers")
local selections = require("agent.editor.selection")
local sessions = require("agent.session")
local source = require("agent.util.source")
local turn = require("agent.session.turn")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

--- Keys wait this long for text to reach the draft, so that a quick question is not sent without it.
local QUOTE_WAIT_MS = 1000

--- A selection with its file, lines and diagnostics, as `draft/quote` takes it.
---@param selection agent.Selection
---@return table
local function describe(selection)
  local first, last = selection.ranges[1][1], selection.ranges[#selection.ranges][3]
  local diagnostics = selections.diagnostics(selection)
  return {
    path = api.nvim_buf_get_name(selection.buf),
    lines = ("%d-%d"):format(first + 1, last + 1),
    text = selections.text(selection),
    diagnostics = diagnostics[1] and diagnostics,
  }
end

--- Adds a snapshot of a selection, some text, or both to the draft, as the backend writes them.
---@param session agent.Session
---@param what { selection?: table, text?: string }
---@param on_added? fun(session: agent.Session)
local function add(session, what, on_added)
  local answered = false
  backend.request("draft/quote", vim.tbl_extend("error", what, { cwd = sessions.cwd(session) }), function(err, quoted)
    answered = true
    if sessions.is_open(session) then
      document.add_to_draft(session.buf, quoted or what.text or "") -- what was typed is kept even with no backend
      window.show(session.buf)
      document.go_to_end(session.buf)
      if err then
        notify.warn(err)
      elseif on_added then
        on_added(session)
      end
    end
  end)
  vim.wait(QUOTE_WAIT_MS, function()
    return answered
  end, 2)
end

--- Sends `instruction`, unless it is empty: in a new session or, about a selection, in one that is in sight.
---@param selection? agent.Selection
---@param instruction string
---@param mods string With any, it is a new session
function M.ask(selection, instruction, mods)
  local what = { selection = selection and describe(selection), text = instruction }
  local visible = selection
    and mods == ""
    and vim.iter({ sessions.current(), unpack(sessions.all()) }):find(sessions.is_visible)
  add(visible or window.new_session(mods), what, instruction ~= "" and turn.send or function(session)
    if not visible then
      vim.bo[session.buf].modified = false -- it is not used until the user adds to it
    end
  end)
end

---@param text? string
function M.text(text)
  local line = vim.fn.line(".")
  local selection = not text and describe(selections.visual() or selections.lines(line, line)) or nil
  add(sessions.current() or window.new_session(), { selection = selection, text = text })
end

--- Remembers the cursor, since a picker may move it or end Insert mode.
---@return fun(text: string, own_line: boolean?, snippet: string?) type Puts text there, and goes on in Insert mode after it
local function hold_cursor()
  local win, buf = api.nvim_get_current_win(), api.nvim_get_current_buf()
  local namespace, cursor = api.nvim_create_namespace("agent.insert"), api.nvim_win_get_cursor(0)
  local col = api.nvim_get_mode().mode:find("^i") and cursor[2] or #api.nvim_get_current_line()
  local mark = api.nvim_buf_set_extmark(buf, namespace, cursor[1] - 1, col, { id = 1 })
  return vim.schedule_wrap(function(text, own_line, snippet)
    if not api.nvim_win_is_valid(win) or api.nvim_win_get_buf(win) ~= buf then
      return
    end
    local row, at = unpack(api.nvim_buf_get_extmark_by_id(buf, namespace, mark, {}))
    local before = api.nvim_buf_get_text(buf, row, 0, row, at, {})[1]
    local lines = own_line and before ~= "" and { "", text } or { (before:find("%S$") and " " or "") .. text }
    api.nvim_buf_set_text(buf, row, at, row, at, lines)
    row, at = unpack(api.nvim_buf_get_extmark_by_id(buf, namespace, mark, {}))
    api.nvim_set_current_win(win)
    api.nvim_win_set_cursor(win, { row + 1, at })
    if snippet then
      return vim.snippet.expand(snippet)
    end
    vim.cmd.startinsert({ bang = at == #api.nvim_get_current_line() })
  end)
end

---@param session agent.Session
---@param path string
---@return string
local function reference(session, path)
  path = (vim.fs.relpath(sessions.cwd(session), path) or path) .. (vim.fn.isdirectory(path) == 1 and "/" or "")
  return "@" .. path:gsub("[%s\\'\"]", "\\%0")
end

--- In a file explorer whose buffers are named `scheme:///folder`, as oil's are, the entry under the cursor.
---@return string?
local function current_path()
  local name = api.nvim_buf_get_name(0)
  local folder = name:match("^%a[%w+.-]*://(/.*)") or vim.fn.isdirectory(name) == 1 and name
  if not folder or vim.fn.isdirectory(folder) == 0 then
    return name ~= "" and source.is_source(0) and name or nil
  end
  local line = api.nvim_get_current_line():gsub("[/*@]$", "")
  for at in line:gmatch("()%S+") do -- columns may precede the name
    local start = assert(tonumber(at))
    if line:sub(start, start) ~= "/" and vim.uv.fs_stat(vim.fs.joinpath(folder, line:sub(start))) then
      return vim.fs.joinpath(folder, line:sub(start))
    end
  end
  return folder
end

---@param path? string
function M.file(path)
  local here = sessions.get(vim.b.agent_session or 0)
  if here and not path then
    local type_text = hold_cursor()
    return backend.ask("files/list", { cwd = sessions.cwd(here) }, function(files)
      pickers.pick("files", files, tostring, function(picked)
        type_text(reference(here, vim.fs.joinpath(here.cwd, picked)) .. " ")
      end)
    end)
  end
  path = path or current_path()
  if not path then
    return notify.warn("this buffer has no file")
  end
  path = vim.fs.abspath(path)
  local session = sessions.current() or window.new_session()
  add(session, { text = reference(session, path) })
end

---@param session agent.Session
function M.template(session)
  local type_text = hold_cursor()
  backend.ask("templates/list", { cwd = sessions.cwd(session) }, function(templates)
    pickers.pick("templates or skills", templates, function(template)
      return ("/%s %s  %s"):format(template.name, template.hint or "", template.description or "")
    end, function(template)
      type_text(template.snippet and "" or ("/%s "):format(template.name), true, template.snippet)
    end)
  end)
end

return M
