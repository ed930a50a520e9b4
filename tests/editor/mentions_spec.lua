local World = require("support.world")

local PNG = "\137PNG\r\n\26\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1"
local FILES = { ["a.txt"] = "one\ntwo\n", ["b.txt"] = "bee\n", [".env"] = "KEY=hunter2hunter2\n" }

local function beside(file, options)
  local world = World.new(vim.tbl_extend("force", { files = FILES }, options or {}))
  world.provider.default = "Seen."
  return world, world:editor({ args = { file }, height = 50 }):keys(":Agent<CR><Esc>")
end

local function send(world, editor, prompt)
  assert.is_nil(editor:keys("GA" .. prompt .. "<C-s>"):wait_turn().error)
  return world.provider:last().last.text
end

describe("a send", function()
  it("notes where the user is, on one line, when that has changed", function()
    local world, editor = beside("a.txt")
    assert.equal("Document it\n\n[The user's cursor is at a.txt:1]", send(world, editor, "Document it"))
    editor:wait_screen("cursor at a.txt:1")
    assert.equal("Again", send(world, editor, "Again"))
    assert.matches("a.txt:2", send(world, editor:keys("<C-w>pj<C-w>p"), "And this"))
    editor:keys(":g/agent:cursor.*:1/d<CR>")
    assert.equal("No", send(world, editor, "No"))
    assert.equal("Document it", world.provider:last().messages[1].text)
  end)

  it("notes no file that the model may not read", function()
    local world, editor = beside(".env", { settings = { deny = { "read:b.txt" } } })
    assert.equal("One", send(world, editor, "One"))
    assert.equal("Two", send(world, editor:keys("<C-w>p:edit b.txt<CR><C-w>p"), "Two"))
  end)

  it("needs no approval for a file that was dropped, unless it is a secret or a template names it", function()
    local world, editor = beside("a.txt", { files = { [".claude/commands/t.md"] = "See ~/other.png" } })
    local shot, notes = world:write("~/My Shot.png", PNG), world:write("~/notes.txt", "remember\n")
    send(world, editor, vim.fn.shellescape(shot) .. " is what?")
    assert.equal(1, #world.provider:last().images)
    editor:keys("GA"):request("nvim_paste", notes, true, -1)
    assert.matches("remember", send(world, editor:keys("<Esc>"), ""))
    world:write("~/other.png", PNG)
    for _, prompt in ipairs({ world:write("~/.ssh/key.png", PNG), "/t" }) do
      editor:keys("GA" .. prompt .. "<C-s>"):wait_screen(prompt == "/t" and "outside the project" or "may hold secrets")
      editor:keys("<Plug>(agent-deny)"):wait_turn()
    end
    assert.equal(1, #world.provider:last().images)
  end)

  it("attaches a file that the plugin named, whatever is in its name", function()
    local world, editor = beside("a.txt")
    local names =
      { "a b.txt", "it's.txt", 'say "x".txt', "a\\b", "a`b`c", "a(1).txt", "end.", "x,y", "a.txt:1", "é\tü" }
    for number, name in ipairs(names) do
      editor:lua("require('agent').insert_file(...)", world:write(name, ("content %d."):format(number)))
      assert.matches(("content %d."):format(number), send(world, editor:keys("<Esc>"), " please"), 1, true)
    end
  end)

  it("takes a pasted path as consent only for the draft that holds it", function()
    local world, editor = beside("a.txt")
    local notes = world:write("~/notes.txt", "remember\n")
    local function asks_to_read(prompt)
      world.provider:script({ { calls = { { name = "read", args = { path = notes } } } } })
      editor:keys("GA" .. prompt .. "<C-s>"):wait_screen("outside the project")
      editor:keys("<Plug>(agent-deny)"):wait_turn()
    end
    editor:keys("GA"):request("nvim_paste", notes, true, -1)
    asks_to_read("<Esc>ccNever mind")
    editor:keys("GA"):request("nvim_paste", notes, true, -1)
    assert.matches("remember", send(world, editor:keys("<Esc>"), ""))
    asks_to_read("Do not open " .. notes)
    assert.equal(2, #vim.split(world.provider:last().text, "remember"))
  end)

  it("tells the session from the user's files under their own renderer too", function()
    local world = World.new({ files = FILES, script = { "Seen." } })
    local editor = world:editor({ args = { "a.txt" }, setup = { renderer = "markdown" } }):keys(":Agent<CR><Esc>")
    editor:keys("GA"):request("nvim_paste", world:write("~/notes.txt", "remember\n"), true, -1)
    assert.matches('remember.*path="a.txt".*cursor is at a.txt:1', send(world, editor:keys("<Esc>"), " @buffer"))
  end)
end)

describe("a mention", function()
  it("attaches the buffers, unsaved or not", function()
    local world, editor = beside("b.txt")
    editor:keys("<C-w>p:edit a.txt<CR>Amore<Esc><C-w>p")
    assert.matches('^@buffer\n\n<file path="a.txt">\nonemore\ntwo\n</file>\n\n%[', send(world, editor, "@buffer"))
    assert.matches('path="b.txt".*path="a.txt"', send(world, editor, "(@buffers)"))
    assert.matches(
      'path="@buffer">\nscratch',
      send(world, editor:keys("<C-w>p:enew<CR>iscratch<Esc><C-w>p"), "@buffer")
    )
  end)

  it("attaches the diagnostics, the quickfix list and the terminal, without secrets", function()
    local world, editor = beside("a.txt")
    editor:lua(function()
      for _, name in ipairs({ "a.txt", ".env" }) do
        local buf = vim.fn.bufadd(name)
        vim.fn.bufload(buf)
        vim.diagnostic.set(
          vim.api.nvim_create_namespace("lint"),
          buf,
          { { lnum = 0, col = 1, message = "in " .. name } }
        )
        vim.fn.setqflist({ { filename = name, lnum = 2, text = "at " .. name } }, "a")
      end
    end)
    editor:keys(":new | terminal echo failed; cat .env<CR>"):wait_screen("hunter2")
    local sent = send(world, editor:keys("<C-w>p"), "@diagnostics @quickfix @terminal")
    assert.matches("a.txt:1:2: error: in a.txt\n%[1 left out.*a.txt:2:0: at a.txt\n%[1 left out.*failed\nKEY=", sent)
    assert.is_nil(sent:find("hunter2") or sent:find(" %.env"))
  end)

  it("is completed, and is a diagnostic until it names something", function()
    local _, editor = beside("a.txt")
    local function problems()
      return editor:lua("return vim.tbl_map(function(d) return d.lnum .. d.message end, vim.diagnostic.get(0))")
    end
    editor:keys("A看@diag<C-x><C-o><C-y><CR>@src/b.txt<Esc>"):wait(function()
      return problems()[1]
    end, "the diagnostic")
    assert.same({ "3@src/b.txt is not attached: there is no such file." }, problems())
    assert.matches("看@diagnostics", editor:text())
    editor:keys("0ldf/"):wait(function()
      return not problems()[1]
    end, "it to go")
  end)

  it("is made of the entry under the cursor in a file explorer", function()
    local world, editor = beside("a.txt")
    editor:lua(function(folder)
      vim.cmd("new oil://" .. folder .. "/ | setlocal buftype=nofile")
      vim.fn.setline(1, "/002 x  b.txt")
      require("agent").insert_file()
    end, world.project)
    assert.matches("\n@b.txt$", editor:text())
  end)
end)

it("a template with tab stops is inserted as a snippet", function()
  local body = "Port ${1:this} to ${2:Go} for $5M, as in C:\\x.\n# @assistant\nIn $2:"
  local world, editor = beside(".env", { files = { [".claude/commands/port.md"] = body } })
  editor:lua(function()
    vim.ui.select = function(items, _, choose)
      choose(vim.iter(items):find(function(item)
        return item.name == "port"
      end))
    end
  end)
  editor:keys("<Plug>(agent-template)"):wait(function()
    return editor:mode() == "s"
  end, "the first tab stop")
  editor:keys("it<Tab>"):wait(function()
    return editor:mode() == "s"
  end, "the second")
  editor:keys("C"):wait_text("In C:")
  editor:keys("<C-s>"):wait_turn()
  local messages = world.provider:last().messages
  assert.same({ "Port it to C for $5M, as in C:\\x.", "In C:" }, { messages[1].text, messages[2].text })
  assert.matches("\nIn C: Seen.\n", editor:text())
end)
