package shed

import (
	"math"
	"time"
)

func Adaptive() Estimator { return &adaptive{headroom: headroom{}} }

const maxLimit = 100_000

type adaptive struct {
	previous time.Duration
	headroom headroom
	search   search
	overload bool
	calm     time.Duration
}

func (a *adaptive) Limit() int {
	if a.overload {
		return a.search.limit
	}
	if a.headroom.limit == 0 {
		return maxLimit
	}
	return a.headroom.limit
}

func (a *adaptive) Observe(s Sample) {
	gap := max(s.At-a.previous, 0)
	a.previous = s.At
	if a.overload {
		if over := a.search.observe(s, gap); over {
			a.overload, a.headroom = false, headroom{}
			a.headroom.observe(s, gap)
		}
		return
	}
	a.headroom.observe(s, gap)
	if knee, ok := a.headroom.outgrown(); ok {
		a.overload, a.search = true, newSearch(knee, s.At)
	}
}

type headroom struct {
	limit int
	window, last, best window
	stuck int
}

func power(w *window) float64 { return w.throughput() / w.mean() }

func (h *headroom) observe(s Sample, gap time.Duration) {
	if h.limit == 0 {
		h.limit, gap = s.InFlight, s.Latency
	}
	if s.Shedding {
		h.stuck++
	} else {
		h.stuck = 0
	}
	quick := h.best.ended == 0 || float64(s.Latency) <= 1.1*h.best.mean() && h.last.mean() <= 3*h.best.mean()
	if proven := min(2*s.Joined+64, maxLimit); quick && !s.Wasted && proven > h.limit {
		h.limit, h.stuck = proven, 0
	}
	h.window.add(s, gap)
	if h.window.holds(max(32, h.best.inFlight()/2)) || h.best.ended == 0 && h.window.ended >= 16 {
		h.last, h.window = h.window, window{}
		if h.best.ended == 0 || power(&h.last) > power(&h.best) {
			h.best = h.last
		}
	}
}

func (h *headroom) outgrown() (float64, bool) {
	if h.stuck < 16 {
		return 0, false
	}
	w := h.last
	w.merge(h.window)
	return w.throughput() * h.best.mean(), true
}

const (
	narrow = 0.13
	wide   = 0.7
	maxRest = 10
)

type search struct {
	limit     int
	knee      float64
	reach     float64
	direction float64
	rest      int
	rested    int
	calm      int
	probing   bool
	scatter   float64

	changed  time.Duration
	settling float64
	window, above window
}

func newSearch(knee float64, now time.Duration) search {
	s := search{knee: max(knee, 1), reach: 0.4, rest: 1}
	s.move(false, now)
	return s
}

func (s *search) bounds() (low, high float64) {
	high = min(max(math.Round(s.knee*math.Exp(s.reach)), 2), maxLimit)
	low = max(min(math.Round(s.knee*math.Exp(-s.reach)), high-1), 1)
	return low, high
}

func (s *search) move(probe bool, now time.Duration) {
	low, limit := s.bounds()
	if probe {
		limit = low
	} else {
		s.above, s.rested = window{}, 0
	}
	s.limit, s.probing, s.changed, s.settling, s.window = int(limit), probe, now, limit*(1+s.scatter/2), window{}
}

func (s *search) observe(sample Sample, gap time.Duration) (over bool) {
	if s.settling > 0 {
		if sample.At-sample.Latency >= s.changed {
			s.settling--
		}
		return false
	}
	s.window.add(sample, gap)
	if !s.window.holds(16) {
		return false
	}
	low, high := s.bounds()
	span := math.Log(high / low)
	scatter := max(s.scatter, s.window.scatter())
	if s.window.ended < max(float64(s.limit)*(1+scatter/2), 20*(scatter+0.1)/(span*span)) {
		return false
	}
	w := s.window
	s.window = window{}
	s.scatter += (w.scatter() - s.scatter) / 2

	if s.probing {
		s.compare(&w)
		s.move(false, sample.At)
		return false
	}
	if !sample.Shedding {
		s.calm++
		s.above = w
		return s.calm >= 10
	}
	s.calm = 0
	if s.above.ended > 0 && math.Abs(math.Log(w.latency()/s.above.latency())) > span {
		s.rest = 1
		s.move(false, sample.At)
		return false
	}
	s.above.merge(w)
	if s.rested++; s.rested >= s.rest {
		s.move(true, sample.At)
	}
	return false
}

func (s *search) compare(below *window) {
	low, high := s.bounds()
	span := math.Log(high / low)
	queueing := min(max(math.Log(s.above.latency()/below.latency())/span, 0), 1)
	if 2*below.wasted > below.ended {
		queueing = 1
	}
	knee := high * math.Exp(-queueing*span)
	direction := 0.0
	if queueing < 0.2 {
		direction = 1
	} else if queueing > 0.8 {
		direction = -1
	}
	if s.rest > 2 {
		knee = math.Sqrt(knee * s.knee)
	}
	switch {
	case direction != 0 && (direction == s.direction || s.rest == 1 && s.direction == 0):
		s.reach, s.rest = min(2*s.reach, wide), 1
	case direction != 0:
		s.reach, s.rest = max(s.reach/2, narrow), 2
	default:
		s.reach, s.rest = max(s.reach/3, narrow), min(2*s.rest+1, maxRest)
	}
	s.knee, s.direction = knee, direction
}
