package shed

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/stint/stint"
)

// A lingerer is a caller with a large part of the overdue requests. Those count against no pool,
// since they may be long polls that cost nothing. But each may hold a worker instead, and only the
// other callers' latency can tell. So a lingerer is left alone while they are served on time. When
// they are not, it gets a limit of its own, which falls until they are, and then rises slowly.
//
// For 32 workers, of which the others need 10, and a caller that floods them with calls of 20 s:
//
//	 0 s  It takes every worker, and builds a backlog.
//	 3 s  Its requests are overdue, and so are the others'. Its limit is 2.
//	60 s  The backlog has drained. Its limit rises by a quarter every 2.5 s.
//	85 s  Past 22 the others slow down. Its limit falls to 17, and then rises by one at a time.
//
// If they stay slow at its lowest limit, something else is the cause. Its limit then goes back up,
// and falls again only if they turn slower still.
type lingerer struct {
	caller   uint64
	route    *routeState // of its latest overdue request
	inFlight int         // with those that are overdue
	limit    int         // 0 for none
	harmless int         // the most that it has had overdue while the others were served on time
	harmful  int         // its limit before that was last lowered

	// These are when its limit last changed, it last had more in flight than that, and it was last refused.
	changed, over, refused time.Duration

	others    slowness
	stillSlow float64 // a vote among their requests that began when it was within its lowest limit
}

const (
	maxLingerers = 4
	// lingerLimitFor is how long a limit lasts once no other caller comes, or its own caller has calmed down.
	lingerLimitFor = time.Minute
)

func (g *Gate) lingererLocked(caller uint64) *lingerer {
	for _, l := range g.lingerers {
		if l.caller == caller {
			return l
		}
	}
	return nil
}

// noteOverdueLocked follows the setting aside of a timed request.
func (g *Gate) noteOverdueLocked(s *slot, now time.Duration) {
	switch held := g.overdueByCaller[s.caller]; {
	case s.lingerer != nil:
		s.lingerer.route = s.route
	case s.caller != unknownCaller && held > few && maxLingerers*held > g.overdue.len:
		g.addLingererLocked(s)
	case s.route.known() && s.route.isOdd(now-s.since) && g.lastOnTime < s.since:
		g.noteOtherLocked(s, logOddRise, now) // with every worker taken, no request ends to show it
	}
}

// addLingererLocked may take the place of the lingerer with the fewest overdue requests, which then
// has under a quarter of them.
func (g *Gate) addLingererLocked(first *slot) {
	var gone *lingerer
	if len(g.lingerers) == maxLingerers {
		gone = slices.MinFunc(g.lingerers, func(a, b *lingerer) int {
			return g.overdueByCaller[a.caller] - g.overdueByCaller[b.caller]
		})
		g.lingerers = slices.DeleteFunc(g.lingerers, func(l *lingerer) bool { return l == gone })
	}
	l := &lingerer{caller: first.caller, route: first.route}
	g.lingerers = append(g.lingerers, l)
	count := func(s *slot) bool {
		switch {
		case s.route != nil && s.caller == l.caller:
			s.lingerer = l
			l.inFlight++
		case s.lingerer == gone:
			s.lingerer = nil
		}
		return true
	}
	g.overdue.all(count)
	for _, p := range g.pools {
		p.running.all(count)
	}
}

// noteEndLocked takes a request that has ended on a known route. rise is the logarithm of its latency over the usual.
func (g *Gate) noteEndLocked(s *slot, rise float64, wasted bool, now time.Duration) {
	if s.lingerer != nil || wasted && rise < math.Ln2 {
		return
	}
	if rise < math.Ln2 {
		g.lastOnTime = now
	}
	if len(g.lingerers) > 0 {
		g.noteOtherLocked(s, rise, now)
	}
}

// noteOtherLocked adjusts each lingerer's limit by a request of another caller, and forgets those that need none.
func (g *Gate) noteOtherLocked(s *slot, rise float64, now time.Duration) {
	if now < s.pool().refusingUntil { // the pool keeps latency down by refusing them
		rise = max(rise, logOddRise)
	}
	suspected := slices.ContainsFunc(g.lingerers, func(l *lingerer) bool { return l.suspect(g.overdueByCaller[l.caller], now) })
	g.lingerers = slices.DeleteFunc(g.lingerers, func(l *lingerer) bool {
		overdue := g.overdueByCaller[l.caller]
		if l.inFlight > l.limit {
			l.over = now
		}
		switch late := l.others.note(rise) > logHealthyRise; {
		case l.others.high():
			if !suspected || l.suspect(overdue, now) {
				l.lower(s, late, overdue, now)
				return l.limit == 0
			}
		case !late && l.others.mean < logHealthyRise/2:
			l.raise(s.pool(), overdue, now)
			return overdue == 0 && (l.limit == 0 || now-l.refused > lingerLimitFor)
		}
		return false
	})
}

// suspect reports whether it wants more than it has shown to be harmless. While any lingerer does, the rest keep their limits.
func (l *lingerer) suspect(overdue int, now time.Duration) bool {
	return overdue > l.harmless+l.harmless/4+1 || l.limit > 0 && now-l.refused < minLongRequest
}

// lower is for a request of another caller, while those are slow.
func (l *lingerer) lower(other *slot, late bool, overdue int, now time.Duration) {
	const convincing = 16 // votes
	from := cmp.Or(l.limit, l.harmless)
	// The others cannot need more workers than they have requests, so long polls lose no more than that.
	to := max(from*3/4, min(from, l.harmless-other.route.inFlight), few)
	switch {
	case l.limit == 0:
		l.limit, l.changed, l.refused, l.stillSlow = to, now, now, 0
	case other.since <= max(l.over, l.changed): // it did not meet the present limit
	case to < l.limit:
		l.limit, l.changed, l.harmful = to, now, l.limit
	case !late:
		l.stillSlow -= 0.25
	case l.stillSlow < convincing:
		l.stillSlow++
	case overdue == 0: // its requests no longer stand out
		l.limit = 0
	default:
		l.limit, l.changed, l.harmful, l.stillSlow = max(l.limit, l.harmless), now, 0, 0
		l.others.accept()
	}
}

// raise is for a request of another caller that was served on time.
func (l *lingerer) raise(p *pool, overdue int, now time.Duration) {
	l.harmless = max(l.harmless, overdue)
	if l.limit > 0 && l.refused > l.changed && now-l.changed > p.pressure.longRequestAfter() {
		// It hurries once it is past the level at which they last slowed down.
		l.limit, l.changed, l.stillSlow = l.limit+1+l.limit/32+max(l.limit-l.harmful, 0)/4, now, 0
	}
}

// lingersLocked reports whether s must be refused, because its caller has filled a limit of its own.
// That caller may still use a route on which nothing is overdue.
func (g *Gate) lingersLocked(s *slot, now time.Duration) (refuse bool) {
	switch l, r := g.lingererLocked(s.caller), s.route; {
	case l == nil: // only such a caller's requests can raise a limit, so only they keep one alive
		g.othersCame = now
	case now-g.othersCame > lingerLimitFor:
		l.limit = 0
	case l.limit > 0 && l.inFlight >= l.limit && s.class < classOf(stint.Critical) && (r == l.route || r.overdue.now > 0 || !r.known()):
		l.refused, refuse = now, true
	}
	return refuse
}
