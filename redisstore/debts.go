package redisstore

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

const (
	// maxDebts bounds the memory that debts take. A further one replaces the least important of
	// at least debtSample others, unless it is less important still.
	maxDebts   = 250_000
	debtSample = 8
)

// A debt is what Redis has not been told about one key. Redis gets the refunds first, then the
// reset, and then the cost.
type debt struct {
	limit, share stint.Limit
	refunds      []lateRefund
	reset        bool
	cost         int64
	at           int64 // when the cost last changed, by Redis's clock
	ends         int64 // when it stops counting, or 0 if that is not known

	topUps *stint.TopUps
	drawn  int64 // the part of cost that they paid, which does not lapse
}

// addDebt notes a task that the fallback has applied to a share. It returns the part of a refund
// that is for what Redis has counted.
func (f *fallback) addDebt(t *task, share stint.Limit) (late int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	d, known := f.debts[t.usage]
	v := &t.Verdict
	d.limit, d.share, d.topUps = t.Limit, f.keptShareLocked(t, share), cmp.Or(t.TopUps, d.topUps)
	switch {
	case t.Mode == stint.Reset:
		d.reset, d.cost, d.drawn, d.at = true, 0, 0, v.At
	case t.refundsRedis():
		late = -wireCost(t.Cost)
	default:
		cost := d.cost + wireCost(t.Cost)
		d.cost, late = min(max(cost, 0), stint.MaxCount), max(-cost, 0)
		d.drawn = min(max(d.drawn+v.Drawn, 0), d.cost)
		d.at, d.ends = v.At, v.At+v.ResetAfter.Microseconds()
	}
	if late > 0 {
		d.refunds = appendRefund(d.refunds, t, late)
	}
	if known || f.makeRoomLocked(t.usage, d) {
		f.setDebtLocked(t.usage, d)
	}
	return late
}

// keptShareLocked is the limit by which a debt drains. Each decision makes its own share, which
// is larger than a debt, so equal ones are kept once.
func (f *fallback) keptShareLocked(t *task, share stint.Limit) stint.Limit {
	if t.kind > algorithm.LeakyBucket {
		return t.Limit // a window's usage ends at the same time under any count
	}
	if !sameLimit(f.lastShares[t.usage.id], share) {
		f.lastShares[t.usage.id] = share
	}
	return f.lastShares[t.usage.id]
}

func (f *fallback) setDebtLocked(u usage, d debt) {
	if _, known := f.debts[u]; !known {
		f.debtors[u.id]++
	}
	f.debts[u] = d
}

func (f *fallback) dropDebtLocked(u usage) {
	delete(f.debts, u)
	f.debtors[u.id]--
	if f.debtors[u.id] == 0 {
		delete(f.debtors, u.id)
		delete(f.lastShares, u.id)
	}
}

// makeRoomLocked reports whether a new debt can be kept. The first to go is one that no longer
// counts, and then a small one under a limit that has an equal part of the table or more. So a
// flood of keys under one rule cannot take another rule's part.
func (f *fallback) makeRoomLocked(u usage, d debt) bool {
	if len(f.debts) < f.maxDebts {
		return true
	}
	now := f.store.clock.now()
	importance := func(u *usage, d *debt) []int64 {
		switch crowd := int64(f.debtors[u.id]); {
		case d.reset || d.drawn > 0 || d.refunds != nil:
			return []int64{-crowd, math.MaxInt64}
		case d.ends != 0 && d.ends <= now:
			return []int64{math.MinInt64, 0}
		default:
			return []int64{-crowd, d.cost}
		}
	}
	victim, least, sampled := u, importance(&u, &d), 0
	for other, old := range f.debts { // from a random place
		if rank := importance(&other, &old); slices.Compare(rank, least) < 0 {
			victim, least = other, rank
		}
		sampled++
		if lapsed := least[0] == math.MinInt64; lapsed || sampled >= debtSample && f.debtors[victim.id] >= len(f.debts)/len(f.debtors) {
			break
		}
	}
	if victim != u {
		f.dropDebtLocked(victim)
	}
	return victim != u
}

// keepDebt puts back a debt that was not charged. It is older than any that the key has now.
func (f *fallback) keepDebt(u usage, d debt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if newer, known := f.debts[u]; known {
		if newer.reset {
			d.cost, d.drawn = 0, 0
		}
		newer.refunds, newer.reset = slices.Concat(d.refunds, newer.refunds), d.reset || newer.reset
		newer.cost, newer.drawn = min(d.cost+newer.cost, stint.MaxCount), d.drawn+newer.drawn
		newer.at, newer.topUps = max(d.at, newer.at), cmp.Or(newer.topUps, d.topUps)
		d = newer
	}
	f.setDebtLocked(u, d)
}

func (f *fallback) owes(u *usage) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, known := f.debts[*u]
	return known
}

func (f *fallback) debtsToSave() map[usage]debt {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.debts) > 0 {
		f.debtsSaved.Store(true)
	}
	debts := maps.Clone(f.debts)
	for u, d := range debts {
		if d.refunds != nil { // appendRefund changes them in place
			d.refunds = slices.Clone(d.refunds)
			debts[u] = d
		}
	}
	return debts
}

// takeDebts removes the debts of the keys that are reachable, from the saved state too.
func (f *fallback) takeDebts(reachable func(*usage) bool) map[usage]debt {
	f.taking.Lock()
	defer f.taking.Unlock()
	due := map[usage]debt{}
	f.mu.Lock()
	for u, d := range f.debts {
		if reachable(&u) {
			due[u] = d
			f.dropDebtLocked(u)
		}
	}
	if len(due) > 0 && len(f.debts) == 0 {
		f.debts = map[usage]debt{} // a map does not shrink
	}
	f.mu.Unlock()
	save := f.beforeCharging.Load()
	if len(due) == 0 || save == nil || !f.debtsSaved.Swap(false) || (*save)() {
		return due
	}
	f.debtsSaved.Store(true)
	for u, d := range due {
		f.keepDebt(u, d)
	}
	return nil
}

// chargeDebts sends Redis the debts of the keys that are reachable. What surely did not arrive
// is kept for the next try, with all of the key's debt that comes after it.
func (f *fallback) chargeDebts(reachable func(*usage) bool) {
	due := f.takeDebts(reachable)
	if len(due) == 0 {
		return
	}
	s := f.store
	s.resets.refresh()
	var refunds, resets, charges []task
	var pending []lateRefund // one for each of refunds
	for u, d := range due {
		freshAt := s.resets.freshAt(&u)
		for _, r := range d.refunds {
			refunds, pending = append(refunds, newTask(r.op(&d, s.clock.now(), freshAt), u.subject)), append(pending, r)
		}
		if d.at < freshAt { // the key has been reset since
			continue
		}
		if d.reset {
			resets = append(resets, newTask(&stint.Op{Claim: d.limit.For("").Times(0), Mode: stint.Reset}, u.subject))
		}
		if cost := f.stillCounts(&u, d); cost > 0 {
			charges = append(charges, newTask(&stint.Op{Claim: d.limit.For("").Times(cost), Mode: stint.Force, TopUps: d.topUps}, u.subject))
		}
	}

	unsent := map[usage]debt{}
	keep := func(t *task, add func(*debt)) {
		d, known := unsent[t.usage]
		if !known {
			d = due[t.usage]
			d.refunds, d.reset, d.cost, d.drawn = nil, false, 0, 0
			d.at = max(d.at, s.resets.freshAt(&t.usage)) // its own reset does not cancel it
		}
		add(&d)
		unsent[t.usage] = d
	}
	for i, failure := range s.push(refunds) {
		if failure != nil && !mayHaveRun(failure) {
			keep(&refunds[i], func(d *debt) { d.refunds = append(d.refunds, pending[i]) })
		}
	}
	for _, step := range [][]task{resets, charges} {
		wait := func(t *task) {
			keep(t, func(d *debt) {
				d.reset, d.cost, d.drawn = d.reset || t.Mode == stint.Reset, t.Cost, min(due[t.usage].drawn, t.Cost)
			})
		}
		var ready []task
		for _, t := range step {
			if _, behind := unsent[t.usage]; behind {
				wait(&t)
			} else {
				ready = append(ready, t)
			}
		}
		for i, failure := range s.push(ready) {
			if failure != nil && !mayHaveRun(failure) {
				wait(&ready[i])
			}
		}
	}
	for u, d := range unsent {
		f.keepDebt(u, d)
	}
}

// stillCounts is the part of a debt that has not drained or expired meanwhile,
// up to the limit's capacity. Charging all that a long outage admitted would
// lock the key out for as long again.
func (f *fallback) stillCounts(u *usage, d debt) int64 {
	config := d.share.Config()
	switch kindOf(config.Algorithm) { // read the usage under a huge limit, so that a debt shows in full
	case algorithm.TokenBucket:
		config.Burst = stint.MaxCount
	case algorithm.LeakyBucket:
	default:
		config.Rate.Count = stint.MaxCount
	}
	unbounded := stint.NewLimit(config)
	peek := []stint.Op{{Claim: unbounded.For(string(u.subject[:])), Mode: stint.Peek}}
	f.apply(peek)
	return d.drawn + min(d.cost-d.drawn, unbounded.Capacity()-peek[0].Verdict.Remaining, d.limit.Capacity())
}
