-- An item fails its job once this many workers have died with it alone.
local MOST_VICTIMS = 3
-- For up to this long one worker gets no leases, so that it comes free to play a suspect alone.
local DRAINING_MS = 120000

-- Takes back the leases that the worker no longer lists. Returns those that it lists and has lost.
local function reconcile(worker, listed)
  local held = {}
  local lost = {}
  local handed_back = false
  for _, id in ipairs(call('SMEMBERS', worker_leases(worker))) do held[id] = true end
  for id in words(listed) do
    if not held[id] then table.insert(lost, id) end
    held[id] = nil
  end
  for id in pairs(held) do handed_back = end_lease(id) or handed_back end
  if handed_back then announce('items') end
  return lost
end

-- A worker that is alive but stuck must not hold up the job. Its lease stays good: the first commit counts.
local function free_overdue(job, asker, now, least_ms)
  local oldest = call('ZRANGE', job_key(job.id, 'leases'), 0, 0, 'WITHSCORES')
  if not oldest[1] or oldest[2] == 'inf' then return end
  if now - oldest[2] <= math.max(least_ms, 10 * (job.slowest_ms or 2 * least_ms)) then return end
  local lease = read_lease(oldest[1])
  if lease.worker == asker then return end
  free_uncounted(lease, lease.deaths)
  call('ZADD', job_key(job.id, 'leases'), 'inf', lease.id)
end

-- Pins the job to the worker's engines unless it is pinned already, and returns whether they are the job's.
local function pin_engines(job)
  for name, identity in pairs(job.engines) do
    call('HSETNX', job_key(job.id), 'engine:' .. name, identity)
    if call('HGET', job_key(job.id), 'engine:' .. name) ~= identity then return false end
  end
  return true
end

-- Adds what Redis knows to an offer, and says whether that attempt of the job may be leased.
local function read_offer(job)
  local state, attempt, items, allowed, cursor, slowest_ms =
    unpack(call('HMGET', job_key(job.id), 'state', 'attempt', 'items', 'allowed', 'cursor', 'slowest_ms'))
  job.allowed = math.min(tonumber(allowed or items) or 0, tonumber(items) or 0)
  job.cursor = tonumber(cursor)
  job.slowest_ms = tonumber(slowest_ms)
  return state == 'running' and cursor and tonumber(attempt) == tonumber(job.attempt)
end

local function take_returned(job, queue, wanted)
  local text = call('ZPOPMIN', job_key(job.id, queue))[1]
  if not text then return nil end
  local range = read_range(text)
  if range.first + wanted < range.stop then
    call('ZADD', job_key(job.id, queue), range.first + wanted, range_text(range.first + wanted, range.stop, range.deaths))
    range.stop = range.first + wanted
  end
  return range
end

-- A worker gets no more than its share of what is left, so that the end of a job is spread out.
local function take_new(job)
  local share = math.ceil((job.allowed - job.cursor) / call('ZCARD', 'herd:workers'))
  if share <= 0 then return nil end
  local range = { first = job.cursor, stop = job.cursor + math.min(job.wanted, share), deaths = {} }
  call('HSET', job_key(job.id), 'cursor', range.stop)
  return range
end

local function take_block(job)
  local range = take_returned(job, 'gaps', job.wanted) or take_new(job)
  call('ZADD', job_key(job.id, 'blocks'), range.first, struct.pack('<I4I4', range.first, range.stop))
  return range
end

local function lease_range(job, worker, range, now)
  local id = next_number()
  local text = job.id .. ' ' .. worker .. ' ' .. range_text(range.first, range.stop, range.deaths)
  call('HSET', 'herd:leases', id, text)
  call('ZADD', job_key(job.id, 'leases'), now, id)
  call('SADD', worker_leases(worker), id)
  call('HSETNX', job_key(job.id), 'clock_ms', now)
  return { job.id, id, range.first, range.stop }
end

-- Returns whether the job has a suspect to lease now. A suspect that has killed enough workers fails the job,
-- once the last of them has had `lifetime_ms` to come back.
local function has_suspect(job, now, lifetime_ms)
  local first = call('ZRANGE', job_key(job.id, 'suspects'), 0, 0)[1]
  if not first then return false end
  local item = read_range(first).first
  local key = job_key(job.id, 'victims:' .. item)
  local victims = confirmed_deaths(call('LRANGE', key, 0, -1))
  if #victims < MOST_VICTIMS then return true end
  if now - string.match(victims[#victims], '%d+$') > lifetime_ms then
    local cause = 'item %d has killed %d workers that played it alone: see the logs of %s'
    local names = string.gsub(table.concat(victims, ', '), ':%d+', '')
    call('DEL', key)
    operations.stop(job.id, '0', 'failed', string.format(cause, item + 1, #victims, names))
    job.has_failed = true
  end
  return false
end

-- `offers` are the jobs that the worker can run, the highest priority first.
local function grant(worker, offers, now, overdue_ms, lifetime_ms)
  if #offers == 0 then return false end
  local held = call('SRANDMEMBER', worker_leases(worker))
  local running = {}
  if held and is_suspect(read_lease(held)) then return false end
  for _, job in ipairs(offers) do
    if read_offer(job) then
      free_overdue(job, worker, now, overdue_ms)
      if has_suspect(job, now, lifetime_ms) and pin_engines(job) then
        local draining = job_key(job.id, 'draining')
        call('SET', draining, worker, 'NX', 'PX', DRAINING_MS)
        local is_chosen = call('GET', draining) == worker
        if is_chosen and not held then call('DEL', draining) end
        if not held then return lease_range(job, worker, take_returned(job, 'suspects', 1), now) end
        if is_chosen then return false end
      end
      if not job.has_failed then table.insert(running, job) end
    end
  end
  local top_priority
  for _, job in ipairs(running) do
    if top_priority and job.priority < top_priority then break end
    if job.cursor < job.allowed or call('EXISTS', job_key(job.id, 'free'), job_key(job.id, 'gaps')) > 0 then
      top_priority = job.priority
      if job.wanted > 0 and pin_engines(job) then
        return lease_range(job, worker, take_returned(job, 'free', job.wanted) or take_block(job), now)
      end
    end
  end
  return false
end

-- Keeps the worker alive. Returns the leases that it has lost, and a new one if there is any.
function operations.poll(worker, stream, status, lifetime_ms, listed, offers, overdue_ms)
  local now = now_ms()
  call('ZADD', 'herd:workers', now + lifetime_ms, worker)
  call('HSET', 'herd:worker-status', worker, status)
  call('HSET', 'herd:worker-streams', worker, stream)
  call('DEL', death_key(worker))
  local lost = reconcile(worker, listed)
  return { lost, grant(worker, cjson.decode(offers), now, tonumber(overdue_ms), tonumber(lifetime_ms)) }
end

