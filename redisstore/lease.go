package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

const (
	// leaseTerm is how long a node may spend a grant. In any span of time a fleet admits at most
	// what the limit allows in a span that much longer. A fixed window's grant ends with the
	// window, so its count stays exact.
	leaseTerm = 100 * time.Millisecond

	// A grant is at most what is left ÷ (leaseSharers × nodes), so grants shrink
	// to nothing as a key runs out, and little is stranded on a quiet node.
	leaseDivisor = 4
	// A grant is at most leaseGrowth times the demand since the last one.
	leaseGrowth = 4
)

// A grant is a batch of quota that Redis counts as spent.
type grant struct {
	limit          stint.Limit
	size           int64
	redisLeft      int64 // what Redis had left after it
	until          int64 // when it stops counting, by Redis's clock
	spentAt        int64 // when Redis granted it
	asked, expires int64 // on the steady clock

	left atomic.Int64 // negative once the grant has ended
}

func (g *grant) serves(t *task, now int64) bool {
	return now >= g.asked && now < g.expires && sameLimit(g.limit, t.Limit)
}

// add changes what is left, unless too little is left or the grant has ended.
func (g *grant) add(units int64) (left int64, ok bool) {
	for {
		old := g.left.Load()
		if old < 0 || old+units < 0 {
			return 0, false
		}
		if g.left.CompareAndSwap(old, old+units) {
			return old + units, true
		}
	}
}

// A lease lets a node answer a busy key from memory. The node takes a grant of quota ahead,
// which Redis counts as spent, and spends it without a lock. When the grant runs out, one
// caller asks for the next, sized to last one term at the recent demand, while the others wait
// for it. For a key with 1,000 requests a second on this node:
//
//	  0 ms  The first request goes to Redis. No demand is known, so the grant is empty.
//	  1 ms  The next asks for its cost and a grant of 4. Grants then grow fourfold,
//	        up to 100, which is one term's demand.
//	112 ms  A request takes a grant of 100.
//	152 ms  Traffic stops, with 60 left.
//	212 ms  The term ends, and the 60 are refunded to Redis.
//	312 ms  A second term has passed with no request, so the node forgets the key.
//
// Redis gives less than was asked for when the key is nearly exhausted. Callers then stop
// waiting for grants, and ask Redis like any others.
type lease struct {
	store *Store
	usage usage
	grant atomic.Pointer[grant]
	timer *time.Timer // gives back what is left, and later forgets the key

	mu        sync.Mutex
	demand    int64         // since the grant was asked for; what the grant served is added when it ends
	scarce    bool          // Redis had little to spare, so waiting for a grant is no use
	refilling chan struct{} // while one caller is asking Redis for the next
	idle      bool          // a term has ended since the last refill
	gone      bool          // the key is forgotten, or the store is closed
}

// take answers a task from the lease, and asks for a new grant if need be. It
// reports false if the task must go to Redis like any other.
func (l *lease) take(ctx context.Context, t *task) (bool, error) {
	for waited := false; ; waited = true {
		g := l.grant.Load()
		spent := l.spend(g, t)
		if spent {
			yieldSometimes()
			return true, nil
		}
		l.mu.Lock()
		refilling := l.refilling
		switch {
		case l.grant.Load() != g && !waited:
			l.mu.Unlock()
			continue
		case refilling == nil && !l.gone:
			err := l.refillAndUnlock(ctx, t)
			return err == nil, err
		case l.gone || l.scarce || waited:
			l.demand += min(t.Cost, t.Limit.Capacity())
			l.mu.Unlock()
			return false, nil
		}
		l.mu.Unlock()
		select {
		case <-refilling:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (l *lease) spend(g *grant, t *task) bool {
	clock := &l.store.clock
	now := clock.steady()
	if !g.serves(t, now) {
		return false
	}
	left, ok := g.add(-t.Cost)
	if ok {
		at := min(clock.unix(now), g.until)
		t.Verdict, t.grant = stint.Verdict{Allowed: true, Remaining: g.redisLeft + left, At: at, ResetAfter: ticks(g.until - at)}, g
	}
	return ok
}

// refillAndUnlock gives back the old grant, and asks for the task's cost and a new grant,
// in one call. It releases l.mu.
func (l *lease) refillAndUnlock(ctx context.Context, t *task) error {
	now, term := l.store.clock.steady(), leaseTerm.Microseconds()
	tasks := l.endGrantLocked()
	growth := min(float64(term)/float64(max(now-l.grant.Load().asked, 1)), leaseGrowth)
	wanted := int64(min(float64(l.demand)*growth, stint.MaxCount))
	ask := t.with(*t.Op)
	ask.Mode, ask.more = borrow, wanted
	tasks = append(tasks, ask)
	refilled := make(chan struct{})
	l.refilling, l.demand, l.idle = refilled, min(t.Cost, t.Limit.Capacity()), false
	l.mu.Unlock()

	err := l.store.decide(ctx, tasks, false)

	l.mu.Lock()
	defer l.mu.Unlock()
	defer close(refilled)
	l.refilling = nil
	if err != nil {
		return err
	}
	ask = tasks[len(tasks)-1]
	if t.kind == algorithm.FixedWindow {
		term = min(term, ask.Verdict.ResetAfter.Microseconds())
	}
	// The term runs from before Redis read its clock, so it never ends late.
	g := &grant{limit: t.Limit, size: ask.more, redisLeft: ask.Verdict.Remaining, until: ask.Refund(0).Until, spentAt: ask.Verdict.At, asked: now, expires: now + term}
	g.left.Store(g.size)
	l.grant.Store(g)
	l.scarce = g.size < wanted && g.size/batchRequests < t.Cost
	l.timer.Reset(leaseTerm)
	t.Verdict = ask.Verdict
	t.Verdict.Remaining += g.size
	return nil
}

// endGrantLocked ends the grant, and returns a task that refunds what was left, if any.
func (l *lease) endGrantLocked() []task {
	g := l.grant.Load()
	left := g.left.Swap(-1)
	if left >= 0 {
		l.demand += g.size - left
	}
	if left <= 0 {
		return nil
	}
	refund := stint.Op{Claim: stint.Claim{Limit: g.limit, Cost: -left}, Mode: stint.Force, Until: g.until, SpentAt: g.spentAt}
	return []task{newTask(&refund, l.usage.subject)}
}

// expire ends the grant when its term is over. It reports true, so that the key is forgotten,
// once a further term has passed without a new grant.
func (l *lease) expire() (gone bool) {
	l.mu.Lock()
	var refund []task
	if l.refilling == nil {
		refund = l.endGrantLocked()
		l.gone = l.gone || l.idle
		l.idle = true
	}
	gone = l.gone
	if !gone {
		l.timer.Reset(leaseTerm)
	}
	l.mu.Unlock()
	if refund != nil {
		_ = l.store.decide(context.Background(), refund, false) // it can fail only on a wrong setup, and Redis gave the grant
	}
	return gone
}
