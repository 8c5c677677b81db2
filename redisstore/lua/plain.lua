-- Buckets and fixed windows keep a plain string of four doubles. Anything else
-- under our name is fresh, and the next write replaces it.
local function loadPlain(_, value)
  if value and #value == 32 then
    local at, used, credit, expires = unpackAt('<dddd', value)
    if used >= 1 and used <= MAX_USED and credit >= 0 and at >= 0 and at <= expires and expires < 2 ^ 53 then
      return { at, used, credit, expires, false }
    end
  end
  return { 0, 0, 0, 0, false }
end

local function savePlain(key, s)
  if s[CHANGED] and s[USED] == 0 then
    call('DEL', key)
  elseif s[CHANGED] then
    call('SET', key, pack('<dddd', s[AT], s[USED], s[CREDIT], s[EXPIRES]), 'PXAT', deadline(s[EXPIRES]))
  end
end

local resetPlain = BATCH and function(s)
  s[AT], s[USED], s[CREDIT], s[EXPIRES], s[CHANGED] = 0, 0, 0, 0, true
end
