-- A fixed window. The key holds the window's end, in microseconds, and the units spent in it.
--
-- ARGV[1]  the most units already spent at which the request is allowed; -1 only looks
-- ARGV[2]  its cost
-- ARGV[3]  the window's length
--
-- Returns the units spent before the request, and the time left in the window.

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local spent, left = 0, ARGV[3] - math.fmod(now, tonumber(ARGV[3]))
local state = redis.call('GET', KEYS[1])
if state then
  local ends, count = string.match(state, '(%d+) (%d+)')
  if ends - now > 0 then -- even if the clock has gone back to an earlier window
    spent, left = tonumber(count), ends - now
  end
end

if spent <= tonumber(ARGV[1]) then
  -- Expiry runs on a coarser clock, so the key stays a second longer than it matters.
  redis.call('SET', KEYS[1], string.format('%d %d', now + left, spent + ARGV[2]),
    'PX', string.format('%d', left / 1000 + 1000))
end
return {spent, left}
