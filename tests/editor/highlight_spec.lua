local Provider = require("support.provider")
local sample = require("editor.sample")

local INIT = [[
vim.o.termguicolors = true
for i, group in ipairs({ "@string", "String", "AgentInlineCode", "Added", "Removed", "AgentReference" }) do
  vim.api.nvim_set_hl(0, group, { fg = i })
end
]]
local TREE_SITTER_STRING, SYNTAX_STRING, INLINE_CODE, ADDED, REMOVED, REFERENCE = 1, 2, 3, 4, 5, 6

-- The highlight on the screen of the first character of `text`.
local function look(editor, text)
  for row, line in ipairs(vim.split(editor:screen(), "\n")) do
    local at = line:find(text, 1, true)
    if at then
      return editor:request("nvim__inspect_cell", 1, row - 1, vim.api.nvim_strwidth(line:sub(1, at - 1)))[2]
    end
  end
  error(text .. " is not on the screen:\n" .. editor:screen())
end

local function open(text, script)
  local editor = sample.open({ init = INIT, text = text, script = script })
  editor:request("nvim__inspect_cell", 1, 0, 0) -- the first call renumbers the highlights
  return editor:keys("<C-l>")
end

describe("a session buffer", function()
  it("renders Markdown with no parser on the buffer, and shows the cursor's line as it is", function()
    local editor = open()
    assert.matches("\nWhy is this slow? See @src/a.c and a[0].\n", editor:screen(), 1, true)
    assert.is_true(look(editor, "this").bold)
    assert.equal(INLINE_CODE, look(editor, "a[0]").foreground)
    assert.equal(REFERENCE, look(editor, "@src/a.c").foreground)
    assert.matches("── assistant ≈%d+ ─[^\n]*\n\n∴", editor:screen())
    assert.matches("\n# @assistant ≈", editor:keys("]a"):screen())
    assert.matches('<!-- agent:turn {"id":"k7q2m9xd"} -->', editor:keys("j"):screen(), 1, true)
    assert.is_nil(editor:lua("return next(vim.treesitter.highlighter.active)"))
  end)

  it("hides the delimiters of emphasis and code, and no other star, underscore or tilde", function()
    local shown = {
      ["***both*** and __strong _inner_ text__, ~~gone~~"] = "both and strong inner text, gone",
      ["``a ` b`` and `*p` and [`name`](docs/a_b_.md)"] = "a ` b and *p and [name](docs/a_b_.md)",
      ["*é* (**a.b()**)"] = "é (a.b())",
      ["snake_case_name, char *a, *b, 2 * 3 * 4, ~5 or ~6, \\*no\\*, `open"] = false,
    }
    local editor = open("# @user\n" .. table.concat(vim.tbl_keys(shown), "\n") .. "\n")
    for line, wanted in pairs(shown) do
      assert.matches("\n" .. (wanted or line) .. "\n", editor:screen(), 1, true)
    end
    assert.is_true(look(editor, "both").bold and look(editor, "both").italic and look(editor, "gone").strikethrough)
  end)

  it("redraws a heading's tokens, and the code above, when plain lines come", function()
    local editor = open("# @user\n\n```lua\nx = [[\nabove\n```\n\nEnd\n")
    editor:keys("Go" .. ("x"):rep(360) .. "<CR><Esc>"):wait_screen("user ≈98")
    editor:keys("5Go]]<CR><Esc>")
    editor:wait(function()
      return look(editor, "above").foreground == TREE_SITTER_STRING
    end)
  end)

  it("shades the blank lines of code that is still streaming in", function()
    local gate = Provider.gate()
    local editor = open("# @user\n\nGo\n", { { text = { "```text\none\n\n\n", gate, "two", Provider.gate() } } })
    editor:keys("<C-s>"):wait_screen("one")
    gate:release()
    editor:wait_screen("two")
    local row = select(2, editor:screen():match(".*\none\n"):gsub("\n", ""))
    local shade = assert(look(editor, "one").background)
    editor:wait(function()
      return editor:request("nvim__inspect_cell", 1, row, 5)[2].background == shade
    end, "the blank line to be shaded")
  end)

  it("highlights code with a parser or else a syntax file, and diffs", function()
    local editor = open():keys("\\3")
    editor:wait(function()
      return look(editor, "yes").foreground == TREE_SITTER_STRING and look(editor, 'no"').foreground == SYNTAX_STRING
    end)
    assert.equal(ADDED, look(editor, "+x").foreground)
    assert.equal(REMOVED, look(editor, "-two").foreground)
  end)

  it("ends an unclosed fence at the next heading, and a long fence only at its own end", function()
    local editor = open("# @assistant\n````nonesuch\n```\n**a**\n````\n**b**\n```lua\n**c**\n# @user\n**d**\n")
    assert.matches("\n%*%*a%*%*\n\nb\n +lua\n%*%*c%*%*\n── user[^\n]*\nd\n", editor:screen())
  end)

  it("highlights the far end of a huge fence, beside a huge line", function()
    local code = ('x = "a"\n'):rep(20000) .. 'x = "last"\n'
    local editor = open("# @user\n" .. ("*a* "):rep(50000) .. "\n```lua\n" .. code .. "```\n"):keys("G")
    assert.equal(TREE_SITTER_STRING, look(editor, "last").foreground)
    assert.is_false(editor:lua("return vim.wo.linebreak"))
  end)

  it("keeps in sight a line that wraps as it is typed at the bottom of the window", function()
    local editor = open(("text\n"):rep(200) .. "# @user\n"):keys("Go" .. ("x"):rep(79))
    for key in ("abcdef"):gmatch(".") do
      editor:keys(key):screen()
    end
    assert.matches("\nbcdef\n", editor:screen())
  end)

  it("marks where the cached prefix ends, outside any fold", function()
    local editor = sample.go(open(), "boom")
    editor:lua("require('agent.view.cached').mark(vim.fn.bufnr(), vim.fn.line('.') - 1)")
    assert.matches("cached up to here[^\n]*\n✗ bash", editor:screen())
    for after, shown in pairs({ ["agent:turn"] = "∴", ['"ms":3'] = "Look at" }) do
      sample.go(editor, after):lua("require('agent.view.cached').mark(vim.fn.bufnr(), vim.fn.line('.'))")
      assert.matches("cached up to here[^\n]*\n\n" .. shown, editor:keys("gg"):screen())
    end
    editor:lua("require('agent.view.cached').mark(vim.fn.bufnr(), nil)")
    assert.not_matches("cached", editor:screen())
  end)

  it("moves that mark to the line of a closed fold that would hide it", function()
    local editor = sample.go(open(), "/agent:error")
    editor:lua("require('agent.view.cached').mark(vim.fn.bufnr(), vim.fn.line('.') - 4)")
    assert.matches("── assistant  [^\n]* ┄ cached up to here", editor:keys("gg\\1"):screen())
    assert.equal(1, select(2, editor:keys("\\2"):screen():gsub("cached up to here", "")))
  end)

  it("can be left to the user's Markdown renderer, and keeps its keys and folds", function()
    local editor = sample.open({ setup = { renderer = "markdown" } })
    assert.equal("markdown", editor:lua("return vim.bo.filetype"))
    assert.matches("Why is **this** slow", editor:screen(), 1, true)
    assert.matches("✓ edit  src/a.c", editor:screen(), 1, true)
    assert.matches("1 user", editor:keys(":edit<CR>gO"):text())
    assert.equal("markdown", editor:keys(":only<CR>:Agent<CR>"):lua("return vim.bo.filetype"))
  end)
end)
