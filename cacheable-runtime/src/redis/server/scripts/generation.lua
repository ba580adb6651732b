-- Returns the generation in KEYS[1], starting one if need be; nil while the key is held.
-- The time makes it new even if this command is sent twice.
local kind = redis.call('TYPE', KEYS[1]).ok
if kind == 'zset' and redis.call('PTTL', KEYS[1]) >= 0 then return false end
if kind ~= 'string' then
  redis.call('SET', KEYS[1], ARGV[1] .. '-' .. table.concat(redis.call('TIME'), '-'))
end
return redis.call('GET', KEYS[1])
