-- Saves a session without `:write`, which truncates the file first and runs the user's formatters.
local document = require("agent.document")
local file = require("agent.util.file")
local interrupt = require("agent.util.interrupt")
local lock = require("agent.util.lock")
local notify = require("agent.util.notify")
local pieces = require("agent.document.pieces")
local queue = require("agent.session.queue")
local remote = require("agent.session.remote")
local sessions = require("agent.session")

local api = vim.api

local M = {}

local CHANGED = "another program changed the file: `:edit!` loads its version, `:write!` keeps yours"
local REDIRECTED = "another program put a link in the file's place: remove it, or use `:saveas`"
M.INTERRUPTED =
  { "<!-- agent:error -->", "This reply was interrupted. Send again to continue it.", "<!-- /agent:error -->" }

local STREAM_INTERVAL_MS = 600
local ENDINGS = { unix = "\n", dos = "\r\n", mac = "\r" }

---@param session agent.Session
---@return boolean
local function is_replying(session)
  return session.job ~= nil and session.job.method == "turn/send" and session.job.stream:has_reply()
end

--- The buffer's lines, and the undelivered messages at the end of the draft: after a crash they are found there.
---@param session agent.Session
---@param first integer The row to start at
---@param interrupted? boolean Mark the reply that streams in, in case this is the last save
---@return string[]
local function lines_to_save(session, first, interrupted)
  local lines, waiting = api.nvim_buf_get_lines(session.buf, first, -1, true), queue.waiting(session)
  for i, line in ipairs(interrupted and is_replying(session) and { "", unpack(M.INTERRUPTED) } or {}) do
    table.insert(lines, session.job.stream:position()[1] - first + 1 + i, line)
  end
  if #waiting > 0 and not document.draft_row(session.buf) then
    vim.list_extend(lines, { "", document.EMPTY_DRAFT[1] })
  end
  for _, message in ipairs(waiting) do
    while lines[#lines] == "" do
      table.remove(lines)
    end
    vim.list_extend(lines, document.split("\n" .. message.text))
  end
  return lines
end

--- Encodes the end of a text as `:write` would in `buf`.
---@param buf integer
---@param texts string[] What comes before `lines`
---@param lines string[]
---@return string[]? pieces Nil if its 'fileencoding' cannot hold the text
local function encode(buf, texts, lines)
  local options = vim.bo[buf]
  table.insert(texts, table.concat(lines, "\n") .. ((options.endofline or options.fixendofline) and "\n" or ""))
  if options.fileformat == "unix" and file.is_utf8(buf) then
    return texts
  end
  local text, encoding = table.concat(texts):gsub("\n", ENDINGS[options.fileformat]), options.fileencoding
  if file.is_utf8(buf) then
    return { text }
  end
  local bytes = vim.iconv(text, "utf-8", encoding)
  return bytes and vim.iconv(bytes, encoding, "utf-8") == text and { bytes } or nil
end

--- Records that the buffer holds what its file does. Neovim would think the file changed behind its back, but a
--- write that a BufWriteCmd handles makes it look again.
---@param session agent.Session
---@param stamp? string
function M.mark_saved(session, stamp)
  local name = api.nvim_buf_get_name(session.buf)
  if vim.fn.resolve(name) ~= name then -- Neovim tells a file's other names by its inode, which a save changes
    interrupt.command(session.buf, "silent! noautocmd keepalt file " .. vim.fn.fnameescape(name))
  end
  local handler = api.nvim_create_autocmd("BufWriteCmd", { buffer = session.buf, command = "setlocal nomodified" })
  interrupt.command(session.buf, "silent! lockmarks write!")
  api.nvim_del_autocmd(handler)
  session.stamp = stamp
end

--- Records that Neovim itself has read or written the file.
---@param session agent.Session
---@param stamp? string
function M.on_synced(session, stamp)
  session.stamp, session.save_error = stamp, nil
end

---@param session agent.Session
---@return string? err
local function changed_on_disk(session)
  local path = api.nvim_buf_get_name(session.buf)
  local stamp = file.stamp(path)
  if stamp and stamp ~= session.stamp then
    return file.is_redirected(path, session.stamp) and REDIRECTED or CHANGED
  end
end

--- Takes the text as it is now.
---@param session agent.Session
---@param interrupted? boolean
---@return agent.StagedFile? staged Nil if there is nothing to save, or on failure
---@return string? err
local function stage(session, interrupted)
  local buf = session.buf
  local path = api.nvim_buf_get_name(buf)
  if interrupted and is_replying(session) then
    vim.bo[buf].modified = true
  end
  if not vim.bo[buf].modified then
    return nil
  elseif not session.stamp and document.anchor_row(buf) < 0 and #queue.waiting(session) == 0 then
    vim.bo[buf].modified = false -- a session that was never used leaves no file
    return nil
  elseif path == "" then
    return nil
  elseif vim.bo[buf].readonly then
    return nil, "the buffer is read-only"
  elseif changed_on_disk(session) then
    return nil, changed_on_disk(session)
  end
  local limit = math.min(document.anchor_row(buf), session.job and session.job.stream:position()[1] or math.huge)
  local above, row = pieces.above(buf, limit)
  table.insert(above, 1, vim.bo[buf].bomb and file.BOM or "")
  local bytes = encode(buf, above, lines_to_save(session, row, interrupted))
  if not bytes then
    return nil, "the text does not fit its 'fileencoding': use `:set fileencoding=utf-8`"
  end
  return file.stage(path, bytes)
end

--- Changes with all that is saved.
---@param session agent.Session
---@param interrupted? boolean
---@return string
local function revision(session, interrupted)
  local has_scratch = session.scratch and api.nvim_buf_is_valid(session.scratch)
  local scratch_tick = has_scratch and vim.b[session.scratch].changedtick or 0
  local mark = interrupted and is_replying(session) and "marked" or ""
  return ("%d %d %s"):format(vim.b[session.buf].changedtick, scratch_tick, mark)
end

---@param session agent.Session
---@param staged agent.StagedFile
---@param tick string The revision that was staged
---@param sync_error string?
---@return string? err
local function commit(session, staged, tick, sync_error)
  local err = sync_error or changed_on_disk(session)
  if err then
    file.discard(staged)
    return err
  end
  err = file.commit(staged)
  if not err then
    local has_moved_on = tick ~= revision(session)
    M.mark_saved(session, file.stamp(staged.path))
    vim.bo[session.buf].modified = has_moved_on
    remote.tell_saved(session)
  end
  return err
end

---@param session agent.Session
---@param err string?
---@return string? err
local function report(session, err)
  if err ~= session.save_error then
    session.save_error = err
    sessions.changed(session)
    if err and not sessions.is_visible(session) then
      notify.aside(("%s is not saved: %s"):format(sessions.title(session), err), vim.log.levels.WARN)
    end
  end
  return err
end

--- Saves before it returns.
---@param session agent.Session
---@param interrupted? boolean
function M.save_now(session, interrupted)
  local staged, err = stage(session, interrupted)
  if staged then
    err = commit(session, staged, revision(session, interrupted), select(2, vim.uv.fs_fsync(staged.fd)))
  end
  report(session, err)
end

--- Saves without waiting for the disk.
---@param session agent.Session
---@param callback? fun(err: string?) Runs once the present text is in the file, which may be at once
---@param interrupted? boolean
function M.save(session, callback, interrupted)
  callback = callback or function() end
  local staged, err = stage(session, interrupted)
  if not staged then
    return callback(report(session, err))
  end
  local tick, stamp, name = revision(session, interrupted), session.stamp, api.nvim_buf_get_name(session.buf)
  local function on_synced(sync_error)
    if not sessions.is_open(session) then
      file.discard(staged)
      return callback("the session was closed")
    elseif stamp ~= session.stamp or name ~= api.nvim_buf_get_name(session.buf) or not vim.bo[session.buf].modified then
      file.discard(staged) -- another save, a `:write` or a reload came in between
      return M.save(session, callback, interrupted)
    end
    callback(report(session, commit(session, staged, tick, sync_error)))
  end
  vim.uv.fs_fsync(staged.fd, lock.schedule_wrap(on_synced))
end

--- The same at any moment of a turn, so a reply that streams in keeps its mark.
---@param session agent.Session
---@param callback? fun(err: string?)
function M.save_meanwhile(session, callback)
  M.save(session, callback, session.state.activity ~= "tools")
end

--- Writes the rows from `first` on over the file's end, with the reply marked as interrupted. The file must hold the
--- rows above as they are.
---@param session agent.Session
---@param first integer
---@return boolean saved
local function save_end(session, first)
  local buf, options, path = session.buf, vim.bo[session.buf], api.nvim_buf_get_name(session.buf)
  if not file.is_utf8(buf) or options.readonly or file.stamp(path) ~= session.stamp then
    return false
  end
  local offset = api.nvim_buf_get_offset(buf, first) + (options.fileformat == "dos" and first or 0)
  local bytes = assert(encode(buf, {}, lines_to_save(session, first, true)))[1]
  local is_saved = file.replace_end(path, offset + (options.bomb and #file.BOM or 0), bytes)
  M.mark_saved(session, file.stamp(path))
  options.modified = true -- the mark is only in the file
  return is_saved
end

--- Saves a reply for as long as it streams in. Once the file is known to hold the history, only its end is written.
---@param session agent.Session
---@param job agent.Job
function M.follow_stream(session, job)
  local buf, timer = session.buf, assert(vim.uv.new_timer())
  local history = job.stream:position()[1] -- the rows up to this one are never written in place
  local same_above = 0 -- the file is known to hold the rows above this one
  local format, version, is_saving
  api.nvim_buf_attach(buf, false, {
    on_lines = function(_, _, _, first)
      same_above = math.min(same_above, first)
      return session.job ~= job
    end,
  })
  local function save()
    if session.job ~= job or job.abandoned or not sessions.is_open(session) then
      return timer:is_closing() or timer:close()
    end
    local options, anchor = vim.bo[buf], job.stream:position()[1]
    local format_now = options.fileformat .. tostring(options.bomb)
    if is_saving or session.state.activity == "tools" or version == vim.b[buf].changedtick .. (session.stamp or "") then
      return -- a round of calls asks for its own saves
    elseif same_above > history and format == format_now and save_end(session, math.min(same_above, anchor)) then
      same_above, version = anchor, vim.b[buf].changedtick .. session.stamp
    elseif job.stream:has_reply() then
      is_saving, same_above = true, anchor
      M.save_meanwhile(session, function(err)
        is_saving, format = false, not err and options.fileformat .. tostring(options.bomb) == format_now and format_now
      end)
    end
  end
  timer:start(STREAM_INTERVAL_MS, STREAM_INTERVAL_MS, lock.schedule_wrap(save))
end

return M
