package retry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/stint/stint"
)

// A Call is the attempts at one operation, for an adapter that needs more than
// [Retrier.Do]: Admit before each attempt, and Failed after each that fails.
// It is for one goroutine.
type Call struct {
	retrier  *Retrier
	key      string
	attempts int
	next     time.Time // the earliest time for the next attempt
	// share is this call's place in any crowd that waits for one moment, from 0 to 1.
	share float64
}

// A Failure is what an attempt learned.
type Failure struct {
	// Repeatable says that the attempt is safe to make again.
	Repeatable bool
	// Throttled says that the service asked this key to slow down.
	Throttled bool
	// After is the least wait that the service asked for, or 0.
	After time.Duration
}

// Begin starts a call. The key is as for [Retrier.Do].
func (r *Retrier) Begin(key string) *Call {
	digest := sha256.Sum256([]byte(key))
	c := &Call{retrier: r, key: hex.EncodeToString(digest[:16]), share: rand.Float64()}
	r.budgets.earn(c.key, r.config.Budget)
	return c
}

// Admit waits out the backoff and any pause, and then passes the gate. Unless
// it returns an error, make the attempt and end the ticket.
func (c *Call) Admit(ctx context.Context, request *stint.Request) (stint.Ticket, error) {
	r := c.retrier
	if r.err != nil {
		return stint.Ticket{}, r.err
	}
	for patience := c.patience(ctx); ; {
		if err := c.sleep(ctx, patience); err != nil {
			return stint.Ticket{}, err
		}
		if r.gate == nil {
			c.attempts++
			return stint.Ticket{Decision: stint.Decision{Allowed: true}}, nil
		}
		ticket, err := r.gate.Admit(ctx, request)
		if err != nil {
			return stint.Ticket{}, err
		}
		if !ticket.Allowed {
			ticket.End(stint.Outcome{Unreached: true})
			return stint.Ticket{}, &RefusedError{Code: ticket.Code, Rule: ticket.Rule, RetryAfter: ticket.RetryAfter}
		}
		if r.pauses.throttled(c.key).left <= 0 {
			c.attempts++
			return ticket, nil
		}
		// A pause began while the call was in the gate's queue.
		ticket.End(stint.Outcome{Withdrawn: true, Unreached: true})
		patience = c.patience(ctx)
	}
}

// Failed notes a failed attempt, and reports whether to make another.
func (c *Call) Failed(ctx context.Context, f Failure) (again bool) {
	r := c.retrier
	f.After = max(f.After, 0)
	ceiling := c.backoff()
	if f.Throttled {
		pause := f.After
		if pause == 0 {
			pause = ceiling / 2
		}
		r.pauses.throttle(ctx, c.key, pause)
	}
	now := time.Now()
	room := c.patience(ctx).Sub(now)
	if !f.Repeatable || c.attempts >= r.config.Attempts || ctx.Err() != nil ||
		max(f.After, r.pauses.throttled(c.key).left) > room || !r.budgets.spend(c.key) {
		return false
	}
	c.share = 1 - rand.Float64() // above 0, so that no backoff is nothing
	c.next = now.Add(c.within(f.After, max(ceiling, spread(f.After)), room))
	return true
}

// Exhausted notes that an attempt passed but left the key with nothing until
// reset, so that calls slow down before they are refused. The limit is what the
// key has when it is whole, or 0 if that is not known.
func (c *Call) Exhausted(ctx context.Context, reset time.Duration, limit int64) {
	// The reset may be when a bucket is full again, long after it has room. So
	// where waiting for it would fail a call, wait for one unit and find out.
	if most := c.retrier.config.MaxWait; reset > most {
		reset = min(reset/time.Duration(max(limit, 1)), most)
	}
	c.retrier.pauses.exhaust(ctx, c.key, reset)
}

// backoff is the longest wait after the attempts so far.
func (c *Call) backoff() time.Duration {
	config, doublings := &c.retrier.config, max(c.attempts-1, 0)
	if config.Backoff > config.MaxWait>>doublings {
		return config.MaxWait
	}
	return config.Backoff << doublings
}

// patience is the latest time at which the next attempt may start. It leaves a
// tenth of the time before a deadline for the attempt itself.
func (c *Call) patience(ctx context.Context) time.Time {
	now, wait := time.Now(), c.retrier.config.MaxWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, deadline.Sub(now)/10*9)
	}
	return now.Add(wait)
}

// within is the call's own moment in the jitter after a floor, squeezed to fit in room.
func (c *Call) within(floor, jitter, room time.Duration) time.Duration {
	return floor + time.Duration(c.share*float64(min(jitter, max(room-floor, 0))))
}

// sleep returns when the backoff and the key's pauses are over. A pause can be
// made longer meanwhile, so it looks again after each sleep.
func (c *Call) sleep(ctx context.Context, patience time.Time) error {
	for {
		now := time.Now()
		room := patience.Sub(now)
		wait := c.next.Sub(now)
		throttled, exhausted := c.retrier.pauses.throttled(c.key), c.retrier.pauses.exhausted(c.key)
		if throttled.left > max(room, 0) {
			return &RefusedError{Code: CodePaused, RetryAfter: throttled.left}
		}
		for _, p := range [...]pause{throttled, exhausted} {
			if p.left <= room { // running out is only a warning, and fails no call
				wait = max(wait, c.within(p.left, p.spread, room))
			}
		}
		if wait <= 0 {
			return ctx.Err()
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
