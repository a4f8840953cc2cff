-- Makes a function's key, and a chunk's source, from each line that it is given.
local handlers, kept = {}, {}

function handlers.spelled()
  kept[#kept + 1] = {1, 2, 3} -- by code
end

io.stdout:setvbuf("line")
print("ready")
for secret in io.lines() do
  handlers[secret] = function()
    kept[#kept + 1] = {1, 2, 3} -- by data
  end
  local chunk = (loadstring or load)("return {password = '" .. secret .. "'}")
  for _ = 1, 20 do
    handlers[secret]()
    handlers.spelled()
    kept[#kept + 1] = chunk()
  end
  print("done")
end
