-- Highlights fenced code: with tree-sitter if the language has a parser, else with Vim's syntax file. A fence is cut
-- into chunks that are parsed apart, so that a huge one costs no more than a small one.
local structure = require("agent.document.structure")

local M = {}

---@alias agent.CodeChunk fun(line: integer): agent.Mark[] the marks of each of its lines, counted from 1
---@alias agent.Highlighter fun(lines: string[], on_news: fun()): agent.CodeChunk

local CHUNK_ROWS, GENERATION_CHUNKS = 120, 40
---A longer line is left plain.
local MAX_BYTES = 500
local ALIASES = { shell = "sh", console = "sh", ["c++"] = "cpp", ["c#"] = "cs", golang = "go", h = "c", patch = "diff" }
local DIFF_GROUPS = { ["+"] = "AgentAdded", ["-"] = "AgentRemoved", ["@"] = "AgentMarker", ["\\"] = "AgentMarker" }

---The chunks that were drawn lately, by language and text, in two generations.
---@type table<string, agent.CodeChunk>, table<string, agent.CodeChunk>
local recent, older = {}, {}
---@type table<string, agent.Highlighter|false>
local highlighters = { [""] = false, text = false, txt = false }

---@param query vim.treesitter.Query
---@return agent.Highlighter
local function tree_sitter(language, query)
  return function(lines)
    local text, rows = table.concat(lines, "\n") .. "\n", {}
    local root =
      vim.treesitter.get_string_parser(text, language, { injections = { [language] = "" } }):parse()[1]:root()
    return function(line)
      if not rows[line] then
        rows[line] = {}
        for id, node in query:iter_captures(root, text, line - 1, line) do
          local name, top, start, bottom, stop = query.captures[id], node:range()
          if top < line and bottom >= line - 1 and not name:find("^_") and not name:find("spell$") then
            start, stop = top == line - 1 and start or 0, bottom == line - 1 and stop or #lines[line]
            table.insert(rows[line], { start, stop, ("@%s.%s"):format(name, language) })
          end
        end
      end
      return rows[line]
    end
  end
end

---@return agent.Highlighter?
local function find_tree_sitter(filetype)
  local language = vim.treesitter.language.get_lang(filetype) or filetype
  local ok, query = pcall(function()
    return vim.treesitter.language.add(language) and vim.treesitter.query.get(language, "highlights")
  end)
  return ok and query and tree_sitter(language, query) or nil
end

---@param name string a language, a filetype or a file's extension
---@return agent.Highlighter|false
local function find_highlighter(name)
  local syntax = require("agent.view.syntax")
  local found = find_tree_sitter(name) or syntax.find(name)
  if found then
    return found
  end
  local ok, filetype = pcall(vim.filetype.match, { filename = "code." .. name, contents = { "" } })
  return ok and filetype and (find_tree_sitter(filetype) or syntax.find(filetype)) or false
end

---@param buf integer
---@param row integer a row of the fence's content
---@param fence agent.Fence
---@param chunks table<integer, agent.CodeChunk> by first row; the caller's cache, valid while the buffer is unchanged
---@param on_news fun() called when marks that were not ready are
---@return agent.Mark[]
function M.marks(buf, row, fence, chunks, on_news)
  local name = ALIASES[fence.language:lower()] or fence.language:lower()
  if name == "diff" then
    local text = structure.line(buf, row)
    local names_file = row <= fence.first + 2 and (vim.startswith(text, "--- ") or vim.startswith(text, "+++ "))
    return { { 0, #text, names_file and "AgentMarker" or DIFF_GROUPS[text:sub(1, 1)] } }
  elseif highlighters[name] == nil then
    highlighters[name] = false
    vim.schedule(function() -- compiling a query takes longer than all the rest of opening a session
      highlighters[name] = find_highlighter(name)
      on_news()
    end)
  end
  local highlighter, content = highlighters[name], structure.content(fence)
  if not highlighter then
    return {}
  end
  local first = row - (row - content.first) % CHUNK_ROWS
  if not chunks[first] then
    local lines = vim.tbl_map(function(text)
      return #text > MAX_BYTES and "" or text
    end, vim.api.nvim_buf_get_lines(buf, first, math.min(first + CHUNK_ROWS, content.last + 1), false))
    local key = name .. "\n" .. table.concat(lines, "\n")
    chunks[first] = recent[key] or older[key] or highlighter(lines, on_news)
    if vim.tbl_count(recent) == GENERATION_CHUNKS then
      recent, older = {}, recent
    end
    recent[key] = chunks[first]
  end
  return chunks[first](row - first + 1)
end

return M
