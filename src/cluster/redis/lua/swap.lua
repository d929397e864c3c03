#!lua flags=allow-oom
-- Replaces a value if it is still the expected one, or else returns it. An empty string stands for
-- no value. Any further arguments are options of SET, such as an expiry.
local expected, new = ARGV[1], ARGV[2]
local current = redis.call('GET', KEYS[1]) or ''
if current ~= expected then
  return current
end
if new == '' then
  redis.call('DEL', KEYS[1])
elseif new ~= current then
  redis.call('SET', KEYS[1], unpack(ARGV, 2))
end
return false
