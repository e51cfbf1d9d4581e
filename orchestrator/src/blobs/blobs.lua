-- Reserves a blob, so that it is not collected before the call that refers to it arrives.
-- Returns false if it is being deleted.
function operations.reserve_blob(hash)
  if call('EXISTS', 'herd:deleting:' .. hash) == 1 then return false end
  call('ZADD', 'herd:wanted', now_ms(), hash)
  return true
end

-- Every operation that stores a reference to a blob checks this, because a blob that has been released since
-- it was reserved may be gone.
local function are_reserved(hashes)
  for hash in words(hashes) do
    if not call('ZSCORE', 'herd:wanted', hash) then return false end
  end
  return true
end

-- Makes the blobs candidates for deletion, and ends their reservations.
local function release_blobs(hashes)
  for hash in words(hashes) do
    call('ZREM', 'herd:wanted', hash)
    call('ZADD', 'herd:released', now_ms(), hash)
  end
end

local function was_last_released(hash, released_ms)
  return tonumber(call('ZSCORE', 'herd:released', hash)) == tonumber(released_ms)
end

-- Returns whether the caller may delete the blob, which then cannot be reserved for a minute. It may not if
-- the blob was reserved after `since_ms`, or was released again while the caller looked for references.
function operations.begin_deleting_blob(hash, since_ms, released_ms)
  if tonumber(call('ZSCORE', 'herd:wanted', hash) or 0) >= tonumber(since_ms) then return false end
  if not was_last_released(hash, released_ms) then return false end
  call('ZREM', 'herd:wanted', hash)
  return call('SET', 'herd:deleting:' .. hash, '', 'NX', 'PX', 60000) ~= false
end

-- Puts off the next look at a released blob that is still in use.
function operations.postpone_blob(hash, released_ms, delay_ms)
  if not was_last_released(hash, released_ms) then return end
  call('ZREM', 'herd:released', hash)
  call('ZADD', 'herd:released', now_ms() + delay_ms, hash)
end

