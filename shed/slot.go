package shed

import (
	"context"
	"time"

	"github.com/stint/stint"
)

// A slot follows one request through the gate, and is the hold of its ticket.
type slot struct {
	gate   *Gate
	answer func(stint.Ticket) // nil if a goroutine waits on wake
	wake   chan struct{}
	timer  *time.Timer

	// These are set before the request is notified. After that it may read them without the lock.
	admitted    bool
	yield       bool
	untimed     bool // see sampler
	allowedWait time.Duration
	retryAfter  time.Duration

	// The gate's lock guards these.
	ctx          context.Context // only while the request waits
	state        state
	route        *routeState // nil if untimed
	caller       uint64
	class        int           // of its priority
	regular      bool          // its caller was one when it came
	spared       bool          // see pool.spares
	since        time.Duration // when it began to wait, or to run
	older, newer *slot

	// These are set when it begins to wait.
	rank      rank
	bystander bool // see callers.favours

	// These are set when it begins to run.
	joined      int     // requests in flight
	othersDelay float64 // its pool's delay
	bypassed    bool    // it was let past the limit

	lingerer      *lingerer // that counts it, or nil
	overdueJoined int       // its route's overdue requests when it became one, or 0 if it is not among them
}

type state uint8

const (
	waiting state = iota
	running
	streaming // its response is a stream, so it is no longer in flight
	overdue   // no longer in flight, because it has lasted so long
	over
)

func (g *Gate) newSlot(ctx context.Context) *slot {
	s, reused := g.slots.Get().(*slot)
	if !reused {
		s = &slot{gate: g, wake: make(chan struct{}, 1)}
	}
	s.ctx, s.state, s.admitted, s.untimed = ctx, waiting, false, false
	s.route, s.lingerer, s.bypassed = nil, nil, false
	return s
}

// stranger reports whether the caller of a timed request is known not to be a regular.
func (s *slot) stranger() bool { return !s.regular && s.caller != unknownCaller }

// pool can change while the request waits or runs, so it needs the gate's lock.
func (s *slot) pool() *pool {
	if s.route == nil {
		return s.gate.first
	}
	return s.route.pool
}

func (s *slot) recycle() {
	s.ctx, s.answer = nil, nil
	s.gate.slots.Put(s)
}

// notify gives a decided request its answer.
func (s *slot) notify() {
	switch answer := s.answer; {
	case answer == nil:
		s.wake <- struct{}{}
	case s.admitted:
		answer(stint.Ticket{Decision: stint.Decision{Allowed: true}, Hold: s})
	default:
		answer(s.refusal())
	}
}

// refusal returns the ticket of a dropped request. It recycles s, which must not be used again.
func (s *slot) refusal() stint.Ticket {
	wait := s.retryAfter
	s.recycle()
	return stint.Ticket{Decision: stint.Decision{RetryAfter: wait}, Code: stint.CodeOverloaded, Rule: "overload"}
}
