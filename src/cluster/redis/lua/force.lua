#!lua flags=allow-oom
-- Runs a command of so many words, and any second one, in one step and even if Redis is full.
local second = tonumber(ARGV[1]) + 2
local answer = redis.call(unpack(ARGV, 2, second - 1))
if ARGV[second] then
  redis.call(unpack(ARGV, second))
end
return answer
