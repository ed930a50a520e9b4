local World = require("support.world")
local calls = require("support.calls")

local function texts(world, round, args, options)
  return vim.tbl_map(function(result)
    return result.text
  end, (calls(world, { round }, args, options)))
end

describe("search and glob", function()
  for _, git in ipairs({ true, false }) do
    it("take hidden files but not ignored ones " .. (git and "in" or "outside") .. " a repository", function()
      local world = World.new({
        git = git,
        files = {
          ["~/.gitignore"] = git and "*\n" or "b.c\n",
          [".gitignore"] = "build/\n*.gen.c\n/src/deep/no.c\n",
          [".hidden/h.c"] = "main\n",
          ["b.c"] = "one\r\nmain\r\n",
          ["a.gen.c"] = "main\n",
          ["build/out.c"] = "main\n",
          ["src/a.h"] = "main\n",
          ["src/deep/no.c"] = "main\n",
          ["src/deep/z.c"] = "main\n",
        },
      })
      assert.same(
        {
          ".hidden/h.c:1:main\nb.c:2:main\nsrc/a.h:1:main\nsrc/deep/z.c:1:main",
          ".hidden/h.c\nb.c\nsrc/deep/z.c",
          ".gitignore\n.hidden/h.c\nb.c\nsrc/a.h\nsrc/deep/z.c",
          "src/deep/z.c",
          "src/deep/z.c",
          "src/a.h:1:main",
          "build/out.c:1:main",
          "a.gen.c:1:main",
        },
        texts(world, {
          { "search", pattern = "main$" },
          { "glob", pattern = "*.c" },
          { "glob", pattern = "**/*" },
          { "glob", pattern = "deep/*", path = "src" },
          { "glob", pattern = "src/**/*.{c,cc}", path = "src" },
          { "search", pattern = "main", glob = "!*.c" },
          { "search", pattern = "main", path = "build" },
          { "search", pattern = "main", path = "a.gen.c" },
        })
      )
    end)
  end

  it("match no glob against the folders above the project", function()
    local world = World.new({ files = { ["a.c"] = "main\n" } })
    local above = vim.fs.basename(vim.fs.dirname(world:path("a.c")))
    assert.same(
      { "No matches.", "a.c:1:main", "a.c" },
      texts(world, {
        { "glob", pattern = "**/" .. above .. "/**" },
        { "search", pattern = "main", glob = "!" .. above },
        { "glob", pattern = world:path("*.c") },
      })
    )
  end)

  it("take any pattern as a pattern, whatever the user's rg configuration", function()
    local world = World.new({ files = { ["-f"] = "--version\nf(x)\n", ["~/rgrc"] = "--invert-match\n" } })
    world.env.RIPGREP_CONFIG_PATH = world:path("~/rgrc")
    local found = texts(world, {
      { "search", pattern = "--version", path = "-f" },
      { "search", pattern = "f(", literal = true },
      { "glob", pattern = "-f" },
      { "search", pattern = "absent" },
      { "search", pattern = "x", path = "nowhere" },
      { "search", pattern = "f(" },
    })
    assert.matches("unclosed group", table.remove(found))
    assert.same({ "-f:1:--version", "-f:2:f(x)", "-f", "No matches.", "nowhere does not exist." }, found)
  end)

  it("give paths from the working directory", function()
    local world = World.new({ git = true, files = { ["sub/a"] = "x\n", top = "x\n" } })
    assert.same(
      { "a:1:x\n" .. world:path("top") .. ":1:x" },
      texts(world, { "search", pattern = "x", path = ".." }, {}, { cwd = "sub" })
    )
  end)

  it("clip long lines, and say when there is more", function()
    local world = World.new({ files = { long = "hit" .. ("x"):rep(100000), many = ("line\n"):rep(100000) } })
    for i = 1, 501 do
      world:write(("files/%03d"):format(i), "")
    end
    local found =
      texts(world, { { "search", pattern = "hit" }, { "search", pattern = "line" }, { "glob", pattern = "files/*" } })
    assert.matches("^long:1:hitx+ %[", found[1])
    assert.is_true(#found[1] < 400)
    assert.matches("\nmany:200:line\n%[There are more. Narrow the pattern or the path.%]$", found[2])
    assert.matches("\nfiles/500\n%[There are more", found[3])
  end)

  it("give the first hits in order of path, however many there are", function()
    local files, expected = {}, {}
    for folder = 10, 29 do
      for _, name in ipairs({ "/a", "/é", "-b", ".c" }) do
        files["d" .. folder .. name] = "few\nmany\nmany\nmany\n"
        table.insert(expected, "d" .. folder .. name .. ":1:few")
      end
    end
    local found =
      texts(World.new({ files = files }), { { "search", pattern = "few" }, { "search", pattern = "few|many" } })
    assert.equal(table.concat(expected, "\n"), found[1])
    local lines = vim.split(found[2], "\n")
    assert.same({ "d10/a:1:few", "d10/a:2:many", "d22/é:4:many" }, { lines[1], lines[2], lines[200] })
    assert.matches("There are more", lines[201])
  end)

  it("leave out secrets, and what links lead to", function()
    local world = World.new({
      settings = { sandbox = { deny_read = { "private" } } },
      files = {
        [".env"] = "token\n",
        [".env.example"] = "token\n",
        ["deep/id_rsa"] = "token\n",
        ["private/a"] = "token\n",
        ["private/b\n./c"] = "token\n",
        ["~/notes/n"] = "token\n",
      },
    })
    vim.uv.fs_symlink(".env", world:path("link"))
    vim.uv.fs_symlink("../notes", world:path("folder"))
    assert.same(
      { ".env.example:1:token", ".env.example", "No matches. Links are followed only when given as `path`: folder" },
      texts(world, {
        { "search", pattern = "token" },
        { "glob", pattern = "*" },
        { "search", pattern = "token", glob = ".env" },
      })
    )
  end)

  it("look where the user approved, but not into the secrets there", function()
    for path, expected in pairs({ ["~/notes"] = "^[^\n]*/notes/n:1:token$", [".env"] = "^%.env:1:token$" }) do
      local world = World.new({
        files = { [".env"] = "token\n", ["~/notes/n"] = "token\n", ["~/notes/.env"] = "token\n" },
        script = { { calls = { { name = "search", args = { pattern = "token", path = path } } } }, "Done." },
      })
      local run = world:spawn({ "run", "--prompt", "Go." }, { pty = true })
      run:wait_output("Run?")
      run:write("y\n")
      run:wait()
      assert.matches(expected, world.provider:last().results[1].text)
    end
  end)

  it("name the missing program", function()
    local world = World.new()
    world.env.PATH = world:path("~/empty")
    assert.matches("Is ripgrep installed", texts(world, { "glob", pattern = "*" })[1])
  end)
end)
