package shed

import (
	"cmp"
	"slices"
	"time"
)

// A lingerLimit is how many requests a [lingerer] may have in flight, and the evidence for that.
type lingerLimit struct {
	limit    int // 0 for none
	harmless int // the most that it has had while the witnesses were served on time
	harmful  int // its limit before that was last lowered, or 0

	lowered   bool      // for the witnesses' present trouble
	loweredAs suspicion // its suspicion at that time
	lowest    int       // how far its limit may fall for this trouble
	stillSlow float64   // a vote among the witnesses that began when it was within its limit

	// It had seen requests at seenAt. That many are harmless if no witness suffers soon after.
	seen   int
	seenAt time.Duration

	// These are when its limit last changed, one of its requests last ended above that, and it was last refused.
	changed, over, refused time.Duration
	refusedShare           float64 // of its recent requests
}

// lingerLimitFor is how long a limit lasts once no other caller comes, or its lingerer has calmed down.
const lingerLimitFor = time.Minute

// A suspicion is how likely a lingerer is to be the cause of the witnesses' trouble. The likeliest are
// limited first, so that steady long polls are not refused for another caller's flood.
type suspicion int

const (
	unchanged suspicion = iota // it has about as many requests as have proved harmless, and is left alone
	grown                      // it has, or wants, somewhat more
	flooding                   // it has, or wants, over twice as many
)

func (l *lingerer) suspicion(now time.Duration) suspicion {
	refused := l.limit > 0 && now-l.refused < minLongRequest
	switch {
	case l.inFlight > 2*l.harmless+few || refused && l.refusedShare > 0.5 && !l.lowered:
		return flooding
	case l.lowered:
		return l.loweredAs
	case l.hasGrown() || refused:
		return grown
	}
	return unchanged
}

func (l *lingerer) hasGrown() bool { return l.inFlight > l.harmless+l.harmless/4+few }

// isOver allows an eighth more, since a crowd's regulars may pass a limit that its strangers have filled.
func (l *lingerer) isOver() bool { return l.inFlight > l.limit+l.limit/8 }

// hasBacklog allows for the few requests that leave the queue after the limit is full.
func (l *lingerer) hasBacklog() bool { return l.inFlight > l.limit+2*few }

func (g *Gate) anyFloodsLocked(now time.Duration) bool {
	return slices.ContainsFunc(g.lingerers, func(l *lingerer) bool { return l.suspicion(now) == flooding && l.hasBacklog() })
}

func (l *lingerLimit) set(limit int, lowered bool, now time.Duration) {
	l.limit, l.lowered, l.changed, l.stillSlow = limit, lowered, now, 0
}

func (l *lingerLimit) noteRequest(refused bool, now time.Duration) {
	l.refusedShare -= l.refusedShare / recentSamples
	if refused {
		l.refused = now
		l.refusedShare += 1.0 / recentSamples
	}
}

// noteLingererEndLocked takes the end of a request that its lingerer still counts. Only those from
// before its limit are a backlog: critical requests, for one, may pass the limit for ever.
func (g *Gate) noteLingererEndLocked(s *slot, now time.Duration) {
	if l := s.lingerer; l.limit > 0 && l.isOver() && s.since <= l.changed+minLongRequest {
		l.over = now
		if l.hasBacklog() {
			g.lastBacklog = now
		}
	}
}

// lowerLingerersLocked is for a witness on a route that suffers. It lowers the limits of the likeliest
// causes. It reports false if no lingerer is left to suspect.
func (g *Gate) lowerLingerersLocked(w witness, now time.Duration) (suspected bool) {
	for level := flooding; level > unchanged && !suspected; level-- {
		for _, l := range g.lingerers {
			if l.suspicion(now) == level && l.lower(w, now) {
				suspected = true
			}
		}
	}
	return suspected
}

// lower reports whether l may still be the cause. It is cleared once it has been at its lowest limit
// for a while, and the witnesses that came since are still slow.
func (l *lingerer) lower(w witness, now time.Duration) bool {
	const convincing = 16 // votes
	settled := max(l.over, l.changed)
	switch {
	case l.limit == 0 && w.answered && !w.refusing: // a slow answer is no reason to start refusing others
		return false
	case !l.lowered:
		// Long polls that were harmless lose no more places than the witnesses could use, and at most half.
		from, needed := cmp.Or(l.limit, l.harmless), w.route.workersNeeded()
		l.lowest = max(l.harmless-needed, l.harmless/2, few)
		l.harmful, l.loweredAs = l.limit, l.suspicion(now)
		l.refused = now
		l.set(max(from*3/4, from-needed, few), true, now)
	case l.stillSlow >= convincing && l.limit <= l.lowest:
		return false
	case l.stillSlow >= convincing:
		l.set(l.lowest, true, now)
	case l.isOver() && now-settled < lingerLimitFor: // its backlog is still draining
	case w.began <= settled+minLongRequest: // the witness met that backlog
	case w.rise <= logHealthyRise:
		l.stillSlow -= 0.25
	default:
		l.stillSlow++
	}
	return true
}

// clearLingerersLocked gives back what was taken, when the witnesses' trouble has another cause.
func (g *Gate) clearLingerersLocked(now time.Duration) {
	for _, l := range g.lingerers {
		if l.lowered {
			l.set(l.harmful, false, now)
			l.harmful = 0
		}
	}
}

// raiseLingerersLocked is for a witness that was served on time. It also forgets the lingerers that have gone.
func (g *Gate) raiseLingerersLocked(now time.Duration) {
	step := 5 * g.first.pressure.burst() // 20 latencies, and at least 2.5 s
	g.lingerers = slices.DeleteFunc(g.lingerers, func(l *lingerer) bool {
		l.raise(step, g.lastHarm, now)
		// A slow route that has its own pool has nothing overdue, though its requests are as long as ever.
		gone := l.inFlight == 0 || l.overdue == 0 && g.isQuickLocked(l.lastRoute)
		// It stays for a step, because adding it again reads every request in flight.
		return gone && now-l.found > step && (l.refused == 0 || now-l.refused > lingerLimitFor)
	})
}

// raise lifts a limit that refuses requests, once in each step. Harm takes up to two steps to show.
func (l *lingerer) raise(step, lastHarm, now time.Duration) {
	// Its long requests all ended soon after it was found, so it was only caught in a short stall.
	if l.lowered && l.overdue == 0 && l.inFlight <= l.limit && lastHarm-l.found < 4*step {
		l.set(0, false, now)
	}
	if now-lastHarm < step {
		return
	}
	l.lowered = false
	if now-l.seenAt > 2*step {
		if l.seenAt > lastHarm {
			l.harmless = max(l.harmless, l.seen)
		}
		l.seen, l.seenAt = l.inFlight, now
	}
	if l.limit > 0 && l.refused > l.changed && now-l.changed > step {
		// It hurries once it is past the level at which the witnesses last slowed down. If no limit
		// has proved too high, it hurries more, and halves the way back to what was harmless.
		hurry := max(l.limit-l.harmful, 0) / 4
		if l.harmful == 0 {
			hurry = max(l.limit/3, (l.harmless-l.limit)/2)
		}
		l.set(l.limit+1+l.limit/32+hurry, false, now)
	}
}
