-- Passes the backend's questions to the user's language servers. See doc/protocol.md.
--
-- A file with no buffer is lent to the servers as text, until the turn ends or files change. Loading it would run
-- the user's autocommands and leave buffers and swap files behind.
local buffers = require("agent.editor.buffers")

local api = vim.api

local M = {}

local PUBLISH, PULL = "textDocument/publishDiagnostics", "textDocument/diagnostic"
local SETTLE_MS = 100 -- a server may publish one version's diagnostics in several parts
local MAX_LENT = 16

---@class (exact) agent.Document
---@field uri string
---@field buf? integer
---@field filetype? string
---@field clients vim.lsp.Client[]

--- What we know of a client.
---@class (exact) agent.Server
---@field lent table<string, { text: string, version: integer, pulled?: lsp.Diagnostic[] }> By URI
---@field published table<string, integer> The version of each document's last diagnostics
---@field versioned? boolean It names versions, so what it publishes without one is about a closed document

---@type table<vim.lsp.Client, agent.Server>
local servers = setmetatable({}, { __mode = "k" })
---@type table<function, true> Run when diagnostics arrive
local listeners = {}
local last_version = 0

--- Closes the documents that were lent.
local function take_back()
  for client, server in pairs(servers) do
    for uri in pairs(server.lent) do
      client:notify("textDocument/didClose", { textDocument = { uri = uri } })
      server.lent[uri], server.published[uri] = nil, nil
    end
  end
end

--- Nothing that was lent or published can be relied on any more, and the saved buffers may be out of date.
function M.on_files_changed()
  take_back()
  for _, server in pairs(servers) do
    server.published = {}
  end
  buffers.reload()
end

local group = api.nvim_create_augroup("agent.lsp", {})
api.nvim_create_autocmd({ "BufReadPre", "BufNewFile" }, { group = group, callback = take_back })
api.nvim_create_autocmd("User", { group = group, pattern = "AgentTurnDone", callback = take_back })

--- No documented call tells which version of a buffer Neovim has sent: it is the |changetick| only after an edit.
---@param server agent.Server
---@param uri string
---@return integer
local function version_of(server, uri)
  local name = vim.uri_to_fname(uri)
  if server.lent[uri] then
    return server.lent[uri].version
  end
  return vim.fn.bufloaded(name) == 1 and vim.lsp.util.buf_versions[vim.fn.bufadd(name)] or 0
end

--- From the first call on, notes what the client publishes.
---@param client vim.lsp.Client
---@return agent.Server
local function server_of(client)
  if not servers[client] then
    local server, own = { lent = {}, published = {} }, client.handlers[PUBLISH]
    for buf in pairs(client.attached_buffers) do -- of which it has long since spoken
      server.published[vim.uri_from_bufnr(buf)] = version_of(server, vim.uri_from_bufnr(buf))
    end
    local function on_publish(err, params, ctx)
      local uri = vim.uri_from_fname(vim.uri_to_fname(params.uri)) -- servers escape differently
      local version = tonumber(params.version)
      server.versioned = server.versioned or version ~= nil
      server.published[uri] = version or not server.versioned and version_of(server, uri) or nil
      for listener in pairs(listeners) do
        listener()
      end
      return (own or vim.lsp.handlers[PUBLISH])(err, params, ctx)
    end
    servers[client], client.handlers = server, vim.tbl_extend("force", client.handlers, { [PUBLISH] = on_publish })
  end
  return servers[client]
end

---@param client vim.lsp.Client
---@param path string
---@param filetype string?
---@return boolean
local function covers(client, path, filetype)
  local filetypes = vim.tbl_get(client.config, "filetypes")
    or vim.tbl_map(function(buf)
      return vim.bo[buf].filetype
    end, vim.tbl_keys(client.attached_buffers))
  local function holds_path(folder)
    return vim.fs.relpath(vim.fn.resolve(vim.uri_to_fname(folder.uri)), path) ~= nil
  end
  return vim.list_contains(filetypes, filetype)
    and (not client.workspace_folders or vim.iter(client.workspace_folders):any(holds_path))
end

---@param path string
---@return agent.Document
local function document_of(path)
  local clients = package.loaded["vim.lsp"] and vim.lsp.get_clients() or {}
  local buf = #clients > 0 and buffers.find(path)
  if buf then
    return { uri = vim.uri_from_bufnr(buf), buf = buf, clients = vim.lsp.get_clients({ bufnr = buf }) }
  end
  local filetype = #clients > 0 and vim.filetype.match({ filename = path }) or nil
  clients = vim.tbl_filter(function(client)
    return covers(client, path, filetype)
  end, clients)
  return { uri = vim.uri_from_fname(path), filetype = filetype, clients = clients }
end

---@param client vim.lsp.Client
---@param document agent.Document
---@param text string?
local function lend(client, document, text)
  local server, uri = server_of(client), document.uri
  local old = server.lent[uri]
  if document.buf or not text or (old and old.text == text) then
    return
  elseif not old and vim.tbl_count(server.lent) >= MAX_LENT then
    take_back()
  end
  last_version = last_version + 1
  server.lent[uri] = { text = text, version = last_version }
  local item = { uri = uri, version = last_version }
  if old then
    client:notify("textDocument/didChange", { textDocument = item, contentChanges = { { text = text } } })
  else
    -- A config's function may look at the buffer, of which there is none.
    local known, language = pcall(client.get_language_id, 0, document.filetype)
    item.languageId, item.text = known and language or document.filetype, text
    client:notify("textDocument/didOpen", { textDocument = item })
  end
end

--- What the servers have said of a document so far, as they said it.
---@param document agent.Document
---@return lsp.Diagnostic[]
local function known_diagnostics(document)
  local name = vim.uri_to_fname(document.uri)
  local buf = document.buf or vim.fn.bufexists(name) == 1 and vim.fn.bufadd(name)
  local known = {}
  for _, diagnostic in ipairs(buf and vim.diagnostic.get(buf) or {}) do
    known[#known + 1] = vim.tbl_get(diagnostic, "user_data", "lsp")
  end
  for _, client in ipairs(document.clients) do
    vim.list_extend(known, vim.tbl_get(server_of(client).lent, document.uri, "pulled") or {})
  end
  return known
end

--- No autocommand has told the server. Some check a file, or those that depend on it, only now.
---@param client vim.lsp.Client
---@param uri string
---@param path string
local function tell_saved(client, uri, path)
  local wanted, server = vim.tbl_get(client.server_capabilities, "textDocumentSync", "save"), server_of(client)
  server.published = { [uri] = server.published[uri] }
  if wanted then
    local text = type(wanted) == "table" and wanted.includeText and vim.fn.readblob(path) or nil
    client:notify("textDocument/didSave", { textDocument = { uri = uri }, text = text })
  end
end

---@param params { path: string }
---@param respond agent.Respond
function M.servers(params, respond)
  local document = document_of(params.path)
  vim.iter(document.clients):each(server_of)
  local served = #document.clients > 0
  respond({ served = served, diagnostics = served and document.buf and known_diagnostics(document) or nil })
end

---@param params { path: string, text?: string, method: string, params: table, row?: integer, prefix?: string }
---@param respond agent.Respond
---@return function? cancel
function M.request(params, respond)
  local document = document_of(params.path)
  ---@type vim.lsp.Client?
  local client = vim.iter(document.clients):find(function(client)
    return client:supports_method(params.method, document.buf)
  end)
  if not client then
    return respond({ unsupported = true })
  end
  lend(client, document, params.text)
  local request = vim.tbl_extend("error", params.params, {
    textDocument = vim.startswith(params.method, "textDocument/") and { uri = document.uri } or nil,
    position = params.row
      and { line = params.row, character = vim.str_utfindex(params.prefix, client.offset_encoding) },
  })
  local _, id = client:request(params.method, request, function(err, result)
    respond({ error = err and err.message, result = result })
  end, document.buf)
  return function()
    if id and client.requests[id] then
      client:cancel_request(id)
    end
  end
end

---@param client vim.lsp.Client
---@param document agent.Document
---@param on_pulled fun()
local function pull(client, document, on_pulled)
  local server, uri = server_of(client), document.uri
  local version = version_of(server, uri)
  client:request(PULL, { textDocument = { uri = uri } }, function(err, result, ctx)
    if document.buf then
      vim.lsp.handlers[PULL](err, result, ctx)
    elseif server.lent[uri] then -- that handler needs a buffer
      server.lent[uri].pulled = result and result.items
    end
    server.published[uri] = version
    on_pulled()
  end, document.buf)
end

--- Answers once every server has spoken about the current text, or else when the time is up.
---@param params { path: string, text?: string, saved?: boolean, wait_ms: integer }
---@param respond agent.Respond
---@return function cancel
function M.diagnostics(params, respond)
  local document, timer = document_of(params.path), assert(vim.uv.new_timer())
  local deadline = vim.uv.now() + params.wait_ms
  local function is_current(client)
    local server = server_of(client)
    return (server.published[document.uri] or -1) >= version_of(server, document.uri)
  end
  local look
  local function stop()
    listeners[look] = nil
    if not timer:is_closing() then
      timer:close()
    end
  end
  local finish = vim.schedule_wrap(function()
    stop()
    respond({ diagnostics = known_diagnostics(document), late = not vim.iter(document.clients):all(is_current) })
  end)
  function look()
    local left = math.max(deadline - vim.uv.now(), 0)
    if listeners[look] then
      timer:start(vim.iter(document.clients):all(is_current) and math.min(left, SETTLE_MS) or left, 0, finish)
    end
  end
  listeners[look] = true
  for _, client in ipairs(document.clients) do
    lend(client, document, params.text)
    if params.saved then
      tell_saved(client, document.uri, params.path)
    end
    if client:supports_method(PULL, document.buf) then
      pull(client, document, look)
    end
  end
  look()
  return stop
end

return M
