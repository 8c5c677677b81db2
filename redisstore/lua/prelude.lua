-- The twin of internal/algorithm, which explains the arithmetic. The files of
-- this folder are joined into one script: this one first, decide.lua last.
--
-- Lua's numbers are doubles, so every value stays below 2^53, and x % d is
-- exact while x + d does too. Times are Unix microseconds.

local call, pack, unpackAt, format = redis.call, struct.pack, struct.unpack, string.format
local min, max = math.min, math.max

local MAX_COUNT, MAX_USED, MAX_WAIT = 1e12, 4e12, 3153600000000000
local MAX_LATE = 100000
local NEVER = 2 ^ 62
local LOOK, SPEND, FORCE = 0, 1, 2

-- The head of the input: see wire.go.
local input = ARGV[1]
local injected, slotLease, sharers, plainKeys, limitCount, cursor = unpackAt('<dddHH', input)

local time = call('TIME')
local realNow = time[1] * 1000000 + time[2]
local now = injected >= 0 and injected or realNow

-- An algorithm is a table of functions, made only if a call needs it:
--
--   load(key, value) -> state    value is what MGET gave, for a plain key
--   take(limit, state, now, cost, act, holder) -> remaining, retry, reset
--   refund(limit, state, cost, ends, holder)
--   reset(state)
--   save(key, state)             called if state.changed
--
-- A retry of 0 means allowed. Only save writes, so each key is written once.
local algorithms = {}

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
  return min((a - low) / d * b + q + (sum - r) / d, MAX_WAIT), r
end

-- expiry is the first whole millisecond at or after t, in microseconds.
local function expiry(t)
  t = t + 999
  return t - t % 1000
end

-- deadline is the PXAT of a key whose state is fresh from t. A batch's keys
-- mostly share one, and formatting a number is slow, so the last is kept.
local lastExpiry, lastDeadline
local function deadline(t)
  if t ~= lastExpiry then
    lastExpiry = t
    if injected >= 0 then
      t = realNow + max(t - now, 0) + 3600000000 -- that clock may stand still
    end
    lastDeadline = format('%d', (t + MAX_LATE + 999) / 1000)
  end
  return lastDeadline
end

-- Buckets and fixed windows keep a plain string of four doubles: at, used,
-- credit and expires. Anything else under our name is fresh, and
-- the next write replaces it.
local function loadPlain(_, value)
  if value and #value == 32 then
    local at, used, credit, expires = unpackAt('<dddd', value)
    if used >= 1 and used <= MAX_USED and credit >= 0 and at >= 0 and at <= expires and expires < 2 ^ 53 then
      return { at, used, credit, expires, changed = false }
    end
  end
  return { 0, 0, 0, 0, changed = false }
end

local function resetPlain(s)
  s[1], s[2], s[3], s[4], s.changed = 0, 0, 0, 0, true
end

local function savePlain(key, s)
  if s[2] == 0 then
    call('DEL', key)
  else
    call('SET', key, pack('<dddd', s[1], s[2], s[3], s[4]), 'PXAT', deadline(s[4]))
  end
end
