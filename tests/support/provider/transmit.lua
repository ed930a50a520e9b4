-- Sends request.events: tables are framed as the format's events, strings go out as they are, marks take effect.

local marks = require("support.provider.marks")
local seeded = require("support.seeded")

-- Mostly a few bytes, so that characters and line ends are split; sometimes more, so that events share a chunk.
local function splitter(seed)
  local dice = { state = seed % 2147483646 + 1 }
  return function(bytes)
    local chunks, at = {}, 1
    while at <= #bytes do
      local size = seeded.random(dice, seeded.random(dice, 16) == 1 and 300 or 6)
      chunks[#chunks + 1] = bytes:sub(at, at + size - 1)
      at = at + size
    end
    return chunks
  end
end

return function(request, response, format, options)
  local split = options.split and splitter(options.split)

  local function write(frames)
    if options.rewrite then
      frames = { (options.rewrite(table.concat(frames))) }
    end
    response:write(split and split(table.concat(frames)) or frames)
  end

  local function send_from(first)
    local frames = {}
    for index = first, #request.events do
      local event = request.events[index]
      if type(event) == "string" or not event.mark then
        frames[#frames + 1] = type(event) == "string" and event or format.frame(event)
      elseif event.mark == "failure" then
        frames[#frames + 1] = format.frame(format.error_event(event.status, event.message))
        break
      else
        write(frames)
        return marks.pass(event, request, response, function()
          send_from(index + 1)
        end)
      end
    end
    write(frames)
    response:finish()
  end

  send_from(1)
end
