package shed

import (
	"math"
	"time"
)

// A search finds and follows the knee of an overloaded service.
//
// Below the knee, latency does not depend on the limit. Above it, latency is in
// proportion to the limit. So from a low limit to a high one,
//
//	knee = high × latency at low ÷ latency at high
//
// if the knee lies between them. If latency did not rise, the knee is higher
// still; if it rose in full proportion, lower. The search strides that way, with
// growing steps, until it has the knee between two limits. It then cruises a
// margin above the knee, and now and then dips just below to measure it again.
//
// Strides, margins and rises are natural logarithms of ratios: 0.1 is about 10%.
type search struct {
	limit  int
	stride float64 // the step that led to this limit, or 0 while cruising
	from   int     // the limit before that step
	before window  // what was seen there; while cruising, what has been seen here

	changed  time.Duration // when the limit last moved
	settling float64       // requests to let pass before measuring
	window   window
	scatter  float64 // smoothed over windows
	latency  float64 // in the last window
	lastShed time.Duration

	rest, rested int // windows to cruise before a dip, and how many have been

	// jam is what was seen with far too many in flight, until the knee is first
	// found. If fewer get much more done, the service is fragile: it thrashes.
	jam     window
	fragile bool
}

const (
	dip       = 0.1 // how far below the knee to measure
	opening   = 0.5 // the first stride, when the knee could be anywhere
	maxStride = 0.7 // doubles or halves the limit
	maxRest   = 12  // makes dips cost about 1% of throughput
)

func newSearch(guess float64, jam window, scatter float64, now time.Duration) search {
	s := search{jam: jam, scatter: scatter, latency: jam.lasted(), lastShed: now, rest: 1}
	s.cruise(guess, now)
	return s
}

// margin is how far above the knee to cruise. Scattered latencies blur the knee,
// but their tail is long already, so a wider margin adds little to it.
func (s *search) margin() float64 {
	if s.fragile {
		return 0.08
	}
	return 0.12 + 0.2*math.Sqrt(min(s.scatter, 3))
}

// span is the size of the step that the present window will be judged across.
func (s *search) span() float64 {
	span := s.margin() + dip
	if s.stride != 0 {
		span = math.Abs(s.stride)
	} else if s.rest == 1 {
		span = opening
	}
	return max(span, 1/float64(s.limit+1)) // a step is at least one request
}

// isOver waits for a long calm, since a load near capacity comes and goes.
func (s *search) isOver(sample Sample) bool {
	return !sample.Shedding && sample.At-s.lastShed > max(time.Duration(50*s.latency), 5*time.Second)
}

func (s *search) observe(sample Sample) {
	if sample.Shedding {
		s.lastShed = sample.At
	}
	if s.settling > 0 {
		if s.from == 0 && sample.InFlight > 2*s.limit {
			s.jam.add(sample)
		}
		if sample.At-sample.Latency >= s.changed {
			s.settling--
		}
		return
	}
	// A window must make the error of its mean small beside the span.
	const precision = 30
	s.window.add(sample)
	if !s.window.holds(max(16, s.turnover())) || s.window.ended < precision*(s.window.noise()+0.1)/(s.span()*s.span()) {
		return
	}
	w := s.window
	s.window, s.latency = window{}, w.lasted()
	s.scatter += (w.scatter() - s.scatter) / 2
	s.fragile = s.fragile || s.jam.ended > 0 && w.outdoes(&s.jam)

	overloaded := w.inFlight() > 0.85*float64(s.limit) && (sample.Shedding || w.futile())
	if overloaded || s.stride < 0 { // a dip is always judged, which restores the limit
		s.judge(w, sample.At)
	}
}

// judge acts on a window of overload.
func (s *search) judge(w window, now time.Duration) {
	limit := float64(s.limit)
	switch {
	case w.futile(): // timeouts cap latency, so it cannot be compared
		s.rest = 1
		s.cruise(limit/2, now)
	case s.stride != 0:
		s.compare(w, now)
	case s.from == 0 && s.jam.throughput()*w.latency() > 1.5*limit: // the first guess was far too low
		s.from = s.limit
		s.cruise(s.jam.throughput()*w.latency()*math.Exp(s.margin()), now)
	case s.before.ended > 0 && max(w.riseFrom(&s.before), s.before.riseFrom(&w)) > s.span(): // the service changed
		s.rest = 1
		s.cruise(limit, now)
	default:
		s.before.merge(w)
		if s.rested++; s.rested >= s.rest {
			s.step(-s.span(), now)
		}
	}
}

// compare finds the knee from the windows on each side of a step.
func (s *search) compare(w window, now time.Duration) {
	low, high, top := w, s.before, s.from
	if s.stride > 0 {
		low, high, top = high, low, s.limit
	}
	span := math.Abs(math.Log(float64(s.limit) / float64(s.from)))
	rise := high.riseFrom(&low)
	longer := min(1.5*s.span(), maxStride)

	switch {
	case low.riseFrom(&high) > span: // the service changed between the two
		s.rest = 1
		s.cruise(float64(s.from), now)
	case rise < 0.15*span || !high.surelySlowerThan(&low): // the knee is above both
		if s.stride > 0 {
			s.rest = 1
		} else {
			longer = min(s.margin()+dip, s.span())
		}
		s.limit, s.before = top, high
		s.step(longer, now)
	case rise > 0.9*span && s.stride < 0 && s.limit > 1 && (s.rest == 1 || s.margin() < 2.5*dip):
		// The knee is below both. A wide margin gives nearly this reading when
		// all is well, so there it counts only after a change.
		s.before, s.rest = low, 1
		s.step(-longer, now)
	default:
		change := s.margin() - min(rise, span)
		if s.fragile {
			change = (s.margin() - min(rise, 2*span)) / 2 // its latency rises about twice as fast
		} else if s.stride < 0 && s.rest > 3 {
			change /= 2 // a steady service: average out the noise
		}
		s.jam, s.rest = window{}, min(2*s.rest, maxRest)
		s.cruise(float64(top)*math.Exp(change), now)
	}
}

func (s *search) cruise(limit float64, now time.Duration) {
	s.stride, s.before, s.rested = 0, window{}, 0
	s.move(max(limit, 2), now) // leaves room to dip
}

func (s *search) step(stride float64, now time.Duration) {
	s.stride, s.from = stride, s.limit
	limit := float64(s.limit)
	s.move(limit+math.Copysign(max(math.Abs(limit*math.Expm1(stride)), 1), stride), now)
}

func (s *search) move(limit float64, now time.Duration) {
	s.limit = int(min(max(math.Round(limit), 1), maxLimit))
	s.changed, s.settling, s.window = now, s.turnover(), window{}
}

// turnover is how many requests must end before most of those in flight are new.
func (s *search) turnover() float64 { return float64(s.limit) * (1 + s.scatter) }
