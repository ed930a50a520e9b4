local Provider = require("support.provider")
local World = require("support.world")

local MARK = "This reply was interrupted. Send again to continue it."

local function wait_file(world, text)
  World.wait(function()
    return (select(2, pcall(world.session, world)) or ""):find(text, 1, true)
  end, text .. " in the session's file")
end

describe("a reply that streams in", function()
  for format, before in pairs({ plain = "# @user\n\nGo\n", ["CRLF with a mark"] = "\239\187\191# @user\r\n\r\nGö\r\n" }) do
    it("is in a " .. format .. " file when Neovim is killed, marked, and can be continued", function()
      local gates = { Provider.gate(), Provider.gate() }
      local world = World.new({ script = { { text = { "One\ntwo", gates[1], " three\nfour", gates[2] } }, " five." } })
      local path = world:write("x.session.md", before)
      local editor = world:editor({ args = { "x.session.md" } }):keys("<C-s>imy draft<Esc>")
      local function saved(text)
        return World.wait(function()
          local now = world:read(path):gsub("\r\n", "\n")
          return now:find(text, 1, true) and now
        end, text)
      end
      saved("two\n\n<!-- agent:error -->")
      gates[1]:release()
      local text = saved("four\n\n<!-- agent:error -->")
      assert.equal(
        editor:text() .. "\n",
        (text:gsub("\n\n<!%-%- agent:error.-/agent:error %-%->", ""):gsub("^\239\187\191", ""))
      )
      editor:kill()

      editor = world:editor({ args = { "x.session.md" } })
      editor:wait_screen(MARK)
      assert.equal("completed", editor:keys("Gdd<C-s>"):wait_turn().status)
      assert.matches("One\ntwo three\nfour five.\n", editor:text())
    end)
  end

  it("keeps its mark through a save that you cause", function()
    local world = World.new({ script = { { text = { "One", Provider.gate() } } } })
    local editor = world:editor():keys(":Agent Go<CR>")
    wait_file(world, MARK)
    editor:lua([[vim.api.nvim_buf_set_lines(0, -1, -1, true, { "my draft" }) vim.cmd.doautocmd("FocusLost")]])
    local first_with_draft = World.wait(function()
      local text = world:session()
      return text:find("my draft", 1, true) and text
    end, "the draft in the file")
    assert.is_truthy(first_with_draft:find(MARK, 1, true))
  end)

  it("is added to the file in place, and the mark goes when it ends", function()
    local gates = { Provider.gate(), Provider.gate(), Provider.gate() }
    local world =
      World.new({ script = { { text = { "Zero ", gates[3], "One", gates[1], " two", gates[2], " three" } } } })
    local editor = world:editor():keys(":Agent Go<CR>")
    wait_file(world, MARK)
    gates[3]:release() -- by its next save, the pause after the prompt has had its own
    wait_file(world, "One\n\n<!-- agent:error")
    local path = editor:request("nvim_buf_get_name", 0)
    local inode = vim.uv.fs_stat(path).ino
    local held = assert(io.open(path)) -- so that no new file can get its number
    gates[1]:release()
    wait_file(world, "One two")
    assert.equal(inode, vim.uv.fs_stat(path).ino)
    held:close()
    gates[2]:release()
    editor:wait_turn()
    assert.equal(editor:text() .. "\n", world:session())
  end)

  it("says how to go on when Neovim was killed at a call", function()
    local call = { name = "bash", args = { command = "true" } }
    local world = World.new({ script = { { calls = { call } } }, settings = { approval = "ask" } })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_screen("needs approval")
    editor:kill()
    assert.matches("^Go", world:run({ "sessions", "list", "--json" }).json[1].title)
    world:editor():keys(":AgentToggle<CR>"):wait_screen("send again to go on")
  end)

  it("is marked when Neovim quits, or the backend dies", function()
    local world =
      World.new({ script = { { text = { "One", Provider.gate() } }, { text = { " two more", Provider.gate() } } } })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_text("One")
    editor:quit()
    assert.matches("One\n\n<!%-%- agent:error", world:session())
    editor = world:editor():keys(":AgentToggle<CR>")
    editor:wait_text(MARK)
    editor:keys("<C-s>"):wait_text("One two")
    vim.uv.kill(editor:lua("return require('agent.backend').start()"), "sigkill")
    assert.equal("failed", editor:wait_turn().status)
    assert.matches("One two more\n\n<!%-%- agent:error", world:session())
  end)
end)

describe(":AgentDetach", function()
  local function bash(command)
    return { calls = { { name = "bash", args = { command = command } } } }
  end

  local function detach(editor)
    editor:keys(":AgentDetach<CR>"):wait_screen("will go on")
    return editor
  end

  for _, leave in ipairs({ "quit", "kill" }) do
    it("lets a turn finish after Neovim's " .. leave .. ", with each call run once", function()
      local script = { bash("echo a >>log; until [ -e go ]; do sleep .02; done"), bash("echo b >>log"), "Done." }
      local world = World.new({ script = script })
      local editor = world:editor():keys(":Agent Go<CR>")
      editor:wait_screen("● bash")
      detach(editor):keys("?^Go<CR>A on<Esc>Gimy draft<Esc>")
      wait_file(world, "my draft")
      editor[leave](editor)
      world:write("go", "")
      wait_file(world, "Done.")
      assert.equal("a\nb\n", world:read("log"))
      assert.matches("\nGo on\n.*\nDone.\n\n# @user\n\nmy draft\n$", world:session())
      assert.is_nil(world:session():find(MARK, 1, true))
    end)
  end

  it("holds an approval for the next editor, which follows the turn", function()
    local gate = Provider.gate()
    local script = { bash("echo a >>log"), { text = { "Half", gate, " done." } }, "Again." }
    local world = World.new({ script = script, settings = { approval = "ask" } })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_screen("\\a Run")
    detach(editor):quit()
    editor = world:editor():keys(":AgentToggle<CR>")
    editor:wait_screen("\\a Run")
    editor:quit()
    assert.is_false(world:exists("log"))

    editor = world:editor():keys(":AgentToggle<CR>")
    editor:wait_screen("\\a Run")
    editor:wait_screen("○ bash  echo a >>log …")
    editor:keys("\\a"):wait_text("Half")
    editor:wait_screen("running detached")
    assert.is_false(editor:lua("return vim.bo.modifiable"))
    gate:release()
    editor:wait_screen("○ idle")
    assert.equal("a\n", world:read("log"))
    assert.equal("completed", editor:keys("GiMore<C-s>"):wait_turn().status)
    assert.matches("Half done.\n\n# @user\n\nMore\n.*Again", editor:text())
  end)

  it("gets a title, and says later which files it changed", function()
    local gate = Provider.gate()
    local world = World.new({ script = { bash("echo a >>log"), { text = { "Done.", gate } }, "Keep a log", "Fine." } })
    world:configure({ small_model = world.provider.ref })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_text("Done.")
    detach(editor):quit()
    gate:release()
    wait_file(world, "title: Keep a log")
    editor = world:editor():keys(":AgentToggle<CR>")
    editor:wait_screen("Changed log")
    editor:wait_screen("/Keep-a-log.session.md")
    editor:keys("iMore<C-s>"):wait_turn()
    assert.is_nil(editor:screen():find("Changed"))
  end)

  it("is followed by an editor that had the session open before", function()
    local world = World.new({ script = { bash("echo a >>log"), "Done." }, settings = { approval = "ask" } })
    local first = world:editor():keys(":Agent Go<CR>")
    first:wait_screen("needs approval")
    local second = world:editor():keys(":AgentToggle<CR>")
    second:wait_screen("no result yet")
    detach(first):quit()
    second:wait_screen("needs approval")
    local third = world:editor():keys(":AgentToggle<CR>")
    second:wait_screen("Another Neovim now follows")
    third:wait_screen("needs approval")
    third:keys("\\a"):wait_screen("Changed log")
    second:wait_text("Done.")
    assert.equal("a\n", world:read("log"))
  end)

  for _, is_followed in ipairs({ true, false }) do
    it("says that it was killed, " .. (is_followed and "at once" or "later") .. ", and runs no call again", function()
      local world = World.new({ script = { bash("echo a >>log"), { text = { "One", Provider.gate() } }, " two." } })
      local editor = world:editor():keys(":Agent Go<CR>")
      editor:wait_text("One")
      local pid = editor:lua("return require('agent.backend').start()")
      detach(editor):quit()
      editor = world:editor():keys(":AgentToggle<CR>")
      editor:wait_screen("running detached")
      if not is_followed then
        editor:quit()
      end
      vim.uv.kill(pid, "sigkill")
      editor = is_followed and editor or world:editor():keys(":AgentToggle<CR>")
      editor:wait_screen("The detached turn was interrupted")
      assert.equal("completed", editor:keys("<C-s>"):wait_turn().status)
      assert.matches("One two.", editor:text())
      assert.equal("a\n", world:read("log"))
    end)
  end

  it("outlives its buffer too, and can be stopped after it is opened again", function()
    local world = World.new({ script = { { text = { "One", Provider.gate() } } } })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_text("One")
    detach(editor):keys(":bwipeout!<CR>:AgentToggle<CR>"):wait_screen("running detached")
    editor:keys("<C-c>"):wait_screen("○ idle")
    assert.matches("\nOne\n\n# @user\n", editor:text())
  end)
end)
