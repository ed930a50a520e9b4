local Backend = require("support.backend")
local World = require("support.world")
local S = require("support.scripted")

local call, contains, lacks = S.call, S.contains, S.lacks

local function history(exchanges)
  local parts = { "# @system\n\nBe brief." }
  for i = 1, exchanges do
    local answer = ("Answer %d. "):format(i) .. ("Words. "):rep(140)
    table.insert(
      parts,
      ('# @user\n\nQuestion %d\n\n# @assistant\n<!-- agent:turn {"id":"t%d"} -->\n\n%s'):format(i, i, answer)
    )
  end
  return vim.trim(table.concat(parts, "\n\n"))
end

-- A provider that tells a request for a summary by its lack of tools.
local function summarising(context, replies)
  local world = World.new({ provider = { kind = "openai-chat", context = context } })
  world.summaries = {}
  world.provider.default = function(request)
    if #request.tools > 0 then
      return table.remove(replies, 1)
    end
    table.insert(world.summaries, request)
    return "Summary " .. #world.summaries
  end
  return world
end

describe("compaction", function()
  it("puts a summary in place of the history, keeps the draft and archives the rest", function()
    local world = summarising(nil, { "Ok." })
    local backend = Backend.start(world)
    local old = history(2) .. "\n\n# @user\n\nDraft"
    local text = backend:send(old, "session/compact", { instructions = "Mind the tests." })
    assert.equal(
      '# @system\n\nBe brief.\n\n# @user\n\n<!-- agent:summary {"turns":["t1","t2"]} -->\nSummary 1\n'
        .. "<!-- /agent:summary -->\n\n# @user\n\nDraft",
      text
    )
    assert.matches("Question 1.*Answer 2.*Mind the tests.", world.summaries[1].text)
    assert.equal(old, world:read(S.of_type(world:audit(), "compaction")[1].archive))
    backend:send(text)
    assert.matches("Summary 1.*Draft", world.provider:last().text)
  end)

  it("works in stages on an overflow error, when the history is already too long", function()
    local world = summarising(4000, { "Ok." })
    local text, result = Backend.start(world):send(history(20) .. "\n\n# @user\n\nLast request")
    assert.equal("completed", result.status)
    assert.is_true(#world.summaries > 1)
    contains(world.summaries[2].text, "Summary 1")
    contains(world.summaries[#world.summaries].text, "Answer 20.")
    assert.matches("Summary %d+\n.*Last request\n\n# @assistant\n[^\n]*\n\nOk.$", text)
  end)

  it("comes by itself between rounds, and repeats the instructions and the request as they were", function()
    local read = { name = "read", args = { path = "a" } }
    local world = summarising(nil, { { calls = { read, read, read, read } }, "Ok." })
    world:write("a", ("filler text\n"):rep(1500))
    world:configure({ models = { [world.provider.ref] = { context = 5000 } } })
    local text, result = Backend.start(world):send("# @system\n\nBe brief.\n\n# @user\n\nRead a")
    assert.equal("completed", result.status)
    assert.equal("Be brief.", world.provider:last().system)
    assert.matches("Summary %d\n</summary>%s*Read a$", world.provider:last().text)
    lacks(text, "filler")
    assert.matches('Read a\n\n# @assistant\n<!%-%- agent:turn {"id":"%w+"} %-%->\n\nOk.$', text)
  end)

  local READ = '<!-- agent:tool {"id":"a","name":"read"} -->\n```\n'
    .. ("filler text\n"):rep(1500)
    .. "```\n<!-- /agent:tool -->"

  local function send_in_context(context, text, replies)
    local world = summarising(nil, replies)
    world:write("a", "one")
    world:configure({ models = { [world.provider.ref] = { context = context } } })
    return world, Backend.start(world):send("# @system\n\nBe brief.\n\n# @user\n\n" .. text)
  end

  it("keeps a prefill that follows calls", function()
    local world, text = send_in_context(5000, "Read a\n\n# @assistant\n\n" .. READ .. "\n\nIt holds", { "filler." })
    assert.equal("It holds", world.provider:last().messages[2].text)
    assert.matches("Summary.*Read a\n\n# @assistant\n+<!%-%- agent:turn [^\n]*\n\nIt holds filler.$", text)
  end)

  it("repeats a request that was typed right below a summary", function()
    local summary = "<!-- agent:summary -->\nOld\n<!-- /agent:summary -->"
    local world = send_in_context(5000, summary .. "\n\nRead a\n\n# @assistant\n\n" .. READ, { "Ok." })
    assert.matches("^<summary[^\n]*\nSummary %d\n</summary>%s*Read a$", world.provider:last().text)
  end)

  it("does not take every round's results when it is the request that fills the context", function()
    local read = call("read", { path = "a" })
    local world = send_in_context(5000, ("Long request. "):rep(1200), { read, read, "Ok." })
    assert.same({ 0, 2 }, { #world.summaries, #world.provider:last().results })
  end)

  it("is not brought on by one result, which is cut to fit a small context", function()
    for name, args in pairs({ read = { path = "a" }, search = { pattern = "filler" }, bash = { command = "cat a" } }) do
      local world = summarising(nil, { call(name, args), "Ok." })
      world:write("a", (("filler "):rep(25) .. "\n" .. ("filler,"):rep(25) .. "\n"):rep(200))
      world:configure({ models = { [world.provider.ref] = { context = 4096 } } })
      world:ask("Look")
      local result = world.provider:last().results[1].text
      assert.equal(0, #world.summaries)
      assert.is_true(#result > 3000 and #result < 4500)
    end
  end)

  it("changes nothing if it fails", function()
    local world = World.new({ script = { { text = "Half a summ", stop = "length" } } })
    local text, result = Backend.start(world):send(history(2), "session/compact")
    assert.equal(history(2), text)
    contains(result.error, "which is unchanged")
  end)
end)

describe("the history", function()
  local function two_reads()
    local world = World.new({
      files = { a = ("aaa\n"):rep(100), b = ("bbb\n"):rep(100) },
      script = { call("read", { path = "a" }), call("read", { path = "b" }), "Ok." },
    })
    local backend = Backend.start(world)
    return world, backend, (backend:send("# @user\n\nRead both"))
  end

  it("is cleared of old output, which the model can read back, in a fork too", function()
    local world, backend, text = two_reads()
    text = backend:send(text, "session/clear", { keep = 1 })
    lacks(text, "aaa")
    contains(text, "bbb")
    local _, fork = backend:send(text, "session/fork", { name = "Other: way" })
    world.provider:script({ call("read", { path = text:match("log:%d+") }), "Ok." })
    local run = world:ask("Look again", { "--session", fork.path })
    assert.equal(world:read("a"), world.provider:last().results[3].text)
    contains(world:session(run), 'title: "Other: way"')
    lacks(world:session(run), text:match("id: %w+"))
    assert.equal(0, world:run({ "audit", "verify", run.json.audit }).code)
  end)

  it("is cleared of images too", function()
    local png = "\137PNG\r\n\26\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\8\2\0\0\0"
    local world = World.new({ files = { a = png }, script = { call("read", { path = "a" }), "Ok.", "Ok." } })
    local backend = Backend.start(world)
    local text = backend:send(backend:send("# @user\n\nLook"), "session/clear", { keep = 0 })
    backend:send(text .. "\n\n# @user\n\nMore")
    assert.same({ 1, 0 }, { #world.provider.requests[2].images, #world.provider:last().images })
  end)

  it("is forked up to the message at a line", function()
    local world = World.new()
    local _, fork = Backend.start(world):send(history(3), "session/fork", { line = 10 })
    assert.matches("Answer 1[^#]*# @user\n\n$", world:read(fork.path))
  end)

  it("has a call run again with its edited arguments", function()
    local world, backend, text = two_reads()
    world:write("c", "sea")
    text = S.replace(text, '"path":"a"', '"path":"c"')
    local line = #vim.split(text:match('^.-"path":"c"'), "\n")
    text = backend:send(text, "call/rerun", { line = line + 2 })
    assert.matches('"path":"c"}} %-%->\n```\nsea\n```\n.*bbb.*Ok.$', text)
    assert.equal(3, #world.provider.requests)
  end)
end)

describe("serve", function()
  it("answers what is no request with an error, and goes on", function()
    local backend = Backend.start(World.new())
    backend.process:write("not json\n[]\n\n")
    assert.equal(-32601, select(2, backend:call("nonsense")).code)
    assert.equal(-32602, select(2, backend:call("turn/send", { text = "x" })).code)
    assert.same({ -32700, -32600 }, { backend.errors[1].code, backend.errors[2].code })
    assert.equal(2, backend:call("initialize", { protocol = 2 }).protocol)
    backend.process:close_stdin()
    assert.equal(0, backend.process:wait().code)
  end)

  it("lets a waiting call run when the mode is widened, and gives each call a result when stopped", function()
    local world = World.new({ settings = { approval = "ask" } })
    local function write(path)
      return { name = "write", args = { path = path, content = "x" } }
    end
    world.provider:script({ { calls = { write("a"), write(world.root .. "/b"), write("c") } } })
    local backend, asked = Backend.start(world), 0
    backend.answers.approve = function()
      asked = asked + 1
      backend:notify(asked == 1 and "session/mode" or "turn/stop", { session = 1, mode = "auto" })
    end
    local text, result = backend:send("# @user\n\nGo")
    assert.equal("cancelled", result.status)
    assert.same({ true, false, false }, { world:exists("a"), world:exists(world.root .. "/b"), world:exists("c") })
    assert.equal(2, select(2, text:gsub("Not run: the turn was stopped", "")))
  end)

  it("runs no call that is not in the saved file", function()
    local world = World.new({ script = { call("write", { path = "a", content = "x" }) } })
    local backend = Backend.start(world)
    backend.answers.save = function()
      return { error = "no space left on device" }
    end
    contains(select(2, backend:send("# @user\n\nGo")).error, "no space left")
    assert.is_false(world:exists("a"))
  end)
end)
