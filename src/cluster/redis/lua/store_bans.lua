#!lua flags=allow-oom
-- Stores bans and lifts, as triples: a name, the ban's end or nothing for a lift, and the time of
-- the change. `changes` holds those times for the latest `kept` names, and the later change wins.
-- A new change always does. One at time 0 is older than all of them, and shortens no ban.
local bans, changes = KEYS[1], KEYS[2]
local is_new, kept = ARGV[1] == '1', tonumber(ARGV[2])

for index = 3, #ARGV, 3 do
  local name, ends, at = ARGV[index], ARGV[index + 1], tonumber(ARGV[index + 2])
  local last = tonumber(redis.call('ZSCORE', changes, name) or 0)
  if is_new then
    at = math.max(at, last + 1)
  end
  if at == 0 and last == 0 then
    redis.call('ZADD', bans, 'GT', ends, name)
  elseif at > last then
    redis.call('ZADD', changes, string.format('%d', at), name)
    if ends == '' then
      redis.call('ZREM', bans, name)
    else
      redis.call('ZADD', bans, ends, name)
    end
  end
end
redis.call('ZREMRANGEBYRANK', changes, 0, -kept - 1)
return false
