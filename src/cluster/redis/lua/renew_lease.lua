#!lua flags=allow-oom
-- Renews this node's lease, and declares dead every node whose lease has run out.
--
-- A field of `nodes` is the lease's end in milliseconds, and then what the node says of itself.
-- An epoch is a period in which no shard has lost data, and is named by when it began. `known` is
-- the one in which this node has been writing, or 0. `run_ids` name the shards' processes.
--
-- Returns Redis's time, the epoch, each live node with what it says, and what is left to sweep.
-- No live node at all means that this node was declared dead.
local nodes, cluster, unswept = unpack(KEYS)
local me, says, known, saw_loss, run_ids = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1', ARGV[5]
local lease, node_channel, dead_channel = tonumber(ARGV[6]), ARGV[7], ARGV[8]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function grant(node, ends, text)
  redis.call('HSET', nodes, node, string.format('%d %s', ends, text))
end

local stored, last_renewal = unpack(redis.call('HMGET', cluster, 'epoch', 'beat'))
local epoch = tonumber(stored or 0)
-- If the epoch is later than the known one, another node has seen the same loss first.
local lost_data = epoch == 0 or epoch < known or (saw_loss and epoch == known)
for id in string.gmatch(run_ids, '%S+') do
  lost_data = redis.call('HSET', cluster, id, '') == 1 or lost_data
end
if lost_data then
  epoch = math.max(now, epoch + 1, known + 1)
  if stored or known > 0 then
    redis.call('SADD', unswept, string.format('epoch %d', epoch))
  end
elseif epoch == known and redis.call('HEXISTS', nodes, me) == 0 then
  return {time, epoch, {}, {}}
end
redis.call('HSET', cluster, 'epoch', string.format('%d', epoch), 'beat', string.format('%d', now))

-- After a loss of data, each node that this one remembers gets a whole lease in which to come back,
-- unless it has gone since.
local function expect(node)
  local gone = redis.call('SISMEMBER', unswept, node) + redis.call('SISMEMBER', unswept, 'tidy ' .. node)
  if gone + redis.call('HEXISTS', nodes, node) == 0 then
    grant(node, now + lease, '0')
  end
end
if epoch ~= known then
  for index = 9, #ARGV do
    expect(ARGV[index])
  end
end
if lost_data and known == 0 then
  -- A new node remembers no others, so it finds them by their channels, which outlive a FLUSHALL.
  local pattern = string.gsub(node_channel, '%p', '\\%0') .. '*'
  for _, channel in ipairs(redis.call('PUBSUB', 'SHARDCHANNELS', pattern)) do
    expect(string.sub(channel, #node_channel + 1))
  end
end
grant(me, now + lease, says)

-- If no node has renewed for a while, Redis was unreachable. That time is added to every lease.
local silence = now - tonumber(last_renewal or now)
local live, fields = {}, redis.call('HGETALL', nodes)
for index = 1, #fields, 2 do
  local node = fields[index]
  local ends, text = string.match(fields[index + 1], '(%d+) (.*)')
  ends = tonumber(ends)
  if lost_data or silence > lease / 3 then
    ends = lost_data and now + lease or math.min(ends + silence, now + lease)
    grant(node, ends, text)
  end
  if ends >= now then
    live[#live + 1] = {node, text}
  else
    redis.call('HDEL', nodes, node)
    redis.call('SADD', unswept, node)
    redis.call('SPUBLISH', dead_channel, node)
  end
end
return {time, epoch, live, redis.call('SMEMBERS', unswept)}
