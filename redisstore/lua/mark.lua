-- Sets one or both of a ticket's two marks; see post_marks.go. This is a script of its own.
--
-- KEYS: a page of marks, with four tickets to a byte, and a hash of the attempts that have set them.
-- ARGV: the ticket's place in the page, the marks (1, 2, or 3 for both), how many milliseconds the page stays
-- at least, and the attempt, which may be empty.
-- The reply is the marks that the ticket had. Once it has mark 1, they never change.
-- An attempt that set them gets its first reply again, in case that was lost.

local offset, shift = math.floor(ARGV[1] / 4), ARGV[1] % 4 * 2
local byte = string.byte(redis.call('GETRANGE', KEYS[1], offset, offset)) or 0
local had = bit.band(bit.rshift(byte, shift), 3)
if bit.band(had, 1) == 0 then
  redis.call('SETRANGE', KEYS[1], offset, string.char(bit.bor(byte, bit.lshift(ARGV[2], shift))))
  if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
  end
  if ARGV[4] ~= '' then
    redis.call('HSET', KEYS[2], ARGV[1], had .. ARGV[4])
    redis.call('PEXPIRE', KEYS[2], ARGV[3])
  end
elseif ARGV[4] ~= '' then
  local first = redis.call('HGET', KEYS[2], ARGV[1])
  if first and string.sub(first, 2) == ARGV[4] then
    return tonumber(string.sub(first, 1, 1))
  end
end
return had
