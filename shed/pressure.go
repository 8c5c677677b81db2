package shed

import (
	"math"
	"time"
)

const (
	minBurst = 500 * time.Millisecond
	// A request is long once it has lasted minLongRequest, and longRise times as long as the others.
	minLongRequest = 2 * time.Second
	longRise       = 50
)

// pressure tells a burst from an overload, and says how long a request may wait in each: see
// [queue]. Its times are multiples of the service's latency. Each has a minimum, so that a
// short pause of the machine does not look like an overload of a very fast service.
type pressure struct {
	maxWait time.Duration

	latency time.Duration // a moving mean
	samples time.Duration // how many it is the mean of

	longInARow int // requests that ended beyond longRequestAfter, since one that did not

	clearBy           time.Duration // a queue that lasts beyond this is an overload
	shedding          bool
	heavy             bool          // it is shedding, and refused most requests in the last period
	reviewed          time.Duration // when the counts below began
	admitted, refused int
}

func (p *pressure) noteLatency(latency time.Duration) {
	const memory = 64        // requests
	if p.samples == memory { // a constant divisor is far quicker
		p.latency += (latency - p.latency) / memory
		return
	}
	p.samples++
	p.latency += (latency - p.latency) / p.samples
}

// burst is how long a queue may last before it is an overload.
func (p *pressure) burst() time.Duration { return max(4*p.latency, minBurst) }

// noteQueueStart is called when a request joins an empty queue. It fixes the deadline now,
// because in an overload latency can grow so fast that a moving deadline would never pass.
func (p *pressure) noteQueueStart(now time.Duration) { p.clearBy = now + p.burst() }

// noteQueue is called while the queue is not empty.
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

// review ends the overload after a period in which under 1% of requests were refused. It cannot
// wait for 0%, because the short waits of an overload refuse a few requests at any load.
func (p *pressure) review(now time.Duration) {
	period := max(16*p.latency, minBurst)
	if p.shedding && now-p.reviewed > period {
		trafficStopped := now-p.reviewed >= 4*period
		p.shedding = 100*p.refused > p.admitted && !trafficStopped
		p.heavy = p.shedding && p.refused > p.admitted
		p.reviewed, p.admitted, p.refused = now, 0, 0
	}
}

// allowedWait is how long a request of rank r may wait. In an overload, waiting mostly adds
// latency, so a losing rank (the worst, or one that is often refused) waits one latency.
// Better ranks wait until about 40
// requests have ended, so that their own small bursts pass. Under a low limit that takes
// several latencies.
func (p *pressure) allowedWait(r rank, losing bool, limit int) time.Duration {
	var wait time.Duration
	short := max(p.latency, time.Millisecond)
	switch {
	case r.critical():
		wait = 4 * p.burst()
	case !p.shedding:
		wait = 2 * p.burst()
	case losing:
		wait = short
	default:
		wait = max(short, 40*short/time.Duration(max(limit, 5)))
	}
	return min(wait, p.maxWait)
}

// retryAfter is a hint: nobody knows when an overload will end.
func (p *pressure) retryAfter() time.Duration { return max(p.latency, time.Second) }

// longRequestAfter is the time in flight after which a request is treated as a stream.
func (p *pressure) longRequestAfter() time.Duration {
	if p.samples == 0 {
		return math.MaxInt64
	}
	return max(longRise*p.latency, minLongRequest)
}

// noteLongRequest is called when a request ends that lasted beyond longRequestAfter. It counts
// as a tenth of that time, so a few long polls hardly move the mean. If over a fifth of
// requests are that long, the service really is that slow, and they raise the mean until they
// count in full. None counts for more than it lasted, or the mean would rise without end.
func (p *pressure) noteLongRequest(lasted time.Duration) {
	p.noteLatency(min(p.longRequestAfter()/10, lasted))
	p.longInARow++
}

// allAreLong reports whether only long requests end any more, given the time since any other did.
func (p *pressure) allAreLong(sinceOther time.Duration) bool {
	return p.longInARow >= 4 && sinceOther > p.longRequestAfter()
}
