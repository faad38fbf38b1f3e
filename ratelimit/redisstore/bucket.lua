-- GCRA. The key holds the time at which the bucket is full again.
--
-- Each time is whole microseconds and a part of one, out of ARGV[5]. Both are integers below 2^53,
-- so the arithmetic is exact.
--
-- ARGV[1], ARGV[2]  the most debt at which the request is allowed; -1 only looks
-- ARGV[3], ARGV[4]  the debt that it adds
--
-- Returns the debt before the request, from which the caller works out the whole decision.

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local debt, part = 0, 0
local state = redis.call('GET', KEYS[1])
if state then
  local full, fullPart = string.match(state, '^(%d+) (%d+)$')
  if full and full - now >= 0 then
    debt, part = full - now, tonumber(fullPart)
  end
end

local room = tonumber(ARGV[1])
if debt < room or (debt == room and part <= tonumber(ARGV[2])) then
  local newDebt, newPart, parts = debt + ARGV[3], part + ARGV[4], tonumber(ARGV[5])
  if newPart >= parts then
    newDebt, newPart = newDebt + 1, newPart - parts
  end
  -- Expiry runs on a coarser clock, so the key stays a second longer than it matters.
  redis.call('SET', KEYS[1], string.format('%d %d', now + newDebt, newPart),
    'PX', string.format('%d', newDebt / 1000 + 1000))
end
return {debt, part}
