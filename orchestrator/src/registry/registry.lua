local MOST_SAMPLES = 2000
-- A released blob that nothing needs is gone well within this time.
local RELEASE_MEMORY_MS = 15 * 60 * 1000

local function model_key(name, part)
  return 'herd:model:' .. name .. ':' .. part
end

local function is_looping(name)
  return call('SISMEMBER', 'herd:loops', name) == 1
end

local function is_training(name)
  return (tonumber(call('GET', model_key(name, 'live'))) or 0) > now_ms()
end

local function set_tag(name, tag, step)
  call('HSET', model_key(name, 'tags'), tag, step)
  next_revision()
  announce('tags')
end

-- The name remembers the blob for a while, so that deleting the name can free that too.
local function release_from(name, hash)
  release_blobs(hash)
  call('ZREMRANGEBYSCORE', model_key(name, 'released'), 0, now_ms() - RELEASE_MEMORY_MS)
  call('ZADD', model_key(name, 'released'), now_ms(), hash)
end

local function is_used(name)
  return call('EXISTS', model_key(name, 'steps'), model_key(name, 'state')) > 0
end

-- An operation that changes a name returns a word for why it has refused, or else nothing.

-- A name that has checkpoints or a state passes to another writer only with `resume`. One that has neither
-- is free again when its claim expires.
function operations.claim(name, writer, lifetime_ms, resume)
  if call('GET', model_key(name, 'writer')) ~= writer then
    if is_used(name) and resume ~= '1' then return 'exists' end
    if is_training(name) then return 'claimed' end
    if not is_used(name) then
      call('DEL', model_key(name, 'samples'), model_key(name, 'validations'))
      call('SET', model_key(name, 'created'), now_ms())
    end
    call('SET', model_key(name, 'writer'), writer)
    call('SADD', 'herd:names', name)
  end
  call('SET', model_key(name, 'live'), now_ms() + lifetime_ms)
end

local function has_lost(name, writer)
  return call('GET', model_key(name, 'writer')) ~= writer
end

-- A name that has nothing stored under it is forgotten.
function operations.release_name(name, writer)
  if has_lost(name, writer) then return end
  call('DEL', model_key(name, 'live'))
  if is_used(name) then return end
  for _, part in ipairs({ 'writer', 'created', 'samples', 'validations' }) do call('DEL', model_key(name, part)) end
  if call('EXISTS', model_key(name, 'loop')) == 0 then call('SREM', 'herd:names', name) end
end

-- Tags follow. A checkpoint may be published again, since a caller repeats a call whose answer was lost.
function operations.publish(name, writer, step, hash, model, ...)
  if has_lost(name, writer) then return 'lost' end
  if not are_reserved(hash) then return 'retry' end
  local later = call('ZRANGEBYSCORE', model_key(name, 'steps'), step, '+inf', 'LIMIT', 0, 1)[1]
  if later then return later ~= model and 'step' end
  call('ZADD', model_key(name, 'steps'), step, model)
  call('SADD', 'herd:models', name)
  for _, tag in ipairs({ 'latest', ... }) do
    if tag ~= 'best' or not is_looping(name) then set_tag(name, tag, step) end
  end
  -- Step 0 has the weights that the run began from, which every later checkpoint must beat.
  if step == '0' and is_looping(name) then set_tag(name, 'best', step) end
end

function operations.save_state(name, writer, state, hash, replaced_hash)
  if has_lost(name, writer) then return 'lost' end
  if not are_reserved(hash) then return 'retry' end
  call('SET', model_key(name, 'state'), state)
  call('SADD', 'herd:names', name)
  next_revision()
  if replaced_hash then release_from(name, replaced_hash) end
end

function operations.model(name)
  return { call('ZRANGE', model_key(name, 'steps'), 0, -1), call('HGETALL', model_key(name, 'tags')) }
end

function operations.tagged(name, tag)
  local step = call('HGET', model_key(name, 'tags'), tag) or string.match(tag, '^%d+$')
  return step and call('ZRANGEBYSCORE', model_key(name, 'steps'), step, step)[1] or false
end

-- With no step, this removes the tag.
function operations.tag(name, tag, step)
  if tag == 'best' and is_looping(name) then return 'loop' end
  if not step then
    call('HDEL', model_key(name, 'tags'), tag)
  elseif call('ZCOUNT', model_key(name, 'steps'), step, step) == 0 then
    return 'pruned'
  else
    set_tag(name, tag, step)
  end
end

-- `checkpoints` has steps and hashes in turn. One that is tagged or being rated is spared.
function operations.prune(name, checkpoints)
  local needed = { [call('HGET', model_key(name, 'loop'), 'candidate') or ''] = true }
  for _, step in ipairs(call('HVALS', model_key(name, 'tags'))) do needed[step] = true end
  for step, hash in string.gmatch(checkpoints, '(%S+) (%S+)') do
    if not needed[step] then
      call('ZREMRANGEBYSCORE', model_key(name, 'steps'), step, step)
      release_from(name, hash)
    end
  end
end

-- Keeps the last sample of each stretch of steps, so that a long run's curve stays evenly drawn.
local function thin(key)
  if call('ZCARD', key) <= MOST_SAMPLES then return end
  local all = call('ZRANGE', key, 0, -1, 'WITHSCORES')
  local stretch = (all[#all] - all[2] + 1) / (MOST_SAMPLES / 2)
  for at = 3, #all - 3, 2 do
    if math.floor(all[at + 1] / stretch) == math.floor(all[at + 3] / stretch) then call('ZREM', key, all[at]) end
  end
end

-- Each sample follows as three arguments: its curve, its step and its bytes.
function operations.record(name, writer, ...)
  if has_lost(name, writer) then return 'lost' end
  local samples = { ... }
  local parts = { 'samples', 'validations' }
  for _, part in ipairs(parts) do call('ZREMRANGEBYSCORE', model_key(name, part), samples[2], '+inf') end
  for at = 1, #samples, 3 do call('ZADD', model_key(name, samples[at]), samples[at + 1], samples[at + 2]) end
  for _, part in ipairs(parts) do thin(model_key(name, part)) end
end

