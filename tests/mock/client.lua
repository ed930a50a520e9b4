-- Just enough of a client to try the scripted provider without the backend.

local wait = require("support.wait")

local M = {}

local function endpoint(provider)
  local key = provider.key or ""
  if provider.api == "anthropic" then
    return "/v1/messages", { ["x-api-key"] = key, ["anthropic-version"] = "2023-06-01" }
  elseif provider.api == "gemini" then
    return ("/v1beta/models/%s:streamGenerateContent?alt=sse"):format(provider.model), { ["x-goog-api-key"] = key }
  end
  return provider.api == "openai-chat" and "/v1/chat/completions" or "/v1/responses",
    { authorization = "Bearer " .. key }
end

local function parse(exchange)
  local status, head, at = exchange.received:match("^HTTP/1.1 (%d+)(.-\r\n)\r\n()")
  if not status then
    return
  end
  exchange.status, exchange.head, exchange.chunks = tonumber(status), head, {}
  local length = tonumber(head:match("content%-length: (%d+)"))
  if length then
    exchange.body = exchange.received:sub(at)
    exchange.complete = #exchange.body == length
    return
  end
  local size, start = exchange.received:match("^(%x+)\r\n()", at)
  while size and not exchange.complete do
    table.insert(exchange.chunks, exchange.received:sub(start, start + tonumber(size, 16) - 1))
    exchange.complete = size == "0"
    size, start = exchange.received:match("^(%x+)\r\n()", start + tonumber(size, 16) + 2)
  end
  exchange.body = table.concat(exchange.chunks)
end

-- Returns { status, head, body, chunks, complete, closed }, filled in as the answer arrives. No body makes it a GET.
function M.start(provider, body, options)
  options = options or {}
  local path, headers = endpoint(provider)
  local text = type(body) == "table" and vim.json.encode(body) or body or ""
  local lines =
    { ("%s %s HTTP/1.1"):format(body and "POST" or "GET", options.path or path), "content-length: " .. #text }
  for name, value in pairs(vim.tbl_extend("force", headers, options.headers or {})) do
    lines[#lines + 1] = value and name .. ": " .. value or nil
  end
  local exchange = { received = "", socket = vim.uv.new_tcp() }
  exchange.socket:connect("127.0.0.1", provider.server.port, function()
    exchange.socket:write(table.concat(lines, "\r\n") .. "\r\n\r\n" .. text)
    exchange.socket:read_start(function(_, data)
      exchange.received, exchange.closed = exchange.received .. (data or ""), not data
      parse(exchange)
      if exchange.complete or exchange.closed then
        exchange.socket:close()
      end
    end)
  end)
  return exchange
end

function M.finish(exchange)
  wait(function()
    return exchange.complete or exchange.closed
  end, "the provider's answer")
  return exchange
end

function M.send(provider, body, options)
  return M.finish(M.start(provider, body, options))
end

-- The smallest request in the provider's format: the texts are the user's and the assistant's, in turn.
function M.conversation(provider, texts)
  local list = {}
  for number, text in ipairs(texts) do
    local role = number % 2 == 1 and "user" or provider.api == "gemini" and "model" or "assistant"
    list[number] = provider.api == "gemini" and { role = role, parts = { { text = text } } }
      or { type = provider.api == "openai-responses" and "message" or nil, role = role, content = text }
  end
  if provider.api == "gemini" then
    return { contents = list }
  elseif provider.api == "openai-responses" then
    return { model = provider.model, stream = true, store = false, input = list }
  end
  return { model = provider.model, stream = true, max_tokens = 4096, messages = list }
end

return M
