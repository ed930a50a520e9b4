local R = require("support.rewinding")
local S = require("support.scripted")

local function branch(world, ...)
  return world:run({ "branch", "--session", world:path("~/chat.session.md"), ... })
end

local function ends(world)
  return vim.json.decode(branch(world, "list", "--json").stdout)
end

local function column(rows, key)
  return vim.tbl_map(function(row)
    return row[key]
  end, rows)
end

---Sends, and has the model run `command` and say `reply`.
local function send(world, prompt, command, reply, ...)
  world.provider:script({ S.call("bash", { command = command }), reply })
  local run = world:ask(prompt, { "--session", world:path("~/chat.session.md"), ... })
  assert.equal("completed", run.json.status, run.stderr)
  return run
end

local function two_turns()
  local world = R.world({ ["a.txt"] = "one\ntwo\nthree\nfour\nfive\n" })
  send(world, "First", "sed -i s/one/1/ a.txt", "Did one.")
  send(world, "Second", "sed -i s/three/3/ a.txt; echo old >old.txt", "Did three.")
  return world
end

local function two_branches()
  local world = two_turns()
  local old = { R.text(world), R.files(world) }
  send(world, "Other", "sed -i s/three/III/ a.txt; echo new >new.txt", "Did III.", "--from", "2")
  return world, old
end

local function prompts(world)
  return vim.tbl_filter(function(line)
    return vim.startswith(line, "user: ")
  end, S.dialogue(world.provider:last()))
end

describe("a send after an earlier prompt was edited", function()
  it("answers that prompt afresh, on the files as they were, and keeps the old branch with its own prompt", function()
    local world = two_turns()
    local old = { R.text(world), R.files(world) }
    R.set_text(world, S.replace(old[1], "First", "Premier"))
    S.lacks(world:ask(nil, { "--session", world:path("~/chat.session.md"), "--dry-run" }).json.reply, "Did three")
    assert.same(old[2], R.files(world))
    send(world, nil, "cat a.txt; ls", "Looked.")
    assert.same({ "user: Premier" }, prompts(world))
    assert.equal("one\ntwo\nthree\nfour\nfive\na.txt", world.provider:last().results[1].text)
    assert.same({ { "First", "Second" }, { "Premier" } }, column(ends(world), "prompts"))
    assert.equal(0, branch(world, "switch", ends(world)[1].id).code)
    assert.same(old, { R.text(world), R.files(world) })
  end)

  it("does so too if only an attachment was edited or deleted, and keeps the old one with its branch", function()
    for _, edit in ipairs({ { "two\nthree", "deux\ntrois" }, { "<!%-%- agent:file.-agent:file %-%->\n", "" } }) do
      local world = R.world({ ["a.txt"] = "one\ntwo\nthree\n" })
      send(world, "Read @a.txt", "echo x >x.txt", "Did one.")
      local old = R.text(world)
      local edited, count = old:gsub(edit[1], edit[2])
      assert.equal(1, count)
      R.set_text(world, edited)
      send(world, nil, "ls", "Looked.")
      S.lacks(R.text(world), "Did one.")
      assert.equal("a.txt", world.provider:last().results[1].text)
      assert.equal(2, #ends(world))
      assert.equal(0, branch(world, "switch", ends(world)[1].id).code)
      assert.equal(old, (R.text(world):gsub("\n\n\n", "\n\n")))
    end
  end)

  it("does not take a cleared attachment for an edit", function()
    local world = R.world({ ["a.txt"] = "one\ntwo\n" })
    send(world, "Read @a.txt", "true", "Did one.")
    R.set_text(world, S.replace(R.text(world), "one\ntwo", "[Output cleared. To see it, read the path log:1]"))
    send(world, nil, "true", "More.")
    S.contains(R.text(world), "Did one.")
    assert.equal(1, #ends(world))
  end)

  it("does so too in a session that is older than branches", function()
    local world = two_turns()
    local old = { R.text(world), R.files(world) }
    world:exec({ "find", world.state, "-name", "branches.*", "-delete" })
    R.set_text(world, S.replace(old[1], "First", "Premier"))
    send(world, nil, "true", "Looked.")
    assert.same({ "user: Premier" }, prompts(world))
    assert.equal(0, branch(world, "switch", ends(world)[1].id).code)
    assert.same(old, { R.text(world), R.files(world) })
  end)

  it("only changes the history if there is a draft, or the last reply was edited too", function()
    local world = two_turns()
    R.set_text(world, S.replace(R.text(world), "First", "Premier"))
    send(world, "Third", "true", "Did nothing.")
    assert.same({ "user: Premier", "user: Second", "user: Third" }, prompts(world))
    R.set_text(world, S.replace(S.replace(R.text(world), "Second", "Deuxième"), "Did nothing.", "Did"))
    send(world, nil, "true", "More.")
    assert.same({ "user: Premier", "user: Deuxième", "user: Third" }, vim.list_slice(prompts(world), 1, 3))
    assert.is_true(world:exists("old.txt"))
  end)

  it("leaves no branch for a reply that had said nothing, nor for one that was only continued", function()
    local world = R.world({})
    world.provider:script({ { status = 400 }, { text = "Half", stop = "length" }, " and the rest." })
    world:ask("Typo", { "--session", world:path("~/chat.session.md") })
    R.set_text(world, S.replace(R.text(world), "Typo", "Right"))
    world:ask(nil, { "--session", world:path("~/chat.session.md") })
    world:ask(nil, { "--session", world:path("~/chat.session.md") })
    S.contains(R.text(world), "Half and the rest.")
    assert.same({ "Right" }, column(ends(world), "prompt"))
  end)
end)

describe("run --from", function()
  it("sends the same prompt again, with another model, which goes with its branch", function()
    local world = two_turns()
    local old, other = R.text(world), world:add_provider({ kind = "openai-chat", script = { "Nothing to do." } })
    world:ask(nil, { "--session", world:path("~/chat.session.md"), "--from", "2", "--model", other.ref })
    assert.equal("Second", other:last().last.text)
    assert.same({ world.provider.ref, other.ref }, column(ends(world), "model"))
    branch(world, "switch", ends(world)[1].id)
    assert.equal(old, R.text(world))
  end)

  it("names what is wrong, and changes nothing", function()
    local world = two_turns()
    local before, session = { R.text(world), R.files(world) }, world:path("~/chat.session.md")
    S.contains(world:ask("X", { "--session", session, "--from", "3" }).json.error, "has 2 user messages")
    S.contains(world:ask("X", { "--session", session, "--from", "1.5" }).json.error, "--from takes a whole number")
    S.contains(world:ask("X", { "--from", "1" }).json.error, "--session")
    S.contains(branch(world, "switch", "nosuch").stderr, "no branch `nosuch`")
    assert.equal(2, branch(world, "switch").code)
    assert.same(before, { R.text(world), R.files(world) })
  end)
end)

describe("nvim-agent branch", function()
  it("lists each end with its files, check and cost", function()
    local world = two_turns()
    send(world, "Other", "echo new >new.txt", "Made it.", "--from", "2", "--verify", "true")
    local rows = ends(world)
    assert.same({ { "Second", "Other" }, { false, true } }, { column(rows, "prompt"), column(rows, "current") })
    assert.same({ { "a.txt", "old.txt" }, { "new.txt" } }, column(rows, "files"))
    assert.same({ [2] = "passed" }, column(rows, "check"))
    assert.is_true(rows[1].cost > 0)
    assert.matches("\n%* +" .. rows[2].id .. " .* 1 +passed +%$[%d.]+ +Other\n", branch(world, "list").stdout)
  end)

  it("compares replies and code, without touching either", function()
    local world = two_branches()
    local files, rows = R.files(world), ends(world)
    local shown = branch(world, "diff", rows[1].id).stdout
    for _, part in ipairs({ "-Did three.\n+Did III.", "-3\n+III", "/dev/null\n+++ new.txt", "old.txt\n+++ /dev/null" }) do
      S.contains(shown, part)
    end
    S.contains(branch(world, "diff", rows[2].id, rows[1].id).stdout, "-III\n+3")
    assert.same(files, R.files(world))
  end)

  it("switches around the user's own edits, with no request, and can be undone", function()
    local world, old = two_branches()
    world:write("a.txt", world:read("a.txt") .. "mine\n")
    local new, requests = { R.text(world), R.files(world) }, #world.provider.requests
    assert.equal(0, branch(world, "switch", ends(world)[1].id).code)
    assert.same({ old[1], "1\ntwo\n3\nfour\nfive\nmine\n" }, { R.text(world), world:read("a.txt") })
    assert.equal(requests, #world.provider.requests)
    assert.equal(0, R.rewind(world).code)
    assert.same(new, { R.text(world), R.files(world) })
  end)

  it("takes a branch's commits along, and compares only the work", function()
    local world = two_turns()
    send(world, "Commit", "git add -A; git commit -qm work", "Committed.")
    local head = world:git("rev-parse", "HEAD")
    send(world, "Wait", "echo x >x.txt", "Waited.", "--from", "3")
    assert.not_equal(head, world:git("rev-parse", "HEAD"))
    S.lacks(branch(world, "diff", ends(world)[1].id).stdout, ".git")
    S.contains(branch(world, "switch", ends(world)[1].id).stdout, "Changed: x.txt, and git's state")
    assert.same({ head, "" }, { world:git("rev-parse", "HEAD"), world:git("status", "--short") })
  end)

  it("leaves a file in conflict, and tells the model at the next send", function()
    local world, old = two_branches()
    world:write("a.txt", "1\ntwo\nmine\nfour\nfive\n")
    local run = branch(world, "switch", ends(world)[1].id)
    assert.same({ 1, old[1], "1\ntwo\nmine\nfour\nfive\n" }, { run.code, R.text(world), world:read("a.txt") })
    S.contains(run.stdout, "a.txt")
    send(world, "Next", "true", "Fine.")
    assert.matches("\n%- a.txt\n.*Next", prompts(world)[3])
  end)

  it("has what a rewind dropped, and what was deleted by hand", function()
    local world = two_turns()
    local old = { R.text(world), R.files(world) }
    R.rewind(world, 2)
    branch(world, "switch", ends(world)[1].id)
    assert.same(old, { R.text(world), R.files(world) })
    R.set_text(world, old[1]:match("^(.*)# @user\n\nSecond"))
    send(world, "Instead", "true", "Fine.")
    branch(world, "switch", ends(world)[1].id)
    assert.same(old, { R.text(world), R.files(world) })
  end)

  it("keeps the text after the checkpoints are gone, and survives a line that a kill cut short", function()
    local world, old = two_branches()
    local index = vim.fn.glob(world.state .. "/store/*/branches.log")
    world:write(index, world:read(index) .. '{"id":"cut')
    vim.fn.delete(world.state .. "/checkpoints", "rf")
    send(world, "Third", "true", "Fine.")
    assert.same({ "Second", "Third" }, column(ends(world), "prompt"))
    S.contains(branch(world, "switch", ends(world)[1].id).stderr, "no longer stored")
    assert.equal(old[1], R.text(world))
  end)
end)
