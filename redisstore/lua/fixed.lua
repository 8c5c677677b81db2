-- Fixed windows. The state is { the window's end, used, 0, expires }.
function algorithms.fixed()
  -- Redis has no calendar, so the node sends the ends of the windows around
  -- its guess at the time. decide.lua has checked that the guess was good.
  local function windowEnd(l)
    if l.firstEnd == 0 then
      return now - now % l.period + l.period
    end
    return now < l.firstEnd and l.firstEnd or l.secondEnd
  end

  local function take(l, s, _, cost, act)
    local ends = s[1]
    local used = now < ends and s[2] or 0
    local allowed = cost <= l.count - used or act == FORCE
    if allowed and act ~= LOOK and cost > 0 then
      if used == 0 then
        ends = windowEnd(l)
        s[1], s[4] = ends, expiry(ends)
      end
      used = used + cost < MAX_USED and used + cost or MAX_USED
      s[2], s.changed = used, true
    end
    local remaining, reset = l.count - used, used > 0 and ends - now or 0
    return remaining > 0 and remaining or 0, allowed and 0 or cost > l.count and NEVER or reset, reset
  end

  local function refund(_, s, cost, ends)
    if now >= s[1] or (ends ~= 0 and ends ~= s[1]) then
      return
    end
    if cost >= s[2] then
      resetPlain(s)
    else
      s[2], s.changed = s[2] - cost, true
    end
  end

  return { load = loadPlain, take = take, refund = refund, reset = resetPlain, save = savePlain }
end
