-- Decides a batch of requests in order, at one reading of the clock. Each key
-- is read once and written at most once. wire.go describes input and reply, and
-- stint.Store the meaning of a request.

local ENFORCE, OBSERVE, PEEK, RESET, BORROW, HOLD = 0, 1, 3, 4, 5, 6 -- 2 forces
local EXTRA, LAST, DRY = 8, 16, 32 -- flags, above the verb

local function takeNothing(_, _, _, _, act)
  return 0, act == FORCE and 0 or NEVER, 0
end

local limits, made = {}, {}
for i = 1, limitCount do
  local kind, count, period, capacity, segments, from, firstEnd, secondEnd
  kind, count, period, capacity, segments, from, firstEnd, secondEnd, cursor = unpackAt('<BdddBddd', input, cursor)
  if firstEnd ~= 0 and (now < from or now >= secondEnd) then
    return pack('<d', now) -- the node's clock is far out; it will ask again
  end
  local name = kind <= 1 and 'bucket' or kind == 2 and 'fixed' or kind <= 4 and 'sliding' or 'slots'
  local algorithm = made[name] or algorithms[name]()
  made[name] = algorithm
  limits[i] = {
    algorithm = algorithm, take = count > 0 and algorithm.take or takeNothing, leaky = kind == 1,
    count = count, period = period, capacity = capacity, segments = segments,
    firstEnd = firstEnd, secondEnd = secondEnd,
  }
end

local values = plainKeys > 0 and call('MGET', unpack(KEYS, 1, plainKeys)) or {}
local states, owners = {}, {}
for k = 1, #KEYS do
  local algorithm = limits[unpackAt('<H', input, cursor)].algorithm
  states[k], owners[k], cursor = algorithm.load(KEYS[k], values[k]), algorithm, cursor + 2
end

-- enforce decides a cost at the first moment at which it was both ready and had
-- room. A lag goes back as a negative retry.
local function enforce(l, s, cost, act, late, holder)
  if late > 0 and l.count > 0 and l.algorithm.backdate then
    local from, lag = l.algorithm.backdate(l, s, cost, late)
    if from then
      l.take(l, s, from, cost, FORCE)
      local remaining, _, reset = l.take(l, s, now, 0, FORCE)
      return remaining, -lag, reset
    end
  end
  return l.take(l, s, now, cost, act, holder)
end

-- borrow spends a cost and up to more beyond it, leaving plenty for the other
-- nodes. What it took beyond the cost goes back as a negative retry.
local function borrow(l, s, cost, more)
  local remaining, retry, reset = l.take(l, s, now, cost, LOOK)
  if retry > 0 then
    return remaining, retry, reset
  end
  more = min(more, math.floor((remaining - cost) / sharers))
  remaining, retry, reset = l.take(l, s, now, cost + more, FORCE)
  return remaining, -more, reset
end

-- apply decides an op that is not enforced. In a refused request it only looks.
local function apply(verb, l, s, cost, extra, holder, admitted)
  if verb == RESET or cost < 0 then
    if admitted and verb == RESET then
      l.algorithm.reset(s)
    elseif admitted and (l.algorithm.hold or (l.count > 0 and (extra == 0 or extra > now))) then
      l.algorithm.refund(l, s, -cost, extra, holder)
    end
    return l.take(l, s, now, 0, admitted and FORCE or LOOK)
  elseif verb == PEEK or not admitted then
    return l.take(l, s, now, cost, LOOK)
  elseif verb == BORROW then
    return borrow(l, s, cost, extra)
  elseif verb == HOLD then
    l.algorithm.hold(s, holder, cost)
    return 0, 0, 0
  end
  return l.take(l, s, now, cost, verb == OBSERVE and SPEND or FORCE, holder)
end

local function readOp(at)
  local flags, l, k, cost, after = unpackAt('<BHHd', input, at)
  local extra, holder = 0, nil
  if flags % LAST >= EXTRA then
    extra, holder, after = unpackAt('<dc8', input, after)
  end
  return after, flags, limits[l], states[k], cost, extra, holder
end

local reply, n = { now }, 1

-- The ops of the request in hand, by position.
local verbs, opLimits, opStates, costs, extras, holders = {}, {}, {}, {}, {}, {}

local function decideSeveral(count, admitted)
  local wanted = {}
  for i = 1, count do
    if verbs[i] == ENFORCE then
      wanted[opStates[i]] = (wanted[opStates[i]] or 0) + costs[i]
    end
  end
  for i = 1, count do
    if verbs[i] == ENFORCE then
      local l, s, at = opLimits[i], opStates[i], n + 3 * i
      reply[at - 2], reply[at - 1], reply[at] = l.take(l, s, now, wanted[s], LOOK)
      admitted = admitted and reply[at - 1] == 0
    end
  end
  for i = 1, count do
    local l, s, at = opLimits[i], opStates[i], n + 3 * i
    if verbs[i] ~= ENFORCE then
      reply[at - 2], reply[at - 1], reply[at] = apply(verbs[i], l, s, costs[i], extras[i], holders[i], admitted)
    elseif admitted then
      reply[at - 2], reply[at - 1], reply[at] = enforce(l, s, costs[i], FORCE, extras[i], holders[i])
    end
  end
  n = n + 3 * count
end

local count, size = 0, #input
while cursor <= size do
  local flags, l, s, cost, extra, holder
  cursor, flags, l, s, cost, extra, holder = readOp(cursor)
  if count == 0 and flags == ENFORCE + LAST then -- one plain Enforce op, as most requests are
    reply[n + 1], reply[n + 2], reply[n + 3] = l.take(l, s, now, cost, SPEND)
    n = n + 3
  else
    count = count + 1
    verbs[count], opLimits[count], opStates[count] = flags % EXTRA, l, s
    costs[count], extras[count], holders[count] = cost, extra, holder
    if flags >= LAST then
      decideSeveral(count, flags < DRY)
      count = 0
    end
  end
end

for k = 1, #KEYS do
  if states[k].changed then
    owners[k].save(KEYS[k], states[k])
  end
end
return pack('<' .. string.rep('d', n), unpack(reply, 1, n))
