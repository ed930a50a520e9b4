-- A saved session with one of everything, for the specs of how a buffer looks and is navigated.
local World = require("support.world")

local M = {}

M.TEXT = [[
---
format: 1
title: Hidden files
effort: low
---

# @system

Be brief.

# @user

Why is **this** slow? See @src/a.c and `a[0]`.

<!-- agent:file {"path":"src/a.c","lines":"5-6"} -->
```c
int five;
int six;
```
<!-- /agent:file -->

# @assistant
<!-- agent:turn {"id":"k7q2m9xd"} -->

<!-- agent:thinking {"ref":"9f2c"} -->
First thought.
Second thought.
<!-- /agent:thinking -->

<!-- agent:tool {"id":"c0","round":1,"name":"bash","args":{"command":"make test"}} -->
```
src/a.c:14:3: error: boom
gone.c:1: no such file
  File "my notes.py", line 2, in f
my notes.py:3:x = 1
exit code 2
```
<!-- /agent:tool {"failed":true,"ms":2100} -->

<!-- agent:tool {"id":"c1","round":1,"name":"edit","args":{"path":"src/a.c","edits":[{"old":"","new":"x"}]}} -->
<!-- agent:arg {"at":"/edits/0/old"} -->
```c
two
lines
```
<!-- agent:result -->
```
Edited src/a.c
```
<!-- agent:diff -->
```diff
@@ -10,4 +10,3 @@
 before
-two
-lines
+x
 after
```
<!-- /agent:tool {"added":1,"removed":2,"ms":3} -->

Look at src/a.c:7.

```lua
local answer = "yes"
```

```py
def f(): return "no"
```

<!-- agent:error -->
The provider refused.
<!-- /agent:error -->

# @user

Thanks.
]]

-- Opens `options.text`, by default the sample. The other options are those of an editor.
function M.open(options)
  options = vim.tbl_extend("keep", options or {}, { args = { "a.session.md" }, width = 80, height = 90 })
  options.init = "vim.o.signcolumn = 'no'\n" .. (options.init or "") -- or its warning would shift the screen
  local world = World.new({
    script = options.script,
    files = {
      ["a.session.md"] = options.text or M.TEXT,
      ["src/a.c"] = ("int line;\n"):rep(20),
      ["src/.hidden"] = "",
      ["my notes.py"] = "\n\n\n",
    },
  })
  return world:editor(options), world
end

function M.line(editor)
  return editor:request("nvim_get_current_line")
end

-- Puts the cursor on the first line that has `text`, without opening a fold.
function M.go(editor, text)
  assert(editor:lua("vim.fn.cursor(1, 1) return vim.fn.search([[\\V]] .. ..., 'c')", text) > 0, text)
  return editor
end

return M
