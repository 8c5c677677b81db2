// Package circuit is the state machine of a circuit breaker. The Redis store
// and the breaker gate each say what a failure is, and share the rest.
package circuit

import (
	"sync"
	"sync/atomic"
	"time"
)

// Config says when a [Breaker] opens and how it closes again.
type Config struct {
	// Streak is the number of failures in a row that opens the breaker. With 0, only
	// [Breaker.Trip] opens it.
	Streak int
	// Cooldown is how long it stays open before it lets probes through.
	Cooldown time.Duration
	// Probes is how many calls must then succeed for it to close. The default is 1.
	Probes int

	// Clock is time.Now by default.
	Clock func() time.Time
}

// State is whether a breaker allows calls.
type State uint8

const (
	// Closed lets every call through.
	Closed State = iota
	// Open lets none through.
	Open
	// HalfOpen lets a few probes through.
	HalfOpen
)

// String is the name that metrics use.
func (s State) String() string { return [...]string{"closed", "open", "half-open"}[min(s, HalfOpen)] }

// A Result is how a call ended.
type Result uint8

const (
	// Success counts towards closing.
	Success Result = iota
	// Failure counts towards opening.
	Failure
	// Unknown counts for nothing, as when the caller left. Another probe may then start.
	Unknown
)

// A Permit allows one call. It records the breaker's state and generation, which rises with
// each change of state, so a result that arrives after the state has changed is ignored.
type Permit uint64

const stateBits = 2

func (p Permit) state() State { return State(p & (1<<stateBits - 1)) }

// A Breaker is safe for concurrent use. It has no goroutine and no timer.
type Breaker struct {
	config Config
	permit atomic.Uint64 // the Permit that Allow now gives; written under mu

	mu      sync.Mutex
	streak  int
	probeAt time.Time // when the next round of probes may start
	probing int       // probes of this round that are under way
	passed  int       // probes that succeeded
}

// New returns a closed breaker.
func New(config Config) *Breaker {
	if config.Clock == nil {
		config.Clock = time.Now
	}
	config.Probes = max(config.Probes, 1)
	return &Breaker{config: config}
}

// Allow asks to make a call. If ok, pass the permit to [Breaker.Done] when the call
// ends. While the breaker is closed this costs one atomic load.
func (b *Breaker) Allow() (permit Permit, ok bool) {
	permit = b.current()
	if permit.state() == Closed {
		return permit, true
	}
	now := b.config.Clock()
	b.mu.Lock()
	defer b.mu.Unlock()
	state := b.current().state()
	switch {
	case state == Closed:
		return b.current(), true
	case !now.Before(b.probeAt):
		// Probes that hang must not keep it half open for ever, so each
		// cooldown starts a new round. The old ones still count when they end.
		if state == Open {
			b.enterLocked(HalfOpen)
		}
		b.probing, b.probeAt = 0, now.Add(b.config.Cooldown)
	case state == Open || b.probing+b.passed >= b.config.Probes:
		return 0, false
	}
	b.probing++
	return b.current(), true
}

// Done records how a call ended.
func (b *Breaker) Done(permit Permit, result Result) {
	now := b.config.Clock()
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case permit != b.current(): // the state has changed since
	case permit.state() == HalfOpen:
		b.endProbeLocked(now, result)
	case result != Unknown:
		b.endCallLocked(now, result == Failure)
	}
}

// Trip opens the breaker now, for a failure that needs no counting.
func (b *Breaker) Trip() {
	now := b.config.Clock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current().state() != Open {
		b.openLocked(now)
	}
}

// State costs one atomic load. An open breaker turns half open at the first
// permit after its cooldown, not before.
func (b *Breaker) State() State { return b.current().state() }

// RetryAfter is the longest that the breaker can now go without allowing a call.
func (b *Breaker) RetryAfter() time.Duration {
	now := b.config.Clock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current().state() == Closed {
		return 0
	}
	return max(b.probeAt.Sub(now), 0)
}

func (b *Breaker) endCallLocked(now time.Time, failed bool) {
	if !failed {
		b.streak = 0
		return
	}
	b.streak++
	if b.streak == b.config.Streak {
		b.openLocked(now)
	}
}

func (b *Breaker) endProbeLocked(now time.Time, result Result) {
	b.probing = max(b.probing-1, 0)
	switch result {
	case Failure:
		b.openLocked(now)
	case Success:
		b.passed++
		if b.passed >= b.config.Probes {
			b.enterLocked(Closed)
		}
	case Unknown:
	}
}

func (b *Breaker) openLocked(now time.Time) {
	b.probeAt = now.Add(b.config.Cooldown)
	b.enterLocked(Open)
}

func (b *Breaker) enterLocked(state State) {
	b.streak, b.probing, b.passed = 0, 0, 0
	b.permit.Store((b.permit.Load()>>stateBits+1)<<stateBits | uint64(state))
}

func (b *Breaker) current() Permit { return Permit(b.permit.Load()) }
