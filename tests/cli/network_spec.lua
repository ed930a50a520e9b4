local Provider = require("support.provider")
local World = require("support.world")
local http = require("support.http")

local function new_world(script, provider_settings, provider)
  local world = World.new({ script = script, provider = provider })
  local entry = vim.tbl_extend("keep", provider_settings or {}, { retry_ms = 1 })
  world:configure({ providers = { [world.provider.name] = entry } })
  return world
end

local function everything_kept(world, run)
  return run.stdout .. run.stderr .. world:session(run) .. world:read(run.json.audit)
end

describe("a failed request", function()
  it("is tried again where that may help, and each attempt is logged", function()
    local world = new_world({
      { status = 529, headers = { ["request-id"] = "req_first" } },
      { status = 429, headers = { ["retry-after-ms"] = "30" } },
      { status = 400, headers = { ["x-should-retry"] = "true" } },
      { before = Provider.CUT },
      "At last.",
    })
    local run = world:ask("Hi")
    assert.equal("At last.", run.json.reply)
    assert.matches('"status":529.*req_first.*"status":429.*"status":400.*"status":200', world:read(run.json.audit))
  end)

  it("is given up after the set number of retries", function()
    local world = new_world({}, { retries = 2 }, { default = { status = 503, message = "Overloaded" } })
    assert.matches("^anthropic: HTTP 503: Overloaded. Send again", world:ask("Hi").json.error)
    assert.equal(3, #world.provider.requests)
  end)

  local google_wait = { error = { code = 429, message = "Slow down", details = { { retryDelay = "900.5s" } } } }
  for name, row in
    vim.spairs({
      ["a bad key"] = { { status = 401 }, "Check the key in TEST_OPENAI_KEY" },
      ["no credit"] = { { status = 429, code = "insufficient_quota" }, "credit" },
      ["an unknown model"] = { { status = 404 }, "models --refresh" },
      ["an empty body"] = { { status = 403, body = "" }, "HTTP 403. Check" },
      ["a long wait"] = { { status = 429, headers = { ["retry-after"] = "3600" } }, "again in 3600 s" },
      ["a far date"] = { { status = 503, headers = { ["retry-after"] = "Fri, 01 Jan 2100 00:00:00 GMT" } }, "again in" },
      ["a wait in the body"] = { { status = 429, body = { google_wait } }, "Slow down. Send again in 901 s" },
      ["a veto"] = { { status = 500, headers = { ["x-should-retry"] = "false" } }, "HTTP 500" },
      ["a web page"] = { { status = 200, body = "<html>Sign in</html>" }, "not a stream of events" },
    })
  do
    it("is reported at once, with a remedy, for " .. name, function()
      local world = new_world({ row[1] }, nil, "openai-responses")
      local run = world:ask("Hi")
      assert.equal(1, run.code)
      assert.matches(row[2], run.json.error, 1, true)
      assert.equal(1, #world.provider.requests)
    end)
  end

  it("shows no credential, even one that the provider repeats", function()
    local world = new_world({
      function(request)
        return { status = 400, message = request.headers["x-api-key"] .. " " .. request.headers["x-gate"] }
      end,
    }, { headers = { ["x-gate"] = "Bearer ${GATE}" } })
    local run = world:ask("Hi", nil, { env = { GATE = ("gate-secret-"):rep(100) } })
    assert.matches("[secret] Bearer [secret]", run.json.error, 1, true)
    assert.not_matches("gate%-secret", everything_kept(world, run))
    assert.not_matches(world.provider.key, everything_kept(world, run), 1, true)
  end)

  it("follows no redirect", function()
    local elsewhere = http.serve(function(_, response)
      response:send(200)
    end)
    local world = new_world({ { status = 307, headers = { location = elsewhere.url } } })
    assert.matches("Redirects are not followed", world:ask("Hi").json.error)
    assert.equal(0, elsewhere.connections)
  end)

  it("names a server that is not there", function()
    local world = new_world({}, { retries = 1 })
    world.provider.server.close()
    assert.matches("cannot reach " .. world.provider.server.url, world:ask("Hi").json.error, 1, true)
  end)

  it("includes a stream that falls silent", function()
    local world = new_world({ { text = { "Half", Provider.gate() } } }, { idle_timeout = 0.2, retries = 0 })
    assert.matches("sent nothing for 0.2 s", world:ask("Hi").json.error, 1, true)
  end)

  for kind in vim.spairs(require("support.provider.vendors")) do
    it("is known for an overflow in the words of " .. kind, function()
      local provider = { kind = kind, context = 10 }
      assert.matches("Shorten the conversation", new_world({}, nil, provider):ask("Hi").json.error)
    end)
  end
end)

describe("an interrupt", function()
  local function interrupt(world, reached)
    local process = world:spawn({ "run", "--prompt", "Hi" })
    reached(process)
    process:signal("sigint")
    assert.not_equal(0, process:wait().code)
  end

  it("ends a request before or during its stream", function()
    local before, during = Provider.gate(), Provider.gate()
    local world = new_world({ { before = before, text = "Never." }, { text = { "Half", during } } })
    for _, gate in ipairs({ before, during }) do
      interrupt(world, function()
        gate:wait()
      end)
      World.wait(function()
        return world.provider:last().aborted
      end, "the connection to close")
    end
  end)

  it("ends the wait before a retry", function()
    local world = new_world({ { status = 429, headers = { ["retry-after"] = "59" } } })
    interrupt(world, function(process)
      process:wait_output("trying again in 59")
    end)
    assert.equal(1, #world.provider.requests)
  end)

  it("ends a key command", function()
    local marker = World.marker()
    local world = new_world({}, { api_key_cmd = "sleep " .. marker })
    interrupt(world, function()
      World.wait(function()
        return world:alive(marker)
      end, "the command")
    end)
    assert.is_false(world:alive(marker))
  end)
end)

describe("a key", function()
  local CALL = { calls = { { name = "read", args = { path = "a.txt" } } } }

  it("comes from a command, which runs once, and not for a dry run", function()
    local command = "echo ran >> \"$HOME/runs\"; printf 'test-key-of-anthropic\\r\\nnotes\\n'"
    local world = new_world({ CALL, "Done." }, { api_key_cmd = command, api_key_env = "UNSET" })
    assert.equal(0, world:run({ "run", "--dry-run", "--prompt", "Hi" }).code)
    assert.is_false(world:exists("~/runs"))
    assert.equal("Done.", world:ask("Hi").json.reply)
    assert.equal("ran\n", world:read("~/runs"))
  end)

  it("from a command is scrubbed from tool results", function()
    local world = new_world({ CALL, "Done." }, { api_key_cmd = "cat project/a.txt", api_key_env = "UNSET" })
    world:write("a.txt", world.provider.key .. "\n")
    world:ask("Hi")
    assert.not_matches(world.provider.key, world.provider:last().results[1].text, 1, true)
  end)

  it("names the command that failed to give it", function()
    local run = new_world({}, { api_key_cmd = "echo half-a-secret; echo locked >&2; exit 3" }):ask("Hi")
    assert.equal(2, run.code)
    assert.matches("api_key_cmd failed with status 3: locked", run.json.error)
    assert.not_matches("half%-a%-secret", run.stdout .. run.stderr)
  end)

  it("hides a token in what that command complains of", function()
    local token = "ghp_" .. "q7Zk2Lm9Xw4Tb8Rn1Vc6Hd3Js5Fg0Py2Ae7U"
    local run = new_world({}, { api_key_cmd = ("echo expired: %s >&2; exit 3"):format(token) }):ask("Hi")
    assert.matches("status 3: expired: [secret]", run.json.error, 1, true)
  end)

  it("names the variable that should hold it", function()
    local run = new_world({}):ask("Hi", nil, { env = { TEST_ANTHROPIC_KEY = " " } })
    assert.equal(2, run.code)
    assert.matches("set TEST_ANTHROPIC_KEY", run.json.error)
  end)

  it("can go to an Anthropic gateway as a bearer token", function()
    local world = new_world({ "Fine." }, { auth = "bearer" }, { bearer = true })
    assert.equal("Fine.", world:ask("Hi").json.reply)
    assert.is_nil(world.provider:last().headers["x-api-key"])
  end)

  it("of a known provider does not go to one that is only like it", function()
    local world = new_world({ "Fine." }, { like = "deepseek" }, "template")
    world:ask("Hi", nil, { env = { DEEPSEEK_API_KEY = "only-for-deepseek" } })
    assert.is_nil(world.provider:last().headers.authorization)
  end)
end)

describe("a connection", function()
  it("is reused, and a large body does not wait for leave to be sent", function()
    local function read(path)
      return { calls = { { name = "read", args = { path = path } } } }
    end
    local world = new_world({ read("a"), read("b"), read("c"), read("d"), "Done." })
    world:write("s.session.md", "# @user\n\n" .. ("Some words.\n"):rep(100000))
    assert.equal("Done.", world:ask(nil, { "--session", "s.session.md" }).json.reply)
    -- A request does not wait for the last bytes of the one before, so two connections may take turns.
    assert.is_true(world.provider.server.connections <= 2)
    assert.is_nil(world.provider:last().headers.expect)
  end)

  it("goes through the proxy, unless no_proxy says otherwise", function()
    local proxy = http.serve(function(_, response)
      response:send(403, "stopped at the proxy")
    end)
    local world = new_world({ "Direct." })
    assert.matches("stopped at the proxy", world:ask("Hi", nil, { env = { http_proxy = proxy.url } }).json.error)
    assert.equal(world.provider.base_url .. "/v1/messages", proxy.requests[1].target)
    local env = { http_proxy = proxy.url, NO_PROXY = "127.0.0.1" }
    assert.equal("Direct.", world:ask("Hi", nil, { env = env }).json.reply)
  end)
end)

describe("TLS with a private authority", function()
  local BODY = 'data: {"choices":[{"delta":{"content":"Secure."},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
  local world, server, port

  before_each(function()
    world = World.new({ provider = "openai-chat" })
    local request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
      .. " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    assert.equal(0, world:exec(vim.split(request, " ")).code)
    server =
      world:start(vim.split("openssl s_server -accept 127.0.0.1:0 -cert ca.pem -key key.pem", " "), { stdin = true })
    port = World.wait(function()
      return tonumber(server.stdout:match("ACCEPT 127.0.0.1:(%d+)\n"))
    end, "the TLS server")
    world:configure({ providers = { work = { base_url = ("https://127.0.0.1:%d/v1"):format(port) } } })
  end)

  local function ask_securely(env)
    local process = world:spawn({ "run", "--json", "--prompt", "Hi" }, { env = env })
    server:wait_output('"Hi"}]}')
    server:write(("HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s"):format(#BODY, BODY))
    return process:wait().json.reply
  end

  it("is refused, naming the certificate and the remedy", function()
    assert.matches("certificate.*SSL_CERT_FILE", world:ask("Hi").json.error)
    assert.not_matches("POST", server.stdout)
  end)

  it("works with SSL_CERT_FILE", function()
    assert.equal("Secure.", ask_securely({ SSL_CERT_FILE = world:path("ca.pem") }))
  end)

  it("trusts what the bundle now holds, whatever became of the copy that makes it quick", function()
    local env = { SSL_CERT_FILE = world:path("ca.pem") }
    for _, damage in ipairs({
      "true",
      "ls ~/.cache/nvim-agent/authorities/*/*.0",
      "rm ~/.cache/nvim-agent/authorities/*/*",
    }) do
      assert.equal(0, world:exec({ "sh", "-c", damage }).code)
      server.stdout = ""
      assert.equal("Secure.", ask_securely(env))
    end
    local other = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout other.key -out ca.pem"
    assert.equal(0, world:exec(vim.split(other, " ")).code)
    for _ = 1, 2 do
      assert.matches("cannot verify the certificate", world:ask("Hi", nil, { env = env }).json.error)
    end
  end)

  it("is set up while the user types, with no key", function()
    world:editor({ env = { SSL_CERT_FILE = world:path("ca.pem") } }):keys(":Agent<CR>")
    server:wait_output("\r\n\r\n")
    assert.matches("HEAD / HTTP", server.stdout)
    assert.not_matches(world.provider.key, server.stdout, 1, true)
  end)

  it("works through HTTPS_PROXY, which sees no key", function()
    local proxy = http.serve(function(_, response)
      local near, far = response:hijack(), vim.uv.new_tcp()
      far:connect("127.0.0.1", port, function()
        near:write("HTTP/1.1 200 Connection established\r\n\r\n")
        for from, to in pairs({ [near] = far, [far] = near }) do
          from:read_start(function(_, bytes)
            return bytes and not to:is_closing() and to:write(bytes)
          end)
        end
      end)
    end)
    assert.equal("Secure.", ask_securely({ SSL_CERT_FILE = world:path("ca.pem"), HTTPS_PROXY = proxy.url }))
    assert.same({ "CONNECT" }, { proxy.requests[1].method, proxy.requests[1].headers.authorization })
  end)
end)
