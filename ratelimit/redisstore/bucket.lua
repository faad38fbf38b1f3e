-- GCRA. The key holds the time at which the bucket is full again.
--
-- Each time is whole microseconds and a part of one. Both are integers below 2^53, so the
-- arithmetic is exact. Most rates need no parts, and leave them out of arguments, key and reply.
--
-- ARGV[1], ARGV[3]  the most debt at which the request is allowed; -1 only looks
-- ARGV[2], ARGV[4]  the debt that it adds
-- ARGV[5]           the parts in a microsecond
--
-- Returns the debt before the request, from which the caller works out the whole decision.

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local parts = ARGV[5]

local debt, part = 0, 0
local full = redis.call('GET', KEYS[1])
if full then
  if parts then
    full, part = string.match(full, '(%d+) (%d+)')
  end
  debt, part = full - now, part + 0
  if debt < 0 then
    debt, part = 0, 0
  end
end

local over = debt - ARGV[1]
if over < 0 or (over == 0 and part <= tonumber(ARGV[3] or 0)) then
  local newDebt = debt + ARGV[2]
  if parts then
    local newPart = part + ARGV[4]
    if newPart - parts >= 0 then
      newDebt, newPart = newDebt + 1, newPart - parts
    end
    full = string.format('%d %d', now + newDebt, newPart)
  else
    full = string.format('%d', now + newDebt)
  end
  -- Expiry runs on a coarser clock, so the key stays a second longer than it matters.
  redis.call('SET', KEYS[1], full, 'PX', string.format('%d', newDebt / 1000 + 1000))
end
return parts and {debt, part} or debt
