#!lua flags=allow-oom
-- Makes a node the owner of an entity and returns 1, unless the record has changed since that node
-- read it. Epoch 0 stands for no record. Repeating it is harmless.
local node, epoch, seen_epoch, seen_save = unpack(ARGV)
local stored = redis.call('HMGET', KEYS[1], 'node', 'epoch', 'save')
if stored[1] == node and stored[2] == epoch then
  return 1
end
if (stored[2] or '0') ~= seen_epoch or (stored[3] or '0') ~= seen_save then
  return 0
end
redis.call('HSET', KEYS[1], 'node', node, 'epoch', epoch, 'save', '0')
return 1
