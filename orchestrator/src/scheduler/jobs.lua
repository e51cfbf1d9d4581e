local function start(job)
  call('HSET', job_key(job), 'state', 'running', 'attempt', next_number(), 'message', '', 'taken_ms', now_ms())
  call('ZADD', 'herd:running', 0, job)
  next_revision()
  announce('jobs')
end

-- Stops a running job, or cancels a paused one. Unless `attempt` is 0, it must be the job's current one.
function operations.stop(job, attempt, state, message)
  local before, current = unpack(call('HMGET', job_key(job), 'state', 'attempt'))
  local stoppable = before == 'running' or (before == 'paused' and state == 'cancelled')
  if not stoppable or (attempt ~= '0' and tonumber(attempt) ~= tonumber(current)) then return end
  -- This comes first, because a Redis that is full lets a script go on once it has removed something.
  call('ZREM', 'herd:running', job)
  for _, id in ipairs(call('ZRANGE', job_key(job, 'leases'), 0, -1)) do end_lease(id) end
  call('HSET', job_key(job), 'state', state, 'message', message)
  call('HDEL', job_key(job), 'clock_ms', 'stuck_since_ms')
  if state == 'done' then call('DEL', job_key(job, 'free'), job_key(job, 'suspects')) end
  announce('jobs')
end

-- Returns false if the blobs must be reserved again.
function operations.resume(job, blobs)
  if not are_reserved(blobs) then return false end
  local state = call('HGET', job_key(job), 'state')
  if state and state ~= 'running' and state ~= 'done' then start(job) end
  return true
end

-- Engines' names and identities follow, in turn. Returns the request that the id stands for, or false if the
-- blobs must be reserved again.
function operations.submit(job, request, spec, blobs, items, allowed, item_bytes, ...)
  local known = call('HGET', job_key(job), 'request')
  if known then return known end
  if not are_reserved(blobs) then return false end
  local now = now_ms()
  local engines = { ... }
  call('HSET', job_key(job), 'request', request, 'spec', spec, 'items', items, 'allowed', allowed, 'item_bytes', item_bytes,
    'created_ms', now, 'cursor', 0, 'done', 0, 'plies', 0, 'elapsed_ms', 0)
  for at = 1, #engines, 2 do call('HSET', job_key(job), 'engine:' .. engines[at], engines[at + 1]) end
  call('ZADD', 'herd:jobs', now, job)
  start(job)
  return request
end

-- Returns false, and deletes nothing, if the job has been resumed since this attempt.
function operations.delete_job(job, attempt, blobs)
  local current = call('HGET', job_key(job), 'attempt')
  if current and tonumber(current) ~= tonumber(attempt) then return false end
  operations.stop(job, '0', 'cancelled', '')
  for _, field in ipairs(call('HKEYS', job_key(job))) do
    if string.match(field, '^victims:') then call('UNLINK', job_key(job, field)) end
  end
  call('UNLINK', job_key(job))
  for _, part in ipairs({ 'outcomes', 'chunks', 'free', 'suspects', 'draining', 'taken' }) do
    call('UNLINK', job_key(job, part))
  end
  call('ZREM', 'herd:jobs', job)
  release_blobs(blobs)
  forget_numbers_if_empty()
  return true
end

-- Notes the progress of each lease that had an item counted, and returns the longest that one took.
local function note_progress(job, leases, now)
  local slowest_ms = 0
  for id, lease in pairs(leases) do
    if lease and lease.advanced then
      local before = call('ZSCORE', job_key(job, 'leases'), id)
      if before ~= 'inf' then slowest_ms = math.max(slowest_ms, now - before) end
      call('ZADD', job_key(job, 'leases'), now, id)
      if is_suspect(lease) then
        end_lease(id)
        announce('items')
      end
    end
  end
  return slowest_ms
end

-- Counts each item whose lease still stands and that has not been counted. `entries` holds for each item
-- its lease, index and plies, two players' efforts as verify.rs writes them, and then its outcomes.
-- Precisions follow. Returns the items and plies counted,
-- or false if the job has been resumed or deleted since the entries were checked.
function operations.commit(job, attempt, chunk, entries, ...)
  local key = job_key(job)
  local outcomes = job_key(job, 'outcomes')
  local current, size, items, clock_ms, slowest_ms =
    unpack(call('HMGET', key, 'attempt', 'item_bytes', 'items', 'clock_ms', 'slowest_ms'))
  if tonumber(current) ~= tonumber(attempt) then return false end
  size = tonumber(size)
  local leases = {}
  local counted, plies = 0, 0
  local efforts = { 0, 0, 0, 0, 0, 0, 0, 0 }
  local lowest, highest = math.huge, 0
  for at = 1, #entries, 56 + size do
    local id, item, length = struct.unpack('<I8I4I4', entries, at)
    if leases[id] == nil then leases[id] = read_lease(id) or false end
    -- This runs for every game, so it does without `call`.
    local lease = leases[id]
    local offset = digits(item * size)
    if lease and lease.job == job and lease.first <= item and item < lease.stop
        and (string.byte(redis.call('GETRANGE', outcomes, offset, offset)) or 0) == 0 then
      redis.call('SETRANGE', outcomes, offset, string.sub(entries, at + 56, at + 55 + size))
      counted, plies = counted + 1, plies + length
      local effort = { struct.unpack('<I4I8I4I4I4I8I4I4', entries, at + 16) }
      for place = 1, #efforts do efforts[place] = efforts[place] + effort[place] end
      lease.advanced = true
      lowest, highest = math.min(lowest, item), math.max(highest, item)
    end
  end
  if counted == 0 then return { 0, 0 } end

  local now = now_ms()
  slowest_ms = math.max(tonumber(slowest_ms) or 0, note_progress(job, leases, now))
  call('ZADD', job_key(job, 'chunks'), 'NX', lowest, string.format('%s %d', chunk, highest))
  call('HSET', key, 'clock_ms', now, 'slowest_ms', slowest_ms)
  call('HINCRBY', key, 'elapsed_ms', math.max(0, now - clock_ms))
  call('HINCRBY', key, 'plies', plies)
  for place, field in ipairs({ 'moves', 'thinking_us', 'top_checked', 'top_legal' }) do
    for player = 0, 1 do call('HINCRBY', key, field .. ':' .. player, efforts[4 * player + place]) end
  end
  for _, precision in ipairs({ ... }) do call('HSET', key, 'precision:' .. precision, '') end
  if call('HINCRBY', key, 'done', counted) == tonumber(items) then operations.stop(job, '0', 'done', '') end
  return { counted, plies }
end

-- Notes whether the job is stuck now, and returns for how long it has been without a break.
function operations.stuck_ms(job, is_stuck)
  local key = job_key(job)
  if is_stuck ~= '1' or call('EXISTS', key) == 0 then
    call('HDEL', key, 'stuck_since_ms')
    return 0
  end
  call('HSETNX', key, 'stuck_since_ms', now_ms())
  return now_ms() - call('HGET', key, 'stuck_since_ms')
end

-- Returns, for each of these items, whether it has been taken before. Items come four bytes each.
function operations.mark_taken(job, items)
  local before = {}
  local is_there = call('EXISTS', job_key(job)) == 1
  for at = 1, #items, 4 do
    local item = struct.unpack('<I4', items, at)
    table.insert(before, is_there and call('SETBIT', job_key(job, 'taken'), item, 1) or 0)
  end
  return before
end

-- Takes the first chunk out of a rollout job's buffer. Only once that is empty may more items be leased.
function operations.take(job, wanted, most_ahead)
  local key = job_key(job)
  local allowed, cursor = unpack(call('HMGET', key, 'allowed', 'cursor'))
  if not allowed then return false end
  local chunk = call('ZPOPMIN', job_key(job, 'chunks'))[1]
  call('HSET', key, 'taken_ms', now_ms())
  wanted = math.min(tonumber(wanted), cursor + most_ahead)
  if not chunk and wanted > tonumber(allowed) then
    call('HSET', key, 'allowed', wanted)
    announce('items')
  end
  return chunk or false
end

