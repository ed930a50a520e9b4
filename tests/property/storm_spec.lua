-- Requests, stops and closes at random moments, while the model, an MCP server and the editor all take their time.
-- Every request must be answered, and the sanitizer must find nothing. For a longer search, set SEEDS.
local Backend = require("support.backend")
local Mcp = require("support.mcp")
local Provider = require("support.provider")
local World = require("support.world")
local seeded = require("support.seeded")

local SESSIONS, STEPS = 3, 150

local CALLS = {
  { name = "read", args = { path = "a.txt" } },
  { name = "search", args = { pattern = "one" } },
  { name = "bash", args = { command = "date +%N > b.txt" } },
  { name = "bash", args = { command = "sleep 0.1; date > c.txt", background = true } },
  { name = "bash", args = { command = "true", access = "host" } },
  { name = "mcp_srv_look", args = { text = "a" } },
  { name = "subagent", args = { task = "Do." } },
  { name = "subagent", args = { task = "Do.", isolated = true } },
}
local TASKS = { "session/compact", "session/fork", "session/rewind", "branch/switch" }
local LOOKS = { "session/check", "session/request", "branch/list", "review/hunks" }

local function start(world)
  world.env.ASAN_OPTIONS = world.env.ASAN_OPTIONS .. ":detect_stack_use_after_return=1"
  return Backend.start(world)
end

local function slow_world(dice)
  local function later(action)
    vim.defer_fn(action, dice:random(20))
  end
  local look = Mcp.tool("look", function(call)
    later(dice:random(4) == 1 and call.crash or function()
      call:text("Seen.")
    end)
  end)
  local world = Mcp.start({ transport = "http", tools = { look } }):world(nil, { files = { ["a.txt"] = "one\n" } })
  world:configure({ small_model = world.provider.ref, approval_opinion = true })
  function world.provider.default(request)
    local gate = Provider.gate()
    later(function()
      gate:release()
    end)
    local is_last = #request.tool_names == 0 or dice:random(2) == 1
    return { thinking = "Hm.", text = { "Well", gate, "." }, calls = not is_last and { dice:pick(CALLS) } or nil }
  end
  return world
end

---Returns the request that it has begun, if any.
local function act(dice, backend)
  local session, roll = dice:random(SESSIONS), dice:random(20)
  local text = backend.texts[session] or ""
  local params = backend:document(text, session)
  params.line, params.step, params.head = select(2, text:gsub("\n", "")) + 1, -1, text
  if roll <= 8 then
    params.text = vim.trim(text .. "\n\n# @user\n\nSee @a.txt")
    return backend:begin("turn/send", params)
  elseif roll <= 15 then
    return backend:begin(dice:pick(roll <= 10 and TASKS or LOOKS), params)
  elseif roll <= 17 then
    backend:notify("session/mode", { session = session, mode = dice:pick({ "ask", "auto", "read-only" }) })
  else
    backend:notify(dice:pick({ "turn/stop", "session/close", "session/open" }), params)
  end
end

for seed = 1, tonumber(vim.env.SEEDS) or 1 do
  it("a storm of requests leaves none unanswered, with seed " .. seed, function()
    local dice = setmetatable({ state = seed * 7919 }, { __index = seeded })
    local backend, requests = start(slow_world(dice)), {}
    function backend.answers.approve()
      return { decision = dice:pick({ "run", "deny" }) }
    end
    for _ = 1, STEPS do
      requests[#requests + 1] = act(dice, backend)
      vim.wait(dice:pick({ 0, 1, 5, 30 }))
    end
    backend.process:close_stdin()
    assert.equal(0, backend.process:wait().code)
    for _, request in ipairs(requests) do
      assert.is_true(request.done)
    end
  end)
end

it("a turn that ends before its reply begins is no longer under way while it is saved", function()
  local refusal = { hooks = { { type = "command", command = "exit 2" } } }
  local backend, detaching = start(World.new({ settings = { hooks = { UserPromptSubmit = { refusal } } } })), nil
  function backend.answers.save()
    detaching = backend:begin("session/detach", { session = 1 })
    return vim.empty_dict()
  end
  assert.equal("failed", select(2, backend:send("# @user\n\nHello")).status)
  assert.equal("no reply is under way", detaching.error and detaching.error.message)
end)
