-- Empties KEYS[1], and has ARGV[1] hold it empty for ARGV[2] milliseconds (0 lets go).
-- A full Redis lets a script add data once it has removed some, so removal comes first.
if redis.call('TYPE', KEYS[1]).ok ~= 'zset' or redis.call('PTTL', KEYS[1]) < 0 then
  redis.call('DEL', KEYS[1])
  if ARGV[2] == '0' then return end
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZREM', KEYS[1], ARGV[1])
if ARGV[2] ~= '0' then redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1]) end
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
if last then redis.call('PEXPIREAT', KEYS[1], last) end
