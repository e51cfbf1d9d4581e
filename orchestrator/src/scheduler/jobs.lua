-- The keys that a job of Redis data 1 or 2 has until it is migrated.
local OLD_PARTS = { 'outcomes', 'chunks', 'taken' }

local function delete_parts(job, parts)
  for _, part in ipairs(parts) do call('UNLINK', job_key(job, part)) end
end

-- Ends the job's leases, and forgets which items are still to be played, since its log tells that.
local function end_live_work(job)
  -- The blocks go first, so that the leases have nothing to hand back.
  delete_parts(job, { 'blocks', 'gaps', 'free', 'suspects', 'draining' })
  for _, id in ipairs(call('ZRANGE', job_key(job, 'leases'), 0, -1)) do end_lease(id) end
  for _, field in ipairs(call('HKEYS', job_key(job))) do
    if string.match(field, '^victims:') then
      call('UNLINK', job_key(job, field))
      call('HDEL', job_key(job), field)
    end
  end
  call('HDEL', job_key(job), 'cursor', 'clock_ms', 'stuck_since_ms')
end

local function start(job)
  call('HSET', job_key(job), 'state', 'running', 'attempt', next_number(), 'message', '', 'taken_ms', now_ms())
  end_live_work(job)
  call('ZADD', 'herd:running', 0, job)
  call('ZREM', 'herd:unsettled', job)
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
  end_live_work(job)
  call('HSET', job_key(job), 'state', state, 'message', message)
  if call('EXISTS', job_key(job, 'log')) + call('HEXISTS', job_key(job), 'item_bytes') > 0 then
    call('ZADD', 'herd:unsettled', now_ms(), job)
  end
  announce('jobs')
end

-- With a worker to void, a job that is running or done starts again too.
-- Returns false if the blobs must be reserved again.
function operations.resume(job, blobs, voided_worker)
  if not are_reserved(blobs) then return false end
  local state = call('HGET', job_key(job), 'state')
  local is_voided = state and voided_worker and call('HSET', job_key(job), 'voided:' .. voided_worker, '') == 1
  if is_voided or (state and state ~= 'running' and state ~= 'done') then start(job) end
  return true
end

-- Engines' names and identities follow, in turn. Returns the request that the id stands for, or false if the
-- blobs must be reserved again.
function operations.submit(job, request, spec, blobs, items, allowed, ...)
  local known = call('HGET', job_key(job), 'request')
  if known then return known end
  if not are_reserved(blobs) then return false end
  local now = now_ms()
  local engines = { ... }
  call('HSET', job_key(job), 'request', request, 'spec', spec, 'items', items, 'allowed', allowed,
    'created_ms', now, 'done', 0, 'plies', 0, 'elapsed_ms', 0)
  for at = 1, #engines, 2 do call('HSET', job_key(job), 'engine:' .. engines[at], engines[at + 1]) end
  call('ZADD', 'herd:jobs', now, job)
  start(job)
  call('HSET', job_key(job), 'cursor', 0)
  return request
end

-- Returns false, and deletes nothing, if the job has been resumed since this attempt.
function operations.delete_job(job, attempt, blobs)
  local current = call('HGET', job_key(job), 'attempt')
  if current and tonumber(current) ~= tonumber(attempt) then return false end
  operations.stop(job, '0', 'cancelled', '')
  end_live_work(job)
  call('UNLINK', job_key(job))
  delete_parts(job, { 'log', 'buffer', unpack(OLD_PARTS) })
  call('ZREM', 'herd:unsettled', job)
  call('ZREM', 'herd:jobs', job)
  release_blobs(blobs)
  forget_numbers_if_empty()
  return true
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

-- Takes the first chunk out of a rollout job's buffer. Only once that is empty may more items be leased.
function operations.take(job, wanted, most_ahead)
  local key = job_key(job)
  local allowed, cursor = unpack(call('HMGET', key, 'allowed', 'cursor'))
  if not allowed then return false end
  local chunk = call('ZPOPMIN', job_key(job, 'buffer'))[1]
  call('HSET', key, 'taken_ms', now_ms())
  wanted = math.min(tonumber(wanted), (cursor or 0) + most_ahead)
  if not chunk and wanted > tonumber(allowed) then
    call('HSET', key, 'allowed', wanted)
    announce('items')
  end
  return chunk or false
end

