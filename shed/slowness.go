package shed

import "math"

// A slowness follows the logarithm of some requests' latency over the usual.
type slowness struct {
	accepted       float64 // the part that is known to have another cause
	mean, variance float64 // of the rest, over recent requests. One request counts for at most logOddRise
	uncapped       float64 // the mean without that cap
}

const slownessMemory = 32 // requests

// note returns the request's rise beyond the accepted part.
func (s *slowness) note(rise float64) float64 {
	rise -= s.accepted
	off := min(rise, logOddRise) - s.mean
	s.mean += off / slownessMemory
	s.uncapped += (rise - s.uncapped) / slownessMemory
	s.variance += (off*off - s.variance) / slownessMemory
	s.accepted = max(s.accepted+min(s.mean+s.chance(), 0)/(8*slownessMemory), 0)
	return rise
}

// chance is three standard errors of the mean. A long tail often moves it nearly that far.
func (s *slowness) chance() float64 { return 3 * math.Sqrt(s.variance/(2*slownessMemory)) }

func (s *slowness) high() bool { return s.mean > logHealthyRise+s.chance() }

// accept takes the present rise for normal. It wears off when the requests are quicker again.
func (s *slowness) accept() { s.accepted, s.mean, s.uncapped = s.accepted+s.uncapped, 0, 0 }
