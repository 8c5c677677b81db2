package stint

import (
	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/table"
)

// A reset forgives what a key has spent. A later refund of such a spend would come off what the key
// has used since, so the spend is made to stop counting at the reset.

// A resetHistory is a shared store that remembers when its keys were reset.
type resetHistory interface {
	// LastReset is the Unix microsecond at which the op's key was last reset, or 0.
	LastReset(op *Op) int64
}

// endAtResets prepares the refunds among ops. A memory store looks for their resets itself,
// while it holds their keys.
func (l *Limiter) endAtResets(ops []Op) {
	for i := range ops {
		switch op := &ops[i]; {
		case op.Cost >= 0 || op.SpentAt == 0 || op.Limit.def.Kind == algorithm.Concurrency:
		case l.resets != nil:
			op.endAtReset(l.resets.LastReset(op), l.store.Now().UnixMicro())
		default:
			op.heedsResets = true
		}
	}
}

// endAtReset ends a refund's spend at a reset, if that followed it. A reset that is dated in
// the future came before the clock stepped back, and so ends nothing.
func (op *Op) endAtReset(at, now int64) {
	if op.precedes(at) && at <= now+algorithm.MaxLate {
		op.Until = min(op.Until, at)
	}
}

// precedes reports whether a refund's spend was decided before a time.
func (op *Op) precedes(at int64) bool { return at > max(op.SpentAt, op.decidedAt) }

// The time of a reset is a key of its own in the table, for as long as the usage would have lasted.
func resetMark(t *table.Table, op *Op) table.Key {
	return table.Key{Hash: t.Hash(op.Limit.def.digest+1, op.Key), Space: op.Limit.def.digest}
}

// mayFollowReset reports whether op is a refund that needs its key's mark. Most do not, as
// no key at all has been reset since their spend.
func (m *MemoryStore) mayFollowReset(op *Op) bool {
	return op.heedsResets && op.precedes(m.lastReset.Load())
}

// endAtMarks ends the refunds among ops at their keys' marks. It reports false if a mark is
// not among the locked keys, because a reset came while they were being locked.
func (m *MemoryStore) endAtMarks(t *table.Table, ops []Op, keys []table.Key, now int64) bool {
	for i := range ops {
		if op := &ops[i]; m.mayFollowReset(op) {
			mark := findKey(keys, resetMark(t, op))
			if mark == nil {
				return false
			}
			if m.clock == nil && mark.State.At > now { // it was written since now was read
				now = m.realTicks()
			}
			op.endAtReset(mark.State.At, now)
		}
	}
	return true
}

// markReset notes that key is about to be reset. Both must be locked. The mark has the
// key's usage, so that a full store keeps it as it would have kept the key.
func (m *MemoryStore) markReset(mark, key *table.Key, now int64) {
	if key.State.Expires*1000 <= now || key.State.Expires == table.Forever {
		return
	}
	if m.clock == nil {
		now = m.realTicks() // another caller may have spent since now was read
	}
	mark.State = table.State{At: now, Used: key.State.Used, Expires: max(mark.State.Expires, key.State.Expires)}
	mark.Changed = true
	raise(&m.lastReset, now)
}
