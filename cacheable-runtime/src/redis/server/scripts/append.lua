-- Appends messages from node ARGV[2] to the stream KEYS[1], keeping about ARGV[1], and notes the last
-- id in KEYS[2]. Each three of ARGV[3..] are the fields c1, c2 and feed of one. Without messages it only
-- starts a missing stream. Returns the last id and the time.
-- A full Redis lets a script add data once it has removed some, so removal comes first.
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then redis.call('DEL', KEYS[1]) end
redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', ARGV[1])
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local id = last and last[1] or '0-0'
if not last and not ARGV[3] then ARGV[3], ARGV[4], ARGV[5] = '', '', '' end
for i = 3, #ARGV, 3 do
  local fields = {'after', id, 'from', ARGV[2], 'c1', ARGV[i], 'c2', ARGV[i + 1]}
  if ARGV[i + 2] ~= '' then fields[9], fields[10] = 'feed', ARGV[i + 2] end
  id = redis.call('XADD', KEYS[1], '*', unpack(fields))
end
if redis.pcall('GET', KEYS[2]) ~= id then redis.call('SET', KEYS[2], id) end
local time = redis.call('TIME')
return {id, time[1] * 1000 + math.floor(time[2] / 1000)}
