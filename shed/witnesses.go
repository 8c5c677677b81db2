package shed

import (
	"math"
	"time"
)

// The witnesses of a quick route are its requests that belong to no [lingerer]. They show whether the
// lingerers hold workers that the route needs. Each route has its own, so that a healthy route on
// another backend does not hide the trouble.
type witnesses struct {
	slowness
	lastOnTime time.Duration // the latest start of one that was served on time
	inDoubt    time.Duration // when they last were healthy, or had a lingerer to suspect

	unanswered   int           // how many have come since one was last answered
	waitingSince time.Duration // when the first of those came

	lastArrival, meanGap time.Duration
}

// A witness is one such request.
type witness struct {
	route    *routeState
	began    time.Duration
	rise     float64 // the logarithm of its latency over the usual
	answered bool
	refusing bool // its pool is refusing other witnesses
}

// noteWitnessLocked moves the lingerers' limits by what has become of a witness.
func (g *Gate) noteWitnessLocked(w witness, now time.Duration) {
	all, p := &w.route.witnesses, w.route.pool
	w.refusing = now < p.refusingUntil
	if w.refusing { // the pool keeps latency down by refusing them
		w.rise = max(w.rise, logOddRise)
	}
	w.rise = all.note(w.rise)
	// A new route's quickest requests end first, so its usual latency starts out too low. The rise
	// from that is no sign of trouble.
	if w.answered && all.mean > logHealthyRise/2 && w.route.samples < float64(8*w.route.workersNeeded()) {
		all.accept()
	}
	if !all.high() {
		all.inDoubt = now
		if len(g.lingerers) > 0 && w.answered && !w.refusing && w.rise <= logHealthyRise && all.mean < logHealthyRise/2 {
			g.raiseLingerersLocked(now)
		}
		return
	}
	g.lastHarm = now
	if all.inDoubt < now && g.lowerLingerersLocked(w, now) {
		all.inDoubt = now
	}
	if now-all.inDoubt > 2*p.pressure.longRequestAfter() {
		all.accept()
		g.clearLingerersLocked(now)
	}
}

// noteArrivalLocked takes a request that belongs to no lingerer. When every worker is taken, no request
// ends to show it. So once several have gone unanswered for oddly long, each arrival counts as a slow witness.
func (g *Gate) noteArrivalLocked(s *slot, now time.Duration) {
	r, p := s.route, s.route.pool
	if !g.isQuickLocked(r) {
		if r.inFlight > looks/2 { // watch it before any trouble, to learn what is harmless
			g.addLingererLocked(s.crowd(), r, r.inFlight, now)
		}
		return
	}
	all := &r.witnesses
	gap := now - all.lastArrival
	all.meanGap += (gap - all.meanGap) / recentSamples
	all.lastArrival = now
	// After a pause the count is stale: it may be of requests that have since moved to a lingerer.
	if all.unanswered == 0 || gap > minLongRequest {
		all.unanswered, all.waitingSince = 0, now
	}
	all.unanswered++
	waited := now - all.waitingSince
	if all.unanswered <= 2*few || waited <= minBurst || !r.isOdd(waited) {
		return
	}
	p.stalledUntil = now + minBurst
	g.noteWitnessLocked(witness{route: r, began: now, rise: min(r.rise(waited), logLongRise)}, now)
}

// workersNeeded is ample for the route's witnesses: twice what they have in flight at the usual latency, and a few more.
func (r *routeState) workersNeeded() int {
	return 2*few + int(2*math.Exp(r.usual)/float64(max(r.witnesses.meanGap, 1)))
}
