package shed

import "math"

// A slowness follows the logarithm of some requests' latency over the usual.
type slowness struct {
	accepted       float64 // the part that is known to have another cause
	mean, variance float64 // of the rest, over recent requests
}

const slownessMemory = 32 // requests

// note returns the request's rise beyond the accepted part.
func (s *slowness) note(rise float64) float64 {
	rise -= s.accepted
	off := min(rise, logOddRise) - s.mean
	s.mean += off / slownessMemory
	s.variance += (off*off - s.variance) / slownessMemory
	s.accepted = max(s.accepted+min(s.mean, 0)/(8*slownessMemory), 0)
	return rise
}

// high allows for three standard errors of the mean, since a long tail often meets the bound by chance.
func (s *slowness) high() bool {
	return s.mean > logHealthyRise+3*math.Sqrt(s.variance/(2*slownessMemory))
}

// accept takes the present rise for normal. It wears off when the requests are quicker again.
func (s *slowness) accept() { s.accepted, s.mean = s.accepted+s.mean, 0 }
