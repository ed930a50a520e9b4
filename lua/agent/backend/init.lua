-- The client of `nvim-agent serve`: one process per Neovim, started on first use. See doc/protocol.md.
local install = require("agent.backend.install")
local lock = require("agent.util.lock")
local notify = require("agent.util.notify")

local M = {}

local PROTOCOL = 2 -- goes up whenever one side needs something that the other side's last release lacks
local HANDSHAKE_MS = 20000

---@alias agent.Callback fun(err: string?, result: any)
---@alias agent.Respond fun(result: table)
--- Serves one method. A request's handler answers through `respond`, now or later, and may return what to do
--- if the backend withdraws the request.
---@alias agent.Handler fun(params: table, respond: agent.Respond): function?

---@class (exact) agent.Connection
---@field process vim.SystemObj
---@field callbacks table<integer, agent.Callback> Our open requests
---@field withdraw table<integer|string, function> The backend's open requests
---@field ready boolean It has passed the version check
---@field held string[] Messages that wait for that
---@field stderr string

--- The layers above add what serves each of the backend's requests and notifications.
---@type table<string, agent.Handler>
M.handlers = {}

---@type agent.Connection?
local connection
local last_id = 0

---@param message table Its `params.text` may be a list of pieces
---@return string[] pieces A line, then the text that it announces
local function encode(message)
  local params, bytes = message.params or {}, 0
  local texts = type(params.text) == "table" and params.text or { params.text }
  for _, text in ipairs(texts) do
    bytes = bytes + #text
  end
  message.jsonrpc, message.text_bytes = "2.0", texts[1] and bytes
  message.params = texts[1] and vim.tbl_extend("force", params, { text = "" }) or message.params
  return vim.list_extend({ vim.json.encode(message) .. "\n" }, texts)
end

---@param conn agent.Connection
---@param pieces string[]
local function post(conn, pieces)
  for _, piece in ipairs(conn == connection and pieces or {}) do
    if conn.ready then
      conn.process:write(piece)
    else
      table.insert(conn.held, piece)
    end
  end
end

--- Ends everything that waits on `conn`. The next message starts a new backend.
---@param conn agent.Connection
---@param reason string
local function disconnect(conn, reason)
  if conn ~= connection then
    return
  end
  connection = nil
  conn.process:write(nil)
  for _, withdraw in pairs(conn.withdraw) do
    withdraw()
  end
  for _, callback in pairs(conn.callbacks) do
    callback(reason)
  end
end

---@param conn agent.Connection
---@param message table
local function serve(conn, message)
  local id, answered = message.id, false
  local function answer(reply)
    if id and not answered then
      answered, conn.withdraw[id], reply.id = true, nil, id
      post(conn, encode(reply))
    end
  end
  local handler = M.handlers[message.method]
  if not handler then
    return answer({ error = { code = -32601, message = "the editor cannot do " .. message.method } })
  end
  local ok, outcome = pcall(handler, message.params or {}, function(result)
    answer({ result = next(result) and result or vim.empty_dict() })
  end)
  if not ok then
    answer({ error = { code = -32603, message = tostring(outcome) } })
    notify.warn(("%s failed: %s"):format(message.method, outcome))
  elseif id and not answered then
    conn.withdraw[id] = outcome
  end
end

---@param conn agent.Connection
---@param message table
local function dispatch(conn, message)
  if message.method == "notifications/cancelled" then
    local withdraw = conn.withdraw[message.params.requestId]
    conn.withdraw[message.params.requestId] = nil
    if withdraw then
      withdraw()
    end
  elseif message.method then
    serve(conn, message)
  elseif conn.callbacks[message.id] then
    local callback = conn.callbacks[message.id]
    conn.callbacks[message.id] = nil
    callback(message.error and message.error.message, message.result)
  end
end

--- A reader of standard output. Each whole line gets a turn of the main loop, so they keep their order even if a
--- handler waits or fails.
---@param on_line fun(line: string)
---@return fun(err: string?, data: string?)
local function line_reader(on_line)
  local partial, deliver = {}, lock.schedule_wrap(on_line)
  return function(_, data)
    local from = 1
    while data do
      local newline = data:find("\n", from, true)
      table.insert(partial, data:sub(from, (newline or 0) - 1))
      if not newline then
        break
      end
      deliver(table.concat(partial))
      partial, from = {}, newline + 1
    end
  end
end

---@param conn agent.Connection
local function shake_hands(conn)
  vim.defer_fn(function()
    if conn == connection and not conn.ready then
      M.kill(install.report("does not answer"))
    end
  end, HANDSHAKE_MS)
  conn.callbacks[0] = function(err, result)
    if conn ~= connection then
      return
    elseif err or type(result) ~= "table" or result.protocol ~= PROTOCOL then
      return disconnect(conn, install.report("is not this plugin's version"))
    end
    conn.ready, install.problem = true, nil
    post(conn, conn.held)
    conn.held = {}
  end
  conn.process:write(encode({ id = 0, method = "initialize", params = { protocol = PROTOCOL } })[1])
end

---@return agent.Connection?
local function connect()
  local bin = install.find()
  if not bin then
    install.report("is missing")
    return nil
  end
  local conn = { callbacks = {}, withdraw = {}, ready = false, held = {}, stderr = "" }
  local pipes = {
    stdin = true,
    stdout = line_reader(function(line)
      local parsed, message = pcall(vim.json.decode, line, { luanil = { object = true } })
      if conn == connection and parsed and type(message) == "table" then
        dispatch(conn, message)
      end
    end),
    stderr = function(_, data)
      conn.stderr = (conn.stderr .. (data or "")):sub(-2000)
    end,
  }
  local on_exit = lock.schedule_wrap(function(exit)
    if conn == connection then
      local how = exit.signal ~= 0 and "signal " .. exit.signal or "exit code " .. exit.code
      local why = ("(%s)"):format(conn.stderr:match("[^\n]+") or how)
      disconnect(conn, conn.ready and "the backend stopped " .. why or install.report("does not start " .. why))
    end
  end)
  local started, process = pcall(vim.system, { bin, "serve" }, pipes, on_exit)
  if not started then
    install.report("cannot be run")
    return nil
  end
  conn.process, connection = process, conn
  shake_hands(conn)
  return conn
end

--- `callback` runs exactly once, on the main loop and never before this returns, even if the backend dies.
---@param method string
---@param params table
---@param callback agent.Callback
function M.request(method, params, callback)
  local conn = connection or connect()
  if not conn then
    return lock.schedule_wrap(callback)(install.problem)
  end
  last_id = last_id + 1
  conn.callbacks[last_id] = callback
  post(conn, encode({ id = last_id, method = method, params = params }))
end

--- Like `request`, but an error is shown to the user, and only a result is passed on.
---@param method string
---@param params table
---@param on_result fun(result: any)
function M.ask(method, params, on_result)
  M.request(method, params, notify.unless_failed(on_result))
end

--- Is dropped while no backend runs.
---@param method string
---@param params table
function M.notify(method, params)
  if connection then
    post(connection, encode({ method = method, params = params }))
  end
end

--- Starts the backend unless it runs.
---@return integer? pid Nil if it cannot be started
function M.start()
  local conn = connection or connect()
  return conn and conn.process.pid
end

--- For a backend that hangs, and so would not notice that its input has closed. Every open request fails with `reason`.
---@param reason string
function M.kill(reason)
  if connection then
    connection.process:kill("sigkill")
    disconnect(connection, reason)
  end
end

return M
