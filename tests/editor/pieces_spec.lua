-- A long session's text is kept in pieces. Whatever the edits, what is sent and saved is the buffer as it stands.
local World = require("support.world")
local seeded = require("support.seeded")

local PIECE_ROWS = 1000

local EDITS = [[
x  dd  1200dd  4J  gq5j  3r<CR>  .  yy3p  1100yyP  ddGp  V5jp  v3jd  ohello<CR>there  i<BS>  Rab<CR>c<BS><BS>
<C-v>9jIblock  <C-v>9jld  <C-v>5jyP  u  uu  u<C-r>  U  g-  g+  :%d<CR>u  :.,$d<CR>u  :edit!<CR>  :.,+1100sort<CR>
:.,+1100g/7$/d<CR>  :.,+30g/^/m0<CR>  :.,+9m+1100<CR>  :.,+9s/o/\r/<CR>  :.,+9s/\n//<CR>  :.,+3s/o/\r/c<CR>yna
:.,+9!tac<CR>  :call append('.',range(2100))<CR>  :call nvim_paste("a\r\nb\n",v:true,-1)<CR>
:call nvim_buf_set_text(0,line('.'),0,line('.')+2,0,['p','q'])<CR>  :w<CR>:!sed -i 900d %<CR>:checktime<CR>
]]

local function check(editor, done)
  local whole, sent, saved = unpack(editor:lua(function()
    local session, lines = require("agent.session").get(0), vim.fn.getline(1, "$")
    local sent = table.concat(require("agent.session.remote").text(session, #lines - 1))
    require("agent.session.autosave").save_now(session)
    return { table.concat(lines, "\n"), sent, vim.fn.readblob(vim.fn.expand("%")) }
  end))
  local ending = editor:lua("return vim.bo.fileformat") == "dos" and "\r\n" or "\n"
  assert(sent == whole, "the text to send differs after " .. done)
  assert(saved == (whole .. "\n"):gsub("\n", ending), "the file differs after " .. done)
end

describe("a long session", function()
  for seed, ending in ipairs({ "\n", "\r\n" }) do
    it("is sent and saved as it stands after each kind of edit, with seed " .. seed, function()
      local random, lines = { state = seed }, { "# @user" }
      for i = 1, 4 * PIECE_ROWS do
        lines[i + 1] = "row " .. i
      end
      local world = World.new({ files = { ["a.session.md"] = table.concat(lines, ending) .. ending } })
      local editor = world:editor({ args = { "a.session.md" }, init = "vim.o.report = 99999" })
      check(editor, "opening")
      for edit in vim.gsplit(EDITS:gsub("\n", "  "), "  ", { trimempty = true }) do
        local line = seeded.random(random, 2) * PIECE_ROWS + seeded.random(random, 9) - 5
        editor:cmd("call append('$', repeat(['more'], 4000 - line('$')))")
        editor:keys(line .. "G" .. edit .. "<Esc>")
        check(editor, line .. "G" .. edit)
      end
    end)
  end
end)
