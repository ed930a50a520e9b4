local World = require("support.world")
local calls = require("support.calls")

local PNG = "\137PNG\r\n\26\n" .. ("\0"):rep(16)

-- A session that has read an image of its own. Returns its file.
local function session(world, name, args)
  world:write(name .. ".png", PNG .. name)
  return select(2, calls(world, { { "read", path = name .. ".png" } }, args)).json.session
end

local function clean_up_years_later(world)
  assert.equal(0, world:exec({ "find", world.state, "-exec", "touch", "-t", "202001010000", "{}", "+" }).code)
  calls(world, {})
end

-- Less those of the session that set off the clean-up.
local function counts(world)
  local function count(folder)
    return #vim.fn.readdir(world.state .. "/" .. folder)
  end
  return { stores = count("store") - 1, turns = count("turns") - 1, assets = count("assets") }
end

describe("the clean-up", function()
  it("removes what only a deleted session needed", function()
    local world = World.new()
    local deleted, kept = session(world, "a"), session(world, "b")
    session(world, "c", { "--session", world:path("c.session.md") })
    os.remove(deleted)
    clean_up_years_later(world)
    assert.same({ stores = 2, turns = 2, assets = 2 }, counts(world))
    assert.equal(1, #calls(world, {}, { "--session", kept })[1].images)
  end)

  it("removes old captures, and keeps new ones", function()
    local world = World.new({ settings = { capture = true } })
    calls(world, {})
    local old = vim.fn.readdir(world.state .. "/captures")
    clean_up_years_later(world)
    local left = vim.fn.readdir(world.state .. "/captures")
    assert.equal(#old, #left)
    assert.is_false(vim.list_contains(left, old[1]))
  end)

  it("removes the copy of a certificate bundle that has long gone unused", function()
    local world = World.new()
    local folder = "~/.cache/nvim-agent/authorities"
    world:write(folder .. "/old/a.0", "a")
    world:write(folder .. "/used/b.0", "b")
    assert.equal(0, world:exec({ "touch", "-t", "202001010000", world:path(folder .. "/old") }).code)
    calls(world, {})
    assert.same({ "used" }, vim.fn.readdir(world:path(folder)))
  end)

  it("removes what killed processes and former servers left, but no sandbox's unsettled baseline", function()
    local world = World.new()
    local cache = world:path("~/.cache/nvim-agent")
    local left = { world.state .. "/locks/old", cache .. "/mcp/old.json", cache .. "/sandbox/baselines/unsettled/a" }
    for _, path in ipairs(left) do
      world:write(path, "x")
    end
    assert.equal(0, world:exec({ "mkdir", world.state .. "/detached", cache .. "/sandbox/baselines/empty" }).code)
    local socket = assert(vim.uv.new_pipe())
    assert(socket:bind(world.state .. "/detached/old"))
    assert.equal(0, world:exec({ "find", cache, "-exec", "touch", "-t", "202001010000", "{}", "+" }).code)
    clean_up_years_later(world)
    for _, folder in ipairs({ world.state .. "/locks", world.state .. "/detached", cache .. "/mcp" }) do
      assert.same({}, vim.fn.readdir(folder))
    end
    assert.same({ "unsettled" }, vim.fn.readdir(cache .. "/sandbox/baselines"))
    socket:close()
  end)

  it("removes the temporary files that a kill left in our folders", function()
    local world = World.new()
    local name, left = "/.nvim-agent-abcd1234.tmp", {}
    for _, folder in ipairs({ world.config, world.state .. "/tokens", "~/.cache/nvim-agent", world.project }) do
      table.insert(left, world:write(folder .. name, ""))
      vim.uv.fs_utime(left[#left], 1, 1)
    end
    table.insert(left, world:write(world.state .. name, "still being written"))
    calls(world, {})
    assert.same(
      { false, false, false, true, true },
      vim.tbl_map(function(path)
        return world:exists(path)
      end, left)
    )
  end)

  it("keeps what only a file in a session's store names", function()
    local world = World.new()
    local deleted = session(world, "a")
    local text = world:read(deleted)
    os.remove(deleted)
    local _, run = calls(world, {})
    world:write(("%s/store/%s/more/a.md"):format(world.state, world:session(run):match("\nid: (%w+)")), text)
    clean_up_years_later(world)
    assert.equal(1, counts(world).assets)
  end)

  it("keeps all of a session whose file the user has moved", function()
    local world = World.new()
    assert(os.rename(session(world, "a", { "--session", world:path("a.session.md") }), world:path("~/b.session.md")))
    clean_up_years_later(world)
    assert.same({ stores = 1, turns = 1, assets = 1 }, counts(world))
  end)
end)
