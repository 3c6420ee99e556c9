-- One share of a batch. After the fence's two arguments come the keys that one command may take, whether room is
-- needed, the clock and the time; a count, and so many names and values to save in the state; and then the sections
-- of Operations.arguments.
local width, clock, now, saved_end = tonumber(ARGV[3]), ARGV[5], ARGV[6], 7 + ARGV[7]
if ARGV[4] == '1' and failed(redis.pcall('HSET', state, 'revision', ARGV[1]), 'OOM') then
  return redis.error_reply(NO_ROOM)
end
if saved_end > 7 and ARGV[8] == 'ahead' then
  ARGV[9] = redis.sha1hex(redis.call('HGET', state, 'checkpoint') or '') .. ARGV[9]
end
-- A share that only invalidates needs none of the functions below. Collecting them would stall one script in twenty.
if ARGV[saved_end + 1] == 'invalidate' and saved_end + 4 + ARGV[saved_end + 4] == #ARGV then
  on_keys('UNLINK', saved_end + 5, #ARGV, width)
  save(unpack(ARGV, 8, saved_end))
  return {}
end
redis.call('HDEL', state, '') -- From here on a full server refuses nothing.
local reconciling, has_letters = redis.call('EXISTS', suspects) == 1, redis.call('EXISTS', letters) == 1
local refused = {}

-- Entries that were written are no longer suspects, nor dead letters.
local function clear(first, last, stride)
  if not (reconciling or has_letters) then return end
  for from = first, last, 4000 * stride do
    local entries = {}
    for at = from, math.min(from + 4000 * stride - 1, last), stride do entries[#entries + 1] = ARGV[at] end
    if reconciling then redis.call('SREM', suspects, unpack(entries)) end
    if has_letters then redis.call('HDEL', letters, unpack(entries)) end
  end
end

-- Deletes a key that a running reconcile has found and no write has replaced, whatever its type.
local function make_way(key)
  if reconciling and redis.call('SREM', suspects, key) == 1 then
    redis.call('UNLINK', key)
    redis.call('HDEL', letters, key)
  end
end

local function try(rule, command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if failed(reply, 'WRONGTYPE') then refused[key] = rule return false end
  if failed(reply, '') then redis.call(command, key, ...) end -- Raises it.
  return true
end

-- As ZADD GT, which Redis 6.0 lacks.
local function is_higher(key, score, member)
  local held = redis.pcall('ZSCORE', key, member)
  if failed(held, 'WRONGTYPE') then return true end
  if failed(held, '') then redis.call('ZSCORE', key, member) end -- Raises it.
  return not held or tonumber(score) > tonumber(held)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local steps = {}

function steps.store(first, last)
  on_keys('MSET', first, last, 2 * width)
  clear(first, last, 2)
end

function steps.delete(first, last)
  on_keys('UNLINK', first, last, width)
  clear(first, last, 1)
end

function steps.invalidate(first, last) on_keys('UNLINK', first, last, width) end

function steps.remove(first, last)
  for at = first, last do remove(ARGV[at]) end
  clear(first, last, 1)
end

function steps.letters(first, last) in_slices(first, last, 'HSET', letters) end

function steps.string(first, last) -- key, document, milliseconds
  for at = first, last, 3 do redis.call('SET', ARGV[at], ARGV[at + 1], 'PX', ARGV[at + 2]) end
  clear(first, last, 3)
end

local function set_fields(key, listed)
  local fields, null = cjson.decode(listed), cjson.null
  local count = #fields
  if listed:find(',null', 1, true) then
    count = 0
    for at = 1, #fields, 2 do
      if fields[at + 1] ~= null then
        fields[count + 1], fields[count + 2], count = fields[at], fields[at + 1], count + 2
      end
    end
  end
  for from = 1, count, 4000 do redis.call('HSET', key, unpack(fields, from, math.min(from + 3999, count))) end
end

function steps.hash(first, last, rule) -- key, JSON list of names and texts, milliseconds
  for at = first, last, 3 do
    local key = ARGV[at]
    make_way(key)
    local kind = redis.call('TYPE', key).ok
    if kind == 'hash' then redis.call('UNLINK', key) end
    if kind == 'hash' or kind == 'none' then
      set_fields(key, ARGV[at + 1])
      if ARGV[at + 2] ~= '0' then redis.call('PEXPIRE', key, ARGV[at + 2]) end
      if has_letters then redis.call('HDEL', letters, key) end
    else
      refused[key] = rule
    end
  end
end

local function members(add) -- address, score
  return function(first, last, rule)
    for at = first, last, 2 do
      local _, key, member = member_at(ARGV[at])
      make_way(key)
      add(rule, key, member, at)
    end
    clear(first, last, 2)
  end
end

steps.set = members(function(rule, key, member) try(rule, 'SADD', key, member) end)
steps.zset = members(function(rule, key, member, at) try(rule, 'ZADD', key, ARGV[at + 1], member) end)
steps.highest = members(function(rule, key, member, at)
  local is_old = redis.call('SISMEMBER', suspects, ARGV[at]) == 1
  if is_old or is_higher(key, ARGV[at + 1], member) then try(rule, 'ZADD', key, ARGV[at + 1], member) end
end)

function steps.bump(first, last, rule)
  -- A counter that was evicted starts again from the time, which is above all that it had.
  local floor = microseconds()
  for at = first, last do
    local reply = redis.pcall('INCR', ARGV[at])
    if failed(reply, 'WRONGTYPE') then
      refused[ARGV[at]] = rule
    else
      if failed(reply, '') or reply < floor then redis.call('SET', ARGV[at], string.format('%.0f', floor)) end
      if has_letters then redis.call('HDEL', letters, ARGV[at]) end
    end
  end
end

function steps.again(first, last, _, milliseconds)
  on_keys('UNLINK', first, last, width)
  local due = string.format('%.0f', microseconds() / 1000 + milliseconds)
  local waiting = state .. ':again'
  for at = first, last do
    if is_higher(waiting, due, ARGV[at]) then redis.call('ZADD', waiting, due, ARGV[at]) end
  end
end

local filed = {}
local function save_letter(key, rule, reason)
  filed[#filed + 1] = string.format(
    '{"format":1,"rule":%s,"table":null,"key":[],"target":"","entry":%s,"reason":"%s","clock":%s,"at":%s}',
    cjson.encode(rule), cjson.encode(key), reason, clock, now)
  redis.call('HSET', letters, key, filed[#filed])
end

-- Redis doesn't roll a failed script back, and a retry would add its entries again. So this step adds none: it only
-- meets each error that the stream could raise. The entries go in last, and after the first one nothing may raise.
local streams, has_added = {}, false

function steps.stream(first, last, rule, maxlen) -- key, op, table, gtid, ts, before, after
  local key = ARGV[first]
  -- The trim tests the key's type, its slot and the ACL.
  if not try(rule, 'XTRIM', key, 'MAXLEN', maxlen) then return redis.call('HSET', state, 'gap ' .. key, 1) end
  -- Since Redis 7, an ACL can allow a command for only some of the user's keys.
  if redis.acl_check_cmd and not redis.acl_check_cmd('XADD', key, '*', 'op', '') then
    redis.call('XADD', key, '*', 'op', '') -- Raises the refusal.
  end
  local is_gone = redis.call('HEXISTS', state, 'made ' .. key) == 1 and redis.call('EXISTS', key) == 0
  local was_evicted = is_gone and redis.call('INFO', 'memory'):find('maxmemory_policy:allkeys', 1, true)
  local has_gap = was_evicted or redis.call('HEXISTS', state, 'gap ' .. key) == 1
  if has_gap then redis.call('HDEL', letters, key) end
  streams[#streams + 1] = {first, last, rule, maxlen, has_gap}
end

local function append(first, last, rule, maxlen, has_gap)
  local key = ARGV[first]
  local function add(call, at, op, before, after)
    return call('XADD', key, '*', 'op', op, 'table', ARGV[at + 2], 'gtid', ARGV[at + 3], 'ts', ARGV[at + 4],
      'before', before, 'after', after)
  end
  local function is_added(...)
    local reply = add(redis.pcall, ...)
    if not failed(reply, '') then has_added = true return true end
    local is_exhausted = failed(reply, 'last possible ID')
    if not (is_exhausted or has_added) then return add(redis.call, ...) end -- Raises it, while a retry is harmless.
    save_letter(key, rule, is_exhausted and 'the stream has used its last possible id' or 'Redis refused an entry')
    redis.call('HSET', state, 'gap ' .. key, 1)
  end
  if has_gap and ARGV[first + 1] ~= 'gap' and not is_added(first, 'gap', 'null', 'null') then return end
  for at = first, last, 7 do
    if not is_added(at, ARGV[at + 1], ARGV[at + 5], ARGV[at + 6]) then return end
  end
  if has_gap then redis.call('HDEL', state, 'gap ' .. key) end
  redis.call('HSET', state, 'made ' .. key, 1)
  redis.call('XTRIM', key, 'MAXLEN', maxlen)
end

local at = saved_end + 1
while at <= #ARGV do
  local last = at + 3 + ARGV[at + 3]
  steps[ARGV[at]](at + 4, last, ARGV[at + 1], ARGV[at + 2])
  at = last + 1
end
for key, rule in pairs(refused) do
  save_letter(key, rule, 'the key holds a ' .. redis.call('TYPE', key).ok .. ', the wrong type')
end
if #streams > 0 then
  -- These change nothing, and fail if saving a dead letter or the checkpoint would.
  redis.call('HDEL', letters, '')
  redis.call('HSET', state, 'revision', ARGV[1])
  for _, stream in ipairs(streams) do append(unpack(stream)) end
end
save(unpack(ARGV, 8, saved_end))
return filed
