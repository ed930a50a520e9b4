-- The well-formed Responses requests that OpenAI still rejects, and those that only a ChatGPT plan does.

local images = require("support.provider.images")
local json = require("support.provider.json")
local openai = require("support.provider.openai")
local signature = require("support.provider.signature")

local rules, rule = require("support.provider.rules")()

local PLAN = { vendors = { "chatgpt" }, code = "subscription_sharing_unsupported_capability" }
local NOT_ON_A_PLAN = [[max_output_tokens temperature top_p top_logprobs truncation metadata user safety_identifier
  previous_response_id conversation background prompt prompt_cache_retention max_tool_calls moderation multi_agent
  prompt_cache_options]]

local function each_item(request, check)
  return json.each(request.items, "input", check)
end

local function effort_of(request)
  return vim.tbl_get(request.json, "reasoning", "effort")
end

rule("plan needs a stateless stream", PLAN, function(request)
  local body = request.json
  return body.store ~= false and "Store must be set to false"
    or not body.stream and "Stream must be set to true"
    or type(body.input) ~= "table" and "Input must be a list"
end)

rule("plan refuses the item", PLAN, function(request)
  return each_item(request, function(item)
    return item.role == "system" and "System messages are not allowed"
      or item.type == "configuration_update" and "Unsupported item: configuration_update"
  end)
end)

rule("plan refuses the parameter", PLAN, function(request)
  for name in NOT_ON_A_PLAN:gmatch("%S+") do
    if request.json[name] ~= nil then
      return "Unsupported parameter: " .. name
    end
  end
end)

rule("plan needs tools in a namespace", vim.tbl_extend("error", PLAN, { unconfirmed = true }), function(request)
  return json.each(request.json.tools, "tools", function(tool, path)
    return tool.type == "function" and path .. ": function tools must be in a namespace or in additional_tools"
  end)
end)

rule("no messages", function(request)
  return #request.items == 0 and 'One of "input" or "previous_response_id" or "prompt" must be provided.'
end)

rule("bad id", function(request)
  return each_item(request, function(item, path)
    for _, field in ipairs({ "call_id", "id" }) do
      if item[field] and (#item[field] > 64 or item[field] == "") then
        return ("Invalid '%s.%s': expected a string of 1 to 64 characters."):format(path, field)
      end
    end
    return item.type == "function_call"
      and item.id
      and not vim.startswith(item.id, "fc")
      and ("Invalid '%s.id': '%s'. Expected an ID that begins with 'fc'."):format(path, item.id)
  end)
end)

rule("finished message without its id", function(request)
  return each_item(request, function(item, path)
    return item.role == "assistant"
      and item.status
      and not item.id
      and ("Missing required parameter: '%s.id'."):format(path)
  end)
end)

-- OpenAI infers it, but llama.cpp does not.
rule("message without its type", function(request)
  return each_item(request, function(item)
    return item.role == "assistant" and not item.type and "Cannot determine type of 'item'"
  end)
end)

-- As recorded from OpenAI: reasoning that keeps its id needs the very message that came with it.
rule("reasoning with its id, but not its message", function(request)
  return each_item(request, function(item, _, number)
    local following = request.items[number + 1] or {}
    return item.type == "reasoning"
      and item.id
      and following.role == "assistant"
      and not following.id
      and ("Item '%s' of type 'reasoning' was provided without its required following item."):format(item.id)
  end)
end)

rule("item used twice", function(request)
  local seen = {}
  return each_item(request, function(item)
    if seen[item.id] then
      return ("Duplicate item found with id %s. Remove duplicate items from your input and try again."):format(item.id)
    elseif item.id then
      seen[item.id] = true
    end
  end)
end)

-- Returns the first output that answers no call, and a call that stays unanswered.
local function unpaired(request)
  local open, orphan = {}, nil
  for _, item in ipairs(request.items) do
    if item.type == "function_call" then
      open[item.call_id] = true
    elseif item.type == "function_call_output" then
      orphan = orphan or not open[item.call_id] and item.call_id
      open[item.call_id] = nil
    end
  end
  return orphan, (next(open))
end

rule("result without call", function(request)
  local id = unpaired(request)
  return id and ("No tool call found for function call output with call_id %s."):format(id)
end)

rule("call without result", function(request)
  local _, id = unpaired(request)
  return id and ("No tool output found for function call %s."):format(id)
end)

-- An item that came with reasoning names it at the end of its own id; see stream.lua.
rule("item without its reasoning", function(request)
  local present = {}
  return each_item(request, function(item)
    local needed = item.id and item.id:match("_(rs_%d+)$")
    present[item.id or ""] = true
    return needed
      and not present[needed]
      and ("Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'."):format(
        item.id,
        item.type or "message",
        needed
      )
  end)
end)

rule("reasoning without its item", function(request)
  return each_item(request, function(item, _, number)
    local following = request.items[number + 1] or {}
    return item.type == "reasoning"
      and not (following.role == "assistant" or following.type == "function_call" or following.type == "reasoning")
      and ("Item '%s' of type 'reasoning' was provided without its required following item."):format(item.id)
  end)
end)

rule("reasoning not persisted", function(request)
  return each_item(request, function(item)
    return item.type == "reasoning"
      and request.json.store == false
      and not item.encrypted_content
      and ("Item with id '%s' not found. Items are not persisted when `store` is set to false."):format(item.id)
  end)
end)

rule("reasoning corrupt", { code = "invalid_encrypted_content" }, function(request)
  return each_item(request, function(item)
    local facts = item.encrypted_content and signature.open("openai", item.encrypted_content)
    return item.encrypted_content
      and not (facts and facts.id == (item.id or facts.id))
      and ("The encrypted content for item %s could not be verified."):format(item.id)
  end)
end)

rule("max_output_tokens too small", function(request)
  return (request.json.max_output_tokens or 16) < 16
    and "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
end)

rule("effort unsupported", { code = "unsupported_value" }, function(request)
  local effort = effort_of(request)
  return effort
    and not vim.list_contains(request.accepts.efforts, effort)
    and ("Unsupported value: '%s' is not supported with the '%s' model."):format(effort, request.model)
end)

rule("sampling unsupported", function(request)
  local name = request.json.temperature and "temperature" or request.json.top_p and "top_p"
  return name
    and effort_of(request) ~= "none"
    and ("Unsupported parameter: '%s' is not supported with this model."):format(name)
end)

rule("cache key too long", function(request)
  return #(request.json.prompt_cache_key or "") > 64
    and "Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64."
end)

rule("bad tool name", function(request)
  return json.each(request.tools, "tools", function(tool, path)
    return openai.bad_tool_name(tool.name, path)
  end)
end)

rule("bad image", images.check(1500))

return rules
