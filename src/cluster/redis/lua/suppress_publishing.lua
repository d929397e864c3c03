#!lua flags=allow-oom
-- If no node follows a group, stores a mark beside the owner's pin and returns 1. A node that
-- subscribes later finds the mark when it loads the pins, and asks the owner's node to publish
-- again.
local pins = KEYS[1]
local owner, mark, channel = unpack(ARGV)

if redis.call('PUBSUB', 'SHARDNUMSUB', channel)[2] > 0 or redis.call('HEXISTS', pins, owner) == 0 then
  return 0
end
redis.call('HSET', pins, owner .. '?', mark)
return 1
