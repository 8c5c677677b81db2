package shed

import (
	"math"
	"time"
)

// A search finds and follows the knee of an overloaded service: the number in flight at which
// all its workers are busy.
//
// Below the knee, latency does not depend on the limit. Above it, extra requests only queue, so
// latency is in proportion to the limit. If the knee lies between two limits, then
//
//	knee = high limit × latency at the low limit ÷ latency at the high limit
//
// If latency did not rise between them, the knee is above both. If it rose in full proportion,
// the knee is below both. The search moves that way in growing steps until the knee is between
// two limits. It then holds the limit a margin above the knee. Now and then it dips just below
// the knee to measure again, less often each time.
//
// For 100 workers that take 50 ms each, a first guess of 300, and a margin of 13%:
//
//	limit  latency  conclusion
//	  300   150 ms  the first reading; step down
//	  182    91 ms  fell in proportion, so the knee is lower; take a longer step
//	   90    50 ms  fell less: the knee is 182 × 50 ÷ 91 = 100
//	  113    56 ms  hold for 2 windows of samples
//	   91    50 ms  a dip: the knee is still 100
//	  113    56 ms  hold for 4 windows, then 8, then 12 between dips
//
// Steps, margins and rises are natural logarithms of ratios: 0.1 is about 10%.
type search struct {
	limit  int
	step   float64 // the step that led to this limit, or 0 while holding
	from   int     // the limit before that step
	before window  // the samples at that limit; while holding, those at this one

	changed  time.Duration // when the limit last moved
	settling float64       // requests to let pass before measuring
	window   window
	scatter  float64 // smoothed over windows
	latency  float64 // in the last window
	lastShed time.Duration

	// holdWindows is 1 while the knee is not known.
	holdWindows, heldWindows int // windows to hold for before the next dip, and how many have passed

	// congested has samples from when far too many were in flight, until the knee is first found.
	// If a lower limit serves many more, the service is thrashing.
	congested window
	thrashing bool
}

const (
	dip            = 0.1 // how far below the knee to measure
	firstStep      = 0.5 // used while the knee could be anywhere
	maxStep        = 0.7 // doubles or halves the limit
	maxHoldWindows = 12  // makes dips cost about 1% of throughput
)

func newSearch(guess float64, congested window, scatter float64, now time.Duration) search {
	s := search{congested: congested, scatter: scatter, latency: congested.meanDuration(), lastShed: now, holdWindows: 1}
	s.hold(guess, now)
	return s
}

// margin is how far above the knee to hold the limit. Scattered latencies blur the knee, so
// they need a wider margin. Their tail is long already, so it adds little to their p99.
func (s *search) margin() float64 {
	if s.thrashing {
		return 0.08
	}
	return 0.12 + 0.2*math.Sqrt(min(s.scatter, 3))
}

// span is the size of the step that the present window will be compared across: the last step,
// or while holding, the next dip.
func (s *search) span() float64 {
	span := s.margin() + dip
	if s.step != 0 {
		span = math.Abs(s.step)
	} else if s.holdWindows == 1 {
		span = firstStep
	}
	return max(span, 1/float64(s.limit+1)) // a step is at least one request
}

// isOver reports whether the overload has ended. It waits for a long time without shedding,
// because a load near capacity comes and goes.
func (s *search) isOver(sample Sample) bool {
	return !sample.Shedding && sample.At-s.lastShed > max(time.Duration(50*s.latency), 5*time.Second)
}

func (s *search) observe(sample Sample) {
	if sample.Shedding {
		s.lastShed = sample.At
	}
	if s.settling > 0 {
		if s.from == 0 && sample.InFlight > 2*s.limit {
			s.congested.add(sample)
		}
		if s.isFresh(sample) {
			s.settling--
		}
		return
	}
	// Collect samples until the error of their mean is small compared with the span.
	const precision = 30
	s.window.add(sample)
	if !s.window.hasEnough(max(16, s.turnover())) || s.window.ended < precision*(s.window.noise()+0.1)/(s.span()*s.span()) {
		return
	}
	w := s.window
	s.window, s.latency = window{}, w.meanDuration()
	s.scatter += (w.scatter() - s.scatter) / 2
	s.thrashing = s.thrashing || s.congested.ended > 0 && w.surelyServesMoreThan(&s.congested)

	full := w.inFlight() > 0.85*float64(s.limit) || w.heldBack > 0.85*w.ended
	overloaded := full && (sample.Shedding || w.mostlyWasted())
	if overloaded || s.step < 0 { // act after every dip, so that the limit goes back up
		s.adjust(w, sample.At)
	}
}

// isFresh reports whether a request met the present limit, and not the backlog of an earlier one.
// Starting after the limit moved is not enough: the gate lets some requests past the limit while a
// backlog drains, and those wait behind it. A crowd is no such backlog if it does not shrink, or
// did not delay the request.
func (s *search) isFresh(sample Sample) bool {
	behindBacklog := sample.Joined > 2*s.limit && sample.InFlight < sample.Joined && float64(sample.Latency) > s.latency
	return sample.At-sample.Latency >= s.changed && !behindBacklog
}

// adjust chooses the next limit after a full window of overload.
func (s *search) adjust(w window, now time.Duration) {
	limit := float64(s.limit)
	switch {
	case w.mostlyWasted(): // timeouts cap latency, so it cannot be compared
		s.holdWindows = 1
		s.hold(limit/2, now)
	case s.step != 0:
		s.compare(w, now)
	case s.from == 0 && s.congested.throughput()*w.latency() > 1.05*limit: // the first guess was too low
		s.raiseFirstGuess(w, now)
	case s.before.ended > 0 && max(w.riseFrom(&s.before), s.before.riseFrom(&w)) > s.span(): // the service changed
		s.holdWindows = 1
		s.hold(limit, now)
	default:
		s.before.merge(w)
		s.heldWindows++
		if s.heldWindows >= s.holdWindows {
			s.takeStep(-s.span(), now)
		}
	}
}

// raiseFirstGuess moves to where Little's law puts the knee, given the throughput of the congested
// service. If that is clearly higher, w was below the knee and serves as the low reading.
func (s *search) raiseFirstGuess(w window, now time.Duration) {
	const clearly = 0.15
	short := math.Log(s.congested.throughput() * w.latency() / float64(s.limit))
	if short > clearly {
		s.before = w
		s.takeStep(short+s.margin(), now)
		return
	}
	s.from = s.limit
	s.hold(float64(s.limit)*math.Exp(short+s.margin()), now)
}

// compare finds the knee from the windows on each side of a step.
func (s *search) compare(w window, now time.Duration) {
	low, high, top := w, s.before, s.from
	if s.step > 0 {
		low, high, top = high, low, s.limit
	}
	span := math.Abs(math.Log(float64(s.limit) / float64(s.from)))
	rise := high.riseFrom(&low)
	longer := min(1.5*s.span(), maxStep)

	switch {
	case low.riseFrom(&high) > span: // the service changed between the two
		s.holdWindows = 1
		s.hold(float64(s.from), now)
	case rise < 0.15*span || !high.surelySlowerThan(&low): // the knee is above both
		if s.step > 0 {
			s.holdWindows = 1
		} else {
			longer = min(s.margin()+dip, s.span())
		}
		s.limit, s.before = top, high
		s.takeStep(longer, now)
	case rise > 0.9*span && s.step < 0 && s.limit > 1 && (s.holdWindows == 1 || s.margin() < 2.5*dip):
		// The knee is below both. With a wide margin a normal dip reads almost the same, so then this
		// case applies only while the knee is not known.
		s.before, s.holdWindows = low, 1
		s.takeStep(-longer, now)
	default:
		change := s.margin() - min(rise, span)
		if s.thrashing {
			change = (s.margin() - min(rise, 2*span)) / 2 // its latency rises about twice as fast
		} else if s.step < 0 && s.holdWindows > 3 {
			change /= 2 // a steady service: average out the noise
		}
		s.congested, s.holdWindows = window{}, min(2*s.holdWindows, maxHoldWindows)
		s.hold(float64(top)*math.Exp(change), now)
	}
}

func (s *search) hold(limit float64, now time.Duration) {
	s.step, s.before, s.heldWindows = 0, window{}, 0
	s.move(max(limit, 2), now) // leaves room to dip
}

func (s *search) takeStep(step float64, now time.Duration) {
	s.step, s.from = step, s.limit
	limit := float64(s.limit)
	s.move(limit+math.Copysign(max(math.Abs(limit*math.Expm1(step)), 1), step), now)
}

func (s *search) move(limit float64, now time.Duration) {
	s.limit = int(min(max(math.Round(limit), 1), maxLimit))
	s.changed, s.settling, s.window = now, s.turnover(), window{}
}

// turnover is how many requests must end before most of those in flight are new.
func (s *search) turnover() float64 { return float64(s.limit) * (1 + s.scatter) }
