package redisstore

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

const (
	// fallbackKeys bounds the keys that a node counts alone.
	fallbackKeys = 1_000_000
	// refuseHint is the wait given by a limit that refuses while Redis is down.
	refuseHint = time.Second
)

// fallback decides from memory while Redis is failing.
//
// By default each node enforces its share of a key: what the key had left when Redis last spoke
// of it, divided by the number of nodes. What the node admits is recorded as a debt, and charged
// to Redis when it recovers. For a fixed window of 90 an hour on 3 nodes, where this node saw
// key A at 84 and has never seen B:
//
//	0 s   Redis stops answering. The calls in flight time out, and the lane's breaker opens.
//	1 s   A gets 2 on this node, from [knownUsage], and B gets up to 30.
//	      B is admitted 20 times, which is a debt of 20.
//	9 s   A probe succeeds. The node charges 20 to B in Redis, then closes the breaker.
//
// A window's share is a smaller count, for as long as the known usage lasts. A bucket's share
// starts partly used, and refills from there. A share starts again only from a newer answer, so
// a Redis that fails repeatedly does not give out a fresh one each time.
type fallback struct {
	store         *Store
	local         atomic.Pointer[stint.MemoryStore]
	offset        atomic.Int64 // the clock's, when followClock last looked
	alwaysRefused stint.Op     // added to a dry run, so that the local store spends nothing

	mu         sync.Mutex
	maxDebts   int
	debts      map[usage]debt
	debtors    map[string]int         // how many debts each limit has, by its ID
	lastShares map[string]stint.Limit // likewise

	taking         sync.Mutex  // so that no lane charges while another is saving
	debtsSaved     atomic.Bool // the saved state may hold some of the debts
	beforeCharging atomic.Pointer[func() bool]
}

func (f *fallback) init(s *Store) {
	f.store, f.maxDebts = s, maxDebts
	f.debts, f.debtors, f.lastShares = map[usage]debt{}, map[string]int{}, map[string]stint.Limit{}
	f.local.Store(f.newLocal())
	f.offset.Store(s.clock.offset.Load())
	f.alwaysRefused.Claim = stint.FixedWindow("(nothing)", stint.PerSecond(0)).For("")
}

func (f *fallback) newLocal() *stint.MemoryStore {
	return stint.NewMemoryStore(stint.MemoryConfig{MaxKeys: fallbackKeys, Clock: f.store.Now})
}

// followClock starts the shares again after Redis's clock has stepped back, since they would
// not refill until it had caught up. It waits until the debts, which need them, are charged.
func (f *fallback) followClock() {
	f.mu.Lock()
	owing := len(f.debts) > 0
	f.mu.Unlock()
	if owing || !f.store.allUp() {
		return
	}
	offset := f.store.clock.offset.Load()
	if f.offset.Swap(offset)-offset > time.Second.Microseconds() {
		f.local.Store(f.newLocal()) // the old one has no timer to stop
		f.store.known.updateAll(func(_ *usage, entry *knownKey) { entry.shared = false })
	}
}

// decide answers a request from this node's share of each limit. If Redis may
// have charged it already, it is not charged again.
func (f *fallback) decide(tasks []task, dryRun, charged bool) {
	f.store.health.fallbacks.Add(1)
	ops := make([]stint.Op, len(tasks), 2*len(tasks)+1)
	refused, waits := make([]*stint.Verdict, len(tasks)), make([]time.Duration, len(tasks))
	for i := range tasks {
		t := &tasks[i]
		used, lasts := f.knownUse(t)
		ops[i], waits[i] = f.localOp(t, used), lasts
		refused[i] = f.refusal(t, &ops[i], used, lasts)
		if refused[i] != nil {
			dryRun = dryRun || t.Mode == stint.Enforce || t.Mode == borrow
			ops[i].Mode = stint.Peek
		} else if ops[i].Mode == stint.Enforce && ops[i].Cost < t.Cost {
			rest := ops[i] // localOp cut the cost down to the share; the rest leaves the share in debt
			rest.Mode, rest.Cost = stint.Force, t.Cost-rest.Cost
			ops = append(ops, rest)
		}
	}
	if dryRun {
		ops = append(ops, f.alwaysRefused)
	}
	f.apply(ops)

	for i := range tasks {
		t := &tasks[i]
		t.Verdict, t.more = ops[i].Verdict, 0
		if refused[i] != nil {
			t.Verdict = *refused[i]
		} else if t.Limit.Config().OnStoreFailure == stint.FailAllow {
			t.Verdict.Allowed, t.Verdict.RetryAfter = true, 0
		}
		if waits[i] > 0 && t.Cost <= t.Limit.Capacity() { // the share grows when the known usage ends
			t.Verdict.RetryAfter = min(t.Verdict.RetryAfter, waits[i])
		}
		t.Verdict.Fallback = true
	}
	if dryRun || !admitted(tasks) {
		return
	}
	for i := range tasks {
		t := &tasks[i]
		if t.isRefundOrReset() {
			f.store.exhaustedKeys.forget(&t.usage)
		}
		if t.Mode == stint.Reset && t.kind != algorithm.Concurrency {
			f.store.resets.note(t)
		}
		if t.kind != algorithm.Concurrency && (t.Mode == stint.Reset || !charged && (t.spent() || t.Cost < 0)) {
			if late := f.addDebt(t, ops[i].Limit); late > 0 {
				f.noteLateRefund(t, late)
			}
		}
	}
}

// noteLateRefund widens a window's share by a refund that Redis has yet to get.
func (f *fallback) noteLateRefund(t *task, amount int64) {
	if t.refundsRedis() {
		t.Verdict.Drawn = -min(t.Drawn, amount) // so that the account's balance is read again after the outage
	}
	f.store.known.update(&t.usage, func(entry *knownKey) {
		if t.kind > algorithm.LeakyBucket && entry.at >= t.SpentAt && (t.Until == 0 || t.Until > t.Verdict.At) {
			entry.refunded = min(entry.refunded+amount-min(t.Drawn, amount), entry.used)
		}
	})
}

func (f *fallback) apply(ops []stint.Op) {
	_ = f.local.Load().Decide(context.Background(), ops) // it fails only on a bad clock, which Decide has checked
}

// knownUse starts a task's share from the last that Redis said of its key. For a window it
// returns the usage to leave out of the share, and how long that lasts.
func (f *fallback) knownUse(t *task) (used int64, lasts time.Duration) {
	if t.Limit.Config().OnStoreFailure != stint.FailShare {
		return 0, 0
	}
	s, bucket := f.store, t.kind <= algorithm.LeakyBucket
	s.known.update(&t.usage, func(entry *knownKey) {
		s.resets.apply(&t.usage, entry)
		now := s.clock.steady()
		net := entry.reading
		net.used -= entry.refunded
		used, lasts = net.usedAt(now), ticks(entry.left(now))
		if entry.shared {
			return
		}
		entry.shared = true
		claim := f.localOp(t, 0).Claim
		if !f.owes(&t.usage) { // Redis's figure includes what earlier shares admitted
			f.apply([]stint.Op{{Claim: claim, Mode: stint.Reset}})
		}
		if bucket {
			claim.Cost = max(claim.Limit.Capacity()-shareOf(t.Limit.Capacity()-used, s.fleet.size.Load()), 0)
			f.apply([]stint.Op{{Claim: claim, Mode: stint.Force}})
		}
	})
	if bucket || used == 0 {
		return 0, 0
	}
	return used, lasts
}

// shareOf divides an amount between nodes, and rounds up.
func shareOf(amount, nodes int64) int64 {
	if amount < 0 {
		return amount / nodes
	}
	return (amount + nodes - 1) / nodes
}

// localOp is a task's op on this node's share of its limit, less a window's known usage.
func (f *fallback) localOp(t *task, used int64) stint.Op {
	op, config := *t.Op, t.Limit.Config()
	op.Key = string(t.usage.subject[:])
	if op.Mode == borrow {
		op.Mode = stint.Enforce
	}
	op.TopUps = f.shareOfTopUps(t.TopUps)
	if t.refundsRedis() { // the share has none of that spend, except that a bucket's began with its part
		op.Cost = 0
		if t.kind <= algorithm.LeakyBucket && config.OnStoreFailure == stint.FailShare && t.TopUps == nil {
			op.Cost = shareOf(t.Cost, f.store.fleet.size.Load())
		}
	}
	if config.OnStoreFailure == stint.FailAllow {
		if op.Mode == stint.Enforce || op.Mode == stint.Observe {
			op.Mode = stint.Force
		}
		return op
	}
	if nodes := f.store.fleet.size.Load(); config.Rate.Count > 0 && (nodes > 1 || used > 0) {
		// A count of 0 would keep no usage, so refusal deals with a key that has nothing left.
		config.Rate.Count, config.Burst = max(shareOf(config.Rate.Count-used, nodes), 1), shareOf(config.Burst, nodes)
		if op.TopUps != nil && used >= t.Limit.Capacity() {
			config.Rate.Count = 0
		}
		op.Limit = stint.NewLimit(config)
	}
	// A cost that fits the limit but not a share passes if the share is unused.
	if op.Mode != stint.Force && t.kind != algorithm.LeakyBucket && t.Cost <= t.Limit.Capacity() && (op.TopUps == nil || t.Cost <= t.Limit.Capacity()-used) {
		op.Cost = min(op.Cost, op.Limit.Capacity())
	}
	return op
}

// shareOfTopUps is this node's part of what was left when the balance was last recorded, or nil
// if nothing was. A later record starts a new share.
func (f *fallback) shareOfTopUps(t *stint.TopUps) *stint.TopUps {
	if t == nil || t.Granted <= t.Spent {
		return nil
	}
	return &stint.TopUps{ID: t.ID + "/" + strconv.FormatInt(t.Spent, 10), Granted: shareOf(t.Granted-t.Spent, f.store.fleet.size.Load())}
}

// refusal returns the verdict of a task that must be refused even if its share has room, or
// else nil.
func (f *fallback) refusal(t *task, local *stint.Op, used int64, lasts time.Duration) *stint.Verdict {
	capacity := t.Limit.Capacity()
	switch {
	case local.Mode == stint.Force || t.isRefundOrReset():
	case t.Limit.Config().OnStoreFailure == stint.FailRefuse:
		return &stint.Verdict{RetryAfter: refuseHint, At: f.store.clock.now()}
	case local.TopUps == nil && used > 0 && t.Cost > capacity-used && t.Cost <= capacity:
		return &stint.Verdict{Remaining: max(capacity-used, 0), RetryAfter: lasts, ResetAfter: lasts, At: f.store.clock.now()}
	}
	return nil
}
