-- `make install`, `uninstall` and `dist`, and the main job outside the checkout. Only the plugin managers build;
-- elsewhere the binary under test stands in for that.
local Backend = require("support.backend")
local World = require("support.world")
local paths = require("support.paths")

local PLUGIN = "/share/nvim/site/pack/agent/start/agent.nvim"

local function succeed(world, argv, options)
  local run = world:exec(argv, options)
  assert(run.code == 0, run:describe())
  return run.stdout
end

local function make(world, folder, ...)
  return succeed(world, { "make", "--old-file=build/nvim-agent", ... }, { cwd = folder })
end

local function add_binary(world, folder)
  vim.fn.mkdir(world:path(folder .. "/build"), "p")
  assert(vim.uv.fs_copyfile(paths.agent, world:path(folder .. "/build/nvim-agent")))
end

-- ~/source is a repository of what users need from this checkout.
local function new_world()
  local world = World.new({
    files = { ["a.txt"] = "one\n" },
    script = {
      { calls = { { name = "read", args = { path = "a.txt" } } } },
      { calls = { { name = "edit", args = { path = "a.txt", edits = { { old = "one", new = "two" } } } } } },
      { calls = { { name = "bash", args = { command = "cp a.txt b.txt" } } } },
      "Done.",
    },
  })
  world.env.PATH = vim.fs.dirname(paths.nvim) .. ":" .. world.env.PATH
  vim.fn.mkdir(world:path("~/source"))
  local copy =
    "cp -R Makefile .gitignore backend doc ftdetect ftplugin lua plugin scripts ~/source && cd ~/source && rm -f doc/tags"
  succeed(
    world,
    { "sh", "-c", copy .. " && git init -q && git add . && git commit -qm Start" },
    { cwd = paths.checkout }
  )
  return world
end

local function does_the_job(world, init, before)
  world:write("~/.config/nvim/init.lua", init .. [[
    vim.api.nvim_create_autocmd("User", { pattern = "AgentTurnDone", command = "help agent-jail | qall!" })
  ]])
  local argv = vim.list_extend(before or {}, { "nvim", "--headless", "-c", "Agent Go" })
  succeed(world, argv)
  assert.equal("two\n", world:read("b.txt"))
end

describe("installing", function()
  it("from the tarball under ~/.local needs no configuration, in the jail either", function()
    local world = new_world()
    local name = world:run({ "--version" }).stdout:gsub("nvim%-agent (%S+)\n", "agent.nvim-%1")
    assert.equal(("build/%s.tar.gz\n"):format(name), make(world, "~/source", "dist"))
    succeed(world, { "tar", "-xf", ("source/build/%s.tar.gz"):format(name) }, { cwd = world.home })
    add_binary(world, "~/" .. name)
    make(world, "~/" .. name, "install", "PREFIX=~/.local")
    paths.remove(world:path("~/source"))
    paths.remove(world:path("~/" .. name))
    does_the_job(world, "", { world:path("~/.local/bin/nvim-agent"), "jail" })
  end)

  it("through DESTDIR gives a tree that can be moved, and uninstall leaves no file", function()
    local world = new_world()
    add_binary(world, "~/source")
    make(world, "~/source", "install", "DESTDIR=" .. world:path("~/a stage"), "PREFIX=/opt/it's")
    assert(vim.uv.fs_rename(world:path("~/a stage/opt/it's"), world:path("~/moved")))
    assert.is_true(world:exists("~/moved" .. PLUGIN .. "/doc/tags"))
    world.env.XDG_DATA_DIRS = world:path("~/moved/share")
    does_the_job(world, "")
    make(world, "~/source", "uninstall", "PREFIX=" .. world:path("~/moved"))
    assert.equal("", succeed(world, { "find", world:path("~/moved"), "!", "-type", "d" }))
  end)

  -- The manual's example under `tag`, for the repository ~/source.
  local function example(world, tag)
    world.env.CFLAGS = "-O0"
    World.wait.limit_ms = math.max(World.wait.limit_ms, 100000)
    local manual = paths.read(paths.checkout .. "/doc/agent.txt")
      .. paths.read(paths.checkout .. "/doc/agent-install.txt")
    local code = manual:match(vim.pesc(tag) .. "%*\n>lua\n(.-)\n<")
    return ("local URL = %q\n"):format("file://" .. world:path("~/source")), code
  end

  local with_pack = vim.fn.system({ paths.nvim, "--version" }):find("^NVIM v0%.11") and pending or it
  with_pack("through vim.pack, as the manual says", function()
    local world = new_world()
    local url, code = example(world, "agent-install-pack")
    does_the_job(world, url .. "vim.fn.confirm = function() return 1 end\n" .. code .. "\n")
  end)

  -- No system packages lazy.nvim, so this takes your own, or the clone that LAZY_NVIM names.
  local lazy = vim.env.LAZY_NVIM or vim.fn.stdpath("data") .. "/lazy/lazy.nvim"
  local with_lazy = vim.uv.fs_stat(lazy) and it or pending
  with_lazy("through lazy.nvim, as the manual says", function()
    local world = new_world()
    local url, code = example(world, "agent-install-lazy")
    local setup = "vim.opt.runtimepath:prepend(%q)\nrequire('lazy').setup({ %s }, { rocks = { enabled = false } })\n"
    does_the_job(world, url .. setup:format(lazy, code))
  end)
end)

describe("the handshake", function()
  it("passes between this plugin and this binary", function()
    local world = World.new({ provider = false })
    local setup = ("lua vim.opt.runtimepath:prepend(%q); require('agent').setup({ bin = %q })"):format(
      paths.checkout,
      paths.agent
    )
    succeed(world, { paths.nvim, "--clean", "--cmd", setup, "-l", paths.checkout .. "/nix/handshake.lua" })
  end)

  it("is refused by the binary to a plugin of another protocol, or of none", function()
    local backend = Backend.start(World.new({ provider = false }))
    for _, params in ipairs({ { protocol = 1 }, { protocol = "2" }, vim.empty_dict() }) do
      local result, err = backend:call("initialize", params)
      assert.is_nil(result)
      assert.matches("needs a plugin of protocol 2", err.message)
    end
  end)
end)
