-- One script makes every change to Redis, so that each is atomic. These are its keys.
--
-- herd:format, herd:id       the format's version, and the id that the store's `owner` object repeats
-- herd:counter               numbers leases, attempts and records
-- herd:revision              changes whenever something may have begun to need a checkpoint
-- herd:jobs                  sorted set: every job, by when it was made
-- herd:running               sorted set: running jobs
-- herd:unsettled             sorted set: stopped jobs with records in Redis, and jobs of data 1 or 2
-- herd:job:ID                hash: its spec, state, totals and log's head. A settled job has no other key.
-- herd:job:ID:log            sorted set: the records of commits that have not been settled, by number
-- herd:job:ID:blocks         sorted set: which items of each unfinished block are counted, by first item
-- herd:job:ID:gaps           sorted set: "FIRST END" ranges before the cursor that this attempt has not leased
-- herd:job:ID:free           sorted set: "FIRST END DEATH..." ranges that came back, by first item
-- herd:job:ID:suspects       sorted set: such ranges that are leased one item at a time
-- herd:job:ID:draining       string: a worker that gets no lease until it is free to play one
-- herd:job:ID:victims:ITEM   list: the deaths of workers that had that item alone
-- herd:job:ID:buffer         sorted set: the chunks of a rollout that its trainer has yet to take
-- herd:job:ID:leases         sorted set: its leases, by when each last made progress
-- herd:leases                hash: lease -> "JOB WORKER FIRST END DEATH..."
-- herd:workers               sorted set: workers, by when they expire
-- herd:worker-status         hash: worker -> its last status
-- herd:worker-streams        hash: worker -> the stream that it last polled on
-- herd:worker:ID:leases      set
-- herd:worker:ID:death       string: "WORKER:TIME", from when its stream broke until it polls again
-- herd:models                set: the names that have checkpoints
-- herd:names                 set: the names that have a writer, a state or a loop
-- herd:model:NAME:steps      sorted set: checkpoints, by step
-- herd:model:NAME:tags       hash: tag -> step
-- herd:model:NAME:writer     string: the run that may publish
-- herd:model:NAME:live       string: when that run's claim expires
-- herd:model:NAME:created    string: when the name was first claimed
-- herd:model:NAME:state      string: where the run resumes from
-- herd:model:NAME:samples    sorted set: its curves, by step; those with a validation loss in :validations
-- herd:model:NAME:loop       hash: its loop's settings, and the round under way
-- herd:model:NAME:rounds     list: the rounds that have ended
-- herd:model:NAME:released   sorted set: the blobs that it has released lately, by when
-- herd:loops                 set: the names whose loops are active
-- herd:wanted                sorted set: blobs, by when they were last reserved
-- herd:released              sorted set: blobs, by when something stopped referring to them
-- herd:deleting:HASH         string: there while the blob is being deleted

local operations = {}

-- Every number here is whole. Redis 7.2.0 to 7.2.4 would write a round one as 1.7990618e+15.
local function digits(number)
  return string.format('%d', number)
end

local function call(...)
  local command = { ... }
  for at, word in ipairs(command) do
    if type(word) == 'number' then command[at] = digits(word) end
  end
  return redis.call(unpack(command))
end

-- Long lists come as one string, because a function takes only so many arguments.
local function words(text)
  return string.gmatch(text, '%S+')
end

-- The second argument is empty unless the caller has a manual clock.
local function now_ms()
  if ARGV[2] ~= '' then return tonumber(ARGV[2]) end
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

operations.now = now_ms

local function job_key(job, part)
  return 'herd:job:' .. job .. (part and ':' .. part or '')
end

-- A number is never below the clock in microseconds, so that none recurs even if Redis loses its data.
-- Workers that live through that still hold the old ones.
local function next_number()
  local number = math.max((call('GET', 'herd:counter') or 0) + 1, now_ms() * 1000)
  call('SET', 'herd:counter', number)
  return number
end

local function next_revision()
  call('SET', 'herd:revision', next_number())
end

-- Leaves an emptied Redis like a new one. Numbers go on from the clock once that has passed them.
local function forget_numbers_if_empty()
  local is_empty = call('EXISTS', 'herd:jobs', 'herd:models', 'herd:names') == 0
  if is_empty and tonumber(call('GET', 'herd:counter') or 0) < now_ms() * 1000 then
    call('DEL', 'herd:counter', 'herd:revision')
  end
end

-- `what` is 'jobs' when one starts or stops, 'items' when there are more to lease, or 'tags'.
local function announce(what)
  call('PUBLISH', 'herd:changes', what)
end

