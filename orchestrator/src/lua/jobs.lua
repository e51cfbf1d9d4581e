local function start(job)
  call('HSET', job_key(job), 'state', 'running', 'attempt', next_number(), 'message', '')
  call('ZADD', 'herd:running', 0, job)
  announce()
end

-- Stops a running job; with `attempt` not 0, only that attempt of it. A paused job can still be cancelled.
function operations.stop(job, attempt, state, message)
  local before, current = unpack(call('HMGET', job_key(job), 'state', 'attempt'))
  local stoppable = before == 'running' or (before == 'paused' and state == 'cancelled')
  if not stoppable or (attempt ~= '0' and attempt ~= current) then return end
  for _, id in ipairs(call('ZRANGE', job_key(job, 'leases'), 0, -1)) do release(id) end
  call('HSET', job_key(job), 'state', state, 'message', message)
  call('HDEL', job_key(job), 'clock_ms')
  call('ZREM', 'herd:running', job)
  if state == 'done' then call('DEL', job_key(job, 'free')) end
  announce()
end

function operations.resume(job)
  local state = call('HGET', job_key(job), 'state')
  if state and state ~= 'running' and state ~= 'done' then start(job) end
end

-- Returns the request that the id stands for.
function operations.submit(job, request, spec, items, item_bytes, ...)
  local known = call('HGET', job_key(job), 'request')
  if known then return known end
  local now, engines = now_ms(), { ... }
  call('HSET', job_key(job), 'request', request, 'spec', spec, 'items', items, 'item_bytes', item_bytes,
    'created_ms', now, 'cursor', 0, 'done', 0, 'plies', 0, 'elapsed_ms', 0)
  for at = 1, #engines, 2 do call('HSET', job_key(job), 'engine:' .. engines[at], engines[at + 1]) end
  call('ZADD', 'herd:jobs', now, job)
  start(job)
  return request
end

function operations.delete(job)
  operations.stop(job, '0', 'cancelled', '')
  call('UNLINK', job_key(job), job_key(job, 'outcomes'), job_key(job, 'chunks'), job_key(job, 'free'))
  call('ZREM', 'herd:jobs', job)
end

-- Counts each item whose lease still stands and that has not been counted. `entries` holds for each item
-- its lease, index and plies, and then its outcomes. Precisions follow. Returns the items and plies counted.
function operations.commit(job, chunk, entries, ...)
  local key, outcomes = job_key(job), job_key(job, 'outcomes')
  local size = tonumber(call('HGET', key, 'item_bytes'))
  if not size then return { 0, 0 } end
  local leases, counted, plies, lowest, now = {}, 0, 0, math.huge, now_ms()
  for at = 1, #entries, 16 + size do
    local id, item, length = struct.unpack('<I8I4I4', entries, at)
    if leases[id] == nil then leases[id] = read_lease(id) or false end
    local lease = leases[id]
    if lease and lease.job == job and lease.first <= item and item < lease.stop
        and (string.byte(call('GETRANGE', outcomes, item * size, item * size)) or 0) == 0 then
      call('SETRANGE', outcomes, item * size, string.sub(entries, at + 16, at + 15 + size))
      counted, plies, lowest, lease.advanced = counted + 1, plies + length, math.min(lowest, item), true
    end
  end
  if counted == 0 then return { 0, 0 } end

  local clock_ms, slowest_ms, items = unpack(call('HMGET', key, 'clock_ms', 'slowest_ms', 'items'))
  slowest_ms = tonumber(slowest_ms) or 0
  for id, lease in pairs(leases) do
    if lease and lease.advanced then
      local before = call('ZSCORE', job_key(job, 'leases'), id)
      if before ~= 'inf' then slowest_ms = math.max(slowest_ms, now - before) end
      call('ZADD', job_key(job, 'leases'), now, id)
    end
  end
  call('ZADD', job_key(job, 'chunks'), 'NX', lowest, chunk)
  call('HSET', key, 'clock_ms', now, 'slowest_ms', slowest_ms)
  call('HINCRBY', key, 'elapsed_ms', math.max(0, now - clock_ms))
  call('HINCRBY', key, 'plies', plies)
  for _, precision in ipairs({ ... }) do call('HSET', key, 'precision:' .. precision, '') end
  if call('HINCRBY', key, 'done', counted) == tonumber(items) then operations.stop(job, '0', 'done', '') end
  return { counted, plies }
end

