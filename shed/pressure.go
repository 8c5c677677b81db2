package shed

import (
	"math"
	"time"
)

const leastBurst = 500 * time.Millisecond

// pressure tells a burst from an overload, and says how long a request may wait
// in each. Its times are multiples of the service's latency, with floors so that
// a pause of the machine is not an overload of a very fast service.
type pressure struct {
	maxWait time.Duration

	latency time.Duration // a moving mean
	samples time.Duration // how many it is the mean of

	clearBy           time.Duration
	shedding          bool
	reviewed          time.Duration // when the counts below began
	admitted, refused int
}

func (p *pressure) noteLatency(latency time.Duration) {
	const memory = 64 // requests
	p.samples = min(p.samples+1, memory)
	p.latency += (latency - p.latency) / p.samples
}

// burst is how long a queue may stand before it is an overload.
func (p *pressure) burst() time.Duration { return max(4*p.latency, leastBurst) }

// noteQueueStart is told when a request joins an empty queue. The deadline is
// fixed now, because an overload would stretch it faster than time passes.
func (p *pressure) noteQueueStart(now time.Duration) { p.clearBy = now + p.burst() }

// noteQueue is told that the queue is still not empty.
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
	if spell := max(16*p.latency, leastBurst); p.shedding && now-p.reviewed > spell {
		p.shedding = 100*p.refused > p.admitted && now-p.reviewed < 4*spell // or traffic has stopped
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

// longestStay is a time in flight that is out of all proportion to the usual.
func (p *pressure) longestStay() time.Duration {
	if p.samples == 0 {
		return math.MaxInt64
	}
	return max(50*p.latency, 2*time.Second)
}

// noteOverstayer is told when a request ends that went past longestStay. It counts
// for little. But if over a fifth of requests do so, they raise the mean until
// they count in full, for that is the service's true pace. None counts for more
// than it lasted, or a run of them would raise the mean without end.
func (p *pressure) noteOverstayer(lasted time.Duration) {
	p.noteLatency(min(p.longestStay()/10, lasted))
}
