#!lua flags=allow-oom
-- Stores bans and lifts, as triples: a name, the ban's end or nothing for a lift, and the time of
-- the change. `changes` holds those times for the latest `kept` names, and the later change wins.
-- A new change always does. One at time 0 is older than all of them, and shortens no ban.
-- No name may come twice, except at time 0. Returns the time that the last new change got, or 0.
local bans, changes = KEYS[1], KEYS[2]
local is_new, kept = ARGV[1] == '1', tonumber(ARGV[2])

-- A million old ones may be written back while calls wait, so a batch shares its commands.
local names, old, newest = {}, {}, 0
for index = 3, #ARGV, 3 do
  names[index / 3] = ARGV[index]
end
local times = #names > 0 and redis.call('ZMSCORE', changes, unpack(names))

for number, name in ipairs(names) do
  local ends, at = ARGV[3 * number + 1], tonumber(ARGV[3 * number + 2])
  local last = tonumber(times[number] or 0)
  if is_new then
    at = math.max(at, last + 1)
    newest = at
  end
  if at == 0 and last == 0 then
    old[#old + 1] = ends
    old[#old + 1] = name
  elseif at > last then
    redis.call('ZADD', changes, string.format('%d', at), name)
    if ends == '' then
      redis.call('ZREM', bans, name)
    else
      redis.call('ZADD', bans, ends, name)
    end
  end
end
if #old > 0 then
  redis.call('ZADD', bans, 'GT', unpack(old))
end
redis.call('ZREMRANGEBYRANK', changes, 0, -kept - 1)
return newest
