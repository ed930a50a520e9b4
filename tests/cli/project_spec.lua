local Backend = require("support.backend")
local World = require("support.world")
local scripted = require("support.scripted")

local function inotify_watches(pid)
  local count = 0
  for name in vim.fs.dir(("/proc/%d/fdinfo"):format(pid)) do
    local file = io.open(("/proc/%d/fdinfo/%s"):format(pid, name))
    count = count + (file and select(2, (file:read("a") or ""):gsub("inotify wd:", "")) or 0)
    local _ = file and file:close()
  end
  return count
end

-- Reading a folder moves its access time, once that has been set back.
local function was_listed(path)
  local listed = vim.uv.fs_stat(path).atime.sec > 1
  vim.uv.fs_utime(path, 1, 1)
  return listed
end

describe("the sessions of a project", function()
  it("share one survey of it, which holds no watches", function()
    local world = World.new({ git = true, files = { [".gitignore"] = "node_modules\n" } })
    for i = 1, 1000 do
      vim.fn.mkdir(world:path("node_modules/p/" .. i), "p")
    end
    world:write("api/.env", "PASSWORD=hunter")
    local backend = Backend.start(world)
    local deep = world:path("node_modules/p/9")
    for session = 1, 3 do
      world.provider:script({ scripted.call("bash", { command = "rev api/.env" }), "Done." })
      assert(backend:call("turn/send", backend:document("# @user\n\nGo.", session)))
      assert.matches("Done.", backend.texts[session], 1, true)
      assert.no.matches("retnuh", backend.texts[session], 1, true)
      assert.is_false(was_listed(deep) and session > 1)
    end
    assert.is_true(inotify_watches(backend.process.pid) < 10)
  end)

  it("know the secrets in a top folder of thousands of names, as these come and go", function()
    local world = World.new()
    for i = 1, 2000 do
      assert(io.open(world:path("a-rather-long-name-" .. i), "w")):close()
    end
    local backend = Backend.start(world)
    for session, value in ipairs({ "Zq81first7Kx", "Zq81second7Kx" }) do
      world:write(".env." .. session, "PASSWORD=" .. value)
      world:write("notes.txt", "It is " .. value)
      world.provider:script({ scripted.call("read", { path = "notes.txt" }), "Done." })
      assert(backend:call("turn/send", backend:document("# @user\n\nGo.", session)))
      assert.matches("It is [secret]", backend.texts[session], 1, true)
    end
  end)

  it("look among the packages again once git is told of a repository there", function()
    local world = World.new({ git = true })
    world:write("node_modules/p/q/a", "")
    local plant = "cd node_modules/p/q; git init -q; git commit -qm a --allow-empty; git config core.fsmonitor x"
    local results = require("support.shell")(world, { "sleep 0.1", "true", plant, "git add node_modules/p/q" })
    scripted.contains(vim.inspect(results), "node_modules/p/q/.git/config, which the host would run")
    assert.is_false(world:exists("node_modules/p/q/.git/config"))
  end)
end)
