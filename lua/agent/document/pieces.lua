-- A session's text in pieces, each of which is kept until an edit touches it. Taking every line out of the buffer
-- again would be most of what a long session's send or save costs.
local index = require("agent.document.index")

local M = {}

local PIECE_ROWS = 1000

--- They cover the rows from the first on.
---@type table<agent.Index, { rows: integer, text?: string }[]>
local kept = setmetatable({}, { __mode = "k" })

---@param pieces { rows: integer, text?: string }[]
---@param change agent.Change
local function forget(pieces, change)
  local stop = 0
  for i, piece in ipairs(pieces) do
    stop = stop + piece.rows
    if change.first < stop then
      piece.rows, piece.text = piece.rows + change.stop - change.old_stop, nil
      local stays = change.old_stop <= stop and piece.rows > 0 and piece.rows <= 2 * PIECE_ROWS
      for later = stays and #pieces + 1 or i, #pieces do
        pieces[later] = nil
      end
      return
    end
  end
end

--- The text of most of the rows above `limit`, each with its newline.
---@param buf integer
---@param limit integer
---@return string[] texts, integer row The first that they lack
function M.above(buf, limit)
  local owner, texts, row = index.of(buf), {}, 0
  local pieces = kept[owner] or {}
  if not kept[owner] then
    kept[owner] = pieces
    index.watch(buf, function(_, change)
      forget(pieces, change)
    end)
  end
  while true do
    local piece = pieces[#texts + 1] or { rows = PIECE_ROWS }
    if row + piece.rows > limit then
      return texts, row
    end
    piece.text = piece.text or table.concat(vim.api.nvim_buf_get_lines(buf, row, row + piece.rows, true), "\n") .. "\n"
    pieces[#texts + 1], texts[#texts + 1], row = piece, piece.text, row + piece.rows
  end
end

return M
