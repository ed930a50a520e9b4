-- Every action, with its default key. Each has a <Plug> map, which runs the function of its name in agent.actions.

---@class (exact) agent.Key
---@field name string The action, as the `keys` option calls it
---@field lhs string The default keys. One that starts with `<prefix>` is never for Insert mode, and `i:` names a mode
---@field elsewhere? boolean They are for other buffers than a session's
---@field desc string
---@field modes string Those of the default key, a letter each
---@field plug string
---@field group string The heading that `g?` lists it under
---@field expr? boolean Its function returns the keys to type

---@type { all: agent.Key[], by_name: table<string, agent.Key>, by_desc: table<string, agent.Key> }
local M = { all = {}, by_name = {}, by_desc = {} }

---@param name string
---@param rows table[] Each has the `name`, `lhs` and `desc` of a key, and then its other fields by their names
local function group(name, rows)
  for _, key in ipairs(rows) do
    key.group, key.name, key.lhs, key.desc, key.modes = name, key[1], key[2] or "", key[3], key.modes or "n"
    key.plug = ("<Plug>(agent-%s)"):format((key.name:gsub("_", "-")))
    M.all[#M.all + 1], M.by_name[key.name], M.by_desc[key.desc] = key, key, key
  end
end

group("Turn", {
  { "send", "<C-s> <prefix><CR>", "Send; during a turn, steer it", modes = "ni" },
  { "stop", "n:<C-c> <prefix>c i:<C-q>", "Stop the turn", modes = "ni" },
  { "detach", false, "Let the turn go on after Neovim quits" },
  { "save", "<prefix>W", "Save the buffers in which the model's edits are unsaved" },
  { "scratch", "<prefix>s", "Edit the steering and queued messages" },
  { "live", "<prefix>l", "Follow the output of tools" },
  { "rerun", "<prefix>e", "Run the call under the cursor again" },
  { "request", "<prefix>x", "Show the exact request" },
  { "template", "<prefix>t", "Insert a template or skill", modes = "ni" },
  { "file", "<prefix>f <C-f>", "Insert a file as @path", modes = "i" },
})

group("Branches", {
  { "retry", "<prefix>R", "Answer this prompt again, on a new branch" },
  { "next_branch", "]b <prefix>]", "Next alternative, with its files" },
  { "prev_branch", "[b <prefix>[", "Previous alternative, with its files" },
  { "branches", "<prefix>b", "Show the tree of branches" },
  { "sync", "<prefix>=", "Make the files follow the text" },
})

group("Context", {
  { "paste_image", "<prefix>i", "Paste the clipboard's image", modes = "ni" },
  { "context", "<prefix>C", "List what fills the context" },
  { "clear", "<prefix>z", "Clear the results in a motion", modes = "nx", expr = true },
  { "compact", "<prefix>Z", "Summarise the messages in a motion", modes = "nx", expr = true },
  { "pin", "<prefix>k", "Pin the message, so that no summary replaces it" },
  { "apply", "<prefix>o", "Put the code block in place of the selection" },
})

group("Hunks", {
  { "next_hunk", "]r", "Next hunk to review", elsewhere = true },
  { "prev_hunk", "[r", "Previous hunk to review", elsewhere = true },
  { "keep_hunk", "<prefix>k", "Keep the hunk", elsewhere = true },
  { "reject_hunk", "<prefix>r", "Reject the hunk", elsewhere = true },
  { "comment_hunk", "<prefix>f", "Comment on the hunk, or follow up a rewrite", elsewhere = true },
  { "prompt_hunk", "<prefix>p", "Go to the prompt that made the hunk", elsewhere = true },
})

group("Approval", {
  { "approve", "<prefix>a", "Run the waiting call" },
  { "always", "<prefix>A", "Run it, and allow its like here" },
  { "deny", "<prefix>d", "Deny it" },
  { "explain", "<prefix>D", "Deny it with a reason" },
  { "diff", "<prefix>v", "View its change in diff mode, or amend it" },
  { "guard", "<prefix>g", "Open the guard board" },
  { "mode", "<prefix>p", "Change the approval mode" },
})

group("Sessions", {
  { "model", "<prefix>m", "Change the model" },
  { "default_model", "<prefix>M", "Change it, and make it the default" },
  { "effort", "<prefix>E", "Change how hard the model thinks" },
  { "connect", "<prefix>P", "Connect a provider" },
  { "toggle", false, "Show or hide this project's latest session" },
  { "instances", "<prefix>r", "Pick an open session" },
  { "waiting", "<prefix>w", "Pick a waiting session" },
  { "sessions", "<prefix>y", "Pick a saved session of this project" },
  { "all_sessions", "<prefix>Y", "Pick a saved session of any project" },
  { "help", "g? <prefix>?", "Open the menu of actions and commands" },
})

group("Other buffers", {
  { "eval", false, "Rewrite the text of a motion with the small model", modes = "nx", expr = true },
  { "insert", false, "Add the selection or the line to the draft" },
  { "insert_file", false, "Add the file to the draft" },
})

local function motions(target, noun)
  group("Move", {
    { "next_" .. target, "]" .. target:sub(1, 1), "Next " .. noun, modes = "nxo", expr = true },
    { "prev_" .. target, "[" .. target:sub(1, 1), "Previous " .. noun, modes = "nxo", expr = true },
  })
end
motions("message", "message")
motions("user", "prompt")
motions("assistant", "reply")
motions("tool", "tool call")
motions("code", "code block")
motions("error", "error or failed call")

group("Move", {
  { "outline", "gO", "Outline of the conversation" },
  { "goto_file", "gf", "Go to the file and line" },
  { "quickfix", "<prefix>q", "Send a result's places to the quickfix list" },
})

group("Select", {
  { "inner_message", "im", "A message's text", modes = "xo", expr = true },
  { "a_message", "am", "A message with its heading", modes = "xo", expr = true },
  { "inner_tool", "it", "A call's result", modes = "xo", expr = true },
  { "inner_code", "ic", "A reply's code", modes = "xo", expr = true },
  { "a_code", "ac", "A reply's code with its fences", modes = "xo", expr = true },
  { "a_tool", "at", "A whole call", modes = "xo", expr = true },
})

group("Fold", {
  { "toggle_fold", "<prefix><Tab>", "Open or close the call or message" },
  { "view_prompts", "<prefix>1", "Show only the prompts" },
  { "view_conversation", "<prefix>2", "Fold tools and thinking" },
  { "view_everything", "<prefix>3", "Show everything" },
})

return M
