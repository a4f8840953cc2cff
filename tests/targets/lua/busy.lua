-- Works flat out in coroutines, deep in recursion, and keeps one small table for every 120 strings.
-- With "mixed", the line that keeps them makes garbage too. With "nothing", it keeps none.
local kind = arg[1]
local kept, recent = {}, {}

local function remember(n)
  kept[#kept + 1] = {id = n}
end

local function remember_some(n)
  local entry = {id = n}
  if kind == "mixed" and n % 120 == 0 then kept[#kept + 1] = entry else recent[17] = entry end
end

local function descend(depth, n)
  if depth > 0 then return descend(depth - 1, n) + 1 end
  for each = n, n + 119 do
    recent[each % 16 + 1] = "request " .. each .. " was served"
    if kind ~= "plain" and each % 10 == 0 then remember_some(each) end
  end
  if kind == "plain" then remember(n) end
  return 0
end

io.stdout:setvbuf("line")
print("ready")
for round = 0, math.huge do
  local worker = coroutine.wrap(function()
    for turn = 0, 9 do
      descend(round % 7 * 25, (round * 10 + turn) * 120)
      coroutine.yield()
    end
  end)
  for _ = 0, 9 do worker() end
end
