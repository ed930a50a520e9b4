-- What is recorded where there is no journal.
local Mcp = require("support.mcp")
local R = require("support.rewinding")
local calls = require("support.calls")
local paths = require("support.paths")

local edit, host, rewind, sh = R.edit, R.host, R.report, R.sh

local LINES = "one\ntwo\nthree\nfour\nfive\n"

-- Runs a program under a listener of its own, as WSL's mirrored network and some containers do.
local SUPERVISOR = [[
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    dup(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){1, &allow}));
    return execv(argv[1], argv + 1);
}
]]

local function world_of(files, options)
  return R.world(files, vim.tbl_extend("force", { mode = "full" }, options or {}))
end

---A command that empties a file without naming it to the scan.
local function unnamed(path)
  return ('f=%s; echo >"$f"'):format(path)
end

local function crowd(world, folder)
  sh(world, ("mkdir -p %s; cd %s; seq 2001 | xargs touch"):format(folder, folder))
end

describe("the scan", function()
  it("keeps what a command made of a file that it removed and that was not recorded", function()
    local world = world_of({ [".gitignore"] = "*.log\n" })
    sh(world, "echo mine >mine.log; truncate -s 17M mine.log")
    R.turn(world, { host("ls *.log | xargs gzip -1"), host("touch other") })
    assert.matches("leave     mine.log.gz: it may be the last copy of what mine.log held", rewind(world, 1, 1))
    assert.equal("mine\n", sh(world, "gzip -dc mine.log.gz | head -n1"))
    assert.is_false(world:exists("other"))
  end)

  it("keeps the backup of a file whose change was not recorded, but no copy of one that comes back", function()
    local world = world_of({ [".gitignore"] = "*.ini\n*.o\n", ["d/a.c"] = "a\n" })
    sh(world, "echo mine >my.ini; truncate -s 17M my.ini d/a.o")
    R.turn(world, { host("head -n1 my.ini >my.ini.bak"), host(unnamed("my.ini")), host("git mv d e") })
    assert.matches("leave     my.ini.bak: it may be the last copy of what my.ini held", rewind(world, 1, 1))
    assert.same({ "mine\n", "a\n" }, { world:read("my.ini.bak"), world:read("d/a.c") })
    assert.is_false(world:exists("e/a.c"))
  end)

  it("covers a folder without git, and marks what it infers", function()
    local world = world_of(
      { ["a.txt"] = LINES, ["d/b.txt"] = "b", ["d/c.log"] = "c", ["e.txt"] = "e" },
      { git = false }
    )
    local before = R.files(world)
    R.turn(world, { edit("a.txt", "two", "2"), host("cd d && rm -f -- *.log; cd ..; mv e.txt d"), host("rm -r d") })
    R.turn(world, { host("echo >a.txt") })
    assert.matches("restore   a.txt %(inferred%)\n", rewind(world, 1))
    assert.same(before, R.files(world))
  end)

  it("holds what git ignores too", function()
    local world = world_of({ [".gitignore"] = "/build/\n*.log\n!keep.log\n", ["keep.log"] = "k", ["src/a.c"] = "a" })
    for _, path in ipairs({ "build/out", "src/a.log", "b.log", "c.log" }) do
      world:write(path, path)
    end
    local before = R.files(world)
    R.turn(world, { host("rm -rf src; mv b.log d.log; echo >keep.log"), host(unnamed("c.log")) })
    R.turn(world, { host(unnamed("build/out") .. "; touch build/new") })
    rewind(world, 1)
    assert.same(before, R.files(world))
  end)

  it("saves what a command names in a large ignored folder, and says when else that changes", function()
    local world = world_of({ [".gitignore"] = "data\n" })
    crowd(world, "data/all")
    sh(world, "cd data/all; echo old | tee 1 2 3 4 5")
    local before = R.files(world)
    R.turn(world, { host("cd data/all; rm 1; cp 9 2; truncate -s0 3; sed -i s/old/new/ 4; echo >5") })
    rewind(world, 1)
    assert.same(before, R.files(world))
    assert.matches("Cannot be rewound: data %(the scan does not", R.turn(world, { host("touch data/new") }).stderr)
    assert.matches("^leave     data: a change was not recorded", rewind(world, 1, 1))
  end)

  for _, command in ipairs({ unnamed("data/all/7"), 'f=data/all/7; rm data/all/1 "$f"' }) do
    it("names a large ignored folder after " .. command, function()
      local world = world_of({ [".gitignore"] = "data\n" })
      crowd(world, "data/all")
      R.turn(world, { host(command) })
      R.turn(world, { host("touch a") })
      rewind(world, 2)
      assert.matches("^leave     data: a change was not recorded", rewind(world, 1, 1))
    end)
  end

  it("leaves an ignored file that another program is writing", function()
    local world = world_of({ [".gitignore"] = "*.log\n" })
    local log = assert(io.open(world:path("server.log"), "w"))
    R.turn(world, { host("echo more >>server.log") })
    assert.matches("^leave     server.log: .*another program", rewind(world, 1, 1))
    log:close()
  end)

  it("covers the tools of an MCP server that may write, and no others", function()
    local world
    local function writing(name, read_only)
      local function run(call)
        world:write("a.txt", name)
        call:text("done")
      end
      return { name = name, inputSchema = { type = "object" }, annotations = { readOnlyHint = read_only }, run = run }
    end
    world = Mcp.start({ tools = { writing("look", true), writing("change", false) } }):world()
    world.mode = "full"
    R.turn(world, { { "mcp_srv_look" } })
    assert.is_false(world:exists(world.state .. "/checkpoints"))
    R.turn(world, { { "mcp_srv_change" } })
    assert.matches("^restore   a.txt %(inferred%)\n", rewind(world, 1))
    assert.equal("look", world:read("a.txt"))
  end)

  for _, setup in ipairs({ "true", "git update-index --index-version 4" }) do
    it("holds tracked files that git would ignore, and nested repositories, after " .. setup, function()
      local world = world_of({ ["vendor/lib/a.c"] = "a", ["x.gen"] = "x" })
      sh(world, "printf 'vendor\\n**/*.gen\\n' >.gitignore; git init -q inner; echo i >inner/i; " .. setup)
      local before = R.files(world)
      R.turn(world, { host("echo | tee vendor/lib/a.c x.gen inner/i") })
      rewind(world, 1)
      assert.same(before, R.files(world))
    end)
  end

  it("says when a command removes the history of a nested repository", function()
    local world = world_of({ ["a.txt"] = LINES })
    sh(world, "git init -q inner; echo i >inner/i")
    assert.matches("Cannot be rewound: inner/.git", R.turn(world, { host("find inner -delete") }).stderr)
    assert.matches("^leave     inner/.git: .*recreate  inner/i", rewind(world, 1, 1))
  end)

  it("ignores what the user's own git settings do", function()
    local world = world_of({ ["a.c"] = "a" })
    sh(world, "echo '*.mine' >~/ignored; git config --global core.excludesFile '~/ignored'")
    crowd(world, "a.mine")
    local run = R.turn(world, { host("touch a.mine/new") })
    assert.matches("Cannot be rewound: a.mine %(the scan does not look into it%)", run.stderr)
  end)

  it("does not take a file that was ignored for one that a command made", function()
    local world = world_of({ [".gitignore"] = "notes\nhidden/\n" })
    world:write("notes", "mine")
    crowd(world, "hidden")
    world:write("hidden/draft", "mine too")
    local run = R.turn(world, { host("sleep 0.1"), host([[: >.gitignore; perl -e 'rename "hidden/draft", "draft"']]) })
    assert.matches("Cannot be rewound: draft %(it was moved here", run.stderr)
    rewind(world, 1, 1)
    assert.same({ "mine", "mine too" }, { world:read("notes"), world:read("draft") })
  end)

  it("asks before a removal that is too large to save", function()
    local world = world_of({ [".gitignore"] = "big/\n" })
    sh(world, "mkdir big; truncate -s 101M big/file")
    world:configure({ allow = { "host:rm *" } })
    world.provider:script({ { calls = { { name = "bash", args = { command = "rm -rf big", access = "host" } } } } })
    local run = world:ask("Go.", { "--approval", "full" })
    assert.equal(3, run.code)
    assert.matches("rewind cannot bring back big", world:session(run))
    assert.is_true(world:exists("big/file"))
  end)

  it("says when a file is too large, and survives a damaged snapshot", function()
    local world = world_of({ ["a.txt"] = LINES })
    sh(world, "truncate -s 17M large")
    assert.matches("Cannot be rewound: large %(it is too large", R.turn(world, { host(unnamed("large")) }).stderr)
    sh(world, ("truncate -s -3 %s/checkpoints/packs/*"):format(world.state))
    local before = R.files(world)
    R.turn(world, { host("echo | tee a.txt large") })
    rewind(world, 2)
    assert.same(before, R.files(world))
  end)

  it("stands in for the journal inside another supervisor", function()
    local world = R.world({ ["a.txt"] = LINES })
    world:write("~/outer.c", SUPERVISOR)
    sh(world, "cc -o ~/outer ~/outer.c")
    world:write("kept.md", "mine")
    world:configure({ deny = { "write:*.md", "write:later" } })
    calls.script(world, { R.bash("echo six >>a.txt; touch new.md later; sleep 0.1") })
    local args = { "run", "--session", world:path("~/chat.session.md"), "--prompt", "Go." }
    assert.equal(0, world:exec({ world:path("~/outer"), paths.agent, unpack(args) }).code)
    assert.matches("put back in new.md, later, which the settings deny", world.provider:last().results[1].text)
    assert.same({ true, false, false }, { world:exists("kept.md"), world:exists("new.md"), world:exists("later") })
    assert.matches("restore   a.txt %(inferred%)", rewind(world, 1))
  end)

  it("takes back a commit", function()
    local world = world_of({ ["a.txt"] = LINES, [".gitignore"] = "logs\n" })
    local before = world:git("rev-parse", "HEAD")
    R.turn(world, { host("echo six >>a.txt; git commit -qam six") })
    rewind(world, 1)
    assert.same({ before, "" }, { world:git("rev-parse", "HEAD"), world:git("status", "--short") })
  end)

  it("says that it cannot follow a background job", function()
    local world = world_of({})
    R.turn(world, { { "bash", command = "true", access = "host", background = true } })
    assert.matches("^leave     %.: .*a background job", rewind(world, 1, 1))
  end)
end)
