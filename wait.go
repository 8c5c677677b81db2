package stint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stint/stint/internal/algorithm"
)

// The reasons for which [Limiter.Wait] fails at once, besides its deadline.
var (
	ErrNever     = errors.New("the cost is more than the limit ever allows")
	ErrQueueFull = errors.New("too many callers are already waiting")
)

// slotPoll is how often a wait for a concurrency slot asks again. A slot freed
// in this process wakes it sooner.
const slotPoll = 100 * time.Millisecond

// Wait blocks until the claims pass, and spends them only then. Callers in this
// process that wait on one limit and key go in the order they came.
//
// It returns an error unless the claims were admitted. It fails at once, with
// the refusal beside the error, when its turn would come after ctx's deadline
// ([context.DeadlineExceeded]), when the limit's queue is full ([ErrQueueFull])
// and when no wait would help ([ErrNever]).
func (l *Limiter) Wait(ctx context.Context, claims ...Claim) (Decision, error) {
	b, err := l.newBatch(claims, Enforce)
	if err != nil {
		return Decision{}, err
	}
	defer b.release()
	d, why, err := b.wait(ctx)
	switch {
	case errors.Is(why, context.DeadlineExceeded):
		err = fmt.Errorf("stint: limit %q: the wait would be %v: %w", d.Limit.Name(), d.RetryAfter, why)
	case why != nil:
		err = fmt.Errorf("stint: limit %q: %w", d.Limit.Name(), why)
	}
	return d, err
}

func (b *batch) wait(ctx context.Context) (d Decision, why, err error) {
	for i := range b.ops {
		b.ops[i].MaxWait = Never
	}
	why, err = b.limiter.await(ctx, b.ops)
	if d, err = b.decision(err); err == nil && b.limiter.Observed() {
		b.emit(d, 0)
	}
	return d, why, err
}

func (op *Op) waits() bool { return op.Mode == Enforce && op.MaxWait > 0 }

// await decides ops, queueing for those that may wait. When it leaves them
// refused, why gives the reason.
func (l *Limiter) await(ctx context.Context, ops []Op) (why, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	blocker := l.queues.busiest(ops)
	tried := blocker < 0
	if tried {
		l.queues.lags.lend(ops)
		if err := l.apply(ctx, ops); err != nil {
			return nil, err
		}
		if blocker = refusedOp(ops); blocker < 0 {
			l.queues.lags.keep(ops)
			return nil, nil
		}
	}
	w := &waiter{limiter: l, ops: ops, came: time.Now(), wake: make(chan struct{}, 1)}
	defer l.queues.leave(w, false)
	return w.run(ctx, blocker, tried)
}

// A waiter is one call that has to wait. It stands in one line at a time, and
// only the first in a line asks the store.
type waiter struct {
	limiter *Limiter
	ops     []Op
	came    time.Time
	wake    chan struct{}
	place
}

// run waits in the line of ops[blocker]. If tried, the ops hold a refusal.
func (w *waiter) run(ctx context.Context, blocker int, tried bool) (why, err error) {
	for refused := tried; ; refused = true {
		if refused {
			if why := w.hopeless(ctx); why != nil {
				return why, nil
			}
		}
		// A waiter moves only to a slower limit's line, so that it cannot hold
		// up a fast line for long, nor be passed back and forth.
		if w.line == nil || slower(&w.ops[blocker], &w.ops[w.op]) {
			queued, why, err := w.queue(ctx, blocker)
			if why != nil || err != nil {
				return why, err
			}
			refused = refused && !queued
		}
		if refused {
			if err := w.sleep(ctx, w.pause(&w.ops[blocker])); err != nil {
				return nil, err
			}
		} else if blocker = w.op; !w.limiter.queues.followsAdmission(w) {
			blocker = -1
		}

		// Only the op that is known to have had no room may be dated back. Any
		// other could have had room all along, and would burst.
		for i := range w.ops {
			w.ops[i].Late = 0
		}
		if blocker >= 0 {
			w.ops[blocker].Late = MaxLate
		}
		if err := w.limiter.apply(ctx, w.ops); err != nil {
			return nil, err
		}
		if blocker = refusedOp(w.ops); blocker < 0 {
			w.limiter.queues.lags.keep(w.ops)
			w.limiter.queues.leave(w, true)
			return nil, nil
		}
	}
}

// queue joins the line of ops[op] and returns once the waiter is its first. It
// reports whether there was anyone ahead.
func (w *waiter) queue(ctx context.Context, op int) (queued bool, why, err error) {
	queues := &w.limiter.queues
	ahead, first, joined := queues.join(w, op)
	if first {
		return false, nil, nil
	}
	if err := w.estimate(ctx, op, ahead); err != nil {
		return true, nil, err
	}
	why = w.hopeless(ctx)
	if why == nil && !joined {
		why = ErrQueueFull
	}
	for why == nil && !queues.isFirst(w) {
		left := w.ops[op].MaxWait - time.Since(w.came)
		if left <= 0 {
			why = context.DeadlineExceeded
		} else if err := w.sleep(ctx, left); err != nil {
			return true, nil, err
		}
	}
	if v := &w.ops[op].Verdict; why != nil && refusedOp(w.ops) < 0 {
		v.Allowed, v.Remaining, v.RetryAfter = false, 0, Tick // its room is for those ahead
	}
	return true, why, nil
}

// estimate gives the ops the verdicts that they would get behind a cost that
// is ahead of ops[op]. The wait is the least that it can be.
func (w *waiter) estimate(ctx context.Context, op int, ahead int64) error {
	peeks := slices.Clone(w.ops)
	for i := range peeks {
		peeks[i].Mode, peeks[i].Cost = Peek, max(peeks[i].Cost, 0)
	}
	var after int64
	peeks[op].Cost, after = peeks[op].Limit.def.Backlog(ahead, min(peeks[op].Cost, MaxCount+1))
	if err := w.limiter.apply(ctx, peeks); err != nil {
		return err
	}
	if v := &peeks[op].Verdict; after > 0 && v.RetryAfter != Never {
		v.Allowed, v.Remaining, v.RetryAfter = false, 0, v.RetryAfter+duration(after)
	}
	for i := range peeks {
		w.ops[i].Verdict = peeks[i].Verdict
	}
	return nil
}

// hopeless says why the ops' verdicts are not worth waiting out, or is nil.
func (w *waiter) hopeless(ctx context.Context) (why error) {
	now := time.Now()
	deadline, hasDeadline := ctx.Deadline()
	for i := range w.ops {
		op := &w.ops[i]
		if op.Mode != Enforce || op.Verdict.Allowed {
			continue
		}
		wait := op.Verdict.RetryAfter
		if wait == Never {
			return ErrNever
		}
		if op.Limit.def.Kind == algorithm.Concurrency {
			wait = Tick // a slot may be freed at any moment
		}
		if wait > op.MaxWait-now.Sub(w.came) || hasDeadline && wait >= deadline.Sub(now) {
			why = context.DeadlineExceeded
		}
	}
	return why
}

// pause is how long to sleep before asking again for an op that was refused.
func (w *waiter) pause(op *Op) time.Duration {
	if op.Limit.def.Kind == algorithm.Concurrency || op.Verdict.Fallback {
		return min(op.Verdict.RetryAfter, slotPoll, op.MaxWait-time.Since(w.came))
	}
	return op.Verdict.RetryAfter
}

// sleep returns early when the waiter is woken, and with an error if ctx is done.
func (w *waiter) sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-w.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// refusedOp is the Enforce op with the longest wait, or -1 if all have room.
func refusedOp(ops []Op) int {
	worst := -1
	for i := range ops {
		if v := &ops[i].Verdict; ops[i].Mode == Enforce && !v.Allowed && (worst < 0 || v.RetryAfter > ops[worst].Verdict.RetryAfter) {
			worst = i
		}
	}
	return worst
}

// slower reports whether a's cost takes longer to earn than b's. A concurrency
// limit counts as the slowest, as nothing bounds how long a slot is held.
func slower(a, b *Op) bool {
	interval := func(op *Op) float64 {
		if op.Limit.def.Kind == algorithm.Concurrency {
			return algorithm.Never
		}
		return float64(op.Cost) * float64(op.Limit.def.Period) / float64(op.Limit.def.Count)
	}
	return interval(a) > interval(b)
}
