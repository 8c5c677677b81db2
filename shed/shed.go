// Package shed is a gate that keeps a service near its capacity under any load.
//
// Most programs need three names. [New] makes the gate from a [Config], whose zero value works,
// and [Gate.Stats] reports what it is doing:
//
//	gate := shed.New(shed.Config{})
//	handler := stinthttp.Middleware(gate, stinthttp.Config{})(mux)
//
// The gate limits the requests in flight. It finds the limit by itself, unless you give it one
// with [Fixed]. Requests over the limit wait in a short queue. When the queue does not clear,
// the gate refuses the lowest priority first. Within a priority it keeps serving the callers that
// it served before, up to a fair share, and refuses first those that send the most.
//
// With the default estimator, the gate learns the service's routes from the requests' paths.
// When some routes turn slow and others do not, it limits the slow ones separately. So one gate
// can protect a whole service, in one process.
package shed

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/request/route"
)

// Config sets up a [Gate]. The zero value works.
type Config struct {
	// Estimator finds the limit. The default is [Adaptive]. No two gates may share one.
	Estimator Estimator
	// MaxQueue bounds the requests that wait. The default is 4,096.
	MaxQueue int
	// MaxWait bounds each wait. The default is 30 s. Most waits are far shorter, because the gate
	// scales them to the service's latency.
	MaxWait time.Duration
	// Clock replaces the real clock, for a simulation or a replay. The gate
	// then takes no notice of this process's CPU.
	Clock func() time.Time
}

// validate reports the first setting that is out of range.
func (c Config) validate() error {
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

// A Gate sheds load. Pass it to an adapter such as stinthttp, or call [Gate.Admit] and end the
// ticket. It is safe for concurrent use, has no goroutine, and needs no closing.
type Gate struct {
	private // holds a nonblocking

	err      error
	maxQueue int
	fixed    bool // the limit is known, and not an estimate
	adaptive bool // the estimator is the default, so the gate can make one for each pool
	seed     maphash.Seed
	now      func() time.Duration // since the gate was made
	cpu      *cpuWatch            // nil on an injected clock
	// slots is not shared between gates, because a slot's channel works only in the synctest
	// bubble that made it.
	slots sync.Pool

	mu              sync.Mutex
	first           *pool // pools[0], which never changes
	pools           []*pool
	routes          *route.Tree[routeState]
	nextReview      time.Duration
	regulars        regulars
	streams         int
	overdue         list
	overdueByCaller map[uint64]int
	admitted        uint64
	refused         [priorities]uint64

	lingerers    []*lingerer
	quickLatency float64       // as a logarithm: see noteRouteLocked
	othersCame   time.Duration // when a request last came that belongs to no lingerer
	lastHarm     time.Duration // when some route's witnesses were last slow
	lastBacklog  time.Duration // when a lingerer that had grown was last above its limit
}

type private = hidden.Field

// New returns a gate. If config is not valid, Admit returns the reason.
func New(config Config) *Gate {
	g := &Gate{
		err:             config.validate(),
		seed:            maphash.MakeSeed(),
		overdueByCaller: map[uint64]int{},
	}
	g.private = hidden.Hide(nonblocking{g})
	g.first = newPool(Adaptive(), 0, 0)
	g.pools = []*pool{g.first}
	g.configureLocked(config)
	g.routes = route.NewTree(func(prefix *routeState) routeState {
		if prefix == nil {
			return routeState{pool: g.first}
		}
		return routeState{ // so a new path is no way out of a full pool
			pool: prefix.pool, blamed: prefix.blamed, before: prefix.pool.pressure.latency,
			underPile: prefix.inFlight > few || prefix.underPile && !prefix.known(),
		}
	}, func(r *routeState) bool { return r.inFlight > 0 || r.pool.queue.len > 0 })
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

// Reconfigure changes the settings, apart from the clock. The requests that are in flight or queued
// count against the new limit. The default estimator keeps what it has learnt, if it stays.
func (g *Gate) Reconfigure(config Config) error {
	if err := cmp.Or(g.err, config.validate()); err != nil {
		return err
	}
	now := g.now()
	g.mu.Lock()
	if config.Estimator != nil {
		for len(g.pools) > 1 {
			g.rejoinLocked(g.pools[1], now)
		}
	}
	g.configureLocked(config)
	if g.fixed {
		g.countOverdueAgainLocked(g.first)
		g.lingerers = nil
	}
	g.serveQueuesAndUnlock(now)
	return nil
}

func (g *Gate) configureLocked(config Config) {
	g.maxQueue = cmp.Or(config.MaxQueue, 4096)
	for _, p := range g.pools {
		p.pressure.maxWait = cmp.Or(config.MaxWait, 30*time.Second)
	}
	if config.Estimator == nil && g.adaptive {
		return
	}
	p := g.first
	p.estimator = config.Estimator
	if p.estimator == nil {
		p.estimator = Adaptive()
	}
	_, g.fixed = p.estimator.(fixed)
	_, g.adaptive = p.estimator.(*adaptive)
	p.limit, p.reserve, p.bypassDue = p.estimator.Limit(), 0, false
}

// Stats is the state of a [Gate], and its totals. While some routes have a limit of their own,
// Limit, InFlight and Queued are sums, and Latency is that of the other routes.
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
	for class, count := range g.refused {
		refused[stint.Low+stint.Priority(class)] = count
	}
	stats := Stats{Streams: g.streams + g.overdue.len, Latency: g.first.pressure.latency, Admitted: g.admitted, Refused: refused}
	for _, p := range g.pools {
		p.pressure.review(now)
		stats.Limit += p.limit
		stats.InFlight += p.running.len
		stats.Queued += p.queue.len
		stats.Shedding = stats.Shedding || p.pressure.shedding
	}
	stats.CPUShort = g.cpu.isShort(now, g.first.pressure.shedding)
	return stats
}
