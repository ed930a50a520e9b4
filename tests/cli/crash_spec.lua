local World = require("support.world")
local S = require("support.scripted")

local FILE = "s.session.md"

describe("the audit log", function()
  local function logged()
    local world = World.new({ files = { a = "x" }, script = { S.call("read", { path = "a" }), "Done." } })
    local path = world:ask("Go").json.audit
    return world, path, vim.split(world:read(path), "\n", { trimempty = true })
  end

  it("has each turn, attempt, call and result in order, and no credential", function()
    local world, path = logged()
    local types = vim.tbl_map(function(record)
      return record.type
    end, world:json_lines(path))
    assert.same({ "turn", "attempt", "usage", "call", "result", "attempt", "usage", "turn_end" }, types)
    S.lacks(world:read(path), world.provider.key)
    S.contains(world:run({ "audit", "verify", path }).stdout, "ok: 8 records")
    local session = vim.json.decode(world:read(vim.fs.dirname(path) .. "/meta.json")).path
    S.contains(world:run({ "audit", "verify", session }).stdout, "ok: 8 records")
  end)

  it("shows a record that was altered, cut out or moved", function()
    local world, path, lines = logged()
    local function verify(change)
      local copy = vim.deepcopy(lines)
      change(copy)
      world:write(path, table.concat(copy, "\n") .. "\n")
      local run = world:run({ "audit", "verify", path })
      assert.equal(1, run.code)
      return run.stderr
    end
    assert.matches(
      ":4: this record was altered",
      verify(function(copy)
        copy[4] = S.replace(copy[4], '"read"', '"glob"')
      end)
    )
    assert.matches(
      ":4: this record does not follow",
      verify(function(copy)
        table.remove(copy, 4)
      end)
    )
    assert.matches(
      ":1: this record does not follow",
      verify(function(copy)
        copy[1], copy[2] = copy[2], copy[1]
      end)
    )
  end)

  it("stays whole when ten processes append at once", function()
    local world, runs = World.new({ files = { a = ("x"):rep(20000) } }), {}
    world.provider.default = function(request)
      return #request.results < 5 and S.call("read", { path = "a" }) or "Done."
    end
    for i = 1, 10 do
      world:write(i .. ".session.md", "---\nid: shared\n---\n# @user\nGo")
      runs[i] = world:spawn({ "run", "--json", "--session", i .. ".session.md" })
    end
    for _, run in ipairs(runs) do
      assert.equal(0, run:wait().code)
    end
    assert.equal(50, #S.of_type(world:audit(runs[1]), "result"))
    assert.equal(0, world:run({ "audit", "verify", runs[1].json.audit }).code)
  end)
end)

describe("a full disk", function()
  it("gives an error, and leaves every file whole", function()
    local big = ("line\n"):rep(8000)
    local world = World.new({ files = { a = "old\n" } })
    local function limited(...)
      return world:exec({ "sh", "-c", 'ulimit -f 40; exec "$0" "$@"', require("support.paths").agent, "run", ... })
    end
    world.provider:script({ S.call("edit", { path = "a", edits = { { old = "old\n", new = big } } }) })
    local run = limited("--prompt", "Go", "--session", FILE)
    assert.equal(1, run.code)
    S.contains(run.stderr, "File too large")
    assert.equal("old\n", world:read("a"))
    assert.matches("\nGo\n\n# @assistant\n[^\n]*%-%->$", world:read(FILE))

    local text = "# @user\n" .. big
    world:write(FILE, text)
    world.provider:script({ "Ok." })
    assert.equal(1, limited("--session", FILE).code)
    assert.equal(text, world:read(FILE))
    assert.same({ "a", FILE }, vim.fn.readdir(world.project))
  end)
end)
