local function model_key(name, part)
  return 'herd:model:' .. name .. ':' .. part
end

-- A name that has checkpoints stays its writer's for good. One that has none is free again when its
-- claim lapses. Returns why not, if the name is not this writer's.
function operations.claim(name, writer, lifetime_ms)
  local owner, published = call('GET', model_key(name, 'writer')), call('EXISTS', model_key(name, 'steps')) == 1
  if published then return owner ~= writer and 'exists' end
  if owner and owner ~= writer then return 'claimed' end
  if lifetime_ms == '0' then
    call('DEL', model_key(name, 'writer'))
  else
    call('SET', model_key(name, 'writer'), writer, 'PX', lifetime_ms)
  end
  return false
end

function operations.publish(name, writer, step, model, ...)
  local refusal = operations.claim(name, writer, '60000')
  if refusal then return refusal end
  local later = call('ZRANGEBYSCORE', model_key(name, 'steps'), step, '+inf', 'LIMIT', 0, 1)[1]
  if later then return later ~= model and 'step' end
  call('PERSIST', model_key(name, 'writer'))
  call('ZADD', model_key(name, 'steps'), step, model)
  call('SADD', 'herd:models', name)
  for _, tag in ipairs({ 'latest', ... }) do operations.tag(name, tag, step) end
  return false
end

function operations.tag(name, tag, step)
  call('HSET', model_key(name, 'tags'), tag, step)
  announce()
end

