package shed

import (
	"time"

	"github.com/stint/stint"
)

// A lingerer is a source of overdue requests: one caller, or the crowd on a route that is not quick.
// Overdue requests count against no pool, since they may be long polls that cost nothing. But each
// may hold one of the service's workers instead, and only the [witnesses] can tell. So a lingerer is
// left alone while they are served. When they are refused or get no answers, and it has grown, it
// gets a limit of its own. That falls until they recover, and then rises slowly.
//
// For 32 workers, of which the witnesses need 10, and a caller that floods them with calls of 10 s:
//
//	 0 s  It takes every worker, and builds a backlog.
//	 2 s  It has most of the oldest requests, and the witnesses get no answers. Its limit is 2.
//	20 s  The backlog has drained. Its limit rises by over a third every 2.5 s.
//	37 s  At 29 the witnesses slow down. Its limit falls to 21, and as they stay slow, to 5.
//	49 s  They have recovered. Its limit rises by one at a time.
//
// If they stay slow at its lowest limit, something else is the cause, and it gets back what it had.
type lingerer struct {
	source
	lingerLimit
	found     time.Duration
	lastRoute *routeState // of its latest overdue request

	inFlight int
	overdue  int // those of inFlight that are overdue
	regulars int // those of inFlight whose caller is a regular
}

// A source is a caller, or if it has a route, all on that route who are no lingerers by themselves.
type source struct {
	caller uint64
	route  *routeState
}

func (s *slot) crowd() source { return source{route: s.route} }

// lingererLocked returns the lingerer that a timed request belongs to, or nil.
func (g *Gate) lingererLocked(s *slot) (crowd *lingerer) {
	for _, l := range g.lingerers {
		switch {
		case l.route == nil && l.caller == s.caller:
			return l
		case l.source == s.crowd() && !g.isQuickLocked(s.route):
			crowd = l
		}
	}
	return crowd
}

// countFor moves a request that is in flight to another lingerer, or with nil, to none.
func (s *slot) countFor(l *lingerer) {
	s.lingerer.count(s, -1)
	s.lingerer = l
	l.count(s, 1)
}

// setState keeps the counts of a request's lingerer right when it becomes overdue, or stops being so.
func (s *slot) setState(to state) {
	s.lingerer.count(s, -1)
	s.state = to
	s.lingerer.count(s, 1)
}

func (l *lingerer) count(s *slot, n int) {
	if l == nil {
		return
	}
	l.inFlight += n
	if s.regular {
		l.regulars += n
	}
	if s.state == overdue {
		l.overdue += n
	}
}

// lingersLocked reports whether s must be refused, because its lingerer has filled its limit. A caller
// may still use a quick route on which nothing is overdue.
func (g *Gate) lingersLocked(s *slot, now time.Duration) (refuse bool) {
	switch l, r := g.lingererLocked(s), s.route; {
	case g.fixed:
	case l == nil: // only such a request can raise a limit, so only they keep one alive
		g.othersCame = now
		g.noteArrivalLocked(s, now)
	case now-g.othersCame > lingerLimitFor:
		l.set(0, false, now)
	case l.limit > 0 && s.class < classOf(stint.Critical) && (r == l.lastRoute || r.overdue.now > 0 || !g.isQuickLocked(r)):
		held := l.inFlight
		if l.route != nil && s.regular { // a crowd's strangers cannot close the route to its regulars
			held = l.regulars
		}
		refuse = held >= l.limit
		l.noteRequest(refuse, now)
	}
	return refuse
}
