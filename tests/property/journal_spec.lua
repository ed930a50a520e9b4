-- Random commands, among the user's own writes and kills of the backend, must rewind to the user's tree: a second
-- folder that gets those writes alone. Whatever differs must be named in the report.
local R = require("support.rewinding")
local World = require("support.world")
local calls = require("support.calls")

local FIRST, SEEDS = tonumber(vim.env.REWIND_FIRST) or 1, tonumber(vim.env.REWIND_SEEDS) or 5
local FILES = {
  "a.txt",
  "b c.txt",
  "src/d.c",
  "src/deep/e.c",
  "data/f.csv",
  "data/g.csv",
  "x.log",
  "new",
  "src/new",
  "link",
  "node_modules/p/1",
}
local FOLDERS = { "src", "src/deep", "data", "made", "made/more", "src/moved", "node_modules", "node_modules/p" }

-- It has no library that could be hooked, and makes calls that shells do not.
local STATIC = [[
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    unsigned long long how[3] = {O_WRONLY};
    int fd = syscall(437, open(".", O_PATH), argv[1], how, sizeof how);
    return (pwrite(fd, "static", 6, 2) < 0) + renameat2(AT_FDCWD, argv[1], AT_FDCWD, argv[2], RENAME_EXCHANGE);
}
]]

-- $A and $B are files, $D and $E folders, and $N is a number that is not used again.
local COMMANDS = {
  'echo $N >"$A"',
  'echo $N >>"$A"',
  'cat "$B" - <<<$N 1<>"$A"',
  '(exec 3<"$A"; echo $N >/proc/self/fd/3)',
  'cp "$A" "$B"',
  'cp -a "$D" "$E"',
  'install -D -m 700 "$A" "$D/$N"',
  'mv "$A" "$B"',
  'mv "$A" "$D"',
  'mv -T "$D" "$E"',
  'mv "$A" /tmp/$N && mv /tmp/$N "$B"',
  'mkdir -p "node_modules/$N"; seq 110 | split -l1 - "node_modules/$N/"',
  'rm "$A"',
  'rm -r "$D"',
  'mkdir -p "$D"; mkfifo "$D/fifo"',
  '(cd "$D" && touch ../up$N ./here$N)',
  'chmod -R go-r "$D"',
  'chmod +x "$A"',
  'truncate -s 3 "$A"',
  'dd if=/dev/zero of="$A" bs=2 count=1 conv=notrunc',
  'sort -r -o "$A" "$A"',
  'gzip -f "$A"',
  'shred -u "$A"',
  'ln -sfn "$PWD/$A" "$B"',
  'ln -sfr "$D" "$E"',
  'ln -f "$A" "$B"',
  'sed -i.bak "s/$/ $N/" "$A"',
  "find . -type f -name '*.c*' -delete",
  "grep -rlZ user . | xargs -0 sed -i s/^/$N/",
  'tar cf /tmp/$N -C "$D" . && mkdir -p "$E" && tar xf /tmp/$N -C "$E"',
  [[python3 -Sc 'import mmap, sys; f = open(sys.argv[1], "r+b"); m = mmap.mmap(f.fileno(), 0); f.close(); m[:2] = b"mm"' "$A"]],
  [[python3 -Sc 'import shutil, sys; shutil.rmtree(sys.argv[1])' "$D"]],
  'perl -pi -e "s/^/$N/" "$A"',
  [[perl -e 'rename $ARGV[0], $ARGV[1]; truncate $ARGV[1], 1' "$A" "$B"]],
  './static "$A" "$B"',
  './static "$A" "$D"',
  'for i in 1 2 3; do echo $N >>"$A" & mv "$B" "$B$i" & done; wait',
  "git add -A; git commit -m $N",
  "git commit -a --amend -m $N",
  "git switch -c b$N; git tag t$N",
  "git stash -u",
  "git reset --hard HEAD~",
  "git clean -xdf -e static",
  "git gc --prune=now",
}

local Trial = setmetatable({}, { __index = require("support.seeded") })
Trial.__index = Trial

local static

function Trial.new(seed)
  local self = setmetatable({ state = seed * 7919, serial = 0, log = {}, shared = {} }, Trial)
  local files = { [".gitignore"] = "data\nnode_modules\n*.log\nstatic\n.sync*\n" }
  for _, path in ipairs(vim.list_slice(FILES, 1, 7)) do
    files[path] = "user " .. path .. "\n"
  end
  local world = R.world(files, { git = seed % 4 ~= 0, mode = "full" })
  if not static then
    world:write("~/static.c", STATIC)
    R.sh(world, "cc -static -o ~/static ~/static.c")
    static = world:read("~/static")
  end
  world:write("static", static)
  R.sh(world, "chmod +x static; ln -s a.txt link; mkdir -p node_modules/p; echo 1 >node_modules/p/1; cp -a . ~/users")
  self.world, self.git =
    world, seed % 4 ~= 0 and "git for-each-ref; cat .git/HEAD; git ls-files -s; git fsck --no-dangling"
  self.users = setmetatable({ project = world:path("~/users") }, { __index = world })
  self.git_state = self.git and R.sh(world, self.git)
  return self
end

function Trial:commands()
  local lines = {}
  for i = 1, self:random(4) do
    self.serial = self.serial + 1
    local names = { self:pick(FILES), self:pick(FILES), self:pick(FOLDERS), self:pick(FOLDERS), self.serial }
    lines[i] = ("A='%s' B='%s' D=%s E=%s N=%d; "):format(unpack(names)) .. self:pick(COMMANDS)
    table.insert(self.log, lines[i])
  end
  return table.concat(lines, "\n")
end

---Replaces a file, as editors do. Where the agent has been, the two may conflict or merge.
function Trial:user_write(path)
  self.serial = self.serial + 1
  path = path or self:pick({ "a.txt", "x.log", "mine" .. self.serial })
  local line = "user " .. self.serial .. ";\n"
  table.insert(self.log, "the user writes " .. path)
  self.shared[path] = (self.shared[path] or R.files(self.world)[path] ~= R.files(self.users)[path]) and line
  for _, tree in ipairs({ self.world, self.users }) do
    vim.fn.delete(tree:path(path), "rf")
    tree:write(path, line)
  end
end

---Two batches of commands in one shell; between them the user writes, or the backend is killed.
function Trial:turn()
  local world, marker, kill = self.world, self.world:marker(), self:random(3) == 1
  local first = self:commands()
  if kill then
    table.insert(self.log, "the backend is killed")
  end
  local pause = (": %s; touch .sync; while test -e .sync; do sleep 0.01; done"):format(marker)
  local at = #self.log
  calls.script(world, { R.bash(table.concat({ first, pause, self:commands() }, "\n")) })
  local run = world:spawn({ "run", "--approval=full", "--session", world:path("~/chat.session.md"), "--prompt", "Go." })
  World.wait(function()
    return world:exists(".sync") and (kill or R.sh(world, "cat $XDG_STATE_HOME/*/checkpoints/open/* || :") == "")
  end, "the pause")
  if kill then
    self.log = vim.list_slice(self.log, 1, at)
    run:signal("sigkill")
    World.wait(function()
      return not world:alive(marker)
    end, "the command to die")
  end
  self:user_write(kill and "mine" .. self.serial or nil)
  table.insert(self.log, at + 1, table.remove(self.log))
  os.remove(world:path(".sync"))
  run:wait()
  if not kill then
    self:user_write()
  end
end

function Trial:check()
  local run = R.rewind(self.world, 1)
  local story = ("\n%s\n%s%s"):format(table.concat(self.log, "\n"), run.stdout, run.stderr)
  local now, wanted, left = R.files(self.world), R.files(self.users), {}
  for path in run.stdout:gmatch("leave +([^:]*):") do
    left[path] = true
    for parent in vim.fs.parents(path) do
      left[parent] = true
    end
  end
  assert(run.code == (next(left) and 1 or 0), "the exit code is wrong" .. story)
  assert(next(self.shared) and vim.iter(self.shared):any(function(_, line)
    return line
  end) or not next(left), "something was left without cause" .. story)
  for path in pairs(vim.tbl_extend("force", now, wanted)) do
    local line = self.shared[path]
    local right = now[path] == wanted[path] or left[path] or (line and (now[path] or ""):find(line, 1, true))
    assert(right or path == ".sync", ("%s is %s, not %s%s"):format(path, now[path], wanted[path], story))
  end
  assert(not self.git or self.git_state == R.sh(self.world, self.git), "git is not as it was" .. story)
end

describe("commands rewind to exactly the user's tree", function()
  for seed = FIRST, FIRST + SEEDS - 1 do
    it("with seed " .. seed, function()
      local trial = Trial.new(seed)
      for _ = 1, 4 do
        trial:turn()
      end
      trial:check()
    end)
  end
end)
