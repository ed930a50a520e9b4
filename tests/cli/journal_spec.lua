-- What sandboxed commands do to files and to git, and how it is taken back.
local R = require("support.rewinding")
local World = require("support.world")
local calls = require("support.calls")

local bash, edit, rewind, sh = R.bash, R.edit, R.report, R.sh

local LINES = "one\ntwo\nthree\nfour\nfive\n"

---Scripts the steps and starts a turn, without waiting for it.
local function start(world, steps, ...)
  calls.script(world, steps)
  return world:spawn({ "run", "--session", world:path("~/chat.session.md"), "--prompt", "Go.", ... })
end

local function recorded(world, name)
  World.wait(function()
    return world:exec({ "grep", "-rq", name, world.state .. "/checkpoints/turns", "--include=*.jsonl" }).code == 0
  end, "the record of " .. name)
end

local function git_state(world)
  return sh(
    world,
    "git for-each-ref; cat .git/HEAD; git stash list; git ls-files --stage; git status --short; git fsck --no-dangling"
  )
end

local WAIT = "until test -e go; do sleep 0.01; done"

describe("the journal", function()
  it("leaves what others do while a command runs, to its own files too", function()
    local world = R.world({ ["a.txt"] = LINES })
    sh(world, "git switch -qc other; echo b >b.txt; git add b.txt; git commit -qm b; git switch -q -")
    local run = start(world, { bash("sed -i s/one/1/ a.txt; " .. WAIT) })
    recorded(world, "a.txt")
    sh(world, "echo mine >notes.md; git merge -q other; sed -i s/five/5/ a.txt; touch go")
    run:wait()
    assert.equal("restore   a.txt\nRewound: 1 file put back\n", rewind(world, 1))
    assert.same({ "mine\n", "b\n" }, { world:read("notes.md"), world:read("b.txt") })
    assert.equal("one\ntwo\nthree\nfour\n5\n", world:read("a.txt"))
    assert.equal(world:git("rev-parse", "other"), world:git("rev-parse", "HEAD"))
  end)

  it("lets go of a file whose writer never sleeps", function()
    local world = R.world({ ["a.txt"] = LINES })
    local run = start(world, { bash("echo six >>a.txt; until test -e go; do :; done") })
    recorded(world, "a.txt")
    sh(world, "sed -i s/one/1/ a.txt; touch go")
    run:wait()
    rewind(world, 1)
    assert.equal("1\ntwo\nthree\nfour\nfive\n", world:read("a.txt"))
  end)

  it("lets go of a small file, however often it was rewritten", function()
    local world = R.world({ ["a.txt"] = LINES })
    local log = "/checkpoints/turns/*/changes.jsonl"
    local run = start(world, { bash("for i in $(seq 14); do echo $i >a.txt; until test -e $i; do :; done; done") })
    for i = 1, 14 do
      World.wait(function()
        return tonumber(sh(world, ("cat %s%s 2>&- | wc -l"):format(world.state, log))) >= i
      end, "the record of version " .. i)
      world:write(tostring(i), "")
    end
    assert.equal(0, run:wait().code)
  end)

  it("leaves a file that someone replaced while the command had it open", function()
    local world = R.world({ ["a.txt"] = LINES })
    local run = start(world, { bash("exec 3>>a.txt; touch ready; " .. WAIT) })
    recorded(world, "ready")
    sh(world, "echo mine >new; mv new a.txt; touch go")
    run:wait()
    assert.matches("^leave     a.txt: it may hold someone else's changes", rewind(world, 1, 1))
    assert.equal("mine\n", world:read("a.txt"))
  end)

  for name, opening in pairs({
    ["holds open"] = "exec 3>>a.txt; echo six >&3",
    ["made and holds open"] = "exec 3>>new; echo six >&3",
  }) do
    it("leaves a file that someone wrote in place while the command " .. name .. " it", function()
      local world = R.world({ ["a.txt"] = LINES })
      local file = opening:match(">>(%S+);")
      local run = start(world, { bash(opening .. "; exec 4>>own; echo 1 >>own; echo 2 >&4; touch ready; " .. WAIT) })
      recorded(world, "ready")
      sh(world, ("echo mine >>%s; touch go"):format(file))
      run:wait()
      assert.matches("^leave     " .. file .. ": it may hold someone else's changes", rewind(world, 1, 1))
      assert.matches("six\nmine\n$", world:read(file))
      assert.is_false(world:exists("own"))
    end)
  end

  it("keeps what someone wrote in a file that the command had just closed", function()
    local world = R.world({ ["a.txt"] = LINES })
    local run = start(world, { bash("echo six >>a.txt; " .. WAIT) })
    sh(world, "until grep -q six a.txt; do :; done; echo mine 1<>a.txt; touch go")
    run:wait()
    R.rewind(world, 1)
    assert.matches("^mine\n", world:read("a.txt"))
  end)

  it("brings back ignored files, however they were lost", function()
    local world = R.world({ [".gitignore"] = "data/\n", Makefile = "clean:\n\trm data/b.csv\n" })
    sh(
      world,
      "mkdir data; for n in a b c d e f; do echo $n >data/$n.csv; done; ln -s data/e.csv link; ln data/f.csv hard"
    )
    local before = R.files(world)
    R.turn(world, {
      bash([[cp /dev/null data/a.csv; make clean; python3 -c 'open("data/c.csv", "w")']]),
      bash("ln -s $PWD/data /tmp/d; echo >/tmp/d/../data/d.csv; exec 3<link; echo >/dev/fd/3; echo >>hard"),
      bash('for f in data/*.csv; do rm "$f"; done'),
    })
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  it("brings back a folder without git, large files included, and does it again", function()
    local world = R.world({ ["thesis.tex"] = "a\n" }, { git = false })
    sh(world, "truncate -s 40M big gone; echo a >>big; echo b >>gone")
    local before = sh(world, "cksum *")
    R.turn(world, { bash("sed s/a/b/ thesis.tex >thesis.tex; echo >big; rm gone; truncate -s 41M new") })
    local after = sh(world, "cksum *")
    rewind(world, 1)
    assert.equal(before, sh(world, "cksum *"))
    rewind(world)
    assert.equal(after, sh(world, "cksum *"))
  end)

  it("asks before a loss that it cannot save, and then names it", function()
    local world = R.world({ [".gitignore"] = "big\n" })
    sh(world, "truncate -s 2G big")
    local run = start(world, { bash("touch a; find . -name big -delete; touch b") }):wait()
    assert.equal(3, run.code)
    assert.matches("rewind cannot bring back big: a command can save 1024 MB at most", R.text(world))
    assert.is_true(world:exists("big"))
    assert.equal(3, start(world, { bash("rm big") }, "--approval=full"):wait().code)
    assert.is_true(world:exists("big"))
    world:configure({ allow = { "lose:." } })
    R.turn(world, { bash("rm big") })
    assert.matches("^leave     big: a change was not recorded.*Rewound in part", rewind(world, 1, 1))
  end)

  it("lets nothing change while its store cannot be written", function()
    local world = R.world({ ["a.txt"] = LINES })
    world:write(world.state .. "/checkpoints", "")
    assert.matches("nothing was changed", calls(world, { edit("a.txt", "one", "1") })[1].text)
    assert.equal(3, start(world, { bash("echo >a.txt") }):wait().code)
    assert.equal(LINES, world:read("a.txt"))
  end)

  it("records a background job, between commands too", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, {
      { "bash", command = "exec 3>log; " .. WAIT .. "; echo job >>a.txt; echo job >&3; sleep 60", background = true },
      bash("touch go; until test -s log; do sleep 0.01; done"),
    })
    assert.equal("restore   a.txt\nremove    go\nremove    log\nRewound: 3 files put back\n", rewind(world, 1))
  end)

  it("takes back a command that was killed with the backend, but no later change", function()
    local world = R.world({ ["a.txt"] = LINES, ["b.txt"] = LINES })
    local marker = world:marker()
    local run = start(world, { bash("exec 3>>a.txt 4>>b.txt; echo 6 >&3; echo 6 >&4; touch go; sleep " .. marker) })
    World.wait(function()
      return world:exists("go")
    end, "the command")
    run:signal("sigkill")
    run:wait()
    sh(world, [[for turn in $XDG_STATE_HOME/*/checkpoints/turns/*; do printf '{"pa' >>$turn/changes.jsonl; done]])
    sh(world, "sleep 0.2; echo mine >>b.txt") -- for 0.1 s the command could still be dying
    assert.matches("leave     b.txt: it may hold someone else.*restore   a.txt", rewind(world, 1, 1))
    assert.same({ LINES, LINES .. "6\nmine\n" }, { world:read("a.txt"), world:read("b.txt") })
  end)

  it("takes back installs and removals in a folder that tools regenerate, and makes them again", function()
    local world = R.world({ [".gitignore"] = "node_modules\n" })
    world:write("node_modules/p/index.js", "p")
    local install = "mkdir -p node_modules/q/lib; for n in $(seq 150); do echo $n >node_modules/q/lib/$n; done; "
    local states = { R.files(world) }
    for i, command in ipairs({
      "echo >node_modules/p/index.js; mkdir .cache; touch .cache/CACHEDIR.TAG .cache/a",
      install .. "ln -s q node_modules/link; touch a",
      "find node_modules/q -delete; " .. install .. "echo new >node_modules/q/lib/7; mv a node_modules/q",
      "mv node_modules/q/lib lib; find node_modules -delete",
    }) do
      R.turn(world, { bash(command) })
      states[i + 1] = R.files(world)
    end
    for i = 4, 1, -1 do
      local report = rewind(world, i)
      assert.same(states[i], R.files(world))
      assert.is_true(
        i ~= 2 or report:find("^remove    a\nrestore   151 of the files that tools install") ~= nil,
        report
      )
    end
    for i = 2, 5 do
      rewind(world)
      assert.same(states[i], R.files(world))
    end
  end)

  it("copies nothing that an install made, yet brings it back with its branch", function()
    local world = R.world({ [".gitignore"] = "node_modules\n" })
    R.turn(world, { bash("mkdir -p node_modules/q; cd node_modules/q; seq -f made%g 150 | split -l1") })
    local installed, session = R.files(world), "--session=" .. world:path("~/chat.session.md")
    assert.equal("", sh(world, "grep -rl made150 $XDG_STATE_HOME/*/checkpoints || :"))
    R.turn(world, {}, { "--from", "1" })
    assert.is_false(world:exists("node_modules"))
    local rows = vim.json.decode(world:run({ "branch", "list", session, "--json" }).stdout)
    assert.equal(0, world:run({ "branch", "switch", session, rows[rows[1].current and 2 or 1].id }).code)
    assert.same(installed, R.files(world))
  end)

  it("has all of a large install before the next call changes it", function()
    local world = R.world({ [".gitignore"] = "node_modules\n" })
    local before = R.files(world)
    local install = bash("echo a >a; mkdir -p node_modules/q; cd node_modules/q; seq 1100 | split -l1 -da4")
    R.turn(world, { install, { "write", path = "node_modules/q/new", content = "x" }, bash("rm node_modules/q/x1099") })
    rewind(world, 1)
    assert.same(before, R.files(world))
    R.turn(world, { install })
    assert.equal("", sh(world, "ls $XDG_STATE_HOME/*/checkpoints/open"))
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  for name, command in pairs({
    ["an old"] = "echo new >node_modules/link",
    ["a new"] = "mkdir node_modules/q; chmod +r node_modules/link; ln b node_modules/q/link; echo new >node_modules/q/link",
  }) do
    it("records a source that is written through " .. name .. " hard link in such a folder", function()
      local world = R.world({ [".gitignore"] = "node_modules\n", a = "a", b = "b" })
      sh(world, "mkdir node_modules; ln a node_modules/link")
      local before = R.files(world)
      R.turn(world, { bash(command) })
      rewind(world, 1)
      assert.same(before, R.files(world))
    end)
  end

  it("keeps a removed file of such a folder safe from writes to its other names", function()
    local world = R.world({ [".gitignore"] = "node_modules\n" })
    sh(world, "mkdir node_modules; cd node_modules; seq 102 | split -l1; seq 9 >z; ln z ~/store")
    local before = R.files(world)
    R.turn(world, { bash("rm node_modules/*") })
    sh(world, "echo patched >~/store")
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  it("leaves what others do in such a folder, and names what it can no longer bring back", function()
    local world = R.world({ [".gitignore"] = "node_modules\n" })
    sh(world, "mkdir -p node_modules/old; cd node_modules/old; seq 102 | split -l1")
    local run =
      start(world, { bash("find node_modules/old -delete; mkdir node_modules/q; echo q >node_modules/q/a; " .. WAIT) })
    recorded(world, "node_modules/q/a")
    sh(world, "echo mine | tee node_modules/q/a node_modules/q/b; touch go")
    run:wait()
    sh(world, "rm -r $XDG_STATE_HOME/*/checkpoints/bulk")
    local report = rewind(world, 1, 1)
    assert.matches("^leave     node_modules/old/x..: no copy.*leave     node_modules/q/a: it was changed", report)
    assert.equal("mine\nmine\n", sh(world, "cat node_modules/q/*"))
  end)

  it("asks before such a folder loses more than it can save, and then loses nothing else", function()
    local world = R.world({ [".gitignore"] = "node_modules\nbig\n" })
    sh(world, "mkdir node_modules; truncate -s 2G node_modules/big big")
    assert.equal(3, start(world, { bash("rm node_modules/big") }, "--approval=full"):wait().code)
    assert.matches("rewind cannot bring back node_modules: .*lose:node_modules", R.text(world))
    world:configure({ allow = { "lose:node_modules" } })
    assert.equal(3, start(world, { bash("rm node_modules/big big") }):wait().code)
    assert.same({ false, true }, { world:exists("node_modules/big"), world:exists("big") })
    assert.matches("^leave     node_modules/big: a change was not recorded", rewind(world, 1, 1))
  end)

  it("records all of a folder that is the user's, and a virtual environment besides", function()
    local world = R.world({ ["study/pyvenv.cfg"] = "" }, { git = false })
    sh(world, "mkdir study/data; cd study/data; seq 150 | xargs touch")
    local before = R.files(world)
    R.turn(world, { bash("find study -delete") })
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  it("names what git ignores last", function()
    local world = R.world({ [".gitignore"] = "a\n" })
    R.turn(world, { bash("touch a b") })
    assert.matches("^remove    b\nremove    a\n", rewind(world, 1))
  end)

  it("records all of such a folder if git tracks it", function()
    local world = R.world({ ["node_modules/a"] = "a" })
    local before = R.files(world)
    R.turn(world, { bash("cd node_modules; seq 150 | xargs touch; rm a") })
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  it("gives a file that was only removed its time back, and brings back a session", function()
    local world = R.world({ a = "a", ["old.session.md"] = "old" }, { git = false })
    sh(world, "touch -d @1000 a")
    R.turn(world, { bash("rm a; sed -i s/old/new/ old.session.md") })
    rewind(world, 1)
    assert.same({ 1000, "old" }, { vim.uv.fs_stat(world:path("a")).mtime.sec, world:read("old.session.md") })
  end)

  it("puts back no product that looks newer than its source", function()
    local world = R.world({ [".gitignore"] = "out\n", Makefile = "out: in\n\tcp in out\n", ["in"] = "1\n" })
    sh(world, "make; touch -t 202001010000 in; touch -t 202001010001 out")
    R.turn(world, { bash("echo >out") })
    world:write("in", "2\n")
    rewind(world, 1)
    assert.equal("2\n", sh(world, "make -s; cat out"))
    R.turn(world, { bash("echo 3 >in") })
    sh(world, "make")
    rewind(world, 1)
    assert.equal("2\n", sh(world, "make -s; cat out"))
  end)
end)

describe("git", function()
  it("stays whole through sweeps that stray into it", function()
    local world = R.world({ ["a.txt"] = "x\n" })
    sh(world, "git gc -q")
    local before = git_state(world)
    local results = calls(world, {
      bash("find .git -type f -size +0 -delete"),
      bash("grep -rl . .git | xargs sed -i s/./y/"),
      bash([[printf 'cd "$UNSET"; rm -rf .git' >/tmp/s; sh /tmp/s]]),
    }, { "--approval", "full" })
    assert.matches("Only git may remove or overwrite its history", results[3].text)
    assert.not_matches("The sandbox bars", results[1].text)
    assert.equal(before, git_state(world))
  end)

  it("loses the agent's commits, branches, tags, stash and index, and gets them again", function()
    local world = R.world({ ["a.txt"] = LINES, ["b.txt"] = "b\n" })
    sh(world, "git tag v1; git branch old; echo s >>b.txt; git stash -q; echo staged >>b.txt; git add b.txt; git gc -q")
    local before, files = git_state(world), R.files(world)
    R.turn(world, {
      bash("git commit -qm one; git commit -q --amend -m two; git tag -d v1; git tag v2; git switch -qc new"),
      bash("git stash drop; echo c >c.txt; git stash -qu; git branch -D old; git reset -q --hard HEAD~"),
      bash("git reflog expire --expire=now --all; git gc -q --prune=now"),
    }, { "--approval", "full" })
    local after = git_state(world)
    rewind(world, 1)
    assert.same({ before, files }, { git_state(world), R.files(world) })
    rewind(world)
    assert.equal(after, git_state(world))
  end)

  it("keeps what the user has staged since", function()
    local world = R.world({ ["a.txt"] = LINES, ["b.txt"] = "b\n" })
    R.turn(world, { bash("echo six >>a.txt; git commit -qam six") })
    sh(world, "echo mine >>b.txt; git add b.txt; git tag mine HEAD~")
    rewind(world, 1)
    assert.equal("M  b.txt\n1\nmine\n", sh(world, "git status --short; git rev-list --count HEAD; git tag"))
  end)

  it("is no change when it only refreshes its index", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("touch -d 2020-01-01 a.txt; git status") })
    assert.not_matches('"checkpoint":', R.text(world))
  end)

  for name, case in pairs({
    pushed = { "git push -q origin main", "a commit was pushed" },
    ["built on"] = { "git commit -q --allow-empty -m mine", "git has moved on" },
    ["built on elsewhere"] = {
      "git switch -qc b; git commit -q --allow-empty -m b; git switch -q -",
      "git has moved on",
    },
    tagged = { "git tag -am release v1", "git has moved on" },
    packed = { "git gc -q", "git has moved on" },
  }) do
    it("stays, and says so, once a commit was " .. name, function()
      local world = R.world({ ["a.txt"] = LINES })
      sh(world, "git init -q --bare ~/remote; git remote add origin ~/remote")
      R.turn(world, { bash("echo six >>a.txt; git commit -qam six") })
      sh(world, case[1])
      local before = sh(world, "git for-each-ref; git ls-files --stage")
      assert.matches("leave     .git/refs/heads/main: " .. case[2], rewind(world, 1, 1, "--force"))
      assert.same({ before, LINES }, { sh(world, "git for-each-ref; git ls-files --stage"), world:read("a.txt") })
    end)
  end

  for _, push in ipairs({ "git push ~/remote v1", "git push -q ~/remote v1" }) do
    it("keeps a tag after the agent's " .. push, function()
      local world = R.world({ ["a.txt"] = LINES }, { mode = "full" })
      sh(world, "git init -q --bare ~/remote")
      R.turn(world, { bash("git tag v1"), R.host(push) })
      assert.matches("leave     .git/refs/tags/v1: the agent pushed", rewind(world, 1, 1))
      assert.equal("v1\n", world:git("tag"))
    end)
  end

  it("loses nothing, and claims no more than it did, after a push that left no trace", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("echo six >>a.txt; git commit -qam six; git tag -am one v1") })
    sh(world, "git init -q --bare ~/remote; git push -q ~/remote main v1")
    local pushed = git_state(world)
    local note = ": only here, not where you may have pushed it\n"
    assert.matches("refs/heads/main" .. note .. "remove    .git/refs/tags/v1" .. note, rewind(world, 1))
    assert.equal(LINES .. "six\n", sh(world, "git -C ~/remote show v1:a.txt"))
    rewind(world)
    assert.equal(pushed, git_state(world))
  end)

  it("goes back after a pull that rebased, and a push that failed", function()
    local world = R.world({ ["a.txt"] = LINES, [".gitignore"] = "up\n" }, { mode = "full" })
    sh(world, "git clone -q . up; git -C up commit -q --allow-empty -m up; git remote add origin up; git fetch -q")
    local before = git_state(world)
    R.turn(
      world,
      { bash("echo six >>a.txt; git commit -qam six; git pull --rebase origin main; git push -q no | cat") }
    )
    assert.equal("3\n", world:git("rev-list", "--count", "HEAD"))
    rewind(world, 1)
    assert.equal(before, git_state(world))
  end)

  it("gives a branch its upstream back, unless the settings conflict", function()
    local world = R.world({ ["a.txt"] = LINES }, { mode = "full" })
    sh(world, "git remote add origin .; git fetch -q; git branch -q old origin/main")
    local before = world:read(".git/config")
    R.turn(world, { bash("git branch -D old") })
    rewind(world, 1)
    assert.equal(before, world:read(".git/config"))
    R.turn(world, { bash("git branch new origin/main") })
    sh(world, "git config branch.new.merge refs/heads/mine")
    assert.matches("^leave     .git/config: later[^\n]*\nremove    .git/refs/heads/new", rewind(world, 1, 1))
  end)

  it("gets no ref to a commit that it has pruned", function()
    local world = R.world({ ["a.txt"] = LINES }, { mode = "full" })
    sh(world, "echo six >>a.txt; git stash -q")
    R.turn(world, { bash("git stash drop") })
    sh(world, "git gc -q --prune=now")
    assert.matches("refs/stash: git has discarded a commit", rewind(world, 1, 1))
    sh(world, "git log --all")
  end)

  it("is named if the scan saw it made", function()
    local world = R.world({ ["a.txt"] = LINES }, { git = false, mode = "full" })
    R.turn(world, { R.host("git init -q") })
    assert.matches("^leave     .git: ", rewind(world, 1, 1))
  end)

  it("goes back when its index was recorded in the middle of a change to its log", function()
    local world = R.world({ ["a.txt"] = LINES })
    local before = git_state(world)
    local commit = "echo more >>a.txt; git commit -qam more; "
    local run = start(world, { bash("exec 3>>.git/logs/HEAD; " .. commit .. WAIT .. "; rm go; " .. commit) })
    recorded(world, '.git/index"')
    world:write("go", "")
    run:wait()
    rewind(world, 1)
    os.remove(world:path("go"))
    assert.equal(before, git_state(world))
  end)

  it("keeps its index once the user has committed what the agent staged", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { bash("echo six >>a.txt; git add a.txt") })
    sh(world, "git commit -qm mine")
    assert.matches("leave     .git/index: git has moved on", rewind(world, 1, 1))
    assert.equal(" M a.txt\n", world:git("status", "--short"))
  end)

  it("goes and comes whole where the agent made or removed a repository", function()
    local world = R.world({ ["a.txt"] = LINES })
    sh(world, "git clone -q --no-hardlinks . inner")
    local before = sh(world, "find inner -type f | sort | xargs cksum")
    R.turn(world, { bash("git clone -q . made; find inner -delete") })
    rewind(world, 1)
    assert.equal(before, sh(world, "find inner -type f | sort | xargs cksum"))
    assert.is_false(world:exists("made"))
  end)
end)

describe("a rewind", function()
  for _, case in ipairs({ { "cp -r", "" }, { "mv", "" }, { "mv", "rm $XDG_STATE_HOME/*/checkpoints/turns/*/root" } }) do
    it(("follows the project after %s %s"):format(case[1], case[2] ~= "" and "in format 1" or ""), function()
      local world = R.world({ ["a.txt"] = LINES })
      R.turn(world, { bash("echo six >>a.txt") })
      sh(world, ("cd; %s project new; %s"):format(case[1], case[2]))
      local args = { "rewind", "--session", world:path("~/chat.session.md"), "--to", "1" }
      local run = world:spawn(args, { cwd = "~/new", pty = true })
      run:wait_output("y = yes")
      run:write("y\n")
      run:wait_output("Go back")
      run:write("y\n")
      assert.equal(0, run:wait().code)
      assert.same(
        { LINES, case[1] ~= "mv" and LINES .. "six\n" or nil },
        { world:read("~/new/a.txt"), world:read("a.txt") }
      )
    end)
  end

  it("sees through a formatter", function()
    local world = R.world({ ["a.py"] = "a = 1\nb = 2\n" })
    R.turn(world, { edit("a.py", "a = 1", "a = f('x', 1)"), { "write", path = "new.py", content = "c='x'" } })
    world:write("a.py", 'a = f(\n    "x",\n    1,\n)\nb = 3\n')
    world:write("new.py", 'c = "x"\n')
    rewind(world, 1)
    assert.same({ "a = 1\nb = 3\n", false }, { world:read("a.py"), world:exists("new.py") })
  end)

  it("overwrites later changes with --force, and gives them back", function()
    local world = R.world({ ["a.txt"] = LINES })
    R.turn(world, { edit("a.txt", "two", "2"), bash("echo new >new") })
    sh(world, "echo mine | tee a.txt new")
    assert.matches("restore   a.txt: over later changes\nremove    new", rewind(world, 1, 0, "--force"))
    assert.same({ LINES, false }, { world:read("a.txt"), world:exists("new") })
    rewind(world)
    assert.same({ "mine\n", "mine\n" }, { world:read("a.txt"), world:read("new") })
  end)
end)
