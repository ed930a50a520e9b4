-- Where the user is in their own files, even while the cursor is in a session, and which files they have dropped.
local api = vim.api

local M = {}

local MAX_PASTE_BYTES = 4096

-- A terminal pastes the path of a file that is dropped on it, in pieces or at once.
local paste, pending = vim.paste, ""
---@diagnostic disable-next-line: duplicate-set-field
vim.paste = function(lines, phase)
  if vim.b.is_agent_session then
    pending = ((phase <= 1 and "" or pending) .. table.concat(lines, "\n")):sub(1, MAX_PASTE_BYTES)
    local is_path = pending:find("^['\"]?[/~][^\n]*\n?$") or pending:find("^file://[^\n]*\n?$")
    if is_path and (phase == -1 or phase == 3) then
      vim.b.agent_pastes = vim.list_extend(vim.b.agent_pastes or {}, { vim.trim(pending) })
    end
  end
  return paste(lines, phase)
end

--- A paste is consent to attach its file only for the message that it went into.
---@param buf integer
---@param unsent string All that is still to be sent
function M.forget_pastes(buf, unsent)
  vim.b[buf].agent_pastes = vim.tbl_filter(function(path)
    return unsent:find(path, 1, true) ~= nil
  end, vim.b[buf].agent_pastes or {})
end

---@param buf integer
---@return boolean
function M.is_source(buf)
  local name = api.nvim_buf_get_name(buf)
  return vim.bo[buf].buftype == "" and not vim.b[buf].is_agent_session and not name:find("^%a[%w+.-]*://")
end

--- Of the buffers that `wanted` accepts, the one that the user was last in: in a window, or else hidden.
---@param wanted fun(buf: integer): boolean
---@return integer? buf, integer? line
function M.latest(wanted)
  local windows = { api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")) }
  for _, win in ipairs(vim.list_extend(windows, api.nvim_tabpage_list_wins(0))) do
    if win ~= 0 and wanted(api.nvim_win_get_buf(win)) then
      return api.nvim_win_get_buf(win), api.nvim_win_get_cursor(win)[1]
    end
  end
  local found = { lastused = 0 }
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    local is_later = info.lastused > found.lastused or info.bufnr == vim.fn.bufnr("#")
    found = is_later and found.bufnr ~= vim.fn.bufnr("#") and wanted(info.bufnr) and info or found
  end
  return found.bufnr, found.lnum
end

--- The protocol's `editor`.
---@param session_buf integer
---@return table
function M.report(session_buf)
  local buf, line = M.latest(M.is_source)
  return { path = buf and api.nvim_buf_get_name(buf):match(".+"), line = line, pastes = vim.b[session_buf].agent_pastes }
end

--- A diagnostic without its file.
---@param found vim.Diagnostic
---@return string
function M.describe(found)
  local severity = vim.diagnostic.severity[found.severity]:lower()
  return ("%d:%d: %s: %s"):format(found.lnum + 1, found.col + 1, severity, found.message)
end

return M
