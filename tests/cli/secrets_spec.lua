local Backend = require("support.backend")
local World = require("support.world")
local calls = require("support.calls")
local http = require("support.http")
local scripted = require("support.scripted")
local shell = require("support.shell")

local contains, lacks = scripted.contains, scripted.lacks
local VALUE = "lantern-42-harbour"
local ENV = "# The settings of the service, which are mine alone.\nDB_PASSWORD=" .. VALUE .. "\n"

local function with_secret(settings)
  local world =
    World.new({ git = true, files = { [".gitignore"] = ".env\n", ["api/main.py"] = "" }, settings = settings })
  world:write("api/.env", ENV)
  world:write("load.sh", "for f in */.e*; do . ./$f; done; echo ${DB_PASSWORD?} ${#DB_PASSWORD}")
  return world
end

describe("an untracked secret", function()
  it("is named, with its grant, whenever a command opens it", function()
    local results = shell(with_secret(), { "sh load.sh", "git status --short", "sh load.sh; true" }, {})
    contains(results[1].text, "secret:api/.env")
    lacks(results[2].text, "secret:")
    contains(results[3].text, "The sandbox hides api/.env")
  end)

  it("is not added to git, also when git's settings name a proxy", function()
    local world = with_secret()
    world:write(".gitignore", "")
    world:git("config", "http.proxy", "http://proxy.invalid")
    local results = shell(world, { "git add -A; git ls-files api; git config http.proxy" })
    assert.matches("^api/main.py\nhttp://127.0.0.1:%d+$", results[1].text)
  end)

  it("does not show in parts, when a job's output is taken in the middle of it", function()
    local world = with_secret({ allow = { "secret:api/.env" } })
    world:write("api/.env", "DB_PASSWORD='lantern 42 harbour'\n")
    world:write(
      "job.sh",
      '. api/.env; printf %s "is ${DB_PASSWORD% *} "; until [ -e go ]; do sleep 0.01; done; echo harbour'
    )
    local results = shell(world, { { "sh job.sh", background = true }, "touch go", { id = "job-1", wait = 10 } })
    lacks(results[1].text, "lantern")
    contains(results[3].text, "[secret]")
  end)

  it("can be read once it is granted, without the network, and its values stay scrubbed", function()
    local world = with_secret({ allow = { "secret:api/.env", "bash:sh load.sh" } })
    local results = shell(world, { "sh load.sh", { "sh load.sh", access = "network" }, "echo >api/.env" }, {})
    assert.equal("[secret] " .. #VALUE, results[1].text)
    assert.is_true(results[2].is_error and results[3].is_error)
  end)

  it("is scrubbed however its lines are written, and is hidden again from the next command", function()
    local world = with_secret()
    local lines = {
      "A_PWD=%s\r\n",
      "B_PWD=%s\r",
      "C_PWD=%s\r",
      "SECRET_KEY_BASE='%s'\n",
      "export JWT_SECRET_2=%s # old\n",
      "password: %s\n",
    }
    for i, line in ipairs(lines) do
      lines[i] = line:format("lantern-" .. i .. "-harbour")
    end
    world:write("api/.env", table.concat(lines))
    local results = shell(world, { { "tr '\\r' '\\n' <api/.env", secret = "api/.env" }, "cat api/.env" })
    contains(results[1].text, "password: [secret]")
    lacks(results[1].text, "lantern")
    contains(results[2].text, "The sandbox hides")
  end)

  it("cannot be sent to an allowed host, which a command without it still may reach", function()
    local world = with_secret({ allow = { "secret:api/.env", "net:*" } })
    local upstream = http.serve(function(_, response)
      response:send(200, "fetched")
    end)
    world.env.http_proxy, world.env.no_proxy = "http://127.0.0.1:" .. upstream.port, "127.0.0.1"
    local get = "curl -s http://packages.test/"
    local results = shell(world, { get, { "sh load.sh; " .. get, secret = "none" } }, {})
    contains(results[1].text, "a command that can read a secret has no network")
    contains(results[2].text, "The sandbox hides api/.env")
    contains(results[2].text, "fetched")
  end)

  it("takes the network from a job that may read it once it appears, and is hidden from other jobs", function()
    local world = World.new({ settings = { allow = { "secret:.env", "net:*" } } })
    local upstream = http.serve(function(_, response)
      response:send(200, "fetched")
    end)
    world.env.http_proxy, world.env.no_proxy = "http://127.0.0.1:" .. upstream.port, "127.0.0.1"
    world:write("job.sh", "until [ -e go ]; do sleep 0.01; done; rev .env; curl -s http://packages.test/")
    local results = shell(world, {
      { "sh job.sh", background = true },
      { "sh job.sh", background = true, secret = "none" },
      function()
        world:write(".env", ENV)
      end,
      "touch go",
      { id = "job-1", wait = 20 },
      { id = "job-2", wait = 20 },
    }, {})
    contains(results[4].text, "a command that can read a secret has no network")
    lacks(results[4].text, "fetched")
    lacks(results[5].text, VALUE:reverse())
  end)

  it("is granted by one approval", function()
    local world = with_secret()
    local backend, asked = Backend.start(world), {}
    backend.answers.approve = function(question)
      table.insert(asked, question.rules)
      return { decision = "always" }
    end
    calls.script(world, { { "bash", command = "sh load.sh", secret = "api/.env" } })
    contains(backend:send("# @user\n\nGo."), "[secret] " .. #VALUE)
    assert.same({ { "secret:api/.env" } }, asked)
    assert.equal("[secret] " .. #VALUE, shell(world, { "sh load.sh" }, {})[1].text)
  end)

  it("is not opened by a grant if the settings deny it", function()
    local world = with_secret({ allow = { "secret:api/.env" }, sandbox = { deny_read = { "api/.env" } } })
    local results = shell(world, { "rev api/.env", { "true", secret = "api/.env" } })
    lacks(results[1].text, VALUE:reverse())
    contains(results[2].text, "Refused")
  end)

  it("leaves no stand-in on disk as if it were real", function()
    local world = with_secret()
    local results = shell(world, { "cp -r api backend; cp api/.env saved.txt", "tar cf all.tar api" }, {})
    contains(results[1].text, "stand-in: backend/.env, saved.txt")
    assert.same(
      { true, false, false },
      { world:exists("backend/main.py"), world:exists("backend/.env"), world:exists("saved.txt") }
    )
    contains(results[2].text, "real content in all.tar")
    assert.is_true(results[1].is_error and results[2].is_error)
  end)

  it("does not become ordinary by being added to git, or moved", function()
    local world = with_secret()
    local add = "git update-index --add --cacheinfo 100644,$(git hash-object -w load.sh),"
    local results = shell(world, {
      add .. "api/.env; " .. add .. "web/.env; git commit -qm Add",
      "rev api/.env",
      function()
        world:write("api/.env", ENV .. "MORE=1\n")
      end,
      "rev api/.env; mv api web",
      "rev web/.env; mkdir node_modules; mv web node_modules",
      "rev node_modules/web/.env",
    })
    lacks(vim.inspect(results), VALUE:reverse())
  end)
end)

describe("a file with a secret's name that the agent made", function()
  it("is no secret from it, in later sessions too, until the user changes it", function()
    local world = World.new()
    calls(
      world,
      { { "bash", command = "echo A=1 >.env" }, { "write", path = "dev.key", content = "made\n" } },
      { "--approval", "full" }
    )
    local results = calls(world, {
      { "bash", command = "cat .env dev.key" },
      { "read", path = ".env" },
      function()
        world:write(".env", ENV)
      end,
      { "bash", command = "rev .env" },
    })
    assert.equal("A=1\nmade", results[1].text)
    contains(results[2].text, "A=1")
    lacks(results[3].text, VALUE:reverse())
  end)
end)
