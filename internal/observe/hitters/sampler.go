package hitters

import "sync/atomic"

// Ranking every request of a flood would take over a tenth of what the gateway
// spends on refusing it (see bench/observe), and the heaviest stand out as
// clearly in a sample.
const (
	exactPerFold   = 4096
	sampledPerFold = 1024
	// firstWeight is the most that one event stands for in the interval in which a flood begins.
	firstWeight = 32
)

// A sampler counts every event while there are few between two folds. Past that, in this
// interval or the last, it counts about sampledPerFold of them, however many there are.
// It picks at random, as a fixed stride could fall in step with a caller.
type sampler struct{ current, last atomic.Int64 } // sums of weights

// weight is how many events this one stands for, or 0 to pass over it. Draw is a random number.
func (s *sampler) weight(draw uint32) int64 {
	weight := int64(1)
	if events := max(min(s.current.Load(), firstWeight*sampledPerFold), s.last.Load()); events >= exactPerFold {
		weight = events / sampledPerFold
		if int64(draw)*weight >= 1<<32 {
			return 0
		}
	}
	s.current.Add(weight)
	return weight
}

// turn starts a new interval.
func (s *sampler) turn() { s.last.Store(s.current.Swap(0)) }
