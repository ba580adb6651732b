-- Replaces KEYS[1] if it still starts with ARGV[1] ('' for no entry).
-- ARGV[2] is the new entry ('' for none) and ARGV[3] its life in milliseconds.
local kind = redis.call('TYPE', KEYS[1]).ok
if kind == 'zset' and redis.call('PTTL', KEYS[1]) >= 0 then return 2 end
local head = kind == 'string' and redis.call('GETRANGE', KEYS[1], 0, 18) or ''
if head ~= ARGV[1] then return head == string.sub(ARGV[2], 1, 19) and 1 or 0 end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return 1
