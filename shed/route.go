package shed

import (
	"math"
	"time"
)

const (
	// A route is healthy up to healthyRise times its usual latency, and strained from strainedRise.
	// The gap between them is wider than chance or a few stale samples can cross.
	healthyRise, strainedRise = 1.4, 2.5
	// recentSamples is how many requests a route's recent latency is the mean of.
	recentSamples = 16
	// knownSamples is how many requests must end before a route has a usual latency.
	knownSamples = 4
)

// A routeState is what the gate knows about one route. Latencies are geometric means, which a
// long tail hardly moves, and are kept as logarithms of nanoseconds.
type routeState struct {
	pool      *pool
	before    time.Duration // the latency of its pool when it appeared, or 0 if that was not known
	underPile bool          // its prefix had more than a few requests in flight when it appeared

	samples       float64
	usual, recent float64
	othersDelay   float64       // the pool's delay as the recent requests began
	blamed        time.Duration // when it was last strained
	cloggedUntil  time.Duration // see pool.findClog
	lastEnd       time.Duration
	meanGap       time.Duration // between ends

	inFlight  int           // with those that are overdue
	strangers int           // those of inFlight whose caller is not a regular
	starts    time.Duration // the sum of their start times; it may wrap around
	overdue   overdueCount
	lastTried time.Duration // when a request last passed the bound on overdue ones
	witnesses witnesses
}

func (r *routeState) begin(s *slot) {
	r.inFlight++
	r.starts += s.since
	if s.stranger() {
		r.strangers++
	}
}

func (r *routeState) end(s *slot) {
	r.inFlight--
	r.starts -= s.since
	if s.stranger() {
		r.strangers--
	}
}

// observe takes the logarithm of an ended request's latency.
func (r *routeState) observe(logLatency float64, othersDelay float64, now time.Duration) {
	r.samples++
	r.meanGap += (now - r.lastEnd - r.meanGap) / recentSamples
	r.lastEnd = now
	weight := 1 / min(r.samples, recentSamples)
	r.recent += weight * (logLatency - r.recent)
	r.othersDelay += weight * (othersDelay - r.othersDelay)

	// The usual latency spans many round trips, and all but stops while the route is slow, so
	// that a growing backlog does not become the norm.
	weight = 1 / min(r.samples, float64(256+50*r.inFlight))
	slow := r.samples > recentSamples && r.answersSlowly()
	switch {
	case slow && r.pool.pressed():
		return
	case slow:
		weight /= 16
	}
	r.usual += weight * (logLatency - r.usual)
}

var logHealthyRise, logStrainedRise = math.Log(healthyRise), math.Log(strainedRise)

func (r *routeState) known() bool { return r.samples >= knownSamples }

// rise is the logarithm of a latency over the usual one.
func (r *routeState) rise(latency time.Duration) float64 { return math.Log(float64(latency)) - r.usual }

// These two go only by the requests that have ended. A long tail can meet the first by chance.
func (r *routeState) answersSlowly() bool     { return r.recent-r.usual > logHealthyRise }
func (r *routeState) answersVerySlowly() bool { return r.recent-r.usual > logStrainedRise }

// isOdd reports whether a request that has lasted so long is far slower than is usual on the route,
// or on a new route, than those before it.
func (r *routeState) isOdd(lasted time.Duration) bool {
	if r.known() {
		return float64(lasted) > oddRise*math.Exp(r.usual)
	}
	return r.before > 0 && lasted > oddRise*r.before
}

// latency is the route's present latency. When its requests have stopped ending, that is the time
// that they have been in flight.
func (r *routeState) latency(now time.Duration) float64 {
	return max(math.Exp(r.recent), float64(min(r.meanAge(now), now-r.lastEnd)))
}

// meanAge is how long the requests in flight have been so.
func (r *routeState) meanAge(now time.Duration) time.Duration {
	n := time.Duration(r.inFlight)
	return (n*now - r.starts) / max(n, 1)
}

func (r *routeState) healthy(now time.Duration) bool {
	return r.known() && r.latency(now) <= healthyRise*math.Exp(r.usual)
}

// stalled reports whether a route that was busy has stopped answering.
func (r *routeState) stalled(now time.Duration) bool {
	return r.samples >= recentSamples && now-r.lastEnd > max(8*r.meanGap, time.Second)
}

// delay is how much longer than usual a strained route takes, and 0 for any other.
func (r *routeState) delay(now time.Duration) float64 {
	if r.inFlight == 0 {
		return 0
	}
	usual := math.Inf(1)
	if r.known() {
		usual = math.Exp(r.usual)
	}
	// A young route's slow requests have yet to end, so its usual latency is in doubt. It may be
	// slow by nature, so it is held to that of the routes before it only when the pool is full.
	if young := r.samples < float64(4*r.inFlight); young && r.pool.pressed() && r.before > 0 {
		usual = min(usual, float64(r.before))
	}
	if latency := r.latency(now); latency >= strainedRise*usual {
		return latency - usual
	}
	return 0
}
