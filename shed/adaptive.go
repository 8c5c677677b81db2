package shed

// maxLimit bounds an estimate, and is the limit until the first request ends.
const maxLimit = 100_000

// Adaptive is the default estimator. It needs no tuning, and has two states.
//
// While the service keeps up, the limit stays out of the way, at twice the most
// requests that the service has been seen to handle at its usual latency.
//
// When demand stays above that, it searches for the knee: the number in flight
// above which latency grows and throughput does not. It compares latency at two
// limits, and so needs no memory of an unloaded service, which a long overload
// would spoil. It then stays a little above the knee, and looks again from time
// to time.
func Adaptive() Estimator { return new(adaptive) }

type adaptive struct {
	overloaded bool
	headroom   headroom // in charge unless overloaded
	search     search
}

func (a *adaptive) Limit() int {
	switch {
	case a.overloaded:
		return a.search.limit
	case a.headroom.limit == 0:
		return maxLimit
	}
	return a.headroom.limit
}

func (a *adaptive) Observe(s Sample) {
	if a.overloaded && a.search.isOver(s) {
		*a = adaptive{}
	}
	if a.overloaded {
		a.search.observe(s)
	} else if knee, outgrown := a.headroom.observe(s); outgrown {
		a.overloaded, a.search = true, newSearch(knee, a.headroom.jam, a.headroom.scatter, s.At)
	}
}
