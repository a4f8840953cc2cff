-- Keeps a little from one function, among heavy garbage. Arguments: what to keep, and how rarely.
local kind, rarity = arg[1], tonumber(arg[2] or 200)
local kept = {}

local function keep_table(n)
  local record = {id = n, name = "kept"} -- table
  kept[#kept + 1] = record
end

local function keep_string(n)
  local text = "session number " .. n .. " is never closed" -- string
  kept[#kept + 1] = text
end

local function keep_closure(n)
  local callback = function() return n end -- closure
  kept[#kept + 1] = callback
end

-- A full cache that replaces its entries.
local cache = {}
local function keep_nothing(n)
  cache[n % 4099] = {id = n, name = "cached"}
end

-- The same line makes garbage too.
local function keep_some(n)
  local record = {id = n, name = "some"} -- some
  kept[#kept + (n % (4 * rarity) == 0 and 1 or 0)] = record
end

local ring = {}
local function make_garbage(n)
  ring[n % 64 + 1] = {id = n, name = "gone"}
  ring[n % 64 + 65] = "request number " .. n .. " has been served"
  if n % 8 == 0 then ring[129] = {n, n + 1, n + 2} end
end

-- With this much that is live, collections are far apart.
local ballast = {}
for n = 1, tonumber(arg[3] or 0) do ballast[n] = {n} end

local function serve(first, last)
  for n = first, last do
    make_garbage(n)
    if n % rarity == 0 then
      if kind == "table" then keep_table(n)
      elseif kind == "string" then keep_string(n)
      elseif kind == "closure" then keep_closure(n)
      elseif kind == "some" then keep_some(n)
      else keep_nothing(n) end
    end
  end
end

serve(1, 4099 * (kind == "nothing" and rarity or 1))
io.stdout:setvbuf("line")
print("ready")
for round = 1000, math.huge do serve(round * 10000, round * 10000 + 9999) end
