package shed

import "time"

// pressure tells a burst from an overload, and says how long a request may wait
// in each. Its times are multiples of the service's latency, with floors so that
// a pause of the machine is not an overload of a very fast service.
type pressure struct {
	maxWait time.Duration

	latency time.Duration // a moving mean
	samples time.Duration // how many it is the mean of
	lastEnd time.Duration

	clearBy           time.Duration
	shedding          bool
	reviewed          time.Duration // when the counts below began
	admitted, refused int
}

func (p *pressure) noteLatency(now, latency time.Duration) {
	const memory = 64 // requests
	p.samples = min(p.samples+1, memory)
	p.latency += (latency - p.latency) / p.samples
	p.lastEnd = now
}

// burst is how long a queue may stand before it is an overload.
func (p *pressure) burst() time.Duration { return max(4*p.latency, 500*time.Millisecond) }

// noteQueue is told of a queue that has not been empty since a given time.
func (p *pressure) noteQueue(now time.Duration) {
	if now > p.clearBy {
		p.shed(now)
	}
}

func (p *pressure) noteRefusal(now time.Duration) {
	p.shed(now)
	p.refused++
}

func (p *pressure) shed(now time.Duration) {
	if !p.shedding {
		p.shedding, p.reviewed, p.admitted, p.refused = true, now, 0, 0
	}
}

// review ends the overload after a spell in which under 1% were refused. It
// cannot wait for none: short patience refuses the odd request at any load.
func (p *pressure) review(now time.Duration) {
	if p.shedding && now-p.reviewed > max(16*p.latency, 500*time.Millisecond) {
		p.shedding = 100*p.refused > p.admitted
		p.reviewed, p.admitted, p.refused = now, 0, 0
	}
}

// patience is how long a request may wait in a lane. In an overload, waiting
// mostly adds latency. The better lanes may wait for enough requests to end that
// their own small bursts pass, which under a low limit takes several round trips.
func (p *pressure) patience(l lane, worst bool, limit int) time.Duration {
	var wait time.Duration
	switch short := max(p.latency, time.Millisecond); {
	case l.critical():
		wait = 4 * p.burst()
	case !p.shedding:
		wait = 2 * p.burst()
	case worst:
		wait = short
	default:
		wait = max(short, 40*short/time.Duration(max(limit, 5)))
	}
	return min(wait, p.maxWait)
}

// retryAfter is a hint: nobody knows when an overload will end.
func (p *pressure) retryAfter() time.Duration { return max(p.latency, time.Second) }

// overstayed reports whether a time in flight is out of all proportion to the usual.
func (p *pressure) overstayed(age time.Duration) bool {
	return p.samples > 0 && age > max(50*p.latency, 10*time.Second)
}
