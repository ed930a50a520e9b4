-- Finds the saved sessions: the latest, one that the user picks, or those that hold some text.
local backend = require("agent.backend")
local file = require("agent.util.file")
local notify = require("agent.util.notify")
local sessions = require("agent.session")
local text = require("agent.util.text")
local window = require("agent.ui.window")

local api = vim.api

local M = {}

--- Neovim makes a buffer for each file of a quickfix list, so a long one is filled between keys.
local HITS_PER_TICK = 50
local LABELS_PER_TICK = 500
local PREVIEW_BYTES = 64000

---@param folder string
---@return string
local function project_of(folder)
  return vim.fs.root(folder, ".git") or folder
end

--- Hides this project's sessions in this tab page, or else shows its latest.
function M.toggle()
  local cwd = sessions.directory()
  local own = vim.tbl_filter(function(session)
    return session.buf == api.nvim_get_current_buf() or project_of(session.cwd) == project_of(cwd)
  end, sessions.all())
  local shown = vim.tbl_filter(sessions.is_visible, own)
  for _, session in ipairs(shown) do
    for _, win in ipairs(api.nvim_tabpage_list_wins(0)) do
      if vim.fn.winbufnr(win) == session.buf and not pcall(api.nvim_win_hide, win) then
        window.vacate(win)
      end
    end
  end
  if shown[1] then
    return
  elseif own[1] then
    return window.show((vim.list_contains(own, sessions.current()) and sessions.current() or own[#own]).buf)
  end
  backend.ask("sessions/list", { cwd = cwd, limit = 1 }, function(latest)
    if latest[1] then
      window.edit(latest[1].path)
    else
      window.new_session()
    end
  end)
end

--- Gives `on_slice` the list a few items at a time, with keys in between, and says which slice is the last.
---@param list table[]
---@param size integer
---@param on_slice fun(items: table[], is_last: boolean)
---@param from? integer
local function in_slices(list, size, on_slice, from)
  from = from or 1
  on_slice(vim.list_slice(list, from, from + size - 1), not list[from + size])
  if list[from + size] then
    vim.defer_fn(function()
      in_slices(list, size, on_slice, from + size)
    end, 1)
  end
end

---@param saved table
---@param all? boolean
---@return string
local function label(saved, all)
  local parts = { ("%4s ago"):format(text.duration(os.time() - saved.modified)), saved.title or saved.id }
  parts[#parts + 1] = saved.parent and ("(fork of %s)"):format(saved.parent.title or saved.parent.id)
  parts[#parts + 1] = all and saved.root and vim.fn.fnamemodify(saved.root, ":~") or nil
  parts[#parts + 1] = saved.git_branch and ("[%s]"):format(saved.git_branch)
  parts[#parts + 1] = text.size(saved.bytes)
  parts[#parts + 1] = saved.preview and "· " .. saved.preview
  return text.one_line(table.concat(parts, "  "))
end

--- The end of a session, in a buffer that lasts while it is shown, and the place of the last prompt in that.
---@param saved table
---@return { buf: integer, pos: [integer, integer] }
local function preview(saved)
  local handle, tail = io.open(saved.path, "rb"), "The file is gone."
  if handle then
    local is_cut = handle:seek("set", math.max(handle:seek("end") - PREVIEW_BYTES, 0)) > 0
    tail = handle:read("*a"):gsub("^" .. file.BOM, ""):gsub("\r\n", "\n"):gsub("\n# @user%s*$", "")
    handle:close()
    if is_cut then -- perhaps inside a region
      tail = tail:match("\n(# @user\n.*)") or ("# @assistant\n\n…" .. (tail:match("\n<!%-%- agent:.*") or tail))
    end
  end
  local buf, lines, prompt = api.nvim_create_buf(false, true), vim.split(tail, "\n", { plain = true }), 1
  for line, content in ipairs(lines) do
    prompt = content == "# @user" and line or prompt
  end
  api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  vim.bo[buf].bufhidden, vim.bo[buf].filetype = "wipe", "agent"
  return { buf = buf, pos = { prompt, 0 } }
end

--- snacks.nvim does not read `preview_item`.
local SNACKS = {
  layout = { preset = "vertical", layout = { width = 0.8 } },
  preview = function(context)
    local shown = preview(context.item.item)
    context.preview:set_buf(shown.buf)
    context.preview:minimal()
    api.nvim_win_call(context.win, function()
      vim.cmd(("doautocmd <nomodeline> BufWinEnter | normal! %dGzt"):format(shown.pos[1]))
    end)
  end,
}

---@param all? boolean Of every project
function M.pick(all)
  local options = { prompt = "Saved sessions", kind = "agent.saved_sessions", preview_item = preview, snacks = SNACKS }
  function options.format_item(saved)
    return saved.label
  end
  backend.ask("sessions/list", { cwd = sessions.directory(), all = all }, function(list)
    if not list[1] then
      return notify.info("there are no saved sessions")
    end
    in_slices(list, LABELS_PER_TICK, function(slice, is_last)
      for _, saved in ipairs(slice) do
        saved.label = label(saved, all)
      end
      if is_last then
        vim.ui.select(list, options, function(saved)
          if saved then
            window.edit(saved.path)
          end
        end)
      end
    end)
  end)
end

---@param pattern string
---@param all? boolean In every project
function M.search(pattern, all)
  backend.ask("sessions/search", { cwd = sessions.directory(), pattern = pattern, all = all }, function(result)
    if not result.hits[1] then
      return notify.info("no saved session matches " .. pattern)
    end
    vim.fn.setqflist({}, " ", { title = "Sessions: " .. pattern .. (result.cut and " (the newest matches)" or "") })
    local id = vim.fn.getqflist({ id = 0 }).id
    in_slices(result.hits, HITS_PER_TICK, function(hits)
      local items = vim.tbl_map(function(hit)
        local title = hit.title and text.fit(text.one_line(hit.title), 30)
        return { filename = hit.path, module = title, lnum = hit.line, col = hit.column, text = hit.text }
      end, hits)
      vim.fn.setqflist({}, "a", { id = id, items = items })
    end)
    vim.cmd("botright copen")
  end)
end

return M
