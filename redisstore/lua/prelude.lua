-- The twin of internal/algorithm, which explains the arithmetic. script.go joins
-- this file, the algorithms that a call needs, and then one.lua or batch.lua.
--
-- Lua's numbers are doubles, so every value stays below 2^53, and x % d is
-- exact while x + d does too. Times are Unix microseconds.
--
-- Redis runs the whole script for each call, so every function, and every local
-- that a function shares, costs an allocation each time. For that reason
-- script.go writes in the value of each name in capitals.
--
-- An algorithm is a table of functions:
--
--   load(key, value) -> state    value is what MGET gave, for a plain key
--   take(limit, state, now, cost, act, holder) -> remaining, retry, reset
--   refund(limit, state, cost, ends, holder)
--   reset(state)
--   save(key, state)             writes the state if it has changed
--
-- A retry of 0 means allowed, and an act of ASK wants to know only that.

-- The head of the input: see wire.go.
local input = ARGV[1]
local injected, slotLease, sharers, plainKeys, limitCount, cursor = struct.unpack('<dddHH', input)

local call, pack, unpackAt = redis.call, struct.pack, struct.unpack
local time = call('TIME')
local realNow = time[1] * 1000000 + time[2]
local now = injected >= 0 and injected or realNow

-- deadline is the PXAT of a key whose state is fresh from t. A batch's keys
-- often share one, and formatting a number is slow, so the last is kept.
local lastFresh, lastDeadline
local function deadline(t)
  if t ~= lastFresh then
    lastFresh = t
    if now ~= realNow then
      t = realNow + math.max(t - now, 0) + 3600000000 -- an injected clock may stand still
    end
    lastDeadline = string.format('%d', (t + MAX_LATE + 999) / 1000)
  end
  return lastDeadline
end

-- mulDiv is the quotient and remainder of (a*b + c) / d, for d below 2^45. The
-- quotient saturates at MAX_WAIT.
local function mulDiv(a, b, c, d)
  local product = a * b + c
  if product <= MAX_WAIT then
    local r = product % d
    return (product - r) / d, r
  end
  if product / d > MAX_WAIT * 1.01 then
    return MAX_WAIT, 0
  end
  -- Long multiplication of a % d by the digits of b, in base 128.
  local low, place, q, r = a % d, 1, 0, 0
  while place * 128 <= b do
    place = place * 128
  end
  local rest = b
  while place >= 1 do
    local below = rest % place
    local sum = r * 128 + low * ((rest - below) / place)
    r = sum % d
    q, rest, place = q * 128 + (sum - r) / d, below, place / 128
  end
  local sum = r + c
  r = sum % d
  return math.min((a - low) / d * b + q + (sum - r) / d, MAX_WAIT), r
end

local bucket, fixed, sliding, slots
