-- Completion of `@path`, `/template`, and the frontmatter's keys and values. One source serves 'omnifunc', blink.cmp
-- and nvim-cmp.
local backend = require("agent.backend")
local remote = require("agent.session.remote")
local sessions = require("agent.session")
local structure = require("agent.document.structure")

local M = {}

---@class agent.Candidate
---@field word string
---@field kind "File"|"Folder"|"Property"|"Value"|"Snippet" as the language server protocol names it
---@field detail? string

---@alias agent.Lister fun(done: fun(candidates: agent.Candidate[]))

local MAX_FILES = 2000

---@type agent.Candidate[]
local MENTIONS = {
  { word = "buffer", kind = "Value", detail = "the file that you are in" },
  { word = "buffers", kind = "Value", detail = "every open file" },
  { word = "diagnostics", kind = "Value", detail = "the errors and warnings" },
  { word = "quickfix", kind = "Value", detail = "the quickfix list" },
  { word = "diff", kind = "Value", detail = "the uncommitted changes" },
  { word = "terminal", kind = "Value", detail = "the end of the terminal" },
}

---@type agent.Candidate[]
local KEYS = {
  { word = "title: ", kind = "Property", detail = "shown in pickers and the winbar" },
  { word = "model: ", kind = "Property", detail = "provider/model" },
  { word = "effort: ", kind = "Property", detail = "how hard the model thinks" },
  { word = "tools: ", kind = "Property", detail = "the tools to offer" },
  { word = "verify: ", kind = "Property", detail = "the check that a turn must pass" },
  { word = "approval: ", kind = "Property", detail = "narrows the approval mode" },
}

---@return agent.Lister
local function values(words)
  return function(done)
    done(vim.tbl_map(function(word)
      return { word = word, kind = "Value" }
    end, words))
  end
end

---@param convert fun(item: table): agent.Candidate
---@return agent.Lister
local function from_backend(method, convert)
  return function(done)
    backend.request(method, { cwd = sessions.directory() }, function(_, items)
      done(vim.tbl_map(convert, items or {}))
    end)
  end
end

local templates = from_backend("templates/list", function(template)
  local detail = vim.trim((template.hint or "") .. " " .. (template.description or ""))
  return { word = template.name, kind = "Snippet", detail = detail }
end)

local resources = from_backend("resources/list", function(resource)
  return { word = resource.server .. ":" .. resource.uri, kind = "File", detail = resource.name }
end)

---Asks about an empty document, as this one's own `tools` would narrow the answer.
---@type agent.Lister
local function tools(done)
  local session = sessions.get(0)
  if not session then
    return done({})
  end
  remote.request(session, "session/tools", { text = "" }, function(_, names)
    values(names or {})(done)
  end)
end

---@type table<string, agent.Lister>
local VALUES = {
  model = from_backend("models/list", function(model)
    local facts = { model.context and ("%dk"):format(model.context / 1000) }
    facts[#facts + 1] = model.input and model.output and ("$%g/$%g"):format(model.input, model.output)
    return { word = model.name, kind = "Value", detail = table.concat(facts, " ") }
  end),
  effort = values({ "off", "low", "medium", "high", "max" }),
  approval = values({ "read-only", "ask" }),
  tools = tools,
}

---@type agent.Lister
local function keys(done)
  done(KEYS)
end

---@param folder string as typed
---@param hidden boolean
---@return agent.Lister
local function files(folder, hidden)
  return function(done)
    local path, candidates = vim.fs.normalize(folder, { expand_env = false }), {}
    path = path:sub(1, 1) == "/" and path or vim.fs.joinpath(sessions.directory(), path)
    vim.list_extend(candidates, folder == "" and MENTIONS or {})
    for name, type in vim.fs.dir(path) do
      if #candidates == MAX_FILES then
        break
      elseif hidden or name:sub(1, 1) ~= "." then
        local is_folder = type == "directory" or type == "link" and vim.fn.isdirectory(path .. "/" .. name) == 1
        candidates[#candidates + 1] = is_folder and { word = name .. "/", kind = "Folder" }
          or { word = name, kind = "File" }
      end
    end
    done(candidates)
  end
end

---What can be completed at the cursor.
---@return integer? start the byte at which a candidate goes, from 0
---@return agent.Lister? list
local function context()
  local row, column = vim.fn.line(".") - 1, vim.fn.col(".") - 1
  local before, frontmatter = vim.api.nvim_get_current_line():sub(1, column), structure.frontmatter(0)
  if frontmatter and row > 0 and row < frontmatter.last then
    local lister = VALUES[before:match("^(%w+):%s")]
    if before:find("^%w*$") then
      return 0, keys
    end
    return lister and column - #before:reverse():match("^[^%s,%[\"']*"), lister
  elseif before:find("^/[%w_:.-]*$") then
    return 1, templates
  end
  local word = before:sub(-4096):reverse():match("^%S*"):reverse()
  local folder, name = (" " .. word):match(".*[^%w/\\]@(.-)([^/]*)$")
  if folder and (folder .. name):find("^[%w_-]+:") then
    return column - #folder - #name, resources
  elseif folder and before ~= "# " .. word then
    return column - #name, files(folder, name:sub(1, 1) == ".")
  end
end

---@param start integer
---@return string text from that byte to the cursor
local function typed_since(start)
  return vim.api.nvim_get_current_line():sub(start + 1, vim.fn.col(".") - 1)
end

---@param candidates agent.Candidate[]
---@return agent.Candidate[]
local function matching(candidates, typed)
  return typed == "" and candidates or vim.fn.matchfuzzy(candidates, typed, { key = "word" })
end

---@return table[] items as in |complete-items|
local function menu_items(candidates, typed)
  return vim.tbl_map(function(candidate)
    return { word = candidate.word, menu = candidate.detail }
  end, matching(candidates, typed))
end

---@type agent.Candidate[]?
local ready

---See |complete-functions|. It cannot wait for the backend: buffers are locked meanwhile, and a reply may be streaming
---in. So an answer that comes later opens the menu itself.
---@param find_start 0|1
---@param base string
---@return integer|table[]
function M.omnifunc(find_start, base)
  if find_start == 0 then
    return menu_items(ready or {}, base)
  end
  local start, list = context()
  local buf, returned = vim.api.nvim_get_current_buf(), false
  ready = nil
  if start and list then
    list(function(candidates)
      if not returned then
        ready = candidates
      elseif vim.api.nvim_get_current_buf() == buf and vim.fn.mode() == "i" and context() == start then
        vim.fn.complete(start + 1, menu_items(candidates, typed_since(start)))
      end
    end)
  end
  returned = true
  return ready and start or -3
end

---The characters after which a plugin should open its menu unasked. A space is one only before a frontmatter value.
---@return string[]
function M.triggers()
  local frontmatter = structure.frontmatter(0)
  return { "@", "/", frontmatter and vim.fn.line(".") <= frontmatter.last and " " or nil }
end

---The candidates at the cursor in the language server protocol's form, which both plugins take.
---@param done fun(items: lsp.CompletionItem[])
function M.lsp_items(done)
  local start, list = context()
  if not start or not list then
    return done({})
  end
  local row, column, typed = vim.fn.line(".") - 1, vim.fn.col(".") - 1, typed_since(start)
  list(function(candidates)
    done(vim.tbl_map(function(candidate)
      local range = { start = { line = row, character = start }, ["end"] = { line = row, character = column } }
      return {
        label = vim.trim(candidate.word),
        kind = vim.lsp.protocol.CompletionItemKind[candidate.kind],
        labelDetails = { description = candidate.detail },
        textEdit = { newText = candidate.word, range = range },
      }
    end, matching(candidates, typed)))
  end)
end

return M
