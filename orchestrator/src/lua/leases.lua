local function worker_leases(worker)
  return 'herd:worker:' .. worker .. ':leases'
end

local function read_lease(id)
  local text = call('HGET', 'herd:leases', id)
  if not text then return nil end
  local job, worker, first, stop = string.match(text, '(%S+) (%S+) (%d+) (%d+)')
  return { id = id, job = job, worker = worker, first = tonumber(first), stop = tonumber(stop) }
end

local function free_range(job, first, stop)
  call('ZADD', job_key(job, 'free'), first, string.format('%d %d', first, stop))
end

-- Offers the lease's uncounted items to others. Returns whether it had any.
local function free_uncounted(lease)
  local size = tonumber(call('HGET', job_key(lease.job), 'item_bytes'))
  local outcomes = call('GETRANGE', job_key(lease.job, 'outcomes'), lease.first * size, lease.stop * size - 1)
  local run_start, any = nil, false
  for item = lease.first, lease.stop do
    local open = item < lease.stop and (string.byte(outcomes, (item - lease.first) * size + 1) or 0) == 0
    if open then
      run_start, any = run_start or item, true
    elseif run_start then
      free_range(lease.job, run_start, item)
      run_start = nil
    end
  end
  return any
end

local function release(id)
  local lease = read_lease(id)
  if not lease then return end
  if free_uncounted(lease) then announce() end
  call('HDEL', 'herd:leases', id)
  call('ZREM', job_key(lease.job, 'leases'), id)
  call('SREM', worker_leases(lease.worker), id)
end

-- Keeps the worker alive, and takes back the leases that it no longer lists. Returns those it has lost.
function operations.heartbeat(worker, status, lifetime_ms, listed)
  call('ZADD', 'herd:workers', now_ms() + lifetime_ms, worker)
  call('HSET', 'herd:worker-status', worker, status)
  local held, lost = {}, {}
  for id in string.gmatch(listed, '%d+') do
    held[id] = true
    if call('SISMEMBER', worker_leases(worker), id) == 0 then table.insert(lost, id) end
  end
  for _, id in ipairs(call('SMEMBERS', worker_leases(worker))) do
    if not held[id] then release(id) end
  end
  return lost
end

function operations.dismiss(worker)
  for _, id in ipairs(call('SMEMBERS', worker_leases(worker))) do release(id) end
  call('ZREM', 'herd:workers', worker)
  call('HDEL', 'herd:worker-status', worker)
end

function operations.dismiss_silent()
  local silent = call('ZRANGEBYSCORE', 'herd:workers', '-inf', now_ms(), 'LIMIT', 0, 500)
  for _, worker in ipairs(silent) do operations.dismiss(worker) end
  return silent
end

-- A worker that is alive but stuck must not hold up the job. Its lease stays good: the first commit counts.
local function free_overdue(job, asker, least_ms)
  local oldest = call('ZRANGE', job_key(job, 'leases'), 0, 0, 'WITHSCORES')
  if not oldest[1] or oldest[2] == 'inf' then return end
  local slowest_ms = tonumber(call('HGET', job_key(job), 'slowest_ms')) or 2 * least_ms
  local lease = read_lease(oldest[1])
  if lease.worker ~= asker and now_ms() - oldest[2] > math.max(least_ms, 10 * slowest_ms) then
    free_uncounted(lease)
    call('ZADD', job_key(job, 'leases'), 'inf', lease.id)
  end
end

-- Cuts a lease of up to `wanted` items, pinning the engines given as name and identity if none did before.
function operations.grant(job, attempt, worker, wanted, overdue_ms, ...)
  local key, engines = job_key(job), { ... }
  local state, current, items, cursor = unpack(call('HMGET', key, 'state', 'attempt', 'items', 'cursor'))
  if state ~= 'running' or current ~= attempt or not call('ZSCORE', 'herd:workers', worker) then return false end
  for at = 1, #engines, 2 do
    call('HSETNX', key, 'engine:' .. engines[at], engines[at + 1])
    if call('HGET', key, 'engine:' .. engines[at]) ~= engines[at + 1] then return false end
  end
  free_overdue(job, worker, tonumber(overdue_ms))

  local first, stop
  local range = call('ZPOPMIN', job_key(job, 'free'))[1]
  if range then
    local from, to = string.match(range, '(%d+) (%d+)')
    first, stop = tonumber(from), math.min(tonumber(to), from + wanted)
    if stop < tonumber(to) then free_range(job, stop, tonumber(to)) end
  else
    -- No more than a fair share of what is left, so that the end of a job is spread out.
    first = tonumber(cursor)
    stop = first + math.min(tonumber(wanted), math.ceil((items - first) / call('ZCARD', 'herd:workers')))
    if stop == first then return false end
    call('HSET', key, 'cursor', stop)
  end

  local id, now = next_number(), now_ms()
  call('HSET', 'herd:leases', id, string.format('%s %s %d %d', job, worker, first, stop))
  call('ZADD', job_key(job, 'leases'), now, id)
  call('SADD', worker_leases(worker), id)
  call('ZADD', 'herd:running', id, job)
  call('HSETNX', key, 'clock_ms', now)
  return { id, first, stop }
end

