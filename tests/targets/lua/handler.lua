-- For nginx. It remembers one request in twenty, for ever.
local sessions, served = {}, 0

local function remember(request)
  sessions[#sessions + 1] = {uri = request.uri, number = served}
end

local function describe(request)
  local parts = {}
  for index = 1, 20 do parts[index] = {text = request.uri .. served .. "/" .. index} end
  return parts[20].text
end

return function()
  served = served + 1
  local request = {uri = ngx.var.uri}
  if served % 20 == 0 then remember(request) end
  ngx.say(describe(request))
end
