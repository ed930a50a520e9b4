local World = require("support.world")
local calls = require("support.calls")
local senses = require("support.senses")

local TOOLS = [[
local register = require("agent").register_tool
register({
  name = "shout",
  description = "Upper-cases a text.",
  parameters = { type = "object", properties = { text = { type = "string" }, b = { type = "string" } }, required = { "text" } },
  read_only = true,
  handler = function(args) return args.text:upper() end,
})
register({ name = "counts", description = "A table.", read_only = true, handler = function() return { n = 2 } end,
  parameters = { type = "object", properties = {} } })
register({ name = "refuses", description = "Fails.", read_only = true, handler = function() return nil, "no luck" end })
register({ name = "throws", description = "Throws.", read_only = true, handler = function() error("broken", 0) end })
register({ name = "later", description = "Runs a program.", read_only = true, async = true, handler = function(_, done)
  vim.system({ "echo", "hello" }, {}, function(exit) done(exit.stdout) end)
end })
register({ name = "never", description = "Waits.", read_only = true, async = true, handler = function()
  vim.g.started = true
  return function() vim.g.cancelled = true end
end })
register({ name = "deploy", description = "Changes things.", handler = function() vim.g.deployed = true end })
]]

local function start(init)
  local world = World.new()
  return world, world:editor({ init = init or TOOLS })
end

local function tools_of(request)
  return request.body:match('"tools":%b[]')
end

describe("a registered tool", function()
  it("has what it writes rewound, through a buffer too", function()
    local world, editor = start([[
require("agent").register_tool({ name = "save", description = "Writes.", handler = function()
  vim.fn.writefile({ "new" }, "made.txt")
  vim.api.nvim_buf_call(vim.fn.bufadd("a.txt"), function() vim.cmd("edit | normal Anew\nwrite") end)
end })]])
    world:write("a.txt", "old\n")
    world:configure({ allow = { "save" } })
    senses.calls(world, editor, { { "save" } })
    assert.equal("oldnew\n", world:read("a.txt"))
    local session = editor:lua("vim.cmd.write() return vim.api.nvim_buf_get_name(0)")
    world:write("~/copy.session.md", world:read(session))
    local run = world:run({ "rewind", "--session", world:path("~/copy.session.md"), "--to=1" })
    assert.equal("restore   a.txt (inferred)\nremove    made.txt (inferred)\nRewound: 2 files put back\n", run.stdout)
    assert.equal("old\n", world:read("a.txt"))
  end)

  it("gives its value or its error as the result, and is logged", function()
    local world, editor = start()
    local results = senses.calls(world, editor, {
      { { "shout", text = "héllo" }, { "counts" }, { "later" }, { "refuses" }, { "throws" }, { "shout" } },
    })
    assert.same(
      {
        "HéLLO",
        '{"n":2}',
        "hello\n",
        "refuses failed: no luck",
        "throws failed: broken",
        "Invalid call: `text` is required",
      },
      vim
        .iter(results)
        :map(function(result)
          return result.text
        end)
        :totable()
    )
    assert.is_true(results[4].is_error and results[5].is_error)
    assert.truthy(vim.iter(world:audit()):find(function(record)
      return record.tool == "shout" and record.text == "HéLLO"
    end))
  end)

  it("asks first unless it is read-only", function()
    local world, editor = start()
    senses.send(world, editor, { { "deploy" } })
    editor:wait_screen("\\a Run")
    assert.is_nil(editor:lua("return vim.g.deployed"))
    editor:keys("\\a"):wait_turn()
    assert.is_true(editor:lua("return vim.g.deployed"))
  end)

  it("is cancelled with the turn", function()
    local world, editor = start()
    senses.send(world, editor, { { "never" } })
    editor:wait(function()
      return editor:lua("return vim.g.started")
    end)
    assert.equal("cancelled", editor:keys("<Plug>(agent-stop)"):wait_turn().status)
    assert.is_true(editor:lua("return vim.g.cancelled"))
  end)

  it("is offered in the same bytes after a restart of the backend, in another editor, and headless", function()
    local world, editor = start()
    senses.calls(world, editor, {})
    local offered, session = tools_of(world.provider:last()), editor:request("nvim_buf_get_name", 0)
    assert.matches('"name":"shout"', offered)

    local pid = editor:lua("return require('agent.backend').start()")
    vim.uv.kill(pid, "sigkill")
    editor:wait(function()
      return editor:lua("return require('agent.backend').start()") ~= pid
    end)
    assert.equal("A", senses.calls(world, editor, { { "shout", text = "a" } })[1].text)
    assert.equal(offered, tools_of(world.provider:last()))

    senses.calls(world, world:editor({ init = TOOLS }), {})
    assert.equal(offered, tools_of(world.provider:last()))

    local results = calls(world, { { "shout", text = "a" } }, { "--session", session })
    assert.equal("shout works only in the editor that registered it.", results[1].text)
    assert.equal(offered, tools_of(world.provider:last()))
  end)

  it("cannot replace a built-in tool", function()
    local world, editor =
      start([[require("agent").register_tool({ name = "read", description = "", handler = print })]])
    world:write("a.txt", "one\n")
    assert.equal("one\n", senses.calls(world, editor, { { "read", path = "a.txt" } })[1].text)
    editor:wait_screen("the name `read` is taken")
  end)

  it("is refused, naming the field, if it is malformed", function()
    local _, editor = start("")
    for fields, expected in pairs({
      ['name = "a b", description = "", handler = print'] = "name",
      ['name = "a", description = ""'] = "handler",
      ['name = "a", description = "", handler = print, readonly = true'] = "readonly",
      ['name = "a", description = "", handler = print, parameters = { text = "string" }'] = "parameters",
    }) do
      assert.matches(
        expected,
        editor:lua(("return select(2, pcall(require('agent').register_tool, { %s }))"):format(fields))
      )
    end
  end)
end)
