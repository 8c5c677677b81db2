-- Concurrency limits. The key is a hash with a field for each holder: its slots,
-- and when they lapse unless its node renews them. One more field has the sum,
-- and when to look for lapsed holders. Leases follow Redis's own clock even
-- when another is injected, because they are about whether a node is alive.
function algorithms.slots()
  local SUMMARY, HINT = 'sum', 1000000 -- a holder's name has 8 bytes

  -- A sweep reads every holder, so sweeps are a tenth of a lease apart or more,
  -- and slots lapse early by as much.
  local sweepGap = slotLease / 10
  local lapse = realNow + slotLease - sweepGap

  local function parse(value)
    if type(value) == 'string' and #value == 16 then
      local slots, time = unpackAt('<dd', value)
      if slots >= 1 and slots <= MAX_USED and time >= 0 then
        return slots, time
      end
    end
    return 0, 0
  end

  local function sweep(s)
    local fields, soonest = call('HGETALL', s.key), lapse
    s.used = 0
    for i = 1, #fields, 2 do
      local slots, lapses = parse(fields[i + 1])
      if fields[i] ~= SUMMARY and lapses <= realNow then
        s.edits[fields[i]] = 0
      elseif fields[i] ~= SUMMARY then
        s.used, soonest = s.used + slots, min(soonest, lapses)
      end
    end
    s.sweepAt, s.changed = max(soonest, realNow + sweepGap), true
  end

  local function reset(s)
    s.used, s.sweepAt, s.edits, s.replace, s.changed = 0, lapse, {}, true, true
  end

  local function load(key)
    local s = { key = key, edits = {}, changed = false }
    local summary = redis.pcall('HGET', key, SUMMARY)
    if type(summary) == 'table' and not string.find(summary.err, 'WRONGTYPE', 1, true) then
      error(summary)
    end
    s.used, s.sweepAt = parse(summary)
    if s.used == 0 then
      s.sweepAt, s.replace = lapse, true
    elseif realNow >= s.sweepAt then
      sweep(s)
    end
    return s
  end

  local function heldBy(s, holder)
    return s.edits[holder] or s.replace and 0 or (parse(call('HGET', s.key, holder)))
  end

  -- hold sets a holder's slots, and starts their lease afresh.
  local function hold(s, holder, slots, had)
    s.used, s.edits[holder], s.changed = s.used + slots - (had or heldBy(s, holder)), slots, true
    s.sweepAt = min(s.sweepAt, lapse)
  end

  local function take(l, s, _, cost, act, holder)
    if cost > l.count - s.used and act ~= FORCE then
      return max(l.count - s.used, 0), cost > l.count and NEVER or HINT, 0
    end
    if act ~= LOOK and cost > 0 then
      local had = heldBy(s, holder)
      hold(s, holder, had + min(cost, MAX_USED - s.used), had)
    end
    return max(l.count - s.used, 0), 0, 0
  end

  local function refund(_, s, cost, _, holder)
    local had = heldBy(s, holder)
    if had > 0 then
      hold(s, holder, max(had - cost, 0), had)
    end
  end

  local function save(key, s)
    if s.replace or s.used <= 0 then
      call('DEL', key)
    end
    if s.used <= 0 then
      return
    end
    call('HSET', key, SUMMARY, pack('<dd', s.used, s.sweepAt))
    for holder, slots in pairs(s.edits) do
      if slots > 0 then
        call('HSET', key, holder, pack('<dd', slots, lapse))
      else
        call('HDEL', key, holder)
      end
    end
    -- Another node may take longer leases, so the key's life only ever grows.
    if call('PTTL', key) < slotLease / 1000 then
      call('PEXPIRE', key, format('%d', slotLease / 1000))
    end
  end

  return { load = load, take = take, refund = refund, reset = reset, save = save, hold = hold }
end
