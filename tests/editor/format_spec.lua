local World = require("support.world")
local calls = require("support.calls")

local FORMAT_ON_SAVE = [[
vim.api.nvim_create_autocmd("BufWritePre", { pattern = "*.txt", command = [=[silent! %s/'/"/g]=] })
]]

local function edited(setup, is_open, init)
  local world = World.new({ files = { ["a.txt"] = "one\r\n", ["x.session.md"] = "# @user\n\nGo\n" } })
  calls.script(world, { { "edit", path = "a.txt", edits = { { old = "one", new = "'two'" } } } })
  local editor =
    world:editor({ init = FORMAT_ON_SAVE .. (init or ""), setup = setup, args = { is_open and "a.txt" or nil } })
  editor:cmd("hide edit x.session.md")
  assert.equal("completed", editor:keys("<C-s>"):wait_turn().status)
  return world, editor
end

describe("formatting after an edit", function()
  for name, is_open in pairs({ open = true, closed = false }) do
    it(("is part of the agent's change to a file that is %s"):format(name), function()
      local world, editor = edited({ format = true }, is_open)
      assert.equal('"two"\r\n', world:read("a.txt"))
      assert.matches('%+"two"', editor:text())
      assert.matches("formatter then changed it", world.provider:last().results[1].text)
      assert.same(is_open and { '"two"' } or {}, editor:lua("return vim.fn.getbufline('a.txt', 1, '$')"))
      editor:quit()
      assert.equal(0, world:run({ "rewind", "--session", "x.session.md", "--to", "1" }).code)
      assert.equal("one\r\n", world:read("a.txt"))
    end)
  end

  it("reports the edit as made when the file changes while the formatter runs", function()
    local meddle = [=[vim.cmd("autocmd BufWritePre *.txt call writefile(['more'], 'a.txt', 'a')")]=]
    local world = edited({ format = true }, false, meddle)
    assert.equal("'two'\r\nmore\n", world:read("a.txt"))
    assert.equal("Changed a.txt (+1 -1) at line 1", world.provider:last().results[1].text)
  end)

  it("is off by default", function()
    assert.equal("'two'\r\n", edited({}, true):read("a.txt"))
  end)
end)
