-- Fixed windows. The state's time is the end of its window.
do
  local function take(l, s, t, cost, act)
    local count, ends = l[COUNT], s[AT]
    local used = t < ends and s[USED] or 0
    local allowed = cost <= count - used or act == FORCE
    if allowed and act >= SPEND and cost > 0 then
      if used == 0 then
        if l[FIRST_END] == 0 then
          ends = t - t % l[PERIOD] + l[PERIOD]
        else -- Redis has no calendar, so the node sends the two ends around now
          ends = t < l[FIRST_END] and l[FIRST_END] or l[SECOND_END]
        end
        s[AT], s[EXPIRES] = ends, ends + -ends % 1000
      end
      used = used + cost < MAX_USED and used + cost or MAX_USED
      s[USED], s[CHANGED] = used, true
    end
    local reset = used > 0 and ends - t or 0
    return count > used and count - used or 0, allowed and 0 or cost > count and NEVER or reset, reset
  end

  fixed = { load = loadPlain, take = take, reset = resetPlain, save = savePlain }

  if BATCH then
    function fixed.refund(_, s, cost, ends)
      if now >= s[AT] or (ends ~= 0 and ends ~= s[AT]) then
        return
      end
      if cost >= s[USED] then
        return resetPlain(s)
      end
      s[USED], s[CHANGED] = s[USED] - cost, true
    end
  end
end
