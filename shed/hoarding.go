package shed

import (
	"math"
	"time"
)

// Under a fixed limit a request holds its slot however long it lasts, so one caller whose requests
// do not end could take every slot. The last quarter is therefore kept from such a caller, while
// there are others to use it. A caller whose requests do end may still use the whole limit.

// hoarderRank is below every other, and is not admitted to the reserve.
const hoarderRank rank = 0

// othersFor is how long room is kept for a caller or a route after its last answer.
const othersFor = time.Minute

// reserveFrom is how many requests are in flight when the reserve begins.
func (p *pool) reserveFrom() int { return p.limit - p.limit/4 }

// lastServed holds the last two callers whose requests were answered, the latest first.
type lastServed [2]struct {
	caller uint64
	at     time.Duration
}

func (l *lastServed) note(caller uint64, now time.Duration) {
	if l[0].caller != caller {
		l[1] = l[0]
	}
	l[0].caller, l[0].at = caller, now
}

// hoards reports whether the caller of s has most of the oldest requests in flight, and those have
// lasted oddly long or it has had no answer since they began.
func (p *pool) hoards(s *slot, now time.Duration) bool {
	if s.caller == unknownCaller || p.running.len < p.reserveFrom() || p.limit == p.reserveFrom() {
		return false
	}
	var answered time.Duration
	hasCompany := false
	for _, served := range p.lastServed {
		if served.caller == s.caller {
			answered = served.at
		} else if served.caller != unknownCaller && now-served.at < othersFor {
			hasCompany = true
		}
	}
	var seen, stuck int
	for held := range p.running.all {
		if seen == looks || !hasCompany {
			break
		}
		seen++
		if held.route != nil && held.caller == s.caller && (held.since >= answered || now-held.since > oddRise*p.pressure.latency) {
			stuck++
		}
	}
	return 2*stuck > seen
}

// A slow route could fill a fixed limit too, and so could new addresses that hang. While requests
// pile up on some routes, the queue is admitted only up to a reserve. The requests that have no part
// in the pile go straight to that. It is sized by their traffic, so health checks cost a busy, slow
// route only a few slots. For a limit of 160, and 100 searches a second that take 100 ms:
//
//	  0 ms  /reports hangs, at 400 requests a second.
//	200 ms  It holds half of the limit. Searches have 10 in flight, so the reserve is 40.
//	300 ms  120 are in flight, and /reports starts to queue. Searches do not.

// few is how many requests any route may have in flight without standing out.
const few = 2

// sizeReserveLocked sets the reserve, which is 0 unless piles hold a third of the limit, and
// decides again which waiting requests may use it.
func (g *Gate) sizeReserveLocked(now time.Duration) {
	p := g.first
	last := p.reserve
	p.reserve, p.hog = 0, unknownCaller
	if 3*p.running.len < p.limit {
		return
	}
	var piled int
	var load float64
	for r := range g.routes.All {
		isPiled := r.piledUp(now)
		if isPiled {
			piled += r.inFlight
		}
		if r.samples > 0 && now-r.lastEnd < othersFor && (!isPiled || r.sparesRegulars(now)) {
			load += r.load(now)
		}
	}
	if 3*piled >= p.limit && load > 0 {
		p.reserve, p.hog = min(4+int(4*load), p.limit/4), p.oldestCaller(func(*slot) bool { return true })
		// A call that hangs never gives its slot back, so a quiet moment must not shrink the reserve.
		if p.reserve >= last || now-p.reserveSized > othersFor {
			p.reserveSized = now
		} else {
			p.reserve = last
		}
	}
	for rank := range p.queue.used.all {
		for s := range p.queue.ranks[rank].all {
			s.spared = p.reserve > 0 && rank != hoarderRank && p.spares(s, now)
			p.bypassDue = p.bypassDue || s.spared
		}
	}
}

// spares reports whether s may use the reserve.
func (p *pool) spares(s *slot, now time.Duration) bool {
	r := s.route
	return !r.piledUp(now) || s.regular && r.sparesRegulars(now) || p.hog != unknownCaller && s.caller != p.hog
}

// hasSpareFor reports whether a spared request can start. A flood of quick requests could fill the
// reserve in its turn, so the last slots are for routes that have only a few in flight.
func (p *pool) hasSpareFor(s *slot) bool {
	alike := s.route.inFlight
	if s.regular {
		alike -= s.route.strangers
	}
	if alike < few {
		return p.running.len < p.limit
	}
	return p.running.len < p.limit-min(few, p.reserve/2)
}

// load is how many requests the route would have in flight if they were as quick as they used to
// be. For a route that was slow from the start, that is as quick as the routes before it.
func (r *routeState) load(now time.Duration) float64 {
	latency := math.Exp(r.usual)
	if r.before > 0 {
		latency = min(latency, oddRise*float64(r.before))
	}
	return latency / float64(max(r.meanGap, (now-r.lastEnd)/4, 1))
}

// piledUp reports whether the route has far more requests in flight than its answers
// account for. Anyone can invent a path, so one with no history goes by its prefix too.
func (r *routeState) piledUp(now time.Duration) bool {
	switch {
	case !r.known():
		return r.underPile || r.inFlight > few
	case float64(r.inFlight) <= few+4*r.load(now):
		return false
	}
	return r.inFlight > r.pool.limit/8 || r.isOdd(r.meanAge(now))
}

// sparesRegulars reports whether the route's pile is of strangers' requests alone.
func (r *routeState) sparesRegulars(now time.Duration) bool {
	regulars := r.inFlight - r.strangers
	return r.known() && r.strangers > regulars && float64(regulars) <= max(few+4*r.load(now), float64(r.pool.limit/8))
}
