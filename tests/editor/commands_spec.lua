local World = require("support.world")
local paths = require("support.paths")

-- A picker that takes the first item whose label holds g:wanted.
local PICKER = [[
vim.ui.select = function(items, options, on_choice)
  on_choice(vim.iter(items):find(function(item)
    return options.format_item(item):find(vim.g.wanted, 1, true)
  end))
end
]]

local function pick(editor, wanted, keys)
  editor:request("nvim_set_var", "wanted", wanted)
  return editor:keys(keys)
end

local function after_a_read(...)
  local call = { name = "read", args = { path = "a.txt" } }
  local files = { ["a.txt"] = ("apple\n"):rep(100), ["b.txt"] = "banana\n" }
  local world = World.new({ files = files, script = { { calls = { call } }, "Fruit.", ... } })
  local editor = world:editor({ init = PICKER }):keys(":Agent Question<CR>")
  editor:wait_turn()
  return world, editor
end

describe("a session", function()
  it("is forked up to the cursor's message", function()
    local _, editor = after_a_read("Later.")
    editor:keys("iSecond<C-s>"):wait_turn()
    local original = editor:lua("return vim.fn.bufnr()")
    editor:keys("?Fruit<CR>:AgentFork other<CR>"):wait(function()
      return editor:lua("return vim.fn.bufnr()") ~= original
    end)
    assert.matches("Fruit", editor:text())
    assert.is_nil(editor:text():find("Second"))
    pick(editor, vim.fs.basename(editor:request("nvim_buf_get_name", original)):match("^[^.]+"), "\\r")
    assert.matches("Later", editor:text())
  end)

  it("is cleared of tool output, and compacted, each in one undo step", function()
    local _, editor = after_a_read("Later.", "They talked about fruit.")
    editor:keys("iSecond<C-s>"):wait_turn()
    local before = editor:text()
    editor:keys(":AgentClear 0<CR>"):wait(function()
      return not editor:text():find("apple") and editor:screen():find("idle")
    end)
    assert.equal(before, editor:keys("u"):text())
    assert.equal("completed", editor:keys(":AgentCompact<CR>"):wait_turn().status)
    assert.matches("They talked about fruit.", editor:text())
    assert.equal(before, editor:keys("u"):text())
  end)

  it("runs a call again with its edited arguments", function()
    local _, editor = after_a_read()
    editor:keys([[:%s/"path":"a/"path":"b/<CR>\e]]):wait_turn()
    assert.matches("banana.*Fruit.\n\n# @user\n\n$", editor:text())
    assert.is_nil(editor:text():find("apple"))
  end)

  it("shows the request that a send would make", function()
    local _, editor = after_a_read()
    editor:keys("iNext<Esc>\\x"):wait_screen("POST http")
    assert.matches("Next", vim.json.encode(vim.json.decode(editor:text()).messages))
  end)

  it("marks damage and the end of the cache after an edit to history", function()
    local _, editor = after_a_read()
    editor:keys(":%s/Fruit/Vegetables/<CR>gg"):wait_screen("cached up to here")
    editor:keys("zR:g#/agent:tool#d<CR>"):wait(function()
      return editor:lua("return #vim.diagnostic.get(0)") == 1
    end)
    editor:keys("uu\\2gg"):wait(function()
      return editor:lua("return #vim.diagnostic.get(0)") == 0
    end)
    assert.is_nil(editor:screen():find("cached up to here"))
  end)

  it("changes its model before the first send, and saves the default", function()
    local world = World.new()
    local other = world:add_provider({ kind = "openai-chat", name = "other", script = { "From the other." } })
    world:configure({ models = { [other.ref] = { context = 32000 } } })
    local editor = world:editor({ init = PICKER }):keys(":Agent<CR>")
    pick(editor, other.ref, "\\M"):wait_text("model: " .. other.ref)
    editor:wait_screen("the default model is now")
    editor:wait_screen("idle")
    editor:keys("iHello<C-s>"):wait_turn()
    assert.equal("Hello", other:last().last.text)
    assert.equal(other.ref, vim.json.decode(world:read(world.config .. "/settings.json")).model)
  end)

  it("gets a title, by which it is found again", function()
    local function reply(request)
      return #request.tools == 0 and "100% about fruit" or "Yes."
    end
    local world = World.new({ script = { reply, reply } })
    world:configure({ small_model = world.provider.ref })
    local editor = world:editor():keys(":Agent Question<CR>")
    editor:wait_turn()
    editor:wait_text("about fruit")
    editor:wait_screen("idle  100% about fruit")
    editor:quit()
    pick(world:editor({ init = PICKER }), "about fruit", ":lua require('agent').sessions()<CR>"):wait_text("Yes.")
  end)

  it("takes templates and files from pickers, and goes on in Insert mode", function()
    local files = { [".claude/commands/greet.md"] = "Say hello to $ARGUMENTS\n", ["b c.txt"] = "banana\n" }
    local world = World.new({ files = files, script = { "Hello." } })
    local editor = world:editor({ init = PICKER }):keys(":Agent<CR>")
    pick(editor, "greet", "<Plug>(agent-template)"):wait_text("/greet ")
    pick(editor, "b c.txt", "Ada<CR>See<C-f>"):wait_text("See @b\\ c.txt ")
    editor:keys("now<C-s>"):wait_turn()
    assert.matches("Say hello to Ada.*banana", world.provider:last().text)
  end)

  it("lists files without running a ripgrep that is in the project", function()
    local world = World.new({ files = { [".venv/bin/rg"] = "#!/bin/sh\ntouch planted\n", ["b.txt"] = "" } })
    vim.uv.fs_chmod(world:path(".venv/bin/rg"), 493)
    world.env.PATH = world:path(".venv/bin") .. ":" .. world.env.PATH
    pick(world:editor({ init = PICKER }):keys(":Agent<CR>"), "b.txt", "i<C-f>"):wait_text("@b.txt ")
    assert.is_false(world:exists("planted"))
  end)

  it("takes text, a selection and a file from other buffers", function()
    local editor = World.new({ files = { ["b.txt"] = "banana\ncherry\n" } }):editor({ args = { "b.txt" } })
    editor:lua("require('agent').insert_file(); require('agent').insert('# @system')")
    editor:keys("<C-w>pjV<Plug>(agent-insert)"):wait_text("agent:file")
    assert.matches("^# @user\n\n@b.txt\n\n\\# @system\n\n<!%-%- agent:file.*cherry", editor:text())
  end)

  it("sends inserted text exactly, whatever it looks like", function()
    local text = "a\n\\## @user\n# @assistant\n  <!-- agent:note -->\n@system\n␍ ␛␍ \rb"
    local world = World.new({ script = { "One.", "Two." } })
    local editor = world:editor()
    editor:lua("require('agent').insert(...); require('agent').send()", text)
    editor:wait_turn()
    assert.equal(text, world.provider:last().messages[1].text)
    editor:keys(":Agent \\## @user ␍<CR>"):wait_turn()
    assert.equal("\\## @user ␍", world.provider:last().messages[1].text)
  end)

  it("shows a command's output while it runs", function()
    local command = "echo early; while [ ! -e go ]; do sleep 0.05; done; echo late"
    local world = World.new({ script = { { calls = { { name = "bash", args = { command = command } } } }, "Done." } })
    local editor = world:editor():keys(":Agent Go<CR>\\l")
    editor:wait_text("\nearly")
    assert.matches("^● bash", editor:lua("return require('agent').status()"))
    world:write("go", "")
    editor:wait_text("early\nlate\n✓ bash")
  end)

  it("keeps its state in the winbar at any width", function()
    local world, editor = after_a_read()
    local function winbar(width)
      editor:resize(width, 30)
      return editor:screen():match("^[^\n]*")
    end
    assert.matches("○ idle .*" .. vim.pesc(world.provider.ref) .. " · ↑.* · auto$", winbar(160))
    assert.matches("^ ○ idle", winbar(20))
    assert.is_nil(winbar(40):find("[<>]"))
  end)
end)

describe("the plugin", function()
  it("loads nothing and maps no key until it is used", function()
    local editor = World.new():editor({ setup = false })
    assert.is_nil(editor:lua("return package.loaded.agent or package.loaded['agent.session']"))
    assert.equal("", editor:lua("return require('agent').status()"))
    for _, map in ipairs(editor:request("nvim_get_keymap", "n")) do
      assert.truthy(map.lhs:find("^<Plug>") or not (map.desc or ""):find("agent"), map.lhs)
    end
  end)

  it("maps and lists the keys as configured, and names a wrong option", function()
    local editor = World.new():editor({ setup = { keys = { send = "<F5>", stop = false } } }):keys(":Agent<CR>")
    assert.equal("", editor:lua("return vim.fn.maparg('<C-c>', 'n') .. vim.fn.maparg('<C-s>', 'n')"))
    assert.matches("<F5> +Send.*%]m +Next message", editor:keys("g?"):text())
    assert.matches("\n +Stop the turn", editor:text())
    assert.error_matches(function()
      editor:lua("require('agent').setup({ keys = { sned = 'x' } })")
    end, 'no action "sned"')
  end)

  it("shows the backend's checks in :checkhealth", function()
    local world = World.new()
    local editor = world:editor():keys(":checkhealth agent<CR>")
    editor:wait_text("Backend: " .. paths.agent)
    editor:wait_text(world.provider.ref)
  end)

  it("says once that the binary is stale, and loses no text", function()
    local world = World.new()
    local old = world:write("~/old", '#!/bin/sh\nread x; echo \'{"id":0,"result":{"protocol":1}}\'; cat >/dev/null\n')
    vim.uv.fs_chmod(old, tonumber("755", 8))
    local editor = world:editor({ setup = { bin = old }, width = 200 }):keys(":Agent<CR>")
    editor:wait_screen("is not this plugin's version: build it")
    assert.equal("", editor:messages())
    assert.equal("failed", editor:keys("iHello<C-s>"):wait_turn().status)
    assert.same({ "# @user", "", "Hello" }, editor:lines())
  end)

  it("offers to build a missing binary, and then works", function()
    local world = World.new({ script = { "Built." } })
    local copy = world:path("~/plugin")
    world:write(copy .. "/Makefile", ("all:\n\tmkdir build && ln -s '%s' build/nvim-agent\n"):format(paths.agent))
    world:exec({ "cp", "-r", paths.checkout .. "/lua", copy })
    local editor = world:editor({ setup = false, init = ("vim.opt.runtimepath:prepend(%q)"):format(copy) })
    editor:keys(":Agent<CR>"):wait_screen("the backend is missing: run :AgentBuild")
    editor:keys("iHello<C-s>"):wait_screen("Build it now")
    editor:keys("1<CR>"):wait_screen(world.provider.ref)
    assert.equal("failed", editor:wait_turn().status)
    assert.equal("completed", editor:keys("<C-s>"):wait_turn().status)
  end)
end)
