package shed

import "time"

// headroom is the limit of a service that keeps up. A request that ends at the
// usual latency proves that the service could take as many as were in flight
// when it began, and the limit rises to twice that. So it follows a healthy rise
// in traffic within a round trip or two, but not a growing backlog, where
// nothing ends at the usual latency.
type headroom struct {
	limit int
	spare int // added to the limit, so that a quiet service can take a burst

	// usual and pace are the latency and throughput of the best window so far,
	// the one with the most throughput for its latency.
	usual, pace float64
	scatter     float64 // the most seen of late

	window, last window
	jam          window // since the limit was reached and could not rise
}

const leastSpare, mostSpare = 64, 1024

// observe returns a first guess at the knee, once the service has outgrown the limit.
func (h *headroom) observe(s Sample) (knee float64, outgrown bool) {
	if h.limit == 0 {
		h.spare = spareFor(float64(s.Latency), float64(s.InFlight)/float64(s.Gap+1))
		h.limit, s.Gap = max(s.InFlight, h.spare), s.Latency
	}
	if proven := min(2*s.Joined+h.spare, maxLimit); proven > h.limit && h.proves(s) {
		h.limit = proven
	}

	// The first window is short, as until it closes every request proves its level.
	h.window.add(s)
	if h.usual == 0 && h.window.ended >= 16 || h.window.holds(max(32, h.usual*h.pace, 20*h.scatter)) {
		h.review()
	}

	switch {
	case s.InFlight >= h.limit:
		h.jam.add(s)
	case h.last.futile() && h.last.inFlight() > leastSpare/8 && h.slowed():
		h.jam, s.Shedding = h.last, true // callers give up before the limit is reached
	default:
		h.jam = window{}
	}
	if !s.Shedding || h.jam.ended < max(8, h.jam.inFlight()/8) {
		return 0, false
	}
	// Little's law. The floor is for a service that has slowed, or is thrashing.
	return max(h.jam.throughput()*h.usual, h.jam.inFlight()/8), true
}

// proves also looks at the last window, because cheap requests that pass by the
// bottleneck stay quick in any overload.
func (h *headroom) proves(s Sample) bool {
	return !s.Wasted && (h.usual == 0 || float64(s.Latency) <= 1.1*h.usual && !h.slowed())
}

func (h *headroom) slowed() bool { return h.last.mean() > 3*h.usual }

func (h *headroom) review() {
	w := h.window
	h.last, h.window = w, window{}
	h.scatter = max(0.95*h.scatter, w.scatter())
	// The record fades, or one lucky window would stand for ever. It fades more
	// slowly than latency grows at 1.01 times capacity.
	h.usual *= 1.005
	// Far more traffic is new traffic, as when callers follow health checks.
	if w.throughput() > 4*h.pace || w.throughput()/w.mean() > h.pace/h.usual {
		h.usual, h.pace, h.spare = w.mean(), w.throughput(), spareFor(w.mean(), w.throughput())
	}
}

// spareFor gives more to a service that is all but idle, as what it has seen, such
// as health checks, says little of what may come: as many as one worker would
// clear in a quarter of a second.
func spareFor(latency, throughput float64) int {
	if inFlight := latency * throughput; inFlight > 0.01 {
		return leastSpare
	}
	return int(min(max(float64(time.Second/4)/latency, leastSpare), mostSpare))
}
