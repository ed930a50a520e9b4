-- Names a buffer by its session's title, where its file is named by a mere id. The new name is a link to the file,
-- which stays where the store, the log and other processes know it.
local sessions = require("agent.session")

local MAX_CHARACTERS = 48

---@type table<agent.Session, string>
local named_for = setmetatable({}, { __mode = "k" })
local has_swept = false

--- Removes the links whose sessions are gone. The others stay, since |:mksession| and |:oldfiles| remember them.
--- This runs on a thread, which sees no local of this file.
---@param root string
local function sweep(root)
  for id in vim.uv.fs_scandir_next, assert(vim.uv.fs_scandir(root)) do
    local folder = root .. "/" .. id
    local links = vim.uv.fs_scandir(folder)
    for name in links and vim.uv.fs_scandir_next or function() end, links do
      if select(3, vim.uv.fs_stat(folder .. "/" .. name)) == "ENOENT" then
        vim.uv.fs_unlink(folder .. "/" .. name)
      end
    end
    vim.uv.fs_rmdir(folder) -- if it is empty
  end
end

---@param session agent.Session
local function rename(session)
  local buf, id, title = session.buf, session.state.id, session.state.title
  if not id or not title or session.job or not session.stamp or not sessions.is_open(session) then
    return
  end
  named_for[session] = title
  local name = vim.api.nvim_buf_get_name(buf)
  local real, words = vim.fn.resolve(name), vim.fn.strcharpart(title:gsub("[%s%c%p]+", " "), 0, MAX_CHARACTERS)
  local root = vim.fn.stdpath("state") .. "/agent"
  local link = ("%s/%s/%s.session.md"):format(root, id, vim.trim(words):gsub(" ", "-"))
  if vim.fs.basename(real) ~= id .. ".session.md" or link == name or not words:find("%S") then
    return
  end
  pcall(vim.fn.mkdir, vim.fs.dirname(link), "p", "0700")
  vim.uv.fs_symlink(real, link)
  local modified = vim.bo[buf].modified
  if vim.fn.resolve(link) == real and pcall(vim.api.nvim_buf_set_name, buf, link) then
    require("agent.session.autosave").mark_saved(session, session.stamp) -- or `:write` would take the file for another's
    vim.bo[buf].modified = modified
    has_swept = has_swept or vim.uv.new_work(sweep, function() end):queue(root) == true
  end
end

sessions.on("changed", function(session)
  if session.state.title ~= named_for[session] and not session.job then
    vim.schedule_wrap(rename)(session)
  end
end)
