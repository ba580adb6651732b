-- Appends messages from node ARGV[3] to the stream KEYS[1], keeping about ARGV[1] of them and ARGV[2]
-- bytes, and notes the last id in KEYS[2]. Each three of ARGV[5..] are the fields c1, c2 and feed of one.
-- Without messages it only starts a missing stream. KEYS[3] lasts until no write is in doubt, which
-- for these is ARGV[4] ms, and has the longest such time.
-- Returns the last id, the time, and that key's life and value.
local function bytes_until(entry)
  return entry and entry[2][9] == 'bytes' and tonumber(entry[2][10]) or 0
end
-- A full Redis lets a script add data once it has removed some, so removal comes first.
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then redis.call('DEL', KEYS[1]) end
redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', ARGV[1])
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local id, total, room, has_long = last and last[1] or '0-0', bytes_until(last), tonumber(ARGV[2]), false
if not last and not ARGV[5] then ARGV[5], ARGV[6], ARGV[7] = '', '', '' end
for i = 5, #ARGV, 3 do
  local size = #ARGV[i] + #ARGV[i + 1]
  total, has_long = total + size, has_long or size * ARGV[1] > room
  local fields = {'after', id, 'from', ARGV[3], 'c1', ARGV[i], 'c2', ARGV[i + 1], 'bytes', total}
  if ARGV[i + 2] ~= '' then fields[11], fields[12] = 'feed', ARGV[i + 2] end
  id = redis.call('XADD', KEYS[1], '*', unpack(fields))
end
while has_long and total > room do
  local oldest = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 2)
  local since = total - bytes_until(oldest[1])
  if not oldest[2] or since >= 0 and since < room then break end
  redis.call('XTRIM', KEYS[1], 'MINID', oldest[2][1])
end
if redis.pcall('GET', KEYS[2]) ~= id then redis.call('SET', KEYS[2], id) end
local hold, left = tonumber(ARGV[4]), math.max(redis.call('PTTL', KEYS[3]), 0)
local longest = math.max(tonumber(redis.pcall('GET', KEYS[3])) or 0, hold)
if hold > left then redis.call('SET', KEYS[3], longest, 'PX', hold) end
local time = redis.call('TIME')
return {id, time[1] * 1000 + math.floor(time[2] / 1000), math.max(left, hold), longest}
