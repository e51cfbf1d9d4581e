local function named_totals(text)
  return string.gmatch(text, '(%S+) (%d+)')
end

local function is_attempt(job, attempt)
  return tonumber(call('HGET', job_key(job), 'attempt')) == tonumber(attempt)
end

-- For each of these leases that stands and has items to count, returns its id, worker, range and block.
-- Returns false if the job has been resumed or deleted since this attempt.
function operations.standing_leases(job, attempt, ids)
  if not is_attempt(job, attempt) then return false end
  local standing = {}
  for id in words(ids) do
    local lease = read_lease(id)
    local block = lease and lease.job == job and block_of(lease)
    if block then table.insert(standing, { id, lease.worker, lease.first, lease.stop, block }) end
  end
  return standing
end

-- Notes the progress of each lease, and returns the longest that one took.
local function note_progress(job, leases, now)
  local slowest_ms = 0
  for _, lease in ipairs(leases) do
    local before = call('ZSCORE', job_key(job, 'leases'), lease.id)
    if before ~= 'inf' then slowest_ms = math.max(slowest_ms, now - before) end
    call('ZADD', job_key(job, 'leases'), now, lease.id)
    if is_suspect(lease) then
      end_lease(lease.id)
      announce('items')
    end
  end
  return slowest_ms
end

-- Adds a record to the job's log, unless one of its leases or blocks has changed since they were read: it then
-- returns false. Otherwise it returns the log's size in Redis, and whether the job is done.
-- `blocks` has each block as it was and as it is to be, each after its length. `rollouts` is empty, or a chunk
-- for the job's buffer. Precisions follow.
function operations.commit(job, ids, blocks, record, totals, rollouts, ...)
  local key = job_key(job)
  local open = job_key(job, 'blocks')
  local leases = {}
  for id in words(ids) do
    local lease = read_lease(id)
    if not lease then return false end
    table.insert(leases, lease)
  end
  local changes = {}
  local at = 1
  while at <= #blocks do
    local change = {}
    change.before, change.after, at = struct.unpack('<I4c0I4c0', blocks, at)
    change.first = call('ZSCORE', open, change.before)
    if not change.first then return false end
    table.insert(changes, change)
  end

  local number = next_number()
  call('ZADD', job_key(job, 'log'), number, record)
  if rollouts ~= '' then call('ZADD', job_key(job, 'buffer'), number, rollouts) end
  for _, change in ipairs(changes) do
    call('ZREM', open, change.before)
    if change.after ~= '' then call('ZADD', open, change.first, change.after) end
  end
  for field, amount in named_totals(totals) do call('HINCRBY', key, field, amount) end
  for _, precision in ipairs({ ... }) do call('HSET', key, 'precision:' .. precision, '') end
  local now = now_ms()
  local done, items, clock_ms, slowest_ms = unpack(call('HMGET', key, 'done', 'items', 'clock_ms', 'slowest_ms'))
  slowest_ms = math.max(tonumber(slowest_ms) or 0, note_progress(job, leases, now))
  call('HSET', key, 'clock_ms', now, 'slowest_ms', slowest_ms)
  call('HINCRBY', key, 'elapsed_ms', math.max(0, now - clock_ms))
  local is_done = tonumber(done) == tonumber(items)
  if is_done then operations.stop(job, '0', 'done', '') end
  return { call('HINCRBY', key, 'log_bytes', #record), is_done and 1 or 0 }
end

-- Replaces the log's `count` oldest records, up to the number `last`, with the segment that holds them.
-- Returns false if the log has changed since they were read.
function operations.settle(job, old_head, new_head, last, count, bytes)
  local log = job_key(job, 'log')
  if (call('HGET', job_key(job), 'head') or '') ~= old_head then return false end
  if call('ZCOUNT', log, 0, last) ~= tonumber(count) then return false end
  -- This comes first, because a Redis that is full lets a script go on once it has removed something.
  call('ZREMRANGEBYSCORE', log, 0, last)
  call('HSET', job_key(job), 'head', new_head)
  call('HINCRBY', job_key(job), 'log_bytes', -tonumber(bytes))
  if call('EXISTS', log) == 0 then call('ZREM', 'herd:unsettled', job) end
  return true
end

function operations.is_settled(job)
  return not call('ZSCORE', 'herd:running', job) and not call('ZSCORE', 'herd:unsettled', job)
end

-- Lets a job that has been resumed be leased, by what its log says: the items before `cursor` have been counted,
-- except for the `gaps`, each a first item and an end.
function operations.reopen(job, attempt, cursor, gaps, totals)
  local key = job_key(job)
  if not is_attempt(job, attempt) or call('HGET', key, 'state') ~= 'running' then return end
  if call('HSETNX', key, 'cursor', cursor) == 0 then return end
  for gap, first in string.gmatch(gaps, '((%d+) %d+)') do call('ZADD', job_key(job, 'gaps'), first, gap) end
  for field, amount in named_totals(totals) do
    if call('HEXISTS', key, field) == 1 then call('HSET', key, field, amount) end
  end
  announce('items')
end

-- Takes Redis data 1 or 2 to `version`. Each job is migrated later, and none is leased or collected before that.
function operations.upgrade(version)
  if tonumber(call('GET', 'herd:format')) >= tonumber(version) then return end
  -- This comes first, for a Redis that is full.
  call('DEL', 'herd:format')
  call('SET', 'herd:format', version)
  call('ZUNIONSTORE', 'herd:unsettled', 1, 'herd:jobs')
  for _, job in ipairs(call('ZRANGE', 'herd:running', 0, -1)) do end_live_work(job) end
end

-- Replaces a job's keys of Redis data 1 or 2 with its log's head, which it lacks if nothing was counted.
-- Returns false if the job has changed since they were read.
function operations.migrate(job, done, head)
  local key = job_key(job)
  if tonumber(call('HGET', key, 'done')) ~= tonumber(done) then return false end
  if call('HDEL', key, 'item_bytes') == 0 then return false end
  end_live_work(job)
  delete_parts(job, OLD_PARTS)
  if head then call('HSET', key, 'head', head) end
  call('ZREM', 'herd:unsettled', job)
  return true
end

