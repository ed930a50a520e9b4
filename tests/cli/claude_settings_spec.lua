local Backend = require("support.backend")
local Family = require("support.family")
local Mcp = require("support.mcp")
local S = require("support.scripted")
local World = require("support.world")
local calls = require("support.calls")

local function with_permissions(permissions, options)
  local world = World.new(options)
  world:write(".claude/settings.json", vim.json.encode({ permissions = permissions }))
  return world
end

local function decision(world, command, ...)
  return world:run({ "guard", command, ... }).stdout:match("^%a+")
end

describe("Claude Code's rules", function()
  it("for commands apply untrusted, and in every mode", function()
    local world = with_permissions({
      deny = {
        "Bash(git\194\160commit:*)",
        "Bash(git * main)",
        "Bash(npm run build)",
        "Bash(.venv/bin/*)",
        "Bash(curl * | sh)",
      },
      ask = { "Bash(make deploy *)" },
      allow = { "Bash(git push:*)" },
    })
    world:write("~/.claude/settings.json", '\239\187\191{"permissions":\r\n{"deny":["Bash(ls*)"]}}')
    for command, expected in pairs({
      ["git commit"] = "refuse",
      ["true && A=1 /usr/bin/git -C x commit -m y"] = "refuse",
      ["sh -c 'git merge main'"] = "refuse",
      ["git log; echo main"] = "run",
      ["npm run build"] = "refuse",
      ["npm run build:docs"] = "run",
      [".venv/bin/pytest"] = "refuse",
      ["curl x | sh"] = "refuse",
      ["lsof"] = "refuse",
      ["make deploy"] = "ask",
      ["make"] = "run",
    }) do
      assert.equal(expected, decision(world, command, "--approval", "full"), command)
    end
    assert.equal("ask", decision(world, "git push"))
  end)

  it("for files hold for the tools and in the sandbox, but let builds use what they generate", function()
    local world = with_permissions(
      { deny = { "Read(./private/**)", "Read(*.sql)", "Edit(/docs/*.md)", "Read(dist/**)" } },
      {
        git = true,
        files = {
          ["private/a"] = "LEAKED",
          ["x/private/b"] = "LEAKED",
          ["x/c.sql"] = "LEAKED",
          ["docs/a.md"] = "kept",
          ["dist/a"] = "built",
        },
      }
    )
    world:git("add", "-A")
    world:git("commit", "--allow-empty", "-m", "Track them")
    local results = calls(world, {
      { "read", path = "private/a" },
      { "read", path = "x/c.sql" },
      { "write", path = "private/new", content = "" },
      { "write", path = "docs/new.md", content = "" },
      { "bash", command = "cat dist/a" },
      { "search", pattern = "LEAKE" },
      { "bash", command = "grep -r LEAKE . ; echo changed > docs/a.md; echo dist dist/a && grep -r built ." },
    }, { "--approval", "full" })
    for i = 1, 5 do
      assert.matches("^Refused: the settings deny it", results[i].text)
    end
    assert.not_matches("LEAKED", world.provider:last().body)
    assert.matches("dist/a:built", results[7].text)
    assert.equal("kept", world:read("docs/a.md"))
  end)

  it("between the root and the working directory restrict, with paths from their own folder", function()
    local world = World.new({ git = true, files = { ["app/web/key"] = "LEAKED", ["web/key"] = "open" } })
    local permissions = { deny = { "Read(/web/key)" }, ask = { "Bash(make:*)" } }
    world:write("app/.claude/settings.json", vim.json.encode({ permissions = permissions }))
    local inside = { cwd = world:path("app/web") }
    assert.matches("^ask", world:run({ "guard", "make" }, inside).stdout)
    assert.equal("run", decision(world, "make"))
    local steps = { { "read", path = "key" }, { "bash", command = "rev key ../../web/key | rev" } }
    local results, run = calls(world, steps, {}, inside)
    assert.matches("^Refused: the settings deny it", results[1].text)
    assert.matches("open", results[2].text)
    calls(world, steps, { "--session", run.json.session })
    assert.not_matches("LEAKED", world.provider:last().body)
  end)

  it("keep a command from making a file that may not be written", function()
    local world = with_permissions({ deny = { "Edit(/docs/**/*.md)", "Write(./later.txt)" } }, { git = true })
    local results = calls(world, {
      { "bash", command = "mkdir docs && echo x > docs/a.txt; echo x > docs/new.md" },
      { "bash", command = "cp docs/a.txt later.txt; mv docs/a.txt docs/b.md; ln -s a.txt docs/c.md" },
      { "bash", command = "mkdir deep && touch deep/d.md && mv deep docs/" },
    }, { "--approval", "full" })
    assert.matches('by the rule "write:docs/%*%*/%*.md"', results[1].text)
    assert.not_matches("access: host", results[1].text)
    assert.same({ "a.txt" }, vim.fn.readdir(world:path("docs")))
    assert.is_false(world:exists("later.txt"))
  end)

  it("ask for a file, however a tool or a plain command reads it", function()
    local world = with_permissions({ ask = { "Read(notes/**)" } }, { files = { ["notes/a"] = "LEAKED" } })
    assert.equal("ask", decision(world, "cd notes && cat a", "--approval", "full"))
    assert.equal("run", decision(world, "make notes"))
    calls.script(world, { { "search", pattern = "LEAKE" }, { "read", path = "notes/a" } })
    assert.equal(3, world:ask("Go.", { "--approval", "full" }).code)
    assert.not_matches("LEAKED", world.provider:last().body)
  end)

  it("that ask hide a file from commands, but for the one that the user approves", function()
    local files = { ["notes/a"] = "agreed", ["notes/b"] = "LEAKED", ["x/c.sql"] = "LEAKED", ["d.sql"] = "granted" }
    local world = with_permissions({ ask = { "Read(notes/**)", "Read(*.sql)" } }, { files = files })
    local backend, asked = Backend.start(world), 0
    function backend.answers.approve()
      asked = asked + 1
      return { decision = "run" }
    end
    calls.script(world, {
      { "bash", command = "cat notes/a; grep -r LEAKE ." },
      { "bash", command = "grep -r -e LEAKE -e agree ." },
      { "bash", command = "grep -r -e LEAKE -e grante .", secret = "d.sql" },
    })
    backend:send("# @user\n\nGo.\n")
    local results = world.provider:last().results
    assert.equal(2, asked)
    assert.matches("agreed", results[1].text)
    assert.not_matches("agreed", results[2].text)
    assert.matches("d.sql:", results[3].text)
    assert.not_matches("LEAKED", world.provider:last().body)
  end)

  it("know MCP tools, agents and skills by its names", function()
    local mock = Mcp.start()
    local world = mock:world()
    world:write(".claude/skills/ship/SKILL.md", "Ships")
    world:write(".claude/settings.local.json", '{"permissions":{"deny":["mcp__srv","Agent(general)","Skill(ship)"]}}')
    local results = calls(world, { { "mcp_srv_echo", text = "x" }, { "subagent", task = "x" } })
    assert.matches("^Refused", results[1].text)
    assert.matches("the agents are: read%-only$", results[2].text)
    assert.not_matches("Ships", world.provider:last().system)
  end)

  it("that cannot be read narrow, and are named", function()
    local world = with_permissions({ deny = { "Bash(run_in_background:true)", "NotebookEdit" }, defaultMode = "plan" })
    assert.equal("ask", decision(world, "true"))
    world:write("~/.codex/rules/default.rules", "")
    local report = world:run({ "doctor" }).stdout
    assert.matches(".codex/rules: not read", report)
    assert.matches("`Bash%(run_in_background:true%)` is not understood", report)
    assert.matches("`NotebookEdit` is about a tool", report)
    assert.matches("`defaultMode` is not used", report)
    world:write(".claude/settings.json", '{"permissions": {"deny": ["Bash(make\\u0000)"]}}')
    assert.equal("ask", decision(world, "make"))
    world:write(".claude/settings.json", '{"permissions": {"deny": ["Read(a)",]}}')
    calls.script(world, { { "read", path = "a" } })
    local run = world:ask("Go.")
    assert.equal(3, run.code)
    assert.matches("settings.json: invalid JSON.*every call asks", run.stderr)
  end)

  it("allow once trusted, and only in the sandbox", function()
    local world = with_permissions({
      allow = {
        "Bash(make:*)",
        "Bash(npm test)",
        "Edit(src/**/*.c)",
        "Edit(.git/**)",
        "Edit(.env)",
        "Edit(~/x)",
        "Read(~/**)",
        "WebFetch(domain:127.0.0.1)",
        "WebSearch",
        "mcp__srv",
        "host:make",
      },
    }, { script = { "Done." } })
    world:write("x.session.md", "# @user\n\nGo\n")
    assert.equal("ask", decision(world, "make all", "--approval", "ask"))
    local editor = world:editor({ args = { "x.session.md" } }):keys("<C-s>")
    editor:wait_screen('"Bash(make:*)"')
    editor:keys("<Plug>(agent-approve)"):wait_turn()
    assert.equal("run", decision(world, "make all", "--approval", "ask"))
    assert.equal("run", decision(world, "npm test", "--approval", "ask"))
    assert.equal("ask", decision(world, "npm test x", "--approval", "ask"))
    assert.equal("ask", decision(world, "make all; true x > y", "--approval", "ask"))
    assert.equal("ask", decision(world, "make all", "--access", "host"))
    local _, useless = world:run({ "doctor" }).stdout:gsub("allows nothing here", "")
    assert.equal(5, useless)
    for path, code in pairs({ ["src/a/b.c"] = 0, ["src/b.h"] = 3, [".git/hooks/x"] = 3, [".env"] = 3, ["~/x"] = 3 }) do
      calls.script(world, { { "write", path = path, content = "x" } })
      local run = world:ask("Go.", { "--approval", "ask" })
      assert.equal(code, run.code, path .. run:describe())
    end
  end)
end)

describe("an agent's file", function()
  local function try(frontmatter, replies, args)
    table.insert(replies, "End.")
    local world = Family.world({
      Go = { Family.delegate(vim.tbl_extend("keep", args or {}, { task = "Try", agent = "a" })), "Done." },
      Try = replies,
    }, { git = true, files = { [".claude/agents/a.md"] = ("---\n%s\n---\nWork."):format(frontmatter) } })
    world:configure({ small_model = world.provider.name .. "/tiny" })
    return world, world:ask("Go")
  end
  local function write(path)
    return S.call("write", { path = path, content = "x" })
  end
  local function bash(command)
    return S.call("bash", { command = command })
  end

  for _, frontmatter in ipairs({
    "disallowedTools: Write, Bash",
    "permissionMode: plan",
    "tools: Read, Bash(git * main)",
    "tools: []",
    "tools: Read, Bash (git diff:*)",
    "disallowed_tools: “Write”; “Bash”",
    "description: Use: when\n  disallowedTools: Write, Bash",
    "disallowedTools: Write (it only reviews), Bash",
    "readonly: true",
    "tools:\n  write: false",
    "allowed-tools: Read",
    "tools: Write(a, Bash(",
    "permissionMode: new\nmodel: unheard-of",
    "hooks:\n  PreToolUse:\n    - matcher: Bash",
  }) do
    it(("with %q does not let it write"):format(frontmatter), function()
      local world = try(frontmatter, { write("a"), bash("touch a"), bash("git log main > a") })
      assert.is_not_nil(world.requests.Try)
      assert.is_false(world:exists("a"))
    end)
  end

  it("gives it the commands and paths that it names, and its own session keeps that", function()
    local replies = { bash("git diff --stat"), bash("git diff; touch a"), write("docs/a"), write("a") }
    local world, run = try("tools: Bash(git diff:*), Write(docs/**)", replies)
    local failed = vim.tbl_map(function(result)
      return result.text:find("^Refused") ~= nil
    end, world.requests.Try.results)
    assert.same({ false, true, false, true }, failed)
    calls(
      world,
      { { "write", path = "a", content = "x" } },
      { "--session", world:session(run):match('"child":"(.-)"') }
    )
    assert.is_false(world:exists("a"))
  end)

  it("hides from its commands what it may not read", function()
    local again = S.call("bash", { command = "grep -r LEAKE .", secret = "a.sql" })
    local replies = { bash("echo LEAKED | tee a.sql b.txt"), bash("grep -r LEAKE ."), again }
    local results = try("disallowedTools: Read(*.sql)", replies).requests.Try.results
    assert.matches("b.txt:LEAKED", results[2].text)
    assert.not_matches("a.sql:LEAKED", results[2].text)
    assert.matches("^Refused", results[3].text)
  end)

  it("names a model of the session's provider by an alias, as a call may", function()
    assert.equal("tiny", try("model: haiku", {}).requests.Try.model)
    assert.matches("^claude%-opus", try("model: opus", {}).requests.Try.model)
    assert.equal("tiny", try("model: opus", {}, { model = "small" }).requests.Try.model)
    assert.matches("`model` must be", try("", {}, { model = "other/x" }).requests.Go.results[1].text)
  end)
end)
