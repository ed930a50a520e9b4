local Provider = require("support.provider")
local World = require("support.world")

local FILES = { ["a.txt"] = "one\n", ["b.txt"] = "two\n" }

local function thinking_in(session)
  local blocks = {}
  for block in session:gmatch("<!%-%- agent:thinking[^\n]*\n(.-)<!%-%- /agent:thinking") do
    table.insert(blocks, block)
  end
  return vim.trim(table.concat(blocks))
end

local checks = {}

function checks.reply(world, result)
  local first = world:ask("Go.", { "--session", "s.session.md" })
  assert.equal(result.thinking, thinking_in(world:session(first)))
  if #result.calls == 0 then
    assert.equal(result.text, first.json.reply)
    if result.usage then
      assert.same(result.usage, {
        input = first.json.usage.input,
        cached = first.json.usage.cached,
        output = first.json.usage.output,
      })
    end
    world:ask("Go on.", { "--session", "s.session.md" })
  end
  local next_request = world.provider.requests[2]
  assert.equal(2, #world.provider.requests)
  Provider.assert_extends(world.provider.requests[1], next_request)
  assert.equal(result.text, next_request.messages[2].text)
  assert.equal(#result.calls, #next_request.results)
  for index, call in ipairs(result.calls) do
    assert.same(call, { name = next_request.calls[index].name, args = next_request.calls[index].args })
  end
  assert.matches(result.replayed or "", next_request.body)
  assert.same({}, world.provider.dropped)
end

function checks.retry(world)
  local run = world:ask("Go.")
  assert.equal("Next.", run.json.reply)
  assert.equal(world.provider.requests[1].body, world.provider.requests[2].body)
  assert.not_matches("Voilà", world:session(run))
end

function checks.error(world, result)
  local run = world:ask("Go.")
  assert.equal(1, run.code)
  assert.matches(result.message, run.json.error, 1, true)
  assert.equal(1, #world.provider.requests)
end

function checks.overflow(world)
  world.provider.default = world.provider.replies[1]
  assert.matches("context", world:ask("Go.").json.error)
end

describe("a stream cut at any byte", function()
  local seed = 0
  for name, shape in vim.spairs(Provider.shapes) do
    seed = seed + 1
    local provider = { kind = shape.kind, split = seed, default = "Next." }
    it(name, function()
      local world = World.new({ provider = provider, files = FILES, script = { { shape = name } } })
      world:configure({ providers = { [world.provider.name] = { retry_ms = 1 } } })
      checks[shape.result.outcome](world, shape.result)
    end)
  end
end)

describe("a stream", function()
  for _, status in ipairs({ "completed", "cancelled" }) do
    it("that is slow enough to be read only once a frame can be " .. status, function()
      local first, second = Provider.gate(), Provider.gate()
      local world = World.new({ script = { { text = { "One ", first, "two ", second, "three." } } } })
      local run = world:spawn({ "run", "--json", "--prompt", "Go", "--session", "s.session.md" })
      first:wait()
      vim.wait(300) -- it is the stream's age that counts
      first:release()
      World.wait(function()
        return world:read("s.session.md"):find("two")
      end)
      if status == "completed" then
        second:release()
      else
        run:signal("sigint")
      end
      assert.equal(status, run:wait().json.status)
      assert.matches(status == "completed" and "One two three%." or "One two", world:read("s.session.md"))
    end)
  end

  it("may be about think tags", function()
    for _, text in ipairs({ "End it with `</think>`.", "Use <think> and\n</think> around it.", "a <", "<thin" }) do
      assert.equal(text, World.new({ provider = "openai-chat", script = { text } }):ask("How?").json.reply)
    end
  end)

  for _, api in ipairs({ "anthropic", "openai-chat", "openai-responses" }) do
    it("of " .. api .. " runs no call that the length limit cut", function()
      local cut = { name = "write", json = '{"path":"new.txt","content":"ha' }
      local script = { { text = "Writing.", calls = { cut }, stop = "length" } }
      local world = World.new({ provider = { kind = api, default = "Next." }, script = script })
      local run = world:ask("Go.")
      assert.equal("failed", run.json.status)
      assert.not_matches("agent:tool", world:session(run), 1, true)
      assert.is_false(world:exists("new.txt"))
      world:ask(nil, { "--session", run.json.session })
      assert.matches("smaller pieces", world.provider:last().last.text)
    end)
  end
end)
