package shed

import "time"

// A request that has lasted far longer than the rest is overdue. It may be a long poll or a
// download, which must not fill the limit, so the gate stops counting it as in flight. Or it may
// hang, so the gate bounds the overdue requests of each route and each caller separately.
const (
	// overdueRoom is how many a route may have before any has ended well. One caller may have half.
	overdueRoom = 512
	// stalledRoom replaces it for a route that has been split off, and on which nothing ends any more.
	stalledRoom = 64
)

type overdueCount struct {
	now      int
	regulars int // those of now whose caller is a regular
	proven   int // the most that there were when one became overdue that later ended well
}

func (c overdueCount) callerRoom() int { return overdueRoom/2 + 2*c.proven }

// setAsideOverdueLocked stops counting the overdue requests of p. A fixed limit keeps counting
// them, because they may be stalled calls that still occupy the pool.
func (g *Gate) setAsideOverdueLocked(p *pool, now time.Duration) {
	if s := p.running.oldest; s != nil && now-s.since > minLongRequest { // apart, so that this is inlined
		g.setAsideOldestLocked(p, now)
	}
}

func (g *Gate) setAsideOldestLocked(p *pool, now time.Duration) {
	if g.fixed {
		return
	}
	for s := p.running.oldest; s != nil && now-s.since > p.pressure.longRequestAfter(); s = p.running.oldest {
		g.setAsideLocked(s, now)
	}
}

func (g *Gate) setAsideLocked(s *slot, now time.Duration) {
	s.pool().remove(s)
	s.setState(overdue)
	g.overdue.push(s)
	if s.route == nil {
		return
	}
	g.overdueByCaller[s.caller]++
	// What one caller has beyond its own room is not held against the route's other callers.
	s.overdueJoined = 0
	if count := &s.route.overdue; s.caller == unknownCaller || g.overdueByCaller[s.caller] <= count.callerRoom() {
		count.now++
		if s.regular {
			count.regulars++
		}
		s.overdueJoined = count.now
	}
	g.noteOverdueLocked(s, now)
}

// countOverdueAgainLocked puts the overdue requests of p back in flight.
func (g *Gate) countOverdueAgainLocked(p *pool) {
	var back list
	for s := range g.overdue.all {
		if s.pool() == p {
			g.endOverdueLocked(s, false)
			s.setState(running)
			s.bypassed = false
			back.push(s)
		}
	}
	p.running.take(&back, func(*slot) bool { return true })
}

// endOverdueLocked stops counting s as overdue.
func (g *Gate) endOverdueLocked(s *slot, served bool) {
	g.overdue.remove(s)
	if s.route == nil {
		return
	}
	g.overdueByCaller[s.caller]--
	if g.overdueByCaller[s.caller] == 0 {
		delete(g.overdueByCaller, s.caller)
	}
	if s.overdueJoined > 0 {
		s.route.overdue.now--
		if s.regular {
			s.route.overdue.regulars--
		}
	}
	if served {
		s.route.overdue.proven = max(s.route.overdue.proven, s.overdueJoined)
	}
}

// tooManyOverdueLocked reports whether s must be refused, because its route or its caller has all
// the overdue requests that it may.
func (g *Gate) tooManyOverdueLocked(s *slot, now time.Duration) bool {
	if g.overdue.len < stalledRoom {
		return false
	}
	r := s.route
	room := overdueRoom + 2*r.overdue.proven
	// A caller whose calls hang on one route may still use those where nothing is stuck.
	callerIsFull := s.caller != unknownCaller && g.overdueByCaller[s.caller] >= r.overdue.callerRoom()
	if callerIsFull && (!r.known() || r.isOdd(r.meanAge(now))) {
		return true
	}
	if r.pool != g.first && r.stalled(now) {
		room = stalledRoom + 2*r.overdue.proven
	}
	if s.regular && r.overdue.regulars < room/8 {
		return false // strangers cannot take all of the room
	}
	// Calls that never end must not close a route for good, so one is let in ever more rarely.
	if r.overdue.now >= room && now-r.lastTried < max(r.pool.pressure.longRequestAfter(), (now-r.lastEnd)/4) {
		return true
	}
	r.lastTried = now
	return false
}
