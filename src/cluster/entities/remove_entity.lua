#!lua flags=allow-oom
-- Removes an entity's record and returns 1, if it is this node's in this epoch. With `or_older` it
-- also removes one of an earlier epoch, which is what a Redis that has gone back would hold.
local node, epoch, or_older = unpack(ARGV)
local stored = redis.call('HMGET', KEYS[1], 'node', 'epoch')
if stored[1] == node and stored[2] == epoch
  or or_older == '1' and tonumber(stored[2] or epoch) < tonumber(epoch) then
  return redis.call('DEL', KEYS[1])
end
return 0
