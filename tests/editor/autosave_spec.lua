local World = require("support.world")

local FILE, TEXT = "x.session.md", "# @user\n\nHello\n"

local function wait_saved(world, editor, text, path)
  editor:wait(function()
    return world:read(path or FILE) == text and not editor:lua("return vim.bo.modified")
  end, "the file to hold " .. vim.inspect(text))
end

describe("autosave", function()
  it("keeps the byte order mark, line endings, mode and a symbolic link, and runs no formatter", function()
    local world = World.new({ files = { real = "\239\187\191# @user\r\n\r\nHello\r\n" } })
    vim.uv.fs_chmod(world:path("real"), tonumber("640", 8))
    vim.uv.fs_symlink("real", world:path(FILE))
    local init = "vim.cmd('autocmd BufWritePre,BufWritePost * let g:formatted = 1')"
    local editor = world:editor({ args = { FILE }, init = init }):keys("GA there<Esc>")
    wait_saved(world, editor, "\239\187\191# @user\r\n\r\nHello there\r\n", "real")
    assert.equal("link", vim.uv.fs_lstat(world:path(FILE)).type)
    assert.equal("rw-r-----", vim.fn.getfperm(world:path("real")))
    assert.is_nil(editor:lua("return vim.g.formatted"))
    assert.same({ "real", FILE }, vim.fn.readdir(world.project))
  end)

  it("keeps a hard link, and bytes that are not UTF-8", function()
    local world = World.new({ files = { real = "# @user\n\ncaf\233 au lait\n" } })
    vim.uv.fs_link(world:path("real"), world:path(FILE))
    local editor = world:editor({ args = { FILE } }):keys("GwD")
    wait_saved(world, editor, "# @user\n\ncaf\233 \n", "real")
  end)

  it("leaves :checktime and :write with nothing to ask, in a new file too", function()
    local world = World.new()
    local editor = world:editor({ args = { FILE }, init = "vim.o.autoread = false" })
    editor:keys("i# @user<CR><CR>Hello<Esc>")
    wait_saved(world, editor, TEXT)
    editor:keys("A!<Esc>:checktime<CR>:write<CR>")
    assert.equal("# @user\n\nHello!\n", world:read(FILE))
    assert.equal("n", editor:mode())
    editor:keys("A?<Esc>")
    wait_saved(world, editor, "# @user\n\nHello!?\n")
    assert.is_nil(editor:messages():find("W%d+"))
  end)

  it("never overwrites what another program wrote", function()
    local world = World.new({ files = { [FILE] = TEXT } })
    local editor = world:editor({ args = { FILE } })
    editor:lua(function(path)
      vim.fn.setline(3, "Mine")
      vim.fn.writefile({ "# @user", "", "Theirs" }, path)
    end, FILE)
    editor:wait_screen("another program changed the file")
    assert.equal("# @user\n\nTheirs\n", world:read(FILE))
    editor:keys(":edit!<CR>GA too<Esc>")
    wait_saved(world, editor, "# @user\n\nTheirs too\n")
    assert.is_nil(editor:screen():find("Not saved"))
  end)

  it("follows a headless turn on its file, and carries on from it", function()
    local reply = ("row\n"):rep(50) .. "Bottom"
    local world = World.new({ files = { [FILE] = TEXT }, script = { reply, "Again." } })
    local editor = world:editor({ args = { FILE }, init = "vim.o.autoread = false" }):keys("G")
    assert.equal(0, world:ask(nil, { "--session", FILE }).code)
    editor:wait_screen("Bottom")
    editor:wait(function()
      return editor:text() .. "\n" == world:read(FILE)
    end)
    editor:keys(":checktime<CR>"):lua("require('agent').insert('More')")
    editor:keys("<C-s>"):wait_turn()
    assert.matches("Bottom.*More.*Again", world:read(FILE))
  end)

  it("leaves the old file whole when the new one cannot be written", function()
    local world = World.new({ files = { [FILE] = TEXT } })
    local editor = world:editor({ args = { FILE }, init = "vim.uv.new_signal():start('sigxfsz', function() end)" })
    assert.equal(0, world:exec({ "prlimit", "--pid", tostring(editor.pid), "--fsize=16" }).code)
    editor:keys("GA there<Esc>"):wait_screen("Not saved: EFBIG")
    assert.equal(TEXT, world:read(FILE))
    assert.same({ FILE }, vim.fn.readdir(world.project))
  end)

  it("saves a long session exactly, whichever of its rows are edited between saves", function()
    local world = World.new({ files = { [FILE] = TEXT .. table.concat(vim.fn.range(5000), "\n") .. "\n" } })
    local wrong = world:editor({ args = { FILE } }):lua(function(path)
      math.randomseed(7)
      local edits =
        { "%dnormal! x", "%dnormal! otext", "%ddelete", "%dnormal! 1500yyP", "%dnormal! 1200dd", "%dmove 3" }
      vim.list_extend(edits, { "%djoin", "%dnormal! u", "%dnormal! 9yyggp" })
      for step = 1, 80 do
        local row = math.min(math.random(0, 5) * 1000 + math.random(1, 3) * step % 4, vim.fn.line("$"))
        vim.cmd("let &ul = &ul | silent! " .. edits[math.random(#edits)]:format(math.max(row, 1)))
        vim.cmd("doautocmd QuitPre")
        if vim.fn.readblob(path) ~= table.concat(vim.fn.getline(1, "$"), "\n") .. "\n" then
          return step
        end
      end
    end, FILE)
    assert.is_nil(wrong)
  end)

  it("saves on :quit", function()
    local world = World.new({ files = { [FILE] = TEXT } })
    local editor = world:editor({ args = { FILE } }):keys("GA there<Esc>:q<CR>")
    editor:wait(function()
      return editor.process.code
    end)
    assert.equal("# @user\n\nHello there\n", world:read(FILE))
  end)

  it("reopens after a kill without a swap file's prompt, and ignores modelines", function()
    local world = World.new({ files = { [FILE] = TEXT .. "vim: shiftwidth=7\n" } })
    local options = { args = { FILE }, init = "vim.o.modeline = true" }
    local editor = world:editor(options)
    assert.equal("", editor:keys("ggjiword<Esc>"):lua("return vim.fn.swapname('')"))
    editor:kill()
    editor = world:editor(options)
    assert.equal("", editor:messages())
    assert.equal(8, editor:lua("return vim.bo.shiftwidth"))
  end)
end)
