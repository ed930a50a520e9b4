local Provider = require("support.provider")
local client = require("mock.client")
local twins = require("mock.twins")

local set, all = twins.set, twins.all

-- Its input: the user's message, reasoning, the assistant's message, a call and its output.
local function start(provider)
  local body = client.conversation(provider, { "Read a." })
  body.tools = { { type = "function", name = "read", parameters = twins.SCHEMA, strict = false } }
  if provider.kind == "chatgpt" then
    body.tools = { { type = "namespace", name = "agent", description = "Tools", tools = body.tools } }
  end
  client.send(provider, body)
  local events = provider:last().events
  vim.list_extend(body.input, events[#events].response.output)
  table.insert(body.input, { type = "function_call_output", call_id = body.input[4].call_id, output = "one" })
  return body
end

local function image(data)
  return set("input.5.output", { { type = "input_image", image_url = "data:image/png;base64," .. data } })
end

local function call_id(id)
  return all(set("input.4.call_id", id), set("input.5.call_id", id))
end

local PLAIN_MESSAGE = all(set("input.3.id", nil), set("input.3.status", nil))

-- stylua: ignore
twins.prove("openai-responses", start, {
  { "malformed body", set("tools.1.strict", nil) },
  { "malformed body", set("input.3.content.1.type", "input_text") },
  { "malformed body", set("input.2.summary", nil) },
  { "malformed body", set("max_tokens", 100) },
  { "no messages", set("input", {}) },
  { "call without result", set("input.5", nil), says = "No tool output found" },
  { "result without call", set("input.4", nil), says = "No tool call found" },
  { "item without its reasoning", set("input.2", nil), good = set("input.4.id", nil) },
  { "finished message without its id", set("input.3.status", "completed"), good = all(set("input.2.id", nil), set("input.4.id", nil), PLAIN_MESSAGE) },
  { "message without its type", set("input.3.type", nil) },
  { "reasoning with its id, but not its message", PLAIN_MESSAGE, says = "required following item" },
  { "reasoning without its item", set("input.3", nil), good = all(set("input.5", nil), set("input.4", nil)) },
  { "reasoning not persisted", set("input.2.encrypted_content", nil), says = "Items are not persisted" },
  { "reasoning corrupt", set("input.2.encrypted_content", "AAAA"), says = "invalid_encrypted_content" },
  { "bad id", call_id(("a"):rep(65)), good = call_id(("a"):rep(64)) },
  { "bad id", set("input.4.id", "toolu_1"), good = set("input.4.id", nil) },
  { "item used twice", function(body) body.input[6] = body.input[3] end },
  { "max_output_tokens too small", set("max_output_tokens", 15), good = set("max_output_tokens", 16) },
  { "effort unsupported", set("reasoning.effort", "none"), good = set("reasoning", { effort = "max" }) },
  { "effort unsupported", set("reasoning.effort", "xhigh"), good = set("reasoning", { effort = "none" }), model = "gpt-5.1" },
  { "sampling unsupported", set("reasoning.effort", "low"), good = all(set("temperature", 0), set("reasoning", { effort = "none" })), model = "gpt-6-luna" },
  { "cache key too long", set("prompt_cache_key", ("k"):rep(65)), good = set("prompt_cache_key", ("k"):rep(64)) },
  { "bad tool name", set("tools.1.name", ("a"):rep(65)) },
  { "bad image", image("AAAA"), good = image(twins.PNG) },

  { "plan needs a stateless stream", set("store", nil), kind = "chatgpt" },
  { "plan needs a stateless stream", set("stream", false), kind = "chatgpt" },
  { "plan needs a stateless stream", set("input", "Hi"), kind = "chatgpt" },
  { "plan refuses the item", set("input.1.role", "system"), good = set("input.1.role", "developer"), kind = "chatgpt" },
  { "plan refuses the item", set("input.6", { type = "configuration_update" }), kind = "chatgpt" },
  { "plan refuses the parameter", set("max_output_tokens", 99), kind = "chatgpt", says = "subscription_sharing_unsupported_capability" },
  { "plan refuses the parameter", set("background", false), kind = "chatgpt" },
  { "plan needs tools in a namespace", function(body) body.tools = body.tools[1].tools end, kind = "chatgpt" },
})

-- stylua: ignore
for name, case in vim.spairs({
  ["an edited summary"] = { set("input.2.summary", {}) },
  ["deleting it with its siblings' ids"] = { all(PLAIN_MESSAGE, set("input.4.id", nil), set("input.2", nil)) },
  ["an edit after it"] = { set("input.5.output", "two") },
  ["an edit before it"] = { set("input.1.content", "Read b."), "prefix_mismatch" },
  ["an edit before it, on an older model"] = { set("input.1.content", "Read b."), model = "gpt-6.1-terra" },
  ["another effort"] = { set("reasoning", { effort = "high" }), "prefix_mismatch" },
  ["another model"] = { set("model", "gpt-6-luna"), "model_mismatch" },
}) do
  it(("reasoning after %s: %s"):format(name, case[2] or "nothing is dropped"), function()
    local provider = Provider.start({ kind = "openai-responses", model = case.model, default = twins.CALLING })
    local body = start(provider)
    case[1](body)
    assert.equal(200, client.send(provider, body).status)
    assert.equal(case[2], vim.tbl_get(provider.dropped, 1, "reason"))
  end)
end
