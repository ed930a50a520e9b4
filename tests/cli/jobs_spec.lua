local Backend = require("support.backend")
local World = require("support.world")
local http = require("support.http")
local scripted = require("support.scripted")
local shell = require("support.shell")

local contains, lacks = scripted.contains, scripted.lacks
local SYSTEM_PATH = { PATH = "/usr/bin:/bin" }

-- Answers each request with what the shell command in the file `answer` prints.
local SERVER = [[
import socket, subprocess, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.getaddrinfo(sys.argv[1], 0)[0][0])
print("ready")
while True:
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + subprocess.getoutput("sh answer").encode())
]]

local function new_world(options)
  local files = { ["server.py"] = SERVER, answer = "echo hello" }
  return World.new(vim.tbl_extend("keep", options or {}, { env = SYSTEM_PATH, files = files, git = true }))
end

local function free_port()
  local socket = vim.uv.new_tcp()
  socket:bind("127.0.0.1", 0)
  local port = socket:getsockname().port
  socket:close()
  return port
end

local function serve(port, address, access)
  return { ("python3 server.py %s %d"):format(address or "127.0.0.1", port), background = true, access = access }
end

local function get(port, access)
  return { ("until curl -s localhost:%d; do sleep 0.05; done"):format(port), access = access }
end

describe("a job's port", function()
  it("is open to the user and to every command, until the job ends", function()
    local world, port = new_world(), free_port()
    local results, run = shell(world, {
      serve(port),
      get(port),
      get(port, "network"),
      get(port, "host"),
      { id = "job-1", stop = true },
      { ("timeout 0.3 python3 server.py 127.0.0.1 %d"):format(port), access = "host" },
    })
    local url = ("job-1 listens at http://127.0.0.1:%d/"):format(port)
    contains(results[1].text, "Started job-1.\n")
    contains(results[1].text .. results[5].text, "ready")
    contains(results[1].text .. results[2].text .. results[3].text, url)
    contains(run.stderr, url)
    for i = 2, 4 do
      contains(results[i].text, "hello")
    end
    lacks(results[6].text, "in use")
  end)

  it("is open to sandboxed commands when the job has the host's network, unless it has no sandbox", function()
    local world, port, other = new_world(), free_port(), free_port()
    local results = shell(world, {
      serve(port, nil, "network"),
      get(port),
      serve(other, nil, "host"),
      get(other, "host"),
      "curl -sS localhost:" .. other,
    })
    contains(results[2].text, "hello")
    lacks(results[5].text, "hello")
  end)

  it("gets another number outside if it is taken, or is one that a provider would have", function()
    local taken, reserved = http.serve(function() end), free_port()
    local world = new_world()
    world:configure({ providers = { idle = { api = "openai-chat", base_url = "http://localhost:" .. reserved } } })
    local both = ("%s & %s"):format(serve(taken.port)[1], serve(reserved)[1])
    local _, run = shell(world, { { both, background = true }, get(taken.port), get(reserved), "sleep 0.2" })
    for _, port in ipairs({ taken.port, reserved }) do
      lacks(run.stderr, ":" .. port .. "/")
      contains(run.stderr, "/ (for commands it is port " .. port)
    end
  end)
end)

describe("a job", function()
  it("that fails at once fails its call, with its output", function()
    local result = shell(World.new(), { { "echo no; exit 3", background = true } })[1]
    assert.same({ "Started job-1.\nno\njob-1 has ended. Exit code 3", true }, { result.text, result.is_error })
  end)

  it("survives a new secret and a git config, and can touch neither", function()
    local world, port = new_world(), free_port()
    local results = shell(world, {
      serve(port),
      function()
        world:write(".env.development", "KEY=terces\n")
        world:git("config", "a.b", "1")
        world:write("answer", "echo hello; rev .env.development; echo '# mine' >>.git/config")
      end,
      get(port),
      { id = "job-1" },
    })
    contains(results[2].text, "hello")
    lacks(results[2].text, "secret=")
    lacks(world:read(".git/config"), "mine")
    contains(results[3].text, "job-1 is running.")
  end)

  it("ends when the sandbox's settings change, and the next result says so", function()
    local world = World.new()
    world.provider:script({
      scripted.call("bash", { command = "sleep 600", background = true }),
      function()
        world:configure({ sandbox = { deny_read = { "private" } } })
        return "One."
      end,
      scripted.call("bash", { command = "echo next" }),
      "Two.",
    })
    world:run({ "run", "--script", world:write("~/script", ('{"prompt":"Go."}\n'):rep(2)) })
    contains(world.provider:last().results[2].text, "next\njob-1 has ended. Killed with its sandbox")
  end)

  it("stops as soon as the user chooses read-only mode, and so does a command", function()
    local world = World.new()
    world.provider:script({
      scripted.call("bash", { command = "sleep 600", background = true }),
      scripted.call("bash", { command = "touch begun; sleep 600" }),
      "Done.",
    })
    local backend = Backend.start(world)
    local turn = backend:begin("turn/send", backend:document("# @user\n\nGo."))
    backend:wait(function()
      return world:read("begun")
    end, "the command")
    backend:notify("session/mode", { session = 1, mode = "read-only" })
    backend:finish(turn)
    local result = world.provider:last().results[2].text
    contains(result, "job-1 was stopped, as the user chose read-only mode.")
    contains(result, "The command was stopped")
  end)
end)

describe("the limits of a command", function()
  it("end one whose processes together take too much memory or processor time, and say so", function()
    local world = World.new({ env = SYSTEM_PATH, settings = { sandbox = { max_memory = 64, max_cpu = 1 } } })
    local results = shell(world, {
      -- Memory that is only reserved is free, and shared memory counts once.
      "python3 -c 'import mmap, os, time; a = mmap.mmap(-1, 1 << 30, 2), b\"x\" * (40 << 20); os.fork(); time.sleep(0.3)'",
      "for i in 1 2 3; do python3 -c 'import time; a = b\"x\" * (30 << 20); time.sleep(60)' & done; wait",
      "while :; do timeout 0.2 sh -c 'while :; do :; done'; done",
    })
    assert.equal("(no output)", results[1].text)
    contains(results[2].text, "sandbox.max_memory")
    contains(results[3].text, "sandbox.max_cpu")
  end)
end)
