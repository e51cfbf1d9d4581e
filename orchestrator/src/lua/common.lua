-- herd:jobs                  sorted set: every job, by when it was made
-- herd:running               sorted set: running jobs, by when each was last served
-- herd:job:ID                hash: its spec, state and totals
-- herd:job:ID:outcomes       string: each item's outcomes at its own offset, zero until counted
-- herd:job:ID:chunks         sorted set: the objects that hold its games, by their first item
-- herd:job:ID:free           sorted set: "FIRST END" ranges that came back, by first item
-- herd:job:ID:leases         sorted set: its leases, by when each last made progress
-- herd:leases                hash: lease -> "JOB WORKER FIRST END"
-- herd:workers               sorted set: workers, by when they expire
-- herd:worker-status         hash: worker -> its last status
-- herd:worker:ID:leases      set
-- herd:models                set of names
-- herd:model:NAME:steps      sorted set: checkpoints, by step
-- herd:model:NAME:tags       hash: tag -> step
-- herd:model:NAME:writer     string: the run that may publish
-- herd:counter               numbers leases, attempts and turns

local operations = {}
local call = redis.call

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function job_key(job, part)
  return 'herd:job:' .. job .. (part and ':' .. part or '')
end

-- Never below the clock in microseconds, so that no number recurs even if Redis loses its data:
-- workers that live through that still hold the old ones.
local function next_number()
  local number = math.max(call('INCR', 'herd:counter'), now_ms() * 1000)
  call('SET', 'herd:counter', number)
  return number
end

local function announce()
  call('PUBLISH', 'herd:changes', '')
end

