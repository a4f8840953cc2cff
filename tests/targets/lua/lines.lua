-- The marked lines allocate the same whether or not they are compiled.
local sink = {}
local Record = {}
Record.__index = Record

local function fields(n)
  return {a = n, b = n, c = n, d = n, e = n} -- makes fields
end

local function list(n)
  return {n, n, n, n, n} -- makes list
end

local function twin(n)
  local made = {n, n, n, n, n, n, n} -- makes twin
  return made
end

local function text(n)
  local prefix = "a string of its very own length, numbered "
  return prefix .. (1000000 + n) -- makes text
end

function Record.new(n)
  local self = {n, n, n, n, n, n, n, n, n} -- makes new
  return setmetatable(self, Record)
end

function Record:describe(n)
  local made = string.format("%099d", n) -- makes describe
  return made
end
local record = Record.new(0)

local function step(n)
  local slot = n % 16 * 8
  sink[slot + 1] = fields(n)
  local first, second = list(n), twin(n)
  sink[slot + 2], sink[slot + 3] = first, second
  sink[slot + 4] = text(n)
  if n % 3 == 0 then
    sink[slot + 5] = Record.new(n)
  else
    sink[slot + 5] = record:describe(n)
  end
  local grown = {}
  sink[slot + 6] = grown
  grown[n + 0.5] = true -- makes key
end

io.stdout:setvbuf("line")
print("ready")
local done = 0
for line in io.lines() do
  for n = done + 1, done + tonumber(line) do step(n) end
  done = done + tonumber(line)
  print("done")
end
