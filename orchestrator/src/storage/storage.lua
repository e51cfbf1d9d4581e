local MODEL_PARTS =
  { 'steps', 'tags', 'writer', 'live', 'created', 'state', 'samples', 'validations', 'loop', 'rounds', 'released' }

-- Deletes a checkpoint with its tags. `latest` moves to the newest that is left.
local function delete_checkpoint(name, step)
  call('ZREMRANGEBYSCORE', model_key(name, 'steps'), step, step)
  local tags = call('HGETALL', model_key(name, 'tags'))
  for at = 1, #tags, 2 do
    if tags[at + 1] == step then call('HDEL', model_key(name, 'tags'), tags[at]) end
  end
  set_tag(name, 'latest', tonumber(call('ZRANGE', model_key(name, 'steps'), -1, -1, 'WITHSCORES')[2]))
  local loop = model_key(name, 'loop')
  if call('HGET', loop, 'candidate') == step then call('HDEL', loop, 'round', 'candidate') end
end

-- Deletes one step, or with none the whole name. The caller has seen at `revision` that nothing needs it.
function operations.delete_model(name, revision, blobs, step)
  if (call('GET', 'herd:revision') or '') ~= revision or is_training(name) then return 'retry' end
  if step then
    if call('ZCARD', model_key(name, 'steps')) < 2 then return 'retry' end
    delete_checkpoint(name, step)
  else
    for _, part in ipairs(MODEL_PARTS) do call('UNLINK', model_key(name, part)) end
    call('SREM', 'herd:models', name)
    call('SREM', 'herd:names', name)
  end
  release_blobs(blobs)
  forget_numbers_if_empty()
end

