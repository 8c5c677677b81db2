package shed

import "time"

// headroom is the limit of a service that keeps up. A request that ends at the
// usualLatency latency proves that the service could take as many as were in flight
// when it began, and the limit rises to twice that. So it follows a healthy rise
// in traffic within a round trip or two, but not a growing backlog, where
// nothing ends at the usual latency.
type headroom struct {
	limit int
	spare int // added to the limit, so that a quiet service can take a burst

	// These come from the best window so far: the one with the most throughput for its latency.
	usualLatency, usualThroughput float64
	scatter                       float64 // the highest of recent windows

	window, last window
	congested    window // the samples since the limit was reached and could not rise
}

const minSpare, maxSpare = 64, 1024

// observe reports whether the service is overloaded, and if so gives a first guess at the knee.
func (h *headroom) observe(s Sample) (knee float64, overloaded bool) {
	if h.limit == 0 {
		h.spare = spareFor(float64(s.Latency), float64(s.InFlight)/float64(s.Gap+1))
		h.limit, s.Gap = max(s.InFlight, h.spare), s.Latency
	}
	if proven := min(2*s.Joined+h.spare, maxLimit); proven > h.limit && h.proves(s) {
		h.limit = proven
	}

	// The first window is short, because until it closes any request can raise the limit.
	h.window.add(s)
	if h.usualLatency == 0 && h.window.ended >= 16 || h.window.hasEnough(max(32, h.usualLatency*h.usualThroughput, 20*h.scatter)) {
		h.review()
	}

	switch {
	case s.InFlight >= h.limit:
		h.congested.add(s)
	case h.last.mostlyWasted() && h.last.inFlight() > minSpare/8 && h.slowed():
		h.congested, s.Shedding = h.last, true // callers give up before the limit is reached
	default:
		h.congested = window{}
	}
	if !s.Shedding || h.congested.ended < max(8, h.congested.inFlight()/8) {
		return 0, false
	}
	// Little's law. The floor is for a service that has slowed, or is thrashing.
	return max(h.congested.throughput()*h.usualLatency, h.congested.inFlight()/8), true
}

// proves reports whether s ended at the usual latency. It also looks at the last window,
// because cheap requests that avoid the bottleneck stay fast in any overload.
func (h *headroom) proves(s Sample) bool {
	return !s.Wasted && (h.usualLatency == 0 || float64(s.Latency) <= 1.1*h.usualLatency && !h.slowed())
}

func (h *headroom) slowed() bool { return h.last.mean() > 3*h.usualLatency }

func (h *headroom) review() {
	w := h.window
	h.last, h.window = w, window{}
	h.scatter = max(0.95*h.scatter, w.scatter())
	// The best window slowly loses its lead, or one lucky window would stand for ever. This is
	// slower than the growth of latency at 1.01 times capacity, so that still shows.
	h.usualLatency *= 1.005
	// Four times the throughput is a different kind of traffic, as when real callers follow health
	// checks.
	if w.throughput() > 4*h.usualThroughput || w.throughput()/w.mean() > h.usualThroughput/h.usualLatency {
		h.usualLatency, h.usualThroughput, h.spare = w.mean(), w.throughput(), spareFor(w.mean(), w.throughput())
	}
}

// spareFor is the room to leave for a burst. An almost idle service gets more, because what it
// has seen, such as health checks, says little about what may come. It gets as many requests as
// one worker would finish in a quarter of a second.
func spareFor(latency, throughput float64) int {
	if inFlight := latency * throughput; inFlight > 0.01 {
		return minSpare
	}
	return int(min(max(float64(time.Second/4)/latency, minSpare), maxSpare))
}
