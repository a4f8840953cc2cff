-- Allocates through every kind of call. It answers each command with "done".
local native = require("lua_module")
local kept = {}
local function keep(value) kept[#kept % 100 + 1] = value end

local function leaf(n)
  local made = {n, n, n} -- leaf
  return made
end

local function in_pcall(n)
  keep(leaf(n)) -- in_pcall
end

local function in_coroutine(n)
  pcall(coroutine.yield)
  keep(leaf(n)) -- in_coroutine
end

local function in_metamethod(_, n)
  keep(leaf(n)) -- in_metamethod
end
local proxy = setmetatable({}, {__index = in_metamethod})

local function in_callback()
  keep(leaf(0)) -- in_callback
end

local function with_varargs(...)
  keep(leaf(select("#", ...))) -- with_varargs
end

local function by_tail_call(n) return leaf(n) end

local Class = {}
Class.__index = Class
function Class:method(n)
  keep(leaf(n)) -- method
end
local object = setmetatable({}, Class)

local function descend(depth)
  if depth == 0 then return #leaf(0) end
  return 1 + descend(depth - 1)
end

local commands = {}
function commands.protected(n)
  pcall(in_pcall, n) -- protected
end
function commands.resumed(n)
  local thread = coroutine.create(in_coroutine)
  repeat
    coroutine.resume(thread, n) -- resumed
  until coroutine.status(thread) == "dead"
end
function commands.indexed(n)
  local _ = proxy[n] -- indexed
end
function commands.called_back()
  native.call_back(in_callback) -- called_back
end
function commands.variadic(n)
  with_varargs(n, n, n) -- variadic
end
function commands.tail(n)
  keep(by_tail_call(n)) -- tail
end
function commands.object(n)
  object:method(n) -- object
end
function commands.generated(n)
  keep((loadstring or load)("local n = ...\n\nreturn {n, n}", "=generated")(n)) -- generated
end
function commands.native()
  native.lose(777) -- native
end
function commands.machine()
  native.run_in_new_vm("local t = {}\nfor i = 1, 50 do\n t[i] = {i}\nend")
end
local hoard = {}
function commands.hoard(n)
  hoard[n] = {n, n, n, n, n, n, n, n}
end
function commands.storm(n)
  coroutine.wrap(descend)(n % 97 == 0 and 5000 or n % 150)
  for i = 1, 200 do keep({i, "text" .. i + n}) end
  if jit and n % 50 == 0 then jit.flush() end
end

io.stdout:setvbuf("line")
print("ready")
for line in io.lines() do
  local word, count = line:match("(%S+) (%d+)")
  for n = 1, tonumber(count) do commands[word](n) end
  print("done")
end
