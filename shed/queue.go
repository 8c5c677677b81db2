package shed

import "time"

// A queue holds the requests that wait for room, in one list for each rank. Adding or removing
// a request takes constant time.
//
// The gate first treats a queue as a burst. Everyone is likely to be served, so the oldest
// request of the best rank goes first, and waits are long. If the queue does not empty in time,
// or refuses a request, [pressure] declares an overload. Some must now be refused whatever the
// order, so the newest goes first and waits are short: those who are served have hardly waited,
// and the others find out quickly.
//
// No goroutine serves the queue. Each request that arrives or ends does so, in
// serveQueuesAndUnlock. For a service with a latency of 50 ms, and callers of one rank:
//
//	  0 ms  The limit is reached, and A starts a queue. It may wait 1 s.
//	 20 ms  B joins. A request ends, and A, the oldest, takes its place.
//	501 ms  The queue has not once been empty, so this is an overload. All who
//	        have waited over 50 ms are refused, and the newest are served first.
//	   2 s  Traffic falls.
//	  ~3 s  A period of 800 ms passes with under 1% refused. The overload is over.
type queue struct {
	ranks [priorities * ranksInClass]list
	used  rankSet
	len   int

	turns   uint64 // requests admitted from the queue
	records [priorities * ranksInClass]record
}

// A record is how one rank has fared lately.
type record struct {
	refusedShare float64
	lastTurn     uint64
}

const recordMemory = 32 // requests

func (q *queue) noteAdmitted(r rank) {
	q.turns++
	q.records[r].lastTurn = q.turns
	q.records[r].refusedShare -= q.records[r].refusedShare / recordMemory
}

func (q *queue) noteRefused(r rank) {
	q.records[r].refusedShare += (1 - q.records[r].refusedShare) / recordMemory
}

func (q *queue) push(s *slot) {
	q.ranks[s.rank].push(s)
	q.used.add(s.rank)
	q.len++
}

func (q *queue) remove(s *slot) {
	waiters := &q.ranks[s.rank]
	waiters.remove(s)
	if waiters.len == 0 {
		q.used.remove(s.rank)
	}
	q.len--
}

// take moves the chosen requests of other to q.
func (q *queue) take(other *queue, chosen func(*slot) bool) {
	for rank := range other.used.all {
		from, to := &other.ranks[rank], &q.ranks[rank]
		before := to.len
		to.take(from, chosen)
		q.len += to.len - before
		other.len -= to.len - before
		if to.len > 0 {
			q.used.add(rank)
		}
		if from.len == 0 {
			other.used.remove(rank)
		}
	}
}

// serveQueuesAndUnlock admits or refuses every waiting request that it can, and releases g.mu.
// It notifies those requests after unlocking, because that may run a simulation's callback.
func (g *Gate) serveQueuesAndUnlock(now time.Duration) {
	if len(g.pools) == 1 && g.first.queue.len == 0 { // the usual case: see BenchmarkAdmitAndEnd
		g.mu.Unlock()
		return
	}
	decided := make([]*slot, 0, 8) // on the stack, unless more are decided at once
	for _, p := range g.pools {
		if p.queue.len == 0 {
			continue
		}
		if p.bypassDue && g.fixed {
			decided = g.admitSparedLocked(p, now, decided)
		} else if p.bypassDue {
			decided = g.bypassWaitingLocked(p, now, decided)
		}
		p.pressure.noteQueue(now)
		decided = g.refuseExpiredLocked(p, now, decided)
		decided = g.admitWaitingLocked(p, now, decided)
		decided = g.refuseExcessLocked(p, now, decided)
	}
	g.mu.Unlock()
	for _, s := range decided {
		s.notify()
	}
}

// bypassWaitingLocked admits the waiting requests that may pass the limit. It reads the whole
// queue, so it runs once after each review.
func (g *Gate) bypassWaitingLocked(p *pool, now time.Duration, decided []*slot) []*slot {
	p.bypassDue = false
	for rank := range p.queue.used.all {
		for s := range p.queue.ranks[rank].all {
			if p.mayBypass(s, now) && s.ctx.Err() == nil {
				p.queue.remove(s)
				g.bypassLocked(s, now)
				decided = append(decided, s)
			}
		}
	}
	return decided
}

// admitSparedLocked gives the free slots of a fixed limit to the waiting requests that may use its
// reserve. It reads the whole queue, but only when a slot is free and such a request has waited.
func (g *Gate) admitSparedLocked(p *pool, now time.Duration, decided []*slot) []*slot {
	if p.running.len >= p.limit {
		return decided
	}
	p.bypassDue = false
	for left := p.queue.used; left != (rankSet{}); left.remove(left.best()) {
		for s := range p.queue.ranks[left.best()].all {
			switch {
			case !s.spared || s.ctx.Err() != nil:
			case p.hasSpareFor(s):
				p.queue.remove(s)
				g.startLocked(s, now)
				decided = append(decided, s)
			default:
				p.bypassDue = true
			}
		}
	}
	return decided
}

// refuseExpiredLocked refuses the requests that have waited too long.
func (g *Gate) refuseExpiredLocked(p *pool, now time.Duration, decided []*slot) []*slot {
	if p.queue.len == 0 {
		return decided
	}
	worst := p.queue.used.worst()
	var worseServed uint64 // the latest turn that went to a worse rank
	for rank := range p.queue.used.all {
		// A rank that is often refused, while worse ranks get nothing, has more than the pool can serve.
		record := p.queue.records[rank]
		losing := rank == worst || record.refusedShare > 0.2 && p.queue.turns-worseServed > 8
		worseServed = max(worseServed, record.lastTurn)
		allowedWait := p.pressure.allowedWait(rank, losing, p.limit)
		if losing && !rank.critical() && g.cpu.needsNoQueue(p, now) {
			allowedWait = -1
		}
		for waiters := &p.queue.ranks[rank]; waiters.len > 0 && now-waiters.oldest.since > allowedWait; {
			decided = append(decided, g.dropLocked(waiters.oldest, now))
		}
	}
	return decided
}

// admitWaitingLocked admits from the best rank while there is room: the oldest request in a
// burst, and the newest in an overload. Critical requests stay oldest first for as long as
// there is a lower rank to refuse.
func (g *Gate) admitWaitingLocked(p *pool, now time.Duration, decided []*slot) []*slot {
	for p.queue.len > 0 {
		rank := p.queue.used.best()
		if p.running.len >= g.limitForLocked(p, rank) {
			break
		}
		s := p.queue.ranks[rank].oldest
		if p.pressure.shedding && (!rank.critical() || rank == p.queue.used.worst()) {
			s = p.queue.ranks[rank].newest
		}
		if s.ctx.Err() != nil {
			g.dropLocked(s, now)
		} else {
			p.queue.remove(s)
			p.callers.noteAdmitted(s)
			p.queue.noteAdmitted(rank)
			g.startLocked(s, now)
		}
		decided = append(decided, s)
	}
	return decided
}

// limitForLocked lets critical requests exceed an estimated limit by half, so that they are not
// refused while the estimator tries a lower one.
func (g *Gate) limitForLocked(p *pool, r rank) int {
	switch {
	case r == hoarderRank && g.fixed:
		return p.reserveFrom()
	case r == hoarderRank:
		return p.limit - keptFromOccupant(p.limit)
	case !r.critical():
		return p.limit - p.reserve
	case g.fixed:
		return p.limit
	}
	return p.limit + p.limit/2 + 1
}

// refuseExcessLocked refuses from the worst rank until the queue fits. In an overload the queue
// is kept shorter, so that callers who will be refused find out sooner.
func (g *Gate) refuseExcessLocked(p *pool, now time.Duration, decided []*slot) []*slot {
	const minRoom = 64
	room := g.maxQueue
	if p.pressure.shedding {
		room = min(room, max(p.limit, minRoom))
	}
	for p.queue.len > room {
		decided = append(decided, g.dropLocked(p.queue.ranks[p.queue.used.worst()].oldest, now))
	}
	return decided
}

// dropLocked removes s from the queue without admitting it. That counts as a refusal, unless
// its caller has left.
func (g *Gate) dropLocked(s *slot, now time.Duration) *slot {
	p := s.pool()
	p.queue.remove(s)
	s.state, s.retryAfter = over, p.pressure.retryAfter()
	if s.ctx.Err() == nil {
		g.refused[s.class]++
		p.queue.noteRefused(s.rank)
		p.pressure.noteRefusal(now)
		if g.lingererLocked(s) == nil {
			p.refusingUntil = now + 2*p.pressure.latency
		}
	}
	return s
}
