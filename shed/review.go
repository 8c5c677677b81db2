package shed

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	reviewInterval = 20 * time.Millisecond
	maxPools       = 8
)

// reviewLocked sorts the routes into pools, one for each bottleneck.
//
// All routes start in the first pool. Requests that queue at one bottleneck are all delayed by
// about the same time. So when some routes are strained, and another route's requests go through
// at their usual latency in the same crowd, that route is a witness that the bottleneck is not the
// whole service. The strained routes then move to a pool of their own, with their requests. With no
// witness nothing moves, and one limit holds all of them.
//
// A route that is strained later joins a pool whose delay is like its own. A pool that has had no
// trouble for a while rejoins the first. For /search and /reports, which both take 50 ms:
//
//	  0 ms  The database behind /reports stalls, and its requests pile up.
//	150 ms  They fill the limit. Requests for both routes start to queue.
//	200 ms  /reports is strained. /search is healthy, so its requests bypass the limit.
//	250 ms  Those have ended in 50 ms. /reports moves to a new pool, and is shed there.
//	  60 s  The database recovers.
//	 ~70 s  The pools are one again.
func (g *Gate) reviewLocked(now time.Duration) {
	if now >= g.nextReview { // apart, so that this is inlined
		g.sortRoutesLocked(now)
	}
}

func (g *Gate) sortRoutesLocked(now time.Duration) {
	g.nextReview = now + reviewInterval
	if g.fixed {
		g.sizeReserveLocked(now)
	}
	if !g.adaptive {
		return
	}
	for _, p := range g.pools {
		p.pressure.review(now)
		p.delay, p.strained, p.hog = 0, 0, unknownCaller
		if !p.pressed() && now-p.troubled > max(50*p.pressure.latency, 5*time.Second) {
			p.calm = now
		}
	}
	if len(g.pools) == 1 && g.first.running.len < minSpare/2 && g.overdue.len == 0 && !g.first.pressed() {
		return
	}
	g.measureDelaysLocked(now)
	for i, p := range g.pools {
		p.findHog(now)
		p.findClog(now)
		if now < p.stalledUntil {
			g.findStallersLocked(p, now)
		}
		p.bypassDue = p.delay > 0 || p.hog != unknownCaller || now < p.cloggedUntil
		if p.delay > 0 || p.pressed() {
			p.troubled = now
		}
		if p.delay > 0 && (g.joinAlikeLocked(p, g.pools[i+1:], now) || g.splitLocked(p, now)) {
			return
		}
		if i > 0 && p.calm > p.troubled {
			g.rejoinLocked(p, now)
			return
		}
	}
}

// measureDelaysLocked sets each pool's delay to the geometric mean for the requests of its
// strained routes. One odd request on a quiet route then counts for little.
func (g *Gate) measureDelaysLocked(now time.Duration) {
	for r := range g.routes.All {
		if delay := r.delay(now); delay > 0 {
			r.blamed = now
			r.pool.strained += r.inFlight
			r.pool.delay += float64(r.inFlight) * math.Log(delay)
		}
	}
	for _, p := range g.pools {
		if p.strained > 0 {
			p.delay = math.Exp(p.delay / float64(p.strained))
		}
	}
}

// joinAlikeLocked moves the strained routes of p to one of others that has the same delay. It
// reports whether any moved.
func (g *Gate) joinAlikeLocked(p *pool, others []*pool, now time.Duration) bool {
	for _, other := range others {
		// Both must be answering, as the delay of calls that hang passes through every value.
		if float64(now-other.lastEnd) > other.delay/2 {
			continue
		}
		alike := func(r *routeState) bool {
			delay := r.delay(now)
			return delay > other.delay/3 && delay < 2*other.delay && float64(now-r.lastEnd) < delay/2
		}
		if g.moveLocked(p, other, alike, now) {
			return true
		}
	}
	return false
}

// splitLocked gives the most delayed routes of p a new pool, if they hold enough requests to
// matter and there is a witness. It reports whether it did.
func (g *Gate) splitLocked(p *pool, now time.Duration) bool {
	delay := p.delay
	culprit := func(r *routeState) bool { return r.delay(now) > delay/4 }
	var held int
	var age, slow, quick float64 // the summed age and the latency of the culprits, and the latency of a witness
	var witnessed float64        // the samples of the witnesses, less those of other routes that share the delay
	for r := range g.routes.All {
		if r.pool != p {
			continue
		}
		latency := r.latency(now)
		// A pool that was split off has no healthy routes, but may have two bottlenecks.
		unaffected := r.healthy(now) && latency < delay || p != g.first && r.known() && latency < delay/8
		switch {
		case culprit(r):
			held += r.inFlight
			age += float64(r.inFlight) * float64(r.meanAge(now))
			slow = max(slow, latency)
		case unaffected && r.othersDelay > max(latency, delay/8) && float64(now-r.lastEnd) < delay:
			quick = min(cmp.Or(quick, latency), latency)
			witnessed += r.samples
		case r.known() && !r.healthy(now) && latency-math.Exp(r.usual) > delay/8 && float64(now-r.lastEnd) < delay:
			witnessed -= r.samples
		}
	}
	matters := held >= minSpare || p.pressed() && held >= p.limit/4
	// The witness must be overtaking them now. Their latency alone may be that of a past backlog.
	overtaken := quick > 0 && age > 1.5*quick*float64(held)
	// A quiet route can look healthy by chance, so it does not outweigh busier ones that are delayed.
	if !overtaken || witnessed <= 0 || !matters || len(g.pools) == maxPools {
		return false
	}
	split := newPool(Adaptive(), p.pressure.maxWait, now)
	g.pools = append(g.pools, split)
	g.moveLocked(p, split, culprit, now)
	split.restart(split.running.len+minSpare, time.Duration(slow))
	p.restart(2*p.running.len+minSpare, time.Duration(quick))
	p.delay, p.strained = 0, 0
	return true
}

// rejoinLocked returns the routes of p to the first pool, with room for what they have in flight.
func (g *Gate) rejoinLocked(p *pool, now time.Duration) {
	first, joining := g.first, p.running.len
	g.moveLocked(p, first, func(*routeState) bool { return true }, now)
	g.pools = slices.DeleteFunc(g.pools, func(other *pool) bool { return other == p })
	if !first.pressed() {
		first.restart(first.limit+2*joining, first.pressure.latency)
	}
}

// moveLocked moves the chosen routes of one pool to another, with their requests. It reports
// whether there were any.
func (g *Gate) moveLocked(from, to *pool, chosen func(*routeState) bool, now time.Duration) (moved bool) {
	for r := range g.routes.All {
		if r.pool == from && chosen(r) {
			r.pool, moved = to, true
		}
	}
	if !moved {
		return false
	}
	leaving := func(s *slot) bool { return s.route != nil && s.route.pool == to }
	for s := range from.running.all {
		if leaving(s) && s.bypassed {
			s.bypassed = false
			from.bypassing--
		}
	}
	to.running.take(&from.running, leaving)
	if to.queue.len == 0 {
		to.pressure.noteQueueStart(now)
	}
	to.queue.take(&from.queue, leaving)
	return true
}
