-- Appends ARGV[3..] to the stream KEYS[1] as messages from node ARGV[2], keeping about ARGV[1].
-- Without messages it only starts a missing stream. Returns the last id and the time.
-- A full Redis lets a script add data once it has removed some, so removal comes first.
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then redis.call('DEL', KEYS[1]) end
redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', ARGV[1])
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local id = last and last[1] or '0-0'
if not last and not ARGV[3] then ARGV[3] = '' end
for i = 3, #ARGV do
  id = redis.call('XADD', KEYS[1], '*', 'after', id, 'from', ARGV[2], 'c1', ARGV[i])
end
local time = redis.call('TIME')
return {id, time[1] * 1000 + math.floor(time[2] / 1000)}
