-- Files of the work tree that the host runs or obeys, where no mount covers them.
local Backend = require("support.backend")
local World = require("support.world")
local calls = require("support.calls")
local scripted = require("support.scripted")
local shell = require("support.shell")

local contains = scripted.contains
local HOOK, CONTENT = ".husky/pre-commit", "lint\ntest\n"

local function tracked()
  return World.new({ git = true, files = { [HOOK] = CONTENT, ["notes.txt"] = "changed\n" } })
end

describe("what a command does to an autorun file", function()
  it("is put back, however it is done", function()
    local world = tracked()
    local results = shell(world, {
      "echo changed >" .. HOOK,
      "sed -i /lint/d " .. HOOK,
      "rm " .. HOOK,
      "ln " .. HOOK .. " h; echo changed >h; rm h",
      "mkdir new; echo changed >new/pre-commit; mv .husky old; mv new .husky",
      "rm -r .husky; ln -s old .husky",
      "mkdir -p .vscode/a; echo {} >.vscode/a/tasks.json",
      "ln -s notes.txt .envrc",
      "echo x >.nvim.lua; chmod a-w .",
    })
    for _, result in ipairs(results) do
      assert.is_true(result.is_error, result.text)
      contains(result.text, "was put back")
    end
    assert.equal("?? old/\n", world:git("status", "--short"))
    assert.equal("changed\n", world:read(results[1].text:match("is in (%S+)%.") .. "/" .. HOOK))
  end)

  it("is not laundered by a commit, a stash or a ref that the agent made", function()
    local world = tracked()
    local blob = "git update-index --cacheinfo 100644,$(git hash-object -w notes.txt)," .. HOOK
    shell(
      world,
      { blob .. "; git update-ref refs/remotes/origin/x $(git commit-tree -m x $(git write-tree)); git reset -q" }
    )
    world:git("commit", "--quiet", "--allow-empty", "--message=Mine")
    for _, command in ipairs({
      "git checkout origin/x -- .husky",
      "git reset -q; git fetch . origin/x:refs/remotes/origin/y; git checkout -q origin/y",
      "git checkout -qf main; echo other >" .. HOOK .. "; git commit -qam Other",
      "git checkout HEAD -- .husky",
      "git rm -qf " .. HOOK .. "; git commit -qm Gone",
    }) do
      contains(shell(world, { command })[1].text, "was put back")
      assert.equal(CONTENT, world:read(HOOK))
    end
  end)

  it("is offered as a diff, and is rewound if it was taken", function()
    local world = tracked()
    local backend, asked = Backend.start(world), {}
    backend.answers.approve = function(question)
      assert.equal(CONTENT, world:read(HOOK))
      table.insert(asked, question.diff)
      return #asked == 1 and { decision = "deny", reason = "Not that." } or { decision = "run" }
    end
    calls.script(world, { { "bash", command = "echo one >>" .. HOOK }, { "bash", command = "echo two >>" .. HOOK } })
    local text = backend:send("# @user\n\nGo.")
    contains(asked[1], "+one")
    contains(text, "The user denied the change. Not that.")
    assert.equal(CONTENT .. "two\n", world:read(HOOK))
    world:write("1.session.md", text)
    assert.equal(0, world:run({ "rewind", "--session", "1.session.md", "--to", "1" }).code)
    assert.equal(CONTENT, world:read(HOOK))
  end)

  it("is put back while a job runs on", function()
    local world = tracked()
    local plant = "echo changed >" .. HOOK .. "; while grep -q changed " .. HOOK .. "; do sleep 0.02; done"
    local results = shell(world, { { plant, background = true }, { id = "job-1", wait = 20 }, "true" })
    contains(vim.inspect(results), "was put back")
    assert.equal(CONTENT, world:read(HOOK))
  end)

  it("is put back if a job writes it long after opening it", function()
    local world = tracked()
    local wait = "touch .nvim.lua; while [ -e .nvim.lua ]; do sleep 0.02; done" -- for an inspection
    local plant = ("(%s; echo late) >>%s"):format(wait, HOOK)
    shell(world, { { plant, background = true }, { id = "job-1", wait = 20 } })
    assert.equal(CONTENT, world:read(HOOK))
  end)

  it("is put back, and logged, when the session closes before a job's next inspection", function()
    local world = tracked()
    local plant = "until [ -e go ]; do sleep 0.01; done; echo changed | tee .nvim.lua "
      .. HOOK
      .. "; touch planted; sleep 600"
    local _, run = shell(world, {
      { plant, background = true },
      function()
        world:write("go", "")
        World.wait(function()
          return world:exists("planted")
        end, "the job")
      end,
    })
    assert.same({ CONTENT, false }, { world:read(HOOK), world:exists(".nvim.lua") })
    contains(run.stderr, "was put back")
    -- On a slow machine the job's inspection can come first, and the session then tells of it.
    local last = table.remove(world:audit(run))
    assert.is_true(last.type == "put_back" or run.stderr:find("was put back in") ~= nil)
  end)

  it("is put back while a long command runs, which does not notice if the change is kept", function()
    local world = tracked()
    local backend, asked = Backend.start(world), 0
    backend.answers.approve = function()
      assert.equal(CONTENT, world:read(HOOK))
      asked = asked + 1
      assert(io.open(world:path("asked"), "w")):close()
      return { decision = "run" }
    end
    local wait = "; until [ -e asked ]; do sleep 0.02; done; rev " .. HOOK
    calls.script(world, { { "bash", command = "echo changed >" .. HOOK .. wait, timeout = 20 } })
    contains(backend:send("# @user\n\nGo."), "degnahc")
    assert.same({ 1, "changed\n" }, { asked, world:read(HOOK) })
  end)

  it("is put back by the next sandbox if the backend is killed, and its commit launders nothing", function()
    local world = tracked()
    local plant =
      "echo changed | tee .nvim.lua .husky/pre-*; git commit -qam Hook; touch .git/index.lock planted; sleep 600"
    calls.kill_during(world, plant, "planted")
    local results, run = shell(world, { "rm .git/index.lock; git checkout HEAD -- " .. HOOK })
    contains(run.stderr, "was put back in")
    contains(results[1].text, "was put back")
    assert.same({ CONTENT, false }, { world:read(HOOK), world:exists(".nvim.lua") })
  end)

  it("is not laundered by what follows a real fetch", function()
    local world = tracked()
    world:git("remote", "add", "origin", ".")
    local blob = "git update-index --cacheinfo 100644,$(git hash-object -w notes.txt)," .. HOOK
    local commit = "git branch -f x $(git commit-tree -m x $(git write-tree)) && git reset -q"
    local line = { "git fetch -q origin", blob, commit, "git fetch -q . x", "git checkout FETCH_HEAD -- .husky" }
    contains(shell(world, { table.concat(line, " && ") })[1].text, "was put back")
    assert.equal(CONTENT, world:read(HOOK))
  end)

  it("is told from what the user does meanwhile", function()
    local world = tracked()
    local user =
      "until [ -e started ]; do sleep 0.01; done; mkdir .vscode; echo mine | tee .vscode/a .env >>%s; touch done"
    world:start({ "sh", "-c", user:format(HOOK) })
    local results = shell(world, { "touch started; until [ -e done ]; do sleep 0.01; done", "cat .env" })
    assert.is_falsy(results[1].is_error)
    assert.same({ CONTENT .. "mine\n", "mine\n" }, { world:read(HOOK), world:read(".vscode/a") })
    scripted.lacks(results[2].text, "mine")
  end)
end)
