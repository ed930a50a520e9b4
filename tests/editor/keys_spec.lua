local Provider = require("support.provider")
local World = require("support.world")

local TAKEN = [[
  vim.g.mapleader, vim.o.timeoutlen, vim.g.pressed = " ", 20, ""
  function Take(lhs, mode)
    vim.keymap.set(mode or "n", lhs, function() vim.g.pressed = vim.g.pressed .. lhs end)
  end
  for _, lhs in ipairs({ "<leader>aa", "<leader>e" }) do Take(lhs) end
]]

local function asking(options)
  local script = { { calls = { { name = "bash", args = { command = "echo ran >>log" } } } }, "Done." }
  local world = World.new({ script = script, settings = { approval = "ask" } })
  local editor = world:editor(vim.tbl_extend("keep", options, { init = TAKEN })):keys(":Agent Go<CR>")
  editor:wait_screen("needs approval")
  return world, editor
end

local function pressed(editor)
  return editor:lua("return vim.g.pressed")
end

local function pause(editor, keys)
  editor:keys(keys):wait(function()
    return not editor:request("nvim_get_mode").blocking
  end)
  return editor:keys("<Esc>")
end

local function own_keys(editor)
  return editor:lua(function()
    local found = {}
    for mode in ("nixo"):gmatch(".") do
      for _, map in ipairs(vim.api.nvim_buf_get_keymap(0, mode)) do
        found[#found + 1] = mode .. map.lhs
      end
    end
    return found
  end)
end

describe("the default keys", function()
  it("keep out of the leader's way, also if that is the local leader", function()
    local world, editor = asking({ init = TAKEN .. "vim.g.maplocalleader = ' '" })
    assert.equal("<leader>e<leader>aa", pressed(pause(editor, " a"):keys(" e aa")))
    assert.is_false(world:exists("log"))
    editor:keys("\\a"):wait_turn()
    assert.equal("ran\n", world:read("log"))
  end)

  it("are not set over, or at the start of, a mapping of the user's, and the health check names them", function()
    local world, editor = asking({ setup = { prefix = "<leader>" }, init = TAKEN .. "Take('<C-s>')" })
    assert.equal("<leader>e<C-s>", pressed(pause(editor, " a"):keys(" e<C-s>")))
    assert.is_false(world:exists("log"))
    assert.matches("g%? Run  <Space>d Deny", editor:screen())
    editor:keys(" d"):wait_turn()
    editor:keys(":checkhealth agent<CR>"):wait_text("<Space>a (approve) is not set in mode n: you map <Space>aa")
    assert.matches("<C%-S> %(send%) is not set in mode n", editor:text())
  end)

  it("give way to a mapping that comes later", function()
    local world, editor = asking({})
    editor:lua("Take('\\\\aa') Take(']m')")
    assert.equal("]m\\aa", pressed(pause(editor, "\\a"):keys("]m\\aa")))
    assert.is_false(world:exists("log"))
  end)

  it("work as the fallback of a plugin that maps over them, as blink.cmp does, and leave its map", function()
    local editor = World.new({ files = { ["b.txt"] = "" } }):editor():keys(":Agent<CR>")
    editor:lua(function()
      vim.keymap.set("i", "<C-f>", vim.fn.maparg("<C-f>", "i", false, true).callback, { buffer = true, expr = true })
      vim.ui.select = function(items, _, choose)
        choose(items[1])
      end
    end)
    editor:keys("i<C-f>"):wait_text("@b.txt")
    editor:keys("<C-f>"):wait_text("@b.txt @b.txt")
  end)

  it("leave CTRL-I and Insert mode's CTRL-T alone, and are all off with keys = false", function()
    local keys = own_keys(World.new():editor():keys(":Agent<CR>"))
    assert.is_true(vim.list_contains(keys, "n]a"))
    assert.is_false(vim.list_contains(keys, "n<Tab>") or vim.list_contains(keys, "i<C-T>"))
    local world, editor = asking({ setup = { keys = false } })
    assert.same({}, own_keys(editor))
    editor:keys("<Plug>(agent-approve)"):wait_turn()
    assert.equal("ran\n", world:read("log"))
  end)
end)

describe("consent", function()
  for how, options in pairs({
    option = { setup = { keys = { approve = "<leader>a" } } },
    mapping = { init = TAKEN .. "vim.keymap.set('n', '<leader>a', '<Plug>(agent-approve)')" },
  }) do
    it("does not come from the timeout of a key that the user's " .. how .. " chose", function()
      local world, editor = asking(options)
      editor:keys(" a"):wait_screen("2: Allow")
      assert.is_false(world:exists("log"))
      editor:keys("2<CR>"):wait_turn()
      assert.equal("ran\n", world:read("log"))
    end)
  end

  it("is asked to run a command again", function()
    local world, editor = asking({})
    editor:keys("\\a"):wait_turn()
    editor:keys("[t\\e"):wait_screen("Run this bash call again?")
    editor:keys("1<CR>\\e2<CR>"):wait_screen("\\a Run")
    editor:keys("\\a"):wait_turn()
    assert.equal("ran\nran\n", world:read("log"))
  end)

  it("is asked for full mode, and a fuzzy picker finds each mode by its name", function()
    local init = [[
      vim.ui.select = function(items, options, done)
        local lines = vim.tbl_map(options.format_item or tostring, items)
        local best = vim.fn.matchfuzzy(lines, vim.fn.input("Find: "))
        vim.g.found = #best
        done(items[vim.fn.index(lines, best[1]) + 1])
      end
    ]]
    local editor = World.new():editor({ init = init }):keys(":Agent<CR>")
    for _, mode in ipairs({ "ask", "read-only", "auto" }) do
      editor:keys(("\\p%s<CR>"):format(mode)):wait_screen("· " .. mode)
      assert.equal(1, editor:lua("return vim.g.found"))
    end
    editor:keys("\\pfull<CR><CR>")
    assert.is_nil(editor:lua("return require('agent.session').current().mode == 'full' or nil"))
    editor:keys("\\pfull<CR>Switch<CR>"):wait_screen("· full")
  end)
end)

describe("the menu", function()
  it("is named in an empty session, and runs actions and commands", function()
    local editor = World.new({ script = { "Hi." } }):editor():keys(":Agent<CR>")
    editor:wait_screen("send it with <C-s>. g? opens the menu")
    editor:keys("iHello<Esc>g?")
    assert.matches(":AgentReview +List the hunks.*:AgentRewind +Take", editor:text())
    assert.equal("completed", editor:keys("/Send;<CR><CR>"):wait_turn().status)
    assert.is_nil(editor:screen():find("opens the menu"))
    editor:keys("g?/:AgentReview<CR><CR>"):wait_screen("no changes to review")
    assert.equal("agent", editor:lua("return vim.bo.filetype"))
  end)
end)

describe("a turn stops", function()
  for keys, mode in pairs({ [":AgentStop<CR>"] = "n", ["idraft<C-q>"] = "i" }) do
    it("on " .. keys, function()
      local editor = World.new({ script = { { text = { "One", Provider.gate() } } } }):editor():keys(":Agent Go<CR>")
      editor:wait_text("One")
      assert.equal("cancelled", editor:keys(keys):wait_turn().status)
      assert.equal(mode, editor:mode())
    end)
  end
end)

describe("a small window", function()
  it("takes an approval on the guard board, however narrow or low", function()
    local gate, call = Provider.gate(), { name = "bash", args = { command = "echo é" } }
    local world =
      World.new({ script = { { before = gate, calls = { call } }, "Done." }, settings = { approval = "ask" } })
    local editor = world:editor():keys(":Agent Go<CR>\\g<C-w>L<C-w>h<C-w>|")
    gate:release()
    editor:wait_screen("needs approval")
    editor:keys("<C-w>l<C-w>|<C-w>J<C-w>_"):resize(12, 4)
    editor:keys(":AgentStop<CR>"):wait_turn()
  end)

  it("shows an edit's changed lines first", function()
    local call = { name = "edit", args = { path = "a.txt", edits = { { old = "five", new = "FIVE" } } } }
    local world = World.new({
      files = { ["a.txt"] = "1\n2\n3\n4\nfive\n6\n7\n8\n" },
      script = { { calls = { call } } },
      settings = { approval = "ask" },
    })
    world:editor({ args = { "a.txt" } }):keys(":Agent Go<CR>"):wait_screen("▌ -five\n▌ +FIVE")
  end)
end)
