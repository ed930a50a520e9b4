-- The Makefile and scripts/, in a scratch checkout. Stand-ins on PATH keep them from installing anything.

local World = require("support.world")
local http = require("support.http")
local paths = require("support.paths")

local function checkout(options)
  local world = World.new(options)
  world.env.PATH = world:path("~/bin") .. ":" .. world.env.PATH
  vim.fn.mkdir(world:path("~/checkout/build"), "p")
  vim.fn.mkdir(world:path("~/checkout/backend/data"), "p")
  local sources = vim.tbl_map(function(name)
    return paths.checkout .. "/" .. name
  end, { "Makefile", "scripts" })
  assert.equal(0, world:exec({ "cp", "-R", unpack(vim.list_extend(sources, { world:path("~/checkout") })) }).code)
  assert(vim.uv.fs_symlink(paths.agent, world:path("~/checkout/build/nvim-agent")))
  return world
end

local function stand_in(world, name, body)
  vim.uv.fs_chmod(world:write("~/bin/" .. name, "#!/bin/sh\n" .. body .. "\n"), tonumber("755", 8))
end

local function script(world, name, args, options)
  return world:start({ world:path("~/checkout/scripts/" .. name), unpack(args) }, options)
end

local function make_run(world, args, options)
  world:write("~/checkout/scripts/packages.txt", "")
  return world:start({ "make", "run", "SUBMAKE=true", unpack(args) }, {
    cwd = "~/checkout",
    pty = options and options.pty,
  })
end

local function says(text, output)
  assert.truthy(output:find(text, 1, true), output)
end

describe("setup", function()
  local function lacking_a_package()
    local world = checkout({ provider = false })
    world:write("~/checkout/scripts/packages.txt", "run sh shell - - -\nrun widget widget-deb - - -\n")
    stand_in(world, "id", "echo 1000")
    stand_in(world, "sudo", 'echo "$*" >>~/sudo.log; cp ~/bin/id ~/bin/widget')
    stand_in(world, "apt-get", "exit 1")
    return world
  end

  it("names only what is missing, and runs no sudo unasked", function()
    for _, args in ipairs({ { "--check", "run" }, { "run" } }) do
      local world = lacking_a_package()
      local setup = script(world, "setup", args):wait()
      assert.equal(2, setup.code)
      says("sudo apt-get install -qq --no-install-recommends widget-deb\n", setup.stderr)
      assert.is_false(world:exists("~/sudo.log"))
    end
  end)

  it("knows apk and zypper", function()
    for manager, line in pairs({ apk = "apk add widget-apk\n", zypper = "install --no-recommends widget-rpm\n" }) do
      local world = checkout({ provider = false })
      world:write("~/checkout/scripts/packages.txt", "run widget - - - widget-rpm widget-apk -\n")
      stand_in(world, manager, "exit 1")
      for _, name in ipairs({ "dirname", "id", "tr" }) do
        vim.uv.fs_symlink(vim.fn.exepath(name), world:path("~/bin/" .. name))
      end
      world.env.PATH = world:path("~/bin")
      says(line, script(world, "setup", { "--check", "run" }):wait().stderr)
    end
  end)

  it("installs after a yes, and not after a no", function()
    for answer, agreed in pairs({ y = true, n = false }) do
      local world = lacking_a_package()
      local setup = script(world, "setup", { "run" }, { pty = true })
      setup:wait_output("[Y/n]")
      setup:write(answer .. "\n")
      assert.equal(agreed and 0 or 2, setup:wait().code)
      assert.equal(agreed, world:exists("~/sudo.log"))
    end
  end)
end)

describe("tool", function()
  it("gets busted from LuaRocks once, into its own folder", function()
    local world = checkout({ provider = false })
    stand_in(
      world,
      "luarocks",
      'echo "$1 $4 $5" >>~/log; mkdir -p "$3/share/lua/5.1/busted"; touch "$3/share/lua/5.1/busted/runner.lua"'
    )
    for _ = 1, 2 do
      assert.truthy(
        package.searchpath("busted.runner", script(world, "tool", { "busted" }):wait().stdout:match("[^\n]*"))
      )
    end
    assert.equal("--lua-version=5.1 install busted\n", world:read("~/log"))
  end)

  it("replaces an old Neovim with the release, once, when conda-forge fails", function()
    local world = checkout({ provider = false })
    stand_in(world, "nvim", "echo NVIM v0.7.2")
    stand_in(world, "micromamba", "exit 1")
    stand_in(world, "../release/nvim-any/bin/nvim", "echo NVIM v0.12.2")
    stand_in(world, "curl", 'until [ "$1" = -o ]; do shift; done; echo "$3" >>~/urls; tar -czf "$2" -C ~/release .')
    for _ = 1, 2 do
      assert.matches("/nvim%-agent%-tools/.*/nvim%-any/bin/nvim\n$", script(world, "tool", { "nvim" }):wait().stdout)
    end
    assert.matches("^https://github.com/neovim/neovim/releases/download/%S+%.tar%.gz\n$", world:read("~/urls"))
  end)
end)

describe("check-layers", function()
  local function check(files)
    files["base/buf.h"] = files["base/buf.h"] or ""
    local world = checkout({ provider = false, files = files })
    return script(world, "check-layers", { world.project }):wait()
  end

  it("lets a folder use its own headers and lower ones", function()
    assert.equal(0, check({ ["io/sse.c"] = '#include "io/sse.h"\n#include "base/buf.h"\n' }).code)
  end)

  it("refuses a higher layer, a peer, a relative path and a circle", function()
    for message, files in pairs({
      ["io/sse.c:1: io/ may not include agent/agent.h"] = { ["io/sse.c"] = '#include "agent/agent.h"\n' },
      ["mcp/ may not include provider/model.h"] = { ["mcp/client.c"] = '#include "provider/model.h"\n' },
      ["with its folder"] = { ["io/sse.c"] = '#include "../agent/agent.h"\n' },
      ["circle"] = { ["base/buf.h"] = '#include "base/str.h"\n', ["base/str.h"] = '#include "base/buf.h"\n' },
    }) do
      local checked = check(files)
      assert.not_equal(0, checked.code)
      says(message, checked.stderr)
    end
  end)
end)

describe("check-lua-layers", function()
  local function check(files)
    files["agent/util/text.lua"] = files["agent/util/text.lua"] or ""
    files["agent/ui/init.lua"] = 'require("agent.util.text")\n'
    local world = checkout({ provider = false, files = files })
    return script(world, "check-lua-layers", { world.project }):wait()
  end

  it("refuses a higher layer however it is loaded, a circle, and a field with two writers", function()
    assert.equal(0, check({}).code)
    for message, files in pairs({
      ["agent.util.text may not use agent.ui"] = { ["agent/util/text.lua"] = 'function f() call("agent.ui") end\n' },
      ["the whole name"] = { ["agent/util/text.lua"] = 'require("agent." .. name)\n' },
      ["circle"] = {
        ["agent/util/text.lua"] = 'require("agent.util.b")\n',
        ["agent/util/b.lua"] = 'require("agent.util.text")\n',
      },
      ["session.job is also written"] = {
        ["agent/session/a.lua"] = "session.job = nil\n",
        ["agent/session/b.lua"] = "x, session.job = 1, 2\n",
      },
    }) do
      local checked = check(files)
      assert.not_equal(0, checked.code)
      says(message, checked.stderr)
    end
  end)
end)

describe("make run", function()
  -- No provider is set, the hub has only the second model, and "llama.cpp" is a scripted provider.
  local function without_provider()
    local world = checkout({ provider = "llama.cpp", script = { { text = "Hello from here." } } })
    os.remove(world.config .. "/settings.json")
    world.hub = http.serve(function(request, response)
      local found = request.path:find("Qwen3-0.6B", 1, true)
      response:send(found and 200 or 404, found and request.method == "GET" and "weights" or "")
    end)
    world.env.HF_ENDPOINT = world.hub.url
    world.server = world:marker()
    stand_in(
      world,
      "llama-server",
      ("echo listening on %s; exec sleep %s"):format(world.provider.base_url, world.server)
    )
    return world
  end

  it("passes the prompt as text, and runs it in DIR", function()
    local world = checkout({ script = { { text = "Done." } } })
    local prompt = [[--it's "quoted" $HOME $(shell touch made) `touch ran` \n #1; 50% é]] .. "\nline two"
    local run = make_run(world, { "DIR=~/project", "PROMPT=" .. prompt }):wait()
    assert.equal("Done.\n", run.stdout, run:describe())
    says("\n" .. prompt .. "\n", world:session())
    says(world.project, world:session())
    assert.is_false(world:exists("~/checkout/made") or world:exists("~/checkout/ran"))
  end)

  it("falls back to a smaller model, says so, and stops its server", function()
    local world = without_provider()
    local run = make_run(world, { "DIR=~/project", "PROMPT=hi" }):wait()
    assert.equal("Hello from here.\n", run.stdout, run:describe())
    says("Falling back to Qwen3-0.6B", run.stderr)
    assert.equal("weights", world:read("~/.cache/nvim-agent-tools/models/Qwen3-0.6B.gguf"))
    assert.is_false(world:alive(world.server))
  end)

  it("asks on a terminal before it downloads", function()
    local world = without_provider()
    local run = make_run(world, { "PROMPT=hi" }, { pty = true })
    run:wait_output(" MB) to ")
    run:write("n\n")
    assert.not_equal(0, run:wait().code)
    assert.is_false(world:exists("~/.cache/nvim-agent-tools/models"))
  end)

  it("reports broken settings instead of fetching a model", function()
    local world = without_provider()
    world:write(world.config .. "/settings.json", "{")
    says("settings.json", make_run(world, { "PROMPT=hi" }):wait().stderr)
    assert.same({}, world.hub.requests)
  end)
end)
