#!lua flags=allow-oom
-- Stores an entity's record and returns 1. Returns -1 if a later epoch has the entity. If Redis has
-- lost this epoch, it returns 0 unless asked to write it back: a save that was long on its way must
-- not bring back an entity that has ended elsewhere.
local node, epoch, save, snapshot, writes_back = unpack(ARGV)
local stored = redis.call('HMGET', KEYS[1], 'epoch', 'save')
if tonumber(stored[1] or 0) > tonumber(epoch) then
  return -1
elseif stored[1] ~= epoch and writes_back ~= '1' then
  return 0
elseif stored[1] ~= epoch or tonumber(stored[2]) < tonumber(save) then
  redis.call('HSET', KEYS[1], 'node', node, 'epoch', epoch, 'save', save, 'snapshot', snapshot)
end
return 1
