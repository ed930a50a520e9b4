local R = require("support.rewinding")

local bash, edit, rewind, sh = R.bash, R.edit, R.report, R.sh

local LINES = "one\ntwo\nthree\nfour\nfive\n"

local function checkpoints(world)
  return vim.fn.glob(world.state .. "/checkpoints/turns/*", false, true)
end

describe("rewind", function()
  it("puts back every kind of change exactly, and can be undone", function()
    local world = R.world({
      ["a.txt"] = LINES,
      ["crlf.txt"] = "x\r\ny\r\n",
      [".gitattributes"] = "* text=auto\n",
      ["data.bin"] = "\0\1\2",
      ["wide.txt"] = "\255\254a\0\n\0",
      ["dir/deep/b.txt"] = "b",
      ["caf\233"] = "latin",
      swap = "file",
    })
    sh(world, "chmod 600 crlf.txt; chmod 750 dir; ln -s a.txt link; mkdir empty")
    local before = R.files(world)
    R.turn(world, {
      edit("a.txt", "two", "2"),
      edit("wide.txt", "a", "b"),
      { "write", path = "new/folder/c.txt", content = "c\n" },
      bash("echo z >>crlf.txt; chmod 755 a.txt; echo >data.bin; ln -sf crlf.txt link; find dir caf* -delete"),
      bash("rmdir empty; rm swap; mkdir swap; echo in >swap/in; touch nothing"),
    })
    local after, text = R.files(world), R.text(world)
    local report = rewind(world, 1)
    assert.same(before, R.files(world))
    assert.matches("restore   a.txt\n.*recreate  dir/deep/b.txt\n.*remove    new/folder/c.txt\n", report)
    assert.matches("\n# @user\n\nGo%.\n\n# @user\n\n$", R.text(world))
    rewind(world)
    assert.same(after, R.files(world))
    assert.equal(text, R.text(world))
    assert.matches("no rewind to undo", R.rewind(world).stderr)
  end)

  it("keeps what the user wrote between, during and after the turns", function()
    local world = R.world({ ["a.txt"] = LINES })
    local function user(old, new)
      world:write("a.txt", (world:read("a.txt"):gsub(old, new)))
    end
    R.turn(world, { edit("a.txt", "one", "1") })
    user("two", "between")
    R.turn(world, {
      bash("sed -i s/three/3/ a.txt"),
      function()
        user("four", "during")
        world:write("mine.txt", "mine")
      end,
      bash("echo six >>a.txt"),
    })
    user("five", "after")
    rewind(world, 2)
    assert.equal("1\nbetween\nthree\nduring\nafter\n", world:read("a.txt"))
    rewind(world, R.text(world):match('agent:turn {"id":"(%w+)"'))
    assert.equal("one\nbetween\nthree\nduring\nafter\n", world:read("a.txt"))
    assert.equal("mine", world:read("mine.txt"))
  end)

  it("leaves a file in conflict alone, lists it, and tells the model", function()
    local world = R.world({ ["a.txt"] = LINES, ["b.txt"] = "b\n" })
    R.turn(world, { edit("a.txt", "two", "2"), bash("echo c >b.txt; mkdir d; echo n >d/new.txt") })
    world:write("a.txt", "one\n2 and mine\n")
    world:write("d/new.txt", "n\nmine\n")
    local text, report = R.text(world), rewind(world, 1, 1)
    assert.matches("leave     a.txt: later changes are in the way\nleave     d/new.txt: it was changed since", report)
    assert.matches("1 file put back, 2 left alone", report)
    assert.same({ "one\n2 and mine\n", "b\n" }, { world:read("a.txt"), world:read("b.txt") })
    assert.equal("n\nmine\n", world:read("d/new.txt"))
    assert.matches("agent:note.*\n%- a.txt\n%- d/new.txt\n", R.text(world))
    rewind(world)
    assert.equal(text, R.text(world))
  end)

  it("says where its copy of a file is, if later changes keep it from being undone", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("sed -i s/two/2/ a.txt") })
    local overwritten = world:read("a.txt")
    rewind(world, 1)
    world:write("a.txt", "mine\n")
    local copy = rewind(world, nil, 1):match("leave     a.txt: later changes are in the way; what it held is in (%S+)")
    assert.same({ "mine\n", overwritten }, { world:read("a.txt"), sh(world, "cat " .. copy) })
  end)

  for name, damage in pairs({
    missing = 'rm -r "$0"',
    ["short of a version"] = 'rm "$(grep -lx b "$0"/*)"',
    altered = 'sed -i s/b/x/ "$(grep -lx b "$0"/*)"',
  }) do
    it("changes nothing if a checkpoint is " .. name, function()
      local world = R.world({ ["a.txt"] = LINES, ["b.txt"] = "b\n" })
      R.turn(world, { bash("echo c >b.txt") })
      assert.equal(0, world:exec({ "sh", "-c", damage, checkpoints(world)[1] }).code)
      R.turn(world, { edit("a.txt", "two", "2") })
      local files, text, run = R.files(world), R.text(world), R.rewind(world, 1)
      assert.equal(1, run.code)
      assert.matches("nothing was changed: the checkpoint of turn", run.stderr)
      assert.same({ files, text }, { R.files(world), R.text(world) })
    end)
  end

  for _, repeated in ipairs({ true, false }) do
    it("is undone whole after a kill" .. (repeated and " and a second try" or ""), function()
      local world = R.world({ a = "old" }, { git = false })
      sh(world, "mkdir d; cd d; seq 400 | split -l1")
      local before = R.files(world)
      R.turn(world, { bash("echo new >a; sed -i s/^/x/ d/*; rm d/xb*") })
      local after, text = R.files(world), R.text(world)
      local run = world:spawn({ "rewind", "--session", world:path("~/chat.session.md"), "--to=1" })
      sh(world, ("until read -r line <a; test $line = old; do :; done; kill -9 %d || :"):format(run.pid))
      if run:wait().code ~= 0 and repeated then -- on a busy machine the kill can come too late
        rewind(world, 1)
        assert.same(before, R.files(world))
      end
      rewind(world)
      assert.same({ after, text }, { R.files(world), R.text(world) })
      assert.matches("no rewind to undo", R.rewind(world).stderr)
    end)
  end

  it("is found by a copy of the session, and never done twice", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("echo six >>a.txt") })
    world:write("~/copy.session.md", (R.text(world):gsub("\nid: %w+", "")))
    assert.equal(0, world:run({ "rewind", "--session", world:path("~/copy.session.md"), "--to", "1" }).code)
    assert.equal(LINES, world:read("a.txt"))
    world:write("a.txt", LINES .. "six\n")
    rewind(world, 1)
    assert.equal(LINES .. "six\n", world:read("a.txt"))
  end)

  it("asks on a terminal, where only yes will do", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { edit("a.txt", "one", "1") })
    for _, answer in ipairs({ "n\n", "\4", "y\n" }) do
      local run = world:spawn({ "rewind", "--session", world:path("~/chat.session.md"), "--to", "1" }, { pty = true })
      run:wait_output("y = yes")
      assert.matches("restore   a.txt.*%-1.*%+one", run.stdout)
      run:write(answer)
      assert.equal(answer == "y\n" and 0 or 1, run:wait().code)
      assert.equal(answer == "y\n", world:read("a.txt") == LINES)
    end
  end)

  it("takes back the turns of a summary together with it", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { edit("a.txt", "one", "1") })
    local head, id = R.text(world):match('^(.-# @user\n).-agent:turn {"id":"(%w+)"')
    R.set_text(
      world,
      ('%s\n<!-- agent:summary {"turns":["%s"]} -->\nEdited.\n<!-- /agent:summary -->\n'):format(head, id)
    )
    R.turn(world, { edit("a.txt", "two", "2") })
    assert.not_matches("agent:note", R.text(world))
    assert.matches("part of the summary", R.rewind(world, id).stderr)
    rewind(world, 1)
    assert.equal(LINES, world:read("a.txt"))
    assert.not_matches("Edited", R.text(world))
  end)

  it("names what is wrong with its arguments", function()
    local world = R.world({})
    assert.matches("there is no session", R.rewind(world, 1).stderr)
    R.turn(world, {})
    for _, to in ipairs({ 0, 2, "-1", "nothing" }) do
      local run = R.rewind(world, to)
      assert.equal(2, run.code)
      assert.matches("no turn's id, nor the number of one of the 1 user messages", run.stderr)
    end
    assert.equal(2, world:run({ "rewind", "--session", "x" }).code)
  end)

  it("follows no link that has taken the place of a file or folder", function()
    local world = R.world({ ["dir/a.txt"] = "a\n", ["b.txt"] = "b\n", ["c.txt"] = "c\n", ["sub/d.txt"] = "d\n" })
    world:write("~/outside/a.txt", "outside\n")
    world:write("mine.txt", "mine\n")
    R.turn(
      world,
      { bash("rm -r dir sub/d.txt; ln -s ../outside dir; ln -sf ../outside/a.txt b.txt; ln -f mine.txt c.txt") }
    )
    sh(world, "rmdir sub; ln -s ../outside sub")
    assert.matches("leave     sub/d.txt: a link or a file has taken the place of its folder", rewind(world, 1, 1))
    assert.same({ "a\n", "b\n", "mine\n" }, { world:read("dir/a.txt"), world:read("b.txt"), world:read("mine.txt") })
    assert.equal("a.txt\noutside\n", sh(world, "ls ../outside; cat ../outside/*"))
  end)

  it("says that a file's other hard links keep the change", function()
    local world = R.world({ ["a.txt"] = LINES })
    sh(world, "ln a.txt b.txt")
    R.turn(world, { edit("a.txt", "two", "2") })
    assert.matches("restore   a.txt: under this name only", rewind(world, 1))
  end)

  it("keeps a moved file whose old name is taken", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("mv a.txt b.txt; echo six >>b.txt") })
    world:write("a.txt", "mine\n")
    assert.matches("leave     b.txt: it may be the last copy of what a.txt held", rewind(world, 1, 1))
    assert.equal(LINES .. "six\n", world:read("b.txt"))
  end)

  it("keeps a renamed file that answers to both names, as where letter case is ignored", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("mv a.txt A.txt") })
    sh(world, "test -e a.txt || ln A.txt a.txt")
    assert.matches("leave     A.txt: it is the same file as a.txt", rewind(world, 1, 1))
    assert.equal(LINES, world:read("A.txt"))
  end)
end)

describe("a checkpoint", function()
  it("leaves the repository alone, runs none of its settings, and is private", function()
    local world = R.world({ ["a.txt"] = LINES, [".gitattributes"] = "* filter=x\n" })
    for _, key in ipairs({ "core.fsmonitor", "filter.x.clean", "filter.x.smudge" }) do
      world:git("config", key, "touch " .. world:path("~/ran"))
    end
    local listing = "find .git -type f -size +2c -exec cksum {} + | sort"
    local before = sh(world, listing)
    R.turn(world, { bash("echo six >>a.txt") })
    rewind(world, 1)
    assert.equal(before, sh(world, listing))
    assert.is_false(world:exists("~/ran"))
    assert.equal("", sh(world, ("find %s/checkpoints -perm /077"):format(world.state)))
  end)

  it("is pruned once it is old", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { edit("a.txt", "one", "1") })
    local old = checkpoints(world)[1]
    sh(world, ("cd %s; find checkpoints cleaned -exec touch -t 202001010000 {} +"):format(world.state))
    R.turn(world, { edit("a.txt", "two", "2") })
    assert.is_false(world:exists(old))
    assert.equal(1, R.rewind(world, 1).code)
    rewind(world, 2)
    assert.equal("1\ntwo\nthree\nfour\nfive\n", world:read("a.txt"))
  end)
end)

describe("a send after a turn was deleted by hand", function()
  it("goes on with nobody to ask, and tells the model once which files differ", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { edit("a.txt", "one", "1") })
    R.set_text(world, R.text(world):match("^(.-)# @assistant"))
    R.turn(world, {})
    assert.matches("not as it implies.*\n%- a.txt", world.provider:last().text)
    assert.matches("^1\n", world:read("a.txt"))
    R.turn(world, {})
    assert.equal(1, select(2, R.text(world):gsub("<!%-%- agent:note", "")))
  end)
end)
