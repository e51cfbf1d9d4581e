-- Items that this many workers have died holding are suspects, and are leased one at a time.
local SUSPECT_DEATHS = 3
local DEATH_MEMORY_MS = 24 * 3600 * 1000

local function worker_leases(worker)
  return 'herd:worker:' .. worker .. ':leases'
end

local function death_key(worker)
  return 'herd:worker:' .. worker .. ':death'
end

-- A death is "WORKER:TIME". It does not count if the worker has polled since, and so had only lost its link.
local function confirmed_deaths(deaths)
  local kept = {}
  for _, death in ipairs(deaths) do
    if call('GET', death_key(string.match(death, '[^:]+'))) == death then table.insert(kept, death) end
  end
  return kept
end

local function read_range(text)
  local first, stop, rest = string.match(text, '(%d+) (%d+)(.*)')
  local range = { first = tonumber(first), stop = tonumber(stop), deaths = {} }
  for death in words(rest) do table.insert(range.deaths, death) end
  return range
end

local function range_text(first, stop, deaths)
  return table.concat({ string.format('%d %d', first, stop), unpack(deaths) }, ' ')
end

local function read_lease(id)
  local text = call('HGET', 'herd:leases', id)
  if not text then return nil end
  local job, worker, range = string.match(text, '(%S+) (%S+) (.*)')
  local lease = read_range(range)
  lease.id = id
  lease.job = job
  lease.worker = worker
  return lease
end

local function is_suspect(lease)
  return #lease.deaths >= SUSPECT_DEATHS
end

local function free_range(job, first, stop, deaths)
  local queue = #deaths >= SUSPECT_DEATHS and 'suspects' or 'free'
  call('ZADD', job_key(job, queue), first, range_text(first, stop, deaths))
end

-- The block that has the lease's items, unless all of that is counted. blocks.rs has its form.
local function block_of(lease)
  local block = call('ZREVRANGEBYSCORE', job_key(lease.job, 'blocks'), lease.first, 0, 'LIMIT', 0, 1)[1]
  return block and lease.first < struct.unpack('<I4', block, 5) and block
end

-- Offers the lease's uncounted items to others. Returns whether it had any.
local function free_uncounted(lease, deaths)
  local block = block_of(lease)
  if not block then return false end
  local first = struct.unpack('<I4', block)
  local run_start
  local any = false
  for item = lease.first, lease.stop do
    local byte = string.byte(block, 9 + math.floor((item - first) / 8)) or 0
    local open = item < lease.stop and bit.band(byte, 2 ^ ((item - first) % 8)) == 0
    if open then
      run_start = run_start or item
      any = true
    elseif run_start then
      free_range(lease.job, run_start, item, deaths)
      run_start = nil
    end
  end
  return any
end

-- Ends a lease, and returns whether it had uncounted items.
local function end_lease(id, death)
  local lease = read_lease(id)
  if not lease then return false end
  local deaths = lease.deaths
  if death and is_suspect(lease) then
    local victims = job_key(lease.job, 'victims:' .. lease.first)
    call('RPUSH', victims, death)
    call('PEXPIRE', victims, DEATH_MEMORY_MS)
    call('HSET', job_key(lease.job), 'victims:' .. lease.first, '')
  elseif death then
    deaths = confirmed_deaths({ death, unpack(deaths) })
  end
  local unfinished = free_uncounted(lease, deaths)
  call('HDEL', 'herd:leases', id)
  call('ZREM', job_key(lease.job, 'leases'), id)
  call('SREM', worker_leases(lease.worker), id)
  return unfinished
end

-- Removes a worker, and returns how many leases it left unfinished. `died` is '1' if its stream closed without
-- notice. Nothing is done if `stream` is given and the worker has since polled on another.
function operations.remove_worker(worker, died, stream)
  if stream and call('HGET', 'herd:worker-streams', worker) ~= stream then return 0 end
  call('ZREM', 'herd:workers', worker)
  call('HDEL', 'herd:worker-status', worker)
  call('HDEL', 'herd:worker-streams', worker)
  local held = call('SMEMBERS', worker_leases(worker))
  local unfinished = 0
  local death
  if died == '1' and #held > 0 then
    death = string.format('%s:%d', worker, now_ms())
    call('SET', death_key(worker), death, 'PX', DEATH_MEMORY_MS)
  end
  for _, id in ipairs(held) do
    if end_lease(id, death) then unfinished = unfinished + 1 end
  end
  if unfinished > 0 then announce('items') end
  return unfinished
end

-- Silence means that a machine or a link has gone, so it counts against no item.
function operations.remove_silent_workers()
  local silent = {}
  for _, worker in ipairs(call('ZRANGEBYSCORE', 'herd:workers', '-inf', now_ms(), 'LIMIT', 0, 500)) do
    table.insert(silent, { worker, operations.remove_worker(worker, '0') })
  end
  return silent
end

