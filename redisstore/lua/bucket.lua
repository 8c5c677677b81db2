-- Token and leaky buckets. The state is { at, used, credit, expires }.
function algorithms.bucket()
  -- drained is the usage at a time no earlier than the state's.
  local function drained(l, s, at)
    if at >= s[4] then
      return 0, 0
    end
    local used, credit = s[2], s[3]
    if credit >= l.period then
      credit = 0
    end
    if at > s[1] then
      local units
      units, credit = mulDiv(at - s[1], l.count, credit, l.period)
      if units >= used then
        return 0, 0
      end
      used = used - units
    end
    return used, credit
  end

  -- drainTime is how long one unit or more take to drain.
  local function drainTime(l, units, credit)
    local count, period = l.count, l.period
    return (mulDiv(units - 1, period, period - credit + count - 1, count))
  end

  local function roomFor(l, cost)
    if l.leaky then
      return min(MAX_COUNT - cost, 0)
    end
    return l.capacity - cost
  end

  local function write(l, s, at, used, credit)
    local fresh = at + drainTime(l, used, credit)
    s[1], s[2], s[3], s[4], s.changed = at, used, credit, expiry(fresh), true
    return fresh
  end

  local function take(l, s, t, cost, act)
    local at = s[1] > t and s[1] or t
    local used, credit = drained(l, s, at)
    local room, retry, reset = roomFor(l, cost), 0, 0
    if used > room and act ~= FORCE then
      retry = room < 0 and NEVER or min(at + drainTime(l, used - room, credit), s[4]) - t
    end
    if retry == 0 and act ~= LOOK and cost > 0 then
      used = used + cost < MAX_USED and used + cost or MAX_USED
      reset = write(l, s, at, used, credit) - t
    elseif used > 0 then
      reset = min(at + drainTime(l, used, credit), s[4]) - t
    end
    local remaining = l.capacity - used
    return remaining > 0 and remaining or 0, retry, reset
  end

  -- backdate returns the time to force a late cost at, and its lag; or nothing.
  local function backdate(l, s, cost, late)
    local room, from = roomFor(l, cost), max(now - min(late, MAX_LATE), s[1])
    if room < 0 or from >= now then
      return
    end
    local used, credit = drained(l, s, from)
    if used <= room then
      return from, now - from
    end
    local due = from + drainTime(l, used - room, credit)
    if due <= min(now, s[4]) then
      return from, now - due
    end
  end

  local function refund(l, s, cost, ends)
    if now >= s[4] then
      return
    end
    local at = max(now, s[1])
    local used, credit = drained(l, s, at)
    local part = 0
    if ends ~= 0 then
      local units, rest = mulDiv(max(ends - at, 0), l.count, 0, l.period)
      if units < cost then
        cost, part = units, rest
      end
    end
    if cost == 0 and part == 0 then
      return
    end
    local carry, left = mulDiv(credit, 1, part, l.period)
    if used <= cost + carry then
      resetPlain(s)
    else
      write(l, s, at, used - cost - carry, left)
    end
  end

  return { load = loadPlain, take = take, refund = refund, reset = resetPlain, save = savePlain, backdate = backdate }
end
