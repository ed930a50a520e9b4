-- Replaces a file so that a kill or a full disk leaves the old text or the new, never a part.
local uv = vim.uv

local M = {}

M.BOM = "\239\187\191"

---@class (exact) agent.StagedFile
---@field path string With links resolved
---@field pieces string[]
---@field temporary string
---@field fd integer

---@param buf integer
---@return boolean
function M.is_utf8(buf)
  return vim.bo[buf].fileencoding == "" or vim.bo[buf].fileencoding == "utf-8"
end

--- Changes whenever the file is written or replaced, or its name comes to lead elsewhere.
---@param path string
---@return string? stamp Nil if there is no such file, nor a link in its place
function M.stamp(path)
  local stat, target = uv.fs_stat(path), vim.fn.resolve(path)
  local version = stat and table.concat({ stat.ino, stat.size, stat.mtime.sec, stat.mtime.nsec }, ":")
  return (stat or target ~= path) and (version or "") .. " " .. target or nil
end

--- Whether a link was put in the way since `stamp`, as a command can do to reach beyond the project.
---@param path string
---@param stamp? string
---@return boolean
function M.is_redirected(path, stamp)
  return vim.fn.resolve(path) ~= (stamp and stamp:match(" (.*)") or path)
end

--- Makes `pieces` all that the file holds.
---@param fd integer
---@param pieces string[]
---@return string? err
local function write_all(fd, pieces)
  local size = 0
  for _, piece in ipairs(pieces) do
    size = size + #piece
  end
  local count, err = uv.fs_write(fd, pieces, 0)
  if count and count < size then -- only the next write says why
    err = select(2, uv.fs_write(fd, table.concat(pieces):sub(count + 1), count))
  end
  return err or select(2, uv.fs_ftruncate(fd, size))
end

---@param staged agent.StagedFile
function M.discard(staged)
  uv.fs_close(staged.fd)
  uv.fs_unlink(staged.temporary)
end

--- Writes `pieces` beside `path`, with its owner and mode; a new file is private. Sync `fd`, then commit or discard.
---@param path string
---@param pieces string[]
---@return agent.StagedFile? staged
---@return string? err
function M.stage(path, pieces)
  path = vim.fn.resolve(path)
  local folder, stat = vim.fs.dirname(path), uv.fs_stat(path)
  if not stat then
    pcall(vim.fn.mkdir, folder, "p", "0700") -- a failure shows in the next step
  end
  local fd, temporary = uv.fs_mkstemp(folder .. "/.nvim-agent-save-XXXXXX")
  if not fd then
    return nil, temporary
  end
  local staged = { path = path, pieces = pieces, temporary = temporary, fd = fd }
  if stat then
    uv.fs_fchown(fd, stat.uid, stat.gid)
    uv.fs_fchmod(fd, stat.mode % 4096)
  end
  local err = write_all(fd, pieces)
  if err then
    M.discard(staged)
    return nil, err
  end
  return staged
end

--- A rename would part a file from its other hard links. The staged copy stays until this has succeeded.
---@param staged agent.StagedFile
---@return string? err
local function overwrite(staged)
  local fd, err = uv.fs_open(staged.path, "r+", 0)
  if fd then
    err = write_all(fd, staged.pieces) or select(2, uv.fs_fsync(fd))
    uv.fs_close(fd)
  end
  return err
end

---@param staged agent.StagedFile
---@return string? err
function M.commit(staged)
  local stat = uv.fs_stat(staged.path)
  local err
  if stat and stat.nlink > 1 then
    err = overwrite(staged)
    if err then
      uv.fs_close(staged.fd)
      return ("%s; the text is in %s"):format(err, staged.temporary)
    end
  else
    err = select(2, uv.fs_rename(staged.temporary, staged.path))
  end
  M.discard(staged)
  return err
end

--- Puts `bytes` in place of all from `offset` on. The file grows first, so a full disk leaves the old text.
---@param path string
---@param offset integer
---@param bytes string
---@return boolean done
function M.replace_end(path, offset, bytes)
  local fd = uv.fs_open(path, "r+", 0)
  if not fd then
    return false
  end
  local size = assert(uv.fs_fstat(fd)).size
  local more = bytes:sub(size - offset + 1)
  local done = offset <= size and uv.fs_write(fd, more, size) == #more and uv.fs_write(fd, bytes, offset) == #bytes
  uv.fs_ftruncate(fd, done and offset + #bytes or size)
  uv.fs_close(fd)
  return done
end

return M
