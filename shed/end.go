package shed

import (
	"math"
	"time"

	"github.com/stint/stint"
)

// Respond stops counting a stream as in flight. The time until its header is taken as its
// latency.
func (s *slot) Respond(response stint.Response) {
	if !response.Stream {
		return
	}
	g := s.gate
	now := g.now()
	g.mu.Lock()
	g.finishLocked(s, now, stint.Outcome{})
	s.state = streaming
	g.streams++
	g.serveQueuesAndUnlock(now)
}

func (s *slot) Relay([]byte) {}

// End frees the slot for the next request.
func (s *slot) End(outcome stint.Outcome) {
	g := s.gate
	ended := s.untimed && g.endUntimed(s)
	if ended {
		s.recycle()
		return
	}
	now := g.now()
	g.mu.Lock()
	g.setAsideOverdueLocked(s.pool(), now)
	g.finishLocked(s, now, outcome)
	s.state = over
	g.reviewLocked(now)
	g.serveQueuesAndUnlock(now)
	s.recycle()
}

// finishLocked learns what it can from s, and stops counting it.
func (g *Gate) finishLocked(s *slot, now time.Duration, outcome stint.Outcome) {
	if s.state == streaming {
		g.streams--
		return
	}
	wasted := outcome.Status == 504 || outcome.CallerLeft
	reached := !outcome.Withdrawn && (wasted || !outcome.Unreached)
	// A request that only waited behind a lingerer's backlog does not show that its route answers overdue calls.
	excused := !s.untimed && s.since < g.lastBacklog && !g.isLastingLocked(s.route)
	if s.untimed {
		g.first.sampler.untimedEnds++
	} else {
		if reached && (!wasted || s.wasteIsEvidence(now)) {
			g.observeLocked(s, now, wasted)
		} else if all := &s.route.witnesses; s.lingerer == nil { // it no longer waits for an answer
			all.unanswered = max(all.unanswered-1, 0)
		}
		s.route.end(s)
		if s.lingerer != nil {
			g.noteLingererEndLocked(s, now)
			s.countFor(nil)
		}
	}
	if s.state == overdue {
		g.endOverdueLocked(s, reached && !wasted && !outcome.Unseen && outcome.Status < 500 && !excused)
	} else {
		s.pool().remove(s)
	}
}

// observeLocked learns from a timed request, which must still be counted.
func (g *Gate) observeLocked(s *slot, now time.Duration, wasted bool) {
	r, p := s.route, s.route.pool
	latency := max(now-s.since, 1)
	logLatency := math.Log(float64(latency))
	var rise float64 // the logarithm of latency over the usual
	if r.known() {
		rise = logLatency - r.usual
	}
	if g.fixed && !wasted {
		p.lastServed.note(s.caller, now)
	}
	if s.lingerer == nil && !wasted {
		r.witnesses.unanswered = 0
	}
	p.occupants.note(s.caller, latency, now)
	if p.outlier.excludes(s.caller, rise > logOddRise, wasted, latency, now) {
		if p.pressed() { // its caller ranks by the time that it takes, and not only by its requests
			p.callers.count(s.caller, min(1+int64(latency/max(p.pressure.latency, 1)), 64))
		}
		return
	}
	onTime := !wasted && rise < math.Ln2
	if s.lingerer == nil && g.isQuickLocked(r) && (!wasted || rise >= math.Ln2) {
		if onTime {
			r.witnesses.lastOnTime = max(r.witnesses.lastOnTime, s.since)
		}
		g.noteWitnessLocked(witness{route: r, began: s.since, rise: rise, answered: !wasted}, now)
	}
	limited := s.lingerer != nil && s.lingerer.limit > 0
	if limited && rise > logOddRise && g.isQuickLocked(r) { // its slow requests must not become the route's usual ones
		return
	}
	if onTime && g.adaptive && p.outlier.wasMisled(s.caller) {
		p.restart(max(p.limit, 2*p.running.len+minSpare), latency)
	}
	if onTime && r.known() {
		p.answeringUntil = now + max(8*latency, time.Second)
	}
	if onTime && !s.regular && !p.pressed() {
		g.regulars.add(s.caller, now)
	}
	// A stranger's hang-up must not make the route look slow, or the next one would count as evidence.
	if !wasted || rise > math.Ln2 && !s.stranger() {
		r.observe(logLatency, s.othersDelay, now)
		p.lastEnd = now
	}
	// A lingerer's own limit deals with the delay that its backlog has caused.
	explained := rise > logOddRise && s.since < g.lastBacklog
	if explained || p == g.first && g.adaptive && g.isLastingLocked(r) {
		return
	}
	if s.state == overdue || latency > p.pressure.longRequestAfter() {
		p.pressure.noteLongRequest(latency)
		if g.adaptive && !wasted && p.pressure.allAreLong(now-p.sampler.last) {
			g.countOverdueAgainLocked(p) // all have turned slow, so they were no exceptions
			p.restart(max(p.limit, p.running.len), latency)
		}
		return
	}
	p.pressure.noteLatency(latency)
	p.pressure.longInARow = 0
	p.estimator.Observe(Sample{
		At: now, Gap: p.sampler.gap(now), Latency: latency, Wasted: wasted,
		Joined: s.joined, InFlight: p.running.len, Shedding: p.pressure.shedding, logLatency: logLatency,
		heldBack: p.holdsBackOccupant(),
	})
	p.limit = max(p.estimator.Limit(), 1)
}

// wasteIsEvidence reports whether a hang-up or a timeout says anything about the service.
func (s *slot) wasteIsEvidence(now time.Duration) bool {
	r := s.route
	rise := r.rise(max(now-s.since, 1))
	switch {
	case !r.known(): // anyone can invent a path, so go by the routes around it
		return !s.stranger() || now > r.pool.answeringUntil
	case rise < 0: // the answer was not due yet
		return false
	case r.stalled(now) || r.answersVerySlowly():
		return true
	}
	// The route is answering others on time, and anyone can hang up from a new address.
	return rise > math.Ln2 && !s.stranger()
}
