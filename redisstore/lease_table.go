package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/stint/stint"
)

// maxLeases bounds the keys with a lease. Further keys ask Redis each time.
const maxLeases = 10_000

// leases holds the quota that this node has taken ahead.
type leases struct {
	store *Store

	mu     sync.RWMutex
	byKey  map[usage]*lease
	closed bool
}

// decide takes what it can from leases, asks Redis for the rest of the request,
// and puts everything back if any part is refused.
func (ls *leases) decide(ctx context.Context, tasks []task) error {
	var takenBuffer, restBuffer [4]task
	taken, rest := takenBuffer[:0], restBuffer[:0]
	var err error
	refused := false
	for i := range tasks {
		t, done := &tasks[i], false
		if t.leased && t.Mode == stint.Enforce && t.Cost > 0 && !refused && err == nil {
			l := ls.open(t)
			if l != nil {
				done, err = l.take(ctx, t)
			}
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
		err = ls.store.decide(ctx, rest, refused)
		if err == nil {
			refused = refused || !admitted(rest)
			ls.adjustForGrants(rest, refused)
		}
	}
	if err != nil || refused {
		ls.putBack(taken)
	}
	return err
}

// putBack undoes the tasks that were taken for a request that was then refused.
func (ls *leases) putBack(taken []task) {
	for i := range taken {
		t, kept := &taken[i], false
		if t.grant != nil {
			_, kept = t.grant.add(t.Cost)
		}
		if !kept {
			ls.store.refund(taken[i : i+1])
		}
		t.Verdict.Remaining += t.Cost
	}
}

// adjustForGrants allows for this node's grants, which Redis counts as spent. A peek sees what
// is left of one, and a reset ends it without a refund.
func (ls *leases) adjustForGrants(tasks []task, refused bool) {
	for i := range tasks {
		t := &tasks[i]
		l := ls.find(&t.usage)
		if l == nil {
			continue
		}
		g := l.grant.Load()
		if t.Mode == stint.Reset && !refused {
			g.left.Store(-1)
		} else if left := g.left.Load(); t.Mode == stint.Peek && left >= t.Cost && g.serves(t, ls.store.clock.steady()) {
			t.Verdict.Allowed, t.Verdict.RetryAfter = true, 0
			t.Verdict.Remaining = min(t.Verdict.Remaining+left, t.Limit.Capacity())
		}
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
	if l := ls.byKey[t.usage]; l != nil || len(ls.byKey) >= maxLeases || ls.closed {
		return l
	}
	l := &lease{store: ls.store, usage: t.usage}
	l.grant.Store(new(grant))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(leaseTerm, func() {
		gone := l.expire()
		if gone {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			if ls.byKey[l.usage] == l {
				delete(ls.byKey, l.usage)
			}
		}
	})
	ls.byKey[t.usage] = l
	return l
}

// close gives back every grant.
func (ls *leases) close() {
	var refunds []task
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.byKey {
		l.mu.Lock()
		l.gone = true
		l.timer.Stop()
		if refund := l.endGrantLocked(); ls.store.reachable(&l.usage) {
			refunds = append(refunds, refund...)
		}
		l.mu.Unlock()
	}
	ls.mu.Unlock()
	ls.store.push(refunds)
}
