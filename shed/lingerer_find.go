package shed

import (
	"slices"
	"time"
)

const maxLingerers = 16

// noteOverdueLocked follows the setting aside of a timed request. It may make a lingerer of its caller,
// or else of its route's crowd.
func (g *Gate) noteOverdueLocked(s *slot, now time.Duration) {
	r, held := s.route, g.overdueByCaller[s.caller]
	switch l := s.lingerer; {
	case l != nil && l.route == nil:
		l.lastRoute = r
	case held >= few && g.callerStandsOutLocked(s, now):
		g.addLingererLocked(source{caller: s.caller}, r, held, now)
		if l != nil && l.lowered && !l.hasGrown() { // the crowd was blamed for this caller's requests
			l.set(0, false, now)
		}
	case l == nil && !g.isQuickLocked(r) && r.overdue.now > few:
		g.addLingererLocked(s.crowd(), r, r.overdue.now, now)
	}
}

// findStallersLocked looks for lingerers among the oldest requests of a stalled pool. It cannot wait
// until they are overdue: a stall raises the mean latency, and with it the time that that takes.
func (g *Gate) findStallersLocked(p *pool, now time.Duration) {
	for s, seen := p.running.oldest, 0; s != nil && seen < looks; s, seen = s.newer, seen+1 {
		r := s.route
		if r != nil && s.lingerer == nil && g.isQuickLocked(r) && r.isOdd(now-s.since) && g.callerStandsOutLocked(s, now) {
			g.addLingererLocked(source{caller: s.caller}, r, looks, now)
		}
	}
}

// callerStandsOutLocked reports whether the caller of a slow request has a large share of those just before it.
func (g *Gate) callerStandsOutLocked(s *slot, now time.Duration) bool {
	r, lasted := s.route, now-s.since
	quick := g.isQuickLocked(r)
	long := s.state == overdue || lasted > minLongRequest && r.rise(lasted) > logLongRise
	// On a quick route that has answered no later request, s may only be waiting behind another caller's.
	stuck := quick && r.witnesses.lastOnTime < s.since
	if s.caller == unknownCaller || stuck && (!long || g.anyFloodsLocked(now)) {
		return false
	}
	own, all := s.callerShare()
	switch {
	case stuck:
		return own > few && 2*own > all
	case quick && s.stranger(): // it has never been served on time, though others are
		return own >= few
	}
	return own > few && 4*own > all && (long || 2*own > r.workersNeeded())
}

// callerShare reads s and the requests before it in its list, apart from those of other lingerers.
// It returns how many are from the caller of s, and how many it read.
func (s *slot) callerShare() (own, all int) {
	for other, steps := s, 0; other != nil && all < looks && steps < 8*looks; other, steps = other.older, steps+1 {
		if other.route == nil || other.lingerer != s.lingerer {
			continue
		}
		all++
		if other.caller == s.caller {
			own++
		}
	}
	return own, all
}

// addLingererLocked adds a source that holds so many requests. If there is no room, it replaces the
// lightest lingerer, provided that it holds over twice as many. A new lingerer is safe for a moment, so
// that two sources cannot take turns with every request.
func (g *Gate) addLingererLocked(from source, r *routeState, held int, now time.Duration) {
	if slices.ContainsFunc(g.lingerers, func(l *lingerer) bool { return l.source == from }) {
		return
	}
	if len(g.lingerers) == maxLingerers {
		lightest := slices.MinFunc(g.lingerers, func(a, b *lingerer) int { return a.weight() - b.weight() })
		if held <= 2*lightest.weight() || now-lightest.found < minBurst {
			return
		}
		g.lingerers = slices.DeleteFunc(g.lingerers, func(l *lingerer) bool { return l == lightest })
	}
	g.lingerers = append(g.lingerers, &lingerer{source: from, lastRoute: r, found: now})
	recount := func(s *slot) bool {
		if s.route != nil {
			s.countFor(g.lingererLocked(s))
		}
		return true
	}
	g.overdue.all(recount)
	for _, p := range g.pools {
		p.running.all(recount)
	}
}

// weight counts what it would hold without its limit, so that a limit does not make it the one to forget.
func (l *lingerer) weight() int { return max(l.inFlight, l.harmful) }
