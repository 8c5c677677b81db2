-- Sets one or both of a ticket's two marks; see post_marks.go. This is a script of its own.
--
-- KEYS: a page of marks, with four tickets to a byte.
-- ARGV: the ticket's place in the page, the marks (1, 2, or 3 for both), and how many milliseconds the page stays at least.
-- The reply is the marks that the ticket had. Once it has mark 1, they never change.

local offset, shift = math.floor(ARGV[1] / 4), ARGV[1] % 4 * 2
local byte = string.byte(redis.call('GETRANGE', KEYS[1], offset, offset)) or 0
local had = bit.band(bit.rshift(byte, shift), 3)
if bit.band(had, 1) == 0 then
  redis.call('SETRANGE', KEYS[1], offset, string.char(bit.bor(byte, bit.lshift(ARGV[2], shift))))
  if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
  end
end
return had
