package stint

import (
	"time"

	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/table"
)

// few is how many ops are decided on the stack.
const few = 4

// decide does what [Store.Decide] describes. It reports whether the table grew.
func (m *MemoryStore) decide(ops []Op, now int64) (grew bool) {
	var (
		keyRoom      [few]table.Key
		indexRoom    [few]int
		enforcedRoom [few]int64
	)
	t := m.table.Load()
	// ops[i] is on keys[index[i]], and the Enforce ops on keys[k] cost enforced[k] in all.
	keys, index, enforced := keyRoom[:0], indexRoom[:0], enforcedRoom[:0]
	for i := range ops {
		op := &ops[i]
		hash, k := t.Hash(op.Limit.def.digest, op.Key), 0
		for k < len(keys) && keys[k].Hash != hash {
			k++
		}
		if k == len(keys) {
			keys, enforced = append(keys, table.Key{}), append(enforced, 0)
			keys[k].Hash, keys[k].Space, keys[k].Listed = hash, op.Limit.def.digest, op.Limit.def.Listed()
		}
		if op.wantsTag {
			op.tag = uint32(hash)
		}
		index = append(index, k)
		if op.Mode == Enforce {
			enforced[k] += min(op.Cost, algorithm.MaxUsed)
		}
	}

	for i := range ops {
		op := &ops[i]
		if op.logsRefund() {
			keys = withKey(keys, refundLog(t, op))
		}
		if op.Mode == Reset || m.mayFollowReset(op) {
			keys = withKey(keys, resetMark(t, op))
		}
	}

	var hold table.Hold
	now = t.Lock(keys, &hold, now)
	if d := m.diverted.Load(); d != nil {
		t.Unlock(keys, &hold, now)
		return !m.decideElsewhere(d, ops) && m.decide(ops, m.ticks())
	}
	if !m.endAtMarks(t, ops, keys, now) {
		t.Unlock(keys, &hold, now)
		return m.decide(ops, m.ticks())
	}
	for i := range ops {
		if def, key := ops[i].Limit.def, &keys[index[i]]; key.State.At-now > def.lead {
			m.rewind(def, key, now)
		}
	}
	if len(ops) > 1 && len(ops) == len(keys) && m.trySpend(ops, keys, now) {
		return t.Unlock(keys, &hold, now)
	}
	admitted, act := true, algorithm.Spend // one op needs no look first, as nothing else can refuse
	if len(ops) > 1 {
		act = algorithm.Force
		for i := range ops {
			if op := &ops[i]; op.Mode == Enforce {
				m.take(op, &keys[index[i]], now, enforced[index[i]], algorithm.Look)
				admitted = admitted && op.Verdict.Allowed
			}
		}
	}
	for i := range ops {
		switch op, key := &ops[i], &keys[index[i]]; {
		case op.logsRefund() && admitted:
			m.refundLogged(op, key, findKey(keys, refundLog(t, op)), now)
		case op.Mode == Reset && admitted:
			m.markReset(findKey(keys, resetMark(t, op)), key, now)
			m.giveBack(op, key, now, nil)
		case op.Mode != Enforce:
			m.apply(op, key, now, admitted)
		case !admitted: // it keeps the verdict of the look
		case op.Late > 0 && op.TopUps == nil:
			m.takeLate(op, key, now, act)
		default:
			m.take(op, key, now, op.Cost, act)
		}
	}
	return t.Unlock(keys, &hold, now)
}

// trySpend spends a few plain Enforce ops, each on its own key, with no look first. That halves
// the arithmetic of a typical policy: see bench/policy. If it reports false, the keys are as they were.
func (m *MemoryStore) trySpend(ops []Op, keys []table.Key, now int64) bool {
	for i := range ops {
		// A list is changed in place, so it could not be put back.
		if op := &ops[i]; i == few || op.Mode != Enforce || op.Late > 0 || op.TopUps != nil || keys[i].Listed || keys[i].Changed {
			return false
		}
	}
	var before [few]table.State
	for i := range ops {
		before[i] = keys[i].State
		m.take(&ops[i], &keys[i], now, ops[i].Cost, algorithm.Spend)
		if !ops[i].Verdict.Allowed {
			for j := range i {
				keys[j].State, keys[j].Changed = before[j], false
			}
			return false
		}
	}
	return true
}

// rewind repairs usage that is dated in the future, because the clock has stepped back.
// It counts as spent when the store followed that step, or was restored.
func (m *MemoryStore) rewind(def *limitDef, key *table.Key, now int64) {
	to, latest := m.rewindTo.Load(), m.latest.Load()
	if m.clock == nil {
		latest = m.realTicks() // another caller may have written since now was read
	}
	if to == 0 || key.State.At-latest <= def.lead {
		return
	}
	state := (*algorithm.State)(&key.State)
	def.Rewind(state, &key.Entries, to)
	key.Changed, key.Weight = true, def.weight(def.Take(state, &key.Entries, now, 0, algorithm.Look, 0).Remaining)
}

// takeLate spends an Enforce op at the first moment at which it was both ready
// and had room.
func (m *MemoryStore) takeLate(op *Op, key *table.Key, now int64, act algorithm.Act) {
	from, lag, ok := op.Limit.def.Backdate((*algorithm.State)(&key.State), now, op.Cost, op.Late.Microseconds())
	if !ok {
		m.take(op, key, now, op.Cost, act)
		return
	}
	m.take(op, key, from, op.Cost, algorithm.Force)
	m.take(op, key, now, 0, algorithm.Force)
	key.Weight, op.Verdict.Late = op.Limit.def.weight(op.Verdict.Remaining), duration(lag)
}

// apply decides an op of any other mode. In a refused batch it only looks.
func (m *MemoryStore) apply(op *Op, key *table.Key, now int64, admitted bool) {
	givesBack := op.Mode == Reset || op.Cost < 0
	switch {
	case givesBack && admitted:
		m.giveBack(op, key, now, nil)
	case givesBack:
		m.take(op, key, now, 0, algorithm.Look)
	case op.Mode == Peek || !admitted:
		m.take(op, key, now, op.Cost, algorithm.Look)
	case op.Mode == Observe:
		m.take(op, key, now, op.Cost, algorithm.Spend)
	default:
		m.take(op, key, now, op.Cost, algorithm.Force)
	}
}

// giveBack applies a reset or a refund.
func (m *MemoryStore) giveBack(op *Op, key *table.Key, now int64, log *algorithm.RefundLog) {
	var back int64
	of := algorithm.Spent{Until: op.Until, Holder: op.Holder, At: op.SpentAt, Log: log}
	switch {
	case op.Mode == Reset:
		key.State, key.Entries = table.State{}, nil
	case op.TopUps != nil:
		back = m.balances.refund(op, key, now, of)
	default:
		op.Limit.def.Refund((*algorithm.State)(&key.State), &key.Entries, now, -op.Cost, of)
	}
	if op.Limit.def.Kind != algorithm.Concurrency { // whose receipts have their holders as ids
		m.givenBack.of(key.Hash).Add(algorithm.MaxUsed + 1)
	}
	m.take(op, key, now, 0, algorithm.Force)
	op.Verdict.Drawn = -back
	key.Changed, key.Weight = true, op.Limit.def.weight(op.Verdict.Remaining-op.Verdict.TopUpsLeft)
}

// logsRefund reports whether op is a refund that needs its bucket's [algorithm.RefundLog].
func (op *Op) logsRefund() bool {
	return op.Cost < 0 && op.Mode == Force && op.Until != 0 && op.SpentAt != 0 && op.Limit.def.Kind <= algorithm.LeakyBucket
}

// A refund log is a listed key of its own, so that a spend never reads it.
func refundLog(t *table.Table, op *Op) table.Key {
	return table.Key{Hash: t.Hash(^op.Limit.def.digest, op.Key), Space: op.Limit.def.digest, Listed: true}
}

func withKey(keys []table.Key, key table.Key) []table.Key {
	if findKey(keys, key) == nil {
		return append(keys, key)
	}
	return keys
}

func findKey(keys []table.Key, like table.Key) *table.Key {
	for k := range keys {
		if keys[k].Hash == like.Hash {
			return &keys[k]
		}
	}
	return nil
}

func (m *MemoryStore) refundLogged(op *Op, key, logKey *table.Key, now int64) {
	log := algorithm.RefundLog{Expires: logKey.State.Expires, Entries: logKey.Entries}
	m.giveBack(op, key, now, &log)
	if log.Changed {
		logKey.State, logKey.Entries = table.State{At: now, Expires: log.Expires}, log.Entries
		logKey.Changed, logKey.Weight = true, key.Weight
	}
}

func (m *MemoryStore) take(op *Op, key *table.Key, now, cost int64, act algorithm.Act) {
	if op.TopUps != nil {
		m.balances.take(op, key, now, cost, act)
		return
	}
	def := op.Limit.def
	v := def.Take((*algorithm.State)(&key.State), &key.Entries, now, cost, act, op.Holder)
	if v.Allowed && act != algorithm.Look && cost > 0 {
		key.Changed, key.Weight = true, def.weight(v.Remaining)
	}
	out := &op.Verdict
	out.Allowed, out.Fallback, out.Remaining, out.At = v.Allowed, false, v.Remaining, now
	out.RetryAfter, out.ResetAfter, out.Late = duration(v.Retry), time.Duration(v.Reset)*Tick, 0
	out.Drawn, out.TopUpsLeft = 0, 0
}

// weight is how much of the capacity is used, on the table's scale.
func (def *limitDef) weight(remaining int64) uint8 {
	return uint8(float64(def.Capacity-remaining) * def.fullness * (table.MaxWeight + 0.5))
}
