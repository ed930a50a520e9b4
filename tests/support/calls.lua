-- Runs tool calls through the real backend.
--
--   local results, run = calls(world, {
--     { "read", path = "a.txt" },                            -- a round of one call
--     function() world:write("a.txt", "changed") end,        -- something that happens between two rounds
--     { { "glob", pattern = "*" }, { "read", path = "b" } }, -- a round of two
--   }, args?, options?)
--
-- `results` has { text, is_error, images } for each call of the conversation, as the provider was sent it.
-- calls.script(world, steps) only scripts the provider.

local World = require("support.world")

local function call_of(step)
  local args = vim.deepcopy(step)
  args[1] = nil
  return { name = step[1], args = args }
end

local function reply_of(step)
  return { calls = vim.tbl_map(call_of, type(step[1]) == "string" and { step } or step) }
end

local function script(world, steps)
  local rest = vim.list_slice(steps)
  world.provider.default = function()
    while type(rest[1]) == "function" do
      table.remove(rest, 1)()
    end
    return rest[1] and reply_of(table.remove(rest, 1)) or "Done."
  end
end

local function run_headless(_, world, steps, args, options)
  script(world, steps)
  local run = world:ask("Go.", args, options)
  assert(run.code == 0, run:describe())
  return world.provider:last().results, run
end

-- Runs `command`, and kills the backend once that has made the file `sign`.
local function kill_during(world, command, sign)
  world.provider:script({ reply_of({ "bash", command = command }) })
  local killed = world:spawn({ "run", "--prompt", "Go." })
  World.wait(function()
    return world:exists(sign)
  end, "the command")
  killed:signal("sigkill")
  killed:wait()
end

return setmetatable({ script = script, kill_during = kill_during }, { __call = run_headless })
