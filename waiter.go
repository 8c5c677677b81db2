package stint

import (
	"context"
	"slices"
	"time"

	"github.com/stint/stint/internal/algorithm"
	"github.com/stint/stint/internal/simtime"
)

// slotPoll is how often a wait for a concurrency slot asks again. A slot freed
// in this process wakes it sooner.
const slotPoll = 100 * time.Millisecond

// A waiter is one call that has to wait. It stands in one line at a time, and
// only the first in a line asks the store.
type waiter struct {
	limiter *Limiter
	ops     []Op
	came    time.Time
	timer   simtime.Sleeper
	place
}

// run waits in the line of ops[blocker]. If refused, the ops hold that refusal.
func (w *waiter) run(ctx context.Context, blocker int, refused bool) (why, err error) {
	queues := &w.limiter.queues
	for ; ; refused = true {
		if refused {
			if why := w.hopeless(ctx); why != nil {
				return why, nil
			}
		}
		if w.line == nil || w.holdsUpLine(blocker) {
			queued, why, err := w.queue(ctx, blocker)
			if why != nil || err != nil {
				return why, err
			}
			refused = refused && !queued
		}

		// Only an op that is known to have had no room may be dated back. Any
		// other could have had room all along, and would burst.
		var late time.Duration
		if refused {
			late = w.sleepOut(&w.ops[blocker])
		} else if queues.followsAdmission(w) {
			late = MaxLate // the store goes no further back than that admission
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for i := range w.ops {
			w.ops[i].Late = 0
		}
		w.ops[blocker].Late = late
		if err := w.limiter.apply(ctx, w.ops); err != nil {
			return nil, err
		}
		if blocker = refusedOp(w.ops); blocker < 0 {
			if _, real := w.timer.(*realSleeper); real { // a simulated timer is never late
				queues.lags.keep(w.ops)
			}
			queues.leave(w, true)
			return nil, nil
		}
	}
}

// holdsUpLine reports whether the waiter should move to the line of the op that
// refused it: that limit is slower, or the wait for it would cost this line a
// turn. It stays for a short wait on a faster one, or it could be passed back
// and forth for ever.
func (w *waiter) holdsUpLine(blocker int) bool {
	next, turn := &w.ops[blocker], w.ops[w.op].interval()
	return blocker != w.op && (next.interval() > turn || float64(next.Verdict.RetryAfter) > turn)
}

// sleepOut sleeps until a refused op is worth asking for again, and returns how
// far it may then be dated back.
func (w *waiter) sleepOut(op *Op) (late time.Duration) {
	start, pause := w.timer.Now(), op.Verdict.RetryAfter
	if op.Limit.def.Kind == algorithm.Concurrency || op.Verdict.Fallback {
		pause = min(pause, slotPoll, op.MaxWait-start.Sub(w.came))
	}
	w.timer.Sleep(pause)
	if w.timer.Now().Sub(start) < op.Verdict.RetryAfter {
		return 0 // woken early, by new room that was not there before
	}
	return MaxLate // the store goes no further back than the room appeared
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
		if left := w.ops[op].MaxWait - w.timer.Now().Sub(w.came); left > 0 {
			w.timer.Sleep(left)
		} else {
			why = context.DeadlineExceeded
		}
		if err := ctx.Err(); err != nil {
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
	addUp(peeks)
	var after int64
	peeks[op].Cost, after = peeks[op].Limit.def.Backlog(ahead, w.cost(op))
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
	now := w.timer.Now()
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

// interval is how many nanoseconds the limit takes to earn the op's cost.
func (op *Op) interval() float64 {
	if op.Limit.def.Kind == algorithm.Concurrency {
		return float64(slotPoll)
	}
	return float64(op.Cost) * float64(op.Limit.def.config.Rate.Period) / float64(op.Limit.def.Count)
}

// realSleeper is the clock and timer of a call that waits in real time.
type realSleeper struct {
	done <-chan struct{}
	wake chan struct{}
}

func (s *realSleeper) Now() time.Time { return time.Now() }

func (s *realSleeper) Sleep(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.wake:
	case <-s.done:
	}
}

func (s *realSleeper) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
