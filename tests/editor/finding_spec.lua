local Provider = require("support.provider")
local World = require("support.world")

-- Chooses the first item that holds g:wanted, and keeps what was on offer.
local PICKER = [[
  vim.ui.select = function(items, options, done)
    local lines = vim.tbl_map(options.format_item or tostring, items)
    local at = vim.fn.match(lines, "\\V" .. (vim.g.wanted or "nothing"))
    vim.g.offered, vim.g.wanted = table.concat(lines, "\n"), vim.g.then_wanted
    done(items[at + 1])
  end
]]

local function pick(editor, wanted, keys)
  editor:request("nvim_set_var", "wanted", wanted)
  return editor:keys(keys)
end

local function with_two_sessions()
  local world =
    World.new({ git = true, files = { ["a.txt"] = "a\n" }, script = { "Apples are red.", "Pears are green." } })
  world:git("checkout", "-qb", "fruit")
  local editor = world:editor()
  editor:keys(":Agent First<CR>"):wait_turn()
  editor:keys(":Agent Second<CR>"):wait_turn()
  editor:quit()
  return world, world:editor({ init = PICKER, args = { "a.txt" } })
end

describe("saved sessions", function()
  it("are toggled, the latest first, also after a restart", function()
    local world, editor = with_two_sessions()
    editor:keys(":AgentToggle<CR>"):wait_text("Pears")
    assert.equal("a", editor:keys(":AgentToggle<CR>"):text())
    assert.matches("Pears", editor:keys(":AgentToggle<CR>:only<CR>"):text())
    assert.is_nil(editor:keys(":AgentToggle<CR>"):text():find("Pears"))
    world:write("~/other/b.txt", "")
    editor:keys(":cd ~/other | AgentToggle<CR>"):wait_screen("Write your message")
  end)

  it("are picked by title, git branch, size and last reply", function()
    local _, editor = with_two_sessions()
    pick(editor, "First", ":AgentSessions<CR>"):wait_text("Apples")
    assert.matches(
      "^ *%d+s ago  Second  %[fruit%]  [%d.]+ KB  · Pears are green.\n",
      editor:lua("return vim.g.offered")
    )
  end)

  it("are previewed at their last prompt, however long they are", function()
    local world = World.new({ script = { ("Word after word.\n"):rep(5000), "Short." } })
    local editor = world:editor({
      init = [[
        vim.ui.select = function(items, options)
          local shown = options.preview_item(items[1])
          vim.cmd.sbuffer(shown.buf)
          vim.api.nvim_win_set_cursor(0, shown.pos)
          print("previewed " .. vim.fn.getline(shown.pos[1] + 2))
        end
      ]],
    })
    editor:keys(":Agent First<CR>"):wait_turn()
    editor:keys(":AgentSessions<CR>"):wait_screen("previewed …")
    assert.matches("^# @assistant\n.*word.\n$", editor:text())
    editor:keys(":quit<CR>GiSecond<C-s>"):wait_turn()
    editor:keys(":AgentSessions<CR>"):wait_screen("previewed Second")
    assert.matches("^# @user\n\nSecond\n.*Short.\n$", editor:text())
  end)

  it("are searched into the quickfix list", function()
    local _, editor = with_two_sessions()
    editor:keys(":AgentSearch are (red|green)<CR>"):wait_text("Apples")
    assert.matches("^Second|%d+ col 7| Pears are green.\nFirst|%d+ col 8| Apples are red.$", editor:text())
    assert.equal("Pears are green.", editor:keys("<CR>"):request("nvim_get_current_line"))
    editor:keys(":AgentSearch --nothing<CR>"):wait_screen("no saved session matches")
    editor:keys(":AgentSearch (<CR>"):wait(function()
      return editor:messages():find("regex parse error")
    end)
  end)
end)

describe("a session's buffer", function()
  it("is named by its title, and still saves to its file", function()
    local world = World.new({ script = { "Hi.", "Fix the ../picker", "More." } })
    world:configure({ small_model = world.provider.ref })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_turn()
    editor:wait_screen("/Fix-the-picker.session.md")
    editor:keys("iAgain<Esc>:write<CR><C-s>"):wait_turn()
    assert.matches("title: Fix.*Again.*More", world:session())
    local buf = editor:request("nvim_get_current_buf")
    editor:keys(":AgentSearch Again<CR>"):wait_text("| Again")
    assert.equal(buf, editor:keys("<CR>"):request("nvim_get_current_buf"))
    assert.equal(buf, editor:lua("return vim.fn.bufadd(vim.fn.resolve(vim.fn.expand('%:p')))"))
  end)

  it("leaves no link behind once its file is deleted", function()
    local world = World.new({ script = { "Hi.", "A title" } })
    world:configure({ small_model = world.provider.ref })
    local editor = world:editor()
    local links = editor:lua("return vim.fn.stdpath('state')") .. "/agent/"
    for id, target in pairs({ gone = "nosuch", kept = "." }) do
      vim.fn.mkdir(links .. id, "p")
      vim.uv.fs_symlink(world:path(target), links .. id .. "/Old.session.md")
    end
    editor:keys(":Agent Go<CR>"):wait(function()
      return not vim.uv.fs_stat(links .. "gone")
    end)
    assert.equal(2, #vim.fn.glob(links .. "*/*.session.md", false, true))
  end)

  it("finds a file with gf after :cd", function()
    local world = World.new({ files = { ["a.txt"] = "one\ntwo\n" }, script = { "See a.txt:2" } })
    local editor = world:editor():keys(":Agent Go<CR>")
    editor:wait_turn()
    assert.equal("two", editor:keys(":cd ..<CR>?a.txt<CR>gf"):request("nvim_get_current_line"))
  end)
end)

describe("setting up", function()
  it("says how to connect a provider, and keeps its key out of the settings", function()
    local world = World.new({ provider = { name = "mine" }, script = { "Hello." } })
    local row = { api_key_env = "MINE_KEY", api_key_cmd = vim.NIL }
    world:configure({ providers = { mine = row } })
    local editor = world:editor({ init = PICKER }):keys(":Agent<CR>")
    editor:wait_screen("Press \\P to connect a provider")
    pick(editor, "mine", "\\P"):wait_screen("Paste the API key of mine")
    editor:keys(world.provider.key .. "<CR>"):wait_screen("○ idle")
    assert.equal("completed", editor:keys("GiHi<C-s>"):wait_turn().status)
    assert.is_nil(world:read(world.config .. "/settings.json"):find(world.provider.key, 1, true))
  end)

  it("picks the effort, and refreshes the models", function()
    local world = World.new({ provider = { kind = "openai-chat", models = { "brand-new" } } })
    local editor = world:editor({ init = PICKER }):keys(":Agent<CR>")
    pick(editor, "high", "\\E"):wait_text("effort: high")
    editor:request("nvim_set_var", "then_wanted", "brand-new")
    pick(editor, "↻", "\\m"):wait_text("/brand-new")
  end)

  it("runs the backend from an Ex command", function()
    World.new():editor():keys(":AgentCli --version<CR>"):wait_text("nvim-agent 0.")
  end)
end)

describe("a turn", function()
  it("shows a write's path and size while it streams, and ends with the files that it changed", function()
    local gates = { Provider.gate(), Provider.gate() }
    local json = { '{"path":"big.txt","content":"' .. ("x"):rep(2000), gates[1], ("y"):rep(9000), gates[2], '"}' }
    local calls = { { name = "write", json = json }, { name = "bash", args = { command = "rm a.txt" } } }
    local world = World.new({ files = { ["a.txt"] = "a\n" }, script = { { calls = calls }, "Done." } })
    local editor = world:editor():keys(":Agent Go<CR>")
    for i, size in ipairs({ "2 KB", "11 KB" }) do
      editor:wait_screen("▌ write big.txt… " .. size)
      gates[i]:release()
    end
    editor:wait_screen("▌ Changed a.txt, big.txt · :AgentReview")
    assert.is_nil(editor:screen():find("KB"))
  end)

  for name, ending in pairs({ LF = "\n", CRLF = "\r\n" }) do
    it("saves an edit of " .. name .. " lines as the user amended it, and tells the model", function()
      local call = { name = "edit", args = { path = "a.txt", edits = { { old = "one", new = "two" } } } }
      local files, script = { ["a.txt"] = "one" .. ending .. "end" .. ending }, { { calls = { call } }, "Done." }
      local world = World.new({ files = files, script = script, settings = { approval = "ask" } })
      local editor = world:editor():keys(":Agent Go<CR>")
      editor:wait_screen("\\v Diff or amend")
      editor:keys("\\vAfold<Esc>\\a"):wait_turn()
      assert.equal("twofold" .. ending .. "end" .. ending, world:read("a.txt"))
      assert.matches("The user amended your text.*\n%-two%s+%+twofold", world.provider:last().results[1].text)
      assert.matches("\n%-one[^\n]*\n%+twofold", editor:text())
    end)
  end

  it("marks an edit in an unsaved buffer, until its key saves that", function()
    local call = { name = "edit", args = { path = "a.txt", edits = { { old = "one", new = "two" } } } }
    local world = World.new({ files = { ["a.txt"] = "one\n" }, script = { { calls = { call } }, "Done." } })
    local editor = world:editor({ args = { "a.txt" } }):keys("omine<Esc>:Agent Go<CR>")
    editor:wait_turn()
    editor:wait_screen("Edited but not saved: a.txt · \\W saves")
    editor:keys("\\W"):wait(function()
      return not editor:screen():find("not saved")
    end)
    assert.equal("two\nmine\n", world:read("a.txt"))
  end)
end)
