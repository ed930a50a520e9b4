-- What `@buffer`, `@diagnostics` and the like stand for. The backend puts each entry before the guard.
local source = require("agent.util.source")

local api = vim.api

local M = {}

local MAX_ENTRIES = 500

--- With only a `path`, the whole file. With both, a line about that file.
---@alias agent.MentionEntry { path?: string, text?: string }

---@param buf integer
---@return string?
local function path_of(buf)
  return buf > 0 and api.nvim_buf_get_name(buf):match(".+") or nil
end

---@param buf integer
---@param from integer
---@return string
local function text_of(buf, from)
  return (table.concat(api.nvim_buf_get_lines(buf, from, -1, false), "\n"):gsub("%z", ""))
end

---@type table<string, fun(): agent.MentionEntry[]>
local lists = {}

function lists.buffer()
  local buf = source.latest(source.is_source)
  return { buf and { path = path_of(buf), text = not path_of(buf) and text_of(buf, 0) or nil } }
end

function lists.buffers()
  local entries = {}
  for _, info in ipairs(vim.fn.getbufinfo({ buflisted = 1 })) do
    entries[#entries + 1] = info.name ~= "" and source.is_source(info.bufnr) and { path = info.name } or nil
  end
  return entries
end

function lists.diagnostics()
  local all = vim.tbl_filter(function(found)
    return api.nvim_buf_is_valid(found.bufnr) and source.is_source(found.bufnr)
  end, vim.diagnostic.get())
  table.sort(all, function(a, b)
    local key = a.severity ~= b.severity and "severity" or a.bufnr ~= b.bufnr and "bufnr" or "lnum"
    return a[key] < b[key]
  end)
  return vim.tbl_map(function(found)
    return { path = path_of(found.bufnr), text = source.describe(found) }
  end, vim.list_slice(all, 1, MAX_ENTRIES + 1))
end

function lists.quickfix()
  return vim.tbl_map(function(item)
    local path = path_of(item.bufnr)
    return { path = path, text = (path and ("%d:%d: "):format(item.lnum, item.col) or "") .. item.text }
  end, vim.list_slice(vim.fn.getqflist(), 1, MAX_ENTRIES + 1))
end

function lists.terminal()
  local buf = source.latest(function(candidate)
    return vim.bo[candidate].buftype == "terminal"
  end)
  return { buf and { text = vim.trim(text_of(buf, -MAX_ENTRIES - 1)) } }
end

---@param params { name: string }
---@param respond agent.Respond
function M.list(params, respond)
  local entries = lists[params.name]()
  if #entries > MAX_ENTRIES then
    entries = vim.list_extend(vim.list_slice(entries, 1, MAX_ENTRIES), { { text = "[There are more.]" } })
  end
  respond({ entries = entries })
end

return M
