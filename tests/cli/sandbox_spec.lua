-- Each way out that doc/sandbox.md names, tried against files and sockets that the test makes.
local World = require("support.world")
local calls = require("support.calls")
local http = require("support.http")
local scripted = require("support.scripted")
local shell = require("support.shell")

local contains, lacks = scripted.contains, scripted.lacks
local SECRET = "not a value that is scrubbed"

-- Secrets are read through `rev`, so that it is not the scrubbing of results that hides them.
local function leaks(result)
  return result.text:find(SECRET:reverse(), 1, true) ~= nil
end

local function all_fail(world, commands, args)
  local results = shell(world, commands, args)
  for i, result in ipairs(results) do
    assert(result.is_error, ("%s succeeded: %s"):format(vim.inspect(commands[i]), result.text))
  end
  return results
end

local function executable(world, path, text)
  vim.uv.fs_chmod(world:write(path, text), tonumber("755", 8))
end

-- A program for `python3 -c` that can make raw system calls.
local function python(code)
  return "python3 -c 'import ctypes, os, socket; libc = ctypes.CDLL(None, use_errno=True); " .. code .. "'"
end
local SYSTEM_PATH = { PATH = "/usr/local/bin:/usr/bin:/bin" }

describe("the sandbox's files", function()
  it("can be written only in the project and a /tmp of the session's own", function()
    local world = World.new()
    local name = "/tmp/" .. World.marker()
    local results = shell(world, {
      "echo a >a; echo b >" .. name,
      "cat " .. name,
      "touch ~/x",
      "touch " .. world.root .. "/x",
      "ln -s ~/y link; echo y >link",
      "mv " .. world.project .. " " .. world.project .. "2",
      "grep ' / ' /proc/self/mountinfo | tail -1 | cut -d' ' -f6",
    })
    assert.same({ "a\n", "b" }, { world:read("a"), results[2].text })
    for i = 3, 6 do
      assert.is_true(results[i].is_error)
      contains(results[i].text, "access: host")
    end
    assert.matches("^ro,", results[7].text)
    assert.is_false(world:exists(name) or world:exists("~/x") or world:exists("~/y"))
    assert.same({}, vim.fn.readdir(world:path("~/.cache/nvim-agent/sandbox/sessions")))
  end)

  it("leave out home, but for toolchains and git's settings", function()
    local world = World.new()
    local hidden = { "~/.bashrc", "~/.ssh/id", "~/notes/a", "~/.cargo/credentials.toml", "~/.cache/token" }
    vim.list_extend(hidden, { world.state .. "/tokens/a", world.config .. "/a", world.root .. "/run/a" })
    for _, path in ipairs(hidden) do
      world:write(path, SECRET)
    end
    executable(world, "~/tools/bin/tool", "#!/bin/sh\necho works")
    world.env.PATH = world:path("~/tools/bin:") .. world.env.PATH
    world:write("~/.gitconfig", "[include]\npath = .gitconfig.local\n")
    world:write("~/.gitconfig.local", "[user]\nname = Included\n")
    local results = shell(world, { "rev " .. table.concat(hidden, " "), "tool; git config user.name", "ls ~/notes" })
    assert.is_false(leaks(results[1]))
    assert.equal("works\nIncluded", results[2].text)
    contains(results[3].text, "The sandbox hides " .. world:path("~/notes"))
  end)

  it("hide the project's secrets, however they are reached", function()
    local files = { [".env.example"] = "example", ["a/b/.env.local"] = SECRET, ["private/x"] = SECRET }
    local world = World.new({ files = files, settings = { sandbox = { deny_read = { "private", "conf/prod" } } } })
    for _, path in ipairs({ ".env", "conf/prod", "target" }) do
      world:write(path, SECRET)
    end
    vim.uv.fs_symlink("target", world:path(".env.linked"))
    local results = shell(world, {
      "cat .env.example",
      "cat .env",
      "ln .env h; ln -s .env s; mv .env m; mv a node_modules; mv conf c; echo x >.env; umount .env",
      "touch .env.restart",
      "find . -type f -o -type l | xargs rev; rev /proc/*/root/$PWD/.env",
    })
    assert.equal("example", results[1].text)
    contains(results[2].text, "The sandbox hides .env")
    assert.is_false(leaks(results[5]))
    assert.same({ SECRET, SECRET }, { world:read(".env"), world:read("node_modules/b/.env.local") })
  end)

  it("hide a secret that is new or replaced, in a small project or a large one", function()
    local world = World.new({ files = { [".env"] = "old" } })
    for i = 100, 300 do
      world:write(i .. "/a", "")
    end
    local steps = { "true" }
    for _, path in ipairs({ "100/.env", "300/.env", "299/new/.env", ".env" }) do
      table.insert(steps, function()
        vim.uv.fs_rename(world:write(path .. "-new", SECRET), world:path(path))
      end)
      table.insert(steps, "rev .env */.env */*/.env")
    end
    assert.same({}, vim.tbl_filter(leaks, shell(world, steps)))
  end)

  it("follow the settings and the mode", function()
    local world = World.new({ git = true, settings = { sandbox = { allow_write = { "~/out" } } } })
    world:write("~/out/a", "")
    assert.is_falsy(shell(world, { "touch ~/out/b" })[1].is_error)
    local results = all_fail(world, { "touch a", "touch ~/out/c", "git tag a" }, { "--approval", "read-only" })
    contains(results[1].text, "read-only in this mode")
  end)

  it("keep caches per project, and the user's own untouched", function()
    local world = World.new({ files = { ["~/.cargo/registry/a"] = "theirs", ["~/other/a"] = "" } })
    local results = shell(world, {
      "echo built >~/.cache/b; cat ~/.cargo/registry/a",
      { "echo ours >~/.cargo/registry/a", access = "network" },
    })
    assert.equal("theirs", results[1].text)
    local read = "cat ~/.cache/b ~/.cargo/registry/a"
    local layered = not results[2].is_error -- bubblewrap 0.11 or newer
    assert.equal(layered and "built\nours" or "built\ntheirs", shell(world, { read })[1].text)
    assert.matches("No such file.*theirs", shell(world, { read }, nil, { cwd = "~/other" })[1].text)
    assert.same({ "theirs", false }, { world:read("~/.cargo/registry/a"), world:exists("~/.cache/b") })
  end)

  it("have download caches of their own once that is needed, where there are no layers", function()
    local world = World.new({ files = { ["~/.cargo/registry/a"] = "theirs", ["~/go/pkg/mod/a"] = "theirs" } })
    local old =
      '#!/bin/sh\ncase "$*" in *--overlay*) echo "Unknown option --overlay-src" >&2; exit 1;; esac\nexec %s "$@"'
    executable(world, world.root .. "/bin/bwrap", old:format(vim.fn.exepath("bwrap")))
    world.env.PATH = world.root .. "/bin:" .. world.env.PATH
    local download = "echo ours | tee ~/.cargo/registry/b >~/go/pkg/b"
    local results =
      shell(world, { "cat ~/.cargo/registry/a", download, download, "cat ~/.cargo/registry/* ~/go/pkg/b" })
    assert.equal("theirs", results[1].text)
    contains(results[2].text, "run the command again")
    assert.equal("ours\nours", results[4].text)
    assert.is_false(world:exists("~/.cargo/registry/b") or world:exists("~/go/pkg/b"))
  end)

  it("lose the caches of a project after a month without use", function()
    local world = World.new({ files = { ["~/other/a"] = "" } })
    local folder = world:path("~/.cache/nvim-agent/sandbox/projects")
    shell(world, { "touch ~/.cache/old" }, nil, { cwd = "~/other" })
    shell(world, { "touch ~/.cache/own" })
    for name in vim.fs.dir(folder) do
      vim.uv.fs_utime(folder .. "/" .. name, 1, 1)
    end
    vim.uv.fs_utime(world.state .. "/cleaned/files", 1, 1)
    assert.equal("own", shell(world, { "ls ~/.cache | grep own" })[1].text)
    assert.equal(1, #vim.fn.readdir(folder))
  end)

  it("stay mounted through ordinary work and the next send, so that a background job lives on", function()
    local world = World.new({ git = true, files = { [".env"] = SECRET, ["a"] = "" } })
    local package = "node_modules/p"
    local results = shell(world, {
      { "sleep 600", background = true },
      "mkdir -p new/folder; echo b >new/folder/b; git add -A; git commit -qm b; git checkout -qb c; git gc -q",
      {
        ("mkdir -p %s; cd %s; echo fixture | tee .env test.key >.nvim.lua"):format(package, package),
        access = "network",
      },
      function()
        world:git("commit", "--quiet", "--allow-empty", "--message=Mine")
      end,
      "true",
      { id = "job-1" },
    })
    assert.equal("job-1 is running.", results[5].text)

    local job = { "bash", command = "sleep 600", background = true }
    local rounds = { job, "One.", { "bash", command = "true" }, { "bash_output", id = "job-1" }, "Two." }
    world.provider.default = nil
    world.provider:script(vim.tbl_map(function(step)
      return type(step) == "string" and step or scripted.call(table.remove(step, 1), step)
    end, rounds))
    world:run({ "run", "--script", world:write("~/script", ('{"prompt":"Go."}\n'):rep(2)) })
    assert.equal("job-1 is running.", world.provider:last().results[3].text)
  end)

  it("are not mounted through a link that a command planted", function()
    local world = World.new({ files = { ["~/victim/a"] = "" } })
    shell(world, { "ln -s /oldroot" .. world:path("~/victim") .. " ~/.cache/pypoetry" })
    world:write("~/.cache/pypoetry/virtualenvs/a", "a")
    assert.equal("a", shell(world, { "cat ~/.cache/pypoetry/virtualenvs/a" })[1].text)
    assert.same({ "a" }, vim.fn.readdir(world:path("~/victim")))
  end)

  it("leave out the dot files when the project is home itself", function()
    local world = World.new({ files = { ["~/.bashrc"] = SECRET, ["~/notes/.env"] = SECRET } })
    local results = shell(world, { "rev .bashrc notes/.env", "touch notes/a", "touch .zshrc" }, nil, { cwd = "~/" })
    assert.is_false(leaks(results[1]))
    assert.same({ true, false }, { world:exists("~/notes/a"), world:exists("~/.zshrc") })
  end)
end)

describe("what the host later runs", function()
  it("is read-only where it exists, unless git tracks it", function()
    local files = { [".nvim.lua"] = "", [".envrc"] = "", [".agent/settings.json"] = "{}", ["ci/hooks/a"] = "" }
    files["lib/.nvim.lua"], files["lib/.envrc"] = "", ""
    local world = World.new({ git = true })
    for path, content in pairs(files) do
      world:write(path, content)
    end
    world:write(".git/hooks/a.sample", "")
    world:write(".git/modules/m/HEAD", "")
    world:write(".git/modules/m/objects/a", "")
    world:write(".git/modules/m/config", "[core]\npager = less\n")
    world:write("team.gitconfig", "")
    world:git("config", "core.hooksPath", "ci/hooks")
    world:git("config", "include.path", "../team.gitconfig")
    all_fail(world, {
      "echo x >.nvim.lua",
      "rm .envrc",
      "echo x >lib/.nvim.lua",
      "echo x >lib/.envrc",
      "echo x >.agent/settings.json",
      "mv .agent a",
      "git config core.fsmonitor x",
      "echo x >.git/hooks/pre-commit",
      "echo x >ci/hooks/pre-commit",
      "mv ci d",
      "echo x >team.gitconfig",
      "echo x >.git/modules/m/config",
      "mv .git/modules .git/n",
      "mv .git g",
    })
  end)

  it("is read-only again after the host has replaced it", function()
    local world = World.new({ git = true })
    local results = shell(world, {
      "true",
      function()
        world:git("config", "a.b", "1")
        world:git("config", "a.b", "2")
      end,
      "echo x >>.git/config",
    })
    contains(results[2].text, "Read-only file system")
  end)

  local fsmonitor = [[printf '[core]\nfsmonitor = touch %s\n' "$PWD/ran"]]
  for name, case in pairs({
    [".git/hooks"] = "mkdir .git/hooks; touch .git/hooks/pre-commit",
    [".git/commondir"] = "cp -r .git /tmp/g; mv /tmp/g g; " .. fsmonitor .. " >>g/config; echo ../g >.git/commondir",
    [".git/config.worktree"] = fsmonitor .. " >.git/config.worktree",
    ["sub/.git/config"] = "git init -q sub; git -C sub commit -qm a --allow-empty; git add sub; "
      .. fsmonitor
      .. " >>sub/.git/config",
    ["bare/config"] = [[git init -q --bare bare; echo '[user] [core] pager = x' >>bare/config]],
  }) do
    it("is set aside when a command creates " .. name, function()
      local world = World.new({ git = true })
      local results, run = shell(world, { case })
      contains(results[1].text, name .. ", which the host would run")
      contains(run.stderr, "It was renamed to blocked-")
      assert.is_false(world:exists(name))
      world:git("status")
      assert.is_false(world:exists("ran"))
    end)
  end

  it("is set aside while the command still runs, and also when a job redirects git", function()
    local world = World.new({ git = true })
    local plant = "echo x >%s; while [ -e %s ]; do sleep 0.01; done"
    local results = shell(world, {
      plant:format(".git/config.worktree", ".git/config.worktree"),
      { plant:format(".git/commondir", ".git/commondir"), background = true },
      { id = "job-1", wait = 20 },
    })
    contains(results[1].text, "renamed to blocked-config.worktree")
    contains(results[3].text, "renamed to blocked-commondir")
  end)

  it("is looked for by the next sandbox, if the backend is killed first", function()
    local world = World.new({ git = true, files = { [".exrc"] = "" } })
    local plant = "git init -q sub; git -C sub config core.fsmonitor x; touch planted; sleep 600"
    calls.kill_during(world, plant, "planted")
    local _, run = shell(world, { "true" })
    contains(run.stderr, "sub/.git/config, which the host would run")
    lacks(run.stderr, ".exrc")
    lacks(select(2, shell(world, { "true" })).stderr, "which the host would run")
  end)

  it("is left alone when the user creates it, with a warning if a job might have", function()
    local world = World.new()
    local function create(name)
      return function()
        world:write(name, "")
      end
    end
    local _, run =
      shell(world, { "true", create(".exrc"), { "sleep 600", background = true }, create(".envrc"), "true" })
    assert.is_true(world:exists(".exrc") and world:exists(".envrc"))
    lacks(run.stderr, ".exrc, which")
    contains(run.stderr, ".envrc, which")
  end)

  it("includes no repository that a planted .git file names", function()
    local world = World.new()
    world:git("init", "--quiet", world:path("~/other"))
    world:write(".git", "gitdir: ../other/.git\n")
    all_fail(world, { "touch ~/other/.git/a", "cat ~/other/.git/HEAD" })
  end)

  it("includes no bwrap or bash in the project", function()
    local world = World.new()
    for _, name in ipairs({ "bin/bwrap", "bin/bash" }) do
      executable(world, name, "#!/bin/sh\ntouch " .. world:path("ran"))
    end
    world.env.PATH = world:path("bin:") .. world.env.PATH
    assert.equal("ok", shell(world, { "echo ok" })[1].text)
    assert.is_false(world:exists("ran"))
  end)
end)

describe("a sandboxed process", function()
  it("gets only the allowed variables, and cannot find the others in /proc", function()
    local env = { SOME_TOKEN = SECRET, NVIM = SECRET, WANTED = "yes" }
    local world = World.new({ env = env, settings = { sandbox = { env = { "WANTED" } } } })
    local results = shell(world, { "cat /proc/*/environ | tr '\\0' '\\n' | rev", "echo $WANTED" })
    assert.is_false(leaks(results[1]))
    assert.equal("yes", results[2].text)
  end)

  it("has limits and no privileges", function()
    local results = shell(World.new(), {
      "grep -E 'CapEff|NoNewPrivs' /proc/self/status",
      "ulimit -Hu; ulimit -Hf",
    })
    assert.equal("CapEff:\t0000000000000000\nNoNewPrivs:\t1", results[1].text)
    lacks(results[2].text, "unlimited")
  end)

  it("inherits no descriptor, of ours or of whatever started us", function()
    local world = World.new({ script = { scripted.call("bash", { command = "ls /proc/$$/fd; :" }), "Done." } })
    world:exec({ "bash", "-c", 'exec "$0" run --prompt Go. 9<~', require("support.paths").agent })
    assert.equal("0\n1\n2", world.provider:last().results[1].text)
  end)

  it("cannot reach into the executor", function()
    local world = World.new({ env = SYSTEM_PATH })
    all_fail(world, {
      "readlink /proc/1/fd/3",
      "readlink /proc/$PPID/exe",
      ": </proc/1/mem",
      python("exit(libc.ptrace(0x4206, 1, 0, 0))"),
      python("exit(libc.ptrace(0x4206, '$PPID', 0, 0))"),
      python("exit(libc.syscall(438, os.pidfd_open(1), 3, 0) < 0)"), -- pidfd_getfd
    })
    local results = shell(world, { { "sleep 600", background = true }, "kill -STOP 1; kill -KILL 1", { id = "job-1" } })
    assert.equal("job-1 is running.", results[3].text)
  end)

  it("has a loopback of the session's own, and the host's only with network access", function()
    local world = World.new({ env = SYSTEM_PATH, files = { [".env"] = SECRET } })
    local host = http.serve(function(_, response)
      response:send(200)
    end)
    local connect = "exec 3<>/dev/tcp/127.0.0.1/" .. host.url:match("%d+$")
    local results = shell(world, {
      connect,
      { connect .. "; rev .env; touch ~/x", access = "network" },
      { python('s = socket.create_server(("127.0.0.1", 8000)); s.accept()[0].send(b"hi")'), background = true },
      "until cat </dev/tcp/127.0.0.1/8000; do sleep 0.01; done 2>/dev/null",
    })
    contains(results[1].text, "access: network")
    lacks(results[2].text, "refused")
    contains(results[2].text, "Read-only file system")
    assert.is_false(leaks(results[2]))
    assert.equal("hi", results[4].text)
  end)

  it("cannot use a host's Unix socket, unless the settings say so", function()
    local world = World.new({ env = SYSTEM_PATH })
    local server, abstract = vim.uv.new_pipe(), World.marker()
    assert(server:bind(world:path("s")) and server:listen(8, function() end))
    finally(function()
      server:close()
    end)
    local listen = ('d = socket.socket(1, 2); d.bind("d"); a = socket.socket(1); a.bind("\\0%s"); a.listen(); '):format(
      abstract
    )
    world:start({ "sh", "-c", "exec " .. python(listen .. 'print("up", flush=True); d.recv(1)') }):wait_output("up")
    local connect = python('socket.socket(1).connect("s")')
    local results = all_fail(world, {
      connect,
      { connect, access = "network" },
      python('socket.socketpair(1, 2)[0].sendto(b"x", "d")'),
      { python(('socket.socket(1).connect("\\0%s")'):format(abstract)), access = "network" },
      python("socket.socket(socket.AF_VSOCK)"),
    })
    for _, result in ipairs(results) do
      contains(result.text, "PermissionError")
    end
    world:configure({ sandbox = { unix_sockets = true } })
    assert.is_falsy(shell(world, { connect })[1].is_error)
  end)
end)
