package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

const resetsKind = "(resets)"

// resets tells the fleet when a key was last reset or credited, and what usage that left.
// Without that, a node that has not seen the key since would go on refusing it in an outage, and
// would give the old usage back to a Redis that had lost its data.
//
// A record's value is four numbers: Redis's time, the usage, how long that lasts, and when the
// key was last made fresh. The record is kept for as long as the usage that it cancels could count.
type resets struct{ records *records }

const resetFormat = "%d %d %d %d"

func resetKey(u *usage) string { return string(u.subject.appendTag(nil)) + u.id }

// isResetOrCredit reports whether an op forgives usage. A refund, which has an Until, only
// takes back a spend.
func (t *task) isResetOrCredit() bool {
	return t.kind != algorithm.Concurrency && (t.Mode == stint.Reset || t.Cost < 0 && t.Until == 0)
}

// note takes in a reset or a credit that has been applied.
func (r resets) note(t *task) {
	s, key, rate, v := r.records.store, resetKey(&t.usage), t.Limit.Config().Rate, &t.Verdict
	periods := max(2, float64(t.Limit.Capacity())/float64(max(rate.Count, 1))) // a sliding window lasts two, and a large burst more
	life := ticks(int64(min(periods*float64(rate.Period.Microseconds()), algorithm.MaxWait)))
	if old, found := r.records.Get(key); found { // from another plan, which may be slower
		life = max(life, old.Expires.Sub(s.Now()))
	}
	left := reading{limit: t.Limit, at: v.At, received: s.clock.steady()}
	if t.Mode != stint.Reset {
		left.used, left.lasts = t.Limit.Capacity()-(v.Remaining-v.TopUpsLeft), v.ResetAfter.Microseconds()
	}
	freshAt := r.freshAt(&t.usage)
	if left.used == 0 {
		freshAt = left.at
	}
	s.known.update(&t.usage, func(entry *knownKey) { *entry = knownKey{reading: left, shared: v.Fallback} })
	if life > 2*time.Second { // else the usage ends before the others would hear
		_ = r.records.Put(context.Background(), key, fmt.Sprintf(resetFormat, left.at, left.used, left.lasts, freshAt), life) // fails only past 100,000
	}
}

// refresh exchanges resets with Redis now, even while the lanes are down. If that fails, the
// node goes by those that it has.
func (r resets) refresh() { _ = r.records.exchange(r.records.store.ctx) }

// freshAt is when a reset or a credit last left a key with no usage, or 0.
func (r resets) freshAt(u *usage) int64 {
	_, at := r.read(u)
	return at
}

// read returns what a key's latest reset or credit left, without a limit. It is zero if there was none.
func (r resets) read(u *usage) (left reading, freshAt int64) {
	if r.records.set.Empty() {
		return left, 0
	}
	if record, found := r.records.Get(resetKey(u)); found {
		_, _ = fmt.Sscanf(record.Value, resetFormat, &left.at, &left.used, &left.lasts, &freshAt) // junk leaves zeros
	}
	return left, freshAt
}

// LastReset tells the limiter which refunds a reset has made void.
func (r resets) LastReset(op *stint.Op) int64 {
	if r.records.set.Empty() {
		return 0
	}
	t := newTask(op, subjectOf(op.Key))
	return r.freshAt(&t.usage)
}

// apply replaces an entry that is older than its key's latest reset or credit.
func (r resets) apply(u *usage, entry *knownKey) {
	if left, _ := r.read(u); entry.at < left.at {
		left.limit, left.received = entry.limit, entry.received+left.at-entry.at
		*entry = knownKey{reading: left}
	}
}

// learn takes note of Redis's verdicts on a request.
func (s *Store) learn(tasks []task, sent receipt) {
	intact := sent.lane.intact.Load()
	for i := range tasks {
		t := &tasks[i]
		suspect := s.known.learn(t, sent.batch.sent, sent.batch.received, intact)
		if suspect {
			sent.lane.suspect.Store(true)
		}
		if t.isResetOrCredit() && !sent.dryRun && admitted(tasks) {
			s.resets.note(t)
		}
	}
}
