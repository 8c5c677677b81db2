package shed

import (
	"math"
	"time"

	"github.com/stint/stint"
)

// A pool is a limit and a queue, for routes that are taken to share a bottleneck. A healthy gate
// has one. See [Gate.reviewLocked] for how it comes to have more.
type pool struct {
	estimator    Estimator
	limit        int
	running      list // the oldest first
	queue        queue
	callers      callers
	pressure     pressure
	sampler      sampler
	outlier      outlier
	occupants    occupants
	lastServed   lastServed // kept only under a fixed limit
	reserve      int        // likewise: see sizeReserveLocked
	reserveSized time.Duration

	// The last review set these.
	delay         float64       // that of its strained routes, in nanoseconds, or 0
	strained      int           // the requests that those have in flight
	hog           uint64        // see findHog
	hogIsCritical bool          // all of its oldest requests are
	cloggedUntil  time.Duration // see findClog
	bypassDue     bool          // the queue has not been searched since for requests that may bypass the limit
	calm          time.Duration // when it last had been without trouble for a while
	troubled      time.Duration // when it last had a strained route, or was shedding

	lastEnd        time.Duration
	answeringUntil time.Duration // when its last answer at the usual latency becomes too old to go by
	refusingUntil  time.Duration // soon after it last refused a caller that is no lingerer
	stalledUntil   time.Duration // soon after a route of it was last seen to answer nothing
	bypassing      int           // requests in flight that were let past the limit
}

func newPool(estimator Estimator, maxWait, now time.Duration) *pool {
	return &pool{
		estimator: estimator,
		limit:     estimator.Limit(),
		callers:   newCallers(),
		pressure:  pressure{maxWait: maxWait},
		sampler:   sampler{meanGap: time.Second, last: now},
		troubled:  now,
	}
}

// restart forgets the estimate, which described other traffic than the pool now has. It is only
// for a gate with the adaptive estimator.
func (p *pool) restart(limit int, latency time.Duration) {
	p.estimator, p.limit = adaptiveFrom(limit), limit
	p.pressure = pressure{maxWait: p.pressure.maxWait, clearBy: p.pressure.clearBy}
	p.pressure.noteLatency(latency)
}

// pressed reports whether demand is above the limit.
func (p *pool) pressed() bool { return p.queue.len > 0 || p.pressure.shedding }

// mayBypass reports whether s may pass a limit that another route or another caller has filled
// with slow requests. That serves a healthy route until it has shown that it is not behind their
// bottleneck. If it is, its requests turn slow too, and it stops passing.
func (p *pool) mayBypass(s *slot, now time.Duration) bool {
	if p.bypassing >= max(p.limit, p.running.len-p.bypassing)/2+minSpare/2 {
		return false
	}
	r := s.route
	otherRoute := 4*p.strained > p.running.len && r.healthy(now) && r.latency(now) < p.delay
	// While a hog's backlog is above the limit, nothing leaves the queue, however well it ranks. So a few
	// pass, but not so many that the backlog never drains. Critical requests are above the limit by right.
	draining := p.running.len-p.bypassing > p.limit && p.bypassing < minSpare && !p.hogIsCritical
	otherCaller := p.hog != unknownCaller && s.caller != p.hog && (draining || !r.answersSlowly())
	notClogging := now < p.cloggedUntil && (s.regular || now > r.cloggedUntil) && !r.answersVerySlowly() && !p.floods(s.caller, now)
	return otherRoute || (otherCaller || notClogging || p.shutsOut(s, now)) && r.known()
}

// shutsOut reports whether s is one of a few that must pass, because long requests would keep its far
// quicker route out of the pool. After a stall, long polls count as in flight, and can fill the limit.
// Only quick requests can bring the mean latency down, so that the polls are overdue again.
func (p *pool) shutsOut(s *slot, now time.Duration) bool {
	r, oldest := s.route, p.running.oldest
	if oldest == nil || now-oldest.since <= minLongRequest || !r.isOdd(p.pressure.latency) || p.occupants.include(s.caller, now) {
		return false
	}
	if 8*p.callers.sent.Count(s.caller) > p.callers.sent.Total() { // it may be the cause, so it must not take every turn
		return r.inFlight == 0
	}
	return min(r.inFlight, p.bypassing) < few
}

// findClog looks for a full pool of which a third is held by strangers' requests that have lasted
// oddly long, on routes that still answer on time. New addresses cost nothing, so together they
// can be a hog. The finding stands until those requests are overdue, and others like them have had
// time to take their place.
func (p *pool) findClog(now time.Duration) {
	if p.running.len < p.limit || p.pressure.samples == 0 {
		return
	}
	until := now + p.pressure.longRequestAfter()
	var clogging, others int
	for s := range p.running.all {
		if s.route != nil && s.stranger() && s.route.isOdd(now-s.since) && !s.route.answersSlowly() {
			clogging++
			s.route.cloggedUntil = until
		} else {
			others++
		}
		if 3*clogging > p.running.len {
			p.cloggedUntil = until
			return
		}
		if others > clogging+minSpare/4 {
			return
		}
	}
}

// findHog looks for one caller that has nearly all of a full pool's oldest requests, where these
// have lasted oddly long.
func (p *pool) findHog(now time.Duration) {
	if p.running.len < p.limit {
		return
	}
	p.hog = p.oldestCaller(func(s *slot) bool { return float64(now-s.since) >= oddRise*math.Exp(s.route.usual) })
	p.hogIsCritical = p.hog != unknownCaller
	for s, seen := p.running.oldest, 0; p.hogIsCritical && s != nil && seen < looks; s, seen = s.newer, seen+1 {
		p.hogIsCritical = s.route == nil || s.caller != p.hog || s.class == classOf(stint.Critical)
	}
}

// looks is how many of the oldest requests in flight are read to find a hog.
const looks = 32

// oldestCaller returns the caller that has nearly all of the oldest requests, up to the first
// that does not count. If there is none it returns unknownCaller.
func (p *pool) oldestCaller(counts func(*slot) bool) uint64 {
	var caller uint64
	var votes, seen int
	for s := range p.running.all {
		if seen == looks || s.route == nil || !counts(s) {
			break
		}
		seen++
		if votes == 0 {
			caller = s.caller
		}
		if s.caller == caller {
			votes++
		} else {
			votes--
		}
	}
	if votes < looks/2 {
		return unknownCaller
	}
	return caller
}

// remove stops counting s as in flight.
func (p *pool) remove(s *slot) {
	p.running.remove(s)
	if s.bypassed {
		p.bypassing--
	}
}
