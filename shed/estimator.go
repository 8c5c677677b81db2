package shed

import "time"

// An Estimator decides how many requests may be in flight. A gate calls it under
// its own lock, so it needs none, and must be plain arithmetic that never blocks.
type Estimator interface {
	// Limit is the present estimate.
	Limit() int
	// Observe is called for each request that ends, unless it says nothing about the service's
	// load, as when its caller left early, or is the only one whose requests are slow. Above 100,000 requests a second, with half of
	// the limit free, it is called for one in sixteen.
	Observe(Sample)
}

// A Sample is one request that ended.
type Sample struct {
	// At is when it ended, measured from when the gate was made.
	At time.Duration
	// Gap is the time since the request before it ended. Where the gate times
	// only some requests, it is the mean gap since the last sample.
	Gap time.Duration
	// Latency is how long it was in flight. A wait in the gate's queue is not part of it.
	Latency time.Duration
	// Joined is how many requests were in flight as it began, and InFlight as
	// it ended. Both count the request itself.
	Joined, InFlight int
	// Wasted says that it timed out or that its caller left. It took capacity
	// and served nobody, and its true latency is not known.
	Wasted bool
	// Shedding says that there is lasting demand above the limit.
	Shedding bool

	logLatency float64 // spares the default estimator a second logarithm; 0 if not set
	heldBack   bool    // see [pool.holdsBackOccupant]
}

// Fixed is an estimator whose limit never moves, for a capacity that is known,
// such as the size of a pool. The queue, priorities and fairness still apply.
// A request holds its place however long it lasts, unless its response is a stream.
func Fixed(limit int) Estimator { return fixed(limit) }

type fixed int

func (f fixed) Limit() int   { return int(f) }
func (fixed) Observe(Sample) {}
