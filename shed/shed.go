// Package shed is a gate that keeps a service near its capacity under any load.
//
// It limits the requests in flight. An [Estimator] finds the limit from the
// requests that end, and the [Gate] enforces it. Requests over the limit wait in
// a short queue. When the queue does not clear, the gate sheds: the lowest
// priority first, and within a priority the heaviest callers first.
//
// A gate speaks for one process and one pool of capacity. Give a backend that
// fills up separately its own.
package shed

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/stint/stint"
)

// Config sets up a [Gate]. The zero value works.
type Config struct {
	// Estimator finds the limit. The default is [Adaptive]. No two gates may share one.
	Estimator Estimator
	// MaxQueue bounds the requests that wait. The default is 4,096.
	MaxQueue int
	// MaxWait bounds each wait. The default is 30 s, which only a very slow
	// service nears: the gate scales waits to the service's own latency.
	MaxWait time.Duration
	// Clock replaces the real clock, for a simulation or a replay. The gate
	// then takes no notice of this process's CPU.
	Clock func() time.Time
}

// Validate reports the first setting that makes no sense.
func (c Config) Validate() error {
	switch {
	case c.MaxQueue < 0:
		return fmt.Errorf("shed: MaxQueue is %d; use a positive length, or 0 for the default", c.MaxQueue)
	case c.MaxWait < 0:
		return fmt.Errorf("shed: MaxWait is %v; use a positive time, or 0 for the default", c.MaxWait)
	case c.Estimator != nil && c.Estimator.Limit() < 1:
		return fmt.Errorf("shed: the limit is %d, which admits nothing; use 1 or more", c.Estimator.Limit())
	}
	return nil
}

// A Gate sheds load. It is safe for concurrent use, has no goroutine, and needs
// no closing.
type Gate struct {
	err      error
	maxQueue int
	fixed    bool                 // the limit is known, and not an estimate
	now      func() time.Duration // since the gate was made
	cpu      *cpuWatch            // nil on an injected clock
	// slots is the gate's own, as a channel made in one synctest bubble is of no use in another.
	slots sync.Pool

	mu        sync.Mutex
	estimator Estimator
	limit     int
	running   list // the oldest first
	queue     queue
	callers   callers
	pressure  pressure
	sampler   sampler
	streams   int
	admitted  uint64
	refused   [priorities]uint64
}

// New returns a gate. If config is not valid, Admit returns the reason.
func New(config Config) *Gate {
	g := &Gate{
		err:       config.Validate(),
		maxQueue:  cmp.Or(config.MaxQueue, 4096),
		estimator: config.Estimator,
		sampler:   sampler{meanGap: time.Second},
		callers:   newCallers(),
		pressure:  pressure{maxWait: cmp.Or(config.MaxWait, 30*time.Second)},
	}
	if g.estimator == nil {
		g.estimator = Adaptive()
	}
	g.limit = g.estimator.Limit()
	_, g.fixed = g.estimator.(fixed)
	if clock := config.Clock; clock != nil {
		start := clock()
		g.now = func() time.Duration { return clock().Sub(start) }
	} else {
		start := time.Now()
		g.now = func() time.Duration { return time.Since(start) }
		g.cpu = newCPUWatch()
	}
	return g
}

// Stats is the state of a [Gate], and its totals.
type Stats struct {
	// Limit is the most requests that may now be in flight.
	Limit    int
	InFlight int
	Queued   int
	// Streams are admitted requests that no longer count as in flight.
	Streams int
	// Latency is the mean time in flight of recent requests.
	Latency time.Duration
	// Shedding says that the gate finds the service overloaded.
	Shedding bool
	// CPUShort says that this process's goroutines are queueing for a CPU.
	CPUShort bool

	Admitted uint64
	// Refused has an entry for each priority.
	Refused map[stint.Priority]uint64
}

// Stats returns the present figures.
func (g *Gate) Stats() Stats {
	now := g.now()
	refused := make(map[stint.Priority]uint64, priorities)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pressure.review(now)
	for class, count := range g.refused {
		refused[stint.Low+stint.Priority(class)] = count
	}
	return Stats{
		Limit: g.limit, InFlight: g.running.len, Queued: g.queue.len, Streams: g.streams,
		Latency: g.pressure.latency, Shedding: g.pressure.shedding, CPUShort: g.cpu.isShort(now, g.pressure.shedding),
		Admitted: g.admitted, Refused: refused,
	}
}
