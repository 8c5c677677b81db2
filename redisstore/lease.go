package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/algorithm"
)

const (
	// LeaseTerm is how long a node may spend quota that it took ahead, for a
	// limit with Lease set. In any span of time a fleet admits at most what the
	// limit allows in a span that much longer. A fixed window's lease ends with
	// the window, so its count stays exact.
	LeaseTerm = 100 * time.Millisecond

	// A lease is at most what is left ÷ (leaseSharers × nodes), so leases shrink
	// to nothing as a key runs out, and little is stranded on a quiet node.
	leaseSharers = 4
	// leaseGrowth bounds a lease by the demand since the last.
	leaseGrowth = 4
	// maxLeases bounds the keys with a lease. Further keys ask Redis each time.
	maxLeases = 10_000
)

// leases holds the quota that this node has taken ahead.
type leases struct {
	store *Store

	mu     sync.RWMutex
	byKey  map[usage]*lease
	closed bool
}

// A lease is one key's batch of quota. Redis counts it as spent.
type lease struct {
	usage usage
	timer *time.Timer // gives back what is left, and later forgets the key

	mu      sync.Mutex
	limit   stint.Limit
	left    int64
	grant   stint.Verdict
	asked   int64         // when it was asked for, on the steady clock
	expires int64         // likewise
	demand  int64         // the costs since it was asked for
	scarce  bool          // Redis had nothing to spare, so waiting for a lease is no use
	filling chan struct{} // while one caller is asking Redis for the next
	idle    bool
	gone    bool
}

// decide takes what it can from leases, asks Redis for the rest of the request,
// and puts everything back if any part is refused.
func (ls *leases) decide(ctx context.Context, tasks []task) error {
	var takenRoom, restRoom [4]task
	taken, rest := takenRoom[:0], restRoom[:0]
	var err error
	refused := false
	for i := range tasks {
		t, done := &tasks[i], false
		if t.leased && t.Mode == stint.Enforce && t.Cost > 0 && !refused && err == nil {
			done, err = ls.take(ctx, t)
		}
		switch {
		case !done:
			rest = append(rest, *t)
		case t.Verdict.Allowed:
			taken = append(taken, *t)
		default:
			refused = true
		}
	}
	if err == nil && len(rest) > 0 {
		if err = ls.store.decide(ctx, rest, refused); err == nil {
			refused = refused || !admitted(rest)
			ls.amend(rest, refused)
		}
	}
	if err != nil || refused {
		ls.putBack(taken)
	}
	return err
}

// take answers a task from its lease, and asks for a new one if need be. It
// reports false if the task must go to Redis like any other.
func (ls *leases) take(ctx context.Context, t *task) (bool, error) {
	clock := &ls.store.clock
	l := ls.open(t)
	if l == nil {
		return false, nil
	}
	for waited := false; ; waited = true {
		l.mu.Lock()
		now := clock.steady()
		if l.covers(t, now) {
			l.left, l.demand = l.left-t.Cost, l.demand+t.Cost
			at := clock.unix(now)
			t.Verdict = stint.Verdict{Allowed: true, Remaining: l.grant.Remaining + l.left, At: at, ResetAfter: ticks(l.until() - at)}
			l.mu.Unlock()
			return true, nil
		}
		filling := l.filling
		if filling == nil && !l.gone {
			err := ls.fill(ctx, l, t, now)
			return err == nil, err
		}
		if l.gone || l.scarce || waited {
			l.demand += min(t.Cost, t.Limit.Capacity())
			l.mu.Unlock()
			return false, nil
		}
		l.mu.Unlock()
		select {
		case <-filling:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (l *lease) covers(t *task, now int64) bool {
	return l.left >= t.Cost && now >= l.asked && now < l.expires && sameLimit(l.limit, t.Limit)
}

// until is when the grant stops counting, by Redis's clock.
func (l *lease) until() int64 { return l.grant.At + l.grant.ResetAfter.Microseconds() }

// fill gives back the old lease and asks for the task's cost and a new one, in
// one call. It is called with l.mu held, and releases it.
func (ls *leases) fill(ctx context.Context, l *lease, t *task, now int64) error {
	term := LeaseTerm.Microseconds()
	pace := min(float64(term)/float64(max(now-l.asked, 1)), leaseGrowth)
	ask := t.with(*t.Op)
	ask.Mode, ask.more = borrow, int64(min(float64(l.demand)*pace, stint.MaxCount))
	wanted, tasks := ask.more, append(ls.surrender(l), ask)
	filled := make(chan struct{})
	l.filling, l.demand, l.asked, l.idle = filled, min(t.Cost, t.Limit.Capacity()), now, false
	l.mu.Unlock()

	err := ls.store.decide(ctx, tasks, false)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.filling = nil
	close(filled)
	if err != nil {
		return err
	}
	ask = tasks[len(tasks)-1]
	l.limit, l.left, l.grant, l.scarce = t.Limit, ask.more, ask.Verdict, ask.more < wanted && ask.more < batchRequests*t.Cost
	if t.kind == algorithm.FixedWindow {
		term = min(term, l.grant.ResetAfter.Microseconds())
	}
	l.expires = now + term // counted from before Redis read its clock, so never late
	l.timer.Reset(LeaseTerm)
	t.Verdict = ask.Verdict
	t.Verdict.Remaining += l.left
	return nil
}

// surrender empties a lease, and returns the refund of what was left, if any.
// It is called with l.mu held. While Redis is down the rest is lost.
func (ls *leases) surrender(l *lease) []task {
	left := l.left
	if l.left = 0; left == 0 || !ls.store.reachable(&l.usage) {
		return nil
	}
	refund := stint.Op{Claim: stint.Claim{Limit: l.limit, Cost: -left}, Mode: stint.Force, Until: l.until()}
	return []task{newTask(&refund, l.usage.subject)}
}

// putBack undoes the tasks that were taken for a request that was then refused.
func (ls *leases) putBack(taken []task) {
	for i := range taken {
		t, kept := &taken[i], false
		if l := ls.find(&t.usage); l != nil && !t.Verdict.Fallback {
			l.mu.Lock()
			if kept = l.filling == nil && !l.idle && l.until() == t.Refund(0).Until; kept {
				l.left += t.Cost
			}
			l.mu.Unlock()
		}
		if !kept {
			ls.store.giveBack(taken[i : i+1])
		}
		t.Verdict.Remaining += t.Cost
	}
}

// amend squares Redis's verdicts with this node's leases, which Redis takes to be spent.
func (ls *leases) amend(tasks []task, refused bool) {
	for i := range tasks {
		t := &tasks[i]
		l := ls.find(&t.usage)
		if l == nil {
			continue
		}
		l.mu.Lock()
		if t.Mode == stint.Reset && !refused {
			l.left = 0
		} else if t.Mode == stint.Peek && l.covers(t, ls.store.clock.steady()) {
			t.Verdict.Allowed, t.Verdict.RetryAfter = true, 0
			t.Verdict.Remaining = min(t.Verdict.Remaining+l.left, t.Limit.Capacity())
		}
		l.mu.Unlock()
	}
}

func (ls *leases) find(u *usage) *lease {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.byKey[*u]
}

// open finds a task's lease or makes an empty one. It returns nil if there is no room.
func (ls *leases) open(t *task) *lease {
	if l := ls.find(&t.usage); l != nil {
		return l
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[t.usage]
	if l == nil && len(ls.byKey) < maxLeases && !ls.closed {
		if ls.byKey == nil {
			ls.byKey = map[usage]*lease{}
		}
		l = &lease{usage: t.usage, limit: t.Limit}
		l.mu.Lock()
		l.timer = time.AfterFunc(LeaseTerm, func() { ls.expire(l) })
		l.mu.Unlock()
		ls.byKey[t.usage] = l
	}
	return l
}

// expire ends a lease's term. A term later, if there is no new one, it forgets the key.
func (ls *leases) expire(l *lease) {
	l.mu.Lock()
	refund := ls.surrender(l)
	forget := l.idle && l.filling == nil
	if l.gone = l.gone || forget; !l.gone {
		l.idle = l.filling == nil
		l.timer.Reset(LeaseTerm)
	}
	l.mu.Unlock()
	if forget {
		ls.mu.Lock()
		delete(ls.byKey, l.usage)
		ls.mu.Unlock()
	}
	if refund != nil {
		ls.store.push(refund)
		ls.store.refusals.forget(&l.usage)
	}
}

// close gives back every lease.
func (ls *leases) close() {
	var refunds []task
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.byKey {
		l.mu.Lock()
		l.gone = true
		l.timer.Stop()
		refunds = append(refunds, ls.surrender(l)...)
		l.mu.Unlock()
	}
	ls.mu.Unlock()
	ls.store.push(refunds)
}
