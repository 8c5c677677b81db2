package redisstore

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/algorithm"
)

const (
	// refusalLife is the longest that a refusal is repeated without asking
	// Redis, in ticks, and so how late a refund on another node may be seen.
	refusalLife = 1_000_000
	// floodAfter is how many refusals in a row Redis gives before this node
	// repeats them. A caller that heeds a refusal always gets Redis's own figures.
	floodAfter = 3

	refusalSets = 4096
	refusalWays = 4
)

// refusals remembers the keys that have run out, in fixed memory. That spares
// Redis a flood, and keeps them refused when Redis fails.
type refusals struct {
	clock *clock
	seed  maphash.Seed
	sets  []refusalSet
}

type refusalSet struct {
	ways [refusalWays]atomic.Pointer[exhaustion]

	mu      sync.Mutex // for writers
	cleared int64      // when a refund or reset last came back
}

// An exhaustion is a verdict that refused, or that left nothing.
type exhaustion struct {
	usage          usage
	limit          stint.Limit
	cost           int64
	verdict        stint.Verdict
	sent, received int64 // Redis gave the verdict between these steady times
	strikes        int

	counted atomic.Bool // in this node's share, during an outage
}

// aged is the verdict as it stands at a later time. Its wait is never too short.
func (e *exhaustion) aged(now int64) stint.Verdict {
	v, age := e.verdict, max(now-e.received, 0)
	v.At += age
	v.ResetAfter = max(v.ResetAfter-ticks(age), 0)
	if v.RetryAfter != stint.Never {
		v.RetryAfter = max(v.RetryAfter-ticks(age), 0)
	}
	return v
}

// refuses reports whether the task would certainly be refused too, with no other traffic.
func (e *exhaustion) refuses(t *task, now int64) bool {
	dearer := t.Cost > e.cost && t.Cost <= t.Limit.Capacity() // above that it has no wait at all
	return (t.Cost == e.cost || dearer) && now-e.sent < e.verdict.RetryAfter.Microseconds()
}

func (r *refusals) init(c *clock) {
	r.clock, r.seed, r.sets = c, maphash.MakeSeed(), make([]refusalSet, refusalSets)
}

func (r *refusals) setOf(u *usage) *refusalSet {
	return &r.sets[(maphash.Bytes(r.seed, u.subject[:])^maphash.String(r.seed, u.id))%refusalSets]
}

// find returns what is known of a task's key, under the task's own plan.
func (r *refusals) find(t *task) *exhaustion {
	set := r.setOf(&t.usage)
	for i := range set.ways {
		if e := set.ways[i].Load(); e != nil && e.usage == t.usage && sameLimit(e.limit, t.Limit) {
			return e
		}
	}
	return nil
}

// answer refuses a request that is part of a flood, and reports whether it did.
// A key that this node has not seen run out is taken to have room, so the wait
// is too short if another node has just emptied one.
func (r *refusals) answer(tasks []task) bool {
	if r.clock.injected != nil {
		return false
	}
	var room [4]*exhaustion
	known, flooded := room[:0], false
	for i := range tasks {
		var e *exhaustion
		if tasks[i].Mode == stint.Enforce {
			e = r.find(&tasks[i])
		}
		known, flooded = append(known, e), flooded || e != nil && e.strikes >= floodAfter
	}
	if !flooded {
		return false
	}

	now, flood := r.clock.steady(), -1
	for i, e := range known {
		switch t := &tasks[i]; {
		case e == nil:
		case now-e.sent < refusalLife && e.refuses(t, now):
			if t.Verdict = e.aged(now); e.strikes >= floodAfter {
				flood = i
			}
		case e.aged(now).ResetAfter > 0:
			return false // it may have the longer wait, which only Redis knows
		default:
			known[i] = nil
		}
	}
	for i, e := range known {
		if t := &tasks[i]; e == nil && flood >= 0 {
			t.Verdict = stint.Verdict{Allowed: true, Remaining: max(t.Cost, 0), At: tasks[flood].Verdict.At}
		}
	}
	return flood >= 0
}

// learn takes note of Redis's verdicts.
func (r *refusals) learn(tasks []task, dry bool, sent, received int64) {
	refused := dry || !admitted(tasks)
	for i := range tasks {
		t := &tasks[i]
		switch v := &t.Verdict; {
		case t.kind == algorithm.Concurrency: // a slot may come free at any moment
		case t.givesBack() || t.more > 0:
			r.forget(&t.usage)
		case !v.Allowed && (t.Mode == stint.Enforce || t.Mode == borrow):
			if sharedCost(tasks, i) == 0 { // else the verdict is about a sum of costs
				r.remember(t, sent, received)
			}
		case refused:
			if t.Mode == stint.Enforce && r.find(t) != nil {
				r.forget(&t.usage) // it has room again
			}
		case v.Remaining == 0 && t.spent():
			r.remember(t, sent, received)
		}
	}
}

// remember replaces the key's last verdict, or else the one that ends soonest.
func (r *refusals) remember(t *task, sent, received int64) {
	e := &exhaustion{usage: t.usage, limit: t.Limit, cost: t.Cost, verdict: t.Verdict, sent: sent, received: received}
	set := r.setOf(&t.usage)
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.cleared > sent {
		return // the verdict may be older than that refund
	}
	victim, soonest := 0, int64(math.MaxInt64)
	for i := range set.ways {
		old, ends := set.ways[i].Load(), int64(0)
		if old != nil && old.usage == e.usage {
			if victim = i; sent-old.received < 2*refusalLife {
				e.strikes = old.strikes
			}
			break
		}
		if old != nil {
			ends = old.received + old.verdict.ResetAfter.Microseconds()
		}
		if ends < soonest {
			victim, soonest = i, ends
		}
	}
	if !e.verdict.Allowed {
		e.strikes = min(e.strikes+1, floodAfter)
	}
	set.ways[victim].Store(e)
}

func (r *refusals) forget(u *usage) {
	set, now := r.setOf(u), r.clock.steady()
	set.mu.Lock()
	defer set.mu.Unlock()
	if r.clock.injected == nil {
		set.cleared = now + 1 // the whole of this tick
	}
	for i := range set.ways {
		if e := set.ways[i].Load(); e != nil && e.usage == *u {
			set.ways[i].Store(nil)
		}
	}
}
