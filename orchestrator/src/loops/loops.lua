function operations.set_loop(name, settings, anchor_blobs, dropped_blobs)
  if not are_reserved(anchor_blobs) then return 'retry' end
  call('HSET', model_key(name, 'loop'), 'settings', settings)
  call('SADD', 'herd:loops', name)
  call('SADD', 'herd:names', name)
  next_revision()
  for hash in words(dropped_blobs) do release_from(name, hash) end
end

-- Replicas race to open a round, and one wins. Returns whether this one did.
function operations.open_round(name, number, step, round)
  local key = model_key(name, 'loop')
  local is_next = call('HEXISTS', key, 'round') == 0 and call('LLEN', model_key(name, 'rounds')) + 1 == tonumber(number)
  if not (is_next and is_looping(name)) or call('ZCOUNT', model_key(name, 'steps'), step, step) == 0 then return false end
  call('HSET', key, 'round', round, 'candidate', step)
  return true
end

-- With `promote`, this moves `best` to the candidate, and `best_step` is where the round found that tag, if
-- anywhere. Returns 'closed', 'moved' if `best` is no longer there, or false if the round was closed before.
function operations.close_round(name, number, round, promote, best_step)
  local key = model_key(name, 'loop')
  local candidate = call('HGET', key, 'candidate')
  if not candidate or call('LLEN', model_key(name, 'rounds')) + 1 ~= tonumber(number) then return false end
  if promote == '1' then
    if call('HGET', model_key(name, 'tags'), 'best') ~= (best_step or false) then return 'moved' end
    set_tag(name, 'best', candidate)
  end
  call('RPUSH', model_key(name, 'rounds'), round)
  call('HDEL', key, 'round', 'candidate')
  return 'closed'
end

function operations.loop_history(name, first_round, last_round)
  local settings, pending = unpack(call('HMGET', model_key(name, 'loop'), 'settings', 'round'))
  local ended = call('LRANGE', model_key(name, 'rounds'), first_round, last_round)
  return { settings, pending, ended, is_looping(name) and 1 or 0, is_training(name) and 1 or 0 }
end

-- The model is read in the same moment, so that no round is seen without the tag that it moved.
function operations.run(name, first_round, last_round)
  local created_ms = call('GET', model_key(name, 'created')) or 0
  return { created_ms, operations.model(name), operations.loop_history(name, first_round, last_round) }
end

